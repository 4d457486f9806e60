"""Ordinary least squares."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin

from hornbeam._base.docstrings import documenter
from hornbeam._base.sklearn_private import Interval
from hornbeam._base.threads import one_blas_thread, thread_count
from hornbeam._data.alignment import RegressorMixin, check_row_order
from hornbeam._data.input import read_for_fit
from hornbeam._data.rows import weight_fractions, weighted_rows
from hornbeam._data.targets import Floats, read_outputs, read_weights
from hornbeam._linear.base import LinearModel
from hornbeam._linear.least_squares_solvers import Problem, solve_sparse, solve_tall, solve_wide

# Up to this many columns even a sparse or wide table is solved by its normal equations.
MAX_DIRECT_COLUMNS = 128

PARAMETERS = {
    "copy_X": ("bool", "Has no effect: X is never changed."),
    "tol": (
        "float",
        "Singular values of the standardised columns under this fraction of the largest count as "
        "0. For a sparse table of over 128 columns, the tolerance of LSQR.",
    ),
    "positive": ("bool", "Whether coefficients must not be negative."),
}


@documenter(PARAMETERS)
class LinearRegression(MultiOutputMixin, RegressorMixin, LinearModel):
    """Least squares in double precision, whatever the columns' units and offsets.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    coef_ : ndarray of shape (features,) or (outputs, features)
        The coefficients; of equally good ones, the shortest.
    intercept_ : float or ndarray
        The prediction at zero.
    rank_ : int
        The rank of the centred X, if it was solved directly and without `positive`.
    singular_ : ndarray
        Its singular values, to within about 1e-8 of the largest.
    {attributes}
    """

    fit_intercept: bool
    tol: float
    positive: bool

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "fit_intercept": ["boolean"],
        "copy_X": ["boolean"],
        "tol": [Interval(Real, 0, None, closed="left")],
        "n_jobs": LinearModel._parameter_constraints["n_jobs"],
        "positive": ["boolean"],
    }
    _state_names = LinearModel._state_names | {"rank_", "singular_"}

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
            staged._solve(X, y, sample_weight)
        return self

    def predict(self, X: Any) -> Floats:
        """Return the predictions, with as many dimensions as the y that was fitted."""
        predictions = self._apply(X)
        return predictions[:, 0] if np.ndim(self.coef_) == 1 else predictions

    def _solve(self, X: Any, y: Any, sample_weight: Any) -> None:
        table = read_for_fit(self, X)
        count, columns = table.shape
        outputs = read_outputs(self, y, count)
        weights = read_weights(sample_weight, count)
        rows = weighted_rows(count, weights)
        fractions = weight_fractions(rows, weights)
        targets = outputs.reshape(count, -1)[rows if len(rows) < count else slice(None)]
        centred = bool(self.fit_intercept)
        origins, targets = targets[0] * centred, targets - targets[0] * centred
        shifts = fractions @ targets * centred
        targets -= shifts
        target_means = origins + shifts
        threads = thread_count(self.n_jobs)
        problem = Problem(
            table, rows, fractions, targets, centred, self.tol, threads, weights is None
        )

        many_columns = columns > MAX_DIRECT_COLUMNS
        if table.sparse and many_columns and not self.positive:
            solution = solve_sparse(problem)
        elif len(rows) <= columns and many_columns:
            solution = solve_wide(problem, self.positive)
        else:
            solution = solve_tall(problem, self.positive)

        coef = np.ascontiguousarray(solution.coef.T)
        intercept = target_means - coef @ solution.means
        if not (np.isfinite(coef).all() and np.isfinite(intercept).all()):
            raise ValueError("The coefficients overflow: X or y has values too large or too small.")
        self.coef_ = coef[0] if outputs.ndim == 1 else coef
        self.intercept_ = (intercept[0] if outputs.ndim == 1 else intercept) if centred else 0.0
        if solution.singular is not None:
            self.rank_ = solution.rank
            self.singular_ = solution.singular * np.sqrt(
                count if weights is None else weights.sum()
            )
