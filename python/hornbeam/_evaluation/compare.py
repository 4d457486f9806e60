"""Trying several learners on the same folds."""

import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone

from hornbeam._base.progress import progress_bar
from hornbeam._base.sklearn_private import num_samples
from hornbeam._data.input import read_columns_for_fit
from hornbeam._data.rows import weighted_rows
from hornbeam._evaluation.comparison import Comparison
from hornbeam._evaluation.copies import group_copies
from hornbeam._evaluation.evaluate import classifies, name_of, run_folds
from hornbeam._evaluation.folds import Scorers, class_indices, read_scoring, run_fold
from hornbeam._evaluation.lineup import baseline_for, default_lineup, with_encoding_for
from hornbeam._evaluation.report import Report
from hornbeam._evaluation.trial import Fold, Trial, looks_like_classes, plan_trial, split_rows

# Each rehearsal has this many times the rows of the last.
GROWTH = 4
MIN_REHEARSAL_ROWS = 1000
# More whole numbers than the digits may be counts, though they are taken for classes.
MAX_PLAIN_CLASSES = 10


def compare(
    X: Any,
    y: Any,
    estimators: Any = None,
    *,
    task: str | None = None,
    cv: Any = 5,
    groups: Any = None,
    sample_weight: Any = None,
    pos_label: Any = None,
    scoring: Any = None,
    time_limit: float | None = 120,
    random_state: Any = 0,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Comparison:
    """Cross-validate several learners on the same folds, and rank them.

    A learner that fails is listed with the reason, and the others go on. If many rows are copies,
    those of one row stay in one fold. The parameters that are not described here are `evaluate`'s.

    Parameters
    ----------
    estimators : list, dict by name, or None
        By default, a baseline and learners of each family. Those that take only numbers, among
        these or yours, get a `NumericEncoder` that is fitted within each fold. A pipeline gets the
        table as it is.
    task : {"classification", "regression"} or None
        By default that of the estimators. Without them, y is a regression target if it has
        fractions or over 30 distinct numbers.
    scoring : str, list, dict, callable or None
        The first is what ranks the learners. It may name any metric of a report. The default is
        ROC AUC, with more than two classes the mean of each one's against the rest, or R².
    time_limit : float or None
        A learner is left out if runs on parts of the table suggest that its folds would take more
        seconds than this in all.
    verbose : int
        1 shows a progress bar.
    """
    lineup = None if estimators is None else name_estimators(estimators)
    is_classification = _resolve_task(task, lineup, y)
    trial = plan_trial(X, y, is_classification, cv, groups, sample_weight, pos_label, random_state)
    remarks = []
    if task is None and lineup is None and _may_be_counts(trial):
        remarks.append(
            'The numbers in y were taken as classes. If they are counts, pass task="regression".'
        )
    if groups is None and isinstance(cv, Real) and (folds := _fold_copies(trial, cv, random_state)):
        trial = replace(trial, folds=folds)
        remarks.append(
            "Many rows are copies of others. All copies of a row were kept in one fold, so that no "
            "learner gains by memorising them."
        )
    lineup = lineup or default_lineup(is_classification, num_samples(X), random_state)
    scorers = read_scoring(scoring, trial)
    reports, failures, tried = [], {}, {}
    with progress_bar(verbose, len(lineup), "learner") as progress:
        for done, (name, given) in enumerate(lineup.items(), 1):
            try:
                tried[name] = estimator = clone(with_encoding_for(given, X))
                if (
                    time_limit is not None
                    and (seconds := _forecast(estimator, trial, time_limit)) > time_limit
                ):
                    failures[name] = (
                        f"Too slow: about {seconds:.3g} s, over the time limit of {time_limit:g} s."
                    )
                else:
                    reports.append(run_folds(name, estimator, trial, scorers, n_jobs, False))
            except Exception as error:
                failures[name] = f"{type(error).__name__}: {' '.join(str(error).split())}"
            if progress:
                progress(done)
    baseline = _run_baseline(trial, scorers)
    metric = next(iter(scorers)) if scorers else _default_metric(trial, reports)
    return Comparison(reports, failures, metric, trial.folds, baseline, tried, remarks)


def _may_be_counts(trial: Trial) -> bool:
    classes = trial.classes
    return classes is not None and classes.dtype.kind in "iuf" and len(classes) > MAX_PLAIN_CLASSES


def _fold_copies(trial: Trial, cv: Any, random_state: Any) -> list[Fold]:
    """Folds of the distinct rows, each with its copies. Empty if few rows are copies."""
    X, y, classes = trial.X, trial.y, trial.classes
    if isinstance(X, list | tuple) and isinstance(X[0], str):  # an array of texts could be huge
        return []
    targets = y if classes is None else class_indices(classes, y)
    try:
        table = read_columns_for_fit(BaseEstimator(), X)
    except (ValueError, TypeError):  # a pipeline may take what is no table
        return []
    rows: Any = weighted_rows(len(y), trial.weights)
    X = table.sparse.to_scipy() if table.sparse else table
    if (groups := group_copies(X, targets, rows, classes is not None)) is None:
        return []
    _, firsts, places = np.unique(groups, return_index=True, return_inverse=True)
    try:
        folds = split_rows(replace(trial, y=y[firsts]), cv, None, random_state)
    except ValueError as error:
        raise ValueError(
            f"Only {len(firsts)} rows are not copies of others, which is too few for cv={cv}. "
            "Pass fewer folds, or a splitter such as KFold to let copies cross the folds."
        ) from error
    tests = (np.isin(places, test) for _, test in folds)
    return [(np.flatnonzero(~is_test), np.flatnonzero(is_test)) for is_test in tests]


def _run_baseline(trial: Trial, scorers: Scorers) -> Report | None:
    """Every comparison is judged against it, whether or not it is among the learners."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return run_folds(*baseline_for(trial.classes is not None), trial, scorers, 1, False)
    except Exception:  # a user's scorer may need what the baseline lacks
        return None


def _default_metric(trial: Trial, reports: list[Report]) -> str:
    """One that guessing the commonest class cannot win, and that every learner has."""
    if trial.classes is None:
        return "r2"
    if not any(np.isnan(report.mean["roc_auc"]) for report in reports):
        return "roc_auc"
    # Kappa needs no scores, but like ROC AUC it needs two classes in a test fold.
    is_mixed = any((trial.y[test] != trial.y[test[0]]).any() for _, test in trial.folds)
    return "kappa" if is_mixed else "accuracy"


def name_estimators(estimators: Any) -> dict[str, Any]:
    if not (hasattr(estimators, "fit") or isinstance(estimators, Mapping)):
        estimators = list(estimators)
    if hasattr(estimators, "fit") or not estimators:
        raise ValueError("estimators must be a list or a dict with at least one estimator.")
    if isinstance(estimators, Mapping):
        return {str(name): estimator for name, estimator in estimators.items()}
    named, seen = {}, Counter[str]()
    for entry in estimators:
        name, estimator = entry if isinstance(entry, tuple) else (name_of(entry), entry)
        seen[name] += 1
        named[name if seen[name] == 1 else f"{name} ({seen[name]})"] = estimator
    return named


def _resolve_task(task: str | None, lineup: dict[str, Any] | None, y: Any) -> bool:
    if task not in (None, "classification", "regression"):
        raise ValueError(f'task must be "classification" or "regression", not {task!r}.')
    kinds = set(map(classifies, (lineup or {}).values())) | (
        {task == "classification"} if task else set()
    )
    if len(kinds) > 1:
        raise ValueError("The estimators and the task must all classify, or all regress.")
    return kinds.pop() if kinds else looks_like_classes(y)


def _forecast(estimator: Any, trial: Trial, limit: float) -> float:
    """About the seconds that all folds would take, from rehearsals on ever larger parts of one."""
    fold = max(trial.folds, key=lambda fold: len(fold[0]))
    shuffled = [np.random.default_rng(0).permutation(rows) for rows in fold]
    steps = int(np.log(len(fold[0]) / MIN_REHEARSAL_ROWS) / np.log(GROWTH))
    last, forecast = np.inf, 0.0
    for step in range(steps, 0, -1):
        train, test = (np.sort(rows[:: GROWTH**step]) for rows in shuffled)
        try:
            with warnings.catch_warnings(action="ignore"):
                found = run_fold(estimator, trial, (train, test), {}, False).metrics
        except Exception:  # a part may lack a class, and a real fault will show in the folds
            continue
        seconds = found["fit_time"] + found["predict_time"]
        rise, last = np.clip(seconds / last, GROWTH, GROWTH**2), seconds
        forecast = len(trial.folds) * seconds * rise**step
        # Short runs are mostly overhead, so go on until one is long or the answer is sure.
        is_surely_quick = len(trial.folds) * seconds * GROWTH ** (2 * step) < limit
        if is_surely_quick or (forecast > limit and seconds > limit / 100):
            break
    return forecast
