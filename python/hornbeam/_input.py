"""Reading X: arrays, frames and records become blocks of numbers that the core views in place."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils.validation import check_array, validate_data

# Two-dimensional arrays that lie side by side.
Blocks = tuple[NDArray[Any], ...]

CORE_DTYPES = frozenset(map(np.dtype, "?bBhHiIlLqQfd"))

# Up to this size, one copy of a frame is quicker than a call for each column.
MAX_COPIED_CELLS = 1 << 16


class Features(NamedTuple):
    blocks: Blocks
    names: list[Any] | None  # a frame's columns

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.blocks[0]), sum(block.shape[1] for block in self.blocks)


def read_for_fit(estimator: Any, X: Any) -> Features:
    """Read X, and set the estimator's `n_features_in_` and `feature_names_in_`."""
    features = _read(estimator, X)
    if features.names is None:
        estimator.n_features_in_ = features.shape[1]
    else:
        validate_data(estimator, X, skip_check_array=True)
    return features


def read_for_predict(estimator: Any, X: Any) -> Blocks:
    """Read X, which must have the columns that the estimator was fitted on."""
    names = vars(estimator).get("feature_names_in_")
    columns = estimator.n_features_in_
    if names is None and _is_plain(X) and X.shape[1] == columns:
        return (X,)
    if isinstance(X, Mapping):
        return (_read_records([X], names),)
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        return (_read_records(X, names),)
    features = _read(estimator, X)
    if features.shape[1] != columns or features.names != (None if names is None else list(names)):
        # scikit-learn words the error, or the warning about names.
        checked = features.blocks[0] if features.names is None else X
        validate_data(estimator, checked, reset=False, skip_check_array=True)
    return features.blocks


def _is_plain(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype in CORE_DTYPES and X.size > 0


def _read(estimator: Any, X: Any) -> Features:
    if _is_plain(X):
        return Features((X,), None)
    if issparse(X):
        raise TypeError(
            f"{type(estimator).__name__} does not support sparse input. Pass X.toarray()."
        )
    if nw.dependencies.is_pandas_dataframe(X) and (features := _read_plain_pandas(X)):
        return features
    if nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        if min(frame.shape) > 0:
            return _read_frame(frame)
        X = np.empty(frame.shape)
    array = _as_array(X)
    if array.ndim != 2 or array.size == 0 or array.dtype.kind == "c":
        check_array(array, dtype=None, ensure_all_finite=False, estimator=estimator)  # raises
    return Features((_as_numbers(array, range(array.shape[1])),), None)


def _as_array(X: Any) -> NDArray[Any]:
    if isinstance(X, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(X), np.nan, X.data)
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise ValueError(f"The rows of X must all have the same length: {error}") from error
    # One string in a list turns all its numbers into strings, hiding the column at fault.
    return np.asarray(X, dtype=object) if array.dtype.kind == "U" else array


def _read_plain_pandas(frame: Any) -> Features | None:
    """Read a frame of NumPy numbers directly: narwhals takes longer than many a prediction."""
    dtypes = set(frame.dtypes.array)
    if frame.empty or not dtypes <= CORE_DTYPES:
        return None
    names = frame.columns.tolist()
    if len(dtypes) == 1:
        return Features((frame.to_numpy(),), names)
    if frame.size <= MAX_COPIED_CELLS:
        return Features((frame.to_numpy(np.float64),), names)
    return Features(tuple(column.to_numpy()[:, np.newaxis] for _, column in frame.items()), names)


def _read_frame(frame: nw.DataFrame[Any]) -> Features:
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
            return Features((whole,), names)
    blocks = (
        _as_numbers(series.to_numpy()[:, np.newaxis], [series.name])
        for series in frame.iter_columns()
    )
    return Features(tuple(blocks), names)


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
