"""The kernel support vector classifier."""

import math
import warnings
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from itertools import combinations
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix, issparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, assert_all_finite, check_array

from hornbeam import _core
from hornbeam._base.docstrings import documenter
from hornbeam._base.estimator import Estimator
from hornbeam._base.numeric import linear_scores, threads_to_predict, view
from hornbeam._base.progress import progress_bar
from hornbeam._base.sklearn_private import Hidden, Interval, StrOptions
from hornbeam._base.threads import one_blas_thread, thread_count
from hornbeam._data.alignment import ClassifierMixin, check_row_order
from hornbeam._data.input import (
    Table,
    read_columns_for_fit,
    read_for_fit,
    read_for_predict,
    table_of_matrix,
)
from hornbeam._data.rows import Rows, weighted_rows
from hornbeam._data.targets import Floats, Labels, class_weights, read_labels, read_weights
from hornbeam._svm.kernel import MAX_ERROR_FRACTION, Kernel, plan_kernel

MAX_CLASSES = _core.max_paired_classes

# The values of rows by pairs of classes that are held at once.
MAX_PAIR_VALUES = 1 << 22

PARAMETERS = {
    "C": ("float", "The cost of a unit of margin that a row falls short by."),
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
    "probability": ("False", "True is refused. Wrap the model in `CalibratedClassifierCV`."),
    "tol": ("float", "How far the result may be from the optimality conditions, in margins."),
    "cache_size": ("float", "The megabytes of kernel values to keep, over all threads."),
    "max_iter": (
        "int",
        "The most steps for a pair of classes. -1 allows 20 million, or 2,000 for each row.",
    ),
    "decision_function_shape": (
        '{"ovr", "ovo"}',
        "Whether `decision_function` has a column for each class, or for each pair.",
    ),
    "break_ties": (
        "bool",
        "Whether tied votes go by the pairs' values, and not to the first class.",
    ),
    "random_state": ("int, RandomState or None", "Has no effect: nothing is random."),
}


