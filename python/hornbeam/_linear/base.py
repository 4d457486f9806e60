"""Prediction from `coef_` and `intercept_`, which users may also assign or edit."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse
from scipy.special import log_expit
from sklearn.base import MultiOutputMixin

from hornbeam import _core
from hornbeam._base.estimator import Estimator
from hornbeam._base.numeric import (
    CLASSES,
    LINEAR,
    OUTPUTS,
    PROBABILITIES,
    SINGLE_OUTPUTS,
    threads_for_rows,
)
from hornbeam._data.alignment import ClassifierMixin, RegressorMixin
from hornbeam._data.input import Blocks, Table, count_plain_rows, count_rows, read_for_predict
from hornbeam._data.targets import Floats
from hornbeam._linear.normal_equations import Problem, Solution
from hornbeam._linear.offsets import Basis

LOGISTIC = _core.Output.logistic
FLOAT32 = np.dtype(np.float32)

SHARED_PARAMETERS = {
    "alpha": ("float", "The penalty's strength."),
    "copy_X": ("bool", "Has no effect: X is never changed."),
    "positive": ("bool", "Whether coefficients must not be negative."),
    "random_state": ("int, RandomState or None", "Has no effect: nothing is random."),
    "warm_start": ("bool", "Whether `fit` starts from the present coefficients."),
}


class LinearModel(Estimator):
    coef_: Any
    intercept_: Any
    fit_intercept: bool
    _input_dtypes: list[str]

    _state_names = Estimator._state_names | {"coef_", "intercept_"}
    _model_name = "coef_"

    def _dense_coef(self, may_be_flat: bool = False) -> Floats:
        coef = self.coef_
        if type(coef) is not np.ndarray:
            coef = coef.toarray() if issparse(coef) else np.asarray(coef)
        return coef[np.newaxis] if coef.ndim == 1 and not may_be_flat else coef  # type: ignore[no-any-return]

    def _apply(
        self,
        X: Any,
        wanted: _core.Wanted = OUTPUTS,
        output: _core.Output = LINEAR,
        may_be_flat: bool = False,
    ) -> NDArray[Any]:
        """If the result `may_be_flat`, it has as many dimensions as `coef_`."""
        self._require_fitted()
        coef = self._dense_coef(may_be_flat)
        blocks: Blocks = (X,)
        if not (rows := count_plain_rows(self.__dict__, X)):
            blocks = read_for_predict(self, X, coef.shape[-1]).for_core
            rows = count_rows(blocks)
        threads = threads_for_rows(rows, coef.size, self.n_jobs)
        return _core.predict_linear(blocks, coef, self.intercept_, output, wanted, threads, None)

    def _round_to_input(self, table: Table) -> None:
        """Float32 data gets a float32 `coef_`, whose rounding the intercept makes up for."""
        if self._input_dtypes != ["float32"]:
            return
        with np.errstate(over="ignore"):
            rounded = self.coef_.astype(np.float32)
        errors = self.coef_ - rounded
        if np.abs(errors).max() <= 1e-7 * np.abs(self.coef_).max():  # or else it is out of range
            self.coef_ = rounded
            if self.fit_intercept and not table.sparse:
                a, b, c = table.dense_rows(np.arange(3) * (table.shape[0] - 1) // 2)
                medians = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
                self.intercept_ = self.intercept_ + errors @ np.where(
                    np.isfinite(medians), medians, 0
                )

    def _check_start(self, coef: Any, intercept: Any, outputs: int) -> tuple[Floats, Floats]:
        """Check coefficients to start from, and give them a row for each output."""
        shape = outputs, self.n_features_in_
        coef = np.zeros(shape) if coef is None else np.array(coef, np.float64, ndmin=2)
        intercept = np.zeros(outputs) if intercept is None else np.array(intercept, float, ndmin=1)
        if outputs == 1:
            coef = coef.reshape(1, -1)
        for name, given, needed in (
            ("coef_init" if outputs == 1 else "``coef_``", coef.shape, shape),
            ("intercept_init", intercept.shape, shape[:1]),
        ):
            if given != needed:
                raise ValueError(
                    f"Provided {name} does not match dataset. The values to start from have "
                    f"shape {given}, but this data needs {needed}."
                )
        if not (np.isfinite(coef).all() and np.isfinite(intercept).all()):
            raise ValueError("The coefficients to start from must be finite.")
        return coef, intercept


Model = TypeVar("Model", bound=LinearModel)


def sparsify(self: Model) -> Model:
    """Store `coef_` as a sparse matrix, which saves space after an L1 penalty."""
    self._require_fitted()
    self.coef_ = csr_array(self.coef_ if issparse(self.coef_) else self._dense_coef())
    return self


def densify(self: Model) -> Model:
    """Store `coef_` as an array again."""
    self._require_fitted()
    if issparse(self.coef_):
        self.coef_ = self.coef_.toarray()
    return self


class LinearRegressor(MultiOutputMixin, RegressorMixin, LinearModel):
    """Those that minimise a squared error."""

    _state_names = LinearModel._state_names | {"_is_float32"}
    _is_float32 = False  # whether `coef_` is, and y was

    def predict(self, X: Any) -> NDArray[Any]:
        """Return one prediction for each row, or one for each row of a two-dimensional `coef_`."""
        is_single = self._is_float32 and _has_only_float32(X)
        return self._apply(X, SINGLE_OUTPUTS if is_single else OUTPUTS, LINEAR, True)

    def _round_results(self, table: Table, y: Any) -> None:
        """To float32, as far as the data has no more digits."""
        self._round_to_input(table)
        if self.coef_.dtype == np.float32 and _has_only_float32(y):
            self._is_float32 = True

    def _keep(self, found: Solution, problem: Problem, basis: Basis | None, is_flat: bool) -> None:
        coef = np.ascontiguousarray(found.coef)
        intercept = -coef @ found.means  # for the problem's centred targets
        if basis:
            coef, intercept = basis.to_original(coef, intercept)
        intercept = problem.target_means + intercept.reshape(np.shape(problem.target_means))
        if not (np.isfinite(coef).all() and np.isfinite(intercept).all()):
            raise ValueError("The coefficients overflow: X or y has values too large or too small.")
        self.coef_ = coef[0] if is_flat else coef
        self.intercept_ = intercept if problem.centred else 0.0


def _has_only_float32(data: Any) -> bool:
    if type(data) is np.ndarray:
        return bool(data.dtype == FLOAT32)
    dtypes = [data.dtype] if hasattr(data, "dtype") else getattr(data, "dtypes", [None])
    # NumPy is slow to name a dtype, and Polars has its own.
    return all(
        dtype == np.float32 if isinstance(dtype, np.dtype) else str(dtype) == "Float32"
        for dtype in dtypes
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

    sparsify, densify = sparsify, densify

    def _count_outputs(self) -> int:
        if len(self.classes_) < 2:
            raise ValueError(
                f"{type(self).__name__} needs rows of at least 2 classes, but y has only one "
                f"class: {self.classes_[0]!r}."
            )
        return 1 if len(self.classes_) == 2 else len(self.classes_)

    def _one_vs_rest_probabilities(self, X: Any) -> Floats:
        """Each class's sigmoid, rescaled so that a row's add up to 1."""
        if len(self.classes_) == 2:
            return self._apply(X, PROBABILITIES, LOGISTIC)
        return _core.softmax(log_expit(self._apply(X)))
