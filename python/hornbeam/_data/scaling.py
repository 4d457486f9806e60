"""The scaling policy of every learner and encoder that standardises.

A dense column is centred and divided by its standard deviation. One that is constant but for
rounding has deviation 0, so that its noise is never magnified. A sparse column is scaled down if
its values are large. Networks also scale it up if they are tiny, and centre it if it has an offset.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._data.input import Table
from hornbeam._data.rows import Rows
from hornbeam._data.targets import Floats

Flags = NDArray[np.bool_]

# Columns whose spread lies outside these bounds are measured again in a unit of their own.
SQUARES_ARE_SAFE = 1e-100, 1e100
MIN_DEVIATION = 1e-300  # whose reciprocal is finite

# Rounding errors relative to a value's size: that of a few operations, and that of a sum of
# thousands of terms. Float32 has few digits to spare, so its allowance is fewer epsilons.
ROUNDING = 1e-15
SUM_ROUNDING = _core.sum_rounding
FLOAT32_ROUNDING = 2 * 2.0**-23
FLOAT32_SUM_ROUNDING = _core.float32_sum_rounding

# Subtracting two numbers that are equal but for rounding leaves this size, and this few bits.
RESIDUE_SIZES = 1e-20, 1e-5
RESIDUE_BITS = 10

# So few rows show that most columns vary.
SCREENED_ROWS = 64

# Values of about this size or less, such as word counts, train well as they are.
MAX_UNSCALED = 4.0
# A table with more columns than this may be text. Its weights, such as tf-idf, are small but share
# a unit. So if its median column has at least this size, a tiny one is so many times smaller.
MAX_NARROW_COLUMNS = 64
MIN_USUAL_SIZE = 0.01
TINY_RATIO = 3
# Fewer values than this may all be small by chance.
MIN_TINY_VALUES = 5


def is_constant(values: NDArray[Any]) -> bool:
    """Whether finite numbers, given in their own dtype, are all equal but for rounding."""
    if len(values) == 0 or (low := values.min()) == (high := values.max()):
        return True
    if values.dtype.kind != "f":
        return False
    low, high = float(low), float(high)
    size, reach = max(high, -low), high / 2 - low / 2
    if low < 0 < high or (low <= 0 <= high and size < SUM_ROUNDING):
        return RESIDUE_SIZES[0] < size < RESIDUE_SIZES[1] and _has_few_bits(values)
    is_single = values.dtype.itemsize <= 4
    if reach <= (FLOAT32_ROUNDING if is_single else ROUNDING / 2) * size:
        return True
    # Counts and timestamps differ by whole numbers, on an offset of any size.
    if reach >= 0.5 or reach > FLOAT32_SUM_ROUNDING * size:
        return False
    return is_single or reach <= SUM_ROUNDING * size or _was_float32(values)


def _has_few_bits(values: NDArray[Any]) -> bool:
    return not _lower_bits(values).any()


def _lower_bits(values: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.ldexp(np.frexp(values)[0], RESIDUE_BITS) % 1)


def _was_float32(values: NDArray[Any]) -> bool:
    """Frames and sparse matrices widen their float32 columns, which leaves neighbouring floats."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    if (narrow != values).any():
        return False
    distinct = np.unique(np.abs(narrow))
    return bool((np.diff(distinct) <= np.spacing(distinct[1:])).any())


def may_be_constant(sizes: Floats, spreads: Floats) -> Flags:
    """A quick screen: `is_constant` is False for the columns that fail it.

    `spreads` are standard deviations, or any other distances within the columns' ranges.
    """
    sizes = np.abs(sizes)
    is_tiny = (spreads < 2 * RESIDUE_SIZES[1]) & (sizes < RESIDUE_SIZES[1])
    return np.asarray(is_tiny | (spreads <= 4 * FLOAT32_SUM_ROUNDING * sizes))


