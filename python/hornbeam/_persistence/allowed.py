"""The only classes and functions that a model file may name.

A name is looked up in these tables and never imported, so a file cannot bring in code of its own.
Each is resolved when it is needed, so one that scikit-learn lacks affects only files that hold it.
"""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import sklearn

from hornbeam._base.sklearn_private import STORED_PRIVATE_CLASSES

PUBLIC_CLASSES = {
    "pipeline": "Pipeline FeatureUnion",
    "compose": "ColumnTransformer TransformedTargetRegressor make_column_selector",
    "impute": "SimpleImputer KNNImputer MissingIndicator",
    "preprocessing": """
        StandardScaler MinMaxScaler MaxAbsScaler RobustScaler Normalizer PowerTransformer
        QuantileTransformer Binarizer KBinsDiscretizer PolynomialFeatures FunctionTransformer
        OneHotEncoder OrdinalEncoder TargetEncoder LabelEncoder LabelBinarizer""",
    "calibration": "CalibratedClassifierCV",
    "isotonic": "IsotonicRegression",
    "frozen": "FrozenEstimator",
    "model_selection": """
        FixedThresholdClassifier TunedThresholdClassifierCV KFold StratifiedKFold GroupKFold
        StratifiedGroupKFold ShuffleSplit StratifiedShuffleSplit RepeatedStratifiedKFold
        TimeSeriesSplit""",
}
SKLEARN_MODULES = {
    f"sklearn.{name}": f"sklearn.{module}"
    for table in (PUBLIC_CLASSES, STORED_PRIVATE_CLASSES)
    for module, names in table.items()
    for name in names.split()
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


_registered: dict[str, type] = {}


def register(cls: type) -> None:
    """Let model files hold instances of one of hornbeam's classes."""
    _registered[f"hornbeam.{cls.__name__}"] = cls


def name_of_class(cls: type) -> str | None:
    """The name under which its instances are stored, or None if they cannot be."""
    names = (f"{package}.{cls.__name__}" for package in ("hornbeam", "sklearn"))
    return next((name for name in names if _find_class(name) is cls), None)


def class_named(name: str) -> type:
    if cls := _find_class(name):
        return cls
    if name in SKLEARN_MODULES:
        raise ValueError(f"it needs {name}, which scikit-learn {sklearn.__version__} does not have")
    raise ValueError(f"it names {name!r}, which this version of hornbeam does not open")


def _find_class(name: str) -> type | None:
    if name not in SKLEARN_MODULES:
        return _registered.get(name)
    try:
        return getattr(import_module(SKLEARN_MODULES[name]), name.removeprefix("sklearn."), None)
    except ImportError:
        return None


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
        | dict.fromkeys(("numpy.bool", "numpy.bool_"), np.bool_)  # as NumPy 2 and 1 name it
        | {f"sklearn.{name}": getattr(metrics, name) for name in scores}
        | {"sklearn.StratifiedKFold": class_named("sklearn.StratifiedKFold")}
    )
