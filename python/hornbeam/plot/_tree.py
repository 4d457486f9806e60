"""A tree as boxes and lines."""

import textwrap
import warnings
from typing import Any

import numpy as np
from matplotlib import pyplot

from hornbeam._data.targets import Floats
from hornbeam._trees.boxes import TRUNCATED, BoxOptions, describe_boxes, describe_edge, node_colours
from hornbeam.plot._axes import axes_or_new, literal, require_estimator

MAX_BOXES = 2000
MAX_FONT_SIZE = 12
LINE_LENGTH = 32
# A figure of its own grows to hold text of this size, up to so many inches across or down.
READABLE_FONT_SIZE = 9
MAX_INCHES = 60
MIN_FONT_SIZE = 5
# Of a node's slot, across and down. The rest is for gaps and edges.
BOX_FRACTIONS = 0.85, 0.62


def plot_tree(
    decision_tree: Any,
    *,
    max_depth: int | None = None,
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = False,
    precision: int = 3,
    ax: Any = None,
    fontsize: float | None = None,
    fill_colors: Any = None,
) -> Any:
    """Draw any of hornbeam's single trees, with the options of `sklearn.tree.plot_tree`.

    Given `ax`, or with a current figure that is still empty, it draws there and sizes the text to
    fit. Otherwise it makes a figure that is large enough to read.
    """
    require_estimator(decision_tree)
    show = BoxOptions(max_depth, label, impurity, node_ids, proportion, precision)
    formatter, texts = describe_boxes(decision_tree, feature_names, class_names, show, MAX_BOXES)
    tree, shown = formatter.tree, list(texts)
    deepest = int(tree.depth[shown].max())
    places, slots = _lay_out(tree, shown, deepest)
    colours = node_colours(formatter, fill_colors) if filled else ["white"] * tree.node_count

    is_new = ax is None and not _has_empty_axes()
    ax = axes_or_new(pyplot.gca() if ax is None and not is_new else ax)
    ax.clear()
    ax.set(xlim=(-0.5, slots - 0.5), ylim=(deepest + 0.5, -0.5))
    ax.set_axis_off()
    centred = {"ha": "center", "va": "center", "size": fontsize or MAX_FONT_SIZE}
    boxes, captions = [], []
    for node in shown:
        depth, parent = tree.depth[node], tree.parent[node]
        lines = [part for line in texts[node] for part in textwrap.wrap(line, LINE_LENGTH)]
        frame = {
            "boxstyle": "round" if rounded else "square",
            "fc": "0.85" if texts[node] is TRUNCATED else colours[node],
            "lw": 0.7,
        }
        boxes.append(
            ax.text(places[node], depth, "\n".join(map(literal, lines)), bbox=frame, **centred)
        )
        if node > 0:
            ax.plot(places[[parent, node]], [depth - 1, depth], color="0.4", lw=0.8)
            if caption := describe_edge(formatter, node):
                middle = places[[parent, node]].mean(), depth - 0.5
                frame = {"fc": "white", "lw": 0, "pad": 1}
                captions.append(ax.text(*middle, literal(caption), bbox=frame, **centred))
    sizes = np.array([box.get_window_extent().size for box in boxes]) / ax.figure.dpi
    sizes[:, 0] /= _free_widths(places[shown], tree.depth[shown], slots)
    inches = sizes.max(axis=0) / BOX_FRACTIONS * (slots, deepest + 1)  # that this text needs
    if is_new:
        wanted = inches * (1 if fontsize else READABLE_FONT_SIZE / MAX_FONT_SIZE)
        ax.figure.set_size_inches(wanted.clip(ax.figure.get_size_inches() / 2, MAX_INCHES))
    if fontsize is None:
        room = (ax.figure if is_new else ax).get_window_extent().size  # new axes will fill it
        fraction = np.min(room / ax.figure.dpi / inches)
        size = float(np.clip(MAX_FONT_SIZE * fraction, 1, MAX_FONT_SIZE))
        for text in boxes + captions:
            text.set_size(size)
        if is_new and size < MIN_FONT_SIZE:
            advice = "Pass a max_depth."
            warnings.warn(f"{len(shown):,} nodes are too many to read. {advice}", stacklevel=2)
    return ax


def _has_empty_axes() -> bool:
    return bool(pyplot.get_fignums()) and not (pyplot.gca().has_data() or pyplot.gca().texts)


def _free_widths(places: Floats, depths: Any, slots: int) -> Floats:
    """The slots that each box may cover without meeting one beside it, or the edge."""
    apart = np.where(depths == depths[:, np.newaxis], abs(places - places[:, np.newaxis]), np.inf)
    np.fill_diagonal(apart, 2 * np.minimum(places + 0.5, slots - 0.5 - places))
    return np.asarray(apart.min(axis=1))


def _lay_out(tree: Any, shown: list[int], deepest: int) -> tuple[Floats, int]:
    """Each end has a slot of its own, and a split lies midway over its children."""
    ends = [node for node in shown if tree.feature[node] < 0 or tree.depth[node] == deepest]
    places = np.full(tree.node_count, np.nan)
    places[ends] = np.arange(len(ends))
    for node in reversed(shown):
        if np.isnan(places[node]):
            places[node] = places[[tree.children_left[node], tree.children_right[node]]].mean()
    return places, len(ends)
