"""Fitted members of any kind that predict together, as a TreeEnsemble's trees do."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.sampling import Sampling, Seeds
from hornbeam._base.sklearn_private import num_samples
from hornbeam._base.slicing import take_columns, take_rows
from hornbeam._data.targets import Floats
from hornbeam._ensembles.parallel_map import parallel_map
from hornbeam._ensembles.routing import MemberParams, params_of_member
from hornbeam._trees.ensemble import Combination, weighted_medians


class ModelEnsemble(NamedTuple):
    models: Sequence[Any]
    labels: NDArray[Any] | None  # the classes, as the models know them
    columns: Any = None  # by model, those that it reads
    weights: Floats | None = None
    combine: Combination = "sum"
    votes: bool = False
    n_jobs: int | None = None
    params: MemberParams = ()

    def scores(self, X: Any) -> Floats:
        if self.combine == "median":
            return weighted_medians(self.member_values(X), self.weights, self.n_jobs)
        weights = np.ones(len(self.models)) if self.weights is None else self.weights
        total = sum(weight * values for weight, values in zip(weights, self.each(X), strict=True))
        return np.asarray(total / len(self.models) if self.combine == "mean" else total)

    def classes(self, X: Any, class_counts: Sequence[int]) -> NDArray[Any]:
        return _core.best_columns(self.scores(X))

    def member_values(self, X: Any) -> Floats:
        return np.hstack(list(self.each(X)))

    def each(self, X: Any) -> Iterator[Floats]:
        calls = [self._call(index, X) for index in range(len(self.models))]
        return parallel_map(predict_member, calls, self.models, self.n_jobs)

    def out_of_bag_sums(
        self, X: Any, sampling: Sampling, seeds: Seeds
    ) -> tuple[Floats, NDArray[np.int64]]:
        width = predict_member(*self._call(0, take_rows(X, np.arange(1)))).shape[1]
        sums, voters = np.zeros((sampling.rows, width)), np.zeros(sampling.rows, np.int64)
        for index, drawn in enumerate(sampling.sampler().draw(seeds)):
            if len(rows := np.flatnonzero(np.bincount(drawn, minlength=sampling.rows) == 0)):
                sums[rows] += predict_member(*self._call(index, take_rows(X, rows)))
                voters[rows] += 1
        return sums, voters

    def _call(self, index: int, X: Any) -> tuple[Any, ...]:
        columns = None if self.columns is None else self.columns[index]
        params = params_of_member(self.params, index)
        return self.models[index], X, columns, self.labels, self.votes, params


def predict_member(
    model: Any,
    X: Any,
    columns: Any,
    labels: NDArray[Any] | None,
    votes: bool,
    params: dict[str, Any],
) -> Floats:
    """One model's values, rows by classes or outputs. Without probabilities, it votes."""
    if columns is not None:
        X = take_columns(X, columns)
    rows = num_samples(X)
    if labels is None:
        return np.asarray(model.predict(X, **params), np.float64).reshape(rows, -1)
    values = np.zeros((rows, len(labels)))
    if votes or not hasattr(model, "predict_proba"):
        values[np.arange(rows), np.searchsorted(labels, model.predict(X, **params))] = 1
    else:
        values[:, np.searchsorted(labels, model.classes_)] = model.predict_proba(X, **params)
    return values
