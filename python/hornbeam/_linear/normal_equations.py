"""A least-squares problem, and its normal equations in standardised columns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from hornbeam import _core
from hornbeam._base.numeric import linear_scores, view
from hornbeam._base.threads import thread_count
from hornbeam._data.input import Table, read_for_fit
from hornbeam._data.rows import Rows, weight_fractions, weighted_rows
from hornbeam._data.scaling import column_moments, dense_scales
from hornbeam._data.targets import Floats, read_outputs, read_weights
from hornbeam._linear.algebra import cholesky, interruptibly, non_negative_least_squares
from hornbeam._linear.constants import find_uninformative

# Up to this many columns even a sparse or wide table is solved by its normal equations.
MAX_DIRECT_COLUMNS = 128

EPSILON = float(np.finfo(np.float64).eps)

# Normal equations with a smaller reciprocal condition number get iterative refinement.
MIN_UNREFINED = 1e-5
REFINEMENTS = 3
# After a correction of this fraction of the solution, the next would be lost in rounding.
SETTLED = 1e-8

# Enough rows to find an origin and a unit for each column.
SAMPLE_ROWS = 256


class Problem(NamedTuple):
    table: Table
    rows: Rows
    fractions: Floats  # the rows' weights, which add up to 1
    targets: Floats  # for those rows, less their means if there is an intercept
    centred: bool
    threads: int
    is_even: bool  # whether the rows have no weights
    total_weight: float
    target_means: Any  # a scalar if y has one dimension

    @classmethod
    def read(cls, estimator: Any, X: Any, y: Any, sample_weight: Any) -> "Problem":
        table = read_for_fit(estimator, X)
        count = table.shape[0]
        outputs, weights = read_outputs(estimator, y, count), read_weights(sample_weight, count)
        rows = weighted_rows(count, weights)
        fractions, centred = weight_fractions(rows, weights), bool(estimator.fit_intercept)
        targets = outputs.reshape(count, -1)[rows if len(rows) < count else slice(None)]
        origins, targets = targets[0] * centred, targets - targets[0] * centred
        shifts = fractions @ targets * centred
        targets -= shifts
        means = (origins + shifts)[0 if outputs.ndim == 1 else slice(None)]
        total = count if weights is None else weights.sum()
        threads = thread_count(estimator.n_jobs)
        return cls(table, rows, fractions, targets, centred, threads, weights is None, total, means)


class Solution(NamedTuple):
    coef: Floats  # targets by columns
    means: Floats  # of the columns; zeros without an intercept
    steps: Any = 1  # of an iterative method, by target
    converged: bool = True
    gaps: Any = None  # coordinate descent's duality gaps, by target
    rank: int | None = None  # of unpenalised least squares
    singular: Floats | None = None  # likewise, for weights that add up to 1


class NormalEquations:
    """`gram @ solution = correlations`, from one pass over the table.

    The Gram matrix has a unit diagonal, or 0 for a constant column. A solution's rows times
    `scales` are the coefficients.
    """

    def __init__(self, problem: Problem) -> None:
        table, rows, fractions, targets, centred, threads, is_even, *_ = self.problem = problem
        self.features, origins, units = _roughly_standardised(problem)
        size = len(units)
        # The targets' unit keeps their products with the columns finite.
        unit = np.ldexp(1.0, np.frexp(max(targets.max(), -targets.min()))[1] - 1)
        scaled = targets if 1e-100 < unit < 1e100 else targets / unit
        flat = self.features.gram(
            rows, None if is_even else fractions, False, threads, scaled.ravel()
        )
        products = flat.reshape(size + 1 + targets.shape[1], -1) * (fractions[0] if is_even else 1)
        products, sums = products[: size + 1, : size + 1], products[: size + 1, size + 1 :]
        if not np.isfinite(products).all():
            raise ValueError("X has values too large for least squares.")
        shifts = products[-1, :-1]
        self.offsets = shifts * centred
        self.gram = products[:-1, :-1] - np.outer(self.offsets, self.offsets)
        norms = np.sqrt(np.maximum(self.gram.diagonal(), 0))
        deviations = np.sqrt(np.maximum(products.diagonal()[:-1] - shifts**2, 0)) * units
        norms[find_uninformative(table, rows, origins + shifts * units, deviations, centred)] = 0
        self.factors = 1 / np.where(norms > 0, norms, np.inf)
        self.gram *= self.factors
        self.gram *= self.factors[:, np.newaxis]
        self.sizes, self.scales = norms * units, self.factors / units
        self.means = origins + self.offsets * units
        self.correlations = self._standardise(sums[:-1], sums[-1])
        self.correlations *= 1 if scaled is targets else unit

    def predict(self, solution: Floats) -> Floats:
        coef = np.ascontiguousarray(solution.T * self.factors)
        return linear_scores(
            self.features, coef, -coef @ self.offsets, self.problem.threads, self.problem.rows
        )

    def solve(
        self,
        invert: Callable[[Floats], Floats],
        conditioning: float,
        penalties: Floats | float = 0,
        outputs: Any = slice(None),
    ) -> Floats:
        """Given the inverse of the Gram matrix with `penalties` added to its diagonal."""
        _, rows, fractions, targets, _, threads, *_ = self.problem
        solution = invert(self.correlations[:, outputs])
        for _ in range(REFINEMENTS if conditioning < MIN_UNREFINED else 0):
            weighted = (targets[:, outputs] - self.predict(solution)) * fractions[:, np.newaxis]
            flat = self.features.project(rows, weighted.ravel(), weighted.shape[1], False, threads)
            left = self._standardise(flat.reshape(-1, len(solution)).T, weighted.sum(axis=0))
            correction = invert(left - penalties * solution)
            solution += correction
            if (np.abs(correction).max(axis=0) <= SETTLED * np.abs(solution).max(axis=0)).all():
                break
        return solution

    def _standardise(self, sums: Floats, totals: Floats) -> Floats:
        return np.asarray((sums - np.outer(self.offsets, totals)) * self.factors[:, np.newaxis])


def _roughly_standardised(problem: Problem) -> tuple[_core.Features, Floats, Floats]:
    table, rows, fractions, _, centred, threads, is_even, *_ = problem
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


def pseudo_inverse(gram: Floats, tol: float) -> tuple[Callable[[Floats], Floats], float, Floats]:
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


def non_negative(gram: Floats, correlations: Floats, tol: float) -> Floats:
    values, vectors = interruptibly(np.linalg.eigh, gram)
    kept = values > _cutoff(len(gram), tol) * values[-1]
    if not kept.any():
        return np.zeros_like(correlations)
    roots, basis = np.sqrt(values[kept, np.newaxis]), vectors[:, kept].T
    reduced = basis @ correlations / roots
    return non_negative_least_squares(roots * basis, reduced)
