"""A wide dense table, seen through its rows' products.

Under an L2 penalty, or none, the coefficients are a combination of the rows. A solver can then find
an amount for each row, and read the table only twice.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from hornbeam import _core
from hornbeam._base.numeric import linear_scores, view
from hornbeam._data.input import Table
from hornbeam._data.rows import Rows, sample_of
from hornbeam._data.targets import Floats
from hornbeam._linear.constants import find_uninformative

# Enough rows to find an origin for the columns, and a unit for the table.
SAMPLE_ROWS = 8


class RowSpace(NamedTuple):
    features: _core.Features  # the columns less the origins, in the unit
    rows: Rows
    products: Floats  # of those features' rows
    origins: Floats
    unit: float
    centred: bool  # whether the model has a free intercept
    threads: int

    @classmethod
    def of(
        cls, table: Table, rows: Rows, centred: bool, single: bool, threads: int
    ) -> "RowSpace | None":
        """With `single` the products are rounded to float32. None if they are out of range."""
        if table.sparse:
            table = Table((table.sparse.to_scipy().toarray(),))
        sample = view(table).read(sample_of(rows, SAMPLE_ROWS))
        with np.errstate(all="ignore"):
            lows, highs = sample.min(axis=0), sample.max(axis=0)
            means = np.clip(sample.mean(axis=0), lows, highs)
            is_used = ~find_uninformative(table, rows, means, highs - lows, centred)
            origins = means * centred
            unit = float((np.maximum(highs - origins, origins - lows) * is_used).max())
        if not 1e-150 < unit < 1e150:
            return None
        factors = is_used / unit
        with suppress(ValueError):  # the solver that takes over names a bad value
            flat = _core.row_products(table.for_core, origins, factors, rows, single, threads)
            products = flat.reshape(len(rows), -1)
            if products.trace() < 1e30:
                features = view(table, origins, factors)
                return cls(features, rows, products, origins, unit, centred, threads)
        return None

    def kernel(self, fractions: Floats) -> tuple[Floats, float]:
        """The products of the centred rows, each times the root of its weight.

        Also returns the largest before centring, to which their rounding errors are in proportion.
        """
        roots = np.sqrt(fractions)
        shifts = self.products @ fractions * self.centred
        shifts -= shifts @ fractions / 2
        kernel = self.products - shifts
        kernel -= shifts[:, np.newaxis]
        kernel *= roots
        kernel *= roots[:, np.newaxis]
        return kernel, float((self.products.diagonal() * fractions).max())

    def combine(self, amounts: Floats, fractions: Floats) -> tuple[Floats, Floats]:
        """`coef_` for these amounts of the centred rows, by output, and the columns' means."""
        amounts = amounts - np.outer(fractions * self.centred, amounts.sum(axis=0))
        sums = self.project(np.column_stack([amounts, fractions]))
        return sums[:-1] / self.unit, self.origins + sums[-1] * (self.unit * self.centred)

    def project(self, amounts: Floats) -> Floats:
        """The features' coefficients for these amounts of their rows, by output."""
        width = amounts.shape[1]
        flat = self.features.project(self.rows, amounts.ravel(), width, False, self.threads)
        return flat.reshape(width, -1)

    def scores(self, coef: Floats) -> Floats:
        """For the features' coefficients. The products' rounding has no part in these."""
        return linear_scores(self.features, coef, 0, self.threads, self.rows)
