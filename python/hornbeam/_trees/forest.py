"""What forests of either task and either splitter share: fitting, and their members."""

import json
import zlib
from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import hstack
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hornbeam import _core
from hornbeam._base.progress import Progress, progress_bar
from hornbeam._base.sampling import (
    INT32_MAX,
    Sampling,
    SamplingEnsemble,
    Seeds,
    count_draws,
    count_features,
    draw_columns,
)
from hornbeam._base.sklearn_private import Interval, RealNotInt, StrOptions
from hornbeam._base.threads import thread_count
from hornbeam._data.targets import Floats
from hornbeam._trees.base import Training, describe_columns
from hornbeam._trees.cart import CLASSIFIER_CONSTRAINTS, FEATURE_COUNT, REGRESSOR_CONSTRAINTS, Cart
from hornbeam._trees.decision_tree import (
    DecisionTree,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
)
from hornbeam._trees.magnitudes import r_squared
from hornbeam._trees.members import HasMembers, Members
from hornbeam._trees.out_of_bag import Grow, OutOfBag, checksum_of
from hornbeam._trees.supervised import TreeClassifier, TreeRegressor


class Forest(HasMembers, OutOfBag):
    bootstrap: bool
    max_samples: float | None
    max_features_per_tree: float | str | None
    _tree_settings: str  # as JSON, those of the last fit

    _member_class: ClassVar[type[DecisionTree]]
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **Cart._parameter_constraints,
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
        Cart._state_names
        | SamplingEnsemble._state_names
        | {"_tree_settings", "_sampling_checksum", "_target_checksum"}
        | {"oob_score_", "oob_decision_function_", "oob_prediction_"}
    )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. X may have categorical columns and gaps; rows of weight 0 are ignored."""
        return self._fit(X, y, sample_weight, Forest._grow)

    def _fit(self, X: Any, y: Any, sample_weight: Any, grow: Callable[..., _core.Forest]) -> Self:
        with self._fitting() as staged:
            schema = self._schema if self._resumes(self) else None
            training = staged._read_training(X, y, sample_weight, schema)
            sampling = staged._sample(training)
            targets = staged._number_targets(training.y)
            kept = staged._plan_members(
                self, sampling, lambda: self._was_fitted_on(training.blocks, targets, sampling)
            )
            staged._tree_settings = staged._describe_trees()
            staged._target_checksum = checksum_of(targets)
            parts = [self._forest] if kept else []
            if kept < self.n_estimators:
                parts.append(grow(staged, training, sampling, staged._seeds[kept:]))
            staged._forest = _core.Forest.join(parts)
            if self.oob_score:
                staged._score_out_of_bag(training)
            staged._finish(training)
        return self

    def apply(self, X: Any) -> NDArray[np.int64]:
        """Return the leaf that each row reaches in each tree, with shape (rows, trees)."""
        return self._find_leaves(X)

    def decision_path(self, X: Any) -> tuple[Any, NDArray[np.int64]]:
        """Return a sparse matrix of rows by all trees' nodes, and where each tree's start."""
        paths = self._find_paths(X)
        return hstack(paths, "csr"), np.cumsum([0, *(own.shape[1] for own in paths)])

    @property
    def estimators_(self) -> list[Any]:
        """The trees, built on first use. Assigning a list of them replaces the forest's."""
        check_is_fitted(self)
        return self._derive("members", self._list_members)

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
            raise ValueError("`max_samples` cannot be set if `bootstrap=False`.")
        if self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True.")
        return Sampling(rows, weights, 0)

    def _grow(self, training: Training, sampling: Sampling, seeds: Any) -> _core.Forest:
        with progress_bar(self.verbose, len(seeds), "tree") as progress:
            return self._prepare_growth(training)(sampling, seeds, progress)

    def _prepare_growth(self, training: Training) -> Grow:
        columns = self.n_features_in_
        count = min(count_features(self.max_features_per_tree, columns), columns)
        grower = self._grower(training.blocks, training.y, self._settings(len(training.y), count))
        self._columns_with_gaps = grower.columns_with_gaps()

        def grow(sampling: Sampling, seeds: Seeds, progress: Progress) -> _core.Forest:
            subsets = draw_columns(seeds, count, columns).ravel() if count < columns else None
            threads = thread_count(self.n_jobs)
            return grower.grow(sampling.sampler(), seeds, subsets, threads, progress)

        return grow

    def _finish(self, training: Training) -> None:
        """Do what is left of `fit` once the trees are grown."""

    def _describe_trees(self) -> str:
        shared = vars(self._member_class()).keys() & vars(self).keys()
        names = sorted(shared - {"random_state", "verbose", "class_weight", "n_jobs"})
        settings = {name: vars(self)[name] for name in names} | {"splitter": self.splitter}
        return json.dumps(settings, default=lambda value: np.asarray(value).tolist())

    def _list_members(self) -> Members:
        template = self.estimator_.set_params(n_jobs=self.n_jobs)
        like = describe_columns(self) | self._describe_target() | {"n_outputs_": self.n_outputs_}
        return Members(
            template._as_member(self._forest.tree(index), seed, like)
            for index, seed in enumerate(self._seeds.tolist())
        )

    def _describe_target(self) -> dict[str, Any]:
        return {}

    def _drew_by(self, sampling: Sampling) -> bool:
        if (checksum := vars(self).get("_sampling_checksum")) is None:
            return super()._drew_by(sampling)
        own = zlib.crc32(np.array([sampling.rows, sampling.draws], "<i8").tobytes())
        return bool(
            checksum
            == (own if sampling.weights is None else zlib.crc32(sampling.weights.data, own))
        )

    def _check_state(self) -> None:
        super()._check_state()
        if np.shape(vars(self).get("_seeds", ())) != (len(self._forest),):
            raise ValueError("Damaged model: its seeds do not match its trees.")


