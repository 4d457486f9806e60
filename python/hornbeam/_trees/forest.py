"""What forests of either task and either splitter share: fitting, and their members."""

import json
import zlib
from collections.abc import Callable, Iterable
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import hstack
from sklearn.base import MetaEstimatorMixin, MultiOutputMixin
from sklearn.utils import Bunch, Tags
from sklearn.utils.validation import check_is_fitted

from hornbeam import _core
from hornbeam._base.sampling import (
    INT32_MAX,
    ColumnSampling,
    Sampling,
    Seeds,
    count_draws,
    count_features,
    known_sampling,
    plan_members,
    resumes,
    rows_of_members,
    warn_of_no_new_members,
)
from hornbeam._base.sklearn_private import Interval, RealNotInt, StrOptions
from hornbeam._base.threads import thread_count
from hornbeam._data.alignment import ClassifierMixin, RegressorMixin
from hornbeam._data.input import Blocks, count_rows
from hornbeam._data.targets import Floats
from hornbeam._trees import predictions
from hornbeam._trees.bagging import BAGGING_STATE, fit_members
from hornbeam._trees.base import TreeModel, impurity_importances
from hornbeam._trees.cart import (
    CART_CONSTRAINTS,
    CLASSIFIER_CONSTRAINTS,
    FEATURE_COUNT,
    REGRESSOR_CONSTRAINTS,
    cart_settings,
)
from hornbeam._trees.decision_tree import (
    DecisionTree,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
)
from hornbeam._trees.ensemble import TreeEnsemble
from hornbeam._trees.explanation import partial_dependence
from hornbeam._trees.fitter import TreeFitter
from hornbeam._trees.for_tools import asking_tool, members_for
from hornbeam._trees.members import Members, sequence_of_members
from hornbeam._trees.out_of_bag import OutOfBag
from hornbeam._trees.targets import (
    Training,
    class_targets_of,
    read_known_targets,
    read_training,
    targets_of,
)


