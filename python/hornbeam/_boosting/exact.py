"""Gradient boosting with exact splits."""

import json
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from hornbeam._base.deprecation import warn_deprecated
from hornbeam._base.sklearn_private import HasMethods, Interval, StrOptions
from hornbeam._boosting.base import BoostedClassifier, BoostedModel, BoostedRegressor, count_rounds
from hornbeam._boosting.exact_docstrings import documented
from hornbeam._boosting.exact_fit import Monitor, fit_exact_booster, tree_parameters
from hornbeam._boosting.exact_start import as_estimator, init_scores
from hornbeam._data.targets import Floats
from hornbeam._trees.cart import CART_CONSTRAINTS, CATEGORY_CONSTRAINTS
from hornbeam._trees.decision_tree import DecisionTreeRegressor
from hornbeam._trees.ensemble import TreeEnsemble
from hornbeam._trees.members import sequence_of_members

Model = TypeVar("Model", bound=BoostedModel)

CONSTRAINTS: dict[str, list[Any]] = {
    **{name: rule for name, rule in CART_CONSTRAINTS.items() if name != "monotonic_cst"},
    **CATEGORY_CONSTRAINTS,
    "learning_rate": [Interval(Real, 0, None, closed="left")],
    "n_estimators": [Interval(Integral, 1, None, closed="left")],
    "subsample": [Interval(Real, 0, 1, closed="right")],
    "criterion": [StrOptions({"friedman_mse", "squared_error", "deprecated"})],
    "warm_start": ["boolean"],
    "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
    "n_iter_no_change": [Interval(Integral, 1, None, closed="left"), None],
    "tol": [Interval(Real, 0, None, closed="left")],
}
STATE_NAMES = BoostedModel._state_names | {
    *("_tree_weights", "_tree_settings", "_init_model", "max_features_", "train_score_"),
    *("oob_improvement_", "oob_scores_", "oob_score_"),
}


def _fit(
    self: Model, X: Any, y: Any, sample_weight: Any = None, monitor: Monitor | None = None
) -> Model:
    """Boost trees. X may have categorical columns and NaN; rows of weight 0 are ignored.

    `monitor(round, model, variables)` is called after each round with the model so far, and stops
    the fit by returning True. `variables["raw_predictions"]` has those of the rows of X.
    """
    if self.criterion != "deprecated":
        warn_deprecated("The parameter `criterion`", "It has no effect, so leave it out.")
    fit_exact_booster(self, X, y, sample_weight, monitor)
    return self


def _member_template(self: Any, index: int) -> DecisionTreeRegressor:
    fits = json.loads(vars(self).get("_tree_settings", "[]"))
    used = (settings for first, settings in reversed(fits) if first <= index)
    return DecisionTreeRegressor(**next(used, tree_parameters(self)), n_jobs=self.n_jobs)


def _ensemble(self: Any) -> TreeEnsemble:
    if "_init_model" in vars(self):
        raise ValueError(
            "This model starts from an init estimator, so its trees alone can neither explain nor "
            "export it."
        )
    return BoostedModel._ensemble(self)._replace(weights=self._tree_weights, allows_infinity=False)


def _tree_sum(self: Model) -> Model:
    """The model without its `init` estimator."""
    if "_init_model" not in vars(self):
        return self
    trees = self._copy()
    delattr(trees, "_init_model")
    return trees


def _scores(self: Any, X: Any) -> Floats:
    scores = BoostedModel._scores(self._tree_sum(), X)
    return scores + init_scores(self, X) if "_init_model" in vars(self) else scores


def _staged_scores(self: Any, X: Any) -> Iterator[Floats]:
    start = init_scores(self, X) if "_init_model" in vars(self) else 0
    return (scores + start for scores in BoostedModel._staged_scores(self._tree_sum(), X))


def _init(self: Any) -> Any:
    """The fitted `init` estimator, "zero", or a dummy estimator with the best constant."""
    self._require_fitted()
    return as_estimator(self)


def _check_state(self: Any) -> None:
    BoostedModel._check_state(self)
    weights = np.asarray(vars(self).get("_tree_weights"))
    is_shaped = (weights.shape, weights.dtype) == ((len(self._forest),), np.float64)
    if not (is_shaped and np.isfinite(weights).all()):
        raise ValueError("Damaged model: its learning rates do not match its trees.")


@documented
@sequence_of_members
class GradientBoostingClassifier(BoostedClassifier):
    """Gradient-boosted trees for classification, with exact splits.

    Attributes
    ----------
    n_classes_ : int
        Their number.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **CONSTRAINTS,
        "loss": [StrOptions({"log_loss", "exponential"})],
        "init": [StrOptions({"zero"}), None, HasMethods(["fit", "predict_proba"])],
    }
    _state_names = STATE_NAMES

    def __init__(
        self,
        *,
        loss: str = "log_loss",
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        criterion: str = "deprecated",
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = 3,
        min_impurity_decrease: float = 0.0,
        init: Any = None,
        random_state: Any = None,
        max_features: str | float | None = None,
        verbose: int = 0,
        max_leaf_nodes: int | None = None,
        warm_start: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        ccp_alpha: float = 0.0,
        categorical_features: Any = None,
        level_penalty: float = 1.0,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def apply(self, X: Any) -> NDArray[np.int64]:
        """Return the leaf that each row reaches, with shape (rows, rounds, trees per round)."""
        return BoostedModel.apply(_tree_sum(self), X)

    def staged_decision_function(self, X: Any) -> Iterator[Floats]:
        """Yield the raw predictions after each round. Two classes give a table of one column."""
        yield from _staged_scores(self, X)

    def _raw_predict_init(self, X: Any) -> Floats:
        """Treelite calls this for the base scores."""
        return np.tile(self._base_scores, (len(X), 1))

    fit, _member_template, _check_state = _fit, _member_template, _check_state
    _ensemble, _scores, _staged_scores = _ensemble, _scores, _staged_scores
    _tree_sum = _tree_sum
    init_, n_estimators_ = property(_init), property(count_rounds)


@documented
@sequence_of_members
class GradientBoostingRegressor(BoostedRegressor):
    """Gradient-boosted trees for regression, with exact splits."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **CONSTRAINTS,
        "loss": [StrOptions({"squared_error", "absolute_error", "huber", "quantile"})],
        "init": [StrOptions({"zero"}), None, HasMethods(["fit", "predict"])],
        "alpha": [Interval(Real, 0, 1, closed="neither")],
    }
    _state_names = STATE_NAMES

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        criterion: str = "deprecated",
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = 3,
        min_impurity_decrease: float = 0.0,
        init: Any = None,
        random_state: Any = None,
        max_features: str | float | None = None,
        alpha: float = 0.9,
        verbose: int = 0,
        max_leaf_nodes: int | None = None,
        warm_start: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        ccp_alpha: float = 0.0,
        categorical_features: Any = None,
        level_penalty: float = 1.0,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def apply(self, X: Any) -> NDArray[np.int64]:
        """Return the leaf that each row reaches, with shape (rows, rounds)."""
        return BoostedModel.apply(_tree_sum(self), X)[:, :, 0]

    fit, _member_template, _check_state = _fit, _member_template, _check_state
    _ensemble, _scores, _staged_scores = _ensemble, _scores, _staged_scores
    _tree_sum = _tree_sum
    init_, n_estimators_ = property(_init), property(count_rounds)
