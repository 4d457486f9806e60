"""What the agent learns, and what it promises as an estimator."""

import pickle
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import hornbeam as hb
from environments import Maze, Threshold, small_agent
from onnx_helpers import run_graph

STATES = np.eye(5, dtype=np.float32)
PRECISE = {"hidden_layer_sizes": (64,), "learning_rate_init": 0.003}


@cache
def fitted():
    return small_agent(eval_interval=500).fit(Maze(start=-1), 2000)


class Faulty(gymnasium.Wrapper):
    """Passes the result of its 100th step through `spoil`."""

    def __init__(self, spoil):
        super().__init__(Maze(start=-1))
        self.spoil = spoil

    def step(self, action):
        result = self.env.step(action)
        return self.spoil(result) if self.env.calls == 100 else result


@pytest.mark.parametrize(("slip", "tolerance"), [(0, 0.04), (0.2, 0.2)])
@pytest.mark.parametrize("return_steps", [1, 3])
def test_q_values_match_value_iteration(slip, tolerance, return_steps):
    maze = Maze(slip)
    agent = small_agent(return_steps=return_steps, exploration_final_eps=0.5, max_action_repeat=1)
    agent.set_params(**PRECISE).fit(maze, 10_000)
    np.testing.assert_allclose(agent.q_values(STATES), maze.value_iteration(0.8), atol=tolerance)


def test_it_bootstraps_through_truncation_alone():
    maze = Maze(limit=1)  # so that every step is truncated, and one is terminal too
    agent = small_agent(exploration_final_eps=1, **PRECISE).fit(maze, 4000)
    np.testing.assert_allclose(agent.q_values(STATES), maze.value_iteration(0.8), atol=0.02)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_environment_gives_the_same_values_in_any_mode(mode):
    env = SyncVectorEnv([lambda: Maze(limit=3, start=2)] * 5, autoreset_mode=mode)
    agent = small_agent(exploration_final_eps=1, **PRECISE).fit(env, 4000)
    np.testing.assert_allclose(agent.q_values(STATES), Maze().value_iteration(0.8), atol=0.02)
    assert 4000 <= agent.t_ == sum(maze.calls for maze in env.envs) < 4005
    assert agent.score(env, 200) == pytest.approx(agent.score(Maze(limit=3, start=2), 200), abs=0.6)


def test_the_defaults_balance_a_pole():
    agent = hb.DQNAgent(target_return=475, random_state=0).fit("CartPole-v1")
    assert agent.eval_returns_[-1] == agent.best_eval_return_ >= 475
    assert agent.t_ < 50_000
    assert agent.score(gymnasium.make_vec("CartPole-v1", 4), 4) > 300


def test_units_do_not_matter():
    rows = np.random.default_rng(0).normal(size=(200, 3))
    expected = small_agent().fit(Threshold(), 1000).q_values(rows)
    assert np.mean(expected.argmax(1) == (rows[:, 0] > 0)) > 0.95
    units = 2.0 ** np.array([-60, 70, 20])  # which change no rounding
    scaled = small_agent().fit(Threshold(units, prize=2.0**-40), 1000)
    np.testing.assert_array_equal(scaled.q_values(rows * units), expected * 2.0**-40)
    shifted = small_agent().fit(Threshold(offsets=1.7e9), 1000)
    np.testing.assert_allclose(shifted.q_values(rows + 1.7e9), expected, atol=0.05)


def test_a_column_that_starts_to_vary_late_is_learned_from():
    class Late(Threshold):
        calls = 0

        def step(self, action):
            self.calls += 1
            self.units = np.array([1e9 * (self.calls > 300), 1, 1])
            return super().step(action)

    env = Late(np.array([0, 1, 1]))
    assert small_agent().fit(env, 2000).score(env, 200) > 0.9


