"""Hoeffding trees with sparse leaves, and the entries for single rows."""

import itertools
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from scipy.special import softmax
from sklearn.naive_bayes import BernoulliNB, MultinomialNB

import hornbeam as hb
from helpers import STREAMS, output
from hornbeam import _core

TREES = [hb.HoeffdingTreeClassifier, hb.HoeffdingTreeRegressor]
EAGER = {"grace_period": 20, "tau": 0.3}


def counts(rows=600, columns=100, seed=0):
    """Two ordinary columns, and words that grow ever rarer. The last class comes late."""
    rng = np.random.default_rng(seed)
    X = rng.poisson(2 / np.arange(2, columns + 2), (rows, columns)).astype(float)
    X[:, :2] = rng.integers(-3, 4, (rows, 2))
    y = (X[:, 0] + X[:, 2] - X[:, 3] > 0).astype(int)
    y[rows // 2 :: 9] = 2
    return X, y


def state_of(model):
    return {name: array.tobytes() for name, array in model._model.to_arrays().items()}


@pytest.mark.parametrize("cls", TREES)
@given(
    ends=st.lists(st.integers(1, 599), max_size=4, unique=True),
    later=st.sampled_from([np.asarray, sparse.csc_array]),
    is_weighted=st.booleans(),
    max_memory=st.sampled_from([100, 0.08]),
)
def test_batches_formats_and_saving_change_nothing(cls, ends, later, is_weighted, max_memory):
    X, y = counts()
    X[5::11, 4] = np.nan
    weights = (
        np.geomspace(1e-3, 1e3, 600) * (np.arange(600) % 7 < 6) if is_weighted else np.ones(600)
    )
    whole = cls(**EAGER, max_memory=max_memory).fit(sparse.csr_array(X), y, weights)
    model = cls(**EAGER, max_memory=max_memory)
    for start, end in zip([0, *sorted(ends)], [*sorted(ends), None], strict=True):
        rows = (later if start else sparse.csr_matrix)(X[start:end])
        model.partial_fit(rows, y[start:end], sample_weight=weights[start:end])
        model = pickle.loads(pickle.dumps(model))
    assert whole.get_n_leaves() > 1
    assert state_of(model) == state_of(whole)
    assert model.memory_bytes_ == whole.memory_bytes_ <= max_memory * 1e6
    np.testing.assert_array_equal(output(model, X), output(whole, sparse.csr_array(X)))


@pytest.mark.parametrize(("cls", "constant"), [(TREES[0], "majority"), (TREES[1], "mean")])
def test_the_splits_are_those_of_dense_leaves(cls, constant):
    X, y = counts(3000, 64)
    X[7::5, 2] = np.nan
    wide = np.c_[X, 0 * X]
    dense, thin = (cls(leaf_prediction=constant, tau=0.2).fit(rows, y) for rows in (X, wide))
    assert dense.get_n_leaves() > 4
    assert thin.export_text() == dense.export_text()
    np.testing.assert_allclose(output(thin, wide), output(dense, X))


def weak_words(rows):
    """Each word says a little, so no split is worth what naive Bayes has learned."""
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.random((rows, 500)) < 0.03, dtype=float)
    return X, X @ rng.normal(size=500) > 0


@pytest.mark.parametrize(
    "model", [TREES[0](), hb.StreamingRandomForestClassifier(random_state=0)], ids=type
)
def test_many_weak_words_are_learned_as_well_as_by_naive_bayes(model):
    X, y = weak_words(4500)
    peer = BernoulliNB().fit(X[:3500], y[:3500]).score(X[3500:], y[3500:])
    assert peer > 0.8
    assert model.fit(X[:3500], y[:3500]).score(X[3500:], y[3500:]) > peer - 0.03


def forest():
    return hb.StreamingRandomForestClassifier(3, random_state=0)


