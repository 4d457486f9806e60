"""Least squares against an SVD, on every route."""

import signal
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import load_diabetes
from sklearn.preprocessing import PolynomialFeatures

from hornbeam import LinearRegression, Ridge
from hornbeam._linear import algebra


@given(
    shape=st.sampled_from([(1, 1), (3, 8), (50, 1), (700, 12), (600, 150), (40, 200)]),
    outputs=st.sampled_from([(), (1,), (3,)]),
    fit_intercept=st.booleans(),
    weighted=st.booleans(),
    dependent=st.booleans(),
    is_sparse=st.booleans(),
)
def test_it_is_scikit_learns_solution(
    shape, outputs, fit_intercept, weighted, dependent, is_sparse
):
    rng = np.random.default_rng(0)
    X = rng.normal(1, size=shape) * (rng.random(shape) < 0.6) * rng.uniform(0.5, 5, shape[1])
    y = rng.normal(3, size=(shape[0], *outputs))
    weights = rng.integers(0, 4, shape[0]) + (np.arange(shape[0]) == 0) if weighted else None
    if dependent and shape[1] > 3:
        X[:, 0], X[:, 3] = 2 * X[:, 1] - X[:, 2], 0
    theirs = linear_model.LinearRegression(fit_intercept=fit_intercept).fit(X, y, weights)
    ours = LinearRegression(fit_intercept=fit_intercept, tol=1e-12 if is_sparse else 1e-6)
    ours.fit(sparse.csc_array(X) if is_sparse else X, y, weights)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-8)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-8)
    for ours_value, value in [
        (ours.predict(X), theirs.predict(X)),
        (ours.coef_, theirs.coef_),
        (ours.intercept_, theirs.intercept_),
    ]:
        assert (np.shape(ours_value), np.result_type(ours_value)) == (
            np.shape(value),
            np.result_type(value),
        )
    if not is_sparse:
        assert ours.rank_ == theirs.rank_
        size = len(ours.singular_)
        np.testing.assert_allclose(ours.singular_, theirs.singular_[:size], atol=1e-5)


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("scales", "offsets"), [([1e7, 1], 0), ([1e150, 1e-150], 0), ([1, 1], [1.7e9, 0])]
)
def test_units_and_offsets_do_not_matter(hold, scales, offsets):
    base = np.random.default_rng(0).integers(-50, 50, (2000, 2))
    X, y = hold(base * np.array(scales, float) + offsets), base @ [2.0, -3.0] + 1
    model = LinearRegression().fit(X, y)
    np.testing.assert_allclose(model.coef_ * scales, [2, -3], rtol=1e-10)
    assert model.score(X, y) == pytest.approx(1, abs=1e-12)


def test_dependent_columns_of_very_different_scales():
    rng = np.random.default_rng(0)
    categories = np.eye(4)[rng.integers(0, 4, 500)]
    X = np.column_stack([categories, rng.normal(size=500) * 1e9, rng.normal(size=500) * 1e-9])
    model = LinearRegression().fit(X, X @ [-3, -1, 1, 3, 1e-9, 1e9])
    np.testing.assert_allclose(model.coef_, [-3, -1, 1, 3, 1e-9, 1e9], rtol=1e-8)
    assert model.rank_ == 5


def test_an_ill_conditioned_polynomial_is_refined():
    X = np.vander(np.linspace(0, 1, 300), 8, increasing=True)[:, 1:]
    np.testing.assert_allclose(LinearRegression().fit(X, X.sum(axis=1)).coef_, 1, rtol=1e-9)


def test_a_wide_table_with_repeated_rows_and_a_huge_column():
    rng = np.random.default_rng(0)
    X = np.tile(rng.normal(size=(20, 300)), (2, 1))
    X[:, 0] *= 1e7
    y = np.tile(rng.normal(size=20), 2)
    assert LinearRegression().fit(X, y).score(X, y) == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("shape", [(300, 10), (8, 20), (30, 20_000)])
def test_positive_coefficients(shape):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=shape), rng.normal(size=(shape[0], 2))
    weights = rng.random(shape[0])
    ours = LinearRegression(positive=True).fit(X, y, weights)
    theirs = linear_model.LinearRegression(positive=True).fit(X, y, weights)
    assert ours.coef_.min() == 0
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-8)


def test_nearly_dependent_columns_never_spoil_the_fit():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    cubic = PolynomialFeatures(3).fit_transform(X)
    assert LinearRegression().fit(cubic, y).score(cubic, y) > 0.78
    x = np.linspace(0, 10, 500)
    assert (
        LinearRegression().fit(np.vander(x, 16), np.sin(x)).score(np.vander(x, 16), np.sin(x))
        > 0.99
    )
    rng = np.random.default_rng(0)
    a, b = rng.uniform(1e7, 1e9, (2, 500))
    rate = rng.uniform(0, 0.05, 500)
    X, y = np.column_stack([a, b, a + b, rate]).astype(np.float32), a / 1e9 + 20 * rate
    assert LinearRegression().fit(X, y + rng.normal(0, 0.01, 500)).score(X, y) > 0.999


