"""A graph's inputs, and the doubles that a model's schema makes of them."""

from typing import Any

import numpy as np

from hornbeam._data.schema import NO_SCHEMA, Encoding, Schema
from hornbeam.export._graph import Graph, tensor

TIMES = ("dates", "instants", "durations")


def read_columns(graph: Graph, model: Any, X: str | None, count: int | None = None) -> str:
    """Return the matrix that the core would see. `X` is an earlier step's, or None for inputs."""
    schema: Schema = vars(model).get("_schema", NO_SCHEMA)
    count = count or model.n_features_in_
    names = input_names(model, count)
    for j, encoding in schema.encodings.items():
        name = names[j] if hasattr(model, "feature_names_in_") else j
        _require_readable(graph, encoding, name, X)
    dtypes = vars(model).get("_input_dtypes", ["float64"])
    if X is None and any(map(_needs_input, schema.encodings.values())):
        columns = [
            graph.input(name, _input_type(schema[j], dtypes[j % len(dtypes)]), 1)
            for j, name in enumerate(names)
        ]
    else:
        X = X or graph.cast(graph.input("X", np.result_type(*dtypes), count))
        if not schema.encodings:
            return X
        columns = [graph.take(X, [j]) for j in range(count)]
    numbers = (_as_numbers(graph, column, schema[j]) for j, column in enumerate(columns))
    return graph.apply("Concat", *numbers, axis=1)


def input_names(model: Any, count: int) -> list[str]:
    return list(map(str, getattr(model, "feature_names_in_", map("x{}".format, range(count)))))


def _require_readable(graph: Graph, encoding: Encoding, name: Any, X: str | None) -> None:
    if encoding.kind == "numbers":
        raise ValueError(f"ONNX cannot test column {name!r}, which holds integers over 2^53.")
    if encoding.is_categorical and (len(encoding.holds) > 1 or not _are_doubles(encoding)):
        raise ValueError(
            f"ONNX cannot test column {name!r}, which holds categories of several types, or over "
            "2^53."
        )
    if encoding.is_categorical and graph.ml_opset < 5:
        raise ValueError(
            f"Column {name!r} is categorical, which needs newer ONNX operators than skl2onnx "
            "writes. Use hornbeam.export.to_onnx."
        )
    if X is not None and _needs_input(encoding):
        raise ValueError(
            f"Column {name!r} holds strings or times, but in ONNX the step before it can pass on "
            "only numbers."
        )


def _needs_input(encoding: Encoding) -> bool:
    """Whether the column cannot be part of one matrix of numbers."""
    return _has_strings(encoding) or encoding.kind in TIMES


def _input_type(encoding: Encoding, fitted: Any) -> Any:
    if _has_strings(encoding):
        return object
    return np.float64 if encoding.kind in (*TIMES, "empty") else fitted


def _as_numbers(graph: Graph, column: str, encoding: Encoding) -> str:
    """Categories go by their places, because ONNX Runtime's sets hold only small integers."""
    if encoding.categories:
        if _has_strings(encoding):
            keys: dict[str, Any] = {"keys_strings": list(encoding.categories)}
        else:
            column, keys = graph.cast(column), {"keys_tensor": tensor(encoding.categories, float)}
        places = range(encoding.count)
        column = graph.apply("LabelEncoder", column, values_int64s=places, default_int64=-1, **keys)
    column = graph.cast(column)
    if encoding.kind == "ordered":
        return graph.apply("Where", graph.apply("Less", column, 0.0), np.nan, column)
    if encoding.kind == "empty":  # nothing was learned from it
        return graph.apply("Add", column, np.nan)
    return graph.apply("Sub", column, float(encoding.origin)) if encoding.origin else column


def _has_strings(encoding: Encoding) -> bool:
    return "strings" in encoding.holds


def _are_doubles(encoding: Encoding) -> bool:
    categories: Any = encoding.categories
    return all(isinstance(category, str) or float(category) == category for category in categories)
