"""Hoeffding trees, and the adaptive forest of them."""

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np

from hornbeam import _core
from hornbeam._base.concurrency import fit_lock
from hornbeam._base.parameters import CATEGORICAL_CONSTRAINTS
from hornbeam._base.sklearn_private import Interval, RealNotInt, StrOptions
from hornbeam._data.schema import Schema
from hornbeam._streams.base import DECLINING, StreamClassifier, StreamEstimator, StreamRegressor
from hornbeam._streams.docstrings import document
from hornbeam._trees.base import describe_columns
from hornbeam._trees.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor

# A wider stream starts with sparse leaves, which the core gives up if it has too few zeros.
MAX_NARROW_COLUMNS = 64

LEAF_RULES = {
    **dict.fromkeys(("majority", "mean"), _core.LeafRule.constant),
    **dict.fromkeys(("naive_bayes", "linear"), _core.LeafRule.model),
    "adaptive": _core.LeafRule.adaptive,
}
CHANCE = Interval(Real, 0, 1, closed="neither")
TREE_CONSTRAINTS: dict[str, list[Any]] = {
    **CATEGORICAL_CONSTRAINTS,
    "grace_period": [Interval(Real, 0, None, closed="neither")],
    "delta": [CHANCE],
    "tau": [Interval(Real, 0, None, closed="left")],
    "max_depth": [Interval(Integral, 1, None, closed="left")],
    "max_memory": [Interval(Real, 0, None, closed="neither")],
}
CLASSIFIER_CONSTRAINTS = {
    **TREE_CONSTRAINTS,
    "criterion": [StrOptions({"entropy", "gini"})],
    "leaf_prediction": [StrOptions({"majority", "naive_bayes", "adaptive"})],
}


def _tree_settings(estimator: Any, columns: int) -> dict[str, Any]:
    return {
        "criterion": _core.Criterion[getattr(estimator, "criterion", "squared_error")],
        "grace_period": estimator.grace_period,
        "delta": estimator.delta,
        "tau": estimator.tau,
        "max_depth": min(estimator.max_depth, 2**30),
        "max_features": estimator._count_features(columns),
        "leaf_rule": LEAF_RULES[estimator.leaf_prediction],
        "max_bytes": estimator.max_memory * 1e6,
    }


class HoeffdingTree(StreamEstimator):
    _kind = _core.StreamKind.hoeffding
    _settings = _tree_settings

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start afresh, and learn from the rows once, in order."""
        self._learn(X, y, sample_weight, anew=True)
        return self

    def _kind_for(self, columns: int) -> _core.StreamKind:
        return _core.StreamKind.sparse_hoeffding if columns > MAX_NARROW_COLUMNS else self._kind

    def to_decision_tree(self) -> Any:
        """Return the tree as it stands as a batch tree, with constant leaves."""
        with fit_lock(self):
            self._require_fitted()
            return self._to_batch_tree()

    def _to_batch_tree(self) -> Any:
        classes, places = getattr(self, "classes_", ()), getattr(self, "_places", np.empty(0, int))
        columns, criterion = self.n_features_in_, self._model.settings.criterion
        task = _core.Task(
            columns, len(classes), criterion, 1, False, self._schema.count_categories(columns)
        )
        like = describe_columns(self) | {
            "n_outputs_": 1,
            "_schema": Schema.from_plain(self._schema.to_plain()),
        }
        like |= {"classes_": classes, "n_classes_": len(classes)} if len(classes) else {}
        like |= {name: value for name, value in vars(self).items() if name == "feature_names_in_"}
        batch = (DecisionTreeClassifier if len(classes) else DecisionTreeRegressor)(
            criterion=criterion.name
        )
        tree = batch._as_member(self._model.to_batch_tree(task, places.tolist()), 0, like)
        tree._derived = {}  # it is a copy, which the user may prune
        return tree

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        self._require_fitted()
        return self._model.leaves[0]

    def export_text(self, **options: Any) -> str:
        """Return the tree as indented text, as a batch tree does."""
        return str(self.to_decision_tree().export_text(**options))

    def export_rules(self, **options: Any) -> str:
        """Return an if-then rule for each leaf, as a batch tree does."""
        return str(self.to_decision_tree().export_rules(**options))

    def export_graphviz(self, out_file: Any = None, **options: Any) -> Any:
        """Return the tree as DOT source, or write it, as a batch tree does."""
        return self.to_decision_tree().export_graphviz(out_file, **options)


@document
@dataclass(repr=False, eq=False, kw_only=True)
class HoeffdingTreeClassifier(StreamClassifier, HoeffdingTree):
    """A tree that sees each row once, and splits a leaf when the Hoeffding bound says so.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels so far.
    """

    criterion: str = "entropy"
    grace_period: float = 200
    delta: float = 1e-7
    tau: float = 0.05
    max_depth: int = 200
    leaf_prediction: str = "adaptive"
    max_memory: float = 100
    categorical_features: Any = None

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = CLASSIFIER_CONSTRAINTS

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows, in order. `classes` only adds labels that have not come yet."""
        is_plain = classes is None and sample_weight is None
        if not (is_plain and self._derived.get("single_rows", DECLINING).learn(X, y)):
            self._learn_more(X, y, sample_weight, classes)
        return self


