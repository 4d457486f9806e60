"""`DQNAgent` beside Stable-Baselines3's DQN: scores, the time to reach them, and raw speed.

Each run is kept in build/reinforcement.json and is not repeated. Delete that file to start afresh.
"""

import argparse
import json
import statistics
import time
import warnings
from importlib.metadata import version
from pathlib import Path

import gymnasium
import numpy as np

from bench.summary import CASES_PAGE, table

RUNS = Path(__file__).parent.parent / "build" / "reinforcement.json"
OURS, PEER = "hornbeam", "stable-baselines3"
EVAL_INTERVAL, EVAL_EPISODES = 5000, 10
TEST_EPISODES, TEST_SEED = 100, 10**6

# The training steps, and the mean return at which Gymnasium counts each as solved.
TASKS = {
    "CartPole-v1": (50_000, 475),
    "Acrobot-v1": (100_000, -100),
    "MountainCar-v0": (120_000, -110),
    "LunarLander-v3": (200_000, 200),
}
# In Stable-Baselines3's names: RL Zoo's tuned settings, and the library's own defaults.
NAMES = (
    *("net_arch", "learning_rate", "batch_size", "buffer_size", "learning_starts", "gamma"),
    *("target_update_interval", "train_freq", "gradient_steps", "exploration_fraction"),
    "exploration_final_eps",
)
SETTINGS = {
    "CartPole-v1": ([256, 256], 2.3e-3, 64, 100_000, 1000, 0.99, 10, 256, 128, 0.16, 0.04),
    "Acrobot-v1": ([256, 256], 6.3e-4, 128, 50_000, 0, 0.99, 250, 4, 4, 0.12, 0.1),
    "MountainCar-v0": ([256, 256], 4e-3, 128, 10_000, 1000, 0.98, 600, 16, 8, 0.2, 0.07),
    "defaults": ([64, 64], 1e-4, 32, 1_000_000, 100, 0.99, 10_000, 4, 1, 0.1, 0.05),
}
# On CartPole: each case's settings and steps.
SPEED_CASES = {
    "RL Zoo's settings": ("CartPole-v1", 50_000),
    "Stable-Baselines3's defaults": ("defaults", 30_000),
}
SPEED_SEEDS = 3


class CountedSteps(gymnasium.Wrapper):
    steps = 0

    def step(self, action):
        self.steps += 1
        return self.env.step(action)


def mean_return(policy, name, episodes, seed):
    """Of a function from observations to actions. The episodes run side by side, to save calls."""
    envs = [gymnasium.make(name) for _ in range(episodes)]
    playing = {env: env.reset(seed=seed + index)[0] for index, env in enumerate(envs)}
    total = 0.0
    while playing:
        for env, action in zip(list(playing), policy(np.array([*playing.values()])), strict=True):
            playing[env], reward, terminated, truncated, _ = env.step(action)
            total += float(reward)
            if terminated or truncated:
                del playing[env]
    return total / episodes


def train_ours(env, steps, seed, settings=None, target=None):
    """Return the policy, the seconds, and the training steps if it reached the target."""
    from hornbeam import DQNAgent

    agent = DQNAgent(target_return=target, random_state=seed, n_jobs=1)
    if settings:
        same = dict(
            zip(("hidden_layer_sizes", "learning_rate_init", *NAMES[2:]), settings, strict=True)
        )
        plain = {"return_steps": 1, "max_action_repeat": 1, "eval_interval": None}
        agent.set_params(**same, **plain, learning_rate="constant")
    start = time.process_time()
    agent.fit(env, steps)
    seconds = time.process_time() - start
    is_reached = target is not None and agent.best_eval_return_ >= target
    return agent.predict, seconds, agent.t_ if is_reached else None


def train_peer(env, steps, seed, settings=None, target=None):
    import torch
    from stable_baselines3 import DQN

    torch.set_num_threads(1)
    options = dict(zip(NAMES, settings or SETTINGS[env.spec.id], strict=True))
    layers = {"net_arch": options.pop("net_arch")}
    model = DQN("MlpPolicy", env, policy_kwargs=layers, seed=seed, device="cpu", **options)
    reached = None

    def policy(observations):
        return model.predict(observations, deterministic=True)[0]

    def goes_on(*_):
        nonlocal reached
        done = model.num_timesteps
        is_due = done % EVAL_INTERVAL == 0
        if is_due and mean_return(policy, env.spec.id, EVAL_EPISODES, done) >= target:
            reached = done
        return reached is None

    start = time.process_time()
    model.learn(steps, None if target is None else goes_on)
    return policy, time.process_time() - start, reached


