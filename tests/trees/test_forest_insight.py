"""What a forest can say beyond a prediction: SHAP values, out-of-bag errors and quantiles."""

import itertools
import math
import pickle

import numpy as np
import pytest
from scipy import sparse

from helpers import FORESTS, mixed_table, output, small, table
from hornbeam import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)


def expectation(nodes, row, known, node=0):
    """The prediction when the columns outside `known` follow the training weights."""
    children = nodes.children(node)
    if not children:
        return nodes.value[node].ravel()
    fractions = nodes.weighted_n_node_samples[children] / nodes.weighted_n_node_samples[node]
    value, is_multiway = row[nodes.feature[node]], nodes._tree.task.multiway
    is_missing = value != value
    if nodes.feature[node] in known and not (is_missing and is_multiway):
        if np.isnan(nodes.threshold[node]):
            lists = [nodes.levels(child) for child in children]
            taken = next((i for i, listed in enumerate(lists) if listed and value in listed), None)
            taken = lists.index(None) if taken is None else taken
        else:
            taken = int(
                not nodes.missing_go_to_left[node] if is_missing else value > nodes.threshold[node]
            )
        fractions = np.eye(len(children))[taken]
    return sum(
        fraction * expectation(nodes, row, known, child)
        for fraction, child in zip(fractions, children, strict=True)
        if fraction
    )


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(max_depth=7, random_state=0),
        DecisionTreeRegressor(
            criterion="absolute_error", max_depth=6, splitter="random", random_state=0
        ),
        C45Classifier(confidence=None),
    ],
)
def test_shap_values_are_shapley_values(model):
    X, y = mixed_table(500)
    X = X[["colour", "town", "size"]].assign(other=np.arange(len(y)) % 7.0)
    model.fit(X[:400], y[:400] + (X.other[:400] > 4))
    rows = X[400:][X[400:].town.isin(X.town[:400])][:30]
    for row, found in zip(rows.to_numpy(), model.shap_values(rows), strict=True):
        subsets = [subset for size in range(5) for subset in itertools.combinations(range(4), size)]
        worth = {frozenset(subset): expectation(model.tree_, row, subset) for subset in subsets}
        expected = [
            sum(
                (worth[subset | {j}] - worth[subset]) / (4 * math.comb(3, len(subset)))
                for subset in worth
                if j not in subset
            )
            for j in range(4)
        ]
        np.testing.assert_allclose(found, np.squeeze(expected), atol=1e-12)


@pytest.mark.parametrize("cls", [*FORESTS, ExtraTreesRegressor])
def test_shap_values_add_up_to_the_prediction(cls):
    X, y = table(1000, columns=30, missing=0.05)
    model = small(cls).fit(X, y)
    values = model.shap_values(X[:50])
    np.testing.assert_allclose(
        model.expected_value_ + values.sum(axis=1), output(model, X[:50]), atol=1e-12
    )
    np.testing.assert_array_equal(
        model.set_params(n_jobs=1).shap_values(sparse.csr_array(X[:50])), values
    )


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
@pytest.mark.parametrize("cls", FORESTS)
def test_the_error_curve_is_that_of_smaller_forests(cls):
    X, y = mixed_table()
    curve = small(cls, n_estimators=30).fit(X, y).oob_error_curve(X, y)
    for size in (1, 4, 30):
        forest = small(cls, n_estimators=size, oob_score=lambda a, b: np.mean((a - b) ** 2))
        assert curve[size - 1] == pytest.approx(forest.fit(X, y).oob_score_)
    for others in ((X, y[::-1]), (X[::-1], y)):
        with pytest.raises(ValueError, match="same order"):
            forest.oob_error_curve(*others)


@pytest.mark.parametrize("cls", FORESTS)
def test_permutation_importance_matches_shuffling_by_hand(cls):
    X, y = table(1500, classes=2)
    forest, rng = small(cls, n_estimators=20).fit(X, y), np.random.default_rng(0)
    rises = np.zeros((6, 20))
    for index, (member, drawn) in enumerate(zip(forest, forest.estimators_samples_, strict=True)):
        own_X, own_y = np.delete(X, drawn, axis=0), np.delete(y, drawn)
        for column in range(6):
            shuffled = np.where(np.arange(6) == column, rng.permutation(own_X), own_X)
            rises[column, index] = np.mean(
                (member.predict(shuffled) - own_y) ** 2 - (member.predict(own_X) - own_y) ** 2
            )
    found = forest.oob_permutation_importance(X, y)
    np.testing.assert_allclose(found.importances_mean, rises.mean(axis=1), atol=0.02)
    assert found.importances_mean[0] > 0.1 > 0.01 > abs(found.importances_mean[2])


def test_quantiles_are_meinshausens():
    X, y = table(classes=300)
    weights, quantiles = np.arange(len(y)) % 3.0, [0, 0.13, 0.501, 0.9, 1]
    forest = small(RandomForestRegressor, min_samples_leaf=5, quantiles=True).fit(X, y, weights)
    unseen = table(40, seed=1)[0]
    shared = (forest.apply(unseen)[:, None] == forest.apply(X)) * weights[:, None]
    mass = (shared / shared.sum(axis=1, keepdims=True)).mean(axis=2)[:, y.argsort()].cumsum(axis=1)
    expected = [(mass < max(q, 1e-9) - 1e-12).sum(axis=1) for q in quantiles]
    copy = pickle.loads(pickle.dumps(forest))
    np.testing.assert_array_equal(copy.predict_quantiles(unseen, quantiles).T, expected)
    np.testing.assert_array_equal(forest.predict_quantiles(unseen, 0.9), expected[3])
    with pytest.raises(ValueError, match="quantiles=True"):
        forest.set_params(quantiles=False).fit(X, y).predict_quantiles(unseen)


def test_each_tree_keeps_to_its_own_columns():
    forest = RandomForestClassifier(40, max_features_per_tree=2, random_state=0).fit(*table())
    used = [frozenset(member.tree_.feature) - {-2} for member in forest]
    assert {len(columns) for columns in used} == {2}
    assert len(set(used)) > 10


def test_a_forests_decision_path_joins_its_trees():
    X, y = table()
    forest = small(RandomForestClassifier).fit(X, y)
    paths, starts = forest.decision_path(X)
    assert starts[-1] == paths.shape[1] == sum(member.tree_.node_count for member in forest)
    assert paths[np.arange(len(X))[:, None], forest.apply(X) + starts[:-1]].toarray().all()
