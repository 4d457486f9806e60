"""scikit-learn's logistic objective, in coordinates where it is easy to minimise."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.minimise import Point
from hornbeam._base.numeric import SAMPLE_ROWS, dense_view, is_mostly_zeros, view
from hornbeam._data.input import SparseRows, Table
from hornbeam._data.rows import Rows, weight_fractions, weighted_rows
from hornbeam._data.scaling import column_moments
from hornbeam._data.targets import Floats, Labels
from hornbeam._linear.constants import find_uninformative, uninformative
from hornbeam._linear.normal_equations import fits_float32

# A column has outliers if its standard deviation is this many times its typical one, in a sample.
MAX_USUAL_DEVIATION = 100

# Columns are multiplied as they are if their means are within so many standard deviations of 0, and
# those deviations are within this factor of 1.
MAX_UNCENTRED_OFFSET, MAX_UNSCALED_UNIT = 3, 1e10

# The core's solvers could stop in the loss's tail for a value this many times its column's typical.
MAX_SPARSE_RATIO = 1e3
# Up to this many cells, Python's part in each step costs more than the table's. The core does not
# centre columns. So in units of their range, most of a column's values must be within the first of
# these from 0, and all within the second.
MAX_SMALL_CELLS = 30_000
MAX_TAME_OFFSET, MAX_TAME_VALUE = 10, 50


def has_sparse_outliers(table: Table) -> bool:
    assert table.sparse
    view(table)  # checks the matrix
    columns, starts, indices, values = table.sparse
    sizes, indices = np.abs(values[: starts[-1]]), indices[: starts[-1]]
    if sizes.max(initial=0) <= MAX_SPARSE_RATIO * sizes.min(initial=np.inf):
        return False
    typical = _geometric_means(sizes, indices, columns)
    return bool((sizes / MAX_SPARSE_RATIO > typical[indices]).any())


def is_small_and_tame(table: Table, rows: Rows) -> bool:
    if math.prod(table.shape) > MAX_SMALL_CELLS or table.shape[1] > len(rows):
        return False
    values, margin = np.sort(dense_view(table).read(rows), axis=0) / 2, len(rows) // 8
    least, low, high, most = values[[0, margin, -1 - margin, -1]]
    ranges = np.minimum(np.where(high > low, high - low, 1), 1e50)  # whose squares are finite
    is_near_zero = np.maximum(high, -low) <= MAX_TAME_OFFSET * ranges
    return bool((is_near_zero & (np.maximum(most, -least) <= MAX_TAME_VALUE * ranges)).all())


def _geometric_means(values: Floats, columns: NDArray[Any], count: int) -> Floats:
    """Of the sizes of each column's values other than 0; or 0 if it has none."""
    present = values != 0
    logs = np.bincount(columns, np.log(np.abs(values) + ~present), count)
    counts = np.bincount(columns, present, count)
    return np.asarray(np.exp(logs / np.maximum(counts, 1)) * (counts > 0))


