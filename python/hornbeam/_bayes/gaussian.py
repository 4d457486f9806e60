"""Gaussian naive Bayes: the classes' moments, kept up to date from batch to batch.

Moments are one array of three parts, each by class and column: the weights of the values that are
not missing, their means, and their weighted squared distances from those.
"""

import numpy as np

from hornbeam import _core
from hornbeam._data.input import Table
from hornbeam._data.targets import Floats, Labels

# Columns whose variances are within this factor are taken to share a unit, as pixels do.
MAX_COMPARABLE_RATIO = 1e4


def class_moments(
    table: Table, labels: Labels, weights: Floats | None, classes: int, threads: int
) -> Floats:
    found = _core.class_moments(table.for_core, labels, weights, classes, threads)
    moments = np.reshape(found, (3, classes, -1))
    if not (is_finite := np.isfinite(moments)).all():
        name = table.name(int(is_finite.all(axis=(0, 1)).argmin()))
        raise ValueError(f"Column {name!r} of X has values too large to square. Scale it down.")
    return moments


def merged(old: Floats, new: Floats) -> Floats:
    """The moments of two sets of rows together (Chan, Golub and LeVeque 1979)."""
    weights = old[0] + new[0]
    fraction = np.divide(new[0], weights, np.zeros_like(weights), where=weights > 0)
    shift = new[1] - old[1]
    between = (old[0] * fraction * shift) * shift
    return np.array([weights, old[1] + fraction * shift, old[2] + new[2] + between])


def pooled(moments: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and variance over all classes; NaN if it has no values."""
    weights, means, squares = moments
    with np.errstate(invalid="ignore", divide="ignore"):
        total = weights.sum(axis=0)
        mean = means[weights.argmax(axis=0), np.arange(len(total))]
        mean += (weights * (means - mean)).sum(axis=0) / total
        return mean, (squares + weights * (means - mean) ** 2).sum(axis=0) / total


def smoothing_scales(variances: Floats) -> Floats:
    """For each column, the largest variance of any that is comparable with its own.

    A rarely lit pixel needs the smoothing of its fellows, but a rate must not get that of a price.
    """
    rising = np.sort(variances)
    return rising[np.searchsorted(rising / MAX_COMPARABLE_RATIO, variances, "right") - 1]


def means_and_variances(moments: Floats, epsilon: Floats) -> tuple[Floats, Floats]:
    """By class and column. A class with no value in a column gets those of all classes."""
    weights, means, squares = moments
    mean, variance = pooled(moments)
    with np.errstate(invalid="ignore", divide="ignore"):
        variances = np.where(weights > 0, squares / weights, variance)
    return np.where(weights > 0, means, mean), variances + epsilon
