"""Arithmetic on targets and weights whose squares or products would overflow or vanish."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import r2_score

from hornbeam._data.targets import Floats

# Sums of squares of values up to 2^this are finite, and far smaller squares are still above 0.
SQUARABLE_EXPONENT = 400


def rescaled(*arrays: NDArray[Any], exponent: int = 0) -> list[Floats]:
    """The arrays times one power of two, which brings their largest value near 2^exponent."""
    values = [np.asarray(array, np.float64) for array in arrays]
    largest = max(np.abs(array).max(initial=0) for array in values)
    shift = exponent - int(np.frexp(largest)[1])
    return [np.ldexp(array, shift) for array in values]


def weighted_mean(values: Floats, weights: Floats) -> Floats:
    """Along the first axis."""
    return np.asarray(np.average(values, axis=0, weights=rescaled(weights)[0]))


def r_squared(y: Any, predicted: Any, weights: Any = None) -> float:
    """`r2_score`, which alone would give NaN for huge targets and 1 for tiny ones."""
    weights = None if weights is None else rescaled(weights)[0]
    values = rescaled(y, predicted, exponent=SQUARABLE_EXPONENT)
    return float(r2_score(*values, sample_weight=weights))
