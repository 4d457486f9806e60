"""Support vector machines and nearest neighbours, which compare a row with stored rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_classifier

from hornbeam._data.targets import Floats
from hornbeam._svm.probability import MIN_PROBABILITY
from hornbeam.export._graph import Graph, Outputs, Value


def add_kernel_machine(model: Any, graph: Graph, X: str) -> Outputs:
    if model._kernel[0] == "precomputed":
        raise ValueError("ONNX cannot compute a precomputed or callable kernel.")
    values = _pair_values(model, graph, X)
    if not is_classifier(model):
        return {"prediction": Value(values, 1)}
    count = len(model.classes_)
    # Pairs by classes: 1 for each pair's first class, and for its second.
    first, second = (np.eye(count)[places] for places in np.triu_indices(count, 1))
    if count == 2:
        label = graph.label(model.classes_, graph.apply("Mul", values, [0.0, 1.0]))
        outputs = {"label": label, "scores": Value(values, 1)}
    else:
        wins = graph.cast(graph.apply("Greater", values, 0.0))
        votes = graph.apply("Add", graph.apply("MatMul", wins, first - second), second.sum(axis=0))
        sums = graph.apply("MatMul", values, first - second)
        divisors = graph.apply("Mul", graph.apply("Add", graph.apply("Abs", sums), 1.0), 3.0)
        nudged = graph.apply("Add", votes, graph.apply("Div", sums, divisors))
        by_pair = model.decision_function_shape == "ovo"
        outputs = {
            "label": graph.label(model.classes_, nudged if model.break_ties else votes),
            "scores": Value(values, len(first)) if by_pair else Value(nudged, count),
        }
    if hasattr(model, "predict_proba") and model._fitted_sigmoids().size:
        outputs["probabilities"] = Value(_coupled(model, graph, values, first, second), count)
    return outputs


def add_neighbors(model: Any, graph: Graph, X: str) -> Outputs:
    power = vars(model).get("_power", np.inf)
    if power == np.inf or model.effective_metric_ == "cosine" or callable(model.weights):
        raise ValueError(
            "ONNX export of nearest neighbours needs a Minkowski metric with a finite p, and "
            'weights that are "uniform" or "distance".'
        )
    if vars(model).get("outputs_2d_"):
        raise ValueError("ONNX export takes a nearest-neighbours classifier of only one output.")
    rows = _dense(model._rows)
    if power == 2:
        ranked = _squared_distances(graph, X, rows)
    else:
        ranked = _summed_powers(graph, X, rows, power)
    indices = graph.apply_several("TopK", 2, ranked, [model.n_neighbors], largest=0)[1]
    if is_classifier(model):
        labels = graph.apply("Gather", model._labels.T.astype(np.int64), indices)
        width = len(model.classes_)
        targets = graph.cast(graph.apply("Equal", labels, np.arange(width, dtype=np.int64)))
    else:
        by_output = model._targets.reshape(len(rows), -1)
        targets, width = graph.apply("Gather", by_output, indices), by_output.shape[1]
    total: Any = float(model.n_neighbors)
    if model.weights == "distance":
        # Measured again, without the rounding that would hide a distance of 0.
        sums = _summed_powers(graph, X, graph.apply("Gather", rows, indices), power)
        distances = graph.apply("Pow", sums, 1 / power)
        nearest = graph.take(distances, [0])
        is_farther = graph.apply("Greater", distances, nearest)
        divisors = graph.apply("Where", is_farther, distances, 1.0)
        weights = graph.apply("Where", is_farther, graph.apply("Div", nearest, divisors), 1.0)
        targets = graph.apply("Mul", targets, graph.apply("Unsqueeze", weights, [2]))
        total = graph.apply("ReduceSum", weights, [1])
    means = Value(
        graph.apply("Div", graph.apply("ReduceSum", targets, [1], keepdims=0), total), width
    )
    if not is_classifier(model):
        return {"prediction": means}
    return {"label": graph.label(model.classes_, means.name), "probabilities": means}


def _pair_values(model: Any, graph: Graph, X: str) -> str:
    if "_coef" in vars(model):
        return graph.apply("Add", graph.apply("MatMul", X, model._coef.T), model.intercept_)
    vectors, coefficients = _dense(model.support_vectors_), _dense(model.dual_coef_)
    sizes, parts = model._class_sizes(), []
    for start, size in zip(np.cumsum(sizes) - sizes, sizes, strict=True):
        members = slice(start, start + size)
        if size:
            kernel = _kernel_values(model, graph, X, vectors[members])
            parts.append(graph.apply("MatMul", kernel, coefficients[:, members].T))
        else:
            parts.append(graph.apply("MatMul", X, np.zeros((model.n_features_in_, len(sizes) - 1))))
    # Each class has a column against each other class.
    by_class, (first, second) = (
        graph.apply("Concat", *parts, axis=1),
        np.triu_indices(len(sizes), 1),
    )
    halves = (
        graph.take(by_class, owner * (len(sizes) - 1) + other)
        for owner, other in ((first, second - 1), (second, first))
    )
    return graph.apply("Add", graph.apply("Add", *halves), model.intercept_)


def _kernel_values(model: Any, graph: Graph, X: str, vectors: Floats) -> str:
    kind, gamma, coef0, degree = model._kernel
    if kind == "rbf":
        distances = _squared_distances(graph, X, vectors)
        return graph.apply("Exp", graph.apply("Mul", distances, -float(gamma)))
    products = graph.apply("Add", graph.apply("MatMul", X, gamma * vectors.T), float(coef0))
    if kind == "poly":
        return graph.apply("Pow", products, float(degree))
    return graph.apply("Tanh", products)


def _coupled(model: Any, graph: Graph, values: str, first: Floats, second: Floats) -> str:
    """The graph of `_svm.probability.couple`. ONNX has no solver, so it eliminates by hand."""
    (slopes, intercepts), count = model._fitted_sigmoids(), first.shape[1]
    scores = graph.apply("Mul", values, slopes * (1 if count == 2 else -1))
    wins = graph.apply("Sigmoid", graph.apply("Sub", scores, intercepts))
    wins = graph.apply("Clip", wins, MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    losses = graph.apply("Sub", 1.0, wins)
    if count == 2:
        return graph.apply("Concat", wins, losses, axis=1)

    # Q is the sum over the pairs of the outer product of this vector with itself.
    # It is built in both layouts, as older runtimes cannot multiply by a transpose in float64.
    def vectors(axis: int, layout: Callable[[Floats], Floats]) -> str:
        halves = (
            graph.apply("Mul", graph.apply("Unsqueeze", part, [axis]), layout(classes))
            for part, classes in ((losses, first), (wins, -second))
        )
        return graph.apply("Add", *halves)

    # A further column of zeros becomes the right-hand side, once 1 is added to everything.
    padded = vectors(2, lambda classes: classes @ np.eye(count, count + 1))
    system = graph.apply("Add", graph.apply("MatMul", vectors(1, np.transpose), padded), 1.0)
    for j, unit in enumerate(np.eye(count)):
        row = graph.take(system, [j])
        row = graph.apply("Div", row, graph.apply("Gather", row, [j], axis=2))
        factors = graph.apply("Sub", graph.apply("Gather", system, [j], axis=2), unit[:, None])
        system = graph.apply("Sub", system, graph.apply("Mul", factors, row))
    solution = graph.apply("Gather", system, count, axis=2)
    return graph.normalized(graph.apply("Max", solution, np.finfo(float).tiny), count)


def _squared_distances(graph: Graph, X: str, rows: Floats) -> str:
    """By one matrix product, about a centre that keeps an offset from rounding the result."""
    centre = np.quantile(rows, 0.5, axis=0, method="lower")
    X, rows = graph.apply("Sub", X, centre), rows - centre
    norms = graph.apply("ReduceSum", graph.apply("Mul", X, X), [1])
    rest = graph.apply("Add", graph.apply("MatMul", X, -2 * rows.T), np.square(rows).sum(axis=1))
    return graph.apply("Add", norms, rest)


def _summed_powers(graph: Graph, X: str, rows: Any, power: float) -> str:
    """`rows` are the same for all of X, or have a first axis that goes with its rows."""
    differences = graph.apply("Abs", graph.apply("Sub", graph.apply("Unsqueeze", X, [1]), rows))
    return graph.apply("ReduceSum", graph.apply("Pow", differences, power), [2], keepdims=0)


def _dense(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if issparse(matrix) else matrix, np.float64)
