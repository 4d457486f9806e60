"""The kernel support vector classifier."""

import math
from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from hornbeam import _core
from hornbeam._base.deprecation import warn_deprecated
from hornbeam._base.docstrings import documenter
from hornbeam._base.progress import progress_bar
from hornbeam._base.sklearn_private import Hidden, StrOptions
from hornbeam._base.threads import one_blas_thread
from hornbeam._data.alignment import ClassifierMixin, check_row_order
from hornbeam._data.rows import Rows, weighted_rows
from hornbeam._data.targets import Floats, Labels, class_weights, read_labels
from hornbeam._svm import machine
from hornbeam._svm.machine import Dual, KernelMachine, chunks_of, read_bound_weights
from hornbeam._svm.probability import couple, fit_sigmoid

MAX_CLASSES = _core.max_paired_classes

CALIBRATION_ADVICE = "CalibratedClassifierCV(SVC(), ensemble=False) works with both libraries."
CALIBRATION_FOLDS = 5

# Coupling holds a few numbers for each row and pair, which this many rows keep in cache.
COUPLED_VALUES = 1 << 15

PARAMETERS = machine.PARAMETERS | {
    "C": ("float", "The cost of a unit of margin that a row falls short by."),
    "probability": (
        "bool",
        "Whether to learn `predict_proba` too, by Platt scaling on five folds. The fit then takes "
        "about four times as long.",
    ),
    "decision_function_shape": (
        '{"ovr", "ovo"}',
        "Whether `decision_function` has a column for each class, or for each pair.",
    ),
    "break_ties": (
        "bool",
        "Whether tied votes go by the pairs' values, and not to the first class.",
    ),
    "random_state": ("int, RandomState or None", "Seeds the folds of `probability`."),
}


