"""Reading y and the weights of rows."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from hornbeam._data.categories import as_number, factorize, is_missing
from hornbeam._data.columns import distinct_and_places

Floats = NDArray[np.float64]
Labels = NDArray[np.int32]


class SparseTargetError(ValueError, TypeError):
    """scikit-learn's forests raise the first base, and its trees the second."""


class WeightShapeError(ValueError, TypeError):
    """The second base is what scikit-learn raises."""


def read_labels(
    estimator: Any, y: Any, rows: int, is_part: bool = False
) -> tuple[NDArray[Any], Labels]:
    """Return the sorted classes, and each row's index among them.

    In a part of a stream it is no sign of a mistake that most labels differ.
    """
    if hasattr(y, "factorize") and y.dtype.name in ("category", "str", "string") and len(y) == rows:
        codes, distinct = y.factorize()  # far quicker than making an object for each row
        if codes.min() >= 0 and (labels := np.asarray(distinct)).dtype == object:
            classes, indices = _encode_objects(labels)
            return classes, indices[codes]
    y = _read_column(estimator, y, rows)
    classes, labels = _encode_labels(y)
    if y.dtype != object and (
        y.dtype.kind not in "biufU"
        or _is_continuous(classes)
        or (2 * len(classes) > rows and not is_part)
    ):
        check_classification_targets(y)  # slow, so only where it has something to say
    return classes, labels


def split_outputs(y: Any) -> list[Any] | None:
    """Return y's columns if it has several. A frame's keep their own dtypes."""
    if issparse(y) or len(getattr(y, "shape", ())) == 1:
        return None
    if nw.dependencies.is_into_dataframe(y):
        _refuse_arrow_nulls(y)
        columns = [
            column.to_numpy() for column in nw.from_native(y, eager_only=True).iter_columns()
        ]
    elif (array := _as_array(y)).ndim != 2:
        return None
    else:
        columns = list(array.T)
    return columns if len(columns) > 1 else None


def read_regression_targets(estimator: Any, y: Any, rows: int) -> Floats:
    """Return a regression target as float64."""
    values = _read_column(estimator, y, rows)
    if values.dtype.kind in "mM":
        raise ValueError(f"y has dtype {values.dtype}. Convert it to numbers first.")
    return _require_finite(np.require(_as_floats(values, "y"), None, ["C", "A"]), "y")


def read_outputs(estimator: Any, y: Any, rows: int) -> Floats:
    """Return a regression target of one or more columns as float64, in its own shape."""
    values = y.toarray() if issparse(y) else _as_array(y)
    if values.ndim != 2 or values.shape[1] == 0:
        return read_regression_targets(estimator, y, rows)
    return np.column_stack(
        [read_regression_targets(estimator, column, rows) for column in values.T]
    )


def read_known_labels(estimator: Any, y: Any, rows: int, classes: NDArray[Any]) -> Labels:
    """Return each row's index among classes that were fixed earlier."""
    distinct, inverse = _encode_labels(_read_column(estimator, y, rows))
    index_of = {label: index for index, label in enumerate(classes.tolist())}
    if unknown := [label for label in distinct.tolist() if label not in index_of]:
        raise ValueError(f"y has classes {unknown} that are not in `classes_`, {classes}.")
    return np.array([index_of[label] for label in distinct.tolist()], np.int32)[inverse]


def labels_for_metrics(y: Any) -> Any:
    """y as `fit` reads it. scikit-learn's metrics would take NaN in a list for the label "nan"."""
    if issparse(y) or (array := _as_array(y)).dtype != object:
        return y
    classes, labels = _encode_objects(array.ravel())
    return classes[labels].reshape(array.shape)


def read_classes(classes: Any) -> NDArray[Any]:
    """Return the `classes` argument of a `partial_fit`, sorted and without repeats."""
    given = _as_array(classes if hasattr(classes, "__array__") else list(classes))
    return _encode_labels(given.ravel(), "classes")[0]


def agree_classes(estimator: Any, classes: Any) -> NDArray[Any]:
    """Return the classes for a `partial_fit`: those given at first, and never others."""
    known = getattr(estimator, "classes_", None)
    if classes is None:
        if known is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return np.asarray(known)
    given = read_classes(classes)
    if known is not None and not np.array_equal(given, known):
        raise ValueError(
            f"`classes={classes!r}` is not the same as on last call to partial_fit, was: {known!r}"
        )
    return given


def read_weights(sample_weight: Any, rows: int, is_part: bool = False) -> Floats | None:
    """Return one finite weight for each row, none negative. Only in a part may all be zero."""
    if sample_weight is None:
        return None
    weights = read_signed_weights(sample_weight, rows)
    if weights.min() < 0:
        raise ValueError("Negative values in data passed to `sample_weight`.")
    if not (is_part or weights.any()):
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def read_signed_weights(sample_weight: Any, rows: int) -> Floats:
    """Return one finite weight for each row, from as many or from one number."""
    if isinstance(sample_weight, np.ndarray) and sample_weight.ndim == 0:
        raise WeightShapeError(
            "Input should have at least 1 dimension i.e. satisfy `len(x.shape) > 0`, got scalar "
            f"`{sample_weight.astype(float)!r}` instead. Pass sample_weight as a vector or a float."
        )
    weights = np.require(_as_floats(np.asarray(sample_weight), "sample_weight"), None, ["C", "A"])
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        rule = "Sample weights must be 1D array or scalar. " if weights.ndim > 1 else ""
        raise ValueError(f"{rule}sample_weight.shape == {weights.shape}, expected {(rows,)}!")
    return _require_finite(weights, "sample_weight")


