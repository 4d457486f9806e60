"""Scoring training rows with the members of an ensemble that did not draw them."""

import warnings

import numpy as np
from numpy.typing import NDArray

from hornbeam._targets import Floats


def mean_votes(
    tallies: Floats, voters: NDArray[np.int64], weights: Floats | None
) -> tuple[Floats, NDArray[np.bool_]]:
    """Return each row's mean vote, and whether it is to be scored: it has a vote and a weight."""
    voted = voters > 0
    if not voted.all():
        warnings.warn(
            f"Some inputs do not have OOB scores: every member drew {np.sum(~voted)} of the rows. "
            "They are left out of oob_score_. Use more members.",
            stacklevel=4,
        )
    return tallies / np.maximum(voters, 1)[:, np.newaxis], voted if weights is None else voted & (
        weights > 0
    )
