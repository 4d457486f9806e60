import enum
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Blocks = tuple[NDArray[Any], ...]
_Floats = NDArray[np.float64]
_Seeds = NDArray[np.uint32]

version: str
compiler: str
openmp_version: int
max_rows: int

def instruction_sets() -> list[str]: ...
def instruction_set() -> str: ...
def use_instruction_set(name: str) -> None: ...
def openmp_thread_limit() -> int: ...
def tree_seeds(seed: int, count: int) -> _Seeds: ...

class Criterion(enum.Enum):
    gini = 0
    entropy = 1
    misclassification = 2
    squared_error = 3

class SearchStrategy(enum.Enum):
    automatic = 0
    pairs = 1
    buckets = 2

class TreeSettings:
    def __init__(
        self,
        *,
        criterion: Criterion,
        max_depth: int,
        min_samples_split: int,
        min_samples_leaf: int,
        max_features: int,
        min_weight_fraction_leaf: float,
        min_impurity_decrease: float,
        strategy: SearchStrategy,
    ) -> None: ...

class TrainingSet:
    @staticmethod
    def with_labels(
        blocks: _Blocks, labels: NDArray[np.int32], classes: int, threads: int
    ) -> TrainingSet: ...
    @staticmethod
    def with_targets(blocks: _Blocks, targets: _Floats, threads: int) -> TrainingSet: ...

class Sampler:
    def __init__(self, rows: int, weights: _Floats | None, draws: int) -> None: ...
    def counts(self, seed: int) -> NDArray[np.int32]: ...

class Forest:
    @staticmethod
    def grow(
        data: TrainingSet,
        sampler: Sampler,
        settings: TreeSettings,
        seeds: _Seeds,
        threads: int,
        progress: Callable[[int], object] | None,
    ) -> Forest: ...
    @staticmethod
    def join(parts: Sequence[Forest]) -> Forest: ...
    @staticmethod
    def from_arrays(
        columns: int,
        classes: int,
        criterion: Criterion,
        arrays: dict[str, NDArray[Any]],
        threads: int,
    ) -> Forest: ...
    def to_arrays(self, threads: int) -> dict[str, NDArray[Any]]: ...
    @property
    def columns(self) -> int: ...
    @property
    def classes(self) -> int: ...
    @property
    def criterion(self) -> Criterion: ...
    def __len__(self) -> int: ...
    def tree(self, index: int) -> Forest: ...
    def tally(self, blocks: _Blocks, hard: bool, threads: int) -> _Floats: ...
    def tally_out_of_bag(
        self, blocks: _Blocks, hard: bool, sampler: Sampler, seeds: _Seeds, threads: int
    ) -> tuple[_Floats, NDArray[np.int64]]: ...
    def leaves(self, blocks: _Blocks, threads: int) -> NDArray[np.int64]: ...
    def first_tree_nodes(self) -> dict[str, Any]: ...
    def first_tree_values(self) -> _Floats: ...
    def importances(self, threads: int) -> _Floats: ...
