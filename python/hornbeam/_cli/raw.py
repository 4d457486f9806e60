"""What a command asks of a file, and what it gets."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

# How to read a column. "text" is as written, and with "any" the cells decide.
Kind = Literal["any", "numbers", "dates", "times", "categories", "text", "unused"]


class Request(NamedTuple):
    named: dict[str, Kind]  # the header must hold these
    others: Kind

    def kind(self, name: str) -> Kind:
        return self.named.get(name, self.others) if name else "unused"

    def needs(self, name: str) -> bool:
        return self.kind(name) != "unused"

    def may_be_numbers(self, name: str) -> bool:
        return self.kind(name) in ("any", "numbers")

    def spell(self, header: Sequence[str]) -> list[str]:
        """A name that is not there exactly matches one that differs only in case or spacing."""
        names = [name if name in self.named else name.strip() for name in header]
        absent = {loosely(name): name for name in self.named.keys() - names}
        return [name if name in self.named else absent.get(loosely(name), name) for name in names]

    def name_columns(self, header: Sequence[str]) -> list[str]:
        counts = Counter(filter(None, names := self.spell(header)))
        if absent := [name for name in self.named if name not in counts]:
            seen = first_few([*map(repr, counts)]) or "empty"
            raise ValueError(f"There is no column {absent[0]!r}. The header seems to be: {seen}.")
        if twice := [name for name, count in counts.items() if count > 1]:
            raise ValueError(f"The header has {twice[0]!r} more than once.")
        return names


@dataclass
class RawTable:
    columns: dict[str, Any]  # Arrow arrays, or None where unused
    lines: NDArray[np.int64]  # where each row starts, from 1
    format: str  # "text", "workbook" or "parquet"
    delimiter: str = ","
    marks: dict[str, str] = field(default_factory=dict)  # decimal marks that are certain
    skipped: dict[str, list[int]] = field(default_factory=dict)  # lines, by the reason
    unnamed: list[int] = field(default_factory=list)  # positions of columns without a name
    indexes: list[str] = field(default_factory=list)  # columns that the file calls a row index
    joined: list[int] = field(default_factory=list)  # first lines of rows that span several

    @property
    def unit(self) -> str:
        return "line" if self.format == "text" else "row"

    def place(self, name: str, row: int) -> str:
        return f"Column {name!r}, {self.unit} {self.lines[row]}"

    def skip(self, rows: NDArray[np.bool_], reason: str) -> None:
        if rows.any():
            self.skipped[reason], self.lines = self.lines[rows].tolist(), self.lines[~rows]
            for name, column in self.columns.items():
                self.columns[name] = None if column is None else column.filter(~rows)


def loosely(text: str) -> str:
    """The same for texts that differ only in letter case, spaces or how accents are stored."""
    return unicodedata.normalize("NFC", " ".join(text.split())).casefold()


def first_few(items: Sequence[Any], count: int = 12) -> str:
    return ", ".join(map(str, items[:count])) + ", ..." * (len(items) > count)
