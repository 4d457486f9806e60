"""Networks whose data drift, whose training fails, or whose classes are rare."""

import pickle
import signal
import time
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss, roc_auc_score

import hornbeam as hb
from hornbeam._networks.divergence import guessing_loss

pytestmark = pytest.mark.filterwarnings("ignore:.*Maximum iterations")

NETWORKS = {
    "classifier": hb.MLPClassifier(16),
    "regressor": hb.MLPRegressor(hidden_layer_sizes=16),
    "no hidden layer": hb.MLPRegressor(hidden_layer_sizes=(), solver="sgd"),
    "poisson": hb.MLPRegressor(loss="poisson", hidden_layer_sizes=16),
    "mixture": hb.MixtureDensityRegressor(2, 16),
    "rbf": hb.RBFNetworkRegressor(10, solver="adam"),
    "belief": hb.DeepBeliefClassifier(8, pretrain_iter=2),
    "convolution": hb.ConvNetClassifier(4, hidden_layer_sizes=8, image_shape=(2, 2, 2)),
    "lstm": hb.RecurrentRegressor(hidden_size=8),
    "rnn": hb.RecurrentClassifier("rnn", 8),
}


def network(name, **parameters):
    return clone(NETWORKS[name]).set_params(random_state=0, **parameters)


def shaped(model, X):
    return X.reshape(len(X), 2, -1) if "Recurrent" in type(model).__name__ else X


def problem(rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 8))
    return X, X @ np.linspace(0.1, 0.5, 8)


def targets(model, y):
    if is_classifier(model):
        return y > 0
    return np.abs(y) if getattr(model, "loss", "") == "poisson" else y


def learn(model, X, y):
    classes = {"classes": [False, True]} if is_classifier(model) else {}
    return model.partial_fit(shaped(model, X), targets(model, y), **classes)


def stream(model, X, y, first, size=32):
    edges = range(first, len(y), size)
    for rows in np.split(np.arange(len(y)), edges):
        learn(model, X[rows], y[rows])
    return model


def outputs(model, X):
    return (model.predict_proba if is_classifier(model) else model.predict)(shaped(model, X))


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("first", ["usual", "constant", "one row"])
def test_a_new_scale_leaves_the_function_as_it_was(name, first):
    X, y = problem(60)
    model = network(name, dtype="float64", learning_rate_init=1e-15)
    rows = {"usual": np.arange(60), "constant": np.zeros(60, int), "one row": [0]}[first]
    if name == "rbf" and first == "one row":
        model.set_params(n_centers=1)
    learn(model, X[rows] + 5, y[rows] + 5)
    before, factors = outputs(model, X + 5), model._column_scaler.scaling.factors
    learn(model, X * np.logspace(-2, 2, 8) + 30, y * 50 - 7)
    np.testing.assert_allclose(outputs(model, X + 5), before, rtol=1e-6, atol=1e-8)
    assert name == "rbf" or (model._column_scaler.scaling.factors != factors).any()


def test_a_mixture_keeps_its_deviations_in_a_new_scale():
    X, y = problem(60)
    Y = np.c_[y, -3 * y]
    model = network("mixture", learning_rate_init=1e-15).partial_fit(X, Y)
    before = model.predict_mixture(X)
    after = model.partial_fit(X, Y * [4, 1] + 3).predict_mixture(X)
    np.testing.assert_allclose(after.means, before.means, atol=1e-4)
    np.testing.assert_allclose(after.deviations, before.deviations, rtol=0.02)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize(
    "start", ["idle column", "long idle", "idle target", "constant", "one row", "clock"]
)
def test_an_unusual_first_batch_does_not_spoil_the_rest(start, unit):
    X, y = problem(7000)
    if start in ("idle column", "long idle"):
        X[: 32 if start == "idle column" else 640, 7] *= 1e-3
        y = X @ np.linspace(0.1, 0.5, 8)
    elif start == "idle target":
        X[:32] *= 1e-3
        y[:32] *= 1e-3
    elif start == "constant":
        X[:32], y[:32] = X[0], y[0]
    elif start == "clock":
        X = np.c_[X, np.arange(len(X))]
    X, y = (X + 10) * unit, (y - 3) * unit
    model = stream(hb.MLPRegressor(random_state=0), X, y, 1 if start == "one row" else 32)
    assert model.score(X[-1000:], y[-1000:]) > 0.95


