"""The core's actor and learner, against arithmetic done by hand."""

import numpy as np
import pytest

from hornbeam import _core

ONLINE, TARGET = np.random.default_rng(0).normal(size=(2, 3, 4))  # the weights, then the biases
OBSERVATIONS = np.random.default_rng(1).normal(size=(5, 2))
REWARDS = [0.5, -9.0, 1.5, 4.0]
GAMMA, REWARD_FACTOR, TOLERANCE = 0.9, 0.5, 1.0


def linear_network(parameters):
    network = _core.Network32([2, 4], _core.Activation.relu, _core.Output.linear)
    network.set(_core.Slot.values, parameters.ravel())
    return network


def expected_gradient(first, actions, is_terminal, return_steps, max_gradient):
    inputs = np.column_stack([OBSERVATIONS, np.ones(5)])
    is_near_best = (inputs @ ONLINE).max(1, keepdims=True) - inputs @ ONLINE <= TOLERANCE
    last = first + 1
    while last < min(first + return_steps, 4) and is_near_best[last, actions[last]]:
        last += 1
    target = sum(REWARD_FACTOR * REWARDS[t] * GAMMA ** (t - first) for t in range(first, last))
    if not (is_terminal and last == 4):
        target += (
            GAMMA ** (last - first) * (inputs[last] @ TARGET)[(inputs[last] @ ONLINE).argmax()]
        )
    gradient = np.zeros((3, 4))
    error = inputs[first] @ ONLINE[:, actions[first]] - target
    gradient[:, actions[first]] = inputs[first] * np.clip(error, -1, 1)
    return gradient.ravel() * min(1, (max_gradient or np.inf) / np.linalg.norm(gradient))


@pytest.mark.parametrize("is_terminal", [False, True])
@pytest.mark.parametrize(("return_steps", "max_gradient"), [(1, 0), (2, 0), (9, 0), (3, 0.5)])
@pytest.mark.parametrize("explored", [(0, 0, 0, 0), (1, 0, 1, 0), (1, 1, 1, 1)])
def test_a_step_follows_the_double_q_target(is_terminal, return_steps, max_gradient, explored):
    drawn = set()
    for seed in range(25):
        network = linear_network(TARGET)
        actor = _core.Actor(network, 1, 100, 1, 0)
        learner = _core.QLearner(actor, GAMMA, return_steps, 1, max_gradient, seed)
        network.set(_core.Slot.values, ONLINE.ravel())
        actor.begin(0, OBSERVATIONS[0])
        actions = []
        for t, reward in enumerate(REWARDS):
            actions += actor.act(explored[t])
            actor.record(0, OBSERVATIONS[t + 1], reward, is_terminal and t == 3)
        actor.begin(0, [50.0, 50.0])  # which no return may run into
        assert learner.learn(1, 0.01, REWARD_FACTOR, TOLERANCE, 1)
        found = network.get(_core.Slot.means) / 0.1  # Adam's first moment, after one step
        settings = actions, is_terminal, return_steps, max_gradient
        (first,) = [
            t for t in range(4) if np.allclose(found, expected_gradient(t, *settings), atol=1e-5)
        ]
        drawn.add(first)
    assert drawn == {0, 1, 2, 3}


@pytest.mark.parametrize("max_repeat", [1, 30])
def test_epsilon_is_the_fraction_of_random_actions(max_repeat):
    always_last = np.zeros((3, 4))
    always_last[2, 3] = 1
    actor = _core.Actor(linear_network(always_last), 100, 0, max_repeat, 0)
    for index in range(100):
        actor.begin(index, [0.0, 0.0])
    actions = np.array([actor.act(0.4) for _ in range(1000)])
    np.testing.assert_allclose(
        np.bincount(actions.ravel()) / 10**5, [0.1, 0.1, 0.1, 0.7], atol=0.015
    )
    repeated = (actions[1:] == 0)[actions[:-1] == 0].mean()
    assert repeated > 0.7 if max_repeat > 1 else repeated < 0.12


def test_the_buffer_keeps_the_latest_steps():
    actor = _core.Actor(linear_network(ONLINE), 1, 10)
    actor.begin(0, [0, 0])
    for t in range(1, 26):
        actor.record(0, [t, -t], t / 2, False)
    for since, first in ((0, 16), (23, 23), (26, 26)):
        observations, rewards, count = actor.latest(since)
        np.testing.assert_array_equal(observations[:, 0], np.arange(first, 26))
        np.testing.assert_array_equal(rewards, np.arange(first, 26) / 2)
        assert count == 26


def test_the_core_refuses_calls_out_of_order():
    actor = _core.Actor(linear_network(ONLINE), 2)
    assert _core.QLearner(actor, 0.9, 1, 4, 0, 0).learn(3, 0.1, 1, 0, 1)  # with nothing to draw
    for call in (lambda: actor.act(0), lambda: actor.record(0, [0, 0], 0, False)):
        with pytest.raises(ValueError, match="has not begun"):
            call()
    with pytest.raises(ValueError, match="no such environment"):
        actor.begin(2, [0, 0])
