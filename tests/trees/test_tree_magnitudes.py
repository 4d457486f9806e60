"""Multiplying the targets or the weights by a huge or tiny factor changes nothing else."""

import numpy as np
import pytest

import hornbeam as hb
from helpers import small

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

RNG = np.random.default_rng(0)
X = RNG.random((120, 3))
Y = np.exp(2 * X[:, 0] + RNG.random(120)) + 3 * (X[:, 1] > 0.5)
WEIGHTS = RNG.uniform(0.5, 2, 120)
HUGE, TINY = 2.0**700, 2.0**-700
FACTORS = pytest.mark.parametrize(
    ("unit", "weight_unit"), [(HUGE, HUGE), (TINY, TINY), (HUGE, TINY), (TINY, HUGE)]
)


@FACTORS
@pytest.mark.parametrize(
    "options",
    [{}, {"criterion": "absolute_error"}, {"criterion": "poisson"}, {"monotonic_cst": [1, 0, 0]}],
)
def test_best_first_growth_explanations_and_pruning(options, unit, weight_unit):
    plain, scaled = (
        small(hb.DecisionTreeRegressor, max_leaf_nodes=9, **options).fit(X, Y * a, WEIGHTS * b)
        for a, b in ((1, 1), (unit, weight_unit))
    )
    np.testing.assert_allclose(scaled.predict(X) / unit, plain.predict(X))
    if "monotonic_cst" not in options:  # which stores variances, and those are out of range
        np.testing.assert_allclose(scaled.feature_importances_, plain.feature_importances_)
    assert scaled.expected_value_ / unit == pytest.approx(plain.expected_value_)
    np.testing.assert_allclose(scaled.shap_values(X) / unit, plain.shap_values(X), atol=1e-12)
    other = np.where(X[:, 0] > 0.5, Y, Y[X[:, 0] <= 0.5].mean())
    plain.prune(X, other, WEIGHTS)
    assert 1 < plain.get_n_leaves() < 9
    assert (
        scaled.prune(X, other * unit, WEIGHTS * weight_unit).get_n_leaves() == plain.get_n_leaves()
    )


@FACTORS
@pytest.mark.parametrize("criterion", ["poisson", "absolute_error"])
def test_cross_validated_pruning(criterion, unit, weight_unit):
    tree = small(hb.DecisionTreeRegressor, criterion=criterion, ccp_alpha="cv")
    expected = tree.fit(X, Y, WEIGHTS).predict(X)
    np.testing.assert_allclose(
        tree.fit(X, Y * unit, WEIGHTS * weight_unit).predict(X) / unit, expected
    )


@pytest.mark.parametrize("unit", [HUGE, TINY])
def test_no_alpha_can_be_chosen_for_squares_that_are_out_of_range(unit):
    with pytest.raises(ValueError, match="targets are too"):
        hb.DecisionTreeRegressor(ccp_alpha="cv").fit(X, Y * unit)


@FACTORS
@pytest.mark.parametrize("cls", [hb.RandomForestRegressor, hb.BaggingRegressor])
def test_out_of_bag_scores(cls, unit, weight_unit):
    model = small(cls, n_estimators=20, oob_score=True)
    expected = model.fit(X, Y, WEIGHTS).oob_score_
    assert model.fit(X, Y * unit, WEIGHTS * weight_unit).oob_score_ == pytest.approx(expected)


@pytest.mark.parametrize("unit", [HUGE, TINY])
def test_boosting_with_early_stopping(unit):
    model = small(hb.AdaBoostRegressor, early_stopping=True)
    expected = model.fit(X, Y, WEIGHTS).validation_scores_
    found = model.fit(X, Y * unit, WEIGHTS * HUGE).validation_scores_
    np.testing.assert_allclose(found, expected)
