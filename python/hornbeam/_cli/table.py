"""A file's columns, with an account of what became of each column and line."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pyarrow import DictionaryArray, compute, types

from hornbeam._evaluation.display import Grid

# How to read a column. "text" is as written, and with "any" the cells decide.
Kind = Literal["any", "numbers", "dates", "times", "categories", "text"]
MAY_BE_NUMBERS = "any", "numbers"


@dataclass
class Table:
    columns: dict[str, Any]  # Arrow arrays
    lines: NDArray[np.int64]  # where each row starts, from 1
    format: str  # "parquet", "workbook", or the delimiter of text
    marks: dict[str, str] = field(default_factory=dict)  # decimal marks that are certain
    decimal: str | None = None  # the mark of the whole file
    skipped: dict[str, list[int]] = field(default_factory=dict)  # lines, by the reason
    unnamed: list[int] = field(default_factory=list)  # positions of columns without a name
    indexes: list[Any] = field(default_factory=list)  # what the file calls its row index
    multiline: list[int] = field(default_factory=list)  # first lines of rows that span several

    def __post_init__(self) -> None:
        self.unit = "row" if self.format in ("parquet", "workbook") else "line"
        self.notes: dict[str, dict[str, Any]] = {n: {"role": "left out"} for n in self.columns}

    def skip(self, rows: Any, reason: str) -> None:
        if len(rows):
            is_kept = np.isin(np.arange(len(self.lines)), rows, invert=True)
            self.skipped[reason], self.lines = self.lines[rows].tolist(), self.lines[is_kept]
            for name, column in self.columns.items():
                self.columns[name] = column.filter(is_kept)

    def note(self, name: str, role: str, column: Any, remark: str = "") -> None:
        kind = "whole numbers" if types.is_integer(column.type) else "numbers"
        if is_text(column) or types.is_dictionary(column.type):
            kind = f"{count_categories(column):,} categories"
        elif types.is_temporal(column.type):
            kind = "dates" if str(column.type).startswith(("date", "timestamp")) else "times"
        count = compute.sum(column.is_null(nan_is_null=True)).as_py()
        self.notes[name] = {"role": role, "read_as": kind + remark, "missing": count}

    def to_plain(self) -> dict[str, Any]:
        return {
            "rows": len(self.lines),
            "skipped_lines": self.skipped,
            "rows_that_span_lines": self.multiline,
            "decimal_mark": self.decimal or ".",
            "unnamed_columns_left_out": self.unnamed,
            "columns": self.notes,
        }

    def __str__(self) -> str:
        title = f"Read {len(self.lines):,} rows" + "; decimal commas" * (self.decimal == ",")
        for reason, lines in self.skipped.items():
            title += f"; skipped {len(lines):,} {reason} ({self.unit} {first_few(lines)})"
        if self.multiline:
            title += f"; {len(self.multiline):,} row(s) span several lines in quotes"
            title += f" (from line {first_few(self.multiline)})"
        if self.unnamed:
            title += f"; left out what has no name (column {first_few(self.unnamed)})"
        rows = [[name, *note.values(), "", ""][:4] for name, note in self.notes.items()]
        return Grid(title, ["column", "role", "read as", "missing"], rows).to_text()


def match_names(header: Sequence[str], required: Collection[str]) -> list[str]:
    """A required name that is not there exactly matches one that differs in case or spacing."""
    names = [name if name in required else name.strip() for name in header]
    absent = {fold_case(name): name for name in {*required} - {*names}}
    return [name if name in required else absent.get(fold_case(name), name) for name in names]


def check_names(names: list[str], required: Collection[str]) -> None:
    counts = Counter(filter(None, names))
    if absent := [name for name in required if name not in counts]:
        seen = first_few([*map(repr, counts)]) or "empty"
        raise ValueError(f"There is no column {absent[0]!r}. The header seems to be: {seen}.")
    if twice := [name for name, count in counts.items() if count > 1]:
        raise ValueError(f"The header has {twice[0]!r} more than once.")


def is_text(column: Any) -> bool:
    dtype = column.type.value_type if types.is_dictionary(column.type) else column.type
    return bool(types.is_string(dtype) or types.is_large_string(dtype))


def count_categories(column: Any) -> int:
    """The dictionary of a column that was typed here is exact. Those in Parquet come in chunks."""
    is_exact = isinstance(column, DictionaryArray)
    return len(column.dictionary if is_exact else column.unique().drop_null())


def missing(column: Any) -> NDArray[np.intp]:
    """The rows that have no value."""
    return np.flatnonzero(column.is_null(nan_is_null=True))


def fold_case(text: str) -> str:
    """The same for texts that differ only in letter case, spaces or how accents are stored."""
    return unicodedata.normalize("NFC", " ".join(text.split())).casefold()


def first_few(items: Sequence[Any], count: int = 12) -> str:
    return ", ".join(map(str, items[:count])) + ", ..." * (len(items) > count)
