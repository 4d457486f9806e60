"""Forests on a real cluster of worker processes."""

import os
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, WorkerPlugin
from scipy import sparse
from sklearn.model_selection import GridSearchCV

import hornbeam as hb
from helpers import EXTRA_TREES, FORESTS, fingerprint, mixed_table, output, small, table
from hornbeam.dask import fit_forest, predict


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with Client(n_workers=2, threads_per_worker=1, **options) as client:
        yield client


@pytest.mark.parametrize("kind", ["array", "frame", "sparse"])
@pytest.mark.parametrize("cls", [*FORESTS, *EXTRA_TREES])
def test_data_in_memory_gives_the_one_machine_forest(client, cls, kind):
    X, y = mixed_table() if kind == "frame" else table()
    X = sparse.csr_array(X * (X > 1)) if kind == "sparse" else X
    weights = np.linspace(1, 3, len(y))
    estimator = small(cls, bootstrap=True, oob_score=True, n_estimators=41)
    found = fit_forest(estimator, X, y, client, sample_weight=weights)
    assert not hasattr(estimator, "n_features_in_")
    expected = estimator.fit(X, y, weights)
    assert fingerprint(found) == fingerprint(expected)
    assert found.oob_score_ == expected.oob_score_
    np.testing.assert_array_equal(output(found, X), output(expected, X))


@pytest.mark.parametrize("cls", FORESTS)
def test_an_array_sorted_by_label_gives_a_good_model(client, cls):
    X, y = table(9000)
    order = np.argsort(y[:8000])
    estimator = small(cls, n_estimators=30)
    found = fit_forest(estimator, da.from_array(X[order], (700, 4)), da.from_array(y[order], 3000))
    whole = estimator.fit(X[:8000], y[:8000])
    assert found.score(X[8000:], y[8000:]) > whole.score(X[8000:], y[8000:]) - 0.025
    assert sum(tree.tree_.weighted_n_node_samples[0] for tree in found) == pytest.approx(
        30 * 4000, rel=0.01
    )


def test_partitions_agree_on_categories_and_classes(client, tmp_path):
    X, y = mixed_table(17_000)
    X["label"] = np.array(["no", "yes"])[y]
    test, training = X[15_000:], X[:15_000].sort_values(["label", "colour"], ignore_index=True)
    frame = dd.from_pandas(training, npartitions=9)
    estimator = small(hb.RandomForestClassifier, n_estimators=30)
    found = fit_forest(estimator, frame.drop(columns="label"), frame["label"], shards=3)
    whole = estimator.fit(training.drop(columns="label"), training["label"])
    assert list(found.classes_) == ["no", "yes"]
    assert found._schema[0].categories == whole._schema[0].categories
    hb.save(found, tmp_path / "forest")
    rows, labels = test.drop(columns="label"), test["label"]
    assert hb.load(tmp_path / "forest").score(rows, labels) > whole.score(rows, labels) - 0.03


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_prediction_maps_over_partitions(client, method):
    X, y = table()
    model = small(hb.RandomForestClassifier).fit(X, np.array(["a", "b", "c"])[y])
    found = predict(model, da.from_array(X, ((100, 0, 200), 4)), method)
    np.testing.assert_array_equal(found.compute(), getattr(model, method)(X), strict=True)
    X, y = mixed_table()
    model.fit(X, np.array(["a", "b"])[y])
    found = predict(model, dd.from_pandas(X, npartitions=3), method).compute()
    np.testing.assert_array_equal(found.to_numpy(), getattr(model, method)(X))
    assert found.index.equals(X.index)


def test_a_frame_from_parquet_with_scalar_weights(client, tmp_path):
    X, y = table(600)
    frame = pd.DataFrame(X).add_prefix("x")
    dd.from_pandas(frame.assign(y=y), 4).to_parquet(tmp_path)
    read = dd.read_parquet(tmp_path)
    found = fit_forest(small(hb.RandomForestClassifier), read[list(frame)], read.y, sample_weight=2)
    assert found.score(frame, y) > 0.75
    np.testing.assert_array_equal(predict(found, read[list(frame)]).compute(), found.predict(frame))


def test_rows_that_dask_reordered_are_never_paired_by_position(client):
    X, y = table()
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y).sample(frac=1, random_state=0)
    labels, forest = frame.pop("y"), small(hb.RandomForestClassifier)
    with pytest.raises(ValueError, match="index differs"):
        fit_forest(forest, dd.from_pandas(frame, 3), labels)
    for y in (labels.sort_index(), dd.from_pandas(labels, 2)):
        assert fit_forest(forest, dd.from_pandas(frame, 3), y).score(frame, labels) > 0.75