class ForestClassifier(Forest, TreeClassifier):
    voting: str

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **Forest._parameter_constraints,
        **CLASSIFIER_CONSTRAINTS,
        "class_weight": [dict, list, StrOptions({"balanced", "balanced_subsample"}), None],
        "voting": [StrOptions({"soft", "hard"})],
    }
    _member_class = DecisionTreeClassifier
    _balances_weights = True

    def _settings(self, rows: int, columns: int) -> _core.TreeSettings:
        if self.voting == "hard" and self.n_outputs_ > 1:
            raise ValueError('voting="hard" needs a target of one column.')
        settings = super()._settings(rows, columns)
        settings.balances_sample = self.class_weight == "balanced_subsample"
        return settings

    def _votes_are_hard(self) -> bool:
        # Checked here too, because it can be changed after fitting.
        if self.voting not in ("soft", "hard"):
            self._validate_params()
        return self.voting == "hard"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = self.voting != "hard"
        return tags

    def _describe_target(self) -> dict[str, Any]:
        # Members predict indices into the forest's classes, as in scikit-learn.
        indices = [np.arange(len(own), dtype=np.float64) for own in self._all_classes()]
        return {
            "classes_": indices if self.n_outputs_ > 1 else indices[0],
            "n_classes_": self.n_classes_,
        }

    def _keep_out_of_bag(self, votes: Floats) -> NDArray[Any]:
        indices = self._decide(votes) - self._first_classes()
        if self.n_outputs_ == 1:
            self.oob_decision_function_ = votes
            return np.asarray(indices[:, 0])
        widest = max(map(len, self.classes_))
        padded = [
            np.pad(own, ((0, 0), (0, widest - own.shape[1]))) for own in self._by_output(votes)
        ]
        self.oob_decision_function_ = np.stack(padded, axis=2)
        return np.asarray(indices)

    def _out_of_bag_metric(self, y: NDArray[Any], predictions: NDArray[Any]) -> float:
        return float((y == predictions).reshape(len(y), -1).all(axis=1).mean())


class ForestRegressor(Forest, TreeRegressor):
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

    def predict_quantiles(self, X: Any, quantiles: Any = (0.05, 0.5, 0.95)) -> Floats:
        """Return quantiles of the target for each row, with a last axis if several are asked for.

        Each tree shares one unit of weight among the training rows in the row's leaf. The forest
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

    def _settings(self, rows: int, columns: int) -> _core.TreeSettings:
        if self.quantiles and self.n_outputs_ > 1:
            raise ValueError("quantiles=True needs a target of one column.")
        return super()._settings(rows, columns)

    def _finish(self, training: Training) -> None:
        if not self.quantiles:
            return
        leaves = self._forest.leaves(training.blocks, thread_count(self.n_jobs))
        self._training_leaves, self._training_targets = leaves.astype(np.int32), training.y.copy()
        if training.weights is not None:
            self._training_weights = training.weights.copy()

    def _keep_out_of_bag(self, votes: Floats) -> NDArray[Any]:
        self.oob_prediction_ = self._by_output(votes)
        return np.asarray(self.oob_prediction_)

    def _out_of_bag_metric(self, y: NDArray[Any], predictions: NDArray[Any]) -> float:
        return r_squared(y, predictions)

    def _check_state(self) -> None:
        super()._check_state()
        if (leaves := vars(self).get("_training_leaves")) is None:
            return
        shape = np.size(vars(self).get("_training_targets", ())), len(self._forest)
        if np.shape(leaves) != shape or leaves.max() >= self._forest.largest_tree:
            raise ValueError("Damaged model: its training rows' leaves do not match its trees.")
