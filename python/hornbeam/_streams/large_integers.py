"""Refusing a stream's column of integers that float64 cannot tell apart.

A column is measured from its first value if that is large, which keeps such integers exact. That
leaves sparse matrices, and columns whose first value is far from the rest, such as a marker for
missing. Their first far values are kept and judged together, so that batches do not matter.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from hornbeam._data.columns import EXACT_INTEGERS, is_lost_in_floats, may_be_rounded
from hornbeam._data.input import Table
from hornbeam._data.schema import Schema

JUDGED_VALUES = 64


def watch_large_integers(estimator: Any, table: Table, X: Any) -> None:
    """Keep them in the estimator's `_large_integers`, as lists of a column and its values."""
    for j, integers in _far_integers(estimator._schema, table, X):
        kept = {entry[0]: entry[1:] for entry in vars(estimator).get("_large_integers", ())}
        values, origin = kept.get(j, []), estimator._schema[j].origin
        if len(values) >= JUDGED_VALUES or len(integers) == 0:
            continue
        kept[j] = values = (values + integers[:JUDGED_VALUES].tolist())[:JUDGED_VALUES]
        if len(values) == JUDGED_VALUES and is_lost_in_floats(np.array(values, object) - origin):
            problem = (
                f"is measured from its first value, {origin}, which is too far from the others for "
                "float64 to tell these apart. Drop or replace that value"
                if origin
                else "holds integers that are too large and too close together for float64 to tell "
                f"apart. Subtract the same number, such as {min(values)}, from all of them"
            )
            raise ValueError(
                f"Column {table.name(j)!r} of X {problem}, and start the stream again."
            )
        estimator._large_integers = [[column, *kept[column]] for column in sorted(kept)]


def _far_integers(schema: Schema, table: Table, X: Any) -> Iterator[tuple[int, NDArray[Any]]]:
    """By column, those that are too far from its origin to be sure of staying exact."""
    for j, integers in _columns_with_large_integers(table, X):
        if j not in schema.encodings:
            yield j, integers[np.abs(integers) >= EXACT_INTEGERS]
    for j, encoding in () if table.sparse else schema.encodings.items():
        if encoding.kind == "numbers" and (values := table.column(j).present()).dtype.kind in "iu":
            yield j, values[np.abs(values - float(encoding.origin)) >= EXACT_INTEGERS]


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
