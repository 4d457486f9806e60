"""Least squares under L1 and L2 penalties, by the core's coordinate descent."""

import numpy as np

from hornbeam import _core
from hornbeam._base.numeric import is_mostly_zeros, view
from hornbeam._base.sampling import INT32_MAX
from hornbeam._data.scaling import column_moments
from hornbeam._data.targets import Floats
from hornbeam._linear.constants import uninformative
from hornbeam._linear.normal_equations import MAX_DIRECT_COLUMNS, NormalEquations, Problem, Solution

# Up to this many columns, the Gram matrix of a tall table costs less than a copy and its sweeps.
MAX_GRAM_COLUMNS = 400

# The L1 and L2 penalties by column, `positive`, the tolerance, the most sweeps, and the threads.
Settings = tuple[Floats, Floats, bool, float, int, int]
# The coefficients, the sweeps, the duality gap, and whether it converged.
Fit = tuple[Floats, int, float, bool]


class Descent:
    """A problem made ready for any number of penalties."""

    def __init__(self, problem: Problem) -> None:
        # The core sees targets of about 1 in size, whose squares cannot overflow.
        self.units, self.threads = np.abs(problem.targets).max(axis=0), problem.threads
        self.units[self.units == 0] = 1
        self.design, self.targets, self.means, self.scales = _prepare(problem, self.units)

    def run(
        self,
        l1: float,
        l2: Floats,
        positive: bool,
        tol: float,
        max_sweeps: int,
        start: Floats | None = None,
    ) -> Solution:
        """Minimise half the mean squared error plus l1 |coef| + l2 / 2 coef². l2 goes by target."""
        units, scales, fits = self.units, self.scales, []
        limits = tol, min(max_sweeps, INT32_MAX), self.threads
        with np.errstate(over="ignore"):
            for k, unit in enumerate(units):
                first = (
                    0 * scales
                    if start is None
                    else start[k] / unit / np.where(scales > 0, scales, np.inf)
                )
                l1s, l2s = l1 / unit * scales, l2[k] * scales * scales
                fits.append(self._fit(k, first, (l1s, l2s, positive, *limits)))
            coef, sweeps, gaps, converged = zip(*fits, strict=True)
            coef_array = np.array(coef) * units[:, np.newaxis] * scales
            return Solution(
                coef_array, self.means, list(sweeps), all(converged), gaps * units * units
            )

    def _fit(self, output: int, start: Floats, settings: Settings) -> Fit:
        return self.design.descend(self.targets[output], start, *settings)


def _prepare(problem: Problem, units: Floats) -> tuple[_core.Design, Floats, Floats, Floats]:
    """The design and its targets, the columns' means, and the columns' factors."""
    table, rows, fractions, targets, centred, threads, *_ = problem
    columns, targets = table.shape[1], targets / units
    has_few_columns = columns <= min(max(MAX_DIRECT_COLUMNS, len(rows) // 4), MAX_GRAM_COLUMNS)
    if has_few_columns and not is_mostly_zeros(table):
        equations = NormalEquations(problem)
        sums = np.column_stack([(equations.correlations / units).T, fractions @ targets**2])
        design = _core.Design.of_gram(equations.gram.ravel(), columns)
        return design, sums, equations.means, equations.scales
    if is_mostly_zeros(table):
        features, scales = view(table), np.ones(columns)
        sums = _core.sparse_sums(features, rows, fractions, fractions, threads)
        means = sums[:columns] * centred
    else:
        moments = column_moments(table, rows, fractions, threads)
        means = moments.means * centred
        sizes = np.hypot(moments.deviations, moments.means - means)
        scales = 1 / np.where(uninformative(moments, centred) | (sizes < 1e-300), np.inf, sizes)
        features = view(table, means, scales)
    roots = np.sqrt(fractions)
    design = _core.Design.of_columns(features, rows, roots, means, threads)
    return design, np.ascontiguousarray(targets.T * roots), means, scales
