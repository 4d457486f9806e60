"""From a table to a weighted ensemble of the other learners, in one call."""

from collections.abc import Sequence
from functools import cache
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.utils import Bunch, Tags

from hornbeam._auto.calendar import Features, cycles, with_calendar
from hornbeam._auto.fitting import fit_ensemble
from hornbeam._auto.importance import permutation_importance
from hornbeam._auto.leaderboard import COLUMNS, Leaderboard
from hornbeam._auto.objective import Blend, Classification, Regression, Task
from hornbeam._auto.scoring import Scoring
from hornbeam._auto.tables import Input, read_query_table, row_chunks
from hornbeam._base.docstrings import Descriptions, documenter
from hornbeam._base.estimator import Estimator
from hornbeam._base.sklearn_private import Interval, RealNotInt
from hornbeam._data.alignment import ClassifierMixin, RegressorMixin, check_row_order
from hornbeam._data.rows import Rows, weight_fractions
from hornbeam._data.schema import Schema
from hornbeam._data.targets import (
    Floats,
    read_known_labels,
    read_regression_targets,
    read_weights,
)
from hornbeam._evaluation.folds import class_indices
from hornbeam._evaluation.trial import Trial

PARAMETERS: Descriptions = {
    "scoring": (
        "str, callable or None",
        "What the weights optimise and the leaderboard shows: a metric of `evaluate`'s reports, "
        'or a scorer of scikit-learn\'s. The default is "log_loss", or for regression "rmse".',
    ),
    "cv": (
        "int, float, splitter, list of folds or None",
        "The folds that judge the members, as in `evaluate`. None is five folds, of which a "
        "large table needs only some. For rows in time order, pass a `TimeSeriesSplit`.",
    ),
    "time_limit": (
        "float or None",
        "About how many seconds `fit` may take. The model then depends on the machine's speed.",
    ),
    "families": (
        "list of str or None",
        'The kinds of member to try, from "boosting", "forest", "network", "linear" and "kernel". '
        "None tries all that suit the table.",
    ),
    "random_state": ("int, RandomState or None", "Seeds the folds and the members."),
}
ATTRIBUTES = """\
cv_score_ : float
    The ensemble's score on rows that neither its members nor its weights were fitted on.
"""
documented = documenter(PARAMETERS, ATTRIBUTES)


