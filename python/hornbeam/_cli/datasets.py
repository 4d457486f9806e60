"""A file as the X and y that a command needs."""

import re
import warnings
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute, types

from hornbeam._cli.cells import BOOLEAN, Cells, cast_plain
from hornbeam._cli.reader import read_file
from hornbeam._cli.table import (
    MAY_BE_NUMBERS,
    Kind,
    Table,
    count_categories,
    fold_case,
    is_text,
    missing,
)
from hornbeam._data.schema import Encoding
from hornbeam._evaluation.trial import MAX_NUMBERED_CLASSES, looks_like_classes

# What pandas and R call a column that had no name, and one that they made of the row index.
PLACEHOLDER = re.compile(r"Unnamed: \d+(\.\d+)*|\.\.\.\d+|__index_level_\d+__")
INDEX_NAMES = ("index", "level_0", "rownames", "row.names")
IDENTIFIER_NAME = re.compile(r"(?i:(.*[\W_])?(id|no|nr))|.*[a-z]I[Dd]")
TIME_WORDS = "date|datetime|time|timestamp|day|week|month|year"
DATE_NAME = re.compile(rf"(?i:(.*[\W_])?({TIME_WORDS})([\W_].*)?)|.*[a-z]Date")
SERIAL_DATES = 18_264, 73_051  # a spreadsheet's numbers for 1950 and 2100
MIN_ROWS_TO_JUDGE = 50
WHOLE = r"0|-?[1-9][0-9]{0,17}"


class Typer:
    """Types a file's columns. `fitted` is what `to_plain` gave when the model was fitted."""

    def __init__(
        self, table: Table, kinds: dict[str, Kind], decimal: str | None, fitted: dict[str, Any]
    ) -> None:
        if not len(table.lines):
            raise ValueError("The file has no rows to use.")
        self.table, self.decimal, self.fitted = table, decimal, fitted
        self.cells_of = cache(partial(Cells, table))
        names = [name for name, kind in kinds.items() if kind in MAY_BE_NUMBERS]
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            self.proven = {*pool.map(self._prove_mark, names * (table.format != "parquet"))} - {""}
        self.formats = {name: [table.marks[name], False] for name in names if name in table.marks}
        table.decimal = decimal or (min(self.proven) if len(self.proven) == 1 else None)

    def to_plain(self) -> dict[str, Any]:
        """For each column, its decimal mark and whether the other mark separated thousands."""
        return {"decimal": self.table.decimal, "number_formats": self.formats}

    def release(self) -> None:
        """Hand the memory of the text back, before a model needs it."""
        self.table.columns.clear()
        self.cells_of.cache_clear()
        pa.default_memory_pool().release_unused()

    def take(self, name: str, role: str, kind: Kind) -> Any:
        column = self.table.columns[name]
        if types.is_nested(column.type):
            raise ValueError(f"Column {name!r} holds {column.type}. Leave it out with --drop.")
        if kind == "any" and self.table.format == "parquet":
            kind = "any" if types.is_dictionary(column.type) else "text"
        is_declared = kind == "any" and types.is_dictionary(column.type)
        if kind == "categories" or (is_text(column) and not is_declared):
            cells = self.cells_of(name)
            if (kind := cells.infer() if kind == "any" else kind) == "numbers":
                column = cells.as_numbers(mark := self._choose_mark(cells))
                if cells.separators:
                    self.formats[name] = [mark, cells.separators != {mark}]
            else:
                column = getattr(cells, f"as_{kind}")()
        self.table.note(name, role, column)
        return column

    def _prove_mark(self, name: str) -> str:
        """The column's decimal mark, if it settles one. Plain numbers replace their text."""
        table = self.table
        if not is_text(column := table.columns[name]):
            table.columns[name] = column.combine_chunks()
            return table.marks.setdefault(name, ".")  # the parser has read it so
        if plain := cast_plain(column):
            table.columns[name], mark = plain
            table.marks |= {name: mark} if mark else {}
        elif len(marks := self.cells_of(name).marks) == 1:
            return str(min(marks))
        return table.marks.get(name, "")

    def _choose_mark(self, cells: Cells) -> str | None:
        """None if the column reads with either decimal mark, and nothing says which."""
        if len(cells.marks) == 1:
            return min(cells.marks)
        if given := self.table.marks.get(cells.name, self.decimal):
            return given
        formats, usual = self.fitted.get("number_formats", {}), self.fitted.get("decimal")
        mark, had_thousands = formats.get(cells.name, (usual, False))
        is_as_fitted = self.proven <= {usual, *(known for known, _ in formats.values())}
        if mark and is_as_fitted and (had_thousands or cells.separators == {mark}):
            return str(mark)
        if self.proven or mark:
            return self.table.decimal
        is_comma_separated = self.table.format in (",", "workbook")
        return "." if is_comma_separated and cells.separators == {"."} else None


