"""Parts of X in the form that the user gave it, for members and folds."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils.validation import check_array

from hornbeam._base.sklearn_private import safe_indexing
from hornbeam._data.input import Table, as_array


def take_rows(X: Any, rows: NDArray[Any] | slice) -> Any:
    """Some rows of X, in the form that it has. An Arrow table takes no slice."""
    if isinstance(X, Table):
        return X.take(rows)
    if nw.dependencies.is_pyarrow_table(X):
        return _without_string_views(X).take(rows)
    return safe_indexing(_sliceable(X), rows)


def take_columns(X: Any, columns: NDArray[Any]) -> Any:
    """The same for columns. A frame's names must differ, so a repeat leaves only an array."""
    if nw.dependencies.is_into_dataframe(X) and len(set(columns.tolist())) < len(columns):
        X = nw.from_native(X, eager_only=True).to_numpy()
    if nw.dependencies.is_pyarrow_table(X):
        return X.select(columns.tolist())
    return safe_indexing(_sliceable(X), columns.tolist(), axis=1)


def as_given(estimator: Any, X: Any) -> Any:
    """X for members to read: a frame or a matrix as it is, and anything else as an array."""
    X = _sliceable(X)
    if isinstance(X, np.ndarray) and (X.ndim < 2 or X.size == 0):
        check_array(X, dtype=None, ensure_all_finite=False, estimator=estimator)  # raises
    return X


def _without_string_views(table: Any) -> Any:
    """Arrow cannot take rows from the string views that Polars hands it."""
    arrow = nw.dependencies.get_pyarrow()
    for j, field in enumerate(table.schema):
        if field.type == arrow.string_view():
            strings = arrow.array(table.column(j).to_pylist(), arrow.large_string())
            table = table.set_column(j, field.name, strings)
    return table


def _sliceable(X: Any) -> Any:
    if issparse(X):
        return X.tocsr()
    return X if nw.dependencies.is_into_dataframe(X) else as_array(X)
