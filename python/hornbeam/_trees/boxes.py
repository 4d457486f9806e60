"""What the boxes and edges of a drawn tree show, for Graphviz and matplotlib alike."""

import colorsys
from typing import Any, NamedTuple

import numpy as np

from hornbeam._base.text import printable
from hornbeam._trees.formatter import TreeFormatter

TRUNCATED = ["(...)"]  # the text of a node below max_depth


class BoxOptions(NamedTuple):
    """Those of `export_graphviz` that decide which nodes are shown, and what they say."""

    max_depth: int | None
    label: str
    impurity: bool
    node_ids: bool
    proportion: bool
    precision: int


def describe_boxes(
    decision_tree: Any, feature_names: Any, class_names: Any, show: BoxOptions, most: float = np.inf
) -> tuple[TreeFormatter, dict[int, list[str]]]:
    """The lines of each node that is shown, of which there may be `most`."""
    max_depth, label, *_, precision = show
    if label not in ("all", "root", "none") or precision < 0 or (max_depth or 0) < 0:
        raise ValueError('label must be "all", "root" or "none"; precision and max_depth >= 0.')
    formatter = TreeFormatter(decision_tree, feature_names, class_names, precision, "x[{}]")
    formatter.trims_zeros = True
    depths, last = formatter.tree.depth, np.inf if max_depth is None else max_depth
    if len(shown := np.flatnonzero(depths <= last + 1).tolist()) > most:
        raise ValueError(f"{len(shown):,} nodes are too many to read. Pass a max_depth.")
    shows_class = class_names is not None and class_names is not False
    return formatter, {
        node: TRUNCATED if depths[node] > last else _lines(formatter, node, show, shows_class)
        for node in shown
    }


def _lines(formatter: TreeFormatter, node: int, show: BoxOptions, shows_class: bool) -> list[str]:
    tree, named = formatter.tree, show.label == "all" or (show.label == "root" and node == 0)

    def fact(name: str, value: str) -> str:
        return f"{name} = {value}" if named else value

    lines = [f"{'node ' if named else ''}#{node}"] if show.node_ids else []
    if (column := tree.feature[node]) >= 0:
        is_fan = formatter.is_multiway and np.isnan(tree.threshold[node])
        test = printable(formatter.features[column]) if is_fan else formatter.branch(node + 1)
        lines.append(test)
    if show.impurity:
        lines.append(fact(formatter.criterion, formatter.number(tree.impurity[node])))
    rows, all_rows = tree.n_node_samples[[node, 0]]
    lines.append(fact("samples", f"{rows / all_rows:.1%}" if show.proportion else str(rows)))
    if formatter.classes is None:
        means = tree.value[node, :, 0]
        value = formatter.numbers(means) if len(means) > 1 else formatter.number(means[0])
        return [*lines, fact("value", value)]
    unit = (tree.weighted_n_node_samples[node] or 1) if show.proportion else 1
    by_output = [formatter.numbers(weights / unit) for weights in formatter.class_weights(node)]
    lines.append(fact("value", " ".join(by_output)))
    return [*lines, fact("class", formatter.labels(node))] if shows_class else lines


def describe_edge(formatter: TreeFormatter, node: int) -> str:
    """The caption of the edge that leads to a node. Binary ones have one only at the root."""
    tree = formatter.tree
    parent = tree.parent[node]
    if formatter.is_multiway and np.isnan(tree.threshold[parent]):
        categories = tree.levels(node)
        return "(other)" if categories is None else formatter.category(categories[0])
    caption = ("True" if node == 1 else "False") if parent == 0 else ""
    if formatter.mentions_missing(tree.feature[parent], formatter.condition(node)):
        return f"{caption}, or missing" if caption else "or missing"
    return caption


def node_colours(formatter: TreeFormatter, fill_colors: Any = None) -> list[str]:
    """A hue for each class, deeper where it leads clearly; for regression, where it is high.

    `fill_colors` replaces the hues with one of Matplotlib's colours for each class.
    """
    tree = formatter.tree
    leaders = np.zeros(tree.node_count, np.intp)
    if formatter.classes is not None and tree.n_outputs == 1:
        probabilities = np.sort(np.pad(tree.value[:, 0], ((0, 0), (1, 0))))
        depths = (probabilities[:, -1] - probabilities[:, -2]) / (1 - probabilities[:, -2])
        leaders = tree.value[:, 0].argmax(axis=1)
    else:
        measure = tree.value[:, 0, 0] if tree.n_outputs == 1 else -tree.impurity
        depths = (measure - measure.min()) / (np.ptp(measure) or 1)
    if fill_colors is None:
        colours = [
            colorsys.hsv_to_rgb(0.07 + hue, 0.7 * depth, 1 - 0.1 * depth)
            for hue, depth in zip(leaders / tree.max_n_classes, depths, strict=True)
        ]
    else:
        from matplotlib.colors import to_rgb  # an optional dependency

        if len(fill_colors) != tree.n_classes[0]:
            raise ValueError(
                f"fill_colors has {len(fill_colors)} elements, but the tree needs "
                f"{tree.n_classes[0]}: one for each class, or one for regression."
            )
        palette = np.array([*map(to_rgb, fill_colors)])
        colours = (1 - depths[:, np.newaxis] * (1 - palette[leaders])).tolist()
    return ["#" + "".join(f"{round(255 * part):02x}" for part in colour) for colour in colours]
