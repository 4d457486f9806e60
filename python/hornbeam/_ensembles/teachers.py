"""Fitting members to one table: our trees on columns ranked once, or any estimators."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import has_fit_parameter

from hornbeam import _core
from hornbeam._base.progress import Progress
from hornbeam._base.sampling import Sampling, Seeds
from hornbeam._base.slicing import take_columns, take_rows
from hornbeam._base.threads import thread_count
from hornbeam._data.input import Blocks
from hornbeam._data.targets import Floats
from hornbeam._ensembles.committees import ModelCommittee, Output, TreeCommittee, ask, confidence
from hornbeam._ensembles.one_class import OneClass
from hornbeam._ensembles.spreading import spread
from hornbeam._trees.single import SingleTree


class TreeTeacher:
    takes_weights = True

    def __init__(self, tree: SingleTree, blocks: Blocks, y: NDArray[Any], columns: int) -> None:
        """`tree` knows the table's columns and classes. Each member may use `columns` of them."""
        self._tree, self.data = tree, blocks
        self._threads = thread_count(tree.n_jobs)
        settings = tree._settings(len(y), columns)
        if (by_row := tree._weigh(y, None)) is not None:
            by_class = np.zeros(tree.n_classes_)
            by_class[y] = by_row
            settings.class_weights = by_class.tolist()
        self.grower = tree._grower(blocks, y, settings)

    def teach(self, sampling: Sampling, seed: int, output: Output) -> tuple[Any, NDArray[Any]]:
        """Fit one member. Return it with its output for each row, a vote being a class index."""
        if sampling.draws == 0:
            sampling = sampling._replace(weights=self._tree._scale_weights(sampling.weights))
        member, leaves = self.grower.grow_one(sampling.sampler(), seed, self._threads)
        if member.task.multiway:  # a row with gaps reaches several leaves
            return member, _finished(member.tally(self.data, False, self._threads), output)
        return member, _finished(_core.Nodes(member).values(), output).take(leaves, axis=0)

    def teach_all(
        self, sampling: Sampling, seeds: Seeds, columns: Any, progress: Progress
    ) -> list[Any]:
        subsets = None if columns is None else np.ravel(columns)
        return [self.grower.grow(sampling.sampler(), seeds, subsets, self._threads, progress)]

    def committee(self, members: Sequence[Any]) -> TreeCommittee:
        return TreeCommittee(_core.Forest.join(members), self._tree.n_jobs)


class ModelTeacher:
    def __init__(
        self,
        templates: Sequence[Any],
        X: Any,
        y: NDArray[Any],
        classes: NDArray[Any] | None,
        n_jobs: int | None,
    ) -> None:
        """`y` has quantities, or indices into `classes`, the labels that the members are given."""
        self.templates, self.data, self._classes, self._n_jobs = templates, X, classes, n_jobs
        self._y = y if classes is None else classes[y]
        self.takes_weights = all(has_fit_parameter(own, "sample_weight") for own in templates)

    def teach(self, sampling: Sampling, seed: int, output: Output) -> tuple[Any, NDArray[Any]]:
        member = _fit(self.templates[0], self.data, self._y, sampling, seed, None, keeps_rows=False)
        values = ask(member, self.data, None, self._classes, output)
        return member, _core.best_columns(values) if output == "vote" else values

    def teach_all(
        self, sampling: Sampling, seeds: Seeds, columns: Any, progress: Progress
    ) -> list[Any]:
        """The templates take turns."""
        calls = [
            (
                self.templates[index % len(self.templates)],
                self.data,
                self._y,
                sampling,
                seed,
                None if columns is None else columns[index],
            )
            for index, seed in enumerate(seeds.tolist())
        ]
        members = []
        for member in spread(_fit, calls, self.templates, self._n_jobs):
            members.append(member)
            if progress:
                progress(len(members))
        return members

    def committee(self, members: Sequence[Any]) -> ModelCommittee:
        return ModelCommittee(members, self._classes, self._n_jobs)


Teacher = TreeTeacher | ModelTeacher


def _finished(values: Floats, output: Output) -> NDArray[Any]:
    if output == "vote":
        return np.asarray(_core.best_columns(values).astype(np.int32))
    return confidence(values) if output == "confidence" else values


def _fit(
    template: Any,
    X: Any,
    y: Any,
    sampling: Sampling,
    seed: int,
    columns: Any,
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
    if not np.array_equal(rows, np.arange(sampling.rows)):
        X, y = take_rows(X, rows), y[rows]
    options = {} if weights is None else {"sample_weight": weights}
    try:
        member.fit(X if columns is None else take_columns(X, columns), y, **options)
    except ValueError as error:
        if not (is_one_class and "class" in str(error) and is_classifier(member)):
            raise
        return OneClass().fit(X, first_label)
    return member
