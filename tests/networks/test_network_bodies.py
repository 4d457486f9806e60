"""Convolutions, cells and mixtures against NumPy and finite differences on each instruction set."""

import numpy as np
import pytest
from scipy import special, stats

from hornbeam import _core
from hornbeam._data.input import Table
from hornbeam._networks.inputs import Inputs
from hornbeam._networks.layers import split_layers

ROWS = 19  # more than one chunk


def convolve(images, layers, kernel):
    for weights, biases in layers:
        before = (kernel - 1) // 2
        padded = np.pad(images, [(0, 0), *[(before, kernel - 1 - before)] * 2, (0, 0)])
        patches = np.lib.stride_tricks.sliding_window_view(padded, (kernel, kernel), (1, 2))
        units = np.einsum(
            "nyxcij,ijco->nyxo", patches, weights.reshape(kernel, kernel, -1, len(biases))
        )
        n, height, width, depth = units.shape
        units = np.pad(
            np.maximum(units + biases, 0), [(0, 0), (0, height % 2), (0, width % 2), (0, 0)]
        )
        images = units.reshape(n, -(-height // 2), 2, -1, 2, depth).max(axis=(2, 4))
    return images.reshape(len(images), -1)


def last_state(sequence, weights, biases, cell):
    state = memory = np.zeros(len(weights) - sequence.shape[1])
    for step in sequence:
        sums = np.r_[state, step] @ weights + biases
        if cell == "rnn":
            state = np.tanh(sums)
            continue
        gate_in, forget, candidate, gate_out = np.split(sums, 4)
        memory = special.expit(forget) * memory + special.expit(gate_in) * np.tanh(candidate)
        state = special.expit(gate_out) * np.tanh(memory)
    return state


class Case:
    """`backbone(layers)` is NumPy's statement of what reaches the dense layers."""

    def __init__(self, inputs, backbone, sizes, *body, targets=2):
        self.rng, self.backbone, self.count = np.random.default_rng(0), backbone, len(sizes) - 1
        self.features, self.body = (
            inputs.features(None, None),
            (sizes, _core.Activation.tanh, _core.Output.linear, *body),
        )
        self.shapes = _core.Network64(*self.body).shapes
        self.start = np.concatenate(
            [self.rng.normal(size=(i + 1) * o) / np.sqrt(i) for i, o in self.shapes]
        )
        self.targets, self.weights = (
            self.rng.normal(size=(ROWS, targets)),
            self.rng.uniform(0.5, 2, ROWS),
        )

    def begin(self, cls=_core.Network64):
        network = cls(*self.body)
        network.set(_core.Slot.values, self.start)
        return network, network.trainer(
            self.features, None, self.targets.ravel(), self.weights, np.arange(ROWS, dtype=np.int32)
        )

    def scores(self, plain):
        layers = list(zip(*split_layers(plain, self.shapes), strict=True))
        values = self.backbone(layers[: -self.count])
        for index, (weights, biases) in enumerate(layers[-self.count :]):
            values = (np.tanh(values) if index else values) @ weights + biases
        return values

    def losses(self, scores):
        return ((scores - self.targets) ** 2).sum(axis=1) / 2

    def loss(self, plain):
        return np.average(self.losses(self.scores(plain)), weights=self.weights)

    def check(self):
        network, trainer = self.begin()
        np.testing.assert_allclose(
            network.predict(self.features, _core.Wanted.outputs, 2, None),
            self.scores(self.start),
            atol=1e-11,
        )
        loss, gradient = trainer.evaluate(self.start, 1)
        assert loss == pytest.approx(self.loss(self.start), rel=1e-11)
        for part in (
            part for kind in split_layers(np.arange(len(gradient)), self.shapes) for part in kind
        ):
            step = np.zeros(len(gradient))
            step[part] = 1e-7 * self.rng.normal(size=part.shape)
            change = (self.loss(self.start + step) - self.loss(self.start - step)) / 2
            assert gradient @ step == pytest.approx(change, rel=1e-5, abs=1e-14)
        np.testing.assert_allclose(
            self.begin(_core.Network32)[1].evaluate(self.start, 1)[1], gradient, atol=1e-3
        )
        # A training step goes by another route, and a clipped one keeps its direction.
        plain = _core.Update(
            optimiser=_core.Optimiser.plain, rate=1, decay=0, square_decay=0, epsilon=0, l2=0, l1=0
        )
        for limit, factor in ((0, 1), (np.linalg.norm(gradient) / 4, 0.25), (1e9, 1)):
            network, trainer = self.begin()
            trainer.run(plain, ROWS, False, 0, 0, 2, limit)
            np.testing.assert_allclose(
                self.start - network.parameters(), factor * gradient, atol=1e-11
            )


@pytest.mark.parametrize(
    ("shape", "kernel", "channels"),
    [
        ((8, 8, 1), 3, (16, 32)),
        ((7, 11, 3), 2, (5, 1, 17)),
        ((1, 9, 2), 5, (70, 3)),
        ((3, 1, 1), 1, (1,)),
    ],
)
def test_convolutions(instruction_set, shape, kernel, channels):
    images = np.random.default_rng(1).normal(size=(ROWS, *shape))
    cells = np.prod([-(-side // 2 ** len(channels)) for side in shape[:2]]) * channels[-1]
    Case(
        Inputs(Table((images.reshape(ROWS, -1),))),
        lambda layers: convolve(images, layers, kernel),
        [cells, 6, 2],
        _core.Backbone.convolution,
        [*shape[:2], kernel, shape[2], *channels],
    ).check()


@pytest.mark.parametrize(
    ("units", "features", "targets"), [(1, 1, 1), (5, 3, 2), (16, 20, 1), (70, 2, 2)]
)
@pytest.mark.parametrize("cell", ["lstm", "rnn"])
def test_cells_on_sequences_of_many_lengths(instruction_set, cell, units, features, targets):
    rng = np.random.default_rng(1)
    lengths = rng.integers(1, 12, ROWS, np.int32)
    steps = rng.normal(size=(lengths.sum(), features))
    Case(
        Inputs(Table((steps,)), (lengths.cumsum(dtype=np.int32) - lengths, lengths)),
        lambda layers: np.array(
            [
                last_state(sequence, *layers[0], cell)
                for sequence in np.split(steps, lengths.cumsum()[:-1])
            ]
        ),
        [units, targets],
        _core.Backbone[cell],
        [features],
        targets=targets,
    ).check()


@pytest.mark.parametrize(("components", "targets"), [(1, 1), (4, 1), (3, 5)])
def test_mixtures(components, targets):
    X = np.random.default_rng(1).normal(size=(ROWS, 3))
    sizes = [3, 7, components * (2 * targets + 1)]
    case = Case(
        Inputs(Table((X,))),
        lambda _: X,
        sizes,
        _core.Backbone.none,
        [],
        components,
        targets=targets,
    )

    def losses(scores):
        means, spreads = scores[:, components:].reshape(ROWS, 2, components, targets).swapaxes(0, 1)
        densities = stats.norm.pdf(case.targets[:, np.newaxis], means, 1e-3 + np.exp(spreads)).prod(
            axis=2
        )
        return -np.log((special.softmax(scores[:, :components], axis=1) * densities).sum(axis=1))

    case.losses = losses
    case.check()
