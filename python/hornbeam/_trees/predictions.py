"""The prediction methods that single trees and forests share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._data.targets import Floats
from hornbeam._trees.targets import class_targets_of


def predict(self: Any, X: Any) -> NDArray[Any]:
    """Return the most probable class of each row; among equals, the first in `classes_`."""
    blocks = self._read_queries(X)
    if self.n_outputs_ == 1:
        best = self._ensemble().classes(blocks, (self.n_classes_,))
        return self.classes_.take(best)  # type: ignore[no-any-return]
    kinds = {classes.dtype.kind in "biuf" for classes in self.classes_}
    labels = np.concatenate(self.classes_, dtype=object if len(kinds) > 1 else None)
    return np.asarray(labels[self._ensemble().classes(blocks, self.n_classes_)])


def predict_proba(self: Any, X: Any) -> Any:
    """Return each row's class probabilities, in the order of `classes_`.

    With several outputs, this is a list with an array for each.
    """
    blocks = self._read_queries(X)
    values = self._ensemble().scores(blocks)
    return values if self.n_outputs_ == 1 else class_targets_of(self).by_output(values)


def predict_log_proba(self: Any, X: Any) -> Any:
    """Return the natural logarithm of `predict_proba`."""
    values = predict_proba(self, X)
    with np.errstate(divide="ignore"):
        return np.log(values) if self.n_outputs_ == 1 else [np.log(part) for part in values]


def predict_values(model: Any, X: Any) -> Floats:
    blocks = model._read_queries(X)
    values: Floats = model._ensemble().scores(blocks)
    return values[:, 0] if model.n_outputs_ == 1 else values
