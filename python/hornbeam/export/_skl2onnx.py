"""Converters with which skl2onnx exports hornbeam's models, in its own types and conventions."""

from typing import Any

import numpy as np
from onnx import helper, numpy_helper
from skl2onnx import update_registered_converter
from skl2onnx.common.data_types import (
    DoubleTensorType,
    FloatTensorType,
    Int64TensorType,
    StringTensorType,
)
from sklearn.base import ClassifierMixin

from hornbeam.export._graph import Graph, Outputs
from hornbeam.export._onnx_models import add_model

# The oldest versions that have the operators in the form that our graphs use. skl2onnx writes no
# later "ai.onnx.ml".
OPSETS = {"": 13, "ai.onnx.ml": 3}
CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "output_class_labels": [True, False],
    "nocl": [True, False],
    "raw_scores": [True, False],
}


def register(cls: type) -> None:
    options = CLASSIFIER_OPTIONS if issubclass(cls, ClassifierMixin) else None
    update_registered_converter(
        cls, f"Hornbeam{cls.__name__}", _set_types, _convert, options=options
    )


def _build(operator: Any) -> tuple[Graph, Outputs]:
    """Built once, as its outputs' shapes are asked for before its nodes."""
    if "hornbeam_graph" not in vars(operator):
        graph = Graph(prefix=operator.onnx_name, ml_opset=OPSETS["ai.onnx.ml"])
        X = graph.apply("Concat", *(graph.cast(part.full_name) for part in operator.inputs), axis=1)
        operator.hornbeam_graph = graph, add_model(operator.raw_operator, graph, X)
    return operator.hornbeam_graph  # type: ignore[no-any-return]


def _set_types(operator: Any) -> None:
    model, outputs = operator.raw_operator, _build(operator)[1]
    rows = operator.inputs[0].get_first_dimension()
    if "label" in outputs:
        has_strings = np.dtype(outputs["label"].dtype).kind == "O"
        operator.outputs[0].type = (StringTensorType if has_strings else Int64TensorType)([rows])
    numbers = DoubleTensorType if _are_doubles(operator) else FloatTensorType
    columns = len(model.classes_) if hasattr(model, "classes_") else [*outputs.values()][-1].columns
    if vars(model).get("decision_function_shape") == "ovo":
        columns = None  # its scores go by pair, and its probabilities by class
    operator.outputs[-1].type = numbers([rows, columns])


def _convert(scope: Any, operator: Any, container: Any) -> None:
    model, (graph, outputs) = operator.raw_operator, _build(operator)
    values = [*outputs.values()][-1].name
    if isinstance(model, ClassifierMixin):
        wants_scores = container.get_options(model, {"raw_scores": False})["raw_scores"]
        keys = ("scores", "probabilities") if wants_scores else ("probabilities", "scores")
        values, columns, _ = next(outputs[key] for key in keys if key in outputs)
        values = graph.apply("Mul", values, [-1.0, 1.0]) if columns == 1 else values
    results = [graph.cast(values, np.float64 if _are_doubles(operator) else np.float32)]
    if label := outputs.get("label"):
        is_number = np.dtype(label.dtype).kind != "O"
        results.insert(0, graph.cast(label.name, np.int64) if is_number else label.name)
    for result, output in zip(results, operator.outputs, strict=True):
        graph.nodes.append(helper.make_node("Identity", [result], [output.full_name]))
    graph.drop_unused({output.full_name for output in operator.outputs})
    for constant in graph.constants:
        array = numpy_helper.to_array(constant)
        container.add_initializer(constant.name, constant.data_type, array.shape, array.ravel())
    for node in graph.nodes:
        attributes = {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}
        names = list(node.input), list(node.output)
        version = OPSETS[node.domain]
        container.add_node(node.op_type, *names, node.domain, version, node.output[0], **attributes)


def _are_doubles(operator: Any) -> bool:
    return isinstance(operator.inputs[0].type, DoubleTensorType)
