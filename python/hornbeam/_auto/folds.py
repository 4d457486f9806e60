"""The folds that all members share, and the rows that each gives them to learn from."""

import math
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam._auto.tables import Input, count_cells, take_rows
from hornbeam._data.columns import read_array
from hornbeam._data.rows import weighted_rows
from hornbeam._data.targets import Floats
from hornbeam._evaluation.encoder import NumericEncoder
from hornbeam._evaluation.trial import Fold, Rows, Trial, plan_trial

FOLDS = 5
# So many validation rows are enough to weigh the members, so a larger table needs fewer folds.
ENOUGH_VALIDATION_ROWS = 6000
MAX_VALIDATION_ROWS = 50_000
# Or this many, where a fit is slow: where the cells times the classes are more than SLOW_CELLS.
FEW_VALIDATION_ROWS = 2000
SLOW_CELLS = 20_000_000
# The members that need encoded columns see an even sample of a table with more rows than this.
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
        kept = slice(None, None, math.ceil(len(self.y) / MAX_ENCODED_ROWS))
        y, weights = self.y[kept], None if self.weights is None else self.weights[kept]
        encoder = NumericEncoder(task).set_output(transform="default")
        numbers = encoder.fit_transform(take_rows(self.X, kept), y, weights)
        X_val = None if self.X_val is None else encoder.transform(self.X_val)
        return Sample(self.rows[kept], numbers, y, weights, X_val, encoder)


def plan_folds(
    X: Input, y: Any, classifies: bool, cv: Any, groups: Any, sample_weight: Any, seed: int
) -> Trial:
    """The folds leave out the rows of weight 0, and the other weights have a mean of 1."""
    deals = cv is None or isinstance(cv, Integral)
    splitter = _Dealer(cv, classifies, count_cells(X), seed) if deals else cv
    trial = plan_trial(X, y, classifies, splitter, groups, sample_weight, None, seed)
    if trial.weights is None:
        return trial
    weights = trial.weights / trial.weights[weighted_rows(len(trial.y), trial.weights)].mean()
    folds = [(train[weights[train] > 0], test[weights[test] > 0]) for train, test in trial.folds]
    if not (folds := [fold for fold in folds if all(map(len, fold))]):
        raise ValueError("No fold has samples of some weight on both of its sides.")
    return replace(trial, weights=weights, folds=folds)


def sample_for(trial: Trial, targets: NDArray[Any], train: Rows, test: Rows | None) -> Sample:
    X = trial.X if len(train) == len(targets) else take_rows(trial.X, train)
    X_val = None if test is None else take_rows(trial.X, test)
    return Sample(train, X, targets[train], trial.weights_of(train), X_val)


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
        rows = len(y)
        units = np.arange(rows)
        if groups is not None:
            units = read_array(groups, "groups").as_categories().values
        if (count := units.max() + 1) < 2:
            unit = "sample" if groups is None else "group"
            raise ValueError(f"Cross-validation needs more than 1 {unit}.")
        order = np.random.default_rng(self._seed).permutation(count)
        labels = np.zeros(count, np.intp)
        if self._classifies:
            np.maximum.at(labels, units, _rarity(y))
            order = order[np.argsort(labels[order], kind="stable")]
        folds, used = (
            (self._cv, self._cv) if self._cv else self._count_folds(rows, labels.max() + 1)
        )
        folds = min(folds, count)
        fold_of = np.empty(count, np.intp)
        fold_of[order] = np.arange(count) % folds
        tests = (fold_of[units] == fold for fold in range(min(used, folds)))
        return [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests]

    def _count_folds(self, rows: int, classes: int) -> tuple[int, int]:
        """How many the rows are dealt to, and how many of those are used."""
        is_slow = self._cells * classes > SLOW_CELLS
        folds = max(FOLDS, rows // MAX_VALIDATION_ROWS)
        used = math.ceil(
            (FEW_VALIDATION_ROWS if is_slow else ENOUGH_VALIDATION_ROWS) * folds / rows
        )
        # Leaving a fold out calls for a last fit on all rows, which costs more than that fold.
        return folds, folds if used >= folds - 1 else used


def _rarity(y: NDArray[Any]) -> NDArray[np.intp]:
    """Each row's class as a number that is higher for a rarer one, by which its group is dealt."""
    labels = read_array(y, "y").as_categories().values
    return np.asarray(np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels])
