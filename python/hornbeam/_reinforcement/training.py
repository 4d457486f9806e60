"""One call's training: when to explore, learn, rescale and evaluate. The core does each of them."""

import math
import sys
from typing import TYPE_CHECKING

import numpy as np

from hornbeam import _core
from hornbeam._base.progress import Progress
from hornbeam._base.threads import thread_count
from hornbeam._data.scaling import MIN_DEVIATION
from hornbeam._reinforcement.environments import Environment
from hornbeam._reinforcement.policy import Policy

if TYPE_CHECKING:
    from hornbeam._reinforcement.agent import DQNAgent

# The units are measured each time that the steps have doubled, and at least this often.
MAX_RESCALE_INTERVAL = 1000
# They are fixed after this part of a fit, as a falling learning rate could no longer follow them.
RESCALED_FRACTION = 0.7

# An n-step return goes on past an action whose value is this close to the best, in the network's
# unit. Early differences are mostly noise. It falls to 0 over a fit, so that no bias remains.
FIRST_TOLERANCE = 0.1

# An evaluation cuts an episode at this length, or at twice the longest that training has seen end.
MIN_EVALUATION_LIMIT = 5000


class Training:
    """Trains a copy of a policy, and records its returns. Steps count from this call's start."""

    def __init__(
        self, agent: "DQNAgent", start: Policy, environment: Environment, n_steps: int, seed: int
    ) -> None:
        agent = agent._copy()
        for name, value in agent.get_params().items():
            if isinstance(value, np.generic):  # whose small types would overflow in the schedules
                setattr(agent, name, value.item())
        self.agent, self.environment, self.n_steps = agent, environment, n_steps
        self.policy, self.best, self.best_return = start.copy(), start, -math.inf
        self.is_warm = agent.t_ > 0
        self.warm_up = min(agent.learning_starts, n_steps // 2)
        self.threads = thread_count(agent.n_jobs)

        seeds = np.random.default_rng([seed, agent.t_]).integers(2**31, size=3).tolist()
        # A step adds one observation to the buffer, and another if it ends an episode.
        capacity = min(agent.buffer_size, 2 * (n_steps + environment.count))
        self.actor = _core.Actor(
            self.policy.network, environment.count, capacity, agent.max_action_repeat, seeds[0]
        )
        self.actor.rescale(start.centres, start.factors)
        settings = agent.gamma, agent.return_steps, agent.batch_size, agent.max_gradient or 0
        self.learner = _core.QLearner(self.actor, *settings, seeds[1])
        environment.reset(self.actor, seeds[2])

        self.steps = self.longest_episode = 0
        self.measured = 0  # the observations that the units take into account
        self.next_round = self.warm_up + 1 + -(self.warm_up + 1) % agent.train_freq
        self.next_target = self.next_rescale = self.next_evaluation = 0
        self.unfinished: set[int] = set()  # environments with no whole episode since an evaluation
        self.episodes: list[tuple[int, float]] = []  # each one's last step, and its return
        self.evaluations: list[tuple[int, float]] = []

    def run(self, progress: Progress) -> Policy:
        """Return the best policy that was evaluated, or if none was, the last."""
        environment, evaluates = self.environment, self.agent.eval_interval is not None
        is_solved = evaluates and self.is_warm and self._evaluate()
        self._await_evaluation()
        epsilon = self._epsilon()
        while self.steps < self.n_steps and not is_solved:
            self.steps += environment.step(epsilon)
            if self.steps >= self.next_round:
                self._learn()
                epsilon = self._epsilon()
                if progress:
                    progress(min(self.steps, self.n_steps))
            if environment.finished:
                self._record_episodes()
                is_due = self.next_evaluation <= self.steps < self.n_steps and not self.unfinished
                is_solved = evaluates and is_due and self._evaluate()
        if not evaluates:
            return self.policy.copy()
        if not is_solved:
            self._evaluate()
        return self.best

    def _epsilon(self) -> float:
        agent = self.agent
        if self.is_warm:
            return agent.exploration_final_eps
        if self.steps <= self.warm_up:
            return 1.0
        span = agent.exploration_fraction * self.n_steps
        return 1 - (1 - agent.exploration_final_eps) * self.steps / max(span, self.steps)

    def _learn(self) -> None:
        agent, steps = self.agent, self.steps
        if steps >= self.next_rescale:
            observations, rewards, self.measured = self.actor.latest(self.measured)
            self.policy = self.policy.rescaled(observations, rewards)
            self.actor.rescale(self.policy.centres, self.policy.factors)
            self.next_rescale = steps + min(steps, MAX_RESCALE_INTERVAL)
            if self.next_rescale > RESCALED_FRACTION * self.n_steps and self.policy.value_unit > 0:
                self.next_rescale = sys.maxsize
        if steps >= self.next_target:
            self.learner.update_target()
            self.next_target = steps + 1 + -(steps + 1) % agent.target_update_interval
        # Several environments may pass several rounds in one step.
        rounds = 1 + (steps - self.next_round) // agent.train_freq
        decay = (1 + math.cos(math.pi * self.next_round / (self.n_steps + 1))) / 2
        self.next_round += rounds * agent.train_freq
        rate = agent.learning_rate_init * (decay if agent.learning_rate == "cosine" else 1)
        unit = self.policy.value_unit
        settings = rate, 1 / unit if unit > MIN_DEVIATION else 0.0, FIRST_TOLERANCE * decay
        if not self.learner.learn(rounds * agent.gradient_steps, *settings, self.threads):
            raise ValueError(
                "Training diverged: the Q-values became non-finite. Lower learning_rate_init."
            )

    def _record_episodes(self) -> None:
        for index, total, length in self.environment.finished:
            self.episodes.append((self.steps, total))
            self.longest_episode = max(self.longest_episode, length)
            self.unfinished.discard(index)
        self.environment.finished.clear()

    def _await_evaluation(self) -> None:
        """An evaluation resets every environment, so it waits until each has ended an episode."""
        self.unfinished = set(range(self.environment.count))
        interval = self.agent.eval_interval or 1
        self.next_evaluation = max((self.steps // interval + 1) * interval, self.next_round)

    def _evaluate(self) -> bool:
        """Return whether the policy has reached the target. Of equal ones, the later is kept."""
        limit = max(MIN_EVALUATION_LIMIT, 2 * self.longest_episode)
        mean, _ = self.policy.play(self.environment, self.agent.n_eval_episodes, limit)
        self.evaluations.append((self.steps, mean))
        if mean >= self.best_return:
            self.best, self.best_return = self.policy.copy(), mean
        self.environment.reset(self.actor)
        self._await_evaluation()
        return self.agent.target_return is not None and mean >= self.agent.target_return
