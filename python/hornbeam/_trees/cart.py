"""The parameters of binary trees, which single ones and forests of them share."""

import math
from numbers import Integral, Real
from typing import Any

from hornbeam import _core
from hornbeam._base.deprecation import warn_deprecated
from hornbeam._base.estimator import Estimator
from hornbeam._base.parameters import CATEGORICAL_CONSTRAINTS
from hornbeam._base.sampling import COUNT_OR_FRACTION, INT32_MAX, count_features
from hornbeam._base.sklearn_private import Interval, RealNotInt, StrOptions
from hornbeam._trees.monotonic import read_monotonic_cst

CRITERION_ALIASES = {"log_loss": "entropy", "friedman_mse": "squared_error"}

CLASSIFIER_CONSTRAINTS = {
    "criterion": [StrOptions({"gini", "entropy", "log_loss", "misclassification"})],
    "class_weight": [dict, list, StrOptions({"balanced"}), None],
}
REGRESSOR_CONSTRAINTS = {
    "criterion": [StrOptions({"squared_error", "friedman_mse", "absolute_error", "poisson"})],
}
CATEGORY_CONSTRAINTS = {"level_penalty": [Interval(Real, 0, None, closed="left")]}
FEATURE_COUNT = [*COUNT_OR_FRACTION, StrOptions({"sqrt", "log2"}), None]
CART_CONSTRAINTS: dict[str, list[Any]] = {
    **Estimator._parameter_constraints,
    **CATEGORICAL_CONSTRAINTS,
    "max_depth": [Interval(Integral, 1, None, closed="left"), None],
    "min_samples_split": [
        Interval(Integral, 2, None, closed="left"),
        Interval(RealNotInt, 0, 1, closed="right"),
    ],
    "min_samples_leaf": [
        Interval(Integral, 1, None, closed="left"),
        Interval(RealNotInt, 0, 1, closed="neither"),
    ],
    "min_weight_fraction_leaf": [Interval(Real, 0, 0.5, closed="both")],
    "max_features": FEATURE_COUNT,
    "max_leaf_nodes": [Interval(Integral, 2, None, closed="left"), None],
    "min_impurity_decrease": [Interval(Real, 0, None, closed="left")],
    "ccp_alpha": [Interval(Real, 0, None, closed="left")],
    "monotonic_cst": ["array-like", dict, None],
}


def warn_if_deprecated(criterion: Any) -> None:
    """For a regressor's constructor, which is where scikit-learn warns."""
    if isinstance(criterion, str) and criterion == "friedman_mse":
        advice = 'It is the same as "squared_error".'
        warn_deprecated('criterion="friedman_mse"', advice, stacklevel=4)


def cart_settings(model: Any, rows: int, columns: int) -> _core.TreeSettings:
    """The model's parameters for the core, for trees that may each use this many columns."""

    def count(value: float) -> int:
        return min(int(value) if isinstance(value, Integral) else math.ceil(value * rows), rows + 1)

    settings = _core.TreeSettings()
    settings.criterion = _core.Criterion[CRITERION_ALIASES.get(model.criterion, model.criterion)]
    settings.method = _core.Method[model.splitter]
    settings.strategy = model._strategy
    settings.max_depth = min(model.max_depth or INT32_MAX, INT32_MAX)
    settings.max_leaf_nodes = min(model.max_leaf_nodes or INT32_MAX, INT32_MAX)
    settings.min_samples_split = count(model.min_samples_split)
    settings.min_samples_leaf = count(model.min_samples_leaf)
    settings.max_features = min(count_features(model.max_features, columns), INT32_MAX)
    settings.min_weight_fraction_leaf = model.min_weight_fraction_leaf
    settings.min_impurity_decrease = model.min_impurity_decrease
    settings.ccp_alpha = 0 if model.ccp_alpha == "cv" else model.ccp_alpha
    if model.splitter == "best":
        settings.level_penalty = model.level_penalty
    settings.monotonic_cst = read_monotonic_cst(model)
    return settings
