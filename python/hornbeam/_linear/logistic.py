"""Logistic regression."""

import warnings
from collections.abc import Callable
from itertools import islice
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if

from hornbeam import _core
from hornbeam._base.callbacks import FitReporter, reporting
from hornbeam._base.docstrings import documenter
from hornbeam._base.minimise import gradient_descent, quasi_newton
from hornbeam._base.numeric import PROBABILITIES, for_many_passes, is_mostly_zeros
from hornbeam._base.progress import progress_bar
from hornbeam._base.sampling import INT32_MAX
from hornbeam._base.sklearn_private import (
    HAS_CALLBACKS,
    Hidden,
    Interval,
    StrOptions,
    set_callbacks,
)
from hornbeam._base.threads import one_blas_thread, thread_count
from hornbeam._data.alignment import check_row_order
from hornbeam._data.input import Table, read_for_fit
from hornbeam._data.rows import total_weight, weighted_rows
from hornbeam._data.targets import Floats, Labels, read_labels, read_weights, weigh_rows
from hornbeam._linear.base import SHARED_PARAMETERS, LinearClassifier
from hornbeam._linear.curvature import Curvature
from hornbeam._linear.logistic_problem import (
    LogisticProblem,
    has_sparse_outliers,
    is_small_and_tame,
)
from hornbeam._linear.margins import fit_margins
from hornbeam._linear.offsets import remove_offsets
from hornbeam._linear.wide_logistic import fit_wide, is_wide

SOLVERS = {
    *("auto", "lbfgs", "liblinear", "sag", "saga", "gd"),
    *("newton-cg", "newton-cholesky", "newton-cd", "newton-cd-gram"),
}
SOFTMAX = _core.Output.softmax

# How the warning begins for each solver's name. Programs filter it by scikit-learn's text.
NOT_CONVERGED = {
    **dict.fromkeys(("auto", "lbfgs"), "lbfgs failed to converge"),
    **dict.fromkeys(
        ("sag", "saga"), "The max_iter was reached which means the coef_ did not converge"
    ),
    "newton-cg": "newton-cg failed to converge. Increase the number of iterations",
    "liblinear": "Liblinear failed to converge, increase the number of iterations",
    "gd": "Gradient descent failed to converge",
}

# When rounding leaves no step that helps, a gradient up to this still counts as the optimum.
MAX_STALLED_GRADIENT = 1e-2

# The core's solvers minimise the penalty plus C times the weighted losses. Beyond these values of C
# times the total weight, one of the two is lost beside the other.
MIN_CORE_COST, MAX_CORE_COST = 1e-6, 1e15

# scikit-learn's default for a parameter that it is retiring. It stands for the usual value.
DEPRECATED = Hidden(StrOptions({"deprecated"}))

Coefficients = tuple[Floats, Floats]  # coef_ and intercept_


class Solution(NamedTuple):
    coef: Floats
    intercept: Floats
    steps: int
    converged: bool
    method: str


PARAMETERS = SHARED_PARAMETERS | {
    "penalty": (
        '{"l2", "l1", "elasticnet"} or None',
        "scikit-learn's older way to choose the penalty. If given, it overrides `l1_ratio`.",
    ),
    "alpha": ("float", "The penalty's strength. 0 means no penalty."),
    "C": ("float", "1 / alpha. Set only one of the two."),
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
    "solver": (
        "str",
        '"gd" is plain gradient descent. scikit-learn\'s names all run a preconditioned L-BFGS, '
        "or Newton's method where the table's shape suits that better. All take "
        'every penalty; "liblinear" also penalises the intercept.',
    ),
    "max_iter": ("int", "The most steps."),
    "multi_class": (
        '{"auto", "multinomial", "ovr"}',
        '"ovr" fits each of three or more classes against the rest, and not all of them together.',
    ),
}