def constant_columns(table: Table, rows: Rows, candidates: Flags) -> Flags:
    """Which of the `candidates` are constant but for rounding in these rows."""
    constant = np.zeros(len(candidates), bool)
    columns = np.flatnonzero(candidates)
    step = 1 + len(rows) // SCREENED_ROWS
    for column, values in zip(columns, _columns_of(table, columns), strict=True):
        sample = values[rows[::step]]
        # A sample may lack one sign of a residue, or the neighbours that show a float32.
        if step == 1 or is_constant(sample) or len(np.unique(sample)) < len(sample) / 2:
            constant[column] = is_constant(values[rows])
    return constant


def _columns_of(table: Table, columns: NDArray[np.intp]) -> Iterator[NDArray[Any]]:
    if table.sparse and len(columns):
        matrix = table.sparse.to_scipy()[:, columns].tocsc()
        yield from (matrix[:, [j]].toarray()[:, 0] for j in range(len(columns)))
    else:
        yield from (table.column(j).values for j in columns.tolist())


class Moments(NamedTuple):
    means: Floats
    deviations: Floats
    reach: Floats  # at least the largest distance from the mean, and at most thrice that
    binary: Flags  # whether all of a column's values are 0 or 1


def column_moments(table: Table, rows: Rows, fractions: Floats, threads: int) -> Moments:
    """Weighted moments that survive any offset or unit. A constant column has deviation 0."""
    ones = np.ones(table.shape[1])

    def sums(centres: Floats, factors: Floats, rows: Rows, fractions: Floats) -> Floats:
        features = _core.Features(table.for_core, centres, factors)
        return features.column_sums(rows, fractions, threads).reshape(4, -1)

    # Measuring from a row of the table keeps an offset from swamping the squares.
    heaviest = fractions.argmax()
    origin = sums(0 * ones, ones, rows[heaviest : heaviest + 1], ones[:1])[0]
    first, second, spread, not_binary = sums(origin, ones, rows, fractions)
    low, high = SQUARES_ARE_SAFE
    unit = np.where((spread > high) | ((spread < low) & (spread > 1e-307)), spread, 1)
    if (unit != 1).any():
        first, second = sums(origin, 1 / unit, rows, fractions)[:2]
    deviations = np.sqrt(np.maximum(second - first**2, 0)) * unit
    if (candidates := (spread > 0) & may_be_constant(origin, spread)).any():
        deviations[constant_columns(table, rows, candidates)] = 0
    shifts = first * unit
    binary = (not_binary == 0) & (unit == 1)
    return Moments(origin + shifts, deviations, spread + np.abs(shifts), binary)


def dense_scales(means: Floats, deviations: Floats) -> Floats:
    """What to divide centred columns by. A constant column's rounding stays as small as it was."""
    return np.where(deviations > MIN_DEVIATION, deviations, np.maximum(np.abs(means), 1))


def sparse_sizes(table: Table, rows: Rows, fractions: Floats) -> tuple[Floats, Floats]:
    """Each sparse column's fraction of non-zero values, and their root mean square."""
    assert table.sparse
    _core.Features(table.for_core, None, None)  # checks the matrix
    columns, starts, indices, values = table.sparse
    by_row = np.bincount(rows, fractions, table.shape[0])
    weights = by_row.repeat(np.diff(starts))
    indices, sizes = indices[: len(weights)], np.abs(values[: len(weights)])
    weights *= sizes > 0
    units = np.ones(columns)
    if sizes.max(initial=0) > SQUARES_ARE_SAFE[1]:
        sizes *= weights > 0
        np.maximum.at(units, indices, sizes)
        sizes /= units[indices]
    filled = np.bincount(indices, weights, columns).astype(np.float64)
    squares = np.bincount(indices, weights * sizes * sizes, columns)
    return filled, np.sqrt(squares / np.where(filled > 0, filled, 1)) * units


def sparse_scales(sizes: Floats) -> Floats:
    """What to divide sparse columns by, given their `sparse_sizes`."""
    return np.where(sizes > MAX_UNSCALED, sizes, 1)


