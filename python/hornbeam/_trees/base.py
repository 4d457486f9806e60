"""What trees and forests share. A single tree is a forest of one."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions
from sklearn.utils.validation import check_is_fitted

from hornbeam import _core
from hornbeam._estimator import Estimator
from hornbeam._input import Blocks, read_for_fit, read_for_predict
from hornbeam._progress import progress_bar
from hornbeam._targets import Floats, read_labels, read_quantities, read_weights, weigh_rows
from hornbeam._threads import thread_count

INT32_MAX = 2**31 - 1

# Below this many rows times trees, finding the number of threads takes longer than they save.
MIN_THREADED_WALKS = 2048

CRITERION_ALIASES = {"log_loss": "entropy", "friedman_mse": "squared_error"}

# scikit-learn's parameters that are refused, with a test for the values that are.
UNSUPPORTED: dict[str, Callable[[Any], bool]] = {
    "splitter": lambda value: value != "best",
    "max_leaf_nodes": lambda value: value is not None,
    "ccp_alpha": lambda value: value != 0,
    "monotonic_cst": lambda value: value is not None,
    "criterion": lambda value: value in ("absolute_error", "poisson"),
    "class_weight": lambda value: value == "balanced_subsample" or isinstance(value, list),
}


class Training(NamedTuple):
    """The checked arguments of `fit`."""

    blocks: Blocks
    y: NDArray[Any]  # class indices, or quantities
    weights: Floats | None  # sample weight times class weight


class TreeModel(Estimator):
    criterion: str
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    max_features: float | str | None
    min_impurity_decrease: float
    verbose: int
    _forest: _core.Forest

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **Estimator._parameter_constraints,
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
        "max_features": [
            Interval(Integral, 1, None, closed="left"),
            Interval(RealNotInt, 0, 1, closed="right"),
            StrOptions({"sqrt", "log2"}),
            None,
        ],
        "max_leaf_nodes": [Interval(Integral, 2, None, closed="left"), None],
        "min_impurity_decrease": [Interval(Real, 0, None, closed="left")],
        "ccp_alpha": [Interval(Real, 0, None, closed="left")],
        "monotonic_cst": ["array-like", None],
    }
    _state_names = Estimator._state_names | {"_forest", "n_outputs_", "classes_", "n_classes_"}
    _model_name = "_forest"
    # Every strategy grows the same tree. Tests force each in turn.
    _strategy: ClassVar[_core.SearchStrategy] = _core.SearchStrategy.automatic

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the decrease in impurity, averaged over the trees."""
        check_is_fitted(self)
        total = self._derive(
            "importances", lambda: self._forest.importances(thread_count(self.n_jobs)).sum(axis=0)
        )
        return np.asarray(total / (total.sum() or 1))

    def _read_training(self, X: Any, y: Any, sample_weight: Any) -> Training:
        for name, is_refused in UNSUPPORTED.items():
            if hasattr(self, name) and is_refused(value := getattr(self, name)):
                raise ValueError(f"{type(self).__name__} does not support {name}={value!r}.")
        table = read_for_fit(self, X)
        if table.shape[0] > _core.max_rows:
            raise ValueError(f"Trees take at most {_core.max_rows:,} rows.")
        self.n_outputs_ = 1
        return Training(table.blocks, *self._read_target(y, sample_weight, table.shape[0]))

    def _read_target(
        self, y: Any, sample_weight: Any, rows: int
    ) -> tuple[NDArray[Any], Floats | None]:
        raise NotImplementedError

    def _rank(self, training: Training, threads: int) -> _core.TrainingSet:
        raise NotImplementedError

    def _grow(
        self, training: Training, sampler: _core.Sampler, seeds: NDArray[np.uint32]
    ) -> _core.Forest:
        threads = thread_count(self.n_jobs)
        settings = self._settings(len(training.y))
        with progress_bar(self.verbose, len(seeds), "tree") as progress:
            data = self._rank(training, threads)
            return _core.Forest.grow(data, sampler, settings, seeds, threads, progress)

    def _settings(self, rows: int) -> _core.TreeSettings:
        def count(value: float) -> int:
            return min(
                int(value) if isinstance(value, Integral) else math.ceil(value * rows), rows + 1
            )

        return _core.TreeSettings(
            criterion=_core.Criterion[CRITERION_ALIASES.get(self.criterion, self.criterion)],
            max_depth=min(self.max_depth or INT32_MAX, INT32_MAX),
            min_samples_split=count(self.min_samples_split),
            min_samples_leaf=count(self.min_samples_leaf),
            max_features=min(self._count_features(), INT32_MAX),
            min_weight_fraction_leaf=self.min_weight_fraction_leaf,
            min_impurity_decrease=self.min_impurity_decrease,
            strategy=self._strategy,
        )

    def _count_features(self) -> int:
        columns = self.n_features_in_
        if self.max_features is None:
            return columns
        if isinstance(self.max_features, str):
            return max(1, int((math.sqrt if self.max_features == "sqrt" else math.log2)(columns)))
        if isinstance(self.max_features, Integral):
            return int(self.max_features)
        return max(1, int(self.max_features * columns))

    def _read_queries(self, X: Any) -> tuple[Blocks, int]:
        """Return X's blocks, and the threads that walking them down the trees may use."""
        self._require_fitted()
        blocks = read_for_predict(self, X).blocks
        small = len(blocks[0]) * len(self._forest) < MIN_THREADED_WALKS
        return blocks, 1 if small else thread_count(self.n_jobs)

    def _votes_are_hard(self) -> bool:
        return False

    def _vote(self, X: Any) -> Floats:
        """The trees' mean class shares, or their mean prediction, for each row."""
        blocks, threads = self._read_queries(X)
        forest = self._forest
        tallies = forest.tally(blocks, self._votes_are_hard(), threads)
        if len(forest) > 1:
            tallies /= len(forest)
        return tallies

    def _find_leaves(self, X: Any) -> NDArray[np.int64]:
        blocks, threads = self._read_queries(X)
        return self._forest.leaves(blocks, threads)

    def _check_state(self) -> None:
        fitted = vars(self)
        forest = fitted.get("_forest")
        if not (
            isinstance(forest, _core.Forest)
            and fitted.get("n_features_in_") == forest.columns
            and np.size(fitted.get("feature_names_in_", range(forest.columns))) == forest.columns
            and np.shape(fitted.get("classes_", ())) == (forest.classes,)
            and isinstance(self, ClassifierMixin) == (forest.classes > 0)
        ):
            raise ValueError("Damaged model: its trees do not match its columns or classes.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class TreeClassifier(ClassifierMixin, TreeModel):
    class_weight: Any
    classes_: NDArray[Any]

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **TreeModel._parameter_constraints,
        "criterion": [StrOptions({"gini", "entropy", "log_loss", "misclassification"})],
        "class_weight": [dict, list, StrOptions({"balanced", "balanced_subsample"}), None],
    }
    # As in scikit-learn, a forest's "balanced" counts sample weights and a tree's counts rows.
    _balances_weights: ClassVar[bool] = False

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the most probable class of each row; among equals, the first in `classes_`."""
        best: NDArray[np.intp] = self._vote(X).argmax(axis=1)
        return self.classes_.take(best)

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's class probabilities, in the order of `classes_`."""
        return self._vote(X)

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the natural logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self._vote(X))

    def _read_target(
        self, y: Any, sample_weight: Any, rows: int
    ) -> tuple[NDArray[Any], Floats | None]:
        self.classes_, labels = read_labels(self, y, rows)
        self.n_classes_ = len(self.classes_)
        weights = read_weights(sample_weight, rows)
        balance = self._balances_weights
        return labels, weigh_rows(self.class_weight, self.classes_, labels, weights, balance)

    def _rank(self, training: Training, threads: int) -> _core.TrainingSet:
        return _core.TrainingSet.with_labels(training.blocks, training.y, self.n_classes_, threads)


class TreeRegressor(RegressorMixin, TreeModel):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **TreeModel._parameter_constraints,
        "criterion": [StrOptions({"squared_error", "friedman_mse", "absolute_error", "poisson"})],
    }

    def predict(self, X: Any) -> Floats:
        """Return the predicted quantity for each row."""
        return self._vote(X)[:, 0]

    def _read_target(
        self, y: Any, sample_weight: Any, rows: int
    ) -> tuple[NDArray[Any], Floats | None]:
        return read_quantities(self, y, rows), read_weights(sample_weight, rows)

    def _rank(self, training: Training, threads: int) -> _core.TrainingSet:
        return _core.TrainingSet.with_targets(training.blocks, training.y, threads)