@documenter(PARAMETERS)
class LogisticRegression(LinearClassifier):
    """Binary or multinomial logistic regression. Columns need no scaling to reach the optimum.

    Attributes
    ----------
    coef_ : ndarray of shape (1 or classes, features)
        The change in log odds for one unit of each feature.
    intercept_ : ndarray
        The log odds at zero.
    n_iter_ : ndarray of shape (1,)
        The steps taken; with multi_class="ovr", by each class.
    solver_ : str
        `solver`, or for "auto" the method that was used: "lbfgs", "newton-cg", "newton-cd" or
        "newton-cholesky".
    """

    penalty: str | None
    alpha: float
    C: float | str
    l1_ratio: float | None
    tol: float
    intercept_scaling: float | str
    class_weight: Any
    solver: str
    max_iter: int
    multi_class: str
    verbose: int
    warm_start: bool

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **LinearClassifier._parameter_constraints,
        "penalty": [StrOptions({"l1", "l2", "elasticnet", "deprecated"}), None],
        "alpha": [Interval(Real, 0, None, closed="left")],
        "C": [Interval(Real, 0, None, closed="right"), DEPRECATED],
        "l1_ratio": [Interval(Real, 0, 1, closed="both"), None],
        "dual": ["boolean", DEPRECATED],
        "tol": [Interval(Real, 0, None, closed="left")],
        "fit_intercept": ["boolean"],
        "intercept_scaling": [Interval(Real, 0, None, closed="neither"), DEPRECATED],
        "class_weight": [dict, StrOptions({"balanced"}), None],
        "solver": [StrOptions(SOLVERS)],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "multi_class": [StrOptions({"auto", "multinomial", "ovr"}), DEPRECATED],
        "warm_start": ["boolean"],
    }
    _state_names = LinearClassifier._state_names | {"solver_", "_is_one_vs_rest"}
    _is_one_vs_rest = False

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        alpha: float = 1.0,
        C: float | str = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool | str = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float | str = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int = 100,
        multi_class: str = "auto",
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimise the weighted log loss plus the penalty."""
        check_row_order(X, y, sample_weight)
        with (
            self._fitting() as staged,
            reporting(staged, X, y, sample_weight, self.max_iter) as reporter,
            one_blas_thread,
        ):
            table = for_many_passes(read_for_fit(staged, X), self.n_jobs)
            staged.classes_, labels = read_labels(staged, y, table.shape[0])
            weights, start = read_weights(sample_weight, len(labels)), None
            outputs = staged._count_outputs()
            if self.warm_start and self.__sklearn_is_fitted__():
                start = staged._check_start(self._dense_coef(), self.intercept_, outputs)
            if self.multi_class == "ovr" and outputs > 1:
                solutions = staged._fit_one_vs_rest(table, labels, weights, start)
            else:
                weights = weigh_rows(self.class_weight, staged.classes_, labels, weights)
                solutions = [staged._fit_model(table, labels, weights, outputs, start, reporter)]
            staged._keep(solutions)
            if self.solver != "liblinear":
                staged._round_to_input(table)
        return self

    @available_if(lambda _: HAS_CALLBACKS)  # type: ignore[untyped-decorator]
    def set_callbacks(self, *callbacks: Any) -> Self:
        """Report each step of `fit` to scikit-learn's callbacks, which needs its release 1.10."""
        return self._set_callbacks(callbacks)

    def _set_callbacks(self, callbacks: Any) -> Self:
        """Searches and pipelines hand down their callbacks by this name."""
        set_callbacks(self, callbacks)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's class probabilities, in the order of `classes_`."""
        self._require_fitted()
        if self._is_one_vs_rest or len(self.classes_) == 2:
            return self._one_vs_rest_probabilities(X)
        return self._apply(X, PROBABILITIES, SOFTMAX)

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the natural logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _penalties(self) -> tuple[float, float]:
        """The strengths of the L2 and the L1 term."""
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError('penalty="elasticnet" needs an l1_ratio.')
        inverse = 1 if isinstance(self.C, str) else self.C
        if inverse != 1 and self.alpha != 1:
            raise ValueError(
                f"Set either alpha or C, which is 1 / alpha, but not both: got alpha={self.alpha} "
                f"and C={self.C}."
            )
        ratio = {"l2": 0, "l1": 1}.get(self.penalty or "", self.l1_ratio or 0)
        strength = 0 if self.penalty is None else self.alpha / inverse
        return strength * (1 - ratio), strength * ratio

    def _penalised_constant(self) -> float:
        """The value of the column that stands for a penalised intercept, or else 0."""
        if not (self.fit_intercept and self.solver == "liblinear" and any(self._penalties())):
            return 0
        return 1 if isinstance(self.intercept_scaling, str) else self.intercept_scaling

    def _fit_one_vs_rest(
        self, table: Table, labels: Labels, weights: Floats | None, start: Coefficients | None
    ) -> list[Solution]:
        self._is_one_vs_rest = True
        is_balanced = self.class_weight == "balanced"  # then within each model
        if not is_balanced:
            weights = weigh_rows(self.class_weight, self.classes_, labels, weights)
        solutions = []
        for k in range(len(self.classes_)):
            is_class = (labels == k).astype(np.int32)
            by_row = weigh_rows(
                "balanced" if is_balanced else None, np.arange(2), is_class, weights
            )
            first = None if start is None else (start[0][[k]], start[1][[k]])
            solutions.append(self._fit_model(table, is_class, by_row, 1, first))
        return solutions

    def _fit_model(
        self,
        table: Table,
        labels: Labels,
        weights: Floats | None,
        outputs: int,
        start: Coefficients | None,
        reporter: FitReporter | None = None,
    ) -> Solution:
        """By the method that suits the table and the penalty."""
        (l2, l1), constant = self._penalties(), self._penalised_constant()
        has_intercept, threads = bool(self.fit_intercept), thread_count(self.n_jobs)
        rows, is_free = weighted_rows(len(labels), weights), has_intercept and not constant
        # Newton's methods start from 0, and report no steps.
        is_cold = self.solver != "gd" and start is None
        suits_cg = is_cold and l2 > l1 == 0 and reporter is None
        if suits_cg and is_wide(table):
            limits, column = (self.tol, self.max_iter), None if is_free else constant
            wide = fit_wide(table, labels, weights, outputs, l2, column, limits, threads)
            if wide and (wide.converged or wide.steps == self.max_iter):
                return Solution(*wide, "newton-cg")
        if basis := remove_offsets(table, rows, is_free, l1 > 0, constant):
            table, start = basis.table, start and basis.from_original(*start)
            has_intercept, constant = is_free, 0
        suits_cd = is_cold and l1 > l2 == 0
        if is_mostly_zeros(table):
            suits_core = outputs == 1 and (suits_cg or suits_cd) and not has_sparse_outliers(table)
        else:
            # With "lbfgs", adding a callback must not change the steps.
            is_lone = outputs == 1 and not (basis or reporter or self.solver == "lbfgs")
            suits_core = (suits_cg or suits_cd) and is_lone and is_small_and_tame(table, rows)
        total = total_weight(rows, weights)
        if suits_core and MIN_CORE_COST * (l1 or l2) < total < MAX_CORE_COST * (l1 or l2):
            found = self._solve_in_core(table, labels, weights, has_intercept, constant)
        else:
            scale = (1 / constant if constant else 0) if has_intercept else None
            overlaps = None
            if basis and l1 and not has_intercept:
                overlaps = basis.to_replaced @ basis.to_replaced.T
            problem = LogisticProblem(
                table, labels, weights, outputs, (l2, l1), scale, threads, overlaps
            )
            # Curvature is highest at 0, so the first steps from there cannot overshoot.
            x = np.zeros_like(problem.l2) if start is None else problem.to_point(*start)

            def is_stopped_at(x: Floats) -> bool:
                if reporter is None:
                    return False
                model = problem.to_coefficients(x)
                coef, intercept = basis.to_original(*model) if basis else model
                return reporter.reach("lbfgs-iter", {"coef_": coef, "intercept_": intercept})

            found = self._solve(problem, x, is_stopped_at)
        if not basis:
            return found
        coef, intercept = basis.to_original(found.coef, found.intercept)
        return found._replace(coef=coef, intercept=intercept)

    def _solve_in_core(
        self,
        table: Table,
        labels: Labels,
        weights: Floats | None,
        has_intercept: bool,
        penalised_constant: float,
    ) -> Solution:
        constant, (l2, l1) = penalised_constant or float(has_intercept), self._penalties()
        settings = _core.MarginSettings(
            loss=_core.MarginLoss.logistic,
            is_l1=l1 > 0,
            constant=constant,
            penalises_constant=penalised_constant > 0,
            tolerance=self.tol,
            max_steps=min(self.max_iter, INT32_MAX),
        )
        costs = (np.ones(len(labels)) if weights is None else weights) / (l1 or l2)
        with progress_bar(self.verbose, 1, "fit") as progress:
            found = fit_margins(
                table, labels, (costs, costs), 1, settings, 0, thread_count(self.n_jobs), progress
            )
        for_l2 = "newton-cg" if is_mostly_zeros(table) else "newton-cholesky"
        method = "newton-cd" if l1 else for_l2
        return Solution(*found.split(constant), found.steps, found.converged, method)

    def _solve(
        self, problem: LogisticProblem, x: Floats, is_stopped_at: Callable[[Floats], bool]
    ) -> Solution:
        is_stopped_at(x)
        if self.solver == "gd":
            steps = gradient_descent(problem, x, problem.l1)
        else:
            # Newton's steps cross an outlier's exponential tail one log odds at a time, unless
            # they are stretched.
            flattening = 0.05 if problem.has_outliers else 0.9
            steps = quasi_newton(
                problem, x, problem.l1, Curvature(problem), problem.noise, flattening, problem.shift
            )
        count, norm, converged = 0, 0.0, False
        with progress_bar(self.verbose, self.max_iter, "step") as progress:
            for count, step in enumerate(islice(steps, self.max_iter), 1):
                x, norm = step.point.x, problem.gradient_norm(step.subgradient)
                if progress:
                    progress(count)
                if self.solver == "gd":
                    converged = norm <= self.tol
                else:
                    converged = step.promised <= 10 * self.tol**2 and norm <= 10 * self.tol
                if converged := is_stopped_at(x) or converged:
                    break
        converged = converged or (count < self.max_iter and norm <= MAX_STALLED_GRADIENT)
        return Solution(*problem.to_coefficients(x), count, converged, "lbfgs")

    def _keep(self, solutions: list[Solution]) -> None:
        coefs, intercepts, steps, converged, methods = zip(*solutions, strict=True)
        self.solver_ = methods[0] if self.solver == "auto" else self.solver
        self.coef_, self.intercept_ = np.vstack(coefs), np.concatenate(intercepts)
        self.n_iter_ = np.array(steps, np.int32)
        if not all(converged):
            count = steps[converged.index(False)]
            advice = "Raise max_iter or tol." if count == self.max_iter else "Centre the columns."
            opening = NOT_CONVERGED.get(
                self.solver, f"Newton solver did not converge after {count} iterations"
            )
            warnings.warn(
                f"{opening}. LogisticRegression did not converge in {count} steps of max_iter="
                f"{self.max_iter}. {advice}",
                ConvergenceWarning,
                stacklevel=3,
            )
