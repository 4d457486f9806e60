"""Multilayer perceptrons as users see them."""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn import neural_network
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.utils.validation import has_fit_parameter

from helpers import output, table
from hornbeam import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

BOTH = [MLPClassifier, MLPRegressor]
XOR = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), [0, 1, 1, 0]


def flat(model):
    return np.concatenate([part.ravel() for part in [*model.coefs_, *model.intercepts_]])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"activation": "tanh", "batch_size": 64, "alpha": 0.5},
        {"activation": "logistic", "solver": "sgd", "batch_size": 1, "max_iter": 2},
        {"solver": "sgd", "nesterovs_momentum": False, "batch_size": 300},
        {"solver": "sgd", "learning_rate": "invscaling", "activation": "identity"},
        {
            "solver": "sgd",
            "learning_rate": "adaptive",
            "tol": 10,
            "n_iter_no_change": 1,
            "max_iter": 50,
        },
        {"tol": 10, "n_iter_no_change": 3},
    ],
)
@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel", "regression", "poisson"])
def test_without_shuffling_it_follows_scikit_learn_step_for_step(settings, task):
    X, y = table(classes=2 if task == "binary" else 4)
    y = np.column_stack([y > 0, y % 2]) if task == "multilabel" else y
    name = "MLPRegressor" if task in ("regression", "poisson") else "MLPClassifier"
    shared = {"hidden_layer_sizes": (9, 5), "shuffle": False, "random_state": 0, "max_iter": 8}
    shared |= settings | ({"loss": "poisson"} if task == "poisson" else {})
    weights = [np.linspace(0.5, 2, len(X))]
    if not has_fit_parameter(getattr(neural_network, name)(), "sample_weight"):
        weights = []
        if task == "poisson":
            pytest.skip("scikit-learn 1.6 has neither sample weights nor this loss")
    ours = globals()[name](**shared, standardize=False, dtype="float64").fit(X, y, *weights)
    theirs = getattr(neural_network, name)(**shared).fit(X, y, *weights)
    np.testing.assert_allclose(ours.loss_curve_, theirs.loss_curve_, rtol=1e-9)
    np.testing.assert_allclose(flat(ours), flat(theirs), atol=1e-9)
    np.testing.assert_allclose(output(ours, X), output(theirs, X), atol=1e-9)
    for attribute in ("n_iter_", "t_", "n_layers_", "n_outputs_", "out_activation_"):
        assert getattr(ours, attribute) == getattr(theirs, attribute)


def test_one_step_of_textbook_backpropagation():
    """The delta rule with logistic units and squared error, written out for one example."""
    x, target = np.array([0.3, 0.8]), np.array([1, 0])
    weights = [np.array([[0.1, -0.2], [0.4, 0.5]]), np.array([[0.3, -0.6], [0.2, 0.7]])]
    biases = [np.array([0.1, -0.1]), np.array([0.2, 0.0])]
    hidden = 1 / (1 + np.exp(-(x @ weights[0] + biases[0])))
    out = 1 / (1 + np.exp(-(hidden @ weights[1] + biases[1])))
    out_error = out * (1 - out) * (target - out)
    hidden_error = hidden * (1 - hidden) * (weights[1] @ out_error)
    model = MLPClassifier(
        2,
        "logistic",
        loss="squared_error",
        solver="sgd",
        momentum=0,
        alpha=0,
        learning_rate_init=0.5,
        max_iter=1,
        dtype="float64",
    ).fit([x], [target], coefs_init=weights, intercepts_init=biases)
    np.testing.assert_allclose(model.coefs_[0], weights[0] + 0.5 * np.outer(x, hidden_error))
    np.testing.assert_allclose(model.coefs_[1], weights[1] + 0.5 * np.outer(hidden, out_error))
    assert model.loss_ == pytest.approx(((target - out) ** 2).sum() / 2)


@pytest.mark.parametrize("settings", [{"solver": "lbfgs"}, {"learning_rate_init": 0.05}, {}])
def test_xor_needs_a_hidden_layer(settings):
    assert MLPClassifier(**settings, random_state=0).fit(*XOR).score(*XOR) == 1
    assert MLPClassifier((), **settings, random_state=0).fit(*XOR).score(*XOR) < 1


