"""Naive Bayes for mixed tables."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax
from sklearn.utils import Tags

from hornbeam import _core
from hornbeam._base.docstrings import documenter
from hornbeam._base.estimator import Estimator
from hornbeam._base.numeric import linear_scores, threads_to_predict
from hornbeam._base.parameters import CATEGORICAL_CONSTRAINTS
from hornbeam._base.sklearn_private import Interval, StrOptions
from hornbeam._base.threads import thread_count
from hornbeam._bayes import counts, gaussian
from hornbeam._bayes.choice import holds_measurements
from hornbeam._bayes.constants import KEPT_VALUES, find_constants
from hornbeam._bayes.likelihoods import Likelihoods
from hornbeam._data.alignment import ClassifierMixin, check_row_order
from hornbeam._data.input import SparseRows, Table, read_columns_for_fit, read_columns_for_predict
from hornbeam._data.rows import weighted_rows
from hornbeam._data.schema import Encoding, Schema, learn_schema, resolve_columns
from hornbeam._data.targets import (
    Floats,
    Labels,
    agree_classes,
    read_known_labels,
    read_labels,
    read_weights,
)
from hornbeam._data.widening import UNKNOWN, widen_schema

PARAMETERS = {
    "numeric": (
        '{"auto", "gaussian", "multinomial"}',
        "The model of the numeric columns: a Gaussian for each, or one multinomial for them all. "
        '"auto" takes sparse input for counts, unless Gaussians clearly fit it better.',
    ),
    "alpha": ("float", "Added to the count of every category, and of every multinomial column."),
    "var_smoothing": (
        "float",
        "A column's variances are widened by this fraction of the largest variance of any column, "
        "among those that are at most 10,000 times its own.",
    ),
    "priors": (
        "array-like or None",
        "The classes' probabilities. None takes their fractions of the rows.",
    ),
}


@documenter(PARAMETERS)
class NaiveBayesClassifier(ClassifierMixin, Estimator):
    """Naive Bayes: Gaussian for numbers, categorical for categories, multinomial for counts.

    A missing value, or a category that was never seen, is left out.

    Attributes
    ----------
    classes_, class_count_, class_prior_ : ndarray
        The sorted class labels, their weights in training, and their probabilities.
    theta_, var_ : ndarray of shape (classes, features)
        The Gaussians' means and variances; NaN for the other columns.
    epsilon_ : ndarray of shape (features,)
        What smoothing has added to each column's variances.
    feature_count_ : ndarray of shape (classes, features)
        The multinomial's counts; 0 for the other columns.
    category_count_ : list of ndarray of shape (classes, categories)
        For each categorical column, its categories' weights.
    categories_ : list of list
        For each categorical column, its categories.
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
    epsilon_: Floats
    _moments: Floats  # as `gaussian` describes them
    _is_constant: NDArray[np.bool_]  # by column: whether it has varied only by rounding
    _kept_values: Floats  # as `find_constants` describes them

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **CATEGORICAL_CONSTRAINTS,
        "n_jobs": Estimator._parameter_constraints["n_jobs"],
        "numeric": [StrOptions({"auto", "gaussian", "multinomial"})],
        "alpha": [Interval(Real, 0, None, closed="neither")],
        "var_smoothing": [Interval(Real, 0, None, closed="left")],
        "priors": ["array-like", None],
    }
    _state_names = Estimator._state_names | {
        *("classes_", "class_count_", "class_prior_", "category_count_", "feature_count_"),
        *("_schema", "_moments", "_smoothing", "epsilon_", "_is_constant", "_kept_values"),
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
        check_row_order(X, y, sample_weight)
        with self._fitting() as staged:
            table = read_columns_for_fit(staged, X)
            staged.classes_, labels = read_labels(self, y, table.shape[0])
            staged._start(table, labels, sample_weight)
            staged._learn(table, labels, sample_weight)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows. The first call names all `classes`; categories may come later."""
        check_row_order(X, y, sample_weight)
        with self._fitting(resume=True) as staged:
            is_first = not self.__sklearn_is_fitted__()
            staged.classes_ = agree_classes(self, classes)
            table = (read_columns_for_fit if is_first else read_columns_for_predict)(staged, X)
            labels = read_known_labels(self, y, table.shape[0], staged.classes_)
            if is_first:
                staged._start(table, labels, sample_weight)
            else:
                staged._widen(table)
            staged._learn(table, labels, sample_weight)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the most probable class of each row."""
        best = _core.best_columns(self.predict_joint_log_proba(X))
        return np.asarray(self.classes_.take(best))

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
        table = _table_of(blocks)
        cost = 4 * self.n_features_in_ * len(self.classes_)
        threads = threads_to_predict(table, cost, self.n_jobs)
        total = self._derive("priors", self._log_priors)
        if "feature_count_" in vars(self):
            logs = self._derive("multinomial", self._feature_log_probabilities)
            cells = counts.as_counts(table, self._categorical(), threads).for_core
            total = total + linear_scores(cells, logs, 0, threads)
        if "_moments" in vars(self) or self.category_count_:
            total = total + self._derive("likelihoods", self._likelihoods).log_sums(table, threads)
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
        return [list(self._schema[j].categories) for j in self._categorical()]

    def _categorical(self) -> list[int]:
        encodings = self._schema.encodings
        return sorted(j for j in encodings if encodings[j].kind == "categories")

    def _start(self, table: Table, labels: Labels, sample_weight: Any) -> None:
        categorical = resolve_columns(self.categorical_features, table) | table.ordered_columns()
        self._schema = learn_schema(table, categorical)
        shape = len(self.classes_), self.n_features_in_
        self.class_count_ = np.zeros(shape[0])
        self.category_count_ = [np.zeros((shape[0], 0)) for _ in self._categorical()]
        if self._holds_counts(table, labels, sample_weight):
            self.feature_count_ = np.zeros(shape)
        elif len(self.category_count_) < shape[1]:
            self._moments, self._kept_values = np.zeros((3, *shape)), np.empty((0, 1 + KEPT_VALUES))

    def _holds_counts(self, table: Table, labels: Labels, sample_weight: Any) -> bool:
        if self.numeric != "auto" or not table.sparse:
            return self.numeric == "multinomial"
        weights = read_weights(sample_weight, len(labels))
        return not holds_measurements(table.sparse, labels, weights, self.alpha, self.var_smoothing)

    def _widen(self, table: Table) -> None:
        """Take in new categories, and the kinds of columns that have had no value so far."""
        known = dict(zip(self._categorical(), self.category_count_, strict=True))
        has_none = ~self._moments[0].any(axis=0) if "_moments" in vars(self) else ()
        unknown = {j: UNKNOWN for j in np.flatnonzero(has_none).tolist() if j not in known}
        encodings = self._schema.encodings | unknown
        for j in table.ordered_columns():
            if encodings.get(j) == UNKNOWN:
                encodings[j] = Encoding("categories")
        self._schema = widen_schema(Schema(encodings), table)
        self.category_count_ = [
            known.get(j, np.zeros((len(self.classes_), 0))) for j in self._categorical()
        ]

    def _learn(self, table: Table, labels: Labels, sample_weight: Any) -> None:
        weights, classes = read_weights(sample_weight, len(labels)), len(self.classes_)
        if weights is not None:
            weighted_rows(len(labels), weights)  # refuses too large a total
        self.class_count_ = self.class_count_ + np.bincount(labels, weights, classes)
        self.class_prior_ = self._read_priors()
        self._smoothing = [float(self.alpha), float(self.var_smoothing)]
        table, threads = _table_of(self._schema.encode(table)), thread_count(self.n_jobs)
        if categorical := self._categorical():
            codes = tuple(table.blocks[j] for j in categorical)
            sizes = [len(self._schema[j].categories) for j in categorical]
            self.category_count_ = counts.add_categories(
                self.category_count_, codes, sizes, labels, weights, threads
            )
        if "feature_count_" in vars(self):
            table = counts.as_counts(table, categorical, threads)
            sums = counts.sum_by_class(table, labels, weights, classes, threads)
            self.feature_count_ = self.feature_count_ + sums
        elif "_moments" in vars(self):
            self._learn_gaussians(table, labels, weights, threads)

    def _learn_gaussians(
        self, table: Table, labels: Labels, weights: Floats | None, threads: int
    ) -> None:
        found = gaussian.class_moments(table, labels, weights, len(self.classes_), threads)
        found[:, :, self._categorical()] = 0
        earlier, self._moments = self._moments, gaussian.merged(self._moments, found)
        mean, variance = gaussian.pooled(self._moments)
        self.epsilon_ = float(self.var_smoothing) * gaussian.smoothing_scales(variance)
        self._is_constant, self._kept_values = find_constants(
            self._kept_values, earlier, mean, variance, table, weights
        )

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

    def _feature_log_probabilities(self) -> Floats:
        alpha = self._smoothing[0]
        return counts.feature_log_probabilities(self.feature_count_, self._categorical(), alpha)

    def _gaussians(self) -> tuple[Floats, Floats]:
        if "_moments" not in vars(self):
            raise AttributeError("This model has no Gaussian columns.")
        return gaussian.means_and_variances(self._moments, self.epsilon_)

    def _likelihoods(self) -> Likelihoods:
        means = variances = np.zeros((len(self.classes_), self.n_features_in_))
        is_constant = np.ones(self.n_features_in_, bool)
        if "_moments" in vars(self):
            (means, variances), is_constant = self._gaussians(), self._is_constant
        by_column = dict(zip(self._categorical(), self.category_count_, strict=True))
        return Likelihoods.of(means, variances, is_constant, by_column, self._smoothing[0])

    def _check_state(self) -> None:
        fitted = vars(self)
        shape = np.size(fitted.get("classes_", ())), fitted.get("n_features_in_")
        expected: dict[str, Any] = {"class_count_": shape[:1], "class_prior_": shape[:1]}
        if "feature_count_" in fitted:
            expected["feature_count_"] = shape
        if "_moments" in fitted:
            expected |= {"_moments": (3, *shape), "epsilon_": shape[1:], "_is_constant": shape[1:]}
            kept = np.shape(fitted.get("_kept_values", ()))[:1]
            expected["_kept_values"] = (*kept, 1 + KEPT_VALUES)
        if any(np.shape(fitted.get(name, ())) != size for name, size in expected.items()):
            raise ValueError("Damaged model: its counts do not match its classes or columns.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.positive_only = tags.classifier_tags.poor_score = (
            self.numeric == "multinomial"
        )
        return tags


def _table_of(blocks: Any) -> Table:
    """From encoded columns, which carry a frame's names."""
    if isinstance(blocks, SparseRows):
        return Table(sparse=blocks)
    return Table(blocks, getattr(blocks, "names", None))