@pytest.mark.parametrize("make", [TREES[0], forest])
def test_dense_word_counts_after_a_long_row_are_learned_as_well_as_by_naive_bayes(make):
    rng = np.random.default_rng(0)
    X = rng.poisson(0.08, (4000, 200))
    X[0, :100] = 1
    scores = X @ rng.normal(size=200)
    y = scores > np.median(scores)
    peer = MultinomialNB().fit(X[:3000], y[:3000]).score(X[3000:], y[3000:])
    assert peer > 0.8
    assert make().fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) > peer - 0.04


@pytest.mark.parametrize("make", [*TREES, forest])
@pytest.mark.parametrize("first_full_row", [0, 5, 90])
def test_the_container_and_the_batches_do_not_choose_the_leaves(make, first_full_row):
    X, y = counts(100)
    X[first_full_row:] += 1
    X[2, 4] = np.nan
    weights = np.geomspace(1e-3, 1e3, 100)
    frame = pd.DataFrame(X).add_prefix("x")
    expected = state_of(make().fit(sparse.csr_array(X), y, weights))
    for rows in (X, frame, frame.to_dict("records")):
        assert state_of(make().fit(rows, y, weights)) == expected
    model = make()
    for i in range(100):
        model.partial_fit(X[i : i + 1], y[i : i + 1], sample_weight=weights[i : i + 1])
        model = pickle.loads(pickle.dumps(model)) if i < 9 else model
    assert state_of(model) == expected


@pytest.mark.parametrize("cls", TREES)
def test_a_dense_stream_that_starts_with_zeros_gets_dense_leaves(cls, monkeypatch):
    X, y = counts(100)
    X[:9], X[9:] = 0, X[9:] + 1
    model, found = cls().fit(X[:1], y[:1]), []
    for i in range(1, 100):
        found.append(model.predict(X[i : i + 1])[0])
        model.partial_fit(X[i : i + 1], int(y[i]))
    np.testing.assert_array_equal(hb.prequential(cls(), X, y).predictions, found)
    monkeypatch.setattr("hornbeam._streams.hoeffding.MAX_NARROW_COLUMNS", 100)
    assert state_of(model) == state_of(cls().fit(X, y))


@pytest.mark.parametrize("make", [*TREES, forest])
def test_an_early_new_key_does_not_give_dense_records_sparse_leaves(make, monkeypatch):
    X, y = counts(100)
    X[:, 40:] += 1
    records = pd.DataFrame(X).add_prefix("x").to_dict("records")
    records[1]["late"] = 1.0
    whole, model = make().fit(records, y), make()
    for record, target in zip(records, y.tolist(), strict=True):
        model.partial_fit(record, target)
    monkeypatch.setattr("hornbeam._streams.hoeffding.MAX_NARROW_COLUMNS", 100)
    assert state_of(whole) == state_of(model) == state_of(make().fit(records, y))


@pytest.mark.parametrize("make", [*TREES, forest])
@pytest.mark.parametrize("arrival", [0, 10, 100])
def test_sparse_leaves_learn_categories_and_new_keys(make, arrival):
    records = pd.DataFrame(counts(900)[0]).add_prefix("x").to_dict("records")
    codes = np.random.default_rng(1).integers(4, size=900)
    for record, code in zip(records[arrival:], codes[arrival:], strict=True):
        record["sender"] = "abcd"[code]
    y = codes % 2
    whole, model = (make().set_params(**EAGER) for _ in "ab")
    whole.fit(records[:800], y[:800])
    for record, target in zip(records[:800], y[:800].tolist(), strict=True):
        model.partial_fit(record, target)
    assert state_of(pickle.loads(pickle.dumps(model))) == state_of(whole)
    assert whole.score(records[800:], y[800:]) > 0.9


