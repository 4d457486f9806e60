"""A schema that grows with the stream, and does not depend on how that is cut into batches."""

from dataclasses import replace
from typing import Any

import numpy as np

from hornbeam._columns import EXACT_INTEGERS, Column
from hornbeam._input import Table
from hornbeam._schema import NUMBERS, Encoding, Schema, learn_encoding

UNKNOWN = Encoding("empty")


def start_schema(table: Table, nominal: set[int]) -> Schema:
    unknown: Any = range(table.shape[1])
    if table.blocks:  # plain numbers, unless the first is missing or large
        first = np.abs(table.dense_rows(np.zeros(1, int))[0], dtype=float)
        unknown = np.flatnonzero(~(first < EXACT_INTEGERS)).tolist()
    columns = sorted({*unknown, *nominal})
    return Schema({j: Encoding("levels") if j in nominal else UNKNOWN for j in columns})


def widen_schema(schema: Schema, table: Table) -> Schema:
    """Take in new levels, and the kinds of columns that have had no value so far."""
    if table.sparse:
        return Schema({j: own for j, own in schema.encodings.items() if own != UNKNOWN})
    changed = {
        j: wider
        for j, own in schema.encodings.items()
        if own.kind in ("empty", "levels")
        and (wider := _widened(own, table.column(j), table.name(j))) is not own
    }
    if not changed:
        return schema
    return Schema({j: own for j, own in (schema.encodings | changed).items() if own != NUMBERS})


def _widened(encoding: Encoding, column: Column, name: Any) -> Encoding:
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
        learn_encoding(column, False, name)  # refuses a mix of numbers and strings
        encoding = Encoding("levels")
    if not encoding.levels and column.kind in ("dates", "instants", "durations"):
        learn_encoding(column, True, name)  # refuses it
    column = column.as_levels()
    if column.kind not in ("levels", "mixed") or all(
        own in encoding.number_of for own in column.levels
    ):
        return encoding
    codes, firsts = np.unique(column.present(), return_index=True)
    in_order = (column.levels[code] for code in codes[np.argsort(firsts)].tolist())
    wider = replace(encoding, levels=tuple(dict.fromkeys((*encoding.levels, *in_order))))
    # A column that changes kind is left for `encode` to refuse.
    return wider if not encoding.levels or wider.holds == encoding.holds else encoding
