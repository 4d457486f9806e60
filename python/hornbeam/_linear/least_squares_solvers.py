"""Least squares for tall, wide and sparse tables. Each returns coefficients, columns by outputs."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, lsqr
from sklearn.exceptions import ConvergenceWarning

from hornbeam import _core
from hornbeam._base.numeric import linear_scores, view
from hornbeam._data.input import Table
from hornbeam._data.rows import Rows
from hornbeam._data.scaling import column_moments, dense_scales
from hornbeam._data.targets import Floats
from hornbeam._linear.algebra import cholesky, interruptibly, non_negative_least_squares
from hornbeam._linear.constants import find_uninformative, uninformative

EPSILON = float(np.finfo(np.float64).eps)

# Normal equations with a smaller reciprocal condition number get iterative refinement.
MIN_UNREFINED = 1e-5
REFINEMENTS = 3
# After a correction of this fraction of the solution, the next would be lost in rounding.
SETTLED = 1e-8

# Enough rows to find an origin and a unit for each column.
SAMPLE_ROWS = 256

# Iterative solvers scale the columns if their sizes differ by more than this factor.
MAX_UNSCALED_RATIO = 1e3
# In a wide table no column counts as more than this many times the median one.
MAX_WIDE_RATIO = 1e6
LSQR_GAVE_UP = 3, 6, 7  # its codes for a condition or iteration limit


class Problem(NamedTuple):
    table: Table
    rows: Rows
    fractions: Floats  # the rows' weights, which add up to 1
    targets: Floats  # for those rows, less their means if there is an intercept
    centred: bool
    tol: float
    threads: int
    is_even: bool  # whether the rows have no weights


class Solution(NamedTuple):
    coef: Floats
    means: Floats  # of the columns; zeros without an intercept
    rank: int | None = None
    singular: Floats | None = None  # for weights that add up to 1


def solve_tall(problem: Problem, positive: bool) -> Solution:
    """Solve the normal equations of the standardised columns, in one pass over the table."""
    table, rows, fractions, targets, centred, tol, threads, _ = problem
    features, origins, units = _roughly_standardised(problem)
    size = len(units)
    # The targets' unit keeps their products with the columns finite.
    unit = np.ldexp(1.0, np.frexp(max(targets.max(), -targets.min()))[1] - 1)
    scaled = targets if 1e-100 < unit < 1e100 else targets / unit
    flat = features.gram(
        rows, None if problem.is_even else fractions, False, threads, scaled.ravel()
    )
    products = flat.reshape(size + 1 + targets.shape[1], -1) * (
        fractions[0] if problem.is_even else 1
    )
    products, sums = products[: size + 1, : size + 1], products[: size + 1, size + 1 :]
    if not np.isfinite(products).all():
        raise ValueError("X has values too large for least squares.")
    offsets = products[-1, :-1] * centred
    gram = products[:-1, :-1] - np.outer(offsets, offsets)
    norms = np.sqrt(np.maximum(gram.diagonal(), 0))
    shifts = products[-1, :-1]
    deviations = np.sqrt(np.maximum(products.diagonal()[:-1] - shifts**2, 0)) * units
    norms[find_uninformative(table, rows, origins + shifts * units, deviations, centred)] = 0
    factors = 1 / np.where(norms > 0, norms, np.inf)
    gram *= factors
    gram *= factors[:, np.newaxis]
    scales = (factors / units)[:, np.newaxis]

    def standardised(sums: Floats, totals: Floats) -> Floats:
        return np.asarray((sums - np.outer(offsets, totals)) * factors[:, np.newaxis])

    def correlate(residuals: Floats) -> Floats:
        weighted = residuals * fractions[:, np.newaxis]
        flat = features.project(rows, weighted.ravel(), weighted.shape[1], False, threads)
        return standardised(flat.reshape(-1, size).T, weighted.sum(axis=0))

    correlations = standardised(sums[:-1], sums[-1]) * (1 if scaled is targets else unit)
    means = origins + offsets * units
    if positive:
        return Solution(_non_negative(gram, correlations, tol) * scales, means)
    varying = np.flatnonzero(norms)
    invert, conditioning, null_space = _inverse(gram[np.ix_(varying, varying)], tol)

    def predict(solution: Floats) -> Floats:
        coef = np.ascontiguousarray(solution.T * factors)
        return linear_scores(features, coef, -coef @ offsets, threads, rows)

    solution = np.zeros((size, targets.shape[1]))
    solution[varying] = invert(correlations[varying])
    for _ in range(REFINEMENTS if conditioning < MIN_UNREFINED else 0):
        correction = invert(correlate(targets - predict(solution))[varying])
        solution[varying] += correction
        if (np.abs(correction).max(axis=0) <= SETTLED * np.abs(solution).max(axis=0)).all():
            break
    if null_space.size:
        shift = np.zeros_like(solution)
        shift[varying] = _shortening(solution[varying], null_space, scales[varying], conditioning)
        # A direction that is only nearly null would change the fit, perhaps by far.
        harmless = np.abs(predict(shift)).max(axis=0) <= 1e-9 * np.abs(targets).max(axis=0)
        solution += shift * harmless
    coef = solution * scales
    rank = len(varying) - null_space.shape[1]
    return Solution(coef, means, rank, _singular_values(gram, norms * units)[: table.shape[0]])


def _shortening(
    solution: Floats, null_space: Floats, scales: Floats, conditioning: float
) -> Floats:
    """The move within the null space to the shortest solution in the user's units."""
    noise = min(1e-6, 100 * EPSILON / conditioning)
    directions = np.where(np.abs(null_space) < noise, 0, null_space) * scales
    directions /= np.abs(directions).max(axis=0)
    amounts = interruptibly(np.linalg.lstsq, directions, solution * scales, EPSILON)[0]
    return np.asarray(-directions @ amounts / scales)


