"""Tools written for scikit-learn's gradient boosting read ours rightly, or refuse it."""

import numpy as np
import pandas as pd
import pytest
import shap
import treelite
from sklearn import ensemble
from sklearn.inspection import partial_dependence

import hornbeam as hb

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 4)).round(1)
TARGET = np.exp(X[:, 0] / 2 + np.sin(2 * X[:, 1])) + RANDOM.random(300)
HOLED = np.where(RANDOM.random(X.shape) < 0.1, np.nan, X)

CASES = [
    (hb.GradientBoostingRegressor, 0, {}),
    (hb.GradientBoostingRegressor, 0, {"loss": "huber", "subsample": 0.5}),
    (hb.GradientBoostingClassifier, 2, {}),
    (hb.GradientBoostingClassifier, 3, {}),
    (hb.HistGradientBoostingRegressor, 0, {}),
    (hb.HistGradientBoostingRegressor, 0, {"loss": "poisson"}),
    (hb.HistGradientBoostingClassifier, 2, {}),
    (hb.HistGradientBoostingClassifier, 3, {}),
]


def fitted(cls, classes, options, rows=X):
    y = np.digitize(TARGET, [1.3, 2.5][: classes - 1]) if classes else TARGET
    rounds = "max_iter" if "Hist" in cls.__name__ else "n_estimators"
    return cls(**{rounds: 6, "random_state": 0} | options).fit(rows, y)


@pytest.mark.parametrize("case", CASES[:3] + CASES[4:])  # shap takes no exact booster of 3 classes
def test_shaps_explainer_agrees_with_ours(case):
    model = fitted(*case, HOLED)
    explainer = shap.TreeExplainer(model)
    np.testing.assert_allclose(explainer.shap_values(HOLED), model.shap_values(HOLED), atol=1e-10)
    np.testing.assert_allclose(np.ravel(explainer.expected_value), np.ravel(model.expected_value_))


@pytest.mark.parametrize("case", CASES)
def test_treelite_predicts_the_same(case):
    rows = HOLED if "Hist" in case[0].__name__ else X
    model = fitted(*case, rows)
    found = treelite.gtil.predict(treelite.sklearn.import_model(model), rows)[:, 0]
    expected = model.predict_proba(rows) if case[1] else model.predict(rows)[:, np.newaxis]
    np.testing.assert_allclose(found, expected[:, -found.shape[1] :], rtol=1e-6)


@pytest.mark.parametrize("tool", [shap.TreeExplainer, treelite.sklearn.import_model])
def test_what_a_tool_would_misread_is_refused(tool):
    rates = fitted(hb.GradientBoostingRegressor, 0, {"warm_start": True})
    refused = {
        "learning_rate": rates.set_params(n_estimators=8, learning_rate=0.5).fit(X, TARGET),
        "exponential": fitted(hb.GradientBoostingClassifier, 2, {"loss": "exponential"}),
        "init": fitted(hb.GradientBoostingRegressor, 0, {"init": hb.Ridge()}),
        "column 1": fitted(hb.HistGradientBoostingRegressor, 0, {"categorical_features": [1]}),
        "column 2": fitted(hb.GradientBoostingRegressor, 0, {"categorical_features": [2]}),
    }
    if tool is not shap.TreeExplainer:
        early = {"n_estimators": 99, "n_iter_no_change": 1, "tol": 9}
        refused["fewer rounds"] = fitted(hb.GradientBoostingRegressor, 0, early)
        refused["missing values"] = fitted(hb.GradientBoostingRegressor, 0, {}, HOLED)
    for message, model in refused.items():
        with pytest.raises(ValueError, match=message):
            tool(model)


@pytest.mark.parametrize("case", [CASES[0], CASES[3], CASES[4], CASES[7]])
def test_partial_dependence_is_scikit_learns(case):
    cls, classes, _ = case
    ours, theirs = (
        partial_dependence(fitted(c, classes, {"max_depth": 2}), X, [0, 1], grid_resolution=4)
        for c in (cls, getattr(ensemble, cls.__name__))
    )
    np.testing.assert_allclose(ours["average"], theirs["average"], atol=1e-2)


def test_partial_dependence_of_an_additive_model_lacks_only_its_base():
    frame = pd.DataFrame({"colour": np.where(X[:, 1] > 0, "red", "blue"), "size": X[:, 0]})
    model = hb.HistGradientBoostingRegressor(max_iter=6, interaction_cst="no_interactions")
    model.fit(frame, TARGET)
    found, brute = (
        partial_dependence(model, frame, ["size"], method=method, grid_resolution=4)["average"]
        for method in ("auto", "brute")
    )
    np.testing.assert_allclose(found + TARGET.mean(), brute)
