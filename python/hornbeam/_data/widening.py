"""A schema that grows with the stream, and does not depend on how that is cut into batches."""

from functools import cached_property
from typing import Any

import numpy as np

from hornbeam import _core
from hornbeam._data.columns import EXACT_INTEGERS, TIMES, Category, Column
from hornbeam._data.input import Table
from hornbeam._data.schema import NUMBERS, Encoding, Schema, learn_encoding, rounded, types_held

UNKNOWN = Encoding("empty")


class GrownEncoding(Encoding):
    """An encoding with more categories, made without copying the known ones.

    A column's successive encodings share tables that only grow, and each reads the first `count`.
    """

    def __init__(self, earlier: Encoding, categories: list[Category]) -> None:
        number_of, fractions = earlier.number_of, earlier._fractions
        if not isinstance(earlier, GrownEncoding) or len(number_of) > earlier.count:
            # The tables are not ours, or have the categories of a batch that was refused.
            start = Encoding("categories", 0, earlier.categories)
            number_of, fractions = start.number_of, start._fractions
        vars(self).update(
            kind="categories",
            has_few_rare=earlier.has_few_rare,
            holds=earlier.holds | types_held("categories", categories),
            number_of=number_of,
            _fractions=fractions,
            count=len(number_of),
        )
        for category in categories:
            if self.find(category) is None:
                number_of[category] = self.count
                if isinstance(category, float):
                    fractions.setdefault(rounded(category), self.count)
                vars(self)["count"] += 1

    @cached_property
    def categories(self) -> tuple[Category | None, ...]:
        return tuple(self.number_of)[: self.count]


def start_schema(table: Table, categorical: set[int]) -> Schema:
    unknown: Any = range(table.shape[1])
    if table.blocks:  # plain numbers, unless the first is missing or large
        first = np.abs(table.dense_rows(np.zeros(1, int))[0], dtype=float)
        unknown = np.flatnonzero(~(first < EXACT_INTEGERS)).tolist()
    columns = sorted({*unknown, *categorical})
    return Schema({j: Encoding("categories") if j in categorical else UNKNOWN for j in columns})


def without_unknown(schema: Schema) -> Schema:
    """For a sparse matrix, whose columns are all numbers."""
    known = {j: encoding for j, encoding in schema.encodings.items() if encoding.kind != "empty"}
    return schema if len(known) == len(schema.encodings) else Schema(known)


def widen_schema(schema: Schema, table: Table, keeps_order: bool = False) -> Schema:
    """Take in new categories, and the kinds of columns that have had no value so far."""
    if table.sparse:
        return without_unknown(schema)
    changed = {
        j: wider
        for j, known in schema.encodings.items()
        if known.kind in ("empty", "categories", "ordered")
        and (wider := _widened(known, table.column(j), table.name(j), keeps_order)) is not known
    }
    if not changed:
        return schema
    return Schema({j: new for j, new in (schema.encodings | changed).items() if new != NUMBERS})


def _suits_as_origin(value: int) -> bool:
    """The ends of an integer type stand for missing values, far from the rest of the column."""
    return abs(value) > EXACT_INTEGERS and value not in (-(2**63), 2**63 - 1, 2**64 - 1)


def _widened(encoding: Encoding, column: Column, name: Any, keeps_order: bool) -> Encoding:
    if encoding.kind == "empty":
        if column.is_plain and abs(column.values[0].item()) <= EXACT_INTEGERS:
            return NUMBERS  # the usual case, without a pass over the column
        if len(present := column.present()) == 0:
            return encoding
        if column.kind not in ("categories", "mixed"):
            is_large = present.dtype.kind in "iu" and _suits_as_origin(int(present[0]))
            return Encoding(
                column.kind, int(present[0]) if is_large or column.kind != "numbers" else 0
            )
        learned = learn_encoding(column, False, name)  # refuses a mix of numbers and strings
        if keeps_order and learned.kind == "ordered":
            return Encoding("ordered", 0, learned.categories)
        encoding = Encoding("categories")
    if not encoding.holds and column.kind in TIMES:
        learn_encoding(column, True, name)  # refuses it
    column = column.as_categories()
    if column.kind not in ("categories", "mixed"):
        return encoding
    found = column.categories
    if column.aliases:
        found = tuple(map(encoding.known_form, found, column.aliases))
    if all(encoding.find(category) is not None for category in found):
        return encoding
    _, first_rows = _core.renumber_codes(column.values)
    in_order = (found[code] for code in column.values[first_rows].tolist())
    new = [category for category in in_order if encoding.find(category) is None]
    if not new or (encoding.holds and not types_held("categories", new) <= encoding.holds):
        return encoding  # a column that changes kind is left for `encode` to refuse
    if encoding.kind == "ordered":
        raise ValueError(
            f"Column {name!r} of X has the category {new[0]!r}, which is not in the order that its "
            "first batch declared. Declare all categories there, or name the column in "
            "categorical_features to ignore its order."
        )
    return GrownEncoding(encoding, new)
