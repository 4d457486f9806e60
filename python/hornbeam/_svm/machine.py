"""What SVC and SVR share: a kernel, the dual problem, and the support vectors."""

import warnings
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from itertools import combinations
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix, issparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, assert_all_finite, check_array

from hornbeam import _core
from hornbeam._base.estimator import Estimator
from hornbeam._base.numeric import linear_scores, threads_to_predict, view
from hornbeam._base.progress import Progress
from hornbeam._base.sklearn_private import Interval, StrOptions
from hornbeam._base.threads import one_blas_thread, thread_count
from hornbeam._data.input import (
    Table,
    count_plain_rows,
    read_columns_for_fit,
    read_for_fit,
    read_for_predict,
    table_of_matrix,
)
from hornbeam._data.rows import Rows
from hornbeam._data.targets import Floats, read_signed_weights
from hornbeam._svm.kernel import FLOAT32_ROUNDING, MAX_ERROR_FRACTION, Kernel, plan_kernel

# The values of rows by pairs of classes that are held at once.
MAX_PAIR_VALUES = 1 << 22
MIN_CHUNK_ROWS = 256
MAX_UNTHREADED_ROWS = 32

# Of each block of a table, at a time.
COPIED_CELLS = 1 << 16

# Float32 holds the square of any gradient in this range.
MIN_SINGLE_GRADIENT, MAX_SINGLE_GRADIENT = 1e-12, 1e9

PARAMETERS = {
    "kernel": (
        '{"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable',
        "A callable takes two tables and returns the matrix of their rows' kernel values. With "
        '"precomputed", X is that matrix, against the training rows.',
    ),
    "degree": ("int", 'The power of the "poly" kernel.'),
    "gamma": (
        '{"scale", "auto"} or float',
        'The kernel\'s factor. "auto" is 1 / features, and "scale" that over the variance of X.',
    ),
    "coef0": ("float", 'The constant in the "poly" and "sigmoid" kernels.'),
    "shrinking": ("bool", "Whether to set aside, for a while, the rows that look settled."),
    "tol": ("float", "How far the result may be from the optimality conditions, in margins."),
    "cache_size": ("float", "The megabytes of kernel values to keep, over all threads."),
    "max_iter": (
        "int",
        "The most steps for one machine. -1 allows 20 million, or 2,000 for each row.",
    ),
}

Predictor = _core.MachinePredictor32 | _core.MachinePredictor64


class Dual(NamedTuple):
    """The part of a dual problem that all machines of a fit have in common."""

    kernel: Kernel
    features: _core.Features
    settings: _core.SolverSettings
    is_single: bool  # whether kernel values are float32
    threads: int

    def solve(
        self, fit: Callable[..., Any], rows: Rows, y: Any, bounds: Floats, progress: Progress
    ) -> Any:
        """Call the core's `fit_machines` with the classes' sizes as `y`, or its `fit_regressor`."""
        options = self.settings, self.is_single, self.threads, progress
        return fit(self.features, rows, y, bounds, *options)


