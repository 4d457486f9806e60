"""Tree ensembles in ONNX.

A leaf of the TreeEnsemble operator adds one number to one target. So a tree whose leaves have
several values is written in *layers*: the first adds each leaf's first value that is not 0, the
second its second, and so on. A layer leaves out the subtrees that have nothing more to add.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto
from sklearn.base import is_classifier, is_outlier_detector

from hornbeam import _core
from hornbeam._data.schema import Encoding, Schema
from hornbeam._data.targets import Floats
from hornbeam._trees.ensemble import TreeEnsemble
from hornbeam.export._graph import ACTIVATIONS, Graph, tensor

AT_MOST, IS_MEMBER = 0, 6  # the operator's modes


def add_tree_model(model: Any, graph: Graph) -> None:
    ensemble = model._ensemble()
    if not isinstance(ensemble, TreeEnsemble):
        raise ValueError(
            f"ONNX takes an ensemble only of hornbeam's trees, not of {model.estimator_!r}."
        )
    task = ensemble.forest.task
    if task.multiway:
        raise ValueError(
            "ONNX cannot send a row down several branches, as ID3Classifier and C45Classifier do."
        )
    if task.classes and task.outputs > 1:
        raise ValueError("to_onnx does not take a multi-output classifier.")
    if math.isnan(ensemble.scale):
        raise ValueError("An isolation forest of one row per tree scores every row alike.")
    width = (task.classes or task.outputs) if ensemble.base is None else len(ensemble.base)
    scores = _add_scores(graph, _read_columns(graph, model), ensemble, width)
    if ensemble.link == "logistic":  # the score is the second class's, and its negative the first's
        scores = graph.apply("Mul", scores, [-1.0, 1.0])
    scaled = scores if ensemble.scale == 1 else graph.apply("Mul", scores, float(ensemble.scale))
    predictions = graph.apply(ACTIVATIONS[ensemble.link], scaled)
    if is_classifier(model):
        return graph.output_classes(model.classes_, scores, predictions)
    if not is_outlier_detector(model):
        return graph.output_numbers("prediction", predictions, width)
    margins = graph.apply("Sub", -model.offset_, graph.apply("Squeeze", predictions, [1]))
    # The model rounds its scores, so that equal rows fall on the offset and not under it.
    graph.output(
        "label", graph.apply("Where", graph.apply("Less", margins, -1e-12), -1, 1), np.int64
    )
    return graph.output("scores", margins)


def _add_scores(graph: Graph, X: str, ensemble: TreeEnsemble, width: int) -> str:
    trees = len(ensemble.forest)
    if ensemble.combine == "median":  # each tree has a target to itself
        by_tree = _add_leaf_sums(graph, X, ensemble._replace(weights=None), trees)
        return _add_weighted_median(graph, by_tree, ensemble.weights)
    total = _add_leaf_sums(graph, X, ensemble, width)
    if ensemble.base is not None:
        total = graph.apply("Add", total, ensemble.base)
    return graph.apply("Div", total, float(trees)) if ensemble.combine == "mean" else total


def _add_weighted_median(graph: Graph, values: str, weights: Any) -> str:
    rising, order = graph.apply_several("TopK", 2, values, [len(weights)], largest=0)
    so_far = graph.apply("CumSum", graph.apply("Gather", weights, order), 1)
    is_short = graph.apply("Less", so_far, weights.sum() / 2 * (1 - 1e-12))
    place = graph.apply("ReduceSum", graph.apply("Cast", is_short, to=TensorProto.INT64), [1])
    return graph.apply("GatherElements", rising, place, axis=1)


def _read_columns(graph: Graph, model: Any) -> str:
    """Add the inputs, and return the doubles that the trees test. Categories become numbered."""
    schema: Schema = model._schema
    count = model.n_features_in_
    names = [
        str(name) for name in getattr(model, "feature_names_in_", [f"x{j}" for j in range(count)])
    ]
    dtypes = [np.dtype(name) for name in vars(model).get("_input_dtypes", ["float64"])]
    for j, encoding in schema.encodings.items():
        if encoding.kind != "empty" and (
            not encoding.is_categorical
            or len(encoding.holds) > 1
            or not _are_doubles(encoding.categories)
        ):
            held = {
                "numbers": "integers over 2^53",
                **dict.fromkeys(
                    ("categories", "ordered"), "categories of several types, or over 2^53"
                ),
            }
            raise ValueError(
                f"ONNX cannot test column {model._name_column(j)!r}, which holds "
                f"{held.get(encoding.kind, encoding.kind)}."
            )
    if any(map(_has_strings, schema.encodings.values())):
        columns = [
            graph.input(name, object if _has_strings(schema[j]) else dtypes[j % len(dtypes)], 1)
            for j, name in enumerate(names)
        ]
    else:
        X = graph.input("X", np.result_type(*dtypes), count)
        if not any(encoding.is_categorical for encoding in schema.encodings.values()):
            return graph.as_doubles(X)
        columns = graph.apply_several("Split", count, X, axis=1, num_outputs=count)
    numbers = (_as_numbers(graph, column, schema[j]) for j, column in enumerate(columns))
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


def _add_leaf_sums(graph: Graph, X: str, ensemble: TreeEnsemble, targets: int) -> str:
    """Return rows by targets. Trees with fewer values than there are targets take turns."""
    parts: dict[str, list[Any]] = {}
    splits = leaves = 0
    for index in range(len(ensemble.forest)):
        nodes = _core.Nodes(ensemble.forest, index)
        arrays, values = nodes.arrays(), ensemble.node_values(nodes, index)
        for is_split, places, weights in _layers(arrays, values):
            layer, is_leaf = _describe(nodes, arrays, is_split, splits, leaves)
            layer |= {
                "leaf_weights": weights[is_leaf],
                "leaf_targetids": (index * values.shape[1] + places[is_leaf]) % targets,
                "tree_roots": [splits],
            }
            for name, attribute in layer.items():
                parts.setdefault(name, []).append(attribute)
            splits, leaves = splits + len(layer["nodes_splits"]), leaves + int(is_leaf.sum())

    joined = {name: np.concatenate(values) for name, values in parts.items()}
    dtypes = {"nodes_modes": np.uint8} | dict.fromkeys(
        ("nodes_splits", "leaf_weights", "membership_values"), np.float64
    )
    attributes = {
        name: tensor(values, dtypes[name]) if name in dtypes else values.astype(np.int64).tolist()
        for name, values in joined.items()
        if len(values)
    }
    return graph.apply("TreeEnsemble", X, n_targets=targets, **attributes)


def _layers(arrays: dict[str, Any], values: Floats) -> Iterator[tuple[Any, Any, Floats]]:
    """Yield by node whether the layer splits there, and else the place and size of its value."""
    is_split, depths, parents = arrays["feature"] >= 0, arrays["depth"], arrays["parent"]
    values[is_split] = 0
    # ONNX Runtime merges tests of categories whose leaves differ only in their targets. So if there
    # are any, a layer adds to one target alone.
    is_last = (values == 0) & ~np.isnan(arrays["threshold"]).any()
    places = np.argsort(is_last, axis=1, kind="stable")
    values = np.take_along_axis(values, places, axis=1)
    adds = values != 0  # by node and layer: whether anything below it does
    deepest_first = np.argsort(-depths)[:-1]
    for level in np.split(deepest_first, np.flatnonzero(np.diff(depths[deepest_first])) + 1):
        np.logical_or.at(adds, parents[level], adds[level])
    for layer in np.flatnonzero(adds[0]).tolist() or [0]:
        yield is_split & adds[:, layer], places[:, layer], values[:, layer]


def _describe(
    nodes: _core.Nodes, arrays: dict[str, Any], is_split: Any, first_split: int, first_leaf: int
) -> tuple[dict[str, Any], NDArray[np.bool_]]:
    """One layer's part of the operator's attributes for splits, and which nodes are its leaves."""
    is_leaf = ~is_split & np.append(True, is_split[arrays["parent"][1:]])
    numbers = np.where(is_leaf, first_leaf + is_leaf.cumsum(), first_split + is_split.cumsum()) - 1
    # A tree that is one leaf needs a split, both of whose branches lead to it.
    splits = np.flatnonzero(is_split) if is_split[0] else np.zeros(1, int)
    columns, left, right = (
        arrays[name][splits] * is_split[0]
        for name in ("feature", "children_left", "children_right")
    )
    thresholds, missing_left = arrays["threshold"][splits], arrays["missing_go_to_left"][splits] > 0
    tests_categories = np.isnan(thresholds)
    members: list[Any] = []
    for node in splits[tests_categories].tolist():
        members += [*nodes.categories(node), np.nan]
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
