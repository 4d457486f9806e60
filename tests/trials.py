"""The parts of test_promises.py that signal, fork or starve their process. Linux only."""

import contextlib
import ctypes
import gc
import os
import pickle
import resource
import signal
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import hornbeam
from helpers import AUTO, data_for, output, small

# How long a long call is watched. Raise it to reach the later stages of each fit.
SECONDS = float(os.environ.get("HORNBEAM_WATCH", "0.25"))


def run(trial, names):
    warnings.simplefilter("ignore")
    results = {}
    for name in names:
        print(name, file=sys.stderr)  # which names the culprit of a crash
        results[name] = trial(getattr(hornbeam, name))
    print(results)


def huge(cls, rows, columns):
    """A table whose rows overlap in memory, so that it takes next to none."""
    values, y = data_for(cls, 4096, 4)
    X = sliding_window_view(np.resize(values.astype(np.float32), rows + columns - 1), columns)
    return X.reshape(rows, -1, *values.shape[2:]), np.resize(y, rows)


def unloaded_clock():
    """Wall time, less the time that the main thread has spent waiting for a free core."""
    statistics = Path("/proc/self/schedstat")
    waited = int(statistics.read_text().split()[1]) if statistics.exists() else 0
    return time.monotonic() - waited / 1e9


@contextlib.contextmanager
def ctrl_c_after(seconds, clock=time.monotonic):
    """Yields the times at which Python could have noticed a signal."""
    heard = [clock()]

    def hear(*_):
        heard.append(clock())
        if heard[-1] > heard[0] + seconds:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, hear)
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    with contextlib.suppress(KeyboardInterrupt):
        try:
            yield heard
        except RuntimeError as error:
            # pybind11's words for a Ctrl-C that lands while NumPy is building its MemoryError.
            if "MemoryError REPLACED BY KeyboardInterrupt" not in str(error):
                raise
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    heard.append(clock())


def fit_after_fork(cls):
    """The child's exit status."""
    X, y = data_for(cls, 2500, 16)
    first = output(small(cls, n_jobs=2).fit(X, y), X)
    if os.fork() == 0:
        signal.alarm(30)
        status = 1
        try:
            status = int((output(small(cls, n_jobs=2).fit(X, y), X) != first).any())
        finally:
            os._exit(status)
    return os.wait()[1]


def interrupt(cls):
    X, y = huge(cls, 1_000_000, 400)
    model = small(cls, n_jobs=2).fit(X[:60], y[:60])
    before, is_refitted = pickle.dumps(model), False
    with ctrl_c_after(SECONDS, unloaded_clock) as in_predict:
        output(model, X)
    with ctrl_c_after(SECONDS, unloaded_clock) as in_fit:
        is_refitted = model.fit(X, y) is model
    deafness = max(np.diff(in_predict).max(), np.diff(in_fit).max())
    return float(deafness), is_refitted or pickle.dumps(model) == before


class HeapFigures(ctypes.Structure):
    """glibc's mallinfo2."""

    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in "arena ordblks smblks hblks mapped usmblks fsmblks used free keepcost".split()  # noqa: SIM905
    )


def bytes_in_use():
    gc.collect()
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = HeapFigures
    heap = mallinfo2()
    return heap.used + heap.mapped + 16 * sys.getallocatedblocks()


def bytes_lost_per_fit(cls):
    X, y = data_for(cls, 12, 4)
    tiny = {"n_estimators": 2, "max_iter": 1, "hidden_layer_sizes": (3,), "n_centers": 3}
    tiny |= {"channels": (2,), "hidden_size": 2, "n_components": 2, "n_iter": 1}
    tiny |= {"families": ["linear"]}
    model = small(cls, **{name: tiny[name] for name in tiny.keys() & cls().get_params()})

    def growth(fits):
        before = bytes_in_use()
        for _ in range(fits):
            output(model.fit(X, y), X)
        return (bytes_in_use() - before) / fits

    # Python's caches can take a thousand fits to fill. A leak goes on after that.
    growth(600 if cls in AUTO else 100)
    fits = 250 if cls in AUTO else 1000  # each is a dozen fits of its members
    return first if (first := growth(fits)) < 8 else growth(fits)


@contextlib.contextmanager
def only_free(megabytes):
    """Caps the address space, and takes up all but this much of what the allocator still has."""
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (megabytes + 9) * 2**20, -1))
    ballast = []
    with contextlib.suppress(MemoryError):
        while True:
            ballast.append(np.empty(2**20, np.uint8))
    del ballast[-megabytes:]
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (-1, -1))


def fit_under_caps(cls):
    X, y = huge(cls, 4_000_000, 16)
    model = small(cls, n_jobs=2).fit(X[:3000], y[:3000])
    before, outcomes = pickle.dumps(model), []
    for megabytes in (4, 50, 150):
        attempt = pickle.loads(before)
        # The first cap must stop the fit, however late a busy machine reaches an allocation.
        seconds = SECONDS if outcomes else 20 * SECONDS
        try:
            with only_free(megabytes), ctrl_c_after(seconds):
                attempt.fit(X, y)
            outcomes.append("fitted or still fitting")
        except MemoryError:
            is_same = (output(attempt, X[:9]) == output(model, X[:9])).all()
            outcomes.append(f"MemoryError, model {'unchanged' if is_same else 'changed'}")
    return outcomes
