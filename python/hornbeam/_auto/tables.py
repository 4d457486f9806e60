"""X as the members get it: read once, so that no member parses a frame again."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._base.slicing import take_rows
from hornbeam._data.input import Table, read_columns_for_fit, read_columns_for_predict
from hornbeam._data.schema import learn_schema, resolve_columns

# A dense Table, or a CSR matrix.
Input = Any

# A pass over many rows takes them in chunks of at most so many cells and rows.
CHUNK_CELLS = 1 << 22
CHUNK_ROWS = 1 << 16


def read_training_table(model: Any, X: Any) -> Input:
    """Also gives the model its columns, and a schema by which the command line reads files."""
    table = read_columns_for_fit(model, X)
    picked = resolve_columns(model.categorical_features, table)
    if picked and table.sparse:
        raise ValueError("categorical_features needs a dense array or a frame, not a sparse one.")
    model._schema = learn_schema(table, picked)
    return _checked(_with_categories(table, picked) if picked else table, model)


def read_query_table(model: Any, X: Any) -> Input:
    return _checked(read_columns_for_predict(model, X), model)


def count_cells(X: Input) -> int:
    return math.prod(X.shape) if isinstance(X, Table) else int(X.nnz)


def row_chunks(X: Input) -> Iterator[Input]:
    rows = X.shape[0]
    step = max(1, min(CHUNK_ROWS, CHUNK_CELLS * rows // (count_cells(X) or 1)))
    if rows <= step:
        yield X
    else:
        yield from (take_rows(X, slice(start, start + step)) for start in range(0, rows, step))


def _with_categories(table: Table, picked: set[int]) -> Table:
    """So that every fold knows all their categories."""
    columns = [table.column(j) for j in range(table.shape[1])]
    for j in picked:
        columns[j] = columns[j].as_categories()._replace(kind="categories", read_order=None)
    return Table(names=table.names, columns=tuple(columns))


def _checked(table: Table, model: Any) -> Input:
    """Only some members refuse infinity, and the outcome must not depend on which are chosen."""
    if table.sparse:
        _refuse_infinite(table, table.sparse.indices[np.isinf(table.sparse.values)])
        return table.sparse.to_scipy()
    for chunk in row_chunks(table):
        parts = chunk.blocks or [column.values[:, np.newaxis] for column in chunk.columns]
        has_infinity = np.concatenate([np.isinf(part).any(axis=0) for part in parts])
        _refuse_infinite(table, np.flatnonzero(has_infinity))
    # The names have been checked, and no member should warn about them again.
    names = vars(model).get("feature_names_in_")
    return table._replace(names=None if names is None else names.tolist())


def _refuse_infinite(table: Table, columns: NDArray[Any]) -> None:
    if len(columns):
        raise ValueError(f"Column {table.name(int(columns[0]))!r} of X contains infinity.")
