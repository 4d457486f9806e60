"""What all pictures share."""

from numbers import Integral
from typing import Any

from matplotlib import pyplot
from matplotlib.axes import Axes

from hornbeam._base.text import printable


def axes_or_new(ax: Any, size: tuple[float, float] | None = None, **labels: Any) -> Any:
    ax = pyplot.subplots(figsize=size, layout="constrained")[1] if ax is None else ax
    require(isinstance(ax, Axes), "ax must be one matplotlib Axes", ax)
    ax.set(**labels)
    return ax


def require(is_right: bool, expected: str, given: Any) -> None:
    if not is_right:
        found = f"the class {given.__name__}" if isinstance(given, type) else type(given).__name__
        raise TypeError(f"{expected}, but got {found}.")


def require_count(name: str, value: Any) -> None:
    if not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be at least 1, and a whole number, but got {value!r}.")


def require_estimator(model: Any) -> None:
    require(hasattr(model, "fit") and not isinstance(model, type), "Expected an estimator", model)


def literal(text: Any) -> str:
    """matplotlib reads what lies between dollar signs as a formula, and hides `_` labels."""
    escaped = printable(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped
