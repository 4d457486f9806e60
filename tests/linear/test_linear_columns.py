"""Linear models on awkward columns: constants with rounding noise, and huge offsets."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse
from sklearn.base import clone

from helpers import output, table
from hornbeam import (
    SVC,
    KNeighborsClassifier,
    LinearRegression,
    LinearSVC,
    LogisticRegression,
    NaiveBayesClassifier,
    Perceptron,
)

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

LIMITS = {}


def total_of_fractions(rows, dtype=np.float64):
    total = np.random.default_rng(0).dirichlet([1] * 5, rows).astype(dtype).sum(axis=1)
    assert np.ptp(total) > 0
    return total


def padded(X, hold):
    """With so many empty columns that a sparse table is solved as such."""
    return hold(np.pad(X, ((0, 0), (0, 1200 * (hold is not np.asarray)))))


@pytest.mark.parametrize(
    ("model", "rows", "columns"),
    [
        (LinearRegression(), 300, 6),
        (LinearRegression(positive=True), 300, 6),
        (LinearRegression(), 40, 200),
        (LinearRegression(positive=True), 40, 200),
        (LogisticRegression(alpha=0, tol=1e-6), 300, 2),
        (LogisticRegression(tol=1e-6), 300, 6),
        (LinearSVC(tol=1e-6, max_iter=10_000, random_state=0), 300, 6),
    ],
    ids=str,
)
@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("dtype", "less", "unit"), [("f8", 0, 1), ("f8", 1, 1), ("f8", 0, 1e20), ("f4", 0, 1)]
)
def test_a_column_constant_but_for_rounding_is_constant(
    model, rows, columns, hold, fit_intercept, dtype, less, unit
):
    X, y = table(rows, columns, classes=2)
    y = y ^ (np.arange(rows) % 9 == 0)  # so that no line separates the classes
    noisy = (total_of_fractions(rows, dtype) - less) * unit
    exact = np.full_like(noisy, (1 - less) * unit)
    noisy, exact, later = (
        padded(np.column_stack([X.astype(dtype), column]), hold)
        for column in (noisy, exact, exact + 0.001)
    )
    model.set_params(fit_intercept=fit_intercept)
    expected = output(model.fit(exact, y), later)
    np.testing.assert_allclose(output(model.fit(noisy, y), later), expected, atol=1e-4)


@pytest.mark.parametrize("unit", [1, 1e20])
def test_gamma_does_not_magnify_rounding(unit):
    X, y = total_of_fractions(200)[:, None] * unit, np.arange(200) % 3 == 0
    X[y] = unit * (1 + 4e-16)
    assert np.ptp(SVC().fit(X, y).decision_function(X)) < 1e-6


def with_times(classes, offset):
    """Only the differences of the first three columns tell the class."""
    X, y = table(500, classes=classes)
    y = np.where(np.arange(500) % 9 == 0, np.roll(y, 1), y)
    X[:, :2] += X[:, 2:3]
    return X + offset * np.array([1, 1, 1, 0, 0, 0]), y


def objective(model, X, y):
    scores = model.decision_function(X).reshape(len(y), -1)
    is_own = y[:, None] == model.classes_[-scores.shape[1] :]
    coef = np.append(model.coef_, model.intercept_ * (getattr(model, "solver", "") != "auto"))
    ratio = {"l2": 0, "l1": 1, "elasticnet": 0.5}[model.penalty]
    penalty = ratio * np.abs(coef).sum() + (1 - ratio) * coef @ coef / 2
    margins = np.where(is_own, scores, -scores)
    if isinstance(model, LinearSVC):
        return penalty + (np.maximum(1 - margins, 0) ** (1 if model.loss == "hinge" else 2)).sum()
    if scores.shape[1] == 1:
        return penalty + np.logaddexp(0, -margins).sum()
    return penalty + (np.logaddexp.reduce(scores, axis=1) - scores[is_own]).sum()


@pytest.mark.parametrize(
    "model",
    [
        *(LogisticRegression(penalty, solver="liblinear") for penalty in ("l2", "l1")),
        *(LogisticRegression(penalty, fit_intercept=False) for penalty in ("l2", "l1")),
        *(LogisticRegression(penalty) for penalty in ("l2", "l1")),
        *(LinearSVC(penalty, fit_intercept=on) for penalty in ("l2", "l1") for on in (True, False)),
        LogisticRegression("elasticnet", l1_ratio=0.5, fit_intercept=False),
        LinearSVC(loss="hinge"),
    ],
    ids=str,
)
@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("offset", [1e5, 1.7e9, 1.7e12])
def test_huge_offsets_reach_the_optimum(model, hold, classes, offset):
    X, y = with_times(classes, offset)
    X = padded(X, hold)
    reached = objective(model.fit(X, y), X, y)
    assert reached < limit_of_objective(model, classes) * (1 + 2e-3)


def limit_of_objective(model, classes):
    """The optimum for an infinite offset, by SciPy: the intercept is free, and unless the model
    has a free one, the three coefficients add up to 0."""
    key = str(model), classes
    if key not in LIMITS:
        X, y = with_times(classes, 0)
        twin = clone(model)
        twin.classes_, outputs = np.unique(y), 1 if classes == 2 else classes
        is_free = model.fit_intercept and getattr(model, "solver", "") == "auto"
        X = np.column_stack([X, np.full(len(y), 1e4)])

        def value(flat):
            coef = flat.reshape(outputs, -1) * [1, 1, 1, 1, 1, 1, 1e-4]
            if not is_free:
                coef[:, 2] = -coef[:, :2].sum(axis=1)
            twin.coef_, twin.intercept_ = coef, np.zeros(outputs)
            return objective(twin, X, y)

        LIMITS[key] = optimize.minimize(value, np.zeros(7 * outputs), method="SLSQP").fun
    return LIMITS[key]


def test_a_warm_start_survives_huge_offsets():
    X, y = with_times(3, 1.7e9)
    model = LogisticRegression(solver="liblinear", warm_start=True).fit(X, y)
    cold = model.n_iter_[0]
    assert model.fit(X, y).n_iter_[0] < cold / 2


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_a_huge_column_does_not_stall_a_sparse_svm(loss):
    X, y = table(classes=2)
    model = LinearSVC(loss=loss, random_state=0)
    X[:, 5] *= 1e9
    best = objective(model.fit(X, y), X, y)
    X = padded(X, sparse.csr_array)
    assert objective(model.fit(X, y), X, y) < best * 1.01


@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier(),
        SVC(),
        SVC(kernel="linear"),
        SVC(kernel=lambda A, B: A @ B.T),
        LinearSVC(),
        LinearRegression(),
        LogisticRegression(),
        Perceptron(),
        NaiveBayesClassifier(numeric="gaussian", priors=np.array([0.2, 0.3, 0.5])),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_no_model_changes_with_the_callers_arrays(model, hold):
    X, y = table(columns=80)
    X[X < 1.2] = 0
    model, unseen, weights = clone(model), hold(X.copy()), np.linspace(1, 2, len(y))
    given = pd.DataFrame(X, copy=False) if hold is pd.DataFrame else hold(X)
    extra = {} if isinstance(model, KNeighborsClassifier) else {"sample_weight": weights}
    expected = output(clone(model).fit(given, y, **extra), unseen)
    model.fit(given, y, **extra)
    for array in (X, y, weights, getattr(given, "data", X), getattr(model, "priors", X)):
        np.asarray(array)[:] = 1
    np.testing.assert_array_equal(output(model, unseen), expected)


@pytest.mark.parametrize(
    "cls", [KNeighborsClassifier, SVC, LinearSVC, LinearRegression, LogisticRegression, Perceptron]
)
def test_errors_name_a_frames_column(cls):
    X, y = with_times(3, 1.7e9 * (cls is LinearSVC))
    X = pd.DataFrame(X, columns=list("abcdef"))
    model = cls().fit(X, y)
    X.loc[7, "e"] = np.nan
    for call in (lambda: model.predict(X), lambda: model.fit(X, y)):
        with pytest.raises(ValueError, match="row 7, column 'e'"):
            call()
