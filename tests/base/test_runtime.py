"""Threads, interruption, forks, memory and instruction sets."""

import os
import sys
import threading
from ast import literal_eval
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import hornbeam
from helpers import TREE_MODELS, fingerprint, output, run_python, small, table
from hornbeam import _core
from hornbeam._base import threads as _threads
from hornbeam._base.threads import cgroup_quota, thread_count, usable_cores

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux interfaces")


@pytest.mark.parametrize("cls", TREE_MODELS)
@pytest.mark.parametrize("weighted", [False, True])
def test_results_do_not_depend_on_threads_or_instruction_set(switch, cls, weighted):
    X, y = table(rows=20_000, columns=12, missing=0.02)
    X[:, 2:7] = X[:, 2:7] > 1.5
    weights = np.random.default_rng(0).random(len(y)) if weighted else None
    size = {"n_estimators": 2} if "n_estimators" in cls().get_params() else {}
    results = []
    for n_jobs, name in [
        (1, _core.instruction_set()),
        *zip((2, 5, 3), _core.instruction_sets() * 3, strict=False),
    ]:
        switch(name)
        model = small(cls, n_jobs=n_jobs, max_features=5, **size).fit(X, y, weights)
        results.append((fingerprint(model), output(model, X).tobytes()))
    assert all(result == results[0] for result in results)


def test_a_table_large_enough_for_the_row_major_copy_gives_the_same_splits():
    X, y = table(rows=120_000, columns=8, missing=0.01)
    X[:, 2], X[:, 3] = X[:, 2] > 0, X[:, 3].round(2)
    deep = hornbeam.DecisionTreeRegressor(min_samples_leaf=200, random_state=0).fit(X, y).tree_
    # Too shallow for the copy to pay, so this one reads columns.
    shallow = hornbeam.DecisionTreeRegressor(min_samples_leaf=200, max_depth=5, random_state=0)
    splits = {(f, t) for f, t in zip(deep.feature, deep.threshold, strict=True)}
    top = shallow.fit(X, y).tree_
    assert set(zip(top.feature, top.threshold, strict=True)) <= splits
    np.testing.assert_array_equal(
        np.bincount(deep.apply(X))[deep.feature < 0], deep.n_node_samples[deep.feature < 0]
    )


def test_a_model_serves_many_threads_at_once():
    X, y = table(rows=3000)
    model = small(hornbeam.RandomForestClassifier, n_jobs=2).fit(X, y)
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda _: (model.apply(X), model.predict_proba(X)), range(30)))
    for leaves, probabilities in results:
        np.testing.assert_array_equal(leaves, model.apply(X))
        np.testing.assert_array_equal(probabilities, model.predict_proba(X))


@pytest.mark.parametrize("has_openmp", [True, False])
def test_n_jobs(monkeypatch, has_openmp):
    if not has_openmp:  # as on macOS and Windows
        monkeypatch.setattr(_core, "openmp_version", 0)
    monkeypatch.setenv("OMP_NUM_THREADS", "4")  # or scikit-learn would count the real cores
    monkeypatch.setattr(_threads, "usable_cores", lambda: 4)
    assert [thread_count(n) for n in (1, 3, 6, -1, -2, -9, 10**9)] == [1, 3, 6, 4, 3, 1, 32]
    for limit, expected in ((1, 1), (3, 3), (9, 4)):
        with threadpool_limits(limit, user_api="openmp"):
            assert thread_count(None) == expected


def test_a_wait_for_futures_ends_with_the_first():
    slow, quick = Future(), Future()
    threading.Timer(2.5 * _threads.WAIT_STEP_SECONDS, quick.set_result, [0]).start()
    _threads.wait_for_any([slow, quick])
    assert quick.done()
    _threads.wait_for_any([])


