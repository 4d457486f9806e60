"""When training has failed although its numbers are finite."""

# The loss of guessing a standardised target. A batch's own can be far less, by chance.
MIN_GUESSING_LOSS = 0.5

# How many times the loss of guessing counts as a failure: after `fit`, and after one batch, where
# the loss is noisier and later batches may repair a bad step.
FIT_MARGIN = 2.0
BATCH_MARGIN = 10.0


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
