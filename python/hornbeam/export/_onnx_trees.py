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
from sklearn.base import is_classifier, is_outlier_detector

from hornbeam import _core
from hornbeam._data.targets import Floats
from hornbeam._trees.ensemble import TreeEnsemble
from hornbeam.export._graph import ACTIVATIONS, Graph, Outputs, Value, tensor
from hornbeam.export._onnx_inputs import read_columns

AT_MOST, IS_MEMBER = 0, 6  # the operator's modes


def add_tree_model(model: Any, graph: Graph, X: str | None) -> Outputs:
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
        raise ValueError("ONNX export does not take a multi-output classifier.")
    if math.isnan(ensemble.scale):
        raise ValueError("An isolation forest of one row per tree scores every row alike.")
    width = (task.classes or task.outputs) if ensemble.base is None else len(ensemble.base)
    scores = by_class = _add_scores(graph, read_columns(graph, model, X), ensemble, width)
    if ensemble.link == "logistic":  # the score is the second class's, and its negative the first's
        by_class = graph.apply("Mul", scores, [-1.0, 1.0])
    scaled = graph.apply("Mul", by_class, float(ensemble.scale))
    predictions = graph.apply(ACTIVATIONS[ensemble.link], scaled)
    if is_outlier_detector(model):
        margins = graph.apply("Sub", -model.offset_, predictions)
        # The model rounds its scores, so that equal rows fall on the offset and not under it.
        is_outlier = graph.cast(graph.apply("Less", margins, -1e-12))
        label = graph.label(np.array([1, -1], np.int64), graph.two_classes(is_outlier))
        return {"label": label, "scores": Value(margins, 1)}
    if not is_classifier(model):
        return {"prediction": Value(predictions, width)}
    outputs = {
        "label": graph.label(model.classes_, by_class),
        "probabilities": Value(predictions, len(model.classes_)),
    }
    if hasattr(model, "decision_function"):  # a linear function of the scores
        matrix = getattr(model, "_from_scores", np.asarray)(np.eye(width)).reshape(width, -1)
        outputs["scores"] = Value(graph.apply("MatMul", scores, matrix), matrix.shape[1])
    return outputs


def _add_scores(graph: Graph, X: str, ensemble: TreeEnsemble, width: int) -> str:
    trees = len(ensemble.forest)
    add_sums = _add_leaf_sums if graph.ml_opset >= 5 else _add_leaf_sums_in_opset_3
    if ensemble.combine == "median":  # each tree has a target to itself
        by_tree = add_sums(graph, X, ensemble._replace(weights=None), trees)
        return _add_weighted_median(graph, by_tree, ensemble.weights)
    total = add_sums(graph, X, ensemble, width)
    if ensemble.base is not None:
        total = graph.apply("Add", total, ensemble.base)
    return graph.apply("Div", total, float(trees)) if ensemble.combine == "mean" else total


def _add_weighted_median(graph: Graph, values: str, weights: Any) -> str:
    rising, order = graph.apply_several("TopK", 2, values, [len(weights)], largest=0)
    so_far = graph.apply("CumSum", graph.apply("Gather", weights, order), 1)
    is_short = graph.apply("Less", so_far, weights.sum() / 2 * (1 - 1e-12))
    place = graph.apply("ReduceSum", graph.cast(is_short, np.int64), [1])
    return graph.apply("GatherElements", rising, place, axis=1)


