"""Greedy ensemble selection (Caruana et al., 2004), and an honest score of its result."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hornbeam._auto.folds import Validation
from hornbeam._auto.objective import Blend, Task
from hornbeam._auto.scoring import Scoring
from hornbeam._data.targets import Floats

# How many members are drawn, with replacement. Another metric than the loss is slower and noisier.
STEPS = 30
STEPS_BY_METRIC = 10
PARTS = 5
# A few rows favour some members by chance. So the weights are evened out, as if this many more
# rows had found all the members equally good whose loss is close to the best: within this factor
# of it, over the root of the number of rows.
PRIOR_ROWS = 100
CLOSE = 4
# A member with less weight is not worth its time in prediction.
MIN_WEIGHT = 0.02


class Selection:
    def __init__(
        self, task: Task, predictions: list[Floats], validation: Validation, scoring: Scoring
    ) -> None:
        """`predictions` are the members'. The last is the baseline, which ignores X."""
        self._task, self._predictions = task, predictions
        self._validation, self._scoring = validation, scoring

    def blend(self, places: NDArray[np.intp] | slice = slice(None)) -> Blend:
        """The best one for these of the validation rows."""
        task, every = self._task, self._validation
        rows, y = every.rows[places], every.y[places]
        fractions = every.fractions[places] / every.fractions[places].sum()
        predictions = [values[:, places] for values in self._predictions]
        powers = np.array([task.fit_power(values, y, fractions) for values in predictions])
        calibrated = np.array([*map(task.calibrate, predictions, powers)])
        weights = self._weigh(calibrated, Validation(rows, y, fractions))
        numbers = np.array([task.for_loss(values, y) for values in calibrated[:-1]])
        losses = task.loss(numbers, fractions)
        count = 1 / np.square(fractions).sum()  # of equally heavy rows that would say as much
        is_close = losses <= losses.min() * (1 + CLOSE / math.sqrt(len(y)))
        weights[:-1] += PRIOR_ROWS / count * is_close / is_close.sum()
        weights[weights < MIN_WEIGHT * weights.sum()] = 0
        weights /= weights.sum()
        mean = (weights[:, np.newaxis, np.newaxis] * calibrated).sum(axis=0)
        return Blend(weights, powers, task.fit_power(task.uncalibrated(mean), y, fractions))

    def honest_scores(self, parts: NDArray[Any]) -> tuple[list[float], float]:
        """Each member's and the ensemble's. Each part is blended as the others suggest."""
        task = self._task
        outputs = np.empty((len(self._predictions) + 1, *self._predictions[0].shape))
        for part in np.unique(parts):
            is_held = parts == part
            blend = self.blend(np.flatnonzero(~is_held if not is_held.all() else is_held))
            held = [values[:, is_held] for values in self._predictions]
            outputs[..., is_held] = [
                *map(task.calibrate, held, blend.powers),
                blend.apply(task, held),
            ]
        score = self._scoring.on(self._validation.rows)
        return [*map(score, outputs[:-1])], score(outputs[-1])

    def _weigh(self, calibrated: Floats, validation: Validation) -> Floats:
        """Add the member that helps most, again and again, and keep the best mixture on the way."""
        task, scoring, (rows, y, fractions) = self._task, self._scoring, validation
        numbers = np.array([task.for_loss(values, y) for values in calibrated])
        score = None if scoring.is_loss else scoring.on(rows)
        counts = np.zeros(len(numbers))
        best = (np.inf, np.inf), counts
        for step in range(1, 1 + (STEPS_BY_METRIC if score else STEPS)):
            costs = losses = task.loss(_with_each(numbers, counts), fractions)
            if score:
                costs = scoring.sign * np.array([*map(score, _with_each(calibrated, counts))])
                costs[np.isnan(costs)] = np.inf  # as AUC is with one class
            pick = np.lexsort((losses, costs))[0]  # the loss settles ties
            counts[pick] += 1
            if (costs[pick], losses[pick]) < best[0]:
                best = (costs[pick], losses[pick]), counts / step
        return best[1]


def _with_each(values: Floats, counts: Floats) -> Floats:
    """For each member, the mean of those drawn so far and itself."""
    total = sum(count * member for count, member in zip(counts, values, strict=True) if count)
    return np.asarray((total + values) / (counts.sum() + 1))
