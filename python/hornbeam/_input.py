"""Reading X: arrays, frames and records become blocks of numbers that the core views in place."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse
from sklearn.utils.validation import check_array, validate_data

from hornbeam import _core

# Two-dimensional arrays that lie side by side.
Blocks = tuple[NDArray[Any], ...]

CORE_DTYPES = frozenset(map(np.dtype, "?bBhHiIlLqQfd"))

# Up to this size, one copy of a frame is quicker than a call for each column.
MAX_COPIED_CELLS = 1 << 16


class SparseRows(NamedTuple):
    """A CSR matrix in the dtypes that the core reads."""

    columns: int
    starts: NDArray[np.int64]
    indices: NDArray[np.int32]
    values: NDArray[np.float64]

    def to_scipy(self) -> Any:
        shape = len(self.starts) - 1, self.columns
        return csr_array((self.values, self.indices, self.starts), shape)


class Table(NamedTuple):
    blocks: Blocks  # empty if the table is sparse
    names: list[Any] | None = None  # a frame's columns
    sparse: SparseRows | None = None

    @property
    def shape(self) -> tuple[int, int]:
        if self.sparse:
            return len(self.sparse.starts) - 1, self.sparse.columns
        return len(self.blocks[0]), sum(block.shape[1] for block in self.blocks)

    def dense_rows(self, rows: NDArray[Any]) -> NDArray[Any]:
        """A copy of some rows."""
        if self.sparse:
            return np.asarray(self.sparse.to_scipy()[rows].toarray())
        return np.hstack([block[rows] for block in self.blocks])


def read_for_fit(estimator: Any, X: Any) -> Table:
    """Read X, and set the estimator's `n_features_in_` and `feature_names_in_`."""
    table = _read(estimator, X)
    if table.names is None:
        estimator.n_features_in_ = table.shape[1]
    else:
        validate_data(estimator, X, skip_check_array=True)
    return table


def read_for_predict(estimator: Any, X: Any, columns: int | None = None) -> Table:
    """Read X, which must have the columns that the estimator was fitted on.

    `columns` is for a linear model whose coefficients were assigned rather than fitted.
    """
    names = vars(estimator).get("feature_names_in_")
    columns = vars(estimator).get("n_features_in_", columns)
    if names is None and _is_plain(X) and X.shape[1] == columns:
        return Table((X,))
    if isinstance(X, Mapping) and not issparse(X):
        return Table((_read_records([X], names),))
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        return Table((_read_records(X, names),))
    table = _read(estimator, X)
    if table.shape[1] != columns or table.names != (None if names is None else list(names)):
        # scikit-learn words the error, or the warning about names.
        checked = np.broadcast_to(0, table.shape) if table.names is None else X
        validate_data(estimator, checked, reset=False, skip_check_array=True)
    return table


