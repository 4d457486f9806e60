"""SHAP values of boosted and bagged trees add up to what they explain."""

import numpy as np
import pytest

import hornbeam as hb
from helpers import mixed_table, small, table

DEEP = hb.DecisionTreeClassifier(max_depth=3)


def explained(model, X):
    return model.shap_values(X).sum(axis=1) + model.expected_value_


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("model", "method"),
    [
        (small(hb.AdaBoostClassifier), "decision_function"),
        (small(hb.AdaBoostClassifier, estimator=DEEP, algorithm="real"), "decision_function"),
        (small(hb.AdaBoostClassifier, estimator=DEEP, algorithm="m1"), "decision_function"),
        (small(hb.BaggingClassifier, max_features=0.5, bootstrap_features=True), "predict_proba"),
        (small(hb.BaggingClassifier, estimator=hb.C45Classifier()), "predict_proba"),
        (small(hb.BaggingRegressor), "predict"),
        (small(hb.MajorityBoostClassifier), "predict_proba"),
    ],
)
def test_values_add_up(model, method, classes):
    X, y = table(classes=classes, missing=0.1)
    model.fit(X, y)
    np.testing.assert_allclose(explained(model, X), getattr(model, method)(X), atol=1e-10)


@pytest.mark.filterwarnings("ignore:X has feature names")
def test_adaboost_regressors_add_up_to_the_weighted_mean_of_their_members():
    X, y = mixed_table()
    model = small(hb.AdaBoostRegressor).fit(X, y)
    weights = model.estimator_weights_[: len(model)]
    by_member = [member.shap_values(X) for member in model]
    np.testing.assert_allclose(model.shap_values(X), np.average(by_member, 0, weights), atol=1e-12)
    mean = np.average([member.predict(X) for member in model], 0, weights)
    np.testing.assert_allclose(explained(model, X), mean, atol=1e-12)


@pytest.mark.parametrize("algorithm", ["samme", "real"])
def test_votes_of_blended_leaves_are_refused(algorithm):
    X, y = table()
    model = small(
        hb.AdaBoostClassifier, estimator=hb.C45Classifier(max_depth=3), algorithm=algorithm
    )
    model.fit(X, y)
    np.testing.assert_allclose(explained(model, X), model.decision_function(X), atol=1e-10)
    with pytest.raises(ValueError, match="blends"):
        model.shap_values(table(missing=0.3)[0])


def test_other_members_have_none():
    model = small(hb.BaggingClassifier, estimator=hb.Perceptron()).fit(*table())
    assert not hasattr(model, "shap_values")
    assert not hasattr(model, "expected_value_")
