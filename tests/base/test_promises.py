"""What every public estimator promises. A new one joins by being in `hornbeam.__all__`."""

import os
import pickle
import sys
from ast import literal_eval
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

import hornbeam
from helpers import PUBLIC, RECURRENT, data_for, output, run_python, small

pytestmark = [
    pytest.mark.parametrize("cls", PUBLIC),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


@cache
def fitted(cls):
    X, y = data_for(cls, 2500, 16)
    model = small(cls, n_jobs=2).fit(X, y)
    return model, X, output(model, X)


def test_threads_change_no_bit(cls):
    X, y = data_for(cls, 2500, 16)
    for n_jobs in (1, 3):
        found = output(small(cls, n_jobs=n_jobs).fit(X, y), X)
        np.testing.assert_array_equal(found, fitted(cls)[2])


def test_many_threads_predict_at_once(cls):
    model, X, expected = fitted(cls)
    model = pickle.loads(pickle.dumps(model))  # so that the threads race to build what is lazy
    with ThreadPoolExecutor(4) as pool:
        parts = pool.map(lambda rows: output(model, rows), np.split(X, [1, 2, 9, 70, 800, 1600]))
    np.testing.assert_array_equal(np.concatenate(list(parts)), expected)


def test_pickles_and_files_predict_alike(cls, tmp_path):
    model, X, expected = fitted(cls)
    hornbeam.save(model, tmp_path / "model")
    for copy in (pickle.loads(pickle.dumps(model)), hornbeam.load(tmp_path / "model")):
        assert copy.get_params() == model.get_params()
        np.testing.assert_array_equal(output(copy, X), expected)


def test_a_failed_fit_changes_nothing(cls):
    model = small(cls).fit(*data_for(cls, 60, 4))
    before = pickle.dumps(model)
    X, y = data_for(cls, 90, 16)
    X.flat[-1], y = np.inf, y % 2
    if hasattr(cls, "n_trees_per_iteration_"):  # gradient boosting takes infinities in X
        y = np.append(y[1:], np.inf)
    with pytest.raises(ValueError, match=r"inf|continuous"):
        model.fit(X, y)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(("rows", "columns"), [(10**9 + 1, 4), (10**4, 2**24 + 1)])
def test_a_table_past_the_limits_is_refused_unread(cls, rows, columns):
    # Reading either would take minutes, or more memory than there is.
    shape = (rows, 1, columns) if cls in RECURRENT else (rows, columns)
    with pytest.raises(ValueError, match="hornbeam takes at most"):
        small(cls).fit(np.broadcast_to(0.0, shape), np.broadcast_to(0, rows))


def test_input_is_left_as_it_was(cls):
    X, y = data_for(cls, 80, 4)
    tables = [X, X.astype(np.float32, order="F")]
    if get_tags(cls()).input_tags.sparse:
        unsorted = sparse.csr_array(abs(X))[:, ::-1]
        assert not unsorted.has_sorted_indices
        tables.append(unsorted)
    extra = (
        {"sample_weight": np.arange(80.0) % 4} if has_fit_parameter(cls, "sample_weight") else {}
    )
    for given in tables:
        parts = [given.data, given.indices, given.indptr] if sparse.issparse(given) else [given]
        parts += [y, *extra.values()]
        before = [part.tobytes() for part in parts]
        output(small(cls).fit(given, y, **extra), given)
        assert [part.tobytes() for part in parts] == before


@cache
def launch(trial):
    """Two processes share out the classes. Futures keep a failure too, so none is run again."""
    names = [cls.__name__ for cls in PUBLIC]
    scripts = [f"import trials; trials.run(trials.{trial}, {names[i::2]})" for i in range(2)]
    with ThreadPoolExecutor(2) as pool:
        return [
            pool.submit(run_python, script, cwd=Path(__file__).parents[1]) for script in scripts
        ]


def verdicts(trial):
    """By class name, what a function of trials.py returns."""
    first, second = (literal_eval(future.result()) for future in launch(trial))
    return first | second


in_own_process = pytest.mark.skipif(
    sys.platform != "linux" or "ASAN_OPTIONS" in os.environ,
    reason="needs Linux, its own allocator and full speed",
)


@in_own_process
def test_a_forked_child_fits_the_same_model(cls):
    assert verdicts("fit_after_fork")[cls.__name__] == 0


@in_own_process
def test_ctrl_c_is_heard_within_a_second_and_changes_nothing(cls):
    longest_deafness, is_unchanged = verdicts("interrupt")[cls.__name__]
    assert longest_deafness < 1
    assert is_unchanged


@in_own_process
def test_a_thousand_fits_leak_nothing(cls):
    # The smallest block that could be lost is 16 bytes.
    assert verdicts("bytes_lost_per_fit")[cls.__name__] < 16


@in_own_process
def test_a_memory_cap_gives_a_memory_error(cls):
    outcomes = verdicts("fit_under_caps")[cls.__name__]
    # An isolation forest holds only its samples.
    assert outcomes[0] == "MemoryError, model unchanged" or cls is hornbeam.IsolationForest
    assert set(outcomes) <= {"MemoryError, model unchanged", "fitted or still fitting"}


def test_a_reader_finds_a_fit_within_five_ancestors(cls):
    ancestors = [base for base in cls.__mro__[1:] if base.__module__.startswith("hornbeam")]
    assert len(ancestors) <= 5
