"""Finding rows that were copied, as by oversampling or a join.

A member that is validated on copies of its training rows wins by memorising. But equal rows also
arise by chance where the columns have few values, and new rows will then repeat them too.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._auto.tables import Input, take_rows
from hornbeam._data.input import Table
from hornbeam._evaluation.trial import Rows

# Rows count as copied if the fraction that repeat an earlier one is in this range. Fewer do little
# harm, and more make a lookup table, which is there to be memorised.
MIN_REPEATS = 0.2
MAX_REPEATS = 0.9
# One class is judged by a higher fraction, since some classes are more uniform than others.
MIN_CLASS_REPEATS = 0.45
# Of the repeats, at most this fraction may be due to chance, or disagree about y.
MAX_NATURAL = 0.1


def group_copies(X: Input, y: NDArray[Any], rows: Rows, classifies: bool) -> Rows | None:
    """A group for each row of X, shared by its copies. None if few of these `rows` are copies."""
    groups = np.arange(len(y)) + len(y)
    if len(rows) < len(y):
        X, y = take_rows(X, rows), y[rows]
    _, firsts, found = np.unique(_hash_rows(X), return_index=True, return_inverse=True)
    repeats, disagrees = len(y) - len(firsts), y != y[firsts][found]
    is_copied = (
        MIN_REPEATS <= repeats / len(y) <= MAX_REPEATS
        and max(_chance_repeats(X), disagrees.sum()) <= MAX_NATURAL * repeats
    )
    if not (is_copied or (classifies and repeats and _has_copied_class(X, y, found, disagrees))):
        return None
    groups[rows] = found
    return groups


def _has_copied_class(X: Input, y: Rows, groups: Rows, disagrees: NDArray[np.bool_]) -> bool:
    """Whether a class was oversampled: its rows repeat, however often, and most others do not."""
    firsts = np.unique(groups * (y.max() + 1) + y, return_index=True)[1]
    sizes, distinct = np.bincount(y), np.bincount(y[firsts])
    repeats = sizes - distinct
    if 2 * distinct[repeats < MIN_REPEATS * sizes].sum() < len(firsts):
        return False
    for label in np.flatnonzero(repeats > MIN_CLASS_REPEATS * sizes):
        # Each row twice, as very many copies of a few rows would repeat even when shuffled.
        pairs = take_rows(X, firsts[y[firsts] == label].repeat(2))
        by_chance = _chance_repeats(pairs) / distinct[label]
        if max(by_chance, disagrees[y == label].sum() / repeats[label]) <= MAX_NATURAL:
            return True
    return False


def _chance_repeats(X: Input) -> int:
    """How many rows repeat an earlier one once each column is shuffled."""
    return int(X.shape[0] - len(np.unique(_hash_rows(X, np.random.default_rng(0)))))


def _hash_rows(X: Input, random: np.random.Generator | None = None) -> NDArray[np.uint64]:
    """With `random`, of the rows that shuffling each column would give."""
    rows, columns = X.shape
    hashes = np.zeros(rows, np.uint64)
    if isinstance(X, Table):
        for j in range(columns):
            cells = _mix(X.column(j).values.astype(np.float64).view(np.uint64), j)
            hashes += random.permutation(cells) if random else cells
    else:
        entries = X.tocoo()
        cells = _mix(entries.data.astype(np.float64).view(np.uint64), entries.col)
        np.add.at(hashes, random.integers(rows, size=len(cells)) if random else entries.row, cells)
    return hashes


def _mix(bits: NDArray[np.uint64], column: Any) -> NDArray[np.uint64]:
    """Scramble the bits in place, differently for each column."""
    for _ in range(3):
        bits ^= bits >> np.uint64(32)
        bits *= np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio
        bits += np.asarray(column, np.uint64)
    return bits
