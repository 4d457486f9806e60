"""Reading X: arrays, frames and records become blocks of numbers that the core views in place."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse
from sklearn.utils.validation import check_array

from hornbeam import _core
from hornbeam._data.columns import (
    CORE_DTYPES,
    EXACT_INTEGERS,
    Column,
    as_core_numbers,
    is_lost_in_floats,
    may_be_rounded,
    read_array,
    read_series,
)
from hornbeam._data.names import check_names, column_names, record_names
from hornbeam._data.records import as_records, list_records, read_one_row, read_records

# A table as the core takes it: two-dimensional arrays that lie side by side, or SparseRows.
Blocks = tuple[Any, ...]

# Up to this size, one copy of a frame is quicker than a call for each column.
MAX_COPIED_ROWS = 1 << 13
MAX_COPIED_CELLS = 1 << 20

# pandas takes long to hash a dtype of categories, and NumPy to name one of its own.
CORE_DTYPE_CLASSES = frozenset(type(np.dtype(code)) for code in "?bBhHiIlLqQfd")
DTYPE_NAMES = {dtype: dtype.name for dtype in CORE_DTYPES}


class NamedBlocks(tuple[Any, ...]):
    """Blocks whose `names` the core puts into its errors, in place of column numbers."""

    names: Any


def with_names(blocks: Blocks, names: Any) -> Blocks:
    if names is None:
        return blocks
    named = NamedBlocks(blocks)
    named.names = names
    return named


def _contiguous(array: NDArray[Any], dtype: Any) -> NDArray[Any]:
    """Aligned too. `np.require` takes as long as a small prediction."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.aligned else array.copy()


class SparseRows(NamedTuple):
    """A CSR matrix in the dtypes that the core reads."""

    columns: int
    starts: NDArray[np.int64]
    indices: NDArray[np.int32]
    values: NDArray[np.float64]

    @classmethod
    def of(cls, matrix: Any) -> "SparseRows":
        """From a canonical CSR matrix."""
        return cls(
            int(matrix.shape[1]),
            _contiguous(matrix.indptr, np.int64),
            _contiguous(matrix.indices, np.int32),
            _contiguous(matrix.data, np.float64),
        )

    def to_scipy(self) -> Any:
        shape = len(self.starts) - 1, self.columns
        return csr_array((self.values, self.indices, self.starts), shape)


class Table(NamedTuple):
    """One of `blocks`, `sparse` and `columns` holds the cells."""

    blocks: tuple[NDArray[Any], ...] = ()
    names: list[Any] | None = None  # a frame's columns
    sparse: SparseRows | None = None
    columns: tuple[Column, ...] = ()  # if any is more than an array of numbers

    @property
    def shape(self) -> tuple[int, int]:
        if self.sparse:
            return len(self.sparse.starts) - 1, self.sparse.columns
        if self.columns:
            return len(self.columns[0].values), len(self.columns)
        return len(self.blocks[0]), sum(block.shape[1] for block in self.blocks)

    @property
    def for_core(self) -> Blocks:
        if self.names is None:
            return self.sparse or self.blocks
        return self.sparse or with_names(self.blocks, self.names)

    def dtypes(self, X: Any) -> list[str]:
        """Those of the numbers in X, which this was read from: one in all, or one by column."""
        if self.sparse:
            return [X.dtype.name if X.dtype in CORE_DTYPES else "float64"]
        dtypes = [block.dtype for block in self.blocks] or [
            column.values.dtype if column.is_plain else np.dtype(float) for column in self.columns
        ]
        return [*map(DTYPE_NAMES.__getitem__, dtypes[:1] if len(set(dtypes)) == 1 else dtypes)]

    def name(self, column: int) -> Any:
        return column if self.names is None else self.names[column]

    def column(self, index: int) -> Column:
        if self.columns:
            return self.columns[index]
        is_whole = len(self.blocks) == 1
        return Column("numbers", self.blocks[0][:, index] if is_whole else self.blocks[index][:, 0])

    def take(self, rows: NDArray[Any] | slice) -> "Table":
        """Some rows of a dense table. Each column keeps all its categories."""
        return self._replace(
            blocks=tuple(block[rows] for block in self.blocks),
            columns=tuple(column.take(rows) for column in self.columns),
        )

    def ordered_columns(self) -> set[int]:
        return {j for j, column in enumerate(self.columns) if column.is_ordered}

    def as_numbers(self) -> "Table":
        """The table for a learner that takes nothing else."""
        if not self.columns:
            return self
        for index, column in enumerate(self.columns):
            if column.kind not in ("numbers", "empty"):
                is_text = column.kind in ("categories", "mixed")
                held = "strings or categories" if is_text else "dates or durations"
                raise ValueError(
                    f"Column {self.name(index)!r} of X holds {held}, but this model takes only "
                    "numbers. Put hornbeam.NumericEncoder() before it in a pipeline, or drop the "
                    "column."
                )
        return Table(
            tuple(column.as_floats()[:, np.newaxis] for column in self.columns), self.names
        )

    def by_rows(self, threads: int = 1) -> "Table":
        """A dense table as one array whose rows are each in one piece; copied only if need be."""
        if len(self.blocks) == 1 and self.blocks[0].strides[1] == self.blocks[0].itemsize:
            return self
        dtypes = {block.dtype for block in self.blocks}
        dtype = dtypes.pop() if len(dtypes) == 1 else np.result_type(np.float32, *dtypes)
        return Table((_core.copy_by_rows(self.blocks, dtype, threads),), self.names)

    def as_sparse(self) -> "Table":
        if self.sparse:
            return self
        return Table(sparse=SparseRows.of(csr_array(self.by_rows().blocks[0], dtype=np.float64)))

    def dense_rows(self, rows: NDArray[Any]) -> NDArray[Any]:
        """A copy of some rows."""
        if self.sparse:
            return np.asarray(self.sparse.to_scipy()[rows].toarray())
        parts = [block[rows] for block in self.blocks]
        return parts[0] if len(parts) == 1 else np.hstack(parts)


