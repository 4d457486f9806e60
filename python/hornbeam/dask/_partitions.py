"""Dask collections, partition by partition."""

from itertools import pairwise
from numbers import Real
from typing import Any

import dask.array as da
import numpy as np

import dask
from hornbeam._base.sklearn_private import num_samples


def is_array(X: Any) -> bool:
    return isinstance(X, da.Array)


def by_rows(X: Any) -> Any:
    """The collection with whole rows in each partition."""
    return X.rechunk(dict.fromkeys(range(1, X.ndim), -1)) if is_array(X) else X


def aligned_partitions(X: Any, *others: Any) -> list[tuple[Any, ...]]:
    """Each partition of X, delayed, with the same rows of each of the others, or None."""
    X = by_rows(X)
    parts = _delayed(X)
    columns = [parts]
    for other in others:
        if other is None or isinstance(other, Real):
            columns.append([other] * len(parts))
        elif _is_partitioned_alike(X, other):
            columns.append(_delayed(by_rows(other)))
        else:
            columns.append(_partition_like(X, other))
    return list(zip(*columns, strict=True))


def require_same_rows(X: Any, other: Any) -> None:
    """For one partition of X, and its part of y or of the weights."""
    if other is None or isinstance(other, Real):
        return
    if num_samples(other) != num_samples(X):
        raise ValueError("X, y and sample_weight must be cut into partitions of the same lengths.")
    # Dask sorts and shuffles frames freely, so positions alone would pair the wrong rows.
    if hasattr(X, "iloc") and hasattr(other, "iloc") and not X.index.equals(other.index):
        raise ValueError(
            "X's index differs from that of y or sample_weight, so their rows may not match. Take "
            "them from one Dask frame, or pass arrays to pair the rows by position."
        )


def map_method(model: Any, X: Any, method: str) -> Any:
    X = by_rows(X)
    # One row shows the results' shape and dtype, and brings any error out now.
    first = next(
        filter(num_samples, (dask.delayed(_head)(part).compute() for part in _delayed(X))), None
    )
    if first is None:
        raise ValueError("X has no rows.")
    sample = getattr(model, method)(first)
    if not isinstance(sample, np.ndarray) or sample.ndim > 2:
        raise ValueError(f"{method} must give one array, with a value or a row for each row.")
    shared = dask.delayed(model, traverse=False)
    if not is_array(X):
        return X.map_partitions(
            _apply_to_frame, shared, method, sample[:0], meta=_labelled(sample[:0], first[:0])
        )
    empty = sample[:0]
    columns = {"drop_axis": 1} if sample.ndim == 1 else {"chunks": (X.chunks[0], sample.shape[1:])}
    return X.map_blocks(
        _apply, shared, method, dask.delayed(empty), dtype=sample.dtype, meta=empty, **columns
    )


def _delayed(collection: Any) -> list[Any]:
    # Optimising a frame may merge its partitions, and not as it does those of its columns.
    parts = collection.to_delayed(optimize_graph=is_array(collection))
    return list(parts.ravel() if is_array(collection) else parts)


def _is_partitioned_alike(X: Any, other: Any) -> bool:
    """As far as can be told without computing. The tasks check the lengths."""
    if not dask.is_dask_collection(other) or by_rows(other).npartitions != X.npartitions:
        return False
    are_known = is_array(X) and is_array(other) and not np.isnan([X.shape[0], other.shape[0]]).any()
    return not are_known or bool(X.chunks[0] == other.chunks[0])


def _partition_like(X: Any, other: Any) -> list[Any]:
    lengths = X.chunks[0] if is_array(X) else (np.nan,)
    if np.isnan(lengths).any():
        lengths = dask.compute(*map(dask.delayed(num_samples), _delayed(X)))
    (other,) = dask.compute(other, traverse=False)
    if (shape := np.shape(other))[:1] != (sum(lengths),):
        raise ValueError(f"X has {sum(lengths)} rows, but y or sample_weight has shape {shape}.")
    rows = other.iloc if hasattr(other, "iloc") else np.asarray(other)
    ends = pairwise(np.cumsum([0, *lengths]))
    return [dask.delayed(rows[start:end], traverse=False) for start, end in ends]


def _head(part: Any) -> Any:
    return part[:1]


def _apply(part: Any, model: Any, method: str, empty: Any) -> Any:
    return getattr(model, method)(part) if num_samples(part) else empty


def _apply_to_frame(part: Any, model: Any, method: str, empty: Any) -> Any:
    return _labelled(_apply(part, model, method, empty), part)


def _labelled(values: Any, frame: Any) -> Any:
    import pandas as pd  # which a Dask frame has loaded

    return (pd.Series if values.ndim == 1 else pd.DataFrame)(
        values, frame.index, dtype=values.dtype if values.dtype.kind != "U" else object
    )
