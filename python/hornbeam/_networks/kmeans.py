"""k-means, on rows as the core reads them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse

from hornbeam import _core
from hornbeam._base.numeric import CLASSES, LINEAR, is_mostly_zeros, linear_scores, view
from hornbeam._data.input import Table, table_of_matrix
from hornbeam._data.rows import Rows
from hornbeam._data.targets import Floats

# The centres only have to cover the data, so a sample and a few rounds do.
ROWS_PER_CENTRE = 40
MAX_ROUNDS = 10


class Points:
    """Rows, and their squared lengths."""

    def __init__(self, features: _core.Features, count: int, threads: int) -> None:
        self.features, self.threads = features, threads
        self.norms = features.squared_norms(np.arange(count, dtype=np.int32), threads)

    @classmethod
    def of(cls, matrix: Any, threads: int) -> "Points":
        return cls(view(table_of_matrix(matrix)), matrix.shape[0], threads)

    def squared_distances(self, centres: Floats, norms: Floats | None = None) -> Floats:
        """Rows by centres, whose squared lengths are `norms`."""
        norms = squared_norms(centres) if norms is None else norms
        found = linear_scores(self.features, centres, norms / -2, self.threads)
        found *= -2
        found += self.norms[:, np.newaxis]
        return np.maximum(found, 0, out=found)

    def nearest(self, centres: Floats) -> NDArray[np.int64]:
        if len(centres) == 1:
            return np.zeros(len(self.norms), np.int64)
        halves = squared_norms(centres) / -2
        return _core.predict_linear(
            self.features, centres, halves, LINEAR, CLASSES, self.threads, None
        )


def squared_norms(rows: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def find_centres(
    table: Table,
    features: _core.Features,
    rows: Rows,
    fractions: Floats,
    count: int,
    random: np.random.RandomState,
    threads: int,
) -> Floats:
    """At most `count`: fewer if there are not that many distinct rows.

    `features` are the table's. If it is mostly zeros, they must not be scaled.
    """
    if len(rows) > ROWS_PER_CENTRE * count:
        rows = random.choice(rows, ROWS_PER_CENTRE * count, p=fractions)
        fractions = np.ones(len(rows))
    # Merging equal rows makes a weight the same as a repeat, in any order. Two random projections
    # tell rows apart, and the first orders them.
    directions = np.random.default_rng(0).random((2, table.shape[1])) - 0.5
    keys = linear_scores(features, directions, 0, threads, rows).view(complex).ravel()
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    rows, weights = rows[firsts], np.bincount(places, fractions).astype(float)
    sample = (
        table.sparse.to_scipy()[rows]
        if table.sparse and is_mostly_zeros(table)
        else features.read(rows)
    )
    if len(rows) <= count:
        return _dense(sample)
    points = Points.of(sample, threads)
    centres, nearest = _seed_centres(sample, points, weights, count, random), np.full(1, -1)
    for _ in range(MAX_ROUNDS):
        before, nearest = nearest, points.nearest(centres)
        if (before == nearest).all():
            break
        totals = np.bincount(nearest, weights)
        used = np.cumsum(totals > 0)[nearest] - 1
        members = csr_array((weights / totals[nearest], used, np.arange(len(rows) + 1)))
        centres = _dense(members.T @ sample)
    return centres


def _dense(matrix: Any) -> Floats:
    return np.ascontiguousarray(matrix.toarray() if issparse(matrix) else matrix)


def _seed_centres(
    sample: Any, points: Points, weights: Floats, count: int, random: np.random.RandomState
) -> Floats:
    """k-means++: each is drawn with odds of its squared distance from those before it.

    Up to a quarter more are drawn at a time, which shares a pass over the rows between them.
    """
    picked = np.empty(0, int)
    nearest, odds = np.full(len(weights), np.inf), weights
    while len(picked) < count and odds.any():
        draws = random.random_sample(min(1 + len(picked) // 4, count - len(picked)))
        ends = odds.cumsum()
        new = np.unique(ends.searchsorted(draws * ends[-1], "right").clip(max=len(ends) - 1))
        picked = np.append(picked, new)
        for distances in points.squared_distances(_dense(sample[new])).T:
            np.minimum(nearest, distances, out=nearest)
        nearest[new] = 0
        odds = weights * nearest
    return _dense(sample[picked])