def test_a_sparse_forest_splits_on_words_that_tie():
    X = weak_words(3000)[0]
    a, b = np.random.default_rng(1).random((2, 3000)) < 0.25
    X = sparse.hstack([X, sparse.csr_array(np.c_[a, a, b, b], dtype=float)], "csr")
    model = hb.StreamingRandomForestClassifier(3, random_state=0).fit(X[:2000], (a ^ b)[:2000])
    assert model.score(X[2000:], (a ^ b)[2000:]) > 0.98


def test_a_sparse_forest_does_not_take_its_splits_for_drifts():
    rng = np.random.default_rng(0)
    y = rng.integers(26, size=8000)
    numbers = rng.normal(size=(26, 12))[y] + rng.normal(size=(8000, 12))
    X = np.c_[numbers, np.eye(100)[rng.integers(100, size=8000)]]
    drawing = forest().set_params(max_features="sqrt")
    report, peer = (hb.prequential(model, X, y) for model in (forest(), drawing))
    assert min(report.estimator._model.leaves) > 1
    assert report.estimator.n_drifts_ == 0
    assert report.mean["accuracy"] > peer.mean["accuracy"]


def test_a_sparse_forest_follows_a_drift_whatever_the_width_batches_and_saving():
    X, y = counts(2000)
    y = (X[:, 0] > 0) ^ (np.arange(2000) >= 1000)
    X = sparse.csr_array(X)
    wide = sparse.csr_array((X.data, X.indices * 40_000, X.indptr), (2000, 2**22))
    whole, model = (hb.StreamingRandomForestClassifier(3, random_state=0) for _ in "ab")
    whole.fit(X, y)
    for start in range(0, 2000, 350):
        model.partial_fit(wide[start : start + 350], y[start : start + 350])
        model = pickle.loads(pickle.dumps(model))
    assert model.n_drifts_ == whole.n_drifts_ >= 3
    assert whole.score(X[1000:], y[1000:]) > 0.95
    np.testing.assert_array_equal(model.predict_proba(wide), whole.predict_proba(X.toarray()))


@pytest.mark.parametrize("max_features", ["sqrt", 5, None])
def test_a_forest_that_draws_columns_reads_sparse_rows_as_dense(max_features):
    X, y = counts(200)
    model = hb.StreamingRandomForestClassifier(2, max_features=max_features, random_state=0)
    assert state_of(model.fit(sparse.csr_array(X), y)) == state_of(model.fit(X, y))


def test_naive_bayes_is_as_described():
    X, y = counts(300)
    X[:, 5] *= 1 + y
    model = hb.HoeffdingTreeClassifier(leaf_prediction="naive_bayes", grace_period=1e9)
    model.fit(sparse.csr_array(X), y)
    Q = counts(20, seed=1)[0] * X.any(axis=0)
    logs = np.zeros((len(Q), 3))
    for k in range(3):
        rates = (X[y == k] != 0).mean(axis=0) + 3 / len(X)
        logs[:, k] = np.log(np.mean(y == k)) + stats.poisson.logpmf(Q != 0, rates).sum(axis=1)
        for column, asked in zip(X.T, Q.T, strict=True):
            pooled, values = column[column != 0], column[(column != 0) & (y == k)]
            if len(set(pooled)) > 1:
                is_rare = len(pooled) < len(X) / 2
                prior = 100 if is_rare else 10
                mean = (values.sum() + prior * pooled.mean()) / (len(values) + prior)
                squares = len(values) * values.var() if len(values) else 0
                scale = np.sqrt((squares + prior * pooled.var()) / (len(values) + prior))
                scale = pooled.std() if is_rare else scale
                logs[:, k] += stats.t.logpdf(asked, 7, mean, scale) * (asked != 0)
    np.testing.assert_allclose(model.predict_proba(Q), softmax(logs, axis=1), rtol=1e-9)


def test_the_linear_model_learns_from_rare_columns():
    X = counts(4000, 300)[0]
    y = X @ np.random.default_rng(0).normal(size=300)
    model = hb.HoeffdingTreeRegressor().fit(sparse.csr_array(X[:3000]), y[:3000])
    assert model.score(X[3000:], y[3000:]) > 0.9


