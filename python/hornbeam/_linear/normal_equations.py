"""A least-squares problem, and its normal equations in standardised columns."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hornbeam import _core
from hornbeam._base.numeric import linear_scores, view
from hornbeam._base.threads import thread_count
from hornbeam._data.input import Table, read_for_fit
from hornbeam._data.rows import Rows, weight_fractions, weighted_rows
from hornbeam._data.targets import Floats, read_outputs, read_weights
from hornbeam._linear.algebra import definite_inverse, interruptibly, non_negative_least_squares
from hornbeam._linear.constants import find_uninformative

# Up to this many columns even a sparse or wide table is solved by its normal equations.
MAX_DIRECT_COLUMNS = 128

EPSILON = float(np.finfo(np.float64).eps)

# Normal equations with a smaller reciprocal condition number get iterative refinement.
MIN_UNREFINED = 1e-5
REFINEMENTS = 3
# After a correction of this fraction of the solution, the next would be lost in rounding.
SETTLED = 1e-8

# A large float32 table's products are taken in float32, and the solution is always refined. That
# needs a reciprocal condition number of at least this. Its corrections settle sooner, as the data
# has fewer digits.
MIN_ROUNDED_CONDITIONING = 1e-6
ROUNDED_SETTLED = 1e-3
MIN_ROUNDED_SHAPE = 20_000, 200


def fits_float32(table: Table) -> bool:
    return not table.sparse and all(np.can_cast(b.dtype, np.float32) for b in table.blocks)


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
        means = np.zeros(targets.shape[1])
        if centred:  # in two steps, as the mean of a target with a huge offset is rounded
            origins, targets = targets[0], targets - targets[0]
            targets -= (shifts := fractions @ targets)
            means = origins + shifts
        means = means[0 if outputs.ndim == 1 else slice(None)]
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

    def __init__(self, problem: Problem, is_rounded: bool = False) -> None:
        table, rows, fractions, targets, centred, threads, is_even, *_ = self.problem = problem
        self.is_rounded = is_rounded
        self.origins, self.units, self.offsets, self.factors, means, deviations, gram, sums = (
            _core.normal_equations(
                table.for_core,
                rows,
                fractions,
                targets.ravel(),
                is_even,
                centred,
                is_rounded,
                threads,
            )
        )
        self.gram, self.correlations = gram.reshape(len(means), -1), sums.reshape(len(means), -1)
        if (dropped := find_uninformative(table, rows, means, deviations, centred)).any():
            self.factors[dropped] = self.correlations[dropped] = 0
            self.gram[dropped] = self.gram[:, dropped] = 0
        self.scales = self.factors / self.units

    @cached_property
    def features(self) -> _core.Features:
        """The columns as the core read them, before their offsets and factors."""
        return view(self.problem.table, self.origins, 1 / self.units)

    @cached_property
    def sizes(self) -> Floats:
        """The columns' root mean squares after any centring, or 0 for a constant."""
        return self.units / np.where(self.factors > 0, self.factors, np.inf)

    @property
    def means(self) -> Floats:
        return self.origins + self.offsets * self.units

    def varying_gram(self) -> Floats:
        """Without the constant columns."""
        varying = self.sizes > 0
        return np.asarray(self.gram if varying.all() else self.gram[np.ix_(varying, varying)])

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
        solution = invert(self.correlations[:, outputs])
        settled = ROUNDED_SETTLED if self.is_rounded else SETTLED
        for _ in range(REFINEMENTS if self.is_rounded or conditioning < MIN_UNREFINED else 0):
            correction = invert(self._correlate_errors(solution, outputs) - penalties * solution)
            solution += correction
            if (np.abs(correction).max(axis=0) <= settled * np.abs(solution).max(axis=0)).all():
                break
        return solution

    def _correlate_errors(self, solution: Floats, outputs: Any) -> Floats:
        """By a pass over the table, which also makes rounded means exact."""
        _, rows, fractions, targets, centred, threads, *_ = self.problem
        coef = solution.T * self.factors
        models = np.column_stack([coef, -coef @ self.offsets]).ravel()
        sums = _core.project_residuals(
            self.features, rows, fractions, targets[:, outputs].ravel(), models, threads
        ).reshape(len(coef) + 1, -1)
        if self.is_rounded:
            self.offsets = sums[-1, :-1] * centred
        centred_sums = sums[:-1, :-1].T - np.outer(self.offsets, sums[:-1, -1])
        return np.asarray(centred_sums * self.factors[:, np.newaxis])

    def shorten(
        self, solution: Floats, null_space: Floats, conditioning: float, outputs: Any = slice(None)
    ) -> Floats:
        """Move within the Gram matrix's null space to the shortest solution in the user's units."""
        noise = min(1e-6, 100 * EPSILON / conditioning)
        varying = self.sizes > 0
        scales = self.scales[varying, np.newaxis]
        directions = np.where(np.abs(null_space) < noise, 0, null_space) * scales
        directions /= np.abs(directions).max(axis=0)
        amounts = interruptibly(np.linalg.lstsq, directions, solution[varying] * scales, EPSILON)[0]
        shift = np.zeros_like(solution)
        shift[varying] = -directions @ amounts / scales
        # A direction that is only nearly null would change the fit, perhaps by far. For a short
        # move the Gram matrix shows that it does not.
        sizes = np.abs(solution).max(axis=0)
        relative = shift / np.where(sizes > 0, sizes, 1)
        squares = (relative * (self.gram @ relative + EPSILON * relative)).sum(axis=0)
        fits = np.abs(self.correlations[:, outputs]).max(axis=0)
        if (np.sqrt(np.abs(squares)) * sizes <= 1e-7 * fits).all():
            return solution + shift
        changes = np.abs(self.predict(shift)).max(axis=0)
        allowed = 1e-9 * np.abs(self.problem.targets[:, outputs]).max(axis=0)
        return np.asarray(solution + shift * (changes <= allowed))


