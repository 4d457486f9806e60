"""Out-of-bag estimates match what new rows give, or are refused."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import balanced_accuracy_score

import hornbeam as hb
from helpers import BAGGERS, EXTRA_TREES, FORESTS, fingerprint, small

pytestmark = pytest.mark.filterwarnings("error:Some inputs do not have OOB")


def rare_class(signal, seed=0, rows=1500):
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < 0.04
    return rng.normal(size=(rows, 3)) + np.outer(y, [signal, 0, 0]), y


def bootstrapped(cls, **options):
    return small(cls, **{"bootstrap": True, "oob_score": True, "n_estimators": 30} | options)


@pytest.mark.parametrize("signal", [0, 3])
@pytest.mark.parametrize("cls", [hb.RandomForestClassifier, hb.ExtraTreesClassifier])
def test_a_rare_class_that_every_tree_drew_is_scored_as_new_rows_are(cls, signal):
    forest = bootstrapped(
        cls, class_weight="balanced", oob_score=balanced_accuracy_score, min_samples_leaf=5
    ).fit(*rare_class(signal))
    X, y = rare_class(signal, seed=1, rows=10_000)
    assert forest.oob_score_ == pytest.approx(
        balanced_accuracy_score(y, forest.predict(X)), abs=0.05
    )
    np.testing.assert_allclose(forest.oob_decision_function_.sum(axis=1), 1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_features": 2},
        {"bootstrap": False, "max_samples": 700},
        {"estimator": hb.LogisticRegression(), "max_features": 2, "n_estimators": 10},
    ],
)
def test_bagging_predicts_heavy_rows_without_having_seen_them(options):
    for signal, low, high in ((0, 0.42, 0.58), (5, 0.9, 1)):
        X, y = rare_class(signal)
        X[:, 1] += signal * y
        model = bootstrapped(hb.BaggingClassifier, **options).fit(X, y, np.where(y, 24, 1))
        predicted = model.oob_decision_function_.argmax(axis=1)
        assert model.oob_score_ == np.mean(predicted == y)
        assert low <= balanced_accuracy_score(y, predicted) <= high


@pytest.mark.parametrize(
    "cls", [hb.RandomForestRegressor, hb.ExtraTreesRegressor, hb.BaggingRegressor]
)
def test_heavy_rows_that_cannot_be_predicted_lower_the_score(cls):
    X, is_heavy = rare_class(0)
    y = np.where(is_heavy, 30 * np.random.default_rng(1).normal(size=len(X)), 0.01 * X[:, 0])
    weights = np.where(is_heavy, 30, np.arange(len(y)) % 3)
    model = bootstrapped(cls).fit(X, y, weights)
    errors = (y - model.oob_prediction_)[weights > 0]
    assert model.oob_score_ == pytest.approx(1 - np.mean(errors**2) / y[weights > 0].var())
    assert model.oob_score_ < 0
    assert np.count_nonzero(model.oob_prediction_[is_heavy]) == is_heavy.sum()
    unscored = bootstrapped(cls, oob_score=False).fit(X, y, weights)
    assert fingerprint(model) == fingerprint(unscored)


def test_the_error_curve_and_importances_count_heavy_rows():
    X, y = rare_class(0)
    forest = bootstrapped(hb.RandomForestClassifier, class_weight="balanced").fit(X, y)
    curve = forest.oob_error_curve(X, y)
    assert curve[-1] == pytest.approx(1 - forest.oob_score_)
    assert curve.min() > 0.9 * y.mean()
    X, y = rare_class(5)
    found = forest.fit(X, y).oob_permutation_importance(X, y)
    assert found.importances.shape == (3, 30)
    # With the column shuffled, the rare class is missed, and that is half of the weight.
    assert found.importances_mean == pytest.approx([0.47, 0, 0], abs=0.06)


def test_importances_make_up_for_rows_that_are_seldom_out_of_the_bag():
    X = np.random.default_rng(0).random((2000, 2))
    y = X[:, 0] < 0.2
    forest = bootstrapped(hb.RandomForestClassifier, class_weight="balanced").fit(X, y)
    # A shuffled value is wrong for one class as often as it is right for the other.
    assert forest.oob_permutation_importance(X, y).importances_mean[0] == pytest.approx(
        0.5, abs=0.03
    )


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize("cls", [*FORESTS, *EXTRA_TREES, *BAGGERS])
def test_a_warm_start_on_other_rows_has_no_score(cls, form):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 3)), np.arange(200) // 100
    order, within_classes = rng.permutation(200), np.lexsort((rng.random(200), y))
    fitted = pickle.dumps(bootstrapped(cls, warm_start=True).fit(form(X), y))
    for rows in (order, within_classes):
        model = pickle.loads(fitted).set_params(n_estimators=31)
        with pytest.raises(ValueError, match="in the same order"):
            model.fit(form(X[rows]), y[rows])
        model.set_params(oob_score=False).fit(form(X[rows]), y[rows])
        for again in (rows, np.arange(200)):
            with pytest.raises(ValueError, match="in the same order"):
                model.set_params(oob_score=True, n_estimators=32).fit(form(X[again]), y[again])
    model = pickle.loads(fitted).set_params(n_estimators=40).fit(form(X), y)
    assert model.oob_score_ == bootstrapped(cls, n_estimators=40).fit(form(X), y).oob_score_