def test_a_large_sparse_table_with_constant_and_huge_columns():
    rng = np.random.default_rng(0)
    categories, y = np.eye(200)[rng.integers(0, 200, 1000)], rng.normal(size=1000)
    X = np.column_stack([categories, np.full(1000, 0.1)])
    ours, theirs = LinearRegression().fit(sparse.csr_array(X), y), LinearRegression().fit(X, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    X[:, -1] = 1.7e9 + rng.normal(0, 1e7, 1000)
    y = X[:, :-1] @ rng.normal(size=200) + X[:, -1] / 1e7
    assert LinearRegression().fit(sparse.csr_array(X), y).score(X, y) > 0.99999


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("spread", [30, 300, 900, 1e6])
def test_a_sparse_table_in_mixed_units_is_solved(spread):
    X = sparse.random(1000, 200, density=0.05, random_state=0).tocsr()
    y = X @ np.random.default_rng(0).normal(size=200)
    X = X @ sparse.diags(np.geomspace(1, spread, 200))
    assert LinearRegression().fit(X, y).score(X, y) > 0.99999


def test_a_sparse_table_in_tiny_units_is_solved():
    X = sparse.random(600, 140, density=0.1, random_state=0).tocsr() * 1e-12
    y = X @ np.arange(140.0)
    assert LinearRegression().fit(X, y).score(X, y) > 0.99999


@pytest.mark.parametrize("shape", [(30, 100), (40, 300)])
@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize(("copies", "unit"), [(1, 1e14), (3, 1e100), (-60, 1e14)])
def test_huge_columns_do_not_hide_the_others_in_a_wide_table(
    shape, hold, positive, fit_intercept, copies, unit
):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    y = X[:, -2:] @ [[2, 0], [1, 3]]
    X[:, :copies] = X[:, :1] * unit
    model = LinearRegression(positive=positive, fit_intercept=fit_intercept, tol=1e-10)
    model.fit(hold(X), y, rng.uniform(0.5, 2, len(y)))
    np.testing.assert_allclose(model.predict(X), y, atol=1e-6)


def test_a_huge_column_leaves_the_shortest_solution_for_the_rest():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 300)) * 10 ** rng.uniform(-1, 1, 300), rng.normal(size=40)
    # So huge a column costs no length, so the rest fit what it and the intercept cannot.
    others = np.linalg.svd(np.column_stack([X[:, 0], np.ones(40)]))[0][:, 2:].T
    expected = np.linalg.pinv(others @ X[:, 1:]) @ others @ y
    X[:, 0] *= 1e14
    model = LinearRegression().fit(X, y)
    np.testing.assert_allclose(model.coef_[1:], expected, atol=1e-9)
    assert model.rank_ == 39


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("dependent", [False, True])
@pytest.mark.parametrize("shape", [(1, 200), (300, 1), (200, 60), (25, 20), (40, 200), (130, 140)])
def test_the_routes_for_large_tables_give_the_same_fit(monkeypatch, positive, dependent, shape):
    rng = np.random.default_rng(0)
    X, y = rng.random(shape) + rng.random((shape[0], 1)), rng.normal(size=(shape[0], 3))
    y[:, 1], y[:, 2] = X.sum(axis=1) * 1e-9, 0
    if dependent:
        X[:, ::3], X[::4] = X[:, -1:], X[-1]
    model = LinearRegression(positive=positive, fit_intercept=not dependent)
    expected = model.fit(X, y).predict(X)
    monkeypatch.setattr(algebra, "MAX_SHORT_COST", 0)
    units = [1, 1e-9, 1]
    np.testing.assert_allclose(model.fit(X, y).predict(X) / units, expected / units, atol=1e-8)
    assert model.coef_.min() >= 0 or not positive


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="sends itself a POSIX signal")
def test_ctrl_c_does_not_wait_for_lapack(monkeypatch):
    monkeypatch.setattr(algebra, "MAX_SHORT_COST", 0)
    released, finished = threading.Event(), threading.Event()

    def slow(_):
        released.wait(0.2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        released.wait(10)
        finished.set()

    monkeypatch.setattr(np.linalg, "eigvalsh", slow)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            LinearRegression().fit([[0], [1], [2]], [0, 1, 2])
        assert not finished.is_set()
    finally:
        signal.signal(signal.SIGINT, previous)
        released.set()


def test_a_tiny_tol_keeps_directions_that_the_normal_equations_cannot_see():
    rng = np.random.default_rng(0)
    x, y = rng.random((30, 1)), rng.normal(size=30)
    fitted = np.polynomial.Chebyshev.fit(x[:, 0], y, 15)(x[:, 0])
    model = LinearRegression(tol=1e-16).fit(x ** np.arange(1, 16), y)
    assert model.rank_ == 15
    np.testing.assert_allclose(model.predict(x ** np.arange(1, 16)), fitted, atol=1e-3)
    collinear = np.column_stack([x, 2 * x + 1000])
    coef = model.fit(collinear, y).coef_
    assert (model.rank_, coef[1]) == (1, pytest.approx(2 * coef[0]))


@pytest.mark.parametrize("seed", range(4))
def test_columns_that_are_tiny_in_most_rows(seed):
    rng = np.random.default_rng(seed)
    X = np.exp(-0.5 * ((rng.random((200, 1)) - np.linspace(0, 1, 100)) / 0.001) ** 2)
    y = rng.normal(size=200)
    centred = X - X.mean(axis=0)
    expected = np.linalg.solve(centred.T @ centred + np.eye(100), centred.T @ y)
    np.testing.assert_allclose(Ridge().fit(X, y).coef_, expected, atol=1e-9)
