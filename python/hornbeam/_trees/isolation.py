"""Isolation forests (Liu, Ting and Zhou 2008)."""

import math
import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import MetaEstimatorMixin, OutlierMixin
from sklearn.utils.validation import check_is_fitted

from hornbeam import _core
from hornbeam._base.docstrings import documenter
from hornbeam._base.estimator import Estimator
from hornbeam._base.parameters import CATEGORICAL_CONSTRAINTS
from hornbeam._base.progress import progress_bar
from hornbeam._base.sampling import (
    COUNT_OR_FRACTION,
    INT32_MAX,
    SAMPLING_STATE,
    ColumnSampling,
    Sampling,
    Seeds,
    columns_of_members,
    count_features,
    plan_members,
    resumes,
    rows_of_members,
)
from hornbeam._base.sklearn_private import Interval, StrOptions, num_samples
from hornbeam._base.slicing import take_rows
from hornbeam._base.threads import thread_count
from hornbeam._data.alignment import check_row_order
from hornbeam._data.input import Blocks, count_rows
from hornbeam._data.targets import Floats, read_weights
from hornbeam._trees.base import TreeModel
from hornbeam._trees.decision_tree import DecisionTreeRegressor
from hornbeam._trees.docstrings import PARAMETERS
from hornbeam._trees.ensemble import TreeEnsemble
from hornbeam._trees.for_tools import asking_tool, members_for
from hornbeam._trees.members import Members, sequence_of_members

USUAL_SAMPLE = 256


