"""What a network reads: rows of a table or sequences of them, and their targets."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hornbeam import _core
from hornbeam._base.numeric import view
from hornbeam._data.input import Table
from hornbeam._data.rows import Rows, weight_fractions
from hornbeam._data.targets import Floats, Labels

# Enough to standardise by.
MAX_MEASURED_STEPS = 1 << 22

COPIED_CELLS = 1 << 22


def copy_in_steps(array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """A copy in C order, made a few rows at a time so that Ctrl-C is heard."""
    copy, step = np.empty(array.shape, dtype), 1 + COPIED_CELLS * len(array) // (array.size + 1)
    for first in range(0, len(array), step):
        copy[first : first + step] = array[first : first + step]
    return copy


class Targets(NamedTuple):
    """What is to be learned for each row: a class index, or a number for each output."""

    labels: Labels | None
    values: Floats | None
    weights: Floats | None

    def of_rows(self, rows: Rows) -> "Targets":
        return Targets(*(None if part is None else part[rows] for part in self))  # type: ignore[arg-type]


class Inputs(NamedTuple):
    table: Table
    sequences: tuple[Rows, Rows] | None = None  # each one's first row, and its length

    @property
    def examples(self) -> int:
        return self.table.shape[0] if self.sequences is None else len(self.sequences[0])

    def features(self, centres: Floats | None, factors: Floats | None) -> _core.Features:
        features = view(self.table, centres, factors)
        if self.sequences is not None:
            features.group(*self.sequences)
        return features

    def rows_of(self, examples: Rows, weights: Floats | None = None) -> tuple[Rows, Floats]:
        """Enough of the rows that these examples hold, with weights that add up to 1."""
        fractions = weight_fractions(examples, weights)
        if self.sequences is None:
            return examples, fractions
        step = 1 + int(self.sequences[1].sum(dtype=np.int64)) // MAX_MEASURED_STEPS
        examples, fractions = examples[::step], fractions[::step]
        firsts, lengths = (part[examples] for part in self.sequences)
        rows = np.arange(lengths.sum()) + (firsts - (lengths.cumsum() - lengths)).repeat(lengths)
        return rows.astype(np.int32), fractions.repeat(lengths) / (fractions @ lengths)


class TrainingData(NamedTuple):
    inputs: Inputs
    rows: Rows  # the examples that count
    targets: Targets  # of all examples