def measure(library, job, case, seed):
    train = train_ours if library == OURS else train_peer
    name = "CartPole-v1" if job == "speed" else case
    env = CountedSteps(gymnasium.make(name)) if job == "score" else gymnasium.make(name)
    if job == "speed":
        settings, steps = SPEED_CASES[case]
        policy, seconds, reached = train(env, steps, seed, SETTINGS[settings])
    else:
        steps, target = TASKS[case]
        policy, seconds, reached = train(env, steps, seed, None, target if job == "reach" else None)
    score = mean_return(policy, name, TEST_EPISODES, TEST_SEED)
    found = {"seconds": seconds, "reached": reached, "score": score}
    if library == PEER:
        found["version"] = version(PEER)
    return found | ({"all steps": env.steps} if job == "score" else {})


def planned(library, seeds):
    for seed in range(seeds):
        yield from (("speed", case, seed) for case in SPEED_CASES if seed < SPEED_SEEDS)
        yield from (("reach", case, seed) for case in TASKS if case in SETTINGS)
        yield from (("score", case, seed) for case in TASKS if library == OURS)


def section(runs):
    from bench.report import duration, machine

    def runs_of(*key):
        return [run for name, run in runs.items() if name.startswith("/".join(key))]

    def median(found, field):
        return statistics.median(run[field] for run in found)

    def scores(found):
        return ", ".join(f"{run['score']:.0f}" for run in found)

    by_seed, reaching, speeds = [], [], []
    for case, (steps, target) in TASKS.items():
        if found := runs_of(OURS, "score", case):
            solved = f"{sum(run['score'] >= target for run in found)} of {len(found)}"
            extra, seconds = median(found, "all steps") - steps, duration(median(found, "seconds"))
            sizes = f"{steps:,}", f"{extra:,.0f}"
            by_seed.append([case, scores(found), str(target), solved, *sizes, seconds])
        for library in (OURS, PEER):
            if found := runs_of(library, "reach", case):
                done = [run for run in found if run["reached"]]
                sizes = (
                    [f"{median(done, 'reached'):,.0f}", duration(median(done, "seconds"))]
                    if done
                    else ["", f"over {duration(median(found, 'seconds'))}"]
                )
                count = f"{len(done)} of {len(found)}"
                reaching.append([case, library, count, *sizes, f"{median(found, 'score'):.0f}"])
    for case, (_, steps) in SPEED_CASES.items():
        ours, peer = (runs_of(library, "speed", case) for library in (OURS, PEER))
        if ours and peer:
            mine, theirs = median(ours, "seconds"), median(peer, "seconds")
            times = duration(mine), f"{PEER} {duration(theirs)}", f"**{theirs / mine:.1f}x**"
            speeds.append([f"{case}, {steps:,} steps", "fit", *times, scores(ours), scores(peer)])
    peer = " ".join({run["version"] for run in runs_of(PEER)})
    parts = [
        f"From `python -m bench.reinforcement`, with Gymnasium {version('gymnasium')} and "
        f"{PEER} {peer}. Each seed is run once, counting from 0. Times are medians of processor "
        "time on one thread, and include the environment's. A score is the mean return of "
        f"{TEST_EPISODES} new episodes.",
        "`DQNAgent` with its default settings. LunarLander played no part in choosing them.",
        table(
            [
                "Environment",
                "Score by seed",
                "Target",
                "Seeds that meet it",
                "Training steps",
                "Evaluation steps",
                "Time",
            ],
            by_seed,
        ),
        f"Training until an evaluation, of {EVAL_EPISODES} episodes every {EVAL_INTERVAL:,} steps, "
        "first meets the target. hornbeam has its defaults, and the peer has RL Zoo's settings for "
        "each environment. Steps and times are those of the seeds that reach it.",
        table(
            ["Environment", "Library", "Seeds that reach it", "Steps", "Time", "Score on stopping"],
            reaching,
        ),
        "CartPole with the same settings for both, and without evaluations. Double Q-learning "
        "gives hornbeam one more forward pass in each gradient step.",
        table(["Case", "Job", "hornbeam", "Peer", "Ratio", "Score by seed", "Peer's"], speeds),
        machine(1),
    ]
    return "\n\n".join(parts)


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.reinforcement", description=__doc__)
    parser.add_argument("--seeds", type=int, default=10, help="for hornbeam")
    parser.add_argument("--peer-seeds", type=int, default=3)
    parser.add_argument("--only", default="", help="run only those whose names contain this")
    parser.add_argument("--save", action="store_true", help=f"update {CASES_PAGE}")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    RUNS.parent.mkdir(exist_ok=True)
    runs = json.loads(RUNS.read_text()) if RUNS.exists() else {}
    for library, seeds in ((OURS, options.seeds), (PEER, options.peer_seeds)):
        for job, case, seed in planned(library, seeds):
            name = f"{library}/{job}/{case}/{seed}"
            if options.only in name and name not in runs:
                runs[name] = measure(library, job, case, seed)
                print(name, runs[name], flush=True)
                RUNS.write_text(json.dumps(runs, indent=1))
    if options.seeds == 0:  # the peer alone, whose Python need not have hornbeam
        return
    from bench.report import save_section

    if options.save:
        save_section("reinforcement", section(runs))
    else:
        print(section(runs))


if __name__ == "__main__":
    main()
