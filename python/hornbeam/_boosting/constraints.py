"""Interaction constraints, as the core takes them."""

from itertools import combinations
from numbers import Integral
from typing import Any


def read_interaction_cst(given: Any, columns: int) -> list[list[int]]:
    """Return the groups of columns that may share a path. The unlisted ones form the last."""
    if given is None:
        return []
    if isinstance(given, str):
        given = combinations(range(columns), 1 if given == "no_interactions" else 2)
    try:
        groups = [set(group) for group in given]
    except TypeError:
        raise ValueError(
            f"Interaction constraints must be a sequence of tuples or lists, got: {given!r}."
        ) from None
    for group in groups:
        if not all(isinstance(j, Integral) and 0 <= int(j) < columns for j in group):
            raise ValueError(
                "Interaction constraints must consist of integer indices in "
                f"[0, n_features - 1] = [0, {columns - 1}], specifying the position of features, "
                f"got invalid indices: {group!r}"
            )
    unlisted = set(range(columns)).difference(*groups)
    return [sorted(map(int, group)) for group in (*groups, unlisted) if group]
