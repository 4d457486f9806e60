"""The metrics of one fold, from its predictions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from hornbeam._data.targets import Floats

CLASSIFICATION = (
    *("accuracy", "error", "precision", "recall", "specificity", "f1", "kappa"),
    *("roc_auc", "average_precision", "log_loss", "brier"),
)
REGRESSION = ("r2", "rmse", "mae")
TIMES = ("fit_time", "predict_time")
LOSSES = frozenset({"error", "log_loss", "brier", "rmse", "mae", *TIMES})


def count_confusions(
    truth: Any, predicted: Any, classes: int, weights: Floats | None
) -> NDArray[Any]:
    """True classes by predicted ones, both given as indices."""
    cells = np.asarray(truth, np.intp) * classes + predicted
    return np.bincount(cells, weights, classes**2).reshape(classes, classes)


def metrics_by_class(confusion: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Each class against the rest. As in scikit-learn, 0 of 0 is 0."""
    tp = confusion.diagonal()
    fp, fn = confusion.sum(axis=0) - tp, confusion.sum(axis=1) - tp
    tn = confusion.sum() - tp - fp - fn

    def fraction(part: NDArray[Any], rest: NDArray[Any]) -> Floats:
        return np.asarray(part / np.where(part + rest > 0, part + rest, 1))

    return {"tp": tp, "fp": fp, "fn": fn, "tn": tn} | {
        "precision": fraction(tp, fp),
        "recall": fraction(tp, fn),
        "specificity": fraction(tn, fp),
        "f1": fraction(2 * tp, fp + fn),
    }


def kappas(confusions: NDArray[Any]) -> Floats:
    """Of one matrix, or of a stack of them."""
    fractions = confusions / confusions.sum(axis=(-2, -1), keepdims=True)
    chance = (fractions.sum(axis=-2) * fractions.sum(axis=-1)).sum(axis=-1)
    return np.asarray(
        (fractions.trace(axis1=-2, axis2=-1) - chance) / np.where(chance < 1, 1 - chance, np.nan)
    )


def label_metrics(confusion: NDArray[Any], positive: int | None) -> dict[str, float]:
    """Without a positive class, they are means over the classes that occur or are predicted."""
    by_class = metrics_by_class(confusion)
    scored = (confusion + confusion.T).any(axis=0) if positive is None else positive
    accuracy = float(confusion.trace() / confusion.sum())
    means = {
        name: float(by_class[name][scored].mean()) for name in by_class.keys() & CLASSIFICATION
    }
    # A fold that lacks one side cannot say how well that side is found.
    if positive is not None and not confusion[positive].any():
        means |= dict.fromkeys(("precision", "recall", "f1"), np.nan)
    if positive is not None and not np.delete(confusion, positive, axis=0).any():
        means["specificity"] = np.nan
    return {"accuracy": accuracy, "error": 1 - accuracy, "kappa": float(kappas(confusion))} | means


def ranking_metrics(
    truth: NDArray[Any], scores: Floats, positive: int | None, weights: Floats | None
) -> dict[str, float]:
    present = np.unique(truth if weights is None else truth[weights > 0]).tolist()
    scored = [label for label in present if positive in (None, label)]
    if len(present) < 2 or not scored:
        return {}
    if np.isnan(scores).any():
        raise ValueError("The estimator's probabilities or decision function contain NaN.")
    areas = np.mean([_areas(truth == label, scores[:, label], weights) for label in scored], axis=0)
    return {"roc_auc": float(areas[0]), "average_precision": float(areas[1])}


def _areas(
    is_positive: NDArray[Any], scores: Floats, weights: Floats | None
) -> tuple[float, float]:
    """Both from one sort: scikit-learn's two scores would take longer than a small fit."""
    weights = np.ones(len(scores)) if weights is None else weights
    order = np.flatnonzero(weights)
    order = order[np.argsort(-scores[order])]
    ranked = scores[order]
    ends_of_ties = np.append(ranked[1:] != ranked[:-1], True)
    tp, fp = (
        (weights * side)[order].cumsum()[ends_of_ties] for side in (is_positive, ~is_positive)
    )
    recall_steps = np.diff(tp, prepend=0) / tp[-1]
    false_rates = (fp + np.append(0, fp[:-1])) / (2 * fp[-1])
    return recall_steps @ (1 - false_rates), recall_steps @ (tp / (tp + fp))


def probability_metrics(
    truth: NDArray[Any], probabilities: Floats, weights: Floats | None
) -> dict[str, float]:
    errors = probabilities.clip(0, 1)  # a sum of fractions may round to just over 1
    true_cells = np.arange(len(truth)), truth
    epsilon = np.finfo(float).eps
    losses = -np.log(errors[true_cells].clip(epsilon, 1 - epsilon))
    errors[true_cells] -= 1
    # With two classes the Brier score counts only one of them.
    squares = np.square(errors).sum(axis=1) / (2 if errors.shape[1] == 2 else 1)
    return {
        "log_loss": float(np.average(losses, weights=weights)),
        "brier": float(np.average(squares, weights=weights)),
    }


def regression_metrics(
    truth: Floats, predicted: Floats, weights: Floats | None
) -> dict[str, float]:
    # A power of two changes no bit, and keeps the squares in range.
    unit = np.ldexp(1.0, np.frexp(np.abs(truth).max())[1] - 1)
    truth, predicted = truth / unit, predicted / unit
    return {
        "r2": r2_score(truth, predicted, sample_weight=weights) if len(truth) > 1 else np.nan,
        "rmse": unit * root_mean_squared_error(truth, predicted, sample_weight=weights),
        "mae": unit * mean_absolute_error(truth, predicted, sample_weight=weights),
    }
