"""What classifying and regressing each add to a layered network."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from scipy.special import kl_div
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from hornbeam import _core
from hornbeam._base.numeric import CLASSES, MEANS, PROBABILITIES
from hornbeam._base.sklearn_private import StrOptions
from hornbeam._data.alignment import ClassifierMixin, RegressorMixin
from hornbeam._data.targets import (
    Floats,
    agree_classes,
    read_known_labels,
    read_labels,
    read_outputs,
    read_regression_targets,
    weigh_rows,
)
from hornbeam._networks.inputs import Targets, TrainingData
from hornbeam._networks.layered import LayeredNetwork
from hornbeam._networks.validation import Validation

# A float32 output can be exactly 0 or 1, which would make the validation loss infinite.
MIN_PROBABILITY = 1e-7


def _has_columns(y: Any) -> bool:
    shape = y.shape if issparse(y) else np.asarray(y).shape
    return len(shape) == 2 and shape[1] > 1


@dataclass(repr=False, eq=False, kw_only=True)
class NetworkClassifier(ClassifierMixin, LayeredNetwork):
    loss: str = "log_loss"
    class_weight: Any = None

    _parameter_constraints = LayeredNetwork._parameter_constraints | {
        "loss": [StrOptions({"log_loss", "squared_error"})],
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }
    _state_names = LayeredNetwork._state_names | {"classes_", "_multilabel"}

    @available_if(LayeredNetwork._can_fit_partially)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Run one epoch on these rows. The first call must name all `classes`."""
        with self._fitting(resume=True) as staged:
            if self.class_weight == "balanced":
                raise ValueError("partial_fit needs class_weight as a dict, not 'balanced'.")
            agreed = agree_classes(self, classes)
            if not self.__sklearn_is_fitted__():
                staged._set_classes(agreed, _has_columns(y))
            staged._fit_partially(X, y, sample_weight, known=True)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the most probable class, or a 0/1 matrix of labels."""
        self._require_fitted()
        if self._multilabel:
            return (self._forward(X) > 0.5).astype(np.int64)
        # A lone class has an output all the same, which may point past it.
        labels: NDArray[Any] = self.classes_.take(self._forward(X, CLASSES), mode="clip")
        return labels

    def predict_proba(self, X: Any) -> Floats:
        """Return the probability of each class, or of each label."""
        self._require_fitted()
        if self._multilabel:
            return self._forward(X)
        probabilities = self._forward(X, PROBABILITIES)
        return probabilities if len(self.classes_) > 1 else np.ones((len(probabilities), 1))

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the natural logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _choose(self, outputs: Floats) -> NDArray[Any]:
        if self._multilabel:
            return outputs > 0.5
        if outputs.shape[1] > 1 or len(self.classes_) == 1:
            return _core.best_columns(outputs)
        return outputs[:, 0] > 0.5

    def _set_classes(self, classes: NDArray[Any], multilabel: bool) -> None:
        self.classes_: NDArray[Any] = classes
        self._multilabel = multilabel
        self.n_outputs_ = len(classes) if multilabel or len(classes) > 2 else 1

    def _read_targets(self, y: Any, rows: int, weights: Floats | None, known: bool) -> Targets:
        if self._multilabel if known else _has_columns(y):
            return Targets(None, self._read_label_matrix(y, rows, known), weights)
        if known:
            labels = read_known_labels(self, y, rows, self.classes_)
        else:
            classes, labels = read_labels(self, y, rows)
            self._set_classes(classes, multilabel=False)
        return Targets(labels, None, weigh_rows(self.class_weight, self.classes_, labels, weights))

    def _read_label_matrix(self, y: Any, rows: int, known: bool) -> Floats:
        targets = read_outputs(self, y, rows)
        if (np.abs(targets) == 1).all():
            targets = np.maximum(targets, 0)
        if self.class_weight is not None or ((targets != 0) & (targets != 1)).any():
            raise ValueError(
                "A y of several columns must hold only 0 and 1, or -1 and 1, "
                "and takes no class_weight."
            )
        if not known:
            self._set_classes(np.arange(targets.shape[1]), multilabel=True)
        if targets.shape[1:] != (self.n_outputs_,):
            raise ValueError(f"y has shape {targets.shape}, but needs {self.n_outputs_} columns.")
        return targets

    def _output(self) -> tuple[_core.Output, str]:
        if self.loss == "squared_error":
            return _core.Output.logistic_squared, "logistic"
        if self._multilabel or self.n_outputs_ == 1:
            return _core.Output.logistic, "logistic"
        return _core.Output.softmax, "softmax"

    def _validate(self, outputs: Floats, targets: Targets) -> Validation:
        labels, matrix, weights = targets
        if labels is None:
            assert matrix is not None
            right = (self._choose(outputs) == matrix).all(axis=1)
            usual = np.average(matrix, axis=0, weights=weights) > 0.5
            guessed = np.average((matrix == usual).all(axis=1), weights=weights)
            likelihoods = np.where(matrix > 0, outputs, 1 - outputs)
        else:
            right = self._choose(outputs) == labels
            counts = np.bincount(labels, weights)
            guessed = counts.max() / counts.sum()
            columns = outputs if outputs.shape[1] > 1 else np.hstack([1 - outputs, outputs])
            likelihoods = np.take_along_axis(columns, labels[:, np.newaxis], axis=1)
            if self.loss == "squared_error":
                likelihoods /= np.maximum(columns.sum(axis=1, keepdims=True), MIN_PROBABILITY)
        accuracy = float(np.average(right, weights=weights))
        losses = -np.log(np.maximum(likelihoods, MIN_PROBABILITY)).sum(axis=1)
        is_telling = bool(1 - accuracy < (1 - guessed) / 2) or len(self.classes_) == 1
        return Validation(accuracy, float(np.average(losses, weights=weights)), is_telling)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class NetworkRegressor(RegressorMixin, LayeredNetwork):
    loss = "squared_error"

    @available_if(LayeredNetwork._can_fit_partially)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Run one epoch on these rows."""
        with self._fitting(resume=True) as staged:
            staged._fit_partially(X, y, sample_weight, known=self.__sklearn_is_fitted__())
        return self

    def predict(self, X: Any) -> Floats:
        """Return the predicted target, or a column for each of several."""
        self._require_fitted()
        return self._forward(X, MEANS, self._derive("line", self._line))

    def _read_targets(self, y: Any, rows: int, weights: Floats | None, known: bool) -> Targets:
        read = read_outputs if _has_columns(y) else read_regression_targets
        targets = read(self, y, rows).reshape(rows, -1)
        if self.loss == "poisson" and targets.min() < 0:
            raise ValueError("loss='poisson' needs a y without negative values.")
        if known and targets.shape[1] != self.n_outputs_:
            raise ValueError(f"y has {targets.shape[1]} columns, but needs {self.n_outputs_}.")
        self.n_outputs_ = targets.shape[1]
        return Targets(None, targets, weights)

    def _output(self) -> tuple[_core.Output, str]:
        if self.loss == "poisson":
            return _core.Output.poisson, "exp"
        return _core.Output.linear, "identity"

    def _begin(self, data: TrainingData, raw: bool) -> None:
        super()._begin(data, raw)
        if self.standardize:
            self._target_scaler = self._target_scaler.begin(data, raw)

    def _line(self) -> Floats:
        """Each output's offset, and then each one's scale."""
        line = self._target_scaler.line()
        return np.ravel([np.broadcast_to(part, self.n_outputs_) for part in line])

    def _validate(self, outputs: Floats, targets: Targets) -> Validation:
        assert targets.values is not None
        values = self._target_scaler.to_network(targets.values)
        if self.out_activation_ == "exp":
            losses = kl_div(values, np.maximum(outputs, MIN_PROBABILITY))
        else:
            losses = (outputs - values) ** 2 / 2
        return Validation(
            float(r2_score(values, outputs, sample_weight=targets.weights)),
            float(np.average(losses.sum(axis=1), weights=targets.weights)),
        )
