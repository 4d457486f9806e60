"""Growing trees on one table, whose columns are ranked once however many trees there are."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.progress import Progress
from hornbeam._base.sampling import ColumnSampling, Fold, Sampling, Seeds
from hornbeam._base.threads import thread_count
from hornbeam._data.input import Blocks
from hornbeam._data.targets import Floats
from hornbeam._trees.ensemble import TreeEnsemble
from hornbeam._trees.targets import targets_of

# Turns rows of a member's probabilities or predictions into what its ensemble needs of them.
Convert = Callable[[Floats], NDArray[Any]]


class TreeFitter:
    """The member fitter for hornbeam's trees. Its members are forests of one or more trees."""

    takes_weights = True
    unit = "tree"

    def __init__(
        self, model: Any, blocks: Blocks, y: NDArray[Any], columns: ColumnSampling | None = None
    ) -> None:
        """`model` has the trees' parameters, and knows the table's columns and classes."""
        self.model, self.data, self.y = model, blocks, y
        self.columns = columns or ColumnSampling(model.n_features_in_, model.n_features_in_)
        self.settings: _core.TreeSettings = model._settings(len(y), self.columns.draws)
        self.threads = thread_count(model.n_jobs)

    @cached_property
    def grower(self) -> _core.Grower:
        table = self.data, self.model._count_categories(), self.settings.method
        ranked = targets_of(self.model).rank(table, self.y, self.threads)
        return _core.Grower(ranked, self.settings)

    def fit_many(
        self, sampling: Sampling, seeds: Seeds, progress: Progress = None, kept: int = 0
    ) -> list[Any]:
        """Grow a tree for each seed, after the `kept` ones of a warm start."""
        columns = self.columns.draw(seeds)
        subsets = None if columns is None else columns.ravel()
        return [self.grower.grow(sampling.sampler(), seeds, subsets, self.threads, progress)]

    def fit_one(self, sampling: Sampling, seed: int, convert: Convert) -> tuple[Any, NDArray[Any]]:
        """Grow one tree. Return it with its converted values for each row of the table."""
        if sampling.draws == 0:
            sampling = sampling._replace(weights=self.model._scale_weights(sampling.weights))
        tree, leaves = self.grower.grow_one(sampling.sampler(), seed, self.threads)
        if tree.task.multiway:  # a row with missing values reaches several leaves
            return tree, convert(self.ensemble([tree]).scores(self.data))
        return tree, convert(_core.Nodes(tree).values()).take(leaves, axis=0)

    def fit_fold(self, fold: Fold, votes: bool) -> Floats:
        """Grow a fold's trees, and return the sum of their values for its rows."""
        trees = self.fit_many(fold.sampling, fold.seeds)
        return self.ensemble(trees, votes=votes).scores(self.data)[fold.rows]

    def ensemble(self, members: Sequence[Any], **combination: Any) -> TreeEnsemble:
        return TreeEnsemble(_core.Forest.join(members), n_jobs=self.model.n_jobs, **combination)

    def columns_with_missing(self) -> list[int]:
        return self.grower.columns_with_missing()

    def members_of(self, estimator: Any) -> list[Any]:
        return [estimator._forest]

    def store(self, estimator: Any, members: Sequence[Any]) -> None:
        estimator._forest = _core.Forest.join(members)
        estimator._columns_with_gaps = self.columns_with_missing()
