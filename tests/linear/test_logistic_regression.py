"""Logistic regression reaches the optimum of scikit-learn's objective."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.multiclass import OneVsRestClassifier

from helpers import table
from hornbeam import LogisticRegression
from hornbeam.export import to_onnx
from onnx_helpers import start_session

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def peer(**settings):
    """scikit-learn's model, with the penalty spelled as the installed release wants it."""
    defaults = linear_model.LogisticRegression().get_params()
    if "alpha" in defaults:
        settings["alpha"] = 1 / settings.pop("C")
    if defaults.get("penalty") == "l2":
        ratio = settings.pop("l1_ratio")
        settings["penalty"] = {0: "l2", 1: "l1"}.get(ratio, "elasticnet")
        settings["l1_ratio"] = ratio if 0 < ratio < 1 else None
    return linear_model.LogisticRegression(random_state=0, **settings)


def as_mixed_frame(X):
    return pd.DataFrame(X).astype({0: np.float32})


STEP_X = np.arange(20.0)[:, None]
STEP_Y = (STEP_X[:, 0] >= 10).astype(int)


def log_probabilities(model, X):
    scores = X @ model.coef_.T + model.intercept_
    if scores.shape[1] == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    return special.log_softmax(scores, axis=1)


def objective(model, X, y):
    """Under the default penalty."""
    penalty = (model.coef_**2).sum() / 2
    return (penalty - log_probabilities(model, X)[np.arange(len(y)), y].sum()) / len(y)


def violation(model, X, y, weights):
    """How far the optimality conditions are from holding, per unit of each column's spread."""
    errors = np.exp(log_probabilities(model, X)) - (y[:, None] == model.classes_)
    errors = (errors * weights[:, None])[:, -len(model.coef_) :]
    centred = X - X.mean(axis=0) * model.fit_intercept
    l1 = model.l1_ratio / model.C
    gradient = errors.T @ centred + (1 - model.l1_ratio) / model.C * model.coef_
    left = np.where(
        model.coef_ == 0, np.maximum(abs(gradient) - l1, 0), gradient + l1 * np.sign(model.coef_)
    )
    spreads = np.sqrt((centred**2).mean(axis=0) + (1 - model.l1_ratio) / model.C / len(y)) + 1e-300
    return (
        max(abs(left / spreads).max(), abs(errors.sum(axis=0)).max() * model.fit_intercept)
        / weights.sum()
    )


@given(
    seed=st.integers(0, 1000),
    classes=st.sampled_from([2, 3, 6]),
    columns=st.sampled_from([2, 9, 80]),
    l1_ratio=st.sampled_from([0, 0, 0.5, 1]),
    C=st.sampled_from([0.01, 1, 30]),
    fit_intercept=st.booleans(),
    layout=st.sampled_from(["dense", "unscaled", "sparse"]),
)
def test_the_optimality_conditions_hold(seed, classes, columns, l1_ratio, C, fit_intercept, layout):
    X, y = table(rows=600, columns=columns, classes=classes, seed=seed)
    rng = np.random.default_rng(seed)
    weights = rng.uniform(0, 2, len(y)) * (rng.random(len(y)) < 0.9)
    if layout == "unscaled":
        X = (X + 100 * fit_intercept) * 10 ** rng.uniform(-4, 4, columns)
    if layout == "sparse":
        X *= rng.random(X.shape) < 0.15
    model = LogisticRegression(
        C=C, l1_ratio=l1_ratio, fit_intercept=fit_intercept, tol=1e-8, max_iter=1000
    )
    model.fit(sparse.csr_array(X) if layout == "sparse" else X, y, weights)
    assert violation(model, X, y, weights) < 1e-6


