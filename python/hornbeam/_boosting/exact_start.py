"""Where an exact booster's raw predictions start: at a constant, or at the `init` estimator's."""

from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.base import clone, is_classifier

from hornbeam._base.slicing import take_rows
from hornbeam._boosting.training_data import TrainingData
from hornbeam._data.targets import Floats

EPSILON = np.finfo(np.float64).eps


def start_model(model: Any, X: Any, data: TrainingData, best_constant: Floats) -> None:
    """Set the model's `_base_scores`, and its `_init_model` if `init` is an estimator."""
    rows = np.flatnonzero(~data.is_held_out)
    y, weights = data.y[rows], None if data.weights is None else data.weights[rows]
    model._base_scores = best_constant if model.init is None else np.zeros_like(best_constant)
    if model.init is None and (quantile := _quantile_of(model)):
        model._base_scores = np.array([_find_quantile(y, weights, quantile)])
    elif model.init is not None and not isinstance(model.init, str):
        training = X if len(rows) == len(data.y) else take_rows(X, rows)
        model._init_model = _fit_init(clone(model.init, safe=False), training, y, weights)


def init_scores(model: Any, X: Any) -> Floats:
    """The `init` estimator's predictions as raw predictions, rows by outputs."""
    if not is_classifier(model):
        return np.asarray(model._init_model.predict(X), np.float64).reshape(-1, 1)
    probabilities = np.asarray(model._init_model.predict_proba(X), np.float64)
    probabilities = probabilities.clip(EPSILON, 1 - EPSILON)
    if model._loss_name == "multinomial":
        logarithms = np.log(probabilities)
        return np.asarray(logarithms - logarithms.mean(axis=1, keepdims=True))
    return np.asarray(logit(probabilities[:, 1:]) / (2 if model._loss_name == "exponential" else 1))


def as_estimator(model: Any) -> Any:
    """The model's start as scikit-learn's `init_` gives it."""
    from sklearn.dummy import DummyClassifier, DummyRegressor  # here, as few programs need them

    base = model._base_scores
    if "_init_model" in vars(model):
        return model._init_model
    if isinstance(model.init, str):
        return model.init
    if is_classifier(model):
        labels = np.arange(len(model.classes_))
        return DummyClassifier().fit(labels[:, None], labels, model._link.predict(base[None])[0])
    quantile = _quantile_of(model)
    return DummyRegressor(strategy="quantile" if quantile else "mean", quantile=quantile).fit(
        [[0]], base
    )


def _quantile_of(model: Any) -> float | None:
    if model._loss_name == "quantile":
        return float(model.alpha)
    return 0.5 if model._loss_name in ("absolute_error", "huber") else None


def _find_quantile(y: Floats, weights: Floats | None, quantile: float) -> float:
    """As in scikit-learn, it interpolates only if there are no weights."""
    if weights is None:
        return float(np.quantile(y, quantile))
    order = np.argsort(y)
    reached = np.cumsum(weights[order] / weights.max())
    return float(y[order[np.searchsorted(reached, quantile * reached[-1] * (1 - 1e-12))]])


def _fit_init(init: Any, X: Any, y: Floats, weights: Floats | None) -> Any:
    try:
        init.fit(X, y, **({} if weights is None else {"sample_weight": weights}))
    except (TypeError, ValueError) as error:
        if weights is None or "sample_weight" not in str(error):
            raise
        raise ValueError(
            f"The initial estimator {type(init).__name__} does not support sample weights."
        ) from error
    return init
