"""Each kind of hornbeam's models as part of an ONNX graph."""

from collections.abc import Callable
from functools import singledispatch
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from hornbeam import _core
from hornbeam._ensembles.base import EnsembleEstimator
from hornbeam._evaluation.encoder import MAX_STANDARDIZED, NumericEncoder
from hornbeam._linear.base import LinearModel
from hornbeam._neighbors.base import NeighborsEstimator
from hornbeam._networks.mlp import MLPClassifier, MLPRegressor
from hornbeam._reinforcement.agent import DQNAgent
from hornbeam._svm.machine import KernelMachine
from hornbeam._trees.base import TreeModel
from hornbeam.export._graph import ACTIVATIONS, Graph, Outputs, Value
from hornbeam.export._onnx_agent import add_agent
from hornbeam.export._onnx_inputs import read_columns
from hornbeam.export._onnx_kernels import add_kernel_machine, add_neighbors
from hornbeam.export._onnx_trees import add_tree_model

Converter = Callable[[Any, Graph, str | None], Outputs]


@singledispatch
def add_model(model: Any, graph: Graph, X: str | None) -> Outputs:
    """Add the model's nodes. They read the doubles `X`, or if that is None, the graph's inputs."""
    raise TypeError(
        "ONNX export takes hornbeam's trees, tree ensembles, linear models, MLPs, SVMs and "
        "nearest neighbours, alone or in scikit-learn's pipelines and wrappers, not "
        f"{type(model).__name__} of {type(model).__module__.partition('.')[0]}."
    )


def _numeric(convert: Callable[[Any, Graph, str], Outputs]) -> Converter:
    """For a model that refuses NaN and infinity. A graph cannot raise an error, so it gives NaN."""

    def add(model: Any, graph: Graph, X: str | None) -> Outputs:
        # A linear model's coefficients may have been assigned rather than fitted.
        count = model._dense_coef().shape[1] if isinstance(model, LinearModel) else None
        X = read_columns(graph, model, X, count)
        outputs = convert(model, graph, X)
        for key, value in outputs.items():
            if key not in ("label", "action"):
                outputs[key] = value._replace(name=graph.nan_unless_finite(X, value.name))
        return outputs

    return add


add_model.register(TreeModel | EnsembleEstimator, add_tree_model)
add_model.register(KernelMachine, _numeric(add_kernel_machine))
add_model.register(NeighborsEstimator, _numeric(add_neighbors))
add_model.register(DQNAgent, _numeric(add_agent))


@add_model.register(LinearModel)
@_numeric
def _add_linear(model: Any, graph: Graph, X: str) -> Outputs:
    coef = model._dense_coef()
    scores = Value(_affine(graph, X, coef.T, model.intercept_), len(coef))
    if not is_classifier(model):
        return {"prediction": scores}
    count, by_class = len(model.classes_), _by_class(graph, scores, len(model.classes_))
    outputs = {"label": graph.label(model.classes_, by_class), "scores": scores}
    if not hasattr(model, "predict_proba"):
        return outputs
    loss = vars(model).get("loss")  # of stochastic gradient descent
    if loss == "modified_huber":
        odds = graph.apply("Add", graph.apply("Clip", scores.name, -1.0, 1.0), 1.0)
        odds = graph.apply("Div", odds, 2.0)
        probabilities = graph.two_classes(odds) if count == 2 else graph.normalized(odds, count)
        return outputs | {"probabilities": Value(probabilities, count)}
    if count > 2 and (loss == "log_loss" or model._is_one_vs_rest):
        # The logarithm of each class's sigmoid, whose softmax rescales them to add up to 1.
        odds = graph.apply("Exp", graph.apply("Neg", graph.apply("Abs", by_class)))
        excess = graph.apply("Log", graph.apply("Add", odds, 1.0))
        by_class = graph.apply("Sub", graph.apply("Min", by_class, 0.0), excess)
    return outputs | {"probabilities": Value(graph.apply("Softmax", by_class), count)}