def class_weights(
    class_weight: Any, classes: NDArray[Any], labels: Labels, balance_by: Floats | None
) -> Floats:
    """Return each class's weight. "balanced" evens out the classes' totals of `balance_by`."""
    if class_weight is None:
        return np.ones(len(classes))
    if class_weight == "balanced":
        totals = np.bincount(labels, balance_by, len(classes))
        return np.asarray(totals.sum() / len(classes) / np.where(totals > 0, totals, np.inf))
    names = classes.tolist()
    unweighted = [label for label in names if label not in class_weight]
    # A spare key is harmless, as when a fold lacks a class, unless it may be a misspelt label.
    if unweighted and (spare := class_weight.keys() - set(names)):
        raise ValueError(
            f"The classes, {unweighted}, are not in class_weight, whose keys {list(spare)} are "
            "not classes."
        )
    by_class = np.array([class_weight.get(label, 1) for label in names], np.float64)
    if not (np.isfinite(by_class) & (by_class >= 0)).all():
        raise ValueError(f"class_weight must be finite and not negative, got {class_weight}.")
    return by_class


def weigh_rows(
    class_weight: Any,
    classes: NDArray[Any],
    labels: Labels,
    weights: Floats | None,
    balance_weights: bool = True,
) -> Floats | None:
    """Return sample weight times class weight. "balanced" may count rows instead of weights."""
    if class_weight is None:
        return weights
    by_class = class_weights(class_weight, classes, labels, weights if balance_weights else None)
    return by_class[labels] if weights is None else by_class[labels] * weights


def _read_column(estimator: Any, y: Any, rows: int) -> NDArray[Any]:
    name = estimator if isinstance(estimator, str) else type(estimator).__name__
    if y is None:
        raise ValueError(
            f"This {name} estimator requires y to be passed, but the target y is None."
        )
    if issparse(y):
        raise SparseTargetError(
            "sparse multilabel-indicator for y is not supported. Pass y as a dense array."
        )
    if isinstance(y, np.ma.MaskedArray) and np.ma.is_masked(y):
        raise ValueError("Input y contains masked values. Drop the rows that have no target.")
    column: NDArray[Any] = np.asarray(_as_array(y))
    if column.ndim == 2 and column.shape[1] > 1:
        raise ValueError(
            f"y has {column.shape[1]} columns, but {name} does not support multi-output targets. "
            "Wrap it in one of sklearn.multioutput's estimators."
        )
    if column.ndim != 1:
        column = column_or_1d(column, warn=True)
    if column.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    if len(column) != rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"X has {rows} rows and y has {len(column)}."
        )
    return column


def _as_array(y: Any) -> NDArray[Any]:
    if type(y) is np.ndarray:
        return y
    _refuse_arrow_nulls(y)
    array: NDArray[Any] = np.asanyarray(y)
    if array.dtype.kind in "SU" and isinstance(y, Sequence):
        # NumPy turns whatever is beside a string into text. As in scikit-learn, that is accepted,
        # but not if NaN becomes "nan", or 1 and "1" become one label.
        cells = set(y if array.ndim == 1 else np.asarray(y, object).flat)
        if not all(isinstance(cell, str | bytes) for cell in cells) and (
            any(map(is_missing, cells)) or len(cells) != len(np.unique(array))
        ):
            return np.asarray(y, object)
    return array


def _refuse_arrow_nulls(y: Any) -> None:
    """NumPy would get one of a dictionary column's values in place of a null."""
    for column in y.columns if nw.dependencies.is_pyarrow_table(y) else [y]:
        if nw.dependencies.is_pyarrow_chunked_array(column) and column.null_count:
            _require_present([None], "y")


def _encode_labels(y: NDArray[Any], name: str = "y") -> tuple[NDArray[Any], Labels]:
    if y.dtype.kind in "OT":
        return _encode_objects(y, name)
    classes, labels = distinct_and_places(y)
    if y.dtype.kind == "f":
        _require_finite(classes, name)
    elif y.dtype.kind in "mM":
        _require_present(classes, name)
    return classes, labels


def _encode_objects(y: NDArray[Any], name: str = "y") -> tuple[NDArray[Any], Labels]:
    """Hash the labels: sorting Python objects would take longer than many a fit."""
    codes, distinct = factorize(y.tolist())
    if strays := [value for value in distinct if not isinstance(value, str)]:
        _require_present(strays, name)
        if len(strays) == len(distinct) and all(
            isinstance(v, Real | Decimal | np.bool_) for v in strays
        ):
            numbers = np.array([*map(as_number, distinct)])[codes]
            if numbers.dtype != object and not _is_continuous(numbers):
                return _encode_labels(numbers, name)
        raise ValueError(
            f"Unknown label type: {name} has dtype object, and holds {strays[0]!r}. Labels must "
            "be all strings or all whole numbers."
        )
    classes = sorted(distinct)
    index_of = {label: index for index, label in enumerate(classes)}
    return np.array(classes, object), np.array([*map(index_of.get, distinct)], np.int32).take(codes)


def _is_continuous(values: NDArray[Any]) -> bool:
    return values.dtype.kind == "f" and bool((values != np.floor(values)).any())


def _as_floats(values: NDArray[Any], name: str) -> Floats:
    try:
        return np.asarray(values, np.float64)
    except TypeError:
        _require_present(values.flat, name)
        raise


def _require_present(values: Iterable[Any], name: str) -> None:
    for value in filter(is_missing, values):
        raise ValueError(
            f"Input {name} contains NaN or another missing value ({value}). Drop the rows that "
            "have one."
        )


def _require_finite(values: NDArray[Any], name: str) -> NDArray[Any]:
    if not np.isfinite(values).all():
        check_array(values, ensure_2d=False, input_name=name)  # raises
    return values
