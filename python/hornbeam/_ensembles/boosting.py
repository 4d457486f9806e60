"""AdaBoost's rounds: fit a member, give it a vote, and shift weight to the rows that it missed."""

import warnings
from collections.abc import Callable, Iterator
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from hornbeam import _core
from hornbeam._base.early_stopping import EarlyStopping
from hornbeam._base.progress import progress_bar
from hornbeam._base.sampling import INT32_MAX, Sampling
from hornbeam._base.sklearn_private import Interval, num_samples
from hornbeam._base.slicing import take_rows
from hornbeam._base.threads import thread_count
from hornbeam._data.alignment import check_row_order
from hornbeam._data.rows import hold_out, weighted_rows
from hornbeam._data.targets import Floats, read_known_labels, read_regression_targets, read_weights
from hornbeam._ensembles.base import EnsembleEstimator, MemberFitter
from hornbeam._ensembles.model_fitter import best_class
from hornbeam._trees.fitter import Convert
from hornbeam._trees.magnitudes import r_squared

# No row's fraction of the weight falls under this, so that it can still come back.
MIN_WEIGHT = np.finfo(np.float64).eps


class Verdict(NamedTuple):
    """What one round's member is worth."""

    error: float
    vote: float = 0  # 0 if it is useless
    factors: Floats | None = None  # for the rows' weights, at most 1; None ends the boosting


class Round(NamedTuple):
    member: Any
    seed: int
    error: float
    vote: float


class Validation(NamedTuple):
    X: Any
    y: NDArray[Any]
    weights: Floats | None


