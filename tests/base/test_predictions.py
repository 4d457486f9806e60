"""The routes from rows to scores and from scores to predictions, against NumPy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import hornbeam
from helpers import fingerprint, mixed_table, small, table
from hornbeam import _core
from hornbeam._data.columns import distinct_and_places

LAYOUTS = [
    np.asarray,
    np.asfortranarray,
    lambda X: X.astype(np.float32),
    lambda X: X.astype(np.float32, order="F"),
    lambda X: X.astype(np.int16),
    lambda X: X[::-1].copy()[::-1],
    lambda X: pd.DataFrame(X).astype({0: np.float32}),
]


@given(st.integers(1, 200), st.integers(1, 70), st.sampled_from([1, 2, 7, 9, 41]))
def test_linear_scores_are_numpys_in_any_batch_and_layout(instruction_set, rows, columns, outputs):
    rng = np.random.default_rng(rows)
    X = rng.integers(-3, 4, (rows, columns)).astype(float)
    model = hornbeam.LinearRegression()
    model.coef_, model.intercept_ = rng.normal(size=(outputs, columns)), rng.normal(size=outputs)
    expected = model.predict(X)
    np.testing.assert_allclose(expected, X @ model.coef_.T + model.intercept_, atol=1e-12)
    for hold in LAYOUTS:
        for count in (1, 2, 3, rows):
            np.testing.assert_array_equal(model.predict(hold(X[:count])), expected[:count])
    whole = model.predict(sparse.csr_array(X))
    np.testing.assert_allclose(whole, expected, atol=1e-12)
    np.testing.assert_array_equal(model.predict(sparse.csr_array(X[:1])), whole[:1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("outputs", "columns"), [(32, 64), (41, 65), (64, 128), (150, 203)])
def test_a_lone_row_under_many_outputs_keeps_its_bits(instruction_set, outputs, columns, dtype):
    X = np.random.default_rng(0).random((20, columns)).astype(dtype)
    machine = hornbeam.BernoulliRBM(outputs, n_iter=1, random_state=0).fit(X)
    expected = special.expit(X @ machine.components_.T + machine.intercept_hidden_)
    np.testing.assert_allclose(units := machine.transform(X), expected, rtol=1e-4)
    for count in (1, 2):
        np.testing.assert_array_equal(machine.transform(X[:count]), units[:count])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model",
    [
        hornbeam.Ridge(),
        hornbeam.LogisticRegression(),
        hornbeam.SVC(kernel="poly"),
        hornbeam.SVR(),
        hornbeam.MLPClassifier(max_iter=2),
        hornbeam.MLPRegressor(max_iter=2),
        hornbeam.MixtureDensityRegressor(max_iter=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_plain_row_gets_the_results_and_checks_of_any_other(model):
    X, y = table(60, 5, classes=3)
    model, row = clone(model), X[:1]
    with pytest.raises(NotFittedError):
        model.predict(row)
    for training in (X, sparse.csr_array(X * 100)):
        model.fit(training, y)
        np.testing.assert_array_equal(model.predict(row), model.predict(row.tolist()), strict=True)
    model.fit(X, y)
    for wrong, message in [
        (row * np.nan, "NaN"),
        (row[:, 1:], "4 features"),
        (row[0], "2D array"),
        (row[:0], "0 sample"),
        (row.astype(complex), "Complex"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(wrong)
    model.fit(pd.DataFrame(X).add_prefix("x"), y)
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(row)


@pytest.mark.parametrize("hold", [np.float32, np.float64, np.int8, list, sparse.csr_array])
@pytest.mark.parametrize("intercept", [2, 2.0, np.float32(2), [2.0], np.float32([2])])
def test_coefficients_may_be_assigned_in_any_form(hold, intercept):
    X, y = table(20, 3, classes=2)
    model = hornbeam.Ridge().fit(X, y)
    model.predict(X[:1])
    model.coef_, model.intercept_ = hold([[1, -2, 3]]), intercept
    np.testing.assert_allclose(model.predict(X[:1]), X[:1] @ [[1], [-2], [3]] + 2)


def test_a_prediction_too_large_for_float32_is_refused():
    X = np.arange(8, dtype=np.float32)[:, np.newaxis]
    model = hornbeam.Ridge(1e-9).fit(X, 100 * X[:, 0])
    np.testing.assert_allclose(predicted := model.predict(X), 100 * X[:, 0], atol=1e-3)
    assert predicted.dtype == np.float32
    with pytest.raises(ValueError, match="overflowed"):
        model.predict(X + np.float32(1e38))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("components", "targets"), [(1, 1), (5, 1), (4, 3)])
def test_a_mixture_predicts_its_weighted_mean(instruction_set, components, targets):
    X, _ = table(700, 5, classes=2)
    y = np.squeeze(X[:, :targets] * 50 + 1000)
    model = hornbeam.MixtureDensityRegressor(components, max_iter=2, random_state=0).fit(X, y)
    weights, means, _ = model.predict_mixture(X)
    expected = np.einsum("ik,ik...->i...", weights, means)
    np.testing.assert_allclose(model.predict(X), expected, rtol=1e-12)
    np.testing.assert_array_equal(model.predict(X[:1]), model.predict(X)[:1])


@pytest.mark.parametrize("hold", [layout for layout in LAYOUTS if layout is not LAYOUTS[4]])
@pytest.mark.parametrize("cell", [(0, 0), (70, 19), (99, 8)])
def test_an_infinity_is_found_under_a_coefficient_of_zero(instruction_set, hold, cell):
    X, y = table(100, 20, classes=2)
    model = hornbeam.LogisticRegression(l1_ratio=1, C=1e-9).fit(X, y)
    X[cell] = np.inf
    with pytest.raises(ValueError, match=r"infinity \(row {}, column {}\)".format(*cell)):
        model.predict_proba(hold(X))


@given(st.integers(1, 40))
def test_best_columns_are_the_first_highest(instruction_set, columns):
    scores = np.random.default_rng(columns).integers(-9, 9, (50, columns)).astype(float)
    np.testing.assert_array_equal(_core.best_columns(scores), scores.argmax(axis=1))
    np.testing.assert_allclose(
        _core.softmax(99 * scores), special.softmax(99 * scores, axis=1), atol=1e-300
    )


@given(st.sampled_from(["?", "u1", "i1", "i8", "u8", "f4"]), st.sampled_from([1, 2, 100, 10**6]))
def test_distinct_values_are_numpys(dtype, spread):
    values = np.random.default_rng(0).integers(-spread, spread, 999).astype(dtype)
    for numbers in (values, values / 2):
        for found, expected in zip(
            distinct_and_places(numbers), np.unique(numbers, return_inverse=True), strict=True
        ):
            np.testing.assert_array_equal(found, expected)
        assert distinct_and_places(numbers)[0].dtype == numbers.dtype


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize("rows", [150, 1500])  # in float64 and float32
def test_an_svc_scores_a_lone_row_as_in_a_batch(instruction_set, kernel, rows):
    X, y = table(rows, 9, classes=4)
    model = hornbeam.SVC(kernel=kernel, decision_function_shape="ovo", tol=0.01).fit(X, y)
    alone = [model.decision_function(row[np.newaxis])[0] for row in X[:9]]
    np.testing.assert_array_equal(alone, model.decision_function(X[:9]))


@pytest.mark.parametrize("cls", [hornbeam.ExtraTreesClassifier, hornbeam.ExtraTreesRegressor])
def test_an_unscored_random_cut_is_the_scored_one(switch, cls):
    X, y = table(missing=0.05)
    for data in ((X, y), (sparse.csr_array(X * (X > 1)), y), mixed_table()):
        found = []
        for strategy in (_core.SearchStrategy.automatic, _core.SearchStrategy.pairs):
            switch(_core.instruction_set(), strategy)
            found.append(fingerprint(small(cls, max_features=1).fit(*data)))
        assert found[0] == found[1]


def test_isolating_in_place_equals_isolating_a_copy():
    X = np.random.default_rng(0).integers(0, 50, (500, 5))
    found = [fingerprint(small(hornbeam.IsolationForest).fit(hold(1.0 * X))) for hold in LAYOUTS]
    assert all(result == found[0] for result in found)
