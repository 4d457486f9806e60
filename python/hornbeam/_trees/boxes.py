"""What the boxes and edges of a drawn tree show, for Graphviz and matplotlib alike."""

import colorsys
from typing import Any

import numpy as np

from hornbeam._base.text import printable
from hornbeam._trees.wording import Wording

CUT = ["(...)"]  # the text of a node below max_depth


def describe_boxes(
    decision_tree: Any,
    max_depth: int | None,
    feature_names: Any,
    class_names: Any,
    label: str,
    impurity: bool,
    node_ids: bool,
    proportion: bool,
    precision: int,
    most: float = np.inf,
) -> tuple[Wording, dict[int, list[str]]]:
    """The lines of each node that is shown, of which there may be `most`."""
    if label not in ("all", "root", "none") or precision < 0 or (max_depth or 0) < 0:
        raise ValueError('label must be "all", "root" or "none"; precision and max_depth >= 0.')
    words = Wording(decision_tree, feature_names, class_names, precision, "x[{}]")
    words.trims_zeros = True
    depths, last = words.tree.depth, np.inf if max_depth is None else max_depth
    if len(shown := np.flatnonzero(depths <= last + 1).tolist()) > most:
        raise ValueError(f"{len(shown):,} nodes are too many to read. Pass a max_depth.")
    shows_class = class_names is not None and class_names is not False

    def lines_of(node: int) -> list[str]:
        named = label == "all" or (label == "root" and node == 0)
        return _describe_node(words, node, named, impurity, node_ids, proportion, shows_class)

    return words, {node: CUT if depths[node] > last else lines_of(node) for node in shown}


def _describe_node(
    words: Wording,
    node: int,
    named: bool,
    impurity: bool,
    node_ids: bool,
    proportion: bool,
    shows_class: bool,
) -> list[str]:
    """The lines of a node's box."""
    tree = words.tree

    def fact(name: str, value: str) -> str:
        return f"{name} = {value}" if named else value

    lines = [f"{'node ' if named else ''}#{node}"] if node_ids else []
    if tree.feature[node] >= 0:
        is_fan = words.is_multiway and np.isnan(tree.threshold[node])
        lines.append(
            printable(words.features[tree.feature[node]]) if is_fan else words.branch(node + 1)
        )
    if impurity:
        lines.append(fact(words.criterion, words.number(tree.impurity[node])))
    rows = tree.n_node_samples[node]
    lines.append(
        fact("samples", f"{rows / tree.n_node_samples[0]:.1%}" if proportion else str(rows))
    )
    if words.classes is None:
        means = tree.value[node, :, 0]
        lines.append(
            fact("value", words.numbers(means) if len(means) > 1 else words.number(means[0]))
        )
        return lines
    unit = (tree.weighted_n_node_samples[node] or 1) if proportion else 1
    lines.append(
        fact("value", " ".join(words.numbers(own / unit) for own in words.class_weights(node)))
    )
    return [*lines, fact("class", words.labels(node))] if shows_class else lines


def describe_edge(words: Wording, node: int) -> str:
    """The caption of the edge that leads to a node. Binary ones have one only at the root."""
    tree = words.tree
    parent = tree.parent[node]
    if words.is_multiway and np.isnan(tree.threshold[parent]):
        categories = tree.levels(node)
        return "(other)" if categories is None else words.category(categories[0])
    caption = ("True" if node == 1 else "False") if parent == 0 else ""
    if words.takes_gaps(tree.feature[parent], words.condition(node)):
        return f"{caption}, or missing" if caption else "or missing"
    return caption


def node_colours(words: Wording, fill_colors: Any = None) -> list[str]:
    """A hue for each class, deeper where it leads clearly; for regression, where it is high.

    `fill_colors` replaces the hues with one of Matplotlib's colours for each class.
    """
    tree = words.tree
    leaders = np.zeros(tree.node_count, np.intp)
    if words.classes is not None and tree.n_outputs == 1:
        shares = np.sort(np.pad(tree.value[:, 0], ((0, 0), (1, 0))))
        depths = (shares[:, -1] - shares[:, -2]) / (1 - shares[:, -2])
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
