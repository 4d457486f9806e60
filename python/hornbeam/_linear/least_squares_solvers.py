"""Least squares for tall, wide and sparse tables."""

import warnings
from typing import Any

import numpy as np
from scipy.linalg import lapack
from sklearn.exceptions import ConvergenceWarning

from hornbeam import _core
from hornbeam._base.numeric import view
from hornbeam._data.scaling import column_moments
from hornbeam._data.targets import Floats
from hornbeam._linear.algebra import (
    cholesky,
    definite_inverse,
    interruptibly,
    non_negative_least_squares,
)
from hornbeam._linear.constants import find_uninformative, uninformative
from hornbeam._linear.normal_equations import (
    EPSILON,
    MAX_DIRECT_COLUMNS,
    MIN_ROUNDED_CONDITIONING,
    MIN_UNREFINED,
    NormalEquations,
    Problem,
    Solution,
    non_negative,
    pseudo_inverse,
    rounded_equations,
)
from hornbeam._linear.row_space import RowSpace

# Iterative solvers scale the columns if their sizes differ by more than this factor.
MAX_UNSCALED_RATIO = 1e3
# In a wide table no column counts as more than this many times the median one.
MAX_WIDE_RATIO = 1e6
# The largest tall table that is copied for an SVD.
MAX_SVD_CELLS = 1 << 27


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
    if positive:
        equations = NormalEquations(problem)
        solution = non_negative(equations.gram, equations.correlations, tol)
        return Solution(solution.T * equations.scales, equations.means)
    found, least = None, max(MIN_ROUNDED_CONDITIONING, 100 * tol * tol)
    if rounded := rounded_equations(problem):
        found = definite_inverse(rounded.varying_gram(), least)
    equations = rounded if rounded and found else NormalEquations(problem)
    varying = np.flatnonzero(equations.sizes)
    invert, conditioning, null_space = (
        (*found, np.empty((0, 0))) if found else pseudo_inverse(equations.varying_gram(), tol)
    )

    def solve(correlations: Floats) -> Floats:
        solution = np.zeros_like(correlations)
        solution[varying] = invert(correlations[varying])
        return solution

    solution = equations.solve(solve, conditioning)
    if null_space.size:
        solution = equations.shorten(solution, null_space, conditioning)
    singular = _singular_values(equations.gram, equations.sizes)[: problem.table.shape[0]]
    rank = len(varying) - null_space.shape[1]
    cells = len(problem.rows) * len(equations.sizes)
    if null_space.size and tol * tol < 4 * EPSILON * len(varying) and cells <= MAX_SVD_CELLS:
        # The normal equations cannot tell such small singular values from 0.
        solution, rank = max((solution, rank), _solve_by_svd(equations, tol), key=lambda s: s[1])
    return Solution(solution.T * equations.scales, equations.means, rank=rank, singular=singular)


def _solve_by_svd(equations: NormalEquations, tol: float) -> tuple[Floats, int]:
    problem = equations.problem
    X, roots = equations.features.read(problem.rows), np.sqrt(problem.fractions)[:, np.newaxis]
    X -= equations.offsets
    X *= equations.factors * roots
    # A value's rounding error is in proportion to its size before centring.
    noise = 4 * EPSILON * np.sqrt(len(X.T)) * (1 + np.abs(equations.means * equations.scales).max())
    solution, _, rank, _ = interruptibly(
        np.linalg.lstsq, X, problem.targets * roots, max(tol, noise)
    )
    return solution, int(rank)


def _singular_values(correlations: Floats, norms: Floats) -> Floats:
    largest = norms.max() or 1
    relative = norms / largest
    values = interruptibly(np.linalg.eigvalsh, correlations * relative * relative[:, np.newaxis])
    return np.asarray(np.sqrt(np.maximum(values[::-1], 0)) * largest)


