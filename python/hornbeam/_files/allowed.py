"""The only classes and functions that a model file may name.

A name is looked up here and never imported, so a file cannot bring in code of its own.
"""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

SCIKIT_LEARN = {
    "pipeline": "Pipeline FeatureUnion",
    "compose": "ColumnTransformer TransformedTargetRegressor make_column_selector",
    "impute": "SimpleImputer KNNImputer MissingIndicator",
    "preprocessing": """
        StandardScaler MinMaxScaler MaxAbsScaler RobustScaler Normalizer PowerTransformer
        QuantileTransformer Binarizer KBinsDiscretizer PolynomialFeatures FunctionTransformer
        OneHotEncoder OrdinalEncoder TargetEncoder LabelEncoder LabelBinarizer""",
    "calibration": """
        CalibratedClassifierCV _CalibratedClassifier _SigmoidCalibration _TemperatureScaling""",
    "isotonic": "IsotonicRegression",
    "frozen": "FrozenEstimator",
    "model_selection": """
        FixedThresholdClassifier TunedThresholdClassifierCV KFold StratifiedKFold GroupKFold
        StratifiedGroupKFold ShuffleSplit StratifiedShuffleSplit RepeatedStratifiedKFold
        TimeSeriesSplit""",
    "metrics._scorer": "_Scorer _CurveScorer",
}
SCALAR_TYPES: tuple[type, ...] = (
    bool,
    int,
    float,
    str,
    object,
    np.number,
    np.integer,
    np.floating,
    *set(np.sctypeDict.values()),
)


@cache
def classes() -> dict[str, type]:
    """Those whose instances are stored, as their attributes."""
    import hornbeam  # here, because it imports this
    from hornbeam._ensembles.one_class import OneClass
    from hornbeam._evaluation.encoder import NumericEncoder

    public = [own for own in map(vars(hornbeam).get, hornbeam.__all__) if isinstance(own, type)]
    return {f"hornbeam.{cls.__name__}": cls for cls in (*public, OneClass, NumericEncoder)} | {
        f"sklearn.{name}": getattr(import_module(f"sklearn.{module}"), name)
        for module, names in SCIKIT_LEARN.items()
        for name in names.split()
    }


@cache
def constants() -> dict[str, Any]:
    """What is stored by name alone: scalar types, metrics, and a splitter that is repeated."""
    metrics = import_module("sklearn.metrics")
    scores = [
        name
        for name in metrics.__all__
        if name.endswith(("_score", "_loss", "_error", "_corrcoef"))
    ]
    return (
        {f"{cls.__module__}.{cls.__name__}": cls for cls in SCALAR_TYPES}
        | {f"sklearn.{name}": getattr(metrics, name) for name in scores}
        | {"sklearn.StratifiedKFold": classes()["sklearn.StratifiedKFold"]}
    )
