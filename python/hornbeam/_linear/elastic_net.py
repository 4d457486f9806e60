"""The elastic net, and the lasso as its special case."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metadata_routing import UNUSED

from hornbeam import _core
from hornbeam._base.docstrings import documenter
from hornbeam._base.numeric import view
from hornbeam._base.sklearn_private import Interval, StrOptions
from hornbeam._base.threads import one_blas_thread
from hornbeam._data.alignment import check_row_order
from hornbeam._data.targets import Floats
from hornbeam._linear.base import SHARED_PARAMETERS, LinearRegressor
from hornbeam._linear.coordinate_descent import Descent
from hornbeam._linear.normal_equations import Problem, Solution
from hornbeam._linear.offset_descent import MIN_SLOW_OFFSET_RATIO, OffsetDescent
from hornbeam._linear.offsets import Basis, remove_offsets

PARAMETERS = SHARED_PARAMETERS | {
    "l1_ratio": ("float", "The fraction of the penalty that is L1."),
    "precompute": (
        "bool or array-like",
        "A matrix is only checked: the table's shape decides the method.",
    ),
    "max_iter": ("int or None", "The most sweeps over the columns in use."),
    "tol": (
        "float",
        "Fitting stops when a sweep changes no standardised coefficient by more than tol times the "
        "largest, and the duality gap is within tol times the target's mean square.",
    ),
    "selection": ('{"cyclic", "random"}', "Has no effect: both lead to the same optimum."),
}

PATH_SETTINGS = {"tol", "max_iter", "random_state", "selection", "n_jobs"}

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
    precompute: Any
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
            self._check_settings(problem)
            (found,), basis = self._descend(problem, [self.alpha], start)
            staged._keep(found, problem, basis, outputs == 1)
            staged._round_results(problem.table, y)
            staged.n_iter_ = found.steps[0] if outputs == 1 else found.steps
            staged.dual_gap_ = found.gaps[0] if outputs == 1 else found.gaps
        return self

    @staticmethod
    def path(
        X: Any,
        y: Any,
        *,
        l1_ratio: float = 0.5,
        eps: float = 1e-3,
        n_alphas: int = 100,
        alphas: Any = None,
        precompute: Any = "auto",
        Xy: Any = None,
        copy_X: bool = True,
        coef_init: Any = None,
        verbose: int = 0,
        return_n_iter: bool = False,
        positive: bool = False,
        check_input: bool = True,
        sample_weight: Any = None,
        **settings: Any,
    ) -> tuple[Any, ...]:
        """Fit one target without an intercept for falling penalties, each from the last's result.

        `alphas` lists the penalties, or is their number. They then fall from the least that keeps
        all coefficients at 0 to `eps` times that. `settings` are further parameters of
        `ElasticNet`, such as `tol`. `precompute`, `Xy`, `copy_X`, `verbose` and `check_input` have
        no effect.

        Returns the penalties, the coefficients (features by penalties), the duality gaps, and with
        `return_n_iter` the sweeps.
        """
        if unknown := sorted(settings.keys() - PATH_SETTINGS):
            raise ValueError(f"Unexpected parameters in params: {unknown}.")
        check_row_order(X, y, sample_weight)
        model = ElasticNet(l1_ratio=l1_ratio, fit_intercept=False, positive=positive, **settings)
        with model._fitting() as staged, one_blas_thread:
            problem = Problem.read(staged, X, y, sample_weight)
            if problem.targets.shape[1] > 1:
                raise ValueError(
                    "path takes one target. For several, use scikit-learn's enet_path."
                )
            if alphas is None or isinstance(alphas, Integral):
                alphas = staged._alpha_grid(
                    problem, eps, n_alphas if alphas is None else int(alphas)
                )
            alphas = -np.sort(-np.array(alphas, np.float64, ndmin=1))
            if not (
                alphas.ndim == 1 and len(alphas) and np.isfinite(alphas).all() and alphas[-1] >= 0
            ):
                raise ValueError("alphas must be a count, or finite numbers that are not negative.")
            start = None if coef_init is None else staged._check_start(coef_init, None, 1)[0]
            solutions, basis = staged._descend(problem, alphas.tolist(), start)
        coefs = np.vstack([found.coef for found in solutions])
        if basis:
            coefs = basis.to_original(coefs, np.zeros(len(coefs)))[0]
        results = alphas, coefs.T, np.concatenate([found.gaps for found in solutions])
        return (*results, [found.steps[0] for found in solutions]) if return_n_iter else results

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse matrix, with a row for each target."""
        return csr_array(self._dense_coef())

    def _alpha_grid(self, problem: Problem, eps: float, count: int) -> Floats:
        if not (self.l1_ratio > 0 and eps > 0 and count > 0):
            raise ValueError("A grid of alphas needs l1_ratio, eps and their count to be above 0.")
        table, rows, fractions, targets, _, threads, *_ = problem
        features, amounts = view(table), targets[:, 0] * fractions
        if table.sparse:
            pulls = _core.sparse_sums(features, rows, fractions, amounts, threads).reshape(3, -1)[2]
        else:
            pulls = features.project(rows, amounts, 1, False, threads)
        largest = max((pulls if self.positive else np.abs(pulls)).max() / self.l1_ratio, 1e-300)
        return np.asarray(largest * np.geomspace(1, eps, count))

    def _check_settings(self, problem: Problem) -> None:
        if self.alpha == 0:
            message = (
                "With alpha=0, this algorithm does not converge well. You are advised to use the "
                "LinearRegression estimator, which solves that problem directly."
            )
            warnings.warn(message, UserWarning, stacklevel=3)
        if np.ndim(self.precompute) == 0 or problem.table.sparse:
            return
        # The matrix is not used, but one that is not X's shows a mistake.
        given, table, middle = (
            np.asarray(self.precompute),
            problem.table,
            problem.table.shape[1] // 2,
        )
        column = table.column(middle).values[problem.rows].astype(np.float64)
        squares = problem.fractions @ column**2
        if problem.centred and (problem.fractions @ column) ** 2 > 1e-10 * squares:
            message = (
                "Gram matrix was provided but X was centered to fit intercept: recomputing Gram "
                "matrix."
            )
            warnings.warn(message, UserWarning, stacklevel=3)
        elif given.shape != (table.shape[1],) * 2 or (
            problem.is_even and not np.isclose(given[middle, middle], column @ column, 1e-3, 0)
        ):
            raise ValueError(
                "The Gram matrix in precompute did not pass validation: it is not X'X."
            )

    def _descend(
        self, problem: Problem, alphas: list[float], start: Floats | None
    ) -> tuple[list[Solution], Basis | None]:
        """A solution for each penalty, in the columns of the basis if there is one."""
        outputs, ratio, basis = problem.targets.shape[1], self.l1_ratio, None
        descent: Descent | None = None
        if problem.centred or not (self.positive or ratio * alphas[0] > 0):
            basis = remove_offsets(problem.table, problem.rows, problem.centred, is_l1=False)
        else:
            descent = OffsetDescent.if_needed(problem, MIN_SLOW_OFFSET_RATIO, 1)
        if basis:
            problem = problem._replace(table=basis.table)
            start = None if start is None else basis.from_original(start, np.zeros(outputs))[0]
        descent, solutions = descent or Descent(problem), []
        for alpha in alphas:
            l1, l2 = alpha * ratio, np.full(outputs, alpha * (1 - ratio))
            found = descent.run(l1, l2, self.positive, self.tol, self.max_iter or 2**31, start)
            solutions.append(found)
            start = found.coef
            if not found.converged:
                warnings.warn(
                    "Objective did not converge. You might want to increase the number of "
                    f"iterations (max_iter={self.max_iter}) or alpha. Duality gap: "
                    f"{found.gaps.max():.3e}",
                    ConvergenceWarning,
                    stacklevel=3,
                )
        return solutions, basis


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

    @staticmethod
    def path(X: Any, y: Any, *, l1_ratio: float = 1.0, **settings: Any) -> tuple[Any, ...]:
        """Fit the lasso for falling penalties. Arguments and results are `ElasticNet.path`'s."""
        return ElasticNet.path(X, y, l1_ratio=l1_ratio, **settings)
