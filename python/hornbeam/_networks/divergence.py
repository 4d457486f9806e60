"""When training has failed although its numbers are finite."""

import numpy as np
from scipy.special import entr, kl_div

from hornbeam import _core
from hornbeam._networks.inputs import Targets
from hornbeam._persistence.state import Network

# The loss of guessing a standardised target. A batch's own can be far less, by chance.
MIN_GUESSING_LOSS = 0.5

# How many times the loss of guessing counts as a failure: after `fit`, and after one batch, where
# the loss is noisier and later batches may repair a bad step.
FIT_MARGIN = 2.0
BATCH_MARGIN = 10.0

# Short of failing, a loss is clearly worse than another if it is higher by both of these.
CLEAR_FRACTION = 0.1
CLEAR_DIFFERENCE = 0.01


def tolerated_loss(guessing: float, partial: bool) -> float:
    """The loss up to which training has not failed, wherever it began."""
    return (BATCH_MARGIN if partial else FIT_MARGIN) * max(guessing, MIN_GUESSING_LOSS)


def require_progress(start: float, end: float, tolerated: float, advice: str) -> None:
    """Raise ValueError if the loss ended far worse than it began, and than guessing.

    A start that is itself worse than guessing, as on unscaled or shifted data, swings more widely.
    """
    if not end <= max(tolerated, start * (1.25 if start <= tolerated else 2)):
        raise ValueError(
            f"Training diverged: it left the loss at {end:.3g}, up from {start:.3g}. {advice}"
        )


def guessing_loss(network: Network, targets: Targets) -> float:
    """The mean loss of the best constant prediction, given targets in the network's units."""
    (labels, values, weights), output = targets, network.output
    if labels is not None:
        totals = np.bincount(labels, weights, 2)
        means = totals / totals.sum()
        if output is _core.Output.logistic_squared:
            return float((means * (1 - means))[-network.sizes[-1] :].sum() / 2)
        return float(entr(means).sum())
    assert values is not None
    means = np.average(values, axis=0, weights=weights)
    if output is _core.Output.logistic:
        return float((entr(means) + entr(1 - means)).sum())
    if output is _core.Output.poisson:
        return float(np.average(kl_div(values, means).sum(axis=1), weights=weights))
    variances = np.average((values - means) ** 2, axis=0, weights=weights)
    if network.components:  # one Gaussian, and a constant target is left in its unit
        return float(np.log(2 * np.pi * np.e * np.where(variances > 0, variances, 1)).sum() / 2)
    return float(variances.sum() / 2)


def is_clearly_worse(loss: float, reference: float) -> bool:
    return not loss <= reference + max(CLEAR_FRACTION * abs(reference), CLEAR_DIFFERENCE)