class Training(NamedTuple):
    X: Any
    y: NDArray[Any] | None
    classifies: bool
    order: Any  # the ranks of the times, the numbers of the groups, or None
    account: Table
    formats: dict[str, Any]  # to store with the model


def read_training(options: Namespace, task: str | None) -> Training:
    target, order = options.target, options.time or options.group
    special = [name for name in (target, order, *options.drop) if name is not None]
    if len(set(special)) < len(special):
        raise ValueError("A column may be named only once in --target, --time, --group and --drop.")
    if both := set(options.nominal) & set(options.numeric):
        raise ValueError(f"Column {min(both)!r} cannot be both --nominal and --numeric.")
    named: dict[Any, Kind] = {options.time: "any", options.group: "categories"}
    named |= dict.fromkeys(options.numeric, "numbers")
    named |= dict.fromkeys(options.nominal, "categories") | dict.fromkeys(options.drop, "text")
    named[target] = "numbers" if task == "regression" else "text"
    del named[None]
    table = read_file(options, named, min_columns=2)
    if target is not None:
        table.skip(_find_missing_targets(table, target), "without a target")
    kinds = {name: named.get(name, "any") for name in table.columns}
    typer, features = Typer(table, kinds, options.decimal, {}), {}
    for name, kind in kinds.items():
        if name not in named and _is_row_index(table, name):
            table.notes[name]["read_as"] = "row index"
        elif name not in special:
            features[name] = typer.take(name, "feature", kind)
    if not features:
        raise ValueError("No columns are left to learn from.")
    for name in [name for name in features if name not in named]:
        doubt = _doubt_about(name, features[name])
        if len(features) > 1 and _is_row_number(name, features[name]):
            del features[name]
            table.notes[name] = {"role": "left out", "read_as": "row number"}
            doubt = "numbers the rows, and was left out. To use it, pass it to --numeric."
        if doubt:
            warnings.warn(f"Column {name!r} {doubt}", stacklevel=1)
    y, classifies = (None, False) if target is None else _read_target(typer, options, task)
    ranks = _read_order(typer, order, bool(options.time)) if order else None
    typer.release()
    return Training(pa.table(features), y, classifies, ranks, table, typer.to_plain())


def read_queries(
    options: Namespace, encodings: dict[str, Encoding | None], fitted: dict[str, Any]
) -> tuple[Any, dict[str, Any], Table]:
    """The model's columns as it knows them, and those to keep as they are written."""
    kinds = {name: _kind_of(encoding) for name, encoding in encodings.items()}
    as_written: dict[str, Kind] = dict.fromkeys(options.keep, "text")
    table = read_file(options, kinds | as_written, min_columns=1)
    kept = {name: table.columns[name].combine_chunks() for name in options.keep}
    table.notes |= {name: {"role": "kept"} for name in kept}
    typer, features = Typer(table, kinds, options.decimal, fitted), {}
    for name, encoding in encodings.items():
        if encoding is not None and kinds[name] == "categories":
            known = [category for category in encoding.categories if isinstance(category, str)]
            features[name] = column = Cells(table, name).as_known(known)
            unseen = len({*column.dictionary.to_pylist()} - {*known})
            table.note(name, "feature", column, f", {unseen:,} unseen" * (unseen > 0))
        elif encoding is None and table.format != "parquet" and is_text(table.columns[name]):
            column = typer.take(name, "feature", _plain_kind(typer.cells_of(name)))
            features[name] = column.cast(pa.string()) if is_text(column) else column
        else:
            features[name] = typer.take(name, "feature", kinds[name])
    typer.release()
    return pa.table(features), kept, table


def _kind_of(encoding: Encoding | None) -> Kind:
    if encoding is None or encoding.kind == "empty":
        return "any"
    if "strings" in encoding.holds:
        return "categories"
    times: dict[str, Kind] = {"dates": "dates", "instants": "dates", "durations": "times"}
    return times.get(encoding.kind, "numbers")


def _plain_kind(cells: Cells) -> Kind:
    """For a model that does not say how it reads a column: numbers, whole dates or else text."""
    if cells.marks or cells.infer() == "numbers":
        return "numbers"
    return "dates" if cells.all_match(r"\d{4}-\d\d-\d\d.*") else "text"


def _is_row_index(table: Table, name: str) -> bool:
    if name in table.indexes or PLACEHOLDER.fullmatch(name):
        return True
    column = table.columns[name]
    is_whole = types.is_integer(column.type)
    return name in INDEX_NAMES and is_whole and len(column.unique()) == len(column)