def _add_leaf_sums(graph: Graph, X: str, ensemble: TreeEnsemble, targets: int) -> str:
    """Return rows by targets. Trees with fewer values than there are targets take turns."""
    parts = []
    splits = leaves = 0
    if categories := ensemble.forest.task.categories:  # onnx's own evaluator ends a set at a 0
        X = graph.apply("Add", X, np.sign(categories, dtype=np.float64))
    for index in range(len(ensemble.forest)):
        nodes = _core.Nodes(ensemble.forest, index)
        arrays, values = nodes.arrays(), ensemble.node_values(nodes, index)
        branches = _branches(arrays)
        for is_split, places, weights in _layers(arrays, values):
            layer, ends = _describe(nodes, arrays | branches, is_split, splits, leaves)
            layer |= {
                "leaf_weights": weights[ends],
                "leaf_targetids": (index * values.shape[1] + places[ends]) % targets,
                "tree_roots": [splits],
            }
            parts.append(layer)
            splits, leaves = splits + len(layer["nodes_splits"]), leaves + len(ends)

    dtypes = {"nodes_modes": np.uint8} | dict.fromkeys(
        ("nodes_splits", "leaf_weights", "membership_values"), np.float64
    )
    attributes = {
        name: tensor(values, dtypes[name]) if name in dtypes else values.astype(np.int64).tolist()
        for name, values in _joined(parts).items()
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


def _branches(arrays: dict[str, Any]) -> dict[str, Any]:
    """Each node's "true" and "false" child, and the nodes in preorder with the true one first.

    onnx's own evaluator reads the sets of categories in that "order", whatever the nodes' is.
    """
    # The listed categories go the other way from a missing value.
    is_turned = np.isnan(arrays["threshold"]) & (arrays["missing_go_to_left"] > 0)
    left, right = arrays["children_left"], arrays["children_right"]
    true, false = np.where(is_turned, right, left), np.where(is_turned, left, right)
    order, pending = [], [0] if is_turned.any() else []
    while pending:
        order.append(node := pending.pop())
        pending += [false[node], true[node]] if true[node] >= 0 else []
    return {"true": true, "false": false, "order": np.array(order or range(len(left)))}


def _describe(
    nodes: _core.Nodes, arrays: dict[str, Any], is_split: Any, first_split: int, first_leaf: int
) -> tuple[dict[str, Any], NDArray[np.intp]]:
    """One layer's part of the operator's attributes for splits, and its leaves."""
    is_leaf = ~is_split & np.append(True, is_split[arrays["parent"][1:]])
    splits, leaves = arrays["order"][is_split[arrays["order"]]], np.flatnonzero(is_leaf)
    numbers = np.zeros(len(nodes), int)
    numbers[splits] = first_split + np.arange(len(splits))
    numbers[leaves] = first_leaf + np.arange(len(leaves))
    if is_single := is_leaf[0]:  # it needs a split, whose branches lead to two copies of the leaf
        splits, leaves = np.zeros(1, int), np.zeros(2, int)
    true, false = (arrays[name][splits].clip(0) for name in ("true", "false"))
    thresholds, missing_left = arrays["threshold"][splits], arrays["missing_go_to_left"][splits] > 0
    tests_categories = np.isnan(thresholds)
    members: list[Any] = []
    for node in splits[tests_categories].tolist():
        members += [*(category + 1 for category in nodes.categories(node)), np.nan]
    return {
        "nodes_featureids": arrays["feature"][splits].clip(0),
        "nodes_modes": np.where(tests_categories, IS_MEMBER, AT_MOST),
        "nodes_splits": np.where(tests_categories, 0, thresholds),
        "nodes_missing_value_tracks_true": missing_left & ~tests_categories,
        "nodes_truenodeids": numbers[true],
        "nodes_trueleafs": is_leaf[true],
        "nodes_falsenodeids": numbers[false] + is_single,
        "nodes_falseleafs": is_leaf[false],
        "membership_values": members,
    }, leaves


def _add_leaf_sums_in_opset_3(graph: Graph, X: str, ensemble: TreeEnsemble, targets: int) -> str:
    """The older operator has no sets of categories, and rounds its sums to float32."""
    parts = []
    for index in range(len(ensemble.forest)):
        nodes = _core.Nodes(ensemble.forest, index)
        arrays, values = nodes.arrays(), ensemble.node_values(nodes, index)
        is_split = arrays["feature"] >= 0
        leaves, places = np.nonzero(
            ~is_split[:, np.newaxis] & ((values != 0) | (values.shape[1] == 1))
        )
        tree: dict[str, Any] = {
            "nodes_treeids": np.full(len(nodes), index),
            "nodes_nodeids": np.arange(len(nodes)),
            "nodes_modes": np.where(is_split, "BRANCH_LEQ", "LEAF"),
            "nodes_featureids": arrays["feature"].clip(0),
            "nodes_values_as_tensor": np.where(is_split, arrays["threshold"], 0),
            "nodes_truenodeids": arrays["children_left"].clip(0),
            "nodes_falsenodeids": arrays["children_right"].clip(0),
            "nodes_missing_value_tracks_true": arrays["missing_go_to_left"],
            "target_treeids": np.full(len(leaves), index),
            "target_nodeids": leaves,
            "target_ids": (index * values.shape[1] + places) % targets,
            "target_weights_as_tensor": values[leaves, places],
        }
        parts.append(tree)
    attributes = {
        name: tensor(values) if name.endswith("_as_tensor") else values.tolist()
        for name, values in _joined(parts).items()
    }
    return graph.cast(graph.apply("TreeEnsembleRegressor", X, n_targets=targets, **attributes))


def _joined(parts: list[dict[str, Any]]) -> dict[str, Any]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