@documenter(PARAMETERS)
class SVC(ClassifierMixin, Estimator):
    """A soft-margin support vector classifier, with a machine for each pair of classes.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_, class_weight_ : ndarray
        The sorted class labels, and their weights.
    support_, support_vectors_, n_support_ : ndarray
        The support vectors' indices in the training rows, their values, and how many each class
        has. They are grouped by class.
    dual_coef_ : ndarray of shape (classes - 1, support vectors)
        Each one's signed multiplier against each other class.
    intercept_, n_iter_ : ndarray of shape (pairs,)
        Each machine's constant, and the steps that it took.
    coef_ : ndarray of shape (pairs, features)
        With the linear kernel, each machine's weights.
    fit_status_ : int
        1 if a machine did not converge, and otherwise 0.
    {attributes}
    """

    C: float
    kernel: str | Callable[[Any, Any], Any]
    shrinking: bool
    probability: bool | str
    tol: float
    cache_size: float
    class_weight: Any
    verbose: int
    max_iter: int
    decision_function_shape: str
    break_ties: bool
    classes_: NDArray[Any]
    support_: Rows
    dual_coef_: Any
    _kernel: list[Any]  # all of a Kernel but its centres

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **Estimator._parameter_constraints,
        "C": [Interval(Real, 0, None, closed="right")],
        "kernel": [StrOptions({"linear", "poly", "rbf", "sigmoid", "precomputed"}), callable],
        "degree": [Interval(Integral, 0, 2**31 - 1, closed="both")],
        "gamma": [StrOptions({"scale", "auto"}), Interval(Real, 0, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "shrinking": ["boolean"],
        "probability": ["boolean", Hidden(StrOptions({"deprecated"}))],
        "tol": [Interval(Real, 0, None, closed="neither")],
        "cache_size": [Interval(Real, 0, None, closed="neither")],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "max_iter": [Interval(Integral, -1, None, closed="left")],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
    }
    _state_names = Estimator._state_names | {
        *("classes_", "class_weight_", "support_", "support_vectors_", "n_support_", "dual_coef_"),
        *("intercept_", "n_iter_", "fit_status_", "_training_rows", "_training_table"),
        *("_kernel", "_centres", "_is_single", "_coef"),
    }
    _model_name = "dual_coef_"

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = "deprecated",
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve each pair's dual. A row's bound is C times its weights; at 0 it is ignored."""
        check_row_order(X, y, sample_weight)
        with self._fitting() as staged:
            if self.probability and self.probability != "deprecated":
                raise ValueError(
                    "SVC does not support probability=True. Use "
                    "sklearn.calibration.CalibratedClassifierCV(SVC(), ensemble=False)."
                )
            if callable(self.kernel):
                staged._training_table = deepcopy(X if hasattr(X, "shape") else list(X))
                if len(getattr(X, "shape", ())) == 2:
                    read_columns_for_fit(staged, X)
                table = _read_kernel_matrix(self.kernel(X, X))
            else:
                table = read_for_fit(staged, X)
            staged._training_rows = rows = table.shape[0]
            staged.classes_, labels = read_labels(self, y, rows)
            staged._solve(table, labels, staged._weigh(labels, read_weights(sample_weight, rows)))
            if staged.fit_status_:
                warnings.warn(
                    f"Solver terminated early (max_iter={self.max_iter}). Scale the columns, or "
                    "lower C.",
                    ConvergenceWarning,
                    stacklevel=2,
                )
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the class that wins the most pairs."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        best = self._reduce_pairs(X, self._choose)
        return np.asarray(self.classes_.take(best))

    def decision_function(self, X: Any) -> Floats:
        """Return a score for each class or pair; for two classes, one that favours the second."""
        self._require_fitted()
        if len(self.classes_) == 2:
            return self._reduce_pairs(X, lambda values: values[:, 0])
        if self.decision_function_shape == "ovo":
            return self._reduce_pairs(X, lambda values: values)
        return self._reduce_pairs(X, lambda values: self._count_wins(values, True))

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
        return (
            self._training_rows,
            *([self.n_features_in_] if "n_features_in_" in vars(self) else []),
        )

    def _weigh(self, labels: Labels, weights: Floats | None) -> Floats:
        count = len(self.classes_)
        if count > MAX_CLASSES:
            raise ValueError(f"SVC takes at most {MAX_CLASSES:,} classes. For more, use LinearSVC.")
        self.class_weight_ = class_weights(self.class_weight, self.classes_, labels, None)
        weights = self.class_weight_[labels] * (1 if weights is None else weights)
        if (present := np.count_nonzero(np.bincount(labels, weights))) < 2:
            raise ValueError(
                f"The number of classes has to be greater than one; got {present} class with a "
                "weight above 0."
            )
        return np.asarray(weights)

    def _solve(self, table: Table, labels: Labels, weights: Floats) -> None:
        threads, count = thread_count(self.n_jobs), len(self.classes_)
        kernel = plan_kernel(self, table, threads)
        if kernel.kind == "precomputed":
            table = _check_precomputed(table, len(labels))
        rows = weighted_rows(len(labels), weights)
        rows = rows[np.argsort(labels[rows], kind="stable")]
        features, bounds = kernel.view(table), self.C * weights[rows]
        error = kernel.single_error(features, rows, bounds.max(), threads)
        self._is_single = error <= MAX_ERROR_FRACTION * self.tol
        settings = _core.SolverSettings(
            kernel.function(),
            tolerance=self.tol - (error if self._is_single else 0),
            max_steps=min(self.max_iter, 2**62),
            cache_bytes=self.cache_size * 2**20,
            shrinks=self.shrinking,
        )
        sizes = np.bincount(labels[rows], minlength=count).astype(np.int32)
        with progress_bar(self.verbose, math.comb(count, 2), "pair") as progress:
            coefficients, intercepts, steps, converged = _core.fit_machines(
                features, rows, sizes, bounds, settings, self._is_single, threads, progress
            )
        self.n_iter_, self.fit_status_ = (
            steps.clip(max=2**31 - 1).astype(np.int32),
            int(not converged),
        )
        # scikit-learn turns a lone machine round, so that it favours the second class.
        sign = -1 if count == 2 else 1
        coefficients = coefficients.reshape(count - 1, -1)
        is_support = coefficients.any(axis=0)
        self.support_ = rows[is_support]
        self.n_support_ = np.bincount(labels[self.support_], minlength=count).astype(np.int32)
        self.dual_coef_ = np.ascontiguousarray(sign * coefficients[:, is_support])
        self.intercept_ = sign * intercepts
        self._keep_supports(table, kernel)

    def _keep_supports(self, table: Table, kernel: Kernel) -> None:
        self._kernel = [kernel.kind, kernel.gamma, kernel.coef0, kernel.degree]
        if kernel.centres is not None:
            self._centres = kernel.centres
        self.support_vectors_: Any = np.empty((0, 0))
        if table.sparse:
            self.support_vectors_ = csr_matrix(table.sparse.to_scipy()[self.support_])
        elif kernel.kind != "precomputed":
            self.support_vectors_ = table.dense_rows(self.support_).astype(np.float64, copy=False)
        if kernel.kind == "linear":
            self._add_up_weights(kernel.centres)
        if table.sparse:
            self.dual_coef_ = csr_matrix(self.dual_coef_)

    def _add_up_weights(self, centres: Floats | None) -> None:
        ends = np.cumsum(self.n_support_)
        by_class = []
        with one_blas_thread:
            for members in map(slice, ends - self.n_support_, ends):
                vectors = self.support_vectors_[members]
                by_class.append(
                    self.dual_coef_[:, members]
                    @ (vectors if centres is None else vectors - centres)
                )
            pairs = combinations(range(len(ends)), 2)
            self._coef = np.array([np.ravel(by_class[a][b - 1] + by_class[b][a]) for a, b in pairs])
            if centres is not None:
                self.intercept_ -= self._coef @ centres

    def _predictor(self) -> tuple[Kernel, _core.MachinePredictor32 | _core.MachinePredictor64]:
        kind, gamma, coef0, degree = self._kernel
        kernel = Kernel(kind, gamma, coef0, degree, vars(self).get("_centres"))
        supports = self.support_
        vectors = np.zeros((1, 1))  # a precomputed kernel has none
        if kernel.kind != "precomputed":
            vectors, supports = self.support_vectors_, np.arange(len(supports), dtype=np.int32)
        coefficients = self.dual_coef_.toarray() if issparse(self.dual_coef_) else self.dual_coef_
        cls = _core.MachinePredictor32 if self._is_single else _core.MachinePredictor64
        features = kernel.view(table_of_matrix(vectors))
        return kernel, cls(
            features,
            supports,
            self.n_support_,
            coefficients.ravel(),
            self.intercept_,
            kernel.function(),
        )

    def _read_queries(self, X: Any) -> Table:
        if "_training_table" in vars(self) and callable(self.kernel):
            table = _read_kernel_matrix(self.kernel(X, self._training_table))
        else:
            if self._kernel[0] == "precomputed" and isinstance(X, np.ndarray):
                assert_all_finite(X, input_name="X")  # scikit-learn names this before the width
            table = read_for_predict(self, X)
        return (
            _check_precomputed(table, self._training_rows, False)
            if self._kernel[0] == "precomputed"
            else table
        )

    def _reduce_pairs(self, X: Any, reduce: Callable[[Floats], NDArray[Any]]) -> NDArray[Any]:
        """Join reduce(values) over chunks of X, where the values are rows by pairs."""
        self._require_fitted()
        table = self._read_queries(X)
        rows, pairs = np.arange(table.shape[0], dtype=np.int32), len(self.intercept_)
        if "_coef" in vars(self):
            threads = threads_to_predict(table, self._coef.size, self.n_jobs)
            decide = partial(linear_scores, view(table), self._coef, self.intercept_, threads)
        else:
            kernel, predictor = self._derive("predictor", self._predictor)
            threads = 1 if len(rows) <= 32 else thread_count(self.n_jobs)
            decide = partial(predictor.decide, kernel.view(table), threads)
        if len(rows) <= (step := max(256, MAX_PAIR_VALUES // pairs)):
            return reduce(decide(rows))
        return np.concatenate([reduce(decide(chunk)) for chunk in np.split(rows, rows[step::step])])

    def _choose(self, values: Floats) -> NDArray[Any]:
        if len(self.classes_) == 2:
            return values[:, 0] > 0
        return _core.best_columns(self._count_wins(values, self.break_ties))

    def _count_wins(self, values: Floats, nudged: bool) -> Floats:
        return _core.count_wins(values.ravel(), len(self.classes_), nudged)

    def _check_state(self) -> None:
        try:
            is_whole = len(self.classes_) == len(self.n_support_) and self._predictor() is not None
        except (AttributeError, TypeError, KeyError):
            is_whole = False
        if not is_whole:
            raise ValueError("Damaged model: its support vectors do not match its classes.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags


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
