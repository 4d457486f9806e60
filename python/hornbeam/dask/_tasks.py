"""Growing some of a forest's trees on a worker."""

from typing import Any, NamedTuple

from distributed import get_worker
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._base.sampling import Sampling, Seeds
from hornbeam._data.input import Blocks
from hornbeam._persistence.state import State, from_state, to_state
from hornbeam._trees.fitter import TreeFitter
from hornbeam._trees.forest import Forest


class Plan(NamedTuple):
    """A forest that has no trees yet. It travels as attributes, which unpickling would refuse."""

    cls: type[Forest]
    attributes: dict[str, Any]

    @classmethod
    def of(cls, forest: Forest) -> "Plan":
        return cls(type(forest), vars(forest) | {"oob_score": False, "verbose": 0})

    def forest(self) -> Forest:
        forest = object.__new__(self.cls)
        forest.__dict__.update(self.attributes)
        return forest

    def on_worker(self) -> Forest:
        forest = self.forest()
        if forest.n_jobs is None:  # a worker gets one task, which may use all its threads
            forest.n_jobs = get_worker().state.nthreads
        return forest


def grow(
    forest: Forest, blocks: Blocks, y: NDArray[Any], sampling: Sampling, seeds: Seeds
) -> State:
    fitter = TreeFitter(forest, blocks, y, forest._sample_columns())
    (trees,) = fitter.fit_many(sampling, seeds.copy())  # a copy is aligned
    return to_state({"trees": trees, "missing": fitter.columns_with_missing()}, fitter.threads)


def join(states: list[State], threads: int) -> tuple[_core.Forest, list[int]]:
    """All workers' trees, and the columns in which any of them met missing values."""
    parts = [from_state(state, threads) for state in states]
    missing = sorted({column for part in parts for column in part["missing"]})
    return _core.Forest.join([part["trees"] for part in parts]), missing
