"""Fitting members of any kind to one table, as a TreeFitter fits hornbeam's trees."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from hornbeam import _core
from hornbeam._base.progress import Progress
from hornbeam._base.sampling import ColumnSampling, Fold, Sampling, Seeds
from hornbeam._base.slicing import take_columns, take_rows
from hornbeam._data.targets import Floats
from hornbeam._ensembles.model_ensemble import ModelEnsemble, predict_member
from hornbeam._ensembles.one_class import OneClass
from hornbeam._ensembles.parallel_map import parallel_map
from hornbeam._ensembles.routing import MemberParams, params_of_member
from hornbeam._trees.fitter import Convert


def best_class(probabilities: Floats) -> NDArray[Any]:
    """The `convert` of members that vote."""
    return _core.best_columns(probabilities).astype(np.int32)


class ModelFitter:
    unit = "member"

    def __init__(
        self,
        templates: Sequence[Any],
        X: Any,
        y: NDArray[Any],
        labels: NDArray[Any] | None,
        columns: ColumnSampling | None,
        n_jobs: int | None,
        params: MemberParams = (),
    ) -> None:
        """`y` has regression targets, or indices into `labels`, which the members are given."""
        self.templates, self.data, self.y = templates, X, y
        self._labels, self._columns, self._n_jobs = labels, columns, n_jobs
        self._params = params
        self._member_y = y if labels is None else labels[y]
        self.takes_weights = all(has_fit_parameter(model, "sample_weight") for model in templates)

    def fit_many(
        self, sampling: Sampling, seeds: Seeds, progress: Progress = None, kept: int = 0
    ) -> list[Any]:
        """The templates take turns, which go on from those of the `kept` members."""
        columns = self._columns and self._columns.draw(seeds)
        calls = [
            (
                self.templates[(kept + index) % len(self.templates)],
                *(self.data, self._member_y, sampling, seed),
                None if columns is None else columns[index],
                params_of_member(self._params, kept + index),
            )
            for index, seed in enumerate(seeds.tolist())
        ]
        members = []
        for member in parallel_map(_fit, calls, self.templates, self._n_jobs):
            members.append(member)
            if progress:
                progress(len(members))
        return members

    def fit_one(self, sampling: Sampling, seed: int, convert: Convert) -> tuple[Any, NDArray[Any]]:
        member = _fit(self.templates[0], self.data, self._member_y, sampling, seed, None, {}, False)
        values = predict_member(member, self.data, None, self._labels, convert is best_class, {})
        return member, convert(values)

    def fit_fold(self, fold: Fold, votes: bool) -> Floats:
        members = self.fit_many(fold.sampling, fold.seeds)
        columns = self._columns and self._columns.draw(fold.seeds)
        ensemble = self.ensemble(members, columns=columns, votes=votes)
        return ensemble.scores(take_rows(self.data, fold.rows))

    def ensemble(self, members: Sequence[Any], **combination: Any) -> ModelEnsemble:
        return ModelEnsemble(members, self._labels, n_jobs=self._n_jobs, **combination)

    def members_of(self, estimator: Any) -> list[Any]:
        return list(estimator._models)

    def store(self, estimator: Any, members: Sequence[Any]) -> None:
        estimator._models = tuple(members)


def _fit(
    template: Any,
    X: Any,
    y: Any,
    sampling: Sampling,
    seed: int,
    columns: Any,
    params: dict[str, Any],
    keeps_rows: bool = True,
) -> Any:
    """Fit a clone. With `keeps_rows`, one that takes weights sees all rows, weighed by draws."""
    member = clone(template)
    names = [name for name in member.get_params() if name.endswith("random_state")]
    seeds = _core.tree_seeds(seed, len(names)) >> 1  # some estimators refuse the top bit
    member.set_params(**dict(zip(sorted(names), seeds.tolist(), strict=True)))
    weights: Any = sampling.weights
    if sampling.draws:
        drawn = sampling.sampler().draw(np.array([seed], np.uint32))[0]
        weights = np.bincount(drawn, minlength=sampling.rows)
    counted = np.flatnonzero(weights)
    if keeps_rows and has_fit_parameter(member, "sample_weight"):
        rows = np.arange(sampling.rows)
    elif sampling.draws:
        rows, weights = drawn, None
    else:
        rows, weights = counted, None if (weights[counted] == 1).all() else weights[counted]
    first_label, is_one_class = y[counted[:1]], (y[counted] == y[counted[0]]).all()
    sparse_format = X.format if issparse(X) else None
    if not np.array_equal(rows, np.arange(sampling.rows)):
        X, y = take_rows(X, rows), y[rows]
        params = {
            name: take_rows(value, rows) if _is_by_row(value, sampling.rows) else value
            for name, value in params.items()
        }
    options = {} if weights is None else {"sample_weight": weights}
    part = X if columns is None else take_columns(X, columns)
    try:
        member.fit(part.asformat(sparse_format) if sparse_format else part, y, **params | options)
    except ValueError as error:
        if not (is_one_class and "class" in str(error) and is_classifier(member)):
            raise
        return OneClass().fit(X, first_label)
    return member


def _is_by_row(value: Any, rows: int) -> bool:
    shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
    return shape[:1] == (rows,)
