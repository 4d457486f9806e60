"""Reading a stream's batches. Its records' keys may come and go."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import issparse

from hornbeam._data.input import (
    Blocks,
    Table,
    first_record,
    read_columns_for_fit,
    read_columns_for_predict,
    require_within_limits,
    table_of_rows,
)
from hornbeam._data.schema import MIN_JUDGED_VALUES, NO_SCHEMA, Encoding, Schema, resolve_columns
from hornbeam._data.widening import UNKNOWN, start_schema, without_unknown
from hornbeam._streams.vocabulary import warning_of_unseen

Record = Mapping[Any, Any]

# A table, and the row at which each column that it adds arrives. Those are its last columns.
Batch = tuple[Table, list[int]]


def read_first_batch(estimator: Any, X: Any) -> Batch:
    """Set the estimator's columns and schema. Only keys after the first record's are new."""
    estimator._schema = NO_SCHEMA
    picked = vars(estimator).get("categorical_features")
    if (records := _as_records(X)) is None:
        table = read_columns_for_fit(estimator, X)
        if estimator._takes_any_column:
            estimator._schema = start_schema(table, resolve_columns(picked, table))
        return table, []
    if not (names := list(records[0])):
        raise ValueError("The first record has no keys. Give it one, even if its value is None.")
    estimator.feature_names_in_, estimator.n_features_in_ = np.fromiter(names, object), len(names)
    if estimator._takes_any_column:
        first = table_of_rows(_rows_of(records[:1], names), names, object)
        if picked is not None:  # a name may be that of a key to come
            picked = [item for item in picked if not isinstance(item, str) or item in names]
        estimator._schema = start_schema(first, resolve_columns(picked, first))
    return _read_records(estimator, records)


def read_later_batch(estimator: Any, X: Any) -> Batch:
    """Add a column to the estimator for each new key."""
    if "feature_names_in_" in vars(estimator) and (records := _as_records(X)):
        return _read_records(estimator, records)
    return read_columns_for_predict(estimator, X), []


def read_to_predict(estimator: Any, X: Any) -> Blocks:
    """A key that the model has not learned is ignored."""
    schema: Schema = estimator._schema
    records = _as_records(X) if "feature_names_in_" in vars(estimator) else None
    if records and estimator._takes_any_column:
        absent = dict.fromkeys(estimator.feature_names_in_.tolist())
        X = [{**absent, **record} for record in records]
    elif records:
        _require_keys(estimator, records)
    if not schema.encodings:
        return schema.read(estimator, X)
    if issparse(X):
        schema = without_unknown(schema)
    elif not records or len(records) >= MIN_JUDGED_VALUES:
        schema = warning_of_unseen(schema, estimator._model.rows)
    return schema.read(estimator, X)


def _as_records(X: Any) -> list[Record] | None:
    if (first := first_record(X)) is None:
        return None
    records = [first] if first is X else list(X)
    for cls in set(map(type, records)):
        if cls is not dict and not issubclass(cls, Mapping):
            raise ValueError(f"A list of records may hold only dicts, but has a {cls.__name__}.")
    return records


def _read_records(estimator: Any, records: list[Record]) -> Batch:
    names = estimator.feature_names_in_.tolist()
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
    dtype = object if estimator._schema.encodings else None
    return table_of_rows(_rows_of(records, names), names, dtype), list(first_rows.values())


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
        j: Encoding("levels") if key in categorical else UNKNOWN
        for j, key in enumerate(keys, count)
    }
    estimator._schema = Schema(estimator._schema.encodings | added)
    estimator.feature_names_in_ = np.fromiter([*estimator.feature_names_in_, *keys], object)
    estimator.n_features_in_ = count + len(keys)
    if (dtypes := vars(estimator).get("_input_dtypes", ["float64"])) != ["float64"]:
        estimator._input_dtypes = dtypes * (count // len(dtypes)) + ["float64"] * len(keys)


def _rows_of(records: list[Record], names: list[Any]) -> list[list[Any]]:
    return [[*map(record.get, names)] for record in records]