@pytest.mark.parametrize("cls", TREES)
def test_units_and_offsets_do_not_spoil_sparse_leaves(cls):
    X, y = counts(2000)
    X[:, 0] += 1e4
    moved = X * np.geomspace(1e-30, 1e30, 100)
    moved[:, 0] = X[:, 0] + 1.7e9
    plain, other = (output(cls().fit(sparse.csr_array(A), y), A) for A in (X, moved))
    np.testing.assert_allclose(other, plain, atol=1e-3)


@pytest.mark.parametrize("cls", TREES)
def test_memory_does_not_depend_on_the_columns(cls):
    X, y = counts()
    narrow = sparse.csr_array(X)
    wide = sparse.csr_array((narrow.data, narrow.indices * 40_000, narrow.indptr), (600, 2**22))
    models = [cls(**EAGER).fit(rows, y) for rows in (narrow, wide)]
    assert models[0].memory_bytes_ == models[1].memory_bytes_
    np.testing.assert_array_equal(output(models[0], narrow), output(models[1], wide))


def test_a_full_leaf_keeps_the_columns_that_it_has():
    y = np.arange(3000) % 2
    words = np.column_stack([y, np.arange(2, 3002)])  # one tells the class, and one is new
    X = sparse.csr_array((np.ones(6000), words.ravel(), np.arange(0, 6001, 2)))
    model = hb.HoeffdingTreeClassifier(max_memory=0.1, grace_period=1e9).fit(X, y)
    assert model.memory_bytes_ < 1e5
    assert model.score(X, y) == 1


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, np.int8])
@pytest.mark.parametrize("cls", STREAMS)
def test_single_sparse_rows_do_what_a_batch_does(cls, dtype):
    X, y = counts(120)
    X = sparse.csr_matrix(X.astype(dtype))
    settings = EAGER if cls in TREES else {"n_estimators": 2, "random_state": 0}
    model, whole = cls(**settings), cls(**settings).fit(X, y)
    rows = [X[i] if i % 3 != 2 else X[i].toarray() for i in range(120)]
    for row, target in zip(rows, y.tolist(), strict=True):
        model.partial_fit(row, target)
    assert state_of(model) == state_of(whole)
    np.testing.assert_array_equal(
        np.concatenate([output(model, r) for r in rows]), output(whole, X)
    )
    np.testing.assert_array_equal(np.concatenate([*map(model.predict, rows)]), whole.predict(X))


@pytest.mark.parametrize("cls", TREES)
def test_odd_sparse_rows(cls):
    X, y = counts()
    model = cls().fit(sparse.csr_array(X), y)

    def row(values, columns, width=100):
        parts = np.array(columns, np.int32), np.array([0, len(values)], np.int32)
        return sparse.csr_array((np.array(values, float), *parts), (1, width))

    plain = output(model, row([2, 1], [0, 3]))
    np.testing.assert_array_equal(output(model, row([1, 1, 0, 1], [3, 0, 7, 0])), plain)
    np.testing.assert_array_equal(output(model, row([], [])), output(model, np.zeros((1, 100))))
    assert np.isfinite(output(model, row([1e100, -1e-300], [0, 1]))).all()
    with pytest.raises(ValueError, match="infinity"):
        model.partial_fit(row([np.inf], [3]), 1)
    with pytest.raises(ValueError, match="features"):
        model.predict(row([1], [3], 101))
    with pytest.raises(ValueError, match="Categorical"):
        cls(categorical_features=[0]).fit(sparse.csr_array(X), y)


