"""A forest whose table fits in memory: every worker gets all of it."""

from concurrent.futures import CancelledError
from typing import Any, NamedTuple

import numpy as np

from hornbeam import _core
from hornbeam._base.sampling import Sampling, Seeds
from hornbeam._persistence.state import State
from hornbeam._trees.base import Training
from hornbeam._trees.forest import Forest
from hornbeam.dask._tasks import Plan, grow, join

# The scheduler repeats lost tasks, but cannot bring back data that was sent from here.
MAX_SENDINGS = 4


class Work(NamedTuple):
    plan: Plan
    training: Training
    sampling: Sampling


def fit(forest: Forest, X: Any, y: Any, sample_weight: Any, client: Any, workers: int) -> Forest:
    def grow_all(
        staged: Forest, training: Training, sampling: Sampling, seeds: Seeds
    ) -> _core.Forest:
        work = Work(Plan.of(staged), training, sampling)
        return join(
            staged, _share_out(client, work, np.array_split(seeds, min(workers, len(seeds))))
        )

    return forest._fit(X, y, sample_weight, grow_all)


def _share_out(client: Any, work: Work, shares: list[Seeds]) -> list[State]:
    for sendings_left in reversed(range(MAX_SENDINGS)):
        try:
            # As a dict, Dask sends the arrays' memory as it is, and does not look inside.
            (sent,) = client.scatter([{"work": work}], broadcast=True, hash=False)
            return list(
                client.gather([client.submit(_grow, sent, own, pure=False) for own in shares])
            )
        except (CancelledError, OSError):
            if not sendings_left:
                raise
    raise AssertionError


def _grow(sent: dict[str, Work], seeds: Seeds) -> State:
    plan, training, sampling = sent["work"]
    forest = plan.on_worker()
    weights = _aligned(training.weights)
    training = Training(tuple(map(_aligned, training.blocks)), _aligned(training.y), weights)
    return grow(forest, training, sampling._replace(weights=weights), seeds)


def _aligned(array: Any) -> Any:
    """Arrays that come off the wire may start at any byte."""
    return np.require(array, requirements="A") if isinstance(array, np.ndarray) else array
