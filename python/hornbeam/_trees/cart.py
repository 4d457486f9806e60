"""The parameters of binary trees, which single ones and forests of them share."""

import math
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import MultiOutputMixin

from hornbeam import _core
from hornbeam._base.estimator import Estimator
from hornbeam._base.sampling import COUNT_OR_FRACTION, INT32_MAX, count_features
from hornbeam._base.sklearn_private import Interval, RealNotInt, StrOptions
from hornbeam._data.schema import CATEGORICAL_CONSTRAINTS
from hornbeam._trees.supervised import SupervisedModel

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


class Cart(MultiOutputMixin, SupervisedModel):
    criterion: str
    splitter: str
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    max_features: float | str | None
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    ccp_alpha: Any
    monotonic_cst: Any
    level_penalty: float

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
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
        "monotonic_cst": ["array-like", None],
    }

    def _settings(self, rows: int, columns: int) -> _core.TreeSettings:
        def count(value: float) -> int:
            return min(
                int(value) if isinstance(value, Integral) else math.ceil(value * rows), rows + 1
            )

        settings = _core.TreeSettings()
        settings.criterion = _core.Criterion[CRITERION_ALIASES.get(self.criterion, self.criterion)]
        settings.method = _core.Method[self.splitter]
        settings.strategy = self._strategy
        settings.max_depth = min(self.max_depth or INT32_MAX, INT32_MAX)
        settings.max_leaf_nodes = min(self.max_leaf_nodes or INT32_MAX, INT32_MAX)
        settings.min_samples_split = count(self.min_samples_split)
        settings.min_samples_leaf = count(self.min_samples_leaf)
        settings.max_features = min(count_features(self.max_features, columns), INT32_MAX)
        settings.min_weight_fraction_leaf = self.min_weight_fraction_leaf
        settings.min_impurity_decrease = self.min_impurity_decrease
        settings.ccp_alpha = 0 if self.ccp_alpha == "cv" else self.ccp_alpha
        if self.splitter == "best":
            settings.level_penalty = self.level_penalty
        if self.monotonic_cst is not None:
            settings.monotonic_cst = self._read_directions()
        return settings

    def _read_directions(self) -> list[int]:
        directions = np.asarray(self.monotonic_cst)
        if self.n_outputs_ > 1:
            raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
        if directions.shape != (self.n_features_in_,):
            raise ValueError(
                f"monotonic_cst has shape {directions.shape} but the input data X has "
                f"{self.n_features_in_} features."
            )
        if not np.isin(directions, (-1, 0, 1)).all():
            raise ValueError(
                "monotonic_cst must be None or an array-like of -1, 0 or 1, but got "
                f"{np.unique(directions)}"
            )
        if getattr(self, "n_classes_", 0) > 2:
            raise ValueError(
                "Monotonicity constraints are not supported with multiclass classification"
            )
        for column in np.flatnonzero(directions).tolist():
            if self._schema[column].kind == "levels":
                raise ValueError(
                    f"monotonic_cst constrains column {self._name_column(column)!r}, which is "
                    "categorical: its categories have no order."
                )
        return [int(direction) for direction in directions] if directions.any() else []
