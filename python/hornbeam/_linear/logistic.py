"""Logistic regression."""

import warnings
from itertools import islice
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from hornbeam import _core
from hornbeam._docstrings import documenter
from hornbeam._input import Table, read_for_fit
from hornbeam._linear.base import LinearClassifier
from hornbeam._linear.curvature import Curvature
from hornbeam._linear.logistic_problem import LogisticProblem
from hornbeam._linear.margins import fit_margins
from hornbeam._minimise import gradient_descent, quasi_newton
from hornbeam._numeric import PROBABILITIES, is_mostly_zeros
from hornbeam._progress import progress_bar
from hornbeam._rows import weighted_rows
from hornbeam._sklearn import Interval, StrOptions
from hornbeam._targets import Floats, Labels, read_labels, read_weights, weigh_rows
from hornbeam._threads import one_blas_thread, thread_count

SOLVERS = {"lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga", "gd"}
LOGISTIC, SOFTMAX = _core.Output.logistic, _core.Output.softmax

# When rounding leaves no step that helps, a gradient up to this still counts as the optimum.
MAX_STALLED_SLOPE = 1e-2

PARAMETERS = {
    "penalty": (
        '{"l2", "l1", "elasticnet"} or None',
        "scikit-learn's older way to choose the penalty. If given, it overrides `l1_ratio`.",
    ),
    "C": ("float", "The inverse of the penalty's strength. Infinity means no penalty."),
    "l1_ratio": ("float", "0 for an L2 penalty, 1 for L1, and between them an elastic net."),
    "dual": ("bool", "Has no effect."),
    "tol": (
        "float",
        "Fitting stops when a step promises to lower the objective by less than about 10 tol², "
        'and no entry of the gradient exceeds 10 tol. For solver="gd", when none exceeds tol.',
    ),
    "intercept_scaling": (
        "float",
        'With solver="liblinear", the intercept is penalised as a constant column of this value.',
    ),
    "random_state": ("int, RandomState or None", "Has no effect: nothing is random."),
    "solver": (
        "str",
        '"gd" is plain gradient descent. scikit-learn\'s names all run a preconditioned L-BFGS, '
        "or for two sparse classes under L1, Newton's method by coordinate descent. All take "
        'every penalty; "liblinear" also penalises the intercept.',
    ),
    "max_iter": ("int", "The most steps."),
    "warm_start": ("bool", "Whether `fit` starts from the present coefficients."),
}