def solve_wide(problem: Problem, positive: bool) -> Solution:
    """The shortest exact fit to a table with no more rows than columns."""
    table, rows, fractions, targets, centred, threads, *_ = problem
    roots, rank = np.sqrt(fractions), len(rows) - centred
    targets = targets * roots[:, np.newaxis]
    singular = None
    if not positive and rank > 0 and (space := RowSpace.of(table, rows, centred, False, threads)):
        kernel, size = space.kernel(fractions)
        values = interruptibly(np.linalg.eigvalsh, kernel)[::-1]
        singular = np.sqrt(np.maximum(values, 0)) * space.unit
        if values[rank - 1] > MIN_UNREFINED * max(values[0], size):
            # Centring leaves one direction empty, in which the targets have no part either.
            lower = cholesky(kernel + centred * values[0] * np.outer(roots, roots))
            amounts = lapack.dpotrs(lower, targets, lower=True)[0] * roots[:, np.newaxis]
            return Solution(*space.combine(amounts, fractions), rank=rank, singular=singular)

    moments = column_moments(table, rows, fractions, threads)
    means, is_dropped = moments.means * centred, uninformative(moments, centred)
    sizes = np.hypot(moments.deviations, moments.means - means) * ~is_dropped
    transposed = np.subtract(table.dense_rows(rows).T, means[:, np.newaxis], order="C")
    is_constant = moments.deviations == 0
    transposed[is_constant] = ((moments.means - means) * ~is_dropped)[is_constant, np.newaxis]
    if centred:  # again, as the mean of a column with a huge offset is rounded
        transposed -= (transposed @ fractions)[:, np.newaxis]
    transposed *= roots
    unit = max(transposed.max(), -transposed.min()) or 1
    transposed /= unit
    if positive:
        factors = _balancing_factors(sizes / unit)[:, np.newaxis]
        transposed *= factors
        coef = non_negative_least_squares(transposed.T, targets) * factors
        return Solution(coef.T / unit, means)
    if singular is None:
        singular = np.multiply(interruptibly(np.linalg.svd, transposed, False, False), unit)
    coef, rank = _solve_ill_conditioned(transposed.T, targets, sizes / unit, rank)
    return Solution(coef.T / unit, means, rank=rank, singular=singular)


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
    """Conjugate gradients find the shortest solution, unless the columns have to be scaled."""
    table, rows, fractions, targets, centred, threads, *_ = problem
    assert table.sparse
    view(table)  # checks the matrix
    X = table.sparse.to_scipy()[rows]
    means = X.T @ fractions
    spreads = _largest_distances(X, means)
    is_dropped = find_uninformative(table, rows, means, spreads, centred)
    sizes = (spreads + np.abs(means) * (not centred)) * ~is_dropped
    means *= centred
    usual, scaled = _balancing_factors(sizes), _balancing_factors(sizes, max_ratio=1)
    ones, limits, coef = np.ones(len(means)), (tol, 2 * len(means), threads), []

    def solve(target: Floats, factors: Floats) -> tuple[Floats, bool]:
        features, centres = view(table, None, factors), means * factors
        unit = np.abs(target).max() or 1  # so that no square overflows
        amounts = target / unit * fractions
        sums = _core.sparse_sums(features, rows, fractions, amounts, threads).reshape(3, -1)
        right, size = sums[2] - centres * amounts.sum(), amounts @ (target / unit)
        solution, _, converged = _core.solve_sparse(
            features, rows, fractions, centres, 0, ones, right, size, *limits
        )
        return solution * factors * unit, converged

    for target in targets.T:
        solution, converged = solve(target, usual)
        if not (converged or np.array_equal(usual, scaled)):
            solution, converged = solve(target, scaled)
        coef.append(solution)
        if not converged:
            message = "Least squares stopped short of tol on this sparse table. Try a dense one."
            warnings.warn(message, ConvergenceWarning, stacklevel=5)
    return Solution(np.array(coef), means)


def _largest_distances(X: Any, means: Floats) -> Floats:
    distances = np.zeros(X.shape[1])
    np.maximum.at(distances, X.indices, np.abs(X.data - means[X.indices]))
    has_zeros = np.bincount(X.indices, minlength=X.shape[1]) < X.shape[0]
    return np.asarray(np.maximum(distances, np.abs(means) * has_zeros))


def _balancing_factors(sizes: Floats, max_ratio: float = MAX_UNSCALED_RATIO) -> Floats:
    """0 for a column of size 0. For the others one factor, unless their units are far apart."""
    varies = sizes > 1e-300
    if varies.any() and sizes[varies].max() > max_ratio * sizes[varies].min():
        return 1 / np.where(varies, sizes, np.inf)
    return np.asarray(varies / (sizes[varies].max(initial=0) or 1))