@pytest.mark.parametrize("solver", ["sgd", "lbfgs"])
def test_target_loss_outlasts_a_plateau_and_then_stops(solver):
    settings = {"loss": "squared_error", "solver": solver, "learning_rate_init": 0.5, "alpha": 0}
    settings |= {"max_iter": 20_000, "random_state": 0, "tol": 0.01}
    assert MLPClassifier(4, "logistic", **settings).fit(*XOR).loss_ > 0.1
    model = MLPClassifier(4, "logistic", **settings, target_loss=0.005).fit(*XOR)
    assert model.loss_ <= 0.005 < min(model.loss_curve_[:-1], default=1)
    assert model.score(*XOR) == 1


@pytest.mark.parametrize("cls", BOTH)
def test_units_and_offsets_do_not_matter(cls):
    X, y = table()
    moved = X * [1e-9, 1e7, 1, 1e-200, 1e200, 1] + [0, 0, 1.7e9, 0, 0, -3]
    stretch = (lambda y: y * 1e-6 + 50) if cls is MLPRegressor else (lambda y: y)
    plain = cls(activation="tanh", max_iter=20, random_state=0).fit(X, y)
    other = cls(activation="tanh", max_iter=20, random_state=0).fit(moved, stretch(y))
    restored = (output(other, moved) - stretch(0)) / (stretch(1) - stretch(0))
    np.testing.assert_allclose(restored, output(plain, X), atol=1e-4)


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_coefs_and_the_loss_are_in_the_users_units(loss):
    X, y = table()
    X, y = X * 30 + 100, y * 1000.0
    model = MLPRegressor(loss, 7, solver="lbfgs", alpha=0, max_iter=20, random_state=0).fit(X, y)
    (first, second), (hidden, last) = model.coefs_, model.intercepts_
    scores = (np.maximum(X @ first + hidden, 0) @ second + last)[:, 0]
    p = np.exp(scores) if loss == "poisson" else scores
    np.testing.assert_allclose(model.predict(X), p, rtol=1e-4, atol=0.01)
    losses = (
        y * np.log(np.maximum(y, 1) / abs(p)) - y + p if loss == "poisson" else (p - y) ** 2 / 2
    )
    assert model.loss_ == pytest.approx(losses.mean(), rel=1e-4)


def test_weights_can_be_assigned_but_not_edited_unnoticed():
    X, y = table()
    source, model = (
        MLPClassifier(5, max_iter=5, random_state=0).fit(data, y) for data in (X, X * 3 + 1)
    )
    model.coefs_ = source.coefs_
    for layer in range(2):
        model.intercepts_[layer] = source.intercepts_[layer]
    np.testing.assert_allclose(model.predict_proba(X), source.predict_proba(X), atol=1e-6)
    with pytest.raises(ValueError, match="read-only"):
        model.coefs_[0][0, 0] = 1
    with pytest.raises(ValueError, match=r"shapes \[\(6, 5\)\], not \[\(6, 5\), \(5, 3\)\]"):
        model.fit(X, y, coefs_init=source.coefs_[:1])


def test_what_standardising_leaves_alone():
    X, y = table()
    flags = (X > 0).astype(float)

    def fitted(data, standardize):
        return flat(
            MLPClassifier(5, max_iter=3, random_state=0, standardize=standardize).fit(data, y)
        )

    np.testing.assert_array_equal(fitted(flags, "auto"), fitted(flags, False))
    assert not np.allclose(fitted(flags, True), fitted(flags, False))
    np.testing.assert_allclose(
        fitted(sparse.csr_array(X * flags), "auto"), fitted(X * flags, False), atol=1e-6
    )


@pytest.mark.parametrize("cls", BOTH)
@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_partial_fits_add_up_to_a_fit_even_across_a_pickle(cls, solver):
    X, y = table()
    settings = {"solver": solver, "dropout": 0.2, "batch_size": 50, "random_state": 0}
    settings |= {"learning_rate": "cosine", "max_iter": 4}
    model = cls(**settings)
    for _ in range(4):
        model.partial_fit(X, y, **({"classes": [0, 1, 2]} if cls is MLPClassifier else {}))
        model = pickle.loads(pickle.dumps(model))
    whole = cls(**settings).fit(X, y)
    assert model.loss_curve_ == whole.loss_curve_
    np.testing.assert_array_equal(flat(model), flat(whole))


