"""Predictions from sparse support vectors, against the kernel expansion in NumPy."""

from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import pairwise_kernels

from hornbeam import SVC, SVR

SETTINGS = {"gamma": 0.2, "coef0": 0.5, "degree": 2}


def table(full_columns, rows=500):
    """Without full columns the supports are indexed by column, and with them they are not."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 150))
    X[:, full_columns:] *= rng.random((rows, 150 - full_columns)) < 0.03
    X[::50] = 0
    return sparse.csr_array(X), X @ rng.normal(size=150)


def kernel_values(model, X):
    return pairwise_kernels(
        X, model.support_vectors_, metric=model.kernel, filter_params=True, **SETTINGS
    )


@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid"])
@pytest.mark.parametrize("full_columns", [0, 8])
def test_a_regressor_adds_up_its_supports(kernel, full_columns):
    X, y = table(full_columns)
    model = SVR(kernel=kernel, **SETTINGS).fit(X[:200], y[:200])
    expected = kernel_values(model, X) @ model.dual_coef_.toarray()[0] + model.intercept_
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-9)


@pytest.mark.parametrize("full_columns", [0, 8])
def test_each_pair_adds_up_its_supports_in_any_batch(full_columns):
    X, y = table(full_columns)
    labels = np.digitize(y, [-1, 0, 1])
    labels[7] = 4  # a class of one row
    model = SVC(decision_function_shape="ovo", n_jobs=2, **SETTINGS).fit(X[:200], labels[:200])
    values, coef = kernel_values(model, X), model.dual_coef_.toarray()
    classes = np.repeat(np.arange(5), model.n_support_)
    sums = [
        values @ (coef[b - 1] * (classes == a) + coef[a] * (classes == b))
        for a, b in combinations(range(5), 2)
    ]
    found = model.decision_function(X)
    np.testing.assert_allclose(found, np.transpose(sums) + model.intercept_, atol=1e-9)
    np.testing.assert_array_equal(model.decision_function(X[[333]]), found[[333]])
    np.testing.assert_array_equal(model.set_params(n_jobs=1).decision_function(X), found)


@pytest.mark.parametrize("cls", [SVC, SVR])
def test_empty_columns_change_nothing(cls):
    X, y = table(0, 200)
    wide = sparse.csr_array((X.data, X.indices * 1000, X.indptr), (200, 150_000))
    assert len(set(X[:40].indices)) < len(set(X.indices))
    expected, found = (cls(**SETTINGS).fit(rows[:40], y[:40] > 0) for rows in (X, wide))
    np.testing.assert_array_equal(found.dual_coef_.toarray(), expected.dual_coef_.toarray())
    np.testing.assert_array_equal(found.predict(wide), expected.predict(X))
