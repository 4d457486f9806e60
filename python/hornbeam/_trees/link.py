"""From a tree ensemble's scores to its predictions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._data.targets import Floats

FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "identity": np.asarray,
    "exp": np.exp,
    "logistic": _core.logistic,  # a column for each of two classes
    "softmax": _core.softmax,
}


class Link(NamedTuple):
    name: str = "identity"  # one of FUNCTIONS
    scale: float = 1  # the factor on the scores, before the function

    def predict(self, scores: Floats) -> Floats:
        return FUNCTIONS[self.name](scores if self.scale == 1 else scores * self.scale)

    def classes(self, scores: Floats) -> NDArray[Any]:
        """The index of each row's most probable class; among equals, the first."""
        if self.name == "logistic":
            return (scores[:, 0] > 0).astype(np.intp)
        return _core.best_columns(scores)
