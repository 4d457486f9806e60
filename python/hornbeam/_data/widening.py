"""A schema that grows with the stream, and does not depend on how that is cut into batches."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam._data.columns import EXACT_INTEGERS, Category, Column
from hornbeam._data.input import Table
from hornbeam._data.schema import NUMBERS, Encoding, Schema, _holds, learn_encoding

UNKNOWN = Encoding("empty")

# Adds categories, none of which it has, to an encoding.
Extend = Callable[[Encoding, list[Category]], Encoding]


def start_schema(table: Table, categorical: set[int]) -> Schema:
    unknown: Any = range(table.shape[1])
    if table.blocks:  # plain numbers, unless the first is missing or large
        first = np.abs(table.dense_rows(np.zeros(1, int))[0], dtype=float)
        unknown = np.flatnonzero(~(first < EXACT_INTEGERS)).tolist()
    columns = sorted({*unknown, *categorical})
    return Schema({j: Encoding("levels") if j in categorical else UNKNOWN for j in columns})


def _with_categories(encoding: Encoding, categories: list[Category]) -> Encoding:
    return replace(encoding, categories=tuple(dict.fromkeys((*encoding.categories, *categories))))


def without_unknown(schema: Schema) -> Schema:
    """For a sparse matrix, whose columns are all numbers."""
    known = {j: encoding for j, encoding in schema.encodings.items() if encoding.kind != "empty"}
    return schema if len(known) == len(schema.encodings) else Schema(known)


def widen_schema(
    schema: Schema, table: Table, extend: Extend = _with_categories, keeps_order: bool = False
) -> Schema:
    """Take in new categories, and the kinds of columns that have had no value so far."""
    if table.sparse:
        return without_unknown(schema)
    changed = {
        j: wider
        for j, own in schema.encodings.items()
        if own.kind in ("empty", "levels", "ordered")
        and (wider := _widened(own, table.column(j), table.name(j), extend, keeps_order)) is not own
    }
    if not changed:
        return schema
    return Schema({j: own for j, own in (schema.encodings | changed).items() if own != NUMBERS})


def _widened(
    encoding: Encoding, column: Column, name: Any, extend: Extend, keeps_order: bool
) -> Encoding:
    if encoding.kind == "empty":
        if (
            column.kind == "numbers"
            and column.fractions is None
            and abs(column.values[0]) <= EXACT_INTEGERS
        ):
            return NUMBERS  # the usual case, without a pass over the column
        if len(present := column.present()) == 0:
            return encoding
        if column.kind not in ("levels", "mixed"):
            is_large = present.dtype.kind in "iu" and abs(int(present[0])) > EXACT_INTEGERS
            return Encoding(
                column.kind, int(present[0]) if is_large or column.kind != "numbers" else 0
            )
        learned = learn_encoding(column, False, name)  # refuses a mix of numbers and strings
        if keeps_order and learned.kind == "ordered":
            return Encoding("ordered", 0, learned.categories)
        encoding = Encoding("levels")
    if not encoding.holds and column.kind in ("dates", "instants", "durations"):
        learn_encoding(column, True, name)  # refuses it
    column = column.as_categories()
    if column.kind not in ("levels", "mixed"):
        return encoding
    found = column.categories
    if column.aliases:
        found = tuple(map(encoding._known_form, found, column.aliases))
    if all(encoding.find(category) is not None for category in found):
        return encoding
    codes, firsts = np.unique(column.present(), return_index=True)
    in_order = (found[code] for code in codes[np.argsort(firsts)].tolist())
    new = [category for category in in_order if encoding.find(category) is None]
    if not new or (encoding.holds and not _holds("levels", new) <= encoding.holds):
        return encoding  # a column that changes kind is left for `encode` to refuse
    if encoding.kind == "ordered":
        raise ValueError(
            f"Column {name!r} of X has the category {new[0]!r}, which is not in the order that its "
            "first batch declared. Declare all categories there, or name the column in "
            "categorical_features to ignore its order."
        )
    return extend(encoding, new)
