"""A file as the table that a command needs."""

import re
import warnings
from argparse import Namespace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute, types

from hornbeam._cli.account import Account, is_text
from hornbeam._cli.cells import BOOLEAN, Cells
from hornbeam._cli.raw import Kind, RawTable, Request, loosely
from hornbeam._cli.reader import read_file
from hornbeam._data.schema import Encoding
from hornbeam._evaluation.trial import MAX_NUMBERED_CLASSES, looks_like_classes

# What pandas and R call a column that had no name, and one that they made of the row index.
PLACEHOLDER = re.compile(r"Unnamed: \d+(\.\d+)*|\.\.\.\d+|__index_level_\d+__")
INDEX_NAMES = ("index", "level_0", "rownames", "row.names")
MIN_ROWS_TO_WARN = 50


class Typer:
    """Types a file's columns. `fitted` is what `to_plain` gave when the model was fitted."""

    def __init__(
        self, table: RawTable, request: Request, decimal: str | None, fitted: dict[str, Any]
    ) -> None:
        if not len(table.lines):
            raise ValueError("The file has no rows to use.")
        self.table, self.decimal, self.fitted = table, decimal, fitted
        self.cells = cache(lambda name: Cells(table, name))
        self.formats = {name: [mark, False] for name, mark in table.marks.items()}
        self.proven = {*table.marks.values()}
        for name, column in table.columns.items():
            may_prove = request.may_be_numbers(name) and table.format != "parquet"
            if may_prove and is_text(column) and len(marks := self.cells(name).marks) == 1:
                self.proven |= marks
        self.file_mark = decimal or (min(self.proven) if len(self.proven) == 1 else None)
        self.account = Account(table, self.file_mark)

    def to_plain(self) -> dict[str, Any]:
        """For each column, its decimal mark and whether the other mark separated thousands."""
        return {"decimal": self.file_mark, "number_formats": self.formats}

    def take(self, name: str, role: str, kind: Kind) -> Any:
        column = self.table.columns[name]
        if types.is_nested(column.type):
            raise ValueError(f"Column {name!r} holds {column.type}. Leave it out with --drop.")
        if kind == "any" and is_text(column):
            if self.table.format != "parquet":
                kind = self.cells(name).infer()
            elif not types.is_dictionary(column.type):
                kind = "text"
        if kind == "categories":
            column = self.cells(name).as_categories()
        elif kind == "numbers" and is_text(column):
            column = self.cells(name).as_numbers(mark := self._choose_mark(self.cells(name)))
            if separators := self.cells(name).separators:
                self.formats[name] = [mark, separators != {mark}]
        elif kind != "any" and is_text(column):
            column = getattr(self.cells(name), f"as_{kind}")()
        self.account.note(name, role, column)
        return column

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
            return self.file_mark
        return "." if self.table.delimiter == "," and cells.separators == {"."} else None


class Training(NamedTuple):
    X: Any
    y: NDArray[Any] | None
    classifies: bool
    order: NDArray[Any] | None  # the ranks of the times, or the numbers of the groups
    account: Account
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
    named |= dict.fromkeys(options.nominal, "categories") | dict.fromkeys(options.drop, "unused")
    named[target] = "numbers" if task == "regression" else "text"
    del named[None]
    table = read_file(options, request := Request(named, "any"))
    if target is not None:
        table.skip(_find_missing_targets(table, target), "without a target")
    typer, features = Typer(table, request, options.decimal, {}), {}
    for name in table.columns:
        if name not in named and _is_row_index(table, name):
            typer.account.leave_out(name, "row index")
        elif name not in special:
            features[name] = typer.take(name, "feature", request.kind(name))
            if name not in named:
                _warn_of_identifiers(name, features[name])
    if not features:
        raise ValueError("No columns are left to learn from.")
    y, classifies = (None, False) if target is None else _read_target(typer, options, task)
    ranks = _read_order(typer, order, bool(options.time)) if order else None
    table.columns.clear()
    return Training(pa.table(features), y, classifies, ranks, typer.account, typer.to_plain())