def rounded_equations(problem: Problem) -> NormalEquations | None:
    """Those with float32 products, which take half the time, if they suit the table."""
    table, (rows, columns) = problem.table, MIN_ROUNDED_SHAPE
    is_large = len(problem.rows) >= rows and table.shape[1] >= columns
    # Weights may be too far apart for float32.
    if is_large and problem.is_even and fits_float32(table):
        with suppress(ValueError):  # so may the values
            return NormalEquations(problem, is_rounded=True)
    return None


def _cutoff(size: int, tol: float) -> float:
    """Eigenvalues (squared singular values) under this fraction of the largest count as 0."""
    return max(tol * tol, 4 * EPSILON * size)


def pseudo_inverse(gram: Floats, tol: float) -> tuple[Callable[[Floats], Floats], float, Floats]:
    """Return a function that applies the pseudo-inverse, its conditioning, and the null space."""
    size = len(gram)
    if size == 0:
        return np.asarray, 1, gram
    if found := definite_inverse(gram, 100 * _cutoff(size, tol)):
        return *found, gram[:, :0]
    values, vectors = interruptibly(np.linalg.eigh, gram)
    kept = values >= min(1, _cutoff(size, tol)) * values[-1]
    basis, inverses = vectors[:, kept], 1 / values[kept, np.newaxis]
    return (
        lambda b: basis @ (inverses * (basis.T @ b)),
        values[kept][0] / values[-1],
        vectors[:, ~kept],
    )


def non_negative(
    gram: Floats, correlations: Floats, tol: float, roots_of_penalties: Floats | None = None
) -> Floats:
    """The penalties get rows of their own, as the Gram matrix's rounding would hide small ones."""
    values, vectors = interruptibly(np.linalg.eigh, gram)
    kept = values > _cutoff(len(gram), tol) * values[-1]
    if not kept.any():
        return np.zeros_like(correlations)
    roots, basis = np.sqrt(values[kept, np.newaxis]), vectors[:, kept].T
    matrix, reduced = roots * basis, basis @ correlations / roots
    if roots_of_penalties is not None:
        matrix = np.vstack([matrix, np.diag(roots_of_penalties)])
        reduced = np.vstack([reduced, 0 * correlations])
    return non_negative_least_squares(matrix, reduced)