@documenter(PARAMETERS)
class LogisticRegression(LinearClassifier):
    """Binary or multinomial logistic regression. Columns need no scaling to reach the optimum.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : ndarray
        The sorted class labels.
    coef_ : ndarray of shape (1 or classes, features)
        The change in log odds for one unit of each feature.
    intercept_ : ndarray
        The log odds at zero.
    n_iter_ : ndarray of shape (1,)
        The steps taken.
    {attributes}
    """

    penalty: str | None
    C: float
    l1_ratio: float | None
    tol: float
    fit_intercept: bool
    intercept_scaling: float
    class_weight: Any
    solver: str
    max_iter: int
    verbose: int
    warm_start: bool

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **LinearClassifier._parameter_constraints,
        "penalty": [StrOptions({"l1", "l2", "elasticnet", "deprecated"}), None],
        "C": [Interval(Real, 0, None, closed="right")],
        "l1_ratio": [Interval(Real, 0, 1, closed="both"), None],
        "dual": ["boolean"],
        "tol": [Interval(Real, 0, None, closed="left")],
        "fit_intercept": ["boolean"],
        "intercept_scaling": [Interval(Real, 0, None, closed="neither")],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "solver": [StrOptions(SOLVERS)],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "warm_start": ["boolean"],
    }

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimise the weighted log loss plus the penalty."""
        with self._fitting() as draft, one_blas_thread:
            table, labels, weights = draft._read_training(X, y, sample_weight)
            resumes = self.warm_start and self.__sklearn_is_fitted__()
            if not resumes and draft._suits_columns(table):
                draft._solve_by_columns(table, labels, weights)
                return self
            problem = draft._pose(table, labels, weights)
            if resumes:
                start = problem.to_point(
                    *draft._starting_point(self._dense_coef(), self.intercept_)
                )
            else:
                # Curvature is highest here, so the first steps cannot overshoot.
                start = np.zeros_like(problem.l2)
            draft.coef_, draft.intercept_ = problem.to_coefficients(draft._solve(problem, start))
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's class probabilities, in the order of `classes_`."""
        self._require_fitted()
        return self._apply(X, PROBABILITIES, LOGISTIC if len(self.classes_) == 2 else SOFTMAX)

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the natural logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _read_training(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Table, Labels, Floats | None]:
        table = read_for_fit(self, X)
        rows = table.shape[0]
        self.classes_, labels = read_labels(self, y, rows)
        weights = weigh_rows(
            self.class_weight, self.classes_, labels, read_weights(sample_weight, rows)
        )
        return table, labels, weights

    def _penalties(self) -> tuple[float, float]:
        """The strengths of the L2 and the L1 term."""
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError('penalty="elasticnet" needs an l1_ratio.')
        ratio = {"l2": 0, "l1": 1}.get(self.penalty or "", self.l1_ratio or 0)
        strength = 0 if self.penalty is None else 1 / self.C
        return strength * (1 - ratio), strength * ratio

    def _suits_columns(self, table: Table) -> bool:
        """Under an L1 penalty most sparse columns stay at 0, and coordinate descent skips them."""
        l2, l1 = self._penalties()
        return (
            l1 > l2 == 0
            and self._count_outputs() == 1
            and self.solver != "gd"
            and is_mostly_zeros(table)
        )

    def _solve_by_columns(self, table: Table, labels: Labels, weights: Floats | None) -> None:
        weighted_rows(len(labels), weights)
        is_penalised = self.solver == "liblinear"
        constant = (self.intercept_scaling if is_penalised else 1) if self.fit_intercept else 0
        settings = _core.MarginSettings(
            loss=_core.MarginLoss.logistic,
            is_l1=True,
            constant=constant,
            penalises_constant=is_penalised,
            tolerance=self.tol,
            max_steps=min(self.max_iter, 2**31 - 1),
        )
        own = self.C * (np.ones(len(labels)) if weights is None else weights)
        with progress_bar(self.verbose, 1, "fit") as progress:
            found = fit_margins(table, labels, (own, own), 1, settings, 0, 1, progress)
        self.coef_, self.intercept_ = (
            found.coefficients[:, :-1],
            found.coefficients[:, -1] * constant,
        )
        self._report(found.steps, found.converged)

    def _pose(self, table: Table, labels: Labels, weights: Floats | None) -> LogisticProblem:
        intercept_penalty = 1 / self.intercept_scaling if self.solver == "liblinear" else 0
        return LogisticProblem(
            table,
            labels,
            weights,
            self._count_outputs(),
            self._penalties(),
            intercept_penalty if self.fit_intercept else None,
            thread_count(self.n_jobs),
        )

    def _solve(self, problem: LogisticProblem, x: Floats) -> Floats:
        if self.solver == "gd":
            steps = gradient_descent(problem, x, problem.l1)
        else:
            # Newton's steps cross an outlier's exponential tail one log odds at a time, unless
            # they are stretched.
            flattening = 0.05 if problem.has_outliers else 0.9
            curvature = Curvature(problem)
            steps = quasi_newton(problem, x, problem.l1, curvature, problem.noise, flattening)
        count, steepest, converged = 0, 0.0, False
        with progress_bar(self.verbose, self.max_iter, "step") as progress:
            for count, step in enumerate(islice(steps, self.max_iter), 1):
                x, steepest = step.point.x, problem.steepest(step.slope)
                if progress:
                    progress(count)
                if self.solver == "gd":
                    converged = steepest <= self.tol
                else:
                    converged = step.promised <= 10 * self.tol**2 and steepest <= 10 * self.tol
                if converged:
                    break
        self._report(count, converged or (count < self.max_iter and steepest <= MAX_STALLED_SLOPE))
        return x

    def _report(self, count: int, converged: bool) -> None:
        if not converged:
            advice = "Raise max_iter or tol." if count == self.max_iter else "Centre the columns."
            warnings.warn(
                f"LogisticRegression did not converge in {count} steps of max_iter="
                f"{self.max_iter}. {advice}",
                ConvergenceWarning,
                stacklevel=4,
            )
        self.n_iter_ = np.array([count], np.int32)
