"""Default streams on timestamps, large integers and targets without noise."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import r2_score
from test_streams import eager, state_of

import hornbeam as hb
from helpers import STREAMS, output

ORIGIN = 1_700_000_000_000_000_000
STEPS = np.random.default_rng(0).integers(40, size=200)
HOLDERS = {
    "array": lambda values: np.c_[values, 0 * values],
    "list": lambda values: [[value, 0.5] for value in values.tolist()],
    "frame": lambda values: pd.DataFrame({"time": pd.array(values, "Int64"), "half": 0.5}),
    "records": lambda values: [{"time": value, "half": 0.5} for value in values.tolist()],
    "sparse": lambda values: sparse.csr_array(np.c_[values, 0 * values]),
}


def with_sparse_leaves(X):
    return sparse.hstack([X, sparse.csr_array((len(X), 100))], "csr")


@pytest.mark.parametrize("convert", [np.asarray, with_sparse_leaves])
@pytest.mark.parametrize("jitter", [0, 100])
def test_a_timestamp_does_not_spoil_linear_leaves(convert, jitter):
    X, y = make_friedman1(12_000, noise=1, random_state=0)
    times = 1.7e9 + np.arange(len(y)) + np.random.default_rng(0).normal(0, jitter, len(y))
    scores = []
    for rows in map(convert, (X, np.c_[X, times])):
        model = hb.HoeffdingTreeRegressor().fit(rows[:8000], y[:8000])
        scores.append([model.score(rows[:8000], y[:8000]), model.score(rows[8000:], y[8000:])])
    np.testing.assert_allclose(*scores, atol=0.03)


@pytest.mark.parametrize("rows", [300, 1000])
def test_a_counter_does_not_spoil_sparse_linear_leaves_on_a_short_stream(rows):
    scores = []
    for seed in range(4):
        X, y = make_friedman1(rows * 3 // 2, noise=1, random_state=seed)
        for table in (X, with_sparse_leaves(np.c_[X, np.arange(len(X))])):
            model = hb.HoeffdingTreeRegressor().fit(table[:rows], y[:rows])
            scores.append(model.score(table[rows:], y[rows:]))
    assert np.mean(scores[1::2]) > np.mean(scores[::2]) - 0.05


def test_linear_leaves_stay_near_the_best_model_when_values_are_missing():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 8))
    y = X.sum(axis=1)
    X[rng.random(X.shape) < 0.3] = np.nan
    best = r2_score(y[15_000:], np.nansum(X[15_000:], axis=1))
    model = hb.HoeffdingTreeRegressor().fit(X[:15_000], y[:15_000])
    assert model.score(X[15_000:], y[15_000:]) > best - 0.065


def test_linear_leaves_follow_a_level_that_no_column_shows():
    X = np.random.default_rng(0).normal(size=(15_000, 4))
    y = X[:, 0] + np.arange(len(X)) / 3000
    assert hb.prequential(hb.HoeffdingTreeRegressor(), X, y).mean["r2"] > 0.96


def test_a_heavy_row_does_not_make_a_linear_leaf_overshoot():
    X = np.random.default_rng(0).normal(size=(2000, 1))
    model = hb.HoeffdingTreeRegressor(leaf_prediction="linear", grace_period=1e9).fit(X, X[:, 0])
    model.partial_fit([[1.0]], [11.0], sample_weight=[40])
    assert 5 < model.predict([[1.0]])[0] < 11.5


def test_linear_leaves_learn_a_real_trend():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=3000), np.arange(3000)]
    y = X @ [1, 0.002] + rng.normal(0, 0.1, 3000)
    assert hb.HoeffdingTreeRegressor(grace_period=1e9).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("cls", STREAMS)
def test_rows_from_a_much_later_time_are_predicted(cls):
    X, y = make_classification(4000, 5, n_informative=3, flip_y=0, random_state=0)
    y = y if "Classifier" in cls.__name__ else X[:, 0] + X[:, 1]
    times = np.r_[np.arange(2000), np.arange(2000) + 10**6]
    seed = {"random_state": 0} if "random_state" in cls().get_params() else {}
    plain = cls(**seed).fit(X[:2000], y[:2000]).score(X[2000:], y[2000:])
    X = np.c_[X, times]
    model = cls(**seed).fit(X[:2000], y[:2000])
    assert model.score(X[2000:], y[2000:]) > plain - (0.1 if "Mondrian" in cls.__name__ else 0.03)
    np.testing.assert_array_equal(output(pickle.loads(pickle.dumps(model)), X), output(model, X))


@pytest.mark.parametrize("trees", [3, 30])
@pytest.mark.parametrize(("left", "right"), [(0, 0), (0.1, 0.1), (1, 1), (0, 1)])
def test_a_mondrian_forests_deviation_is_that_of_its_errors(left, right, trees):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (5000, 2))
    y = 3 * np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(0, np.where(X[:, 1] < 0, left, right))
    model = hb.MondrianForestRegressor(trees, random_state=0).fit(X[:3000], y[:3000])
    mean, std = model.predict(X[3000:], return_std=True)
    scores = (y[3000:] - mean) / std
    assert scores.std() == pytest.approx(1, abs=0.2)
    assert scores[X[3000:, 1] > 0].std() == pytest.approx(1, abs=0.35 if left < right else 0.2)
    assert (abs(scores) < stats.norm.ppf(0.95)).mean() == pytest.approx(0.9, abs=0.06)


def test_a_constant_target_has_no_deviation():
    X = np.arange(50.0)[:, np.newaxis]
    mean, std = hb.MondrianForestRegressor().fit(X, np.full(50, 3)).predict(X, return_std=True)
    np.testing.assert_allclose([mean - 3, std], 0, atol=1e-12)


def test_a_mondrian_forest_from_the_first_release_keeps_its_deviations():
    model = hb.load(
        Path(__file__).parents[1] / "fixtures/format2/MondrianForestRegressor.safetensors"
    )
    _, std = model.predict(1.3 * model.rows[:3], return_std=True)
    np.testing.assert_allclose(std, [0.77092248, 0.76886609, 0.81826537], atol=1e-7)


def learn_by_rows(model, holder, values):
    for i, step in enumerate(STEPS):
        row = HOLDERS[holder](values[i : i + 1])
        model.partial_fit(row[0] if holder == "records" else row, [int(step >= 20)])
    return model


@pytest.mark.parametrize("holder", ["array", "list", "frame", "records"])
@pytest.mark.parametrize("cls", STREAMS)
def test_large_integers_are_learned_exactly(cls, holder):
    X, small = HOLDERS[holder](ORIGIN + STEPS), HOLDERS[holder](STEPS - STEPS[0])
    expected = eager(cls).fit(small, 1 * (STEPS >= 20))
    assert expected.score(small, STEPS >= 20) > 0.8
    whole = eager(cls).fit(X, 1 * (STEPS >= 20))
    for model in (whole, learn_by_rows(eager(cls), holder, ORIGIN + STEPS)):
        assert state_of(model) == state_of(expected)
        np.testing.assert_array_equal(output(model, X), output(expected, small))


@pytest.mark.parametrize("cls", STREAMS)
def test_large_integers_in_a_sparse_matrix_are_refused_if_rounding_merges_them(cls):
    with pytest.raises(ValueError, match="too large and too close"):
        cls().fit(HOLDERS["sparse"](ORIGIN + STEPS), STEPS >= 20)
    with pytest.raises(ValueError, match="too large and too close"):
        learn_by_rows(cls(), "sparse", ORIGIN + STEPS)


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("cls", [hb.HoeffdingTreeClassifier, hb.MondrianForestRegressor])
def test_large_integers_after_a_small_one_are_refused_if_rounding_merges_them(cls, holder):
    close, apart = np.r_[0, ORIGIN + STEPS[1:]], np.r_[0, ORIGIN + 1001 * STEPS[1:]]
    with pytest.raises(ValueError, match="too large and too close"):
        eager(cls).fit(HOLDERS[holder](close), STEPS >= 20)
    with pytest.raises(ValueError, match="too large and too close"):
        learn_by_rows(eager(cls), holder, close)
    model = pickle.loads(pickle.dumps(learn_by_rows(eager(cls), holder, apart)))
    whole = eager(cls).fit(HOLDERS[holder](apart), 1 * (STEPS >= 20))
    assert state_of(model) == state_of(whole)
    assert model._large_integers == whole._large_integers


@pytest.mark.parametrize("cls", [hb.HoeffdingTreeRegressor, hb.MondrianForestRegressor])
def test_a_huge_first_integer_does_not_round_the_others_away(cls):
    X = np.random.default_rng(0).integers(100, size=(1500, 1))
    y = X[:, 0] * 1.0
    for marker in (2**63 - 1, -(2**63)):
        X[0] = marker
        models = [eager(cls).fit(rows, y) for rows in (X, X * 1.0)]
        np.testing.assert_array_equal(*(model.predict(X[1:]) for model in models))
    X[0] = 10**18
    with pytest.raises(ValueError, match="first value, 1000000000000000000, which is too far"):
        cls().fit(X, y)


def test_linear_leaves_recover_from_an_outlying_target():
    X = np.random.default_rng(0).normal(size=(6000, 2))
    y = X @ [1, 2]
    y[1000] = 1e6
    model = hb.HoeffdingTreeRegressor(leaf_prediction="linear", grace_period=1e9).fit(X, y)
    np.testing.assert_allclose(model.predict(X[:100]), y[:100], atol=0.01)
