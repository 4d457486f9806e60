"""The part of a tree model that knows its task: classes or regression targets, of any outputs.

In the trees, the classes of all outputs are *numbered* in one run, output after output.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from hornbeam import _core
from hornbeam._data.alignment import check_row_order
from hornbeam._data.input import Blocks, count_rows
from hornbeam._data.schema import Schema
from hornbeam._data.targets import (
    Floats,
    class_weights,
    read_known_labels,
    read_labels,
    read_regression_targets,
    read_weights,
    split_outputs,
)
from hornbeam._trees.magnitudes import r_squared

# A table, each column's number of categories, and how its splits will be found.
Unranked = tuple[Blocks, list[int], _core.Method]


class Training(NamedTuple):
    """The checked arguments of `fit`."""

    blocks: Blocks
    y: NDArray[Any]  # class indices or targets, with a second axis if there are several outputs
    weights: Floats | None  # sample weight times class weight


class ClassTargets:
    def __init__(self, classes: list[NDArray[Any]]) -> None:
        self.classes = classes  # by output
        self.counts = [len(labels) for labels in classes]
        self.firsts = np.cumsum([0, *self.counts[:-1]])  # the number of each output's first class

    def store(self, model: Any) -> None:
        model.n_outputs_ = len(self.classes)
        model.classes_ = self.classes if model.n_outputs_ > 1 else self.classes[0]
        model.n_classes_ = self.counts if model.n_outputs_ > 1 else self.counts[0]

    def read_known(self, model: Any, y: Any, rows: int, output: int) -> NDArray[Any]:
        return read_known_labels(model, y, rows, self.classes[output])

    def numbered(self, y: NDArray[Any]) -> NDArray[Any]:
        """Rows by outputs, from the y of a Training."""
        return np.asarray(y.reshape(len(y), -1) + self.firsts)

    def by_output(self, values: Floats) -> Any:
        return values if len(self.classes) == 1 else np.split(values, self.firsts[1:], -1)

    def decide(self, values: Floats) -> NDArray[Any]:
        """Rows by outputs of numbered classes, from their probabilities."""
        best = [_core.best_columns(part) for part in np.split(values, self.firsts[1:], axis=1)]
        return self.numbered(np.column_stack(best))

    def losses(self, decided: NDArray[Any], numbered: NDArray[Any]) -> Floats:
        """Each row's mean loss over the outputs."""
        return np.asarray((decided != numbered).mean(axis=1))

    def score(self, y: NDArray[Any], predicted: NDArray[Any]) -> float:
        return float((y == predicted).reshape(len(y), -1).all(axis=1).mean())

    def store_out_of_bag(self, model: Any, values: Floats) -> NDArray[Any]:
        """Returns the predictions that the values make, shaped as the y of a Training."""
        model.oob_decision_function_ = values
        if len(self.classes) > 1:
            parts = zip(self.by_output(values), self.counts, strict=True)
            padded = [np.pad(part, ((0, 0), (0, max(self.counts) - n))) for part, n in parts]
            model.oob_decision_function_ = np.stack(padded, axis=2)
        return np.asarray(squeezed(self.decide(values) - self.firsts))

    def weigh(self, model: Any, y: NDArray[Any], weights: Floats | None) -> Floats | None:
        """Sample weight times class weight."""
        given, outputs = model.class_weight, len(self.classes)
        if given is None or given == "balanced_subsample":
            return weights
        if outputs == 1 and isinstance(given, list):
            raise ValueError("class_weight is a list, but y has only one column.")
        if outputs == 1 or isinstance(given, str):
            given = [given] * outputs
        elif not isinstance(given, list) or len(given) != outputs:
            raise ValueError(
                "For multi-output, number of elements in class_weight should match number of "
                f"outputs. Pass a list of dicts, one for each of y's {outputs} columns."
            )
        balance_by = weights if model._balances_weights else None
        for rule, classes, labels in zip(given, self.classes, y.reshape(len(y), -1).T, strict=True):
            factors = class_weights(rule, classes, labels, balance_by)[labels]
            weights = factors if weights is None else factors * weights
        return weights

    def rank(self, table: Unranked, y: NDArray[Any], threads: int) -> _core.TrainingSet:
        labels = y.astype(np.int32, copy=False).ravel()
        return _core.TrainingSet.with_labels(*table, labels, self.counts, threads)


