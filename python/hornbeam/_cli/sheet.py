"""A file's cells, before they are typed, with an account of every line."""

import codecs
import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute, parquet

DELIMITERS = ",;\t|"
MAX_LINES_ABOVE_HEADER = 100
CELLS_PER_BATCH = 1 << 18
TOTAL = re.compile(r"(grand |sub)?(total|sum)s?( ?[:(].*)?", re.IGNORECASE)


@dataclass
class Sheet:
    columns: dict[str, Any]  # Arrow arrays, which from a text file are all strings
    lines: NDArray[np.int64]  # where each row starts, from 1
    delimiter: str | None = None  # None for Parquet
    skipped: dict[str, list[int]] = field(default_factory=dict)  # lines, by what they are
    unnamed: list[int] = field(default_factory=list)  # places of columns with cells but no name
    joined: list[int] = field(default_factory=list)  # first lines of rows that span several

    def place(self, row: int) -> str:
        return f"{'line' if self.delimiter else 'row'} {self.lines[row]}"

    def skip(self, rows: NDArray[np.bool_], reason: str) -> None:
        if rows.any():
            self.skipped[reason] = self.lines[rows].tolist()
            self.columns = {name: own.filter(~rows) for name, own in self.columns.items()}
            self.lines = self.lines[~rows]


def read_sheet(path: str, named: Sequence[str], encoding: str, min_columns: int) -> Sheet:
    """The header is the row that holds the `named` columns, which come back spelled as given."""
    with open(path, "rb") as file:
        is_parquet = Path(path).is_file() and file.peek(4)[:4] == b"PAR1"
        if is_parquet:
            return _read_parquet(path, named)
        try:
            encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
            with open(file.fileno(), encoding=encoding, newline="", closefd=False) as text:
                if text.seekable():
                    text.seek(0)
                return _read_text(text, named, min_columns)
        except LookupError:
            raise ValueError(f"--encoding {encoding} is not a known text encoding.") from None
        except UnicodeError:
            raise ValueError(
                f"{path} is not {encoding.removesuffix('-sig')} text. Name its encoding, as in "
                "--encoding cp1252 or --encoding utf-16."
            ) from None


def _read_parquet(path: str, named: Sequence[str]) -> Sheet:
    table = parquet.read_table(path)
    stored_index = [name for name in table.column_names if name.startswith("__index_level_")]
    table = table.drop_columns([name for name in stored_index if name not in named])
    names = _spelled(table.column_names, named)
    _require_named(names, named)
    columns = dict(zip(names, (own.combine_chunks() for own in table.columns), strict=True))
    return Sheet(columns, np.arange(1, table.num_rows + 1))


def _read_text(text: Iterator[str], named: Sequence[str], min_columns: int) -> Sheet:
    head = list(islice(text, MAX_LINES_ABOVE_HEADER + 1))
    start, delimiter = _find_header(head, named, min_columns)
    joined: list[int] = []
    records = _records(chain(head[start:], text), delimiter, start, joined)
    header = next(records)[1]
    names = _spelled(header, named)
    sheet = Sheet(
        {}, np.empty(0, np.int64), delimiter, {"above the header": [*range(1, start + 1)]}
    )
    sheet.joined = joined
    rows = _full_rows(records, header, sheet.skipped.setdefault("blank", []))
    lines: list[int] = []
    parts: list[list[Any]] = [[] for _ in names]
    while batch := list(islice(rows, 1 + CELLS_PER_BATCH // len(names))):
        lines += (line for line, _ in batch)
        for own, cells in zip(parts, zip(*(row for _, row in batch), strict=True), strict=True):
            own.append(compute.utf8_trim_whitespace(pa.array(cells, pa.large_string())))
    if not lines:
        raise ValueError(f"There are no rows under the header on line {start + 1}.")
    sheet.lines, columns = np.array(lines), list(map(pa.concat_arrays, parts))
    _refuse_total(sheet, columns)
    for place, (name, column) in enumerate(zip(names, columns, strict=True), 1):
        if name:
            sheet.columns[name] = column
        elif compute.any(compute.not_equal(column, "")).as_py():
            sheet.unnamed.append(place)
    return sheet


def _find_header(head: list[str], named: Sequence[str], min_columns: int) -> tuple[int, str]:
    """Return the index of its first line, and the delimiter that cuts it into the most names."""
    nearest: tuple[tuple[int, int], list[str]] = (0, 0), []
    for start in range(len(head)):
        found = {}
        for delimiter in DELIMITERS:
            try:
                row = next(csv.reader(head[start:], delimiter=delimiter, skipinitialspace=True))
            except csv.Error:
                continue
            names = [name for name in _spelled(row, named, strict=False) if name]
            held = len(set(named) & set(names))
            nearest = max(nearest, ((held, len(names)), names), key=lambda own: own[0])
            if held == len(set(named)) and len(names) >= min_columns:
                found[delimiter] = len(names)
        if found:
            return start, max(found, key=found.__getitem__)
    _require_named(nearest[1], named)
    raise ValueError("The file needs more columns, separated by commas, semicolons, tabs or bars.")


def _require_named(names: Sequence[str], named: Sequence[str]) -> None:
    if absent := [name for name in named if name not in names]:
        seen = ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")
        raise ValueError(
            f"There is no column {absent[0]!r}. The header seems to be: {seen or 'empty'}."
        )


def loosely(text: str) -> str:
    """The same for texts that differ only in letter case, spaces or how accents are stored."""
    return unicodedata.normalize("NFC", " ".join(text.split())).casefold()


def _spelled(header: Sequence[str], named: Sequence[str], strict: bool = True) -> list[str]:
    """A name that is not there exactly matches one that differs only in case or spacing."""
    names = [name if name in named else name.strip() for name in header]
    wanted = {loosely(name): name for name in set(named) - set(names)}
    names = [name if name in named else wanted.get(loosely(name), name) for name in names]
    if strict and (twice := [name for name, count in Counter(names).items() if name and count > 1]):
        raise ValueError(f"The header has {twice[0]!r} more than once.")
    return names


def _records(
    lines: Iterable[str], delimiter: str, above: int, joined: list[int]
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = above + 1
    try:
        for row in reader:
            if above + reader.line_num > line:
                joined.append(line)
            yield line, row
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"The row on line {line} cannot be read. Check its quotes ({error})."
        ) from None


def _full_rows(
    records: Iterator[tuple[int, list[str]]], header: list[str], blank: list[int]
) -> Iterator[tuple[int, list[str]]]:
    for line, row in records:
        is_lone_gap = len(header) == 1 and row == [""]  # as writers spell it, in quotes
        if not (is_lone_gap or any(map(str.strip, row))):
            blank.append(line)
        elif len(row) != len(header):
            raise ValueError(
                f"The row on line {line} has {len(row)} cell(s), but the header has {len(header)}. "
                "Mend it, or delete it if it is a note or a footer."
            )
        elif row == header:
            raise ValueError(f"The header is repeated on line {line}. Delete that line.")
        else:
            yield line, row


def _refuse_total(sheet: Sheet, columns: list[Any]) -> None:
    for column in columns:
        last = column[-1].as_py()
        if TOTAL.fullmatch(last) and 0 < compute.index(column, last).as_py() == len(column) - 1:
            raise ValueError(
                f"The row on {sheet.place(-1)} looks like a footer, {last!r}. Delete it."
            )