def test_it_keeps_the_best_policy_rather_than_the_last():
    class Fickle(Threshold):
        """After a while the other action pays, and less."""

        calls = 0

        def step(self, action):
            self.calls += 1
            if self.calls > 700:
                self.prize, action = 0.5, 1 - action
            return super().step(action)

    settings = {"buffer_size": 200, "learning_rate": "constant", "exploration_final_eps": 0.5}
    agent = small_agent(eval_interval=500, **settings).fit(Fickle(), 2000)
    assert agent.best_eval_return_ == agent.eval_returns_[0] > agent.eval_returns_[-1]
    assert agent.score(Threshold(), 100) > 0.8
    assert small_agent(**settings).fit(Fickle(), 2000).score(Threshold(), 100) < 0.2


def test_steps_and_episodes_are_recorded():
    env = gymnasium.wrappers.RecordEpisodeStatistics(Maze(), 1000)
    agent = small_agent().fit(env, 500)
    assert agent.t_ == env.unwrapped.calls == 500
    np.testing.assert_array_equal(agent.episode_returns_, env.return_queue)
    np.testing.assert_array_equal(agent.episode_steps_, np.cumsum(env.length_queue))
    assert (agent.best_eval_return_, len(agent.eval_returns_)) == (None, 0)
    assert agent.score(env, 7, seed=3) == pytest.approx(np.mean([*env.return_queue][-7:]))
    np.testing.assert_allclose(fitted().eval_steps_, [500, 1000, 1500, 2000], atol=5)


def test_a_score_does_not_favour_short_episodes():
    class Paid(Maze):
        def step(self, action):
            observation, _, _, truncated, info = super().step(action)
            return observation, 1, False, truncated, info

    env = SyncVectorEnv([lambda: Paid(limit=1, start=-1), lambda: Paid(limit=9, start=-1)])
    assert fitted().score(env, 4) == 5


def test_an_episode_that_never_ends_stops_neither_fit_nor_score():
    env = SimpleNamespace(  # with Gymnasium's interface, but none of its classes
        observation_space=SimpleNamespace(shape=(1,)),
        action_space=SimpleNamespace(n=2),
        reset=lambda seed=None: ([0], {}),
        step=lambda action: ([action], action, False, False, {}),
    )
    agent = small_agent(eval_interval=100).fit(env, 600)
    assert (agent.best_eval_return_, len(agent.episode_returns_)) == (5000, 0)
    with pytest.raises(ValueError, match="had not ended after max_episode_steps=50"):
        agent.score(env, max_episode_steps=50)


def test_a_warm_start_goes_on_from_the_policy():
    agent = pickle.loads(pickle.dumps(fitted())).set_params(warm_start=True, eval_interval=None)
    agent.set_params(learning_rate_init=1e-5).fit(Maze(start=-1), 300)
    assert 0 < np.abs(agent.q_values(STATES) - fitted().q_values(STATES)).max() < 1
    assert (agent.t_, agent.episode_steps_[-1] > 2290) == (2300, True)
    earlier = fitted().episode_returns_
    np.testing.assert_array_equal(agent.episode_returns_[: len(earlier)], earlier)
    with pytest.raises(ValueError, match=r"actions in range\(-1, 2\)"):
        agent.fit(Maze())
    with pytest.raises(ValueError, match="needs the same layers"):
        agent.set_params(hidden_layer_sizes=3).fit(Maze(start=-1))


def test_a_warm_start_that_does_worse_keeps_the_old_policy():
    agent = small_agent(eval_interval=1000, n_eval_episodes=100, warm_start=True)
    before = agent.fit(Threshold(), 600).q_values(STATES[:, :3])
    agent.set_params(learning_rate_init=1e3).fit(Threshold(), 100)
    np.testing.assert_array_equal(agent.q_values(STATES[:, :3]), before)


def test_the_seed_alone_decides_the_agent():
    # Large enough for the threads to share a step.
    agent = small_agent(hidden_layer_sizes=(300, 300), batch_size=256, train_freq=10)
    first, *others = (
        clone(agent).set_params(**change).fit(Maze(0.2), 100).q_values(STATES)
        for change in ({"n_jobs": 1}, {"n_jobs": 3}, {"random_state": 1})
    )
    assert [np.array_equal(first, other) for other in others] == [True, False]


