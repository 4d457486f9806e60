"""The folds that all members share, and the rows that each gives them to learn from."""

import math
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam._auto.tables import Input, count_cells
from hornbeam._base.slicing import take_rows
from hornbeam._data.columns import read_array
from hornbeam._data.rows import weight_fractions, weighted_rows
from hornbeam._data.targets import Floats
from hornbeam._evaluation.encoder import NumericEncoder
from hornbeam._evaluation.trial import Fold, Rows, Trial, split_rows

FOLDS = 5
# So many validation rows are enough to weigh the members, so a larger table needs fewer folds.
ENOUGH_VALIDATION_ROWS = 6000
MAX_VALIDATION_ROWS = 50_000
# Or this many, where a fit is slow: where the cells times the classes are more than SLOW_CELLS.
FEW_VALIDATION_ROWS = 2000
SLOW_CELLS = 20_000_000
# Many rows say little if they are from few groups, or nearly all of one class.
ENOUGH_VALIDATION_GROUPS = 100
ENOUGH_MINORITY_ROWS = 200
# The members that need encoded columns see a random sample of a table with more rows than this.
MAX_ENCODED_ROWS = 300_000


class Validation(NamedTuple):
    """The folds' validation rows, end to end."""

    rows: Rows
    y: NDArray[Any]
    fractions: Floats  # of the weight


class Sample(NamedTuple):
    """What one model is fitted on, and the rows that it is then asked about, if any."""

    rows: Rows
    X: Input
    y: NDArray[Any]
    weights: Floats | None
    X_val: Input = None
    encoder: NumericEncoder | None = None  # which X and X_val have been through

    def encoded(self, task: str) -> "Sample":
        kept: Rows | slice = slice(None)
        if len(self.y) > MAX_ENCODED_ROWS:
            kept = np.sort(np.random.default_rng(0).choice(len(self.y), MAX_ENCODED_ROWS, False))
        y, weights = self.y[kept], None if self.weights is None else self.weights[kept]
        encoder = NumericEncoder(task).set_output(transform="default")
        numbers = encoder.fit_transform(take_rows(self.X, kept), y, weights)
        X_val = None if self.X_val is None else encoder.transform(self.X_val)
        return Sample(self.rows[kept], numbers, y, weights, X_val, encoder)


def with_mean_weight_1(trial: Trial) -> Trial:
    """The mean is of the weights that are not 0."""
    if (weights := trial.weights) is None:
        return trial
    return replace(trial, weights=weights / weights[weighted_rows(len(weights), weights)].mean())


def plan_folds(trial: Trial, cv: Any, groups: Any, seed: int) -> Trial:
    """The folds leave out the rows of weight 0."""
    if cv is None or isinstance(cv, Integral):
        cv = _Dealer(cv, trial.classes is not None, count_cells(trial.X), seed)
    folds = split_rows(trial, cv, groups, seed)
    if (weights := trial.weights) is not None:
        folds = [(train[weights[train] > 0], test[weights[test] > 0]) for train, test in folds]
        if not (folds := [fold for fold in folds if all(map(len, fold))]):
            raise ValueError("No fold has samples of some weight on both of its sides.")
    return replace(trial, folds=folds)


def sample_for(trial: Trial, targets: NDArray[Any], train: Rows, test: Rows | None) -> Sample:
    X = trial.X if len(train) == len(targets) else take_rows(trial.X, train)
    X_val = None if test is None else take_rows(trial.X, test)
    return Sample(train, X, targets[train], trial.weights_of(train), X_val)


def validation_for(trial: Trial, targets: NDArray[Any]) -> Validation:
    rows: Any = np.concatenate([test for _, test in trial.folds])
    fractions = weight_fractions(rows, trial.weights)
    if trial.classes is not None:
        # No model can predict a class that its fold lacks. Such rows count in the scores, but
        # should not teach the blend to distrust its members, if other rows can judge them.
        is_known = np.hstack([np.isin(targets[val], targets[train]) for train, val in trial.folds])
        if len(np.unique(targets[rows[is_known]])) > 1:
            fractions = fractions * np.where(is_known, 1, 1e-9)
    return Validation(rows, targets[rows], fractions / fractions.sum())


def training_means(trial: Trial, targets: Floats) -> Floats:
    """For each validation row, the mean target of the rows that its fold learns from."""
    means = [np.average(targets[rows], weights=trial.weights_of(rows)) for rows, _ in trial.folds]
    return np.repeat(means, [len(test) for _, test in trial.folds])


def are_complementary(folds: list[Fold], rows: int) -> bool:
    """Whether each row is tested once and learned from in all other folds, as in k-fold."""
    tested = np.concatenate([test for _, test in folds])
    is_split = all(len(train) + len(test) == rows for train, test in folds)
    return is_split and len(tested) == len(np.unique(tested)) == rows


class _Dealer:
    """Deals shuffled rows or groups to the folds in turn, one class after another.

    Unlike scikit-learn's splitters it takes classes of any size, and is quick with many groups.
    """

    def __init__(self, cv: Any, classifies: bool, cells: int, seed: int) -> None:
        self._cv, self._classifies, self._cells, self._seed = cv, classifies, cells, seed

    def split(self, X: Any, y: NDArray[Any], groups: Any) -> list[Fold]:
        units = np.arange(len(y))
        if groups is not None:
            units = read_array(groups, "groups").as_categories().values
        if (count := int(units.max()) + 1) < 2:
            unit = "sample" if groups is None else "group"
            raise ValueError(f"Cross-validation needs more than 1 {unit}.")
        order = np.random.default_rng(self._seed).permutation(count)
        rarity = _rarity(y) if self._classifies else np.zeros(len(y), np.intp)
        labels = np.zeros(count, np.intp)
        np.maximum.at(labels, units, rarity)
        order = order[np.argsort(labels[order], kind="stable")]
        folds, used = (self._cv, self._cv) if self._cv else self._count_folds(rarity, count)
        folds = min(folds, count)
        fold_of = np.empty(count, np.intp)
        fold_of[order] = np.arange(count) % folds
        tests = (fold_of[units] == fold for fold in range(min(used, folds)))
        return [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests]

    def _count_folds(self, rarity: NDArray[np.intp], groups: int) -> tuple[int, int]:
        """How many the rows are dealt to, and how many of those are used."""
        rows, is_slow = len(rarity), self._cells * (rarity.max() + 1) > SLOW_CELLS
        folds = max(FOLDS, rows // MAX_VALIDATION_ROWS)
        needed = max(
            (FEW_VALIDATION_ROWS if is_slow else ENOUGH_VALIDATION_ROWS) / rows,
            ENOUGH_VALIDATION_GROUPS / groups,
            ENOUGH_MINORITY_ROWS / (np.count_nonzero(rarity) or math.inf),
        )
        used = min(FOLDS, math.ceil(needed * folds))
        # Leaving a fold out calls for a last fit on all rows, which costs more than that fold.
        return folds, folds if used >= folds - 1 else used


def _rarity(y: NDArray[Any]) -> NDArray[np.intp]:
    """Each row's class as a number that is higher for a rarer one, by which its group is dealt."""
    labels = read_array(y, "y").as_categories().values
    return np.asarray(np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels])
