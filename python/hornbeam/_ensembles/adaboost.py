"""AdaBoost's rules: SAMME, M1 and SAMME.R for classes, and R2 for quantities."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax

from hornbeam import _core
from hornbeam._base.docstrings import documenter
from hornbeam._base.sklearn_private import Hidden, StrOptions
from hornbeam._base.threads import thread_count
from hornbeam._data.alignment import ClassifierMixin, RegressorMixin
from hornbeam._data.targets import Floats
from hornbeam._ensembles.boosting import Boosting, Round, Verdict
from hornbeam._ensembles.committees import LOG_RANGE, Output, TreeCommittee, with_confidences
from hornbeam._ensembles.docstrings import BOOSTING, BOOSTING_ATTRIBUTES
from hornbeam._ensembles.teachers import Teacher

documented = documenter(BOOSTING, BOOSTING_ATTRIBUTES)

# An error within this of the limit has reached it but for rounding.
ROUNDING = 1e-12


@documented
class AdaBoostClassifier(ClassifierMixin, Boosting):
    """AdaBoost for any number of classes.

    Boosting ends at a member that makes no error, which gets a vote of 1, or as much more as it
    takes to outvote the others on every training row. It also ends at a member that is too weak,
    which is dropped. If that is the first, it is kept as the whole model, with a warning.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : ndarray
        The sorted class labels.
    {attributes}
    """

    algorithm: str
    resample: bool
    _is_real: bool  # as fitted, whatever `algorithm` has been set to since

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **Boosting._parameter_constraints,
        "algorithm": [
            StrOptions({"samme", "m1", "real"}),
            Hidden(StrOptions({"SAMME", "deprecated"})),  # scikit-learn 1.6 and 1.7 for "samme"
        ],
        "resample": ["boolean"],
    }
    _state_names = Boosting._state_names | {"_is_real"}
    _default_depth = 1

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        random_state: Any = None,
        algorithm: str = "samme",
        resample: bool = False,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 20,
        tol: float = 1e-4,
        categorical_features: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._keep_parameters(locals())

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the class with the most votes; among equals, the first in `classes_`."""
        best = _core.best_columns(self._total(X)[0])
        return self.classes_.take(best)

    def decision_function(self, X: Any) -> Floats:
        """Return a score for each class, or for two classes one that favours the second."""
        return self._decision(*self._total(X))

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's class probabilities, in the order of `classes_`."""
        return np.asarray(softmax(self._log_odds(*self._total(X)), axis=1))

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the natural logarithm of `predict_proba`."""
        return np.asarray(log_softmax(self._log_odds(*self._total(X)), axis=1))

    def staged_predict(self, X: Any) -> Iterator[NDArray[Any]]:
        """Yield `predict` after each round."""
        return (self.classes_.take(_core.best_columns(total)) for total, _ in self._stages(X))

    def staged_decision_function(self, X: Any) -> Iterator[Floats]:
        """Yield `decision_function` after each round."""
        return (self._decision(*stage) for stage in self._stages(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Floats]:
        """Yield `predict_proba` after each round."""
        return (softmax(self._log_odds(*stage), axis=1) for stage in self._stages(X))

    def _read_target(self, y: Any, X: Any) -> NDArray[Any]:
        self._is_real = self.algorithm == "real"
        if self._is_real and not hasattr(self.estimator_, "predict_proba"):
            raise ValueError('algorithm="real" needs an estimator that has predict_proba.')
        return super()._read_target(y, X)

    def _resamples(self) -> bool:
        return self.resample

    def _output(self) -> Output:
        return "confidence" if self._is_real else "vote"

    def _judge(self, outputs: NDArray[Any], y: NDArray[Any], shares: Floats) -> Verdict:
        wrong = (_core.best_columns(outputs) if self._is_real else outputs) != y
        error = float((shares * wrong).sum() / shares.sum())
        if self._is_real:
            return self._judge_confidences(outputs, y, error)
        # SAMME asks only that a member beat one guess among the classes.
        rivals = 1 if self.algorithm == "m1" else self.n_classes_ - 1
        if error == 0 or error >= rivals / (rivals + 1) - ROUNDING:
            return Verdict(error)
        vote = self.learning_rate * math.log(rivals * (1 - error) / error)
        return Verdict(error, vote, np.maximum(wrong, math.exp(-vote)))

    def _judge_confidences(self, confidences: Floats, y: NDArray[Any], error: float) -> Verdict:
        margins = confidences[np.arange(len(y)), y] - confidences.mean(axis=1)
        if np.ptp(margins) < ROUNDING:  # the weights would stay as they are
            return Verdict(error, self.learning_rate if error == 0 or margins[0] > ROUNDING else 0)
        factors = np.exp((margins.min() - margins) * (self.learning_rate * LOG_RANGE))
        return Verdict(error, self.learning_rate, factors)

    def _perfect_vote(self, teacher: Teacher, rounds: list[Round], y: NDArray[Any]) -> float:
        if not rounds or self._is_real:
            return 1
        committee = teacher.committee([own.member for own in rounds])
        total = committee.total(teacher.data, "vote", np.array([own.vote for own in rounds]))
        return max(1, 1.001 * float((total.max(axis=1) - total[np.arange(len(y)), y]).max()))

    def _predict_so_far(self, outputs: list[Floats], votes: Floats) -> NDArray[Any]:
        outputs[:] = [sum(outputs[:-1]) + votes[-1] * outputs[-1]]
        return np.asarray(outputs[0].argmax(axis=1))

    def _total(self, X: Any) -> tuple[Floats, float]:
        """Each class's weighted votes, and the weight of all members."""
        committee, votes = self._committee(), self._votes()
        queries, output = self._read_queries(X), self._output()
        # In a multiway tree, a row's probabilities may blend leaves before their logarithm.
        if self._is_real and "_forest" in vars(self) and not self._forest.task.multiway:
            confident = self._derive("confident", lambda: with_confidences(self._forest))
            committee, output = TreeCommittee(confident, self.n_jobs), "value"
        return committee.total(queries, output, votes), float(votes.sum())

    def _stages(self, X: Any) -> Iterator[tuple[Floats, float]]:
        outputs = self._committee().each(self._read_queries(X), self._output())
        total: Any = 0
        for vote, weight, own in zip(self._votes(), self._votes().cumsum(), outputs, strict=True):
            total = total + vote * own
            yield total, weight

    def _log_odds(self, total: Floats, weight: float) -> Floats:
        """Up to a constant for each row."""
        if self._is_real:
            return np.asarray(total * LOG_RANGE)
        return total * (self.n_classes_ / max(self.n_classes_ - 1, 1) ** 2 / weight)

    def _decision(self, total: Floats, weight: float) -> Floats:
        odds = self._log_odds(total, weight)
        if self.n_classes_ == 2:
            return (odds[:, 1] - odds[:, 0]) / (2 if self._is_real else 1)
        return np.asarray((odds - odds.mean(axis=1, keepdims=True)) * (self.n_classes_ - 1))


