"""Refusing a stream's column of integers that float64 cannot tell apart.

A column is measured from its first value if that is large, which keeps such integers exact. That
leaves sparse matrices, and columns that start with a small value, such as a marker for missing.
Their first large values are kept and judged together, so that batches do not matter.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from hornbeam._data.columns import EXACT_INTEGERS, is_lost_in_floats, may_be_rounded
from hornbeam._data.input import Table

JUDGED_VALUES = 64


def watch_large_integers(estimator: Any, table: Table, X: Any) -> None:
    """Keep them in the estimator's `_large_integers`, as lists of a column and its values."""
    for j, integers in _columns_with_large_integers(table, X):
        kept = {entry[0]: entry[1:] for entry in vars(estimator).get("_large_integers", ())}
        values = kept.get(j, [])
        if j in estimator._schema.encodings or len(values) >= JUDGED_VALUES:
            continue
        values += integers[np.abs(integers) >= EXACT_INTEGERS][:JUDGED_VALUES].tolist()
        kept[j] = values = values[:JUDGED_VALUES]
        if len(values) == JUDGED_VALUES and is_lost_in_floats(np.array(values, object)):
            raise ValueError(
                f"Column {table.name(j)!r} of X holds integers that are too large and too close "
                f"together for float64 to tell apart. Subtract the same number, such as "
                f"{min(values)}, from all of them, and start the stream again."
            )
        estimator._large_integers = [[column, *kept[column]] for column in sorted(kept)]


def _columns_with_large_integers(table: Table, X: Any) -> Iterator[tuple[int, NDArray[Any]]]:
    def has_some(values: NDArray[Any]) -> bool:
        return values.dtype.kind in "iu" and values.itemsize == 8 and may_be_rounded(values)

    if table.sparse:
        if issparse(X) and X.dtype.kind in "iu" and may_be_rounded(values := table.sparse.values):
            by_column = X.tocsc()
            for j in np.unique(table.sparse.indices[np.abs(values) >= EXACT_INTEGERS]).tolist():
                yield j, by_column[:, [j]].toarray()[:, 0]
    elif table.columns or any(map(has_some, table.blocks)):
        for j in range(table.shape[1]):
            if (column := table.column(j)).kind == "numbers" and has_some(column.values):
                yield j, column.present()
