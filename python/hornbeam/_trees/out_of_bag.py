"""What a forest learns from the rows that each tree did not draw."""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Bunch

from hornbeam import _core
from hornbeam._input import Blocks, count_rows
from hornbeam._out_of_bag import mean_votes
from hornbeam._sampling import Sampling, SamplingEnsemble
from hornbeam._targets import Floats
from hornbeam._threads import thread_count
from hornbeam._trees.base import Training
from hornbeam._trees.cart import Cart


class OutOfBag(SamplingEnsemble, Cart):
    oob_score: bool | Callable[[Any, Any], float]
    _target_checksum: int

    def oob_error_curve(self, X: Any, y: Any) -> Floats:
        """Return the out-of-bag error of the first 1, 2, ... trees, given the training X and y.

        It is the error rate or the mean squared error, over the rows that have a vote so far.
        """
        blocks, targets, sampling = self._read_training_again(X, y)
        sampler, threads = sampling.sampler(), thread_count(self.n_jobs)
        totals: Any = 0
        voters: Any = 0
        counts = True if sampling.weights is None else sampling.weights > 0
        errors = []
        for index in range(len(self._forest)):
            tallies, voted = self._forest.tree(index).tally_out_of_bag(
                blocks, self._votes_are_hard(), sampler, self._seeds[index : index + 1], threads
            )
            totals, voters = totals + tallies, voters + voted
            decided = self._decide(totals / np.maximum(voters, 1)[:, np.newaxis])
            losses = self._losses(decided, targets)[(voters > 0) & counts]
            errors.append(losses.mean() if len(losses) else np.nan)
        return np.array(errors)

    def oob_permutation_importance(self, X: Any, y: Any) -> Bunch:
        """Return how much shuffling each feature raises the trees' out-of-bag errors.

        X and y are the training data. The result has `importances`, features by trees, and their
        `importances_mean` and `importances_std`. The error is as in `oob_error_curve`.
        """
        blocks, targets, sampling = self._read_training_again(X, y)
        rises = self._forest.loss_rises(
            blocks,
            targets.astype(np.float64).ravel(),
            sampling.weights,
            sampling.sampler(),
            self._seeds,
            thread_count(self.n_jobs),
        ).T
        return Bunch(
            importances=rises,
            importances_mean=np.nanmean(rises, axis=1),
            importances_std=np.nanstd(rises, axis=1),
        )

    def _score_out_of_bag(self, training: Training) -> None:
        sampling, threads = self._known_sampling(), thread_count(self.n_jobs)
        tallies, voters = self._forest.tally_out_of_bag(
            training.blocks, self._votes_are_hard(), sampling.sampler(), self._seeds, threads
        )
        votes, voted = mean_votes(tallies, voters, sampling.weights)
        predictions = self._keep_out_of_bag(votes)
        metric = self.oob_score if callable(self.oob_score) else self._out_of_bag_metric
        self.oob_score_ = metric(training.y[voted], predictions[voted]) if voted.any() else np.nan

    def _keep_out_of_bag(self, votes: Floats) -> NDArray[Any]:
        """Store the out-of-bag votes, and return the predictions that they make."""
        raise NotImplementedError

    def _out_of_bag_metric(self, y: NDArray[Any], predictions: NDArray[Any]) -> float:
        raise NotImplementedError

    def _read_training_again(self, X: Any, y: Any) -> tuple[Blocks, NDArray[Any], Sampling]:
        blocks, _ = self._read_queries(X)
        sampling = self._known_sampling()
        if sampling.draws == 0:
            raise ValueError("Out of bag estimation only available if bootstrap=True.")
        targets = self._read_known_targets(y, count_rows(blocks))
        if checksum_of(targets) != self._target_checksum or not self._grew_on(blocks, sampling):
            raise ValueError("Out-of-bag errors need the X and y of `fit`, in the same order.")
        return blocks, targets, sampling

    def _grew_on(self, blocks: Blocks, sampling: Sampling) -> bool:
        """Whether the rows that the first and last trees drew fill their leaves as they did."""
        for index in (0, len(self._forest) - 1):
            tree, drawn = self._forest.tree(index), sampling.sampler().draw(self._seeds[[index]])[0]
            nodes = _core.Nodes(tree).arrays()
            leaves = tree.leaves(blocks, thread_count(self.n_jobs))[
                np.flatnonzero(np.bincount(drawn)), 0
            ]
            sizes = np.where(nodes["feature"] < 0, nodes["n_node_samples"], 0)
            if (np.bincount(leaves, minlength=len(sizes)) != sizes).any():
                return False
        return True


def checksum_of(targets: NDArray[Any]) -> int:
    return zlib.crc32(np.ascontiguousarray(targets, "<f8").data)