def tiny_scales(sizes: Floats, counts: Floats) -> Floats:
    """What to divide sparse columns by to scale up the tiny ones. `counts` are of their values."""
    usual, limit = 1.0, 1 / MAX_UNSCALED
    is_known = (sizes > MIN_DEVIATION) & (counts >= min(MIN_TINY_VALUES, counts.max() / 2))
    if len(sizes) > MAX_NARROW_COLUMNS and (is_known & (sizes < limit)).any():
        median = float(np.median(sizes[sizes > 0]))
        usual = min(median, 1) if median >= MIN_USUAL_SIZE else 1
        limit = usual / TINY_RATIO
    return np.where(is_known & (sizes < limit), sizes / usual, 1)


def _without_residues(table: Table) -> Table:
    """A sparse table with 0 for the values that look like rounding errors."""
    assert table.sparse
    values = table.sparse.values
    small = np.flatnonzero((values < RESIDUE_SIZES[1]) & (values > -RESIDUE_SIZES[1]))
    if not len(small):
        return table
    values = values.copy()
    values[small] *= _lower_bits(values[small]) != 0
    return Table(sparse=table.sparse._replace(values=values))


class RunningMoments(NamedTuple):
    """The moments of all batches so far. `np.array` of it is its stored form.

    For sparse columns they describe the non-zero values, measured from a mean of 0.
    """

    weights: Floats
    means: Floats
    deviations: Floats  # 0 while a column is constant but for rounding
    anchors: Floats  # a value that the column has held
    binary: Floats  # 1 while all its values are 0 or 1

    @classmethod
    def of_dense(
        cls, table: Table, rows: Rows, fractions: Floats, weight: float, threads: int
    ) -> "RunningMoments":
        """Those of one batch, whose rows weigh `weight` in all."""
        ones = np.ones(table.shape[1])  # with centres and factors, sparse rows are read in full
        anchors = _core.Features(table.for_core, 0 * ones, ones).read(rows[:1])[0]
        if len(rows) == 1:
            means, deviations, binary = anchors, 0 * anchors, (anchors == 0) | (anchors == 1)
        else:
            means, deviations, _, binary = column_moments(table, rows, fractions, threads)
        return cls(np.full(len(means), weight), means, deviations, anchors, binary * 1.0)

    @classmethod
    def of_sparse(
        cls, table: Table, rows: Rows, fractions: Floats, weight: float
    ) -> "RunningMoments":
        filled, sizes = sparse_sizes(_without_residues(table.as_sparse()), rows, fractions)
        zeros = np.zeros(len(sizes))
        return cls(filled * weight, zeros, sizes, zeros, zeros)

    def merged(self, later: "RunningMoments", repeats: int = 1) -> "RunningMoments":
        """Chan, Golub and LeVeque's update, in a form that squares nothing."""
        weights = self.weights + later.weights * repeats
        divisor = np.where(weights > 0, weights, 1)
        old, new = self.weights / divisor, later.weights * repeats / divisor
        shift = later.means - self.means
        within = np.hypot(np.sqrt(old) * self.deviations, np.sqrt(new) * later.deviations)
        deviations = np.hypot(within, np.sqrt(old * new) * shift)
        if not within.all():
            distances = np.abs(later.anchors - self.anchors)
            close = (within == 0) & (deviations > 0) & may_be_constant(self.anchors, distances)
            deviations[close & (distances == 0)] = 0
            for j in np.flatnonzero(close & (distances > 0)):
                deviations[j] *= not _is_constant_pair(self.anchors[j], later.anchors[j])
        means = self.means + new * shift
        return RunningMoments(weights, means, deviations, self.anchors, self.binary * later.binary)


def _is_constant_pair(first: float, second: float) -> bool:
    """Two values are too few for `is_constant` to recognise a residue or a widened float32."""
    pair = np.array([first, second])
    if np.abs(pair).max() < RESIDUE_SIZES[1] and is_constant(np.append(pair, -pair)):
        return True
    with np.errstate(over="ignore"):
        narrow = pair.astype(np.float32)
    return is_constant(narrow if (narrow == pair).all() and (pair % 1).any() else pair)
