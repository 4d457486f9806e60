"""Which Gaussian columns have varied only by rounding, over all batches so far.

Moments cannot tell, so a few values of each column that comes into question are kept.
"""

import numpy as np

from hornbeam._bayes.gaussian import pooled
from hornbeam._data.input import Table
from hornbeam._data.scaling import Flags, is_constant, may_be_constant
from hornbeam._data.targets import Floats

KEPT_VALUES = 8
SCREENED_VALUES = 64


def find_constants(
    kept: Floats,
    earlier_moments: Floats,
    mean: Floats,
    variance: Floats,
    batch: Table,
    weights: Floats | None,
) -> tuple[Flags, Floats]:
    """Return those columns, and the values to keep: rows of a column's index and then its values.

    `kept` and `earlier_moments` are from before the batch; `mean` and `variance` include it.
    """
    constant, rows = np.zeros(len(mean), bool), []
    candidates = np.flatnonzero((variance > 0) & may_be_constant(mean, np.sqrt(variance)))
    if len(candidates):
        earlier_mean, earlier_variance = pooled(earlier_moments)
        by_column = {int(row[0]): row[1:] for row in kept}
    for j in candidates.tolist():
        if earlier_variance[j] > 0 and j not in by_column:
            continue  # it has clearly varied
        earlier, values = by_column.get(j, earlier_mean[[j]]), _column(batch, j)
        earlier = earlier[~np.isnan(earlier)]
        values = values[~np.isnan(values) & (weights is None or weights > 0)]
        if values.dtype.kind != "f" or (earlier.astype(values.dtype) != earlier).any():
            values = values.astype(np.float64)
        values = np.concatenate([earlier.astype(values.dtype), values])
        constant[j] = is_constant(values)
        distinct = np.unique([values.min(), values.max(), *values[:SCREENED_VALUES]])
        rows.append([j, *distinct[np.linspace(0, len(distinct) - 1, KEPT_VALUES).astype(int)]])
    return constant, np.array(rows, np.float64).reshape(-1, 1 + KEPT_VALUES)


def _column(table: Table, index: int) -> Floats:
    if table.sparse:
        return np.asarray(table.sparse.to_scipy()[:, [index]].toarray()[:, 0])
    return table.column(index).values
