"""The stand-in for a member that refuses a sample of a single class."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from hornbeam._base.estimator import Estimator
from hornbeam._base.sklearn_private import num_samples
from hornbeam._data.targets import Floats


class OneClass(ClassifierMixin, Estimator):
    """Predicts the first label that it was fitted on, whatever the rows."""

    _state_names = frozenset({"classes_"})
    _model_name = "classes_"

    def fit(self, X: Any, y: NDArray[Any]) -> Self:
        self.classes_ = y[:1].copy()
        return self

    def predict(self, X: Any, **ignored: Any) -> NDArray[Any]:
        return self.classes_.repeat(num_samples(X))

    def predict_proba(self, X: Any, **ignored: Any) -> Floats:
        return np.ones((num_samples(X), 1))
