"""What a forest learns from the rows that each tree did not draw."""

import zlib
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Bunch

from hornbeam import _core
from hornbeam._base.progress import Progress
from hornbeam._base.sampling import Sampling, SamplingEnsemble, Seeds
from hornbeam._base.threads import thread_count
from hornbeam._data.input import Blocks, count_rows
from hornbeam._data.targets import Floats
from hornbeam._trees.base import Training
from hornbeam._trees.cart import Cart
from hornbeam._trees.out_of_bag_scores import Fold, mean_votes, split_folds

# Rows with less chance than this of being out of a tree's sample are too seldom seen there.
MIN_CHANCE = 0.05

Grow = Callable[[Sampling, Seeds, Progress], _core.Forest]


class OutOfBag(SamplingEnsemble, Cart):
    oob_score: bool | Callable[[Any, Any], float]
    _target_checksum: int

    def oob_error_curve(self, X: Any, y: Any) -> Floats:
        """Return the out-of-bag error of the first 1, 2, ... trees, given the training X and y.

        It is the error rate or the mean squared error, over the rows that have a vote so far. With
        unequal weights, rows that lack one are predicted by trees grown without their fold.
        """
        training, sampling = self._read_training_again(X, y)
        blocks, targets = training.blocks, self._number_targets(training.y)
        sampler, threads = sampling.sampler(), thread_count(self.n_jobs)
        is_hard, is_uneven = self._votes_are_hard(), sampling.is_uneven()
        fold_votes = self._vote_by_folds(training, sampling)
        totals: Any = 0
        voters: Any = 0
        counts = True if sampling.weights is None else sampling.weights > 0
        errors = []
        for index in range(len(self._forest)):
            tallies, voted = self._forest.tree(index).tally_out_of_bag(
                blocks, is_hard, sampler, self._seeds[index : index + 1], threads
            )
            totals, voters = totals + tallies, voters + voted
            votes, is_scored = totals / np.maximum(voters, 1)[:, np.newaxis], (voters > 0) & counts
            if is_uneven:  # the rows that have a vote are mostly the light ones
                held_out_votes, is_scored = next(fold_votes)
                votes[voters == 0] = held_out_votes[voters == 0]
            losses = self._losses(self._decide(votes), targets)[is_scored]
            errors.append(losses.mean() if len(losses) else np.nan)
        return np.array(errors)

    def oob_permutation_importance(self, X: Any, y: Any) -> Bunch:
        """Return how much shuffling each feature raises the trees' out-of-bag errors.

        X and y are the training data. The result has `importances`, features by trees, and their
        `importances_mean` and `importances_std`. The error is as in `oob_error_curve`, with each
        row weighted as in `fit`. If some rows are so heavy that nearly every tree drew them, it is
        measured on further trees, each grown without a fold of the rows.
        """
        training, sampling = self._read_training_again(X, y)
        targets = self._number_targets(training.y).astype(np.float64).ravel()

        def measure(trees: _core.Forest, weights: Any, drawn: Sampling, seeds: Seeds) -> Floats:
            threads = thread_count(self.n_jobs)
            return trees.loss_rises(
                training.blocks, targets, weights, drawn.sampler(), seeds, threads
            )

        weights = sampling.weights
        if weights is None or not sampling.is_uneven():
            parts = [measure(self._forest, weights, sampling, self._seeds)]
        elif (chances := (1 - weights / weights.sum()) ** sampling.draws).min() >= MIN_CHANCE:
            # A row stands in for those like it that the tree drew.
            parts = [measure(self._forest, weights / chances, sampling, self._seeds)]
        else:
            grow = self._prepare_growth(training)
            parts = [
                measure(
                    grow(fold.sampling, fold.seeds, None),
                    weights - fold.sampling.weights,
                    fold.sampling,
                    fold.seeds,
                )
                for fold in split_folds(sampling, training.y, self._seeds)
            ]
        rises = np.concatenate(parts)[: len(self._forest)].T
        return Bunch(
            importances=rises,
            importances_mean=np.nanmean(rises, axis=1),
            importances_std=np.nanstd(rises, axis=1),
        )

    def _score_out_of_bag(self, training: Training) -> None:
        sampling, threads = self._known_sampling(), thread_count(self.n_jobs)
        is_hard, prepare = self._votes_are_hard(), cache(lambda: self._prepare_growth(training))

        def sum_fold_votes(fold: Fold) -> Floats:
            trees = prepare()(fold.sampling, fold.seeds, None)
            return trees.tally(training.blocks, is_hard, threads)[fold.rows]

        tallies, voters = self._forest.tally_out_of_bag(
            training.blocks, is_hard, sampling.sampler(), self._seeds, threads
        )
        folds = split_folds(sampling, training.y, self._seeds)
        votes, voted = mean_votes(tallies, voters, sampling, folds, sum_fold_votes)
        predictions = self._keep_out_of_bag(votes)
        metric = self.oob_score if callable(self.oob_score) else self._out_of_bag_metric
        self.oob_score_ = metric(training.y[voted], predictions[voted]) if voted.any() else np.nan

    def _vote_by_folds(
        self, training: Training, sampling: Sampling
    ) -> Iterator[tuple[Floats, NDArray[np.bool_]]]:
        """Grow a tree for each fold in turn. Yield the mean votes so far, and who has one."""
        grow, threads = self._prepare_growth(training), thread_count(self.n_jobs)
        folds = list(split_folds(sampling, training.y, self._seeds))
        tallies: Any = 0
        voters = np.zeros((sampling.rows, 1))
        for turn in range(len(self._forest)):
            fold, is_held = folds[turn % len(folds)], np.zeros_like(voters)
            is_held[fold.rows] = 1
            tree = grow(fold.sampling, fold.seeds[[turn // len(folds)]], None)
            tallies += is_held * tree.tally(training.blocks, self._votes_are_hard(), threads)
            voters += is_held
            yield tallies / np.maximum(voters, 1), voters[:, 0] > 0

    def _prepare_growth(self, training: Training) -> Grow:
        """Rank the columns, for any number of samples."""
        raise NotImplementedError

    def _keep_out_of_bag(self, votes: Floats) -> NDArray[Any]:
        """Store the out-of-bag votes, and return the predictions that they make."""
        raise NotImplementedError

    def _out_of_bag_metric(self, y: NDArray[Any], predictions: NDArray[Any]) -> float:
        raise NotImplementedError

    def _read_training_again(self, X: Any, y: Any) -> tuple[Training, Sampling]:
        blocks, _ = self._read_queries(X)
        sampling = self._known_sampling()
        if sampling.draws == 0:
            raise ValueError("Out of bag estimation only available if bootstrap=True.")
        targets = self._read_known_targets(y, count_rows(blocks))
        if not self._was_fitted_on(blocks, targets, sampling):
            raise ValueError("Out-of-bag errors need the X and y of `fit`, in the same order.")
        y = self._unnumber_targets(targets)
        return Training(blocks, y, sampling.weights), sampling

    def _was_fitted_on(self, blocks: Blocks, targets: NDArray[Any], sampling: Sampling) -> bool:
        checksum = checksum_of(targets)  # which format 1 lacks
        is_same_target = vars(self).get("_target_checksum", checksum) == checksum
        return is_same_target and self._grew_on(blocks, sampling)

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
