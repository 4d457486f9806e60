"""A tree's nodes as scikit-learn's parallel arrays."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._input import read_for_predict
from hornbeam._state import Arrays, State, from_state, to_state
from hornbeam._targets import Floats


class TreeStructure:
    """The `tree_` of a decision tree: read-only arrays with an entry per node, in preorder.

    A row goes to `children_left` if its `feature` is at most `threshold`, or if that value is
    missing and `missing_go_to_left` is set. A leaf has children -1, and feature and threshold -2.
    """

    children_left: NDArray[np.int64]
    children_right: NDArray[np.int64]
    feature: NDArray[np.int64]
    threshold: Floats
    missing_go_to_left: NDArray[np.uint8]
    impurity: Floats
    n_node_samples: NDArray[np.int64]
    weighted_n_node_samples: Floats
    max_depth: int
    n_outputs = 1

    def __init__(self, tree: _core.Forest) -> None:
        self._tree = tree
        for name, value in tree.first_tree_nodes().items():
            setattr(self, name, _read_only(value) if isinstance(value, np.ndarray) else value)
        self.node_count = self.capacity = len(self.feature)
        self.n_leaves = (self.node_count + 1) // 2
        self.n_features = self.n_features_in_ = tree.columns
        self.max_n_classes = max(tree.classes, 1)
        self.n_classes = np.array([self.max_n_classes])

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, tuple(to_state({"tree": self._tree}, 1))

    @cached_property
    def value(self) -> Floats:
        """Each node's class shares or mean, with shape (node_count, 1, max_n_classes)."""
        return _read_only(self._tree.first_tree_values()[:, np.newaxis, :])

    def apply(self, X: Any) -> NDArray[np.int64]:
        """Return the leaf that each row reaches."""
        return self._tree.leaves(read_for_predict(self, X).blocks, 1)[:, 0]

    def predict(self, X: Any) -> Floats:
        """Return the `value` of the leaf that each row reaches."""
        return self._tree.tally(read_for_predict(self, X).blocks, False, 1)

    def compute_feature_importances(self, normalize: bool = True) -> Floats:
        """Return each feature's decrease in weighted impurity, as a share of all if `normalize`."""
        shares: Floats = self._tree.importances(1)[0]
        if normalize:
            return shares
        leaves = self.children_left < 0
        remaining = np.average(self.impurity[leaves], weights=self.weighted_n_node_samples[leaves])
        return shares * float(self.impurity[0] - remaining)


def _restore(json: str, arrays: Arrays) -> TreeStructure:
    return TreeStructure(from_state(State(json, arrays), 1)["tree"])


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    # These are copies: writing to one would look like editing the model, and do nothing.
    array.flags.writeable = False
    return array