def test_the_first_partial_fit_freezes_the_scaling_and_the_classes():
    X, y = table()
    model = MLPClassifier(learning_rate_init=1e-12, random_state=0).partial_fit(
        X, y, classes=[0, 1, 2]
    )
    before = model.predict_proba(X)
    np.testing.assert_allclose(model.partial_fit(X * 50 + 9, y).predict_proba(X), before, atol=1e-6)
    with pytest.raises(ValueError, match=r"classes \[3\]"):
        model.partial_fit(X, y + 1)
    with pytest.raises(ValueError, match="first call"):
        MLPClassifier().partial_fit(X, y)
    assert not hasattr(MLPClassifier(solver="lbfgs"), "partial_fit")


def test_a_warm_start_goes_on_from_the_weights():
    X, y = table()
    model = MLPRegressor(max_iter=10, warm_start=True, random_state=0).fit(X, y).fit(X, y)
    assert len(model.loss_curve_) == 20
    assert model.loss_curve_[10] < model.loss_curve_[9]
    with pytest.raises(ValueError, match="same layers"):
        model.set_params(hidden_layer_sizes=3).fit(X, y)


def test_the_cosine_schedule():
    # With a huge constant error, every step of plain descent moves the bias by the rate times it.
    model = MLPRegressor(
        hidden_layer_sizes=(),
        solver="sgd",
        momentum=0,
        learning_rate="cosine",
        max_iter=4,
        learning_rate_init=1e-9,
        standardize=False,
        dtype="float64",
        random_state=0,
    ).fit([[0.0]], [1e9], intercepts_init=[[0.0]])
    assert model.intercepts_[0][0] == pytest.approx(sum((1 + np.cos(np.pi * np.arange(4) / 4)) / 2))


@pytest.fixture(scope="module")
def noisy_digits():
    X, y = load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    order = rng.permutation(len(y))
    X, y = X[order], y[order]
    noisy = np.where(rng.random(len(y)) < 0.35, rng.integers(0, 10, len(y)), y)
    return X[:700], noisy[:700], X[700:], y[700:]


@pytest.mark.parametrize("remedy", [{"dropout": 0.8}, {"early_stopping": True}, {"l1": 0.5}])
def test_remedies_reduce_overfitting(noisy_digits, remedy):
    X, y, X_test, y_test = noisy_digits
    settings = {"learning_rate_init": 0.005, "random_state": 0}
    plain, mended = (
        MLPClassifier(**settings).fit(X, y),
        MLPClassifier(**settings, **remedy).fit(X, y),
    )
    assert plain.score(X, y) > 0.99
    assert mended.score(X_test, y_test) > plain.score(X_test, y_test) + 0.08


def test_early_stopping_restores_the_best_weights(noisy_digits):
    X, y, X_val, y_val = noisy_digits
    model = MLPClassifier(learning_rate_init=0.01, random_state=0).fit(
        X, y, X_val=X_val, y_val=y_val
    )
    assert (
        model.score(X_val, y_val) == model.best_validation_score_ == max(model.validation_scores_)
    )
    assert model.validation_scores_[-1] < model.best_validation_score_
    assert model.n_iter_ == np.argmax(model.validation_scores_) + 12


def test_a_regressors_validation_score_is_r2():
    X, y = table()
    model = MLPRegressor(random_state=0).fit(
        X[:200], y[:200] * 9 + 4, X_val=X[200:], y_val=y[200:] * 9 + 4
    )
    assert model.score(X[200:], y[200:] * 9 + 4) == pytest.approx(model.best_validation_score_)


