"""The options that suit an MLP to tables: bins, the parametrisation, the cycle and weight decay."""

import pickle

import numpy as np
import pytest
from scipy import sparse, special

import hornbeam
from hornbeam import MLPClassifier, MLPRegressor, _core
from hornbeam._base.numeric import view
from hornbeam._data.input import Table
from hornbeam._networks.layers import split_layers
from onnx_helpers import assert_onnx_agrees

RECIPE = {
    "hidden_layer_sizes": (32, 32),
    "activation": "mish",
    "n_bins": 16,
    "parametrization": "ntk",
    "learning_rate": "one_cycle",
    "learning_rate_init": 0.1,
    "weight_decay": 0.05,
    "beta_2": 0.95,
    "alpha": 0,
    "max_iter": 10,
    "random_state": 0,
}


def recipe(cls=MLPRegressor, **changes):
    return cls(**RECIPE | changes)


def table(rows=600, seed=0):
    """A smooth column, a long-tailed one, amounts that are mostly 0, a flag and a constant."""
    rng = np.random.default_rng(seed)
    a, b, c, d = rng.normal(size=(4, rows))
    X = np.column_stack([a, np.exp(3 * b), np.maximum(c - 1, 0), d > 0, np.full(rows, 7)])
    return X, a + np.sin(3 * b) + (c > 1)


def edges_of(model, column):
    """In the units of X."""
    counts, (centres, factors) = model._network.backbone_shape, model._column_scaler.scaling
    lows, highs = model.coefs_[0][:2, sum(counts[:column]) + 1 : sum(counts[: column + 1])]
    return np.append(lows, highs[-1]) / factors[column] + centres[column]


@pytest.mark.parametrize("counts", [[1, 3, 2], [1], [70, 1, 60]])
@pytest.mark.parametrize("rows", [9, 1100])
def test_the_embedding_matches_numpy_and_finite_differences(instruction_set, counts, rows):
    rng, units = np.random.default_rng(0), sum(counts)
    kinds = _core.Activation.mish, _core.Output.linear, _core.Backbone.embedding
    network = _core.Network64([units, 5, 1], *kinds, counts)
    X, y = rng.normal(size=(rows, len(counts))), rng.normal(size=rows)
    start, direction = rng.normal(size=(2, network.size)) / 2
    start[: 2 * units] = np.sort(start[: 2 * units].reshape(2, -1), axis=0).ravel()
    direction[: 4 * units] = 0

    def loss(plain):
        ((low, high, centre, factor), first, last), biases = split_layers(plain, network.shapes)
        z = (X.repeat(counts, axis=1).clip(low, high) - centre) * factor * biases[0]
        z = z @ first + biases[1]
        return np.mean((z * np.tanh(np.logaddexp(0, z)) @ last[:, 0] + biases[2] - y) ** 2) / 2

    trainer = network.trainer(view(Table((X,))), None, y, None, np.arange(rows, dtype=np.int32))
    value, gradient = trainer.evaluate(start, 2)
    assert value == pytest.approx(loss(start), rel=1e-12)
    expected = (loss(start + 1e-6 * direction) - loss(start - 1e-6 * direction)) / 2e-6
    assert gradient @ direction == pytest.approx(expected, abs=1e-7)
    rule = {"decay": 0, "square_decay": 0, "epsilon": 1, "l2": 0, "l1": 0}
    update = _core.Update(optimiser=_core.Optimiser.plain, rate=1, **rule)
    trainer.run(update, rows, False, 0, 0, 2)
    np.testing.assert_allclose(start - network.parameters(), gradient, atol=1e-12)


def test_bins_find_a_signal_in_a_long_tailed_column():
    data, test = table(3000), table(seed=1)
    assert recipe(max_iter=30).fit(*data).score(*test) > 0.95
    assert recipe(max_iter=30, n_bins=None).fit(*data).score(*test) < 0.9


def test_bins_lie_at_weighted_quantiles():
    X, y = table(4000)
    model = recipe(n_bins=4, max_iter=1).fit(X, y)
    assert model._network.backbone_shape[3:] == [1, 1]
    quartiles = np.quantile(X[:, 0], np.linspace(0, 1, 5))
    np.testing.assert_allclose(edges_of(model, 0), quartiles, atol=0.01)
    assert (edges_of(model, 2) > 0.1).sum() == 3  # although five in six values are 0
    weights = np.where(X[:, 0] > 0, 3, 1)
    quartiles = np.quantile(X[:, 0].repeat(weights), np.linspace(0, 1, 5))
    np.testing.assert_allclose(edges_of(model.fit(X, y, weights), 0), quartiles, atol=0.01)


@pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs"])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_training_moves_the_scales_but_not_the_bins(solver):
    X, y = table()
    options = {"solver": solver, "alpha": 0.1, "l1": 0.01, "weight_decay": 0.05 * (solver == "sgd")}
    short, long = (recipe(max_iter=n, **options).fit(X, y) for n in (1, 20))
    np.testing.assert_array_equal(short.coefs_[0], long.coefs_[0])
    assert long.intercepts_[0][0] != 1
    assert long.score(X, y) > 0.3


def test_a_wild_value_is_clipped():
    X, y = table()
    model = recipe().fit(X, y)
    wild = X[:1] + np.outer([10, 1e9], [1, 0, 0, 0, 0])
    assert np.ptp(model.predict(wild)) == 0