@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_learns_a_column_that_wakes(name):
    X, y = problem(3000)
    idle = X.copy()
    idle[:32, 1::2] *= 1e-4
    scores = [
        stream(network(name, learning_rate_init=0.01), rows, y, 32).score(
            shaped(NETWORKS[name], X), targets(NETWORKS[name], y)
        )
        for rows in (X, idle)
    ]
    assert scores[1] > scores[0] - 0.1


def test_one_wild_value_does_not_erase_what_was_learned():
    X, y = problem(4000)
    model = stream(hb.MLPClassifier(random_state=0), X, y, 32)
    before = model.score(X, y > 0)
    wild = X[:32].copy()
    wild[0, 7] = -1e5 * np.sign(y[0])
    assert learn(model, wild, y[:32]).score(X, y > 0) > before - 0.02


def test_the_running_scale_survives_a_pickle():
    X, y = problem(200)
    model = learn(network("regressor"), X[:1] * 9, y[:1])
    restored = pickle.loads(pickle.dumps(model))
    for each in (model, restored):
        learn(each, X * 100, y)
    np.testing.assert_array_equal(restored.predict(X), model.predict(X))


@pytest.mark.parametrize(
    "model",
    [
        hb.MLPClassifier(solver="lbfgs"),
        hb.MLPClassifier(),
        hb.RBFNetworkClassifier(),
        hb.MLPRegressor(solver="sgd", learning_rate_init=0.01),
    ],
)
@pytest.mark.parametrize("empty_columns", [0, 100])
def test_a_large_sparse_column_is_scaled_down(model, empty_columns):
    X, y = problem(500)
    X = csr_array(
        np.c_[X, np.random.default_rng(1).random(500) * 1e7, np.zeros((500, empty_columns))]
    )
    model = clone(model).set_params(random_state=0).fit(X, targets(model, y))
    assert model.score(X, targets(model, y)) > 0.93
    np.testing.assert_allclose(outputs(model, X.toarray()), outputs(model, X), atol=1e-4)


def test_a_sparse_column_that_appears_later_is_scaled_down():
    X, y = problem(5000)
    X = np.c_[X, (np.arange(5000) > 1000) * np.random.default_rng(1).random(5000) * 1e6]
    model = stream(hb.MLPRegressor(random_state=0), csr_array(X), y, 32)
    assert model.score(X, y) > 0.95
    (first, second), (hidden, last) = model.coefs_, model.intercepts_
    by_hand = np.maximum(X @ first + hidden, 0) @ second + last
    np.testing.assert_allclose(model.predict(X), by_hand[:, 0], atol=1e-4)


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_rounding_noise_is_not_magnified(name, dtype):
    X, y = problem(100)
    X = X.astype(dtype)
    X[:, 1::2] = np.random.default_rng(1).dirichlet([1] * 30, (100, 4)).astype(dtype).sum(axis=2)
    model = network(name, max_iter=3)
    model.fit(shaped(model, X), targets(model, y))
    moved = X.copy()
    moved[:, 1::2] += 1e-3
    np.testing.assert_allclose(outputs(model, moved), outputs(model, X), atol=0.02)


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("partial", [False, True])
def test_training_that_ends_far_worse_raises(name, partial):
    X, y = problem(100)
    y = y[::-1]  # which no network can fit by luck
    model = network(name, solver="adam", learning_rate_init=300, max_iter=1)
    with pytest.raises(ValueError, match="diverged"):
        learn(model, X, y) if partial else model.fit(shaped(model, X), targets(model, y))
    assert not model.__sklearn_is_fitted__()


def test_no_rate_gives_a_model_far_worse_than_the_mean():
    X, y = problem(300)
    raised = 0
    for seed, rate in enumerate(np.linspace(0.4, 0.9, 30)):
        model = hb.MLPRegressor(solver="sgd", learning_rate_init=rate, random_state=seed)
        try:
            assert model.fit(X, y).score(X, y) >= -1
        except ValueError:
            raised += 1
    assert 0 < raised < 30


