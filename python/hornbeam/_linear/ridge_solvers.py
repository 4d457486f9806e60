"""Ridge regression for tall, wide and sparse tables.

Each solver minimises the mean squared error plus l2 coef², with an l2 for each target.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import lapack

from hornbeam import _core
from hornbeam._base.numeric import view
from hornbeam._data.input import Table
from hornbeam._data.scaling import column_moments
from hornbeam._data.targets import Floats
from hornbeam._linear.algebra import cholesky, interruptibly
from hornbeam._linear.constants import uninformative
from hornbeam._linear.normal_equations import (
    EPSILON,
    NormalEquations,
    Problem,
    Solution,
    non_negative,
    pseudo_inverse,
)

# The rows' products must have at least this reciprocal condition number, or an SVD is used.
MIN_CONDITIONING = 1e-9

# Conjugate gradients scales down the columns whose curvature is over this many times the median.
MAX_CURVATURE_RATIO = 2


def solve_tall(problem: Problem, l2: Floats, positive: bool) -> Solution:
    equations = NormalEquations(problem)
    coef = np.empty((len(l2), len(equations.scales)))
    for strength in set(l2.tolist()):
        outputs = slice(None) if len(l2) == 1 else l2 == strength
        coef[outputs] = _solve_normal_equations(equations, strength, outputs, positive).T
    return Solution(coef * equations.scales, equations.means)


def _solve_normal_equations(
    equations: NormalEquations, l2: float, outputs: Any, positive: bool
) -> Floats:
    # With the penalty on its diagonal, the matrix is scaled to a unit diagonal again.
    roots = np.sqrt(l2) * equations.scales[:, np.newaxis]
    factors = 1 / np.hypot(1, roots)
    matrix = equations.gram * factors
    matrix *= factors.T
    np.fill_diagonal(matrix, 1)
    if positive:
        return np.asarray(
            non_negative(matrix, equations.correlations[:, outputs] * factors, 0) * factors
        )
    invert, conditioning, _ = pseudo_inverse(matrix, 0)
    penalties = np.minimum(roots, 1e150) ** 2
    return equations.solve(
        lambda b: invert(b * factors) * factors, conditioning, penalties, outputs
    )


def solve_wide(problem: Problem, l2: Floats) -> Solution:
    """The coefficients are a combination of the rows, which is found from the rows' products."""
    table, rows, fractions, targets, centred, threads, *_ = problem
    moments = column_moments(table, rows, fractions, threads)
    means, roots = moments.means * centred, np.sqrt(fractions)
    unit = np.hypot(moments.deviations, moments.means - means).max() or 1
    X = view(table, means, ~uninformative(moments, centred) / unit).read(rows)
    columns = np.arange(X.shape[1], dtype=np.int32)
    products = view(Table((X.T,))).gram(columns, None, False, threads)
    kernel = products.reshape(len(rows) + 1, -1)[:-1, :-1] * roots
    kernel *= roots[:, np.newaxis]
    if centred:  # that leaves one direction empty, in which the targets have no part either
        kernel += np.outer(roots * kernel.diagonal().max(), roots)
    with np.errstate(over="ignore"):
        l2 = np.minimum(l2 / unit / unit, 1e300)
    targets, diagonal = targets * roots[:, np.newaxis], kernel.diagonal().copy()
    coef = np.empty((len(l2), X.shape[1]))
    for strength in set(l2.tolist()):
        outputs = l2 == strength
        np.fill_diagonal(kernel, diagonal + strength)
        lower, size = cholesky(kernel), np.abs(kernel).sum(axis=0).max()
        if lower is not None and lapack.dpocon(lower, size, uplo="L")[0] > MIN_CONDITIONING:
            coef[outputs] = (lapack.dpotrs(lower, targets[:, outputs], lower=True)[0].T * roots) @ X
            continue
        left, values, right = interruptibly(np.linalg.svd, X * roots[:, np.newaxis], False)
        gains = values * (values > 4 * EPSILON * values[0]) / (values**2 + max(strength, 1e-300))
        coef[outputs] = (targets[:, outputs].T @ left * gains) @ right
    return Solution(coef / unit, means)


def solve_sparse(problem: Problem, l2: Floats, tol: float, max_steps: int | None) -> Solution:
    """Conjugate gradients on the normal equations, which are never formed."""
    table, rows, fractions, targets, centred, threads, *_ = problem
    features = view(table)
    means, squares = _core.sparse_sums(features, rows, fractions, threads).reshape(2, -1)
    if not np.isfinite(squares).all():
        raise ValueError("X has values too large for least squares.")
    means *= centred
    variances = np.maximum(squares - means**2, 0)
    usual = MAX_CURVATURE_RATIO * np.median(variances[variances > 0]) if variances.any() else 1

    def solve(target: Floats, strength: float) -> tuple[Floats, int, bool]:
        def multiply(vector: Floats) -> Floats:
            product = _core.sparse_gram_product(features, rows, fractions, vector, None, threads)
            return np.asarray(product + strength * vector - means * (means @ vector))

        unit = np.abs(target).max() or 1
        right = _core.sparse_gram_product(
            features, rows, fractions, 0 * means, target / -unit, threads
        )
        inverse = 1 / (np.maximum(variances, usual) + strength)
        limit = max_steps or 10 * len(means)
        solution, steps, converged = _conjugate_gradients(multiply, right, inverse, tol, limit)
        return solution * unit, steps, converged

    coef, steps, converged = zip(*map(solve, targets.T, l2), strict=True)
    return Solution(np.array(coef), means, list(steps), all(converged))


def _conjugate_gradients(
    multiply: Callable[[Floats], Floats], residual: Floats, inverse: Floats, tol: float, limit: int
) -> tuple[Floats, int, bool]:
    """SciPy's measures the residual in the columns' own units, where a huge one hides the rest."""
    solution, direction = np.zeros(len(residual)), residual * inverse
    size = residual @ direction
    goal, steps = max(tol / 10, EPSILON) ** 2 * size, 0
    while size > goal and steps < limit:
        product = multiply(direction)
        if not (curvature := direction @ product) > 0:
            break
        solution += size / curvature * direction
        residual -= size / curvature * product
        scaled = residual * inverse
        size, before, steps = residual @ scaled, size, steps + 1
        direction *= size / before
        direction += scaled
    return solution, steps, bool(size <= goal)
