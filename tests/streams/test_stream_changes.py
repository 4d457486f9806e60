"""Streams whose keys, categories, weights and scales are not what the first rows suggest."""

import os
import pickle
import signal
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from test_streams import eager, state_of

import hornbeam as hb
from helpers import HOEFFDING, MONDRIAN, STREAMS, frequent_switches, output, table


def ragged_records(rows=900):
    """A key of each kind arrives every 40 rows, and any may be absent. `k3` decides."""
    rng = np.random.default_rng(0)
    records, y = [], []
    for row in range(rows):
        values = rng.normal(size=min(1 + row // 40, 12)).tolist()
        record = {
            f"k{j}": "abc"[int(value > 0) + int(value > 1)] if j % 4 == 1 else value
            for j, value in enumerate(values)
            if j in (0, 3) or rng.random() < 0.8
        }
        records.append(record)
        y.append(int(record.get("k3", record["k0"]) > 0))
    return records, y


@pytest.mark.parametrize("cls", HOEFFDING)
def test_late_keys_are_learned_however_the_stream_is_cut(cls):
    records, y = ragged_records()
    weights = 1e-9 * 1.01 ** np.arange(900)
    for given in (None, weights):
        whole = eager(cls).fit(records, y, given)
        assert whole.feature_names_in_.tolist() == [f"k{j}" for j in range(12)]
        assert whole.score(records[600:], y[600:]) > 0.7
        for size in (1, 7, 400):
            model = eager(cls)
            for start in range(0, 900, size):
                part = slice(start, start + size)
                X = records[start] if size == 1 else records[part]
                model.partial_fit(X, y[part], sample_weight=None if given is None else given[part])
                model = pickle.loads(pickle.dumps(model)) if size == 400 else model
            assert state_of(model) == state_of(whole)
            np.testing.assert_array_equal(output(model, records), output(whole, records))


@pytest.mark.parametrize("cls", HOEFFDING)
def test_an_absent_key_is_a_missing_value(cls):
    records, y = ragged_records()
    model = eager(cls).fit(records, y)
    expected = output(model, pd.DataFrame(records)[model.feature_names_in_])
    np.testing.assert_array_equal(output(model, records), expected)
    np.testing.assert_array_equal(np.concatenate([output(model, r) for r in records]), expected)


def test_a_late_key_is_a_column_that_was_missing_until_then():
    records, y = ragged_records()
    late, declared = (
        eager(hb.HoeffdingTreeClassifier).fit(X, y) for X in (records, pd.DataFrame(records))
    )
    assert late.export_text() == declared.export_text()
    np.testing.assert_array_equal(output(late, records), output(declared, records))


def test_a_late_key_may_be_named_as_categorical_and_follow_a_frame():
    model = eager(hb.HoeffdingTreeClassifier, categorical_features=["shop"])
    model.partial_fit({"a": 0.0}, 0).partial_fit(
        [{"shop": k % 3} for k in range(300)], [k % 3 == 1 for k in range(300)]
    )
    assert "shop = 1" in model.export_rules()
    model = hb.HoeffdingTreeRegressor().fit(pd.DataFrame({"a": np.float32([0, 1])}), [0, 1])
    assert model.partial_fit({"b": 1.0}, 2).feature_names_in_.tolist() == ["a", "b"]


@pytest.mark.parametrize("cls", HOEFFDING)
def test_a_refused_batch_leaves_no_key_or_category_behind(cls):
    model, twin = (eager(cls).fit([{"c": "x", "v": 0.0}] * 2, [0, 1]) for _ in range(2))
    with pytest.raises(ValueError, match="column 'v'"):
        model.partial_fit({"c": "refused", "v": np.inf, "new": 1}, 0)
    assert pickle.dumps(model) == pickle.dumps(twin)
    for category in ("refused", "y", "refused"):
        for stream in (model, twin):
            stream.partial_fit({"c": category, "v": 1.0}, 1)
    assert pickle.dumps(model) == pickle.dumps(twin)


@pytest.mark.parametrize("cls", MONDRIAN)
def test_a_mondrian_forest_refuses_keys_that_come_and_go(cls):
    model = cls().partial_fit({"a": 0.0, "b": 1.0}, 0)
    with pytest.raises(ValueError, match="new key 'c'"):
        model.partial_fit({"a": 0.0, "b": 1.0, "c": 2.0}, 0)
    with pytest.raises(ValueError, match="new key 'c'"):
        cls().fit([{"a": 0.0}, {"a": 0.0, "c": 2.0}], [0, 1])
    for call in (lambda X: model.partial_fit(X, 0), model.predict):
        with pytest.raises(ValueError, match="no key 'b'"):
            call({"a": 0.0})
        with pytest.raises(ValueError, match="column 'b'"):
            call({"a": 0.0, "b": None})


@pytest.mark.parametrize("form", [str, int, float])
def test_a_new_category_copies_none_of_the_known_ones(form):
    X = pd.DataFrame({"c": [form(i + 0.5) for i in range(50_000)]})
    model = hb.HoeffdingTreeClassifier(categorical_features=["c"]).fit(X, np.arange(50_000) % 2)
    peaks = []
    tracemalloc.start()
    for i in range(1, 6):
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        model.predict({"c": form(-i)})
        model.partial_fit({"c": form(-i)}, 1)
        peaks.append(tracemalloc.get_traced_memory()[1] - before)
    tracemalloc.stop()
    assert np.median(peaks) < 50_000
    assert len(model._schema[0].categories) == 50_005


def test_ordered_categories_split_by_their_order():
    sizes = ["S", "M", "L", "XL", "XXL"]
    codes = np.random.default_rng(0).choice([0, 1, 2, 4], 2000)
    X = pd.DataFrame({"size": pd.Categorical.from_codes(codes, sizes, ordered=True)})
    model = eager(hb.HoeffdingTreeRegressor).fit(X, codes * 10.0)
    assert 19 < model.predict({"size": "XL"})[0] < 41
    assert "size" in model.export_text()
    with pytest.raises(ValueError, match="'XS', which is not in the order"):
        model.partial_fit({"size": "XS"}, 0)


def test_a_batch_of_mostly_unseen_categories_warns_only_at_prediction():
    known, unseen = (pd.DataFrame({"c": list(letters) * 100}) for letters in ("ab", "AB"))
    model = hb.HoeffdingTreeClassifier().fit(known, [0, 1] * 100)
    with pytest.warns(UserWarning, match="not seen in fit"):
        model.predict(unseen)
    model.partial_fit(unseen, [0, 1] * 100)


@pytest.mark.parametrize("weight", [5e-324, 1e-311, 1 / 3000, 0.3, 1e3, 1e60, 1e308])
@pytest.mark.parametrize("cls", HOEFFDING)
def test_equal_weights_too_small_or_large_for_counts_are_no_weights(cls, weight):
    X, y = table(1000)
    weighted = eager(cls).fit(X, y, np.full(1000, weight))
    np.testing.assert_array_equal(output(weighted, X), output(eager(cls).fit(X, y), X))


@pytest.mark.parametrize("scale", [1e-200, 1e-5, 1, 1e200])
def test_ratios_of_weights_survive_changes_of_their_unit(scale):
    X, y = table(600)
    weights = scale * np.repeat([1e-6, 1e-2, 1, 1e-3], 150)
    settings = {"grace_period": 1e300, "leaf_prediction": "majority"}
    found = hb.HoeffdingTreeClassifier(**settings).fit(X, y, weights).predict_proba(X[:1])[0]
    np.testing.assert_allclose(found, np.bincount(y, weights) / weights.sum())


@pytest.mark.parametrize("cls", HOEFFDING)
def test_wild_weights_stay_finite(cls):
    X, y = table(1200)
    exponents = np.random.default_rng(0).uniform(-320, 308, 1200)
    for order in (exponents, np.sort(exponents), np.sort(exponents)[::-1]):
        model = pickle.loads(pickle.dumps(eager(cls).fit(X, y, 10.0**order)))
        assert np.isfinite(output(model, X)).all()


def test_one_huge_weight_does_not_stop_other_leaves():
    X = np.random.default_rng(0).normal(size=(12_000, 2))
    y, weights = np.sin(3 * X[:, 0]) > X[:, 1], np.ones(12_000)
    weights[1500] = 1e12
    model = eager(hb.HoeffdingTreeClassifier).fit(X, y, weights)
    early = eager(hb.HoeffdingTreeClassifier).fit(X[:1501], y[:1501], weights[:1501])
    assert model.get_n_leaves() > 2 * early.get_n_leaves()


@pytest.mark.parametrize("outlier", [-9999, 1e99])
@pytest.mark.parametrize("rows", [[0], [700], range(5, 1500, 50), range(5, 1500, 7)])
@pytest.mark.parametrize("is_flag", [False, True])
def test_outliers_do_not_erase_a_mondrian_column(is_flag, rows, outlier):
    X = np.random.default_rng(0).uniform(size=(2500, 2))
    X[:, 0] = X[:, 0] > 0.7 if is_flag else X[:, 0]
    y = (X[:, 0] > 0.5) + 2 * (X[:, 1] > 0.5)
    X[rows, 0] = outlier
    for cls in MONDRIAN:
        assert cls(5, random_state=0).fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) > 0.9


@pytest.mark.parametrize(("dtype", "offset"), [("f8", 0), ("f4", 0), ("f8", 1)])
@pytest.mark.parametrize("cls", STREAMS)
def test_a_column_constant_but_for_rounding_is_constant(cls, dtype, offset):
    X, y = table(500, 3)
    parts = np.random.default_rng(0).dirichlet([1] * 5, 500).astype(dtype)
    total = parts.sum(axis=1) - offset
    assert np.ptp(total) > 0
    settings = {"grace_period": 1e9} if cls in HOEFFDING else {}
    noisy, exact = (
        eager(cls, **settings).fit(np.c_[X, column], y)
        for column in (total, np.full(500, total[0]))
    )
    later = np.c_[X, parts.round(3).sum(axis=1) - offset]
    np.testing.assert_allclose(output(noisy, later), output(exact, later))


@pytest.mark.parametrize("cls", HOEFFDING)
def test_an_empty_column_does_not_stop_sparse_prediction(cls):
    X, y = table(300, 3)
    model = eager(cls).fit(np.c_[X, np.full(300, np.nan)], y)
    later = np.c_[X, X[:, 0]]
    np.testing.assert_array_equal(output(model, sparse.csr_array(later)), output(model, later))


@pytest.mark.parametrize("missing", [np.nan, None, pd.NA])
@pytest.mark.parametrize("labels", [["a", "b"], [0, 1]])
def test_a_missing_label_is_refused(labels, missing):
    model, X = hb.HoeffdingTreeClassifier().fit(np.eye(2), labels), np.eye(2)
    for rows, y, classes in [
        (X, [labels[0], missing], None),
        (X[:1], missing, None),
        (X, labels, [*labels, missing]),
    ]:
        with pytest.raises((ValueError, TypeError)):
            model.partial_fit(rows, y, classes)
    assert model.classes_.tolist() == labels


@pytest.mark.parametrize("rows", [1, 300])
def test_predictions_stay_right_while_classes_categories_and_keys_arrive(rows):
    model = hb.HoeffdingTreeClassifier().fit([{"c": "old"}] * 5000, ["z"] * 5000)
    query = {"c": "old"} if rows == 1 else [{"c": "old"}] * rows
    with ThreadPoolExecutor(2) as pool, frequent_switches():
        new = pool.map(lambda i: model.partial_fit({"c": f"c{i}", f"k{i}": i}, f"a{i}"), range(60))
        known = pool.submit(lambda: [model.partial_fit({"c": "old"}, "z") for _ in range(200)])
        while not known.done():
            assert set(model.predict(query)) == {"z"}
        assert len([*new, known.result()]) == 61
    assert (model._model.rows, len(model.classes_), model.n_features_in_) == (5260, 61, 61)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_beside_the_core_has_a_whole_model():
    X, y = table(3000)
    model, stop = hb.HoeffdingTreeClassifier().fit(X, y), []

    def learn():
        while not stop:
            model.partial_fit(X, np.r_[y[1:], -len(model.classes_) % 40])

    def predict():
        while not stop:
            model.predict(X)

    with ThreadPoolExecutor(2) as pool:
        running, statuses = [pool.submit(learn), pool.submit(predict)], []
        for _ in range(8):
            if (child := os.fork()) == 0:
                try:
                    signal.signal(signal.SIGALRM, signal.SIG_DFL)
                    signal.alarm(20)
                    is_whole = model._model.classes == len(model.classes_)
                    pickle.loads(pickle.dumps(model.partial_fit(X, y))).predict(X)
                    os._exit(not is_whole or model._model.rows % 3000 != 0)
                finally:
                    os._exit(2)
            statuses.append(os.waitpid(child, 0)[1])
        stop.append(True)
    assert statuses == [0] * 8
    assert [future.result() for future in running] == [None, None]


@pytest.mark.parametrize("cls", STREAMS)
def test_a_stream_saved_by_the_first_release_keeps_learning(cls):
    model = hb.load(Path(__file__).parents[1] / f"fixtures/format2/{cls.__name__}.safetensors")
    before = state_of(model)
    X = np.zeros((1, model.n_features_in_))
    if hasattr(model, "feature_names_in_"):
        X = dict.fromkeys(model.feature_names_in_, None if cls in HOEFFDING else 0.0)
        X |= {"late": "x"} if cls in HOEFFDING else {}
    model.partial_fit(X, getattr(model, "classes_", [0.0])[0])
    assert state_of(model) != before
    np.testing.assert_array_equal(output(pickle.loads(pickle.dumps(model)), X), output(model, X))
