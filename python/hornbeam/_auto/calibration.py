"""Temperature scaling: one power that sharpens or softens a model's class probabilities.

It applies to their ratios to the classes' frequencies, so a power near 0 gives those frequencies.
"""

import numpy as np
from numpy.typing import NDArray

from hornbeam._data.targets import Floats

# Without a bound, classes that the rows separate would get probabilities of exactly 0 and 1.
MAX_POWER = 4.0
# At 0, a model that ranks worse than chance would tie all rows, which flatters its ROC AUC.
MIN_POWER = 0.01
# A few heavy rows must not set the power alone, so it is drawn to 1 as if by this many rows.
PRIOR_ROWS = 1
MAX_NEWTON_STEPS = 12
TOLERANCE = 1e-2


def calibrate(log_ratios: Floats, power: float, prior: Floats) -> Floats:
    """Probabilities, from the logarithms of their ratios to `prior`. Both are classes by rows."""
    scores = power * log_ratios
    scores -= scores.max(axis=0)
    np.exp(scores, out=scores)
    scores *= prior[:, np.newaxis]
    # In order, so that a row's result does not depend on how many rows come with it.
    scores /= sum(scores[1:], scores[0])
    return scores


def fit_power(
    log_ratios: Floats, labels: NDArray[np.intp], fractions: Floats, prior: Floats, start: float = 1
) -> float:
    """The power with the least log loss, by Newton steps inside a shrinking bracket.

    `fractions` are the rows' weights, which add up to 1.
    """
    observed = (log_ratios[labels, np.arange(len(labels))] * fractions).sum()
    pull = PRIOR_ROWS * np.square(fractions).sum()
    low, high, power = -1.0, MAX_POWER + 1, start
    for _ in range(MAX_NEWTON_STEPS):
        terms = calibrate(log_ratios, power, prior) * log_ratios
        means = terms.sum(axis=0)
        gradient = (means * fractions).sum() - observed + pull * (power - 1)
        hessian = (((terms * log_ratios).sum(axis=0) - means**2) * fractions).sum() + pull
        if not hessian > 0:
            break
        low, high = (low, power) if gradient > 0 else (power, high)
        step = power - gradient / hessian
        before, power = (
            power,
            np.clip(step if low < step < high else (low + high) / 2, MIN_POWER, MAX_POWER),
        )
        if abs(power - before) < TOLERANCE:
            break
    return float(power)
