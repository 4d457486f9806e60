"""Bootstrap aggregation: the fit that random forests, extra trees and bagging share."""

from typing import Any

from hornbeam._base.progress import progress_bar
from hornbeam._base.sampling import SAMPLING_STATE, Sampling
from hornbeam._trees.out_of_bag import OutOfBag

BAGGING_STATE = SAMPLING_STATE | {"oob_score_", "oob_decision_function_", "oob_prediction_"}


def fit_members(staged: Any, old: Any, kept: int, fitter: Any, sampling: Sampling) -> None:
    """Give `staged` the `kept` members of `old`, and a new one for each of its other seeds."""
    members = fitter.members_of(old) if kept else []
    if len(seeds := staged._seeds[kept:]):
        with progress_bar(staged.verbose, len(seeds), fitter.unit) as progress:
            members += fitter.fit_many(sampling, seeds, progress, kept)
    fitter.store(staged, members)
    if staged.oob_score:
        OutOfBag(staged, fitter).store_score()
