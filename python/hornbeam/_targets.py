"""Reading y and the weights of rows."""

from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils import check_array, column_or_1d, compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from hornbeam._columns import distinct_and_places

Floats = NDArray[np.float64]
Labels = NDArray[np.int32]


def read_labels(
    estimator: Any, y: Any, rows: int, is_part: bool = False
) -> tuple[NDArray[Any], Labels]:
    """Return the sorted classes, and each row's index among them.

    In a part of a stream it is no sign of a mistake that most labels differ.
    """
    if getattr(getattr(y, "dtype", None), "name", None) == "category" and len(y) == rows:
        codes, distinct = y.factorize()  # far quicker than making an object for each row
        if codes.min() >= 0 and (labels := np.asarray(distinct)).dtype == object:
            classes, indices = _encode_strings(labels)
            return classes, indices[codes]
    y = _read_column(estimator, y, rows)
    if y.dtype == object:
        return _encode_strings(y)
    classes, labels = distinct_and_places(y)
    if y.dtype.kind == "f":
        _require_finite(classes, "y")
    continuous = y.dtype.kind == "f" and (classes != np.floor(classes)).any()
    if continuous or y.dtype.kind not in "biufU" or (2 * len(classes) > rows and not is_part):
        check_classification_targets(y)  # slow, so only where it has something to say
    return classes, labels


def split_outputs(y: Any) -> list[Any] | None:
    """Return y's columns if it has several. A frame's keep their own dtypes."""
    if nw.dependencies.is_into_dataframe(y):
        columns = [own.to_numpy() for own in nw.from_native(y, eager_only=True).iter_columns()]
    elif issparse(y) or len(getattr(y, "shape", ())) == 1 or (array := np.asanyarray(y)).ndim != 2:
        return None
    else:
        columns = list(array.T)
    return columns if len(columns) > 1 else None


def read_quantities(estimator: Any, y: Any, rows: int) -> Floats:
    """Return a regression target as float64."""
    values = _read_column(estimator, y, rows)
    if values.dtype.kind in "mM":
        raise ValueError(f"y has dtype {values.dtype}. Convert it to numbers first.")
    return _require_finite(np.require(values, np.float64, ["C", "A"]), "y")


def read_outputs(estimator: Any, y: Any, rows: int) -> Floats:
    """Return a regression target of one or more columns as float64, in its own shape."""
    values = y.toarray() if issparse(y) else np.asanyarray(y)
    if values.ndim != 2 or values.shape[1] == 0:
        return read_quantities(estimator, y, rows)
    return np.column_stack([read_quantities(estimator, column, rows) for column in values.T])


def read_known_labels(estimator: Any, y: Any, rows: int, classes: NDArray[Any]) -> Labels:
    """Return each row's index among classes that were fixed earlier."""
    values = _read_column(estimator, y, rows)
    distinct, inverse = np.unique(values, return_inverse=True)
    index_of = {label: index for index, label in enumerate(classes.tolist())}
    if unknown := [label for label in distinct.tolist() if label not in index_of]:
        raise ValueError(f"y has classes {unknown} that are not in `classes_`, {classes}.")
    return np.array([index_of[label] for label in distinct.tolist()], np.int32)[inverse]


def agree_classes(estimator: Any, classes: Any) -> NDArray[Any]:
    """Return the classes for a `partial_fit`: those given at first, and never others."""
    known = getattr(estimator, "classes_", None)
    if classes is None:
        if known is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return np.asarray(known)
    given = np.unique(np.asarray(classes))
    if known is not None and not np.array_equal(given, known):
        raise ValueError(
            f"`classes={classes!r}` is not the same as on last call to partial_fit, was: {known!r}"
        )
    return given


def read_weights(sample_weight: Any, rows: int, is_part: bool = False) -> Floats | None:
    """Return one finite weight for each row, none negative. Only in a part may all be zero."""
    if sample_weight is None:
        return None
    weights = np.require(sample_weight, np.float64, ["C", "A", "E"])
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(rows,)}!")
    if _require_finite(weights, "sample_weight").min() < 0:
        raise ValueError("Negative values in data passed to `sample_weight`.")
    if not (is_part or weights.any()):
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def class_weights(
    class_weight: Any, classes: NDArray[Any], labels: Labels, balance_by: Floats | None
) -> Floats:
    """Return each class's weight. "balanced" evens out the classes' totals of `balance_by`."""
    if class_weight is None:
        return np.ones(len(classes))
    if class_weight == "balanced":
        totals = np.bincount(labels, balance_by, len(classes))
        return np.asarray(totals.sum() / len(classes) / np.where(totals > 0, totals, np.inf))
    by_class: Floats = compute_class_weight(class_weight, classes=classes, y=classes)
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
    by_row = class_weights(class_weight, classes, labels, weights if balance_weights else None)[
        labels
    ]
    return by_row if weights is None else by_row * weights


def _read_column(estimator: Any, y: Any, rows: int) -> NDArray[Any]:
    name = estimator if isinstance(estimator, str) else type(estimator).__name__
    if y is None:
        raise ValueError(
            f"This {name} estimator requires y to be passed, but the target y is None."
        )
    if issparse(y):
        raise ValueError("Sparse y is not supported. Pass one value per row.")
    if np.ma.is_masked(y):
        raise ValueError("Input y contains masked values. Drop the rows that have no target.")
    column: NDArray[Any] = np.asarray(y)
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


def _encode_strings(y: NDArray[Any]) -> tuple[NDArray[Any], Labels]:
    """Hash the labels: sorting Python objects would take longer than many a fit."""
    values = y.tolist()
    distinct = set(values)
    if strays := [value for value in distinct if not isinstance(value, str)]:
        raise ValueError(
            f"Unknown label type: y has dtype object, and holds {strays[0]!r}, which is not a "
            "string. Drop rows whose label is missing, and give numbers a numeric dtype."
        )
    classes = sorted(distinct)
    index_of = {label: index for index, label in enumerate(classes)}
    labels = np.fromiter(map(index_of.__getitem__, values), np.int32, len(values))
    return np.array(classes, dtype=object), labels


def _require_finite(values: NDArray[Any], name: str) -> NDArray[Any]:
    if not np.isfinite(values).all():
        check_array(values, ensure_2d=False, input_name=name)  # raises
    return values
