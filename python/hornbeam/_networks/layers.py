"""A network's weights by layer: how they start, and how users see them."""

import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from hornbeam import _core
from hornbeam._data.targets import Floats
from hornbeam._persistence.state import Network

if TYPE_CHECKING:
    from hornbeam._networks.layered import LayeredNetwork

Shapes = list[tuple[int, int]]  # each layer's inputs and outputs
Layers = tuple[list[Floats], list[Floats]]  # the weights, inputs by outputs, and the biases

DRAWN_CELLS = 1 << 14


def split_layers(plain: Floats, shapes: Shapes) -> Layers:
    """Views of each layer's part of the core's flat parameters."""
    weights, biases, start = [], [], 0
    for inputs, outputs in shapes:
        layer = plain[start : start + (inputs + 1) * outputs].reshape(inputs + 1, outputs)
        weights.append(layer[:-1])
        biases.append(layer[-1])
        start += layer.size
    return weights, biases


def _draw_in_steps(draw: Callable[[int], Floats], size: int) -> Floats:
    """The same numbers as draw(size), a few at a time so that Ctrl-C is heard."""
    plain = np.empty(size)
    for first in range(0, size, DRAWN_CELLS):
        plain[first : first + DRAWN_CELLS] = draw(min(DRAWN_CELLS, size - first))
    return plain


def glorot_parameters(network: Network, random: np.random.RandomState) -> Floats:
    """Glorot's uniform starting weights, drawn in scikit-learn's order."""
    gain = 2 if network.activation is _core.Activation.logistic else 6
    plain = _draw_in_steps(random.random_sample, network.size)
    for weights, biases in zip(*split_layers(plain, network.shapes), strict=True):
        bound = math.sqrt(gain / sum(weights.shape))
        for part in (weights, biases):
            part *= 2 * bound
            part -= bound
    return plain


def ntk_parameters(network: Network, random: np.random.RandomState) -> Floats:
    """He's normal weights, and biases that spread the units' bends. The last layer is 0."""
    plain = _draw_in_steps(random.standard_normal, network.size)
    weights, biases = split_layers(plain, network.shapes)
    for part in weights:
        part *= math.sqrt(2 / len(part))
    weights[-1][:] = biases[-1][:] = 0
    return plain


class LayerList(list[Floats]):
    """Read-only copies of the layers' arrays. Replacing one writes them back to the model."""

    def __init__(self, arrays: Iterable[Floats], write: Callable[[list[Floats]], None]) -> None:
        super().__init__(arrays)
        self._write = write

    def __setitem__(self, index: Any, value: Any) -> None:
        changed = list(self)
        changed[index] = value
        self._write(changed)
        super().__setitem__(index, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class UserLayers:
    """`coefs_` or `intercepts_`: each layer's weights or biases, in the units of X and y."""

    def __init__(self, side: int) -> None:
        self.side = side  # of Layers

    def __get__(self, model: "LayeredNetwork | None", owner: type) -> list[Floats]:
        if model is None:
            return self  # type: ignore[return-value]
        fixed = model._copy()  # which a partial_fit in another thread leaves alone
        check_is_fitted(fixed)
        layers = fixed._derive("layers", lambda: _read_layers(fixed))
        return LayerList(layers[self.side], lambda arrays: self.__set__(model, arrays))

    def __set__(self, model: "LayeredNetwork", arrays: Any) -> None:
        check_is_fitted(model)
        changed = model._copy()
        assign_layers(changed, *((None, arrays) if self.side else (arrays, None)))
        model._network = changed._network
        model.__dict__.pop("_derived", None)


def _read_layers(model: "LayeredNetwork") -> Layers:
    plain, shapes = model._network.parameters(), model._network.shapes
    Units.of(model).to_user(*split_layers(plain, shapes))
    plain.flags.writeable = False
    return split_layers(plain, shapes)


def assign_layers(staged: "LayeredNetwork", coefs: Any, intercepts: Any) -> None:
    """Replace the weights, the biases or both, given in the user's units."""
    units = Units.of(staged)
    with staged._changing_layers() as (weights, biases):
        units.to_user(weights, biases)
        for name, given, parts in (("coefs", coefs, weights), ("intercepts", intercepts, biases)):
            if given is None:
                continue
            shapes, expected = [np.shape(part) for part in given], [part.shape for part in parts]
            if shapes != expected:
                raise ValueError(f"The given {name} have shapes {shapes}, not {expected}.")
            for part, value in zip(parts, given, strict=True):
                part[...] = value
        units.to_network(weights, biases)
    if not staged._network.is_finite():
        raise ValueError("The given weights must be finite.")


class Units(NamedTuple):
    """A network sees (X - centres) * factors, and its last layer's scores are multiplied by
    `score_scales` and added to `score_offsets`. None leaves that end alone."""

    centres: Floats | None
    factors: Floats | None
    score_offsets: Floats | None
    score_scales: Floats | None

    @classmethod
    def of(cls, model: "LayeredNetwork") -> "Units":
        """A backbone's weights, and a mixture's, stay in standardised units."""
        network, targets, fitted = model._network, model._target_scaler, vars(model)
        columns = fitted if network.backbone is _core.Backbone.none else {}
        offsets = None if network.components else targets.offsets
        return cls(columns.get("_centres"), columns.get("_factors"), offsets, targets.scales)

    def to_user(self, weights: list[Floats], biases: list[Floats]) -> None:
        if self.factors is not None:
            weights[0] *= self.factors[:, np.newaxis]
        if self.centres is not None:
            biases[0] -= np.einsum("i,ij->j", self.centres, weights[0])
        if self.score_offsets is not None and self.score_scales is not None:
            weights[-1] *= self.score_scales
            biases[-1][:] = biases[-1] * self.score_scales + self.score_offsets

    def to_network(self, weights: list[Floats], biases: list[Floats]) -> None:
        if self.score_offsets is not None and self.score_scales is not None:
            weights[-1] /= self.score_scales
            biases[-1][:] = (biases[-1] - self.score_offsets) / self.score_scales
        if self.centres is not None:
            biases[0] += np.einsum("i,ij->j", self.centres, weights[0])
        if self.factors is not None:
            weights[0] /= self.factors[:, np.newaxis]
