"""Users' text, made safe to show."""

from typing import Any


def printable(value: Any) -> str:
    """The value as text on one line, with no control characters."""
    text = str(value)
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
