"""Each kind of model as an ONNX graph."""

from functools import singledispatch
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto
from sklearn.base import is_classifier

from hornbeam._ensembles.base import EnsembleEstimator
from hornbeam._linear.base import LinearModel
from hornbeam._linear.logistic import LogisticRegression
from hornbeam._networks.mlp import MLPClassifier, MLPRegressor
from hornbeam._trees.base import TreeModel
from hornbeam.export._graph import ACTIVATIONS, Graph
from hornbeam.export._onnx_trees import add_tree_model


def convert(model: Any) -> Any:
    graph = Graph()
    add_model(model, graph)
    return graph.model(type(model).__name__)


@singledispatch
def add_model(model: Any, graph: Graph) -> None:
    """Add the model's inputs, nodes and outputs. Each family registers its way of doing so."""
    raise TypeError(
        f"to_onnx takes hornbeam's trees, tree ensembles, linear models and MLPs, not "
        f"{type(model).__name__}."
    )


add_model.register(TreeModel | EnsembleEstimator, add_tree_model)


def _read_numbers(graph: Graph, model: Any, columns: int) -> str:
    dtype = np.result_type(*vars(model).get("_input_dtypes", ["float64"]))
    return graph.as_doubles(graph.input("X", dtype, columns))


def _affine(graph: Graph, X: str, weights: Any, biases: Any) -> str:
    return graph.apply(
        "Add",
        graph.apply("MatMul", X, np.asarray(weights, np.float64)),
        np.asarray(biases, np.float64),
    )


@add_model.register(LinearModel)
def _add_linear(model: Any, graph: Graph) -> None:
    coef = model._dense_coef()
    scores = _affine(graph, _read_numbers(graph, model, coef.shape[1]), coef.T, model.intercept_)
    if not is_classifier(model):
        return graph.output_numbers("prediction", scores, len(coef))
    if isinstance(model, LogisticRegression) and model._is_one_vs_rest:
        # The logarithm of each class's sigmoid, whose softmax rescales them to add up to 1.
        odds = graph.apply("Exp", graph.apply("Neg", graph.apply("Abs", scores)))
        excess = graph.apply("Log", graph.apply("Add", odds, 1.0))
        scores = graph.apply("Sub", graph.apply("Min", scores, 0.0), excess)
    return _add_classes(
        graph, model.classes_, scores, len(coef), isinstance(model, LogisticRegression)
    )


def _add_classes(
    graph: Graph, classes: NDArray[Any], scores: str, width: int, has_probabilities: bool
) -> None:
    by_class = scores
    if width == 1:  # a lone score is the second class's, against 0 for the first
        by_class = graph.apply("Mul", scores, [0.0, 1.0][: len(classes)])
    if has_probabilities:
        return graph.output_classes(classes, by_class, graph.apply("Softmax", by_class))
    graph.output_label(classes, by_class)
    return graph.output_numbers("scores", scores, width)


@add_model.register(MLPClassifier | MLPRegressor)
def _add_network(model: Any, graph: Graph) -> None:
    values = _read_numbers(graph, model, model.n_features_in_)
    for layer, parameters in enumerate(zip(model.coefs_, model.intercepts_, strict=True)):
        if layer > 0:
            values = graph.apply(ACTIVATIONS[model._network.activation.name], values)
        values = _affine(graph, values, *parameters)
    width = len(model.intercepts_[-1])
    if not is_classifier(model):
        return graph.output_numbers(
            "prediction", graph.apply(ACTIVATIONS[model.out_activation_], values), width
        )
    if model.out_activation_ == "softmax" or width == 1:
        return _add_classes(graph, model.classes_, values, width, True)
    units = graph.apply("Sigmoid", values)
    if not model._multilabel:
        probabilities = graph.apply("Div", units, graph.apply("ReduceSum", units, [1]))
        return graph.output_classes(model.classes_, probabilities, probabilities)
    labels = graph.apply("Cast", graph.apply("Greater", units, 0.5), to=TensorProto.INT64)
    graph.output("label", labels, np.int64, width)
    return graph.output("probabilities", units, columns=width)
