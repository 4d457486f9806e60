"""Records: a dict or a list of dicts, whose keys are the names of columns."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from hornbeam import _core
from hornbeam._data.names import column_names

Record = Mapping[Any, Any]

# A categorical column's index, its categories' numbers, how many of those count, the number of a
# missing value, and the most rows in which an unseen string is missing too.
Lookup = tuple[int, dict[Any, int], float, float, float]

# Up to this many rows, Polars makes records sooner than it answers the calls for each column.
MAX_POLARS_RECORDS = 128


def read_records(
    X: Any,
    names: Any,
    lookups: Sequence[Lookup] | None = (),
    absent_is_missing: bool = False,
    declines_new: bool = False,
) -> NDArray[np.float64] | None:
    """Records as rows of numbers, with categories encoded by a schema's `lookups`.

    Returns None for any other X, and for records with a value that is neither a number nor a known
    kind of category, or with an absent key. `table_of_rows` then types their columns.
    """
    if lookups is None or type(names) is not np.ndarray or not (isinstance(X, (dict, list)) and X):
        return None
    return _core.read_records(X, names, lookups, absent_is_missing, declines_new)


def as_records(X: Any) -> list[Record] | None:
    """None unless X is a dict or a list of them. SciPy's dok matrices are dicts too."""
    first = X[0] if isinstance(X, list | tuple) and X else X
    if not isinstance(first, Mapping) or issparse(first):
        return None
    records = [first] if first is X else list(X)
    for cls in set(map(type, records)):
        if cls is not dict and not issubclass(cls, Mapping):
            raise ValueError(f"A list of records may hold only dicts, but has a {cls.__name__}.")
    return records


def list_records(estimator: Any, X: Any) -> list[list[Any]] | None:
    """If X is a dict or a list of them, return its rows in the order of the estimator's names."""
    if (records := as_records(X)) is None:
        return None
    if (names := vars(estimator).get("feature_names_in_")) is None:
        raise ValueError(
            "Records are matched by name, but this model was fitted without feature names. "
            "Fit it on a frame whose column names are strings, or pass rows of numbers."
        )
    names = names.tolist()
    try:
        return [[record[name] for name in names] for record in records]
    except KeyError as error:
        raise ValueError(
            f"A record has no feature {error}. Give None for a value that is missing."
        ) from None


def read_one_row(X: Any, names: Any) -> NDArray[np.float64] | None:
    """A pandas frame of one row as doubles, if it has these columns and holds only numbers.

    It is read as a record, by value. Asking pandas for the dtypes would take nearly as long again.
    """
    if names is None or not nw.dependencies.is_pandas_dataframe(X) or len(X) != 1:
        return None
    if column_names(X) != (keys := names.tolist()):
        return None
    return read_records(dict(zip(keys, X.to_numpy(object)[0].tolist(), strict=True)), names)


def records_of_small_frame(X: Any, names: list[Any]) -> list[Record] | None:
    """The rows of a frame with these columns, if they are far quicker to get than its columns."""
    if nw.dependencies.is_polars_dataframe(X):
        if 0 < len(X) <= MAX_POLARS_RECORDS and X.columns == names:
            return [dict(zip(names, row, strict=True)) for row in X.rows()]
    elif nw.dependencies.is_pandas_dataframe(X) and len(X) == 1 and column_names(X) == names:
        # A row has one dtype, and pandas may pick one that cannot hold a missing category.
        with suppress(ValueError):
            if (row := X.iloc[0]).dtype.kind in "Of":
                return [dict(zip(names, row.tolist(), strict=True))]
    return None
