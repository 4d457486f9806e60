"""What the numeric learners share: scaled views of a table and linear scores."""

import numpy as np

from hornbeam import _core
from hornbeam._base.threads import thread_count
from hornbeam._data.input import Blocks, Table
from hornbeam._data.rows import Rows
from hornbeam._data.targets import Floats

# Looking up an enum's member is a cost that a call for one row would notice.
LINEAR, OUTPUTS = _core.Output.linear, _core.Wanted.outputs
PROBABILITIES, CLASSES = _core.Wanted.probabilities, _core.Wanted.classes
SINGLE_OUTPUTS, MEANS = _core.Wanted.single_outputs, _core.Wanted.means

# Below this many multiply-adds, finding the number of threads takes longer than they save.
MIN_THREADED_COST = 800_000

# Sparse tables up to this many columns, or of this density, are read like dense ones.
MAX_DENSIFIED_COLUMNS = 64
MIN_DENSIFIED_DENSITY = 0.2

SAMPLE_ROWS = 32

# The largest table that is copied only to read it faster.
MAX_COPIED_BYTES = 1 << 31


def view(
    table: Table, centres: Floats | None = None, factors: Floats | None = None
) -> _core.Features:
    """The table as the core reads it: each column less its centre, times its factor.

    A sparse table stays sparse unless it is given centres.
    """
    if centres is None and factors is not None and table.sparse:
        return view(scale_sparse(table, factors))
    return _core.Features(table.for_core, centres, factors)


def for_many_passes(table: Table, n_jobs: int | None) -> Table:
    """A frame or Fortran array copied into rows, if that takes about its own size in memory.

    A shuffled row would otherwise take a cache line from every column.
    """
    blocks = table.blocks
    if not blocks or (len(blocks) == 1 and blocks[0].strides[1] == blocks[0].itemsize):
        return table
    size, widest = sum(block.nbytes for block in blocks), max(block.itemsize for block in blocks)
    if table.shape[0] * table.shape[1] * widest > min(2 * size, MAX_COPIED_BYTES):
        return table
    return table.by_rows(thread_count(n_jobs))


def scale_sparse(table: Table, factors: Floats) -> Table:
    """A sparse table with each column times its factor."""
    assert table.sparse
    view(table)  # checks the indices
    values = factors.take(table.sparse.indices, mode="clip")
    with np.errstate(over="ignore"):
        values *= table.sparse.values
    return table._replace(sparse=table.sparse._replace(values=values))


def dense_view(table: Table) -> _core.Features:
    """The table as it is, but read in full rows even if it is sparse."""
    columns = table.shape[1]
    return view(table, np.zeros(columns), np.ones(columns)) if table.sparse else view(table)


def is_mostly_zeros(table: Table) -> bool:
    """Whether a table is sparse enough to be read as such."""
    rows, columns = table.shape
    if not table.sparse or columns <= MAX_DENSIFIED_COLUMNS:
        return False
    return len(table.sparse.values) < MIN_DENSIFIED_DENSITY * rows * columns


def require_finite(table: Table, threads: int) -> None:
    features = view(table)  # which checks a sparse table
    if not table.sparse:
        # A product with zeros, which reads each cell and cannot overflow.
        linear_scores(features, np.zeros((1, table.shape[1])), 0, threads)


def sample_rows(table: Table) -> Floats:
    """A few rows, evenly spread."""
    rows = table.shape[0]
    return table.dense_rows(np.arange(0, rows, 1 + rows // SAMPLE_ROWS)).astype(np.float64)


def sample_medians(table: Table) -> Floats:
    """A centre for each column that outliers do not move. It is 0 where a value is not finite."""
    sample = np.sort(sample_rows(table), axis=0)
    return np.asarray(np.nan_to_num(sample[len(sample) // 2], posinf=0, neginf=0))


def threads_for_rows(rows: int, parameters: int, n_jobs: int | None) -> int:
    return 1 if rows * (parameters + 100) < MIN_THREADED_COST else thread_count(n_jobs)


def threads_to_predict(table: Table, parameters: int, n_jobs: int | None) -> int:
    rows = len(table.blocks[0]) if table.blocks else table.shape[0]
    return threads_for_rows(rows, parameters, n_jobs)


def linear_scores(
    source: _core.Features | Blocks,
    coef: Floats,
    intercept: Floats | float,
    threads: int,
    rows: Rows | None = None,
) -> Floats:
    """Rows by the rows of `coef`."""
    return _core.predict_linear(source, coef, intercept, LINEAR, OUTPUTS, threads, rows)
