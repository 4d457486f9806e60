"""The kernel SVM, against its optimality conditions in float64 and against libsvm."""

import itertools
import pickle
import sys

import numpy as np
import pytest
from scipy import optimize, sparse, special
from scipy.spatial.distance import cdist
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import log_loss

from helpers import run_python, table
from hornbeam import SVC, SVR
from hornbeam._svm.probability import couple, fit_sigmoid


def kernel_matrix(A, B, kernel="rbf", gamma=0.2, coef0=0, degree=3, **_):
    if kernel == "rbf":
        return np.exp(-gamma * cdist(A, B, "sqeuclidean"))
    dots = A @ B.T
    return {
        "linear": dots,
        "poly": (gamma * dots + coef0) ** degree,
        "sigmoid": np.tanh(gamma * dots + coef0),
    }[kernel]


def check_optimality(model, X, y, bounds, **kernel):
    """Assert the KKT conditions of a two-class model, and return its dual objective."""
    coefficients = np.zeros(len(y))
    coefficients[model.support_] = sparse.csr_array(model.dual_coef_).toarray()[0]
    signs = np.where(y == model.classes_[1], 1, -1)
    multipliers, scores = (
        coefficients * signs,
        kernel_matrix(X, X[model.support_], **kernel) @ coefficients[model.support_],
    )
    assert (multipliers >= 0).all()
    assert (multipliers <= bounds).all()
    assert abs(coefficients.sum()) < 1e-9 * np.max(bounds)
    margins = signs * (scores + model.intercept_[0])
    assert (margins[multipliers < bounds] >= 1 - model.tol).all()
    assert (margins[multipliers > 0] <= 1 + model.tol).all()
    np.testing.assert_allclose(model.decision_function(X), signs * margins, atol=model.tol / 4)
    return multipliers.sum() - coefficients @ scores / 2


def libsvms_objective(X, y, weights, **settings):
    model = svm.SVC(**settings).fit(X, y, weights)
    coefficients, vectors = model.dual_coef_[0], model.support_vectors_
    return (
        np.abs(coefficients).sum()
        - coefficients @ kernel_matrix(vectors, vectors, **settings) @ coefficients / 2
    )


@pytest.mark.parametrize("rows", [60, 1500])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"C": 100},
        {"shrinking": False, "tol": 1e-6},
        {"kernel": "linear", "C": 0.3},
        {"kernel": "poly", "coef0": 1, "degree": 2},
        {"kernel": "sigmoid", "gamma": 0.01},
    ],
    ids=str,
)
def test_the_dual_is_solved(instruction_set, rows, settings):
    X, y = table(rows, classes=2)
    settings, weights = {"gamma": 0.2, **settings}, np.random.default_rng(0).uniform(0.2, 1, rows)
    model = SVC(**settings).fit(X, y, weights)
    objective = check_optimality(model, X, y, model.C * weights, **settings)
    assert objective == pytest.approx(libsvms_objective(X, y, weights, **settings), rel=1e-5)


@pytest.mark.parametrize(("rows", "columns"), [(5000, 6), (2000, 200), (600, 200)])
def test_threads_and_the_cache_change_nothing(rows, columns):
    X, y = table(rows, columns, classes=2)
    X[:, 0] *= 6
    first = SVC(gamma=0.2 / columns, cache_size=2, n_jobs=1).fit(X, y)
    assert first._is_single
    check_optimality(first, X, y, 1, gamma=0.2 / columns)
    for n_jobs, cache_size in ((2, 2), (3, 0.5), (2, 0.01)):
        again = SVC(gamma=0.2 / columns, cache_size=cache_size, n_jobs=n_jobs).fit(X, y)
        np.testing.assert_array_equal(
            again.decision_function(X[:300]), first.decision_function(X)[:300]
        )
    check_optimality(SVC(gamma=0.2 / columns).fit(X, y), X, y, 1, gamma=0.2 / columns)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_attributes_and_predictions_are_scikit_learns(kernel, classes, form):
    X, y = table(200, 100, classes)
    X[:, 2:] *= np.random.default_rng(0).random((200, 98)) < 0.05
    settings = {
        "kernel": kernel,
        "tol": 1e-9,
        "class_weight": "balanced",
        "decision_function_shape": "ovo",
    }
    ours, theirs = (cls(**settings).fit(form(X[:150]), y[:150]) for cls in (SVC, svm.SVC))
    names = [
        "support_",
        "n_support_",
        "support_vectors_",
        "dual_coef_",
        "intercept_",
        "class_weight_",
        "shape_fit_",
    ]
    for name in names + ["coef_"] * (kernel == "linear"):
        found, its = getattr(ours, name), getattr(theirs, name)
        assert sparse.issparse(found) == sparse.issparse(its)
        np.testing.assert_allclose(
            *(a.toarray() if sparse.issparse(a) else a for a in (found, its)), atol=1e-4
        )
    ours = pickle.loads(pickle.dumps(ours))
    for change in ({}, {"decision_function_shape": "ovr"}, {"break_ties": True}):
        expected = theirs.set_params(**change).decision_function(form(X))
        for given in (X, sparse.csr_array(X)):
            np.testing.assert_allclose(
                ours.set_params(**change).decision_function(given), expected, atol=1e-4
            )
            np.testing.assert_array_equal(ours.predict(given), theirs.predict(form(X)))