class AutoModel(Estimator):
    scoring: Any
    cv_score_: float

    # Each member is the mean of some models, which come with their encoders. The baseline has none.
    _members: tuple[list[tuple[Any, Any]], ...]
    _schema: Schema
    _weights: Floats
    _powers: Floats
    _power: float
    _board: list[list[Any]]
    _metric: str
    _unclipped: Sequence[int] = ()  # the members that may extrapolate
    _calendar: Features = ()

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **Estimator._parameter_constraints,
        "scoring": [str, callable, None],
        "cv": ["cv_object", Interval(RealNotInt, 0, 1, closed="neither")],
        "time_limit": [Interval(Real, 0, None, closed="right"), None],
        "families": [list, tuple, None],
        "categorical_features": ["array-like", None],
    }
    _state_names = Estimator._state_names | {
        *("_schema", "_members", "_weights", "_powers", "_power"),
        *("_board", "_metric", "_unclipped", "_calendar", "cv_score_"),
    }
    _model_name = "_members"

    def __init__(
        self,
        *,
        scoring: Any = None,
        cv: Any = None,
        time_limit: float | None = None,
        families: Any = None,
        categorical_features: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the members and weigh them. X may have categorical columns, dates and NaN.

        Rows that share a value of `groups` stay on one side of every fold.
        """
        with self._fitting() as staged:
            fit_ensemble(staged, X, y, sample_weight, groups)
        return self

    @property
    def leaderboard_(self) -> Leaderboard:
        """The columns `member`, `setting`, `score`, `weight` and `fit_time`, best member first."""
        self._require_fitted()
        return Leaderboard(self._board, self._metric, self.cv_score_)

    def permutation_importance(
        self, X: Any, y: Any, sample_weight: Any = None, *, n_repeats: int = 5
    ) -> Bunch:
        """Return how much shuffling each feature worsens `scoring` on these rows.

        Pass rows that `fit` did not see, or features that it has memorised will seem to matter.
        The result has `importances`, features by repeats, and their `importances_mean` and
        `importances_std`.
        """
        self._require_fitted()
        if not (isinstance(n_repeats, Integral) and n_repeats >= 1):
            raise ValueError(f"n_repeats must be a whole number of at least 1, not {n_repeats!r}.")
        check_row_order(X, y, sample_weight)
        table = read_query_table(self, X)
        rows = table.shape[0]
        weights = read_weights(sample_weight, rows)
        if is_classifier(self):
            classes = vars(self)["classes_"]
            y = classes[read_known_labels(self, y, rows, classes)]
            trial = Trial(table, y, weights, [], classes, vars(self).get("_positive"))
        else:
            trial = Trial(table, read_regression_targets(self, y, rows), weights, [])
        return permutation_importance(self, table, Scoring(self, X, trial), n_repeats)

    def _task(self) -> Task:
        raise NotImplementedError

    def _member_task(self, member: int) -> Task:
        return Regression(-np.inf, np.inf) if member in self._unclipped else self._task()

    def _outputs(self, X: Any) -> Floats:
        """Outputs by rows: the classes' probabilities, or the standardised target."""
        self._require_fitted()
        model = self._copy()  # in case another thread fits meanwhile
        return model._blend(read_query_table(model, X))

    def _blend(self, X: Input) -> Floats:
        task, blend = self._task(), Blend(self._weights, self._powers, self._power)
        return np.hstack([blend.apply(task, self._ask(chunk)) for chunk in row_chunks(X)])

    def _ask(self, X: Input) -> list[Floats]:
        """Each member's predictions."""
        X = with_calendar(X, self._calendar)
        encoded = cache(lambda encoder: X if encoder is None else encoder.transform(X))
        predictions = []
        for member, models in enumerate(self._members):
            task = self._member_task(member)
            total = np.zeros((task.outputs, X.shape[0]))
            for encoder, model in models:
                threaded = model._copy()
                threaded.n_jobs = self.n_jobs
                total += task.predict(threaded, encoded(encoder))
            predictions.append(total / (len(models) or 1))
        return predictions

    def _check_state(self) -> None:
        weights = self._weights
        if not (
            weights.shape == self._powers.shape == (len(self._members),)
            and (weights > 0).all()
            and np.isclose(weights.sum(), 1)
            and np.isfinite([*self._powers, self._power]).all()
            and all(len(row) == len(COLUMNS) for row in self._board)
        ):
            raise ValueError("Damaged model: its weights do not match its members.")
        if not all(
            j in self._schema.encodings
            and name in cycles()
            and all([*map(type, change)] == [int, int] for change in changes)
            for j, name, *changes in self._calendar
        ):
            raise ValueError("Damaged model: its calendar features do not match its columns.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


@documented
class AutoClassifier(ClassifierMixin, AutoModel):
    """Boosters, forests, a network and simpler models, weighed by their validation predictions."""

    classes_: NDArray[Any]
    _prior: Floats
    _doubt: float
    _positive: int | None

    _state_names = AutoModel._state_names | {"classes_", "_prior", "_doubt", "_positive"}

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the most probable class of each row; among equals, the first in `classes_`."""
        best = self._outputs(X).argmax(axis=0)
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's class probabilities, in the order of `classes_`."""
        return np.ascontiguousarray(self._outputs(X).T)

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the natural logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def _learn_targets(self, trial: Trial, rows: Rows) -> NDArray[Any]:
        """Return y as the members learn it."""
        assert trial.classes is not None
        self.classes_, self._positive = trial.classes, trial.positive
        labels = class_indices(trial.classes, trial.y)
        totals = np.bincount(
            labels[rows], weight_fractions(rows, trial.weights), len(self.classes_)
        )
        self._prior = np.maximum(totals, 1e-100)  # a class may have no weight
        self._doubt = 0.5 / len(rows)  # half a row, as in Jeffreys' prior
        return labels

    def _task(self) -> Task:
        return Classification(self._prior, self._doubt)


@documented
class AutoRegressor(RegressorMixin, AutoModel):
    """Boosters, forests, a network and simpler models, weighed by their validation predictions."""

    _mean: float
    _scale: float
    _limits: list[float]

    _state_names = AutoModel._state_names | {"_mean", "_scale", "_limits"}

    def predict(self, X: Any) -> Floats:
        """Return the predicted target for each row."""
        return np.asarray(self._outputs(X)[0] * self._scale + self._mean)

    def _learn_targets(self, trial: Trial, rows: Rows) -> NDArray[Any]:
        """Return y as the members learn it."""
        y = read_regression_targets(self, trial.y, len(trial.y))  # refuses several columns
        fractions = weight_fractions(rows, trial.weights)
        self._mean = float((y[rows] * fractions).sum())
        unit = np.abs(y[rows] - self._mean).max() or 1  # the squares might overflow
        deviation = np.sqrt((np.square((y[rows] - self._mean) / unit) * fractions).sum())
        self._scale = float(unit * (deviation or 1))
        targets = (y - self._mean) / self._scale
        low, high = float(targets[rows].min()), float(targets[rows].max())
        # Prices and counts get predictions above 0, whatever the rounding.
        floor = (1e-9 - 1) * self._mean / self._scale if y[rows].min() >= 0 else -np.inf
        self._limits = [max(2 * low - high, floor), 2 * high - low]
        return targets

    def _task(self) -> Task:
        return Regression(*self._limits)
