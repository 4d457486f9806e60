"""Support vector regression, against its optimality conditions in float64 and against libsvm."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_kernels

from helpers import table
from hornbeam import SVR


def regression(rows, columns=6):
    X = table(rows, columns)[0]
    return X, np.sin(2 * X[:, 0]) + X[:, 1] + np.random.default_rng(1).normal(0, 0.2, rows)


def solution(model, X, y):
    """Each row's coefficient and residual, and the dual objective."""
    coefficients = np.zeros(len(y))
    coefficients[model.support_] = model.dual_coef_[0]
    settings = {"gamma": model.gamma, "degree": model.degree, "coef0": model.coef0}
    scores = pairwise_kernels(X, metric=model.kernel, filter_params=True, **settings) @ coefficients
    objective = coefficients @ (y - scores / 2) - model.epsilon * np.abs(coefficients).sum()
    return coefficients, y - scores - model.intercept_, objective


@pytest.mark.parametrize("rows", [60, 1200])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"C": 30, "epsilon": 0.4},
        {"epsilon": 0, "shrinking": False, "tol": 1e-6},
        {"kernel": "linear", "C": 0.1},
        {"kernel": "poly", "coef0": 1, "degree": 2, "C": 0.3},
        {"kernel": "sigmoid", "gamma": 0.01},
    ],
    ids=str,
)
def test_the_dual_is_solved(instruction_set, rows, settings):
    X, y = regression(rows)
    settings, weights = {"gamma": 0.2, **settings}, np.random.default_rng(0).uniform(0.2, 1, rows)
    model = SVR(**settings).fit(X, y, weights)
    coefficients, residuals, objective = solution(model, X, y)
    bounds, is_support = model.C * weights, coefficients != 0
    assert (np.abs(coefficients) <= bounds).all()
    assert abs(coefficients.sum()) < 1e-9
    assert (np.abs(residuals)[np.abs(coefficients) < bounds] <= model.epsilon + model.tol).all()
    assert ((residuals * np.sign(coefficients))[is_support] >= model.epsilon - model.tol).all()
    np.testing.assert_allclose(model.predict(X), y - residuals, atol=model.tol / 4)
    assert objective == pytest.approx(
        solution(svm.SVR(**settings).fit(X, y, weights), X, y)[2], 1e-5
    )


@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed", lambda A, B: A @ B.T])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_attributes_and_predictions_are_scikit_learns(kernel, form):
    X, y = regression(150, 100)
    X[:, 2:] *= np.random.default_rng(0).random((150, 98)) < 0.05
    X = X @ X.T if kernel == "precomputed" else form(X)
    ours, theirs = (cls(kernel=kernel, tol=1e-9).fit(X, y) for cls in (SVR, svm.SVR))
    # On sparse input, scikit-learn 1.6's own n_support_ can exceed the number of rows.
    assert ours.n_support_.tolist() == [len(theirs.support_)]
    names = ["support_", "intercept_", "shape_fit_"]
    names += [] if callable(kernel) else ["support_vectors_", "dual_coef_"]
    for name in names + ["coef_"] * (kernel == "linear"):
        found, expected = getattr(ours, name), getattr(theirs, name)
        assert sparse.issparse(found) == sparse.issparse(expected)
        np.testing.assert_allclose(
            *(a.toarray() if sparse.issparse(a) else a for a in (found, expected)), atol=1e-3
        )
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-4)


@pytest.mark.parametrize(("rows", "columns"), [(5000, 6), (1500, 200)])
def test_threads_and_the_cache_change_nothing(rows, columns):
    X, y = regression(rows, columns)
    first, second = (
        SVR(n_jobs=jobs, cache_size=size).fit(X, y) for jobs, size in ((1, 200), (3, 1))
    )
    np.testing.assert_array_equal(first.dual_coef_, second.dual_coef_)


@pytest.mark.parametrize(("offset", "unit"), [(1e12, 1), (0, 1e-30), (0, 1e30)])
def test_the_targets_offset_and_unit(offset, unit):
    X, y = regression(1200)
    model = SVR(C=unit, epsilon=0.1 * unit, tol=1e-3 * unit).fit(X, y * unit + offset)
    np.testing.assert_allclose(
        (model.predict(X) - offset) / unit, SVR().fit(X, y).predict(X), atol=0.01
    )


@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_tube_that_holds_every_row_has_no_support_vectors(kernel, is_sparse):
    X = sparse.eye(100, format="csr") if is_sparse and kernel != "precomputed" else np.eye(100)
    model = pickle.loads(pickle.dumps(SVR(kernel=kernel, epsilon=9).fit(X, np.arange(100) // 99)))
    assert model.n_support_ == [0]
    for rows in (X, X[:1]):
        np.testing.assert_allclose(model.predict(rows), 0.5)


def test_too_few_steps_give_a_warning():
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        model = SVR(max_iter=3).fit(*regression(100))
    assert (model.n_iter_, model.fit_status_) == (3, 1)
