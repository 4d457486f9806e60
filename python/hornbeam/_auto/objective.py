"""What the members are judged by: their predictions of the validation rows, and a loss.

Predictions are arrays of outputs by rows. A regression has one output. A classifier's are the
logarithms of its probabilities' ratios to the classes' frequencies until they are calibrated, and
probabilities afterwards.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam._auto.calibration import calibrate, fit_power
from hornbeam._data.targets import Floats

# No class gets less than this fraction of its frequency before calibration, even from a model that
# has never seen it, or a forest that gave it no vote.
MIN_RATIO = 1e-4
# Typical of Platt's sigmoids. Calibration corrects it, far sooner than an SVC would fit its own.
SIGMOID_FACTOR = 3.0
MAX_MARGIN = 100.0


class Classification(NamedTuple):
    prior: Floats  # the classes' frequencies
    doubt: float  # the part of the final probabilities that is left to them

    @property
    def outputs(self) -> int:
        return len(self.prior)

    def predict(self, model: Any, X: Any) -> Floats:
        if hasattr(model, "predict_proba"):
            return self.read(model.predict_proba(X), model.classes_)
        return self.read(_couple(model.decision_function(X), len(model.classes_)), model.classes_)

    def read(self, probabilities: Floats, labels: NDArray[Any]) -> Floats:
        """From rows by the classes that a model knows."""
        ratios = np.zeros((len(self.prior), len(probabilities)))
        ratios[labels] = probabilities.T / self.prior[labels, np.newaxis]
        return np.log(ratios + MIN_RATIO)

    def fit_power(self, predictions: Floats, y: NDArray[Any], fractions: Floats) -> float:
        return fit_power(predictions, y, fractions, self.prior)

    def calibrate(self, predictions: Floats, power: float) -> Floats:
        return calibrate(predictions, power, self.prior)

    def uncalibrated(self, probabilities: Floats) -> Floats:
        return np.log(probabilities / self.prior[:, np.newaxis])

    def finish(self, probabilities: Floats) -> Floats:
        """Rows on which a model made no mistake do not show that it never will."""
        return (1 - self.doubt) * probabilities + self.doubt * self.prior[:, np.newaxis]

    def for_loss(self, probabilities: Floats, y: NDArray[Any]) -> Floats:
        """The one number for each row that its loss depends on. It is linear in the predictions."""
        return np.asarray(probabilities[y, np.arange(len(y))])

    def loss(self, numbers: Floats, fractions: Floats) -> Any:
        return -(np.log(numbers) * fractions).sum(axis=-1)


def pair_factor(classes: int) -> float:
    """Times an SVC's value for a pair of classes, it gives the log odds of the second."""
    return SIGMOID_FACTOR if classes == 2 else -SIGMOID_FACTOR


def _couple(values: Floats, classes: int) -> Floats:
    """Class probabilities from an SVC's values, by the formula of Price et al. (1995)."""
    margins = values.reshape(len(values), -1).clip(-MAX_MARGIN, MAX_MARGIN)
    odds = np.exp(pair_factor(classes) * margins.T)
    against = np.ones((classes, len(values)))
    for first, second, pair_odds in zip(*np.triu_indices(classes, 1), odds, strict=True):
        against[first] += pair_odds
        against[second] += 1 / pair_odds
    return np.asarray((1 / against / sum(1 / against)).T)


class Regression(NamedTuple):
    """Members learn standardised targets, so that their penalties do not depend on y's unit."""

    low: float  # predictions are clipped, as a linear model's could be anywhere for an outlier
    high: float

    @property
    def outputs(self) -> int:
        return 1

    def predict(self, model: Any, X: Any) -> Floats:
        return self.read(model.predict(X))

    def read(self, predicted: Floats) -> Floats:
        return np.asarray(predicted, np.float64).clip(self.low, self.high)[np.newaxis]

    def fit_power(self, predictions: Floats, y: NDArray[Any], fractions: Floats) -> float:
        return 1.0

    def calibrate(self, predictions: Floats, power: float) -> Floats:
        return predictions

    def uncalibrated(self, predictions: Floats) -> Floats:
        return predictions

    def finish(self, predictions: Floats) -> Floats:
        return predictions

    def for_loss(self, predictions: Floats, y: NDArray[Any]) -> Floats:
        return np.asarray(predictions[0] - y)

    def loss(self, numbers: Floats, fractions: Floats) -> Any:
        return np.sqrt((np.square(numbers) * fractions).sum(axis=-1))


Task = Classification | Regression


class Blend(NamedTuple):
    """How the members' predictions become the ensemble's."""

    weights: Floats
    powers: Floats  # by member
    power: float  # of their mean, which is less confident than they are

    def apply(self, task: Task, predictions: Sequence[Floats]) -> Floats:
        terms = zip(self.weights, self.powers, predictions, strict=True)
        mean: Any = sum(w * task.calibrate(values, power) for w, power, values in terms if w)
        return task.finish(task.calibrate(task.uncalibrated(mean), self.power))
