"""What RBF, mixture, Boltzmann, convolutional and recurrent networks learn, and what they read."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, sparse, special
from sklearn import neural_network
from sklearn.datasets import load_digits, make_circles
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_score

import hornbeam as hb
from helpers import MORE_NETWORKS, RECURRENT, output, sequences, small, table

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

DIGITS, NUMBERS = load_digits(return_X_y=True)


@pytest.mark.parametrize("cls", [*MORE_NETWORKS, *RECURRENT])
def test_threads_change_nothing_and_the_options_work(cls):
    X = DIGITS[:600].reshape(-1, 8, 8) if cls in RECURRENT else DIGITS[:600]
    options = {
        "solver": "adam",
        "dropout": 0.2,
        "l1": 1e-4,
        "learning_rate": "cosine",
        "early_stopping": True,
        "max_iter": 3,
    }
    one, three = (small(cls, n_jobs=n, **options).fit(X, NUMBERS[:600]) for n in (1, 3))
    np.testing.assert_array_equal(output(one, X), output(three, X))
    np.testing.assert_array_equal(output(one, X[7:8]), output(one, X)[7:8])
    assert len(one.validation_scores_) == 3
    assert one.loss_curve_[-1] < one.loss_curve_[0]


@pytest.mark.parametrize("cls", [*MORE_NETWORKS, *RECURRENT])
def test_units_and_offsets_change_nothing(cls):
    X, y = sequences() if cls in RECURRENT else table()
    plain, moved = (
        output(small(cls, dtype="float64", solver="adam").fit(given, y), given)
        for given in (X, X * 1000 + 1e6)
    )
    np.testing.assert_allclose(moved, plain, atol=1e-5)


def test_an_rbf_network_is_ridge_regression_on_its_gaussian_units():
    X, _ = table(500, 2)
    y = np.sin(2 * X[:, 0]) * X[:, 1]
    model = hb.RBFNetworkRegressor(
        50, standardize=False, dtype="float64", tol=1e-9, max_iter=10_000, random_state=0
    ).fit(X, y)
    distances = ((X[:, np.newaxis] - model.centers_) ** 2).sum(axis=2)
    units = np.exp(-distances / (2 * model.widths_**2))
    np.testing.assert_allclose(
        model.predict(X), Ridge(model.alpha).fit(units, y).predict(units), atol=1e-3
    )
    means = [X[distances.argmin(axis=1) == k].mean(axis=0) for k in range(50)]
    np.testing.assert_allclose(model.centers_, means, atol=0.1)
    assert model.score(X, y) > 0.9
    circles = make_circles(400, noise=0.1, factor=0.5, random_state=0)
    assert cross_val_score(hb.RBFNetworkClassifier(random_state=0), *circles).mean() > 0.97


def test_a_mixture_finds_both_branches_where_an_mlp_predicts_the_gap():
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 4, (3000, 1))
    y = 100 + rng.choice([-1, 1], 3000) * np.sqrt(X[:, 0]) + rng.normal(scale=0.05, size=3000)
    assert abs(hb.MLPRegressor(random_state=0).fit(X, y).predict([[2.25]]) - 100) < 0.3
    model = hb.MixtureDensityRegressor(2, random_state=0).fit(X, y)
    (weights,), (means,), (deviations,) = model.predict_mixture([[2.25]])
    np.testing.assert_allclose([weights, sorted(means)], [[0.5, 0.5], [98.5, 101.5]], atol=0.08)
    np.testing.assert_allclose(deviations, 0.05, atol=0.02)
    draws = model.sample([[2.25]], 4000, random_state=0)[0]
    assert np.mean(draws > 100) == pytest.approx(weights[means.argmax()], abs=0.03)
    assert draws[draws > 100].std() == pytest.approx(deviations[means.argmax()], rel=0.1)
    grid = np.linspace(97, 103, 2000)
    assert integrate.trapezoid(
        np.exp(model.log_likelihood(np.full((2000, 1), 2.25), grid)), grid
    ) == pytest.approx(1)
    assert small(hb.MixtureDensityRegressor).fit(X, np.c_[y, y]).sample(X[:5], 3).shape == (5, 3, 2)


def test_a_boltzmann_machine_learns_the_distribution_of_its_rows():
    patterns = np.array([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1], [1, 0, 1, 0, 1, 0]])
    X = patterns[np.random.default_rng(0).choice(3, 2000, p=[0.5, 0.3, 0.2])]
    model = hb.BernoulliRBM(8, learning_rate=0.02, batch_size=20, n_iter=40, random_state=0).fit(X)
    every = np.array(list(itertools.product([0, 1], repeat=6)))
    sums = every @ model.components_.T + model.intercept_hidden_
    chances = special.softmax(every @ model.intercept_visible_ + np.logaddexp(0, sums).sum(axis=1))
    np.testing.assert_allclose(
        chances[patterns @ 2 ** np.arange(5, -1, -1)], [0.5, 0.3, 0.2], atol=0.15
    )
    np.testing.assert_allclose(model.transform(every), special.expit(sums), atol=1e-12)
    assert (model.gibbs(X) == X).mean() > 0.9


def test_a_boltzmann_machine_is_as_good_as_scikit_learns_and_scores_alike():
    X = (DIGITS > 7).astype(np.float32)
    ours, theirs = (
        cls(64, n_iter=8, learning_rate=0.05, random_state=0).fit(X)
        for cls in (hb.BernoulliRBM, neural_network.BernoulliRBM)
    )
    assert ours.score_samples(X).mean() > theirs.score_samples(X).mean() - 1
    for name in ("components_", "intercept_hidden_", "intercept_visible_"):
        setattr(theirs, name, getattr(ours, name))
    np.testing.assert_allclose(ours.score_samples(X), theirs.score_samples(X), atol=1e-2)


def test_pretraining_gives_a_belief_network_a_head_start():
    scores = [
        hb.DeepBeliefClassifier(pretrain_iter=epochs, max_iter=3, random_state=0)
        .fit(DIGITS[::2], NUMBERS[::2])
        .score(DIGITS[1::2], NUMBERS[1::2])
        for epochs in (0, 20)
    ]
    assert scores[1] > scores[0] + 0.2


def test_a_convolutional_network_reads_images_in_every_form():
    X, y = DIGITS[::2], NUMBERS[::2]
    model = hb.ConvNetClassifier(max_iter=30, batch_size=32, random_state=0).fit(
        X.reshape(-1, 8, 8), y
    )
    assert model.score(DIGITS[1::2], NUMBERS[1::2]) > 0.96
    expected = output(small(hb.ConvNetClassifier).fit(X, y), X)
    for images, shape in (
        (X.reshape(-1, 8, 8, 1).astype(np.uint8), None),
        (X, (8, 8)),
        (list(X.reshape(-1, 8, 8)), None),
    ):
        np.testing.assert_array_equal(
            output(small(hb.ConvNetClassifier, image_shape=shape).fit(images, y), images), expected
        )
    for wrong in (X.reshape(-1, 4, 16), X.reshape(-1, 8, 4, 2), X[0].reshape(8, 8)):
        with pytest.raises(ValueError, match=r"\(n, 8, 8, 1\)"):
            model.predict(wrong)
    with pytest.raises(ValueError, match=r"\(4, 4, 3\) needs 48"):
        hb.ConvNetClassifier(image_shape=(4, 4, 3)).fit(X, y)


def test_an_lstm_learns_a_dependency_50_steps_long():
    X = np.random.default_rng(0).normal(size=(2500, 51, 2))
    y = X[:, 0, 0] > 0
    X[:, :, 1] = np.arange(51) == 0
    model = hb.RecurrentClassifier(
        hidden_size=16, learning_rate_init=0.01, batch_size=50, max_iter=12, random_state=0
    )
    assert model.fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.93


@pytest.mark.parametrize("cell", ["lstm", "rnn"])
@pytest.mark.parametrize("cls", RECURRENT)
def test_a_padded_sequence_gives_the_same_as_the_sequence_alone(cls, cell):
    X, y = sequences()
    ragged = [steps[: 1 + index % 5] for index, steps in enumerate(X.copy())]
    X[np.arange(5) > np.arange(len(X))[:, np.newaxis] % 5] = np.nan
    model = small(cls, cell=cell).fit(ragged, y)
    alone = np.concatenate([output(model, [steps]) for steps in ragged])
    np.testing.assert_array_equal(output(model, X), alone)
    np.testing.assert_array_equal(output(small(cls, cell=cell).fit(X, y), ragged), alone)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X: X[:, :, :1], r"\(n, steps, 2\)"),
        (lambda X: X[0], r"\(n, steps, features\)"),
        (lambda X: [X[0], X[1, :, :1]], r"\(steps, features\)"),
        (lambda X: [X[0], X[1, :0]], "Sequence 1 of X has no steps"),
        (lambda X: np.where(np.arange(5)[:, np.newaxis] == 2, np.nan, X), "NaN"),
    ],
)
def test_a_wrong_sequence_is_named(spoil, message):
    X, y = sequences()
    with pytest.raises(ValueError, match=message):
        small(hb.RecurrentRegressor).fit(X, y).predict(spoil(X))


@pytest.mark.parametrize(("unit", "constant"), [(1, 0.1), (1e160, 0), (1e-170, 0)])
def test_a_constant_channel_or_an_extreme_unit_spoils_no_convolution(unit, constant):
    images = np.stack([DIGITS[:300] * unit, np.full((300, 64), constant)], -1).reshape(-1, 8, 8, 2)
    model = hb.ConvNetClassifier(8, max_iter=25, random_state=0).fit(images, NUMBERS[:300])
    images[..., 1] = images[..., 1].astype(np.float32)
    assert model.score(images, NUMBERS[:300]) > 0.85


def test_sequences_keep_their_masks_and_names():
    X, y = sequences()
    model = small(hb.RecurrentRegressor).fit(X, y)
    masked = np.ma.masked_array(X, np.broadcast_to(np.arange(5)[:, np.newaxis] > 2, X.shape))
    for given in (masked, list(masked)):
        np.testing.assert_array_equal(model.predict(given), model.predict(X[:, :3]))
    frames = [pd.DataFrame(steps, columns=["a", "b"]) for steps in X]
    np.testing.assert_array_equal(model.predict(X), model.fit(frames, y).predict(frames))
    with pytest.raises(ValueError, match="same order"):
        model.predict([steps[["b", "a"]] for steps in frames])
    with pytest.raises(ValueError, match="first one's columns"):
        model.predict([frames[0], frames[1][["b", "a"]]])


def test_an_offset_spoils_no_unstandardised_rbf_network():
    X = table(columns=3)[0]
    y = np.sin(X[:, 0]) + X[:, 1]
    for given in (X + 1.7e9, sparse.csr_array(X + 1.7e9)):
        model = hb.RBFNetworkRegressor(40, standardize=False, random_state=0)
        assert model.fit(given, y).score(given, y) > 0.97


def test_an_rbf_network_refuses_options_that_it_would_ignore():
    X, y = table()
    with pytest.raises(ValueError, match="early_stopping needs"):
        hb.RBFNetworkRegressor(early_stopping=True).fit(X, y)
    with pytest.raises(ValueError, match="first batch places"):
        hb.RBFNetworkRegressor(solver="adam").partial_fit(X[:1], y[:1])
    with pytest.raises(ValueError, match="same n_centers"):
        small(hb.RBFNetworkRegressor, warm_start=True).fit(X, y).set_params(width=2).fit(X, y)


def test_a_belief_network_reads_sparse_rows_as_dense_ones():
    model = small(hb.DeepBeliefClassifier, dtype="float64")
    dense = model.fit(DIGITS[:300], NUMBERS[:300]).predict_proba(DIGITS)
    rows = sparse.csr_array(DIGITS)
    np.testing.assert_allclose(model.predict_proba(rows), dense, atol=1e-10)
    np.testing.assert_allclose(
        model.fit(rows[:300], NUMBERS[:300]).predict_proba(rows), dense, atol=1e-8
    )
