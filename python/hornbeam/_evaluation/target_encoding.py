"""Categories as their mean target, for columns with too many to give each a column.

A category's effect is the mean of its rows' standardised targets, shrunk towards 0 as in a
random-effects model: the sum over its n rows, divided by n + smoothing. The smoothing is the
variance within categories over that between them, so a column of identifiers has no effect at all.
With weights the mean is weighted, and n is Kish's effective number of rows.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._data.targets import Floats

# With more classes than this, each class is a point in this many dimensions.
MAX_TARGET_COLUMNS = 50
FOLDS = 5


def class_targets(labels: NDArray[Any], classes: int) -> NDArray[np.float32]:
    """Numbers that stand for each row's class: indicators, or with many classes random signs."""
    if classes <= 2:
        return labels[:, np.newaxis].astype(np.float32)
    if classes <= MAX_TARGET_COLUMNS:
        return np.eye(classes, dtype=np.float32).take(labels, axis=0)
    signs = np.random.RandomState(0).choice([-1, 1], (classes, MAX_TARGET_COLUMNS))
    return np.asarray(signs.astype(np.float32)[labels])


class TargetEffects:
    """Of one column, from each row's category number, standardised targets and weight."""

    def __init__(
        self, codes: NDArray[np.intp], categories: int, targets: NDArray[Any], weights: Floats
    ) -> None:
        self._codes, self._categories, self._targets = codes, categories, targets
        self._smoothing = self._estimate_smoothing()
        self._folds = np.array_split(np.random.RandomState(0).permutation(len(codes)), FOLDS)
        self._sums = [self._sum_rows(rows, weights[rows]) for rows in self._folds]

    def by_category(self) -> NDArray[np.float32]:
        return self._shrink(sum(self._sums)).astype(np.float32)

    def cross_fitted(self) -> NDArray[np.float32]:
        """Each row's effect from other folds, so that a learner never sees a row's own target."""
        effects = np.empty(self._targets.shape, np.float32)
        for k, rows in enumerate(self._folds):
            others = sum(self._sums[:k] + self._sums[k + 1 :])
            effects[rows] = self._shrink(others)[self._codes[rows]]
        return effects

    def _sum_rows(self, rows: NDArray[Any], weights: Floats) -> Floats:
        """By category: the sums of the weights, of their squares, and of the weighted targets."""
        terms = [weights, weights**2, *(column * weights for column in self._targets[rows].T)]
        return _sum_by_category(self._codes[rows], self._categories, terms)

    def _shrink(self, sums: Any) -> Floats:
        weights, squares = np.hsplit(np.where(sums[:, [1]] > 0, sums[:, :2], 1), 2)
        return np.asarray(sums[:, 2:] / (weights + self._smoothing * squares / weights))

    def _estimate_smoothing(self) -> float:
        """By one-way analysis of variance, pooled over the targets. Infinite without an effect."""
        counts = np.bincount(self._codes, minlength=self._categories)
        sums = _sum_by_category(self._codes, self._categories, self._targets.T)
        counts, sums = counts[counts > 0], sums[counts > 0]
        rows, categories = len(self._codes), len(counts)
        if not 1 < categories < rows:
            return np.inf
        explained = np.square(sums).sum(axis=1) @ (1 / counts)
        total = np.square(self._targets).sum(dtype=float)
        within = max(total - explained, 0) / (rows - categories)
        excess = explained - np.square(sums.sum(axis=0)).sum() / rows - (categories - 1) * within
        between = excess / (rows - counts @ (counts / rows))
        return float(within / between) if between > 0 else np.inf


def _sum_by_category(codes: NDArray[np.intp], categories: int, columns: Any) -> Floats:
    return np.column_stack([np.bincount(codes, column, categories) for column in columns])
