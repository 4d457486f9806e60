"""Trees in ONNX.

A leaf of the TreeEnsemble operator adds one number to one target. So each tree has a target of its
own, its leaves give their rows in a table of values, and ordinary operators do the rest.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from hornbeam import _core
from hornbeam._data.schema import Encoding, Schema
from hornbeam._data.targets import Floats
from hornbeam.export._graph import Graph, tensor

AT_MOST, IS_MEMBER = 0, 6  # the operator's modes


def read_columns(graph: Graph, model: Any) -> str:
    """Add the inputs, and return the doubles that the trees test. Categories become numbered."""
    schema: Schema = model._schema
    count = model.n_features_in_
    names = [
        str(name) for name in getattr(model, "feature_names_in_", [f"x{j}" for j in range(count)])
    ]
    dtypes = [np.dtype(own) for own in vars(model).get("_input_dtypes", ["float64"])]
    for j, own in schema.encodings.items():
        if own.kind != "empty" and (
            not own.is_categorical or len(own.holds) > 1 or not _are_doubles(own.categories)
        ):
            held = {
                "numbers": "integers over 2^53",
                **dict.fromkeys(("levels", "ordered"), "categories of several types, or over 2^53"),
            }
            raise ValueError(
                f"ONNX cannot test column {model._name_column(j)!r}, which holds "
                f"{held.get(own.kind, own.kind)}."
            )
    if any(map(_has_strings, schema.encodings.values())):
        columns = [
            graph.input(name, object if _has_strings(schema[j]) else dtypes[j % len(dtypes)], 1)
            for j, name in enumerate(names)
        ]
    else:
        X = graph.input("X", np.result_type(*dtypes), count)
        if not any(own.is_categorical for own in schema.encodings.values()):
            return graph.as_doubles(X)
        columns = graph.apply_several("Split", count, X, axis=1, num_outputs=count)
    numbers = (_as_numbers(graph, own, schema[j]) for j, own in enumerate(columns))
    return graph.apply("Concat", *numbers, axis=1)


def _as_numbers(graph: Graph, column: str, encoding: Encoding) -> str:
    """Categories go by their places, because ONNX Runtime's sets hold only small integers."""
    if encoding.categories:
        if _has_strings(encoding):
            keys: dict[str, Any] = {"keys_strings": list(encoding.categories)}
        else:
            column, keys = (
                graph.as_doubles(column),
                {"keys_tensor": tensor(encoding.categories, float)},
            )
        places = range(len(encoding.categories))
        column = graph.apply("LabelEncoder", column, values_int64s=places, default_int64=-1, **keys)
    column = graph.as_doubles(column)
    if encoding.kind != "ordered":
        return column
    return graph.apply("Where", graph.apply("Less", column, 0.0), np.nan, column)


def leaf_values(
    graph: Graph,
    X: str,
    forest: _core.Forest,
    convert: Callable[[int, Floats], Floats],
) -> str:
    """Return rows by trees by values. convert(tree, values) may change a tree's leaves' values."""
    parts: dict[str, list[Any]] = {}
    tables: list[Floats] = []
    splits = leaves = rows = 0
    for index in range(len(forest)):
        nodes = _core.Nodes(forest, index)
        own, is_leaf = _describe(nodes, splits, leaves)
        table, places = np.unique(
            convert(index, nodes.values()[is_leaf]), axis=0, return_inverse=True
        )
        own |= {
            "leaf_weights": rows + places.ravel(),
            "leaf_targetids": np.full(len(places), index),
            "tree_roots": [splits],
        }
        for name, values in own.items():
            parts.setdefault(name, []).append(values)
        tables.append(table)
        splits, leaves, rows = (
            splits + len(own["nodes_splits"]),
            leaves + len(places),
            rows + len(table),
        )

    joined = {name: np.concatenate(values) for name, values in parts.items()}
    dtypes = {"nodes_modes": np.uint8} | dict.fromkeys(
        ("nodes_splits", "leaf_weights", "membership_values"), np.float64
    )
    attributes = {
        name: tensor(values, dtypes[name]) if name in dtypes else values.astype(np.int64).tolist()
        for name, values in joined.items()
        if len(values)
    }
    found = graph.apply("TreeEnsemble", X, n_targets=len(forest), **attributes)
    return graph.apply(
        "Gather", np.concatenate(tables), graph.apply("Cast", found, to=TensorProto.INT64)
    )


def _describe(
    nodes: _core.Nodes, first_split: int, first_leaf: int
) -> tuple[dict[str, Any], NDArray[np.bool_]]:
    """One tree's share of the operator's attributes for splits."""
    arrays = nodes.arrays()
    is_leaf = arrays["feature"] < 0
    numbers = (
        np.where(is_leaf, first_leaf + is_leaf.cumsum(), first_split + (~is_leaf).cumsum()) - 1
    )
    # A tree that is one leaf needs a split, both of whose branches lead to it.
    splits = np.flatnonzero(~is_leaf) if len(is_leaf) > 1 else np.zeros(1, int)
    columns, left, right = (
        arrays[name][splits].clip(0) for name in ("feature", "children_left", "children_right")
    )
    thresholds, missing_left = arrays["threshold"][splits], arrays["missing_go_to_left"][splits] > 0
    tests_categories = np.isnan(thresholds)
    members: list[Any] = []
    for node in splits[tests_categories].tolist():
        members += [*nodes.levels(node), np.nan]
    # The listed categories go the other way from a missing value.
    is_turned = tests_categories & missing_left
    true, false = np.where(is_turned, right, left), np.where(is_turned, left, right)
    return {
        "nodes_featureids": columns,
        "nodes_modes": np.where(tests_categories, IS_MEMBER, AT_MOST),
        "nodes_splits": np.where(tests_categories, 0, thresholds),
        "nodes_missing_value_tracks_true": missing_left & ~tests_categories,
        "nodes_truenodeids": numbers[true],
        "nodes_trueleafs": is_leaf[true],
        "nodes_falsenodeids": numbers[false],
        "nodes_falseleafs": is_leaf[false],
        "membership_values": members,
    }, is_leaf


def _has_strings(encoding: Encoding) -> bool:
    return "strings" in encoding.holds


def _are_doubles(categories: tuple[Any, ...]) -> bool:
    return all(isinstance(category, str) or float(category) == category for category in categories)