def test_lbfgs_reaches_scikit_learns_loss_and_l1_gives_exact_zeros():
    X, y = table()
    settings = {
        "hidden_layer_sizes": 8,
        "activation": "tanh",
        "solver": "lbfgs",
        "alpha": 1,
        "random_state": 0,
    }
    theirs = neural_network.MLPClassifier(**settings, max_iter=1000).fit(X, y)
    assert (
        MLPClassifier(**settings, max_iter=1000, standardize=False).fit(X, y).loss_
        < theirs.loss_ * 1.03
    )
    assert np.mean(MLPClassifier(**settings, l1=3).fit(X, y).coefs_[0] == 0) > 0.5


def test_class_weights_are_sample_weights():
    X, y = table()
    by_class = MLPClassifier(max_iter=5, random_state=0, class_weight={0: 5}).fit(X, y)
    by_row = MLPClassifier(max_iter=5, random_state=0).fit(X, y, np.where(y == 0, 5, 1))
    np.testing.assert_array_equal(flat(by_class), flat(by_row))


def test_several_outputs_of_different_scales():
    X, _ = table(rows=1000)
    Y = np.column_stack([X[:, 0] * 1e6, X[:, 1] ** 2 * 1e-6])
    assert MLPRegressor(random_state=0).fit(X, Y).score(X, Y) > 0.97


def test_squared_error_gives_probabilities_that_add_up():
    X, y = table()
    model = MLPClassifier(loss="squared_error", learning_rate_init=0.01, random_state=0).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert log_loss(y, model.predict_proba(X)) < 0.6


@pytest.mark.parametrize("batch_size", [10, 2000])
def test_divergence_is_an_error_that_changes_nothing(batch_size):
    X, y = table(rows=2000)
    model = MLPRegressor(solver="sgd", max_iter=50, batch_size=batch_size, random_state=0).fit(X, y)
    before = model.predict(X)
    for call in (model.fit, lambda X, y: [model.partial_fit(X * 1e15, y) for _ in range(1)]):
        model.set_params(learning_rate_init=1e30)
        with pytest.raises(ValueError, match="diverged"):
            call(X, y)
        np.testing.assert_array_equal(model.predict(X), before)


def test_running_out_of_epochs_warns():
    with pytest.warns(ConvergenceWarning, match="Maximum iterations") as caught:
        MLPClassifier(max_iter=2).fit(*table())
    assert caught[0].filename == __file__


def test_training_leaves_denormals_alone_afterwards():
    MLPClassifier(max_iter=2).fit(*table())
    assert np.float64(1e-300) * 1e-20 > 0


def test_the_input_is_never_copied_as_a_whole():
    X = np.random.default_rng(0).integers(0, 256, (20_000, 400), np.uint8)
    y = X[:, 0] > 100
    tracemalloc.start()
    MLPClassifier(8, max_iter=2, early_stopping=True).fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


def test_fashion_mnist_from_raw_pixels(real_data):
    X, y = real_data("fashion_mnist")
    X, y = np.ascontiguousarray(X), y.cat.codes.to_numpy()
    assert X.dtype == np.uint8
    model = MLPClassifier((256, 128), max_iter=10, random_state=0).fit(X[:60_000], y[:60_000])
    assert model.score(X[60_000:], y[60_000:]) >= 0.88


def test_a_column_that_varies_only_by_rounding_is_constant():
    X, y = table()
    X[:, 3] = np.where(X[:, 3] > 0, 0.3, 0.1 + 0.2)
    model = MLPClassifier(max_iter=5, random_state=0).fit(X, y)
    np.testing.assert_allclose(
        model.predict_proba(X.astype("f4")), model.predict_proba(X), atol=1e-5
    )


def test_another_solver_does_not_inherit_adams_moments():
    X, y = table()
    model = MLPClassifier(max_iter=3, random_state=0).fit(X, y)
    before = flat(model)
    model.set_params(solver="sgd", learning_rate_init=1e-12).partial_fit(X, y)
    np.testing.assert_allclose(flat(model), before, atol=1e-7)


def test_an_unreachable_target_warns_and_one_validation_row_is_refused():
    X, y = table()
    with pytest.warns(ConvergenceWarning, match="target_loss"):
        MLPRegressor(hidden_layer_sizes=(), solver="lbfgs", target_loss=1e-9).fit(X, y)
    with pytest.raises(ValueError, match="at least 2 rows"):
        MLPRegressor().fit(X, y, X_val=X[:1], y_val=y[:1])
