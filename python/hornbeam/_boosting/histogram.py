"""Gradient boosting on histograms of binned columns."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, TypeVar

from hornbeam._base.estimator import Estimator
from hornbeam._base.sklearn_private import Interval, RealNotInt, StrOptions, request_automatically
from hornbeam._boosting.base import BoostedClassifier, BoostedModel, BoostedRegressor, count_rounds
from hornbeam._boosting.docstrings import documented
from hornbeam._boosting.for_tools import baseline_prediction, bin_mapper, predictors
from hornbeam._boosting.histogram_fit import fit_histogram_booster
from hornbeam._data.input import Table
from hornbeam._data.schema import Schema, learn_schema, resolve_columns

Model = TypeVar("Model", bound=BoostedModel)

COUNT = Interval(Integral, 1, None, closed="left")
PENALTY = Interval(Real, 0, None, closed="left")
CONSTRAINTS: dict[str, list[Any]] = {
    **Estimator._parameter_constraints,
    "learning_rate": [Interval(Real, 0, None, closed="neither")],
    "max_iter": [COUNT],
    "max_leaf_nodes": [Interval(Integral, 2, None, closed="left"), None],
    "max_depth": [COUNT, None],
    "min_samples_leaf": [COUNT],
    "l1_regularization": [PENALTY],
    "l2_regularization": [PENALTY],
    "max_delta_step": [Interval(Real, 0, None, closed="right"), None],
    "max_features": [Interval(RealNotInt, 0, 1, closed="right")],
    "subsample": [Interval(Real, 0, 1, closed="right")],
    "max_bins": [Interval(Integral, 2, 255, closed="both")],
    "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
    "monotonic_cst": ["array-like", dict, None],
    "interaction_cst": [list, tuple, StrOptions({"pairwise", "no_interactions"}), None],
    "warm_start": ["boolean"],
    "early_stopping": [StrOptions({"auto"}), "boolean"],
    "scoring": [str, callable, None],
    "validation_fraction": [Interval(RealNotInt, 0, 1, closed="neither"), COUNT, None],
    "n_iter_no_change": [COUNT],
    "tol": [PENALTY],
}
STATE_NAMES = BoostedModel._state_names | {
    "do_early_stopping_",
    "train_score_",
    "validation_score_",
}


def _fit(
    self: Model,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    X_val: Any = None,
    y_val: Any = None,
    sample_weight_val: Any = None,
) -> Model:
    """Boost trees. X may have categorical columns and NaN; rows of weight 0 are ignored.

    Early stopping scores `X_val` and `y_val` if they are given, and then holds out no rows of X.
    """
    fit_histogram_booster(self, X, y, sample_weight, X_val, y_val, sample_weight_val)
    return self


def _learn_schema(self: BoostedModel, table: Table) -> Schema:
    return learn_schema(table, resolve_columns(self.categorical_features, table, counts_back=False))


def _get_metadata_routing(self: BoostedModel) -> Any:
    """Return the metadata that this model requests, which includes the validation rows."""
    requests = BoostedModel.get_metadata_routing(self)
    request_automatically(requests, "X_val", "y_val", "sample_weight_val")
    return requests


@documented
class HistGradientBoostingClassifier(BoostedClassifier):
    """Gradient-boosted trees for classification, grown on binned columns."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **CONSTRAINTS,
        "loss": [StrOptions({"log_loss"}), callable],
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }
    _state_names = STATE_NAMES

    def __init__(
        self,
        loss: str | Callable[..., Any] = "log_loss",
        *,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        class_weight: Any = None,
        subsample: float = 1.0,
        l1_regularization: float = 0.0,
        max_delta_step: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    fit, _learn_schema, get_metadata_routing = _fit, _learn_schema, _get_metadata_routing
    n_iter_ = property(count_rounds)
    _predictors, _bin_mapper = property(predictors), property(bin_mapper)
    _baseline_prediction = property(baseline_prediction)


@documented
class HistGradientBoostingRegressor(BoostedRegressor):
    """Gradient-boosted trees for regression, grown on binned columns."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **CONSTRAINTS,
        "loss": [
            StrOptions({"squared_error", "absolute_error", "poisson", "gamma", "quantile"}),
            callable,
        ],
        "quantile": [Interval(Real, 0, 1, closed="both"), None],
    }
    _state_names = STATE_NAMES

    def __init__(
        self,
        loss: str | Callable[..., Any] = "squared_error",
        *,
        quantile: float | None = None,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        subsample: float = 1.0,
        l1_regularization: float = 0.0,
        max_delta_step: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    fit, _learn_schema, get_metadata_routing = _fit, _learn_schema, _get_metadata_routing
    n_iter_ = property(count_rounds)
    _predictors, _bin_mapper = property(predictors), property(bin_mapper)
    _baseline_prediction = property(baseline_prediction)