@sequence_of_members
class Forest(MetaEstimatorMixin, MultiOutputMixin, TreeModel):
    splitter: str
    n_estimators: int
    oob_score: bool | Callable[[Any, Any], float]
    n_outputs_: int
    _seeds: Seeds
    bootstrap: bool
    max_samples: float | None
    max_features_per_tree: float | str | None
    _tree_settings: str  # as JSON, those of the last fit

    _member_class: ClassVar[type[DecisionTree]]
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **CART_CONSTRAINTS,
        "n_estimators": [Interval(Integral, 1, INT32_MAX, closed="both")],
        "bootstrap": ["boolean"],
        "oob_score": ["boolean", callable],
        "warm_start": ["boolean"],
        "max_samples": [
            Interval(Integral, 1, None, closed="left"),
            Interval(RealNotInt, 0, None, closed="neither"),
            None,
        ],
        "max_features_per_tree": FEATURE_COUNT,
    }
    _state_names = (
        TreeModel._state_names
        | BAGGING_STATE
        | {"_tree_settings", "_sampling_checksum", "_target_checksum"}
    )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. X may have categorical columns and NaN; rows of weight 0 are ignored."""
        return self._fit(X, y, sample_weight, TreeFitter)

    def _fit(self, X: Any, y: Any, sample_weight: Any, make_fitter: Callable[..., Any]) -> Self:
        """`hornbeam.dask` calls this with a fitter that grows the trees on a cluster."""
        with self._fitting() as staged:
            schema = self._schema if resumes(self) else None
            training = read_training(staged, X, y, sample_weight, schema)
            needs_rows = self.oob_score or vars(self).get("quantiles")
            if resumes(self) and len(self._seeds) == self.n_estimators and not needs_rows:
                warn_of_no_new_members()
                staged.__dict__ = vars(self).copy()
                return self
            sampling = staged._sample(training)
            has_same_rows = partial(self._was_fitted_on, training.blocks, training.y, sampling)
            kept = plan_members(staged, self, sampling, has_same_rows)
            staged._tree_settings = staged._describe_trees()
            staged._target_checksum = staged._checksum(training.y)
            fitter = make_fitter(staged, training.blocks, training.y, staged._sample_columns())
            fit_members(staged, self, kept, fitter, sampling)
            staged._finish(training)
        return self

    def oob_error_curve(self, X: Any, y: Any) -> Floats:
        """Return the out-of-bag error of the first 1, 2, ... trees, given the training X and y.

        It is the error rate or the mean squared error, over the rows that have a vote so far. With
        unequal weights, rows that lack one are predicted by trees grown without their fold.
        """
        return self._out_of_bag(X, y).error_curve()

    def oob_permutation_importance(self, X: Any, y: Any) -> Bunch:
        """Return how much shuffling each feature raises the trees' out-of-bag errors.

        X and y are the training data. The result has `importances`, features by trees, and their
        `importances_mean` and `importances_std`. The error is as in `oob_error_curve`, with each
        row weighted as in `fit`. If some rows are so heavy that nearly every tree drew them, it is
        measured on further trees, each grown without a fold of the rows.
        """
        return self._out_of_bag(X, y).permutation_importance()

    def apply(self, X: Any) -> NDArray[np.int64]:
        """Return the leaf that each row reaches in each tree, with shape (rows, trees)."""
        return self._find_leaves(X)

    def decision_path(self, X: Any) -> tuple[Any, NDArray[np.int64]]:
        """Return a sparse matrix of rows by all trees' nodes, and where each tree's start."""
        paths = self._find_paths(X)
        return hstack(paths, "csr"), np.cumsum([0, *(path.shape[1] for path in paths)])

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's fraction of the decrease in impurity, averaged over the trees."""
        return impurity_importances(self)

    @property
    def estimators_samples_(self) -> list[NDArray[np.int32]]:
        """The rows that each tree drew, with any repeats. They are drawn anew on each use."""
        return rows_of_members(self)

    @property
    def estimators_(self) -> list[Any]:
        """The trees, built on first use. Assigning a list of them replaces the forest's."""
        check_is_fitted(self)
        members = self._derive("members", self._list_members)
        tool = asking_tool()
        return members_for(tool, self, members, tool == "shap") if tool else members

    @estimators_.setter
    def estimators_(self, members: Iterable[DecisionTree]) -> None:
        check_is_fitted(self)
        members = list(members)
        if not members or not all(isinstance(tree, self._member_class) for tree in members):
            raise ValueError(f"estimators_ must hold hornbeam.{self._member_class.__name__} trees.")
        for tree in members:
            check_is_fitted(tree)
            if tree._schema != self._schema:
                raise ValueError(
                    "A forest's trees must have the same categories and origins of time."
                )
        parts = [tree._forest for tree in members]
        _core.Forest.join([self._forest, *parts])  # checks that they match this forest
        self._forest = _core.Forest.join(parts)
        self._seeds = np.array([tree._seed() for tree in members], np.uint32)
        for name in ("_derived", "_sample_shape", "_sampling_checksum", "_training_leaves"):
            self.__dict__.pop(name, None)

    @property
    def estimator(self) -> DecisionTree:
        """An unfitted tree of the forest's kind."""
        return self._member_class(splitter=self.splitter)

    @property
    def estimator_(self) -> DecisionTree:
        """An unfitted tree with the forest's settings."""
        check_is_fitted(self)
        return self._member_class(**json.loads(self._tree_settings))

    def _sample(self, training: Training) -> Sampling:
        rows, weights = len(training.y), training.weights
        if self.bootstrap:
            return Sampling(rows, weights, count_draws(self.max_samples, rows, weights))
        if self.max_samples is not None:
            raise ValueError(
                "`max_sample` cannot be set if `bootstrap=False`. Either switch to "
                "`bootstrap=True` or set `max_sample=None`. (The parameter is `max_samples`.)"
            )
        if self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True.")
        return Sampling(rows, weights, 0)

    def _sample_columns(self) -> ColumnSampling:
        columns = self.n_features_in_
        count = count_features(self.max_features_per_tree, columns)
        return ColumnSampling(columns, min(count, columns))

    def _settings(self, rows: int, columns: int) -> _core.TreeSettings:
        return cart_settings(self, rows, columns)

    def _ensemble(self) -> TreeEnsemble:
        return TreeEnsemble(self._forest, combine="mean", n_jobs=self.n_jobs)

    def _finish(self, training: Training) -> None:
        """Do what is left of `fit` once the trees are grown."""

    def _describe_trees(self) -> str:
        shared = vars(self._member_class()).keys() & vars(self).keys()
        names = sorted(shared - {"random_state", "verbose", "class_weight", "n_jobs"})
        settings = {name: vars(self)[name] for name in names} | {"splitter": self.splitter}
        return json.dumps(settings, default=lambda value: np.asarray(value).tolist())

    def _list_members(self) -> Members:
        template: DecisionTree = self.estimator_.set_params(n_jobs=self.n_jobs)
        return template._as_members(self, self._describe_target() | {"n_outputs_": self.n_outputs_})

    def _describe_target(self) -> dict[str, Any]:
        return {}

    def _out_of_bag(self, X: Any, y: Any) -> OutOfBag:
        blocks = self._read_queries(X)
        if (sampling := known_sampling(self)).draws == 0:
            raise ValueError("Out of bag estimation only available if bootstrap=True.")
        y = read_known_targets(self, y, count_rows(blocks))
        if not self._was_fitted_on(blocks, y, sampling):
            raise ValueError("Out-of-bag errors need the X and y of `fit`, in the same order.")
        return OutOfBag(self, TreeFitter(self, blocks, y, self._sample_columns()))

    def _checksum(self, y: NDArray[Any]) -> int:
        return zlib.crc32(np.ascontiguousarray(targets_of(self).numbered(y), "<f8").data)

    def _was_fitted_on(self, blocks: Blocks, y: NDArray[Any], sampling: Sampling) -> bool:
        """Whether y is the same, and the first and last trees' rows fill their leaves as before."""
        checksum = self._checksum(y)  # which format 1 lacks
        if vars(self).get("_target_checksum", checksum) != checksum:
            return False
        for index in (0, len(self._forest) - 1):
            tree = self._ensemble().member(index)
            drawn = np.flatnonzero(np.bincount(sampling.sampler().draw(self._seeds[[index]])[0]))
            nodes = _core.Nodes(tree.forest).arrays()
            sizes = np.where(nodes["feature"] < 0, nodes["n_node_samples"], 0)
            if (np.bincount(tree.leaves(blocks)[drawn, 0], minlength=len(sizes)) != sizes).any():
                return False
        return True

    def _check_state(self) -> None:
        super()._check_state()
        if np.shape(vars(self).get("_seeds", ())) != (len(self._forest),):
            raise ValueError("Damaged model: its seeds do not match its trees.")


