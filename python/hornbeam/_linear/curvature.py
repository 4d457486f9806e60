"""The preconditioner of logistic regression: as much of the Hessian as is worth computing.

That is all of it for few classes and columns, each class's own block for more, and the diagonal
for wide or sparse tables. Matrices are estimated from row samples, and kept for several steps.
"""

import math
from itertools import combinations
from typing import Any

import numpy as np
from scipy.linalg import blas

from hornbeam import _core
from hornbeam._base.minimise import Mask
from hornbeam._data.targets import Floats
from hornbeam._linear.algebra import cholesky
from hornbeam._linear.logistic_problem import LogisticProblem

# Costs are in multiply-adds at the matrix kernel's speed.
CALL_COST = 1e7  # a few NumPy calls
READ_COST = 30  # reading one number of X
CELL_COST = 300  # scalar passes over one row's weight in one term

# A form is used if computing it costs less than this many gradients, and it fits in memory.
MAX_WHOLE_GRADIENTS = 15
MAX_BLOCK_GRADIENTS = 60
MAX_CELLS = 1 << 26

# The rows sampled for each term, per column, are at least the first and at most the second.
ROWS_PER_COLUMN = 8, 80

# Newton's matrix is kept for this many steps: at least one more always repays itself.
MIN_AGE, MAX_AGE = 2, 4

# Confidently wrong rows have a gradient but no curvature, so Newton's step for a rare column can be
# thousands of log odds. Curvature is added to keep each coefficient's step near this, in any row.
MAX_SCORE_STEP = 60


class Diagonal:
    def __init__(self, problem: LogisticProblem) -> None:
        self.problem = problem
        sparse = problem.sparse
        self.transposed = None if sparse is None else sparse.T
        self.squared = None if sparse is None else sparse.power(2).T

    def refresh(self, probabilities: Floats, damping: Floats) -> None:
        problem = self.problem
        weights = ((1 - probabilities) * probabilities + 1e-30) * problem.fractions[:, np.newaxis]
        totals = weights.sum(axis=0)
        if self.squared is None:
            flat = problem.features.project(
                problem.rows, weights.ravel(), problem.outputs, True, problem.threads
            )
            squares = flat.reshape(problem.outputs, -1).T
        else:
            squares = self.squared @ weights
        self.means = None
        if self.transposed is not None and problem.has_intercept:
            # Sparse columns are not centred, so the preconditioner centres them.
            self.means = self.transposed @ weights / totals
            squares = np.maximum(squares - self.means**2 * totals, 1e-12 * squares)
        diagonal = np.vstack([squares, totals])[: len(damping)] + damping
        self.inverse = 1 / np.where(diagonal > 0, diagonal, np.inf)

    def solve(self, given: Floats, mask: Mask) -> Floats:
        solved = given.copy()
        if self.means is not None:
            solved[:, :-1] -= self.means * given[:, -1:]
        solved *= self.inverse if mask is None else self.inverse * mask
        if self.means is not None:
            solved[:, -1] -= (self.means * solved[:, :-1]).sum(axis=1)
        return solved


class Cholesky:
    """Solves with the rows and columns of a matrix that a mask leaves free."""

    def __init__(self, matrix: Floats, diagonal: Floats, dtype: type) -> None:
        self.matrix, self.diagonal, self.dtype = matrix, diagonal, dtype
        self.substitute = blas.strsv if dtype is np.float32 else blas.dtrsv
        self.free: Any = None

    def solve(self, given: Floats, mask: Mask) -> Floats:
        if self.free is None or (mask is not None and not np.array_equal(mask, self.free)):
            self._factorise(mask)
        solved = np.zeros(given.shape)
        # LAPACK's solver for several vectors would first copy the factor.
        for vector, solution in zip(given, solved, strict=True) if len(self.scales) else ():
            half = self.substitute(self.lower, vector[self.free] * self.scales, lower=True)
            solution[self.free] = (
                self.substitute(self.lower, half, lower=True, trans=1) * self.scales
            )
        return solved

    def _factorise(self, mask: Mask) -> None:
        self.free = slice(None) if mask is None else mask
        diagonal = self.diagonal[self.free]
        self.scales = 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))
        scaled = self.matrix[self.free][:, self.free] * self.scales[:, np.newaxis]
        unit = np.multiply(scaled, self.scales, out=np.empty(scaled.shape, self.dtype))
        # Columns may depend on each other, so the diagonal is raised until rounding cannot matter.
        jitter = 30 * np.finfo(unit.dtype).eps
        while jitter < 1e3:
            np.fill_diagonal(unit, 1 + jitter)
            self.lower = cholesky(unit)
            if self.lower is not None:
                return
            jitter *= 100
        raise ValueError("X has values too large for logistic regression.")


