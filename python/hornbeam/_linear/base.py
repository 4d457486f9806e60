"""Prediction from `coef_` and `intercept_`, which users may also assign or edit."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse

from hornbeam import _core
from hornbeam._base.estimator import Estimator
from hornbeam._base.numeric import CLASSES, LINEAR, OUTPUTS, threads_to_predict
from hornbeam._data.alignment import ClassifierMixin
from hornbeam._data.input import read_for_predict
from hornbeam._data.targets import Floats


class LinearModel(Estimator):
    coef_: Any
    intercept_: Any

    _state_names = Estimator._state_names | {"coef_", "intercept_"}
    _model_name = "coef_"

    def _dense_coef(self) -> Floats:
        coef = self.coef_
        if type(coef) is not np.ndarray:
            coef = coef.toarray() if issparse(coef) else np.asarray(coef)
        return coef[np.newaxis] if coef.ndim == 1 else coef  # type: ignore[no-any-return]

    def _apply(
        self, X: Any, wanted: _core.Wanted = OUTPUTS, output: _core.Output = LINEAR
    ) -> NDArray[Any]:
        self._require_fitted()
        coef = self._dense_coef()
        table = read_for_predict(self, X, coef.shape[1])
        threads = threads_to_predict(table, coef.size, self.n_jobs)
        return _core.predict_linear(
            table.for_core, coef, self.intercept_, output, wanted, threads, None
        )


class LinearClassifier(ClassifierMixin, LinearModel):
    classes_: NDArray[Any]

    _state_names = LinearModel._state_names | {"classes_", "n_iter_"}

    def decision_function(self, X: Any) -> Floats:
        """Return each row's score for each class; with two classes, only that of the second."""
        scores = self._apply(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the class with the highest score."""
        best = self._apply(X, CLASSES)
        return np.asarray(self.classes_.take(best))

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix, which saves space after an L1 penalty."""
        self._require_fitted()
        self.coef_ = csr_array(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again."""
        self._require_fitted()
        self.coef_ = self._dense_coef()
        return self

    def _count_outputs(self) -> int:
        if len(self.classes_) < 2:
            raise ValueError(
                f"{type(self).__name__} needs rows of at least 2 classes, but y has only one "
                f"class: {self.classes_[0]!r}."
            )
        return 1 if len(self.classes_) == 2 else len(self.classes_)

    def _starting_point(self, coef: Any, intercept: Any) -> tuple[Floats, Floats]:
        """Check coefficients to start from, and give them the shapes of the fitted ones."""
        shape = self._count_outputs(), self.n_features_in_
        coef = np.zeros(shape) if coef is None else np.array(coef, np.float64, ndmin=2)
        intercept = np.zeros(shape[0]) if intercept is None else np.array(intercept, float, ndmin=1)
        if coef.shape != shape or intercept.shape != shape[:1]:
            raise ValueError(
                f"The coefficients to start from have shapes {coef.shape} and {intercept.shape}, "
                f"but this data needs {shape} and {shape[:1]}."
            )
        if not (np.isfinite(coef).all() and np.isfinite(intercept).all()):
            raise ValueError("The coefficients to start from must be finite.")
        return coef, intercept
