"""Which epoch is the best on the validation rows, and by how much each improves."""

import math
from typing import NamedTuple


class Validation(NamedTuple):
    """An epoch's results on the validation rows."""

    score: float
    loss: float
    # False while the accuracy is near that of guessing, as it long is on a rare class.
    score_is_telling: bool = True


class BestEpoch:
    """The best score, with ties going to the lower loss; or `by_loss`, the lowest loss."""

    def __init__(self, by_loss: bool) -> None:
        self.by_loss = by_loss
        self.best = Validation(-math.inf, math.inf)
        self._least_loss = math.inf

    def offer(self, epoch: Validation) -> tuple[bool, float]:
        """Return whether this epoch is the new best, and its improvement on all before it."""
        score_gain, loss_gain = epoch.score - self.best.score, self._least_loss - epoch.loss
        self._least_loss = min(self._least_loss, epoch.loss)
        if self.by_loss:
            is_best = loss_gain > 0
        else:
            is_best = score_gain > 0 or (score_gain == 0 and epoch.loss < self.best.loss)
        if is_best:
            self.best = epoch
        if self.by_loss:
            return is_best, loss_gain
        return is_best, score_gain if self.best.score_is_telling else max(score_gain, loss_gain)