class KernelMachine(Estimator):
    """A regressor is held as one machine whose support vectors are all in the first class."""

    C: float
    kernel: str | Callable[[Any, Any], Any]
    shrinking: bool
    tol: float
    cache_size: float
    verbose: int
    max_iter: int
    support_: Rows
    n_support_: NDArray[np.int32]
    dual_coef_: Any
    intercept_: Floats
    _kernel: list[Any]  # all of a Kernel but its centres

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_jobs": [Integral, None],
        "verbose": ["verbose"],
        "C": [Interval(Real, 0, None, closed="right")],
        "kernel": [StrOptions({"linear", "poly", "rbf", "sigmoid", "precomputed"}), callable],
        "degree": [Interval(Integral, 0, 2**31 - 1, closed="both")],
        "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "shrinking": ["boolean"],
        "tol": [Interval(Real, 0, None, closed="neither")],
        "cache_size": [Interval(Real, 0, None, closed="neither")],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
    }
    _state_names = Estimator._state_names | {
        *("support_", "support_vectors_", "n_support_", "dual_coef_"),
        *("intercept_", "n_iter_", "fit_status_", "_training_rows", "_training_table"),
        *("_kernel", "_centres", "_is_single", "_coef"),
    }
    _model_name = "dual_coef_"

    @property
    def coef_(self) -> Any:
        """With the linear kernel, each machine's weights."""
        self._require_fitted()
        if "_coef" not in vars(self):
            raise AttributeError("coef_ is only available when using a linear kernel")
        coef = self._coef.view()
        coef.flags.writeable = False  # the support vectors would no longer agree with it
        return csr_matrix(coef) if issparse(self.support_vectors_) else coef

    @property
    def shape_fit_(self) -> tuple[int, ...]:
        self._require_fitted()
        has_columns = "n_features_in_" in vars(self)
        return (self._training_rows, self.n_features_in_) if has_columns else (self._training_rows,)

    def _read_training(self, X: Any) -> Table:
        if callable(self.kernel):
            self._training_table = deepcopy(X if hasattr(X, "shape") else list(X))
            if len(getattr(X, "shape", ())) == 2:
                read_columns_for_fit(self, X)
            table = _read_kernel_matrix(self.kernel(X, X))
        else:
            table = read_for_fit(self, X)
        self._training_rows = table.shape[0]
        return table

    def _pose(
        self, table: Table, rows: Rows, weights: Floats, epsilon: float = 0, spread: float = 0
    ) -> Dual:
        """`rows` have a weight above 0. `spread` is the range of a regressor's targets."""
        threads = thread_count(self.n_jobs)
        kernel = plan_kernel(self, table, rows, threads)
        if kernel.kind == "precomputed":
            table = _check_precomputed(table, self._training_rows)
        features = kernel.view(table)
        error = kernel.single_error(features, rows, self.C * weights.max(), threads)
        error += FLOAT32_ROUNDING * 4 * epsilon
        is_in_range = self.tol > MIN_SINGLE_GRADIENT and spread < MAX_SINGLE_GRADIENT
        is_single = bool(error <= MAX_ERROR_FRACTION * self.tol and is_in_range)
        settings = _core.SolverSettings(
            kernel.function(),
            tolerance=self.tol - (error if is_single else 0),
            max_steps=min(self.max_iter, 2**62),
            cache_bytes=self.cache_size * 2**20,
            shrinks=self.shrinking,
            epsilon=epsilon,
        )
        return Dual(kernel, features, settings, is_single, threads)

    def _keep_solution(
        self, table: Table, dual: Dual, rows: Rows, coefficients: Floats, converged: bool
    ) -> None:
        """`coefficients` has a column for each of `rows`."""
        is_support, kernel = coefficients.any(axis=0), dual.kernel
        self.support_ = rows[is_support]
        self.dual_coef_ = np.ascontiguousarray(coefficients[:, is_support])
        self.fit_status_, self._is_single = int(not converged), dual.is_single
        if not converged:
            warnings.warn(
                f"Solver terminated early (max_iter={self.max_iter}).  Consider pre-processing "
                "your data with StandardScaler or MinMaxScaler.",
                ConvergenceWarning,
                stacklevel=3,
            )
        self._kernel = [kernel.kind, kernel.gamma, kernel.coef0, kernel.degree]
        if kernel.centres is not None:
            self._centres = kernel.centres
        self.support_vectors_: Any = np.empty((0, 0))
        if table.sparse:
            self.support_vectors_ = csr_matrix(table.sparse.to_scipy()[self.support_])
        elif kernel.kind != "precomputed":
            self.support_vectors_ = _rows_as_doubles(table, self.support_)
        if kernel.kind == "linear":
            self._add_up_weights(kernel.centres)
        if table.sparse:
            self.dual_coef_ = csr_matrix(self.dual_coef_)

    def _add_up_weights(self, centres: Floats | None) -> None:
        sizes = self._class_sizes()
        ends = np.cumsum(sizes)
        by_class = []
        with one_blas_thread:
            for members in map(slice, ends - sizes, ends):
                vectors = self.support_vectors_[members]
                vectors = vectors if centres is None else vectors - centres
                by_class.append(self.dual_coef_[:, members] @ vectors)
            pairs = combinations(range(len(ends)), 2)
            self._coef = np.array([np.ravel(by_class[a][b - 1] + by_class[b][a]) for a, b in pairs])
            if centres is not None:
                self.intercept_ -= self._coef @ centres

    def _predictor(self) -> tuple[Kernel, Predictor]:
        kind, gamma, coef0, degree = self._kernel
        kernel = Kernel(kind, gamma, coef0, degree, vars(self).get("_centres"))
        supports = self.support_
        vectors = np.zeros((1, 1))  # a precomputed kernel has none
        if kernel.kind != "precomputed":
            vectors, supports = self.support_vectors_, np.arange(len(supports), dtype=np.int32)
        coefficients = self.dual_coef_.toarray() if issparse(self.dual_coef_) else self.dual_coef_
        cls = _core.MachinePredictor32 if self._is_single else _core.MachinePredictor64
        features = kernel.view(table_of_matrix(vectors))
        machines = self._class_sizes(), coefficients.ravel(), self.intercept_
        return kernel, cls(features, supports, *machines, kernel.function())

    def _read_queries(self, X: Any) -> Table:
        if "_training_table" in vars(self) and callable(self.kernel):
            table = _read_kernel_matrix(self.kernel(X, self._training_table))
        else:
            if self._kernel[0] == "precomputed" and isinstance(X, np.ndarray):
                assert_all_finite(X, input_name="X")  # scikit-learn names this before the width
            table = read_for_predict(self, X)
        if self._kernel[0] == "precomputed":
            return _check_precomputed(table, self._training_rows, False)
        return table

    def _reduce_pairs(self, X: Any, reduce: Callable[[Floats], NDArray[Any]]) -> NDArray[Any]:
        """Join reduce(values) over chunks of X, where the values are rows by pairs."""
        self._require_fitted()
        fitted = self.__dict__
        has_dense_kernel = "_centres" in fitted and "_coef" not in fitted
        if has_dense_kernel and 0 < count_plain_rows(fitted, X) <= MAX_UNTHREADED_ROWS:
            kernel, predictor = self._derive("predictor", self._predictor)
            return reduce(predictor.decide((X,), 1, None, kernel.centres, kernel.factors))
        table = self._read_queries(X)
        rows, pairs = np.arange(table.shape[0], dtype=np.int32), len(self.intercept_)
        if "_coef" in fitted:
            threads = threads_to_predict(table, self._coef.size, self.n_jobs)
            decide = partial(linear_scores, view(table), self._coef, self.intercept_, threads)
        else:
            kernel, predictor = self._derive("predictor", self._predictor)
            threads = 1 if len(rows) <= MAX_UNTHREADED_ROWS else thread_count(self.n_jobs)
            decide = partial(predictor.decide, kernel.view(table), threads)
        parts = [reduce(decide(chunk)) for chunk in chunks_of(rows, pairs)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _class_sizes(self) -> NDArray[np.int32]:
        return self.n_support_

    def _check_state(self) -> None:
        try:
            self._predictor()
        except (AttributeError, TypeError, KeyError):
            raise ValueError("Damaged model: its support vectors are incomplete.") from None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags


def read_bound_weights(sample_weight: Any, rows: int) -> Floats | None:
    """The rows' factors on C. As in scikit-learn's SVMs, a negative weight leaves its row out."""
    if sample_weight is None:
        return None
    weights = read_signed_weights(sample_weight, rows)
    if weights.max() <= 0:
        raise ValueError(
            "Invalid input - all samples have zero or negative weights. At least one must be "
            "non-zero and positive."
        )
    if weights.min() < 0:
        message = "Negative values in sample_weight count as 0, so their rows are ignored."
        warnings.warn(message, stacklevel=3)
    return np.maximum(weights, 0)


def chunks_of(rows: Rows, pairs: int) -> list[Rows]:
    step = max(MIN_CHUNK_ROWS, MAX_PAIR_VALUES // pairs)
    return [rows[first : first + step] for first in range(0, len(rows), step)]


def _rows_as_doubles(table: Table, rows: Rows) -> Floats:
    """A few at a time, so that there is no second copy in the table's own dtype."""
    copy = np.empty((len(rows), table.shape[1]))
    step = max(1, COPIED_CELLS * len(table.blocks) // table.shape[1])
    for first in range(0, len(rows), step):
        copy[first : first + step] = table.dense_rows(rows[first : first + step])
    return copy


def _read_kernel_matrix(matrix: Any) -> Table:
    return Table(
        (check_array(matrix.toarray() if issparse(matrix) else matrix, input_name="kernel"),)
    )


def _check_precomputed(table: Table, training_rows: int, is_square: bool = True) -> Table:
    if table.sparse:
        raise TypeError("Sparse precomputed kernels are not supported.")
    table = table.by_rows()
    assert_all_finite(table.blocks[0], input_name="X")
    if table.shape[1] != training_rows:
        shape = "a square matrix" if is_square else "rows by training rows"
        raise ValueError(
            f"Precomputed matrix must be {shape}. "
            f"Input is a {table.shape[0]}x{table.shape[1]} matrix."
        )
    return table
