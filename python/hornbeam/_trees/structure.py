"""A tree's nodes as scikit-learn's parallel arrays."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._data.columns import Category
from hornbeam._data.schema import NO_SCHEMA, Schema
from hornbeam._data.targets import Floats
from hornbeam._persistence.state import Arrays, State, from_state, to_state
from hornbeam._trees.base import path_matrix
from hornbeam._trees.ensemble import TreeEnsemble
from hornbeam._trees.magnitudes import weighted_mean


class TreeStructure:
    """The `tree_` of a tree: read-only arrays with an entry per node, in preorder.

    At a numeric split, a row goes to `children_left` if its `feature` is at most `threshold`, or if
    that value is missing and `missing_go_to_left` is set. At a categorical one the threshold is
    NaN, and `levels` says what leads to each child. A leaf has children -1, and feature and
    threshold -2. In a multiway tree, `children_left` and `children_right` are the first and last
    `children`.
    """

    children_left: NDArray[np.int64]
    children_right: NDArray[np.int64]
    parent: NDArray[np.int64]
    depth: NDArray[np.int64]
    feature: NDArray[np.int64]
    threshold: Floats
    missing_go_to_left: NDArray[np.uint8]
    impurity: Floats
    n_node_samples: NDArray[np.int64]
    weighted_n_node_samples: Floats

    def __init__(
        self, tree: _core.Forest, schema: Schema = NO_SCHEMA, n_classes: list[int] | None = None
    ) -> None:
        self._tree, self._schema, self._nodes = tree, schema, _core.Nodes(tree)
        for name, array in self._nodes.arrays().items():
            setattr(self, name, _read_only(array))
        self.node_count = self.capacity = len(self.feature)
        self.n_leaves = int((self.feature < 0).sum())
        self.max_depth = int(self.depth.max())
        self.n_features = self.n_features_in_ = tree.task.columns
        self.n_outputs = tree.task.outputs
        self.n_classes = np.array(n_classes or [max(tree.task.classes, 1)] * self.n_outputs)
        self.max_n_classes = int(self.n_classes.max())

    def __reduce__(self) -> tuple[Any, ...]:
        parts = {"tree": self._tree, "schema": self._schema, "n_classes": self.n_classes.tolist()}
        return _restore, tuple(to_state(parts, 1))

    @cached_property
    def value(self) -> Floats:
        """Each node's probabilities or means, shaped (node_count, n_outputs, max_n_classes)."""
        return _read_only(self._padded(self._nodes.values()))

    @cached_property
    def split_kind(self) -> NDArray[np.int8]:
        """-1 at a leaf, 0 at a threshold, and 1 at a split into sets of categories."""
        kinds = np.where(self.feature < 0, -1, np.isnan(self.threshold))
        return _read_only(kinds.astype(np.int8))

    def children(self, node: int) -> list[int]:
        """Return a node's children, from left to right."""
        return self._nodes.children(node)

    def levels(self, node: int) -> list[Category | None] | None:
        """Return the categories that lead from a categorical split to its child `node`.

        None is for the child that takes all other categories, and for a child of a numeric split.
        """
        parent = int(self.parent[node])
        numbers = self._nodes.categories(parent) if parent >= 0 else []
        if not numbers:
            return None
        known = self._schema[self.feature[parent]].categories
        if self._tree.task.multiway:
            place = self._branch[node]
            return [known[number] for number in numbers[place : place + 1]] or None
        takes_the_rest = (node == parent + 1) == self.missing_go_to_left[parent]
        return None if takes_the_rest else [known[number] for number in numbers]

    def compute_node_depths(self) -> NDArray[np.int64]:
        """Return each node's depth, counting the root's as 1."""
        return self.depth + 1

    def apply(self, X: Any) -> NDArray[np.int64]:
        """Return the leaf that each row reaches."""
        return TreeEnsemble(self._tree, n_jobs=1).leaves(self._schema.read(self, X))[:, 0]

    def decision_path(self, X: Any) -> Any:
        """Return a sparse matrix of rows by nodes, with a 1 for each node that a row visits."""
        return path_matrix(self._nodes, self.apply(X))

    def predict(self, X: Any) -> Floats:
        """Return the `value` of the leaf that each row reaches."""
        values = self._padded(TreeEnsemble(self._tree, n_jobs=1).scores(self._schema.read(self, X)))
        return values[:, 0] if self.n_outputs == 1 else values

    def compute_feature_importances(self, normalize: bool = True) -> Floats:
        """Return each feature's decrease in weighted impurity, as a fraction if `normalize`."""
        fractions: Floats = self._tree.importances(1)[0]
        if normalize:
            return fractions
        leaves = self.children_left < 0
        remaining = weighted_mean(self.impurity[leaves], self.weighted_n_node_samples[leaves])
        return fractions * float(self.impurity[0] - remaining)

    @cached_property
    def _branch(self) -> NDArray[np.int64]:
        """Each node's place among its parent's children."""
        order = np.argsort(self.parent, kind="stable")
        places = np.empty(self.node_count, np.int64)
        parents = self.parent[order]
        places[order] = np.arange(self.node_count) - np.searchsorted(parents, parents)
        return places

    def _padded(self, values: Floats) -> Floats:
        padded = np.zeros((len(values), self.n_outputs, self.max_n_classes))
        padded[:, np.arange(self.max_n_classes) < self.n_classes[:, np.newaxis]] = values
        return padded


def _restore(json: str, arrays: Arrays) -> TreeStructure:
    return TreeStructure(**from_state(State(json, arrays), 1))


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    # These are copies: writing to one would look like editing the model, and do nothing.
    array.flags.writeable = False
    return array
