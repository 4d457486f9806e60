"""Finding the columns that lie far from 0, like timestamps, and centring them in sparse rows."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hornbeam import _core
from hornbeam._data.input import SparseRows, Table
from hornbeam._data.rows import Rows
from hornbeam._data.targets import Floats

Columns = NDArray[np.intp]

JUDGED_ROWS = 32
# Fewer rows than this say little about a column's range.
MIN_OFFSET_ROWS = 8


def find_offsets(table: Table, rows: Rows, ratio: float) -> tuple[Columns, Floats]:
    """The columns whose medians are over `ratio` times the range of most values, and those medians.

    They are judged from a few rows. A column that is constant there has a range of 1.
    """
    picked = rows[:: 1 + len(rows) // JUDGED_ROWS]
    if table.sparse:
        # Few tables have a column that is mostly filled, and SciPy's indexing is slow to start.
        _, starts, indices, _ = table.sparse
        bounds = zip(starts[picked].tolist(), starts[picked + 1].tolist(), strict=True)
        filled = np.sort(np.concatenate([indices[begin:end] for begin, end in bounds]))
        half = len(picked) // 2
        common = filled[half:][filled[half:] == filled[: max(len(filled) - half, 0)]]
        if not len(common):
            return np.empty(0, np.intp), np.empty(0)
        columns: Columns = np.unique(common).astype(np.intp)
        sample = table.sparse.to_scipy()[picked][:, columns].toarray()
    else:
        columns, sample = np.arange(table.shape[1]), table.dense_rows(picked).astype(np.float64)
    sample.sort(axis=0)
    margin = len(sample) // 8
    low, middle, high = sample[[margin, len(sample) // 2, -1 - margin]]
    with np.errstate(invalid="ignore", over="ignore"):
        # A flag that is mostly 1 has no offset.
        is_offset = np.where(high > low, high - low, 1) * ratio < np.abs(middle)
    return columns[is_offset], middle[is_offset]


def centre_sparse(table: Table, centres: Floats) -> Table:
    """A sparse table less each column's centre. Only those whose centre is not 0 are filled in."""
    assert table.sparse
    if not centres.any():
        return table
    _core.Features(table.for_core, None, None)  # checks the matrix
    offsets = csr_array(np.ones((table.shape[0], 1))) @ csr_array(centres[np.newaxis])
    offsets.sort_indices()
    return Table(sparse=SparseRows.of(table.sparse.to_scipy() - offsets))
