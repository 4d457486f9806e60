"""Support vector regression."""

from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.docstrings import documenter
from hornbeam._base.progress import progress_bar
from hornbeam._base.sklearn_private import Interval
from hornbeam._data.alignment import RegressorMixin, check_row_order
from hornbeam._data.rows import weighted_rows
from hornbeam._data.targets import Floats, read_regression_targets
from hornbeam._svm import machine
from hornbeam._svm.machine import KernelMachine, read_bound_weights

PARAMETERS = machine.PARAMETERS | {
    "C": ("float", "The cost of a unit of error beyond `epsilon`."),
    "epsilon": ("float", "An error up to this size costs nothing. It is in the unit of y."),
    "tol": ("float", "How far the result may be from the optimality conditions, in the unit of y."),
}


@documenter(PARAMETERS)
class SVR(RegressorMixin, KernelMachine):
    """Epsilon-insensitive support vector regression with a kernel.

    Attributes
    ----------
    support_, support_vectors_, n_support_ : ndarray
        The support vectors' indices in the training rows, their values, and their number.
    dual_coef_ : ndarray of shape (1, support vectors)
        Each one's signed multiplier.
    intercept_ : ndarray of shape (1,)
        The constant in every prediction.
    coef_ : ndarray of shape (1, features)
        With the linear kernel, the weights.
    n_iter_ : int
        The steps that the solver took.
    fit_status_ : int
        1 if it did not converge, and otherwise 0.
    """

    epsilon: float

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **KernelMachine._parameter_constraints,
        "epsilon": [Interval(Real, 0, None, closed="left")],
    }

    def __init__(
        self,
        *,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the dual. A row's bound is C times its weight; at 0 it is ignored."""
        check_row_order(X, y, sample_weight)
        with self._fitting() as staged:
            table = staged._read_training(X)
            targets = read_regression_targets(self, y, table.shape[0])
            weights = read_bound_weights(sample_weight, len(targets))
            rows = weighted_rows(len(targets), weights)
            weights = np.ones(len(rows)) if weights is None else weights[rows]
            centre = np.median(targets[rows])  # so that an offset does not swamp the gradients
            targets = targets[rows] - centre
            dual = staged._pose(table, rows, weights, self.epsilon, np.ptp(targets))
            with progress_bar(self.verbose, 1, "machine") as progress:
                coefficients, intercepts, steps, converged = dual.solve(
                    _core.fit_regressor, rows, targets, self.C * weights, progress
                )
            staged.intercept_, staged.n_iter_ = intercepts + centre, int(steps[0])
            staged.n_support_ = np.array([np.count_nonzero(coefficients)], np.int32)
            staged._keep_solution(table, dual, rows, coefficients[np.newaxis], converged)
        return self

    def predict(self, X: Any) -> Floats:
        """Return each row's predicted target."""
        return self._reduce_pairs(X, lambda values: values[:, 0])

    def _class_sizes(self) -> NDArray[np.int32]:
        return np.append(self.n_support_, np.int32(0))