@documenter(PARAMETERS)
class SVC(ClassifierMixin, KernelMachine):
    """A soft-margin support vector classifier, with a machine for each pair of classes.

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
    probA_, probB_ : ndarray of shape (pairs,)
        With `probability`, the factor and intercept of each machine's sigmoid; otherwise empty.
    fit_status_ : int
        1 if a machine did not converge, and otherwise 0.
    """

    probability: bool | str
    class_weight: Any
    decision_function_shape: str
    break_ties: bool
    classes_: NDArray[Any]

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KernelMachine._parameter_constraints,
        "probability": ["boolean", Hidden(StrOptions({"deprecated"}))],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
        "random_state": ["random_state"],
    }
    _state_names = KernelMachine._state_names | {"classes_", "class_weight_", "_sigmoids"}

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
        if self.probability != "deprecated":
            warn_deprecated("The `probability` parameter", CALIBRATION_ADVICE)
        with self._fitting() as staged:
            table = staged._read_training(X)
            staged.classes_, labels = read_labels(self, y, table.shape[0])
            weights = staged._weigh(labels, read_bound_weights(sample_weight, len(labels)))
            rows = weighted_rows(len(labels), weights)
            dual = staged._pose(table, rows, weights)
            rows, count = rows[np.argsort(labels[rows], kind="stable")], len(staged.classes_)
            fits = 1 + CALIBRATION_FOLDS * self._wants_probabilities()
            with progress_bar(self.verbose, fits * math.comb(count, 2), "pair") as progress:
                solve = partial(staged._solve, dual, labels, weights, progress)
                coefficients, intercepts, steps, converged = solve(rows)
                if fits > 1:
                    staged._sigmoids = staged._calibrate(dual, labels, rows, solve)
            # scikit-learn turns a lone machine round, so that it favours the second class.
            sign = -1 if count == 2 else 1
            staged.intercept_ = sign * intercepts
            staged.n_iter_ = steps.clip(max=2**31 - 1).astype(np.int32)
            coefficients = sign * coefficients.reshape(count - 1, -1)
            staged.n_support_ = staged._count(labels[rows[coefficients.any(axis=0)]])
            staged._keep_solution(table, dual, rows, coefficients, converged)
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

    def _wants_probabilities(self) -> bool:
        return bool(self.probability) and self.probability != "deprecated"

    def _check_probability(self) -> bool:
        if not self._wants_probabilities():
            raise AttributeError("predict_proba is not available when probability=False")
        return True

    @available_if(_check_probability)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """Return each row's class probabilities. The largest need not be the class of `predict`."""
        slopes, intercepts = self._fitted_sigmoids()
        if not len(slopes):
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        count = len(self.classes_)
        factors = slopes * (-1 if count == 2 else 1)
        step = 1 + COUPLED_VALUES // len(slopes)

        def reduce(values: Floats) -> Floats:
            chunks = np.split(values, range(step, len(values), step))
            return np.concatenate([couple(v, factors, intercepts, count) for v in chunks])

        with one_blas_thread:
            return self._reduce_pairs(X, reduce)

    @available_if(_check_probability)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Floats:
        """Return the natural logarithm of `predict_proba`."""
        return np.asarray(np.log(self.predict_proba(X)))

    @property
    def probA_(self) -> Floats:
        warn_deprecated("Attribute `probA_`", CALIBRATION_ADVICE)
        return np.asarray(self._fitted_sigmoids()[0])

    @property
    def probB_(self) -> Floats:
        warn_deprecated("Attribute `probB_`", CALIBRATION_ADVICE)
        return np.asarray(self._fitted_sigmoids()[1])

    def _fitted_sigmoids(self) -> Floats:
        self._require_fitted()
        return np.asarray(vars(self).get("_sigmoids", np.empty((2, 0))))

    def _weigh(self, labels: Labels, weights: Floats | None) -> Floats:
        count = len(self.classes_)
        if count > MAX_CLASSES:
            raise ValueError(f"SVC takes at most {MAX_CLASSES:,} classes. For more, use LinearSVC.")
        self.class_weight_ = class_weights(self.class_weight, self.classes_, labels, None)
        weights = self.class_weight_[labels] * (1 if weights is None else weights)
        if (present := np.count_nonzero(np.bincount(labels, weights))) < 2:
            cause = "Invalid input - all samples with positive weights belong to the same class. "
            cause = cause if present == 1 < count else ""
            raise ValueError(
                f"{cause}The number of classes has to be greater than one; got {present} class."
            )
        return np.asarray(weights)

    def _count(self, labels: Labels) -> NDArray[np.int32]:
        return np.bincount(labels, minlength=len(self.classes_)).astype(np.int32)

    def _solve(self, dual: Dual, labels: Labels, weights: Floats, progress: Any, rows: Rows) -> Any:
        """`rows` are grouped by class."""
        sizes, bounds = self._count(labels[rows]), self.C * weights[rows]
        return dual.solve(_core.fit_machines, rows, sizes, bounds, progress)

    def _calibrate(self, dual: Dual, labels: Labels, rows: Rows, solve: Any) -> Floats:
        """Each pair's sigmoid, from the values of rows that its machine was fitted without."""
        count, noise = len(self.classes_), np.random.default_rng(self._seed()).random(len(rows))
        folds = np.argsort(np.lexsort((noise, labels[rows]))) % CALIBRATION_FOLDS  # stratified
        pair_of = np.zeros((count, count), np.intp)
        first, second = np.triu_indices(count, 1)
        pair_of[first, second] = pair_of[second, first] = range(len(first))
        values = np.empty((len(labels), count))  # of each row, against each other class
        for fold in range(CALIBRATION_FOLDS):
            training = rows[folds != fold]
            coefficients, intercepts, *_ = solve(training)
            coefficients = coefficients.reshape(count - 1, -1)
            is_support = coefficients.any(axis=0)
            supports = training[is_support]
            machines = self._count(labels[supports]), coefficients[:, is_support].ravel()
            cls = _core.MachinePredictor32 if dual.is_single else _core.MachinePredictor64
            predictor = cls(dual.features, supports, *machines, intercepts, dual.kernel.function())
            for chunk in chunks_of(rows[folds == fold], len(first)):
                by_pair = predictor.decide(dual.features, dual.threads, chunk)
                values[chunk] = np.take_along_axis(by_pair, pair_of[labels[chunk]], 1)
        by_class = np.split(values[rows], np.cumsum(self._count(labels[rows])))
        pairs = combinations(range(count), 2)
        with one_blas_thread:
            return np.column_stack(
                [fit_sigmoid(by_class[a][:, b], by_class[b][:, a]) for a, b in pairs]
            )

    def _choose(self, values: Floats) -> NDArray[Any]:
        if len(self.classes_) == 2:
            return values[:, 0] > 0
        return _core.best_columns(self._count_wins(values, self.break_ties))

    def _count_wins(self, values: Floats, nudged: bool) -> Floats:
        return _core.count_wins(values.ravel(), len(self.classes_), nudged)

    def _check_state(self) -> None:
        super()._check_state()
        fitted, pairs = vars(self), len(self.intercept_)
        if np.shape(fitted.get("classes_", ())) != self.n_support_.shape or (
            "_sigmoids" in fitted and np.shape(self._sigmoids) != (2, pairs)
        ):
            raise ValueError("Damaged model: its support vectors do not match its classes.")
