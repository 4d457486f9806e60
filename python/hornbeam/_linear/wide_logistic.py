"""Logistic regression under an L2 penalty, for a dense table with far more columns than rows.

The coefficients are `amounts` of the rows, so the scores are `kernel @ amounts`. Newton's steps are
found by conjugate gradients in the kernel's inner product, which is that of the coefficients. A
free intercept is a penalised one in the limit, so each step treats it as a very large column.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from hornbeam._data.input import Table
from hornbeam._data.rows import weight_fractions, weighted_rows
from hornbeam._data.targets import Floats, Labels
from hornbeam._linear.normal_equations import fits_float32
from hornbeam._linear.row_space import RowSpace

# The rows' products cost as much as rows / 30 passes over the table.
MAX_ROWS = 2500
MIN_COLUMNS_PER_ROW = 2
MIN_CELLS = 20_000

CG_TOLERANCE, MAX_CG_STEPS = 0.1, 100
# After so many steps whose conjugate gradients were cut short, a preconditioner is the better way.
MAX_TRUNCATED_STEPS = 6
# So it is after this many that promise next to nothing, with a gradient left.
MAX_FLAT_STEPS = 4
MAX_LINE_STEPS = 30

# The damping of a free intercept's step, as a fraction of its curvature.
INTERCEPT_DAMPING = 1e-3


class WideFit(NamedTuple):
    coef: Floats
    intercept: Floats
    steps: int
    converged: bool


def is_wide(table: Table) -> bool:
    rows, columns = table.shape
    fits = rows <= min(MAX_ROWS, columns / MIN_COLUMNS_PER_ROW) and rows * columns >= MIN_CELLS
    return fits and not table.sparse


def fit_wide(
    table: Table,
    labels: Labels,
    weights: Floats | None,
    outputs: int,
    l2: float,
    constant: float | None,
    limits: tuple[float, int],
    threads: int,
) -> WideFit | None:
    """`constant` is the value of a penalised intercept's column, or None for a free intercept."""
    (tol, max_steps), rows = limits, weighted_rows(len(labels), weights)
    single = fits_float32(table) and tol >= 1e-5
    if not (space := RowSpace.of(table, rows, constant is None, single, threads)):
        return None
    kernel, column = space.products, (constant or 0) / space.unit
    l2 = l2 / (len(rows) if weights is None else weights.sum()) / space.unit**2
    if not (1e-100 < l2 < 1e100 and column < 1e50):
        return None
    targets = (labels[rows] == np.arange(outputs)[:, np.newaxis] + (outputs == 1)).astype(float)
    fractions = weight_fractions(rows, weights)
    solver = _Newton(
        kernel + column**2 if column else kernel, targets, fractions, l2, space.centred
    )
    norms, rounding = kernel.diagonal(), 1e-6 if single else 1e-14
    steps, converged, enough, flat_steps = 0, False, max(10 * tol**2, 1e-15), 0
    for promised in solver.steps() if max_steps else ():
        steps += 1
        if promised <= enough:
            # So it seems in the loss's flat tail for an outlier too, or if a huge column hides the
            # others in the products' rounding errors. The gradient's norm bounds what is left.
            gradient, flat_steps = solver.gradient(), flat_steps + 1
            seen, hidden = np.vdot(gradient @ solver.kernel, gradient), (gradient**2 @ norms).sum()
            converged = seen / 10 + rounding * hidden <= enough * l2
        if converged or steps == max_steps or flat_steps == MAX_FLAT_STEPS:
            break
    coef, totals = space.project(solver.amounts.T), solver.amounts.sum(axis=1)
    intercept = solver.intercept[:, 0] + totals * column**2
    # If rounding may have moved a score, a pass over the table shows whether it did.
    allowed = max(10 * tol, 1e-10)
    if converged and rounding * np.sqrt(norms.max() * (solver.amounts**2 @ norms).max()) > allowed:
        moves = space.scores(coef) + intercept - solver.scores.T
        converged = bool(np.abs(moves).max() <= allowed)
    coef /= space.unit
    intercept -= coef @ space.origins
    if outputs > 1 and space.centred:
        intercept -= intercept.mean()
    return WideFit(coef, intercept, steps, bool(converged))


