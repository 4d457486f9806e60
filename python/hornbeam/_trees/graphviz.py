"""Trees as Graphviz source."""

import colorsys
import os
from pathlib import Path
from typing import Any

import numpy as np

from hornbeam._trees.wording import Wording, printable


def export_graphviz(
    decision_tree: Any,
    out_file: Any = None,
    *,
    max_depth: int | None = None,
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = False,
    leaves_parallel: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool = False,
    rounded: bool = False,
    special_characters: bool = False,
    precision: int = 3,
    fontname: str = "helvetica",
) -> str | None:
    """Return a tree as DOT source, or write it to `out_file`, a path or a text file.

    The options are those of `sklearn.tree.export_graphviz`. Names default to those that the tree
    was fitted with, and are always escaped. `class_names=True` shows the labels themselves.
    """
    if label not in ("all", "root", "none") or precision < 0 or (max_depth or 0) < 0:
        raise ValueError('label must be "all", "root" or "none"; precision and max_depth >= 0.')
    words = Wording(decision_tree, feature_names, class_names, precision, "x[{}]")
    words.trims_zeros = True
    tree = words.tree
    colours = node_colours(words) if filled else None
    style = ", ".join(name for name, on in (("filled", filled), ("rounded", rounded)) if on)
    font = f"fontname={_quoted(fontname)}"
    lines = ["digraph Tree {", f'node [shape=box, style="{style}", {font}] ;', f"edge [{font}] ;"]
    if rotate:
        lines.append("rankdir=LR ;")
    deepest = tree.max_depth if max_depth is None else max_depth + 1
    shown = np.flatnonzero(tree.depth <= deepest)
    for node in shown.tolist():
        is_cut = max_depth is not None and tree.depth[node] == deepest
        named = label == "all" or (label == "root" and node == 0)
        facts = describe_node(
            words,
            node,
            named,
            impurity,
            node_ids,
            proportion,
            class_names is not None and class_names is not False,
        )
        text = "(...)" if is_cut else "\n".join(facts)
        fill = "" if colours is None else f', fillcolor="{"#c0c0c0" if is_cut else colours[node]}"'
        text = text.replace(" <= ", " ≤ ") if special_characters else text
        lines.append(f"{node} [label={_quoted(text)}{fill}] ;")
        if node > 0:
            caption = describe_edge(words, node)
            lines.append(
                f"{tree.parent[node]} -> {node}{caption and f' [label={_quoted(caption)}]'} ;"
            )
    if leaves_parallel:
        ends = shown[(tree.feature[shown] < 0) | (tree.depth[shown] == deepest)]
        lines.append(f"{{rank=same ; {'; '.join(map(str, ends))}}} ;")
    source = "\n".join([*lines, "}"])
    if out_file is None:
        return source
    if isinstance(out_file, str | os.PathLike):
        Path(out_file).write_text(source, encoding="utf-8")
    else:
        out_file.write(source)
    return None


def describe_node(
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
        levels = tree.levels(node)
        return "(other)" if levels is None else words.level(levels[0])
    caption = ("True" if node == 1 else "False") if parent == 0 else ""
    if words.takes_gaps(tree.feature[parent], words.condition(node)):
        return f"{caption}, or missing" if caption else "or missing"
    return caption


def node_colours(words: Wording) -> list[str]:
    """A hue for each class, deeper where it leads clearly; for regression, where it is high."""
    tree = words.tree
    hues = np.zeros(tree.node_count)
    if words.classes is not None and tree.n_outputs == 1:
        shares = np.sort(np.pad(tree.value[:, 0], ((0, 0), (1, 0))))
        depths = (shares[:, -1] - shares[:, -2]) / (1 - shares[:, -2])
        hues = tree.value[:, 0].argmax(axis=1) / tree.max_n_classes
    else:
        measure = tree.value[:, 0, 0] if tree.n_outputs == 1 else -tree.impurity
        depths = (measure - measure.min()) / (np.ptp(measure) or 1)
    colours = (
        colorsys.hsv_to_rgb(0.07 + h, 0.7 * d, 1 - 0.1 * d)
        for h, d in zip(hues, depths, strict=True)
    )
    return ["#" + "".join(f"{round(255 * part):02x}" for part in colour) for colour in colours]


def _quoted(text: str) -> str:
    # Graphviz reads entities even in a quoted label.
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return '"' + escaped.replace("\n", "\\n") + '"'