def read_queries(
    options: Namespace, encodings: dict[str, Encoding | None], fitted: dict[str, Any]
) -> tuple[Any, dict[str, Any], Account]:
    """The model's columns as it knows them, and those to keep as they are written."""
    kinds = {name: _kind_of(encoding) for name, encoding in encodings.items()}
    kept: dict[str, Kind] = dict.fromkeys(options.keep, "text")
    table = read_file(options, Request(kinds | kept, "unused"))
    typer, features = Typer(table, Request(kinds, "unused"), options.decimal, fitted), {}
    for name in kept:
        typer.account.columns[name] = {"role": "kept"}
    for name, encoding in encodings.items():
        if encoding is not None and kinds[name] == "categories":
            known = [category for category in encoding.categories if isinstance(category, str)]
            features[name] = column = typer.cells(name).respell(known)
            unseen = len({*column.dictionary.to_pylist()} - {*known, "", "?"})
            typer.account.note(name, "feature", column, f", {unseen:,} unseen" * (unseen > 0))
        elif encoding is None and table.format != "parquet" and is_text(table.columns[name]):
            column = typer.take(name, "feature", _plain_kind(typer.cells(name)))
            features[name] = column.cast(pa.string()) if is_text(column) else column
        else:
            features[name] = typer.take(name, "feature", kinds[name])
    return pa.table(features), {name: table.columns[name] for name in kept}, typer.account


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


def _is_row_index(table: RawTable, name: str) -> bool:
    if name in table.indexes or PLACEHOLDER.fullmatch(name):
        return True
    column = table.columns[name]
    is_whole = types.is_integer(column.type)
    return name in INDEX_NAMES and is_whole and len(column.unique()) == len(column)


def _warn_of_identifiers(name: str, column: Any) -> None:
    if len(column) < MIN_ROWS_TO_WARN:
        return
    if types.is_dictionary(column.type) and len(column.dictionary) > 0.9 * len(column):
        problem = "has another text in nearly every row, and each is read as a category"
    elif types.is_integer(column.type) and (np.diff(np.asarray(column)) == 1).all():
        problem = "counts the rows"
    else:
        return
    warnings.warn(f"Column {name!r} {problem}. If it is an identifier, --drop it.", stacklevel=1)


def _find_missing(column: Any) -> NDArray[np.bool_]:
    return np.asarray(compute.is_null(column, nan_is_null=True))


def _find_missing_targets(table: RawTable, name: str) -> NDArray[np.bool_]:
    if not is_text(table.columns[name]):
        return _find_missing(table.columns[name])
    cells = Cells(table, name)
    # Beside a few numbers, "none" may well be a class; "NA" is one only beside a single number.
    if cells.is_value.sum() > 1 and (cells.marks or cells.all_match(BOOLEAN)):
        has_few = bool(cells.marks) and cells.is_value.sum() <= MAX_NUMBERED_CLASSES
        return np.asarray(~(cells.is_value | (cells.matches("(?i)none") & has_few))[cells.codes])
    return _find_missing(cells.as_text())


def _read_target(typer: Typer, options: Namespace, task: str | None) -> tuple[NDArray[Any], bool]:
    name, is_categorical = options.target, options.target in options.nominal
    if task == "regression" or (task is None and not is_categorical):
        is_numeric = task or name in options.numeric
        column = typer.take(name, "target", "numbers" if is_numeric else "any")
        if task or not (is_text(column) or looks_like_classes(np.asarray(column))):
            return np.asarray(column), False
    column = typer.table.columns[name]
    labels = (
        np.asarray(column)
        if not is_text(column)
        else _read_labels(typer.cells(name), is_categorical)
    )
    typer.account.note(name, "target", column, ", as classes")
    return labels, True


def _read_labels(cells: Cells, is_categorical: bool) -> NDArray[Any]:
    texts, codes = cells.texts.to_pylist(), np.arange(len(cells.texts))
    spelled: dict[Any, str] = {}
    for code, text in enumerate(() if is_categorical else texts):
        is_number = re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d*)?", text)
        if (other := spelled.setdefault(float(text) if is_number else loosely(text), text)) != text:
            raise ValueError(
                f"{cells.locate(codes == code)} may be the class {other!r}. Spell them alike, or "
                "pass the column to --nominal to keep both."
            )
    if not is_categorical and (is_doubtful := cells.matches(r"(?i)#?n/?a|nan|null")).any():
        advice = "is read as a class. If it means missing, empty such cells."
        warnings.warn(f"{cells.locate(is_doubtful)} {advice}", stacklevel=1)
    is_whole = cells.table.format != "parquet" and cells.matches(r"0|-?[1-9]\d{0,17}").all()
    return np.asarray(np.array(texts, np.int64 if is_whole else object)[cells.codes])


def _read_order(typer: Typer, name: str, is_time: bool) -> NDArray[Any]:
    column = typer.take(name, *(("time", "any") if is_time else ("group", "categories")))
    if is_time and is_text(column):
        if not typer.cells(name).marks:
            raise ValueError(f"--time needs numbers or dates, but column {name!r} holds text.")
        column = typer.take(name, "time", "numbers")
    if (is_missing := _find_missing(column)).any():
        place = typer.table.place(name, int(is_missing.argmax()))
        raise ValueError(f"{place}: --time and --group need a value in every row.")
    return np.asarray(np.unique(np.asarray(column), return_inverse=True)[1])
