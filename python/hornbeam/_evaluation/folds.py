"""Fitting one learner on one fold, and scoring it."""

from collections.abc import Mapping
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from hornbeam._base.sklearn_private import metadata_request_of
from hornbeam._base.slicing import take_columns, take_rows
from hornbeam._data.targets import Floats
from hornbeam._evaluation import metrics
from hornbeam._evaluation.trial import Fold, Rows, Trial

# By name. None is for a metric that every report has.
Scorers = dict[str, Any]


class Outcome(NamedTuple):
    metrics: dict[str, float]
    predictions: NDArray[Any]
    scores: Floats | None = None  # rows by all the trial's classes
    are_probabilities: bool = False


def read_scoring(scoring: Any, trial: Trial) -> Scorers:
    usual: tuple[str, ...] = metrics.REGRESSION if trial.classes is None else metrics.CLASSIFICATION
    usual += metrics.TIMES
    if isinstance(scoring, Mapping) and scoring:
        if taken := scoring.keys() & set(usual):
            raise ValueError(f"scoring cannot redefine {taken.pop()!r}. Give it another name.")
        return {name: get_scorer(scorer) for name, scorer in scoring.items()}
    if callable(scoring):
        return {"score": scoring}
    names = [scoring] if isinstance(scoring, str) else scoring or ()
    return {name: None if name in usual else get_scorer(name) for name in names}


def run_fold(
    estimator: Any, trial: Trial, fold: Fold, scorers: Scorers, scores_training: bool
) -> Outcome:
    train, test = fold
    model = clone(estimator)
    X_train, X_test = (take_rows(trial.X, rows) for rows in fold)
    if get_tags(model).input_tags.pairwise:
        X_train, X_test = (take_columns(part, train) for part in (X_train, X_test))
    weights = {} if trial.weights is None else {_route_weights(model): trial.weights[train]}
    start = perf_counter()
    model.fit(X_train, trial.y[train], **weights)
    fitted = perf_counter()
    predictions = np.asarray(model.predict(X_test))
    times = {"fit_time": fitted - start, "predict_time": perf_counter() - fitted}

    scores, are_probabilities = None, hasattr(model, "predict_proba")
    if trial.classes is not None and (known := class_scores(model, X_test)) is not None:
        # A class that the training rows lacked comes last.
        least = 0.0 if are_probabilities else known.min() - 1
        scores = np.full((len(test), len(trial.classes)), least, float)
        scores[:, class_indices(trial.classes, model.classes_)] = known
    outcome = Outcome({}, predictions, scores, are_probabilities)
    found = compute_metrics(trial, test, outcome)
    if scores_training:
        on_training = compute_metrics(trial, train, Outcome({}, np.asarray(model.predict(X_train))))
        names = metrics.REGRESSION if trial.classes is None else ("accuracy", "error")
        found |= {f"train_{name}": on_training[name] for name in names}
    weights = {} if trial.weights is None else {"sample_weight": trial.weights[test]}
    for name, scorer in scorers.items():
        if scorer is not None:
            found[name] = float(scorer(model, X_test, trial.y[test], **weights))
    return outcome._replace(metrics=found | times)


def _route_weights(model: Any) -> str:
    """Return the parameter of the model's `fit` through which weights reach its learner."""
    if get_config()["enable_metadata_routing"]:
        for part in (model, *model.get_params().values()):
            if isinstance(part, BaseEstimator):
                _request_weights(part)
    elif isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return f"{name}__{_route_weights(last)}"
    return "sample_weight"


def _request_weights(part: Any) -> None:
    """Where the user has not said, a learner takes weights and a transformer does not."""
    request = metadata_request_of(part)
    for method in ("fit", "score"):
        if getattr(request, method).requests.get("sample_weight", False) is None:
            is_learner = is_classifier(part) or is_regressor(part)
            getattr(part, f"set_{method}_request")(sample_weight=is_learner)


def class_indices(classes: NDArray[Any], labels: Any) -> NDArray[np.intp]:
    found = np.asarray(labels)
    are_indices = found.dtype == np.intp and np.array_equal(classes, range(len(classes)))
    if are_indices and found.view(np.uintp).max(initial=0) < len(classes):
        return found
    found = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
    if (classes[found] != labels).any():
        raise ValueError("The estimator predicts labels that are not classes of y.")
    return np.asarray(found)


def compute_metrics(trial: Trial, rows: Rows, outcome: Outcome) -> dict[str, float]:
    weights = trial.weights_of(rows)
    if trial.classes is None:
        return metrics.regression_metrics(trial.y[rows], outcome.predictions, weights)
    found = dict.fromkeys(metrics.CLASSIFICATION, np.nan)
    found |= metrics.label_metrics(confusion_of(trial, rows, outcome), trial.positive)
    if outcome.scores is not None:
        truth = class_indices(trial.classes, trial.y[rows])
        found |= metrics.ranking_metrics(truth, outcome.scores, trial.positive, weights)
        if outcome.are_probabilities:
            found |= metrics.probability_metrics(truth, outcome.scores, weights)
    return found


def confusion_of(trial: Trial, rows: Rows, outcome: Outcome) -> NDArray[Any]:
    assert trial.classes is not None
    truth, predicted = (
        class_indices(trial.classes, labels.ravel())
        for labels in (trial.y[rows], outcome.predictions)
    )
    return metrics.count_confusions(truth, predicted, len(trial.classes), trial.weights_of(rows))


def class_scores(model: Any, X: Any) -> Floats | None:
    """By row and by the model's class: its probability, or else the decision function."""
    if hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(X))
    if not hasattr(model, "decision_function") or _scores_pairs(model):
        return None
    scores = np.asarray(model.decision_function(X))
    return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores


def _scores_pairs(model: Any) -> bool:
    """With three classes, the shape would not tell."""
    shapes = [
        value for name, value in model.get_params().items() if name.endswith("function_shape")
    ]
    return "ovo" in shapes and len(model.classes_) > 2
