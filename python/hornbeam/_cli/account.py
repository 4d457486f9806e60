"""What became of each column and line of a file, for a terminal and for JSON."""

from typing import Any

from pyarrow import compute, types

from hornbeam._cli.raw import RawTable, first_few
from hornbeam._evaluation.display import Grid


def is_text(column: Any) -> bool:
    dtype = column.type.value_type if types.is_dictionary(column.type) else column.type
    return bool(types.is_string(dtype) or types.is_large_string(dtype))


class Account:
    def __init__(self, table: RawTable, decimal: str | None) -> None:
        self.table, self.decimal = table, decimal
        self.columns: dict[str, dict[str, Any]] = {
            name: {"role": "left out"} for name in table.columns
        }

    def leave_out(self, name: str, reason: str) -> None:
        self.columns[name] = {"role": "left out", "read_as": reason}

    def note(self, name: str, role: str, column: Any, remark: str = "") -> None:
        if is_text(column) or types.is_dictionary(column.type):
            kind = f"{len(column.unique().drop_null()):,} categories"
        elif types.is_temporal(column.type):
            kind = (
                "times" if types.is_duration(column.type) or types.is_time(column.type) else "dates"
            )
        else:
            kind = "whole numbers" if types.is_integer(column.type) else "numbers"
        missing = compute.is_null(column, nan_is_null=True).true_count
        self.columns[name] = {"role": role, "read_as": kind + remark, "missing": missing}

    def to_plain(self) -> dict[str, Any]:
        return {
            "rows": len(self.table.lines),
            "skipped_lines": {why: lines for why, lines in self.table.skipped.items() if lines},
            "rows_that_span_lines": self.table.joined,
            "decimal_mark": self.decimal or ".",
            "unnamed_columns_left_out": self.table.unnamed,
            "columns": self.columns,
        }

    def __str__(self) -> str:
        table = self.table
        title = f"Read {len(table.lines):,} rows" + "; decimal commas" * (self.decimal == ",")
        for why, lines in self.to_plain()["skipped_lines"].items():
            title += f"; skipped {len(lines):,} {why} ({table.unit} {first_few(lines)})"
        if table.joined:
            title += f"; {len(table.joined):,} row(s) span several lines in quotes"
            title += f" (from line {first_few(table.joined)})"
        if table.unnamed:
            title += f"; left out what has no name (column {first_few(table.unnamed)})"
        header = ["column", "role", "read as", "missing"]
        rows = [[name, *note.values(), "", ""][:4] for name, note in self.columns.items()]
        return Grid(title, header, rows).to_text()
