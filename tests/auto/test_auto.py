"""The automatic models as users see them."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import inspection
from sklearn.metrics import log_loss, mean_absolute_error, root_mean_squared_error
from sklearn.model_selection import KFold, TimeSeriesSplit

import hornbeam
from helpers import AUTO, mixed_table, output, table
from hornbeam import AutoClassifier, AutoRegressor
from hornbeam._auto import folds, search, tables
from hornbeam.export import to_onnx
from onnx_helpers import assert_onnx_agrees, run_graph

QUICK = ["boosting", "forest", "linear"]


def board(model):
    return pd.DataFrame(model.leaderboard_).set_index("member")


def curved(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 5))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(scale=0.3, size=rows)


def test_a_raw_frame_is_learned_better_than_by_a_default_booster():
    X, y = mixed_table(3000)
    labels = np.array(["no", "yes"])[y]
    with warnings.catch_warnings(action="error"):
        model = AutoClassifier().fit(X[:600], labels[:600])
        found = log_loss(y[600:], model.predict_proba(X[600:]))
    booster = hornbeam.HistGradientBoostingClassifier().fit(X[:600], y[:600])
    assert found < log_loss(y[600:], booster.predict_proba(X[600:]))
    assert model.cv_score_ == pytest.approx(found, rel=0.25)
    expected = model.predict_proba(X[:20])
    plain = X.astype({"town": object})
    for asked in (pl.from_pandas(plain[:20]), plain[:20].to_dict("records")):
        np.testing.assert_array_equal(model.predict_proba(asked), expected)


def test_a_regression_beats_a_default_booster_and_knows_its_error():
    X, y = curved(4000)
    model = AutoRegressor().fit(X[:600], y[:600])
    found = root_mean_squared_error(y[600:], model.predict(X[600:]))
    booster = hornbeam.HistGradientBoostingRegressor().fit(X[:600], y[:600])
    assert found < 0.9 * root_mean_squared_error(y[600:], booster.predict(X[600:]))
    assert model.cv_score_ == pytest.approx(found, rel=0.25)


def test_the_leaderboard_lists_every_member_and_the_model_keeps_those_with_weight():
    X, y = curved(1500)
    model = AutoRegressor(families=QUICK).fit(X, y)
    members = board(model)
    assert members.score.is_monotonic_increasing
    assert members.weight.sum() == pytest.approx(1)
    assert members.score["Baseline"] == pytest.approx(y.std())
    assert len(model._members) == (members.weight > 0).sum() < len(members)
    assert (members.fit_time.drop("Baseline") > 0).all()
    assert "Ensemble" in repr(model.leaderboard_)
    assert max(map(len, repr(model.leaderboard_).splitlines())) <= 80


@pytest.mark.parametrize("scoring", ["log_loss", "roc_auc", "r2"])
def test_shuffled_labels_score_at_chance_in_the_leaderboard_too(scoring):
    cls, chance = {
        "log_loss": (AutoClassifier, np.log(2)),
        "roc_auc": (AutoClassifier, 0.5),
        "r2": (AutoRegressor, 0),
    }[scoring]
    scores = []
    for seed in range(10 if scoring == "roc_auc" else 4):
        X, y = table(300, classes=2, seed=seed)
        model = cls(scoring=scoring).fit(X, np.random.default_rng(seed).permutation(y))
        scores.append([model.cv_score_, *board(model).score.sort_index()])
    # The mean AUC of ten tables has a standard error of 0.016.
    tolerance = 0.05 if scoring == "roc_auc" else 0.01
    gains = (np.mean(scores, axis=0) - chance) * (-1 if scoring == "log_loss" else 1)
    assert gains.max() < tolerance
    assert gains[0] > -3 * tolerance


def test_separable_rows_do_not_make_the_model_certain():
    X = np.arange(200)[:, np.newaxis] % 2
    least = AutoClassifier(cv=2).fit(X, X[:, 0]).predict_proba(X).min(axis=1)
    assert 1e-3 < least.min() <= least.max() < 1e-2


def test_groups_do_not_leak():
    """Each group has a random label, and its rows are nearly copies."""
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(150), 6)
    X = rng.normal(size=(150, 4))[groups] + rng.normal(scale=0.01, size=(900, 4))
    y = rng.integers(0, 2, 150)[groups]
    model = AutoClassifier(scoring="accuracy", families=QUICK)
    assert model.fit(X, y).cv_score_ > 0.95
    model.fit(X, y, groups=[f"patient {group}" for group in groups])
    assert max(model.cv_score_, *model.leaderboard_["score"]) < 0.65
    with pytest.raises(ValueError, match="group on both sides"):
        model.set_params(cv=KFold(7, shuffle=True)).fit(X, y, groups=groups)


def test_time_order_does_not_leak_and_the_last_rows_are_learned():
    rng = np.random.default_rng(0)
    X, y = np.arange(600.0)[:, np.newaxis], rng.normal(size=600).cumsum()
    shuffled = AutoRegressor(families=["forest"]).fit(X, y)
    ordered = AutoRegressor(families=["forest"], cv=TimeSeriesSplit(4)).fit(X, y)
    assert min(ordered.leaderboard_["score"]) > 3 * shuffled.cv_score_
    y = X[:, 0] + 200 * (X[:, 0] > 550)  # a step that no fold trains on
    last = ordered.fit(X, y).predict([[599]])
    assert last == pytest.approx(y[-1], rel=0.1)


def test_a_large_table_is_validated_on_a_part_and_then_learned_whole(monkeypatch):
    for name, value in {"ENOUGH_VALIDATION_ROWS": 100, "MAX_ENCODED_ROWS": 300}.items():
        monkeypatch.setattr(folds, name, value)
    X, y = curved(1000)
    expected = AutoRegressor(families=QUICK, n_jobs=2).fit(X, y).predict(X)
    monkeypatch.setattr(search, "MAX_CELLS_SIDE_BY_SIDE", 0)
    monkeypatch.setattr(tables, "CHUNK_ROWS", 64)
    model = AutoRegressor(families=QUICK, n_jobs=2).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), expected)
    assert [len(models) for models in model._members] == [1] * len(model._members)
    booster = model._members[0][0][1]
    assert booster.estimators_[0, 0].tree_.n_node_samples[0] > 0.7 * len(y)
    assert model.score(*curved(1000, 1)) > 0.7


@pytest.mark.parametrize("cls", AUTO)
def test_rows_of_weight_0_change_nothing_and_weights_are_followed(cls):
    X, y = table(400, classes=2)
    weights = np.arange(400) % 4 > 0
    model = cls(families=QUICK, cv=3)
    spoiled = np.where(weights[:, np.newaxis], X, 1e9)
    expected = output(model.fit(X, y, weights), X)
    np.testing.assert_array_equal(output(model.fit(spoiled, y, weights * 2.0**70), X), expected)
    heavy = output(model.fit(X, y, np.where(y, 20, 1)), X)
    assert heavy.reshape(400, -1)[:, -1].mean() > expected.reshape(400, -1)[:, -1].mean() + 0.1


@pytest.mark.parametrize(("unit", "offset"), [(2.0**-600, 0), (2.0**600, 0), (1, 1e9)])
def test_the_unit_and_offset_of_y_do_not_matter(unit, offset):
    X, y = curved(300)
    model = AutoRegressor(cv=2)
    expected, error = model.fit(X, y).predict(X), model.cv_score_
    found = (model.fit(X, y * unit + offset).predict(X) - offset) / unit
    assert root_mean_squared_error(found, expected) < 0.1 * error
    assert model.cv_score_ / unit == pytest.approx(error, rel=0.02)


def test_an_outlier_does_not_carry_a_linear_member_away():
    X, noise = curved(200)
    model = AutoRegressor(families=["linear"]).fit(X, X[:, 0] + noise / 30)
    assert model.predict([[4, 0, 0, 0, 0]]) == pytest.approx(4, rel=0.05)
    assert model.predict([[1e9, 0, 0, 0, 0]]) < 10
    assert_onnx_agrees(model, X * 1e9, tolerance=1e-4)


def test_an_exact_line_is_extrapolated():
    x, far = np.arange(50.0), np.c_[[200, -10, 1e30]]
    model = pickle.loads(pickle.dumps(AutoRegressor().fit(np.c_[x], x)))
    assert model.predict(far[:2]) == pytest.approx([200, -10], abs=0.1)
    np.testing.assert_allclose(
        run_graph(to_onnx(model), far)["prediction"], model.predict(far), 1e-6
    )


def test_a_metric_is_the_same_by_name_by_scorer_and_by_function():
    X, y = curved(300)

    def function(model, X, y):
        return -mean_absolute_error(y, model.predict(X))

    first, *others = (
        AutoRegressor(scoring=scoring, families=QUICK, cv=2).fit(X, y)
        for scoring in ("mae", "neg_mean_absolute_error", function)
    )
    assert board(first).score["Baseline"] == pytest.approx(np.abs(y - y.mean()).mean())
    for model in others:
        assert model.cv_score_ == pytest.approx(-first.cv_score_)
        assert model.leaderboard_["member"] == first.leaderboard_["member"]
        np.testing.assert_array_equal(model.predict(X), first.predict(X))


def test_the_weights_follow_the_metric():
    X, y = curved(1500)
    worst = AutoRegressor(families=QUICK, cv=2, scoring=lambda m, X, y: -m.score(X, y)).fit(X, y)
    assert board(worst).weight[["Baseline", "Linear"]].sum() > 0.85


def test_a_time_limit_is_kept_by_a_clock_that_counts_fits(monkeypatch):
    """Each fit takes a second."""
    fit, clock = search.Search._fit, [0]

    def slow_fit(*arguments):
        clock[0] += 1
        return fit(*arguments)._replace(seconds=1)

    monkeypatch.setattr(search.Search, "_fit", slow_fit)
    for module in ("search", "fitting"):
        monkeypatch.setattr(f"hornbeam._auto.{module}.perf_counter", lambda: clock[0])
    X, y = curved(300)
    for cv in (3, 0.3):
        for limit in (1e-9, 10, 20):
            clock[0] = 0
            model = AutoRegressor(time_limit=limit, cv=cv, n_jobs=1).fit(X, y)
            assert limit / 3 < clock[0] <= max(limit, 3)
            assert model.score(X, y) > 0.1


@pytest.mark.parametrize("as_input", [np.asarray, sparse.csr_array])
def test_permutation_importances_are_scikit_learns(as_input):
    X, y = curved(1200)
    model = AutoRegressor(families=["boosting"], cv=2).fit(as_input(X[:600]), y[:600])
    X, y = X[600:], y[600:]
    ours = model.permutation_importance(as_input(X), y)
    theirs = inspection.permutation_importance(
        model, X, y, scoring="neg_root_mean_squared_error", random_state=0
    )
    assert ours.importances.shape == (5, 5)
    assert ours.importances_mean[:3].min() > 0.2
    np.testing.assert_allclose(ours.importances_mean, theirs.importances_mean, atol=0.06)


def test_permutation_importances_of_a_frame():
    X, y = mixed_table(900)
    model = AutoClassifier(families=QUICK, cv=2, scoring="f1").fit(X[:600], y[:600] > 0)
    found = model.permutation_importance(X[600:], y[600:] > 0, n_repeats=2).importances_mean
    assert set(X.columns[found.argsort()[-4:]]) == {"colour", "town", "size", "day"}


def test_numbers_that_are_categories():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 30, (300, 1))
    y = rng.normal(size=30)[X[:, 0]]
    model = AutoRegressor(families=["linear"], categorical_features=[0]).fit(X, y)
    assert (
        model.score(X, y)
        > 0.95
        > 0.3
        > model.set_params(categorical_features=None).fit(X, y).score(X, y)
    )


def test_the_progress_bar_reaches_its_end(capsys):
    AutoClassifier(verbose=1, families=QUICK, cv=2).fit(*table(60))
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"families": ["boosters"]}, "families must list some of"),
        ({"families": []}, "families must list some of"),
        ({"scoring": "fit_time"}, "must judge predictions"),
        ({"scoring": "rmse"}, "rmse"),
        ({"cv": 1}, "'cv' parameter"),
        ({"categorical_features": [9]}, "categorical_features"),
    ],
)
def test_a_wrong_parameter_is_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        AutoClassifier(**parameters).fit(*table(30))


def test_damaged_weights_are_refused():
    model = AutoClassifier(families=["linear"], cv=2).fit(*table(30))
    model._weights = np.append(model._weights, 0.5)
    with pytest.raises(ValueError, match="Damaged model"):
        pickle.loads(pickle.dumps(model))


@settings(max_examples=12)
@given(
    cls=st.sampled_from(AUTO),
    rows=st.integers(6, 50),
    classes=st.integers(2, 5),
    form=st.sampled_from(["frame", "missing", "sparse", "constant"]),
    cv=st.sampled_from([None, 2, TimeSeriesSplit(2)]),
    has_weights=st.booleans(),
    has_groups=st.booleans(),
    seed=st.integers(0, 99),
)
def test_options_combine_on_tiny_tables(
    cls, rows, classes, form, cv, has_weights, has_groups, seed
):
    rng = np.random.default_rng(seed)
    X = {
        "frame": lambda: mixed_table(rows, seed)[0],
        "missing": lambda: table(rows, missing=0.5, seed=seed)[0],
        "sparse": lambda: sparse.csr_array(rng.poisson(0.3, (rows, 8))),
        "constant": lambda: np.ones((rows, 2)),
    }[form]()
    y = np.append(rng.integers(0, classes - 1, rows - 1), classes - 1)  # the last class has one row
    extra = {
        "sample_weight": rng.choice([0.001, 1, 50], rows) if has_weights else None,
        "groups": np.arange(rows) // 2 if has_groups and not hasattr(cv, "split") else None,
    }
    first, second = (cls(cv=cv, n_jobs=n_jobs).fit(X, y, **extra) for n_jobs in (1, 2))
    found = output(first, X)
    assert np.isfinite(found).all()
    assert np.isfinite([first.cv_score_, *first.leaderboard_["score"]]).all()
    np.testing.assert_array_equal(output(pickle.loads(pickle.dumps(second)), X), found)
    if cls is AutoClassifier:
        np.testing.assert_allclose(found.sum(axis=1), 1)
        assert (found > 0).all()
        np.testing.assert_array_equal(first.predict(X), first.classes_[found.argmax(axis=1)])


@pytest.mark.parametrize("classes", [0, 2, 4, "lone"])
def test_onnx_predicts_alike(classes):
    X, y = mixed_table(120)
    X = X.drop(columns=["serial", "flag"])
    if classes == "lone":  # so that one fold has a single class
        y = np.arange(120) == 0
    elif classes == 4:
        y = y + 2 * (X["size"] > 0).to_numpy()
    model = (AutoClassifier if classes else AutoRegressor)(cv=2).fit(X, y)
    assert_onnx_agrees(model, X, tolerance=1e-4)
    for family in ("kernel", "network"):
        assert_onnx_agrees(model.set_params(families=[family]).fit(X, y), X, tolerance=1e-4)