def test_precomputed_and_callable_kernels():
    (X, y), unseen = table(), table(50, seed=1)[0]
    expected = SVC(gamma=0.2, tol=1e-9).fit(X, y).decision_function(unseen)
    given = SVC(kernel="precomputed", tol=1e-9).fit(kernel_matrix(X, X), y)
    np.testing.assert_allclose(
        given.decision_function(kernel_matrix(unseen, X)), expected, atol=1e-6
    )
    np.testing.assert_allclose(
        SVC(kernel=kernel_matrix, tol=1e-9).fit(X, y).decision_function(unseen), expected, atol=1e-6
    )
    with pytest.raises(ValueError, match="square"):
        given.fit(X, y)
    words = ["aa", "ab", "bb", "bbb"]
    shared = SVC(kernel=lambda A, B: np.array([[len(set(a) & set(b)) for b in B] for a in A]), C=9)
    assert shared.fit(words, [0, 0, 1, 1]).predict(["a", "b"]).tolist() == [0, 1]


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(("offset", "unit"), [(1.7e9, 1), (0, 1e-30), (0, 1e30)])
def test_offsets_and_units_do_not_spoil_the_kernel(kernel, offset, unit):
    X, y = table(1500, classes=2)
    expected = SVC(kernel=kernel, gamma=0.2).fit(X, y).decision_function(X)
    moved = SVC(kernel=kernel, gamma=0.2 / unit**2, C=unit**-2 if kernel == "linear" else 1).fit(
        X * unit + offset, y
    )
    np.testing.assert_allclose(moved.decision_function(X * unit + offset), expected, atol=0.01)


def test_clusters_far_apart_are_solved_in_float64():
    X, y = table(1500, classes=2)
    X[::2, 3] += 1e4
    check_optimality(SVC(gamma=0.2).fit(X, y), X, y, 1)


@pytest.mark.parametrize("ignored", [0, 1, 2])
def test_a_class_of_weight_0(ignored):
    X, y = table()
    model, kept = SVC(gamma=0.2).fit(X, y, y != ignored), np.flatnonzero(y != ignored)
    without = SVC(gamma=0.2).fit(X[kept], y[kept])
    np.testing.assert_array_equal(model.predict(X), without.predict(X))
    np.testing.assert_array_equal(model.decision_function(X).argmax(axis=1), without.predict(X))
    np.testing.assert_array_equal(model.support_, kept[without.support_])


def test_a_hopeless_problem_stops_with_a_warning():
    X, y = table(100, 2, classes=2)
    with pytest.warns(ConvergenceWarning):
        model = SVC(kernel="poly", C=1e10, gamma=1).fit(X * 1e3 + 1e5, y)
    assert model.fit_status_ == 1
    with pytest.warns(ConvergenceWarning):
        assert SVC(max_iter=3).fit(X, y).n_iter_ == [3]
    with pytest.raises(ValueError, match="too large"):
        SVC(kernel="poly", gamma=1, degree=9).fit(X * 1e30, y)


def test_the_cache_has_no_say_in_shrinking():
    X, y = table(1500, 200, classes=2)
    large, small = (SVC(kernel="sigmoid", cache_size=size).fit(X, y) for size in (200, 1))
    np.testing.assert_array_equal(large.dual_coef_, small.dual_coef_)