class ForestClassifier(ClassifierMixin, Forest):
    voting: str
    class_weight: Any
    n_classes_: Any

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **Forest._parameter_constraints,
        **CLASSIFIER_CONSTRAINTS,
        "class_weight": [dict, list, StrOptions({"balanced", "balanced_subsample"}), None],
        "voting": [StrOptions({"soft", "hard"})],
    }
    _member_class = DecisionTreeClassifier
    # As in scikit-learn, a forest's class_weight="balanced" counts sample weights.
    _balances_weights = True

    predict = predictions.predict
    predict_proba, predict_log_proba = predictions.predict_proba, predictions.predict_log_proba

    def _settings(self, rows: int, columns: int) -> _core.TreeSettings:
        if self.voting == "hard" and self.n_outputs_ > 1:
            raise ValueError('voting="hard" needs a target of one column.')
        settings = super()._settings(rows, columns)
        settings.balances_sample = self.class_weight == "balanced_subsample"
        return settings

    def _ensemble(self) -> TreeEnsemble:
        # Checked here too, because it can be changed after fitting.
        if self.voting not in ("soft", "hard"):
            self._validate_params()
        return TreeEnsemble(
            self._forest, None, None, "mean", self.voting == "hard", False, self.n_jobs
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = self.voting != "hard"
        return tags

    def _describe_target(self) -> dict[str, Any]:
        # Members predict indices into the forest's classes, as in scikit-learn.
        indices = [np.arange(count, dtype=np.float64) for count in class_targets_of(self).counts]
        return {
            "classes_": indices if self.n_outputs_ > 1 else indices[0],
            "n_classes_": self.n_classes_,
        }


class ForestRegressor(RegressorMixin, Forest):
    quantiles: bool

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **Forest._parameter_constraints,
        **REGRESSOR_CONSTRAINTS,
        "quantiles": ["boolean"],
    }
    _member_class = DecisionTreeRegressor
    _state_names = Forest._state_names | {
        "_training_leaves",
        "_training_targets",
        "_training_weights",
    }

    def predict(self, X: Any) -> Floats:
        """Return the trees' mean prediction for each row, with a column for each output."""
        return predictions.predict_values(self, X)

    def predict_quantiles(self, X: Any, quantiles: Any = (0.05, 0.5, 0.95)) -> Floats:
        """Return quantiles of the target for each row, with a last axis if several are asked for.

        Each tree divides one unit of weight among the training rows in the row's leaf. The forest
        must have been fitted with `quantiles=True`.
        """
        fractions = np.asarray(quantiles, np.float64)
        if fractions.ndim > 1 or not ((fractions >= 0) & (fractions <= 1)).all():
            raise ValueError(f"quantiles must be numbers from 0 to 1, got {quantiles!r}.")
        leaves = self.apply(X)
        if "_training_leaves" not in vars(self):
            raise ValueError(
                "predict_quantiles needs a forest that was fitted with quantiles=True."
            )
        threads, weights = thread_count(self.n_jobs), vars(self).get("_training_weights")
        targets = self._derive(
            "leaf_targets",
            lambda: _core.LeafTargets(
                self._training_leaves.ravel(), self._training_targets, weights, threads
            ),
        )
        found = targets.predict(leaves.ravel(), fractions.ravel(), threads)
        return np.asarray(found).reshape((len(leaves), *fractions.shape))

    def _compute_partial_dependence_recursion(self, grid: Any, columns: Any) -> Floats:
        """scikit-learn's `partial_dependence` calls this."""
        return partial_dependence(self, grid, columns)

    def _settings(self, rows: int, columns: int) -> _core.TreeSettings:
        if self.quantiles and self.n_outputs_ > 1:
            raise ValueError("quantiles=True needs a target of one column.")
        return super()._settings(rows, columns)

    def _finish(self, training: Training) -> None:
        if not self.quantiles:
            return
        leaves = self._ensemble().leaves(training.blocks)
        self._training_leaves, self._training_targets = leaves.astype(np.int32), training.y.copy()
        if training.weights is not None:
            self._training_weights = training.weights.copy()

    def _check_state(self) -> None:
        super()._check_state()
        if (leaves := vars(self).get("_training_leaves")) is None:
            return
        shape = np.size(vars(self).get("_training_targets", ())), len(self._forest)
        if np.shape(leaves) != shape or leaves.max() >= self._forest.largest_tree:
            raise ValueError("Damaged model: its training rows' leaves do not match its trees.")
