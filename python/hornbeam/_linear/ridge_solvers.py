"""Ridge regression for tall, wide and sparse tables.

Each solver minimises the mean squared error plus l2 coef², with an l2 for each target.
"""

from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam._base.numeric import view
from hornbeam._base.sampling import INT32_MAX
from hornbeam._data.scaling import column_moments
from hornbeam._data.targets import Floats
from hornbeam._linear.algebra import definite_inverse, interruptibly
from hornbeam._linear.constants import uninformative
from hornbeam._linear.normal_equations import (
    EPSILON,
    MIN_ROUNDED_CONDITIONING,
    NormalEquations,
    Problem,
    Solution,
    fits_float32,
    non_negative,
    pseudo_inverse,
    rounded_equations,
)
from hornbeam._linear.row_space import RowSpace

# The rows' products must have at least this reciprocal condition number, or an SVD is used.
MIN_CONDITIONING = 1e-9
# Those of a float32 table of so many cells are taken in float32 if they have the first of these.
# Under the second, the solution is refined.
MIN_ROUNDED_CELLS = 100_000
MIN_SINGLE_CONDITIONING, MIN_SINGLE_UNREFINED = 1e-5, 1e-2

# Conjugate gradients scales down the columns whose curvature is over this many times the median.
MAX_CURVATURE_RATIO = 2
# The least factor by which a weak penalty may tighten the tolerance.
MIN_PULL = 1e-7


def solve_tall(problem: Problem, l2: Floats, positive: bool) -> Solution:
    equations = (not positive and rounded_equations(problem)) or NormalEquations(problem)
    coef = np.empty((len(l2), len(equations.scales)))
    for strength in set(l2.tolist()):
        outputs = slice(None) if len(l2) == 1 else l2 == strength
        while (solution := _solve_normal_equations(equations, strength, outputs, positive)) is None:
            equations = NormalEquations(problem)
        coef[outputs] = solution.T * equations.scales
    return Solution(coef, equations.means)


def _solve_normal_equations(
    equations: NormalEquations, l2: float, outputs: Any, positive: bool
) -> Floats | None:
    """None if they are rounded, and too ill-conditioned for that."""
    # With the penalty on its diagonal, the matrix is scaled to a unit diagonal again.
    roots = np.sqrt(l2) * equations.scales[:, np.newaxis]
    factors = 1 / np.hypot(1, roots)
    matrix = equations.gram * factors
    matrix *= factors.T
    if positive:
        correlations = equations.correlations[:, outputs] * factors
        return np.asarray(non_negative(matrix, correlations, 0, (roots * factors)[:, 0]) * factors)
    np.fill_diagonal(matrix, 1)
    found = definite_inverse(matrix, MIN_ROUNDED_CONDITIONING)
    if equations.is_rounded and not found:
        return None
    invert, conditioning = found or pseudo_inverse(matrix, 0)[:2]
    null_space, others = np.empty((0, 0)), 0.0
    if not found:
        # Where columns are collinear only the penalty decides, and rounding may have hidden it.
        _, others, null_space = pseudo_inverse(equations.varying_gram(), 0)
    penalties = np.minimum(roots, 1e150) ** 2
    solution = equations.solve(
        lambda b: invert(b * factors) * factors, max(conditioning, others), penalties, outputs
    )
    return equations.shorten(solution, null_space, others, outputs) if null_space.size else solution


def solve_wide(problem: Problem, l2: Floats) -> Solution:
    """From the rows' products, or if even the exact ones are ill-conditioned, by an SVD."""
    table, rows, fractions, targets, centred, threads, *_ = problem
    is_large = len(rows) * table.shape[1] >= MIN_ROUNDED_CELLS
    for single in (True, False) if is_large and fits_float32(table) else (False,):
        space = RowSpace.of(table, rows, centred, single, threads)
        if space and (found := _solve_for_rows(problem, space, l2, single)):
            return found
    moments = column_moments(table, rows, fractions, threads)
    means, roots = moments.means * centred, np.sqrt(fractions)[:, np.newaxis]
    unit = np.hypot(moments.deviations, moments.means - means).max() or 1
    X = view(table, means, ~uninformative(moments, centred) / unit).read(rows)
    left, values, right = interruptibly(np.linalg.svd, X * roots, False)
    with np.errstate(over="ignore"):
        l2 = np.clip(l2 / unit / unit, 1e-300, 1e300)
    gains = values * (values > 4 * EPSILON * values[0]) / (values**2 + l2[:, np.newaxis])
    return Solution(((targets * roots).T @ left * gains) @ right / unit, means)


def _solve_for_rows(problem: Problem, space: RowSpace, l2: Floats, single: bool) -> Solution | None:
    fractions, roots = problem.fractions, np.sqrt(problem.fractions)[:, np.newaxis]
    kernel, size = space.kernel(fractions)
    if problem.centred:  # that leaves one direction empty, in which the targets have no part either
        kernel += roots * size * roots.T
    with np.errstate(over="ignore"):
        l2 = np.minimum(l2 / space.unit / space.unit, 1e300)
    amounts, diagonal, inverses = np.empty_like(problem.targets), kernel.diagonal().copy(), []
    for strength in set(l2.tolist()):
        np.fill_diagonal(kernel, diagonal + strength)
        found = definite_inverse(kernel, MIN_SINGLE_CONDITIONING if single else MIN_CONDITIONING)
        if not found:
            return None
        inverses.append((l2 == strength, *found))

    def solve(targets: Floats) -> Floats:
        for outputs, invert, _ in inverses:
            amounts[:, outputs] = invert(targets[:, outputs] * roots) * roots
        return amounts

    coef, means = space.combine(solve(problem.targets), fractions)
    if single and min(conditioning for *_, conditioning in inverses) < MIN_SINGLE_UNREFINED:
        errors = problem.targets - space.scores(coef * space.unit)
        errors -= fractions @ errors * problem.centred + l2 * amounts / fractions[:, np.newaxis]
        coef += space.combine(solve(errors), fractions)[0]
    return Solution(coef, means)


def solve_sparse(problem: Problem, l2: Floats, tol: float, max_steps: int | None) -> Solution:
    """Conjugate gradients on the normal equations, which are never formed."""
    table, rows, fractions, targets, centred, threads, *_ = problem
    features = view(table)
    most = min(max_steps or 10 * table.shape[1], INT32_MAX)

    def solve(target: Floats, strength: float) -> tuple[Floats, Floats, int, bool]:
        unit = np.abs(target).max() or 1
        sums = _core.sparse_sums(features, rows, fractions, target / unit * fractions, threads)
        means, squares, right = sums.reshape(3, -1)
        if not np.isfinite(squares).all():
            raise ValueError("X has values too large for least squares.")
        means *= centred
        variances = np.maximum(squares - means**2, 0)
        usual = MAX_CURVATURE_RATIO * np.median(variances[variances > 0]) if variances.any() else 1
        inverse = 1 / (np.maximum(variances, usual) + strength)
        # The preconditioner leads out of the rows' span, where only the penalty acts, so the
        # tolerance must be fine enough to notice it. If none is, a wide table does without.
        pull = min(1, 10 * strength / usual)
        if pull < MIN_PULL and len(rows) < len(inverse):
            inverse[:] = 1 / usual
        limits = tol / 10 * max(pull, MIN_PULL), most, threads
        solution, steps, converged = _core.solve_sparse(
            features, rows, fractions, means, strength, inverse, right, None, *limits
        )
        return solution * unit, means, steps, converged

    coef, means, steps, converged = zip(*map(solve, targets.T, l2), strict=True)
    return Solution(np.array(coef), means[0], list(steps), all(converged))