class RegressionTargets:
    def __init__(self, outputs: int, criterion: str | None) -> None:
        self.outputs, self.criterion = outputs, criterion

    def read_known(self, model: Any, y: Any, rows: int, output: int) -> NDArray[Any]:
        return read_regression_targets(model, y, rows)

    def numbered(self, y: NDArray[Any]) -> NDArray[Any]:
        return y.reshape(len(y), -1)

    def decide(self, values: Floats) -> NDArray[Any]:
        return values

    def losses(self, decided: NDArray[Any], numbered: NDArray[Any]) -> Floats:
        loss = np.abs if self.criterion == "absolute_error" else np.square
        return np.asarray(loss(decided - numbered).mean(axis=1))

    def score(self, y: NDArray[Any], predicted: NDArray[Any]) -> float:
        return r_squared(y, predicted)

    def store_out_of_bag(self, model: Any, values: Floats) -> NDArray[Any]:
        model.oob_prediction_ = squeezed(values)
        return np.asarray(model.oob_prediction_)

    def weigh(self, model: Any, y: NDArray[Any], weights: Floats | None) -> Floats | None:
        return weights

    def rank(self, table: Unranked, y: NDArray[Any], threads: int) -> _core.TrainingSet:
        if self.criterion == "poisson" and y.min() < 0:
            raise ValueError(
                "Some value(s) of y are negative which is not allowed for Poisson regression."
            )
        if self.criterion == "poisson" and not y.any(axis=0).all():
            raise ValueError(
                "Sum of y is not strictly positive which is necessary for Poisson regression."
            )
        return _core.TrainingSet.with_targets(*table, y.ravel(), self.outputs, threads)


Targets = ClassTargets | RegressionTargets


def targets_of(model: Any) -> Targets:
    if isinstance(model, ClassifierMixin):
        return class_targets_of(model)
    return RegressionTargets(vars(model).get("n_outputs_", 1), vars(model).get("criterion"))


def class_targets_of(model: Any) -> ClassTargets:
    has_several = vars(model).get("n_outputs_", 1) > 1
    return ClassTargets(list(model.classes_) if has_several else [model.classes_])


def squeezed(values: NDArray[Any]) -> Any:
    """Without the last axis, if that has one output."""
    return values[..., 0][()] if values.shape[-1] == 1 else values


def read_training(
    model: Any, X: Any, y: Any, sample_weight: Any, schema: Schema | None = None
) -> Training:
    """Read the arguments of `fit`, and give the model its columns, outputs and classes."""
    check_row_order(X, y, sample_weight)
    blocks = model._read_table(X, schema)
    rows, columns = count_rows(blocks), split_outputs(y) or [y]
    model.n_outputs_ = len(columns)
    if isinstance(model, ClassifierMixin):
        classes, outputs = zip(*(read_labels(model, part, rows) for part in columns), strict=True)
        ClassTargets(list(classes)).store(model)
    else:
        outputs = tuple(read_regression_targets(model, part, rows) for part in columns)
    y = outputs[0] if len(outputs) == 1 else np.column_stack(outputs)
    return Training(blocks, y, targets_of(model).weigh(model, y, read_weights(sample_weight, rows)))


def read_known_targets(model: Any, y: Any, rows: int) -> NDArray[Any]:
    """Read y for a model that has its classes, as the y of a Training."""
    targets, columns = targets_of(model), split_outputs(y) or [y]
    if len(columns) != model.n_outputs_:
        raise ValueError(f"y has {len(columns)} columns, but had {model.n_outputs_} in fit.")
    outputs = [targets.read_known(model, part, rows, j) for j, part in enumerate(columns)]
    return outputs[0] if len(outputs) == 1 else np.column_stack(outputs)
