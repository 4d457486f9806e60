"""The linear SVM: each solver must reach an objective as low as liblinear's."""

import warnings

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

from helpers import assert_strictly_close, table
from hornbeam import LinearSVC

LOSSES = [{}, {"loss": "hinge"}, {"penalty": "l1"}]


def objective(model, X, y, weights):
    scores = model.decision_function(X).reshape(len(y), -1)
    is_own = y[:, None] == model.classes_[-scores.shape[1] :]
    shortfalls = np.maximum(0, 1 - np.where(is_own, 1, -1) * scores)
    by_class = np.vectorize(lambda label: (model.class_weight or {}).get(label, 1), [float])(y)
    factors = weights[:, None] * np.where(is_own | (scores.shape[1] == 1), by_class[:, None], 1)
    coefficients = np.append(model.coef_, model.intercept_ / model.intercept_scaling)
    penalty = (
        np.abs(coefficients).sum() if model.penalty == "l1" else coefficients @ coefficients / 2
    )
    return penalty + model.C * (factors * shortfalls ** (1 if model.loss == "hinge" else 2)).sum()


@pytest.mark.filterwarnings("ignore:Liblinear failed to converge")
@pytest.mark.parametrize("loss", LOSSES, ids=str)
@pytest.mark.parametrize(("columns", "density"), [(8, 1), (8, 0.3), (1100, 1), (1100, 0.02)])
@pytest.mark.parametrize(
    ("classes", "settings"),
    [
        (2, {"class_weight": {0: 3}, "intercept_scaling": 4}),
        (3, {"class_weight": {1: 2}, "C": 0.2, "fit_intercept": False}),
    ],
)
def test_the_objective_is_liblinears(loss, columns, density, classes, settings):
    X, y = table(150, columns, classes)
    rng = np.random.default_rng(0)
    X = X if density == 1 else sparse.csr_array(X * (rng.random(X.shape) < density))
    weights = rng.uniform(0, 2, len(y)) * (np.arange(len(y)) % 7 > 0)
    ours = LinearSVC(tol=1e-7, random_state=0, **loss, **settings).fit(X, y, weights)
    theirs = svm.LinearSVC(tol=1e-7, max_iter=20_000, random_state=0, **loss, **settings).fit(
        X, y, weights
    )
    assert objective(ours, X, y, weights) <= objective(theirs, X, y, weights) * (1 + 1e-4)
    if loss == {"penalty": "l1"}:
        assert np.count_nonzero(ours.coef_) <= 1.1 * np.count_nonzero(theirs.coef_)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_unscaled_columns_converge_and_threads_change_nothing(loss):
    X, y = table(20_000, classes=2)
    raw = X * [1e4, 1, 1e-2, 50, 1, 1e6] + [0, 30, 0, 1e3, 0, 0]
    first, second = (LinearSVC(n_jobs=n_jobs, **loss).fit(raw, y) for n_jobs in (1, 3))
    np.testing.assert_array_equal(first.coef_, second.coef_)
    assert first.score(raw, y) == pytest.approx(LinearSVC(**loss).fit(X, y).score(X, y), abs=0.002)


def test_refusals_and_warnings():
    X, y = table()
    with pytest.raises(ValueError, match="penalty='l1' and loss='hinge'"):
        LinearSVC("l1", "hinge").fit(X, y)
    with pytest.raises(ValueError, match="too large"):
        LinearSVC().fit(X * 1e200, y)
    with pytest.warns(ConvergenceWarning):
        LinearSVC(max_iter=1).fit(X, y)


def joint_objective(model, X, y, costs):
    """Crammer and Singer's, for three or more classes."""
    scores, is_true = model.decision_function(X), y[:, np.newaxis] == model.classes_
    losses = (scores + ~is_true).max(axis=1) - scores[is_true]
    return costs @ losses + (np.sum(model.coef_**2) + np.sum(model.intercept_**2)) / 2


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_crammer_singer_reaches_liblinears_objective(container, classes, fit_intercept):
    X, y = table(columns=9, classes=classes)
    X[:, 1] *= 8
    weights = np.linspace(0.5, 2, len(y))
    settings = {
        "multi_class": "crammer_singer",
        "C": 0.1,
        "fit_intercept": fit_intercept,
        "random_state": 0,
    }
    ours = LinearSVC(**settings, class_weight={0: 2}, tol=1e-6, max_iter=10**4)
    ours.fit(container(X), y, weights)
    costs = weights * np.where(y == 0, 2, 1)
    with warnings.catch_warnings(action="ignore"):  # that of 1.6 may warn at its own limit
        theirs = svm.LinearSVC(**settings, max_iter=10**6).fit(X, y, costs)
    assert_strictly_close(ours.coef_, theirs.coef_, atol=5e-3)
    if classes > 2:
        best = joint_objective(theirs, X, y, costs / 10)
        assert joint_objective(ours, X, y, costs / 10) <= best * (1 + 2e-6)


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("scale", "offset"), [(1e6, 0), (1, 1.7e9), (1e3, 1.7e9)])
def test_crammer_singer_takes_huge_columns(scale, offset):
    X, _ = table()
    y = np.digitize(X[:, 1] + X[:, 2], [-0.6, 0.6])
    X[:, 0] = X[:, 0] * scale + offset
    assert LinearSVC(multi_class="crammer_singer", random_state=0).fit(X, y).score(X, y) > 0.95
