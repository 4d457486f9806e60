"""Small environments whose right answers are known."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

import hornbeam


class Maze(gymnasium.Env):
    """Five states, seen one-hot, and three actions. Action 0 in state 4 ends the episode.

    With probability `slip` a step leads to state 0 instead. Episodes are cut after `limit` steps.
    """

    NEXT = np.array([[0, 1, 2], [2, 0, 3], [1, 3, 0], [4, 2, 1], [0, 3, 2]])
    REWARDS = np.array([[0, -1, 0.5], [1, 0, -2], [0.5, -1, 0], [0, 1, -1], [6, 0, 2]])

    def __init__(self, slip=0.0, limit=6, start=0):
        self.observation_space, self.action_space = Box(0, 1, (5,)), Discrete(3, start=start)
        self.slip, self.limit, self.calls = slip, limit, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.steps = int(self.np_random.integers(5)), 0
        return self.observe(), {}

    def step(self, action):
        move = self.state, action - self.action_space.start
        assert 0 <= move[1] < 3
        self.state = 0 if self.np_random.random() < self.slip else self.NEXT[move]
        self.steps, self.calls = self.steps + 1, self.calls + 1
        return self.observe(), self.REWARDS[move], move == (4, 0), self.steps == self.limit, {}

    def observe(self):
        return np.eye(5, dtype=np.float32)[self.state]

    def value_iteration(self, gamma):
        q = np.zeros((5, 3))
        for _ in range(500):
            later = (1 - self.slip) * q.max(1)[self.NEXT] + self.slip * q[0].max()
            later[4, 0] = 0
            q = self.REWARDS + gamma * later
        return q


class Threshold(gymnasium.Env):
    """Episodes of one step, which pay `prize` for saying whether the first number is high."""

    action_space = Discrete(2)
    observation_space = Box(-np.inf, np.inf, (3,), np.float64)

    def __init__(self, units=1.0, offsets=0.0, prize=1.0):
        self.units, self.offsets, self.prize = units, offsets, prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.append(self.np_random.normal(size=2), 3)
        return self.state * self.units + self.offsets, {}

    def step(self, action):
        reward = self.prize * (action == (self.state[0] > 0))
        return self.reset()[0], reward, True, False, {}


def small_agent(**parameters):
    quick = {"hidden_layer_sizes": (16,), "learning_rate_init": 0.01, "learning_starts": 50}
    quick |= {"gamma": 0.8, "batch_size": 32, "target_update_interval": 40, "eval_interval": None}
    return hornbeam.DQNAgent(**quick | {"random_state": 0} | parameters)
