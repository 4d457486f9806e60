"""Results that print as tables, in a terminal and in a notebook."""

import html
import math
import textwrap
from collections.abc import Sequence
from itertools import zip_longest
from numbers import Integral, Real
from typing import Any, NamedTuple

from hornbeam._base.text import printable

TERMINAL_WIDTH = 80
# Text is wrapped into the rest of a line if at least this much is left.
MIN_TEXT_WIDTH = 24
SEPARATOR = "  "
# These classes keep MathJax from reading dollar signs as formulas.
NO_FORMULAS = "tex2jax_ignore mathjax_ignore"


class Grid(NamedTuple):
    title: str
    header: list[Any]
    rows: list[list[Any]]

    def cells(self) -> list[list[str]]:
        columns = [_format_column(column) for column in zip(*self.rows, strict=True)]
        return [[*map(printable, self.header)], *map(list, zip(*columns, strict=True))]

    def aligns_right(self) -> list[bool]:
        return [
            j > 0 and any(isinstance(row[j], Real) for row in self.rows)
            for j in range(len(self.header))
        ]

    def to_text(self) -> str:
        """Columns that do not fit go on in a block below, which repeats the first column."""
        cells, rights = self.cells(), self.aligns_right()
        widths = [max(1, *map(len, column)) for column in zip(*cells, strict=True)]
        blocks = [
            "\n".join(line for row in cells for line in _format_row(row, block, rights))
            for block in _divide_columns(widths, rights)
        ]
        return "\n".join([*_wrap(printable(self.title), TERMINAL_WIDTH), "\n\n".join(blocks)])

    def to_html(self) -> str:
        sides = ["right" if right else "left" for right in self.aligns_right()]
        rows = "".join(
            "<tr>"
            + "".join(
                f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>'
                for cell, side in zip(row, sides, strict=True)
            )
            + "</tr>"
            for tag, row in zip(["th", *["td"] * len(self.rows)], self.cells(), strict=True)
        )
        return (
            f'<table class="{NO_FORMULAS}">'
            f"<caption>{html.escape(self.title)}</caption>{rows}</table>"
        )


class Displayed:
    @property
    def notes(self) -> list[str]:
        return []

    def _grids(self) -> list[Grid]:
        raise NotImplementedError

    def __repr__(self) -> str:
        notes = ["\n".join(_wrap(printable(note), TERMINAL_WIDTH)) for note in self.notes]
        return "\n\n".join([*(grid.to_text() for grid in self._grids()), *notes])

    def _repr_html_(self) -> str:
        notes = [f'<p class="{NO_FORMULAS}">{html.escape(note)}</p>' for note in self.notes]
        return "\n".join([*(grid.to_html() for grid in self._grids()), *notes])


def as_frame(columns: dict[str, Any], index: Any, name: str) -> Any:
    import pandas as pd  # here, because only this needs it

    return pd.DataFrame(columns, pd.Index(index, name=name))


def _format_column(values: Sequence[Any]) -> list[str]:
    """All numbers in a column get one format, which suits the largest."""
    numbers = [value for value in values if isinstance(value, Real)]
    if all(isinstance(number, Integral) for number in numbers):
        return [*map(printable, values)]
    largest = max((abs(float(number)) for number in numbers if math.isfinite(number)), default=0)
    spec = ".4f" if largest == 0 or 1e-3 <= largest < 1e6 else ".3e"
    return [
        ("-" if math.isnan(value) else format(value, spec))
        if isinstance(value, Real)
        else printable(value)
        for value in values
    ]


def _divide_columns(widths: list[int], rights: list[bool]) -> list[dict[int, int]]:
    """Blocks that each fit a terminal, as the width of each of their columns."""
    fits = sum(widths) + len(SEPARATOR) * (len(widths) - 1) <= TERMINAL_WIDTH
    first = widths[0] if fits else min(widths[0], TERMINAL_WIDTH // 2)
    blocks = [{0: first}]
    for j, width in enumerate(widths[1:], 1):
        room = TERMINAL_WIDTH - sum(blocks[-1].values()) - len(SEPARATOR) * len(blocks[-1])
        if len(blocks[-1]) > 1 and room < (width if rights[j] else min(width, MIN_TEXT_WIDTH)):
            blocks.append({0: first})
            room = TERMINAL_WIDTH - first - len(SEPARATOR)
        blocks[-1][j] = min(width, room)
    return blocks


def _format_row(row: list[str], widths: dict[int, int], rights: list[bool]) -> list[str]:
    lines = zip_longest(*(_wrap(row[j], width) for j, width in widths.items()), fillvalue="")
    return [
        SEPARATOR.join(
            cell.rjust(width) if rights[j] else cell.ljust(width)
            for cell, (j, width) in zip(line, widths.items(), strict=True)
        ).rstrip()
        for line in lines
    ]


def _wrap(text: str, width: int) -> list[str]:
    return [text] if len(text) <= width else textwrap.wrap(text, width, break_on_hyphens=False)
