"""Delimited text, parsed by pyarrow a block at a time, with an account of every line.

pyarrow counts rows and not lines, and forgives an open quote. So Python's slower `csv` finds the
header, and goes over the whole file only if a row is malformed, very long or spans lines.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute
from pyarrow import csv as arrow_csv

from hornbeam._cli.cells import Collector
from hornbeam._cli.raw import RawTable, Request

MAX_LINES_ABOVE_HEADER = 100
MAX_BLOCK_BYTES = 2**31 - 1
TOTAL = re.compile(r"(grand |sub)?(total|sum)s?( ?[:(].*)?", re.IGNORECASE)


class DelimitedText:
    def __init__(self, source: Any, request: Request, format: str) -> None:
        """`source` is a path or an Arrow buffer, in UTF-8."""
        csv.field_size_limit(MAX_BLOCK_BYTES)
        self.source, self.request, self.format = source, request, format
        head = list(islice(self._lines(), MAX_LINES_ABOVE_HEADER + 1))
        self.above, self.delimiter, self.header, self.top = _find_header(head, request)
        self.names = request.name_columns(self.header)
        # Enough rows in a block that Python's cost for each column of it does not count.
        self.block_bytes = min(max(2**20, 2000 * len(head[-1])), 2**26)
        if re.search(f'[{self.delimiter}] +"[^{self.delimiter}\r\n]', "".join(head[self.above :])):
            self._rewrite()  # pyarrow takes no space before a quote

    def read(self) -> RawTable:
        needed = {
            j: self.request.may_be_numbers(name)
            for j, name in enumerate(self.names)
            if self.request.needs(name)
        }
        try:
            table, columns, last = self._scan(needed)
        except pa.ArrowInvalid:  # unless a row is malformed, one is longer than a block
            self._rewrite()
            self.block_bytes = min(len(self.source), MAX_BLOCK_BYTES)
            table, columns, last = self._scan(needed)
        totals = [j for j, cell in enumerate(last) if TOTAL.fullmatch(cell)]
        if again := totals + [j for j, column in columns.items() if column.lost_text]:
            columns |= self._scan(dict.fromkeys(again, False))[1]
        for j in list(columns):
            column = (collector := columns.pop(j)).finish()
            if j in totals and compute.equal(column, last[j]).true_count == 1 < len(column):
                raise ValueError(
                    f"The row on {table.unit} {table.lines[-1]} looks like a footer, {last[j]!r}. "
                    "Delete it."
                )
            if j in needed:
                table.columns[self.names[j]] = column
                table.marks |= {self.names[j]: collector.mark} if collector.mark else {}
        return table

    def _scan(self, needed: dict[int, bool]) -> tuple[RawTable, dict[int, Collector], list[str]]:
        """`needed` says which columns may be numbers. Also returns the last row."""
        columns = {j: Collector(may_be_numbers) for j, may_be_numbers in needed.items()}
        short: list[int] = []  # blank rows of another width, which pyarrow leaves out
        blank, repeats, last, count, spans = [], [], [], 0, False
        for batch in _read_ahead(iter(self._batches(short))):
            cells = batch.columns
            empty = _find_rows(cells, [""] * len(cells))
            if len(cells) == 1:  # where "" in quotes is a missing value
                empty = np.flatnonzero(cells[0].is_null())
            blank += (count + empty).tolist()
            repeats += (count + _find_rows(cells, self.header)).tolist()
            count += len(batch)
            if len(empty):
                cells = batch.take(np.delete(np.arange(len(batch)), empty)).columns
            if len(cells[0]):
                last = [column[-1:] for column in cells]
                for j, collector in columns.items():
                    collector.add(cells[j])
            bare = {j for j, collector in columns.items() if collector.is_bare}
            spans = spans or any(_has_line_break(v) for j, v in enumerate(cells) if j not in bare)
        if not last:
            raise ValueError(f"There are no rows under the header on line {self.above + 1}.")
        starts = self.top + 1 + np.arange(count + len(short) + 1)
        if spans and self.format == "text":
            starts = np.fromiter((line for line, _ in self._records()), np.int64)[1:]
            starts = np.append(starts, sum(1 for _ in self._lines()) + 1)
        lines = np.delete(starts[:-1], short)
        names = filter(None, self.names)
        table = RawTable(dict.fromkeys(names), np.delete(lines, blank), self.format, self.delimiter)
        if repeats:
            raise ValueError(
                f"The header is repeated on {table.unit} {lines[repeats[0]]}. Delete it."
            )
        table.skipped["above the header"] = list(range(1, self.above + 1))
        table.skipped["blank"] = sorted(starts[short].tolist() + lines[blank].tolist())
        table.joined = starts[:-1][np.diff(starts) > 1].tolist()
        table.unnamed = [j for j, name in enumerate(self.names, 1) if not name]
        return table, columns, [(cell[0].as_py() or "").strip() for cell in last]

    def _batches(self, short: list[int]) -> Any:
        top, delimiter, keys = self.top, self.delimiter, [*map(str, range(len(self.names)))]

        def skip_if_blank(row: Any) -> str:
            short.append(row.number - top - 1)
            return "error" if row.text.replace(delimiter, "").strip() else "skip"

        return arrow_csv.open_csv(
            pa.input_stream(self.source),
            arrow_csv.ReadOptions(
                use_threads=False, block_size=self.block_bytes, skip_rows=top, column_names=keys
            ),
            arrow_csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=skip_if_blank,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(keys, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )

    def _rewrite(self) -> None:
        rows = (
            row if any(row) or len(row) == len(self.names) else [] for _, row in self._records()
        )
        self.source = as_csv_buffer(chain([[]] * self.above, rows), self.delimiter)

    def _lines(self) -> Iterator[str]:
        return io.TextIOWrapper(pa.input_stream(self.source), "utf-8-sig", newline="")

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Each row from the header on, with its first line. Raises at one that is malformed."""
        lines = islice(self._lines(), self.above, None)
        line, width = self.above + 1, len(self.names)
        rows = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        try:
            for row in rows:
                if len(row) != width and any(map(str.strip, row)):
                    raise ValueError(
                        f"The row on line {line} has {len(row)} cell(s), but the header has "
                        f"{width}. Mend it, or delete it if it is a note or a footer."
                    )
                yield line, row
                line = self.above + rows.line_num + 1
        except csv.Error as error:
            raise ValueError(f"The row on line {line} has bad quotes ({error}).") from None


