"""scikit-learn's pipelines and wrappers around hornbeam's models, as parts of an ONNX graph.

skl2onnx converts scikit-learn's transformers.
"""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import sklearn
from onnx.shape_inference import InferenceError, infer_shapes
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import Pipeline

from hornbeam._auto.estimators import AutoModel
from hornbeam._base.estimator import Estimator
from hornbeam._base.sklearn_private import positive_label_of
from hornbeam._persistence.calibration import CalibratorScores, _reads_logits
from hornbeam.export._graph import OPSETS, Graph, Outputs, Value
from hornbeam.export._onnx_auto import add_automatic_model
from hornbeam.export._onnx_models import add_model


def convert(model: Any, sample: Any) -> Any:
    graph = Graph(sample)
    outputs = add_model(model, graph, None)
    if "probabilities" in outputs:
        outputs.pop("scores", None)
    return graph.model(type(model).__name__, outputs)


add_model.register(AutoModel, add_automatic_model)
add_model.register(FrozenEstimator, lambda model, *rest: add_model(model.estimator, *rest))
add_model.register(
    GridSearchCV | RandomizedSearchCV, lambda model, *rest: add_model(model.best_estimator_, *rest)
)


@add_model.register(Pipeline)
def _add_pipeline(model: Any, graph: Graph, X: str | None) -> Outputs:
    *transformers, last = (step for _, step in model.steps if step not in (None, "passthrough"))
    for step in transformers:
        if isinstance(step, Estimator):
            X = add_model(step, graph, X)["features"].name
        else:
            X = _add_transformer(step, graph, X)
    return add_model(last, graph, X)


def _add_transformer(step: Any, graph: Graph, X: str | None) -> str:
    inputs = _read_inputs(step, graph) if X is None else {"X": Value(X, step.n_features_in_)}
    dtype: type = np.float64
    try:
        converted = _convert_transformer(step, inputs, dtype)
    except (RuntimeError, InferenceError):  # some of skl2onnx's converters write only float32
        converted = _convert_transformer(step, inputs, dtype := np.float32)
    names = [
        name if kind is object else graph.cast(name, dtype) for name, _, kind in inputs.values()
    ]
    (features,) = graph.include(converted, names)
    return graph.cast(features)


def _convert_transformer(step: Any, inputs: dict[str, Value], dtype: type) -> Any:
    try:
        from skl2onnx import convert_sklearn
    except ImportError as error:
        raise ImportError(
            f'Exporting {type(step).__name__} needs skl2onnx (pip install "hornbeam[onnx]"), in a '
            f"release that supports scikit-learn {sklearn.__version__}: {error}"
        ) from error
    from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, StringTensorType

    numbers = DoubleTensorType if dtype is np.float64 else FloatTensorType
    types = [
        (name, (StringTensorType if value.dtype is object else numbers)([None, value.columns]))
        for name, value in inputs.items()
    ]
    converted = convert_sklearn(step, initial_types=types, target_opset=OPSETS[""])
    converted.graph.output[0].ClearField("type")  # which skl2onnx often declares wrongly
    return infer_shapes(converted, check_type=True, strict_mode=True)


def _read_inputs(step: Any, graph: Graph) -> dict[str, Value]:
    """scikit-learn does not record the types of its columns, so they come from the sample."""
    X, by_name = graph.sample, isinstance(step, ColumnTransformer)
    if X is None:
        if by_name or any(part.dtype.kind in "OU" for part in getattr(step, "categories_", ())):
            raise ValueError(
                f"to_onnx needs the types of {type(step).__name__}'s columns. Pass a few rows as X."
            )
        X = np.zeros((1, step.n_features_in_))
    if nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        is_number = [dtype.is_numeric() or dtype == nw.Boolean for dtype in frame.schema.values()]
        if by_name or not all(is_number):
            inputs = {}
            for column, holds_numbers in zip(frame.iter_columns(), is_number, strict=True):
                dtype = column[:1].to_numpy().dtype if holds_numbers else np.dtype(object)
                inputs[column.name] = _read_input(graph, str(column.name), dtype, 1)
            return inputs
        X = frame[:1].to_numpy()
    X = X if hasattr(X, "dtype") else np.asarray(X)
    return {"X": _read_input(graph, "X", X.dtype, X.shape[1])}


def _read_input(graph: Graph, name: str, dtype: Any, columns: int) -> Value:
    if dtype.kind in "OU":
        return Value(graph.input(name, object, columns), columns, object)
    return Value(graph.input(name, dtype, columns), columns, dtype)


