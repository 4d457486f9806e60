"""Which rows and columns each member of an ensemble learns from."""

import math
import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.estimator import Estimator
from hornbeam._base.sklearn_private import Interval, RealNotInt
from hornbeam._data.targets import Floats

COUNT_OR_FRACTION = [
    Interval(Integral, 1, None, closed="left"),
    Interval(RealNotInt, 0, 1, closed="right"),
]


INT32_MAX = 2**31 - 1

Seeds = NDArray[np.uint32]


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

    def equals(self, other: "Sampling | None") -> bool:
        return other is not None and all(
            np.array_equal(np.asarray(own), np.asarray(its))
            for own, its in zip(self, other, strict=True)
        )


class SamplingEnsemble(Estimator):
    """An ensemble whose members' rows follow from their seeds, so that none need be stored."""

    n_estimators: int
    warm_start: bool
    _seeds: Seeds

    _state_names = Estimator._state_names | {"_seeds", "_sample_shape", "_sample_weights"}

    @property
    def estimators_samples_(self) -> list[NDArray[np.int32]]:
        """The rows that each member drew, with any repeats. They are drawn anew on each use."""
        self._require_fitted()
        sampling = self._known_sampling()
        if sampling.draws == 0:
            return [np.arange(sampling.rows, dtype=np.int32) for _ in self._seeds]
        return list(sampling.sampler().draw(self._seeds))

    def _sampling(self) -> Sampling | None:
        """None if the members were not all drawn in one way."""
        if (shape := vars(self).get("_sample_shape")) is None:
            return None
        rows, draws, replace = shape
        return Sampling(rows, vars(self).get("_sample_weights"), draws, replace)

    def _known_sampling(self) -> Sampling:
        if (sampling := self._sampling()) is None:
            raise ValueError(
                "It is unknown which rows the members drew. That needs the same rows, weights and "
                "max_samples, in the same order, in every fit of a warm_start, no assignment to "
                "estimators_, and no Dask collection as X."
            )
        return sampling

    def _plan_members(
        self,
        old: "SamplingEnsemble",
        sampling: Sampling,
        has_same_rows: Callable[[], bool] = lambda: True,
    ) -> int:
        """Store the seeds and the sampling. Return how many of `old`'s members are kept.

        `has_same_rows` says whether the data is what `old` was fitted on, in the same order.
        """
        self._seeds = _core.tree_seeds(self._seed(), self.n_estimators)
        kept = len(old._seeds) if self._resumes(old) else 0
        if self.n_estimators < kept:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={kept} when warm_start==True."
            )
        if kept:
            _require_same_problem(old, self)
            self._seeds[:kept] = old._seeds
        if kept == self.n_estimators:
            warnings.warn(
                "Warm-start fitting without increasing n_estimators does not fit new trees.",
                stacklevel=4,
            )
        if not kept or (old._drew_by(sampling) and (not sampling.draws or has_same_rows())):
            self._sample_shape = [sampling.rows, sampling.draws, bool(sampling.replace)]
            if sampling.draws and sampling.weights is not None:
                self._sample_weights = sampling.weights.copy()
        return kept

    def _resumes(self, old: "SamplingEnsemble") -> bool:
        return self.warm_start and old.__sklearn_is_fitted__()

    def _drew_by(self, sampling: Sampling) -> bool:
        return (sampling if sampling.draws else sampling._replace(weights=None)).equals(
            self._sampling()
        )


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
            f"max_samples={max_samples} of a total weight of {total:g} gives a low number "
            f"({int(draws)}) of bootstrap samples. Pass an integer to set the number itself.",
            stacklevel=4,
        )
    return int(draws)


def draw_columns(seeds: Seeds, count: int, columns: int, replace: bool = False) -> Any:
    """Return `count` columns for each seed, in rising order."""
    if count > columns and not replace:
        raise ValueError(
            f"max_features must be <= n_features: {count} of {columns} were asked for."
        )
    if count == columns and not replace:
        return np.broadcast_to(np.arange(columns, dtype=np.int32), (len(seeds), columns))
    # The rows' draws use the seeds as they are.
    return np.sort(_core.Sampler(columns, None, count, replace).draw(~seeds), axis=1)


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
