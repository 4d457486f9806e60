"""Models in forms that people and other programs read."""

from hornbeam._trees.graphviz import export_graphviz
from hornbeam._trees.text import export_rules, export_text

__all__ = ["export_graphviz", "export_rules", "export_text"]
