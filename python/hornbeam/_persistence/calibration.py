"""Keeps a calibrated classifier's probabilities when scikit-learn changes what calibrators read.

Up to 1.9 a calibrator reads the decision function, or else the probabilities. From 1.10 it reads
the probabilities first, as logits unless it is isotonic. Every release passes on a lone decision
function unchanged, so that is how a calibrator gets the scores it was fitted on.
"""

from typing import Any, Self

import numpy as np
import sklearn
from scipy.special import logit
from sklearn.base import BaseEstimator, ClassifierMixin

from hornbeam._persistence.allowed import register


class CalibratorScores(ClassifierMixin, BaseEstimator):
    """A fitted classifier, whose decision function is what a calibrator of `method` reads."""

    def __init__(self, estimator: Any, method: str, reads_logits: bool) -> None:
        self.estimator, self.method, self.reads_logits = estimator, method, reads_logits

    @property
    def classes_(self) -> Any:
        return self.estimator.classes_

    def fit(self, X: Any, y: Any) -> Self:
        self.estimator.fit(X, y)
        return self

    def decision_function(self, X: Any) -> Any:
        if not self.reads_logits and hasattr(self.estimator, "decision_function"):
            return self.estimator.decision_function(X)
        scores = self.estimator.predict_proba(X)
        if self.reads_logits and self.method != "isotonic":
            epsilon = np.finfo(scores.dtype).eps
            link = logit if self.method == "sigmoid" else np.log
            scores = link(scores.clip(epsilon, 1 - epsilon))
        return scores[:, 1] if len(self.classes_) == 2 and self.method != "temperature" else scores


register(CalibratorScores)


def keep_calibrator_scores(members: list[Any], saved_by: str) -> None:
    """Adapt the `calibrated_classifiers_` that scikit-learn release `saved_by` fitted."""
    if (reads_logits := _reads_logits(saved_by)) == _reads_logits(sklearn.__version__):
        return
    for member in members:
        if hasattr(member.estimator, "predict_proba"):
            member.estimator = CalibratorScores(member.estimator, member.method, reads_logits)


def _reads_logits(release: str) -> bool:
    return [*map(int, release.split(".")[:2])] >= [1, 10]
