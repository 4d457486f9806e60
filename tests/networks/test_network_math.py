"""The core's passes against NumPy and finite differences, on every instruction set."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special

from hornbeam import _core
from hornbeam._base.numeric import view
from hornbeam._data.input import Table, _read
from hornbeam._data.scaling import column_moments
from hornbeam._networks.layers import split_layers

ACTIVATIONS = {
    "identity": lambda z: z,
    "relu": lambda z: np.maximum(z, 0),
    "logistic": special.expit,
    "tanh": np.tanh,
    "selu": lambda z: 1.0507009873554805 * np.where(z > 0, z, 1.6732632423543772 * np.expm1(z)),
    "mish": lambda z: z * np.tanh(np.logaddexp(0, z)),
}
# By output: the prediction from a score, and the loss of a prediction p for a target t.
OUTPUTS = {
    "linear": (lambda z: z, lambda p, t: (p - t) ** 2 / 2),
    "logistic": (special.expit, lambda p, t: -np.log(np.where(t, p, 1 - p))),
    "logistic_squared": (special.expit, lambda p, t: (p - t) ** 2 / 2),
    "softmax": (lambda z: special.softmax(z, axis=1), lambda p, t: -t * np.log(p)),
    "poisson": (np.exp, lambda p, t: special.xlogy(t, t / p) - t + p),
}
RAGGED = st.sampled_from([1, 2, 3, 7, 15, 16, 17, 33, 47, 49, 64, 65, 100, 130])


class TakesSparse:
    _takes_sparse = True


class Case:
    """A random network and batch, with a NumPy statement of what they should give."""

    def __init__(self, sizes, activation, output, rows, seed=0, dtype="float64", is_sparse=False):
        rng = np.random.default_rng(seed)
        self.sizes, self.activation, self.output = sizes, activation, output
        cls = _core.Network64 if dtype == "float64" else _core.Network32
        self.network = cls(sizes, _core.Activation[activation], _core.Output[output])
        self.start = rng.normal(size=self.network.size) / np.sqrt(max(sizes[:-1]) + 1)
        self.X = rng.normal(size=(rows, sizes[0])) * (rng.random((rows, sizes[0])) < 0.7)
        self.targets = np.eye(sizes[-1] + 1)[
            rng.integers(sizes[-1] + (output != "softmax"), size=rows), :-1
        ]
        self.weights = rng.uniform(0.5, 2, rows)
        self.features = view(
            _read(TakesSparse(), sparse.csr_array(self.X) if is_sparse else self.X)
        )
        self.restart()

    def restart(self):
        self.network = type(self.network)(self.sizes, self.network.activation, self.network.output)
        self.network.set(_core.Slot.values, self.start)
        rows = np.arange(len(self.X), dtype=np.int32)
        self.trainer = self.network.trainer(
            self.features, None, self.targets.ravel(), self.weights, rows
        )

    def predict(self, plain):
        scores = None
        for weights, biases in zip(*split_layers(plain, [*pairwise(self.sizes)]), strict=True):
            scores = (
                self.X if scores is None else ACTIVATIONS[self.activation](scores)
            ) @ weights + biases
        return OUTPUTS[self.output][0](scores)

    def loss(self, plain, l2=0, l1=0):
        losses = OUTPUTS[self.output][1](self.predict(plain), self.targets).sum(axis=1)
        penalty = sum(
            (l2 / 2 * w**2 + l1 * abs(w)).sum()
            for w in split_layers(plain, [*pairwise(self.sizes)])[0]
        )
        return (losses @ self.weights + penalty) / self.weights.sum()

    def step(self, optimiser="momentum", rate=1, decay=0, l2=0, l1=0, dropout=0, threads=1):
        """One step on the whole batch. Returns the loss, and how far the parameters moved."""
        update = _core.Update(
            optimiser=_core.Optimiser[optimiser],
            rate=rate,
            decay=decay,
            square_decay=0.99,
            epsilon=1e-3,
            l2=l2,
            l1=l1,
        )
        before = self.network.parameters()
        loss = self.trainer.run(update, len(self.X), False, dropout, 0, threads)
        return loss, self.network.parameters() - before


def differences(function, x):
    return np.array([function(x + h) - function(x - h) for h in 1e-6 * np.eye(len(x))]) / 2e-6


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("sizes", [[4, 5, 3, 3], [3, 1, 4, 1]], ids=["wide", "single units"])
def test_gradients_match_finite_differences(instruction_set, activation, output, sizes):
    sizes = [*sizes[:-1], max(sizes[-1], 2)] if output == "softmax" else sizes
    case = Case(sizes, activation, output, rows=9)
    loss, gradient = case.trainer.evaluate(case.start, 1)
    assert loss == pytest.approx(case.loss(case.start), rel=1e-12)
    np.testing.assert_allclose(gradient, differences(case.loss, case.start), atol=1e-8)

    loss, move = case.step(l2=0.7, l1=0.3)
    assert loss == pytest.approx(case.loss(case.start, 0.7, 0.3), rel=1e-12)
    expected = differences(lambda x: case.loss(x, 0.7, 0.3), case.start)
    np.testing.assert_allclose(-move, expected, atol=1e-8)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_dropouts_gradient_matches_finite_differences(instruction_set, activation):
    case = Case([4, 6, 5, 3], activation, "softmax", rows=9)
    start = case.start

    def step_from(x):
        case.start = x
        case.restart()
        return case.step(dropout=0.4)

    loss, move = step_from(start)
    assert loss != pytest.approx(case.loss(start), rel=1e-4)
    np.testing.assert_allclose(-move, differences(lambda x: step_from(x)[0], start), atol=1e-8)


def test_dropout_drops_its_share_and_scales_the_rest(instruction_set):
    case = Case([1, 5000, 1], "identity", "linear", rows=1)
    case.start = np.concatenate([np.zeros(5000), np.ones(5000), np.zeros(5001)])
    case.targets[:] = 1
    case.restart()
    seen = case.step(dropout=0.3)[1][10_000:-1]
    assert np.mean(seen == 0) == pytest.approx(0.3, abs=0.02)
    np.testing.assert_allclose(seen[seen != 0], 1 / 0.7)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@given(
    sizes=st.lists(RAGGED, min_size=2, max_size=4),
    rows=RAGGED | st.just(1100),
    activation=st.sampled_from(["identity", "logistic", "tanh"]),
    output=st.sampled_from(list(OUTPUTS)),
    is_sparse=st.booleans(),
)
def test_ragged_shapes_match_numpy(
    instruction_set, dtype, sizes, rows, activation, output, is_sparse
):
    sizes[-1] += output == "softmax"
    case = Case(sizes, activation, output, rows, dtype=dtype, is_sparse=is_sparse)
    rounding = 1e-12 if dtype == "float64" else 2e-5
    expected = case.predict(case.start)
    np.testing.assert_allclose(
        case.network.predict(case.features, _core.Wanted.outputs, 2, None),
        expected,
        rounding,
        rounding,
    )

    # Each route to the gradient, along a random direction; and again once the weights have moved.
    direction = np.random.default_rng(1).normal(size=len(case.start)) * 1e-6
    for _ in range(2):
        x = case.network.parameters()
        slope = (case.loss(x + direction) - case.loss(x - direction)) / 2e-6
        gradient = -case.step(rate=0.01, threads=2)[1] / 0.01
        allowed = np.linalg.norm(gradient) * 1e-5 + (1e-7 if dtype == "float64" else 1e-4)
        assert abs(gradient @ direction / 1e-6 - slope) <= allowed
    np.testing.assert_allclose(case.trainer.evaluate(x, 2)[1], gradient, 1e-4, 10 * rounding)


@pytest.mark.parametrize("columns", [2049, 2560, 2601])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
def test_a_wide_table_is_predicted_in_slices_as_it_is_whole(instruction_set, columns, dtype):
    case = Case([columns, 70, 3], "tanh", "softmax", rows=13)
    X = np.abs(case.X * 3).astype(dtype)
    centres, factors = np.random.default_rng(0).random((2, columns))
    case.X = (X - centres) * factors

    def predict(X):
        features = view(Table((X,)), centres, factors)
        return case.network.predict(features, _core.Wanted.outputs, 2, None)

    np.testing.assert_allclose(predict(X), case.predict(case.start), rtol=1e-11)
    np.testing.assert_array_equal(predict(X), predict(np.asfortranarray(X)))
    with pytest.raises(ValueError, match="NaN"):
        predict(np.where(np.arange(columns) == columns - 1, np.nan, X))


def test_extreme_scores_stay_finite(instruction_set):
    scores = np.array([[-1e30], [-800], [-90], [0], [90], [800], [1e30]])
    for cls in (_core.Network32, _core.Network64):
        network = cls([1, 1], _core.Activation.identity, _core.Output.logistic)
        network.set(_core.Slot.values, np.array([1.0, 0]))
        predicted = network.predict(view(Table((scores,))), _core.Wanted.outputs, 1, None)
        np.testing.assert_allclose(predicted, special.expit(scores), atol=1e-30)


@given(rows=RAGGED | st.just(3000), columns=RAGGED, width=st.sampled_from([1, 2, 7]))
def test_sums_over_rows_match_numpy(instruction_set, rows, columns, width):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2 * rows, columns))
    picked = rng.permutation(2 * rows)[:rows].astype(np.int32)
    weights, targets = rng.random(rows), rng.normal(size=(rows, width))
    features, chosen = view(Table((X,))), X[picked]
    padded = np.column_stack([chosen, np.ones(rows)])
    for single, rounding in ((False, 1e-13), (True, 1e-6)):
        gram = features.gram(picked, weights, single, 2)
        np.testing.assert_allclose(
            gram, ((padded.T * weights) @ padded).ravel(), 0, rounding * rows * 9
        )
    for power in (1, 2):
        projected = features.project(picked, targets.ravel(), width, power == 2, 2)
        np.testing.assert_allclose(projected, (targets.T @ chosen**power).ravel(), atol=1e-10)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1.7e9), (1e-200, 0), (1e200, 0)])
def test_column_moments_survive_any_unit(instruction_set, scale, offset):
    rng = np.random.default_rng(0)
    base = np.column_stack([rng.integers(0, 9, 500), rng.integers(0, 2, 500), np.full(500, 3)])
    fractions = rng.dirichlet(np.ones(500))
    rows = np.arange(500, dtype=np.int32)
    means, deviations, _, binary = column_moments(
        Table((base * float(scale) + offset,)), rows, fractions, 1
    )
    np.testing.assert_allclose(means, fractions @ base * scale + offset, rtol=1e-13)
    np.testing.assert_allclose(
        deviations[:2], np.sqrt(np.cov(base.T, aweights=fractions, ddof=0).diagonal()[:2]) * scale
    )
    assert deviations[2] == 0
    assert binary.tolist() == [False, (scale, offset) == (1, 0), False]
