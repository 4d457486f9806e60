"""Which rows go to which shards.

A class that too few trees saw would be outvoted, so its rows go to several shards. Alone, that
would make the class too probable. So the rows around them, which a pilot forest finds, go to as
many (local case-control sampling; Fithian and Hastie, 2014).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# In each shard, if the class has so many.
MIN_ROWS_OF_CLASS = 10

# Rows to which the pilot gives a rare class this probability are copied as often as the class is.
# Other rows are copied in proportion, so this also bounds the error that is left.
NEAR_PROBABILITY = 0.01


class Turns(NamedTuple):
    """How one partition is dealt out."""

    shards: int
    firsts: NDArray[Any]  # by class: the turn of its first row here
    copies: NDArray[Any]  # by class: how many shards get each row
    seed: int


def plan_turns(class_counts: NDArray[Any], shards: int, seed: int) -> list[Turns]:
    """For each partition, given its count of each class."""
    totals = class_counts.sum(axis=0)
    copies = np.minimum(-(-MIN_ROWS_OF_CLASS * shards // np.maximum(totals, 1)), shards)
    copies[totals == 0] = 1
    dealt = (class_counts * copies).T  # class by class, and within each partition by partition
    firsts = (dealt.cumsum().reshape(dealt.shape) - dealt).T
    return [Turns(shards, first, copies, seed) for first in firsts]


def deal_rows(
    turns: Turns,
    rows: NDArray[Any],
    targets: NDArray[Any],
    classes: NDArray[Any],
    pilot_probabilities: NDArray[Any] | None,
) -> list[NDArray[Any]]:
    """Each class's rows, or all rows in order of their targets, go to the shards in turn."""
    random = np.random.default_rng([turns.seed, turns.firsts[0]])
    order = random.permutation(rows)
    order = order[np.argsort(targets[order], kind="stable")]
    classes = classes[order]
    ranks, copies = np.arange(len(order)) - np.searchsorted(classes, classes), turns.copies[classes]
    first_shards = turns.firsts[classes] + ranks * copies
    if pilot_probabilities is not None:
        nearness = np.minimum(pilot_probabilities / NEAR_PROBABILITY, 1)
        wanted = 1 + (nearness * (turns.copies - 1)).max(axis=1)[order]
        copies = np.maximum(copies, np.floor(wanted + random.random(len(order))))
    return [
        np.sort(order[(shard - first_shards) % turns.shards < copies])
        for shard in range(turns.shards)
    ]
