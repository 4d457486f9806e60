"""Least squares for tall, wide and sparse tables."""

import warnings
from typing import Any

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, lsqr
from sklearn.exceptions import ConvergenceWarning

from hornbeam._base.numeric import view
from hornbeam._data.input import Table
from hornbeam._data.scaling import column_moments
from hornbeam._data.targets import Floats
from hornbeam._linear.algebra import cholesky, interruptibly, non_negative_least_squares
from hornbeam._linear.constants import find_uninformative, uninformative
from hornbeam._linear.normal_equations import (
    EPSILON,
    MAX_DIRECT_COLUMNS,
    MIN_UNREFINED,
    NormalEquations,
    Problem,
    Solution,
    non_negative,
    pseudo_inverse,
)

# Iterative solvers scale the columns if their sizes differ by more than this factor.
MAX_UNSCALED_RATIO = 1e3
# In a wide table no column counts as more than this many times the median one.
MAX_WIDE_RATIO = 1e6
LSQR_GAVE_UP = 3, 6, 7  # its codes for a condition or iteration limit


def solve_least_squares(problem: Problem, positive: bool, tol: float) -> Solution:
    """By the method that suits the table's shape."""
    columns = problem.table.shape[1]
    if columns > MAX_DIRECT_COLUMNS:
        if problem.table.sparse and not positive:
            return solve_sparse(problem, tol)
        if len(problem.rows) <= columns:
            return solve_wide(problem, positive)
    return solve_tall(problem, positive, tol)


def solve_tall(problem: Problem, positive: bool, tol: float) -> Solution:
    equations = NormalEquations(problem)
    gram, scales = equations.gram, equations.scales[:, np.newaxis]
    if positive:
        coef = non_negative(gram, equations.correlations, tol) * scales
        return Solution(coef.T, equations.means)
    varying = np.flatnonzero(equations.sizes)
    invert, conditioning, null_space = pseudo_inverse(gram[np.ix_(varying, varying)], tol)

    def solve(correlations: Floats) -> Floats:
        solution = np.zeros_like(correlations)
        solution[varying] = invert(correlations[varying])
        return solution

    solution = equations.solve(solve, conditioning)
    if null_space.size:
        shift = np.zeros_like(solution)
        shift[varying] = _shortening(solution[varying], null_space, scales[varying], conditioning)
        # A direction that is only nearly null would change the fit, perhaps by far.
        changes = np.abs(equations.predict(shift)).max(axis=0)
        solution += shift * (changes <= 1e-9 * np.abs(problem.targets).max(axis=0))
    singular = _singular_values(gram, equations.sizes)[: problem.table.shape[0]]
    rank = len(varying) - null_space.shape[1]
    return Solution((solution * scales).T, equations.means, rank=rank, singular=singular)


def _shortening(
    solution: Floats, null_space: Floats, scales: Floats, conditioning: float
) -> Floats:
    """The move within the null space to the shortest solution in the user's units."""
    noise = min(1e-6, 100 * EPSILON / conditioning)
    directions = np.where(np.abs(null_space) < noise, 0, null_space) * scales
    directions /= np.abs(directions).max(axis=0)
    amounts = interruptibly(np.linalg.lstsq, directions, solution * scales, EPSILON)[0]
    return np.asarray(-directions @ amounts / scales)


def _singular_values(correlations: Floats, norms: Floats) -> Floats:
    largest = norms.max() or 1
    relative = norms / largest
    values = interruptibly(np.linalg.eigvalsh, correlations * relative * relative[:, np.newaxis])
    return np.asarray(np.sqrt(np.maximum(values[::-1], 0)) * largest)