def _roughly_standardised(problem: Problem) -> tuple[_core.Features, Floats, Floats]:
    table, rows, fractions, _, centred, _, threads, is_even = problem
    step = max(1, len(rows) // SAMPLE_ROWS) if is_even else 1
    sample = fractions[::step] / fractions[::step].sum()
    means, deviations, *_ = column_moments(
        table, np.ascontiguousarray(rows[::step]), sample, threads
    )
    origins = means * centred
    units = dense_scales(means, np.hypot(deviations, means - origins))
    return view(table, origins, 1 / units), origins, units


def _cutoff(size: int, tol: float) -> float:
    """Eigenvalues (squared singular values) under this fraction of the largest count as 0."""
    return max(tol * tol, 4 * EPSILON * size)


def _inverse(gram: Floats, tol: float) -> tuple[Callable[[Floats], Floats], float, Floats]:
    """Return a function that applies the pseudo-inverse, its conditioning, and the null space."""
    size = len(gram)
    if size == 0:
        return np.asarray, 1, gram
    if (lower := cholesky(gram)) is not None:
        conditioning = lapack.dpocon(lower, np.abs(gram).sum(axis=0).max(), uplo="L")[0]
        if conditioning > 100 * _cutoff(size, tol):
            return lambda b: lapack.dpotrs(lower, b, lower=True)[0], conditioning, gram[:, :0]
    values, vectors = interruptibly(np.linalg.eigh, gram)
    kept = values >= min(1, _cutoff(size, tol)) * values[-1]
    basis, inverses = vectors[:, kept], 1 / values[kept, np.newaxis]
    return (
        lambda b: basis @ (inverses * (basis.T @ b)),
        values[kept][0] / values[-1],
        vectors[:, ~kept],
    )


def _non_negative(gram: Floats, correlations: Floats, tol: float) -> Floats:
    values, vectors = interruptibly(np.linalg.eigh, gram)
    kept = values > _cutoff(len(gram), tol) * values[-1]
    if not kept.any():
        return np.zeros_like(correlations)
    roots, basis = np.sqrt(values[kept, np.newaxis]), vectors[:, kept].T
    reduced = basis @ correlations / roots
    return non_negative_least_squares(roots * basis, reduced)


def _singular_values(correlations: Floats, norms: Floats) -> Floats:
    largest = norms.max() or 1
    relative = norms / largest
    values = interruptibly(np.linalg.eigvalsh, correlations * relative * relative[:, np.newaxis])
    return np.asarray(np.sqrt(np.maximum(values[::-1], 0)) * largest)


def solve_wide(problem: Problem, positive: bool) -> Solution:
    """The shortest exact fit to a table with no more rows than columns."""
    table, rows, fractions, targets, centred, _, threads, _ = problem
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
        return Solution(non_negative_least_squares(transposed.T, targets) * factors / unit, means)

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
    return Solution(coef / unit, means, rank, np.sqrt(np.maximum(values, 0)) * unit)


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


def solve_sparse(problem: Problem) -> Solution:
    """LSQR, which finds the shortest solution unless the columns have to be scaled."""
    table, rows, fractions, targets, centred, tol, *_ = problem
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
        message = "LinearRegression stopped short of tol on this sparse table. Try a dense one."
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    solved = [result[0] for result in results]
    return Solution((np.array(solved) * factors * unit).T, means)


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
