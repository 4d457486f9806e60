"""Bagging: members that each learn from their own rows and columns, and are averaged."""

import zlib
from functools import cache
from numbers import Integral
from typing import Any, ClassVar, Self

import joblib
import numpy as np
from numpy.typing import NDArray
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from hornbeam import _core
from hornbeam._base.docstrings import documenter
from hornbeam._base.progress import progress_bar
from hornbeam._base.sampling import (
    COUNT_OR_FRACTION,
    INT32_MAX,
    Sampling,
    SamplingEnsemble,
    count_draws,
    count_features,
    draw_columns,
)
from hornbeam._base.sklearn_private import HasMethods, Interval, StrOptions, num_samples
from hornbeam._base.slicing import take_columns, take_rows
from hornbeam._base.threads import thread_count
from hornbeam._data.alignment import ClassifierMixin, RegressorMixin, check_row_order
from hornbeam._data.targets import Floats, read_outputs, read_weights, split_outputs
from hornbeam._ensembles.base import Ensemble, Lesson
from hornbeam._ensembles.committees import ModelCommittee, Output, ask
from hornbeam._ensembles.docstrings import BAGGING, BAGGING_ATTRIBUTES
from hornbeam._ensembles.teachers import ModelTeacher, Teacher
from hornbeam._trees.magnitudes import r_squared
from hornbeam._trees.out_of_bag_scores import Fold, mean_votes, split_folds

documented = documenter(BAGGING, BAGGING_ATTRIBUTES)

# How much of X a warm start compares with the last fit's.
CHECKED_CELLS, MIN_CHECKED_ROWS = 1 << 14, 64