class Boosting(EnsembleEstimator):
    n_estimators: int
    learning_rate: float
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    tol: float
    resample: bool
    estimator_weights_: Floats

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **EnsembleEstimator._parameter_constraints,
        "n_estimators": [Interval(Integral, 1, INT32_MAX, closed="both")],
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
        "early_stopping": ["boolean"],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "n_iter_no_change": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
    }
    _state_names = EnsembleEstimator._state_names | {
        "estimator_weights_",
        "estimator_errors_",
        "validation_scores_",
    }

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Boost. `X_val` and `y_val` turn on early stopping, in place of held-out rows."""
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together.")
        check_row_order(X, y, sample_weight)
        check_row_order(X_val, y_val)
        with self._fitting() as staged:
            seed = self._seed()
            training, y = staged._read_table(X), staged._read_target(y, X)
            given = read_weights(sample_weight, len(y))
            rows = weighted_rows(len(y), given)
            weights = np.ones(len(y)) if given is None else given
            validation = None if X_val is None else staged._read_validation(X_val, y_val)
            if self.early_stopping and validation is None:
                labels, random = y if is_classifier(self) else None, np.random.default_rng(seed)
                rows, held = hold_out(rows, self.validation_fraction, labels, random)
                validation = Validation(take_rows(X, held), y[held], weights[held])
            if len(rows) < len(y):
                training = staged._read_table(take_rows(X, rows))
                y, weights = y[rows], weights[rows]
            if validation:
                validation = validation._replace(X=staged._read_known_columns(validation.X))
            staged._train(staged._fitter(training, y), y, weights, validation, seed)
        return self

    def staged_predict(self, X: Any) -> Iterator[NDArray[Any]]:
        raise NotImplementedError

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield the accuracy or R² after each round."""
        check_row_order(X, y, sample_weight)
        return (self._score(y, stage, sample_weight) for stage in self.staged_predict(X))

    @property
    def feature_importances_(self) -> Floats:
        """The members' importances, averaged by their votes."""
        check_is_fitted(self)
        if "_forest" in vars(self):
            by_member = self._forest.importances(thread_count(self.n_jobs))
        else:
            by_member = np.array([member.feature_importances_ for member in self._models])
        return np.asarray(np.average(by_member, axis=0, weights=self._votes()))

    def _votes(self) -> Floats:
        return np.ascontiguousarray(self.estimator_weights_[: len(self._seeds)], np.float64)

    def _score(self, y: Any, predicted: Any, weights: Any) -> float:
        if is_classifier(self):
            return float(accuracy_score(y, predicted, sample_weight=weights))
        return r_squared(y, predicted, weights)

    def _rounds(
        self, fitter: MemberFitter, y: NDArray[Any], weights: Floats, seed: int
    ) -> Iterator[Round]:
        draws = len(y) if self.resample or not fitter.takes_weights else 0
        rounds: list[Round] = []
        for member_seed in _core.tree_seeds(seed, self.n_estimators):
            weights = np.maximum(weights / weights.sum(), MIN_WEIGHT)
            sampling = Sampling(len(y), weights, draws)
            member, outputs = fitter.fit_one(sampling, member_seed, self._convert())
            error, vote, factors = self._judge(outputs, y, weights)
            if error == 0 and factors is None:
                vote = self._perfect_vote(fitter, rounds, y)
            elif vote == 0 and not rounds:
                warnings.warn(
                    f"The first member's error of {error:.3f} is too high to boost, so it is the "
                    "whole model. Use a stronger estimator.",
                    stacklevel=4,
                )
                vote = 1
            if vote > 0:
                rounds.append(Round(member, member_seed, error, vote))
                yield rounds[-1]
            if factors is None:
                return
            weights = weights * factors

    def _train(
        self,
        fitter: MemberFitter,
        y: NDArray[Any],
        weights: Floats,
        validation: Validation | None,
        seed: int,
    ) -> None:
        rounds: list[Round] = []
        stopping = EarlyStopping(self.n_iter_no_change, self.tol, "last_improvement")
        score_next = validation and self._validator(fitter, validation)
        with progress_bar(self.verbose, self.n_estimators, "round") as progress:
            for latest in self._rounds(fitter, y, weights, seed):
                rounds.append(latest)
                if progress:
                    progress(len(rounds))
                if score_next and stopping.should_stop(score_next(latest)):
                    break
        kept = rounds[: stopping.last_improvement + 1] if validation else rounds
        members, seeds, errors, votes = zip(*kept, strict=True)
        fitter.store(self, members)
        self._seeds = np.array(seeds, np.uint32)
        unused = self.n_estimators - len(members)
        self.estimator_errors_ = np.append(errors, np.ones(unused))
        self.estimator_weights_ = np.append(votes, np.zeros(unused))
        self.validation_scores_ = np.array(stopping.scores) if validation else None

    def _validator(self, fitter: MemberFitter, validation: Validation) -> Callable[[Round], float]:
        """Return a function that takes in each round, and returns the score with it."""
        predict_with = self._running_predictor(len(validation.y))

        def score_next(latest: Round) -> float:
            member = fitter.ensemble([latest.member], votes=self._convert() is best_class)
            predicted = predict_with(member.scores(validation.X), latest.vote)
            return self._score(validation.y, predicted, validation.weights)

        return score_next

    def _read_validation(self, X: Any, y: Any) -> Validation:
        rows = num_samples(X)
        if is_classifier(self):
            return Validation(X, read_known_labels(self, y, rows, self.classes_), None)
        return Validation(X, read_regression_targets(self, y, rows), None)

    def _perfect_vote(self, fitter: MemberFitter, rounds: list[Round], y: NDArray[Any]) -> float:
        return 1

    def _convert(self) -> Convert:
        """What `_judge` needs of a member's values."""
        raise NotImplementedError

    def _judge(self, outputs: NDArray[Any], y: NDArray[Any], weights: Floats) -> Verdict:
        raise NotImplementedError

    def _running_predictor(self, rows: int) -> Callable[[Floats, float], NDArray[Any]]:
        """Return a function that takes in each member's values and vote, and predicts with it."""
        raise NotImplementedError

    def _check_state(self) -> None:
        super()._check_state()
        votes = vars(self).get("estimator_weights_", ())
        has_all = np.ndim(votes) == 1 and np.size(votes) >= len(self._seeds)
        if not (has_all and (self._votes() > 0).all()):
            raise ValueError("Damaged model: its votes do not match its members.")
