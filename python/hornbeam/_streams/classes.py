"""A stream's classes: sorted for the user, and numbered in order of arrival for the core."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Places = NDArray[np.intp]


def add_classes(
    classes: NDArray[Any], places: Places, *labels: NDArray[Any]
) -> tuple[NDArray[Any], Places]:
    """Insert the labels among the sorted classes, and move the places in those to match.

    Both come back as the same objects if nothing changes. The known classes are copied, but not
    sorted or searched for again.
    """
    offered = _union(classes[:1], classes[-1:], *labels)  # the two ends settle the dtype
    known = classes.astype(offered.dtype, copy=False)
    spots = np.searchsorted(known, offered)
    is_new = spots == np.searchsorted(known, offered, "right")
    if not is_new.any():
        return known, places
    spots = spots[is_new]
    return np.insert(known, spots, offered[is_new]), places + spots.searchsorted(places, "right")


def _union(*labels: NDArray[Any]) -> NDArray[Any]:
    labels = tuple(part for part in labels if len(part))
    if len({isinstance(part[0], str) for part in labels}) > 1:
        raise ValueError("The labels of a stream must be all strings or all numbers.")
    every = np.concatenate(labels)
    if every.dtype.kind == "f" and all(part.dtype.kind in "biu" for part in labels):
        whole = [label for part in labels for label in part.tolist()]  # NumPy would round them
        every = np.array(whole, np.uint64 if max(whole) >= 2**63 else np.int64)
    return np.unique(every)