@pytest.mark.parametrize("classes", [3, 6])
@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_a_weak_l1_penalty_on_unscaled_columns_reaches_a_tight_tolerance(classes, l1_ratio):
    X, y = table(rows=600, columns=80, classes=classes, seed=384)
    X *= 10 ** np.random.default_rng(384).uniform(-4, 4, 80)
    model = LogisticRegression(C=30, l1_ratio=l1_ratio, fit_intercept=False, tol=1e-8).fit(X, y)
    assert violation(model, X, y, np.ones(600)) < 1e-7


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine, load_digits])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_defaults_reach_the_optimum_on_unscaled_data(load, dtype):
    X, y = load(return_X_y=True)
    X = X.astype(dtype)
    exact = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(
        X.astype(float), y
    )
    ours = LogisticRegression().fit(X, y)
    assert objective(ours, X, y) <= objective(exact, X, y) + 2e-6
    np.testing.assert_allclose(ours.predict_proba(X), exact.predict_proba(X), atol=0.01)


@pytest.mark.parametrize(
    "solver",
    [
        "auto",
        "lbfgs",
        "newton-cg",
        "newton-cholesky",
        "newton-cd",
        "newton-cd-gram",
        "sag",
        "saga",
        "gd",
    ],
)
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("classes", [2, 3])
def test_every_solver_name_gives_scikit_learns_coefficients(solver, l1_ratio, classes):
    X, y = table(classes=classes)
    settings = {
        "C": 0.1,
        "l1_ratio": l1_ratio,
        "class_weight": "balanced",
        "tol": 1e-8,
        "max_iter": 5000,
    }
    weights = np.linspace(0.5, 2, len(y))
    # Spelled out, as scikit-learn 1.6 balances the rows and not their weights.
    balanced = dict(enumerate(weights.sum() / classes / np.bincount(y, weights)))
    theirs = peer(solver="saga", **settings | {"class_weight": balanced}).fit(X, y, weights)
    ours = LogisticRegression(solver=solver, **settings).fit(X, y, weights)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    np.testing.assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*deprecated in version 1.10:FutureWarning")
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_liblinear_penalises_the_intercept(l1_ratio):
    X, y = table(classes=2)
    settings = {
        "solver": "liblinear",
        "C": 0.1,
        "l1_ratio": l1_ratio,
        "intercept_scaling": 2,
        "tol": 1e-8,
    }
    ours = LogisticRegression(**settings).fit(X + 1, y)
    theirs = peer(**settings).fit(X + 1, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)


@pytest.mark.parametrize(
    ("penalty", "same"), [("l1", {"l1_ratio": 1}), ("l2", {}), (None, {"C": np.inf})]
)
def test_the_older_penalty_parameter(penalty, same):
    X, y = table()
    np.testing.assert_array_equal(
        LogisticRegression(penalty).fit(X, y).coef_, LogisticRegression(**same).fit(X, y).coef_
    )


def test_coefficients_are_log_odds_ratios():
    X, y = np.array([[0], [0], [1], [1]]), [0, 1, 0, 1]
    model = LogisticRegression(C=np.inf).fit(X, y, [30, 10, 20, 40])
    assert np.exp([model.intercept_[0], model.coef_[0, 0]]) == pytest.approx([1 / 3, 6], rel=1e-6)


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
def test_timestamps(hold):
    X = hold(STEP_X * 1000 + 1.7e9)
    assert LogisticRegression().fit(X, STEP_Y).score(X, STEP_Y) == 1


def test_xor_is_out_of_reach():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    np.testing.assert_allclose(LogisticRegression().fit(X, y).predict_proba(X), 0.5)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_separable_dependent_and_constant_columns_without_a_penalty(dtype):
    X = np.column_stack([STEP_X, 2 * STEP_X, np.full(20, 7), np.zeros(20)]).astype(dtype)
    model = LogisticRegression(C=np.inf).fit(X, STEP_Y)
    assert np.isfinite(model.coef_).all()
    assert model.score(X, STEP_Y) == 1


