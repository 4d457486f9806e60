"""Ridge, Lasso and ElasticNet, against their optimality conditions and scikit-learn's objective."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from helpers import assert_strictly_close
from hornbeam import ElasticNet, Lasso, LinearRegression, Ridge

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

# Rows, columns and density: one table for each method.
SHAPES = [
    (200, 12, 1),
    (30, 50, 1),
    (61, 203, 1),
    (300, 150, 0.05),
    (90, 400, 0.05),
    (200, 20, 0.3),
]
MODELS = [Ridge, Lasso, ElasticNet]


def problem(rows, columns, density, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(0.5, size=(rows, columns)) + rng.normal(size=(rows, 1))
    X *= rng.random(X.shape) < density
    return X, X[:, :8] @ rng.normal(size=(8, 2)) + rng.normal(3, size=(rows, 2))


def stored(X, density):
    return X if density == 1 else sparse.csr_matrix(X)


def objectives(model, X, y, weights):
    coef = np.atleast_2d(model.coef_)
    errors = np.average((y - model.predict(X)).T ** 2, axis=-1, weights=weights) / 2
    ratio = getattr(model, "l1_ratio", 0)
    alpha = np.divide(model.alpha, 1 if hasattr(model, "l1_ratio") else weights.sum())
    return errors + alpha * (ratio * np.abs(coef) + (1 - ratio) / 2 * coef**2).sum(axis=1)


@pytest.mark.parametrize("cls", MODELS)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("positive", [False, True])
def test_the_optimum_is_scikit_learns(cls, shape, fit_intercept, positive):
    X, y = problem(*shape)
    weights = np.arange(len(y)) % 4 / 2
    settings = {"fit_intercept": fit_intercept, "positive": positive}
    settings["alpha"] = np.array([0.5, 20]) if cls is Ridge else 0.03
    theirs = getattr(linear_model, cls.__name__)(**settings, tol=1e-9, max_iter=10**5)
    best = objectives(theirs.fit(X, y, weights), X, y, weights)
    for tol, excess in ((1e-4, 1e-3), (1e-9, 1e-9)):
        ours = cls(**settings, tol=tol, max_iter=5000).fit(stored(X, shape[2]), y, weights)
        reached = objectives(ours, X, y, weights)
        assert (reached <= best * (1 + excess)).all()
        assert not positive or ours.coef_.min() >= 0
        if cls is not Ridge:
            assert (reached - best <= ours.dual_gap_ + 1e-12).all()
    assert_strictly_close(ours.coef_, theirs.coef_, atol=2e-3)


@pytest.mark.parametrize("cls", MODELS)
@pytest.mark.parametrize("y_shape", [(200,), (200, 1), (200, 2)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_attributes_have_scikit_learns_shapes(cls, y_shape, dtype):
    X, y = problem(200, 12, 1)
    X, y = pd.DataFrame(X.astype(dtype)), np.resize(y, y_shape)
    ours, theirs = cls().fit(X, y), getattr(linear_model, cls.__name__)().fit(X, y)
    for name in {"coef_", "intercept_", "dual_gap_"} & vars(theirs).keys():
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name))
    assert ours.coef_.dtype == theirs.coef_.dtype
    assert ours.predict(X).shape == theirs.predict(X).shape


@pytest.mark.parametrize("cls", MODELS)
@pytest.mark.parametrize("shape", SHAPES)
def test_offsets_change_nothing(cls, shape):
    X, y = problem(*shape)
    X[:, 0] = np.arange(len(X)) % 7
    moved = X + np.eye(shape[1])[0] * 1.7e9
    plain = cls(0.1, tol=1e-8).fit(X, y[:, 0] + X[:, 0])
    model = cls(0.1, tol=1e-8).fit(stored(moved, shape[2]), y[:, 0] + X[:, 0] + 1e8)
    np.testing.assert_allclose(model.predict(moved) - 1e8, plain.predict(X), atol=1e-3)


@pytest.mark.parametrize("cls", MODELS)
@pytest.mark.parametrize("shape", SHAPES)
def test_a_huge_column_hides_no_other(cls, shape):
    X, y = problem(*shape)
    # At either size the column's penalty is negligible.
    large, huge = (X * np.where(np.arange(shape[1]) == 0, size, 1) for size in (1e4, 1e10))
    expected = cls(0.1, tol=1e-8, max_iter=10**4).fit(large, y).predict(large)
    model = cls(0.1).fit(stored(huge, shape[2]), y)
    np.testing.assert_allclose(model.predict(huge), expected, atol=0.02)


@pytest.mark.parametrize("cls", [Ridge, Lasso])
def test_without_an_intercept_two_timestamps_give_their_difference(cls):
    rng = np.random.default_rng(0)
    X = 1.7e9 + rng.integers(0, 100, (300, 2))
    model = cls(0.01, fit_intercept=False).fit(X, X[:, 0] - X[:, 1])
    np.testing.assert_allclose(model.coef_, [1, -1], atol=1e-3)


@pytest.mark.parametrize("cls", MODELS)
def test_no_penalty_gives_least_squares(cls):
    X, y = problem(200, 12, 1)
    X[:, 3] = 0.1
    expected = LinearRegression().fit(X, y)
    np.testing.assert_allclose(cls(0).fit(X, y).coef_, expected.coef_, atol=1e-4)


@pytest.mark.parametrize("cls", MODELS)
def test_threads_change_no_bit_of_a_wide_or_sparse_fit(cls):
    for shape in ((150, 1500, 1), (3000, 600, 0.1)):
        X, y = problem(*shape)
        one, three = (cls(0.3, n_jobs=n).fit(stored(X, shape[2]), y[:, 0]) for n in (1, 3))
        np.testing.assert_array_equal(one.coef_, three.coef_)


def test_a_warm_start_goes_on_and_too_few_sweeps_warn():
    X, y = problem(61, 203, 1)
    model = Lasso(0.05, warm_start=True, max_iter=2)
    with pytest.warns(ConvergenceWarning, match="Objective did not converge"):
        model.fit(X, y[:, 0])
    assert model.n_iter_ == 2
    assert model.set_params(max_iter=1000).fit(X, y[:, 0]).n_iter_ > 10
    assert model.fit(X, y[:, 0]).n_iter_ <= 1
    np.testing.assert_array_equal(model.sparse_coef_.toarray()[0], model.coef_)
    with pytest.warns(ConvergenceWarning, match="Ridge did not converge in 2"):
        Ridge(max_iter=2).fit(stored(problem(61, 203, 0.05)[0], 0), y)


@pytest.mark.parametrize("alpha", [[1, 2, 3], [1, -1], [np.nan]])
def test_bad_penalties_are_refused(alpha):
    with pytest.raises(ValueError, match=r"number of penalties|not negative"):
        Ridge(alpha).fit(*problem(20, 9, 1))


def test_ridge_with_a_tiny_penalty_gives_the_shortest_fit_to_a_wide_table():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20, 40)), rng.normal(size=20)
    model = Ridge(1e-14, fit_intercept=False).fit(X, y)
    np.testing.assert_allclose(model.coef_, np.linalg.pinv(X) @ y, atol=1e-10)
