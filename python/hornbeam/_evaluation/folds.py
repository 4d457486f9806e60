"""Fitting one learner on one fold, and scoring it."""

from collections.abc import Mapping
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from hornbeam._evaluation import figures
from hornbeam._evaluation.trial import Fold, Rows, Trial
from hornbeam._input import take_rows
from hornbeam._targets import Floats

# By name. None is for a figure that every report has.
Scorers = dict[str, Any]


class Outcome(NamedTuple):
    figures: dict[str, float]
    predictions: NDArray[Any]
    confusion: NDArray[Any] | None = None
    scores: Floats | None = None  # rows by all the trial's classes
    are_probabilities: bool = False


def read_scoring(scoring: Any, trial: Trial) -> Scorers:
    usual = figures.REGRESSION if trial.classes is None else figures.CLASSIFICATION
    if isinstance(scoring, Mapping):
        if taken := scoring.keys() & set(usual):
            raise ValueError(f"scoring cannot redefine {taken.pop()!r}. Give it another name.")
        return {name: get_scorer(own) for name, own in scoring.items()}
    if callable(scoring):
        return {"score": scoring}
    names = [scoring] if isinstance(scoring, str) else scoring or usual[:1]
    return {name: None if name in usual else get_scorer(name) for name in names}


def run_fold(
    estimator: Any, trial: Trial, fold: Fold, scorers: Scorers, scores_training: bool
) -> Outcome:
    train, test = fold
    model = clone(estimator)
    X_train, X_test = (take_rows(trial.X, rows) for rows in fold)
    if get_tags(model).input_tags.pairwise:
        X_train, X_test = X_train[:, train], X_test[:, train]
    start = perf_counter()
    model.fit(X_train, trial.y[train], **_weighed(trial, train, _name_of_weights(model)))
    fitted = perf_counter()
    predictions = np.asarray(model.predict(X_test))
    times = {"fit_time": fitted - start, "predict_time": perf_counter() - fitted}

    outcome = _score_predictions(trial, test, predictions)
    if trial.classes is not None:
        outcome = _add_class_scores(outcome, model, X_test, trial, test)
    found = dict(outcome.figures)
    if scores_training:
        on_training = _score_predictions(trial, train, np.asarray(model.predict(X_train))).figures
        names = figures.REGRESSION if trial.classes is None else ("accuracy", "error")
        found |= {f"train_{name}": on_training[name] for name in names}
    for name, scorer in scorers.items():
        if scorer is not None:
            found[name] = float(scorer(model, X_test, trial.y[test], **_weighed(trial, test)))
    return outcome._replace(figures=found | times)


def _name_of_weights(model: Any) -> str:
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return f"{name}__{_name_of_weights(last)}"
    return "sample_weight"


def _weighed(trial: Trial, rows: Rows, name: str = "sample_weight") -> dict[str, Floats]:
    return {} if trial.weights is None else {name: trial.weights[rows]}


def _indices(classes: NDArray[Any], labels: Any) -> NDArray[np.intp]:
    found = np.searchsorted(classes, labels).clip(max=len(classes) - 1)
    if (classes[found] != labels).any():
        raise ValueError("The estimator predicts labels that are not classes of y.")
    return np.asarray(found)


def _score_predictions(trial: Trial, rows: Rows, predictions: NDArray[Any]) -> Outcome:
    truth, weights = trial.y[rows], _weighed(trial, rows).get("sample_weight")
    if trial.classes is None:
        return Outcome(figures.quantity_figures(truth, predictions, weights), predictions)
    indices = [_indices(trial.classes, own) for own in (truth, predictions.ravel())]
    confusion = figures.count_confusions(indices[0], indices[1], len(trial.classes), weights)
    found = dict.fromkeys(figures.CLASSIFICATION, np.nan)
    return Outcome(found | figures.label_figures(confusion, trial.positive), predictions, confusion)


def _add_class_scores(outcome: Outcome, model: Any, X: Any, trial: Trial, rows: Rows) -> Outcome:
    assert trial.classes is not None
    are_probabilities = hasattr(model, "predict_proba")
    if are_probabilities:
        known = model.predict_proba(X)
    elif hasattr(model, "decision_function") and not _scores_pairs(model):
        known = model.decision_function(X)
        known = np.column_stack([-known, known]) if known.ndim == 1 else known
    else:
        return outcome
    # A class that the training rows lacked comes last.
    scores = np.full(
        (len(rows), len(trial.classes)), 0.0 if are_probabilities else known.min() - 1, float
    )
    scores[:, _indices(trial.classes, model.classes_)] = known
    truth, weights = (
        _indices(trial.classes, trial.y[rows]),
        _weighed(trial, rows).get("sample_weight"),
    )
    found = outcome.figures | figures.ranking_figures(truth, scores, trial.positive, weights)
    if are_probabilities:
        found |= figures.probability_figures(truth, scores, weights)
    return outcome._replace(figures=found, scores=scores, are_probabilities=are_probabilities)


def _scores_pairs(model: Any) -> bool:
    """With three classes, the shape would not tell."""
    shapes = [own for name, own in model.get_params().items() if name.endswith("function_shape")]
    return "ovo" in shapes and len(model.classes_) > 2
