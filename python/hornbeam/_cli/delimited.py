"""Delimited text as columns of text or plain fractions, with the line on which each row starts.

pyarrow parses. What it cannot take goes through Python's slower `csv`, which either names the line
that is malformed or writes the rows again in a form that pyarrow takes.
"""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import compress, islice, product, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from hornbeam._cli.cells import has_infinity
from hornbeam._cli.table import MAY_BE_NUMBERS, Kind, Table, check_names, is_text, match_names

MAX_LINES_ABOVE_HEADER = 100
MAX_BLOCK_BYTES = 2**31 - 1
# Before version 23, pyarrow's threads can deadlock when a read fails, as our quick attempts may.
USE_THREADS = pa.cpp_version_info.major >= 23
# With one that cannot be thousands, as 1.234 could.
FRACTIONS = re.compile(r"(?=.*(\.\d\d? |\.\d{4}|\b0\.))((-?\d+(\.\d+)?)? )+")
TOTAL = re.compile(r"\s*(grand |sub)?(total|sum)s?( ?[:(].*)?\s*", re.IGNORECASE)

Flags = tuple[bool, ...]  # by column


class Header(NamedTuple):
    cells: list[str]
    delimiter: str
    start: int  # the number of lines above it
    end: int  # its last line


def read_delimited(source: Any, required: dict[str, Kind], min_columns: int, sheet: bool) -> Table:
    """`source` is a path or an Arrow buffer, in UTF-8. A sheet's rows count as one line each."""
    csv.field_size_limit(MAX_BLOCK_BYTES)
    head = list(islice(_lines(source), MAX_LINES_ABOVE_HEADER + 1))
    header = _find_header(head, required, min_columns)
    check_names(names := match_names(header.cells, required), required)
    first_rows = csv.reader(head[header.end :][:30], delimiter=header.delimiter)
    is_float = tuple(
        required.get(name, "any") in MAY_BE_NUMBERS
        and bool(FRACTIONS.fullmatch(" ".join(cells) + " "))
        for name, *cells in islice(zip_longest(names, *first_rows, fillvalue=""), len(names))
    )
    columns, heights = _parse(source, header, "".join(head[header.end :]), is_float)
    pa.default_memory_pool().release_unused()  # the gaps that parsing left between the columns
    heights = np.ones_like(heights) if sheet else heights
    lines = np.cumsum(heights) - heights + (header.end + 1)
    blank = _find_rows(columns, [""] * len(names))
    if len(names) == 1:  # where "" in quotes is a missing value
        blank = np.flatnonzero(columns[0].is_null())
    if len(blank) == len(lines):
        raise ValueError(f"There are no rows under the header on line {header.start + 1}.")

    named = {name: column for name, column in zip(names, columns, strict=True) if name}
    table = Table(named, lines, "workbook" if sheet else header.delimiter)
    for row in _find_rows(columns, header.cells):
        raise ValueError(f"The header is repeated on {table.unit} {lines[row]}. Delete it.")
    last = np.setdiff1d(np.arange(len(lines) - len(blank) - 1, len(lines)), blank)[-1]
    for column in filter(is_text, columns) if len(lines) > len(blank) + 1 else ():
        cell, place = column[last].as_py() or "", f"{table.unit} {lines[last]}"
        if TOTAL.fullmatch(cell) and len(_find_rows([column], [cell])) == 1:
            raise ValueError(f"The row on {place} looks like a footer, {cell!r}. Delete it.")
    del columns  # so that skipping rows frees each column as it is copied
    if header.start:
        table.skipped["above the header"] = list(range(1, header.start + 1))
    table.skip(blank, "blank")
    table.multiline = lines[heights > 1].tolist()
    table.unnamed = [j for j, name in enumerate(names, 1) if not name]
    return table


def as_csv_buffer(rows: Iterable[Iterable[Any]], delimiter: str) -> Any:
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    return pa.py_buffer(text.getvalue().encode())


def _lines(source: Any) -> Iterator[str]:
    return io.TextIOWrapper(pa.input_stream(source), "utf-8-sig", newline="")


def _find_header(head: list[str], required: Collection[str], min_columns: int) -> Header:
    best, best_score = Header([], ",", 0, 0), (0, 0)
    for start, delimiter in product(range(len(head)), ",;\t|"):
        if start > best.start and best_score >= (len(required), min_columns):
            break
        with suppress(csv.Error):
            rows = csv.reader(head[start:], delimiter=delimiter, skipinitialspace=True)
            names = [*filter(None, match_names(cells := next(rows), required))]
            if (score := (len({*required} & {*names}), len(names))) > best_score:
                best, best_score = Header(cells, delimiter, start, start + rows.line_num), score
    if best_score[0] == len(required) and best_score[1] < min_columns:
        raise ValueError(
            "The file needs more columns, separated by commas, semicolons, tabs or bars."
        )
    return best