def table_of_matrix(matrix: Any) -> Table:
    """From an array or a CSR matrix that a model has kept."""
    return Table(sparse=SparseRows.of(matrix)) if issparse(matrix) else Table((matrix,))


def read_for_fit(estimator: Any, X: Any) -> Table:
    """Read X as numbers, and set the estimator's `n_features_in_` and `feature_names_in_`."""
    table = read_columns_for_fit(estimator, X)
    for index, integers in _huge_integers(table, X):
        if is_lost_in_floats(integers):
            raise ValueError(
                f"Column {table.name(index)!r} of X holds integers that are too large and too "
                "close together for float64 to tell apart. Subtract the same number, such as "
                f"{integers.min()}, from all of them, or put hornbeam.NumericEncoder() before "
                "this model in a pipeline and pass a dense X."
            )
    return table.as_numbers()


def _huge_integers(table: Table, X: Any) -> Iterator[tuple[int, NDArray[Any]]]:
    """The integer columns whose first value float64 may round, each with its index."""
    for index, column in enumerate(table.columns):
        if column.kind == "numbers" and _is_long(column.values):
            present = column.present()
            if may_be_rounded(present[:1]):
                yield index, present
    start = 0
    for block in table.blocks:
        if _is_long(block):
            for index in np.flatnonzero(np.abs(block[0]) >= EXACT_INTEGERS).tolist():
                yield start + index, block[:, index]
        start += block.shape[1]
    if table.sparse and issparse(X) and _is_long(X):
        _, starts, indices, values = table.sparse
        first = slice(starts[1])
        for index in indices[first][np.abs(values[first]) >= EXACT_INTEGERS].tolist():
            yield index, X.tocsr()[:, [index]].toarray()[:, 0]


def _is_long(array: Any) -> bool:
    return bool(array.dtype.kind in "iu" and array.dtype.itemsize == 8)


def read_for_predict(
    estimator: Any, X: Any, columns: int | None = None, keeps_dtype: bool = False
) -> Table:
    """Read X as numbers. It must have the columns that the estimator was fitted on.

    `columns` is for a linear model whose coefficients were assigned rather than fitted. Unless
    it `keeps_dtype`, a frame of one row may be widened to float64.
    """
    names = estimator.__dict__.get("feature_names_in_")
    if names is not None:
        rows = read_records(X, names)
        if rows is None and not keeps_dtype:
            rows = read_one_row(X, names)
        if rows is not None:
            return Table((rows,), names)
    return read_columns_for_predict(estimator, X, columns).as_numbers()


def read_columns_for_fit(estimator: Any, X: Any) -> Table:
    """As `read_for_fit`, with columns of any kind."""
    table = _read(estimator, X)
    require_within_limits(*table.shape)
    estimator._input_dtypes = table.dtypes(X)
    record_names(estimator, table.names, table.shape[1])
    return table


def read_columns_for_predict(estimator: Any, X: Any, columns: int | None = None) -> Table:
    """As `read_for_predict`, with columns of any kind."""
    fitted = estimator.__dict__
    if "n_features_in_" not in fitted:
        fitted = {**fitted, "n_features_in_": columns}
    if count_plain_rows(fitted, X):
        return Table((X,))
    names, columns = fitted.get("feature_names_in_"), fitted["n_features_in_"]
    if rows := list_records(estimator, X):
        return table_of_rows(rows, names)
    table = _read(estimator, X)
    if table.shape[1] != columns or table.names != (None if names is None else names.tolist()):
        check_names(estimator, X, table.names, table.shape[1])
    return table


def require_within_limits(rows: int, columns: int) -> None:
    for count, limit, name in (
        (rows, _core.max_rows, "rows"),
        (columns, _core.max_columns, "columns"),
    ):
        if count > limit:
            raise ValueError(f"hornbeam takes at most {limit:,} {name}, but X has {count:,}.")


