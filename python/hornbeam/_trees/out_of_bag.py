"""Scoring training rows with the members of an ensemble that did not draw them.

Weights are the rows' odds of being drawn, so a heavy row may be in every member's sample. Leaving
such rows out would score only the light ones, such as the majority under class_weight="balanced".
They are predicted by cross-validation instead: by further members, fitted without the row's fold
and then discarded.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Bunch

from hornbeam import _core
from hornbeam._base.sampling import Fold, Sampling, Seeds, known_sampling
from hornbeam._data.targets import Floats
from hornbeam._trees.targets import targets_of

FOLDS = 5

# Rows with less chance than this of being out of a tree's sample are too seldom seen there.
MIN_CHANCE = 0.05


class OutOfBag:
    def __init__(self, model: Any, fitter: Any) -> None:
        """`fitter` holds the training data of `model`, which is a forest or bagging."""
        self.model, self.fitter, self.data, self.y = model, fitter, fitter.data, fitter.y
        self.ensemble, self.targets = model._ensemble(), targets_of(model)
        self.sampling, self.seeds = known_sampling(model), model._seeds
        weights = self.sampling.weights
        self.has_weight: Any = True if weights is None else weights > 0

    def store_score(self) -> None:
        """Give the model `oob_score_`, and the predictions behind it."""
        sums, voters = self.ensemble.out_of_bag_sums(self.data, self.sampling, self.seeds)
        values, voted = sums / np.maximum(voters, 1)[:, np.newaxis], voters > 0
        if not voted.all() and self.sampling.is_uneven():
            for fold in self._folds():
                if (is_lacking := ~voted[fold.rows]).any():
                    sums = self.fitter.fit_fold(fold, self.ensemble.votes)
                    values[fold.rows[is_lacking]] = sums[is_lacking] / len(fold.seeds)
            voted[:] = True
        elif not voted.all():  # with equal odds, the other rows are a fair sample
            warnings.warn(
                "Some inputs do not have OOB scores. This probably means too few estimators were "
                f"used to compute any reliable oob estimates. Every member drew {np.sum(~voted)} "
                "of the rows, which are left out of oob_score_.",
                stacklevel=4,
            )
        model, scored = self.model, voted & self.has_weight
        predicted = self.targets.store_out_of_bag(model, values)
        metric = model.oob_score if callable(model.oob_score) else self.targets.score
        model.oob_score_ = metric(self.y[scored], predicted[scored]) if scored.any() else np.nan

    def error_curve(self) -> Floats:
        """The error of a forest's first 1, 2, ... trees."""
        targets, numbered = self.targets, self.targets.numbered(self.y)
        by_folds = self._predict_by_folds() if self.sampling.is_uneven() else None
        totals: Any = 0
        voters: Any = 0
        errors = []
        for index in range(len(self.seeds)):
            tree, seed = self.ensemble.member(index), self.seeds[index : index + 1]
            sums, voted = tree.out_of_bag_sums(self.data, self.sampling, seed)
            totals, voters = totals + sums, voters + voted
            values = totals / np.maximum(voters, 1)[:, np.newaxis]
            is_scored = (voters > 0) & self.has_weight
            if by_folds:  # the rows that have a vote are mostly the light ones
                held_out_values, is_scored = next(by_folds)
                values[voters == 0] = held_out_values[voters == 0]
            losses = targets.losses(targets.decide(values), numbered)[is_scored]
            errors.append(losses.mean() if len(losses) else np.nan)
        return np.array(errors)

    def permutation_importance(self) -> Bunch:
        """How much shuffling each column raises the error of each of a forest's trees."""
        numbered = self.targets.numbered(self.y).astype(np.float64).ravel()

        def measure(trees: _core.Forest, weights: Any, drawn: Sampling, seeds: Seeds) -> Floats:
            threads = self.fitter.threads
            return trees.loss_rises(self.data, numbered, weights, drawn.sampler(), seeds, threads)

        forest, sampling, weights = self.ensemble.forest, self.sampling, self.sampling.weights
        if weights is None or not sampling.is_uneven():
            parts = [measure(forest, weights, sampling, self.seeds)]
        elif (chances := (1 - weights / weights.sum()) ** sampling.draws).min() >= MIN_CHANCE:
            # A row stands in for those like it that the tree drew.
            parts = [measure(forest, weights / chances, sampling, self.seeds)]
        else:
            parts = []
            for _, rest, seeds in self._folds():
                assert rest.weights is not None
                (trees,) = self.fitter.fit_many(rest, seeds)
                parts.append(measure(trees, weights - rest.weights, rest, seeds))
        rises = np.concatenate(parts)[: len(forest)].T
        return Bunch(
            importances=rises,
            importances_mean=np.nanmean(rises, axis=1),
            importances_std=np.nanstd(rises, axis=1),
        )

    def _folds(self) -> Iterator[Fold]:
        """Folds with the same mix of targets and weights, and about one member for each seed."""
        sampling, weights = self.sampling, self.sampling.weights
        assert weights is not None
        rows = np.flatnonzero(weights)
        rows = rows[np.lexsort((weights[rows], self.y.reshape(len(self.y), -1)[rows, 0]))]
        count = min(FOLDS, len(rows))
        seeds = _core.tree_seeds(int(~self.seeds[0]), max(len(self.seeds), count))
        for index in range(count):
            held, rest = rows[index::count], weights.copy()
            rest[held] = 0
            most = sampling.draws if sampling.replace else len(rows) - len(held)
            without = sampling._replace(weights=rest, draws=min(sampling.draws, most))
            yield Fold(held, without, seeds[index::count].copy())

    def _predict_by_folds(self) -> Iterator[tuple[Floats, NDArray[np.bool_]]]:
        """Grow a tree for each fold in turn. Yield the mean values so far, and who has them."""
        folds = list(self._folds())
        sums = np.zeros((len(self.y), self.model._forest.task.classes or self.model.n_outputs_))
        voters = np.zeros((len(self.y), 1))
        for turn in range(len(self.seeds)):
            fold = folds[turn % len(folds)]
            one_tree = fold._replace(seeds=fold.seeds[[turn // len(folds)]])
            sums[fold.rows] += self.fitter.fit_fold(one_tree, self.ensemble.votes)
            voters[fold.rows] += 1
            yield sums / np.maximum(voters, 1), voters[:, 0] > 0