def solve_wide(problem: Problem, positive: bool) -> Solution:
    """The shortest exact fit to a table with no more rows than columns."""
    table, rows, fractions, targets, centred, threads, *_ = problem
    moments = column_moments(table, rows, fractions, threads)
    means, is_dropped = moments.means * centred, uninformative(moments, centred)
    sizes = np.hypot(moments.deviations, moments.means - means) * ~is_dropped
    roots = np.sqrt(fractions)
    transposed = np.subtract(table.dense_rows(rows).T, means[:, np.newaxis], order="C")
    is_constant = moments.deviations == 0
    transposed[is_constant] = ((moments.means - means) * ~is_dropped)[is_constant, np.newaxis]
    if centred:  # again, as the mean of a column with a huge offset is rounded
        transposed -= (transposed @ fractions)[:, np.newaxis]
    transposed *= roots
    unit = max(transposed.max(), -transposed.min()) or 1
    transposed /= unit
    targets = targets * roots[:, np.newaxis]
    if positive:
        factors = _balancing_factors(sizes / unit)[:, np.newaxis]
        transposed *= factors
        coef = non_negative_least_squares(transposed.T, targets) * factors
        return Solution(coef.T / unit, means)

    columns = np.arange(len(transposed), dtype=np.int32)
    products = view(Table((transposed,))).gram(columns, None, False, threads)
    kernel = products.reshape(len(rows) + 1, -1)[:-1, :-1]
    values = interruptibly(np.linalg.eigvalsh, kernel)[::-1]
    rank = len(rows) - centred
    lower = None
    if rank > 0 and values[rank - 1] > MIN_UNREFINED * values[0]:
        # Centring leaves one direction empty, in which the targets have no part either.
        lower = cholesky(kernel + centred * values[0] * np.outer(roots, roots))
    if lower is not None:
        coef = transposed @ lapack.dpotrs(lower, targets, lower=True)[0]
    else:
        coef, rank = _solve_ill_conditioned(transposed.T, targets, sizes / unit, rank)
    return Solution(coef.T / unit, means, rank=rank, singular=np.sqrt(np.maximum(values, 0)) * unit)


def _solve_ill_conditioned(
    X: Floats, targets: Floats, sizes: Floats, full_rank: int
) -> tuple[Floats, int]:
    """The shortest solution by an SVD, and the rank, with huge columns scaled down.

    A huge column's coefficient adds next to nothing to the length, so that hardly changes it.
    """

    def solve(cap: float) -> tuple[Floats, int]:
        factors = 1 / np.maximum(sizes, cap)
        coef, _, rank, _ = interruptibly(
            np.linalg.lstsq, X * factors, targets, 4 * EPSILON * X.shape[1]
        )
        return coef * factors[:, np.newaxis], int(rank)

    varying = sizes[sizes > 1e-300]
    if not len(varying):
        return np.zeros((X.shape[1], targets.shape[1])), 0
    cap = min(varying.max(), MAX_WIDE_RATIO * np.median(varying))
    coef, rank = solve(cap)
    # Most columns may be huge, and still span too little.
    if rank < full_rank and cap > MAX_WIDE_RATIO * varying.min():
        return max((coef, rank), solve(varying.min()), key=lambda solved: solved[1])
    return coef, rank


def solve_sparse(problem: Problem, tol: float) -> Solution:
    """LSQR, which finds the shortest solution unless the columns have to be scaled."""
    table, rows, fractions, targets, centred, *_ = problem
    assert table.sparse
    view(table)  # checks the matrix
    X = table.sparse.to_scipy()[rows]
    means = X.T @ fractions
    spreads = _largest_distances(X, means)
    is_dropped = find_uninformative(table, rows, means, spreads, centred)
    factors = _balancing_factors((spreads + np.abs(means) * (not centred)) * ~is_dropped)
    means *= centred
    roots = np.sqrt(fractions)
    X = X.multiply(factors).multiply(roots[:, np.newaxis]).tocsr()
    X_transposed, centres = X.T.tocsr(), means * factors
    operator = LinearOperator(
        X.shape,
        matvec=lambda v: X @ v - roots * (centres @ v),
        rmatvec=lambda u: X_transposed @ u - centres * (roots @ u),
        dtype=np.float64,
    )
    # LSQR's tests add a fixed epsilon, so both sides must be about 1 in size.
    unit = np.abs(targets).max() or 1
    results = [lsqr(operator, y / unit * roots, atol=tol, btol=tol) for y in targets.T]
    if any(result[1] in LSQR_GAVE_UP for result in results):
        message = "Least squares stopped short of tol on this sparse table. Try a dense one."
        warnings.warn(message, ConvergenceWarning, stacklevel=5)
    return Solution(np.array([result[0] for result in results]) * factors * unit, means)


def _largest_distances(X: Any, means: Floats) -> Floats:
    distances = np.zeros(X.shape[1])
    np.maximum.at(distances, X.indices, np.abs(X.data - means[X.indices]))
    has_zeros = np.bincount(X.indices, minlength=X.shape[1]) < X.shape[0]
    return np.asarray(np.maximum(distances, np.abs(means) * has_zeros))


def _balancing_factors(sizes: Floats) -> Floats:
    """0 for a column of size 0. For the others one factor, unless their units are far apart."""
    varies = sizes > 1e-300
    if varies.any() and sizes[varies].max() > MAX_UNSCALED_RATIO * sizes[varies].min():
        return 1 / np.where(varies, sizes, np.inf)
    return np.asarray(varies / (sizes[varies].max(initial=0) or 1))