def table_of_rows(rows: list[list[Any]], names: Any) -> Table:
    """Each column of these records' values gets its own type."""
    if (array := as_array(rows, object)).ndim != 2:
        raise ValueError("A record holds one value per feature. For several rows, pass a list.")
    return _read_array(array, names)


def count_plain_rows(fitted: dict[str, Any] | None, X: Any) -> int:
    """The rows of X, if the core can take it as it is, or else 0.

    Given a model's attributes, X must also have that model's columns. Its callers then need no
    `Table`, which takes as long to make as a row takes to predict.
    """
    if type(X) is not np.ndarray or X.ndim != 2 or X.dtype not in CORE_DTYPES:
        return 0
    rows, columns = X.shape
    if fitted is None:
        return rows if columns else 0
    is_known = columns == fitted.get("n_features_in_") and "feature_names_in_" not in fitted
    return rows if is_known else 0


def _read(estimator: Any, X: Any) -> Table:
    if count_plain_rows(None, X):
        return Table((X,))
    if type(X) is Table:  # an ensemble has read it for its members
        return X
    if issparse(X):
        return _read_sparse(estimator, X)
    if (names := column_names(X)) is not None:
        if min(X.shape) > 0:
            return _read_frame(X, names)
        X = np.empty(X.shape)
    if isinstance(X, list | tuple) and as_records(X):
        raise ValueError(
            "This call takes no records. Make a table first, as with pandas.DataFrame(X)."
        )
    array = as_array(X)
    if array.ndim != 2 or array.size == 0 or array.dtype.kind == "c":
        check_array(array, dtype=None, ensure_all_finite=False, estimator=estimator)  # raises
    return _read_array(array, None)


def _read_sparse(estimator: Any, X: Any) -> Table:
    if X.ndim != 2 or min(X.shape) == 0 or X.dtype.kind == "c":
        check_array(X, accept_sparse=True, ensure_all_finite=False, estimator=estimator)  # raises
    require_within_limits(*X.shape)
    X = X.tocsr()
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return Table(sparse=SparseRows.of(X))


def as_array(X: Any, dtype: Any = None) -> NDArray[Any]:
    """A masked cell becomes a missing value."""
    is_list = isinstance(X, list | tuple)
    if is_list and np.ma.MaskedArray in set(map(type, X)):
        X = [as_array(row) for row in X]
    elif np.ma.is_masked(X):
        fits_floats = X.dtype.kind in "biuf" and (X.dtype.kind == "f" or not may_be_rounded(X))
        X = np.where(X.mask, np.nan, X.data if fits_floats else X.data.astype(object))
    try:
        array: NDArray[Any] = np.asarray(X, dtype)
    except ValueError as error:
        raise ValueError(
            f"The rows of X must all have the same length, and images the same shape: {error}"
        ) from error
    # One string in a list turns all its numbers into strings, and one float rounds its integers.
    if array.dtype.kind == "U" or (is_list and array.dtype.kind == "f" and may_be_rounded(array)):
        return np.asarray(X, dtype=object)
    return array


def _read_array(array: NDArray[Any], names: Any) -> Table:
    if array.dtype.kind in "biuf":
        return Table((as_core_numbers(array),), names)
    labels = range(array.shape[1]) if names is None else names
    return _gather(
        [read_array(cells, name) for cells, name in zip(array.T, labels, strict=True)], names
    )


def _gather(columns: list[Column], names: Any) -> Table:
    if all(column.is_plain for column in columns):
        return Table(tuple(column.values[:, np.newaxis] for column in columns), names)
    return Table(names=names, columns=tuple(columns))


def _read_frame(X: Any, names: list[Any]) -> Table:
    is_small = len(X) <= MAX_COPIED_ROWS and len(X) * len(names) <= MAX_COPIED_CELLS
    if nw.dependencies.is_pandas_dataframe(X):  # narwhals takes longer than many a prediction
        dtypes = X.dtypes.tolist()
        if CORE_DTYPE_CLASSES.issuperset(map(type, dtypes)) and set(dtypes) <= CORE_DTYPES:
            if len(set(dtypes)) == 1:
                return Table((X.to_numpy(),), names)
            is_long = [dtype.kind in "iu" and dtype.itemsize == 8 for dtype in dtypes]
            if is_small and not may_be_rounded((whole := X.to_numpy(np.float64))[:, is_long]):
                return Table((whole,), names)
        columns = [series for _, series in X.items()]
    else:
        frame = nw.from_native(X, eager_only=True)
        if is_small and all(dtype.is_numeric() for dtype in frame.schema.values()):
            whole = frame.to_numpy()
            if whole.dtype in CORE_DTYPES and not may_be_rounded(whole):
                return Table((whole,), names)
        columns = [frame.get_column(name) for name in names]
    return _gather([*map(read_series, columns, names)], names)


def count_rows(blocks: Blocks) -> int:
    return len(blocks[1]) - 1 if isinstance(blocks[0], int) else len(blocks[0])
