"""A file as the table that a command needs, with an account of how it was read."""

from argparse import Namespace
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute, types

from hornbeam._cli.cells import Cells, find_decimal_mark
from hornbeam._cli.sheet import Sheet, loosely, read_sheet
from hornbeam._evaluation.display import Displayed, Grid
from hornbeam._evaluation.trial import MAX_NUMBERED_CLASSES, looks_like_classes
from hornbeam._schema import Encoding

MAX_LISTED = 8


class Reading(Displayed):
    """Types a sheet's columns, and says what became of each column and line."""

    def __init__(
        self,
        sheet: Sheet,
        kinds: dict[str, str | None],
        decimal: str | None,
        usual: str | None = None,
    ) -> None:
        if not len(sheet.lines):
            raise ValueError("The file has no rows to use.")
        self.sheet = sheet
        self.cells = {name: Cells(sheet, name) for name in kinds if _is_text(sheet.columns[name])}
        numeric = [own for name, own in self.cells.items() if kinds[name] != "levels"]
        self.decimal = decimal or find_decimal_mark(numeric, sheet.delimiter, usual)
        self.columns = {
            name: {"role": "left out", "read_as": "", "missing": ""} for name in sheet.columns
        }

    def take(self, name: str, role: str, kind: str | None = None, remark: str = "") -> Any:
        """`kind` is "levels", "numbers" or "dates". Without it, the cells decide."""
        column = self.sheet.columns[name]
        if (cells := self.cells.get(name)) is None:
            if types.is_nested(column.type):
                raise ValueError(f"Column {name!r} holds {column.type}. Leave it out with --drop.")
            column = column.cast(pa.string()) if kind == "levels" else column
        elif kind == "levels" or (kind is None and self.sheet.delimiter is None):
            column = cells.as_levels()
        elif kind == "dates":
            column = cells.as_dates()
        else:
            column = cells.as_numbers(self.decimal) if kind else cells.infer(self.decimal)
        self.note(name, role, column, remark)
        return column

    def note(self, name: str, role: str, column: Any, remark: str = "") -> None:
        if _is_text(column) or types.is_dictionary(column.type):
            kind = f"{len(column.drop_null().unique()):,} levels"
        elif types.is_temporal(column.type):
            kind = "times"
        else:
            kind = "whole numbers" if types.is_integer(column.type) else "numbers"
        gaps = compute.is_null(column, nan_is_null=True).true_count
        self.columns[name] = {"role": role, "read_as": kind + remark, "missing": gaps}

    def to_plain(self) -> dict[str, Any]:
        return {
            "rows": len(self.sheet.lines),
            "skipped_lines": {why: lines for why, lines in self.sheet.skipped.items() if lines},
            "rows_that_span_lines": self.sheet.joined,
            "decimal_mark": self.decimal,
            "unnamed_columns_left_out": self.sheet.unnamed,
            "columns": {
                name: own if own["read_as"] else {"role": own["role"]}
                for name, own in self.columns.items()
            },
        }

    def _grids(self) -> list[Grid]:
        unit, title = (
            "line" if self.sheet.delimiter else "row",
            f"Read {len(self.sheet.lines):,} rows",
        )
        for why, lines in self.to_plain()["skipped_lines"].items():
            title += f"; skipped {len(lines):,} {why} ({unit} {_some(lines)})"
        title += "; decimal commas" * (self.decimal == ",")
        if joined := self.sheet.joined:
            title += (
                f"; {len(joined):,} row(s) span several lines in quotes (from line {_some(joined)})"
            )
        rows = [[name, *own.values()] for name, own in self.columns.items()]
        rows += [[f"(column {place})", "left out: no name", "", ""] for place in self.sheet.unnamed]
        return [Grid(title, ["column", "role", "read as", "missing"], rows)]


@dataclass
class Training:
    X: Any
    y: NDArray[Any] | None
    classifies: bool
    order: NDArray[Any] | None  # the ranks of the times, or the numbers of the groups
    reading: Reading


def read_training(options: Namespace, task: str | None) -> Training:
    target, order = options.target, options.time or options.group
    special = [name for name in (target, order, *options.drop) if name is not None]
    if len(set(special)) < len(special):
        raise ValueError("A column may be named only once in --target, --time, --group and --drop.")
    sheet = read_sheet(options.file, special + options.nominal, options.encoding, 2)
    if target is not None:
        sheet.skip(_find_gaps(sheet, target), "without a target")
    features = [name for name in sheet.columns if name not in special]
    if not features:
        raise ValueError("No columns are left to learn from.")
    as_text = {*options.nominal, options.group}
    kinds = {
        name: "levels" if name in as_text else None
        for name in sheet.columns
        if name not in options.drop
    }
    reading = Reading(sheet, kinds, options.decimal)
    X = pa.table({name: reading.take(name, "feature", kinds[name]) for name in features})
    y, classifies = (
        (None, False)
        if target is None
        else _read_target(reading, target, task, target in options.nominal)
    )
    return Training(
        X,
        y,
        classifies,
        _read_order(reading, order, bool(options.time)) if order else None,
        reading,
    )