def test_a_cache_over_2_gigabytes_and_too_many_classes():
    X, y = table(600, 200)
    assert SVC(cache_size=1e5).fit(X, y).score(X, y) > 0.9
    with pytest.raises(ValueError, match="at most 2,000 classes"):
        SVC().fit(np.zeros((100_000, 1)), np.arange(100_000) // 2)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_within_the_cache_plus_the_data():
    grown = run_python("""
        import numpy as np, warnings
        from hornbeam import SVC
        warnings.simplefilter("ignore")
        X = np.random.default_rng(0).standard_normal((100_000, 160), np.float32)
        peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
        before = peak()
        SVC(cache_size=50, max_iter=300).fit(X, X[:, 0] > 0)
        print(peak() - before - X.nbytes / 2**20)
    """)
    assert 40 < float(grown) < 50 + 25  # the rest is a few numbers for each row


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("kernel", ["rbf", "linear", "precomputed"])
@pytest.mark.parametrize("classes", [2, 4])
def test_probabilities_are_libsvms_but_for_the_folds(kernel, classes):
    X, y = table(1200, classes=classes)
    X = kernel_matrix(X, X[:800]) if kernel == "precomputed" else X
    ours, theirs = (
        cls(kernel=kernel, probability=True, random_state=0).fit(X[:800], y[:800])
        for cls in (SVC, svm.SVC)
    )
    found, expected = (
        model.predict_proba(X[800:]) for model in (pickle.loads(pickle.dumps(ours)), theirs)
    )
    assert np.abs(found - expected).mean() < 0.02
    assert log_loss(y[800:], found) < log_loss(y[800:], expected) + 0.01
    np.testing.assert_array_equal(
        ours.dual_coef_, SVC(kernel=kernel).fit(X[:800], y[:800]).dual_coef_
    )
    # With libsvm's sigmoids, only its looser coupling is left to differ.
    ours._sigmoids = np.array([theirs.probA_, theirs.probB_])
    np.testing.assert_allclose(ours.predict_proba(X[800:]), expected, atol=0.005)


def test_the_sigmoid_and_the_coupling_are_optimal():
    rng = np.random.default_rng(0)
    first, second = rng.normal(1, 1, 30), rng.normal(-1, 1, 200)

    def loss(point):
        p, q = (special.expit(-point[0] * values - point[1]) for values in (first, second))
        return (
            -(31 * np.log(p) + np.log1p(-p)).sum() / 32
            - (np.log(q) + 201 * np.log1p(-q)).sum() / 202
        )

    np.testing.assert_allclose(fit_sigmoid(first, second), optimize.minimize(loss, [0, 0]).x, 1e-4)
    truth = rng.dirichlet(np.ones(5), 20)
    odds = np.column_stack([a / b for a, b in itertools.combinations(truth.T, 2)])
    np.testing.assert_allclose(couple(np.log(odds), -1, 0, 5), truth, atol=1e-12)


def test_probabilities_of_tiny_and_ignored_classes():
    X, y = table()
    found = SVC(probability=True).fit(X, y, y != 1).predict_proba(X)
    assert found[:, 1].max() < 1e-5
    found = SVC(probability=True).fit(X[:3], [0, 1, 2]).predict_proba(X)
    np.testing.assert_allclose(found.sum(axis=1), 1)
    model = SVC().fit(X, y)
    assert not hasattr(model, "predict_proba")
    with pytest.raises(NotFittedError, match="fitted with probability=False"):
        model.set_params(probability=True).predict_proba(X)


@pytest.mark.parametrize("cls", [SVC, SVR])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_row_of_weight_0_has_no_say_in_gamma(cls, form):
    X, y = table(200, 100, classes=2)
    X[:, 2:] = 0
    X[0, :2] = -9999
    found = cls(tol=1e-8).fit(form(X), y, np.arange(200) > 0)
    np.testing.assert_allclose(
        found.dual_coef_.sum(axis=0),
        cls(tol=1e-8).fit(form(X[1:]), y[1:]).dual_coef_.sum(axis=0),
        atol=1e-5,
    )


def test_every_pair_of_many_classes_is_its_own_machine():
    X, y = table(600, classes=5)
    values = SVC(gamma=0.2, decision_function_shape="ovo").fit(X, y).decision_function(X)
    for column, pair in zip(values.T, itertools.combinations(range(5), 2), strict=True):
        rows = np.isin(y, pair)
        np.testing.assert_allclose(
            column, -SVC(gamma=0.2).fit(X[rows], y[rows]).decision_function(X), atol=1e-9
        )


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_wide_table_whose_kernel_matrix_is_mirrored(instruction_set, kernel, dtype):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(275, 400)).astype(dtype), rng.integers(0, 2, 275)
    uncached = SVC(kernel=kernel, cache_size=1e-3, n_jobs=1).fit(X, y)
    mirrored = SVC(kernel=kernel, n_jobs=3).fit(X, y)
    np.testing.assert_array_equal(mirrored.dual_coef_, uncached.dual_coef_)
    np.testing.assert_array_equal(mirrored.decision_function(X), uncached.decision_function(X))