def test_a_boltzmann_machine_that_ends_far_worse_raises():
    X = np.random.default_rng(0).random((100, 20)).round()
    with pytest.raises(ValueError, match="diverged"):
        hb.BernoulliRBM(8, learning_rate=500, random_state=0).fit(X)


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("standardize", ["auto", False])
def test_changed_data_are_no_false_alarm(name, standardize):
    X, y = problem(200)
    model = network(name, standardize=standardize, max_iter=20, warm_start=True)
    model.fit(shaped(model, X), targets(model, y))
    model.set_params(max_iter=1).fit(shaped(model, X), targets(model, -5 * y))
    stream(model, X * 3, -10 * y, 1, 1)
    assert np.isfinite(outputs(model, X)).all()


def test_an_overshoot_on_a_wide_table_is_no_false_alarm():
    X = np.random.default_rng(0).random((50, 10_000))
    model = hb.MLPRegressor(random_state=0)
    scores = [model.partial_fit(X, X[:, 0]).score(X, X[:, 0]) for _ in range(60)]
    assert scores[0] < -10
    assert scores[-1] > 0.9


def test_lbfgs_warns_when_it_stalls():
    X, y = problem(300)
    X[:, 0] = np.abs(X[:, 0]) * 1e9
    with pytest.warns(ConvergenceWarning, match="stalled"):
        hb.MLPClassifier(solver="lbfgs", standardize=False, random_state=0).fit(X, y > 0)


@pytest.mark.parametrize("early_stopping", [True, "loss"])
@pytest.mark.parametrize("seed", range(4))
def test_early_stopping_learns_a_rare_class(early_stopping, seed):
    X, y = problem(4000, seed)
    y = y + np.random.default_rng(9).normal(size=len(y)) * 0.4 > 2.4
    model = hb.MLPClassifier(early_stopping=early_stopping, random_state=seed).fit(X, y)
    assert roc_auc_score(y, model.predict_proba(X)[:, 1]) > 0.95


def test_early_stopping_by_loss_keeps_the_epoch_of_least_loss():
    (X, y), (X_val, y_val) = problem(60), problem(80, 1)
    y, y_val = (
        np.digitize(y + X[::-1, 0], [-0.5, 0.5]),
        np.digitize(y_val + X_val[::-1, 0], [-0.5, 0.5]),
    )
    model = network("classifier", early_stopping="loss", learning_rate_init=0.05)
    model.fit(X, y, X_val=X_val, y_val=y_val)
    stepped, losses = network("classifier", learning_rate_init=0.05), []
    for _ in range(model.n_iter_):
        stepped.partial_fit(X, y, classes=[0, 1, 2])
        losses.append(log_loss(y_val, stepped.predict_proba(X_val)))
    assert np.argmin(losses) < len(losses) - 10
    assert log_loss(y_val, model.predict_proba(X_val)) == pytest.approx(min(losses), rel=1e-5)
    assert model.best_validation_score_ == model.score(X_val, y_val)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_keeps_none_of_the_callers_arrays(name):
    X, y = problem(40)
    model, classes = network(name), np.array([False, True])
    given = {"X": shaped(model, X.copy()), "y": targets(model, y.copy())}
    given |= {"classes": classes} if is_classifier(model) else {}
    before = pickle.dumps(model.partial_fit(**given))
    for array in given.values():
        array[...] = 0
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    "path",
    [
        path
        for pattern in ("MLP*", "Mixture*", "ConvNet*", "DeepBelief*", "RBF*", "Recurrent*")
        for path in sorted((Path(__file__).parents[1] / "fixtures" / "format2").glob(pattern))
    ],
    ids=lambda path: path.stem,
)
def test_a_released_model_goes_on_learning_its_scale(path):
    model = hb.load(path).set_params(solver="adam", early_stopping=False, learning_rate_init=1e-15)
    shape = (50, 2) if "Recurrent" in path.stem else (50,)
    X = np.random.default_rng(0).normal(size=(*shape, model.n_features_in_))
    if hasattr(model, "feature_names_in_"):
        X = pd.DataFrame(X, columns=model.feature_names_in_)
    predict = model.predict_proba if is_classifier(model) else model.predict
    before, factors, y = predict(X), model._column_scaler.scaling.factors, model.predict(X)
    model.partial_fit(X * 1000, y if is_classifier(model) else y * 100)
    np.testing.assert_allclose(predict(X), before, rtol=1e-3, atol=1e-3)
    assert "RBF" in path.stem or (model._column_scaler.scaling.factors < factors).all()


