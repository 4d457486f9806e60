"""Trees as Graphviz source."""

import os
from pathlib import Path
from typing import Any

from hornbeam._trees.boxes import TRUNCATED, BoxOptions, describe_boxes, describe_edge, node_colours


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
    fill_colors: Any = None,
) -> str | None:
    """Return a tree as DOT source, or write it to `out_file`, a path or a text file.

    The options are those of `sklearn.tree.export_graphviz`. Names default to those that the tree
    was fitted with, and are always escaped. `class_names=True` shows the labels themselves.
    """
    show = BoxOptions(max_depth, label, impurity, node_ids, proportion, precision)
    formatter, texts = describe_boxes(decision_tree, feature_names, class_names, show)
    tree = formatter.tree
    colours = node_colours(formatter, fill_colors) if filled else None
    style = ", ".join(name for name, on in (("filled", filled), ("rounded", rounded)) if on)
    font = f"fontname={_quoted(fontname)}"
    lines = ["digraph Tree {", f'node [shape=box, style="{style}", {font}] ;', f"edge [{font}] ;"]
    if rotate:
        lines.append("rankdir=LR ;")
    for node, facts in texts.items():
        is_truncated, text = facts is TRUNCATED, "\n".join(facts)
        colour = colours and ("#c0c0c0" if is_truncated else colours[node])
        fill = f', fillcolor="{colour}"' if colour else ""
        text = text.replace(" <= ", " ≤ ") if special_characters else text
        lines.append(f"{node} [label={_quoted(text)}{fill}] ;")
        if node > 0:
            caption = describe_edge(formatter, node)
            lines.append(
                f"{tree.parent[node]} -> {node}{caption and f' [label={_quoted(caption)}]'} ;"
            )
    if leaves_parallel:
        ends = [node for node in texts if tree.feature[node] < 0 or texts[node] is TRUNCATED]
        lines.append(f"{{rank=same ; {'; '.join(map(str, ends))}}} ;")
    source = "\n".join([*lines, "}"])
    if out_file is None:
        return source
    if isinstance(out_file, str | os.PathLike):
        Path(out_file).write_text(source, encoding="utf-8")
    else:
        out_file.write(source)
    return None


def _quoted(text: str) -> str:
    # Graphviz reads entities even in a quoted label.
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return '"' + escaped.replace("\n", "\\n") + '"'
