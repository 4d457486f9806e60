"""The losses against their definitions, and their derivatives against finite differences."""

import numpy as np
import pytest
from scipy.special import logsumexp

from hornbeam import _core

ROWS = 37
DEFINITIONS = {
    "squared_error": lambda y, s: (s[0] - y) ** 2 / 2,
    "absolute_error": lambda y, s: abs(s[0] - y),
    "quantile": lambda y, s: np.maximum(0.3 * (y - s[0]), 0.7 * (s[0] - y)),
    "poisson": lambda y, s: np.exp(s[0]) - y * s[0],
    "gamma": lambda y, s: s[0] + y * np.exp(-s[0]),
    "binomial": lambda y, s: np.logaddexp(0, s[0]) - y * s[0],
    "exponential": lambda y, s: np.exp((1 - 2 * y) * s[0]),
    "multinomial": lambda y, s: logsumexp(s, axis=0) - s[y.astype(int), range(ROWS)],
}


def make(name, spread=2):
    rng = np.random.default_rng(0)
    outputs = 4 if name == "multinomial" else 1
    is_label = name in ("binomial", "exponential", "multinomial")
    y = rng.integers(0, max(outputs, 2), ROWS) * 1.0 if is_label else rng.gamma(2, size=ROWS)
    weights, is_held_out = rng.random(ROWS), np.arange(ROWS) % 5 == 0
    objective = _core.Objective(
        _core.Loss[name], 0.3, outputs, y, weights, is_held_out.view(np.uint8), 1
    )
    scores = rng.normal(scale=spread, size=(outputs, ROWS))
    objective.set_scores(scores, 1)
    return objective, y, weights, is_held_out, scores


@pytest.mark.parametrize("name", DEFINITIONS)
@pytest.mark.parametrize("spread", [2, 100])
def test_mean_losses(instruction_set, name, spread):
    objective, y, weights, is_held_out, scores = make(name, spread)
    losses = DEFINITIONS[name](y, scores)
    expected = [
        np.average(losses[rows], weights=weights[rows]) for rows in (~is_held_out, is_held_out)
    ]
    np.testing.assert_allclose(objective.mean_losses(1), expected, rtol=1e-13)


@pytest.mark.parametrize("name", DEFINITIONS)
def test_derivatives_match_finite_differences(instruction_set, name):
    objective, y, weights, _, scores = make(name)
    for output, step in enumerate(1e-4 * np.eye(len(scores))[:, :, np.newaxis]):
        below, at, above = (weights * DEFINITIONS[name](y, scores + k * step) for k in (-1, 0, 1))
        gradients, hessians = objective.derivatives(output)
        np.testing.assert_allclose(gradients, (above - below) / 2e-4, rtol=1e-6, atol=1e-9)
        curvature = (
            weights if name in ("absolute_error", "quantile") else (above - 2 * at + below) / 1e-8
        )
        np.testing.assert_allclose(hessians, curvature, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", DEFINITIONS)
def test_no_other_constant_has_a_lower_loss(name):
    objective, y, weights, is_held_out, _ = make(name)
    base = objective.base_scores[:, np.newaxis]

    def loss_at(scores):
        return DEFINITIONS[name](y, np.repeat(scores, ROWS, axis=1)) @ (weights * ~is_held_out)

    for step in 1e-3 * np.eye(len(base))[:, :, np.newaxis]:
        assert loss_at(base) <= min(loss_at(base + step), loss_at(base - step))
