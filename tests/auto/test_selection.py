"""Calibration and the choice of weights, against general optimisers."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import minimize, minimize_scalar
from scipy.special import softmax

from hornbeam._auto.calibration import MAX_POWER, PRIOR_ROWS, calibrate, fit_power
from hornbeam._auto.folds import Validation
from hornbeam._auto.objective import Regression
from hornbeam._auto.selection import Selection


@pytest.mark.parametrize("true_power", [-1, 0, 0.3, 1, 2.5, 20])
@pytest.mark.parametrize("classes", [2, 7])
def test_the_power_has_the_least_log_loss(true_power, classes):
    rng = np.random.default_rng(classes)
    prior, fractions = rng.dirichlet(np.ones(classes)), rng.dirichlet(np.ones(500))
    log_ratios = rng.normal(scale=2, size=(classes, 500))

    def probabilities(power):
        return softmax(power * log_ratios + np.log(prior)[:, np.newaxis], axis=0)

    labels = np.array([rng.choice(classes, p=column) for column in probabilities(true_power).T])

    def loss(power):
        penalty = PRIOR_ROWS * (fractions @ fractions) * (power - 1) ** 2 / 2
        return penalty - np.log(probabilities(power)[labels, np.arange(500)]) @ fractions

    best = minimize_scalar(loss, bounds=(0, MAX_POWER), method="bounded").x
    power = fit_power(log_ratios, labels, fractions, prior)
    assert power == pytest.approx(best, abs=0.02)
    np.testing.assert_allclose(calibrate(log_ratios, power, prior), probabilities(power))


def test_greedy_weights_are_near_the_best_mixture():
    rng = np.random.default_rng(0)
    y = rng.normal(size=20_000)
    members = y + rng.normal(size=(4, len(y))) * np.array([[0.3], [0.4], [0.5], [5]])
    validation = Validation(np.arange(len(y)), y, np.full(len(y), 1 / len(y)))
    scoring = SimpleNamespace(is_loss=True)
    with_baseline = np.vstack([members, np.zeros(len(y))])
    predictions = [*with_baseline[:, np.newaxis]]
    blend = Selection(Regression(-99, 99), predictions, validation, scoring).blend()
    best = minimize(
        lambda weights: np.square(weights @ with_baseline - y).mean(),
        np.full(5, 0.2),
        bounds=[(0, 1)] * 5,
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
    )
    np.testing.assert_allclose(blend.weights, best.x, atol=0.03)
    assert blend.weights[3] == 0
