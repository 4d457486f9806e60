"""Where the units of a piecewise linear embedding lie. cpp/network/embedding.hpp computes them."""

from typing import NamedTuple

import numpy as np

from hornbeam import _core
from hornbeam._data.rows import Rows, sample_of, weight_fractions
from hornbeam._data.targets import Floats

# A column's first unit is the column itself, clipped to so many standard deviations.
MAX_DEVIATIONS = 4.0
# How much the unit of a bin rises across it.
BIN_RISE = 0.5
MIN_BIN_WIDTH = 1e-30  # whose reciprocal fits a float32

# The bins come from a sample of this many rows, or in a wide table of about this many values.
SAMPLED_ROWS = 8192
SAMPLED_CELLS = 1 << 23


class Embedding(NamedTuple):
    counts: tuple[int, ...]  # of each column's units
    units: Floats  # the low, high, centre and factor of each, in four rows


def learn_embedding(
    features: _core.Features, rows: Rows, weights: Floats | None, bins: int
) -> Embedding:
    """Put each standardised column's bins at its weighted quantiles."""
    most = min(SAMPLED_ROWS, bins + SAMPLED_CELLS // features.read(rows[:1]).size)
    rows = sample_of(rows, most if bins > 1 else 1)
    fractions, sample = weight_fractions(rows, weights), features.read(rows).astype(np.float32)
    clipped = np.array([[-MAX_DEVIATIONS], [MAX_DEVIATIONS], [0], [1]])
    parts = [clipped] * sample.shape[1]
    is_inner = (sample > sample.min(axis=0)) & (sample < sample.max(axis=0))
    for j in np.flatnonzero(is_inner.any(axis=0)):  # a column of two values needs no bins
        values, places = np.unique(sample[:, j], return_inverse=True)
        units = _bin_units(values.astype(np.float64), np.bincount(places, fractions), bins)
        parts[j] = np.hstack([clipped, units])
    return Embedding(tuple(part.shape[1] for part in parts), np.hstack(parts))


def _bin_units(values: Floats, fractions: Floats, bins: int) -> Floats:
    """Given a column's distinct values in order, and the fraction of the rows that each has."""
    edges = values
    if len(values) > bins + 1:
        # However common a value is, such as 0 in a column of amounts, it takes only one bin.
        totals = np.minimum(fractions, np.sort(fractions)[:-1].sum() / bins).cumsum()
        # A little less, so that rounding does not decide an exact tie.
        inner = totals.searchsorted(totals[-1] * np.arange(1, bins) / bins * (1 - 1e-9))
        edges = values[np.unique([0, *inner, len(values) - 1])]
    lows, highs = edges[:-1], edges[1:]
    centres = np.einsum("ij,j->i", values.clip(lows[:, None], highs[:, None]), fractions)
    return np.array([lows, highs, centres, BIN_RISE / np.maximum(highs - lows, MIN_BIN_WIDTH)])
