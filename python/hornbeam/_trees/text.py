"""Trees as text."""

from typing import Any

import numpy as np

from hornbeam._base.text import printable
from hornbeam._trees.wording import Condition, Wording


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
    """Return a tree as indented text, as `sklearn.tree.export_text` does for its own.

    Parameters
    ----------
    decision_tree : a fitted single tree
    feature_names, class_names : sequences of str, default=None
        By default, the names that the tree was fitted with.
    max_depth : int or None, default=10
        Deeper branches are cut short. None shows all.
    spacing : int, default=3
        The width of each category of indentation.
    decimals : int or None, default=2
        None gives thresholds as many digits as it takes to be exact.
    show_weights : bool, default=False
        Whether to show each class's weight in each leaf.
    """
    if spacing < 1 or (max_depth or 0) < 0 or (decimals or 0) < 0:
        raise ValueError("spacing must be at least 1, and max_depth and decimals at least 0.")
    words = Wording(decision_tree, feature_names, class_names, decimals, "feature_{}")
    tree = words.tree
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
            name = printable(words.features[column])
            # The extra space lines a threshold up with its twin's.
            test = words.branch(node).replace(f"{name} > ", f"{name} >  ", 1)
            gaps = " or missing" if words.takes_gaps(column, words.condition(node)) else ""
            lines.append(line(depth - 1, test + gaps))
        if tree.feature[node] >= 0:
            if depth == deepest:
                lines.append(line(depth, f"truncated branch of depth {heights[node] + 1}"))
        elif words.classes is None:
            lines.append(line(depth, f"value: {words.numbers(tree.value[node, :, 0])}"))
        else:
            weights = (
                " ".join(map(words.numbers, words.class_weights(node))) if show_weights else ""
            )
            lines.append(
                line(depth, f"{weights and f'weights: {weights} '}class: {words.labels(node)}")
            )
    return "".join(lines)


def export_rules(
    decision_tree: Any,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    decimals: int | None = None,
) -> str:
    """Return a rule for each leaf, with one condition for each column on its path.

    Support is the leaf's training weight, and confidence its heaviest class's share of that. A
    regression rule has the leaf's impurity in place of confidence.
    """
    words = Wording(decision_tree, feature_names, class_names, decimals, "feature_{}")
    tree = words.tree
    path: list[dict[int, Condition]] = []
    lines = []
    for node in range(tree.node_count):
        del path[tree.depth[node] :]
        conditions = dict(path[-1]) if path else {}
        if node > 0:
            column, own = tree.feature[tree.parent[node]], words.condition(node)
            conditions[column] = conditions[column].merged(own) if column in conditions else own
        path.append(conditions)
        if tree.feature[node] >= 0:
            continue
        premise = " AND ".join(_premise(words, *item) for item in conditions.items()) or "true"
        support = f"support {tree.weighted_n_node_samples[node]:.6g}"
        if words.classes is None:
            values = ", ".join(map(words.number, tree.value[node, :, 0]))
            outcome = f"{values} ({support}, impurity {words.number(tree.impurity[node])})"
        else:
            shares = ", ".join(f"{share:.3f}" for share in tree.value[node].max(axis=1))
            outcome = f"{words.labels(node)} ({support}, confidence {shares})"
        lines.append(f"IF {premise} THEN {outcome}\n")
    return "".join(lines)


def _premise(words: Wording, column: int, condition: Condition) -> str:
    phrase = words.phrase(column, condition)
    return f"({phrase} or missing)" if words.takes_gaps(column, condition) else phrase
