"""Columns as CSV that a spreadsheet opens safely."""

from typing import Any

import pyarrow as pa
from pyarrow import compute, types

# What a spreadsheet would run as a formula. A lone sign and a signed number are harmless.
FORMULA = r"^([\s\pZ]*[=+\-@]|[\t\r])"
HARMLESS = r"^ *[+-]?([\d.,]+([eE][+-]?\d+)?)?$"
# Spreadsheets in some countries split a line at semicolons or tabs.
NEEDS_QUOTES = '[,;\t"\r\n]'
ROWS_PER_BATCH = 2**16


def as_csv(columns: dict[str, Any]) -> bytes:
    """`columns` holds NumPy or Arrow arrays."""
    parts = [",".join(_as_cells(pa.array(columns.keys())).to_pylist()).encode()]
    for batch in pa.table(columns).to_batches(ROWS_PER_BATCH):
        lines = compute.binary_join_element_wise(*map(_as_cells, batch.columns), ",")
        whole = pa.ListArray.from_arrays([0, len(lines)], lines)
        parts.append(compute.binary_join(whole, "\n")[0].as_buffer())
    return b"\n".join([*parts, b""])


def _as_cells(values: Any) -> Any:
    if types.is_boolean(values.type):
        values = compute.if_else(values, "True", "False")
    texts = values.cast(pa.string()).fill_null("")
    if types.is_floating(values.type):
        return _wrap(texts, compute.ascii_is_decimal(compute.ascii_ltrim(texts, "-")), "", ".0")
    if types.is_integer(values.type):
        return texts
    encoded = texts.dictionary_encode()
    texts = encoded.dictionary
    is_formula = compute.and_not(_search(texts, FORMULA), _search(texts, HARMLESS))
    texts = compute.replace_substring(_wrap(texts, is_formula, "'", ""), '"', '""')
    return _wrap(texts, _search(texts, NEEDS_QUOTES), '"', '"').take(encoded.indices)


def _search(texts: Any, pattern: str) -> Any:
    return compute.match_substring_regex(texts, pattern)


def _wrap(texts: Any, where: Any, before: str, after: str) -> Any:
    if not where.true_count:
        return texts
    return compute.if_else(where, compute.binary_join_element_wise(before, texts, after, ""), texts)
