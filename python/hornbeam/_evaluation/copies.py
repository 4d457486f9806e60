"""Finding rows that were copied, as by oversampling or a join.

A model that is validated on copies of its training rows wins by memorising. But equal rows also
arise by chance where the columns have few values, and new rows will then repeat them too.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._base.slicing import take_rows
from hornbeam._data.columns import Column
from hornbeam._data.input import Table
from hornbeam._evaluation.trial import Rows

# A dense Table, or a CSR matrix.
Input = Any

# Rows count as copied if at least this fraction repeat an earlier one. Fewer do little harm.
MIN_REPEATS = 0.2
# One class is judged by a higher fraction, since some classes are more uniform than others.
MIN_CLASS_REPEATS = 0.45
# Of the repeats, at most this fraction may be due to chance, or disagree about y.
MAX_NATURAL = 0.1
# A table with more copies of its average row is thinned to so many before it is shuffled, as any
# rows would repeat by chance if there were enough of them.
MAX_COPIES = 10
# Such a table is a lookup table, which is there to be memorised, if it has only a few categorical
# columns, or too few distinct rows to learn a rule from.
MAX_LOOKUP_COLUMNS = 5
MIN_DISTINCT_ROWS = 10
# Measurements do not repeat by chance, unless one is as common as this, like a default value.
MAX_MEASUREMENT_FRACTION = 0.05


def group_copies(X: Input, y: NDArray[Any], rows: Rows, classifies: bool) -> Rows | None:
    """A group for each row of X, shared by its copies. None if few of these `rows` are copies."""
    groups = np.arange(len(y)) + len(y)
    if len(rows) < len(y):
        X, y = take_rows(X, rows), y[rows]
    _, firsts, found = np.unique(_hash_rows(X), return_index=True, return_inverse=True)
    repeats, disagrees = len(y) - len(firsts), y != y[firsts][found]
    is_copied = (
        repeats >= MIN_REPEATS * len(y)
        and disagrees.sum() <= MAX_NATURAL * repeats
        and not _is_lookup_table(X, len(firsts), len(np.unique(y)) if classifies else 1)
        and not _repeats_by_chance(X, firsts, np.bincount(found))
    )
    if not (is_copied or (classifies and repeats and _has_copied_class(X, y, found, disagrees))):
        return None
    groups[rows] = found
    return groups


def _is_lookup_table(X: Input, distinct: int, classes: int) -> bool:
    """Its columns may depend on each other, as a town and its region do, which a shuffle hides."""
    rows, columns = X.shape
    if rows <= MAX_COPIES * distinct:
        return False
    return distinct < max(MIN_DISTINCT_ROWS, 2 * classes) or (
        isinstance(X, Table)
        and columns <= MAX_LOOKUP_COLUMNS
        and all(_is_categorical(X.column(j)) for j in range(columns))
    )


def _is_categorical(column: Column) -> bool:
    return column.kind == "categories" or len(np.unique(column.values)) <= 2


def _repeats_by_chance(X: Input, firsts: Rows, counts: Rows) -> bool:
    """`firsts` are the distinct rows, and `counts` how often each occurs."""
    rows, distinct = X.shape[0], len(firsts)
    if counts.max() <= MAX_MEASUREMENT_FRACTION * rows and _has_measured_key(take_rows(X, firsts)):
        return False
    if rows > MAX_COPIES * distinct:
        thinned = np.ceil(counts * (MAX_COPIES * distinct / rows)).astype(np.intp)
        X = take_rows(X, firsts.repeat(thinned))
    return bool(_chance_repeats(X) > MAX_NATURAL * (X.shape[0] - distinct))


def _has_measured_key(X: Input) -> bool:
    """Whether a column of fractions tells nearly all rows apart."""
    rows, columns = X.shape
    for j in range(columns if isinstance(X, Table) else 0):
        values = np.unique(X.column(j).values)
        if len(values) >= (1 - MAX_NATURAL) * rows and (values % 1 > 0).any():
            return True
    return False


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
