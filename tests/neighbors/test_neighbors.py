"""Nearest neighbours against brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import metrics, neighbors

from helpers import assert_strictly_close, table
from hornbeam import KNeighborsClassifier, KNeighborsRegressor, load, save
from hornbeam._neighbors import search

METRICS = [
    {},
    {"metric": "manhattan"},
    {"metric": "chebyshev"},
    {"p": 3},
    {"p": 0.5},
    {"metric": "cosine"},
]
TABLES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "ties": lambda rng, shape: rng.integers(1, 3, shape).astype(float),
    "offset": lambda rng, shape: rng.normal(size=shape) + 1.7e9,
    "far clusters": lambda rng, shape: (
        rng.normal(size=shape) + 1e7 * (rng.random((shape[0], 1)) < 0.5)
    ),
    "outliers": lambda rng, shape: np.where(rng.random(shape) < 0.01, 1e40, rng.normal(size=shape)),
    "tiny": lambda rng, shape: rng.normal(size=shape) * 1e-60,
}


def brute_force(queries, X, metric="minkowski", p=2):
    if metric == "minkowski":
        return (np.abs(queries[:, None] - X) ** p).sum(axis=2) ** (1 / p)
    return cdist(queries, X, {"manhattan": "cityblock"}.get(metric, metric))


@pytest.mark.parametrize("metric", METRICS, ids=str)
@given(
    seed=st.integers(0, 2**32),
    kind=st.sampled_from(list(TABLES)),
    shape=st.tuples(st.sampled_from([40, 700]), st.sampled_from([2, 7, 33])),
    count=st.sampled_from([1, 5, 40]),
    queries=st.sampled_from([1, 70]),
    by_tree=st.booleans(),
)
def test_neighbors_are_the_nearest(monkeypatch, metric, seed, kind, shape, count, queries, by_tree):
    monkeypatch.setattr(search, "MAX_TREE_COLUMNS", 40 if by_tree else 0)
    X, Q = np.split(
        TABLES[kind](np.random.default_rng(seed), (shape[0] + queries, shape[1])), shape[:1]
    )
    y = np.random.default_rng(0).random(len(X))
    model = KNeighborsRegressor(count, **metric).fit(X, y)
    distances, indices = model.kneighbors(Q)
    np.testing.assert_allclose(model.predict(Q), y[indices].mean(axis=1), rtol=1e-13)
    expected = brute_force(Q, X, **metric)
    close = {"rtol": 1e-12, "atol": 1e-15 * (metric == {"metric": "cosine"})}
    np.testing.assert_allclose(distances, np.sort(expected)[:, :count], **close)
    np.testing.assert_allclose(distances, np.take_along_axis(expected, indices, 1), **close)
    assert (np.diff(indices)[np.diff(distances) == 0] > 0).all()


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_few_columns_whose_squares_are_out_of_range(unit):
    X, y = table(6000, 2)
    distances, indices = KNeighborsClassifier().fit(X, y).kneighbors(X[:50] / 2)
    scaled = KNeighborsClassifier().fit(X * unit, y).kneighbors(X[:50] / 2 * unit)
    np.testing.assert_allclose(scaled[0], distances * unit)
    np.testing.assert_array_equal(scaled[1], indices)


@pytest.mark.parametrize("metric", METRICS[:3], ids=str)
@pytest.mark.parametrize("kind", ["normal", "ties", "offset", "tiny"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_tree_finds_what_all_pairs_do(monkeypatch, instruction_set, metric, kind, dtype):
    """Three levels of nodes, a last leaf of one row, and queries that float32 cannot hold."""
    rng = np.random.default_rng(0)
    X, Q = TABLES[kind](rng, (8193, 3)).astype(dtype), TABLES[kind](rng, (12, 3))
    Q[0], Q[1, 0], Q[2] = X[-1], 1e50, Q[2] + 1e-9
    models = [KNeighborsRegressor(**metric).fit(X, np.zeros(len(X))) for _ in range(2)]
    found = [models[0].kneighbors(Q, count) for count in (1, 7, 300)]
    monkeypatch.setattr(search, "MAX_TREE_COLUMNS", 0)
    np.testing.assert_equal(found, [models[1].kneighbors(Q, count) for count in (1, 7, 300)])


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_long_rows_alone_and_in_a_batch(instruction_set, dtype):
    rng = np.random.default_rng(0)
    X = (rng.random((60, 107)) * 200).astype(dtype)
    model = KNeighborsRegressor().fit(X, np.zeros(len(X)))
    for Q in (X[:6], X[:6] + rng.random((6, 107))):
        distances, indices = model.kneighbors(Q)
        expected = cdist(Q, X)
        np.testing.assert_allclose(distances, np.sort(expected)[:, :5], rtol=1e-13)
        np.testing.assert_array_equal(indices, expected.argsort()[:, :5])
        np.testing.assert_equal(model.kneighbors(Q[:1]), (distances[:1], indices[:1]))
    with pytest.raises(ValueError, match="NaN"):
        model.predict(np.full((1, 107), np.nan))


def test_votes_where_the_screen_leaves_some_rows_in_doubt():
    rng = np.random.default_rng(0)
    X, Q, y = rng.normal(size=(150, 5000)), rng.normal(size=(140, 5000)), rng.random(150)
    expected = y[cdist(Q, X).argsort()[:, :5]].mean(axis=1)
    found = [KNeighborsRegressor(n_jobs=n_jobs).fit(X, y).predict(Q) for n_jobs in (1, 2, 5)]
    np.testing.assert_allclose(found[0], expected, rtol=1e-13)
    np.testing.assert_array_equal(found[1:], [found[0]] * 2)
    assert KNeighborsRegressor().fit(X, y).predict(Q[:1]) == found[0][0]


@pytest.mark.parametrize("columns", [2, 30])  # a k-d tree, and the screen
@pytest.mark.parametrize("metric", METRICS[:3], ids=str)
def test_large_tables_on_any_threads(instruction_set, columns, metric):
    X, y = table(6000, columns)
    Q = table(300, columns, seed=1)[0]
    expected = brute_force(Q, X, **metric).argsort()[:, :5]
    for n_jobs, size in ((1, 300), (3, 300), (3, 2)):
        model = KNeighborsClassifier(n_jobs=n_jobs, **metric).fit(X, y)
        np.testing.assert_array_equal(
            model.kneighbors(Q[:size], return_distance=False), expected[:size]
        )


@pytest.mark.parametrize("metric", METRICS, ids=str)
def test_sparse_rows(metric):
    X, y = table(200, 100)
    X[:, 1:] *= np.random.default_rng(0).random((200, 99)) < 0.05
    expected = np.sort(brute_force(X[150:], X[:150], **metric))[:, :5]
    for fitted in (X[:150], sparse.csc_array(X[:150])):
        for asked in (X[150:], sparse.csr_matrix(X[150:])):
            found = KNeighborsClassifier(**metric).fit(fitted, y[:150]).kneighbors(asked)[0]
            np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: np.exp(-d)])
def test_votes_and_graphs_are_scikit_learns(weights):
    X, y = table()
    Q = np.vstack([X[:5], table(50, seed=1)[0]])
    for target in (np.array(list("abc"))[y], np.column_stack([y, 2 - y])):
        ours, theirs = (
            cls(4, weights=weights).fit(X, target)
            for cls in (KNeighborsClassifier, neighbors.KNeighborsClassifier)
        )
        for asked in (Q, None):
            np.testing.assert_allclose(ours.predict_proba(asked), theirs.predict_proba(asked))
            np.testing.assert_array_equal(ours.predict(asked), theirs.predict(asked))
            np.testing.assert_allclose(
                *(m.kneighbors_graph(asked, 3, "distance").toarray() for m in (ours, theirs))
            )


def test_zero_rows_duplicates_and_refusals():
    X = np.array([[0, 0], [1, 0], [1, 0], [1, 0.0]])
    model = KNeighborsClassifier(1, metric="cosine").fit(X, [0, 1, 1, 1])
    distances, indices = model.kneighbors()
    assert (distances[:, 0].tolist(), indices[:, 0].tolist()) == ([1, 0, 0, 0], [1, 2, 1, 1])
    with pytest.raises(ValueError, match="n_neighbors = 5, n_samples_fit = 4"):
        model.kneighbors(X, 5)
    for settings in ({"metric": "hammer"}, {"metric_params": {"V": [1, 2]}}):
        with pytest.raises(ValueError, match="metric"):
            KNeighborsClassifier(**settings).fit(X, [0, 1, 1, 1])


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: np.exp(-d)])
@pytest.mark.parametrize("outputs", [(), (1,), (3,)])
def test_regression_is_scikit_learns(weights, outputs):
    X, y = table()[0], np.random.default_rng(0).normal(size=(300, *outputs))
    ours, theirs = (
        cls(4, weights=weights).fit(X, y)
        for cls in (KNeighborsRegressor, neighbors.KNeighborsRegressor)
    )
    for asked in (np.vstack([X[:5], table(50, seed=1)[0]]), None):
        expected = theirs.predict(asked)
        assert_strictly_close(ours.predict(asked), expected)


@pytest.mark.parametrize("algorithm", ["auto", "brute"])
@pytest.mark.parametrize(
    ("metric", "parameters", "name"),
    [
        (lambda a, b, scale: scale * np.abs(a - b).sum(), {"scale": 1}, "cityblock"),
        (metrics.DistanceMetric.get_metric("chebyshev"), {}, "chebyshev"),
        ("canberra", {}, "canberra"),
        ("correlation", {}, "correlation"),
        ("minkowski", {"w": np.arange(1.0, 7)}, "minkowski"),
        ("seuclidean", {"V": np.arange(1.0, 7)}, "seuclidean"),
    ],
)
def test_callables_and_other_metrics(algorithm, metric, parameters, name):
    (X, y), Q = table(150), table(20, seed=1)[0]
    expected = cdist(Q, X, name, **(parameters if metric == name else {}))
    model = KNeighborsRegressor(metric=metric, metric_params=parameters, algorithm=algorithm)
    for asked in (Q, sparse.csr_array(Q)):
        distances, indices = model.fit(X, y).kneighbors(asked)
        np.testing.assert_allclose(distances, np.sort(expected)[:, :5])
        np.testing.assert_array_equal(indices, expected.argsort()[:, :5])
    with pytest.raises(ValueError, match="NaN"):
        model.predict(Q * np.nan)


def test_missing_values_under_their_own_metric(tmp_path):
    (X, y), Q = table(missing=0.1), table(40, missing=0.1, seed=1)[0]
    save(KNeighborsRegressor(metric="nan_euclidean").fit(X, y), tmp_path / "model")
    nearest = metrics.nan_euclidean_distances(Q, X).argsort()[:, :5]
    np.testing.assert_allclose(load(tmp_path / "model").predict(Q), y[nearest].mean(axis=1))


@pytest.mark.parametrize("cls", [KNeighborsClassifier, KNeighborsRegressor])
@pytest.mark.parametrize("is_graph", [False, True])
def test_precomputed_distances_give_the_metrics_own_neighbours(cls, is_graph):
    X, y = table(700)
    X, Q = np.split(X.round(), [600])  # with ties, and distances of 0
    direct = cls(weights="distance", metric="manhattan").fit(X, y[:600])

    def distances(rows):
        return (
            direct.kneighbors_graph(rows, 40, "distance")
            if is_graph
            else cdist(rows, X, "cityblock")
        )

    model = cls(weights="distance", metric="precomputed", n_jobs=2).fit(distances(X), y[:600])
    np.testing.assert_array_equal(model.kneighbors(distances(Q)), direct.kneighbors(Q))
    np.testing.assert_array_equal(model.kneighbors(), direct.kneighbors())
    np.testing.assert_array_equal(model.predict(distances(Q)), direct.predict(Q))
    for factor, message in ((-1, "Negative"), (np.nan, "NaN")):
        with pytest.raises(ValueError, match=message):
            model.predict(distances(Q) * factor)
    with pytest.raises(ValueError, match="must be square"):
        model.fit(distances(Q), y[600:])
    if is_graph:
        with pytest.raises(ValueError, match=r"41 neighbors.*only 40"):
            model.kneighbors(distances(Q), 41)