@pytest.mark.parametrize("name", NETWORKS)
def test_an_error_names_the_frames_column(name):
    X, y = problem(40)
    X[3, 5] = np.inf
    model, X = network(name), pd.DataFrame(X, columns=list("abcdefgh"))
    if "Recurrent" in type(model).__name__:
        X = [X[row : row + 1] for row in range(40)]
    with pytest.raises(ValueError, match="column 'f'"):
        model.fit(X, targets(model, y))


def test_sequences_may_be_frames_with_numbers_for_names():
    X, y = problem(20)
    frames = [pd.DataFrame(row.reshape(4, 2), columns=[2021, 2022]) for row in X]
    model = network("lstm", max_iter=1).fit(frames, y)
    with pytest.raises(ValueError, match="same order"):
        model.predict([frame[[2022, 2021]] for frame in frames])


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a POSIX timer")
@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (hb.BernoulliRBM(2000, batch_size=3000, n_jobs=1), (3000, 2000)),
        (
            hb.MLPRegressor(
                hidden_layer_sizes=(2500,) * 3, batch_size=1024, dtype="float64", n_jobs=1
            ),
            (1024, 9),
        ),
    ],
)
@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
def test_signals_are_heard_within_a_huge_batch(model, shape):
    X, heard = np.zeros(shape, np.float32), [time.process_time()]

    def listen(*_):
        heard.append(time.process_time())
        if heard[-1] - heard[0] > 1.2:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGVTALRM, listen)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02, 0.02)
    try:
        with pytest.raises(KeyboardInterrupt):
            clone(model).set_params(random_state=0).fit(X, np.arange(len(X)))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert np.diff(heard).max() < 1


@pytest.mark.parametrize("row", [3, 700])
@pytest.mark.parametrize("name", ["regressor", "no hidden layer", "poisson", "mixture", "lstm"])
def test_one_wild_target_does_not_spoil_a_stream(name, row):
    X, y = problem(6000)
    wild = np.where(np.arange(len(y)) == row, 1e6, y)
    clean, spoilt = (
        stream(network(name, learning_rate_init=0.01), X, given, 32).score(
            shaped(NETWORKS[name], X), targets(NETWORKS[name], y)
        )
        for given in (y, wild)
    )
    assert spoilt > clean - 0.05


@pytest.mark.parametrize("size", [1, 32])
def test_a_lasting_jump_of_the_targets_is_believed(size):
    X, y = problem(100 * size + 400)
    y[64:] *= 1e4
    model = stream(network("regressor", learning_rate_init=0.01), X, y, size, size)
    assert model.score(X[64:], y[64:]) > 0.8


# The rows that are spoilt, and the factor and offset of their X, and then of their y.
GLITCHES = {
    "first targets": (slice(32), 1, 0, 1e3, 0),
    "first columns": (slice(32), 1e3, 0, 1, 0),
    "offsets": (slice(32), 1, 1e4, 1, 1e4),
    "several batches": (slice(160), 1e3, 0, 1e3, 0),
    "later targets": (slice(960, 1056), 1, 0, 1e3, 0),
}


def spoil(X, y, rows, factor, offset, target_factor, target_offset):
    X, y = X.copy(), y.copy()
    X[rows], y[rows] = X[rows] * factor + offset, y[rows] * target_factor + target_offset
    return X, y


