"""Cross-validating one learner, and how far two agree."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.parallel import Parallel, delayed

from hornbeam._base.sklearn_private import num_samples
from hornbeam._data.alignment import check_row_order
from hornbeam._data.targets import read_labels
from hornbeam._evaluation.folds import Scorers, read_scoring, run_fold
from hornbeam._evaluation.metrics import count_confusions, kappas
from hornbeam._evaluation.report import Report
from hornbeam._evaluation.trial import Trial, plan_trial


def evaluate(
    estimator: Any,
    X: Any,
    y: Any,
    cv: Any = 5,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    pos_label: Any = None,
    scoring: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Report:
    """Fit a copy of a classifier or regressor on each fold, and score it on the rows left out.

    Parameters
    ----------
    cv : int, float, splitter or list of (train, test)
        A number of shuffled folds, or the fraction to hold out once. Both keep the classes'
        proportions.
    groups : array-like or None
        Rows of one group are never on both sides of a fold.
    sample_weight : array-like or None
        Weighs the rows in `fit` and in every metric.
    pos_label : label or None
        The class that precision, recall, specificity, F1, ROC AUC and average precision are of. By
        default it is the rarer of two, but 1 of 0 and 1, and True of booleans. With more classes,
        they are means over the classes.
    scoring : str, list, dict, callable or None
        More metrics, as scikit-learn's scorers or their names.
    random_state : int, RandomState or None
        Seeds the folds. The estimator keeps its own seed.
    n_jobs : int or None
        How many folds joblib runs at once. By default they take turns, each on all threads.
    """
    is_classification = classifies(estimator)
    trial = plan_trial(X, y, is_classification, cv, groups, sample_weight, pos_label, random_state)
    scorers = read_scoring(scoring, trial)
    return run_folds(name_of(estimator), estimator, trial, scorers, n_jobs, True)


def run_folds(
    name: str,
    estimator: Any,
    trial: Trial,
    scorers: Scorers,
    n_jobs: int | None,
    scores_training: bool,
) -> Report:
    tasks = (
        delayed(run_fold)(estimator, trial, fold, scorers, scores_training) for fold in trial.folds
    )
    return Report(name, trial, Parallel(n_jobs)(tasks))


def classifies(estimator: Any) -> bool:
    if isinstance(estimator, type) or not hasattr(estimator, "fit"):
        raise TypeError(f"Expected an estimator, such as SVC(), not {estimator!r:.60}.")
    if not (is_classifier(estimator) or is_regressor(estimator)):
        raise TypeError(f"{name_of(estimator)} is neither a classifier nor a regressor.")
    return bool(is_classifier(estimator))


def name_of(estimator: Any) -> str:
    if isinstance(estimator, TransformedTargetRegressor) and estimator.regressor is not None:
        return name_of(estimator.regressor)
    return name_of(estimator[-1]) if isinstance(estimator, Pipeline) else type(estimator).__name__


class Agreement(NamedTuple):
    kappa: float
    error_reduction: float | None


def agreement(a: Any, b: Any, y: Any = None) -> Agreement:
    """Return how far two classifiers' predictions agree, beyond chance, as Cohen's `kappa`.

    Given the true labels, `error_reduction` is the fraction of b's errors that a saves:
    (accuracy of a - accuracy of b) / (1 - accuracy of b). Either is NaN where it would divide by 0.
    """
    if num_samples(a) == 0:
        raise ValueError("There are no predictions to compare.")
    for other in (b, y):
        check_row_order(a, other)
    read = [
        read_labels("agreement", labels, num_samples(a))
        for labels in ([a, b] if y is None else [a, b, y])
    ]
    if len({isinstance(classes[0], str) for classes, _ in read}) > 1:
        raise ValueError("The labels must be all strings or all numbers.")
    every = np.unique(np.concatenate([classes for classes, _ in read]))
    first, second, *truth = (np.searchsorted(every, classes)[labels] for classes, labels in read)
    between = float(kappas(count_confusions(first, second, len(every), None)))
    if not truth:
        return Agreement(between, None)
    errors_of_a, errors_of_b = (int((labels != truth[0]).sum()) for labels in (first, second))
    return Agreement(between, 1 - errors_of_a / errors_of_b if errors_of_b else np.nan)
