"""Ridge, Lasso and ElasticNet, against their optimality conditions and scikit-learn's objective."""

import pickle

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
@pytest.mark.filterwarnings("ignore:With alpha=0")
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


@pytest.mark.parametrize("alpha", [1e-30, 1e-14, 1e-11, 1e-8])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("positive", [False, True])
def test_a_tiny_penalty_shares_a_coefficient_among_collinear_columns(
    alpha, fit_intercept, positive
):
    if positive and alpha < 1e-20:
        alpha = 1e-16  # the objective cannot tell a smaller one from 0
    rng = np.random.default_rng(0)
    base = rng.normal(size=(200, 3))
    X = np.column_stack([base, 3 * base[:, 0], base[:, 1] + base[:, 2]])
    y = base @ [2, 3, 4] + rng.normal(size=200)
    model = Ridge(alpha, fit_intercept=fit_intercept, positive=positive).fit(X, y)
    expected = np.linalg.pinv(X - X.mean(axis=0) * fit_intercept, 1e-10) @ y
    np.testing.assert_allclose(model.coef_, expected, atol=1e-6 if positive else 1e-9)


def test_a_default_penalty_shares_a_coefficient_among_huge_copies():
    X, y = problem(200, 8, 1)
    X[:, 0] *= 1e9
    coef = Ridge().fit(np.column_stack([X, 2 * X[:, 0]]), y).coef_
    np.testing.assert_allclose(coef[:, -1], 2 * coef[:, 0], rtol=1e-6)


@pytest.mark.parametrize("cls", [LinearRegression, Ridge])
@pytest.mark.parametrize("flaw", [None, "collinear", "tiny", "huge"])
def test_float32_products_of_a_large_table_leave_no_trace(cls, flaw):
    X, y = problem(20_000, 200, 1)
    X[:, 1] = {"collinear": 2 * X[:, 0], None: X[:, 1] + 1000}.get(flaw, 0)
    if flaw in ("tiny", "huge"):  # in rows that the sample misses
        X[[1, 3], 1], y[[1, 3]] = 1e-30 if flaw == "tiny" else 1e30, 1000
    X = X.astype(np.float32)
    narrow, wide = cls().fit(X, y), cls().fit(X.astype(float), y)
    tolerance = 1e-8 if cls is LinearRegression else 1e-6  # Ridge's `coef_` is float32
    np.testing.assert_allclose(narrow.coef_, wide.coef_, rtol=tolerance, atol=tolerance / 10)
    np.testing.assert_allclose(narrow.predict(X), wide.predict(X), atol=100 * tolerance)
    if cls is LinearRegression:
        assert narrow.rank_ == wide.rank_
        np.testing.assert_allclose(narrow.singular_, wide.singular_, atol=2e-7 * wide.singular_[0])


@pytest.mark.parametrize("common", [0, 1, 10, 1000])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_float32_products_of_a_wide_table_leave_no_trace(common, fit_intercept):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70, 1500)) + common * rng.normal(size=(70, 1)) * rng.normal(size=1500)
    X, y, weights = X.astype(np.float32), rng.normal(size=(70, 2)), rng.uniform(1, 2, 70)
    settings = {"alpha": np.array([1, 1000]), "fit_intercept": fit_intercept}
    expected = linear_model.Ridge(**settings, solver="svd").fit(X.astype(float), y, weights).coef_
    found = Ridge(**settings).fit(X, y, weights).coef_
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("shape", [SHAPES[0], SHAPES[2], SHAPES[3]])
@pytest.mark.parametrize(("l1_ratio", "positive"), [(1, False), (0.3, True)])
def test_the_path_is_scikit_learns(shape, l1_ratio, positive):
    X, y = problem(*shape)
    y += 10  # so that some column has a positive correlation
    settings = {"l1_ratio": l1_ratio, "positive": positive, "tol": 1e-10, "max_iter": 10**5}
    alphas, coefs, gaps, sweeps = Lasso.path(
        stored(X, shape[2]), y[:, 0], alphas=6, eps=0.02, return_n_iter=True, **settings
    )
    expected = linear_model.enet_path(X, y[:, 0], alphas=alphas, **settings)[1]
    np.testing.assert_allclose(coefs, expected, atol=1e-5)
    assert (alphas[-1] / alphas[0], len(gaps), len(sweeps)) == (pytest.approx(0.02), 6, 6)
    below = ElasticNet.path(X, y[:, 0], alphas=alphas[:1] * [0.999, 1.001], **settings)[1]
    assert below.any(axis=0).tolist() == [False, True]


def test_each_path_is_its_own_models_by_default():
    X, y = problem(20, 9, 1)
    for cls, peer in ((Lasso, linear_model.lasso_path), (ElasticNet, linear_model.enet_path)):
        settings = {"alphas": [0.5, 0.1], "tol": 1e-10, "max_iter": 10**5}
        found, expected = (path(X, y[:, 0], **settings)[1] for path in (cls.path, peer))
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("bad", [{"alphas": [1, -1]}, {"l1_ratio": 0}, {"tol": -1}, {"alpha": 1}])
def test_a_bad_path_is_refused(bad):
    X, y = problem(20, 9, 1)
    with pytest.raises(ValueError, match=next(iter(bad))):
        ElasticNet.path(X, y[:, 0], **bad)
    with pytest.raises(ValueError, match="one target"):
        ElasticNet.path(X, y)


@pytest.mark.parametrize("cls", MODELS)
def test_predictions_are_float32_only_if_all_the_data_is(cls):
    X, y = (part.astype(np.float32) for part in problem(50, 9, 1))
    model = pickle.loads(pickle.dumps(cls().fit(X, y)))
    assert model.predict(X).dtype == np.float32
    assert model.predict(X.astype(float)).dtype == np.float64
    assert model.fit(X, y.astype(float)).predict(X).dtype == np.float64


def test_a_solver_or_gram_matrix_that_does_not_suit_the_data_is_refused():
    X, y = problem(50, 9, 1)
    with pytest.raises(ValueError, match="does not support positive"):
        Ridge(solver="svd", positive=True).fit(X, y)
    with pytest.raises(ValueError, match="intercept on sparse"):
        Ridge(solver="svd").fit(sparse.csr_array(X), y)
    Lasso(precompute=X.T @ X, fit_intercept=False).fit(X, y)
    with pytest.raises(ValueError, match="Gram matrix"):
        Lasso(precompute=2 * X.T @ X, fit_intercept=False).fit(X, y)


@pytest.mark.parametrize("alpha", [1, 1e-4, 1e-8, 1e-14, 0])
def test_a_weak_ridge_on_wide_word_counts_predicts_new_rows_as_the_exact_one(alpha):
    rng = np.random.default_rng(0)
    counts = rng.poisson(3 / np.arange(1, 2001) ** 0.9, (300, 2000)).astype(float)
    X, new = counts[:200], counts[200:]
    y = X @ rng.normal(size=2000) + rng.normal(size=200)
    centred = X - X.mean(axis=0)
    amounts = np.linalg.pinv(centred @ centred.T + alpha * np.eye(200), 1e-12) @ (y - y.mean())
    expected = (new - X.mean(axis=0)) @ centred.T @ amounts + y.mean()
    found = Ridge(alpha).fit(sparse.csr_array(X), y).predict(new)
    np.testing.assert_allclose(found, expected, atol=5e-3 * expected.std())
