"""Ordinary least squares."""

import warnings
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from hornbeam._base.docstrings import documenter
from hornbeam._base.sklearn_private import Interval
from hornbeam._base.threads import one_blas_thread
from hornbeam._data.alignment import check_row_order
from hornbeam._data.targets import Floats
from hornbeam._linear.base import SHARED_PARAMETERS, LinearRegressor
from hornbeam._linear.least_squares_solvers import solve_least_squares
from hornbeam._linear.normal_equations import MAX_DIRECT_COLUMNS, Problem, Solution
from hornbeam._linear.offset_descent import solve_positive_with_offsets
from hornbeam._linear.offsets import Basis, cancel_offsets

PARAMETERS = SHARED_PARAMETERS | {
    "tol": (
        "float",
        "Singular values of the standardised columns under this fraction of the largest count as "
        "0. For a sparse table of over 128 columns, the tolerance of an iterative method.",
    ),
}


@documenter(PARAMETERS)
class LinearRegression(LinearRegressor):
    """Least squares in double precision, whatever the columns' units and offsets.

    Attributes
    ----------
    coef_ : ndarray of shape (features,) or (outputs, features)
        The coefficients; of equally good ones, the shortest.
    intercept_ : float or ndarray
        The prediction at zero.
    rank_ : int
        The rank of the centred X, if it was solved directly and without `positive`.
    singular_ : ndarray
        Its singular values, to within about 1e-8 of the largest; 1e-6 for a large float32 table.
    """

    rank_: int | None
    singular_: Floats
    tol: float
    positive: bool

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "fit_intercept": ["boolean"],
        "copy_X": ["boolean"],
        "tol": [Interval(Real, 0, None, closed="left")],
        "n_jobs": LinearRegressor._parameter_constraints["n_jobs"],
        "positive": ["boolean"],
    }
    _state_names = LinearRegressor._state_names | {"rank_", "singular_"}

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimise the weighted squared error. y may have several columns."""
        check_row_order(X, y, sample_weight)
        with self._fitting() as staged, one_blas_thread:
            problem = Problem.read(staged, X, y, sample_weight)
            solution, basis = self._solve(problem)
            staged._keep(solution, problem, basis, np.ndim(problem.target_means) == 0)
            if solution.singular is not None:
                staged.rank_ = solution.rank
                staged.singular_ = solution.singular * np.sqrt(problem.total_weight)
        return self

    def _solve(self, problem: Problem) -> tuple[Solution, Basis | None]:
        """The solution is in the columns of the basis, if there is one."""
        table, basis = problem.table, None
        # A wide dense table gets an SVD if it needs one, which can tell such columns apart.
        is_wide = not table.sparse and table.shape[1] >= max(
            len(problem.rows), MAX_DIRECT_COLUMNS + 1
        )
        if self.positive:
            if found := solve_positive_with_offsets(problem, np.zeros(problem.targets.shape[1])):
                if not found.converged:
                    message = "Least squares did not converge. Subtract the columns' offsets."
                    warnings.warn(message, ConvergenceWarning, stacklevel=3)
                return found, None
        elif not problem.centred and not is_wide:
            basis = cancel_offsets(table, problem.rows, 0, is_l1=False)
        if basis:
            problem = problem._replace(table=basis.table)
        return solve_least_squares(problem, self.positive, self.tol), basis
