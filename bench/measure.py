"""Timing and memory for one case."""

import ctypes
import gc
import os
import statistics
import tempfile
import time
import warnings
from bisect import bisect_left
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from itertools import combinations
from multiprocessing import get_context
from multiprocessing.util import Finalize
from pathlib import Path

import numpy as np
from joblib.externals.loky import get_reusable_executor
from scipy.special import log_softmax
from sklearn.base import is_classifier
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel

from bench.cases import CASES

MIN_RUNS = 3
MAX_RUNS = 15
SECONDS_PER_JOB = 1
# A peer that takes over a second, and this many times as long as the fastest, is run only once.
HOPELESS = 2
# So is any peer that takes over this many seconds, beside which its warming up is little.
LONG_RUN = 5
SINGLE_ROWS = 200
EXPLAINED_ROWS = 100
# Waits between calls are made of these, up to a limit.
PAUSE, MAX_PAUSES = 0.01, 30
# About what collecting garbage and waiting add to a call.
OVERHEAD = 0.05


@dataclass
class Result:
    name: str
    seconds: dict = field(default_factory=dict)  # by job
    quality: float = np.nan
    peak_bytes: float = np.nan
    saved_bytes: int = 0
    objective: float = np.nan
    operations: float = np.nan  # in the matrix products of one fit


def end_joblib_at_exit():
    """A pool's process skips atexit, and would wait five minutes for joblib's idle workers."""
    Finalize(None, lambda: get_reusable_executor().shutdown(kill_workers=True), exitpriority=100)


def fresh_processes():
    """A pool that starts a process for each task, so that none inherits memory or threads."""
    # These pin OpenBLAS to an older processor's kernels, which would slow the peers.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    return ProcessPoolExecutor(1, get_context("spawn"), end_joblib_at_exit, max_tasks_per_child=1)


def wait_until_idle():
    """Let the last contender's threads stop spinning, which would slow the next one."""
    for _ in range(MAX_PAUSES):
        before = time.process_time()
        time.sleep(PAUSE)
        if time.process_time() - before < PAUSE / 10:
            return


def timed(contender, work):
    gc.collect()
    wait_until_idle()
    with contender.active():
        start = time.perf_counter()
        reported = work(contender)
        return reported if isinstance(reported, float) else time.perf_counter() - start


def with_peak_memory(work):
    """Return work()'s result, and how far it raised resident memory. Linux only."""
    status = Path("/proc/self/status")
    if not status.exists():
        return work(), np.nan

    def read(key):
        return 1024 * int(status.read_text().split(f"{key}:")[1].split()[0])

    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = read("VmRSS")
    return work(), read("VmHWM") - before


def median_times(contenders, work, warm_up, skip_hopeless):
    """Time the contenders in turn, after the run that gave `warm_up`."""
    limit = np.clip(HOPELESS * min(warm_up[1:]), 1, LONG_RUN) if skip_hopeless else np.inf
    runs = {i: [] for i, seconds in enumerate(warm_up) if i == 0 or seconds <= limit}
    rounds = SECONDS_PER_JOB / sum(warm_up[i] + OVERHEAD for i in runs)
    for _ in range(int(np.clip(rounds, MIN_RUNS, MAX_RUNS))):
        for i, times in runs.items():
            times.append(timed(contenders[i], work))
    return [statistics.median(runs.get(i, [first])) for i, first in enumerate(warm_up)]


def logistic_objective(model, X, y):
    scores = X @ model.coef_.T.astype(float) + model.intercept_
    loss = -log_softmax(scores, axis=1)[np.arange(len(y)), y].sum()
    return (loss + (model.coef_.astype(float) ** 2).sum() / 2 / model.C) / len(y)


def dual_objective(model, X):
    """Of an RBF SVC with the default gamma, added over its pairs of classes, in float64."""
    ends, gamma = np.cumsum(model.n_support_), 1 / (X.shape[1] * X.var(dtype=float))
    parts = list(map(slice, ends - model.n_support_, ends))
    total = 0
    for a, b in combinations(range(len(ends)), 2):
        coefficients = np.append(
            model.dual_coef_[b - 1, parts[a]], model.dual_coef_[a, parts[b]]
        ).astype(float)
        rows = np.append(model.support_[parts[a]], model.support_[parts[b]])[coefficients != 0]
        vectors, coefficients = X[rows].astype(float), coefficients[coefficients != 0]
        total += (
            np.abs(coefficients).sum()
            - coefficients @ rbf_kernel(vectors, gamma=gamma) @ coefficients / 2
        )
    return total


