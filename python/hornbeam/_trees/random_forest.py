"""Random forests: seeds, the bootstrap's size, warm starts, out-of-bag scores and the members."""

import json
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator
from numbers import Integral
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import MetaEstimatorMixin
from sklearn.metrics import r2_score
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions
from sklearn.utils.validation import check_is_fitted

from hornbeam import _core
from hornbeam._targets import Floats
from hornbeam._threads import thread_count
from hornbeam._trees.base import INT32_MAX, Training, TreeClassifier, TreeModel, TreeRegressor
from hornbeam._trees.decision_tree import (
    DecisionTree,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
)
from hornbeam._trees.docstrings import documented

FOREST_CONSTRAINTS = {
    "n_estimators": [Interval(Integral, 1, INT32_MAX, closed="both")],
    "bootstrap": ["boolean"],
    "oob_score": ["boolean", callable],
    "warm_start": ["boolean"],
    "max_samples": [
        Interval(Integral, 1, None, closed="left"),
        Interval(RealNotInt, 0, None, closed="neither"),
        None,
    ],
}

# Stands for the sampling of trees that were not all drawn in the same way.
MIXED_SAMPLING = -1


class Members(list[DecisionTree]):
    """A forest's trees. Edits in place could not reach the forest, so they are refused."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("estimators_ cannot be edited in place. Assign a new list to it.")

    append = extend = insert = pop = remove = clear = sort = reverse = _refuse
    __setitem__ = __delitem__ = __imul__ = _refuse

    def __iadd__(self, others: Iterable[DecisionTree]) -> "Members":  # type: ignore[override,misc]
        return Members([*self, *others])

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class RandomForest(MetaEstimatorMixin, TreeModel):
    n_estimators: int
    bootstrap: bool
    oob_score: bool | Callable[[Any, Any], float]
    warm_start: bool
    max_samples: float | None
    _seeds: NDArray[np.uint32]
    _sampling: int  # a checksum of what decided the bootstrap, seeds aside
    _tree_settings: str  # as JSON, those of the last fit

    _member_class: ClassVar[type[DecisionTree]]
    _state_names = TreeModel._state_names | {
        "_seeds",
        "_sampling",
        "_tree_settings",
        "oob_score_",
        "oob_decision_function_",
        "oob_prediction_",
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. X may hold NaN for missing values; rows of weight 0 are ignored."""
        with self._fitting() as draft:
            training = draft._read_training(X, y, sample_weight)
            rows, weights = len(training.y), training.weights
            draws = draft._count_draws(rows, weights)
            sampler = _core.Sampler(rows, weights, draws)
            draft._sampling = zlib.crc32(np.array([rows, draws], "<i8").tobytes())
            if weights is not None:
                draft._sampling = zlib.crc32(weights.data, draft._sampling)
            draft._tree_settings = draft._describe_trees()
            draft._seeds = _core.tree_seeds(self._seed(), self.n_estimators)
            if self.warm_start and self.__sklearn_is_fitted__():
                draft._grow_onto(self, training, sampler)
            else:
                draft._forest = draft._grow(training, sampler, draft._seeds)
            if self.oob_score:
                draft._score_out_of_bag(training, sampler)
        return self

    def apply(self, X: Any) -> NDArray[np.int64]:
        """Return the leaf that each row reaches in each tree, with shape (rows, trees)."""
        return self._find_leaves(X)

    @property
    def estimators_(self) -> list[DecisionTree]:
        """The trees, built on first use. Assigning a list of them replaces the forest's."""
        check_is_fitted(self)
        return self._derive("members", lambda: Members(map(self._member, range(len(self._forest)))))

    @estimators_.setter
    def estimators_(self, members: Iterable[DecisionTree]) -> None:
        check_is_fitted(self)
        members = list(members)
        if not members or not all(isinstance(tree, self._member_class) for tree in members):
            raise ValueError(f"estimators_ must hold hornbeam.{self._member_class.__name__} trees.")
        for tree in members:
            check_is_fitted(tree)
        parts = [tree._forest for tree in members]
        _core.Forest.join([self._forest, *parts])  # checks that they match this forest
        self._forest = _core.Forest.join(parts)
        self._seeds = np.array([tree._seed() for tree in members], np.uint32)
        self._sampling = MIXED_SAMPLING
        self.__dict__.pop("_derived", None)

    @property
    def estimator_(self) -> DecisionTree:
        """An unfitted tree with the forest's settings."""
        check_is_fitted(self)
        return self._member_class(**json.loads(self._tree_settings))

    def __len__(self) -> int:
        return len(self.estimators_)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: int) -> DecisionTree:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[DecisionTree]:
        return iter(self.estimators_)

    def _describe_trees(self) -> str:
        shared = vars(self._member_class()).keys() & vars(self).keys()
        names = sorted(shared - {"random_state", "verbose", "class_weight", "n_jobs"})
        return json.dumps({name: vars(self)[name] for name in names}, default=np.generic.item)

    def _member(self, index: int) -> DecisionTree:
        tree = self.estimator_
        tree.random_state = int(self._seeds[index])
        tree.n_jobs = self.n_jobs
        tree._forest = self._forest.tree(index)
        tree.n_features_in_ = self.n_features_in_
        tree.n_outputs_ = self.n_outputs_
        tree.max_features_ = tree._count_features()
        tree._derive("is_member", lambda: True)
        if classes := self._forest.classes:
            # Members predict indices into the forest's classes, as in scikit-learn.
            tree.__dict__.update(classes_=np.arange(classes, dtype=np.float64), n_classes_=classes)
        return tree

    def _count_draws(self, rows: int, weights: Floats | None) -> int:
        if not self.bootstrap:
            if self.max_samples is not None:
                raise ValueError("`max_samples` cannot be set if `bootstrap=False`.")
            if self.oob_score:
                raise ValueError("Out of bag estimation only available if bootstrap=True.")
            return 0
        if self.max_samples is None:
            return rows
        total = rows if weights is None else float(weights.sum())
        is_count = isinstance(self.max_samples, Integral)
        draws = self.max_samples if is_count else max(1, self.max_samples * total)
        if draws > INT32_MAX:
            raise ValueError(
                f"max_samples={self.max_samples} asks for {draws:.3g} draws per tree, over the "
                f"limit of {INT32_MAX:,}. A float is a fraction of the total sample weight."
            )
        if not is_count and int(draws) < max(10, rows ** (1 / 3)):
            warnings.warn(
                f"max_samples={self.max_samples} of a total weight of {total:g} gives a low number "
                f"({int(draws)}) of bootstrap samples. Pass an integer to set the number itself.",
                stacklevel=3,
            )
        return int(draws)

    def _grow_onto(self, old: Self, training: Training, sampler: _core.Sampler) -> None:
        kept = len(old._forest)
        if self.n_estimators < kept:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={kept} when warm_start==True."
            )
        for name in ("n_features_in_", "feature_names_in_", "classes_"):
            before, now = getattr(old, name, None), getattr(self, name, None)
            if not (before is None or now is None or np.array_equal(before, now)):
                raise ValueError(f"warm_start needs the same {name}: it was {before}, now {now}.")
        if self._sampling != old._sampling:
            self._sampling = MIXED_SAMPLING
        self._seeds[:kept] = old._seeds
        self._forest = old._forest
        if self.n_estimators == kept:
            warnings.warn(
                "Warm-start fitting without increasing n_estimators does not fit new trees.",
                stacklevel=3,
            )
        else:
            grown = self._grow(training, sampler, self._seeds[kept:])
            self._forest = _core.Forest.join([old._forest, grown])

    def _score_out_of_bag(self, training: Training, sampler: _core.Sampler) -> None:
        if self._sampling == MIXED_SAMPLING:
            raise ValueError(
                "oob_score with warm_start needs the same rows, weights and max_samples in every "
                "fit: otherwise it is unknown which rows the earlier trees drew."
            )
        tallies, voters = self._forest.tally_out_of_bag(
            training.blocks, self._votes_are_hard(), sampler, self._seeds, thread_count(self.n_jobs)
        )
        voted = voters > 0
        if not voted.all():
            warnings.warn(
                f"Some inputs do not have OOB scores: every tree drew {np.sum(~voted)} of the "
                "rows. They are left out of oob_score_. Use more trees.",
                stacklevel=3,
            )
        predictions = self._keep_out_of_bag(tallies / np.maximum(voters, 1)[:, np.newaxis])
        metric = self.oob_score if callable(self.oob_score) else self._out_of_bag_metric
        self.oob_score_ = metric(training.y[voted], predictions[voted]) if voted.any() else np.nan

    def _keep_out_of_bag(self, votes: Floats) -> NDArray[Any]:
        """Store the out-of-bag votes, and return the predictions that they make."""
        raise NotImplementedError

    def _out_of_bag_metric(self, y: NDArray[Any], predictions: NDArray[Any]) -> float:
        raise NotImplementedError

    def _check_state(self) -> None:
        super()._check_state()
        if np.shape(vars(self).get("_seeds", ())) != (len(self._forest),):
            raise ValueError("Damaged model: its seeds do not match its trees.")


