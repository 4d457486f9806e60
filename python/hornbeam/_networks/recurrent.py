"""Recurrent networks."""

from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils import Tags

from hornbeam import _core
from hornbeam._base.sklearn_private import Interval, StrOptions
from hornbeam._data.input import as_array, require_within_limits
from hornbeam._data.rows import Rows
from hornbeam._networks.constraints import HIDDEN, REGRESSION_LOSS
from hornbeam._networks.docstrings import documented
from hornbeam._networks.inputs import Inputs, copy_in_steps
from hornbeam._networks.layered import LayeredNetwork, Shape
from hornbeam._networks.layers import Layers
from hornbeam._networks.tasks import NetworkClassifier, NetworkRegressor

SHAPES = "an array of shape (n, steps, features), or a list of arrays of shape (steps, features)"
CONSTRAINTS: dict[str, list[Any]] = {
    **HIDDEN,
    "cell": [StrOptions({"lstm", "rnn"})],
    "hidden_size": [Interval(Integral, 1, 2**20, closed="both")],
    "max_gradient": [Interval(Real, 0, None, closed="neither"), None],
}


@dataclass(repr=False, eq=False)
class RecurrentNetwork(LayeredNetwork):
    cell: str = "lstm"
    hidden_size: int = 64
    hidden_layer_sizes: Any = field(default=(), kw_only=True)
    max_gradient: float | None = field(default=1.0, kw_only=True)

    _takes_plain_rows = False

    def _read(self, X: Any, known: bool) -> Inputs:
        steps, firsts, lengths = _as_steps(X)
        if known and steps.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X's steps have {steps.shape[1]} feature(s), but X "
                f"must have the shape (n, steps, {self.n_features_in_})."
            )
        if not lengths.all():
            raise ValueError(f"Sequence {lengths.argmin()} of X has no steps.")
        if not known:
            self._longest = int(lengths.max())
        return super()._read(_with_names(steps, X), known)._replace(sequences=(firsts, lengths))

    def _shape(self) -> Shape:
        return Shape(self.hidden_size, _core.Backbone[self.cell], (self.n_features_in_,))

    def _adjust_start(self, layers: Layers, random: np.random.RandomState) -> None:
        weights, biases, units = layers[0][0], layers[1][0], self.hidden_size
        weights[units:] = random.uniform(-1, 1, weights[units:].shape) * np.sqrt(
            3 / (len(weights) + self.n_features_in_) * 2
        )
        biases[:] = 0
        if self.cell == "lstm":
            # Memories of every length up to the longest sequence's (Tallec and Ollivier 2018).
            biases[units : 2 * units] = np.log(random.uniform(1, max(self._longest - 1, 1), units))
            biases[:units] = -biases[units : 2 * units]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.two_d_array, inputs.three_d_array, inputs.sparse = False, True, False
        return tags


@documented
@dataclass(repr=False, eq=False)
class RecurrentClassifier(RecurrentNetwork, NetworkClassifier):
    """An LSTM or a plain recurrent cell, whose last state classifies a sequence.

    X is an array of shape (n, steps, features), or a list of sequences of any lengths.
    """

    _parameter_constraints = NetworkClassifier._parameter_constraints | CONSTRAINTS
    _state_names = NetworkClassifier._state_names | {"_longest"}


@documented
@dataclass(repr=False, eq=False)
class RecurrentRegressor(RecurrentNetwork, NetworkRegressor):
    """An LSTM or a plain recurrent cell, whose last state predicts one or several targets.

    X is an array of shape (n, steps, features), or a list of sequences of any lengths.
    """

    loss: str = field(default="squared_error", kw_only=True)

    _parameter_constraints = NetworkRegressor._parameter_constraints | CONSTRAINTS | REGRESSION_LOSS
    _state_names = NetworkRegressor._state_names | {"_longest"}


def _with_names(steps: NDArray[Any], X: Any) -> Any:
    """If the sequences are frames, their steps as one frame, so that its names are checked."""
    first: Any = X[0] if isinstance(X, list | tuple) else None
    if not nw.dependencies.is_into_dataframe(first):
        return steps
    frame = nw.from_native(first, eager_only=True)
    for sequence in X:
        if getattr(nw.from_native(sequence, pass_through=True), "columns", None) != frame.columns:
            raise ValueError(f"Every sequence must have the first one's columns, {frame.columns}.")
    if nw.dependencies.is_pandas_dataframe(first):  # whose names need not be strings
        return type(first)(steps, columns=first.columns, copy=False)
    return nw.from_numpy(steps, frame.columns, backend=frame.implementation).to_native()


def _as_steps(X: Any) -> tuple[NDArray[Any], Rows, Rows]:
    """All steps as one table, with each sequence's first row and its length less any padding."""
    if getattr(X, "ndim", 1) == 3:
        X = as_array(X)
        require_within_limits(X.shape[0] * X.shape[1], X.shape[2])
        if not X.flags.c_contiguous:  # such as sliding windows
            X = copy_in_steps(X, X.dtype)
        steps, lengths = X.reshape(X.shape[0] * X.shape[1], X.shape[2]), np.full(len(X), X.shape[1])
    elif issparse(X) or len(getattr(X, "shape", (1,))) != 1 or not hasattr(X, "__iter__"):
        raise ValueError(
            f"X has shape {getattr(X, 'shape', ())}, but must be {SHAPES}. "
            "For one feature in each step, pass X[..., None]."
        )
    else:
        sequences = [as_array(sequence) for sequence in X]
        widths = {sequence.shape[1:] for sequence in sequences}
        if len(widths) != 1 or len(min(widths)) != 1:
            raise ValueError(
                f"X must be {SHAPES}, but its items' steps have the shapes {sorted(widths)}."
            )
        steps, lengths = np.concatenate(sequences), np.array([*map(len, sequences)])
    if len(steps) == 0:
        raise ValueError("X has no steps.")
    require_within_limits(*steps.shape)
    ends = lengths.cumsum()
    firsts = ends - lengths
    if steps.dtype.kind == "f" and np.isnan(steps[ends - 1]).any():
        reach = np.maximum.accumulate(
            np.where(np.isnan(steps).all(axis=1), 0, np.arange(1, len(steps) + 1))
        )
        lengths = np.clip(reach[ends - 1] - firsts, 0, lengths)
    return steps, firsts.astype(np.int32), lengths.astype(np.int32)
