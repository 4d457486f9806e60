"""A forest whose table fits in memory: every worker gets all of it."""

from concurrent.futures import CancelledError
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam._base.progress import Progress
from hornbeam._base.sampling import Sampling, Seeds
from hornbeam._data.input import Blocks
from hornbeam._persistence.state import State
from hornbeam._trees.fitter import TreeFitter
from hornbeam.dask._tasks import Plan, grow, join

# The scheduler repeats lost tasks, but cannot bring back data that was sent from here.
MAX_SENDINGS = 4


class Work(NamedTuple):
    plan: Plan
    blocks: Blocks
    y: NDArray[Any]
    sampling: Sampling


class ClusterFitter(TreeFitter):
    def __init__(self, client: Any, workers: int, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._client, self._workers = client, workers
        self._plan = Plan.of(self.model)  # now, while it has no trees
        self._missing: list[int] = []

    def fit_many(
        self, sampling: Sampling, seeds: Seeds, progress: Progress = None, kept: int = 0
    ) -> list[Any]:
        work = Work(self._plan, self.data, self.y, sampling)
        batches = np.array_split(seeds, min(self._workers, len(seeds)))
        trees, self._missing = join(_distribute(self._client, work, batches), self.threads)
        return [trees]

    def columns_with_missing(self) -> list[int]:
        return self._missing


def _distribute(client: Any, work: Work, batches: list[Seeds]) -> list[State]:
    for sendings_left in reversed(range(MAX_SENDINGS)):
        try:
            # As a dict, Dask sends the arrays' memory as it is, and does not look inside.
            (sent,) = client.scatter([{"work": work}], broadcast=True, hash=False)
            return list(
                client.gather([client.submit(_grow, sent, seeds, pure=False) for seeds in batches])
            )
        except (CancelledError, OSError):
            if not sendings_left:
                raise
    raise AssertionError


def _grow(sent: dict[str, Work], seeds: Seeds) -> State:
    plan, blocks, y, sampling = sent["work"]
    sampling = sampling._replace(weights=_aligned(sampling.weights))
    return grow(plan.on_worker(), tuple(map(_aligned, blocks)), _aligned(y), sampling, seeds)


def _aligned(array: Any) -> Any:
    """Arrays that come off the wire may start at any byte."""
    return np.require(array, requirements="A") if isinstance(array, np.ndarray) else array