def as_csv_buffer(rows: Iterable[Iterable[Any]], delimiter: str) -> Any:
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    return pa.py_buffer(text.getvalue().encode())


def _find_header(head: list[str], request: Request) -> tuple[int, str, list[str], int]:
    """The lines above the header, the delimiter, the header's cells and its last line."""
    min_columns = 1 if request.others == "unused" else 2
    best: tuple[tuple[int, int], tuple[int, str, list[str], int]] = (0, 0), (0, ",", [], 0)
    for start in range(len(head)):
        for delimiter in ",;\t|":
            with suppress(csv.Error):
                rows = csv.reader(head[start:], delimiter=delimiter, skipinitialspace=True)
                names = [*filter(None, request.spell(row := next(rows)))]
                if (score := (len(request.named.keys() & names), len(names))) > best[0]:
                    best = score, (start, delimiter, row, start + rows.line_num)
        if best[0] >= (len(request.named), min_columns):
            return best[1]
    request.name_columns(best[1][2])
    raise ValueError("The file needs more columns, separated by commas, semicolons, tabs or bars.")


def _read_ahead(batches: Any) -> Iterator[Any]:
    """Parses the next block while the caller converts this one."""
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(next, batches, None)
        while (batch := pending.result()) is not None:
            pending = pool.submit(next, batches, None)
            yield batch


def _find_rows(columns: list[Any], cells: list[str]) -> Any:
    """The rows that hold these cells. The first column rules out nearly all."""
    rows = np.arange(len(columns[0]))
    for column, cell in zip(columns, cells, strict=True):
        texts = compute.utf8_trim_whitespace(column.take(rows))
        found = compute.equal(texts, cell.strip()).fill_null(not cell.strip())
        if not len(rows := rows[np.asarray(found)]):
            break
    return rows


def _has_line_break(column: Any) -> bool:
    characters = column.buffers()[2].to_pybytes()
    return b"\n" in characters or b"\r" in characters