@add_model.register(FixedThresholdClassifier | TunedThresholdClassifierCV)
def _add_threshold(model: Any, graph: Graph, X: str | None) -> Outputs:
    outputs = add_model(getattr(model, "estimator_", model.estimator), graph, X)
    classes, positive = model.classes_, positive_label_of(model)
    place = 1 if positive is None else classes.tolist().index(positive)
    by_probability = "probabilities" in outputs and model.response_method != "decision_function"
    if by_probability:
        score = graph.take(outputs["probabilities"].name, [place])
    else:
        score = graph.apply("Mul", outputs["scores"].name, 1.0 if place else -1.0)
    threshold = vars(model).get("best_threshold_", vars(model).get("threshold"))
    threshold = 0.5 * by_probability if threshold == "auto" else float(threshold)
    is_positive = graph.cast(graph.apply("GreaterOrEqual", score, threshold))
    return outputs | {
        "label": graph.label(classes[[1 - place, place]], graph.two_classes(is_positive))
    }


@add_model.register(CalibratedClassifierCV)
def _add_calibrated(model: Any, graph: Graph, X: str | None) -> Outputs:
    members, classes = model.calibrated_classifiers_, model.classes_
    total = graph.apply("Sum", *(_add_calibrated_member(member, graph, X) for member in members))
    mean = graph.apply("Div", total, float(len(members)))
    return {"label": graph.label(classes, mean), "probabilities": Value(mean, len(classes))}


def _add_calibrated_member(member: Any, graph: Graph, X: str | None) -> str:
    scores, count = _calibrator_scores(member, graph, X), len(member.classes)
    if member.method == "temperature":
        return graph.apply(
            "Softmax", graph.apply("Mul", scores, float(member.calibrators[0].beta_))
        )
    calibrate = _add_sigmoid if member.method == "sigmoid" else _add_isotonic
    parts = [
        calibrate(calibrator, graph, graph.take(scores, [j]))
        for j, calibrator in enumerate(member.calibrators)
    ]
    if count == 2:
        return graph.two_classes(parts[0])
    # A fold may have lacked a class.
    places = np.searchsorted(member.classes, member.estimator.classes_)[: len(parts)]
    by_class = graph.apply("MatMul", graph.apply("Concat", *parts, axis=1), np.eye(count)[places])
    return graph.normalized(by_class, count)


def _calibrator_scores(member: Any, graph: Graph, X: str | None) -> str:
    """What the calibrators were fitted on, which depends on scikit-learn's release."""
    reader = member.estimator
    if not isinstance(reader, CalibratorScores):
        reader = CalibratorScores(reader, member.method, _reads_logits(sklearn.__version__))
    outputs, by_temperature = add_model(reader.estimator, graph, X), member.method == "temperature"
    if "probabilities" not in outputs or ("scores" in outputs and not reader.reads_logits):
        scores, columns, _ = outputs["scores"]
        return (
            graph.apply("Mul", scores, [-1.0, 1.0]) if by_temperature and columns == 1 else scores
        )
    scores, columns, _ = outputs["probabilities"]
    if reader.reads_logits and member.method != "isotonic":
        epsilon = np.finfo(np.float64).eps
        scores = graph.apply("Clip", scores, epsilon, 1 - epsilon)
        if not by_temperature:
            scores = graph.apply("Div", scores, graph.apply("Sub", 1.0, scores))
        scores = graph.apply("Log", scores)
    elif by_temperature:
        scores = graph.apply("Log", graph.apply("Add", scores, 1e-12))
    return graph.take(scores, [1]) if columns == 2 and not by_temperature else scores


def _add_sigmoid(calibrator: Any, graph: Graph, scores: str) -> str:
    slope = graph.apply("Mul", scores, -float(calibrator.a_))
    return graph.apply("Sigmoid", graph.apply("Sub", slope, float(calibrator.b_)))


def _add_isotonic(calibrator: Any, graph: Graph, scores: str) -> str:
    """Linear interpolation between the knots, and constant beyond them."""
    x, y = np.array([calibrator.X_thresholds_, calibrator.y_thresholds_], np.float64)
    scores = graph.apply("Clip", scores, x[0], x[-1])
    is_past = graph.cast(graph.apply("GreaterOrEqual", scores, x), np.int64)
    knot = graph.apply("Sub", graph.apply("ReduceSum", is_past, [1]), 1)
    gradients = np.append(np.diff(y) / np.diff(x), 0)
    start, height, gradient = (graph.apply("Gather", part, knot) for part in (x, y, gradients))
    return graph.apply(
        "Add", height, graph.apply("Mul", gradient, graph.apply("Sub", scores, start))
    )
