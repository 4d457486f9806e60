"""What a network reads: rows of a table or sequences of them, and their targets."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hornbeam import _core
from hornbeam._base.numeric import view
from hornbeam._data.input import Table
from hornbeam._data.rows import Rows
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


class Answers(NamedTuple):
    """What is to be learned for each row: a class index, or a number for each output."""

    labels: Labels | None
    targets: Floats | None
    weights: Floats | None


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

    def rows_of(self, examples: Rows, shares: Floats) -> tuple[Rows, Floats]:
        """Enough of the rows that these examples hold, with shares that again add up to 1."""
        if self.sequences is None:
            return examples, shares
        step = 1 + int(self.sequences[1].sum(dtype=np.int64)) // MAX_MEASURED_STEPS
        examples, shares = examples[::step], shares[::step]
        firsts, lengths = (own[examples] for own in self.sequences)
        rows = np.arange(lengths.sum()) + (firsts - (lengths.cumsum() - lengths)).repeat(lengths)
        return rows.astype(np.int32), shares.repeat(lengths) / (shares @ lengths)
