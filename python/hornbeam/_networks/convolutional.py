"""The convolutional network."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils import Tags

from hornbeam import _core
from hornbeam._base.sklearn_private import Interval
from hornbeam._data.input import as_array
from hornbeam._data.records import as_records
from hornbeam._data.scaling import RunningMoments, dense_scales, is_constant
from hornbeam._data.targets import Floats
from hornbeam._networks.constraints import HIDDEN, whole_sizes
from hornbeam._networks.docstrings import documented
from hornbeam._networks.inputs import Inputs, TrainingData
from hornbeam._networks.layered import Shape
from hornbeam._networks.layers import Layers
from hornbeam._networks.scalers import (
    COLUMN_FIELDS,
    MAX_CENTRE_DRIFT,
    ColumnScaler,
    Scaling,
    StoredPart,
)
from hornbeam._networks.tasks import NetworkClassifier


@dataclass
class ChannelScaler(ColumnScaler):
    """Every pixel gets its channel's scaling, because the pixels share their weights."""

    image_shape: NDArray[Any]

    can_recentre = False  # images are padded with the centre

    def measure(self, data: TrainingData, threads: int) -> RunningMoments:
        pixels, depth = super().measure(data, threads), self.image_shape[2]
        means, deviations, anchors = (
            part.reshape(-1, depth) for part in (pixels.means, pixels.deviations, pixels.anchors)
        )
        centres = means[0] + (means - means[0]).mean(axis=0)
        # Pixel by pixel, so that no square overflows.
        spreads = np.hypot.reduce(np.hypot(deviations, means - centres)) / math.sqrt(len(means))
        for channel in np.flatnonzero(~deviations.any(axis=0)):
            spreads[channel] *= not is_constant(anchors[:, channel])
        pooled = np.tile([centres, spreads, anchors[0], np.zeros(depth)], len(means))
        return RunningMoments(pixels.weights, *pooled)

    def next_scaling(self, moments: RunningMoments, is_learning: bool) -> Scaling:
        """A new centre changes the padding, so a channel gets one only if it is far off."""
        centres = self.scaling.centres
        is_off = np.abs(moments.means - centres) > MAX_CENTRE_DRIFT * moments.deviations
        centres = np.where(is_off & is_learning, moments.means, centres)
        offsets = np.where(moments.deviations > 0, moments.means - centres, 0)
        return Scaling(centres, 1 / dense_scales(centres, np.hypot(moments.deviations, offsets)))

    def fold(self, layers: Layers, new: Scaling) -> None:
        """The filters move with the centre. Left behind, most would be always on or always off."""
        super().fold(layers, Scaling(self.scaling.centres, new.factors))

    def column_weights(self, weights: Floats) -> Floats:
        return weights.reshape(-1, self.image_shape[2], weights.shape[1])


@documented
@dataclass(repr=False, eq=False)
class ConvNetClassifier(NetworkClassifier):
    """Blocks of convolution, ReLU and 2 by 2 max pooling, and then dense layers.

    X has the shape (n, height, width) or (n, height, width, channels), or has flat rows.

    Attributes
    ----------
    image_shape_ : ndarray
        The height, width and channels of an image.
    """

    channels: Any = (16, 32)
    kernel_size: int = 3
    hidden_layer_sizes: Any = (128,)
    image_shape: Any = None

    _parameter_constraints: ClassVar = {
        **(NetworkClassifier._parameter_constraints | HIDDEN),
        "channels": ["array-like", Interval(Integral, 1, None, closed="left")],
        "kernel_size": [Interval(Integral, 1, 63, closed="both")],
        "image_shape": ["array-like", None],
    }
    _state_names = NetworkClassifier._state_names | {"image_shape_"}
    _column_scaler = StoredPart(ChannelScaler, *COLUMN_FIELDS, "image_shape_")
    _takes_plain_rows = False

    def _read(self, X: Any, known: bool) -> Inputs:
        if issparse(X):
            raise TypeError("ConvNetClassifier takes no sparse input. Use X.toarray().")
        expected = tuple(self.image_shape_.tolist()) if known else self._given_shape()
        if not hasattr(X, "columns") and as_records(X) is None:
            X, expected = _flatten(as_array(X), expected)
        inputs = super()._read(X, known)
        columns = inputs.table.shape[1]
        if expected and math.prod(expected) != columns:
            raise ValueError(
                f"X has {columns} features, but image_shape {expected} needs {math.prod(expected)}."
            )
        if not known:
            side = math.isqrt(columns)
            self.image_shape_: NDArray[Any] = np.array(
                expected or ((side, side, 1) if side**2 == columns else (1, columns, 1))
            )
        return inputs

    def _given_shape(self) -> tuple[int, ...]:
        if self.image_shape is None:
            return ()
        if len(shape := whole_sizes(self.image_shape, "image_shape")) not in (2, 3):
            raise ValueError(f"image_shape must be (height, width[, channels]), got {shape}.")
        return _with_channels(tuple(shape))

    def _shape(self) -> Shape:
        if not (channels := whole_sizes(self.channels, "channels")):
            raise ValueError("channels must have at least one block's.")
        height, width, depth = self.image_shape_.tolist()
        cells = math.prod(-(-side // 2 ** len(channels)) for side in (height, width))
        return Shape(
            cells * channels[-1],
            _core.Backbone.convolution,
            (height, width, self.kernel_size, depth, *channels),
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.three_d_array = False, True
        return tags


def _flatten(X: Any, expected: tuple[int, ...]) -> tuple[Any, tuple[int, ...]]:
    """Return flat rows, and the shape of an image if it is known."""
    is_one_image = X.ndim == 2 and X.shape == expected[:2] and X.shape[1] != math.prod(expected)
    if X.ndim <= 2 and not is_one_image:
        return X, expected
    shape = _with_channels(X.shape[1:])
    if X.ndim not in (3, 4) or shape != (expected or shape):
        wanted = ", ".join(map(str, expected)) or "height, width[, channels]"
        raise ValueError(f"X has the shape {X.shape}, but needs (n, {wanted}), or flat rows.")
    return X.reshape(len(X), math.prod(shape)), shape


def _with_channels(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*shape, 1)[:3]
