"""The one tree ensemble: trees, and how they combine. Every tree model predicts through it."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.sampling import Sampling, Seeds
from hornbeam._base.threads import thread_count
from hornbeam._data.input import Blocks
from hornbeam._data.targets import Floats
from hornbeam._trees.link import Link
from hornbeam._trees.magnitudes import weighted_mean

Combination = Literal["sum", "mean", "median"]


class TreeEnsemble(NamedTuple):
    """An estimator describes its stored trees with one of these on each call, which is cheap.

    A row's *scores* start from `base`, and each tree in turn adds its weight times the values in
    the row's leaf. The prediction is link(scale * scores).
    """

    # The core reads the first six fields by position.
    forest: _core.Forest
    weights: Floats | None = None  # by tree
    base: Floats | None = None  # with K entries, tree i of one output adds to score i % K
    combine: Combination = "sum"  # a mean divides by the number of trees; a median is weighted
    votes: bool = False  # whether a leaf's values are a 1 for its heaviest class
    allows_infinity: bool = False  # in X
    n_jobs: int | None = None
    link: str = "identity"  # the name of a `Link`
    scale: float = 1

    def scores(self, blocks: Blocks) -> Floats:
        """Rows by classes or outputs."""
        if self.combine == "median":
            return weighted_medians(self.member_values(blocks), self.weights, self.n_jobs)
        return _core.ensemble_scores(self, blocks)

    def predict(self, blocks: Blocks) -> Floats:
        return Link(self.link, self.scale).predict(self.scores(blocks))

    def classes(self, blocks: Blocks, class_counts: Sequence[int]) -> NDArray[Any]:
        """The place of each row's highest score, with a column for each output if several."""
        if self.link == "logistic":
            return Link(self.link, self.scale).classes(self.scores(blocks))
        return _core.ensemble_classes(self, blocks, class_counts)

    def leaves(self, blocks: Blocks) -> NDArray[np.int64]:
        """Rows by trees."""
        return _core.ensemble_leaves(self, blocks)

    def member_values(self, blocks: Blocks) -> Floats:
        """Rows by trees, which must be regression trees of one output."""
        return _core.ensemble_leaf_values(self, blocks)

    def member(self, index: int) -> "TreeEnsemble":
        """One tree alone, without its weight or the base."""
        return self._replace(forest=self.forest.tree(index), weights=None, base=None, combine="sum")

    def each(self, blocks: Blocks) -> Iterator[Floats]:
        """The scores of each `member` in turn."""
        return (self.member(index).scores(blocks) for index in range(len(self.forest)))

    def out_of_bag_sums(
        self, blocks: Blocks, sampling: Sampling, seeds: Seeds
    ) -> tuple[Floats, NDArray[np.int64]]:
        """For each training row, the sum over the trees that did not draw it, and their number."""
        summed, threads = self._replace(combine="sum"), thread_count(self.n_jobs)
        return _core.out_of_bag_scores(summed, blocks, sampling.sampler(), seeds, threads)

    def shap_values(self, blocks: Blocks) -> Floats:
        """Rows by columns by scores."""
        return _core.ensemble_shap_values(self._additive(), blocks, thread_count(self.n_jobs))

    def expected_value(self) -> Floats:
        """The mean scores over each tree's training rows, from which SHAP values start."""
        additive, count = self._additive(), len(self.forest)
        by_tree = []
        for index in range(count):
            nodes = _core.Nodes(self.forest, index)
            arrays = nodes.arrays()
            weights = np.where(arrays["feature"] < 0, arrays["weighted_n_node_samples"], 0)
            by_tree.append(weighted_mean(additive.node_values(nodes, index), weights))
        base = np.zeros_like(by_tree[0]) if self.base is None else self.base
        total = base + np.reshape(by_tree, (-1, len(base))).sum(axis=0)
        return np.asarray(total / count if self.combine == "mean" else total)

    def node_values(self, nodes: _core.Nodes, index: int) -> Floats:
        """What each node of tree `index` would add to the scores, if it were a leaf."""
        values = nodes.values()
        if self.votes:
            values = (values.argmax(axis=1, keepdims=True) == np.arange(values.shape[1])) * 1.0
        return values if self.weights is None else self.weights[index] * values

    def _additive(self) -> "TreeEnsemble":
        """A median is no sum over the trees, so their weighted mean is explained instead."""
        if self.combine != "median" or self.weights is None:
            return self
        return self._replace(combine="sum", weights=self.weights / self.weights.sum())

    def threads(self) -> int:
        """The core calls this, unless a prediction is too small to gain from threads."""
        return thread_count(self.n_jobs)


def weighted_medians(values: Floats, weights: Any, n_jobs: int | None) -> Floats:
    """One column, from rows by members."""
    threads = thread_count(n_jobs) if len(values) > 64 else 1
    return _core.weighted_medians(values.ravel(), weights, threads)[:, np.newaxis]