@documented
class RandomForestClassifier(RandomForest, TreeClassifier):
    """A random forest classifier with exact splits.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : ndarray
        The sorted class labels.
    estimators_ : list of DecisionTreeClassifier
        The trees. They predict indices into `classes_`.
    oob_score_ : float
        The out-of-bag score, if `oob_score` is set.
    oob_decision_function_ : ndarray
        Each training row's out-of-bag class probabilities, if `oob_score` is set.
    {attributes}
    """

    voting: str

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **TreeClassifier._parameter_constraints,
        **FOREST_CONSTRAINTS,
        "voting": [StrOptions({"soft", "hard"})],
    }
    _member_class = DecisionTreeClassifier
    _balances_weights = True

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[[Any, Any], float] = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        voting: str = "soft",
    ) -> None:
        self._keep_parameters(locals())

    def _votes_are_hard(self) -> bool:
        # Checked here too, because it can be changed after fitting.
        if self.voting not in ("soft", "hard"):
            self._validate_params()
        return self.voting == "hard"

    def _keep_out_of_bag(self, votes: Floats) -> NDArray[Any]:
        self.oob_decision_function_ = votes
        return np.asarray(votes.argmax(axis=1))

    def _out_of_bag_metric(self, y: NDArray[Any], predictions: NDArray[Any]) -> float:
        return float(np.mean(y == predictions))


@documented
class RandomForestRegressor(RandomForest, TreeRegressor):
    """A random forest regressor with exact splits.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    estimators_ : list of DecisionTreeRegressor
        The trees.
    oob_score_ : float
        The out-of-bag score, if `oob_score` is set.
    oob_prediction_ : ndarray
        Each training row's out-of-bag prediction, if `oob_score` is set.
    {attributes}
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **TreeRegressor._parameter_constraints,
        **FOREST_CONSTRAINTS,
    }
    _member_class = DecisionTreeRegressor

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[[Any, Any], float] = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
    ) -> None:
        self._keep_parameters(locals())

    def _keep_out_of_bag(self, votes: Floats) -> NDArray[Any]:
        self.oob_prediction_ = votes[:, 0]
        return self.oob_prediction_

    def _out_of_bag_metric(self, y: NDArray[Any], predictions: NDArray[Any]) -> float:
        return float(r2_score(y, predictions))