class Bagging(SamplingEnsemble, Ensemble):
    max_samples: float | None
    max_features: float
    bootstrap: bool
    bootstrap_features: bool
    oob_score: bool
    _columns: NDArray[np.int32]  # by member; absent if each reads all
    _data_checksum: str

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **Ensemble._parameter_constraints,
        "estimator": [HasMethods(["fit", "predict"]), list, tuple, None],
        "n_estimators": [Interval(Integral, 1, INT32_MAX, closed="both")],
        "max_samples": [*COUNT_OR_FRACTION, None],
        "max_features": COUNT_OR_FRACTION,
        "bootstrap": ["boolean"],
        "bootstrap_features": ["boolean"],
        "oob_score": ["boolean"],
        "warm_start": ["boolean"],
    }
    _state_names = (
        Ensemble._state_names
        | SamplingEnsemble._state_names
        | {"_columns", "_data_checksum", "oob_score_", "oob_decision_function_", "oob_prediction_"}
    )
    _default_depth = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the members. Weights are the rows' odds of being drawn."""
        check_row_order(X, y, sample_weight)
        with self._fitting() as staged:
            schema = vars(self).get("_schema") if self._resumes(self) else None
            lesson, y = staged._read_table(X, schema), staged._read_target(y, X)
            sampling = staged._sample(len(y), read_weights(sample_weight, len(y)))
            staged._data_checksum = _checksum_rows(X, y, staged.n_features_in_)
            kept = staged._plan_members(
                self, sampling, lambda: vars(self).get("_data_checksum") == staged._data_checksum
            )
            columns = staged._draw_columns(self, kept, lesson)
            members = [] if not kept else [self._forest] if lesson.tree else list(self._models)
            if kept < self.n_estimators:
                teacher = staged._teacher(lesson, y, None if columns is None else columns.shape[1])
                if isinstance(teacher, ModelTeacher):  # their turns go on from the kept members'
                    turn = kept % len(teacher.templates)
                    teacher.templates = [*teacher.templates[turn:], *teacher.templates[:turn]]
                with progress_bar(self.verbose, self.n_estimators - kept, "member") as progress:
                    members += teacher.teach_all(sampling, staged._seeds[kept:], columns, progress)
            staged._keep_members(members)
            if self.oob_score:
                staged._score_out_of_bag(lesson, y)
        return self

    @property
    def estimators_features_(self) -> list[NDArray[np.int32]]:
        """The columns that each member drew, in rising order."""
        check_is_fitted(self)
        columns, count = self._member_columns(), self.n_features_in_
        return list(draw_columns(self._seeds, count, count) if columns is None else columns)

    def _member_columns(self) -> Any:
        return vars(self).get("_columns")

    def _sample(self, rows: int, weights: Floats | None) -> Sampling:
        draws = count_draws(self.max_samples, rows, weights)
        if self.bootstrap:
            return Sampling(rows, weights, draws)
        if draws > rows:
            raise ValueError(
                f"Effective max_samples={draws} must be <= n_samples={rows} to be able to sample "
                "without replacement."
            )
        drawable = rows if weights is None else np.count_nonzero(weights)
        if draws < drawable:
            return Sampling(rows, weights, draws, replace=False)
        if self.oob_score:
            raise ValueError("Out of bag estimation needs bootstrap=True, or fewer max_samples.")
        return Sampling(rows, weights, int(drawable), replace=False)

    def _draw_columns(self, old: Self, kept: int, lesson: Lesson) -> Any:
        """Store every member's columns, and return the new members', or None if they are all."""
        total = self.n_features_in_
        count = count_features(self.max_features, total)
        reads_all = count == total and not self.bootstrap_features
        if kept and (
            ("_forest" in vars(old)) != bool(lesson.tree)
            or (old._member_columns() is None) != reads_all
            or len(old.estimators_features_[0]) != count
        ):
            raise ValueError(
                "warm_start needs the same kind of estimator, and the same max_features."
            )
        if reads_all:
            return None
        for template in () if lesson.tree else self._checked_templates():
            for name in ("categorical_features", "monotonic_cst"):
                value = getattr(template, name, None)
                if value is not None and not isinstance(value, str):
                    raise ValueError(f"{name} cannot follow the columns that each member draws.")
        self._columns = draw_columns(self._seeds, count, total, self.bootstrap_features)
        if kept:
            self._columns[:kept] = old._columns
        return self._columns[kept:]

    def _output(self) -> Output:
        return "value"

    def _average(self, X: Any) -> Floats:
        committee = self._committee()
        total = committee.total(self._read_queries(X), self._output())
        total /= len(committee)
        return total

    def _score_out_of_bag(self, lesson: Lesson, y: NDArray[Any]) -> None:
        sampling = self._known_sampling()
        if lesson.tree:
            is_hard, threads = self._output() == "vote", thread_count(self.n_jobs)
            tallies, voters = self._forest.tally_out_of_bag(
                lesson.data, is_hard, sampling.sampler(), self._seeds, threads
            )
        else:
            classes, columns = self._member_classes(), self._member_columns()
            tallies = np.zeros((len(y), y[0].size if classes is None else len(classes)))
            voters = np.zeros(len(y), np.int64)
            for index, drawn in enumerate(self.estimators_samples_):
                if len(rows := np.flatnonzero(np.bincount(drawn, minlength=len(y)) == 0)):
                    X, own = (
                        take_rows(lesson.data, rows),
                        None if columns is None else columns[index],
                    )
                    tallies[rows] += ask(self._models[index], X, own, classes, self._output())
                    voters[rows] += 1
        count = count_features(self.max_features, self.n_features_in_)
        teacher = cache(lambda: self._teacher(lesson, y, count))
        votes, voted = mean_votes(
            tallies,
            voters,
            sampling,
            split_folds(sampling, y, self._seeds),
            lambda fold: self._sum_fold_votes(teacher(), fold, count),
        )
        self._keep_out_of_bag(votes)
        self.oob_score_ = self._score_votes(y[voted], votes[voted]) if voted.any() else np.nan

    def _sum_fold_votes(self, teacher: Teacher, fold: Fold, count: int) -> Floats:
        """Fit a fold's members, each to `count` columns, and add up their votes for its rows."""
        columns = None
        if self._member_columns() is not None:
            columns = draw_columns(fold.seeds, count, self.n_features_in_, self.bootstrap_features)
        members = teacher.teach_all(fold.sampling, fold.seeds, columns, None)
        if not isinstance(teacher, ModelTeacher):
            return teacher.committee(members).total(teacher.data, self._output())[fold.rows]
        committee = ModelCommittee(members, self._member_classes(), self.n_jobs, columns)
        return committee.total(take_rows(teacher.data, fold.rows), self._output())

    def _keep_out_of_bag(self, votes: Floats) -> None:
        raise NotImplementedError

    def _score_votes(self, y: NDArray[Any], votes: Floats) -> float:
        raise NotImplementedError


