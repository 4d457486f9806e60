"""Tables and uses that could mislead an automatic model, or flatter its score."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import log_loss
from sklearn.model_selection import TimeSeriesSplit

from hornbeam import AutoClassifier, AutoRegressor, NumericEncoder, save
from hornbeam._auto import folds, search
from hornbeam._auto.calibration import fit_power
from hornbeam._auto.tables import read_training_table
from hornbeam._base.slicing import take_rows
from hornbeam._evaluation.copies import group_copies
from hornbeam._evaluation.trial import read_trial


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def scores(model):
    return dict(zip(model.leaderboard_["member"], model.leaderboard_["score"], strict=True))


@pytest.mark.parametrize("cv", [None, 0.3])
@pytest.mark.parametrize(
    "form", [np.asarray, sparse.csr_array, lambda X: pd.DataFrame(X.astype(str))]
)
def test_copied_rows_do_not_leak(form, cv):
    X, y = normal(600, 4), np.arange(600) % 2
    copied = np.tile(np.arange(200), 3)
    model = AutoClassifier(families=["forest"], cv=cv).fit(form(X[copied]), y[copied])
    assert model.cv_score_ > 0.65
    assert log_loss(y[200:], model.predict_proba(form(X[200:]))) < 0.75


@pytest.mark.parametrize("copies", [1, 8, 400])
def test_an_oversampled_class_does_not_leak(copies):
    X, y = normal(4400, 4), np.arange(4400) % 40 == 0
    rows = np.r_[:400, np.arange(0, 400, 40).repeat(copies)]
    model = AutoClassifier(families=["forest"]).fit(X[rows], y[rows])
    assert model.cv_score_ > 0.9 * scores(model)["Baseline"]
    weights = np.where(y, 1 + copies, 1)[400:]
    found = log_loss(y[400:], model.predict_proba(X[400:]), sample_weight=weights)
    assert found < 1.2 * scores(model)["Baseline"]


@pytest.mark.parametrize("learner", [AutoClassifier, AutoRegressor])
def test_a_table_of_almost_only_copies_is_not_memorised(learner):
    X, y = normal(100, 4), np.arange(100) % 2
    copied = np.random.default_rng(0).integers(100, size=2000)
    model = learner(families=["forest"]).fit(X[copied], y[copied])
    assert model.cv_score_ > 0.9 * scores(model)["Baseline"] > 0.4


def is_grouped(X, y):
    table = read_training_table(AutoClassifier(), X)
    return group_copies(table, np.asarray(y, int), np.arange(len(y)), True) is not None


@pytest.mark.parametrize("copies", [2, 11, 400])
@pytest.mark.parametrize(
    "X",
    [
        normal(100, 1),
        np.c_[normal(100), np.arange(100) % 3],
        (normal(100, 3) * 20).round(),
        pd.DataFrame(np.where(normal(100, 20) > 0, "yes", "no")),
        sparse.random(100, 300, 0.03, "csr", random_state=0),
    ],
)
def test_copies_are_found_however_many(X, copies):
    rows = np.arange(100).repeat(copies)
    assert is_grouped(take_rows(X, rows), rows % 2)


def test_lookup_tables_are_not_taken_for_copies():
    rng = np.random.default_rng(0)
    grid = rng.integers(4, size=(20_000, 5))
    for X in grid, np.eye(4)[grid].reshape(-1, 20), grid / 10:
        assert not is_grouped(X, grid.sum(axis=1) % 2)
    town = rng.integers(60, size=3000)
    places = pd.DataFrame({"town": town, "name": -town, "region": town // 2}).astype(str)
    assert not is_grouped(places.assign(is_port=town % 7 == 0), town % 2)
    assert not is_grouped(normal(60, 4)[town], town)  # each class is one row
    assert not is_grouped(normal(6, 4)[town % 6], town % 2)
    mostly_idle = normal(3000, 4) * (town < 3)[:, np.newaxis]
    assert not is_grouped(mostly_idle, mostly_idle[:, 0] > 0)


def test_a_class_that_repeats_by_nature_is_not_taken_for_copies():
    X, y = normal(400, 4), np.arange(400) < 60
    assert not is_grouped(np.where(y[:, np.newaxis], X > 0, X), y)  # it has few values
    assert not is_grouped(np.where(y[:, np.newaxis], 0, X), y)
    looked_up = np.r_[np.arange(2000) % 50, 50]  # only the last class has no repeats
    assert not is_grouped(pd.DataFrame(X[looked_up].astype(str)), looked_up // 25)


def test_rows_that_repeat_by_nature_are_memorised():
    rng = np.random.default_rng(0)
    model = AutoRegressor(families=["forest"])
    bits = rng.integers(0, 2, (900, 7))
    assert model.fit(bits, bits.sum(axis=1) % 2).cv_score_ < 0.4
    shops = normal(150, 4)[np.arange(900) % 150]
    assert model.fit(shops[:, 1:], shops[:, 0] + rng.normal(0, 0.1, 900)).cv_score_ < 0.5


def test_rare_classes_and_few_groups_get_more_folds():
    rows = np.arange(40_000)

    def count(y, groups=None):
        trial = read_trial(sparse.eye(len(y)), y, True, None, None)
        return len(folds.plan_folds(trial, None, groups, 0).folds)

    assert count(rows % 2) == 1
    assert count(rows % 1000 == 0) == count(rows % 2, rows // 4000) == 5


def test_the_sample_of_a_large_table_misses_no_periodic_class(monkeypatch):
    monkeypatch.setattr(folds, "MAX_ENCODED_ROWS", 200)
    y = np.arange(800) % 4
    X = normal(800, 4) + 9 * np.eye(4)[y]
    assert AutoClassifier(families=["linear"], cv=0.2).fit(X, y).score(X, y) > 0.99


def test_a_class_that_only_the_last_fold_has_does_not_blur_the_others():
    X = normal(600, 2)
    y = np.where(np.arange(600) >= 500, 2, X[:, 0] > 0)
    X[500:, 1] += 20
    model = AutoClassifier(families=["boosting"], cv=TimeSeriesSplit(3)).fit(X, y)
    assert log_loss(y, model.predict_proba(X)) < 0.1
    assert model.cv_score_ > 1


def test_the_baseline_does_not_know_a_trends_future():
    y, cv = np.arange(200.0), TimeSeriesSplit(3)
    errors = np.hstack([y[test] - y[train].mean() for train, test in cv.split(y)])
    model = AutoRegressor(families=["linear"], cv=cv).fit(normal(200, 2), y)
    assert scores(model)["Baseline"] == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_one_heavy_row_does_not_set_the_confidence():
    log_ratios, labels = np.log([[1.5] * 100, [0.5] * 100]), np.arange(100) % 2
    assert fit_power(log_ratios, labels, np.eye(100)[0], np.full(2, 0.5)) < 1.5


@pytest.mark.parametrize("scoring", ["neg_mean_poisson_deviance", "neg_mean_squared_log_error"])
def test_counts_get_positive_predictions(scoring):
    X = normal(200, 2)
    y = np.exp(2 * X[:, 0]).round()
    model = AutoRegressor(families=["linear"], cv=2, scoring=scoring).fit(X, y)
    assert model.predict(X).min() > 0


def test_a_huge_value_is_not_taken_for_infinity():
    X = normal(60, 2) / 10
    y = X[:, 1] > 0
    encoder = NumericEncoder().fit(X)
    X[0, 0] = np.finfo(np.float32).min
    with warnings.catch_warnings(action="error"):
        assert -1e19 < encoder.transform(X)[0, 0] < -1e9
        assert AutoClassifier(cv=2).fit(X, y).score(X, y) > 0.9


def test_a_scorer_does_not_warn_about_the_baseline():
    X = normal(60, 2)
    with warnings.catch_warnings(action="error"):
        AutoClassifier(scoring="precision_macro", families=["linear"]).fit(X, X[:, 0] > 0)


def test_a_generator_of_folds_is_named_when_it_cannot_be_saved(tmp_path):
    X = normal(30, 2)
    model = AutoRegressor(families=["linear"], cv=TimeSeriesSplit(2).split(X)).fit(X, X[:, 0])
    with pytest.raises(TypeError, match=r"cv.* is builtins\.generator"):
        save(model, tmp_path / "model")


def test_overlapping_fits_leave_the_warning_filters_alone():
    X, before = normal(30, 2), list(warnings.filters)
    first_is_in, second_is_in, first_is_out = Event(), Event(), Event()

    def fit(announce, wait_for):
        def scoring(model, X, y):
            announce.set()
            return float(wait_for.wait(60))

        AutoRegressor(families=["linear"], cv=2, scoring=scoring).fit(X, X[:, 0])
        first_is_out.set()

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(fit, first_is_in, second_is_in)
        first_is_in.wait(60)
        fit(second_is_in, first_is_out)
        first.result()
    assert warnings.filters == before


@pytest.mark.parametrize(("limit", "has_forest"), [(100, False), (2000, True)])
def test_a_forest_starts_only_if_it_can_end_in_time(monkeypatch, limit, has_forest):
    """Each tree of a forest takes a second, and so does any other fit."""
    fit, clock = search.Search._fit, [0]

    def slow_fit(self, model, *arguments):
        clock[0] += (seconds := getattr(model, "n_estimators", 1))
        return fit(self, model, *arguments)._replace(seconds=seconds)

    monkeypatch.setattr(search.Search, "_fit", slow_fit)
    for module in ("search", "fitting"):
        monkeypatch.setattr(f"hornbeam._auto.{module}.perf_counter", lambda: clock[0])
    X = normal(100, 2)
    model = AutoRegressor(families=["linear", "forest"], time_limit=limit, n_jobs=1).fit(X, X[:, 0])
    assert clock[0] <= limit
    assert ("Extra trees" in scores(model)) == has_forest
