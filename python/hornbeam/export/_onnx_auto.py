"""An automatic model's members, their calibration and their weights, as an ONNX graph."""

from functools import cache
from typing import Any

import numpy as np

from hornbeam._auto.calendar import calendar_names, cycles
from hornbeam._auto.objective import MAX_MARGIN, MIN_RATIO, Classification, Task, pair_factor
from hornbeam._ensembles.one_class import OneClass
from hornbeam.export._graph import Graph, Outputs, Value
from hornbeam.export._onnx_inputs import input_names, read_columns
from hornbeam.export._onnx_models import add_model


def add_automatic_model(model: Any, graph: Graph, X: str | None) -> Outputs:
    task: Task = model._task()
    first_column = graph.take(read_columns(graph, model, X), [0])
    zeros = graph.apply("Mul", graph.cast(graph.apply("IsNaN", first_column)), [0.0] * task.outputs)
    graph.computed = _add_calendar(model, graph) if model._calendar else {}

    @cache
    def encoded(encoder: Any) -> str | None:
        return X if encoder is None else add_model(encoder, graph, X)["features"].name

    def add_prediction(task: Task, encoder: Any, learner: Any) -> str:
        if not isinstance(task, Classification):
            predicted = add_model(learner, graph, encoded(encoder))["prediction"].name
            return graph.apply("Clip", predicted, task.low, task.high)
        if isinstance(learner, OneClass):
            known = graph.apply("Add", graph.take(zeros, [0]), 1.0)
        else:
            known = _probabilities(graph, add_model(learner, graph, encoded(encoder)), learner)
        ratios = graph.apply("MatMul", known, np.diag(1 / task.prior)[learner.classes_])
        return graph.apply("Log", graph.apply("Add", ratios, MIN_RATIO))

    terms = []
    for member, models in enumerate(model._members):
        weight, power = model._weights[member], model._powers[member]
        predictions = (add_prediction(model._member_task(member), *pair) for pair in models)
        total = graph.apply("Sum", zeros, *predictions)
        mean = graph.apply("Div", total, float(len(models) or 1))
        terms.append(graph.apply("Mul", _calibrate(graph, task, mean, power), weight))
    graph.computed = {}
    blend = graph.apply("Sum", *terms)
    if not isinstance(task, Classification):
        scaled = graph.apply("Mul", blend, model._scale)
        return {"prediction": Value(graph.apply("Add", scaled, model._mean), 1)}
    log_ratios = graph.apply("Log", graph.apply("Div", blend, task.prior))
    sure = graph.apply("Mul", _calibrate(graph, task, log_ratios, model._power), 1 - task.doubt)
    probabilities = graph.apply("Add", sure, task.doubt * task.prior)
    return {
        "label": graph.label(model.classes_, probabilities),
        "probabilities": Value(probabilities, task.outputs),
    }


def _add_calendar(model: Any, graph: Graph) -> dict[str, str]:
    """The columns of `with_calendar`, by the names under which the members ask for them."""
    count, features = model.n_features_in_, model._calendar
    names = input_names(model, count + len(features))
    added = names[count:] or calendar_names(names, features)
    columns = {}
    for name, (j, key, *changes) in zip(added, features, strict=True):
        cycle, seconds = cycles()[key], graph.input(names[j], np.float64, 1)
        is_missing = graph.apply("IsNaN", seconds)
        if changes:
            times, shifts = np.array(changes, np.float64).T
            have_passed = graph.cast(graph.apply("GreaterOrEqual", seconds, times))
            ahead = graph.apply("MatMul", have_passed, shifts[:, np.newaxis])
            seconds = graph.apply("Add", seconds, ahead)
        steps = graph.apply(
            "Div", graph.apply("Where", is_missing, 0.0, seconds), float(cycle.step)
        )
        whole = graph.cast(graph.apply("Floor", steps), np.int64)
        values = graph.apply("Gather", cycle.values, graph.apply("Mod", whole, len(cycle.values)))
        columns[name] = graph.apply("Where", is_missing, np.nan, graph.cast(values))
    return columns


def _calibrate(graph: Graph, task: Task, predictions: str, power: float) -> str:
    if not isinstance(task, Classification):
        return predictions
    scores = graph.apply("Add", graph.apply("Mul", predictions, power), np.log(task.prior))
    return graph.apply("Softmax", scores)


def _probabilities(graph: Graph, outputs: Outputs, learner: Any) -> str:
    if "probabilities" in outputs:
        return outputs["probabilities"].name
    classes = len(learner.classes_)
    first, second = (np.eye(classes)[side] for side in np.triu_indices(classes, 1))
    margins = graph.apply("Clip", outputs["scores"].name, -MAX_MARGIN, MAX_MARGIN)
    odds = graph.apply("Exp", graph.apply("Mul", margins, pair_factor(classes)))
    sides = (
        graph.apply("MatMul", odds, first),
        graph.apply("MatMul", graph.apply("Div", 1.0, odds), second),
    )
    against = graph.apply("Add", graph.apply("Add", *sides), 1.0)
    return graph.normalized(graph.apply("Div", 1.0, against), classes)