@documented
class AdaBoostRegressor(RegressorMixin, Boosting):
    """AdaBoost.R2 (Drucker 1997): members learn from rows drawn by weight, and the median wins.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}
    """

    loss: str

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **Boosting._parameter_constraints,
        "loss": [StrOptions({"linear", "square", "exponential"})],
    }
    _default_depth = 3

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        random_state: Any = None,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 20,
        tol: float = 1e-4,
        categorical_features: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._keep_parameters(locals())

    def predict(self, X: Any) -> Floats:
        """Return the median of the members' predictions, weighted by their votes."""
        return self._median(self._committee().quantities(self._read_queries(X)), self._votes())

    def staged_predict(self, X: Any) -> Iterator[Floats]:
        """Yield `predict` after each round."""
        quantities, votes = self._committee().quantities(self._read_queries(X)), self._votes()
        return (self._median(quantities[:, :n], votes[:n]) for n in range(1, len(votes) + 1))

    def _resamples(self) -> bool:
        return True

    def _output(self) -> Output:
        return "value"

    def _judge(self, outputs: NDArray[Any], y: NDArray[Any], shares: Floats) -> Verdict:
        losses = np.abs(outputs[:, 0] - y)
        if not np.isfinite(largest := losses.max()):
            raise ValueError("A member predicted NaN or infinity, so it cannot be boosted.")
        losses /= largest or 1
        if self.loss != "linear":
            losses = losses**2 if self.loss == "square" else -np.expm1(-losses)
        error = float((shares * losses).sum() / shares.sum())
        if error == 0 or error >= 0.5:
            return Verdict(error)
        vote = self.learning_rate * math.log((1 - error) / error)
        return Verdict(error, vote, np.exp((losses - losses.max()) * vote))

    def _predict_so_far(self, outputs: list[Floats], votes: Floats) -> NDArray[Any]:
        return self._median(np.hstack(outputs), votes)

    def _median(self, quantities: Floats, votes: Floats) -> Floats:
        threads = thread_count(self.n_jobs) if len(quantities) > 64 else 1
        return _core.weighted_medians(quantities.ravel(), votes, threads)
