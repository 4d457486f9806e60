"""Trees as text."""

from typing import Any

import numpy as np

from hornbeam._base.text import printable
from hornbeam._trees.formatter import Condition, TreeFormatter


def export_text(
    decision_tree: Any,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int | None = 2,
    show_weights: bool = False,
) -> str:
    """Return a tree as indented text, as `sklearn.tree.export_text` does for its own trees.

    Parameters
    ----------
    decision_tree : a fitted single tree
    feature_names, class_names : sequences of str, default=None
        By default, the names that the tree was fitted with.
    max_depth : int or None, default=10
        Deeper branches are cut short. None shows all.
    spacing : int, default=3
        The width of each level of indentation.
    decimals : int or None, default=2
        None gives thresholds as many digits as it takes to be exact.
    show_weights : bool, default=False
        Whether to show each class's weight in each leaf.
    """
    if spacing < 1 or (max_depth or 0) < 0 or (decimals or 0) < 0:
        raise ValueError("spacing must be at least 1, and max_depth and decimals at least 0.")
    formatter = TreeFormatter(decision_tree, feature_names, class_names, decimals, "feature_{}")
    tree = formatter.tree
    deepest = tree.max_depth if max_depth is None else max_depth + 1
    heights = np.zeros(tree.node_count, int)
    for node in range(tree.node_count - 1, 0, -1) if deepest < tree.max_depth else ():
        heights[tree.parent[node]] = max(heights[tree.parent[node]], heights[node] + 1)

    def line(depth: int, text: str) -> str:
        return f"{('|' + ' ' * spacing) * depth}|{'-' * spacing} {text}\n"

    lines = []
    for node in np.flatnonzero(tree.depth <= deepest).tolist():
        depth = tree.depth[node]
        if node > 0:
            column = tree.feature[tree.parent[node]]
            name = printable(formatter.features[column])
            # The extra space lines a threshold up with its twin's.
            test = formatter.branch(node).replace(f"{name} > ", f"{name} >  ", 1)
            if formatter.mentions_missing(column, formatter.condition(node)):
                test += " or missing"
            lines.append(line(depth - 1, test))
        if tree.feature[node] >= 0:
            if depth == deepest:
                lines.append(line(depth, f"truncated branch of depth {heights[node] + 1}"))
        elif formatter.classes is None:
            lines.append(line(depth, f"value: {formatter.numbers(tree.value[node, :, 0])}"))
        else:
            text = f"class: {formatter.labels(node)}"
            if show_weights:
                weights = " ".join(map(formatter.numbers, formatter.class_weights(node)))
                text = f"weights: {weights} {text}"
            lines.append(line(depth, text))
    return "".join(lines)


def export_rules(
    decision_tree: Any,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    decimals: int | None = None,
) -> str:
    """Return a rule for each leaf, with one condition for each column on its path.

    Support is the leaf's training weight, and confidence its heaviest class's fraction of that. A
    regression rule has the leaf's impurity in place of confidence.
    """
    formatter = TreeFormatter(decision_tree, feature_names, class_names, decimals, "feature_{}")
    tree = formatter.tree
    path: list[dict[int, Condition]] = []
    lines = []
    for node in range(tree.node_count):
        del path[tree.depth[node] :]
        conditions = dict(path[-1]) if path else {}
        if node > 0:
            column, last = tree.feature[tree.parent[node]], formatter.condition(node)
            conditions[column] = conditions[column].merged(last) if column in conditions else last
        path.append(conditions)
        if tree.feature[node] >= 0:
            continue
        premise = " AND ".join(_premise(formatter, *item) for item in conditions.items()) or "true"
        support = f"support {tree.weighted_n_node_samples[node]:.6g}"
        if formatter.classes is None:
            values = ", ".join(map(formatter.number, tree.value[node, :, 0]))
            outcome = f"{values} ({support}, impurity {formatter.number(tree.impurity[node])})"
        else:
            probabilities = ", ".join(
                f"{fraction:.3f}" for fraction in tree.value[node].max(axis=1)
            )
            outcome = f"{formatter.labels(node)} ({support}, confidence {probabilities})"
        lines.append(f"IF {premise} THEN {outcome}\n")
    return "".join(lines)


def _premise(formatter: TreeFormatter, column: int, condition: Condition) -> str:
    phrase = formatter.phrase(column, condition)
    return f"({phrase} or missing)" if formatter.mentions_missing(column, condition) else phrase
