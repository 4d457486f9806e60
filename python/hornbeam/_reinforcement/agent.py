"""Deep Q-learning as an estimator."""

from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags, check_scalar

from hornbeam import _core
from hornbeam._base.docstrings import documenter
from hornbeam._base.estimator import Estimator
from hornbeam._base.numeric import CLASSES, OUTPUTS, threads_to_predict, view
from hornbeam._base.progress import progress_bar
from hornbeam._base.sklearn_private import Interval, StrOptions
from hornbeam._data.input import as_array, read_for_predict
from hornbeam._data.targets import Floats
from hornbeam._networks.constraints import COUNT, HIDDEN, POSITIVE, whole_sizes
from hornbeam._networks.layers import glorot_parameters
from hornbeam._reinforcement.docstrings import PARAMETERS
from hornbeam._reinforcement.environments import Environment, opened
from hornbeam._reinforcement.policy import Policy, new_network
from hornbeam._reinforcement.training import Training

# Where an agent keeps the fields of its policy.
POLICY_STATE = tuple(f"_{name}" for name in Policy._fields)

CORE_COUNT = Interval(Integral, 1, _core.max_rows, closed="both")
PROBABILITY = Interval(Real, 0, 1, closed="both")


def _is_single(observations: Any) -> bool:
    if isinstance(observations, list | tuple):
        return any(map(np.isscalar, observations[:1]))
    return len(getattr(observations, "shape", ())) == 1


