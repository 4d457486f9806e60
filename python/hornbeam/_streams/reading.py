"""Reading a stream's batches. Its records' keys may come and go."""

import copy
from typing import Any

import numpy as np
from scipy.sparse import issparse

from hornbeam import _core
from hornbeam._data.input import (
    Blocks,
    Table,
    read_columns_for_fit,
    read_columns_for_predict,
    read_for_fit,
    require_within_limits,
    table_of_rows,
    with_names,
)
from hornbeam._data.records import Record, as_records, read_records
from hornbeam._data.schema import (
    MIN_JUDGED_VALUES,
    NO_SCHEMA,
    Encoding,
    Schema,
    learn_schema,
    resolve_columns,
)
from hornbeam._data.widening import UNKNOWN, start_schema, widen_schema, without_unknown
from hornbeam._streams.large_integers import watch_large_integers

# With this many rows for each category so far, new ones should be rare.
MIN_ROWS_PER_CATEGORY = 50

# The encoded rows, and the row at which each column that they add arrives. Those come last.
Batch = tuple[Blocks, list[int]]


def read_first_batch(estimator: Any, X: Any) -> Batch:
    """Set the estimator's columns and schema. Only keys after the first record's are new."""
    estimator._schema = NO_SCHEMA
    picked = vars(estimator).get("categorical_features")
    if (records := as_records(X)) is None:
        if issparse(X) and not estimator._takes_any_column:
            return _encode(estimator, read_for_fit(estimator, X), X), []
        table = read_columns_for_fit(estimator, X)
        start = learn_schema if table.sparse else start_schema
        estimator._schema = start(table, resolve_columns(picked, table))
        return _encode(estimator, table, X), []
    if not (names := list(records[0])):
        raise ValueError("The first record has no keys. Give it one, even if its value is None.")
    estimator.feature_names_in_, estimator.n_features_in_ = np.fromiter(names, object), len(names)
    first = _table_of(records[:1], names)
    if picked is not None:  # a name may be that of a key to come
        picked = [item for item in picked if not isinstance(item, str) or item in names]
    estimator._schema = start_schema(first, resolve_columns(picked, first))
    return _read_records(estimator, records)


def read_later_batch(estimator: Any, X: Any) -> Batch:
    """Add a column to the estimator for each new key."""
    if "feature_names_in_" in vars(estimator) and (records := as_records(X)):
        return _read_records(estimator, records)
    return _encode(estimator, read_columns_for_predict(estimator, X), X), []


def read_to_predict(estimator: Any, X: Any) -> Blocks:
    """A key that the model has not learned is ignored."""
    schema: Schema = estimator._schema
    records = as_records(X) if "feature_names_in_" in vars(estimator) else None
    if records and estimator._takes_any_column:
        absent = dict.fromkeys(estimator.feature_names_in_.tolist())
        X = [{**absent, **record} for record in records]
    elif records:
        _require_keys(estimator, records)
    if issparse(X):
        schema = without_unknown(schema)
    elif schema.encodings and (not records or len(records) >= MIN_JUDGED_VALUES):
        schema = _warning_of_unseen(schema, estimator._model.rows)
    return schema.read(estimator, X)


def _warning_of_unseen(schema: Schema, rows: float) -> Schema:
    """The schema for predicting, which warns of many unseen categories where few are expected."""
    encodings = dict(schema.encodings)
    for j, encoding in encodings.items():
        if 0 < MIN_ROWS_PER_CATEGORY * encoding.count <= rows:
            encodings[j] = copy.copy(encoding)
            vars(encodings[j])["has_few_rare"] = True
    return Schema(encodings)


def _encode(estimator: Any, table: Table, X: Any = None) -> Blocks:
    """First take the table's new categories into the estimator's schema."""
    if not estimator._takes_any_column:
        table.as_numbers()  # refuses strings and dates
    schema = estimator._schema = widen_schema(estimator._schema, table, keeps_order=True)
    for j, encoding in schema.encodings.items():
        if encoding.count > _core.max_categories:
            raise ValueError(
                f"Column {table.name(j)!r} of X has over {_core.max_categories:,} categories."
            )
    watch_large_integers(estimator, table, X)
    return schema.encode(table)


def _read_records(estimator: Any, records: list[Record]) -> Batch:
    names, lookups = estimator.feature_names_in_, estimator._schema.lookups
    rows = read_records(records, names, lookups, estimator._takes_any_column, declines_new=True)
    if rows is not None:
        return with_names((rows,), names), []
    names = names.tolist()
    first_rows = _find_new_keys(records, names)
    if not estimator._takes_any_column:
        if first_rows:
            raise ValueError(
                f"A record has the new key {next(iter(first_rows))!r}, but a Mondrian forest takes "
                "no missing values, so it cannot add a column. Drop the key, give it from the "
                "first record on, or use a Hoeffding tree or StreamingRandomForestClassifier."
            )
        _require_keys(estimator, records)
    if first_rows:
        _add_columns(estimator, list(first_rows))
        names += first_rows
    return _encode(estimator, _table_of(records, names)), list(first_rows.values())


def _require_keys(estimator: Any, records: list[Record]) -> None:
    names = estimator.feature_names_in_.tolist()
    if absent := [name for record in records for name in names if name not in record]:
        raise ValueError(
            f"A record has no key {absent[0]!r}, but a Mondrian forest takes no missing values."
        )


def _find_new_keys(records: list[Record], names: list[Any]) -> dict[Any, int]:
    """In order of arrival, each with its first row."""
    known = set(names)
    first_rows: dict[Any, int] = {}
    for row, record in enumerate(records):
        if not known.issuperset(record):
            first_rows.update({key: row for key in record if key not in known})
            known.update(record)
    return first_rows


def _add_columns(estimator: Any, keys: list[Any]) -> None:
    count, picked = estimator.n_features_in_, estimator.categorical_features
    require_within_limits(1, count + len(keys))
    categorical = {item for item in (() if picked is None else picked) if isinstance(item, str)}
    added = {
        j: Encoding("categories") if key in categorical else UNKNOWN
        for j, key in enumerate(keys, count)
    }
    estimator._schema = Schema(estimator._schema.encodings | added)
    estimator.feature_names_in_ = np.fromiter([*estimator.feature_names_in_, *keys], object)
    estimator.n_features_in_ = count + len(keys)
    if (dtypes := vars(estimator).get("_input_dtypes", ["float64"])) != ["float64"]:
        estimator._input_dtypes = dtypes * (count // len(dtypes)) + ["float64"] * len(keys)


def _table_of(records: list[Record], names: list[Any]) -> Table:
    return table_of_rows([[*map(record.get, names)] for record in records], names)
