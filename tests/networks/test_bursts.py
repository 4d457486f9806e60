"""Streams in which whole batches of targets are far too large."""

import numpy as np
import pytest
from sklearn.neural_network import MLPRegressor

import hornbeam as hb

SIZE = 32
BATCHES = np.arange(200 * SIZE) // SIZE
BURSTS = {
    "one in ten": BATCHES % 10 == 5,
    "from the start": BATCHES % 40 == 0,
    "three at a time": np.isin(BATCHES // 3, [7, 25, 45]),
    "near the end": BATCHES // 3 == 62,
}


def problem():
    X = np.random.default_rng(0).normal(size=(len(BATCHES), 8))
    y = X @ np.linspace(0.1, 0.5, 8) + 2
    return np.c_[X, np.full(len(X), 0.1)], y


def stream(model, X, y):
    for first in range(0, len(y), SIZE):
        model.partial_fit(X[first : first + SIZE], y[first : first + SIZE])
    return model


@pytest.mark.parametrize("pattern", BURSTS)
def test_bursts_do_not_spoil_the_ordinary_rows(pattern):
    X, y = problem()
    spoilt = np.where(BURSTS[pattern], 1000 * y, y)
    ours = stream(hb.MLPRegressor(random_state=0), X, spoilt).score(X, y)
    assert ours > max(stream(MLPRegressor(random_state=0), X, spoilt).score(X, y), 0.75)


def test_bursts_are_found_in_any_unit():
    X, y = problem()
    y = np.where(BURSTS["one in ten"], 1000 * y, y)
    plain, scaled = (
        stream(hb.MLPRegressor(random_state=0), X, y * unit).predict(X) / unit
        for unit in (1, 2.0**-30)
    )
    np.testing.assert_allclose(scaled, plain, atol=1e-3)


def test_large_targets_that_a_column_announces_are_learned():
    X, y = problem()
    X[:, 0] = BURSTS["one in ten"]
    y += 1000 * X[:, 0]
    model = hb.MLPRegressor(learning_rate_init=0.01, random_state=0)
    assert stream(model, X, y).score(X, y) > 0.9


@pytest.mark.parametrize("period", [5, 1000])
def test_large_targets_are_learned_once_they_are_the_rule(period):
    X, y = problem()
    is_large = (BATCHES > 60) & (BATCHES % period > 0)
    model = hb.MLPRegressor(learning_rate_init=0.01, random_state=0)
    assert stream(model, X, np.where(is_large, 1000 * y, y)).predict(X).mean() > 1000


def test_a_saved_model_remembers_its_bursts(tmp_path):
    X, y = problem()
    y[BATCHES >= 90] *= 1000
    early = BATCHES < 100
    model = stream(hb.MLPRegressor(random_state=0), X[early], y[early])
    hb.save(model, tmp_path / "model")
    kept, loaded = (
        stream(each, X[~early], y[~early]).predict(X)
        for each in (model, hb.load(tmp_path / "model"))
    )
    np.testing.assert_array_equal(loaded, kept)
