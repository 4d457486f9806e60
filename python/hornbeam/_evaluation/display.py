"""Results that print as tables, in a terminal and in a notebook."""

import html
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from hornbeam._text import printable


class Grid(NamedTuple):
    title: str
    header: list[Any]
    rows: list[list[Any]]

    def cells(self) -> list[list[str]]:
        return [[*map(printable, self.header)], *([*map(_as_text, row)] for row in self.rows)]

    def aligns_right(self) -> list[bool]:
        return [
            j > 0 and any(isinstance(row[j], Real) for row in self.rows)
            for j in range(len(self.header))
        ]

    def to_text(self) -> str:
        cells, rights = self.cells(), self.aligns_right()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = [
            "  ".join(
                cell.rjust(width) if right else cell.ljust(width)
                for cell, width, right in zip(row, widths, rights, strict=True)
            ).rstrip()
            for row in cells
        ]
        return "\n".join([printable(self.title), *lines])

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
        # The classes keep MathJax from reading dollar signs as formulas.
        return (
            '<table class="tex2jax_ignore mathjax_ignore">'
            f"<caption>{html.escape(self.title)}</caption>{rows}</table>"
        )


class Displayed:
    def _grids(self) -> list[Grid]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(grid.to_text() for grid in self._grids())

    def _repr_html_(self) -> str:
        return "\n".join(grid.to_html() for grid in self._grids())


def as_frame(columns: dict[str, Any], index: Any, name: str) -> Any:
    import pandas as pd  # here, because only this needs it

    return pd.DataFrame(columns, pd.Index(index, name=name))


def _as_text(value: Any) -> str:
    if isinstance(value, Integral) or not isinstance(value, Real):
        return printable(value)
    number = float(value)
    if np.isnan(number):
        return "-"
    return f"{number:.4f}" if number == 0 or 1e-4 <= abs(number) < 1e6 else f"{number:.2e}"
