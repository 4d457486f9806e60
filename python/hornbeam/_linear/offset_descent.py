"""Coordinate descent without an intercept, on columns whose offsets make them all but parallel.

The mean squared error is that of the centred table plus the square of the mean error. The second
term acts as one more row, which holds the columns' means and is far larger than the others. So that
row is shrunk, and a Lagrange multiplier makes up for it (the augmented Lagrangian method). At the
optimum the multiplier equals the mean error, and Brent's method finds the value at which it does.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from hornbeam._data.offsets import centre_sparse, find_offsets
from hornbeam._data.targets import Floats
from hornbeam._linear.coordinate_descent import Descent, Fit, Settings
from hornbeam._linear.normal_equations import Problem, Solution
from hornbeam._linear.offsets import MIN_OFFSET_RATIO

# Without an intercept, plain descent is slow if an offset is this many times its column's range.
MIN_SLOW_OFFSET_RATIO = 10

# The search for a multiplier beyond the optimum's lengthens each step by this factor.
GROWTH = 8
# The row is shrunk less where its target would be over this many times the others, as the core's
# tolerance is relative to them all. So large a multiplier keeps the largest offsets out of use.
MAX_TARGET_RATIO = 10
MAX_SHRINK = 0.5

# Where this stands in for a direct method: the tolerance, and the most sweeps.
DIRECT_TOLERANCE, DIRECT_SWEEPS = 1e-8, 15_000


class Trial(NamedTuple):
    multiplier: float
    excess: float  # of the multiplier over the mean error; it rises with the multiplier
    coef: Floats
    sweeps: int
    gap: float
    converged: bool


class OffsetDescent(Descent):
    @classmethod
    def if_needed(cls, problem: Problem, ratio: float, count: int) -> "OffsetDescent | None":
        """If `count` columns have offsets of over `ratio` times their ranges."""
        if problem.centred or len(problem.rows) == 1:
            return None
        columns, offsets = find_offsets(problem.table, problem.rows, ratio)
        if len(columns) < count:
            return None
        centres = np.zeros(problem.table.shape[1])
        if problem.table.sparse:  # the core centres dense columns without loss
            centres[columns] = offsets
            problem = problem._replace(table=centre_sparse(problem.table, centres))
        return cls(problem, centres)

    def __init__(self, problem: Problem, centres: Floats) -> None:
        """`centres` have already been subtracted from the problem's columns."""
        target_means = problem.fractions @ problem.targets
        targets = problem.targets - target_means
        targets -= problem.fractions @ targets
        super().__init__(problem._replace(targets=targets, centred=True))
        self.target_means = target_means / self.units
        self.target_deviations = np.sqrt(problem.fractions @ (targets / self.units) ** 2)
        self.scales = np.where(self.scales > 0, self.scales, 1)  # a constant counts in the new row
        self.row = (self.means + centres) * self.scales
        self.means = np.zeros_like(centres)
        deviations = np.sqrt(self.design.squared_norms())
        offsets = self.row / np.where(deviations > 0, deviations, np.inf)
        # This makes the row about as large as the centred table.
        self.shrink = float(1 / np.hypot(1 / MAX_SHRINK, np.linalg.norm(offsets)))

    def _fit(self, output: int, start: Floats, settings: Settings) -> Fit:
        tol = float(np.clip(settings[3], 1e-14, 1e-4))
        mean, trials = self.target_means[output], list[Trial]()
        size = np.hypot(self.target_deviations[output], self.shrink * mean) or 1

        @cache
        def excess_at(multiplier: float) -> float:
            shrink = min(max(self.shrink, abs(multiplier) / size / MAX_TARGET_RATIO), MAX_SHRINK)
            target = np.append(
                self.targets[output], shrink * (mean - multiplier) + multiplier / shrink
            )
            fit = self.design.with_row(shrink * self.row).descend(
                target, trials[-1].coef if trials else start, *settings
            )
            excess = float(multiplier - (mean - self.row @ fit[0]))
            if not np.isfinite(excess):
                raise ValueError("X or y has values too large for least squares.")
            trials.append(Trial(multiplier, excess, *fit))
            return excess

        if first := excess_at(0.0):
            near, far = 0.0, float(np.copysign(self.shrink * size / GROWTH, -first))
            while np.sign(excess_at(far)) == np.sign(first):
                near, far = far, far * GROWTH
            brentq(excess_at, near, far, xtol=tol * self.shrink * size, rtol=tol, disp=False)
        return _interpolate(trials)


def solve_positive_with_offsets(
    problem: Problem, l2: Floats, max_sweeps: int | None = None
) -> Solution | None:
    """None unless the normal equations would lose the differences between columns with offsets."""
    descent = OffsetDescent.if_needed(problem, MIN_OFFSET_RATIO, 2)
    return (
        descent.run(0, l2, True, DIRECT_TOLERANCE, max_sweeps or DIRECT_SWEEPS) if descent else None
    )


def _interpolate(trials: list[Trial]) -> Fit:
    """Between the last trial on each side, as an offset magnifies the least error in either."""
    last, sweeps = trials[-1], max(trial.sweeps for trial in trials)
    if last.excess == 0:
        return last.coef, sweeps, last.gap, last.converged
    other = next(trial for trial in reversed(trials) if (trial.excess > 0) != (last.excess > 0))
    span = last.excess - other.excess
    own, rest = -other.excess / span, last.excess / span
    between = own * rest * abs(span * (last.multiplier - other.multiplier))
    gap = own * last.gap + rest * other.gap + between
    return own * last.coef + rest * other.coef, sweeps, gap, last.converged and other.converged
