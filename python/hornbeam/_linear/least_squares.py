"""Ordinary least squares."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from hornbeam._base.docstrings import documenter
from hornbeam._base.sklearn_private import Interval
from hornbeam._base.threads import one_blas_thread
from hornbeam._data.alignment import check_row_order
from hornbeam._data.targets import Floats
from hornbeam._linear.base import SHARED_PARAMETERS, LinearRegressor
from hornbeam._linear.least_squares_solvers import solve_least_squares
from hornbeam._linear.normal_equations import Problem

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
            solution = solve_least_squares(problem, self.positive, self.tol)
            staged._keep(solution, problem, None, np.ndim(problem.target_means) == 0)
            if solution.singular is not None:
                staged.rank_ = solution.rank
                staged.singular_ = solution.singular * np.sqrt(problem.total_weight)
        return self
