"""Linear models that learn by stochastic gradient descent."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metaestimators import available_if

from hornbeam._base.docstrings import documenter
from hornbeam._base.sklearn_private import Interval, StrOptions
from hornbeam._data.alignment import RegressorMixin, check_row_order
from hornbeam._data.input import read_for_fit, read_for_predict
from hornbeam._data.targets import (
    Floats,
    Labels,
    agree_classes,
    read_known_labels,
    read_labels,
    read_regression_targets,
    read_weights,
)
from hornbeam._linear.base import (
    SHARED_PARAMETERS,
    LinearClassifier,
    LinearModel,
    densify,
    sparsify,
)
from hornbeam._linear.sgd_training import Training, check_parameters

REGRESSION_LOSSES = {"squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"}
MARGIN_LOSSES = {"hinge", "log_loss", "modified_huber", "squared_hinge", "perceptron"}

NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
CONSTRAINTS: dict[str, list[Any]] = {
    **LinearModel._parameter_constraints,
    "penalty": [StrOptions({"l2", "l1", "elasticnet"}), None],
    "alpha": [NOT_NEGATIVE],
    "l1_ratio": [Interval(Real, 0, 1, closed="both"), None],
    "fit_intercept": ["boolean"],
    "max_iter": [Interval(Integral, 1, None, closed="left")],
    "tol": [NOT_NEGATIVE, None],
    "shuffle": ["boolean"],
    "eta0": [Interval(Real, 0, None, closed="neither")],
    "early_stopping": ["boolean"],
    "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
    "n_iter_no_change": [Interval(Integral, 1, None, closed="left")],
    "warm_start": ["boolean"],
}
SCHEDULE_CONSTRAINTS: dict[str, list[Any]] = {
    "epsilon": [NOT_NEGATIVE],
    "learning_rate": [StrOptions({"constant", "optimal", "invscaling", "adaptive", "pa1", "pa2"})],
    "eta0": [NOT_NEGATIVE],  # 0 is the classifier's default in scikit-learn 1.6
    "power_t": [Interval(Real, None, None, closed="neither")],
    "average": [Interval(Integral, 0, None, closed="left"), "boolean"],
}
STATE_NAMES = {"t_", "n_iter_", "_centres", "_iterate"}

PARAMETERS = SHARED_PARAMETERS | {
    "penalty": ('{"l2", "l1", "elasticnet"} or None', "The kind of penalty."),
    "l1_ratio": ("float", 'The fraction of L1 in "elasticnet".'),
    "max_iter": ("int", "The most epochs."),
    "tol": ("float or None", "The least improvement that counts. None runs all epochs."),
    "epsilon": (
        "float",
        'The error at which "huber" turns linear, or that the epsilon-insensitive losses ignore.',
    ),
    "learning_rate": (
        "str",
        'At step t, "constant" is eta0, "invscaling" is eta0 / t^power_t, and "optimal" is 1 / '
        '(alpha (t + t0)). "adaptive" starts at eta0, and is divided by 5 when progress stalls. '
        '"pa1" and "pa2" are the passive-aggressive rules, with eta0 as their C.',
    ),
    "eta0": ("float", 'The first learning rate, except for "optimal".'),
    "power_t": ("float", 'The exponent of "invscaling".'),
    "random_state": ("int, RandomState or None", "Seeds the order of the rows."),
    "average": (
        "bool or int",
        "Whether `coef_` is the mean of the models after each step; an int is the first step "
        "that counts.",
    ),
}


Model = TypeVar("Model", bound="BaseSGDClassifier | SGDRegressor")


def fit(
    self: Model,
    X: Any,
    y: Any,
    coef_init: Any = None,
    intercept_init: Any = None,
    sample_weight: Any = None,
) -> Model:
    """Run epochs until the loss stops falling, from zero or from the given coefficients."""
    check_row_order(X, y, sample_weight)
    with self._fitting() as staged:
        check_parameters(self, is_partial=False)
        table = read_for_fit(staged, X)
        targets = staged._read_targets(y, table.shape[0])
        training = Training(staged, table, targets, read_weights(sample_weight, len(targets)))
        if self.warm_start and self.__sklearn_is_fitted__():
            coef_init = self._dense_coef() if coef_init is None else coef_init
            intercept_init = self.intercept_ if intercept_init is None else intercept_init
        training.begin(coef_init, intercept_init)
        if training.run(self.max_iter) and self.tol is not None:
            warnings.warn(
                "Maximum number of iteration reached before convergence. Consider increasing "
                "max_iter to improve the fit. "
                f"{type(self).__name__} did not converge in max_iter={self.max_iter} epochs.",
                ConvergenceWarning,
                stacklevel=2,
            )
    return self


class BaseSGDClassifier(LinearClassifier):
    max_iter: int
    tol: float | None
    warm_start: bool
    class_weight: Any

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **CONSTRAINTS,
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }
    _state_names = LinearClassifier._state_names | STATE_NAMES
    # The textbook rule, in float64: no column is centred, and sparse rows count like dense ones.
    _is_plain = False

    fit = fit

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Run one epoch on these rows. The first call must name all `classes`."""
        check_row_order(X, y, sample_weight)
        with self._fitting(resume=True) as staged:
            check_parameters(self, is_partial=True)
            if self.class_weight == "balanced":
                raise ValueError(
                    "class_weight 'balanced' is not supported for partial_fit. In order to use "
                    "'balanced' weights, use compute_class_weight('balanced', classes=classes, "
                    "y=y). In place of y you can use a large enough sample of the full training "
                    "set target to properly estimate the class frequency distributions. Pass the "
                    "resulting weights as the class_weight parameter."
                )
            staged.classes_, is_fitted = agree_classes(self, classes), self.__sklearn_is_fitted__()
            table = read_for_predict(self, X) if is_fitted else read_for_fit(staged, X)
            labels = read_known_labels(self, y, table.shape[0], staged.classes_)
            training = Training(staged, table, labels, read_weights(sample_weight, len(labels)))
            if is_fitted:
                training.review_centres()
            else:
                training.begin(None, None, is_partial=True)
            training.run(1)
        return self

    def _read_targets(self, y: Any, rows: int) -> Labels:
        self.classes_, labels = read_labels(self, y, rows)
        return labels


