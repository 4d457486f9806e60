"""Training whose large products round their factors, against NumPy and against float32."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone, is_classifier

import hornbeam as hb
from hornbeam import _core

pytestmark = pytest.mark.filterwarnings("ignore:.*Maximum iterations")


def rounded(values):
    bits = np.asarray(values, np.float32).view(np.uint32)
    nearest = (bits + 0x7FFF + (bits >> 16) % 2) & 0xFFFF0000
    return nearest.view(np.float32).astype(float) if _core.has_bfloat16() else values


@pytest.mark.parametrize(
    ("rows", "columns", "hidden", "outputs"),
    [
        (33, 35, 41, 37),
        (301, 531, 97, 64),
        (64, 64, 64, 32),
        (259, 99, 161, 97),
        (1101, 64, 128, 128),
    ],
)
def test_a_step_matches_rounding_by_hand(rows, columns, hidden, outputs):
    random = np.random.default_rng(0)
    # Small whole numbers keep float32's sums exact, so both sides round the same values.
    shapes = (rows, columns), (columns, hidden), (hidden, outputs), (rows, outputs)
    X, first, second, y = (random.integers(-20, 21, shape) * 1.0 for shape in shapes)
    model = hb.MLPRegressor(
        hidden_layer_sizes=hidden, activation="identity", solver="sgd", dtype="bfloat16"
    ).set_params(momentum=0, alpha=0, batch_size=rows, max_iter=1, standardize=False)
    model.set_params(learning_rate_init=1e-9).fit(
        X, y, coefs_init=[first, second], intercepts_init=[np.zeros(hidden), np.zeros(outputs)]
    )
    errors = rounded(X @ first) @ second - y
    assert model.loss_ == pytest.approx(np.mean(errors**2) / 2, rel=2e-6)
    deltas = rounded(errors / rows)
    gradients = X.T @ rounded(deltas @ second.T), rounded(X @ first).T @ deltas
    # The optimiser's velocity is the step, without the rounding of adding it to a weight.
    layers = np.split(model._network.get(_core.Slot.means), [(columns + 1) * hidden])
    for layer, gradient in zip(layers, gradients, strict=True):
        step = layer[: gradient.size].reshape(gradient.shape) / -1e-9
        assert np.median(np.abs(step - gradient)) < 2e-5 * np.abs(gradient).mean()
        np.testing.assert_allclose(step, gradient, atol=2e-3 * np.abs(gradient).max())


@pytest.mark.parametrize(
    "model",
    [
        hb.MLPClassifier((200, 70)),
        hb.MLPRegressor(batch_size=1500, learning_rate_init=0.01),
        hb.MixtureDensityRegressor(2),
        hb.ConvNetClassifier((12, 32), hidden_layer_sizes=32),
        hb.RecurrentRegressor(hidden_size=33),
        hb.DeepBeliefClassifier(40, pretrain_iter=1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_network_learns_as_in_float32_on_any_threads(model):
    X = np.random.default_rng(0).normal(size=(1500, 36))
    y = X[:, -3:].sum(axis=1)
    X = X.reshape(-1, 4, 9) if isinstance(model, hb.RecurrentRegressor) else X
    y = y > 0 if is_classifier(model) else y
    model = clone(model).set_params(max_iter=2, random_state=0)
    single, one, two = (
        clone(model).set_params(dtype=dtype, n_jobs=threads).fit(X, y)
        for dtype, threads in (("float32", 1), ("bfloat16", 1), ("bfloat16", 2))
    )
    assert one.loss_curve_ == two.loss_curve_
    assert (one.loss_curve_ != single.loss_curve_) == _core.has_bfloat16()
    np.testing.assert_allclose(one.loss_curve_, single.loss_curve_, rtol=0.01)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(one)).predict(X), two.predict(X))


def test_other_instruction_sets_compute_in_float32(capsys):
    X = np.random.default_rng(0).normal(size=(100, 40))
    usual = _core.instruction_set()
    _core.use_instruction_set(_core.instruction_sets()[0])
    try:
        hb.show_config()
        single, half = (
            hb.MLPRegressor(dtype=dtype, max_iter=2, random_state=0).fit(X, X[:, 0]).loss_
            for dtype in ("float32", "bfloat16")
        )
    finally:
        _core.use_instruction_set(usual)
    assert single == half
    assert "computed in float32" in capsys.readouterr().out
