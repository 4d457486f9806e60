"""The automatic models learn from a date's hour, weekday and month."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

import hornbeam
from hornbeam import AutoClassifier, AutoRegressor
from hornbeam._auto.calendar import choose_calendar, cycles, with_calendar
from hornbeam._auto.tables import read_training_table
from hornbeam.export import to_onnx
from onnx_helpers import assert_onnx_agrees, run_graph


def test_the_cycles_are_those_of_pandas():
    seconds = np.random.default_rng(0).integers(-(2 * 10**10), 2 * 10**10, 20_000)
    times = pd.DatetimeIndex(seconds.astype("M8[s]"))
    for name, expected in (("hour", times.hour), ("weekday", times.day_of_week)):
        np.testing.assert_array_equal(cycles()[name].at(seconds), expected)
    np.testing.assert_array_equal(cycles()["month"].at(seconds) + 1, times.month)


def test_weekends_are_learned_and_every_form_of_a_row_agrees(tmp_path):
    days = pd.date_range("2024-01-01", periods=350)
    X = pd.DataFrame({"day_weekday": np.random.default_rng(0).random(350), "day": days})
    y = (days.day_of_week >= 5) * 1.0
    with warnings.catch_warnings(action="error"):
        hornbeam.save(AutoRegressor(cv=2).fit(X[:280], y[:280]), tmp_path / "model")
        model, X, y = hornbeam.load(tmp_path / "model"), X[280:].copy(), y[280:]
        assert model.score(X, y) > 0.99
    noise, day = model.permutation_importance(X, y, n_repeats=1).importances_mean
    assert day > 0.4 > 0.02 > noise
    X.loc[280, "day"] = pd.NaT
    expected, records = model.predict(X), X.to_dict("records")
    for asked in (pl.from_pandas(X), records):
        np.testing.assert_array_equal(model.predict(asked), expected)
    for row in (0, 5):
        assert model.predict(records[row]) == pytest.approx(expected[row], abs=1e-6)
    assert [value.name for value in to_onnx(model).graph.input] == list(X)
    assert_onnx_agrees(model, X, tolerance=1e-4)
    with pytest.raises(ValueError, match="held dates"):
        model.predict(X.assign(day=1.0))


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, lambda X: X.astype(object)])
@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Australia/Lord_Howe", "Asia/Kolkata"])
def test_a_date_with_a_time_zone_is_read_on_its_own_clock(zone, form):
    times = pd.date_range("2023-01-01", "2025-01-01", freq="30min", tz=zone)
    times = times.append(times - pd.Timedelta(seconds=1))
    given = form(pd.DataFrame({"x": 1.0, "time": times}))
    table = read_training_table(AutoRegressor(), given)
    found = with_calendar(table, choose_calendar(table, np.arange(len(times)), given))
    for j, expected in enumerate([times.hour, times.day_of_week, times.month - 1], 2):
        np.testing.assert_array_equal(found.column(j).values, expected)


def test_a_model_keeps_its_time_zone(tmp_path):
    hours = pd.to_timedelta(np.random.default_rng(0).integers(17_000, size=700), "h")
    X = pd.DataFrame({"time": pd.Timestamp("2022-01-01", tz="America/New_York") + hours})
    y = X["time"].dt.hour.isin([8, 17]) * 1.0
    hornbeam.save(AutoRegressor(families=["linear"]).fit(X[:500], y[:500]), tmp_path / "model")
    model, X, y = hornbeam.load(tmp_path / "model"), X[500:], y[500:]
    universal = X["time"].dt.tz_convert("UTC")
    assert model.score(X, y) == model.score(universal.to_frame(), y) > 0.99
    found = run_graph(to_onnx(model), {"time": universal.dt.tz_localize(None)})["prediction"]
    np.testing.assert_allclose(found, y, atol=0.01)


@pytest.mark.parametrize("family", ["boosting", "linear"])
def test_hours_and_months_are_learned_without_column_names(family):
    seconds = np.random.default_rng(0).integers(-(10**8), 10**8, 900)
    times = pd.Series(np.sort(seconds).astype("M8[s]"))
    X, y = times.to_numpy()[:, np.newaxis], (times.dt.month % 3 == 0) | (times.dt.hour < 6)
    model = AutoClassifier(families=[family], cv=2).fit(X[:700], y[:700])
    assert model.score(X[700:], y[700:]) > 0.97
    times[0] = pd.NaT
    found = run_graph(to_onnx(model), {"x0": times})["probabilities"]
    np.testing.assert_allclose(found, model.predict_proba(times.to_numpy()[:, None]), atol=1e-4)


@pytest.mark.parametrize(
    ("step", "expected"),
    [("min", []), ("h", ["hour"]), ("D", ["weekday"]), ("28D", ["month"])],
)
def test_only_what_varies_and_comes_round_again_is_added(step, expected):
    X = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=40, freq=step, tz="UTC")})
    X.loc[39, "time"] += pd.Timedelta(hours=20_001)  # a row of no weight
    model = AutoRegressor(families=["linear"], cv=2).fit(X, np.arange(40), np.arange(40) < 39)
    assert [name for _, name in model._calendar] == expected
    model._calendar = [[1, "hour"]]
    with pytest.raises(ValueError, match="Damaged model"):
        pickle.loads(pickle.dumps(model))