def test_an_ordered_column_keeps_its_order_across_partitions(client):
    codes, sizes = np.repeat([0, 1, 2, 4], 50), ["XS", "S", "M", "L", "XL"]
    frame = pd.DataFrame({"size": pd.Categorical.from_codes(codes, sizes, ordered=True)})
    forest = small(hb.RandomForestRegressor)
    found = fit_forest(forest, dd.from_pandas(frame, 4), codes * 10.0, shards=2)
    assert found.predict(pd.DataFrame({"size": sizes})).tolist() == [0, 10, 20, 20, 40]


def test_heavy_rows_are_scored_out_of_bag_as_in_a_local_fit(client):
    X, y = table(classes=20)
    forest = small(hb.RandomForestClassifier, class_weight="balanced", oob_score=True)
    found = fit_forest(forest, X, y == 0).oob_decision_function_
    np.testing.assert_array_equal(found, forest.fit(X, y == 0).oob_decision_function_)
    np.testing.assert_allclose(found.sum(axis=1), 1)


def test_sparse_partitions(client):
    X, y = table()
    blocks = da.from_array(X, (101, -1)).map_blocks(sparse.csr_matrix)
    found = fit_forest(small(hb.RandomForestClassifier), blocks, y)
    assert found.score(X, y) > 0.75
    np.testing.assert_array_equal(predict(found, blocks).compute(), found.predict(X))


@pytest.mark.parametrize("weights", [None, np.arange(2000) < 5])
def test_a_class_with_fewer_rows_than_shards_is_not_outvoted(client, weights):
    X, y = table(2000, classes=2)
    X[:3], y[:3] = X[:3] + 10, 2
    forest = small(hb.RandomForestClassifier, n_estimators=40)
    found = fit_forest(forest, da.from_array(X, (500, -1)), y, sample_weight=weights, shards=8)
    assert (found.predict_proba(X[:3])[:, 2] > 0.8).all()


@pytest.mark.parametrize("settings", [{}, {"min_samples_leaf": 5}, {"max_depth": 3}])
def test_copies_do_not_make_a_rare_class_more_probable(client, settings):
    X, new = np.random.default_rng(0).normal(size=(2, 4000, 4))
    y = np.arange(len(X)) < 12
    forest = hb.RandomForestClassifier(32, random_state=0, **settings)
    found = fit_forest(forest, da.from_array(X, (1000, -1)), y, shards=8)
    assert found.predict_proba(new)[:, 1].mean() == pytest.approx(y.mean(), rel=0.5)


def test_mistakes_are_named(client):
    X, y = table()
    with pytest.raises(TypeError, match="not SVC"):
        fit_forest(hb.SVC(), X, y)
    with pytest.raises(ValueError, match="oob_score"):
        fit_forest(hb.RandomForestClassifier(oob_score=True), da.from_array(X), y)
    with pytest.raises(ValueError, match="300 rows"):
        fit_forest(hb.RandomForestClassifier(), da.from_array(X), y[1:])


def test_a_grid_search_runs_on_the_cluster(client):
    X, y = table()
    search = GridSearchCV(small(hb.RandomForestClassifier), {"max_depth": [1, 4]}, n_jobs=2)
    expected = search.set_params(n_jobs=1).fit(X, y).cv_results_["mean_test_score"]
    with joblib.parallel_config(backend="dask"):
        found = search.set_params(n_jobs=2).fit(X, y).cv_results_["mean_test_score"]
    np.testing.assert_array_equal(found, expected)


class DieOnce(WorkerPlugin):
    """The first worker to start growing trees dies."""

    def __init__(self, marker):
        self.marker = marker

    def transition(self, key, start, finish, **_):
        if finish == "executing" and "grow" in str(key):
            try:
                Path(self.marker).touch(exist_ok=False)
            except FileExistsError:
                return
            os._exit(1)


@pytest.mark.parametrize("spread", [np.asarray, lambda X: da.from_array(X, 100)])
def test_a_killed_worker_changes_nothing(client, spread, tmp_path):
    X, y = table()
    client.wait_for_workers(2)
    estimator = small(hb.RandomForestClassifier)
    expected = fit_forest(estimator, spread(X), y)
    client.register_plugin(DieOnce(tmp_path / "died"), name="die")
    try:
        found = fit_forest(estimator, spread(X), y)
    finally:
        client.wait_for_workers(2)
        client.unregister_worker_plugin("die")
    assert (tmp_path / "died").exists()
    assert fingerprint(found) == fingerprint(expected)