@document
@dataclass(repr=False, eq=False, kw_only=True)
class HoeffdingTreeRegressor(StreamRegressor, HoeffdingTree):
    """A regression tree that sees each row once, and splits when the Hoeffding bound says so."""

    grace_period: float = 200
    delta: float = 1e-7
    tau: float = 0.05
    max_depth: int = 200
    leaf_prediction: str = "adaptive"
    max_memory: float = 100
    categorical_features: Any = None

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = TREE_CONSTRAINTS | {
        "leaf_prediction": [StrOptions({"mean", "linear", "adaptive"})]
    }

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from more rows, in order."""
        if not (sample_weight is None and self._derived.get("single_rows", DECLINING).learn(X, y)):
            self._learn_more(X, y, sample_weight)
        return self


@document
@dataclass(repr=False, eq=False)
class StreamingRandomForestClassifier(StreamClassifier):
    """The adaptive random forest: bagged Hoeffding trees, each replaced when its errors rise.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels so far.
    n_drifts_ : int
        How many trees have been replaced.
    """

    n_estimators: int = 10
    _: KW_ONLY
    criterion: str = "entropy"
    max_features: str | float | None = "auto"
    poisson_mean: float = 6
    warning_delta: float | None = 0.01
    drift_delta: float | None = 0.001
    grace_period: float = 50
    delta: float = 0.01
    tau: float = 0.05
    max_depth: int = 200
    leaf_prediction: str = "adaptive"
    max_memory: float = 500
    categorical_features: Any = None
    n_jobs: int | None = None
    random_state: Any = None

    _kind = _core.StreamKind.adaptive
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **CLASSIFIER_CONSTRAINTS,
        "n_estimators": [Interval(Integral, 1, 2**20, closed="both")],
        "max_features": [
            StrOptions({"auto", "sqrt", "log2"}),
            Interval(Integral, 1, None, closed="left"),
            Interval(RealNotInt, 0, 1, closed="right"),
            None,
        ],
        "poisson_mean": [Interval(Real, 0, 100, closed="right")],
        "warning_delta": [CHANCE, None],
        "drift_delta": [CHANCE, None],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start afresh, and learn from the rows once, in order."""
        self._learn(X, y, sample_weight, anew=True)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows, in order. `classes` only adds labels that have not come yet."""
        self._learn_more(X, y, sample_weight, classes)
        return self

    @property
    def n_drifts_(self) -> int:
        self._require_fitted()
        return self._model.drifts

    def _settings(self, columns: int) -> dict[str, Any]:
        return _tree_settings(self, columns) | {
            "trees": self.n_estimators,
            "seed": self._seed(),
            # Each tree may have a background tree.
            "max_bytes": self.max_memory * 1e6 / (2 * self.n_estimators),
            "poisson_mean": self.poisson_mean,
            "warning_delta": (self.drift_delta and self.warning_delta) or 0,
            "drift_delta": self.drift_delta or 0,
        }

    def _kind_for(self, columns: int) -> _core.StreamKind:
        """A few drawn columns would miss nearly all of a sparse row's values."""
        if self.max_features == "auto" and columns > MAX_NARROW_COLUMNS:
            return _core.StreamKind.sparse_adaptive
        return self._kind

    def _count_features(self, columns: int) -> int:
        """As in the paper, one more than the root."""
        wanted = self.max_features
        if isinstance(wanted, str):
            wanted = round((math.log2 if wanted == "log2" else math.sqrt)(columns)) + 1
        elif not isinstance(wanted, Integral):
            wanted = max(1, int((wanted or 1) * columns))
        return min(int(wanted), columns)