def test_many_more_columns_than_rows():
    X, y = table(rows=60, columns=3000)
    assert violation(LogisticRegression().fit(X, y), X, y, np.ones(60)) < 1e-4


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("C", [1e-3, 1, 100])
@pytest.mark.parametrize("hold", [np.asarray, np.asfortranarray, np.float32, as_mixed_frame])
def test_the_row_space_has_the_optimum(classes, fit_intercept, C, hold):
    X, y = table(rows=71, columns=601, classes=classes)
    X = (X + X[:, :1] + 1000 * fit_intercept).astype(np.float32).astype(float)
    X[1], weights = X[0], np.arange(71) % 4 / 2
    tol = 1e-4 if hold is np.float32 else 1e-8
    model = LogisticRegression(C=C, fit_intercept=fit_intercept, tol=tol).fit(hold(X), y, weights)
    assert model.solver_ == "newton-cg"
    assert violation(model, X, y, weights) < 10 * tol


def test_the_row_space_penalises_liblinears_intercept():
    X, y = table(rows=60, columns=600, classes=2)
    settings = {"C": 0.1, "tol": 1e-8}
    model = LogisticRegression(solver="liblinear", intercept_scaling=3, **settings).fit(X + 1, y)
    wider = np.column_stack([X + 1, np.full(60, 3)])
    expected = peer(fit_intercept=False, l1_ratio=0, **settings).fit(wider, y).coef_[0]
    np.testing.assert_allclose([*model.coef_[0], model.intercept_[0] / 3], expected, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [1e3, 1e5, 1e9, 1e30])
def test_a_huge_column_hides_none_of_a_wide_table(dtype, size):
    X, y = table(rows=60, columns=600, classes=2)
    X[:, 5] *= size
    model = LogisticRegression().fit(X.astype(dtype), y)
    X[:, 5] *= 100 / size  # where its penalty is already negligible
    best = objective(LogisticRegression(tol=1e-8).fit(X, y), X, y)
    model.coef_ = model.coef_ * np.where(np.arange(600) == 5, size / 100, 1)
    assert objective(model, X, y) < best + 1e-5


@pytest.mark.parametrize("sentinel", [1e4, 1e6, 1e8])
@pytest.mark.parametrize("classes", [2, 5])
def test_a_wide_fit_does_not_stop_in_an_outliers_tail(sentinel, classes):
    X, y = table(rows=50, columns=800, classes=classes)
    X[1, 0] = sentinel
    best = objective(LogisticRegression(C=1, tol=1e-8, max_iter=500).fit(X, y), X, y)
    assert objective(LogisticRegression(max_iter=500).fit(X, y), X, y) < best + 2e-6


def test_a_wide_fit_names_a_missing_value_and_ignores_threads():
    X, y = table(rows=150, columns=3000)
    one, three = (LogisticRegression(n_jobs=n).fit(X, y) for n in (1, 3))
    np.testing.assert_array_equal(one.coef_, three.coef_)
    X[7, 2900] = np.nan
    with pytest.raises(ValueError, match=r"NaN \(row 7, column 2900\)"):
        LogisticRegression().fit(X, y)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize(("rows", "columns", "density"), [(1000, 100, 0.1), (200, 6, 1)])
@pytest.mark.parametrize("sentinel", [1e2, 1e4, 1e9])
def test_newtons_methods_do_not_stop_in_an_outliers_tail(
    l1_ratio, rows, columns, density, sentinel
):
    X, y = table(rows, columns, classes=2)
    X[:, 1:] *= np.random.default_rng(0).random((rows, columns - 1)) < density
    hold = np.asarray if density == 1 else sparse.csr_array
    model = LogisticRegression(solver="liblinear", l1_ratio=l1_ratio)
    X[y.argmax(), 0] = 10
    clean = model.fit(hold(X), y).coef_
    X[y.argmax(), 0] = sentinel
    np.testing.assert_allclose(model.fit(hold(X), y).coef_, clean, atol=0.02)


