"""An SVM's kernel: gamma, how the core reads the rows for it, and the precision that it needs."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam._base.numeric import is_mostly_zeros, sample_medians, view
from hornbeam._data.input import Table
from hornbeam._data.rows import Rows
from hornbeam._data.scaling import column_moments, dense_scales
from hornbeam._data.targets import Floats

FLOAT32_ROUNDING = 2.0**-24

# Float32 is used only where its error in a margin is under this fraction of `tol`, and where the
# kernel matrix costs at least this many multiply-adds.
MAX_ERROR_FRACTION = 0.25
MIN_SINGLE_COST = 3e7


@dataclass(frozen=True)
class Kernel:
    kind: str
    gamma: float
    coef0: float
    degree: int
    centres: Floats | None  # None if the rows are read as they are: sparse, or precomputed

    def view(self, table: Table) -> _core.Features:
        if self.centres is not None:
            return view(table, self.centres, self.factors)
        return view(table.by_rows() if self.kind == "precomputed" else table.as_sparse())

    def function(self) -> _core.KernelFunction:
        gamma = self.gamma if self.centres is None else 1
        return _core.KernelFunction(_core.KernelKind[self.kind], gamma, self.coef0, self.degree)

    def single_error(
        self, features: _core.Features, rows: Rows, bound: float, threads: int
    ) -> float:
        """About the most that float32 would move a margin by; infinite if it is not to be used."""
        if self.centres is None or len(rows) ** 2 * (len(self.centres) + 24) < MIN_SINGLE_COST:
            return math.inf
        sizes = features.squared_norms(rows, threads) + (self.kind != "linear")
        with np.errstate(over="ignore"):
            if self.kind == "poly":
                sizes = max(self.degree, 1) * (sizes - 1 + abs(self.coef0)) ** self.degree
            if not 1e-20 < sizes.max() < 1e20:
                return math.inf
            # A row's error against itself, and those against the others, which partly cancel.
            return float(
                FLOAT32_ROUNDING * bound * (4 * sizes.max() + 2 * len(rows) ** 0.5 * sizes.mean())
            )

    @cached_property
    def factors(self) -> Floats:
        """Dense rows are read times these, so that gamma is 1 and their size suits float32."""
        assert self.centres is not None
        return np.full(len(self.centres), 1.0 if self.kind == "linear" else math.sqrt(self.gamma))


def plan_kernel(model: Any, table: Table, rows: Rows, threads: int) -> Kernel:
    """`rows` are those with a weight above 0."""
    columns = table.shape[1]
    if callable(model.kernel) or model.kernel == "precomputed":
        return Kernel("precomputed", 0, 0, 0, None)
    gamma = model.gamma
    if isinstance(gamma, str):
        variance = (
            _variance(table, rows, threads) if gamma == "scale" and model.kernel != "linear" else 1
        )
        gamma = 1 / (columns * variance) if variance else 1
        if not 0 < gamma < math.inf:
            raise ValueError(
                "The dual coefficients or intercepts are not finite, because X has values too "
                'large or too small for gamma="scale".'
            )
    centres = None
    if not is_mostly_zeros(table):
        # Under these two kernels, moving every row alike changes at most the intercept.
        centres = sample_medians(table) if model.kernel in ("rbf", "linear") else np.zeros(columns)
    return Kernel(model.kernel, float(gamma), float(model.coef0), int(model.degree), centres)


def _variance(table: Table, rows: Rows, threads: int) -> float:
    """Of all the cells of these rows together."""
    if table.sparse and is_mostly_zeros(table):
        view(table)  # refuses NaN
        values, cells = table.sparse.values, len(rows) * table.shape[1]
        if len(rows) < table.shape[0]:
            values = table.sparse.to_scipy()[rows].data
        return float(np.square(values).sum() / cells - (values.sum() / cells) ** 2)
    moments = column_moments(table, rows, np.full(len(rows), 1 / len(rows)), threads)
    if not moments.deviations.any():  # gamma must not magnify the rounding of constant columns
        return float(min(dense_scales(moments.means, moments.deviations).max(), 1e150) ** 2)
    with np.errstate(over="ignore"):
        return float(np.square(moments.deviations).mean() + moments.means.var())
