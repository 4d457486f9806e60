"""Stochastic gradient descent, against scikit-learn's when the rows keep their order."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import load_diabetes

from helpers import SKLEARN_RELEASE, assert_strictly_close, table
from hornbeam import SGDClassifier, SGDRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

IN_ORDER = {"shuffle": False, "tol": None, "max_iter": 3}
REGRESSION_LOSSES = ["squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"]
MARGIN_LOSSES = ["hinge", "log_loss", "modified_huber", "squared_hinge", "perceptron"]
GENTLE = [
    {"learning_rate": "optimal", "alpha": 2.0},
    {"learning_rate": "invscaling", "penalty": "l1", "alpha": 0.01, "power_t": 0.4},
    {"learning_rate": "invscaling", "penalty": "elasticnet", "alpha": 0.01, "power_t": 0.25},
    {"learning_rate": "constant", "average": True, "fit_intercept": False},
    {"learning_rate": "constant", "average": 400, "penalty": None},
]


def assert_same_steps(cls, X, y, settings):
    weights = np.linspace(0.5, 2, len(y))
    ours = cls(**IN_ORDER, **settings).fit(X, y, sample_weight=weights)
    theirs = getattr(linear_model, cls.__name__)(**IN_ORDER, **settings)
    theirs.fit(X, y, sample_weight=weights)
    assert_strictly_close(ours.coef_, theirs.coef_, rtol=1e-4, atol=1e-5)
    assert_strictly_close(ours.intercept_, theirs.intercept_, rtol=1e-4, atol=1e-5)
    assert (ours.n_iter_, ours.t_) == (theirs.n_iter_, theirs.t_)
    if hasattr(theirs, "predict_proba"):
        np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)
    assert hasattr(ours, "predict_proba") == hasattr(theirs, "predict_proba")


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(
    ("cls", "loss"),
    [(SGDClassifier, loss) for loss in MARGIN_LOSSES + REGRESSION_LOSSES]
    + [(SGDRegressor, loss) for loss in REGRESSION_LOSSES],
)
def test_it_follows_scikit_learn_step_for_step(cls, loss, container):
    for k, settings in enumerate(GENTLE):
        X, y = table(columns=11, classes=2 + k % 2, seed=k)
        if k == 0 and "squared" in loss:
            continue  # the first steps overshoot, and are shortened
        assert_same_steps(
            cls, container(X * (X > -0.5)), y, {"loss": loss, "eta0": 0.003} | settings
        )


def test_the_default_models_and_class_weights_follow_too():
    X, y = table()
    assert_same_steps(SGDRegressor, X, y, {})
    for class_weight in (None, "balanced", {0: 3, 2: 0.5}):
        assert_same_steps(SGDClassifier, X, y, {"class_weight": class_weight})


@pytest.mark.skipif(SKLEARN_RELEASE < (1, 8), reason="the peer has no such rules")
@pytest.mark.parametrize("rule", ["pa1", "pa2"])
def test_passive_aggressive_rules(rule):
    settings = {"learning_rate": rule, "eta0": 0.2, "penalty": None}
    assert_same_steps(SGDClassifier, *table(), settings)
    assert_same_steps(SGDRegressor, *table(), settings | {"loss": "epsilon_insensitive"})


@pytest.mark.parametrize("penalty", ["l2", "elasticnet"])
def test_the_average_is_the_mean_of_the_models_after_each_row(penalty):
    X, y = table(rows=60)
    settings = {
        "penalty": penalty,
        "alpha": 5.0,
        "learning_rate": "constant",
        "eta0": 0.05,
        "l1_ratio": 0.01,
    }
    plain = SGDRegressor(**settings)
    models = [
        plain.set_params(**IN_ORDER | {"max_iter": 1}).fit(X[:n], y[:n]).coef_
        for n in range(10, 61)
    ]
    averaged = plain.set_params(average=10).fit(X, y)
    np.testing.assert_allclose(averaged.coef_, np.mean(models, axis=0), atol=1e-9)


@pytest.mark.parametrize("average", [False, 350])
def test_partial_fits_go_on_across_pickles(average):
    X, y = table()
    X[:, 2] = 1e6 + (X[:, 2] > 0)
    X[0, 2] = X[-1, 2] = 1e6
    whole = SGDClassifier(**IN_ORDER, average=average, alpha=0.1).fit(X, y)
    chunked = SGDClassifier(**whole.get_params())
    for rows in np.split(np.tile(np.arange(300), 3), [300, 310, 311, 500]):
        chunked = pickle.loads(pickle.dumps(chunked.partial_fit(X[rows], y[rows], [0, 1, 2])))
    np.testing.assert_allclose(chunked.decision_function(X), whole.decision_function(X), atol=1e-6)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("cls", [SGDClassifier, SGDRegressor])
def test_offsets_do_not_spoil_the_model(cls, container):
    X, _ = table(rows=2000)
    y = X[:, 0] + X[:, 1] > 0
    moved, target = container(X + np.eye(6)[0] * 1.7e9), y + (cls is SGDRegressor) * 1e9
    expected = cls(random_state=0).fit(X, y).score(X, y)
    assert cls(random_state=0).fit(moved, target).score(moved, target) > expected - 0.03


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("cls", [SGDClassifier, SGDRegressor])
def test_offsets_do_not_spoil_a_stream_of_small_batches(cls, size, container):
    X, _ = table(rows=400)
    y = X[:, 0] + X[:, 1] > 0 if cls is SGDClassifier else X[:, 0] + X[:, 1]
    classes = {"classes": [False, True]} if cls is SGDClassifier else {}

    def score(X, y):
        model = cls(random_state=0)
        for first in range(0, len(y), size):
            model.partial_fit(X[first : first + size], y[first : first + size], **classes)
            model = pickle.loads(pickle.dumps(model)) if first < 9 else model
        return model.score(X, y)

    moved = container(X + np.array([1000, 1.7e9, 0, 0, 0, 0]))
    assert score(moved, y if classes else y + 1e9) > score(container(X), y) - 0.1


def test_one_large_value_in_a_first_row_is_no_offset():
    X, _ = table(rows=100)
    X[0, 0], y = 50, X[:, 1] > 0
    ours, theirs = SGDClassifier(), linear_model.SGDClassifier()
    ours.partial_fit(X[:1], y[:1], classes=[False, True])
    theirs.partial_fit(X[:1], y[:1], classes=[False, True])
    theirs.coef_, theirs.intercept_ = ours.coef_.copy(), ours.intercept_.copy()
    for model in (ours, theirs):
        model.set_params(shuffle=False).partial_fit(X[1:], y[1:])
    np.testing.assert_allclose(ours.coef_, theirs.coef_)


def test_squared_losses_do_not_explode():
    X, _ = table(rows=500, columns=30)
    y = X[:, 0] > 0
    model = SGDClassifier(loss="squared_hinge", random_state=0).fit(X, y)
    assert np.abs(model.coef_).max() < 100
    assert model.score(X, y) > 0.97
    X[7] *= 1e4
    assert SGDRegressor(random_state=0).fit(X, X[:, 0]).score(X[8:], X[8:, 0]) > 0.99


def test_divergence_is_an_error():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    for method in ("fit", "partial_fit"):
        with pytest.raises(ValueError, match=r"diverges.*StandardScaler"):
            getattr(SGDRegressor(random_state=0), method)(X, y)
    with pytest.raises(ValueError, match="overflow"):
        SGDRegressor().fit([[1e300], [-1e300]], [0, 1])


@pytest.mark.parametrize("early_stopping", [False, True])
def test_the_adaptive_rate_reaches_the_optimum(early_stopping):
    X, y = table(rows=2000)
    model = SGDRegressor(
        learning_rate="adaptive", alpha=0.1, early_stopping=early_stopping, random_state=0
    )
    best = linear_model.Ridge(alpha=0.1 * len(y)).fit(X, y)
    np.testing.assert_allclose(
        model.fit(X, y).coef_, best.coef_, atol=0.02 if early_stopping else 3e-3
    )
    assert 35 <= model.n_iter_ < 100
