"""Pictures of what `evaluate` and `compare` return."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.lines import Line2D
from sklearn import metrics

from hornbeam._evaluation.comparison import Comparison
from hornbeam._evaluation.metrics import LOSSES
from hornbeam._evaluation.report import Report
from hornbeam.plot._axes import axes_or_new, literal, require, require_count

MAX_WRITTEN_CLASSES = 26
VERDICT_MARKERS = {"best": "*", "within noise": "o", "worse": "X", "untested": "s"}
# Ten strong colours and then their pale twins, each with grey last.
LEARNER_COLOURS = [
    colormaps["tab20"](2 * k + pale) for pale in (0, 1) for k in (*range(7), 8, 9, 7)
]


def plot_confusion_matrix(report: Report, *, normalize: bool = False, ax: Any = None) -> Any:
    """Draw the matrix over all folds. `normalize` shows fractions of each true class."""
    _require_report(report)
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
    for name, colour, truth, scores, weights in curves:
        false, true, _ = metrics.roc_curve(truth, scores, sample_weight=weights)
        ax.plot(false, true, color=colour, label=f"{name} (AUC {metrics.auc(false, true):.3f})")
    ax.legend(loc="lower right", fontsize="small")
    return ax


def plot_precision_recall(
    result: Report | Comparison, *, pos_label: Any = None, ax: Any = None
) -> Any:
    """Draw precision against recall, for the same curves as `plot_roc`."""
    curves = list(_curves(result, pos_label, "scores"))
    ax = axes_or_new(ax, xlabel="Recall", ylabel="Precision", ylim=(0, 1.03))
    for name, colour, truth, scores, weights in curves:
        precision, recall, _ = metrics.precision_recall_curve(truth, scores, sample_weight=weights)
        average = metrics.average_precision_score(truth, scores, sample_weight=weights)
        label = f"{name} (AP {average:.3f})"
        ax.plot(recall, precision, drawstyle="steps-post", color=colour, label=label)
    ax.legend(loc="lower left", fontsize="small")
    return ax


def plot_calibration(
    result: Report | Comparison, *, pos_label: Any = None, bins: int = 10, ax: Any = None
) -> Any:
    """Draw how often a class occurs against its predicted probability, in bins of equal width."""
    require_count("bins", bins)
    curves = list(_curves(result, pos_label, "probabilities"))
    ax = axes_or_new(ax, xlabel="Predicted probability", ylabel="Observed frequency")
    ax.plot([0, 1], [0, 1], ":", color="0.6")
    for name, colour, truth, probabilities, weights in curves:
        places = np.searchsorted(np.linspace(0, 1, bins + 1)[1:-1], probabilities)
        total, predicted, observed = (
            np.bincount(places, terms * weights) for terms in (1, probabilities, truth)
        )
        used = total > 0
        points = predicted[used] / total[used], observed[used] / total[used]
        ax.plot(*points, "o-", ms=4, color=colour, label=name)
    ax.legend(loc="upper left", fontsize="small")
    return ax


def plot_residuals(report: Report, *, ax: Any = None) -> Any:
    """Draw each row's residual, its target less its out-of-fold prediction, against the prediction.

    A curve in the cloud shows a pattern that the model missed, and a funnel shows unequal noise.
    """
    _require_report(report)
    if report.classes is not None:
        raise ValueError("This picture is for a regressor's report. Try plot_confusion_matrix.")
    counts = slice(None) if report.sample_weight is None else report.sample_weight > 0
    predicted, truth = (
        values.reshape(len(values), -1)[counts].T for values in (report.predictions, report.truth)
    )
    ax = axes_or_new(
        ax,
        title=literal(report.name),
        xlabel="Predicted",
        ylabel="Residual (true \u2212 predicted)",
    )
    ax.axhline(0, ls=":", color="0.4")
    alpha = float(np.clip(15 / np.sqrt(truth.shape[1]), 0.05, 0.8))  # so that density shows
    for number, (x, y) in enumerate(zip(predicted, truth, strict=True), 1):
        colour = _colour_of(report) if len(truth) == 1 else None
        ax.plot(x, y - x, ".", color=colour, alpha=alpha, mew=0, label=f"Output {number}")
    if len(truth) > 1:
        ax.legend(fontsize="small")
    return ax


def plot_comparison(comparison: Comparison, *, ax: Any = None) -> Any:
    """Draw each learner's folds, and its mean with a marker for its verdict.

    The baseline's score is in the title. It is also a line, if it lies among the learners' scores.
    """
    require(isinstance(comparison, Comparison), "Expected the result of compare", comparison)
    names = [name for name in comparison.reports if name != comparison.baseline]
    if not names:
        raise ValueError(f"No learner finished. The failures are {comparison.failures}.")
    metric, size = comparison.metric, (7, 1.6 + 0.35 * len(names))
    direction = "lower" if metric in LOSSES else "higher"
    ax = axes_or_new(ax, size, xlabel=f"{literal(metric)} ({direction} is better)")
    keys = {}
    for place, name in enumerate(names):
        report, verdict = comparison.reports[name], comparison.verdict(name)
        folds, colour = report.folds[metric], _colour_of(report)
        points = 13 if verdict == "best" else 8
        mark: dict[str, Any] = {"marker": VERDICT_MARKERS[verdict], "ms": points, "ls": ""}
        ax.plot(folds, [place] * len(folds), "|", ms=11, color=colour, alpha=0.6)
        ax.plot(report.mean[metric], place, color=colour, **mark)
        keys[verdict] = Line2D([], [], color="0.3", label=verdict, **mark)
    if comparison.baseline is not None:
        score, (low, high) = comparison._baseline_mean, ax.get_xlim()
        ax.set_title(f"Baseline ({comparison.baseline}): {score:.4g}", size="medium")
        if low <= score <= high:
            keys["baseline"] = ax.axvline(score, ls="--", lw=1, color="0.3", label="baseline")
    ax.set_yticks(range(len(names)), map(literal, names))
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.grid(axis="y", color="0.92")
    ax.legend(handles=keys.values(), fontsize="small")
    return ax


def _colour_of(report: Report) -> Any:
    """A report from `evaluate` takes the axes' next colour, so that several can share them."""
    return None if report._place is None else LEARNER_COLOURS[report._place % len(LEARNER_COLOURS)]


def _require_report(report: Any) -> None:
    expected = "Expected a report, from evaluate or from a comparison's reports[name]"
    require(isinstance(report, Report), expected, report)


def _classes(report: Report) -> list[Any]:
    if report.classes is None:
        raise ValueError("This picture is for a classifier's report. Try plot_residuals.")
    return list(report.classes.tolist())


def _curves(
    result: Report | Comparison, pos_label: Any, kind: str
) -> Iterator[tuple[str, Any, Any, Any, Any]]:
    """Each curve's name and colour, and each row's truth for the class, score and weight."""
    require(
        isinstance(result, Report | Comparison),
        "Expected the result of evaluate or compare",
        result,
    )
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
            colour = None if label is None else _colour_of(report)
            truth = report.truth == positive
            yield name, colour, truth, scores[:, classes.index(positive)], weights
