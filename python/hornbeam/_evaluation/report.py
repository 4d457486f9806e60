"""How one learner did."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._data.targets import Floats
from hornbeam._evaluation.display import Displayed, Grid, as_frame
from hornbeam._evaluation.folds import Outcome, confusion_of
from hornbeam._evaluation.metrics import metrics_by_class
from hornbeam._evaluation.trial import Trial

MAX_PRINTED_CLASSES = 30


class Report(Displayed):
    """The result of `evaluate`.

    Attributes
    ----------
    folds : dict of arrays
        By name, each metric in each fold. NaN is for one that is not defined there.
    mean, std : dict of floats
        Their mean and sample standard deviation, over the folds where they are defined.
    rows : ndarray
        The rows that were tested, in rising order. Under k-fold, that is each row once.
    truth, predictions : ndarray
        For each of `rows`, its target and what the model that had not seen it predicted.
    scores, probabilities : ndarray or None
        `rows` by `classes`. Scores are probabilities, or else the decision function.
    classes : ndarray or None
        The sorted labels. None for regression.
    pos_label : label or None
        The class that precision and the like are of. None means a mean over the classes.
    confusion_matrices : ndarray
        Folds by true classes by predicted ones, in rows or their weight.
    confusion_matrix : ndarray
        Their sum.
    per_class : dict of arrays
        Each class's tp, fp, fn, tn, precision, recall, specificity and f1 in that sum.
    """

    _place: int | None = None  # among a comparison's learners, for its colour; -1 is the baseline

    def __init__(self, name: str, trial: Trial, outcomes: Sequence[Outcome]) -> None:
        self.name = name
        self._figures = [outcome.metrics for outcome in outcomes]  # the name in pickles
        tested = np.concatenate([test for _, test in trial.folds])
        is_sorted = (tested[1:] >= tested[:-1]).all()
        order = slice(None) if is_sorted else np.argsort(tested, kind="stable")
        self.rows = tested[order]
        self.truth = trial.y[self.rows]
        self.sample_weight = trial.weights_of(self.rows)
        self.predictions = np.concatenate([outcome.predictions for outcome in outcomes])[order]
        scores = [outcome.scores for outcome in outcomes if outcome.scores is not None]
        self.scores = np.concatenate(scores)[order] if len(scores) == len(outcomes) else None
        self.probabilities = (
            self.scores if all(outcome.are_probabilities for outcome in outcomes) else None
        )

        self.classes, self.pos_label = trial.classes, None
        if trial.classes is not None:
            if trial.positive is not None:
                self.pos_label = trial.classes.tolist()[trial.positive]
            by_fold = zip(trial.folds, outcomes, strict=True)
            matrices = [confusion_of(trial, test, outcome) for (_, test), outcome in by_fold]
            self.confusion_matrices: NDArray[Any] = np.array(matrices)
            self.confusion_matrix = self.confusion_matrices.sum(axis=0)
            self.per_class: dict[str, Floats] = metrics_by_class(self.confusion_matrix)

    @cached_property
    def folds(self) -> dict[str, Floats]:
        return {key: np.array([fold[key] for fold in self._figures]) for key in self._figures[0]}

    @cached_property
    def mean(self) -> dict[str, float]:
        return {
            key: float(values.mean()) if len(values) else np.nan for key, values in self._defined()
        }

    @cached_property
    def std(self) -> dict[str, float]:
        return {
            key: float(values.std(ddof=1)) if len(values) > 1 else np.nan
            for key, values in self._defined()
        }

    def _defined(self) -> list[tuple[str, Floats]]:
        return [(key, values[~np.isnan(values)]) for key, values in self.folds.items()]

    def to_frame(self, by: str = "metric") -> Any:
        """Return a pandas frame with a row for each "metric", "fold" or "class"."""
        if by in ("metric", "figure"):
            return as_frame({"mean": self.mean, "std": self.std}, list(self.mean), by)
        if by == "fold":
            return as_frame(self.folds, range(len(self.folds["fit_time"])), by)
        if by == "class" and self.classes is not None:
            return as_frame(self.per_class, self.classes, by)
        raise ValueError(f'by must be "metric", "fold" or, for a classifier, "class"; got {by!r}.')

    def _grids(self) -> list[Grid]:
        title = (
            f"{self.name}: {len(self.rows):,} test rows in {len(self.folds['fit_time'])} fold(s)"
        )
        title += "" if self.pos_label is None else f", positive class {self.pos_label}"
        if self.classes is None:  # errors are in y's unit, so each needs a column, with one format
            rows = [["mean", *self.mean.values()], ["std", *self.std.values()]]
            return [Grid(title, ["", *self.mean], rows)]
        rows = [[key, mean, self.std[key]] for key, mean in self.mean.items()]
        grids = [Grid(title, ["metric", "mean", "std"], rows)]
        if len(self.classes) > MAX_PRINTED_CLASSES:
            return grids
        names = list(map(str, self.classes))

        def by_class(columns: Any) -> list[list[Any]]:
            return [list(row) for row in zip(names, *columns, strict=True)]

        confusions = by_class(self.confusion_matrix.T)
        grids.append(
            Grid("By class", ["class", *self.per_class], by_class(self.per_class.values()))
        )
        return [*grids, Grid("Confusion matrix", ["true \\ predicted", *names], confusions)]