def _parse(source: Any, header: Header, head: str, is_float: Flags) -> tuple[list[Any], Any]:
    """The columns, and the number of lines in each row.

    It is quickest to assume that the rest is like the `head`: floats, and maybe no quotes.
    """
    d, all_text = header.delimiter, (False,) * len(is_float)
    block_bytes = min(2**18 + 10 * len(head), 2**26)  # a thousand rows, however wide they are
    attempts = dict.fromkeys([(is_float, '"' in head), (is_float, True), (all_text, True)])
    if not re.search(f'[{d}] +"[^{d}\r\n]', head):  # pyarrow takes no space before a quote
        for floats, has_quotes in attempts:
            with suppress(pa.ArrowInvalid):
                columns = _read_columns(source, header, block_bytes, floats, has_quotes)
                if any(map(has_infinity, compress(columns, floats))):
                    continue  # the text is needed to name the cell
                if not has_quotes and any(_contains(column, b'"') for column in columns):
                    continue
                heights = _count_lines(columns)
                if (heights == 1).all() or _has_valid_quotes(source, header):
                    return columns, heights
    source = as_csv_buffer(_strict_rows(source, header), d)
    columns = _read_columns(source, header, min(len(source), MAX_BLOCK_BYTES), all_text, True)
    return columns, _count_lines(columns)


def _read_columns(
    source: Any, header: Header, block_bytes: int, is_float: Flags, has_quotes: bool
) -> Any:
    types = {str(j): pa.float64() if flag else pa.string() for j, flag in enumerate(is_float)}
    quoting = {"quote_char": has_quotes and '"', "newlines_in_values": has_quotes}
    return arrow_csv.read_csv(
        pa.input_stream(source),
        arrow_csv.ReadOptions(
            use_threads=USE_THREADS,
            block_size=block_bytes,
            skip_rows=header.end,
            column_names=[*types],
        ),
        arrow_csv.ParseOptions(delimiter=header.delimiter, ignore_empty_lines=False, **quoting),
        arrow_csv.ConvertOptions(
            column_types=types,
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    ).columns


def _count_lines(columns: list[Any]) -> Any:
    heights = np.ones(len(columns[0]), np.int32)
    for column in columns:
        if ending := next((end for end in (b"\n", b"\r") if _contains(column, end)), None):
            heights += compute.count_substring(column, ending).fill_null(0).to_numpy()
    return heights


def _contains(column: Any, byte: bytes) -> bool:
    """Far quicker than a search of each cell."""
    return is_text(column) and any(byte in part.buffers()[2].to_pybytes() for part in column.chunks)


def _has_valid_quotes(source: Any, header: Header) -> bool:
    """pyarrow forgives a quote that is left open, which then swallows the lines below it."""
    ends = header.delimiter + r"\r\n"
    cell = f'("([^"]|"")*"|[^"{ends}][^{ends}]*)?'
    pattern = rf"^([^\r\n]*(\r\n?|\n)){{{header.end}}}({cell}[{ends}])*{cell}$"
    contents = pa.array([pa.input_stream(source).read()], pa.large_binary())
    return bool(compute.match_substring_regex(contents, pattern).true_count)


def _strict_rows(source: Any, header: Header) -> Iterator[list[str]]:
    yield from [[]] * header.end
    lines, line, width = islice(_lines(source), header.end, None), header.end + 1, len(header.cells)
    rows = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    try:
        for row in rows:
            if len(row) != width and any(map(str.strip, row)):
                raise ValueError(
                    f"The row on line {line} has {len(row)} cell(s), but the header has {width}. "
                    "Mend it, or delete it if it is a note or a footer."
                )
            yield row if len(row) == width else []
            line = header.end + rows.line_num + 1
    except csv.Error as error:
        raise ValueError(f"The row on line {line} has bad quotes ({error}).") from None
    if not rows.line_num:
        yield []  # pyarrow refuses a file without any


def _find_rows(columns: list[Any], cells: list[str]) -> Any:
    """The rows that hold these cells. The first column rules out nearly all."""
    is_found = np.ones(len(columns[0]), bool)
    for column, cell in zip(columns, map(str.strip, cells), strict=True):
        values = column if is_found.all() else column.filter(is_found)
        if is_text(values):
            is_equal = compute.equal(compute.utf8_trim_whitespace(values), cell).fill_null(not cell)
        else:
            is_equal = compute.and_(values.is_null(), not cell)
        is_found[is_found] = is_equal.to_numpy()
        if not is_found.any():
            break
    return np.flatnonzero(is_found)
