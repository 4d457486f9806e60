"""A file of any format as columns that are not yet typed."""

import datetime
import sys
import warnings
from argparse import Namespace
from importlib.abc import MetaPathFinder
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hornbeam._cli.delimited import as_csv_buffer, read_delimited
from hornbeam._cli.table import Kind, Table, check_names, match_names

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_file(options: Namespace, required: dict[str, Kind], min_columns: int) -> Table:
    """The header is the first row with the `required` names and at least `min_columns` in all."""
    pa.set_memory_pool(pa.system_memory_pool())  # the default one is slower to grow
    source = options.file
    if source == "-" or not Path(source).is_file():  # a pipe can be read only once
        contents = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
        source = pa.py_buffer(contents)
    signature = pa.input_stream(source).read(4)
    if signature != b"PAR1" and options.spares_pandas:
        _spare_pandas()
    if signature in WORKBOOK_SIGNATURES:
        return _read_workbook(source, options, required, min_columns)
    if options.sheet is not None:
        raise ValueError(f"--sheet is for workbooks, and {options.file} is not one.")
    if signature == b"PAR1":
        return _read_parquet(source, required)
    try:
        if options.encoding != "utf-8":
            source = pa.py_buffer(pa.input_stream(source).read().decode(options.encoding).encode())
        return read_delimited(source, required, min_columns, sheet=False)
    except UnicodeError:
        raise ValueError(
            f"{options.file} is not {options.encoding} text. Name its encoding, as in --encoding "
            "cp1252 or --encoding utf-16. If it is compressed, its name must end in .gz, .bz2, "
            ".lz4 or .zst."
        ) from None


def _spare_pandas() -> None:
    """pyarrow imports pandas in its first conversion, only to know its types. That takes 0.1 s."""

    class Refusal(MetaPathFinder):
        def find_spec(self, name: str, *_: Any, **__: Any) -> None:
            if name == "pandas":
                raise ModuleNotFoundError(name)

    sys.meta_path.insert(0, refusal := Refusal())
    pa.array([0]).to_numpy()
    sys.meta_path.remove(refusal)


def _read_parquet(source: Any, required: dict[str, Kind]) -> Table:
    from pyarrow import parquet

    stored = parquet.ParquetFile(source).read()
    check_names(names := match_names(stored.column_names, required), required)
    columns = {name: column for name, column in zip(names, stored.columns, strict=True) if name}
    indexes = (stored.schema.pandas_metadata or {}).get("index_columns", [])
    return Table(columns, np.arange(1, len(stored) + 1), "parquet", indexes=indexes)


def _read_workbook(
    source: Any, options: Namespace, required: dict[str, Kind], min_columns: int
) -> Table:
    """A sheet is read as CSV, since it has the titles, notes and mixed columns that text has."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(pa.BufferReader(pa.input_stream(source).read()))
        name, listed = options.sheet or book.sheet_names[0], ", ".join(map(repr, book.sheet_names))
        if name not in book.sheet_names:
            raise ValueError(f"There is no sheet {name!r}. The workbook has {listed}.")
        rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise ValueError(
            f"{options.file} is not a readable workbook ({error}). If it is an archive, unpack it."
        ) from None
    is_first = options.sheet is None and len(book.sheet_names) > 1
    hint = f"Read the first of the sheets {listed}. --sheet picks one." * is_first
    contents = as_csv_buffer((map(_as_written, row) for row in rows), ",")
    try:
        table = read_delimited(contents, required, min_columns, sheet=True)
    except ValueError as error:
        raise ValueError(f"{error} {hint}") from None
    if hint:
        warnings.warn(hint, stacklevel=1)
    by_column = enumerate(zip(*rows[table.lines[0] - 1 :], strict=True), 1)
    named = (cells for j, cells in by_column if j not in table.unnamed)
    for name, cells in zip(table.columns, named, strict=False):
        if any(type(cell) is float and cell % 1 for cell in cells):
            table.marks[name] = "."  # whatever the cells that hold text have
    return table


def _as_written(cell: Any) -> Any:
    if isinstance(cell, datetime.timedelta):
        return f"{cell // datetime.timedelta(hours=1)}:{str(cell).split(':', 1)[1]}"
    if isinstance(cell, bool):
        return str(cell).upper()
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
