"""An ONNX graph, built node by node."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import compose, helper, numpy_helper

from hornbeam import _core

OPSETS = {"": 21, "ai.onnx.ml": 5}
IR_VERSION = 10
ML_OPERATORS = {"TreeEnsemble", "TreeEnsembleRegressor", "LabelEncoder"}
# The operator for each activation and link function.
ACTIVATIONS = {
    "identity": "Identity",
    "relu": "Relu",
    "logistic": "Sigmoid",
    "tanh": "Tanh",
    "exp": "Exp",
    "softmax": "Softmax",
}


class Value(NamedTuple):
    """A tensor that has a row for each row of X."""

    name: str
    columns: int | None  # None if it has one axis
    dtype: Any = np.float64


# What a model computes: "label", "probabilities", "scores" (its decision_function), "prediction",
# or a transformer's "features". All but the label have two axes.
Outputs = dict[str, Value]


def tensor(values: Any, dtype: Any = None, name: str | None = None) -> Any:
    return numpy_helper.from_array(np.asarray(values, dtype), name)


def element_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class Graph:
    def __init__(self, sample: Any = None, prefix: str = "hornbeam", ml_opset: int = 5) -> None:
        """`sample` has some rows of X, if the user gave any."""
        self.sample, self.prefix, self.ml_opset = sample, prefix, ml_opset
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._inputs: dict[str, Any] = {}
        self.computed: dict[str, str] = {}  # by name, the columns that come from other inputs

    def input(self, name: str, dtype: Any, columns: int) -> str:
        """Several parts of a model may ask for the same input."""
        if name in self.computed:
            return self.computed[name]
        self._inputs[name] = _describe(name, Value(name, columns, dtype))
        return name

    def apply(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return its output's name. Inputs are names, or constants' values."""
        return self.apply_several(operator, 1, *inputs, **attributes)[0]

    def apply_several(
        self, operator: str, count: int, *inputs: Any, **attributes: Any
    ) -> list[str]:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        outputs = [f"{self.prefix}/{operator}_{len(self.nodes)}_{i}" for i in range(count)]
        domain = "ai.onnx.ml" if operator in ML_OPERATORS else ""
        self.nodes.append(helper.make_node(operator, names, outputs, domain=domain, **attributes))
        return outputs

    def cast(self, name: str, dtype: Any = np.float64) -> str:
        return self.apply("Cast", name, to=element_type(dtype))

    def take(self, matrix: str, columns: Any) -> str:
        return self.apply("Gather", matrix, np.asarray(columns, np.int64), axis=1)

    def label(self, classes: NDArray[Any], scores: str) -> Value:
        """The class with the highest score."""
        if classes.dtype.kind not in "biufOU":
            raise ValueError(f"ONNX has no type for labels of dtype {classes.dtype}.")
        labels = classes.astype(object) if classes.dtype.kind == "U" else classes
        best = self.apply("ArgMax", scores, axis=1, keepdims=0)
        return Value(self.apply("Gather", labels, best), None, labels.dtype)

    def two_classes(self, second: str) -> str:
        """Both classes' probabilities, from the second's."""
        return self.apply("Concat", self.apply("Sub", 1.0, second), second, axis=1)

    def normalized(self, values: str, columns: int) -> str:
        """Each row divided by its sum. A row of zeros becomes uniform."""
        total = self.apply("ReduceSum", values, [1])
        is_zero = self.apply("LessOrEqual", total, 0.0)
        divisor = self.apply("Where", is_zero, 1.0, total)
        return self.apply("Where", is_zero, 1 / columns, self.apply("Div", values, divisor))

    def nan_unless_finite(self, X: str, values: str) -> str:
        """`values`, but NaN in each row where X has NaN or an infinity."""
        return self.apply("Add", values, self.apply("ReduceSum", self.apply("Mul", X, 0.0), [1]))

    def include(self, model: Any, inputs: list[str]) -> list[str]:
        """Add another model's nodes, which read `inputs`. Return the names of its outputs."""
        graph = compose.add_prefix_graph(model.graph, f"{self.prefix}/{len(self.nodes)}/")
        for source, value in zip(inputs, graph.input, strict=True):
            self.nodes.append(helper.make_node("Identity", [source], [value.name]))
        for node in graph.node:
            self.nodes.append(self._impute_doubles(node) if node.op_type == "Imputer" else node)
        self.constants += graph.initializer
        return [value.name for value in graph.output]

    def model(self, name: str, outputs: Outputs) -> Any:
        described = []
        for key, value in outputs.items():
            if key in self._inputs:
                raise ValueError(
                    f"Column {key!r} has the name of one of the graph's outputs. Rename it."
                )
            if key in ("scores", "prediction") and value.columns == 1:  # as in scikit-learn
                value = Value(self.apply("Squeeze", value.name, [1]), None)
            self.nodes.append(helper.make_node("Identity", [value.name], [key]))
            described.append(_describe(key, value))
        self.drop_unused(set(outputs))
        inputs = list(self._inputs.values())
        return helper.make_model(
            helper.make_graph(self.nodes, name, inputs, described, self.constants),
            opset_imports=[helper.make_opsetid(*item) for item in OPSETS.items()],
            ir_version=IR_VERSION,
            producer_name="hornbeam",
            producer_version=_core.version,
        )

    def drop_unused(self, needed: set[str]) -> None:
        kept = []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                kept.append(node)
                needed.update(node.input)
        self.nodes = kept[::-1]
        self.constants = [constant for constant in self.constants if constant.name in needed]

    def _impute_doubles(self, node: Any) -> Any:
        """ONNX Runtime has the Imputer operator only for float32."""
        attributes = {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}
        X, fill = node.input[0], attributes["imputed_value_floats"]
        marker = self.apply("CastLike", attributes["replaced_value_float"], X)
        is_missing = self.apply("Or", self.apply("IsNaN", X), self.apply("Equal", X, marker))
        return helper.make_node(
            "Where", [is_missing, self.apply("CastLike", fill, X), X], node.output
        )

    def _constant(self, values: Any) -> str:
        name = f"{self.prefix}/constant_{len(self.constants)}"
        self.constants.append(tensor(values, name=name))
        return name


def _describe(name: str, value: Value) -> Any:
    shape: list[Any] = ["rows"] if value.columns is None else ["rows", value.columns]
    return helper.make_tensor_value_info(name, element_type(value.dtype), shape)
