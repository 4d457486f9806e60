"""Each kind of model as an ONNX graph."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto
from sklearn.base import is_classifier

from hornbeam import _core
from hornbeam._data.targets import Floats
from hornbeam._ensembles.adaboost import AdaBoostClassifier, AdaBoostRegressor
from hornbeam._ensembles.base import Ensemble
from hornbeam._ensembles.committees import confidence
from hornbeam._ensembles.majority import VOTES, MajorityBoostClassifier
from hornbeam._linear.base import LinearModel
from hornbeam._linear.logistic import LogisticRegression
from hornbeam._networks.mlp import MLPClassifier, MLPRegressor
from hornbeam._trees.base import TreeModel
from hornbeam._trees.isolation import IsolationForest
from hornbeam.export._graph import Graph
from hornbeam.export._onnx_trees import leaf_values, read_columns

OPERATORS = {
    "identity": "Identity",
    "relu": "Relu",
    "logistic": "Sigmoid",
    "tanh": "Tanh",
    "exp": "Exp",
    "softmax": "Softmax",
}


def convert(model: Any) -> Any:
    graph = Graph()
    if isinstance(model, TreeModel | Ensemble):
        _add_trees(graph, model)
    elif isinstance(model, LinearModel):
        _add_linear(graph, model)
    elif isinstance(model, MLPClassifier | MLPRegressor):
        _add_network(graph, model)
    else:
        raise TypeError(
            f"to_onnx takes hornbeam's trees, tree ensembles, linear models and MLPs, not "
            f"{type(model).__name__}."
        )
    return graph.model(type(model).__name__)


def _add_trees(graph: Graph, model: Any) -> None:
    forest = vars(model).get("_forest")
    if forest is None:
        raise ValueError(
            f"ONNX takes an ensemble only of hornbeam's trees, not of {model.estimator_!r}."
        )
    if forest.task.multiway:
        raise ValueError(
            "ONNX cannot send a row down several branches, as ID3Classifier and C45Classifier do."
        )
    if forest.task.classes and forest.task.outputs > 1:
        raise ValueError("to_onnx does not take a multi-output classifier.")
    values = leaf_values(graph, read_columns(graph, model), forest, _leaf_rule(model))
    if isinstance(model, AdaBoostRegressor):
        return graph.output("prediction", _weighted_median(graph, values, model._votes()))
    total = graph.apply("ReduceSum", values, [1], keepdims=0)
    if isinstance(model, AdaBoostClassifier):
        factor = model._log_odds(np.ones(1), float(model._votes().sum()))
        return graph.output_classes(
            model.classes_, total, graph.apply("Softmax", graph.apply("Mul", total, factor))
        )
    if isinstance(model, IsolationForest):
        return _add_anomaly_scores(graph, model, total)
    weight = (
        VOTES[: len(forest)].sum()
        if isinstance(model, MajorityBoostClassifier)
        else float(len(forest))
    )
    mean = graph.apply("Div", total, weight)
    if is_classifier(model):
        return graph.output_classes(model.classes_, mean, mean)
    return graph.output_numbers("prediction", mean, forest.task.outputs)


def _leaf_rule(model: Any) -> Callable[[int, Floats], Floats]:
    def vote(shares: Floats) -> NDArray[np.bool_]:
        return np.asarray(shares.argmax(axis=1)[:, np.newaxis] == np.arange(shares.shape[1]))

    if isinstance(model, AdaBoostClassifier):
        rule = confidence if model._is_real else vote
        return lambda tree, shares: model.estimator_weights_[tree] * rule(shares)
    if isinstance(model, MajorityBoostClassifier):
        return lambda tree, shares: VOTES[tree] * vote(shares)
    if getattr(model, "voting", None) == "hard":
        return lambda tree, shares: vote(shares).astype(np.float64)
    return lambda tree, values: values


def _weighted_median(graph: Graph, values: str, votes: Floats) -> str:
    rising, order = graph.apply_several(
        "TopK", 2, graph.apply("Squeeze", values, [2]), [len(votes)], largest=0
    )
    so_far = graph.apply("CumSum", graph.apply("Gather", votes, order), 1)
    is_short = graph.apply("Less", so_far, votes.sum() / 2 * (1 - 1e-12))
    place = graph.apply("ReduceSum", graph.apply("Cast", is_short, to=TensorProto.INT64), [1])
    return graph.apply("Squeeze", graph.apply("GatherElements", rising, place, axis=1), [1])


def _add_anomaly_scores(graph: Graph, model: IsolationForest, lengths: str) -> None:
    usual = len(model._forest) * _core.expected_path_length(model.max_samples_)
    if usual == 0:
        raise ValueError("An isolation forest of one row per tree scores every row alike.")
    relative = graph.apply("Div", graph.apply("Squeeze", lengths, [1]), -usual)
    scores = graph.apply("Neg", graph.apply("Pow", 2.0, relative))
    # The model rounds its scores, so that equal rows fall on the offset and not under it.
    is_outlier = graph.apply("Less", scores, model.offset_ - 1e-12)
    graph.output("label", graph.apply("Where", is_outlier, -1, 1), np.int64)
    graph.output("scores", graph.apply("Sub", scores, model.offset_))


def _read_numbers(graph: Graph, model: Any, columns: int) -> str:
    dtype = np.result_type(*vars(model).get("_input_dtypes", ["float64"]))
    return graph.as_doubles(graph.input("X", dtype, columns))


def _affine(graph: Graph, X: str, weights: Any, biases: Any) -> str:
    return graph.apply(
        "Add",
        graph.apply("MatMul", X, np.asarray(weights, np.float64)),
        np.asarray(biases, np.float64),
    )


def _add_linear(graph: Graph, model: Any) -> None:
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


def _add_network(graph: Graph, model: Any) -> None:
    values = _read_numbers(graph, model, model.n_features_in_)
    for layer, parameters in enumerate(zip(model.coefs_, model.intercepts_, strict=True)):
        if layer > 0:
            values = graph.apply(OPERATORS[model._network.activation.name], values)
        values = _affine(graph, values, *parameters)
    width = len(model.intercepts_[-1])
    if not is_classifier(model):
        return graph.output_numbers(
            "prediction", graph.apply(OPERATORS[model.out_activation_], values), width
        )
    if model.out_activation_ == "softmax" or width == 1:
        return _add_classes(graph, model.classes_, values, width, True)
    units = graph.apply("Sigmoid", values)
    if not model._multilabel:
        shares = graph.apply("Div", units, graph.apply("ReduceSum", units, [1]))
        return graph.output_classes(model.classes_, shares, shares)
    labels = graph.apply("Cast", graph.apply("Greater", units, 0.5), to=TensorProto.INT64)
    graph.output("label", labels, np.int64, width)
    return graph.output("probabilities", units, columns=width)
