"""`partial_fit` beside other calls, for every estimator that has it."""

import copy
import inspect
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.base import clone, is_classifier

import hornbeam as hb
from helpers import frequent_switches

INCREMENTAL = [
    cls
    for cls in map(vars(hb).get, hb.__all__)
    if inspect.isclass(cls) and hasattr(cls, "partial_fit") and hasattr(cls(), "partial_fit")
]

pytestmark = pytest.mark.parametrize("cls", INCREMENTAL)


def small(cls):
    wanted = {"random_state": 0, "n_estimators": 2, "n_components": 2, "n_jobs": 1}
    return cls(**{name: wanted[name] for name in wanted.keys() & cls().get_params()})


def batch_for(cls):
    rng = np.random.default_rng(0)
    shape = {"Conv": (40, 8, 8), "Recu": (40, 3, 2)}.get(cls.__name__[:4], (40, 4))
    return rng.random(shape), rng.integers(0, 3, 40)


def learn(model, X, y):
    return model.partial_fit(X, y, **({"classes": [0, 1, 2]} if is_classifier(model) else {}))


def output_of(model, X):
    names = ("predict_proba", "decision_function", "predict", "transform")
    return next(getattr(model, name) for name in names if hasattr(model, name))(X).tobytes()


class Stalling:
    """An array that keeps its reader waiting."""

    def __init__(self, values):
        self.ndim, self.shape = values.ndim, values.shape
        self.values, self.entered, self.released = values, threading.Event(), threading.Event()

    def __array__(self, dtype=None, copy=None):
        self.entered.set()
        assert self.released.wait(20)
        return self.values


def test_concurrent_calls_lose_no_batch_even_the_first(cls):
    X, y = batch_for(cls)
    model, expected, stalling = small(cls), small(cls), Stalling(X)
    for _ in range(13):
        learn(expected, X, y)
    with ThreadPoolExecutor(4) as pool, frequent_switches():
        first = pool.submit(learn, model, stalling, y)
        assert stalling.entered.wait(20)
        rest = [pool.submit(learn, model, X, y) for _ in range(12)]
        stalling.released.set()
        assert all(future.result() is model for future in (first, *rest))
    assert output_of(model, X) == output_of(expected, X)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert output_of(twin, X) == output_of(model, X)
    assert not clone(model).__sklearn_is_fitted__()


def test_a_prediction_or_a_pickle_is_from_between_two_batches(cls):
    X, y = batch_for(cls)
    batches = [(X * 1.2**i + i, np.roll(y, i)) for i in range(20)]
    serial = small(cls)
    allowed = {output_of(learn(serial, *batch), X) for batch in batches}
    model = learn(small(cls), *batches[0])
    with ThreadPoolExecutor(1) as pool, frequent_switches():
        learning = pool.submit(lambda: [learn(model, *batch) for batch in batches[1:]])
        while not learning.done():
            assert output_of(model, X) in allowed
            assert output_of(pickle.loads(pickle.dumps(model)), X) in allowed
        learning.result()


def test_a_prediction_outlasts_a_batch(cls):
    X, y = batch_for(cls)
    model, stalling = learn(small(cls), X, y), Stalling(X)
    before = output_of(model, X)
    with ThreadPoolExecutor(1) as pool:
        predicting = pool.submit(output_of, model, stalling)
        assert stalling.entered.wait(20)
        after = output_of(learn(model, X * 50 + 7, y[::-1] // 2), X)
        stalling.released.set()
        assert predicting.result() in (before, after)
    assert output_of(model, X) == after != before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_within_a_batch_can_learn(cls):
    X, y = batch_for(cls)
    model, stalling = learn(small(cls), X, y), Stalling(X)
    expected = output_of(learn(copy.deepcopy(model), X, y), X)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(learn, model, stalling, y)
        assert stalling.entered.wait(20)
        if (child := os.fork()) == 0:
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(30)
                os._exit(output_of(learn(model, X, y), X) != expected)
            finally:
                os._exit(2)
        stalling.released.set()
    assert os.waitpid(child, 0)[1] == 0
