"""The isolation forest."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.metrics import roc_auc_score

from helpers import fingerprint, table
from hornbeam import IsolationForest
from oracle import descend


def usual_path(rows):
    harmonic = np.log(np.maximum(rows - 1, 1)) + np.euler_gamma
    return np.where(rows <= 2, rows - 1, 2 * harmonic - 2 * (rows - 1) / rows)


@pytest.mark.parametrize("rows", [300, 40_000])
@pytest.mark.parametrize(
    "settings", [{}, {"max_features": 3, "bootstrap": True, "max_samples": 50}]
)
def test_scores_follow_from_the_trees(instruction_set, rows, settings):
    X = table(rows, missing=0.05)[0]
    model = IsolationForest(n_estimators=9, random_state=0, **settings).fit(X)
    lengths = []
    for member, drawn, columns in zip(
        model, model.estimators_samples_, model.estimators_features_, strict=True
    ):
        nodes = member.tree_
        sizes = np.bincount(
            descend(nodes, X[np.unique(drawn)][:, columns]), minlength=nodes.node_count
        )
        leaves = descend(nodes, X[:300, columns])
        lengths.append(nodes.depth[leaves] + usual_path(sizes[leaves]))
        assert nodes.max_depth == np.ceil(np.log2(len(drawn)))
    expected = -(2 ** -(np.mean(lengths, axis=0) / usual_path(model.max_samples_)))
    np.testing.assert_allclose(model.score_samples(X[:300]), expected)
    np.testing.assert_allclose(model.score_samples(X[:1]), expected[:1])


def test_scores_are_near_scikit_learns():
    X = table(1000)[0] ** 3
    ours, theirs = (
        cls(n_estimators=300, contamination=0.1, random_state=0).fit(X)
        for cls in (IsolationForest, ensemble.IsolationForest)
    )
    assert np.abs(ours.score_samples(X) - theirs.score_samples(X)).mean() < 0.01
    assert (ours.predict(X) == -1).sum() == 100


def test_a_row_of_weight_0_is_ignored():
    X = table()[0]
    weighted = IsolationForest(contamination=0.1, random_state=0).fit(
        np.vstack([[1e9] * 6, X]), None, [0] + [1] * len(X)
    )
    without = IsolationForest(contamination=0.1, random_state=0).fit(X)
    assert (fingerprint(weighted), weighted.offset_) == (fingerprint(without), without.offset_)
    np.testing.assert_array_equal(
        weighted.estimators_samples_[0], without.estimators_samples_[0] + 1
    )


def test_rare_categories_are_outliers_and_equal_rows_are_not():
    X = pd.DataFrame({"kind": ["a", "b"] * 2000 + ["c"], "size": np.arange(4001) % 5})
    assert (
        IsolationForest(random_state=0)
        .fit(X[:-1].assign(kind=["a"] * 3960 + ["b"] * 40))
        .predict({"kind": "b", "size": 2})
        == -1
    )
    assert (IsolationForest().fit_predict(np.ones((100, 3))) == 1).all()


@pytest.mark.parametrize(("name", "least"), [("anomaly_http", 0.998), ("anomaly_annthyroid", 0.81)])
def test_real_anomalies(real_data, name, least):
    X, y = real_data(name)
    assert (
        roc_auc_score(
            y,
            -IsolationForest(n_estimators=400 if len(X) < 10**4 else 100, random_state=0)
            .fit(X)
            .score_samples(X),
        )
        > least
    )