@add_model.register(MLPClassifier | MLPRegressor)
@_numeric
def _add_network(model: Any, graph: Graph, values: str) -> Outputs:
    layers = list(zip(model.coefs_, model.intercepts_, strict=True))
    if model._is_embedded():
        values = _embed(graph, model, values, *layers.pop(0))
    for layer, parameters in enumerate(layers):
        if layer > 0:
            values = _activate(graph, model._network.activation.name, values)
        values = _affine(graph, values, *parameters)
    width = len(model.intercepts_[-1])
    if not is_classifier(model):
        return {"prediction": Value(graph.apply(ACTIVATIONS[model.out_activation_], values), width)}
    if model.out_activation_ == "softmax" or width == 1:
        values = _by_class(graph, Value(values, width), width := len(model.classes_))
        probabilities = graph.apply("Softmax", values)
    elif model._multilabel:
        units = Value(graph.apply("Sigmoid", values), width)
        labels = graph.cast(graph.apply("Greater", units.name, 0.5), np.int64)
        return {"label": Value(labels, width, np.int64), "probabilities": units}
    else:
        values = probabilities = graph.normalized(graph.apply("Sigmoid", values), width)
    return {
        "label": graph.label(model.classes_, values),
        "probabilities": Value(probabilities, width),
    }


def _embed(graph: Graph, model: Any, X: str, units: Any, scales: Any) -> str:
    scaling, network = model._column_scaler.scaling, model._network
    X = graph.apply("Mul", graph.apply("Sub", X, scaling.centres), scaling.factors)
    if isinstance(network, _core.Network32):  # a narrow bin would magnify the difference
        X = graph.cast(graph.cast(X, np.float32))
    lows, highs, centres, factors = units
    X = graph.take(X, np.arange(model.n_features_in_).repeat(network.backbone_shape))
    clipped = graph.apply("Min", graph.apply("Max", X, lows), highs)
    return graph.apply("Mul", graph.apply("Sub", clipped, centres), factors * scales)


def _activate(graph: Graph, activation: str, X: str) -> str:
    """ONNX Runtime has the Selu and Mish operators only for float32."""
    if activation == "selu":
        below = graph.apply("Sub", graph.apply("Exp", graph.apply("Min", X, 0.0)), 1.0)
        above = graph.apply("Mul", graph.apply("Max", X, 0.0), 1.0507009873554805)
        return graph.apply("Add", above, graph.apply("Mul", below, 1.7580993408473766))
    if activation == "mish":
        odds = graph.apply("Exp", graph.apply("Min", X, 20.0))
        softplus = graph.apply("Log", graph.apply("Add", odds, 1.0))
        return graph.apply("Mul", X, graph.apply("Tanh", softplus))
    return graph.apply(ACTIVATIONS[activation], X)


@add_model.register(NumericEncoder)
def _add_encoder(model: Any, graph: Graph, X: str | None) -> Outputs:
    X = read_columns(graph, model, X)
    if "_sparse_scales" in vars(model):
        if model._sparse_centres is not None:
            X = graph.apply("Sub", X, model._sparse_centres)
        scaled = graph.apply("Div", X, model._sparse_scales)
        filled = graph.apply("Where", graph.apply("IsNaN", scaled), 0.0, scaled)
        return {"features": Value(filled, model.n_features_in_)}
    parts, numeric = [], np.flatnonzero(model._scales)
    if len(numeric):
        centred = graph.apply("Sub", graph.take(X, numeric), model._means[numeric])
        scaled = graph.apply("Div", centred, model._scales[numeric])
        filled = graph.apply("Where", graph.apply("IsNaN", scaled), 0.0, scaled)
        parts.append(graph.apply("Clip", filled, -MAX_STANDARDIZED, MAX_STANDARDIZED))
    if len(model._marked):
        columns, categories = model._marked.T
        values = graph.take(X, columns)
        matches = graph.apply("Equal", values, np.where(model._scales[columns], np.nan, categories))
        parts.append(graph.cast(graph.apply("Or", matches, graph.apply("IsNaN", values))))
    for column, effects in zip(model._target_encoded, model._effects, strict=True):
        codes = graph.cast(graph.take(X, column), np.int64)
        parts.append(graph.apply("Gather", effects.astype(np.float64), codes))
    width = len(numeric) + len(model._marked) + sum(part.shape[1] for part in model._effects)
    rounded = graph.cast(graph.apply("Concat", *parts, axis=1), np.float32)
    return {"features": Value(graph.cast(rounded), width)}


def _affine(graph: Graph, X: str, weights: Any, biases: Any) -> str:
    product = graph.apply("MatMul", X, np.asarray(weights, np.float64))
    return graph.apply("Add", product, np.asarray(biases, np.float64))


def _by_class(graph: Graph, scores: Value, classes: int) -> str:
    """A lone score is the second class's, against 0 for the first."""
    if scores.columns != 1:
        return scores.name
    return graph.apply("Mul", scores.name, [0.0, 1.0][:classes])
