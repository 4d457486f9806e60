"""A summary of a tree model's SHAP values."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from scipy.stats import rankdata

from hornbeam._data.targets import Floats
from hornbeam._trees.explanation import explain
from hornbeam.plot._axes import axes_or_new, literal, require_count, require_estimator

SWARM_BINS = 100
SWARM_HEIGHT = 0.8  # of the distance between features


def plot_shap(model: Any, X: Any, *, output: Any = None, top: int = 20, ax: Any = None) -> Any:
    """Draw the SHAP values of the `top` features for the rows of X. It does not need shap.

    Each row is a dot, coloured by the rank of its value in the feature, or grey if that is missing
    or categorical. With two classes, the dots are the second class's. With more classes or outputs,
    it draws bars of the mean absolute values instead, unless `output` names one of them.
    """
    require_estimator(model)
    require_count("top", top)
    found, *others = explain(model, X)
    if others:
        raise ValueError("plot_shap does not take a multi-output classifier.")
    values, outputs = np.atleast_3d(found.values), found.output_names
    if output is not None:
        if str(output) not in (outputs or ()):
            raise ValueError(
                f"output={output!r} is not among the model's: {outputs or 'it has one'}."
            )
        values = values[..., [(outputs or []).index(str(output))]]
    elif len(getattr(model, "classes_", ())) == 2:
        values = values[..., -1:]
    sizes = np.abs(values).mean(axis=0)
    shown = np.argsort(-sizes.sum(axis=1), kind="stable")[:top][::-1]
    places, names = np.arange(len(shown)), [literal(found.feature_names[j]) for j in shown]
    ax = axes_or_new(ax, (6.4, 1.2 + 0.35 * len(shown)), yticks=places, yticklabels=names)
    if outputs and values.shape[2] > 1:
        ends = sizes[shown].cumsum(axis=1)
        for name, size, end in zip(outputs, sizes[shown].T, ends.T, strict=True):
            ax.barh(places, size, left=end - size, label=literal(name))
        ax.set_xlabel("Mean absolute SHAP value")
        ax.legend()
        return ax
    effects = values[:, shown, 0].T
    numbers = found.numbers[:, shown].T
    counts = np.maximum(np.isfinite(numbers).sum(axis=1, keepdims=True), 1)
    ranks = (rankdata(numbers, axis=1, nan_policy="omit") - 0.5) / counts
    ranks[[model._schema[j].kind == "categories" for j in shown]] = np.nan
    heights = places[:, np.newaxis] + [*map(_swarm_offsets, effects)]
    colours = colormaps["coolwarm"].with_extremes(bad="0.45")
    dots = ax.scatter(
        effects, heights, 8, ranks, cmap=colours, vmin=0, vmax=1, lw=0, plotnonfinite=True
    )
    ax.axvline(0, color="0.6", lw=0.8, zorder=0)
    ax.set_xlabel("SHAP value")
    ax.figure.colorbar(dots, ax=ax, label="Feature value").set_ticks([0, 1], labels=["Low", "High"])
    return ax


def _swarm_offsets(values: Floats) -> Floats:
    """Scatters dots as widely as there are others near them."""
    bins = ((values - values.min()) / (np.ptp(values) or 1) * SWARM_BINS).astype(int)
    counts = np.bincount(bins)
    jitter = np.random.default_rng(0).random(len(values)) - 0.5
    return np.asarray(SWARM_HEIGHT * jitter * counts[bins] / counts.max())
