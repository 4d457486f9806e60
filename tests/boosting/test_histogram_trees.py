"""The histogram grower against a naive float64 search, under every combination of options."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit

from helpers import fingerprint, output, table
from hornbeam import HistGradientBoostingClassifier, HistGradientBoostingRegressor, _core

# The share of the best gain that rounding the gradients may cost, as the manual states it.
ROUNDING = 0.01


def side_gain(gradient, hessian, model):
    l1, bound = model.l1_regularization, model.max_delta_step or np.inf
    hessian = hessian + model.l2_regularization
    value = np.clip(-np.sign(gradient) * max(abs(gradient) - l1, 0) / hessian, -bound, bound)
    return -(2 * (gradient * value + l1 * abs(value)) + hessian * value**2), value


def split_gain(goes_left, gradients, hessians, model):
    sides = goes_left, ~goes_left, slice(None)
    left, right, whole = (side_gain(gradients[s].sum(), hessians[s].sum(), model)[0] for s in sides)
    return left + right - whole


def best_gain(X, gradients, hessians, model):
    gains = [0]
    for values in X.T:
        for threshold in np.unique(values[~np.isnan(values)]):
            for goes_left in (values <= threshold, ~(values > threshold)):
                if model.min_samples_leaf <= goes_left.sum() <= len(X) - model.min_samples_leaf:
                    gains.append(split_gain(goes_left, gradients, hessians, model))
    return max(gains)


@given(
    seed=st.integers(0, 999),
    is_classifier=st.booleans(),
    missing=st.sampled_from([0, 0.2]),
    zeros=st.sampled_from([0, 0.9]),
    weight_spread=st.sampled_from([0, 1]),
    is_sparse=st.booleans(),
    options=st.fixed_dictionaries(
        {
            "l1_regularization": st.sampled_from([0, 0, 1.0]),
            "l2_regularization": st.sampled_from([0, 3.0]),
            "max_delta_step": st.sampled_from([None, None, 0.7]),
            "min_samples_leaf": st.sampled_from([1, 8]),
            "max_depth": st.sampled_from([None, 2]),
        }
    ),
)
def test_splits_and_leaves_match_a_naive_search(
    seed, is_classifier, missing, zeros, weight_spread, is_sparse, options
):
    rng = np.random.default_rng(seed)
    X, y = table(400, 4, 2, missing, seed)
    X = np.where(rng.random(X.shape) < zeros, 0, np.round(2 * X))
    y = y if is_classifier else y + rng.normal(size=len(y))
    weights = rng.lognormal(0, weight_spread, len(y))
    cls = HistGradientBoostingClassifier if is_classifier else HistGradientBoostingRegressor
    model = cls(max_iter=3, max_leaf_nodes=6, learning_rate=0.3, **options)
    model.fit(sparse.csr_array(X) if is_sparse else X, y, weights)

    staged = model.staged_decision_function if is_classifier else model.staged_predict
    scores = list(staged(X))[1]
    predicted = expit(scores) if is_classifier else scores
    gradients = weights * (predicted - y)
    hessians = weights * (predicted * (1 - predicted) if is_classifier else 1)
    tree = model.estimators_[2, 0].tree_
    reached = tree.decision_path(X).toarray().astype(bool)
    np.testing.assert_array_equal(reached.sum(axis=0), tree.n_node_samples)
    passed_over = [0]
    for node, rows in enumerate(reached.T):
        sums = gradients[rows], hessians[rows]
        best = best_gain(X[rows], *sums, model)
        if (left := tree.children_left[node]) >= 0:
            gain = split_gain(reached[rows, left], *sums, model)
            assert gain >= (1 - ROUNDING) * best
            continue
        value = side_gain(*map(np.sum, sums), model)[1]
        assert tree.value[node, 0, 0] == pytest.approx(
            0.3
            * np.clip(
                value, -5 / 0.3 if is_classifier else -np.inf, 5 / 0.3 if is_classifier else np.inf
            ),
            rel=1e-9,
            abs=1e-12,
        )
        if tree.depth[node] != model.max_depth:
            passed_over.append(best)
    assert tree.n_leaves == 6 or max(passed_over) < 1e-3


@pytest.mark.parametrize("seed", range(3))
def test_a_set_of_categories_is_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, 8, 2000)
    y = rng.normal(size=8)[codes] + rng.normal(size=2000)
    X = pd.DataFrame({"c": pd.Categorical.from_codes(codes - 1, list("abcdefg"))})
    model = HistGradientBoostingRegressor(max_iter=1, max_leaf_nodes=2, learning_rate=1).fit(X, y)
    sides = ((subset >> codes) & 1 == 1 for subset in range(1, 128))
    least = min(y[left].var() * left.sum() + y[~left].var() * (~left).sum() for left in sides)
    assert ((model.predict(X) - y) ** 2).sum() == pytest.approx(least)


def awkward_frame(rows, seed):
    """Dense, one-hot, missing and categorical columns, of few and of many categories."""
    rng = np.random.default_rng(seed)
    X, y = table(rows, 18, 3, 0.03, seed)
    kinds = (y * 7 + rng.integers(0, 12, rows)) % 20
    frame = pd.DataFrame(np.c_[X, np.eye(20)[kinds]]).add_prefix("x")
    many = y * 100 + rng.integers(0, 400, rows)
    return frame.assign(few=pd.Categorical(kinds), many=pd.Categorical(many)), y


@pytest.mark.parametrize(
    ("cls", "classes", "options"),
    [
        (HistGradientBoostingClassifier, 2, {"subsample": 0.7, "max_features": 0.5}),
        (HistGradientBoostingClassifier, 3, {"l1_regularization": 0.1}),
        (HistGradientBoostingRegressor, 3, {"loss": "poisson"}),
        (HistGradientBoostingRegressor, 3, {"loss": "quantile", "quantile": 0.2}),
    ],
)
def test_threads_and_instruction_sets_change_no_bit(switch, cls, classes, options):
    X, y = awkward_frame(20_000, 0)
    found = []
    for n_jobs, name in zip((1, 2, 5), _core.instruction_sets() * 3, strict=False):
        switch(name)
        model = cls(max_iter=3, n_jobs=n_jobs, random_state=0, **options).fit(X, y % classes)
        scores = getattr(model, "decision_function", model.predict)(X)
        scores = np.append(scores, getattr(model, "predict_proba", model.predict)(X))
        found.append((fingerprint(model), scores.tobytes(), model.validation_score_.tobytes()))
    assert found[0] == found[1] == found[2]


@given(
    seed=st.integers(0, 999),
    rows=st.sampled_from([30, 700]),
    loss=st.sampled_from(["squared_error", "absolute_error", "poisson"]),
    options=st.fixed_dictionaries(
        {
            "subsample": st.sampled_from([1.0, 0.5, 0.01]),
            "max_features": st.sampled_from([1.0, 0.3]),
            "max_bins": st.sampled_from([2, 17, 255]),
            "max_leaf_nodes": st.sampled_from([None, 2, 31]),
            "min_samples_leaf": st.sampled_from([1, 5]),
            "interaction_cst": st.sampled_from([None, "pairwise"]),
            "monotonic_cst": st.sampled_from([None, {"x0": 1, "x19": -1}]),
        }
    ),
)
def test_the_stored_trees_predict_the_scores_that_training_reached(seed, rows, loss, options):
    X, y = awkward_frame(rows + 300, seed)
    model = HistGradientBoostingRegressor(loss, max_iter=4, random_state=seed, **options)
    model.fit(X[:rows], y[:rows] + 1, X_val=X[rows:], y_val=y[rows:] + 1)
    predicted, target = model.predict(X[rows:]), y[rows:] + 1
    losses = {
        "squared_error": lambda: (predicted - target) ** 2 / 2,
        "absolute_error": lambda: abs(predicted - target),
        "poisson": lambda: predicted - target * np.log(predicted),
    }
    assert model.validation_score_[-1] == pytest.approx(-losses[loss]().mean(), rel=1e-10)
    # Few rows are walked down the trees, and many are swept.
    by_row = [model.predict(X[i : i + 1])[0] for i in range(rows, rows + 3)]
    np.testing.assert_array_equal(by_row, predicted[:3])
    swept = model.predict(pd.concat([X[rows:]] * 28))
    np.testing.assert_array_equal(swept, np.tile(predicted, 28))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X[rows:]), predicted)


@pytest.mark.parametrize("columns", [6, 60])
def test_sparse_and_dense_tables_give_the_same_trees(columns):
    """Six such columns are bundled, and sixty are listed row by row."""
    X, y = table(32_000 if columns == 60 else 3000, columns, 2)
    X = np.where(abs(X) > 1.6, X.round(1), 0)
    models = [
        HistGradientBoostingClassifier(max_iter=3, early_stopping=False).fit(given, y)
        for given in (X, sparse.csr_array(X), X + 10)
    ]
    assert fingerprint(models[0]) == fingerprint(models[1])
    np.testing.assert_allclose(output(models[2], X + 10), output(models[1], sparse.csr_array(X)))


def test_a_tree_whose_histograms_outgrow_their_budget():
    rng = np.random.default_rng(0)
    X = np.tile(rng.permutation(255).astype(np.uint8)[:, np.newaxis], (1, 3000))
    y = X[:, 0] + rng.random(255) / 2
    options = {"max_leaf_nodes": None, "min_samples_leaf": 1, "learning_rate": 1}
    np.testing.assert_allclose(
        HistGradientBoostingRegressor(max_iter=1, **options).fit(X, y).predict(X), y, atol=1e-9
    )