def read_queries(
    options: Namespace, encodings: dict[str, Encoding | None], decimal: str | None
) -> tuple[Any, Reading]:
    """Read the model's columns as it knows them. None is for one whose kind it does not tell."""
    sheet = read_sheet(options.file, list(encodings), options.encoding, 1)
    kinds = {
        name: "levels" if own and "strings" in own.holds else None
        for name, own in encodings.items()
    }
    reading, columns = Reading(sheet, kinds, options.decimal, decimal), {}
    for name, encoding in encodings.items():
        if encoding is None or encoding.kind in ("empty", "durations"):
            columns[name] = reading.take(name, "feature")
        elif "strings" in encoding.holds:
            columns[name], unseen = _respell(reading.take(name, "feature", "levels"), encoding)
            reading.note(name, "feature", columns[name], f", {unseen:,} unseen" * (unseen > 0))
        else:
            is_date = encoding.kind in ("dates", "instants")
            columns[name] = reading.take(name, "feature", "dates" if is_date else "numbers")
    return pa.table(columns), reading


def _some(lines: list[int]) -> str:
    return ", ".join(map(str, lines[:MAX_LISTED])) + ", ..." * (len(lines) > MAX_LISTED)


def _is_text(column: Any) -> bool:
    return bool(types.is_string(column.type) or types.is_large_string(column.type))


def _find_gaps(sheet: Sheet, name: str) -> NDArray[np.bool_]:
    column = sheet.columns[name]
    if _is_text(column):
        cells = Cells(sheet, name)
        # Beside a few numbers, "none" may well be a class; "NA" is one only beside a single number.
        is_word = cells.matches("(?i)none") & (cells.is_value.sum() <= MAX_NUMBERED_CLASSES)
        if cells.marks and cells.is_value.sum() > 1:
            return np.asarray(~(cells.is_value | is_word)[cells.codes])
        column = cells.as_levels()
    return np.asarray(compute.is_null(column, nan_is_null=True).to_numpy(zero_copy_only=False))


def _read_target(
    reading: Reading, name: str, task: str | None, is_nominal: bool
) -> tuple[NDArray[Any], bool]:
    cells = reading.cells.get(name)
    if task == "regression" or (task is None and not is_nominal):
        column = reading.take(name, "target", "numbers" if task else None)
        values = column.to_numpy(zero_copy_only=False)
        if task or not looks_like_classes(values):
            return values, False
    if cells is None:
        column = reading.sheet.columns[name]
        reading.note(name, "target", column, ", as classes")
        return column.to_numpy(zero_copy_only=False), True
    if not is_nominal:
        _refuse_respelled_labels(cells)
    column = reading.take(name, "target", "levels", ", as classes")
    is_whole = reading.sheet.delimiter and cells.matches(r"0|-?[1-9]\d{0,17}").all()
    return (column.cast(pa.int64()) if is_whole else column).to_numpy(zero_copy_only=False), True


def _refuse_respelled_labels(cells: Cells) -> None:
    spelled: dict[Any, str] = {}
    for code, text in enumerate(cells.texts.to_pylist()):
        is_number = (
            "." in cells.marks and cells.is_value[code] and text.replace(".", "", 1).isdecimal()
        )
        if (
            other := spelled.setdefault(float(text) if is_number else text.casefold(), text)
        ) != text:
            raise ValueError(
                f"Column {cells.name!r}, {cells.sheet.place(int((cells.codes == code).argmax()))}: "
                f"is {text!r} the class {other!r}? Spell them alike, or pass the column to "
                "--nominal to keep both."
            )


def _read_order(reading: Reading, name: str, is_time: bool) -> NDArray[Any]:
    column = reading.take(name, "time") if is_time else reading.take(name, "group", "levels")
    if is_time and (_is_text(column) or types.is_dictionary(column.type)):
        raise ValueError(f"--time needs numbers or dates, but column {name!r} holds text.")
    if (gaps := compute.is_null(column, nan_is_null=True)).true_count:
        place = reading.sheet.place(compute.index(gaps, True).as_py())
        raise ValueError(f"Column {name!r}, {place}: --time and --group need a value in every row.")
    return np.asarray(np.unique(column.to_numpy(zero_copy_only=False), return_inverse=True)[1])


def _respell(column: Any, encoding: Encoding) -> tuple[Any, int]:
    """An unseen level that differs from just one known level in case or spaces is that one."""
    alike: dict[str, list[str]] = {}
    for level in encoding.levels:
        if isinstance(level, str):
            alike.setdefault(loosely(level), []).append(level)
    encoded, spelled = column.dictionary_encode(), []
    for text in encoded.dictionary.to_pylist():
        matches = alike.get(loosely(text), [])
        spelled.append(matches[0] if len(matches) == 1 else text)
    unseen = sum(text not in encoding.number_of for text in spelled)
    return pa.array(spelled, pa.large_string()).take(encoded.indices), unseen