def _has_probabilities(model: Any) -> bool:
    if model.loss not in ("log_loss", "modified_huber"):
        raise AttributeError(f"probability estimates are not available for loss={model.loss!r}")
    return True


CLASSIFIER_LOSS = (
    '"hinge" (a linear SVM), "log_loss" (logistic regression), "modified_huber", "squared_hinge", '
    '"perceptron", or any loss of `SGDRegressor` on targets of -1 and 1.'
)


@documenter(PARAMETERS | {"loss": ("str", CLASSIFIER_LOSS)})
class SGDClassifier(BaseSGDClassifier):
    """A linear classifier that learns a row at a time, each class against the rest.

    Attributes
    ----------
    coef_ : ndarray of shape (1 or classes, features)
        The change in score for one unit of each feature.
    intercept_ : ndarray
        The score at zero.
    n_iter_ : int
        The most epochs that any class took.
    t_ : float
        One more than the number of rows presented.
    """

    loss: str

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseSGDClassifier._parameter_constraints,
        **SCHEDULE_CONSTRAINTS,
        "loss": [StrOptions(MARGIN_LOSSES | REGRESSION_LOSSES)],
    }

    def __init__(
        self,
        loss: str = "hinge",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        n_jobs: int | None = None,
        random_state: Any = None,
        learning_rate: str = "optimal",
        eta0: float = 0.01,
        power_t: float = 0.5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        warm_start: bool = False,
        average: bool | int = False,
    ) -> None:
        self._keep_parameters(locals())

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """Return each row's class probabilities, for loss="log_loss" or "modified_huber"."""
        self._require_fitted()
        if self.loss == "log_loss":
            return self._one_vs_rest_probabilities(X)
        odds = (self._apply(X).clip(-1, 1) + 1) / 2
        if odds.shape[1] == 1:
            return np.hstack([1 - odds, odds])
        odds[~odds.any(axis=1)] = 1
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Floats:
        """Return the natural logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.predict_proba(X)))


REGRESSOR_LOSS = '"squared_error", "huber", "epsilon_insensitive" or "squared_epsilon_insensitive".'


@documenter(PARAMETERS | {"loss": ("str", REGRESSOR_LOSS)})
class SGDRegressor(RegressorMixin, LinearModel):
    """A linear regressor that learns a row at a time.

    Attributes
    ----------
    coef_ : ndarray of shape (features,)
        The coefficients.
    intercept_ : ndarray of shape (1,)
        The prediction at zero.
    n_iter_ : int
        The epochs taken.
    t_ : float
        One more than the number of rows presented.
    """

    max_iter: int
    tol: float | None
    warm_start: bool

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **CONSTRAINTS,
        **SCHEDULE_CONSTRAINTS,
        "loss": [StrOptions(REGRESSION_LOSSES)],
    }
    _state_names = LinearModel._state_names | STATE_NAMES
    _is_plain = False

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        random_state: Any = None,
        learning_rate: str = "invscaling",
        eta0: float = 0.01,
        power_t: float = 0.25,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    fit = fit

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Run one epoch on these rows."""
        check_row_order(X, y, sample_weight)
        with self._fitting(resume=True) as staged:
            check_parameters(self, is_partial=True)
            is_fitted = self.__sklearn_is_fitted__()
            table = read_for_predict(self, X) if is_fitted else read_for_fit(staged, X)
            targets = self._read_targets(y, table.shape[0])
            training = Training(staged, table, targets, read_weights(sample_weight, len(targets)))
            if is_fitted:
                training.review_centres()
            else:
                training.begin(None, None, is_partial=True)
            training.run(1)
        return self

    def predict(self, X: Any) -> Floats:
        """Return one prediction for each row."""
        return self._apply(X)[:, 0]

    sparsify, densify = sparsify, densify

    def _read_targets(self, y: Any, rows: int) -> Floats:
        return read_regression_targets(self, y, rows)
