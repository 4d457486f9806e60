"""Stepping an environment that has Gymnasium's interface, and telling an actor what happens."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from hornbeam import _core

MAX_REWARD = 1e290  # so that their sums stay finite


class Episode(NamedTuple):
    environment: int
    total: float  # its return, undiscounted
    length: int


class Environment:
    """One environment, which is reset whenever an episode ends."""

    def __init__(self, env: Any, observation_space: Any, action_space: Any, count: int = 1) -> None:
        self.env, self.count = env, count
        self.columns = _count_columns(observation_space)
        is_single = getattr(observation_space, "dtype", None) == np.float32
        self.dtype = "float32" if is_single else "float64"  # what an exported agent takes
        self.actions = _list_actions(action_space)
        self.finished: list[Episode] = []  # for the caller to empty

    def reset(self, actor: _core.Actor, seed: int | None = None) -> None:
        """Drop the episodes that are under way, and let this actor play new ones."""
        self.actor, self.totals, self.lengths = actor, [0.0] * self.count, [0] * self.count
        self._begin(seed=seed)

    def step(self, epsilon: float) -> int:
        """Take an action in each environment, and return the number of new transitions."""
        observation, reward, terminated, truncated, _ = self._step(
            self.actions[self.actor.act(epsilon)[0]]
        )
        if self._record(0, observation, reward, terminated, truncated):
            self._begin()
        return 1

    def _begin(self, **arguments: Any) -> None:
        self.actor.begin(0, self._reset(**arguments))

    def _reset(self, **arguments: Any) -> Any:
        result = self.env.reset(**arguments)
        if not isinstance(result, tuple) or len(result) != 2:
            raise ValueError("The environment's reset must return (observation, info).")
        return result[0]

    def _step(self, action: Any) -> tuple[Any, ...]:
        result = self.env.step(action)
        if not isinstance(result, tuple) or len(result) != 5:
            raise ValueError(
                "The environment's step must return (observation, reward, terminated, truncated, "
                "info)."
            )
        return result

    def _record(
        self, index: int, observation: Any, reward: Any, terminated: Any, truncated: Any
    ) -> bool:
        """Return whether the episode has ended."""
        try:
            number = float(reward)
        except (TypeError, ValueError):
            number = math.nan
        if not -MAX_REWARD <= number <= MAX_REWARD:
            raise ValueError(
                f"The environment gave a reward of {reward}. A reward must be one finite number, "
                f"at most {MAX_REWARD} in size."
            )
        self.actor.record(index, observation, number, bool(terminated))
        self.totals[index] += number
        self.lengths[index] += 1
        if not (terminated or truncated):
            return False
        self.finished.append(Episode(index, self.totals[index], self.lengths[index]))
        self.totals[index], self.lengths[index] = 0.0, 0
        return True


class VectorEnvironment(Environment):
    """Several environments that step together, in any of Gymnasium's three autoreset modes."""

    is_resetting: list[bool]  # whether each one's next step only starts a new episode

    def __init__(self, env: Any) -> None:
        super().__init__(env, env.single_observation_space, env.single_action_space, env.num_envs)
        # The attribute comes first, as environments of one class may share their metadata.
        mode = getattr(getattr(env, "unwrapped", env), "autoreset_mode", None)
        mode = mode or getattr(env, "metadata", {}).get("autoreset_mode", "NextStep")
        self.mode = getattr(mode, "value", mode)

    def step(self, epsilon: float) -> int:
        *results, info = self._step(np.add(self.actor.act(epsilon), self.actions.start))
        names = "observations", "rewards", "terminations", "truncations"
        transitions = self.count - sum(self.is_resetting)
        ended = [False] * self.count
        for index, (observation, reward, terminated, truncated) in enumerate(
            zip(*map(self._one_each, results, names), strict=True)
        ):
            if self.is_resetting[index]:  # this step ignored its action
                self.actor.begin(index, observation)
            elif self.mode == "SameStep" and (terminated or truncated):
                self._record(index, info["final_obs"][index], reward, terminated, truncated)
                self.actor.begin(index, observation)
            else:
                ended[index] = self._record(index, observation, reward, terminated, truncated)
        if self.mode == "NextStep":
            self.is_resetting = ended
        elif any(ended):
            observations = self._reset(options={"reset_mask": np.array(ended)})
            for place in np.flatnonzero(ended).tolist():
                self.actor.begin(place, observations[place])
        return transitions

    def _begin(self, **arguments: Any) -> None:
        self.is_resetting = [False] * self.count
        observations = self._one_each(self._reset(**arguments), "observations")
        for index, observation in enumerate(observations):
            self.actor.begin(index, observation)

    def _one_each(self, values: Any, name: str) -> Any:
        if np.shape(values)[:1] != (self.count,):
            raise ValueError(
                f"The {self.count} environments gave {name} of shape {np.shape(values)}."
            )
        return values


@contextmanager
def opened(env: Any) -> Iterator[Environment]:
    """An environment that is given by name is made here, and so is closed here."""
    if isinstance(env, str):
        if not find_spec("gymnasium"):
            raise ImportError(f'Making {env!r} needs Gymnasium: pip install "hornbeam[rl]"')
        import gymnasium

        with closing(gymnasium.make(env)) as made:
            yield Environment(made, made.observation_space, made.action_space)
    elif hasattr(env, "single_action_space"):
        yield VectorEnvironment(env)
    elif all(hasattr(env, name) for name in ("reset", "step", "observation_space", "action_space")):
        yield Environment(env, env.observation_space, env.action_space)
    else:
        raise TypeError(
            "Expected an environment with Gymnasium's reset, step, observation_space and "
            f"action_space, or the name of one, but got {type(env).__name__}."
        )


def _count_columns(space: Any) -> int:
    shape: Any = getattr(space, "shape", None) or ()
    if len(shape) != 1 or not 0 < shape[0] <= _core.max_columns:
        raise ValueError(
            f"DQNAgent needs each observation to be a vector of numbers, but their space is "
            f"{space}. gymnasium.wrappers.FlattenObservation converts most other spaces."
        )
    return int(shape[0])


def _list_actions(space: Any) -> range:
    count = getattr(space, "n", None)
    if not isinstance(count, Integral) or getattr(space, "shape", None) or int(count) < 2:
        raise ValueError(
            f"DQNAgent needs a Discrete space of two or more actions, but the space is {space}."
        )
    start = int(getattr(space, "start", 0))
    return range(start, start + int(count))