def _is_plain(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype in CORE_DTYPES and X.size > 0


def _read(estimator: Any, X: Any) -> Table:
    if _is_plain(X):
        return Table((X,))
    if issparse(X):
        return _read_sparse(estimator, X)
    if nw.dependencies.is_pandas_dataframe(X) and (table := _read_plain_pandas(X)):
        return table
    if nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        if min(frame.shape) > 0:
            return _read_frame(frame)
        X = np.empty(frame.shape)
    array = _as_array(X)
    if array.ndim != 2 or array.size == 0 or array.dtype.kind == "c":
        check_array(array, dtype=None, ensure_all_finite=False, estimator=estimator)  # raises
    return Table((_as_numbers(array, range(array.shape[1])),))


def _read_sparse(estimator: Any, X: Any) -> Table:
    if not getattr(estimator, "_takes_sparse", False):
        raise TypeError(
            f"{type(estimator).__name__} does not support sparse input. Pass X.toarray()."
        )
    if X.ndim != 2 or min(X.shape) == 0 or X.dtype.kind == "c":
        check_array(X, accept_sparse=True, ensure_all_finite=False, estimator=estimator)  # raises
    if X.shape[1] > _core.max_columns:
        raise ValueError(f"X has more than the {_core.max_columns:,} columns that hornbeam takes.")
    X = X.tocsr()
    starts = np.ascontiguousarray(X.indptr, np.int64)
    indices = np.ascontiguousarray(X.indices, np.int32)
    values = np.ascontiguousarray(X.data, np.float64)
    return Table((), sparse=SparseRows(X.shape[1], starts, indices, values))


def _as_array(X: Any) -> NDArray[Any]:
    if isinstance(X, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(X), np.nan, X.data)
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise ValueError(f"The rows of X must all have the same length: {error}") from error
    # One string in a list turns all its numbers into strings, hiding the column at fault.
    return np.asarray(X, dtype=object) if array.dtype.kind == "U" else array


def _read_plain_pandas(frame: Any) -> Table | None:
    """Read a frame of NumPy numbers directly: narwhals takes longer than many a prediction."""
    dtypes = set(frame.dtypes.array)
    if frame.empty or not dtypes <= CORE_DTYPES:
        return None
    names = frame.columns.tolist()
    if len(dtypes) == 1:
        return Table((frame.to_numpy(),), names)
    if frame.size <= MAX_COPIED_CELLS:
        return Table((frame.to_numpy(np.float64),), names)
    return Table(tuple(column.to_numpy()[:, np.newaxis] for _, column in frame.items()), names)


def _read_frame(frame: nw.DataFrame[Any]) -> Table:
    schema = frame.schema
    names = schema.names()
    for name, dtype in schema.items():
        # narwhals guesses the kind of a pandas object column from its first rows.
        if dtype == nw.String and getattr(
            frame.get_column(name).to_native(), "dtype", None
        ) is np.dtype(object):
            continue
        if not (dtype.is_numeric() or dtype in (nw.Boolean, nw.Object, nw.Unknown)):
            _refuse_column(name, f"has dtype {dtype}")
    if len(frame) * len(names) <= MAX_COPIED_CELLS:
        whole = frame.to_numpy()
        if whole.dtype in CORE_DTYPES:
            return Table((whole,), names)
    blocks = (
        _as_numbers(series.to_numpy()[:, np.newaxis], [series.name])
        for series in frame.iter_columns()
    )
    return Table(tuple(blocks), names)


def _read_records(records: Sequence[Mapping[str, Any]], names: Any) -> NDArray[Any]:
    if names is None:
        raise ValueError(
            "Records are matched by name, but this model was fitted without feature names. "
            "Fit it on a frame, or pass rows of numbers."
        )
    try:
        array = _as_array([[record[name] for name in names] for record in records])
    except KeyError as error:
        raise ValueError(
            f"A record has no feature {error}. Give None for a value that is missing."
        ) from None
    if array.ndim != 2:
        raise ValueError("A record holds one value per feature. For several rows, pass a list.")
    return _as_numbers(array, names)


def _as_numbers(array: NDArray[Any], names: Sequence[Any]) -> NDArray[Any]:
    if array.dtype in CORE_DTYPES:
        return array
    if array.dtype.kind in "iuf":
        native = array.dtype.newbyteorder("=")
        widened = np.float32 if array.itemsize < 4 else np.float64
        return array.astype(native if native in CORE_DTYPES else widened)
    if array.dtype != object:
        _refuse_column(names[0], f"has dtype {array.dtype}")
    if pandas := nw.dependencies.get_pandas():
        array = np.where(pandas.isna(array), np.nan, array)
    numbers = np.empty(array.shape)
    for name, column, out in zip(names, array.T, numbers.T, strict=True):
        if any(issubclass(kind, str | bytes) for kind in set(map(type, column))):
            _refuse_column(name, "holds strings")
        try:
            out[:] = column
        except TypeError as error:
            raise TypeError(
                f"Column {name!r} of X holds something that is no number: {error}"
            ) from None
    return numbers


def _refuse_column(name: Any, problem: str) -> NoReturn:
    raise ValueError(
        f"Column {name!r} of X {problem}, but this model takes only numbers. Convert the column, "
        "for example with sklearn.preprocessing.OrdinalEncoder, or drop it."
    )