def test_joblib_workers_do_not_oversubscribe(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    calls = [joblib.delayed(thread_count)(None)] * 2
    assert joblib.Parallel(2, backend="threading")(calls) == [1, 1]
    with joblib.parallel_config(n_jobs=1):
        assert thread_count(None) == 1
    assert joblib.Parallel(1)(calls) == [thread_count(None)] * 2
    with joblib.parallel_config("loky", inner_max_num_threads=2):
        assert joblib.Parallel(2)(calls) == [min(2, usable_cores())] * 2


@linux_only
def test_affinity_limits_threads():
    original = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(original)})
    try:
        assert thread_count(None) == thread_count(-1) == 1
    finally:
        os.sched_setaffinity(0, original)


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "100000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 3),
        (
            "1:cpu,cpuacct:/x",
            {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"},
            1,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        ("", {}, None),
    ],
)
def test_cgroup_quotas(tmp_path, monkeypatch, membership, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cgroup_quota(tmp_path) == expected
    monkeypatch.setattr(_threads, "cgroup_quota", lambda: cgroup_quota(tmp_path))
    assert expected is None or thread_count(None) <= expected


SETUP = """
import os, signal, threading, time
import numpy as np
import hornbeam
rng = np.random.default_rng(0)
X, y = rng.random((20_000, 10)), rng.integers(0, 2, 20_000)
"""


@linux_only
def test_threads_start_only_for_large_calls():
    script = """
count = lambda: len(os.listdir("/proc/self/task"))
before = count()
model = hornbeam.DecisionTreeClassifier(n_jobs=2).fit(X[:50], y[:50])
model.predict(X[:50])
small = count()
model.fit(X, y)
print(small - before, count() - before)
"""
    assert run_python(SETUP + script) == "0 1"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
def test_fit_then_fork_then_fit():
    script = """
def fit():
    return hornbeam.RandomForestClassifier(4, n_jobs=2, random_state=0).fit(X, y).predict_proba(X)
first = fit()
if os.fork() == 0:
    signal.alarm(60)
    os._exit(0 if (fit() == first).all() else 1)
print(os.wait()[1], (fit() == first).all())
"""
    assert run_python(SETUP + script) == "0 True"


@linux_only
@pytest.mark.skipif(not _core.openmp_version, reason="only OpenMP binds threads")
@pytest.mark.parametrize("variable", ["OMP_PROC_BIND=true", "OMP_PLACES=threads"])
@pytest.mark.parametrize("first", ["hornbeam", "sklearn.ensemble"])
def test_bound_threads_use_every_cpu(variable, first):
    script = f"""
import {first}
{SETUP}
before = set(os.listdir("/proc/self/task"))
hornbeam.RandomForestClassifier(16, n_jobs=-1).fit(X, y)
team = [0, *map(int, set(os.listdir("/proc/self/task")) - before)]
print(len(team), len(set().union(*map(os.sched_getaffinity, team))))
"""
    name, value = variable.split("=")
    threads, cpus = map(int, run_python(script, env=os.environ | {name: value}).split())
    assert threads == min(usable_cores(), 16)
    assert cpus >= threads


LONG_CALLS = {
    "many trees": "model.set_params(n_estimators=10**6).fit(X, y)",
    "one deep tree": "model.set_params(n_estimators=1).fit(*zigzag)",
    "sampling": "model.set_params(max_samples=2 * 10**9).fit(X, y)",
    "predict": "model.predict(np.broadcast_to(X[0], (5 * 10**7, 10)))",
    "one costly node": "hb.DecisionTreeClassifier(criterion='entropy', **jobs).fit(*wide)",
    "one long epoch": "hb.MLPClassifier((999, 999), **jobs).fit(*tall)",
    "lbfgs": "hb.MLPClassifier((999, 999), solver='lbfgs', **jobs).fit(*tall)",
    "least squares": "hb.LinearRegression(**jobs).fit(*tall)",
    "perceptron": "hb.Perceptron(tol=None, **jobs).fit(*tall)",
    "svc": "hb.SVC(**jobs).fit(rng.normal(size=(10**5, 30)), tall[1][: 10**5] % 2)",
    "linear svc": "hb.LinearSVC(**jobs).fit(*tall)",
    "neighbours": "hb.KNeighborsClassifier(**jobs).fit(*wide).predict(wide[0])",
    "boosting": "hb.AdaBoostClassifier(n_estimators=10**6, **jobs).fit(X, y)",
    "stream": "hb.StreamingRandomForestClassifier(999, **jobs).fit(X, y)",
    "convolution": "hb.ConvNetClassifier(**jobs).fit(*wide)",
    "one long batch": "hb.ConvNetClassifier((64, 64, 64), 9, **jobs).fit(*wide)",
    "boltzmann": "hb.BernoulliRBM(**jobs).fit(wide[0])",
    "shap": "model.shap_values(np.broadcast_to(X[0], (10**6, 10)))",
}


@cache
def interrupt_each_call(n_jobs):
    """By call: the seconds from Ctrl-C to its end, and whether the model is as it was."""
    # The timer is a Python thread, so this also shows that the GIL is released.
    script = f"""
signal.signal(signal.SIGINT, signal.default_int_handler)
hb, jobs = hornbeam, dict(n_jobs={n_jobs})
image = rng.integers(0, 256, (3000, 1), np.uint8)
wide = np.broadcast_to(image, (3000, 9000)), np.arange(3000) // 3
tall = np.broadcast_to(X[0, 0], (2 * 10**6, 999)), np.arange(2 * 10**6) % 3
zigzag = np.arange(2e6)[:, None], np.arange(2 * 10**6) % 2
results, pressed = dict(), []
def press_ctrl_c():
    pressed.append(clock())
    os.kill(os.getpid(), signal.SIGINT)
for name, call in {LONG_CALLS!r}.items():
    model = hb.RandomForestClassifier(300, **jobs).fit(X[:200], y[:200])
    before = model.predict_proba(X[:200])
    model.bootstrap = "zigzag" not in call
    threading.Timer(0.5, press_ctrl_c).start()
    try:
        exec(compile(call, name, "exec"))  # given a string, exec would mark the exit as by Ctrl-C
        sys.exit(name + " ended by itself")
    except KeyboardInterrupt:
        delay = clock() - pressed.pop()
        results[name] = delay, bool((model.predict_proba(X[:200]) == before).all())
print(results)
"""
    imports = "import sys\nfrom trials import unloaded_clock as clock\n"
    return literal_eval(run_python(imports + SETUP + script, cwd=Path(__file__).parents[1]))


@pytest.mark.skipif(sys.platform == "win32", reason="sends itself a POSIX signal")
@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("call", LONG_CALLS)
def test_ctrl_c_ends_a_long_call_and_changes_nothing(n_jobs, call):
    delay, is_unchanged = interrupt_each_call(n_jobs)[call]
    assert delay < 1
    assert is_unchanged


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize(
    "work", ["model.set_params(n_estimators=10**5).fit(X, y)", "model.predict(X)"]
)
def test_the_process_can_exit_while_a_daemon_thread_is_in_the_core(n_jobs, work):
    script = f"""
model = hornbeam.RandomForestClassifier(3, n_jobs={n_jobs}).fit(X, y)
class SlowExit:
    def __del__(self, sleep=time.sleep):
        sleep(0.3)
time.slow_exit = SlowExit()
def work():
    while True:
        {work}
threading.Thread(target=work, daemon=True).start()
time.sleep(0.2)
print("done")
"""
    assert run_python(SETUP + script) == "done"


@linux_only
@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="the sanitizer replaces the allocator")
def test_running_out_of_memory_is_a_memory_error():
    script = """
import resource
model = hornbeam.RandomForestClassifier(4, n_jobs=2).fit(X, y)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**27, -1))
try:
    model.fit(np.broadcast_to(X[:, :1], (len(X), 10**5)), y)
except MemoryError as error:
    print(error, model.n_features_in_)
"""
    assert run_python(SETUP + script) == "hornbeam ran out of memory. 10"


def test_the_environment_can_force_an_instruction_set():
    name = _core.instruction_sets()[0]
    shown = run_python(
        "import hornbeam as h; h.show_config()", env=os.environ | {"HORNBEAM_ISA": name}
    )
    assert f"instruction set: {name}\n" in shown
    with pytest.raises(AssertionError, match=f"HORNBEAM_ISA is 'mmx'.*: {name}"):
        run_python("import hornbeam", env=os.environ | {"HORNBEAM_ISA": "mmx"})


def test_threads_that_a_network_started_still_keep_tiny_numbers():
    script = """
    import numpy as np, hornbeam, warnings
    warnings.simplefilter("ignore")
    X = np.random.default_rng(0).random((400, 300))
    network = hornbeam.MLPClassifier((300,), max_iter=1, standardize=False, n_jobs=2)
    network.fit(X, X[:, 0] > 0.5)
    forest = hornbeam.StreamingRandomForestClassifier(8, random_state=0)
    states = [
        forest.set_params(n_jobs=n).fit(X * 1e-160, X[:, 0] > 0.5)._model.to_arrays()["reals"]
        for n in (1, 2)
    ]
    print(np.array_equal(*states))
    """
    assert run_python(script) == "True"
