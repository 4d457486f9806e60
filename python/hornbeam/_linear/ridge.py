"""Ridge regression."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from hornbeam._base.docstrings import documenter
from hornbeam._base.numeric import is_mostly_zeros
from hornbeam._base.sklearn_private import Interval, StrOptions
from hornbeam._base.threads import one_blas_thread
from hornbeam._data.alignment import check_row_order
from hornbeam._data.targets import Floats
from hornbeam._linear.base import SHARED_PARAMETERS, LinearRegressor
from hornbeam._linear.coordinate_descent import Descent
from hornbeam._linear.least_squares_solvers import solve_least_squares
from hornbeam._linear.normal_equations import MAX_DIRECT_COLUMNS, Problem, Solution
from hornbeam._linear.offset_descent import (
    MIN_SLOW_OFFSET_RATIO,
    OffsetDescent,
    solve_positive_with_offsets,
)
from hornbeam._linear.offsets import remove_offsets
from hornbeam._linear.ridge_solvers import solve_sparse, solve_tall, solve_wide

SOLVERS = {"auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"}

PARAMETERS = SHARED_PARAMETERS | {
    "alpha": ("float or array-like", "The penalty's strength, or one for each target."),
    "max_iter": ("int or None", "The most steps of an iterative method."),
    "tol": (
        "float",
        "For a sparse table of over 128 columns, a relative residual of tol / 10 ends the fit.",
    ),
    "solver": (
        "str",
        "The table's shape decides the method, so this is only checked: `positive` needs "
        '"auto" or "lbfgs", and "svd", "cholesky" and "saga" take no intercept on sparse X.',
    ),
}


@documenter(PARAMETERS)
class Ridge(LinearRegressor):
    """Least squares with an L2 penalty.

    Attributes
    ----------
    coef_ : ndarray of shape (features,) or (targets, features)
        The coefficients.
    intercept_ : float or ndarray
        The prediction at zero.
    n_iter_ : ndarray of shape (targets,)
        The steps taken: 1 for a direct method.
    solver_ : str
        `solver`, or for "auto" the method that was used: "cholesky", "sparse_cg", "nnls" or "cd".
    """

    alpha: Any
    max_iter: int | None
    tol: float
    solver: str
    positive: bool
    n_iter_: NDArray[np.int32]
    solver_: str

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "alpha": [Interval(Real, 0, None, closed="left"), "array-like"],
        "max_iter": [Interval(Integral, 1, None, closed="left"), None],
        "tol": [Interval(Real, 0, None, closed="left")],
        "solver": [StrOptions(SOLVERS)],
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
        **{name: ["boolean"] for name in ("fit_intercept", "copy_X", "positive")},
    }
    _state_names = LinearRegressor._state_names | {"n_iter_", "solver_"}

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimise the weighted sum of squared errors plus alpha coef², for each column of y."""
        check_row_order(X, y, sample_weight)
        with self._fitting() as staged, one_blas_thread:
            problem = Problem.read(staged, X, y, sample_weight)
            self._check_solver(problem)
            table, outputs, basis = problem.table, problem.targets.shape[1], None
            l2 = self._alphas(outputs) / problem.total_weight
            if problem.centred or not self.positive:
                basis = remove_offsets(table, problem.rows, problem.centred, is_l1=False)
            method, found = self._solve(
                problem._replace(table=basis.table) if basis else problem, l2
            )
            staged._keep(found, problem, basis, outputs == 1)
            staged._round_results(table, y)
            staged.n_iter_ = np.full(outputs, found.steps, np.int32)
            staged.solver_ = method if self.solver == "auto" else self.solver
            if not found.converged:
                message = f"Ridge did not converge in {staged.n_iter_.max()} steps. Raise max_iter."
                warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _check_solver(self, problem: Problem) -> None:
        """The name has no effect here, but a program should also run on scikit-learn."""
        solver, centres_sparse = self.solver, problem.table.sparse and problem.centred
        if self.positive and solver not in ("auto", "lbfgs"):
            raise ValueError(f"solver={solver!r} does not support positive=True. Use 'auto'.")
        if centres_sparse and solver in ("svd", "cholesky", "saga"):
            raise ValueError(
                f"solver={solver!r} does not support an intercept on sparse X. Use 'auto'."
            )
        if centres_sparse and solver == "sag" and self.max_iter is None and self.tol > 1e-4:
            message = (
                '"sag" solver requires many steps for an intercept on sparse X, so another method '
                "is used. Set solver='auto'."
            )
            warnings.warn(message, UserWarning, stacklevel=3)

    def _alphas(self, outputs: int) -> Floats:
        alphas = np.asarray(self.alpha, np.float64).ravel()
        if len(alphas) not in (1, outputs):
            raise ValueError(
                "Number of targets and number of penalties do not correspond: "
                f"{len(alphas)} != {outputs}"
            )
        if not all(0 <= alpha < np.inf for alpha in alphas.tolist()):
            raise ValueError(f"alpha must be finite and not negative, got {self.alpha}.")
        return np.full(outputs, alphas)

    def _solve(self, problem: Problem, l2: Floats) -> tuple[str, Solution]:
        table, columns = problem.table, problem.table.shape[1]
        is_tall = columns < len(problem.rows) and not is_mostly_zeros(table)
        direct = "nnls" if self.positive else "cholesky"
        if self.positive and (found := solve_positive_with_offsets(problem, l2, self.max_iter)):
            return "cd", found
        if not l2.any():
            return direct, solve_least_squares(problem, self.positive, 1e-6)
        if len(problem.rows) <= columns <= MAX_DIRECT_COLUMNS and not self.positive:
            # The columns' products are singular, and rounding would hide a small penalty in them.
            return direct, solve_wide(problem, l2)
        if is_tall or columns <= MAX_DIRECT_COLUMNS:
            return direct, solve_tall(problem, l2, self.positive)
        if self.positive:
            descent = OffsetDescent.if_needed(problem, MIN_SLOW_OFFSET_RATIO, 2) or Descent(problem)
            return "cd", descent.run(0, l2, True, self.tol / 100, self.max_iter or 15_000)
        if is_mostly_zeros(table):
            return "sparse_cg", solve_sparse(problem, l2, self.tol, self.max_iter)
        return direct, solve_wide(problem, l2)