@pytest.mark.parametrize("name", NETWORKS)
def test_a_few_batches_of_the_wrong_scale_are_forgotten(name):
    X, y = problem(4000)

    def score(*data):
        model = stream(network(name, learning_rate_init=0.01), *data, 32)
        return model.score(shaped(model, X), targets(model, y))

    least = score(X, y) - 0.15
    scores = {glitch: score(*spoil(X, y, *how)) for glitch, how in GLITCHES.items()}
    assert min(scores.values()) > least, scores


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("size", [1, 32])
@pytest.mark.parametrize("glitch", ["first targets", "first columns"])
def test_a_wrong_first_batch_is_forgotten_under_defaults(glitch, size, seed):
    X, y = problem(1000 if size == 1 else 6000, seed)
    model = stream(hb.MLPRegressor(random_state=0), *spoil(X, y, *GLITCHES[glitch]), size, size)
    assert model.score(X, y) > 0.9


@pytest.mark.parametrize("size", [4, 32])
def test_a_stream_in_time_order_forgets_nothing(size):
    """A clock, a slow cycle, and a level that changes half way."""
    times, noise = np.arange(31 * size), np.random.default_rng(0).normal(size=31 * size) / 1000
    X = np.c_[times, np.sin(times / 5 / size), times > 15 * size] + noise[:, np.newaxis]
    model = stream(network("regressor"), X, X[:, 1], size, size)
    np.testing.assert_allclose(model._column_moments[2], X.std(axis=0))
    np.testing.assert_allclose(model._target_moments[2], X[:, 1].std())


@pytest.mark.parametrize("seed", [4, 7])
def test_a_columns_rare_large_values_are_believed(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(5000, 8))
    y = X @ np.linspace(0.1, 0.5, 8)
    X[:, 0] *= np.where(random.random(5000) < 0.01, 1000, 1)
    y += X[:, 0] / 100
    assert stream(hb.MLPRegressor(random_state=seed), X, y, 4, 4).score(X, y) > 0.9


def test_bursts_that_keep_coming_back_are_believed():
    X, y = problem(9600)
    is_burst = np.arange(len(y)) // 32 % 10 == 5
    X, y = spoil(X, y, is_burst, 100, 0, 100, 0)
    assert stream(hb.MLPRegressor(random_state=0), X, y, 32).score(X, y) > 0.9


@pytest.mark.parametrize(
    ("activation", "columns", "factor", "first", "least"),
    [
        ("relu", slice(8), 1000, 0, 0.95),
        ("relu", slice(8), 1000, 9, 0.9),
        ("tanh", slice(8), 1000, 9, 0.9),
        ("relu", slice(7, 8), 1000, 9, 0.9),
    ],
)
def test_bursts_in_both_X_and_y_do_not_unbalance_the_layers(
    activation, columns, factor, first, least
):
    X, _ = problem(6400)
    X[np.arange(len(X)) // 32 % 10 == first, columns] *= factor
    y = X @ np.linspace(0.1, 0.5, 8)
    model = stream(hb.MLPRegressor(activation=activation, random_state=0), X, y, 32)
    assert model.score(X, y) > least


def test_a_small_change_of_the_targets_scale_does_not_upset_a_trained_network():
    X, _ = problem(16_000, 1)
    X[np.arange(len(X)) // 32 % 10 == 5, 0] *= 100
    y = X @ np.linspace(0.1, 0.5, 8)
    assert stream(hb.MLPRegressor(random_state=1), X, y, 32).score(X, y) > 0.9


@pytest.mark.parametrize("name", ["regressor", "classifier"])
def test_no_fit_is_worse_than_guessing_in_silence(name):
    X, y = problem(1000)
    y = targets(NETWORKS[name], y + 2 * X[::-1, 0] + 2)
    outcomes = set()
    for seed, rate in enumerate(np.geomspace(0.1, 10, 30)):
        model = network(name, learning_rate_init=rate, batch_size=20, max_iter=9).set_params(
            random_state=seed
        )
        with warnings.catch_warnings(record=True) as caught, suppress(ValueError):
            warnings.simplefilter("always")
            model.fit(X, y)
            if is_classifier(model):
                ratio = log_loss(y, model.predict_proba(X)) / log_loss(y, np.full(1000, y.mean()))
            else:
                ratio = 1 - model.score(X, y)
            has_warned = any("worse than guessing" in str(each.message) for each in caught)
            assert ratio > 1.09 if has_warned else ratio < 1.15
            outcomes.add(has_warned)
    assert outcomes == {False, True}


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (hb.MLPClassifier(), np.arange(60) % 7 % 3),
        (hb.MLPClassifier(), np.arange(60) % 7 > 1),
        (hb.MLPClassifier(), np.arange(60)[:, np.newaxis] % [3, 4] > 0),
        (hb.MLPClassifier(loss="squared_error"), np.arange(60) % 7 % 3),
        (hb.MLPClassifier(loss="squared_error"), np.arange(60) % 7 > 1),
        (hb.MLPRegressor(), np.arange(60)[:, np.newaxis] % [3, 4]),
        (hb.MLPRegressor(loss="poisson"), np.arange(60) % 7),
        (hb.MixtureDensityRegressor(1), np.arange(60) % 7),
    ],
)
def test_the_loss_of_guessing_is_that_of_a_network_with_nothing_to_go_on(model, y):
    X, weights = np.zeros((60, 1)), np.linspace(1, 3, 60)
    model.set_params(solver="lbfgs", standardize=False, alpha=0, random_state=0).fit(X, y, weights)
    known = model._read_targets(y, 60, weights, True)
    loss = model.loss_ / model._target_scaler.loss_unit(model.n_outputs_)
    assert guessing_loss(model._network, known) == pytest.approx(loss, rel=1e-3)


