"""ID3 and C4.5 against the textbook, and against Weka 3.6.14's J48."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score

from helpers import fingerprint, mixed_table, table
from hornbeam import C45Classifier, ID3Classifier


def gain_at(nodes, node):
    children = nodes.children(node)
    return nodes.impurity[node] - np.average(
        nodes.impurity[children], weights=nodes.weighted_n_node_samples[children]
    )


def test_id3_on_the_weather(real_data):
    X, y = real_data("weather")
    X.columns = ["outlook", "temperature", "humidity", "wind"]
    gains = {name: gain_at(ID3Classifier().fit(X[[name]], y).tree_, 0) for name in X}
    expected = {"outlook": 0.247, "humidity": 0.152, "wind": 0.048, "temperature": 0.029}
    assert gains == pytest.approx(expected, abs=5e-4)
    nodes = ID3Classifier().fit(X, y).tree_
    assert (nodes.impurity[0], nodes.n_leaves) == (pytest.approx(0.940, abs=5e-4), 5)
    below = {nodes.levels(child)[0]: nodes.feature[child] for child in nodes.children(0)}
    assert (nodes.feature[0], below) == (0, {"overcast": -2, "sunny": 2, "rainy": 3})


@pytest.mark.parametrize("categories", [3, 90])
def test_id3_takes_the_best_gain_and_each_column_once(categories):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, [2, 3, 4, categories], (500, 4)), rng.integers(0, 3, 500)
    model = ID3Classifier().fit(X, y)
    nodes, paths = model.tree_, model.decision_path(X).toarray().astype(bool)
    for node in range(nodes.node_count):
        own_X, own_y = X[paths[:, node]], y[paths[:, node]]
        if nodes.feature[node] < 0:
            assert len(set(own_y)) <= 1 or (own_X == own_X[0]).all()
            source = own_y if len(own_y) else y[paths[:, nodes.parent[node]]]
            np.testing.assert_allclose(
                nodes.value[node, 0], np.bincount(source, minlength=3) / len(source)
            )
            continue
        left = [
            sum(
                np.mean(x == category) * entropy(np.bincount(own_y[x == category]), base=2)
                for category in set(x)
            )
            for x in own_X.T
        ]
        assert gain_at(nodes, node) == pytest.approx(nodes.impurity[node] - min(left), abs=2e-6)
    assert model.get_depth() <= 4


def test_id3_learns_xor_and_treats_a_gap_as_a_category():
    X = pd.DataFrame({"a": ["x", "x", None, None], "b": [True, False, True, False]})
    model = ID3Classifier().fit(X, [0, 1, 1, 0])
    assert model.predict(X).tolist() == model.predict(X.fillna("new")).tolist() == [0, 1, 1, 0]
    with pytest.raises(ValueError, match=r"'b' of X is continuous.*C45Classifier"):
        model.fit(X.assign(b=[0.1, 0.2, 0.3, 0.4]), [0, 1, 1, 0])
    serials = np.arange(14)[:, None]
    with pytest.raises(ValueError, match="continuous"):
        model.fit(serials, serials[:, 0] % 2)
    assert (
        ID3Classifier(categorical_features=[0]).fit(serials, serials[:, 0] % 2).get_n_leaves() == 14
    )


@pytest.mark.parametrize(
    ("name", "leaves", "nodes", "right"),
    [
        ("weather", 5, 8, 14),
        ("weather_numeric", 5, 8, 14),
        ("uci/votes", 6, 11, 423),
        # J48 has 61 and 93. Weka's copy declares a category of fruit-spots that no row has, and
        # that gets an empty leaf.
        ("uci/soybean", 60, 92, 658),
        ("uci/diabetes", 20, 39, 646),
        ("adult", 564, 710, 28_607),
    ],
)
def test_c45_grows_j48s_tree(real_data, name, leaves, nodes, right):
    X, y = (part[:32_561] for part in real_data(name))
    model = C45Classifier().fit(X, y)
    assert (model.get_n_leaves(), model.tree_.node_count) == (leaves, nodes)
    assert (model.predict(X) == y).sum() == right


@pytest.mark.parametrize(
    ("name", "accuracy"), [("votes", 0.963), ("soybean", 0.915), ("diabetes", 0.738)]
)
def test_c45_cross_validates_as_j48_does(real_data, name, accuracy):
    folds = RepeatedStratifiedKFold(n_splits=8, n_repeats=2, random_state=0)
    scores = cross_val_score(C45Classifier(), *real_data(f"uci/{name}"), cv=folds)
    assert scores.mean() == pytest.approx(accuracy, abs=0.02)


def test_a_missing_value_goes_down_every_branch_by_weight():
    X = np.array([["a"]] * 6 + [["b"]] * 3 + [[None]] * 3, object)
    model = C45Classifier().fit(X, [0] * 6 + [1] * 3 + [0, 0, 1])
    np.testing.assert_allclose(model.tree_.weighted_n_node_samples, [12, 8, 4])
    np.testing.assert_allclose(model.tree_.value[1:, 0, 0], [(6 + 4 / 3) / 8, (2 / 3) / 4])
    np.testing.assert_allclose(model.predict_proba([[None], ["c"]]), [[2 / 3, 1 / 3]] * 2)


def test_many_branches_share_missing_rows_by_weight_without_a_copy_each():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 500, 10_000)
    y = np.where(rng.random(len(x)) < 0.8, x % 3, rng.integers(0, 3, len(x)))
    weights, is_known = rng.uniform(1, 3, len(x)), rng.random(len(x)) < 0.9
    model = C45Classifier(categorical_features=[0], confidence=None)
    tree = model.fit(np.where(is_known, x, np.nan)[:, None], y, weights).tree_
    known = np.zeros((500, 3))
    np.add.at(known, (x[is_known], y[is_known]), weights[is_known])
    missing = np.bincount(y[~is_known], weights[~is_known])
    expected = known + np.outer(known.sum(axis=1) / known.sum(), missing)
    np.testing.assert_allclose(tree.value[1:, 0] * tree.weighted_n_node_samples[1:, None], expected)
    assert tree.n_node_samples[1:].sum() < 3 * len(x)


def test_c45s_weights_count_as_rows_and_pruning_shrinks():
    X, y = mixed_table(1000)
    X = X[["colour", "town", "size", "flag"]]
    counts = np.arange(len(y)) % 3 + 1
    repeated = C45Classifier().fit(X.loc[X.index.repeat(counts)], y.repeat(counts))
    np.testing.assert_allclose(
        C45Classifier().fit(X, y, counts).predict_proba(X), repeated.predict_proba(X)
    )
    tiny = C45Classifier().fit(X, y, np.full(len(y), 2.0**-20))
    assert fingerprint(tiny) == fingerprint(C45Classifier().fit(X, y))
    X, y = table(1000)
    sizes = [
        C45Classifier(confidence=confidence).fit(X, y).get_n_leaves()
        for confidence in (None, 0.25, 0.001)
    ]
    assert sizes[0] > sizes[1] > sizes[2]


@pytest.mark.parametrize("cls", [ID3Classifier, C45Classifier])
def test_dense_rows_reach_the_leaves_that_apply_finds(cls):
    """Splits far down list few of the 90 categories, and so are searched and not looked up."""
    rng = np.random.default_rng(0)
    codes = rng.integers([3, 4, 90, 5], size=(1500, 4))
    y = (codes[:, 0] + (codes[:, 1] > 1) + (codes[:, 2] % 7 == 0) + (rng.random(1500) < 0.1)) % 3
    frame = pd.DataFrame(codes, columns=[*"abcd"]).astype(dict.fromkeys("abc", "category"))
    model = cls().fit(frame[:1000], y[:1000])
    leaf_values = model.tree_.value[model.apply(frame[:1000]), 0]
    np.testing.assert_allclose(model.predict_proba(frame[:1000]), leaf_values, atol=1e-12)
    frame = frame.mask(rng.random(frame.shape) < 0.1)
    np.testing.assert_array_equal(model.predict(frame), model.predict_proba(frame).argmax(axis=1))