def _is_row_number(name: str, column: Any) -> bool:
    """In a sorted file it would give the target away. A count of days or years may matter."""
    if DATE_NAME.fullmatch(name):
        return False
    if IDENTIFIER_NAME.fullmatch(name):
        return _rises(column, np.inf)
    return _rises(column, 1) and column[0].as_py() in (0, 1)


def _rises(column: Any, max_step: float) -> bool:
    """Whether it has whole numbers, each above the one before."""
    parts = column[:MIN_ROWS_TO_JUDGE], column
    is_long = len(column) >= MIN_ROWS_TO_JUDGE and types.is_integer(column.type)
    steps = (np.diff(np.asarray(part, np.float64)) for part in parts)
    return is_long and all(((step > 0) & (step <= max_step)).all() for step in steps)


def _doubt_about(name: str, column: Any) -> str | None:
    advice = "If it is an identifier, --drop it."
    if is_text(column) and len(column) >= MIN_ROWS_TO_JUDGE:
        if count_categories(column) > 0.9 * len(column):
            return f"has another text in nearly every row, and each is read as a category. {advice}"
    elif DATE_NAME.fullmatch(name) and _may_be_serial_dates(column):
        return "is read as numbers. If they are a spreadsheet's dates, give them a date format."
    return f"counts the rows. {advice}" if _rises(column, 1) else None


def _may_be_serial_dates(column: Any) -> bool:
    if not (types.is_integer(column.type) or types.is_floating(column.type)):
        return False
    low, high = SERIAL_DATES
    return all(low <= (end or 0) < high for end in compute.min_max(column).as_py().values())


def _find_missing_targets(table: Table, name: str) -> NDArray[np.intp]:
    if not is_text(table.columns[name]):
        return missing(table.columns[name])
    if not (cells := Cells(table, name)).values.null_count:
        return np.empty(0, np.intp)
    # "NA" is a class only beside text or a single number, but "none" may be one beside a few.
    count = compute.count_distinct(cells.values).as_py()
    if count < 2 or not (cells.marks or cells.all_match(BOOLEAN)):
        return missing(cells.as_text())
    is_class = bool(cells.marks) and count <= MAX_NUMBERED_CLASSES
    is_kept = compute.and_(compute.equal(compute.ascii_lower(cells.texts), "none"), is_class)
    return missing(compute.if_else(is_kept, cells.texts, cells.values).take(cells.indices))


def _read_target(typer: Typer, options: Namespace, task: str | None) -> tuple[NDArray[Any], bool]:
    table, name, is_categorical = typer.table, options.target, options.target in options.nominal
    if task == "regression" or (task is None and not is_categorical):
        column = typer.take(name, "target", "numbers" if task or name in options.numeric else "any")
        if task or not (is_text(column) or looks_like_classes(np.asarray(column))):
            return np.asarray(column), False
    if is_text(labels := table.columns[name]):
        labels = (cells := typer.cells_of(name)).as_text()
    table.note(name, "target", labels, ", as classes")
    if not is_text(labels):
        return np.asarray(labels), True
    classes = labels.dictionary.to_pylist()
    if not is_categorical:
        _check_classes(cells, classes)
    is_whole = table.format != "parquet" and all(re.fullmatch(WHOLE, text) for text in classes)
    return np.array(classes, np.int64 if is_whole else object)[np.asarray(labels.indices)], True


def _check_classes(cells: Cells, classes: list[str]) -> None:
    spelled: dict[Any, str] = {}
    for text in classes:
        is_number = re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d*)?", text)
        other = spelled.setdefault(float(text) if is_number else fold_case(text), text)
        if other != text or re.fullmatch(r"(?i)#?n/?a|nan|null", text):
            place = cells.locate(cells.texts.index(text).as_py())
            if other != text:
                raise ValueError(
                    f"{place} may be the class {other!r}. Spell them alike, or pass the column to "
                    "--nominal to keep both."
                )
            advice = "If it means missing, empty such cells."
            warnings.warn(f"{place} is read as a class. {advice}", stacklevel=1)


def _read_order(typer: Typer, name: str, is_time: bool) -> NDArray[Any]:
    table = typer.table
    column = typer.take(name, *(("time", "any") if is_time else ("group", "categories")))
    if is_time and is_text(column):
        if not typer.cells_of(name).marks:
            raise ValueError(f"--time needs numbers or dates, but column {name!r} holds text.")
        column = typer.take(name, "time", "numbers")
    for row in missing(column):
        place = f"Column {name!r}, {table.unit} {table.lines[row]}"
        raise ValueError(f"{place}: --time and --group need a value in every row.")
    return np.asarray(np.unique(np.asarray(column), return_inverse=True)[1])
