"""Which rows and columns each member of an ensemble learns from.

They follow from the members' seeds, so none need be stored.
"""

import math
import warnings
import zlib
from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.sklearn_private import Interval, RealNotInt
from hornbeam._data.targets import Floats

COUNT_OR_FRACTION = [
    Interval(Integral, 1, None, closed="left"),
    Interval(RealNotInt, 0, 1, closed="right"),
]


INT32_MAX = 2**31 - 1

Seeds = NDArray[np.uint32]

# The fitted attributes that `plan_members` sets.
SAMPLING_STATE = frozenset({"_seeds", "_sample_shape", "_sample_weights"})


class Sampling(NamedTuple):
    rows: int
    weights: Floats | None
    draws: int  # 0 if every member sees all rows, with their weights
    replace: bool = True

    def sampler(self) -> _core.Sampler:
        return _core.Sampler(*self)

    def is_uneven(self) -> bool:
        """Whether the rows that can be drawn differ in their odds."""
        return self.weights is not None and bool(np.ptp(self.weights[self.weights > 0]) > 0)


class ColumnSampling(NamedTuple):
    columns: int
    draws: int
    replace: bool = False

    def draw(self, seeds: Seeds) -> NDArray[np.int32] | None:
        """Return `draws` columns for each seed, in rising order, or None if that is all."""
        if self.draws > self.columns and not self.replace:
            raise ValueError(
                f"max_features must be <= n_features: {self.draws} of {self.columns} were "
                "asked for."
            )
        if self.draws == self.columns and not self.replace:
            return None
        # The rows' draws use the seeds as they are.
        return np.sort(
            _core.Sampler(self.columns, None, self.draws, self.replace).draw(~seeds), axis=1
        )


class Fold(NamedTuple):
    """Held-out rows, and how to fit the members that predict them."""

    rows: NDArray[np.intp]
    sampling: Sampling
    seeds: Seeds


def resumes(model: Any) -> bool:
    return bool(model.warm_start and model.__sklearn_is_fitted__())


def plan_members(
    staged: Any, old: Any, sampling: Sampling, has_same_rows: Callable[[], bool] = lambda: True
) -> int:
    """Store the seeds and the sampling in `staged`. Return how many of `old`'s members are kept.

    `has_same_rows` says whether the data is what `old` was fitted on, in the same order.
    """
    count = staged.n_estimators
    staged._seeds = _core.tree_seeds(staged._seed(), count)
    kept = len(old._seeds) if resumes(old) else 0
    if count < kept:
        raise ValueError(
            f"n_estimators={count} must be larger or equal to len(estimators_)={kept} when "
            "warm_start==True."
        )
    if kept:
        _require_same_problem(old, staged)
        staged._seeds[:kept] = old._seeds
    if kept == count:
        warn_of_no_new_members(stacklevel=5)
    if not kept or (_drew_by(old, sampling) and (not sampling.draws or has_same_rows())):
        staged._sample_shape = [sampling.rows, sampling.draws, bool(sampling.replace)]
        if sampling.draws and sampling.weights is not None:
            staged._sample_weights = sampling.weights.copy()
    return kept


def warn_of_no_new_members(stacklevel: int = 4) -> None:
    message = "Warm-start fitting without increasing n_estimators does not fit new trees."
    warnings.warn(message, stacklevel=stacklevel)


def known_sampling(model: Any) -> Sampling:
    if "_sample_shape" not in vars(model):
        raise ValueError(
            "It is unknown which rows the members drew. That needs the same rows, weights and "
            "max_samples, in the same order, in every fit of a warm_start, no assignment to "
            "estimators_, and no Dask collection as X."
        )
    rows, draws, replace = model._sample_shape
    return Sampling(rows, vars(model).get("_sample_weights"), draws, replace)


def rows_of_members(model: Any) -> list[NDArray[np.int32]]:
    model._require_fitted()
    sampling = known_sampling(model)
    if sampling.draws == 0:
        return [np.arange(sampling.rows, dtype=np.int32) for _ in model._seeds]
    return list(sampling.sampler().draw(model._seeds))


def columns_of_members(model: Any, columns: NDArray[np.int32] | None) -> list[NDArray[np.int32]]:
    """From what `ColumnSampling.draw` returned."""
    every = np.arange(model.n_features_in_, dtype=np.int32)
    return list(
        np.broadcast_to(every, (len(model._seeds), len(every))) if columns is None else columns
    )


def _drew_by(model: Any, sampling: Sampling) -> bool:
    if (stored := vars(model).get("_sampling_checksum")) is not None:  # a forest of format 1
        checksum = zlib.crc32(np.array([sampling.rows, sampling.draws], "<i8").tobytes())
        if sampling.weights is not None:
            checksum = zlib.crc32(sampling.weights.data, checksum)
        return bool(checksum == stored)
    if "_sample_shape" not in vars(model):
        return False
    fields: Any = sampling if sampling.draws else sampling._replace(weights=None)
    known: Any = known_sampling(model)
    return all(map(np.array_equal, fields, known))


def count_draws(max_samples: float | None, rows: int, weights: Floats | None) -> int:
    """Resolve `max_samples`: a count, or a fraction of the total weight."""
    if max_samples is None:
        return rows
    total = rows if weights is None else float(weights.sum())
    is_count = isinstance(max_samples, Integral)
    draws = max_samples if is_count else max(1, max_samples * total)
    if draws > INT32_MAX:
        raise ValueError(
            f"max_samples={max_samples} asks for {draws:.3g} draws per member, over the limit of "
            f"{INT32_MAX:,}. A float is a fraction of the total sample weight."
        )
    if not is_count and int(draws) < max(10, rows ** (1 / 3)):
        warnings.warn(
            f"Using the fractional value max_samples={max_samples} when the total sum of sample "
            f"weights is {total:g} results in a low number ({int(draws)}) of bootstrap samples. We "
            "recommend passing `max_samples` as an integer.",
            stacklevel=4,
        )
    return int(draws)


def _require_same_problem(old: Any, new: Any) -> None:
    for name in ("n_features_in_", "feature_names_in_", "_column_keys", "n_outputs_", "classes_"):
        before, now = vars(old).get(name), vars(new).get(name)
        if before is None or now is None:
            continue
        pairs = zip(before, now, strict=True) if isinstance(now, list) else [(before, now)]
        if not all(np.array_equal(*pair) for pair in pairs):
            raise ValueError(f"warm_start needs the same {name}: it was {before}, now {now}.")


def count_features(wanted: float | str | None, columns: int) -> int:
    """Resolve a count, a fraction or a rule. A count may be more than there are."""
    if wanted is None:
        return columns
    if isinstance(wanted, str):
        return max(1, int((math.sqrt if wanted == "sqrt" else math.log2)(columns)))
    return int(wanted) if isinstance(wanted, Integral) else max(1, int(wanted * columns))
