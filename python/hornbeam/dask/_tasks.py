"""Growing some of a forest's trees on a worker."""

from typing import Any, NamedTuple

from distributed import get_worker

from hornbeam import _core
from hornbeam._base.sampling import Sampling, Seeds
from hornbeam._base.threads import thread_count
from hornbeam._persistence.state import State, from_state, to_state
from hornbeam._trees.base import Training
from hornbeam._trees.forest import Forest


class Plan(NamedTuple):
    """A forest that has no trees yet. It travels as attributes, which unpickling would refuse."""

    cls: type[Forest]
    attributes: dict[str, Any]

    @classmethod
    def of(cls, forest: Forest) -> "Plan":
        return cls(type(forest), vars(forest) | {"oob_score": False, "verbose": 0})

    def on_worker(self) -> Forest:
        forest = object.__new__(self.cls)
        forest.__dict__.update(self.attributes)
        if forest.n_jobs is None:  # a worker gets one task, which may use all its threads
            forest.n_jobs = get_worker().state.nthreads
        return forest


def grow(forest: Forest, training: Training, sampling: Sampling, seeds: Seeds) -> State:
    trees = forest._grow(training, sampling, seeds.copy())  # a copy is aligned
    return to_state(
        {"trees": trees, "gaps": forest._columns_with_gaps}, thread_count(forest.n_jobs)
    )


def join(forest: Forest, states: list[State]) -> _core.Forest:
    parts = [from_state(state, thread_count(forest.n_jobs)) for state in states]
    forest._columns_with_gaps = sorted({column for part in parts for column in part["gaps"]})
    return _core.Forest.join([part["trees"] for part in parts])
