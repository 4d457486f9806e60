"""Early stopping: when a run of scores, of which higher is better, has stopped improving."""

import math
from typing import Literal

Reference = Literal["best", "last_improvement", "window", "worst_recent"]


class EarlyStopping:
    """Stops after `patience` scores in a row that do not beat a reference by `tol`.

    The learners differ only in that `reference`, as they do in scikit-learn:

    - "best": the best score so far, as in networks and linear models. A gain of `tol` is enough.
    - "last_improvement": the last score that beat it, so small gains add up, as in AdaBoost.
    - "window": the score before the last `patience` scores, as in histogram boosting.
    - "worst_recent": the worst of the `patience` scores before it, as in exact gradient boosting.
      The first score that fails ends training.
    """

    def __init__(self, patience: float, tol: float, reference: Reference = "best") -> None:
        self.patience, self.tol, self.reference = patience, tol, reference
        self.scores: list[float] = []
        self.best = -math.inf
        self.stalled = 0  # scores since the last improvement

    def should_stop(self, score: float) -> bool:
        """Record the next score, and return whether training should end with it."""
        self.scores.append(score)
        if self.reference == "worst_recent":
            recent = self.scores[-int(self.patience) - 1 : -1]
            return len(recent) == self.patience and not score > min(recent) + self.tol
        if self.reference == "window":
            before, *recent = self.scores[-int(self.patience) - 1 :]
            return len(recent) == self.patience and not max(recent) > before + self.tol
        if self.reference == "best":
            improved, self.best = score >= self.best + self.tol, max(self.best, score)
        elif improved := score > self.best + self.tol or len(self.scores) == 1:
            self.best = score
        return self.count(improved)

    def count(self, improved: bool) -> bool:
        """As `should_stop`, for a caller that judges improvement by more than one number."""
        self.stalled = 0 if improved else self.stalled + 1
        return self.stalled >= self.patience

    @property
    def last_improvement(self) -> int:
        """The index in `scores` of the last one that improved. For the first two references."""
        return len(self.scores) - 1 - self.stalled