def test_a_cycle_and_weight_decay_follow_their_formulas():
    """With X = 0 the weight has no gradient, so only the decay moves it."""
    model = MLPRegressor(
        hidden_layer_sizes=(), solver="sgd", learning_rate="one_cycle", learning_rate_init=0.1
    )
    model.set_params(weight_decay=0.5, alpha=0, batch_size=2, max_iter=40, n_iter_no_change=1)
    model.fit(np.zeros((9, 1)), np.zeros(9), coefs_init=[[[1.0]]], intercepts_init=[[0.0]])
    times = (np.arange(200) + 0.5) / 200
    rates = 0.1 * np.minimum(times / 0.02, np.cos(np.pi * times / 2) ** 2)
    assert model.n_iter_ == 40
    assert model.coefs_[0].item() == pytest.approx(np.prod(1 - 0.5 * rates), rel=1e-4)


def test_adams_first_step_has_each_layers_rate():
    X, y = table()
    options = {"learning_rate": "constant", "weight_decay": 0, "batch_size": 600, "epsilon": 1e-20}
    model = recipe(MLPClassifier, warm_start=True, target_loss=9, **options).fit(X[:, :2], y > 0)
    before = model.coefs_, model.intercepts_
    model.fit(X[:, :2], y > 0)
    after = model.coefs_, model.intercepts_
    moves = [
        np.abs(new - old).max()
        for i in (0, 1)
        for old, new in zip(before[i], after[i], strict=True)
    ]
    expected = [0, 34**-0.5, 32**-0.5, 32**-0.5, 3, 0.1, 0.1, 0.1]
    np.testing.assert_allclose(moves, 0.1 * np.array(expected), rtol=1e-3)


def test_validation_weights_choose_the_epoch():
    (X, y), (X_val, y_val) = table(), table(200, seed=1)
    counts = np.random.default_rng(0).integers(3, size=200)
    y_val[counts == 0] = 1e3
    weighed = recipe().fit(X, y, X_val=X_val, y_val=y_val, sample_weight_val=counts)
    repeated = recipe().fit(X, y, X_val=X_val.repeat(counts, 0), y_val=y_val.repeat(counts))
    np.testing.assert_allclose(weighed.validation_scores_, repeated.validation_scores_, atol=1e-9)
    assert weighed.score(X_val, y_val, counts) == pytest.approx(max(weighed.validation_scores_))


@pytest.mark.parametrize("activation", ["mish", "selu"])
@pytest.mark.parametrize("cls", [MLPClassifier, MLPRegressor])
@pytest.mark.parametrize("n_bins", [None, 1, 40])
def test_models_are_kept_exported_and_reproducible(tmp_path, cls, activation, n_bins):
    X, y = table()
    y = np.digitize(y, [0, 1]) if cls is MLPClassifier else y
    options = {"activation": activation, "n_bins": n_bins, "hidden_layer_sizes": (200, 200)}
    model = recipe(cls, max_iter=2, dropout=0.1, n_jobs=3, **options).fit(X, y)
    alone = recipe(cls, max_iter=2, dropout=0.1, n_jobs=1, **options).fit(X, y)
    hornbeam.save(model, tmp_path / "model")
    for other in (alone, pickle.loads(pickle.dumps(model)), hornbeam.load(tmp_path / "model")):
        np.testing.assert_array_equal(other._forward(X), model._forward(X))
    assert_onnx_agrees(model, X * 1.5, 1e-4)


def test_sparse_tables_get_no_bins_but_may_be_predicted():
    X = (np.random.default_rng(0).random((200, 6)) < 0.3) * 1.0
    y = special.expit(X @ np.arange(6))
    model = recipe().fit(X, y)
    np.testing.assert_array_equal(model.predict(sparse.csr_array(X)), model.predict(X))
    binned, plain = (recipe(n_bins=n).fit(sparse.csr_array(X), y) for n in (16, None))
    np.testing.assert_array_equal(binned.predict(X), plain.predict(X))


def test_options_that_conflict_are_refused():
    X, y = table(50)
    with pytest.raises(ValueError, match="n_bins needs standardize"):
        recipe(standardize=False).fit(X, y)
    with pytest.raises(ValueError, match="weight_decay"):
        recipe(solver="lbfgs").fit(X, y)
    with pytest.raises(ValueError, match="sample_weight_val needs X_val"):
        recipe().fit(X, y, sample_weight_val=y)
    assert not hasattr(recipe(), "partial_fit")
    assert not hasattr(recipe().fit(X, y).set_params(n_bins=None), "partial_fit")


def test_whole_weights_give_the_bins_of_repeated_rows_at_an_exact_tie():
    rng = np.random.default_rng(24)
    X, weights = rng.random((15, 5)), rng.integers(0, 5, 15)
    model = MLPRegressor(n_bins=4, learning_rate="one_cycle", dtype="float64", random_state=0)
    expected = model.fit(X, X.sum(axis=1), weights).predict(X)
    repeated = X.repeat(weights, axis=0)
    found = model.fit(repeated, repeated.sum(axis=1)).predict(X)
    np.testing.assert_allclose(found, expected, atol=1e-6)
