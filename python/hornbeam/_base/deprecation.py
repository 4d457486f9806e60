"""Warnings about what scikit-learn has deprecated, for programs that must run on both libraries."""

import warnings

from hornbeam._base.sklearn_private import RELEASE


def warn_deprecated(subject: str, advice: str, since: str = "1.9", stacklevel: int = 3) -> None:
    """Warn only where the installed scikit-learn would, so that a program gets no new warning."""
    if tuple(map(int, since.split("."))) <= RELEASE:
        message = f"{subject} was deprecated in scikit-learn {since}. hornbeam keeps it. {advice}"
        warnings.warn(message, FutureWarning, stacklevel)