class _Newton:
    """Arrays have a row for each output, and a column for each of the table's rows."""

    def __init__(
        self, kernel: Floats, targets: Floats, fractions: Floats, l2: float, is_free: bool
    ) -> None:
        self.kernel, self.targets, self.fractions = kernel, targets, fractions
        self.l2, self.is_free = l2, is_free
        self.amounts, self.scores = np.zeros(targets.shape), np.zeros(targets.shape)
        self.intercept = np.zeros((len(targets), 1))
        self.probabilities = self._probabilities(self.scores)

    def steps(self) -> Iterator[float]:
        """Yield the decrease that each step promised, or infinity if that is not known."""
        truncated = 0
        while truncated < MAX_TRUNCATED_STEPS and (found := self._direction()):
            promised, is_solved, move, shifts = found
            move, intercept_move, shifts = (
                move[:, :-1],
                shifts[:, -1:],
                shifts[:, :-1] + shifts[:, -1:],
            )
            length = self._search(promised, move, shifts - intercept_move, shifts)
            self.amounts += length * move
            self.intercept += length * intercept_move
            self.scores += length * shifts
            truncated += not is_solved
            yield promised if is_solved else np.inf

    def gradient(self) -> Floats:
        """By the coefficients, as amounts of the rows."""
        return (self.probabilities - self.targets) * self.fractions + self.l2 * self.amounts

    def _probabilities(self, scores: Floats) -> Floats:
        if len(scores) == 1:
            return np.asarray(expit(scores))
        odds = np.exp(scores - scores.max(axis=0))
        return np.asarray(odds / odds.sum(axis=0))

    def _curve(self, shifts: Floats) -> Floats:
        """The loss's Hessian by the scores, times these."""
        weighted = self.probabilities * shifts
        totals = weighted if len(shifts) == 1 else weighted.sum(axis=0)
        return (weighted - self.probabilities * totals) * self.fractions

    def _direction(self) -> tuple[float, bool, Floats, Floats] | None:
        """The promised decrease, whether that is Newton's, and the moves of amounts and scores."""
        errors, l2 = (self.probabilities - self.targets) * self.fractions, self.l2
        curvature = np.mean((self.probabilities * (1 - self.probabilities)) @ self.fractions)
        # The intercept's column has this square, and its coefficient is the last of a vector.
        square = self.is_free * l2 / max(INTERCEPT_DAMPING * curvature, 1e-100)

        def extend(by_row: Floats) -> Floats:
            return np.concatenate([by_row, by_row.sum(axis=1, keepdims=True)], axis=1)

        def to_scores(vector: Floats) -> Floats:
            """Without the intercept's part, which goes last."""
            return np.concatenate([vector[:, :-1] @ self.kernel, square * vector[:, -1:]], axis=1)

        residual = -extend(errors)
        residual[:, :-1] -= l2 * self.amounts
        direction, direction_scores = residual.copy(), to_scores(residual)
        move, shifts, promised = np.zeros(residual.shape), np.zeros(residual.shape), 0.0
        first = size = np.vdot(residual, direction_scores)
        if not first > 0:
            return None
        for _ in range(MAX_CG_STEPS):
            product = extend(self._curve(direction_scores[:, :-1] + direction_scores[:, -1:]))
            product += l2 * direction
            if not (bend := np.vdot(product, direction_scores)) > 0:
                return None
            length = size / bend
            move += length * direction
            shifts += length * direction_scores
            promised += length * size
            residual -= length * product
            residual_scores = to_scores(residual)
            size, before = np.vdot(residual, residual_scores), size
            # The decrease that remains is at most size / l2.
            if size <= CG_TOLERANCE**2 * first and size <= l2 * promised:
                return promised, True, move, shifts
            direction = residual + size / before * direction
            direction_scores = residual_scores + size / before * direction_scores
        return promised, False, move, shifts

    def _search(self, promised: float, move: Floats, products: Floats, shifts: Floats) -> float:
        """Newton's method on the step's length, within a bracket. It sets the probabilities."""
        pull, bend = self.l2 * np.vdot(self.amounts, products), self.l2 * np.vdot(move, products)
        length, too_short, too_long = 1.0, 0.0, np.inf
        for left in reversed(range(MAX_LINE_STEPS)):
            self.probabilities = self._probabilities(self.scores + length * shifts)
            errors = (self.probabilities - self.targets) * self.fractions
            gradient = np.vdot(errors, shifts) + pull + length * bend
            if abs(gradient) <= 0.01 * promised + 1e-17 or not left:
                break
            too_short, too_long = (length, too_long) if gradient < 0 else (too_short, length)
            length -= gradient / max(np.vdot(self._curve(shifts), shifts) + bend, 1e-300)
            if not too_short < length < min(too_long, 4 * too_short or np.inf):
                length = min((too_short + too_long) / 2, 4 * too_short or np.inf)
        return length