@documenter(
    PARAMETERS
    | {
        "max_samples": (
            '"auto", int or float',
            'Rows drawn for each tree. A float is a fraction of all, and "auto" is at most 256.',
        ),
        "contamination": (
            '"auto" or float',
            'The fraction of the training rows that `predict` calls outliers. "auto" calls them so '
            "from a score of -0.5 down.",
        ),
        "max_features": ("int or float", "Features drawn for each tree. A float is a fraction."),
        "bootstrap": ("bool", "Whether rows are drawn with replacement."),
    }
)
@sequence_of_members
class IsolationForest(OutlierMixin, MetaEstimatorMixin, TreeModel):
    """Finds outliers as the rows that random splits set apart soonest.

    Attributes
    ----------
    estimators_ : list of DecisionTreeRegressor
        The trees. Each predicts a path length from its `estimators_features_`.
    max_samples_ : int
        The resolved `max_samples`.
    offset_ : float
        `decision_function` is `score_samples` less this.
    """

    n_estimators: int
    _seeds: Seeds
    max_samples: Any
    contamination: Any
    max_features: float
    bootstrap: bool
    max_samples_: int
    offset_: float

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **Estimator._parameter_constraints,
        **CATEGORICAL_CONSTRAINTS,
        "n_estimators": [Interval(Integral, 1, INT32_MAX, closed="both")],
        "max_samples": [StrOptions({"auto"}), *COUNT_OR_FRACTION],
        "contamination": [StrOptions({"auto"}), Interval(Real, 0, 0.5, closed="right")],
        "max_features": COUNT_OR_FRACTION,
        "bootstrap": ["boolean"],
        "warm_start": ["boolean"],
    }
    _state_names = (
        TreeModel._state_names
        | SAMPLING_STATE
        | {"max_samples_", "offset_", "_columns_per_tree", "_counted_rows"}
    )

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_samples: float | str = "auto",
        contamination: float | str = "auto",
        max_features: float = 1.0,
        bootstrap: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        categorical_features: Any = None,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Grow the trees. Weights are the rows' odds of being drawn; y is ignored."""
        check_row_order(X, None, sample_weight)
        with self._fitting() as staged:
            weights = None if sample_weight is None else read_weights(sample_weight, num_samples(X))
            if weights is not None and not weights.all():
                staged._counted_rows = np.flatnonzero(weights)
                X, weights = take_rows(X, staged._counted_rows), weights[staged._counted_rows]
            blocks = staged._read_table(X, self._schema if resumes(self) else None)
            rows = count_rows(blocks)
            staged.max_samples_ = self._count_draws(rows)
            staged._columns_per_tree = count_features(self.max_features, staged.n_features_in_)
            sampling = Sampling(rows, weights, staged.max_samples_, self.bootstrap)
            kept = plan_members(staged, self, sampling)
            if kept and staged._tree_shape() != self._tree_shape():
                raise ValueError(
                    "warm_start needs the same max_samples_ and max_features, or the trees' path "
                    "lengths could not be compared."
                )
            parts = [self._forest] if kept else []
            if kept < self.n_estimators:
                parts.append(staged._grow(blocks, sampling, staged._seeds[kept:]))
            staged._forest = _core.Forest.join(parts)
            staged.offset_ = -0.5
            if self.contamination != "auto":
                scores = staged._score(blocks)
                staged.offset_ = float(np.percentile(scores, 100 * self.contamination))
            members = vars(self).get("_derived", {}).get("members") if kept else None
        if members:  # the trees that were already handed out stay the same objects
            self._derive("members", lambda: Members([*members, *self._list_members()[kept:]]))
        return self

    def predict(self, X: Any) -> NDArray[np.int64]:
        """Return -1 for each outlier, and 1 for the other rows."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def decision_function(self, X: Any) -> Floats:
        """Return a score that is negative for outliers."""
        return self.score_samples(X) - self.offset_

    def score_samples(self, X: Any) -> Floats:
        """Return minus each row's anomaly score, from -1 (isolated at once) to 0."""
        return self._score(self._read_queries(X))

    @property
    def estimator_(self) -> DecisionTreeRegressor:
        """An unfitted tree with the forest's settings."""
        check_is_fitted(self)
        return DecisionTreeRegressor(splitter="random", max_features=1, max_depth=self._depth())

    @property
    def estimators_(self) -> list[Any]:
        """The trees, built on first use."""
        check_is_fitted(self)
        members = self._derive("members", self._list_members)
        tool = asking_tool()
        return members_for(tool, self, members, is_rounded=False) if tool else members

    @property
    def estimators_features_(self) -> list[NDArray[np.int32]]:
        """The columns that each tree drew."""
        check_is_fitted(self)
        return columns_of_members(self, self._draw_columns(self._seeds))

    @property
    def estimators_samples_(self) -> list[NDArray[np.int32]]:
        """The rows that each tree drew. They are drawn anew on each use."""
        samples, counted = rows_of_members(self), vars(self).get("_counted_rows")
        return samples if counted is None else [counted[rows] for rows in samples]

    def _list_members(self) -> Members:
        return self.estimator_._as_members(self, {"n_outputs_": 1}, self._draw_columns(self._seeds))

    def _count_draws(self, rows: int) -> int:
        if self.max_samples == "auto":
            return min(USUAL_SAMPLE, rows)
        if not isinstance(self.max_samples, Integral):
            return max(1, int(self.max_samples * rows))
        if int(self.max_samples) > rows:
            warnings.warn(
                f"max_samples ({self.max_samples}) is greater than the total number of samples "
                f"({rows}). max_samples will be set to n_samples for estimation.",
                stacklevel=3,
            )
        return min(int(self.max_samples), rows)

    def _tree_shape(self) -> tuple[int, int]:
        return self.max_samples_, self._columns_per_tree

    def _depth(self) -> int:
        return math.ceil(math.log2(max(self.max_samples_, 2)))

    def _grow(self, blocks: Blocks, sampling: Sampling, seeds: Seeds) -> _core.Forest:
        settings = _core.TreeSettings()
        settings.criterion, settings.method = _core.Criterion.squared_error, _core.Method.isolating
        settings.max_features, settings.max_depth = 1, self._depth()
        sampler, threads = sampling.sampler(), thread_count(self.n_jobs)
        subsets = None if (columns := self._draw_columns(seeds)) is None else columns.ravel()
        # Of a large table, only the rows that some tree draws are copied.
        if 4 * len(seeds) * sampling.draws < sampling.rows:
            rows = np.sort(sampler.draw(seeds), axis=None)
            rows = rows[np.diff(rows, prepend=-1) > 0]
        else:
            rows = np.arange(sampling.rows, dtype=np.int32)
        with progress_bar(self.verbose, len(seeds), "tree") as progress:
            data = _core.TrainingSet.to_isolate(blocks, self._count_categories(), rows, threads)
            return _core.Grower(data, settings).grow(sampler, seeds, subsets, threads, progress)

    def _draw_columns(self, seeds: Seeds) -> NDArray[np.int32] | None:
        return ColumnSampling(self.n_features_in_, self._columns_per_tree).draw(seeds)

    def _ensemble(self) -> TreeEnsemble:
        """Its scores are mean path lengths, and its predictions the anomaly scores."""
        usual = _core.expected_path_length(self.max_samples_)
        scale = -math.log(2) / usual if usual else math.nan
        return TreeEnsemble(
            self._forest, combine="mean", n_jobs=self.n_jobs, link="exp", scale=scale
        )

    def _score(self, blocks: Blocks) -> Floats:
        lengths = TreeEnsemble(self._forest, n_jobs=self.n_jobs).scores(blocks)[:, 0]
        usual = len(self._forest) * _core.expected_path_length(self.max_samples_)
        if usual == 0:
            return np.full(len(lengths), -0.5)
        # Rounded, so that rows that are all alike score -0.5 and not a hair under it.
        return np.asarray(-np.exp2(-np.round(lengths / usual, 12)))
