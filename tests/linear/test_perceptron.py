"""The perceptron rule, against scikit-learn's when the rows keep their order."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model

from helpers import table
from hornbeam import Perceptron

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "settings",
    [
        {"tol": 1e-3, "max_iter": 1000},
        {"eta0": 0.1, "fit_intercept": False},
        {"penalty": "l2", "alpha": 0.05},
        {"penalty": "l1", "alpha": 0.01},
        {"penalty": "elasticnet", "alpha": 0.01},
        {"class_weight": {0: 3, 1: 0.5}},
        {"class_weight": "balanced"},
    ],
)
def test_it_follows_scikit_learn_step_for_step(instruction_set, classes, settings):
    X, y = table(columns=19, classes=classes)
    settings = {"shuffle": False, "tol": None, "max_iter": 4} | settings
    weights = np.linspace(0.5, 2, len(y))
    ours = Perceptron(**settings).fit(X, y, sample_weight=weights)
    theirs = linear_model.Perceptron(**settings).fit(X, y, sample_weight=weights)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-9)
    assert (ours.n_iter_, ours.t_) == (theirs.n_iter_, theirs.t_)


def test_sparse_rows_give_the_dense_model():
    X, y = table()
    X = np.round(X) * (X > 0)
    dense, other = (Perceptron().fit(data, y) for data in (X, sparse.csr_array(X)))
    np.testing.assert_array_equal(other.coef_, dense.coef_)
    np.testing.assert_array_equal(other.intercept_, dense.intercept_)


def test_it_separates_what_a_line_can_and_not_xor():
    X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert Perceptron(tol=None).fit(X, [0, 0, 0, 1]).score(X, [0, 0, 0, 1]) == 1
    assert Perceptron(tol=None).fit(X, [0, 1, 1, 0]).score(X, [0, 1, 1, 0]) < 1


def test_partial_fits_and_warm_starts_go_on_from_the_weights():
    X, y = table()
    settings = {"shuffle": False, "tol": None}
    whole = Perceptron(**settings, max_iter=2).fit(X, y)
    chunked = Perceptron(**settings)
    for rows in np.split(np.tile(np.arange(300), 2), 20):
        chunked.partial_fit(X[rows], y[rows], classes=[0, 1, 2])
    warm = Perceptron(**settings, max_iter=1, warm_start=True).fit(X, y).fit(X, y)
    for model in (chunked, warm):
        np.testing.assert_array_equal(model.coef_, whole.coef_)


def test_early_stopping_holds_rows_out():
    X, y = table(rows=1000)
    model = Perceptron(early_stopping=True, validation_fraction=0.25).fit(X, y)
    assert model.t_ == 1 + 750 * model.n_iter_
    assert 5 < model.n_iter_ < 50


def test_overflow_is_an_error():
    with pytest.raises(ValueError, match="overflow"):
        Perceptron().fit([[1e300], [1e300], [-1e300]], [0, 1, 1])