def _checksum_rows(X: Any, y: NDArray[Any], columns: int) -> str:
    """Of y and a fixed sample of X's rows: enough to notice other rows, or another order."""
    count = min(max(CHECKED_CELLS // columns, MIN_CHECKED_ROWS), len(y))
    rows = _core.Sampler(len(y), None, count, False).draw(np.zeros(1, np.uint32))[0]
    return str(joblib.hash((take_rows(X, np.sort(rows)), zlib.crc32(np.ascontiguousarray(y).data))))


def _members_decide(bagging: "BaggingClassifier") -> bool:
    return all(hasattr(template, "decision_function") for template in bagging._templates())


@documented
class BaggingClassifier(ClassifierMixin, Bagging):
    """Bagging of any classifier, or of several kinds.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : ndarray
        The sorted class labels.
    oob_decision_function_ : ndarray
        Each training row's out-of-bag class probabilities, if `oob_score` is set.
    {attributes}
    """

    voting: str

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **Bagging._parameter_constraints,
        "voting": [StrOptions({"soft", "hard"})],
    }

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        voting: str = "soft",
        categorical_features: Any = None,
    ) -> None:
        self._keep_parameters(locals())

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the most probable class of each row; among equals, the first in `classes_`."""
        best = _core.best_columns(self._average(X))
        return self.classes_.take(best)

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's class probabilities, in the order of `classes_`."""
        return self._average(X)

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the natural logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self._average(X))

    @available_if(_members_decide)  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Floats:
        """Return the mean `decision_function` of the members that know every class."""
        self._require_fitted()
        X, columns = self._read_queries(X), self._member_columns()
        scores = [
            model.decision_function(X if columns is None else take_columns(X, columns[index]))
            for index, model in enumerate(self._models)
            if len(model.classes_) == self.n_classes_ > 1
        ]
        if not scores:
            raise ValueError("No member knows every class, so their scores cannot be averaged.")
        return np.asarray(np.mean(scores, axis=0))

    def _member_classes(self) -> NDArray[Any]:
        return np.arange(self.n_classes_)

    def _output(self) -> Output:
        # Checked here too, because it can be changed after fitting.
        if self.voting not in ("soft", "hard"):
            self._validate_params()
        return "vote" if self.voting == "hard" else "value"

    def _keep_out_of_bag(self, votes: Floats) -> None:
        self.oob_decision_function_ = votes

    def _score_votes(self, y: NDArray[Any], votes: Floats) -> float:
        return float(np.mean(votes.argmax(axis=1) == y))


@documented
class BaggingRegressor(RegressorMixin, Bagging):
    """Bagging of any regressor, or of several kinds.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    oob_prediction_ : ndarray
        Each training row's out-of-bag prediction, if `oob_score` is set.
    {attributes}
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        categorical_features: Any = None,
    ) -> None:
        self._keep_parameters(locals())

    def predict(self, X: Any) -> Floats:
        """Return the members' mean prediction, with a column for each output if y had several."""
        return _by_output(self._average(X))

    def _read_target(self, y: Any, X: Any) -> NDArray[Any]:
        return (
            read_outputs(self, y, num_samples(X))
            if split_outputs(y)
            else super()._read_target(y, X)
        )

    def _keep_out_of_bag(self, votes: Floats) -> None:
        self.oob_prediction_ = _by_output(votes)

    def _score_votes(self, y: NDArray[Any], votes: Floats) -> float:
        return r_squared(y, votes)


def _by_output(values: Floats) -> Floats:
    return values[:, 0] if values.shape[1] == 1 else values
