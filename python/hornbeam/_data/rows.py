"""Lists of rows: those that count, their fractions of the weight, and those held out."""

import numpy as np
from numpy.typing import NDArray

from hornbeam._data.targets import Floats, Labels

Rows = NDArray[np.int32]


def weighted_rows(count: int, weights: Floats | None) -> Rows:
    """The rows whose weight is not 0."""
    if weights is None:
        return np.arange(count, dtype=np.int32)
    if not weights.any():
        raise ValueError("Sample weights, times class weights, must not all be zero.")
    with np.errstate(over="ignore"):
        if not weights.sum() <= 1e300:
            raise ValueError("Sample weights must add up to at most 1e300.")
    return np.flatnonzero(weights).astype(np.int32)


def weight_fractions(rows: Rows, weights: Floats | None) -> Floats:
    """The rows' weights, scaled to add up to 1."""
    if weights is None:
        return np.full(len(rows), 1 / len(rows))
    picked = weights[rows]
    return np.asarray(picked / picked.sum())


def total_weight(rows: Rows, weights: Floats | None) -> float:
    return float(len(rows) if weights is None else weights[rows].sum())


def sample_of(rows: Rows, most: int) -> Rows:
    """At most so many of the rows, evenly spread."""
    return np.ascontiguousarray(rows[:: -(-len(rows) // most)])


def hold_out(
    rows: Rows, fraction: float, labels: Labels | None, random: np.random.Generator
) -> tuple[Rows, Rows]:
    """Split rows into training and validation rows, with classes in the same proportions."""
    size = int(np.ceil(fraction * len(rows)))
    if not 2 <= size < len(rows):
        raise ValueError(
            f"The validation set is too small or too large: validation_fraction={fraction} holds "
            f"out {size} of n_samples={len(rows)}. It needs at least 2, and must leave some."
        )
    order = random.permutation(rows)
    if labels is not None:
        order = order[np.argsort(labels[order], kind="stable")]
    held = ((np.arange(size) + 0.5) * (len(rows) / size)).astype(int)
    return np.sort(np.delete(order, held)), np.sort(order[held])