def test_a_warm_start_has_little_left_to_do_and_too_few_steps_warn():
    X, y = load_wine(return_X_y=True)
    model = LogisticRegression(warm_start=True).fit(X, y)
    cold = model.n_iter_[0]
    assert model.fit(X, y).n_iter_[0] < cold / 3
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        LogisticRegression(max_iter=2).fit(X, y)


def test_assigned_and_edited_coefficients_are_used():
    model = LogisticRegression()
    model.classes_, model.coef_, model.intercept_ = (
        np.array(["no", "yes"]),
        np.array([[1, -1]]),
        0.5,
    )
    assert model.predict([[0, 1], [1, 1]]).tolist() == ["no", "yes"]
    model.coef_[0, 1] = 0
    assert model.sparsify().decision_function([[2, 9]]).tolist() == [2.5]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("sentinel", [1e4, 1e7, 999_999_999])
@pytest.mark.parametrize("classes", [2, 3])
def test_one_huge_value_on_its_own_side_changes_next_to_nothing(dtype, sentinel, classes):
    X, y = table(rows=1000, classes=classes)
    X = X.astype(dtype)
    clean = LogisticRegression().fit(X, y)
    X[y.argmax(), 0] = sentinel
    np.testing.assert_allclose(LogisticRegression().fit(X, y).coef_, clean.coef_, atol=0.02)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("C", [0.01, 1, 1e4])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_newtons_method_reaches_the_optimum_of_a_small_table(l1_ratio, C, fit_intercept):
    X, y = load_breast_cancer(return_X_y=True)
    X, weights = X[:, :12] / X[:, :12].std(axis=0), np.arange(len(y)) % 3.0
    model = LogisticRegression(C=C, l1_ratio=l1_ratio, fit_intercept=fit_intercept, tol=1e-6)
    assert model.fit(X, y, weights).solver_ == ("newton-cd" if l1_ratio else "newton-cholesky")
    assert violation(model, X, y, weights) < 1e-5


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_an_overwhelming_penalty_leaves_the_classes_log_odds(hold, l1_ratio):
    X, y = np.eye(70)[np.arange(200) % 70], np.arange(200) < 20
    model = LogisticRegression(C=1e-20, l1_ratio=l1_ratio).fit(hold(X), y)
    assert model.intercept_ == pytest.approx(np.log(20 / 180), abs=1e-3)


def test_alpha_is_the_inverse_of_C():
    X, y = table()
    for alpha, C in [(4, 0.25), (0, np.inf)]:
        model = LogisticRegression(alpha=alpha, C="deprecated").fit(X, y)
        np.testing.assert_array_equal(model.coef_, LogisticRegression(C=C).fit(X, y).coef_)
    assert model.solver_ == "lbfgs"
    with pytest.raises(ValueError, match="either alpha or C"):
        LogisticRegression(alpha=2, C=2).fit(X, y)


def test_scikit_learns_own_defaults_give_the_default_model():
    X, y = table()
    model = LogisticRegression(**linear_model.LogisticRegression().get_params())
    np.testing.assert_array_equal(model.fit(X, y).coef_, LogisticRegression().fit(X, y).coef_)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_one_against_the_rest(class_weight):
    X, y = table()
    settings = {"class_weight": class_weight, "tol": 1e-9}
    theirs = OneVsRestClassifier(linear_model.LogisticRegression(**settings)).fit(X, y)
    ours = pickle.loads(pickle.dumps(LogisticRegression(multi_class="ovr", **settings).fit(X, y)))
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
    assert ours.n_iter_.shape == (3,)
    ours.set_params(multi_class="auto").fit(X, y)
    np.testing.assert_allclose(ours.predict_log_proba(X), log_probabilities(ours, X), atol=1e-12)


def test_one_against_the_rest_is_exported():
    X, y = table()
    model = LogisticRegression(multi_class="ovr").fit(X, y)
    session = start_session(to_onnx(model))
    labels, probabilities = session.run(None, {"X": X})
    np.testing.assert_array_equal(labels, model.predict(X))
    np.testing.assert_allclose(probabilities, model.predict_proba(X), atol=1e-6)
