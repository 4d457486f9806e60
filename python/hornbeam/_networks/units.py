"""The change of units between a user's columns and targets and those that a network trains on."""

from typing import NamedTuple

import numpy as np

from hornbeam._data.scaling import Flags
from hornbeam._data.targets import Floats

Shapes = list[tuple[int, int]]  # each layer's inputs and outputs
Layers = tuple[list[Floats], list[Floats]]  # the weights, inputs by outputs, and the biases


# A network moves to new units once its own are off by this factor, or by so many deviations.
MAX_SCALE_DRIFT = 1.5
MAX_CENTRE_DRIFT = 0.5


class Scaling(NamedTuple):
    """A network sees (X - centres) * factors."""

    centres: Floats
    factors: Floats

    def is_same(self, other: "Scaling") -> bool:
        return all(map(np.array_equal, self, other))


def has_drifted(shifts: Floats, ratios: Floats) -> Flags:
    """Given how far each centre has moved, in deviations, and the ratio of new to old scales."""
    is_off = (ratios > MAX_SCALE_DRIFT) | (ratios < 1 / MAX_SCALE_DRIFT)
    return is_off | (np.abs(shifts) > MAX_CENTRE_DRIFT)


def split_layers(plain: Floats, shapes: Shapes) -> Layers:
    """Views of each layer's part of the core's flat parameters."""
    weights, biases, start = [], [], 0
    for inputs, outputs in shapes:
        layer = plain[start : start + (inputs + 1) * outputs].reshape(inputs + 1, outputs)
        weights.append(layer[:-1])
        biases.append(layer[-1])
        start += layer.size
    return weights, biases


class Units(NamedTuple):
    """A network sees (X - centres) * factors, and its last layer's scores are multiplied by
    `score_scales` and added to `score_offsets`. None leaves that end alone."""

    centres: Floats | None
    factors: Floats | None
    score_offsets: Floats | None
    score_scales: Floats | None

    def to_user(self, plain: Floats, shapes: Shapes) -> None:
        weights, biases = split_layers(plain, shapes)
        if self.factors is not None:
            weights[0] *= self.factors[:, np.newaxis]
        if self.centres is not None:
            biases[0] -= np.einsum("i,ij->j", self.centres, weights[0])
        if self.score_offsets is not None and self.score_scales is not None:
            weights[-1] *= self.score_scales
            biases[-1][:] = biases[-1] * self.score_scales + self.score_offsets

    def to_network(self, plain: Floats, shapes: Shapes) -> None:
        weights, biases = split_layers(plain, shapes)
        if self.score_offsets is not None and self.score_scales is not None:
            weights[-1] /= self.score_scales
            biases[-1][:] = (biases[-1] - self.score_offsets) / self.score_scales
        if self.centres is not None:
            biases[0] += np.einsum("i,ij->j", self.centres, weights[0])
        if self.factors is not None:
            weights[0] /= self.factors[:, np.newaxis]
