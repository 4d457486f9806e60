"""AdaBoost's rounds: fit a member, give it a vote, and shift weight to the rows that it missed."""

import warnings
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from hornbeam import _core
from hornbeam._base.progress import progress_bar
from hornbeam._base.sampling import INT32_MAX, Sampling
from hornbeam._base.sklearn_private import Interval, num_samples
from hornbeam._base.slicing import take_rows
from hornbeam._base.threads import thread_count
from hornbeam._data.alignment import check_row_order
from hornbeam._data.rows import hold_out, weighted_rows
from hornbeam._data.targets import Floats, read_known_labels, read_regression_targets, read_weights
from hornbeam._ensembles.base import Ensemble
from hornbeam._ensembles.committees import Output
from hornbeam._ensembles.teachers import Teacher
from hornbeam._trees.magnitudes import r_squared

# No row's share of the weight falls under this, so that it can still come back.
MIN_SHARE = np.finfo(np.float64).eps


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


class Boosting(Ensemble):
    n_estimators: int
    learning_rate: float
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    tol: float
    estimator_weights_: Floats

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **Ensemble._parameter_constraints,
        "n_estimators": [Interval(Integral, 1, INT32_MAX, closed="both")],
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
        "early_stopping": ["boolean"],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "n_iter_no_change": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
    }
    _state_names = Ensemble._state_names | {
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
            lesson, y = staged._read_table(X), staged._read_target(y, X)
            given = read_weights(sample_weight, len(y))
            rows, weights = (
                weighted_rows(len(y), given),
                np.ones(len(y)) if given is None else given,
            )
            validation = None if X_val is None else staged._read_validation(X_val, y_val)
            if self.early_stopping and validation is None:
                labels = y if is_classifier(self) else None
                rows, held = hold_out(
                    rows, self.validation_fraction, labels, np.random.default_rng(seed)
                )
                validation = Validation(take_rows(X, held), y[held], weights[held])
            if len(rows) < len(y):
                lesson, y, weights = staged._read_table(take_rows(X, rows)), y[rows], weights[rows]
            if validation:
                validation = validation._replace(X=staged._read_queries(validation.X))
            staged._train(staged._teacher(lesson, y), y, weights, validation, seed)
        return self

    def staged_predict(self, X: Any) -> Iterator[NDArray[Any]]:
        raise NotImplementedError

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield the accuracy or R² after each round."""
        check_row_order(X, y, sample_weight)
        return (self._score(y, own, sample_weight) for own in self.staged_predict(X))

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
        return self.estimator_weights_[: len(self._seeds)]

    def _score(self, y: Any, predicted: Any, weights: Any) -> float:
        if is_classifier(self):
            return float(accuracy_score(y, predicted, sample_weight=weights))
        return r_squared(y, predicted, weights)

    def _rounds(
        self, teacher: Teacher, y: NDArray[Any], shares: Floats, seed: int
    ) -> Iterator[Round]:
        draws = len(y) if self._resamples() or not teacher.takes_weights else 0
        rounds: list[Round] = []
        for own_seed in _core.tree_seeds(seed, self.n_estimators):
            shares = np.maximum(shares / shares.sum(), MIN_SHARE)
            member, outputs = teacher.teach(
                Sampling(len(y), shares, draws), own_seed, self._output()
            )
            error, vote, factors = self._judge(outputs, y, shares)
            if error == 0 and factors is None:
                vote = self._perfect_vote(teacher, rounds, y)
            elif vote == 0 and not rounds:
                warnings.warn(
                    f"The first member's error of {error:.3f} is too high to boost, so it is the "
                    "whole model. Use a stronger estimator.",
                    stacklevel=4,
                )
                vote = 1
            if vote > 0:
                rounds.append(Round(member, own_seed, error, vote))
                yield rounds[-1]
            if factors is None:
                return
            shares = shares * factors

    def _train(
        self,
        teacher: Teacher,
        y: NDArray[Any],
        weights: Floats,
        validation: Validation | None,
        seed: int,
    ) -> None:
        rounds: list[Round] = []
        outputs: list[Floats] = []
        scores: list[float] = []
        best = 0
        with progress_bar(self.verbose, self.n_estimators, "round") as progress:
            for own in self._rounds(teacher, y, weights, seed):
                rounds.append(own)
                if progress:
                    progress(len(rounds))
                if validation is None:
                    continue
                outputs.extend(teacher.committee([own.member]).each(validation.X, self._output()))
                predicted = self._predict_so_far(outputs, np.array([done.vote for done in rounds]))
                scores.append(self._score(validation.y, predicted, validation.weights))
                if scores[-1] > scores[best] + self.tol:
                    best = len(scores) - 1
                if len(scores) - 1 - best >= self.n_iter_no_change:
                    break
        members, seeds, errors, votes = zip(
            *(rounds[: best + 1] if scores else rounds), strict=True
        )
        self._keep_members(members)
        self._seeds = np.array(seeds, np.uint32)
        unused = self.n_estimators - len(members)
        self.estimator_errors_ = np.append(errors, np.ones(unused))
        self.estimator_weights_ = np.append(votes, np.zeros(unused))
        self.validation_scores_ = np.array(scores) if scores else None

    def _read_validation(self, X: Any, y: Any) -> Validation:
        rows = num_samples(X)
        if is_classifier(self):
            return Validation(X, read_known_labels(self, y, rows, self.classes_), None)
        return Validation(X, read_regression_targets(self, y, rows), None)

    def _perfect_vote(self, teacher: Teacher, rounds: list[Round], y: NDArray[Any]) -> float:
        return 1

    def _resamples(self) -> bool:
        raise NotImplementedError

    def _output(self) -> Output:
        raise NotImplementedError

    def _judge(self, outputs: NDArray[Any], y: NDArray[Any], shares: Floats) -> Verdict:
        raise NotImplementedError

    def _predict_so_far(self, outputs: list[Floats], votes: Floats) -> NDArray[Any]:
        """Class indices or quantities, just after one more member's outputs were appended.

        It may merge the list's entries.
        """
        raise NotImplementedError

    def _check_state(self) -> None:
        super()._check_state()
        votes = vars(self).get("estimator_weights_", ())
        if (
            np.ndim(votes) != 1
            or np.size(votes) < len(self._seeds)
            or not (self._votes() > 0).all()
        ):
            raise ValueError("Damaged model: its votes do not match its members.")
