"""Bagging: members that each learn from a sample of the rows and columns, and are averaged."""

import warnings
import zlib
from numbers import Integral
from typing import Any, ClassVar, Self

import joblib
import numpy as np
from numpy.typing import NDArray
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from hornbeam import _core
from hornbeam._base.docstrings import documenter
from hornbeam._base.sampling import (
    COUNT_OR_FRACTION,
    INT32_MAX,
    ColumnSampling,
    Sampling,
    columns_of_members,
    count_draws,
    count_features,
    plan_members,
    resumes,
    rows_of_members,
)
from hornbeam._base.sklearn_private import HasMethods, Interval, StrOptions, num_samples
from hornbeam._base.slicing import take_columns, take_rows
from hornbeam._data.alignment import ClassifierMixin, RegressorMixin, check_row_order
from hornbeam._data.targets import Floats, read_outputs, read_weights, split_outputs
from hornbeam._ensembles.base import Ensemble, EnsembleEstimator, TrainingData
from hornbeam._ensembles.docstrings import BAGGING, BAGGING_ATTRIBUTES
from hornbeam._ensembles.routing import params_of_member, route, router_of
from hornbeam._trees.bagging import BAGGING_STATE, fit_members
from hornbeam._trees.targets import squeezed

documented = documenter(BAGGING, BAGGING_ATTRIBUTES)

# How much of X a warm start compares with the last fit's.
CHECKED_CELLS, MIN_CHECKED_ROWS = 1 << 14, 64