@pytest.mark.parametrize("seed", range(12))
def test_any_settings_give_a_usable_agent(seed):
    choices = {
        "hidden_layer_sizes": [(), 1, (70, 3)],
        "batch_size": [1, 17, 1100],
        "buffer_size": [1, 30, 10**9],
        "learning_starts": [0, 10**6],
        "train_freq": [1, np.uint8(7), 1000],
        "gradient_steps": [1, 2],
        "return_steps": [1, 1000],
        "gamma": [0, 1],
        "max_gradient": [None, 1e-3],
        "exploration_fraction": [0, 1],
        "eval_interval": [None, 1],
        "n_eval_episodes": [1, 3],
    }
    random = np.random.default_rng(seed)
    settings = {name: values[random.integers(len(values))] for name, values in choices.items()}
    env = SyncVectorEnv([Maze] * 9) if seed % 2 else Maze()
    agent = small_agent(**settings).fit(env, [1, 2, 90][seed % 3])
    values = agent.q_values(STATES)
    assert np.isfinite(values).all()
    np.testing.assert_array_equal(agent.predict(STATES), values.argmax(1))


def test_predictions_take_a_table_or_one_observation():
    agent = fitted()
    values, actions = agent.q_values(STATES), agent.predict(STATES)
    np.testing.assert_array_equal(actions, values.argmax(1) - 1)
    for table in (STATES.tolist(), pd.DataFrame(STATES), STATES.astype(np.uint8)):
        np.testing.assert_array_equal(agent.q_values(table), values)
    with ThreadPoolExecutor(3) as pool:
        assert [*pool.map(agent.predict, STATES)] == actions.tolist()
    for row in (STATES[2].tolist(), pd.Series(STATES[2])):
        np.testing.assert_array_equal(agent.q_values(row), values[2], strict=True)
    with pytest.raises(ValueError, match="0 sample"):
        agent.predict(STATES[:0])
    with pytest.raises(ValueError, match="4 features"):
        agent.predict(np.zeros(4))
    with pytest.raises(ValueError, match="NaN"):
        agent.predict(STATES * np.nan)
    for call in (lambda new: new.predict(STATES), lambda new: new.score(Maze())):
        with pytest.raises(NotFittedError):
            call(hb.DQNAgent())


def test_pickles_and_files_keep_the_agent(tmp_path):
    agent = fitted()
    hb.save(agent, tmp_path / "agent")
    further = []
    for copy in (pickle.loads(pickle.dumps(agent)), hb.load(tmp_path / "agent")):
        assert (copy.get_params(), vars(copy).keys()) == (agent.get_params(), vars(agent).keys())
        np.testing.assert_array_equal(copy.q_values(STATES), agent.q_values(STATES))
        np.testing.assert_array_equal(copy.episode_returns_, agent.episode_returns_)
        further.append(copy.set_params(warm_start=True).fit(Maze(start=-1), 200).q_values(STATES))
    np.testing.assert_array_equal(*further)
    copy._centres = np.zeros(4)
    with pytest.raises(ValueError, match="Damaged model"):
        pickle.loads(pickle.dumps(copy))


def test_each_stored_format_still_opens():
    paths = [*(Path(__file__).parents[1] / "fixtures").glob("format*/DQNAgent.safetensors")]
    assert paths
    for agent in map(hb.load, paths):
        np.testing.assert_allclose(agent.q_values(agent.rows), agent.expected, atol=1e-4)


def test_onnx_gives_the_same_actions_and_values():
    rows = 1.7e9 + np.random.default_rng(0).normal(size=(50, 3))
    shifted = small_agent(hidden_layer_sizes=(8, 8)).fit(Threshold(offsets=1.7e9), 500)
    for agent, X in ((fitted(), STATES), (shifted, rows)):
        found = run_graph(hb.export.to_onnx(agent), X)
        np.testing.assert_array_equal(found["action"], agent.predict(X), strict=True)
        np.testing.assert_allclose(found["q_values"], agent.q_values(X), atol=1e-4)


