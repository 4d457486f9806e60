"""The nearest-neighbours classifier and regressor."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from hornbeam import _core
from hornbeam._base.docstrings import documenter
from hornbeam._data.alignment import ClassifierMixin, RegressorMixin, check_row_order
from hornbeam._data.targets import Floats, read_labels, read_outputs, split_outputs
from hornbeam._neighbors.base import PARAMETERS, NeighborsEstimator


@documenter(PARAMETERS)
class KNeighborsClassifier(ClassifierMixin, NeighborsEstimator):
    """Classifies a row by the votes of its exact nearest neighbours.

    Attributes
    ----------
    classes_ : ndarray
        The sorted class labels, or a list of them for several outputs.
    effective_metric_, effective_metric_params_ : str or callable, dict
        The metric, by its usual name, and its parameters.
    n_samples_fit_ : int
        The number of training rows.
    """

    classes_: Any

    _state_names = NeighborsEstimator._state_names | {"classes_", "outputs_2d_", "_labels"}

    def fit(self, X: Any, y: Any) -> Self:
        """Keep a copy of the training rows."""
        check_row_order(X, y)
        with self._fitting() as staged:
            staged._keep_rows(X)
            outputs = split_outputs(y) or [y]
            read = [read_labels(self, column, staged.n_samples_fit_) for column in outputs]
            classes, labels = zip(*read, strict=True)
            staged.outputs_2d_, staged._labels = len(outputs) > 1, np.array(labels)
            staged.classes_ = list(classes) if staged.outputs_2d_ else classes[0]
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the class with the most votes; among equals, the first in `classes_`."""
        labels = [
            classes.take(_core.best_columns(votes)) for classes, votes in self._count_votes(X)
        ]
        return np.column_stack(labels) if self.outputs_2d_ else np.asarray(labels[0])

    def predict_proba(self, X: Any) -> Any:
        """Return each class's fraction of the votes, in a list if there are several outputs."""
        fractions = [votes / votes.sum(axis=1, keepdims=True) for _, votes in self._count_votes(X)]
        return fractions if self.outputs_2d_ else fractions[0]

    def _count_votes(self, X: Any) -> list[tuple[NDArray[Any], Floats]]:
        indices, weights = self._find_weighted(X)
        weights = None if weights is None else weights.ravel()
        by_output = self.classes_ if self.outputs_2d_ else [self.classes_]
        results: list[tuple[NDArray[Any], Any]] = []
        for classes, labels in zip(by_output, self._labels, strict=True):
            cells = labels[indices] + len(classes) * np.arange(len(indices))[:, np.newaxis]
            votes = np.bincount(cells.ravel(), weights, len(indices) * len(classes))
            results.append((classes, votes.reshape(len(indices), -1)))
        return results

    def _check_state(self) -> None:
        super()._check_state()
        fitted = vars(self)
        labels, classes = fitted.get("_labels", np.empty(0)), fitted.get("classes_", ())
        counts = np.array([*map(np.size, classes if fitted.get("outputs_2d_") else [classes])])
        if (
            labels.shape != (len(counts), self.n_samples_fit_)
            or not ((labels >= 0) & (labels < counts[:, np.newaxis])).all()
        ):
            raise ValueError("Damaged model: its rows do not match its labels.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@documenter(PARAMETERS)
class KNeighborsRegressor(RegressorMixin, NeighborsEstimator):
    """Predicts a row's target as the mean over its exact nearest neighbours.

    Attributes
    ----------
    effective_metric_, effective_metric_params_ : str or callable, dict
        The metric, by its usual name, and its parameters.
    n_samples_fit_ : int
        The number of training rows.
    """

    _state_names = NeighborsEstimator._state_names | {"_targets"}

    def fit(self, X: Any, y: Any) -> Self:
        """Keep a copy of the training rows. y may have several columns."""
        check_row_order(X, y)
        with self._fitting() as staged:
            staged._keep_rows(X)
            staged._targets = read_outputs(self, y, staged.n_samples_fit_).copy()
        return self

    def predict(self, X: Any) -> Floats:
        """Return the weighted mean of each row's neighbours' targets."""
        indices, weights = self._find_weighted(X)
        if weights is None:
            indices.sort()  # so that a row's sum does not depend on its batch
        targets = self._targets.take(indices, axis=0)
        if weights is None:
            return np.asarray(np.einsum("ij...->i...", targets) / indices.shape[1])
        weights = weights / weights.sum(axis=1, keepdims=True)
        return np.asarray(np.einsum("ij...,ij->i...", targets, weights))

    def _check_state(self) -> None:
        super()._check_state()
        if np.shape(vars(self).get("_targets", ()))[:1] != (self.n_samples_fit_,):
            raise ValueError("Damaged model: its rows do not match its targets.")
