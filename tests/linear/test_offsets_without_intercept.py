"""Regression without an intercept on columns with offsets, against a 70-digit solve."""

from decimal import Decimal, localcontext

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import nnls

from hornbeam import ElasticNet, Lasso, LinearRegression, Ridge

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

exact = np.vectorize(lambda value: Decimal(float(value)), [object])


def eliminate(matrix, vector):
    rows = np.column_stack([matrix, vector])
    for i in range(len(rows)):
        pivot = rows[i] / rows[i, i]
        rows = rows - np.outer(rows[:, i], pivot)
        rows[i] = pivot
    return rows[:, -1]


def active_set_optimum(hessian, pulls, l1, positive):
    """Columns join one at a time, each with a sign, and leave when they reach 0."""
    coef, signs = 0 * pulls, np.zeros(len(pulls), object)
    while True:
        left = pulls - hessian @ coef
        gains = ((left if positive else abs(left)) - l1) * (signs == 0)
        if gains[best := gains.argmax()] <= 1e-30:
            return coef
        signs[best] = 1 if left[best] > 0 else -1
        while len(used := np.flatnonzero(signs)):
            goal = eliminate(hessian[np.ix_(used, used)], pulls[used] - l1 * signs[used])
            ends = zip(used, coef[used], goal, strict=True)
            stops = [(now / (now - end), j) for j, now, end in ends if end * signs[j] < 0]
            length, leaving = min(stops, default=(1, None))
            coef[used] += length * (goal - coef[used])
            if leaving is None:
                break
            coef[leaving] = signs[leaving] = 0


def excess_and_optimum(model, coef, X, y, weights):
    """How far the objective at `coef` is above the least, as a fraction of it; and the optimum."""
    with localcontext() as context:
        context.prec = 70
        X, y, fractions = exact(X), exact(y), exact(weights / weights.sum())
        alpha = Decimal(
            getattr(model, "alpha", 0) / (weights.sum() if isinstance(model, Ridge) else 1)
        )
        l1 = alpha * Decimal(getattr(model, "l1_ratio", 0))
        l2 = alpha - l1 + Decimal("1e-40")

        def objective(w):
            return fractions @ (y - X @ w) ** 2 / 2 + l1 * abs(w).sum() + l2 * (w @ w) / 2

        hessian = (X.T * fractions) @ X + l2 * np.eye(X.shape[1], dtype=object)
        best = active_set_optimum(hessian, (X.T * fractions) @ y, l1, model.positive)
        return float(objective(exact(coef)) / objective(best) - 1), best.astype(float)


OFFSETS = {
    "equal": np.full(20, 1e9),
    "years": np.array([2000, 2010, 0, 300, 0, 0]),
    "one": np.array([1.7e9, 0, 0, 0, 2, 0]),
    "of both signs": np.array([1e9, -1e9, 3e8, -2e9, 0, 1]),
    "of all sizes": np.array([1e11, 1e8, -1e5, 1e5, 100, 1, 0]),
}


def problem(offsets, target_mean, rows=60, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, len(offsets)))
    y = X @ rng.normal(size=len(offsets)) + rng.normal(target_mean, 0.3, rows)
    return X + offsets, y, rng.integers(0, 4, rows) / 2


@pytest.mark.parametrize("cls", [LinearRegression, Ridge, Lasso, ElasticNet])
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("offsets", OFFSETS)
@pytest.mark.parametrize("target_mean", [-3, 5, 1e9])
def test_the_optimum_is_reached(cls, positive, offsets, target_mean):
    X, y, weights = problem(OFFSETS[offsets], target_mean)
    penalty = {} if cls is LinearRegression else {"alpha": 0.1}
    model = cls(**penalty, fit_intercept=False, positive=positive, tol=1e-6).fit(X, y, weights)
    assert excess_and_optimum(model, model.coef_, X, y, weights)[0] < 1e-5
    assert model.intercept_ == 0
    assert not positive or model.coef_.min() >= 0


@pytest.mark.parametrize("cls", [Lasso, ElasticNet])
@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("empty_columns", [0, 500])
@pytest.mark.parametrize("constant", [0, 1, 3e9])
def test_each_method_selects_the_optimums_columns(cls, hold, empty_columns, constant):
    X, y, weights = problem(OFFSETS["of both signs"], 5)
    X = np.column_stack([X, np.full(len(y), constant)])
    targets, held = np.column_stack([y, -y / 2]), hold(np.pad(X, ((0, 0), (0, empty_columns))))
    model = cls(0.3, fit_intercept=False).fit(held, targets, weights)
    assert not model.coef_[:, X.shape[1] :].any()
    for coef, target in zip(model.coef_[:, : X.shape[1]], targets.T, strict=True):
        excess, best = excess_and_optimum(model, coef, X, target, weights)
        assert excess < 1e-5
        np.testing.assert_array_equal(coef != 0, best != 0)


def test_a_path_and_a_warm_start_reach_the_optimum():
    X, y, _ = problem(OFFSETS["of both signs"], 5)
    alphas, coefs, _ = ElasticNet.path(X, y, alphas=[1e10, 1, 0.01])
    model = ElasticNet(fit_intercept=False, warm_start=True)
    for alpha, coef in zip(alphas, coefs.T, strict=True):
        for found in (coef, model.set_params(alpha=alpha).fit(X, y).coef_):
            assert excess_and_optimum(model, found, X, y, np.ones(len(y)))[0] < 1e-5


@pytest.mark.parametrize("factor", [1, 1000, 1 / 3])
def test_proportional_columns_share_the_shortest_solution(factor):
    X, y, _ = problem(OFFSETS["one"], 5)
    X[:, 0] += 1e3 * X[:, 1]
    alone = LinearRegression(fit_intercept=False).fit(X, y).coef_
    model = LinearRegression(fit_intercept=False).fit(np.column_stack([X, factor * X[:, 0]]), y)
    share = alone[0] / (1 + factor**2)
    np.testing.assert_allclose(model.coef_, [share, *alone[1:], factor * share], rtol=1e-6)
    assert model.rank_ == X.shape[1]


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("empty_columns", [0, 500])
def test_each_method_of_least_squares_reaches_the_optimum(hold, empty_columns):
    X, y, weights = problem(OFFSETS["of both signs"], 5)
    model = LinearRegression(fit_intercept=False)
    model.fit(hold(np.pad(X, ((0, 0), (0, empty_columns)))), y, weights)
    assert excess_and_optimum(model, model.coef_[: X.shape[1]], X, y, weights)[0] < 1e-5


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("offset", [100, 1000, 5000])
def test_a_wide_positive_ridge_is_quick_on_moderate_offsets(hold, offset):
    X, y, weights = problem(np.full(300, offset), 3, rows=40)
    model = Ridge(fit_intercept=False, positive=True, max_iter=1000).fit(hold(X), y, weights)
    roots = np.sqrt(weights)
    rows, targets = np.vstack([X * roots[:, None], np.eye(300)]), np.pad(y * roots, (0, 300))
    least = nnls(rows, targets)[1]
    assert np.linalg.norm(rows @ model.coef_ - targets) == pytest.approx(least, rel=1e-6)