class Bagging(EnsembleEstimator):
    max_samples: float | None
    max_features: float
    bootstrap: bool
    bootstrap_features: bool
    oob_score: bool
    _columns: NDArray[np.int32]  # by member; absent if each reads all
    _data_checksum: str

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **EnsembleEstimator._parameter_constraints,
        "estimator": [HasMethods(["fit", "predict"]), list, tuple, None],
        "n_estimators": [Interval(Integral, 1, INT32_MAX, closed="both")],
        "max_samples": [*COUNT_OR_FRACTION, None],
        "max_features": COUNT_OR_FRACTION,
        "bootstrap": ["boolean"],
        "bootstrap_features": ["boolean"],
        "oob_score": ["boolean"],
        "warm_start": ["boolean"],
    }
    _state_names = EnsembleEstimator._state_names | BAGGING_STATE | {"_columns", "_data_checksum"}
    _default_depth = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Self:
        """Fit the members. Weights are the rows' odds of being drawn.

        With scikit-learn's metadata routing on, the members get the other arguments that they
        have requested, here and when predicting.
        """
        check_row_order(X, y, sample_weight)
        with self._fitting() as staged:
            schema = vars(self).get("_schema") if resumes(self) else None
            training, y = staged._read_table(X, schema), staged._read_target(y, X)
            sampling = staged._sample(len(y), read_weights(sample_weight, len(y)))
            staged._data_checksum = _checksum_rows(X, y, staged.n_features_in_)
            has_same_rows = vars(self).get("_data_checksum") == staged._data_checksum
            kept = plan_members(staged, self, sampling, lambda: has_same_rows)
            columns = staged._sample_columns(self, kept, training)
            fitter = staged._fitter(training, y, columns, route(self, "fit", fit_params))
            fit_members(staged, self, kept, fitter, sampling)
        return self

    def get_metadata_routing(self) -> Any:
        """Return the router that passes metadata on to the members."""
        return router_of(self)

    @property
    def estimators_features_(self) -> list[NDArray[np.int32]]:
        """The columns that each member drew, in rising order."""
        check_is_fitted(self)
        return columns_of_members(self, self._member_columns())

    @property
    def estimators_samples_(self) -> list[NDArray[np.int32]]:
        """The rows that each member drew, with any repeats. They are drawn anew on each use."""
        return rows_of_members(self)

    def _member_columns(self) -> Any:
        return vars(self).get("_columns")

    def _sample(self, rows: int, weights: Floats | None) -> Sampling:
        draws = count_draws(self.max_samples, rows, weights)
        if self.bootstrap:
            return Sampling(rows, weights, draws)
        if weights is not None:
            warnings.warn(
                f"When fitting {type(self).__name__} with sample_weight it is recommended to use "
                "bootstrap=True. Weights are the odds of being drawn, and without replacement they "
                "matter less the more rows are drawn.",
                stacklevel=3,
            )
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

    def _sample_columns(self, old: Self, kept: int, training: TrainingData) -> ColumnSampling:
        """Also stores every member's columns, unless each reads all."""
        count = count_features(self.max_features, self.n_features_in_)
        sampling = ColumnSampling(self.n_features_in_, count, self.bootstrap_features)
        columns = sampling.draw(self._seeds)
        if kept and (
            ("_forest" in vars(old)) != bool(training.tree)
            or (old._member_columns() is None) != (columns is None)
            or len(old.estimators_features_[0]) != count
        ):
            raise ValueError(
                "warm_start needs the same kind of estimator, and the same max_features."
            )
        if columns is None:
            return sampling
        for template in () if training.tree else self._checked_templates():
            for name in ("categorical_features", "monotonic_cst"):
                value = getattr(template, name, None)
                if value is not None and not isinstance(value, str):
                    raise ValueError(f"{name} cannot follow the columns that each member draws.")
        if kept:
            columns[:kept] = old._columns
        self._columns = columns
        return sampling

    def _ensemble(self) -> Ensemble:
        return self._combined(None, "mean", votes=False)

    _explained = _ensemble  # whatever a classifier's `voting` is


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

    Attributes
    ----------
    oob_decision_function_ : ndarray
        Each training row's out-of-bag class probabilities, if `oob_score` is set.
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

    def predict(self, X: Any, **params: Any) -> NDArray[Any]:
        """Return the most probable class of each row; among equals, the first in `classes_`."""
        return self._predict_labels(X, route(self, "predict", params))

    def predict_proba(self, X: Any, **params: Any) -> Floats:
        """Return each row's class probabilities, in the order of `classes_`."""
        return self._predict_scores(X, route(self, "predict_proba", params))

    def predict_log_proba(self, X: Any, **params: Any) -> Floats:
        """Return the natural logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self._predict_scores(X, route(self, "predict_log_proba", params)))

    @available_if(_members_decide)  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any, **params: Any) -> Floats:
        """Return the mean `decision_function` of the members that know every class."""
        X, columns = self._read_queries(X), self._member_columns()
        routed = route(self, "decision_function", params)
        scores = [
            model.decision_function(
                X if columns is None else take_columns(X, columns[index]),
                **params_of_member(routed, index),
            )
            for index, model in enumerate(self._models)
            if len(model.classes_) == self.n_classes_ > 1
        ]
        if not scores:
            raise ValueError("No member knows every class, so their scores cannot be averaged.")
        return np.asarray(np.mean(scores, axis=0))

    def _member_classes(self) -> NDArray[Any]:
        return np.arange(self.n_classes_)

    def _ensemble(self) -> Ensemble:
        # Checked here too, because it can be changed after fitting.
        if self.voting not in ("soft", "hard"):
            self._validate_params()
        return self._combined(None, "mean", votes=self.voting == "hard")


@documented
class BaggingRegressor(RegressorMixin, Bagging):
    """Bagging of any regressor, or of several kinds.

    Attributes
    ----------
    oob_prediction_ : ndarray
        Each training row's out-of-bag prediction, if `oob_score` is set.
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

    def predict(self, X: Any, **params: Any) -> Floats:
        """Return the members' mean prediction, with a column for each output if y had several."""
        scores = self._predict_scores(X, route(self, "predict", params))
        return squeezed(scores)  # type: ignore[no-any-return]

    def _read_target(self, y: Any, X: Any) -> NDArray[Any]:
        if split_outputs(y):
            return read_outputs(self, y, num_samples(X))
        return super()._read_target(y, X)
