"""Fitted members that predict together: our trees as one packed forest, or any estimators."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.sklearn_private import num_samples
from hornbeam._base.slicing import take_columns
from hornbeam._data.input import Blocks
from hornbeam._data.targets import Floats
from hornbeam._ensembles.spreading import spread
from hornbeam._trees.base import threads_to_walk

# What a member contributes for each class or output: a vote for one class, its probabilities or
# quantities, or its `confidence`.
Output = Literal["vote", "value", "confidence"]

# Probabilities are clipped to this before their logarithm, which a pure leaf would make infinite.
MIN_PROBABILITY = 1e-6
LOG_RANGE = -math.log(MIN_PROBABILITY)


def confidence(probabilities: Floats) -> Floats:
    """The clipped logarithm, moved to run from 0 to 1: a class that a leaf lacks still adds 0."""
    logarithms: Floats = np.log(np.maximum(probabilities, MIN_PROBABILITY))
    return np.clip(1 + logarithms / LOG_RANGE, 0, 1)


def with_confidences(forest: _core.Forest) -> _core.Forest:
    """The same binary trees, whose leaves hold the confidences of their class shares."""
    arrays = forest.to_arrays(1)
    if "mixed_shares" in arrays:
        arrays["mixed_shares"] = confidence(arrays["mixed_shares"])
    return _core.Forest.from_arrays(forest.task, arrays, 1)


class TreeCommittee:
    def __init__(self, forest: _core.Forest, n_jobs: int | None) -> None:
        self.forest, self.n_jobs = forest, n_jobs

    def __len__(self) -> int:
        return len(self.forest)

    def total(self, blocks: Blocks, output: Output, weights: Floats | None = None) -> Floats:
        """The members' weighted sum, rows by classes or outputs."""
        if output == "confidence":
            assert weights is not None
            parts = zip(weights, self.each(blocks, output), strict=True)
            return np.asarray(sum(weight * own for weight, own in parts))
        threads = threads_to_walk(blocks, self.forest, self.n_jobs)
        return self.forest.tally(blocks, output == "vote", threads, weights)

    def each(self, blocks: Blocks, output: Output) -> Iterator[Floats]:
        for index in range(len(self)):
            member = TreeCommittee(self.forest.tree(index), self.n_jobs)
            own = member.total(blocks, "vote" if output == "vote" else "value")
            yield confidence(own) if output == "confidence" else own

    def quantities(self, blocks: Blocks) -> Floats:
        """Rows by members."""
        return self.forest.means(blocks, threads_to_walk(blocks, self.forest, self.n_jobs))


class ModelCommittee:
    def __init__(
        self,
        models: Sequence[Any],
        classes: NDArray[Any] | None,
        n_jobs: int | None,
        columns: Sequence[Any] | None = None,
    ) -> None:
        """`classes` are the labels as the models know them, and `columns` those that each reads."""
        self.models, self.classes, self.n_jobs = models, classes, n_jobs
        self.columns = [None] * len(models) if columns is None else columns

    def __len__(self) -> int:
        return len(self.models)

    def total(self, X: Any, output: Output, weights: Floats | None = None) -> Floats:
        factors = np.ones(len(self)) if weights is None else weights
        parts = zip(factors, self._each(X, output, self.n_jobs), strict=True)
        return np.asarray(sum(weight * own for weight, own in parts))

    def each(self, X: Any, output: Output) -> Iterator[Floats]:
        return self._each(X, output, 1)

    def quantities(self, X: Any) -> Floats:
        return np.hstack(list(self._each(X, "value", self.n_jobs)))

    def _each(self, X: Any, output: Output, n_jobs: int | None) -> Iterator[Floats]:
        members = zip(self.models, self.columns, strict=True)
        calls = [(model, X, columns, self.classes, output) for model, columns in members]
        return spread(ask, calls, self.models, n_jobs)


def ask(model: Any, X: Any, columns: Any, classes: NDArray[Any] | None, output: Output) -> Floats:
    """One model's contribution, rows by classes or outputs. Without probabilities, it votes."""
    if columns is not None:
        X = take_columns(X, columns)
    rows = num_samples(X)
    if classes is None:
        return np.asarray(model.predict(X), np.float64).reshape(rows, -1)
    values = np.zeros((rows, len(classes)))
    if output == "vote" or not hasattr(model, "predict_proba"):
        values[np.arange(rows), np.searchsorted(classes, model.predict(X))] = 1
    else:
        values[:, np.searchsorted(classes, model.classes_)] = model.predict_proba(X)
    return confidence(values) if output == "confidence" else values


Committee = TreeCommittee | ModelCommittee