def test_a_convolutional_network_leaves_the_mean_of_a_blank_first_image():
    X, y = load_digits(return_X_y=True)
    X, scores = X + 100, []
    for first in (X[:1], 0 * X[:1]):
        model = hb.ConvNetClassifier(8, hidden_layer_sizes=32, random_state=0)
        model.partial_fit(first, y[:1], classes=range(10))
        for rows in np.split(np.arange(1408), 44) * 3:
            model.partial_fit(X[rows], y[rows])
        scores.append(model.score(X[1408:], y[1408:]))
    assert scores[1] > scores[0] - 0.1


def test_radial_units_spread_along_a_column_that_was_constant():
    X = np.random.default_rng(0).normal(size=(3200, 3))
    idle = X.copy()
    idle[:32, 0] = 0
    model = hb.RBFNetworkRegressor(20, solver="adam", learning_rate_init=0.03, random_state=0)
    usual, woken = (
        stream(clone(model), rows * [1000, 1, 1], rows.sum(axis=1), 32).score(
            X * [1000, 1, 1], X.sum(axis=1)
        )
        for rows in (X, idle)
    )
    assert woken > usual - 0.1


@pytest.mark.parametrize("outlier", [300, -1e9])
def test_an_outlier_does_not_erase_a_column_of_a_belief_network(outlier):
    X = np.random.default_rng(1).uniform(size=(1500, 2))
    y, spoilt = (X > 0.5) @ [1, 2], X.copy()
    spoilt[700, 0] = outlier
    model = hb.DeepBeliefClassifier(16, pretrain_iter=2, max_iter=60, learning_rate_init=0.05)
    assert model.set_params(random_state=0).fit(spoilt, y).score(X, y) > 0.95


def test_a_stream_adds_to_its_loss_curve_without_copying_it():
    X, y = problem(64)
    model = learn(network("regressor"), X, y)
    curve = model.loss_curve_
    assert learn(model, X, y).loss_curve_ is curve
    with pytest.raises(ValueError, match="diverged"):
        learn(model.set_params(learning_rate_init=1e4), X, y)
    assert len(curve) == 2
    assert model.best_loss_ == min(curve)


def test_early_stopping_ends_on_a_single_class():
    X, _ = problem(20)
    assert network("classifier", early_stopping=True).fit(X, np.ones(20)).n_iter_ == 12


def test_labels_may_be_coded_as_minus_one_and_one():
    X, _ = problem(40)
    signs, flags = (
        network("classifier", max_iter=2).fit(X, Y) for Y in (np.sign(X[:, :3]), X[:, :3] > 0)
    )
    np.testing.assert_array_equal(signs.predict_proba(X), flags.predict_proba(X))
