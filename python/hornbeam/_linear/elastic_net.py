"""The elastic net, and the lasso as its special case."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metadata_routing import UNUSED

from hornbeam._base.docstrings import documenter
from hornbeam._base.sklearn_private import Interval, StrOptions
from hornbeam._base.threads import one_blas_thread
from hornbeam._data.alignment import check_row_order
from hornbeam._linear.base import SHARED_PARAMETERS, LinearRegressor
from hornbeam._linear.coordinate_descent import descend
from hornbeam._linear.normal_equations import Problem
from hornbeam._linear.offsets import remove_offsets

PARAMETERS = SHARED_PARAMETERS | {
    "l1_ratio": ("float", "The fraction of the penalty that is L1."),
    "precompute": ("bool or array-like", "Has no effect: the table's shape decides the method."),
    "max_iter": ("int or None", "The most sweeps over the columns in use."),
    "tol": (
        "float",
        "Fitting stops when a sweep changes no standardised coefficient by more than tol times the "
        "largest, and the duality gap is within tol times the target's mean square.",
    ),
    "selection": ('{"cyclic", "random"}', "Has no effect: both lead to the same optimum."),
}

ATTRIBUTES = """\
coef_ : ndarray of shape (features,) or (targets, features)
    The coefficients. `sparse_coef_` gives them as a sparse matrix.
intercept_ : float or ndarray
    The prediction at zero.
n_iter_ : int or list
    The sweeps taken, for each target.
dual_gap_ : float or ndarray
    The most by which the objective may exceed its minimum, for each target.
"""


@documenter(PARAMETERS, ATTRIBUTES)
class ElasticNet(LinearRegressor):
    """Least squares with L1 and L2 penalties, which sets some coefficients to 0."""

    alpha: float
    l1_ratio: float
    max_iter: int | None
    tol: float
    warm_start: bool
    positive: bool
    n_iter_: Any
    dual_gap_: Any

    __metadata_request__fit: ClassVar[dict[str, Any]] = {"check_input": UNUSED}

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "alpha": [Interval(Real, 0, None, closed="left")],
        "l1_ratio": [Interval(Real, 0, 1, closed="both")],
        "precompute": ["boolean", "array-like"],
        "max_iter": [Interval(Integral, 1, None, closed="left"), None],
        "tol": [Interval(Real, 0, None, closed="left")],
        "selection": [StrOptions({"cyclic", "random"})],
        "random_state": ["random_state"],
        "n_jobs": [Integral, None],
        **{name: ["boolean"] for name in ("fit_intercept", "copy_X", "warm_start", "positive")},
    }
    _state_names = LinearRegressor._state_names | {"n_iter_", "dual_gap_"}

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int | None = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Minimise half the weighted mean squared error plus the penalty. X is always checked."""
        check_row_order(X, y, sample_weight)
        with self._fitting() as staged, one_blas_thread:
            problem = Problem.read(staged, X, y, sample_weight)
            outputs, start = problem.targets.shape[1], None
            if self.warm_start and self.__sklearn_is_fitted__():
                start = staged._check_start(self._dense_coef(), None, outputs)[0]
            staged._solve(problem, start)
        return self

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse matrix, with a row for each target."""
        return csr_array(self._dense_coef())

    def _solve(self, problem: Problem, start: Any) -> None:
        l1, l2 = self.alpha * self.l1_ratio, self.alpha * (1 - self.l1_ratio)
        table, outputs, basis = problem.table, problem.targets.shape[1], None
        if problem.centred or not (self.positive or (l1 and l2)):
            basis = remove_offsets(table, problem.rows, problem.centred, l1 > 0)
        if basis:
            problem = problem._replace(table=basis.table)
            start = None if start is None else basis.from_original(start, np.zeros(outputs))[0]
        limit = self.max_iter or 2**31
        found = descend(problem, l1, np.full(outputs, l2), self.positive, self.tol, limit, start)
        self._keep(found, problem, basis, outputs == 1)
        self._round_to_input(table)
        self.n_iter_ = found.steps[0] if outputs == 1 else found.steps
        self.dual_gap_ = found.gaps[0] if outputs == 1 else found.gaps
        if not found.converged:
            warnings.warn(
                f"Objective did not converge. You might want to increase the number of iterations "
                f"(max_iter={self.max_iter}) or alpha. Duality gap: {found.gaps.max():.3e}",
                ConvergenceWarning,
                stacklevel=3,
            )


@documenter(PARAMETERS, ATTRIBUTES)
class Lasso(ElasticNet):
    """Least squares with an L1 penalty, which sets many coefficients to 0."""

    l1_ratio = 1.0

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        name: rules
        for name, rules in ElasticNet._parameter_constraints.items()
        if name != "l1_ratio"
    }

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int | None = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())
