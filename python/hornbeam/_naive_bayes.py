"""Naive Bayes for mixed tables."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from hornbeam import _core
from hornbeam._docstrings import documenter
from hornbeam._estimator import Estimator
from hornbeam._input import (
    Blocks,
    SparseRows,
    Table,
    read_columns_for_fit,
    read_columns_for_predict,
)
from hornbeam._numeric import linear_scores, threads_to_predict, view
from hornbeam._rows import weighted_rows
from hornbeam._schema import CATEGORICAL_CONSTRAINTS, Schema, learn_schema, resolve_columns
from hornbeam._sklearn import Interval, StrOptions
from hornbeam._targets import (
    Floats,
    Labels,
    agree_classes,
    read_known_labels,
    read_labels,
    read_weights,
)
from hornbeam._threads import thread_count
from hornbeam._widening import UNKNOWN, widen_schema

# Such as a time in seconds since 1970, whose variance would swamp the other columns' smoothing.
LARGE_NUMBER = 1e8

DENSIFIED_CELLS = 1 << 20

PARAMETERS = {
    "numeric": (
        '{"auto", "gaussian", "multinomial"}',
        "The model of the numeric columns: a Gaussian for each, or counts of one set of events. "
        '"auto" takes sparse input for counts.',
    ),
    "alpha": ("float", "Added to the count of every level and event."),
    "var_smoothing": (
        "float",
        "This share of the largest variance of any column is added to all variances. Dates and "
        "other large numbers get a share of their own instead.",
    ),
    "priors": (
        "array-like or None",
        "The classes' probabilities. None takes their shares of the rows.",
    ),
}


class Likelihoods(NamedTuple):
    """As the core takes them, column by column."""

    peaks: Floats
    means: Floats
    factors: Floats
    levels: NDArray[np.int32]
    log_shares: Floats


@documenter(PARAMETERS)
class NaiveBayesClassifier(ClassifierMixin, Estimator):
    """Naive Bayes: Gaussian for numbers, categorical for levels, multinomial for sparse counts.

    A missing value, or a level that was never seen, is left out.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_, class_count_, class_prior_ : ndarray
        The sorted class labels, their weights in training, and their probabilities.
    theta_, var_ : ndarray of shape (classes, features)
        The Gaussians' means and variances; NaN for the other columns.
    feature_count_ : ndarray of shape (classes, features)
        The multinomial's counts; 0 for the other columns.
    category_count_ : list of ndarray of shape (classes, levels)
        For each nominal column, its levels' weights.
    categories_ : list of list
        For each nominal column, its levels.
    {attributes}
    """

    numeric: str
    alpha: float
    var_smoothing: float
    priors: Any
    categorical_features: Any
    classes_: NDArray[Any]
    class_count_: Floats
    category_count_: list[Floats]
    _schema: Schema
    _moments: Floats  # each class's weights, means and squared distances from those, by column

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **CATEGORICAL_CONSTRAINTS,
        "numeric": [StrOptions({"auto", "gaussian", "multinomial"})],
        "alpha": [Interval(Real, 0, None, closed="neither")],
        "var_smoothing": [Interval(Real, 0, None, closed="left")],
        "priors": ["array-like", None],
        "n_jobs": [Integral, None],
    }
    _state_names = Estimator._state_names | {
        *("classes_", "class_count_", "class_prior_", "category_count_", "feature_count_"),
        *("_schema", "_moments", "_smoothing"),
    }
    _model_name = "class_count_"

    def __init__(
        self,
        *,
        numeric: str = "auto",
        alpha: float = 1.0,
        var_smoothing: float = 1e-9,
        priors: Any = None,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from these rows alone."""
        with self._fitting() as draft:
            table = read_columns_for_fit(draft, X)
            draft.classes_, labels = read_labels(self, y, table.shape[0])
            draft._start(table)
            draft._learn(table, labels, sample_weight)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows. The first call names all `classes`; levels may come at any time."""
        is_first = not self.__sklearn_is_fitted__()
        with self._fitting(resume=not is_first) as draft:
            draft.classes_ = agree_classes(self, classes)
            table = (read_columns_for_fit if is_first else read_columns_for_predict)(draft, X)
            if is_first:
                draft._start(table)
            else:
                draft._widen(table)
            draft._learn(
                table, read_known_labels(self, y, table.shape[0], draft.classes_), sample_weight
            )
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the most probable class of each row."""
        best = _core.best_columns(self.predict_joint_log_proba(X))
        return self.classes_.take(best)

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's class probabilities, in the order of `classes_`."""
        return _core.softmax(self._joint(X))

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the natural logarithm of `predict_proba`."""
        return np.asarray(log_softmax(self.predict_joint_log_proba(X), axis=1))

    def predict_joint_log_proba(self, X: Any) -> Floats:
        """Return the log probability of each row together with each class."""
        total = self._joint(X)
        if not np.isfinite(total).all():
            _core.softmax(total)  # refuses a row that no class can have given
        return total

    def _joint(self, X: Any) -> Floats:
        self._require_fitted()
        blocks = self._schema.read(self, X)
        table = Table(sparse=blocks) if isinstance(blocks, SparseRows) else Table(blocks)
        classes = len(self.classes_)
        threads = threads_to_predict(table, 4 * self.n_features_in_ * classes, self.n_jobs)
        total = self._derive("priors", self._log_priors)
        if "feature_count_" in vars(self):
            log_shares = self._derive("events", self._event_log_shares)
            total = total + linear_scores(self._counts_of(table).for_core, log_shares, 0, threads)
        if "_moments" in vars(self) or self.category_count_:
            model = self._derive("likelihoods", self._likelihoods)
            parts = [
                _core.log_likelihoods(own, classes, *model, threads)
                for _, own in _dense_parts(table)
            ]
            total = total + (parts[0] if len(parts) == 1 else np.concatenate(parts))
        return total

    def _log_priors(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.class_prior_ * (self.class_count_ > 0))[np.newaxis]

    @property
    def theta_(self) -> Floats:
        origins = [self._schema[j].origin for j in range(self.n_features_in_)]
        return np.asarray(self._gaussians()[0] + np.array(origins, np.float64))

    @property
    def var_(self) -> Floats:
        return self._gaussians()[1]

    @property
    def categories_(self) -> list[list[Any]]:
        return [list(self._schema[j].levels) for j in self._nominal()]

    def _nominal(self) -> list[int]:
        return sorted(j for j, own in self._schema.encodings.items() if own.kind == "levels")

    def _start(self, table: Table) -> None:
        self._schema = learn_schema(table, resolve_columns(self.categorical_features, table))
        shape = len(self.classes_), self.n_features_in_
        self.class_count_ = np.zeros(shape[0])
        self.category_count_ = [np.zeros((shape[0], 0)) for _ in self._nominal()]
        if self.numeric == "multinomial" or (self.numeric == "auto" and table.sparse):
            self.feature_count_ = np.zeros(shape)
        elif len(self.category_count_) < shape[1]:
            self._moments = np.zeros((3, *shape))

    def _widen(self, table: Table) -> None:
        """Take in new levels, and the kinds of columns that have had no value so far."""
        counts = dict(zip(self._nominal(), self.category_count_, strict=True))
        has_none = ~self._moments[0].any(axis=0) if "_moments" in vars(self) else ()
        unknown = {j: UNKNOWN for j in np.flatnonzero(has_none).tolist() if j not in counts}
        self._schema = widen_schema(Schema(self._schema.encodings | unknown), table)
        self.category_count_ = [
            counts.get(j, np.zeros((len(self.classes_), 0))) for j in self._nominal()
        ]

    def _learn(self, table: Table, labels: Labels, sample_weight: Any) -> None:
        weights, classes = read_weights(sample_weight, len(labels)), len(self.classes_)
        if weights is not None:
            weighted_rows(len(labels), weights)  # refuses too large a total
        self.class_count_ = self.class_count_ + np.bincount(labels, weights, classes)
        self.class_prior_ = self._read_priors()
        self._smoothing = [float(self.alpha), float(self.var_smoothing)]
        if not table.sparse or self._schema.encodings:
            table = Table(self._schema.encode(table))
        counts: list[Any] = []
        for j, old in zip(self._nominal(), self.category_count_, strict=True):
            size = len(self._schema[j].levels) + 1
            cells = np.bincount(
                labels * np.int64(size) + (table.blocks[j][:, 0] + 1), weights, classes * size
            )
            counts.append(
                cells.reshape(classes, size)[:, 1:]
                + np.pad(old, ((0, 0), (0, size - 1 - old.shape[1])))
            )
        self.category_count_ = counts
        if "feature_count_" in vars(self):
            self.feature_count_ = self.feature_count_ + self._count_events(table, labels, weights)
        elif "_moments" in vars(self):
            for rows, blocks in _dense_parts(table):
                own = self._measure(
                    blocks, labels[rows], None if weights is None else weights[rows]
                )
                self._moments = _merged(self._moments, own)

    def _read_priors(self) -> Floats:
        if self.priors is None:
            return np.asarray(self.class_count_ / self.class_count_.sum())
        priors = np.array(self.priors, np.float64)
        if (
            priors.shape != self.classes_.shape
            or (priors < 0).any()
            or not np.isclose(priors.sum(), 1)
        ):
            raise ValueError("priors must hold a probability for each class, and add up to 1.")
        return priors

    def _measure(self, blocks: Any, labels: Labels, weights: Floats | None) -> Floats:
        found = _core.class_moments(
            blocks, labels, weights, len(self.classes_), thread_count(self.n_jobs)
        )
        moments = np.reshape(found, (3, len(self.classes_), -1))
        if not np.isfinite(moments).all():
            raise ValueError("Input X has values too large to square.")
        moments[:, :, self._nominal()] = 0
        return moments

    def _counts_of(self, table: Table) -> Table:
        """The table with 0 for missing values and for nominal columns."""
        if table.sparse:
            values = table.sparse.values
            lowest = values.min(initial=0)
            if np.isnan(lowest):
                table = Table(
                    sparse=table.sparse._replace(values=np.where(np.isnan(values), 0, values))
                )
                return self._counts_of(table)
        else:
            matrix = table.by_rows().blocks[0]
            if self.category_count_ or np.isnan(lowest := matrix.min()):
                matrix = np.where(np.isnan(matrix), 0, matrix)
                matrix[:, self._nominal()] = 0
                lowest = matrix.min()
            table = Table((matrix,))
        if lowest < 0:
            raise ValueError(
                "Negative values in data passed to NaiveBayesClassifier as counts. For "
                'measurements, set numeric="gaussian".'
            )
        return table

    def _count_events(self, table: Table, labels: Labels, weights: Floats | None) -> Floats:
        table = self._counts_of(table)
        if not table.sparse:
            present, means, _ = self._measure(table.blocks, labels, weights)
            return np.asarray(present * means)
        view(table)  # refuses infinities
        columns, starts, indices, values = table.sparse
        sizes = np.diff(starts)
        cells = np.repeat(labels * np.int64(columns), sizes) + indices[: starts[-1]]
        amounts = (
            values[: starts[-1]]
            if weights is None
            else values[: starts[-1]] * np.repeat(weights, sizes)
        )
        totals = np.bincount(cells, amounts, len(self.classes_) * columns)
        return np.asarray(totals, np.float64).reshape(-1, columns)

    def _event_log_shares(self) -> Floats:
        is_event = ~np.isin(np.arange(self.n_features_in_), self._nominal())
        shares = np.zeros(self.feature_count_.shape)
        shares[:, is_event] = _log_shares(self.feature_count_[:, is_event], self._smoothing[0])
        return shares

    def _gaussians(self) -> tuple[Floats, Floats]:
        """Means and variances. A class with no value in a column gets those of all classes."""
        if "_moments" not in vars(self):
            raise AttributeError("This model has no Gaussian columns.")
        weights, means, squares = self._moments
        with np.errstate(invalid="ignore", divide="ignore"):
            total = weights.sum(axis=0)
            mean = means[weights.argmax(axis=0), np.arange(len(total))]
            mean += (weights * (means - mean)).sum(axis=0) / total
            variance = (squares + weights * (means - mean) ** 2).sum(axis=0) / total
            is_plain = ~np.isin(np.arange(len(total)), list(self._schema.encodings))
            is_plain &= np.hypot(mean, np.sqrt(variance)) < LARGE_NUMBER
            added = self._smoothing[1] * np.where(
                is_plain, np.nanmax(variance[is_plain], initial=0), variance
            )
            return np.where(weights > 0, means, mean), np.where(
                weights > 0, squares / weights, variance
            ) + added

    def _likelihoods(self) -> Likelihoods:
        shape = len(self.classes_), self.n_features_in_
        means, variances = self._gaussians() if "_moments" in vars(self) else (np.zeros(shape),) * 2
        # A column that never varied says nothing. Without smoothing, one class's may be constant.
        is_used = (variances > 0).any(axis=0) | (np.ptp(means, axis=0) > 0)
        variances = np.where(is_used, np.maximum(variances, 1e-200), 1)
        parts = -np.log(2 * np.pi * variances) / 2, means, (2 * variances) ** -0.5
        peaks, means, factors = (np.where(is_used, part, 0).T.ravel() for part in parts)
        levels = np.zeros(shape[1], np.int32)
        levels[self._nominal()] = [counts.shape[1] for counts in self.category_count_]
        shares = [
            _log_shares(counts, self._smoothing[0]).T.ravel() for counts in self.category_count_
        ]
        return Likelihoods(peaks, means, factors, levels, np.concatenate([np.empty(0), *shares]))

    def _check_state(self) -> None:
        fitted = vars(self)
        shape = np.size(fitted.get("classes_", ())), fitted.get("n_features_in_")
        expected: dict[str, tuple[Any, ...]] = {
            "class_count_": shape[:1],
            "class_prior_": shape[:1],
        }
        expected |= {"feature_count_": shape, "_moments": (3, *shape)}
        if any(np.shape(fitted[name]) != own for name, own in expected.items() if name in fitted):
            raise ValueError("Damaged model: its counts do not match its classes or columns.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.positive_only = tags.classifier_tags.poor_score = (
            self.numeric == "multinomial"
        )
        return tags


def _dense_parts(table: Table) -> Iterable[tuple[slice, Blocks]]:
    """A sparse table is made dense a few rows at a time."""
    if not table.sparse:
        return [(slice(None), table.blocks)]
    values = table.sparse.values
    if np.isinf(values).any():  # refused here, where its row is known
        view(Table(sparse=table.sparse._replace(values=np.where(np.isnan(values), 0, values))))
    matrix, step = table.sparse.to_scipy(), 1 + DENSIFIED_CELLS // table.shape[1]
    parts = (slice(first, first + step) for first in range(0, table.shape[0], step))
    return ((rows, (matrix[rows].toarray(),)) for rows in parts)


def _log_shares(counts: Floats, alpha: float) -> Floats:
    smoothed = counts + alpha
    return np.asarray(np.log(smoothed / smoothed.sum(axis=1, keepdims=True)))


def _merged(old: Floats, new: Floats) -> Floats:
    """The moments of two sets of rows together (Chan, Golub and LeVeque 1979)."""
    weights = old[0] + new[0]
    share = np.divide(new[0], weights, np.zeros_like(weights), where=weights > 0)
    gap = new[1] - old[1]
    return np.array([weights, old[1] + share * gap, old[2] + new[2] + (old[0] * share * gap) * gap])
