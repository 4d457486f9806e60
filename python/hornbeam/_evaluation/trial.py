"""A table, its target and its folds: what every learner in an evaluation shares."""

from dataclasses import dataclass, replace
from numbers import Integral, Number, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import model_selection

from hornbeam._base.sklearn_private import num_samples
from hornbeam._data.alignment import check_row_order
from hornbeam._data.columns import read_array
from hornbeam._data.targets import (
    Floats,
    read_labels,
    read_regression_targets,
    read_weights,
    split_outputs,
)

Rows = NDArray[np.intp]
Fold = tuple[Rows, Rows]

# Each fold has a confusion matrix.
MAX_CLASSES = 2000
# Whole numbers with more values than this are taken for a regression target.
MAX_NUMBERED_CLASSES = 30
# Labels that say which of them is positive, as text in lower case.
FALSE_AND_TRUE = {("0", "1"), ("0.0", "1.0"), ("false", "true")}


@dataclass(frozen=True)
class Trial:
    X: Any
    y: NDArray[Any]
    weights: Floats | None
    folds: list[Fold]
    classes: NDArray[Any] | None = None  # None for regression
    positive: int | None = None  # the index of the one class that is scored, if any

    def weights_of(self, rows: Rows) -> Floats | None:
        return None if self.weights is None else self.weights[rows]


def looks_like_classes(y: Any) -> bool:
    if str(getattr(y, "dtype", "")) == "category":
        return True
    values = _unbox_numbers(y)
    if values.dtype.kind not in "iuf":
        return True
    distinct = np.unique(values[np.isfinite(values)])
    return len(distinct) <= MAX_NUMBERED_CLASSES and bool((distinct % 1 == 0).all())


def _unbox_numbers(y: Any) -> NDArray[Any]:
    """Objects that are all numbers, such as a database's decimals, as floats. None is NaN."""
    values = np.asarray(y)
    if values.dtype == object and all(
        value is None or isinstance(value, Number) for value in values.flat
    ):
        return values.astype(float)
    return values


def plan_trial(
    X: Any,
    y: Any,
    classifies: bool,
    cv: Any,
    groups: Any,
    sample_weight: Any,
    pos_label: Any,
    random_state: Any,
) -> Trial:
    check_row_order(X, y, sample_weight, groups=groups)
    trial = read_trial(X, y, classifies, sample_weight, pos_label)
    return replace(trial, folds=split_rows(trial, cv, groups, random_state))


def read_trial(X: Any, y: Any, classifies: bool, sample_weight: Any, pos_label: Any) -> Trial:
    """One that has no folds yet."""
    rows = num_samples(X)
    weights = read_weights(sample_weight, rows)
    if not classifies:
        outputs = [
            read_regression_targets("evaluate", column, rows) for column in split_outputs(y) or [y]
        ]
        return Trial(X, outputs[0] if len(outputs) == 1 else np.column_stack(outputs), weights, [])
    classes, labels = read_labels("evaluate", y, rows)
    y = classes[labels]
    return Trial(X, y, weights, [], classes, find_positive(classes, pos_label, y))


def split_rows(trial: Trial, cv: Any, groups: Any, random_state: Any) -> list[Fold]:
    y, classes = trial.y, trial.classes
    splitter = _choose_splitter(cv, classes is not None, groups is not None, random_state)
    if (
        classes is not None
        and isinstance(cv, Integral)
        and int(cv) <= len(y) < int(cv) * len(classes)  # which spares a long y the count
        and np.unique(y, return_counts=True)[1].max() < int(cv)
    ):
        raise ValueError(
            f"Each of y's {len(classes)} classes has fewer rows than the {cv} folds. "
            "If y is continuous, the task is regression."
        )
    return _split(splitter, y, groups)


def find_positive(classes: NDArray[Any], pos_label: Any, y: Any = ()) -> int | None:
    """The index of `pos_label`. By default, of two classes: 1 or true, or else the rarer in y."""
    if not 2 <= len(classes) <= MAX_CLASSES:
        found = "1 class" if len(classes) == 1 else f"{len(classes):,}"
        raise ValueError(f"y must have from 2 to {MAX_CLASSES:,} classes, not {found}.")
    if pos_label is None and len(classes) > 2:
        return None
    if pos_label is None:
        if tuple(str(label).lower() for label in classes.tolist()) in FALSE_AND_TRUE:
            return 1
        return 0 if 2 * np.isin(y, classes[:1]).sum() < len(y) else 1
    if pos_label not in classes.tolist():
        raise ValueError(f"pos_label={pos_label!r} is not one of the classes, {classes.tolist()}.")
    return int(classes.tolist().index(pos_label))


def _choose_splitter(cv: Any, classifies: bool, has_groups: bool, seed: Any) -> Any:
    ms = model_selection
    if isinstance(cv, Integral):
        plain = ms.StratifiedKFold if classifies else ms.KFold
        grouped = ms.StratifiedGroupKFold if classifies else ms.GroupKFold
        return (grouped if has_groups else plain)(cv, shuffle=True, random_state=seed)
    if isinstance(cv, Real):
        if not 0 < float(cv) < 1:
            raise ValueError(f"cv must be a number of folds, or a fraction under 1, not {cv}.")
        plain = ms.StratifiedShuffleSplit if classifies else ms.ShuffleSplit
        return (ms.GroupShuffleSplit if has_groups else plain)(1, test_size=cv, random_state=seed)
    if cv is None:
        raise ValueError("cv must be a number of folds, a fraction, a splitter or a list of folds.")
    return ms.check_cv(cv)


def _split(splitter: Any, y: NDArray[Any], groups: Any) -> list[Fold]:
    rows = np.arange(len(y))
    if groups is not None:
        named = read_array(np.asarray(groups), "groups").as_categories()
        if len(named.present()) != len(y):
            raise ValueError("groups must have a value for every row.")
        groups = np.asarray(groups)
    folds = [
        (rows[train], rows[test]) for train, test in splitter.split(rows[:, np.newaxis], y, groups)
    ]
    if not folds or not all(len(train) and len(test) for train, test in folds):
        raise ValueError("cv must give folds that each have training rows and test rows.")
    for train, test in folds:
        units = rows if groups is None else groups
        if np.intersect1d(units[train], units[test]).size:
            shared = "row" if groups is None else "group"
            raise ValueError(f"cv puts a {shared} on both sides of a fold, so the test would leak.")
    return folds