@documenter(PARAMETERS)
@dataclass(repr=False, eq=False, kw_only=True)
class DQNAgent(Estimator):
    """Deep Q-learning, for an environment with a vector of observations and discrete actions.

    It uses double Q-learning with a target network, n-step returns and Huber's loss. Observations
    and rewards are scaled, so their units do not matter.

    Attributes
    ----------
    actions_ : ndarray
        The actions, in the order of the columns of `q_values`.
    episode_returns_ : ndarray
        The sum of the rewards in each training episode that ended.
    episode_steps_ : ndarray
        The number of training steps after which each of those ended.
    eval_returns_ : ndarray
        The mean return in each evaluation.
    eval_steps_ : ndarray
        The number of training steps before each evaluation.
    best_eval_return_ : float or None
        The mean return for which the policy was kept.
    t_ : int
        The training steps so far, over all environments and warm starts.
    """

    hidden_layer_sizes: Any = field(default=(128, 128), kw_only=False)
    learning_rate_init: float = 0.001
    learning_rate: str = "cosine"
    batch_size: int = 64
    max_gradient: float | None = 10.0
    gamma: float = 0.99
    return_steps: int = 3
    buffer_size: int = 100_000
    learning_starts: int = 1000
    train_freq: int = 4
    gradient_steps: int = 1
    target_update_interval: int = 250
    exploration_fraction: float = 0.2
    exploration_final_eps: float = 0.05
    max_action_repeat: int = 100
    eval_interval: int | None = 5000
    n_eval_episodes: int = 10
    target_return: float | None = None
    warm_start: bool = False
    random_state: Any = None
    verbose: int = 0
    n_jobs: int | None = None

    if TYPE_CHECKING:  # or the dataclass would take these for parameters
        actions_: NDArray[np.int64] = field(init=False)
        episode_returns_: Floats = field(init=False)
        episode_steps_: NDArray[np.int64] = field(init=False)
        eval_returns_: Floats = field(init=False)
        eval_steps_: NDArray[np.int64] = field(init=False)
        best_eval_return_: float | None = field(init=False)
        t_: int = field(init=False)

    _parameter_constraints = Estimator._parameter_constraints | {
        **HIDDEN,
        **{name: [COUNT] for name in ("train_freq", "target_update_interval", "n_eval_episodes")},
        **{name: [CORE_COUNT] for name in ("batch_size", "return_steps", "buffer_size")},
        **{
            name: [PROBABILITY]
            for name in ("gamma", "exploration_fraction", "exploration_final_eps")
        },
        "gradient_steps": [CORE_COUNT],
        "max_action_repeat": [Interval(Integral, 1, 10**6, closed="both")],
        "learning_rate_init": [POSITIVE],
        "learning_rate": [StrOptions({"constant", "cosine"})],
        "max_gradient": [POSITIVE, None],
        "learning_starts": [Interval(Integral, 0, None, closed="left")],
        "eval_interval": [COUNT, None],
        "target_return": [Interval(Real, None, None, closed="neither"), None],
        "warm_start": ["boolean"],
    }
    _state_names = Estimator._state_names | {
        *(*POLICY_STATE, "actions_", "t_", "episode_returns_", "episode_steps_"),
        *("eval_returns_", "eval_steps_", "best_eval_return_"),
    }
    _model_name = "_network"

    def fit(self, env: Any, n_steps: int = 50_000) -> Self:
        """Learn from `n_steps` steps of an environment, which this resets.

        `env` is an environment or a vector environment with Gymnasium's interface, or a name for
        `gymnasium.make`. The steps of all parts of a vector environment count together.
        """
        check_scalar(n_steps, "n_steps", Integral, min_val=1)
        resume = self.warm_start and self.__sklearn_is_fitted__()
        with self._fitting(resume) as staged, opened(env) as environment:
            if self.target_return is not None and self.eval_interval is None:
                raise ValueError("target_return needs evaluations, but eval_interval is None.")
            seed = self._seed()
            start = staged._resume(environment) if resume else staged._begin(environment, seed)
            training = Training(staged, start, environment, int(n_steps), seed)
            with progress_bar(self.verbose, n_steps, "step") as progress:
                staged._finish(training.run(progress), training)
        return self

    def predict(self, observations: Any) -> Any:
        """Return the best action for each row of observations, or for a single observation."""
        agent = self._copy()  # which a fit in another thread leaves alone
        best = agent._forward(observations, CLASSES)
        return agent.actions_[best]

    def q_values(self, observations: Any) -> Floats:
        """Return the discounted return that each action is expected to give, rows by `actions_`.

        A single observation gives one row, as a vector.
        """
        agent = self._copy()
        values: Floats = agent._forward(observations, OUTPUTS)
        return values * agent._policy().value_unit

    def score(
        self,
        env: Any,
        n_episodes: int = 10,
        *,
        seed: int | None = None,
        max_episode_steps: int = 100_000,
    ) -> float:
        """Return the mean undiscounted return of some episodes, played without exploring.

        The environment is first reset with `seed`, or by default with one from `random_state`.
        An episode that has not ended after `max_episode_steps` raises ValueError.
        """
        check_scalar(n_episodes, "n_episodes", Integral, min_val=1)
        check_scalar(max_episode_steps, "max_episode_steps", Integral, min_val=1)
        agent = self._copy()
        policy = agent._policy()
        with opened(env) as environment:
            agent._require_same_spaces(environment)
            seed = agent._seed() if seed is None else int(seed)
            mean, has_ended = policy.play(environment, n_episodes, max_episode_steps, seed)
        if not has_ended:
            raise ValueError(
                f"An episode had not ended after max_episode_steps={max_episode_steps:,} steps. "
                "Raise that, or end episodes sooner with gymnasium.wrappers.TimeLimit."
            )
        return mean

    def _policy(self) -> Policy:
        self._require_fitted()
        return Policy(*map(vars(self).__getitem__, POLICY_STATE))

    def _sizes(self, environment: Environment) -> list[int]:
        hidden = whole_sizes(self.hidden_layer_sizes, "hidden_layer_sizes")
        return [environment.columns, *hidden, len(environment.actions)]

    def _begin(self, environment: Environment, seed: int) -> Policy:
        network = new_network(self._sizes(environment))
        plain = glorot_parameters(network, np.random.RandomState(seed))
        inputs, outputs = network.shapes[-1]
        plain[-(inputs + 1) * outputs :] = 0  # or random Q-values would drown rare rewards
        network.set(_core.Slot.values, plain)
        self.n_features_in_, self.t_ = environment.columns, 0
        self.actions_ = np.array(environment.actions, np.int64)
        self.episode_returns_ = self.eval_returns_ = np.empty(0)
        self.episode_steps_ = self.eval_steps_ = np.empty(0, np.int64)
        self._input_dtypes = [environment.dtype]
        return Policy.unscaled(network)

    def _resume(self, environment: Environment) -> Policy:
        self._require_same_spaces(environment)
        policy, sizes = self._policy(), self._sizes(environment)
        if sizes != policy.network.sizes:
            raise ValueError(
                f"warm_start needs the same layers: they were {policy.network.sizes}, now {sizes}."
            )
        return policy

    def _finish(self, policy: Policy, training: Training) -> None:
        fitted = self.__dict__
        fitted.update(zip(POLICY_STATE, policy, strict=True))
        for name, records in (("episode", training.episodes), ("eval", training.evaluations)):
            steps, returns = np.reshape(records, (-1, 2)).T
            steps = self.t_ + steps.astype(np.int64)
            fitted[f"{name}_steps_"] = np.append(fitted[f"{name}_steps_"], steps)
            fitted[f"{name}_returns_"] = np.append(fitted[f"{name}_returns_"], returns)
        self.best_eval_return_ = training.best_return if training.evaluations else None
        self.t_ += training.steps

    def _require_same_spaces(self, environment: Environment) -> None:
        actions = range(self.actions_[0], self.actions_[-1] + 1)
        if (environment.columns, environment.actions) != (self.n_features_in_, actions):
            raise ValueError(
                f"The agent was fitted on observations of length {self.n_features_in_} and actions "
                f"in {actions}, but this environment has {environment.columns} and "
                f"{environment.actions}."
            )

    def _forward(self, observations: Any, wanted: _core.Wanted) -> Any:
        policy = self._policy()
        if is_single := _is_single(observations):
            observations = as_array(observations)[np.newaxis]
        table = read_for_predict(self, observations)
        threads = threads_to_predict(table, policy.network.size, self.n_jobs)
        features = view(table, policy.centres, policy.factors)
        found = policy.network.predict(features, wanted, threads, None)
        return found[0] if is_single else found

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = tags.input_tags.sparse = False  # `fit` takes no table
        return tags

    def _check_state(self) -> None:
        if not isinstance(network := vars(self).get("_network"), _core.Network32):
            raise ValueError("Damaged model: it has no network.")
        found: list[Any] = [*self._policy()[1:], self.actions_]
        expected: list[Any] = [*Policy.unscaled(network)[1:], range(network.sizes[-1])]
        are_alike = [*map(np.shape, found)] == [*map(np.shape, expected)]
        if not are_alike or network.sizes[0] != self.n_features_in_:
            raise ValueError("Damaged model: its layers do not match its scaling or its actions.")
