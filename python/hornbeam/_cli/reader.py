"""A file of any format as columns that are not yet typed."""

import datetime
import sys
import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hornbeam._cli.delimited import DelimitedText, as_csv_buffer
from hornbeam._cli.raw import RawTable, Request

WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_file(options: Namespace, request: Request) -> RawTable:
    pa.set_memory_pool(pa.system_memory_pool())  # the default one keeps what a block has freed
    source = options.file
    if source == "-" or not Path(source).is_file():  # a pipe can be read only once
        source = pa.py_buffer(
            sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
        )
    signature = pa.input_stream(source).read(4)
    if signature in WORKBOOK_SIGNATURES:
        return _read_workbook(source, options, request)
    if options.sheet is not None:
        raise ValueError(f"--sheet is for workbooks, and {options.file} is not one.")
    if signature == b"PAR1":
        return _read_parquet(source, request)
    try:
        if options.encoding != "utf-8":
            source = pa.py_buffer(pa.input_stream(source).read().decode(options.encoding).encode())
        return DelimitedText(source, request, "text").read()
    except UnicodeError:
        raise ValueError(
            f"{options.file} is not {options.encoding} text. Name its encoding, as in --encoding "
            "cp1252 or --encoding utf-16. If it is compressed, its name must end in .gz, .bz2, "
            ".lz4 or .zst."
        ) from None


def _read_parquet(source: Any, request: Request) -> RawTable:
    from pyarrow import parquet

    file = parquet.ParquetFile(source)
    stored, metadata = file.schema_arrow.names, file.schema_arrow.pandas_metadata or {}
    names = request.name_columns(stored)
    table = RawTable(dict.fromkeys(names), np.arange(1, file.metadata.num_rows + 1), "parquet")
    table.indexes = [name for name in stored if name in metadata.get("index_columns", ())]
    for name, stored_name in zip(names, stored, strict=True):
        if request.needs(name):
            table.columns[name] = file.read([stored_name])[stored_name].combine_chunks()
    return table


def _read_workbook(source: Any, options: Namespace, request: Request) -> RawTable:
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
        table = (text := DelimitedText(contents, request, "workbook")).read()
    except ValueError as error:
        raise ValueError(f"{error} {hint}") from None
    if hint:
        warnings.warn(hint, stacklevel=1)
    for name, cells in zip(text.names, zip(*rows[text.top :], strict=True), strict=False):
        if request.may_be_numbers(name) and any(type(cell) is float and cell % 1 for cell in cells):
            table.marks[name] = "."  # whatever the cells that hold text have
    return table


def _as_written(cell: Any) -> Any:
    if isinstance(cell, datetime.timedelta):
        return f"{cell // datetime.timedelta(hours=1)}:{str(cell).split(':', 1)[1]}"
    if isinstance(cell, bool):
        return str(cell).upper()
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
