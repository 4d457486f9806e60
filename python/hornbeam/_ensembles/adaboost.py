"""AdaBoost's rules: SAMME, M1 and SAMME.R for classes, and R2 for regression."""

import math
from collections.abc import Callable, Iterator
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
from hornbeam._ensembles.base import Ensemble, MemberFitter
from hornbeam._ensembles.boosting import Boosting, Round, Verdict
from hornbeam._ensembles.docstrings import BOOSTING, BOOSTING_ATTRIBUTES
from hornbeam._ensembles.model_ensemble import ModelEnsemble
from hornbeam._ensembles.model_fitter import best_class
from hornbeam._trees.ensemble import TreeEnsemble
from hornbeam._trees.fitter import Convert

documented = documenter(BOOSTING, BOOSTING_ATTRIBUTES)

# An error within this of the limit has reached it but for rounding.
ROUNDING = 1e-12

# Probabilities are clipped to this before their logarithm, which a pure leaf would make infinite.
MIN_PROBABILITY = 1e-6
LOG_RANGE = -math.log(MIN_PROBABILITY)


def confidence(probabilities: Floats) -> Floats:
    """The clipped logarithm, moved to run from 0 to 1: a class that a leaf lacks still adds 0."""
    logarithms: Floats = np.log(np.maximum(probabilities, MIN_PROBABILITY))
    return np.clip(1 + logarithms / LOG_RANGE, 0, 1)


def with_confidences(forest: _core.Forest) -> _core.Forest:
    """The same trees, whose leaves hold the confidences of their class probabilities."""
    arrays = forest.to_arrays(1)
    if "mixed_shares" in arrays:
        arrays["mixed_shares"] = confidence(arrays["mixed_shares"])
    return _core.Forest.from_arrays(forest.task, arrays, 1)


@documented
class AdaBoostClassifier(ClassifierMixin, Boosting):
    """AdaBoost for any number of classes.

    Boosting ends at a member that makes no error, which gets a vote of 1, or as much more as it
    takes to outvote the others on every training row. It also ends at a member that is too weak,
    which is dropped. If that is the first, it is kept as the whole model, with a warning.
    """

    algorithm: str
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
        if self._blends():
            best = _core.best_columns(self._total(X)[0])
            return self.classes_.take(best)  # type: ignore[no-any-return]
        return self._predict_labels(X)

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

    def _convert(self) -> Convert:
        return confidence if self._is_real else best_class

    def _judge(self, outputs: NDArray[Any], y: NDArray[Any], weights: Floats) -> Verdict:
        wrong = (_core.best_columns(outputs) if self._is_real else outputs) != y
        error = float((weights * wrong).sum() / weights.sum())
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

    def _perfect_vote(self, fitter: MemberFitter, rounds: list[Round], y: NDArray[Any]) -> float:
        if not rounds or self._is_real:
            return 1
        members, _, _, votes = zip(*rounds, strict=True)
        so_far = fitter.ensemble(members, weights=np.array(votes, float), votes=True)
        total = so_far.scores(fitter.data)
        return max(1, 1.001 * float((total.max(axis=1) - total[np.arange(len(y)), y]).max()))

    def _running_predictor(self, rows: int) -> Callable[[Floats, float], NDArray[Any]]:
        total = np.zeros((rows, self.n_classes_))

        def predict_with(values: Floats, vote: float) -> NDArray[Any]:
            total[:] += vote * (confidence(values) if self._is_real else values)
            return _core.best_columns(total)

        return predict_with

    def _ensemble(self) -> Ensemble:
        votes = self._votes()
        if "_models" in vars(self):
            return self._combined(votes, "sum", not self._is_real)
        forest = self._forest
        if self._is_real:
            forest = self._derive("confident", lambda: with_confidences(self._forest))
        scale = self._scale(sum(votes.tolist()))
        return TreeEnsemble(
            forest, votes, None, "sum", not self._is_real, False, self.n_jobs, "softmax", scale
        )

    def _blends(self) -> bool:
        """Whether a member's confidences are of probabilities that no one leaf holds."""
        self._require_fitted()
        return self._is_real and ("_models" in vars(self) or self._forest.task.multiway)

    def _total(self, X: Any) -> tuple[Floats, float]:
        """Each class's weighted votes, and the weight of all members."""
        return self._explained_scores(self._read_queries(X)), float(self._votes().sum())

    def _explained_scores(self, queries: Any) -> Floats:
        if not self._blends():
            return self._ensemble().scores(queries)
        parts = zip(self._votes(), self._combined(None, "sum", False).each(queries), strict=True)
        return np.asarray(sum(vote * confidence(values) for vote, values in parts))

    def _from_scores(self, scores: Floats) -> Floats:
        return self._decision(scores, float(self._votes().sum()))

    def _stages(self, X: Any) -> Iterator[tuple[Floats, float]]:
        queries, votes = self._read_queries(X), self._votes()
        members = self._combined(None, "sum", not self._is_real)
        if isinstance(members, ModelEnsemble):  # workers would run ahead of the caller
            members = members._replace(n_jobs=1)
        total: Any = 0
        for vote, weight, values in zip(votes, votes.cumsum(), members.each(queries), strict=True):
            total = total + vote * (confidence(values) if self._is_real else values)
            yield total, weight

    def _scale(self, weight: float) -> float:
        """Turns the classes' totals into log odds, up to a constant for each row."""
        if self._is_real:
            return LOG_RANGE
        return self.n_classes_ / max(self.n_classes_ - 1, 1) ** 2 / weight

    def _log_odds(self, total: Floats, weight: float) -> Floats:
        return total * self._scale(weight)

    def _decision(self, total: Floats, weight: float) -> Floats:
        odds = self._log_odds(total, weight)
        if self.n_classes_ == 2:
            return (odds[..., 1] - odds[..., 0]) / (2 if self._is_real else 1)
        return np.asarray((odds - odds.mean(axis=-1, keepdims=True)) * (self.n_classes_ - 1))


@documented
class AdaBoostRegressor(RegressorMixin, Boosting):
    """AdaBoost.R2 (Drucker 1997): members learn from rows drawn by weight, and the median wins."""

    loss: str
    resample = True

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
        return self._predict_scores(X)[:, 0]

    def staged_predict(self, X: Any) -> Iterator[Floats]:
        """Yield `predict` after each round."""
        queries = self._read_queries(X)
        by_member = self._ensemble().member_values(queries).T
        predict_with = self._running_predictor(by_member.shape[1])
        return (predict_with(*stage) for stage in zip(by_member, self._votes(), strict=True))

    def _convert(self) -> Convert:
        return np.asarray

    def _judge(self, outputs: NDArray[Any], y: NDArray[Any], weights: Floats) -> Verdict:
        losses = np.abs(outputs[:, 0] - y)
        if not np.isfinite(largest := losses.max()):
            raise ValueError("A member predicted NaN or infinity, so it cannot be boosted.")
        losses /= largest or 1
        if self.loss != "linear":
            losses = losses**2 if self.loss == "square" else -np.expm1(-losses)
        error = float((weights * losses).sum() / weights.sum())
        if error == 0 or error >= 0.5:
            return Verdict(error)
        vote = self.learning_rate * math.log((1 - error) / error)
        return Verdict(error, vote, np.exp((losses - losses.max()) * vote))

    def _running_predictor(self, rows: int) -> Callable[[Floats, float], NDArray[Any]]:
        medians, threads = _core.RunningMedians(rows), thread_count(self.n_jobs)
        return lambda values, vote: medians.add(values.ravel(), vote, threads)

    def _ensemble(self) -> Ensemble:
        return self._combined(self._votes(), "median", votes=False)