class LogisticProblem:
    """The mean weighted log loss plus (l2 / 2 * coef^2 + l1 * |coef|) / total weight.

    A point is the coefficients of the centred and scaled columns, columns by outputs, and then the
    intercepts. The penalties are carried into those coordinates, so the optimum is the user's.
    """

    def __init__(
        self,
        table: Table,
        labels: Labels,
        weights: Floats | None,
        outputs: int,
        penalties: tuple[float, float],
        intercept_penalty: float | None,
        threads: int,
        overlaps: Floats | None = None,
    ) -> None:
        """`intercept_penalty` scales the intercept inside the penalty; None means no intercept.

        With `overlaps`, the L2 term of the last columns is that quadratic form of them.
        """
        count, columns = table.shape
        self.outputs, self.threads = outputs, threads
        self.rows = weighted_rows(count, weights)
        self.fractions = weight_fractions(self.rows, weights)
        total = count if weights is None else weights.sum()
        l2, l1 = (penalty / total for penalty in penalties)

        self.has_intercept = intercept_penalty is not None
        self.is_centred = intercept_penalty == 0
        self.centres, self.factors = np.zeros(columns), np.ones(columns)
        self.sparse: Any = None
        self.is_used = np.ones(columns, bool)
        if table.sparse and is_mostly_zeros(table):
            self.features = view(table)
            self.sparse = table.sparse.to_scipy()
            if len(self.rows) < count:
                self.sparse = self.sparse[self.rows]
            self.single = False
            self.reach = np.zeros(columns)
            typical = _geometric_means(self.sparse.data, self.sparse.indices, columns)
            self.units = np.hypot(np.where(typical > 0, typical, 1), 2 * np.sqrt(l2))
            self.has_outliers = False
            if l2 == l1 == 0:  # a penalty keeps rounding noise from being magnified
                self._drop_sparse_constants(table, typical)
        else:
            self._scale_columns(table, l2)

        inside = np.append(self.factors, [intercept_penalty] if self.has_intercept else [])
        self.l2_by_column = l2 * inside * inside
        self.l2 = np.repeat(self.l2_by_column, outputs)
        self.coupling = None  # what that form adds to the diagonal one
        if overlaps is not None and l2 > 0:
            last = self.factors[-len(overlaps) :]
            self.coupling = l2 * (overlaps - np.eye(len(last))) * np.outer(last, last)
        self.l1 = np.repeat(l1 * inside, outputs) if l1 > 0 else None
        self.sums_to_zero = outputs > 1 and self.l1 is None  # over the classes, at the optimum
        self.noise = 1e-8 if self.single else 1e-15

        source, centres, factors = self.features, None, None
        if not table.sparse and self._needs_no_centring():
            source, centres, factors = view(table), self.centres, self.factors * self.is_used
        labels = labels[self.rows] if len(self.rows) < count else labels
        self.loss = _core.LogLoss(
            source, centres, factors, self.rows, labels, self.fractions, outputs, self.single
        )

    def _needs_no_centring(self) -> bool:
        """Whether products with the columns as they are lose next to no digits."""
        is_near_zero = np.abs(self.centres) * self.factors * self.is_used <= MAX_UNCENTRED_OFFSET
        is_in_range = (self.factors > 1 / MAX_UNSCALED_UNIT) & (self.factors < MAX_UNSCALED_UNIT)
        return bool((is_near_zero & is_in_range).all()) and not self.has_outliers

    def _drop_sparse_constants(self, table: Table, typical: Floats) -> None:
        assert table.sparse
        means = self.sparse.T @ self.fractions
        spreads = np.abs(typical - np.abs(means))
        self.is_used = ~find_uninformative(table, self.rows, means, spreads, self.is_centred)
        if not self.is_used.all():
            matrix = table.sparse.to_scipy().multiply(self.is_used).tocsr()
            self.features = view(Table(sparse=SparseRows.of(matrix)))
            self.sparse = matrix[self.rows]

    def _scale_columns(self, table: Table, l2: float) -> None:
        moments = column_moments(table, self.rows, self.fractions, self.threads)
        means, deviations, reach, _ = moments
        self.is_used = ~uninformative(moments, self.is_centred)
        sample = table.dense_rows(self.rows[:: 1 + len(self.rows) // SAMPLE_ROWS]).astype(float)
        medians = np.sort(sample, axis=0)[len(sample) // 2]
        columns = np.tile(np.arange(len(means)), len(sample))
        typical = _geometric_means((sample - medians).ravel(), columns, len(means))
        typical = np.where(typical > 0, np.minimum(typical, deviations), deviations)
        outlying = deviations > MAX_USUAL_DEVIATION * typical
        self.has_outliers = bool(outlying.any())
        if self.is_centred:
            self.centres = np.where(outlying, medians, means)
        else:
            typical = np.hypot(typical, medians)
        # With the penalty's curvature included, none exceeds that of a standardised column.
        spreads = np.hypot(np.hypot(deviations, means - self.centres), 2 * np.sqrt(l2))
        self.factors = 1 / np.where(spreads > 1e-300, spreads, 1)
        typical = np.where(typical > 0, typical, 1 / self.factors)
        self.units = np.hypot(typical, 2 * np.sqrt(l2)) * self.factors
        # The other rows may need an outlier's score to be enormous, so its steps are not held back.
        self.reach = (reach + np.abs(means - self.centres)) * self.factors * ~outlying
        self.reach *= self.is_used
        self.features = view(table, self.centres, self.factors * self.is_used)
        # Float32 arithmetic is as precise as float32 data, but only once that is centred.
        self.single = fits_float32(table) and self.is_centred and not self.has_outliers

    def _with_intercepts(self, x: Floats) -> Floats:
        return x if self.has_intercept else np.append(x, np.zeros(self.outputs))

    def __call__(self, x: Floats) -> tuple[float, Floats]:
        """The objective without its L1 term, and its gradient."""
        sums = self.loss.evaluate(self._with_intercepts(x), self.threads)
        pull = self.l2 * x
        if self.coupling is not None:
            count = len(self.coupling) * self.outputs
            pull[-count:] += (self.coupling @ x[-count:].reshape(-1, self.outputs)).ravel()
        return float(sums[-1] + pull @ x / 2), sums[: len(x)] + pull

    def shift(self, point: Point) -> Point:
        """Add to all classes' coefficients of each column the amount that minimises the penalty.

        No probability changes, so under an L1 term a solver would only creep in that direction.
        The amount is a median of the kinks and of each piece's minimum (Li and Osher, 2009).
        """
        if self.l1 is None or self.outputs == 1:
            return point
        x = point.x.reshape(-1, self.outputs)
        l1, l2 = self.l1[:: self.outputs, np.newaxis], self.l2_by_column[:, np.newaxis]
        pulls = l1 * np.linspace(-1, 1, self.outputs + 1).round(12)
        with np.errstate(over="ignore"):
            minima = x.mean(axis=1, keepdims=True) * (l2 > 0) + pulls / np.maximum(l2, 1e-300)
        amounts = np.sort(np.hstack([x, minima]), axis=1)[:, self.outputs]
        if self.coupling is not None:
            amounts[-len(self.coupling) :] = 0
        moved = (x - amounts[:, np.newaxis]).ravel()
        pull = self.l2 * (moved - point.x)
        change = pull @ (moved + point.x) / 2 + self.l1 @ (np.abs(moved) - np.abs(point.x))
        return Point(moved, point.value + float(change), point.gradient + pull)

    def gradient_norm(self, gradient: Floats) -> float:
        """The largest entry of a gradient, per typical unit of its column."""
        by_column = np.abs(gradient).reshape(-1, self.outputs)
        by_column[: len(self.units)] /= self.units[:, np.newaxis]
        return float(by_column.max())

    def probabilities(self, x: Floats) -> Floats:
        if not x.any():
            return np.full((len(self.rows), self.outputs), 1 / max(self.outputs, 2))
        flat = self.loss.probabilities(self._with_intercepts(x), self.threads)
        return flat.reshape(-1, self.outputs)

    def to_point(self, coef: Floats, intercept: Floats) -> Floats:
        x = np.vstack([(coef * self.is_used / self.factors).T, intercept + coef @ self.centres])
        if self.sums_to_zero:
            x -= x.mean(axis=1, keepdims=True)
        return x.ravel()[: len(self.l2)]

    def to_coefficients(self, x: Floats) -> tuple[Floats, Floats]:
        point = self._with_intercepts(x).reshape(-1, self.outputs)
        coef = np.ascontiguousarray(point[:-1].T * self.factors * self.is_used)
        intercept = point[-1] - coef @ self.centres
        if self.outputs > 1 and self.is_centred:
            intercept -= intercept.mean()
        return coef, intercept
