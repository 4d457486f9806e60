"""The three ways to find neighbours: in the core, among given distances, or by another metric."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix, issparse
from sklearn.metrics import pairwise_distances

from hornbeam import _core
from hornbeam._base.numeric import dense_view, require_finite, sample_medians, sample_rows, view
from hornbeam._base.threads import thread_count
from hornbeam._data.input import Table, table_of_matrix
from hornbeam._data.targets import Floats

# Distances and indices, nearest first. Distances that are not needed may be left out, and the
# indices are then in no order.
Neighbors = tuple[Floats, NDArray[np.int64]]

NAMES = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}

# Up to here a k-d tree is cheap to build, and the core tries whether it beats measuring all pairs.
MAX_TREE_COLUMNS = 24

# The distances that another metric computes at once.
MAX_DISTANCES = 1 << 22


class CoreSearch:
    """By a Minkowski or the cosine distance. It builds its tree or views when first asked."""

    def __init__(self, rows: Any, metric: str, power: float, n_jobs: int | None) -> None:
        self.rows, self.metric, self.power, self.n_jobs = rows, metric, power, n_jobs
        self.table = table_of_matrix(rows)

    def find(
        self, queries: Table, count: int, n_jobs: int | None, needs_distances: bool
    ) -> Neighbors:
        size, columns = self.rows.shape
        threads = thread_count(n_jobs) if (queries.shape[0] + 16) * size * columns > 1e6 else 1
        is_cosine = self.metric == "cosine"
        suits_tree = columns <= MAX_TREE_COLUMNS and self.power in NAMES
        suits_tree &= not (is_cosine or self.table.sparse)
        if suits_tree and (
            found := self._tree.find(dense_view(queries), self.power, count, threads)
        ):
            return found
        return _core.find_neighbors(
            *self._row_views,
            *self._views(queries),
            self.power,
            is_cosine,
            count,
            needs_distances,
            threads,
        )

    @cached_property
    def _tree(self) -> _core.KdTree:
        return _core.KdTree(dense_view(self.table), thread_count(self.n_jobs))

    @cached_property
    def _row_views(self) -> tuple[_core.Features, _core.Features]:
        return self._views(self.table)

    def _views(self, table: Table) -> tuple[_core.Features, _core.Features]:
        """The table as it is, and as it is screened."""
        if self.table.sparse:
            exact = view(table.as_sparse())
            return exact, exact
        return dense_view(table), view(table, *self._scaling)

    @cached_property
    def _scaling(self) -> tuple[Floats, Floats]:
        sample = sample_rows(self.table)
        centres = sample_medians(self.table) * (self.metric == "euclidean")
        origin = centres if self.metric == "cosine" else sample[0]
        spread = np.median(np.abs(sample - origin).max(axis=1))
        # A power of two, which rounds nothing.
        return centres, np.full(len(centres), 2.0 ** -np.clip(np.frexp(spread)[1], -900, 900))


class PrecomputedSearch:
    """A query is its distances to the training rows. A sparse one lists only its neighbours."""

    def find(
        self, queries: Table, count: int, n_jobs: int | None, needs_distances: bool
    ) -> Neighbors:
        check_distances(queries, threads := thread_count(n_jobs))
        if queries.sparse and (fewest := np.diff(queries.sparse.starts).min()) < count:
            raise ValueError(
                f"{count} neighbors per samples are required, but some samples have only {fewest} "
                "neighbors in precomputed graph matrix. Lower n_neighbors, or compute more."
            )
        return _core.lowest_in_rows(queries.sparse or queries.by_rows().blocks, count, threads)


class MetricSearch:
    """By a callable, or any other of scikit-learn's metrics."""

    def __init__(self, rows: Any, metric: Any, parameters: dict[str, Any], algorithm: str) -> None:
        from sklearn.neighbors import BallTree  # slow to import

        self.rows, self.metric, self.parameters, self.tree = rows, metric, parameters, None
        is_known = not isinstance(metric, str) or metric in BallTree.valid_metrics
        if is_known and algorithm != "brute" and not issparse(rows) and parameters.get("p", 1) >= 1:
            self.tree = BallTree(rows, metric=metric, **parameters)

    def find(
        self, queries: Table, count: int, n_jobs: int | None, needs_distances: bool
    ) -> Neighbors:
        if self.metric != "nan_euclidean":
            require_finite(queries, 1)
        matrix: Any = queries.sparse.to_scipy() if queries.sparse else queries.by_rows().blocks[0]
        if issparse(matrix) != issparse(self.rows):
            matrix = matrix.toarray() if queries.sparse else csr_matrix(matrix)
        if self.tree is not None:
            distances, indices = self.tree.query(matrix, count)
            return distances, indices.astype(np.int64, copy=False)
        found = [_core.lowest_in_rows((chunk,), count, 1) for chunk in self._distances(matrix)]
        return np.vstack([part[0] for part in found]), np.vstack([part[1] for part in found])

    def _distances(self, matrix: Any) -> Iterable[Floats]:
        step, metric = 1 + MAX_DISTANCES // self.rows.shape[0], self.metric
        for first in range(0, matrix.shape[0], step):
            chunk = matrix[first : first + step]
            if hasattr(metric, "pairwise"):
                yield metric.pairwise(chunk, self.rows)
            else:
                yield pairwise_distances(chunk, self.rows, metric=metric, **self.parameters)


def check_distances(table: Table, threads: int) -> None:
    require_finite(table, threads)
    if not _core.are_counts(table.for_core, threads):
        raise ValueError("Negative values in data passed to X, a precomputed distance matrix.")
