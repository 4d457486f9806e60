"""What every single tree offers: fitting, its nodes, pruning on held-out rows, and exports."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from hornbeam import _core
from hornbeam._base.progress import progress_bar
from hornbeam._base.sampling import Sampling
from hornbeam._data.alignment import check_row_order
from hornbeam._data.targets import Floats, read_weights
from hornbeam._trees import graphviz, text
from hornbeam._trees.base import TreeModel, describe_columns, impurity_importances, with_columns
from hornbeam._trees.fitter import TreeFitter
from hornbeam._trees.for_tools import asking_tool, members_for
from hornbeam._trees.magnitudes import rescaled
from hornbeam._trees.members import Members
from hornbeam._trees.pruning import node_losses
from hornbeam._trees.structure import TreeStructure
from hornbeam._trees.targets import Training, read_known_targets, read_training, targets_of


class SingleTree(TreeModel):
    n_outputs_: int
    _columns_with_gaps: Sequence[int] = ()  # in the training rows; exports say where those went

    _column_names: Sequence[str] = ()  # of a member, which takes arrays without a warning

    _state_names = TreeModel._state_names | {"_column_names"}
    # As in scikit-learn, a tree's class_weight="balanced" counts rows, not sample weights.
    _balances_weights = False

    # `check_input` is accepted as in scikit-learn, and has no effect. It is not metadata.
    __metadata_request__fit: ClassVar = {"check_input": UNUSED}

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. X may have categorical columns and NaN; rows of weight 0 are ignored."""
        self._refuse_if_member()
        with self._fitting() as staged, progress_bar(self.verbose, 1, "tree"):
            training = staged._read_training(X, y, sample_weight)
            fitter, seed = TreeFitter(staged, training.blocks, training.y), self._seed()
            all_rows = Sampling(len(training.y), staged._scale_weights(training.weights), 0)
            fitter.store(staged, fitter.fit_many(all_rows, np.array([seed], np.uint32)))
            staged._finish(training, fitter.grower, seed)
        return self

    def prune(self, X_val: Any, y_val: Any, sample_weight: Any = None) -> Self:
        """Cut the tree back, in place, to its smallest subtree with the least loss on these rows.

        The loss is the error rate, or the squared error (absolute, under that criterion). Leaves
        keep the values that the training rows gave them.
        """
        self._refuse_if_member()
        check_row_order(X_val, y_val, sample_weight)
        leaves = self.apply(X_val)
        targets = targets_of(self)
        y = targets.numbered(read_known_targets(self, y_val, len(leaves)))
        weights = read_weights(1 if sample_weight is None else sample_weight, len(leaves))
        assert weights is not None
        nodes = _core.Nodes(self._forest)
        losses = node_losses(targets, nodes, leaves, y, rescaled(weights)[0])
        self._forest = nodes.pruned_by_costs(losses)
        self.__dict__["_derived"] = {}
        return self

    def apply(self, X: Any, check_input: bool = True) -> NDArray[np.int64]:
        """Return the index in `tree_` of the leaf that each row reaches."""
        return self._find_leaves(X)[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """Return a sparse matrix of rows by nodes, with a 1 for each node that a row visits."""
        return self._find_paths(X)[0]

    @property
    def tree_(self) -> TreeStructure:
        """The nodes as arrays, built on first use."""
        check_is_fitted(self)
        if tool := asking_tool():
            return members_for(tool, self, [self], tool == "shap")[0].tree_  # type: ignore[no-any-return]
        counts = np.ravel(self.n_classes_).tolist() if hasattr(self, "n_classes_") else None
        return self._derive("tree", lambda: TreeStructure(self._forest, self._schema, counts))

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's fraction of the decrease in impurity."""
        return impurity_importances(self)

    def get_depth(self) -> int:
        """Return the most splits on any path from the root to a leaf."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return self.tree_.n_leaves

    def export_text(self, *, max_depth: int | None = None, **options: Any) -> str:
        """Return the whole tree as indented text. The options are `hornbeam.export.export_text`'s.

        By default, thresholds have as many digits as it takes to be exact.
        """
        options.setdefault("decimals", None)
        return text.export_text(self, max_depth=max_depth, **options)

    def export_rules(self, **options: Any) -> str:
        """Return an if-then rule for each leaf, a line each, with its support and confidence.

        The options are `feature_names`, `class_names` and `decimals`.
        """
        return text.export_rules(self, **options)

    def export_graphviz(self, out_file: Any = None, **options: Any) -> str | None:
        """Return the tree as DOT source, or write it. See `hornbeam.export.export_graphviz`."""
        options.setdefault("class_names", True)
        return graphviz.export_graphviz(self, out_file, **options)

    def _read_training(self, X: Any, y: Any, sample_weight: Any) -> Training:
        return read_training(self, X, y, sample_weight)

    def _scale_weights(self, weights: Any) -> Any:
        """The weights as the builder is to see them."""
        return weights

    def _finish(self, training: Training, grower: _core.Grower, seed: int) -> None:
        """Do what is left of `fit` once the tree is grown."""

    def _resolve_parameters(self) -> None:
        """Set the attributes that follow from the parameters."""

    def _as_members(self, ensemble: Any, target: dict[str, Any], columns: Any = None) -> Members:
        """An `_as_member` for each tree of an ensemble. `columns` go by tree."""
        like, forest = describe_columns(ensemble) | target, ensemble._forest
        return Members(
            self._as_member(forest.tree(i), seed, like, None if columns is None else columns[i])
            for i, seed in enumerate(ensemble._seeds.tolist())
        )

    def _as_member(
        self, tree: _core.Forest, seed: int, like: dict[str, Any], columns: Any = None
    ) -> Self:
        """A copy of this unfitted tree that holds one tree of an ensemble.

        `like` has the fitted attributes that describe the columns and the target. If `columns` are
        given, the copy reads a table of only those.
        """
        if columns is not None and not np.array_equal(columns, range(tree.task.columns)):
            names, missing = like["_column_names"], set(like["_columns_with_gaps"])
            like = like | {
                "_schema": like["_schema"].select(columns),
                "_column_names": [names[j] if names else f"feature_{j}" for j in columns],
                "_columns_with_gaps": [place for place, j in enumerate(columns) if j in missing],
            }
            tree = with_columns(tree, columns, like["_schema"])
        member: Self = clone(self)
        if "random_state" in vars(member):
            member.random_state = seed
        member.__dict__.update(like)
        member._forest, member.n_features_in_ = tree, tree.task.columns
        member._resolve_parameters()
        member._derive("is_member", lambda: True)
        return member

    def _refuse_if_member(self) -> None:
        if vars(self).get("_derived", {}).get("is_member"):
            raise ValueError(
                "Changing an ensemble's tree would not change the ensemble. Work on a copy of it; "
                "a forest takes a new list for estimators_."
            )
