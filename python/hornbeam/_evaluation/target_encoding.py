"""Categories as their mean target, for columns with too many to give each a column.

A category's effect is the mean of its rows' standardised targets, shrunk towards 0 as in a
random-effects model: the sum over its n rows, divided by n + smoothing. The smoothing is the
variance within categories over that between them, so a column of identifiers has no effect at all.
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
    """Of one column, from each row's category number and its standardised targets."""

    def __init__(self, codes: NDArray[np.intp], categories: int, targets: NDArray[Any]) -> None:
        self._codes, self._targets = codes, targets
        self._counts = np.bincount(codes, minlength=categories)
        self._sums = _sum_by_category(codes, categories, targets)
        self._smoothing = self._estimate_smoothing()

    def by_category(self) -> NDArray[np.float32]:
        return self._shrink(self._sums, self._counts).astype(np.float32)

    def cross_fitted(self) -> NDArray[np.float32]:
        """Each row's effect from other folds, so that a learner never sees a row's own target."""
        effects = np.empty(self._targets.shape, np.float32)
        categories = len(self._counts)
        for rows in np.array_split(np.random.RandomState(0).permutation(len(effects)), FOLDS):
            codes = self._codes[rows]
            sums = self._sums - _sum_by_category(codes, categories, self._targets[rows])
            counts = self._counts - np.bincount(codes, minlength=categories)
            effects[rows] = self._shrink(sums[codes], counts[codes])
        return effects

    def _shrink(self, sums: Floats, counts: NDArray[Any]) -> Floats:
        return np.asarray(sums / (np.maximum(counts, 1) + self._smoothing)[:, np.newaxis])

    def _estimate_smoothing(self) -> float:
        """By one-way analysis of variance, pooled over the targets. Infinite without an effect."""
        seen = self._counts > 0
        counts, sums = self._counts[seen], self._sums[seen]
        rows, categories = len(self._codes), len(counts)
        if not 1 < categories < rows:
            return np.inf
        explained = np.square(sums).sum(axis=1) @ (1 / counts)
        total = np.square(self._targets).sum(dtype=float)
        within = max(total - explained, 0) / (rows - categories)
        excess = explained - np.square(sums.sum(axis=0)).sum() / rows - (categories - 1) * within
        between = excess / (rows - counts @ (counts / rows))
        return float(within / between) if between > 0 else np.inf


def _sum_by_category(codes: NDArray[np.intp], categories: int, targets: NDArray[Any]) -> Floats:
    return np.column_stack([np.bincount(codes, column, categories) for column in targets.T])