class Blocks:
    """A block for each class, or with `whole` the one matrix that also couples them."""

    def __init__(self, problem: LogisticProblem, whole: bool, sample_size: float) -> None:
        self.problem, self.whole, self.sample_size = problem, whole, sample_size
        self.norms = problem.features.squared_norms(problem.rows, problem.threads) + 1

    def refresh(self, probabilities: Floats, damping: Floats) -> None:
        problem, (size, outputs) = self.problem, damping.shape
        samples = _core.sample_terms(
            problem.rows,
            probabilities.ravel(),
            problem.fractions,
            self.norms,
            self.whole,
            self.sample_size,
            problem.threads,
        )
        # The whole matrix has directions with next to no curvature, which float32 would lose.
        single = problem.single and not self.whole
        terms = []
        for rows, weights in samples:
            total = weights.sum()  # taken out, so that tiny weights stay within float32
            flat = problem.features.gram(rows, weights / total, single, problem.threads)
            flat *= total
            terms.append(flat.reshape(math.isqrt(len(flat)), -1)[:size, :size])
        dtype = np.float32 if single else np.float64
        if not self.whole:
            self.solvers = [
                Cholesky(term, term.diagonal() + added, dtype)
                for term, added in zip(terms, damping.T, strict=True)
            ]
            return
        hessian = np.zeros((size, outputs, size, outputs))
        for (j, k), term in zip(combinations(range(outputs), 2), terms, strict=True):
            hessian[:, j, :, k] = hessian[:, k, :, j] = -term
        classes, columns = np.arange(outputs), np.arange(size)
        hessian[:, classes, :, classes] = -hessian.sum(axis=3).transpose(1, 0, 2)
        # Adding the same to every class has no curvature, and is never done. Give it some.
        hessian[columns, :, columns, :] += np.einsum("jkjk->jk", hessian).min(axis=1)[:, None, None]
        matrix = hessian.reshape(size * outputs, -1)
        self.solvers = [Cholesky(matrix, matrix.diagonal() + damping.ravel(), dtype)]

    def solve(self, given: Floats, mask: Mask) -> Floats:
        if self.whole:
            return self.solvers[0].solve(given.reshape(len(given), -1), None).reshape(given.shape)
        solved = np.empty_like(given)
        for k, solver in enumerate(self.solvers):
            solved[:, :, k] = solver.solve(given[:, :, k], None if mask is None else mask[:, k])
        return solved


def _choose_form(problem: LogisticProblem) -> tuple[Blocks | Diagonal, float]:
    """The fullest that is affordable, and the cost of a step that computes it, in gradients."""
    outputs, size, count = problem.outputs, len(problem.l2_by_column), len(problem.rows)
    row_size = size if problem.sparse is None else 8 * problem.sparse.nnz / count
    lanes = 1 if outputs == 1 else 16 * math.ceil(outputs / 16)
    gradient = count * (row_size * (2 * lanes + READ_COST) + 500) + CALL_COST
    for whole in (True, False) if problem.sums_to_zero else (False,):
        terms = math.comb(outputs, 2) if whole else outputs
        order, matrices = (size * outputs, 1) if whole else (size, outputs)
        row_cost = terms * size * (size / 2 + 2 * READ_COST)
        fewest, most = (size * rows for rows in ROWS_PER_COLUMN)
        sample_size = min(max(2 * gradient / row_cost, fewest), most)
        cost = min(count, sample_size) * row_cost + matrices * order**3
        cost += terms * (count * CELL_COST + CALL_COST / 5)
        period = 1 + cost / gradient
        affordable = period < (MAX_WHOLE_GRADIENTS if whole else MAX_BLOCK_GRADIENTS)
        if problem.sparse is None and affordable and matrices * order**2 <= MAX_CELLS:
            return Blocks(problem, whole, 1e30 if sample_size >= count else sample_size), period
    return Diagonal(problem), 2 + 2 * count * outputs * CELL_COST / gradient


class Curvature:
    """Decides when to compute its form again."""

    def __init__(self, problem: LogisticProblem) -> None:
        self.problem = problem
        self.steps, self.next_refresh = 0, 0.0
        self.form, self.period = _choose_form(problem)
        reach = np.append(problem.reach, 1)[: len(problem.l2_by_column)]
        self.reach = reach[:, np.newaxis]
        self.is_newton = isinstance(self.form, Blocks) and (self.form.whole or problem.outputs == 1)

    def advance(self, x: Floats, gradient: Floats) -> bool:
        self.steps += 1
        if self.steps < self.next_refresh:
            return False
        if self.is_newton:
            self.next_refresh = self.steps + min(max(1 + self.period / 2, MIN_AGE), MAX_AGE)
        else:
            # Curvature changes fastest at first. Later a refresh must be repaid by more steps.
            self.next_refresh = self.steps + self.period * min(0.7 + self.steps / 20, 3)
        problem = self.problem
        caution = np.abs(gradient.reshape(-1, problem.outputs)) * self.reach / MAX_SCORE_STEP
        self.form.refresh(problem.probabilities(x), problem.l2_by_column[:, np.newaxis] + caution)
        return self.is_newton

    def solve(self, vectors: Floats, free: Mask) -> Floats:
        shape = -1, self.problem.outputs
        given = vectors.reshape(len(vectors), *shape)
        solved = self.form.solve(given, None if free is None else free.reshape(shape))
        if self.problem.sums_to_zero:
            # Adding the same to every class changes no probability. The optimum adds nothing.
            solved -= solved.sum(axis=2, keepdims=True) / self.problem.outputs
        return solved.reshape(vectors.shape)