def test_the_picture_shows_the_returns_and_the_kept_policy():
    agent = fitted()
    ax = hb.plot.plot_returns(agent, window=5, ax=Figure().subplots())
    episodes, means, evaluations, kept = (line.get_ydata() for line in ax.lines)
    np.testing.assert_array_equal(episodes, agent.episode_returns_)
    np.testing.assert_allclose(means, pd.Series(episodes).rolling(5, 1).mean(), atol=1e-9)
    np.testing.assert_array_equal(evaluations, agent.eval_returns_)
    assert kept == [evaluations.max()]
    with pytest.raises(TypeError, match="Expected a DQNAgent"):
        hb.plot.plot_returns(hb.Ridge().fit(STATES, range(5)))


def test_verbose_shows_a_progress_bar(capsys):
    small_agent(verbose=1).fit(Maze(), 123)
    assert "123/123" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "space"),
    [
        *(("action", space) for space in (Box(0, 1), MultiBinary(3), MultiDiscrete([2, 2]))),
        ("action", Discrete(1)),
        *(("observation", space) for space in (Discrete(5), Box(0, 1, (4, 4)), Dict(a=Box(0, 1)))),
    ],
)
def test_an_unsupported_space_is_named(name, space):
    env = Maze()
    setattr(env, f"{name}_space", space)
    with pytest.raises(ValueError, match=f"{name}.*space is {type(space).__name__}"):
        small_agent().fit(env)


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match=r"Expected an environment.*got ndarray"):
        small_agent().fit(STATES)
    with pytest.raises(ValueError, match="n_steps"):
        small_agent().fit(Maze(), 0)
    with pytest.raises(ValueError, match="'gamma' parameter"):
        small_agent(gamma=1.1).fit(Maze())
    with pytest.raises(ValueError, match="target_return needs evaluations"):
        small_agent(target_return=1).fit(Maze())
    with pytest.raises(ValueError, match="Training diverged"):
        small_agent(learning_rate_init=1e38).fit(Maze(), 200)
    with pytest.raises(ValueError, match="observations of length 5"):
        fitted().score(Threshold())


@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (lambda r: (r[0], np.nan, *r[2:]), ValueError, "reward of nan"),
        (lambda r: (r[0], 1e308, *r[2:]), ValueError, r"reward of 1e\+308"),
        (lambda r: (r[0], None, *r[2:]), ValueError, "reward of None"),
        (lambda r: (r[0], np.ones(2), *r[2:]), ValueError, r"reward of \[1. 1.\]"),
        (lambda r: (r[0][:4], *r[1:]), ValueError, r"shape \(4,\), but its space has shape \(5,\)"),
        (lambda r: (r[0][None], *r[1:]), ValueError, r"shape \(1, 5\)"),
        (lambda r: ({"a": 1}, *r[1:]), ValueError, "not an array of numbers"),
        (lambda r: (r[0] + np.inf, *r[1:]), ValueError, "observation that contains NaN or inf"),
        (lambda r: r[:4], ValueError, "step must return"),
        (lambda r: 1 / 0, ZeroDivisionError, None),
        (lambda r: signal.raise_signal(signal.SIGINT), KeyboardInterrupt, None),
    ],
)
@pytest.mark.parametrize("warm_start", [False, True])
def test_a_failure_in_the_environment_changes_nothing(spoil, error, message, warm_start):
    agent = pickle.loads(pickle.dumps(fitted()))
    before = pickle.dumps(agent.set_params(warm_start=warm_start, eval_interval=None))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(error, match=message):
            agent.fit(Faulty(spoil), 1000)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert pickle.dumps(agent) == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs an interval timer")
def test_ctrl_c_is_heard_during_the_gradient_steps():
    agent = small_agent(gradient_steps=10**9)  # which would take an hour
    handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
        with pytest.raises(KeyboardInterrupt):
            agent.fit(Maze(), 100)
    finally:
        signal.signal(signal.SIGVTALRM, handler)
    assert not agent.__sklearn_is_fitted__()


def test_gymnasium_is_needed_only_for_a_name(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    small_agent().fit(Maze(), 100)
    with pytest.raises(ImportError, match=r"hornbeam\[rl\]"):
        hb.DQNAgent().fit("CartPole-v1")
