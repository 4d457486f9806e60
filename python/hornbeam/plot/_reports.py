"""Pictures of what `evaluate` and `compare` return."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn import metrics

from hornbeam._evaluation.comparison import Comparison
from hornbeam._evaluation.metrics import LOSSES
from hornbeam._evaluation.report import Report
from hornbeam.plot._axes import axes_or_new, literal

MAX_WRITTEN_CLASSES = 26
VERDICT_COLOURS = {"best": "tab:green", "within noise": "tab:blue", "worse": "0.5", "untested": "k"}


def plot_confusion_matrix(report: Report, *, normalize: bool = False, ax: Any = None) -> Any:
    """Draw the matrix over all folds. `normalize` shows fractions of each true class."""
    names = list(map(literal, _classes(report)))
    matrix = report.confusion_matrix
    if normalize:
        totals = matrix.sum(axis=1, keepdims=True)
        matrix = matrix / np.where(totals > 0, totals, 1)
    side = float(np.clip(0.35 * len(names) + 2, 4, 11))
    ax = axes_or_new(
        ax, (side + 0.5, side), xlabel="Predicted", ylabel="True", title=literal(report.name)
    )
    ax.imshow(matrix, cmap="Blues", vmin=0)
    if len(names) <= MAX_WRITTEN_CLASSES:
        ax.set_xticks(range(len(names)), names, rotation=90 * (sum(map(len, names)) > 40))
        ax.set_yticks(range(len(names)), names)
        for (i, j), value in np.ndenumerate(matrix):
            text = (
                f"{value:.2f}" if normalize else f"{value:.3g}" if value < 100 else f"{value:.0f}"
            )
            colour = "white" if value > matrix.max() / 2 else "black"
            ax.text(
                j, i, text, ha="center", va="center", color=colour, size=10 if len(names) < 9 else 8
            )
    return ax


def plot_roc(result: Report | Comparison, *, pos_label: Any = None, ax: Any = None) -> Any:
    """Draw ROC curves of the out-of-fold scores, pooled over the folds.

    A comparison has one for each learner. A report of many classes has one for each class.
    """
    curves = list(_curves(result, pos_label, "scores"))
    ax = axes_or_new(ax, xlabel="False positive rate", ylabel="True positive rate")
    ax.plot([0, 1], [0, 1], ":", color="0.6")
    for name, truth, scores, weights in curves:
        false, true, _ = metrics.roc_curve(truth, scores, sample_weight=weights)
        ax.plot(false, true, label=f"{name} (AUC {metrics.auc(false, true):.3f})")
    ax.legend(loc="lower right", fontsize="small")
    return ax


def plot_precision_recall(
    result: Report | Comparison, *, pos_label: Any = None, ax: Any = None
) -> Any:
    """Draw precision against recall, for the same curves as `plot_roc`."""
    curves = list(_curves(result, pos_label, "scores"))
    ax = axes_or_new(ax, xlabel="Recall", ylabel="Precision", ylim=(0, 1.03))
    for name, truth, scores, weights in curves:
        precision, recall, _ = metrics.precision_recall_curve(truth, scores, sample_weight=weights)
        average = metrics.average_precision_score(truth, scores, sample_weight=weights)
        ax.plot(recall, precision, drawstyle="steps-post", label=f"{name} (AP {average:.3f})")
    ax.legend(loc="lower left", fontsize="small")
    return ax


def plot_calibration(
    result: Report | Comparison, *, pos_label: Any = None, bins: int = 10, ax: Any = None
) -> Any:
    """Draw how often a class occurs against its predicted probability, in bins of equal width."""
    curves = list(_curves(result, pos_label, "probabilities"))
    ax = axes_or_new(ax, xlabel="Predicted probability", ylabel="Observed frequency")
    ax.plot([0, 1], [0, 1], ":", color="0.6")
    for name, truth, probabilities, weights in curves:
        places = np.searchsorted(np.linspace(0, 1, bins + 1)[1:-1], probabilities)
        total, predicted, observed = (
            np.bincount(places, terms * weights) for terms in (1, probabilities, truth)
        )
        used = total > 0
        ax.plot(predicted[used] / total[used], observed[used] / total[used], "o-", ms=4, label=name)
    ax.legend(loc="upper left", fontsize="small")
    return ax


def plot_comparison(comparison: Comparison, *, ax: Any = None) -> Any:
    """Draw each learner's folds and mean, coloured by its verdict."""
    names, metric = list(comparison.reports), comparison.metric
    direction = "lower" if metric in LOSSES else "higher"
    ax = axes_or_new(
        ax, (7, 1.2 + 0.35 * len(names)), xlabel=f"{literal(metric)} ({direction} is better)"
    )
    means = {}
    for place, (name, report) in enumerate(comparison.reports.items()):
        verdict, folds = comparison.verdict(name), report.folds[metric]
        ax.plot(folds, [place] * len(folds), "|", ms=11, color=VERDICT_COLOURS[verdict], alpha=0.6)
        (means[verdict],) = ax.plot(report.mean[metric], place, "o", color=VERDICT_COLOURS[verdict])
    ax.set_yticks(range(len(names)), map(literal, names))
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.grid(axis="y", color="0.92")
    ax.legend(means.values(), means.keys(), fontsize="small")
    return ax


def _classes(report: Report) -> list[Any]:
    if report.classes is None:
        raise ValueError("This picture is for a classifier's report.")
    return list(report.classes.tolist())


def _curves(
    result: Report | Comparison, pos_label: Any, kind: str
) -> Iterator[tuple[str, Any, Any, Any]]:
    """Each curve's name, and by row whether it is of the class, its score and its weight."""
    is_comparison = isinstance(result, Comparison)
    reports = list(result.reports.values()) if isinstance(result, Comparison) else [result]
    usable = [
        report for report in reports if _classes(report) and getattr(report, kind) is not None
    ]
    if not usable:
        raise ValueError(f"This picture needs a classifier that gives {kind}.")
    for report in usable:
        classes, label = _classes(report), report.pos_label if pos_label is None else pos_label
        if label not in classes and (is_comparison or label is not None):
            raise ValueError(f"pos_label must be one of the classes, {classes}.")
        scores, weights = getattr(report, kind), report.sample_weight
        weights = np.ones(len(scores)) if weights is None else weights
        for positive in classes if label is None else [label]:
            name = literal(positive if label is None else report.name)
            yield name, report.truth == positive, scores[:, classes.index(positive)], weights
