"""Scoring training rows with the members of an ensemble that did not draw them.

Weights are the rows' odds of being drawn, so a heavy row may be in every member's sample. Leaving
such rows out would score only the light ones, such as the majority under class_weight="balanced".
They are predicted by cross-validation instead: by further members, fitted without the row's fold
and then discarded.
"""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.sampling import Sampling, Seeds
from hornbeam._data.targets import Floats

FOLDS = 5


class Fold(NamedTuple):
    """Held-out rows, and how to fit the members that predict them."""

    rows: NDArray[np.intp]
    sampling: Sampling
    seeds: Seeds


def split_folds(sampling: Sampling, y: NDArray[Any], seeds: Seeds) -> Iterator[Fold]:
    """Yield folds with the same mix of targets and weights, and about one member for each seed."""
    weights = sampling.weights
    assert weights is not None
    rows = np.flatnonzero(weights)
    rows = rows[np.lexsort((weights[rows], y.reshape(len(y), -1)[rows, 0]))]
    count = min(FOLDS, len(rows))
    fold_seeds = _core.tree_seeds(int(~seeds[0]), max(len(seeds), count))
    for index in range(count):
        held, rest = rows[index::count], weights.copy()
        rest[held] = 0
        draws = sampling.draws if sampling.replace else min(sampling.draws, len(rows) - len(held))
        yield Fold(
            held, sampling._replace(weights=rest, draws=draws), fold_seeds[index::count].copy()
        )


def mean_votes(
    tallies: Floats,
    voters: NDArray[np.int64],
    sampling: Sampling,
    folds: Iterator[Fold],
    sum_fold_votes: Callable[[Fold], Floats],
) -> tuple[Floats, NDArray[np.bool_]]:
    """Return each row's mean vote, and whether it is to be scored: it has a vote and a weight.

    `sum_fold_votes` fits a fold's members, and returns the sum of their votes for its rows.
    """
    voted = voters > 0
    votes = tallies / np.maximum(voters, 1)[:, np.newaxis]
    if not voted.all() and sampling.is_uneven():
        for fold in folds:
            if (is_lacking := ~voted[fold.rows]).any():
                votes[fold.rows[is_lacking]] = sum_fold_votes(fold)[is_lacking] / len(fold.seeds)
        voted[:] = True
    elif not voted.all():  # with equal odds, the other rows are a fair sample
        warnings.warn(
            f"Some inputs do not have OOB scores: every member drew {np.sum(~voted)} of the rows. "
            "They are left out of oob_score_. Use more members.",
            stacklevel=4,
        )
    return votes, voted if sampling.weights is None else voted & (sampling.weights > 0)