@pytest.mark.parametrize("cls", TREES)
def test_a_damaged_sparse_tree_is_refused_or_harmless(cls):
    X, y = counts(64, 70)
    X[:, 8:] = 0
    model = cls(grace_period=20, tau=1).fit(sparse.csr_array(X), y)
    stored, refused = model._model.to_arrays(), 0
    for place in range(len(stored["integers"])):
        for change in (-1, 1):
            integers = stored["integers"].copy()
            integers[place] += change
            try:
                model._model, model._derived = (
                    _core.StreamModel.from_arrays(integers, stored["reals"]),
                    {},
                )
                model.partial_fit(X, y).predict(X)
            except ValueError:
                refused += 1
    assert refused > len(stored["integers"])


def test_damaged_first_rows_are_refused():
    stored = TREES[0]().fit(np.eye(3, 70), [0, 1, 0])._model.to_arrays()
    # The last of the starts, of the columns and of the targets.
    for name, place, value in ("integers", -8, 3), ("integers", -4, 2), ("reals", -4, 0):
        damaged = stored | {name: stored[name].copy()}
        assert damaged[name][place] == value
        damaged[name][place] = 70
        with pytest.raises(ValueError, match="Damaged"):
            _core.StreamModel.from_arrays(damaged["integers"], damaged["reals"])


@pytest.mark.parametrize(
    "labels", [[7, 3], [True, False], ["late", "on time"], np.array(["b", "a"], object)]
)
def test_one_rows_label_is_that_of_a_batch(labels):
    X = np.random.default_rng(0).normal(size=(200, 2))
    model = hb.HoeffdingTreeClassifier().fit(X, np.take(labels, X[:, 0] > 0))
    expected = model.predict(X)
    references = sys.getrefcount(model.classes_[0]), sys.getrefcount(model.classes_.dtype)
    found = np.concatenate([model.predict(X[i : i + 1]) for i in range(200)])
    assert found.dtype == expected.dtype
    np.testing.assert_array_equal(found, expected)
    del found
    assert references == (sys.getrefcount(model.classes_[0]), sys.getrefcount(model.classes_.dtype))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("label_of", [int, str])
def test_many_classes_arrive_one_by_one(form, label_of):
    """The leaves keep room for more classes, which must change nothing."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, 90, 500)
    X = np.zeros((500, 70))
    X[:, :2] = np.column_stack([y // 10, y % 10]) + 1
    labels = [label_of(label) for label in y]
    model, whole = (hb.HoeffdingTreeClassifier(grace_period=100, tau=2, max_depth=1) for _ in "ab")
    for i, label in enumerate(labels):
        model.partial_fit(form(X[i : i + 1]), label)
        with pytest.raises(ValueError, match="infinity"):
            model.partial_fit(X[:1] + np.inf, label_of(1000 + i))  # a class that does not arrive
    whole = pickle.loads(pickle.dumps(whole.fit(form(X), labels)))
    assert model.classes_.tolist() == sorted(set(labels))
    assert state_of(model) == state_of(whole)
    np.testing.assert_array_equal(model.predict_proba(X), whole.predict_proba(X))
    tree = model.to_decision_tree()
    assert tree.get_n_leaves() == 2
    for leaf in np.unique(leaves := tree.apply(X)):
        fractions = (np.array(labels)[leaves == leaf, np.newaxis] == model.classes_).mean(axis=0)
        np.testing.assert_allclose(tree.predict_proba(X[leaves == leaf])[0], fractions)


def test_a_records_keys_are_matched_by_their_characters_in_any_order():
    names = ["ab", "\u6261", "c", 7]  # the first two have the same bytes
    X = np.random.default_rng(0).normal(size=(50, 4))
    records = [dict(zip(names, row, strict=True)) for row in X.tolist()]
    model = hb.HoeffdingTreeRegressor(leaf_prediction="linear").fit(records, X @ [1, 2, 3, 4])
    expected = model.predict(records[0])
    for order in itertools.permutations(names):
        record = {pickle.loads(pickle.dumps(name)): records[0][name] for name in order}
        assert model.predict(record) == expected