def stop_at_peers_objective(contenders, results, X, y):
    """Give hornbeam the fewest steps with which its objective is as low as any peer's."""
    for contender, result in zip(contenders, results, strict=True):
        result.objective = logistic_objective(contender.model, X, y)
    model, target = contenders[0].model, min(result.objective for result in results[1:])

    def objective_after(steps):
        return logistic_objective(model.set_params(max_iter=steps).fit(X, y), X, y)

    steps = bisect_left(range(model.n_iter_[0]), True, key=lambda n: objective_after(n) <= target)
    results[0].objective = objective_after(steps)


def count_operations(model):
    """Two for each multiply-add: forward, weight gradients, and backward past the first layer."""
    sizes = [weights.size for weights in model.coefs_]
    return 2 * model.t_ * (3 * sum(sizes) - sizes[0])


def single_rows(X, stay_frames):
    if hasattr(X, "to_dict") and not stay_frames:
        return X[:SINGLE_ROWS].to_dict("records")
    if isinstance(X, list):
        return X[:SINGLE_ROWS]
    return [X[i : i + 1] for i in range(SINGLE_ROWS)]


def save_and_load(contender):
    with tempfile.TemporaryDirectory() as folder:
        contender.save_and_load(Path(folder) / "model")


def measure(key, threads):
    warnings.simplefilter("ignore")
    case = CASES[key]
    X, X_test, y, y_test = case.load()
    weights = np.random.default_rng(0).uniform(0.1, 2, len(y)) if case.weighted else None
    contenders = case.contenders(case, threads)
    converted = (case.for_peers(X), case.for_peers(X_test)) if case.for_peers else (X, X_test)
    training, test = (
        dict.fromkeys(contenders[1:], converted[i]) | {contenders[0]: ours}
        for i, ours in enumerate(map(case.for_hornbeam or (lambda X: X), (X, X_test)))
    )
    rows = {
        contender: single_rows(test[contender], case.rows_stay_frames)
        for contender in contenders
        if "one row" in case.jobs
    }
    work = {
        "fit": lambda contender: contender.fit(training[contender], y, weights),
        "predict": lambda contender: contender.predict(test[contender]),
        "one row": lambda contender: [contender.predict_row(row) for row in rows[contender]],
        "learn one row": lambda contender: [
            *map(contender.learn_row, rows[contender], y[:SINGLE_ROWS].tolist())
        ],
        "fit and score": lambda contender: (
            contender.fit(training[contender], y, weights),
            contender.rank(test[contender]),
        ),
        "save and load": save_and_load,
        "explain": lambda contender: contender.explain(test[contender][:EXPLAINED_ROWS]),
    }

    def quality_of(contender):
        if hasattr(contender, "quality"):
            return contender.quality
        if case.by_auc:
            return roc_auc_score(y_test, contender.rank(test[contender]))
        predicted = contender.predict(test[contender])
        return (
            np.mean(predicted == y_test)
            if is_classifier(case.learner())
            else r2_score(y_test, predicted)
        )

    results, first_fits = [], []
    for contender in contenders:
        seconds, peak = with_peak_memory(lambda c=contender: timed(c, work["fit"]))
        first_fits.append(seconds)
        results.append(
            Result(contender.name, {}, quality_of(contender), peak, contender.saved_bytes())
        )
        if key.startswith("svc/"):
            results[-1].objective = dual_objective(contender.model, X)
    gc.freeze()  # or each collection would walk through all the peers' modules
    if case.to_objective:
        stop_at_peers_objective(contenders, results, X, y)
        results[0].quality = quality_of(contenders[0])
    if key.startswith("mlp/") and "batch_size" in case.settings:
        results[0].operations = count_operations(contenders[0].model)
    for job in case.jobs:
        warm_up = first_fits if job == "fit" else [timed(c, work[job]) for c in contenders]
        times = median_times(contenders, work[job], warm_up, case.beside_peers)
        for result, seconds in zip(results, times, strict=True):
            result.seconds[job] = seconds / (SINGLE_ROWS if job.endswith("one row") else 1)
    return results
