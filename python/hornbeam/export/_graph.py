"""An ONNX graph, built node by node."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from hornbeam import _core

OPSETS = {"": 21, "ai.onnx.ml": 5}
IR_VERSION = 10
ML_OPERATORS = {"TreeEnsemble", "LabelEncoder"}
# The operator for each activation and link function.
ACTIVATIONS = {
    "identity": "Identity",
    "relu": "Relu",
    "logistic": "Sigmoid",
    "tanh": "Tanh",
    "exp": "Exp",
    "softmax": "Softmax",
}


def tensor(values: Any, dtype: Any = None, name: str | None = None) -> Any:
    return numpy_helper.from_array(np.asarray(values, dtype), name)


def element_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class Graph:
    def __init__(self) -> None:
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []

    def input(self, name: str, dtype: Any, columns: int) -> str:
        self._inputs.append(
            helper.make_tensor_value_info(name, element_type(dtype), ["rows", columns])
        )
        return name

    def apply(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return its output's name. Inputs are names, or constants' values."""
        return self.apply_several(operator, 1, *inputs, **attributes)[0]

    def apply_several(
        self, operator: str, count: int, *inputs: Any, **attributes: Any
    ) -> list[str]:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        outputs = [f"hornbeam/{operator}_{len(self._nodes)}_{i}" for i in range(count)]
        domain = "ai.onnx.ml" if operator in ML_OPERATORS else ""
        self._nodes.append(helper.make_node(operator, names, outputs, domain=domain, **attributes))
        return outputs

    def as_doubles(self, name: str) -> str:
        return self.apply("Cast", name, to=TensorProto.DOUBLE)

    def output(
        self, name: str, source: str, dtype: Any = np.float64, columns: int | None = None
    ) -> None:
        if any(value.name == name for value in self._inputs):
            raise ValueError(
                f"Column {name!r} has the name of one of the graph's outputs. Rename it."
            )
        shape: list[Any] = ["rows"] if columns is None else ["rows", columns]
        self._nodes.append(helper.make_node("Identity", [source], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, element_type(dtype), shape))

    def output_classes(self, classes: NDArray[Any], scores: str, probabilities: str) -> None:
        self.output_label(classes, scores)
        self.output("probabilities", probabilities, columns=len(classes))

    def output_label(self, classes: NDArray[Any], scores: str) -> None:
        """The one with the highest score."""
        if classes.dtype.kind not in "biufOU":
            raise ValueError(f"ONNX has no type for labels of dtype {classes.dtype}.")
        labels = classes.astype(object) if classes.dtype.kind == "U" else classes
        best = self.apply("ArgMax", scores, axis=1, keepdims=0)
        self.output("label", self.apply("Gather", labels, best), labels.dtype)

    def output_numbers(self, name: str, values: str, columns: int) -> None:
        """A single column loses its axis, as in scikit-learn."""
        if columns == 1:
            self.output(name, self.apply("Squeeze", values, [1]))
        else:
            self.output(name, values, columns=columns)

    def model(self, name: str) -> Any:
        return helper.make_model(
            helper.make_graph(self._nodes, name, self._inputs, self._outputs, self._constants),
            opset_imports=[helper.make_opsetid(*item) for item in OPSETS.items()],
            ir_version=IR_VERSION,
            producer_name="hornbeam",
            producer_version=_core.version,
        )

    def _constant(self, values: Any) -> str:
        name = f"hornbeam/constant_{len(self._constants)}"
        self._constants.append(tensor(values, name=name))
        return name
