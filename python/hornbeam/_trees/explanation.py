"""Describing a tree model: SHAP values with their rows, and partial dependence."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from hornbeam._data.columns import read_array
from hornbeam._data.schema import Encoding
from hornbeam._data.targets import Floats


class Explanation(NamedTuple):
    values: Floats  # rows by features, and by classes or outputs if there are several
    expected: Any
    numbers: Floats  # X, with categories by their places, times in seconds, and NaN if missing
    cells: NDArray[Any]  # X, with categories and times as a user would write them
    feature_names: list[str]
    output_names: list[str] | None


def explain(model: Any, X: Any) -> list[Explanation]:
    """One for each output of a multi-output classifier, and otherwise just one."""
    if not hasattr(model, "shap_values"):
        raise TypeError(
            f"SHAP values need one of hornbeam's trees or ensembles of them, not {model!r}."
        )
    values, expected = model.shap_values(X), model.expected_value_
    numbers = (X.toarray() if issparse(X) else np.hstack(model._read_queries(X))).astype(np.float64)
    cells = numbers.astype(object) if model._schema.encodings else numbers
    for j, encoding in model._schema.encodings.items():
        if encoding.is_categorical:
            numbers[numbers[:, j] < 0, j] = np.nan
        cells[:, j] = [None if np.isnan(x) else _decode(encoding, x) for x in numbers[:, j]]
    names = getattr(model, "feature_names_in_", map("x{}".format, range(numbers.shape[1])))
    table, classes = (numbers, cells, list(names)), vars(model).get("classes_")
    if isinstance(values, list):
        parts = zip(values, expected, model.classes_, strict=True)
        return [Explanation(part[0], part[1], *table, [*map(str, part[2])]) for part in parts]
    outputs = None if values.ndim == 2 else range(values.shape[2]) if classes is None else classes
    return [
        Explanation(values, expected, *table, None if outputs is None else [*map(str, outputs)])
    ]


def _decode(encoding: Encoding, number: float) -> Any:
    if encoding.is_categorical:
        return encoding.categories[int(number)]
    whole = encoding.origin + int(np.floor(number))
    if encoding.kind == "numbers":
        return whole
    return str(
        np.timedelta64(whole, "s") if encoding.kind == "durations" else np.datetime64(whole, "s")
    )


def partial_dependence(model: Any, grid: Any, columns: Any) -> Floats:
    """The trees' mean prediction at each point of a grid of values for some columns.

    At a split on any other column, a point goes down both branches by their training weights.
    """
    total = model._forest.partial_dependence(*read_grid(model, grid, columns))
    return np.asarray(total.T / len(model._forest))


def read_grid(model: Any, grid: Any, columns: Any) -> tuple[Any, Any]:
    """The points as the core reads them, and each column's place in them, or -1."""
    places, points = np.full(model.n_features_in_, -1, np.int32), []
    for place, (column, values) in enumerate(zip(columns, np.asarray(grid).T, strict=True)):
        name = model._name_column(column)
        points.append(model._schema[column].encode(read_array(values, name), name))
        places[column] = place
    return (np.column_stack(points),), places
