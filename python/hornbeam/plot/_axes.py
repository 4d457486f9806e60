"""What all pictures share."""

from typing import Any

from matplotlib import pyplot

from hornbeam._base.text import printable


def axes_or_new(ax: Any, size: tuple[float, float] | None = None, **labels: Any) -> Any:
    ax = pyplot.subplots(figsize=size, layout="constrained")[1] if ax is None else ax
    ax.set(**labels)
    return ax


def literal(text: Any) -> str:
    """matplotlib reads what lies between dollar signs as a formula, and hides `_` labels."""
    escaped = printable(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped
