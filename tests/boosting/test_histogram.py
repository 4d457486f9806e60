"""Histogram gradient boosting as users meet it."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn import ensemble, metrics
from sklearn.model_selection import train_test_split

from helpers import fingerprint, mixed_table, table
from hornbeam import HistGradientBoostingClassifier as Classifier
from hornbeam import HistGradientBoostingRegressor as Regressor


def smooth(rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 0] / 2 + rng.normal(size=rows) / 5


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "poisson", "l2_regularization": 5.0},
        {"loss": "gamma"},
        {"loss": "absolute_error"},
        {"interaction_cst": [[0, 2]]},
    ],
)
def test_a_regressor_is_scikit_learns_where_bins_and_splits_are_clear(options):
    X, y = smooth()
    X, y = X.round(1), np.exp(y / 3)
    options = options | {"max_iter": 3, "max_leaf_nodes": 5}
    expected = ensemble.HistGradientBoostingRegressor(**options).fit(X, y).predict(X)
    np.testing.assert_allclose(Regressor(**options).fit(X, y).predict(X), expected, rtol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_classifier_is_scikit_learns_where_bins_and_splits_are_clear(classes):
    X, y = table(2000, 4, classes, 0.05)
    X, weights = X.round(1), np.arange(2000) % 3 + 0.5
    options = {"max_iter": 3, "max_leaf_nodes": 4, "class_weight": "balanced"}
    options |= {"early_stopping": True, "validation_fraction": None}
    ours, theirs = (
        cls(**options).fit(X, y, weights)
        for cls in (Classifier, ensemble.HistGradientBoostingClassifier)
    )
    for method in ("predict_proba", "decision_function", "predict"):
        np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-5)
        *_, last = getattr(ours, f"staged_{method}")(X)
        np.testing.assert_array_equal(last, getattr(ours, method)(X))
    np.testing.assert_allclose(ours.train_score_, theirs.train_score_, rtol=1e-6)


@pytest.mark.parametrize("learning_rate", [0.1, 1])
def test_rare_classes_do_not_blow_the_fit_up(real_data, learning_rate):
    X, X_test, y, y_test = train_test_split(*real_data("shuttle"), random_state=0)
    model = Classifier(early_stopping=False, learning_rate=learning_rate).fit(X, y)
    assert model.score(X_test, y_test) >= 0.999


def test_columns_of_thousands_of_categories_do_not_overfit(real_data):
    X, X_test, y, y_test = train_test_split(*real_data("flights"), test_size=0.2, random_state=0)

    def auc(columns):
        model = Classifier(early_stopping=False).fit(X[columns], y)
        return metrics.roc_auc_score(y_test, model.predict_proba(X_test[columns])[:, 1])

    # Searching sets of their categories in every node loses 0.036.
    assert auc(X.columns) >= auc(X.columns.drop(["flight", "tailnum"])) - 0.004 >= 0.77


@pytest.mark.parametrize("identifiers", [20, 80, 200, 1500, 10**6])
def test_random_identifiers_cost_little(identifiers):
    X, y = table(24_000, 4, 2)
    frame = pd.DataFrame(X).add_prefix("x")
    codes = np.random.default_rng(1).integers(0, identifiers, len(y))
    plain, with_codes = (
        Classifier(max_iter=50).fit(given[:4000], y[:4000]).score(given[4000:], y[4000:])
        for given in (frame, frame.assign(code=codes.astype(str)))
    )
    assert with_codes > plain - 0.005


@pytest.mark.parametrize("classes", [2, 3])
def test_many_useful_categories_are_learned(classes):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 1000, 12_000)
    y = np.where(rng.random(12_000) < 0.8, codes % classes, rng.integers(0, classes, 12_000))
    X = pd.DataFrame({"code": codes.astype(str)})
    predicted = Classifier(max_iter=20).fit(X[:10_000], y[:10_000]).predict(X[10_000:])
    assert np.mean(predicted == codes[10_000:] % classes) > 0.97


@pytest.mark.parametrize(
    ("categories", "rows", "target", "most_error"),
    [
        (33, 3000, lambda x, effect: effect * x, 0.35),
        (50, 3000, lambda x, effect: 10 * x + effect, 0.5),
        (400, 8000, lambda x, effect: 10 * x + effect, 0.6),
    ],
)
def test_categories_are_learned_beside_a_stronger_column(categories, rows, target, most_error):
    rng = np.random.default_rng(0)
    x, codes = rng.normal(size=2 * rows), rng.integers(0, categories, 2 * rows)
    X, y = (
        pd.DataFrame({"x": x, "c": codes.astype(str)}),
        target(x, rng.normal(size=categories)[codes]),
    )
    errors = Regressor().fit(X[:rows], y[:rows]).predict(X[rows:]) - y[rows:]
    assert errors.std() < most_error  # without the categories it is 1


@pytest.mark.parametrize(("categories", "rows"), [(100, 3000), (100, 6000), (600, 15_000)])
@pytest.mark.parametrize("partner", ["number", "category"])
def test_categories_that_only_flip_another_columns_effect_are_learned(categories, rows, partner):
    rng = np.random.default_rng(0)
    codes, (x, noise) = rng.integers(0, categories, 2 * rows), rng.normal(size=(2, 2 * rows))
    x = np.sign(x) if partner == "category" else x
    X = pd.DataFrame({"c": codes.astype(str), "noise": noise, "x": x})
    X, y = X.astype({"x": str if partner == "category" else float}), np.where(codes % 2, x, -x)
    one, three = (Regressor(random_state=0, n_jobs=n).fit(X[:rows], y[:rows]) for n in (1, 3))
    assert one.score(X[rows:], y[rows:]) > 0.9  # without the categories it is 0
    np.testing.assert_array_equal(one.predict(X), three.predict(X))


def test_tiny_weights_still_split_beside_a_validation_table():
    X, y = smooth(700)
    model = Regressor().fit(X[:500], y[:500], np.full(500, 1e-9), X_val=X[500:], y_val=y[500:])
    assert model.score(X[500:], y[500:]) > 0.8


@pytest.mark.parametrize("huge", ["targets", "weights"])
def test_a_few_huge_rows_leave_the_others_as_well_fitted(huge):
    X, y = smooth(8000)
    is_flagged = np.arange(8000) % 150 == 0
    X = np.c_[X, is_flagged]
    options = {"max_iter": 250, "early_stopping": False}
    without = Regressor(**options).fit(X[~is_flagged], y[~is_flagged])
    if huge == "targets":
        model = Regressor(**options).fit(X, np.where(is_flagged, 1e6, y))
    else:
        model = Regressor(**options).fit(
            X, np.where(is_flagged, 5, y), np.where(is_flagged, 1e6, 1)
        )
    X_test, y_test = smooth(seed=1)
    X_test = np.c_[X_test, np.zeros(len(y_test))]
    assert model.score(X_test, y_test) > without.score(X_test, y_test) - 0.01


def test_a_flag_that_the_bins_sample_missed_is_still_split():
    X, y = np.zeros((400_000, 1), np.uint8), np.zeros(400_000)
    X[[5, 77]] = y[[5, 77]] = 1
    model = Regressor(max_iter=1, learning_rate=1, min_samples_leaf=1, early_stopping=False)
    np.testing.assert_allclose(model.fit(X, y).predict([[0], [1]]), [0, 1], atol=1e-9)


@pytest.mark.parametrize(
    ("change_X", "scale", "offset", "weight"),
    [
        (lambda X: X + 1.7e9, 1, 0, 1),
        (lambda X: (X * 10).round().astype(np.int64) + 1_700_000_000_000_000_000, 1, 0, 1),
        (lambda X: X * 1e-300, 1, 0, 1),
        (lambda X: X * 1e300, 1, 0, 1),
        (np.asarray, 1, 1e9, 1),
        (np.asarray, 2.0**-40, 0, 1),
        (np.asarray, 2.0**600, 0, 1),
        (np.asarray, 1, 0, 2.0**-300),
        (np.asarray, 1, 0, 2.0**300),
    ],
)
def test_units_and_offsets_change_nothing(change_X, scale, offset, weight):
    X, y = smooth()
    X = X.round(1)
    options = {"max_iter": 15, "max_leaf_nodes": 6, "early_stopping": True, "random_state": 0}
    expected = Regressor(**options).fit(X, y)
    model = Regressor(**options).fit(change_X(X), y * scale + offset, np.full(len(y), weight))
    found = (model.predict(change_X(X)) - offset) / scale
    np.testing.assert_allclose(found, expected.predict(X), atol=1e-4)
    np.testing.assert_allclose(model.feature_importances_, expected.feature_importances_, atol=1e-4)


def test_infinities_are_ordinary_values():
    X, y = np.tile([-np.inf, 0, 1, np.inf, np.nan], 20)[:, np.newaxis], np.tile(np.arange(5), 20)
    model = Regressor(max_iter=1, learning_rate=1).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-9)
    np.testing.assert_allclose(model.predict(X[:4]), y[:4], atol=1e-9)


def test_a_step_gets_two_leaves():
    X = np.arange(200.0)[:, np.newaxis]
    model = Regressor(max_iter=3).fit(X, (X[:, 0] >= 70) * 0.3)
    assert [tree.get_n_leaves() for tree in model.estimators_[:, 0]] == [2, 2, 2]


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "poisson"])
def test_monotonic_constraints_hold_beside_missing_values_and_categories(loss):
    rng = np.random.default_rng(0)
    X, y = smooth(3000)
    frame = pd.DataFrame(X).add_prefix("x").mask(rng.random(X.shape) < 0.1)
    frame["c"] = rng.choice(list("abcde"), len(y))
    model = Regressor(loss, max_iter=30, monotonic_cst={"x0": 1, "x1": -1})
    model.fit(frame, np.exp(y / 3) + (frame.c == "a"))
    grid = np.linspace(-3, 3, 200)
    for name, direction in model.monotonic_cst.items():
        swept = frame.iloc[np.repeat(range(40), 200)].assign(**{name: np.tile(grid, 40)})
        steps = direction * np.diff(model.predict(swept).reshape(40, 200))
        assert steps.min() >= 0 < steps.max()


def test_interaction_constraints_hold_on_every_path():
    X, y = smooth()
    groups = [{0, 1}, {1, 2}, {3}]
    model = Regressor(max_iter=40, max_leaf_nodes=6, interaction_cst=groups[:2]).fit(X, y + X[:, 3])
    paths = [
        set(tree.tree_.feature[path.nonzero()[0]]) - {-2}
        for tree in model.estimators_[:, 0]
        for path in np.unique(tree.decision_path(X).toarray(), axis=0)
    ]
    assert all(any(path <= group for group in groups) for path in paths)
    assert {0, 1} in paths
    assert {3} in paths


@pytest.mark.parametrize("scoring", ["loss", None, "neg_log_loss", lambda m, X, y: m.score(X, y)])
def test_early_stopping_scores_the_validation_rows(scoring):
    X, y = table(1500, 4, 3)
    labels = np.array(["a", "b", "c"])[y]
    model = Classifier(scoring=scoring, n_iter_no_change=3, learning_rate=0.5)
    model.fit(X[:1000], labels[:1000], X_val=X[1000:], y_val=labels[1000:])
    stages = list(model.staged_predict_proba(X[1000:]))
    by_loss = scoring in ("loss", "neg_log_loss")
    expected = [
        -metrics.log_loss(y[1000:], stage) if by_loss else np.mean(stage.argmax(1) == y[1000:])
        for stage in stages
    ]
    np.testing.assert_allclose(model.validation_score_[1:], expected)
    assert len(stages) == model.n_iter_ < 100
    assert max(model.validation_score_[-3:]) <= model.validation_score_[-4] + model.tol


def test_held_out_and_weightless_rows_teach_nothing():
    X, y = smooth()
    weights = np.arange(len(y)) % 4
    first, second = (
        Regressor(max_iter=5).fit(
            np.where(weights[:, None], X, junk), np.where(weights, y, junk), weights
        )
        for junk in (0, 1e12)
    )
    assert fingerprint(first) == fingerprint(second)
    noise = np.random.default_rng(0).normal(size=len(y))
    model = Regressor(early_stopping=True, min_samples_leaf=1, learning_rate=1).fit(X, noise)
    assert model.validation_score_[-1] < model.validation_score_[0]
    assert model.train_score_[-1] > model.train_score_[0] / 2


@pytest.mark.parametrize("cls", [Classifier, Regressor])
def test_a_warm_start_gives_the_model_of_one_fit(cls):
    X, y = table(1500)
    options = {"subsample": 0.8, "max_features": 0.7, "early_stopping": True, "random_state": 0}
    whole = cls(max_iter=8, **options).fit(X, y)
    model = cls(max_iter=3, warm_start=True, **options).fit(X, y).set_params(max_iter=8).fit(X, y)
    assert fingerprint(model) == fingerprint(whole)
    np.testing.assert_array_equal(model.validation_score_, whole.validation_score_)
    np.testing.assert_allclose(model.feature_importances_, whole.feature_importances_)
    with pytest.raises(ValueError, match="max_iter=2 must be larger"):
        model.set_params(max_iter=2).fit(X, y)


def test_callable_losses_give_the_models_of_the_built_in_ones():
    def poisson(y, raw):
        return np.exp(raw) - y, np.exp(raw), np.exp(raw) - y * raw

    def log_loss(y, raw):
        p = expit(raw) if raw.ndim == 1 else softmax(raw, axis=1)
        return p - (y if raw.ndim == 1 else np.eye(3)[y.astype(int)]), p * (1 - p)

    X, y = table(1000)
    options = {"max_iter": 4, "max_leaf_nodes": 4, "random_state": 0}
    custom, built_in = (
        Regressor(loss, early_stopping=True, **options).fit(X, 1000 * y)
        for loss in (poisson, "poisson")
    )
    np.testing.assert_allclose(np.exp(custom.predict(X)), built_in.predict(X))
    np.testing.assert_allclose(custom.validation_score_, built_in.validation_score_)
    for labels in (y, y % 2):
        custom, built_in = (
            Classifier(loss, **options).fit(X, labels) for loss in (log_loss, "log_loss")
        )
        np.testing.assert_allclose(custom.predict_proba(X), built_in.predict_proba(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": lambda y, raw: raw - y}, "must return"),
        ({"loss": lambda y, raw: (raw[1:], 1)}, "shape"),
        ({"loss": lambda y, raw: (raw - y, -1)}, "hessian that is negative"),
        ({"loss": lambda y, raw: (raw * np.nan, 1)}, "gradient that is not finite"),
        ({"loss": lambda y, raw: (raw - y, 1), "early_stopping": True}, "third"),
        ({"loss": lambda y, raw: (np.sign(raw - y), 0)}, "hessians are all 0"),
        ({"loss": lambda y, raw: (raw - y, 0.01), "max_iter": 9}, "diverged"),
        ({"early_stopping": True, "validation_fraction": 5000}, "5000 leaves none"),
        ({"loss": "quantile"}, "quantile"),
        ({"loss": "gamma"}, "strictly positive"),
        ({"loss": "poisson"}, "non-negative"),
        ({"learning_rate": 5}, "diverged"),
        ({"interaction_cst": [[0, 9]]}, "invalid indices"),
        ({"monotonic_cst": [1, 0, 0, 0], "categorical_features": [0]}, "Categorical features"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        Regressor(**options).fit(*smooth(200))


@pytest.mark.parametrize(("cls", "classes"), [(Regressor, 2), (Classifier, 2), (Classifier, 3)])
def test_shap_values_add_up_to_the_raw_prediction(cls, classes):
    X, y = mixed_table()
    model = cls(max_iter=5).fit(X, y + (np.arange(len(y)) % 7 == 0) * (classes - 2))
    raw = getattr(model, "decision_function", model.predict)(X)
    np.testing.assert_allclose(
        model.shap_values(X).sum(axis=1) + model.expected_value_, raw, atol=1e-12
    )


def test_importances_are_shares_of_the_gain():
    X = np.random.default_rng(0).integers(0, 2, (5000, 3))
    model = Regressor(max_iter=20).fit(X, X @ [3.0, 1.0, 0.0])
    np.testing.assert_allclose(model.feature_importances_, [0.9, 0.1, 0], atol=0.005)
