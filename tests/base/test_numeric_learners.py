"""What networks and linear models promise alike."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from threadpoolctl import threadpool_info

from data.test_input import BAD_X, LAYOUTS, whole_numbers, with_cell
from helpers import NUMERIC, output, small, table
from hornbeam import (
    LinearRegression,
    LogisticRegression,
    MLPClassifier,
    MLPRegressor,
    Perceptron,
    SGDRegressor,
)
from hornbeam._base.threads import one_blas_thread

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

WIDE = {"hidden_layer_sizes": (300, 130), "max_iter": 2}


@pytest.mark.parametrize(
    ("cls", "settings"),
    [
        (MLPClassifier, WIDE | {"dropout": 0.3, "batch_size": 333}),
        (MLPClassifier, WIDE | {"dropout": 0.3, "batch_size": 2500, "solver": "sgd"}),
        (MLPRegressor, WIDE | {"batch_size": 1000, "dtype": "float64", "early_stopping": True}),
        (MLPRegressor, WIDE | {"solver": "lbfgs"}),
        (LogisticRegression, {"max_iter": 12}),
        (LinearRegression, {}),
        (Perceptron, {}),
    ],
)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_results_are_bit_identical_at_any_thread_count(cls, settings, is_sparse):
    X, y = table(rows=4000, columns=150, classes=5)
    X = sparse.csr_array(X * (X > 1)) if is_sparse else X.astype(np.float32)
    weights = np.linspace(0, 2, len(y))
    results = {
        output(small(cls, **settings, n_jobs=n).fit(X, y, sample_weight=weights), X).tobytes()
        for n in (1, 2, 5)
    }
    assert len(results) == 1


@pytest.mark.parametrize("cls", NUMERIC)
def test_dtypes_and_layouts_give_the_same_model(cls):
    X, y = whole_numbers()
    settings = {"eta0": 1e-5} if cls is SGDRegressor else {}  # or it diverges on these numbers
    expected = output(small(cls, **settings).fit(X, y), X)
    mixed = {"mixed frame": lambda X: pd.DataFrame(np.tile(X, (40, 1))).astype({0: "i2"})[:300]}
    for name, hold in (LAYOUTS | mixed).items():
        # Logistic regression works in float32 on data that float32 holds.
        tolerance = 1e-4 if cls is LogisticRegression else 0
        model = small(cls, **settings).fit(hold(X), y)
        if isinstance(coef := vars(model).get("coef_"), np.ndarray) and coef.dtype == np.float32:
            tolerance = max(tolerance, 1e-6 * np.abs(expected).max())
        np.testing.assert_allclose(output(model, hold(X)), expected, 0, tolerance, err_msg=name)


@pytest.mark.parametrize("cls", NUMERIC)
def test_rows_are_predicted_alike_in_any_batch_and_container(cls):
    X, y = table(rows=12_000)
    X[X < 0] = 0
    frame = pd.DataFrame(X.round()).add_prefix("x").astype({"x1": "i1", "x2": "f4"})
    model = small(cls).fit(frame[:300], y[:300])
    whole = output(model, frame)
    np.testing.assert_array_equal(output(model, frame[5:9]), whole[5:9])
    np.testing.assert_array_equal(output(model, frame.iloc[7].to_dict()), whole[7:8])
    for data in (X, sparse.coo_array(X)):
        model.fit(data, y)
        np.testing.assert_allclose(output(model, sparse.csc_matrix(X)), output(model, X), atol=1e-5)


FAULTS = BAD_X | {
    "dates": (lambda X: X.astype(int).astype("datetime64[D]"), "Column 0 .* dates"),
    "text column": (lambda X: pd.DataFrame(X).astype({4: str}), "Column 4 .* strings.*Encoder"),
    "category column": (lambda X: pd.DataFrame(X).astype({1: "category"}), "Column 1 .* categ"),
    "missing": (lambda X: with_cell(X, np.nan), r"NaN \(row 5, column 2\).*SimpleImputer"),
    "sparse, missing": (
        lambda X: sparse.csr_array(with_cell(X, np.nan)),
        r"NaN \(row 5, column 2\)",
    ),
    "sparse, empty": (lambda X: sparse.csr_array(X[:0]), "0 sample"),
}


@pytest.mark.parametrize("cls", NUMERIC)
@pytest.mark.parametrize("fault", FAULTS)
def test_bad_features_are_refused_and_nothing_is_lost(cls, fault):
    X, y = table()
    spoil, message = FAULTS[fault]
    model = small(cls).fit(X, y)
    before = output(model, X)
    for method in ("fit", "partial_fit", "predict"):
        if hasattr(model, method):
            with pytest.raises((ValueError, TypeError), match=message):
                getattr(model, method)(spoil(X), *[y] * (method != "predict"))
    np.testing.assert_array_equal(output(model, X), before)


@pytest.mark.parametrize("cls", NUMERIC)
def test_a_damaged_sparse_matrix_is_refused(cls):
    X, y = table(columns=200)
    X = sparse.csr_array(X * (X > 2))
    X.indices[7] = 200
    with pytest.raises(ValueError, match="column index is out of range"):
        small(cls).fit(X, y)


def test_one_thread_may_limit_blas_and_another_release_it():
    def counts():
        return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}

    before = counts()
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        for enters, leaves in [(first, second), (second, first)]:
            enters.submit(one_blas_thread.__enter__).result()
            limited = counts()
            leaves.submit(one_blas_thread.__exit__).result()
            assert (limited, counts()) == ({1}, before)


def test_concurrent_fits_leave_blas_as_it_was():
    X, y = table()
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        coefs = list(pool.map(lambda _: LogisticRegression().fit(X, y).coef_.tobytes(), range(12)))
    assert len(set(coefs)) == 1
    assert threadpool_info() == before


@pytest.mark.parametrize(
    "cls", [MLPClassifier, MLPRegressor, LinearRegression, LogisticRegression, Perceptron]
)
def test_format_1_still_opens(cls):
    path = Path(__file__).parents[1] / "fixtures" / f"format1_{cls.__name__}.pickle"
    model, X, expected = pickle.loads(path.read_bytes())
    np.testing.assert_allclose(output(model, X), expected, atol=1e-5)
    assert b"hornbeam._" not in pickle.dumps(model)


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("_network.values", lambda a: a[:-1]),
        ("_network.values", lambda a: a * np.nan),
        ("_network.means", lambda a: a[:3]),
    ],
)
def test_a_damaged_network_is_refused(name, spoil):
    state = small(MLPClassifier).fit(*table()).__getstate__()
    state["_state"][1][name] = spoil(state["_state"][1][name])
    with pytest.raises(ValueError, match="Damaged model"):
        MLPClassifier().__setstate__(state)
