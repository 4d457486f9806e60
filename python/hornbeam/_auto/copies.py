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
# Of the repeats, at most this fraction may be due to chance, or disagree about y.
MAX_NATURAL = 0.1


def group_copies(X: Input, y: NDArray[Any], rows: Rows) -> Rows | None:
    """A group for each row of X, shared by its copies. None if few of these `rows` are copies."""
    groups = np.arange(len(y)) + len(y)
    if len(rows) < len(y):
        X, y = take_rows(X, rows), y[rows]
    _, firsts, found = np.unique(_hash_rows(X), return_index=True, return_inverse=True)
    repeats = len(y) - len(firsts)
    if not MIN_REPEATS <= repeats / len(y) <= MAX_REPEATS:
        return None
    by_chance = len(y) - len(np.unique(_hash_rows(X, np.random.default_rng(0))))
    if max(by_chance, (y != y[firsts][found]).sum()) > MAX_NATURAL * repeats:
        return None
    groups[rows] = found
    return groups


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
