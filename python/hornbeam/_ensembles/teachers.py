"""Fitting members to one table: our trees on columns ranked once, or any estimators."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from hornbeam import _core
from hornbeam._ensembles.committees import ModelCommittee, Output, TreeCommittee, ask, confidence
from hornbeam._ensembles.spreading import spread
from hornbeam._input import Blocks, take_columns, take_rows
from hornbeam._sampling import Sampling, Seeds
from hornbeam._targets import Floats
from hornbeam._threads import thread_count
from hornbeam._trees.decision_tree import DecisionTreeClassifier
from hornbeam._trees.single import SingleTree

Progress = Callable[[int], object] | None


class TreeTeacher:
    takes_weights = True

    def __init__(self, tree: SingleTree, blocks: Blocks, y: NDArray[Any], columns: int) -> None:
        """`tree` knows the table's columns and classes. Each member may use `columns` of them."""
        self._tree, self._blocks = tree, blocks
        self._threads = thread_count(tree.n_jobs)
        settings = tree._settings(len(y), columns)
        if (by_row := tree._weigh(y, None)) is not None:
            by_class = np.zeros(tree.n_classes_)
            by_class[y] = by_row
            settings.class_weights = by_class.tolist()
        self._grower = tree._grower(blocks, y, settings)

    def teach(self, sampling: Sampling, seed: int, output: Output) -> tuple[Any, NDArray[Any]]:
        """Fit one member. Return it with its output for each row, a vote being a class index."""
        if sampling.draws == 0:
            sampling = sampling._replace(weights=self._tree._scale_weights(sampling.weights))
        member, leaves = self._grower.grow_one(sampling.sampler(), seed, self._threads)
        if member.task.multiway:  # a row with gaps reaches several leaves
            return member, _finished(member.tally(self._blocks, False, self._threads), output)
        return member, _finished(_core.Nodes(member).values(), output).take(leaves, axis=0)

    def teach_all(
        self, sampling: Sampling, seeds: Seeds, columns: Any, progress: Progress
    ) -> list[Any]:
        subsets = None if columns is None else np.ravel(columns)
        return [self._grower.grow(sampling.sampler(), seeds, subsets, self._threads, progress)]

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
        self.templates, self._X, self._classes, self._n_jobs = templates, X, classes, n_jobs
        self._y = y if classes is None else classes[y]
        self.takes_weights = all(has_fit_parameter(own, "sample_weight") for own in templates)

    def teach(self, sampling: Sampling, seed: int, output: Output) -> tuple[Any, NDArray[Any]]:
        member = _fit(self.templates[0], self._X, self._y, sampling, seed, None, self._classes)
        values = ask(member, self._X, None, self._classes, output)
        return member, values.argmax(axis=1) if output == "vote" else values

    def teach_all(
        self, sampling: Sampling, seeds: Seeds, columns: Any, progress: Progress
    ) -> list[Any]:
        """The templates take turns."""
        calls = [
            (
                self.templates[index % len(self.templates)],
                self._X,
                self._y,
                sampling,
                seed,
                None if columns is None else columns[index],
                self._classes,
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
        return np.asarray(values.argmax(axis=1).astype(np.int32))
    return confidence(values) if output == "confidence" else values


def _fit(
    template: Any, X: Any, y: Any, sampling: Sampling, seed: int, columns: Any, classes: Any
) -> Any:
    """Fit a clone on the rows that count. Repeats are weights, where the model takes those."""
    member = clone(template)
    names = [name for name in member.get_params() if name.endswith("random_state")]
    seeds = _core.tree_seeds(seed, len(names)) >> 1  # some estimators refuse the top bit
    member.set_params(**dict(zip(sorted(names), seeds.tolist(), strict=True)))
    weights: Any = sampling.weights
    if sampling.draws:
        drawn = sampling.sampler().draw(np.array([seed], np.uint32))[0]
        weights = np.bincount(drawn, minlength=sampling.rows)
    rows = np.arange(sampling.rows) if weights is None else np.flatnonzero(weights)
    if classes is not None and (y[rows] == y[rows[0]]).all():
        member = DecisionTreeClassifier()  # many classifiers refuse a single class
    options = {}
    if weights is not None and (weights[rows] != 1).any():
        if has_fit_parameter(member, "sample_weight"):
            options["sample_weight"] = weights[rows]
        else:
            rows = np.repeat(rows, weights[rows])
    if not np.array_equal(rows, np.arange(sampling.rows)):
        X, y = take_rows(X, rows), y[rows]
    member.fit(X if columns is None else take_columns(X, columns), y, **options)
    return member
