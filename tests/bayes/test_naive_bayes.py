"""Naive Bayes against scikit-learn's three models, and on mixed frames."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn import naive_bayes
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import cross_val_score

from helpers import mixed_table, table
from hornbeam import NaiveBayesClassifier


def categories(X):
    return np.digitize(X, [-1, 0, 1])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("peer", "convert", "settings"),
    [
        (naive_bayes.GaussianNB(), lambda X: X * [1, 0.4, 1, 1, 30, 1], {}),
        (
            naive_bayes.GaussianNB(priors=[0.5, 0.2, 0.3]),
            np.asfortranarray,
            {"priors": [0.5, 0.2, 0.3]},
        ),
        (
            naive_bayes.CategoricalNB(alpha=0.5),
            categories,
            {"categorical_features": range(6), "alpha": 0.5},
        ),
        (
            naive_bayes.MultinomialNB(),
            lambda X: sparse.csr_array(categories(X)),
            {"numeric": "multinomial"},
        ),
        (naive_bayes.MultinomialNB(alpha=2), categories, {"numeric": "multinomial", "alpha": 2}),
    ],
)
def test_single_kinds_are_scikit_learns(peer, convert, settings, weighted):
    (X, y), unseen = table(), convert(table(seed=1)[0])
    weights = np.random.default_rng(0).uniform(0, 2, len(y)) if weighted else None
    ours = NaiveBayesClassifier(**settings).fit(convert(X), y, weights)
    peer.fit(convert(X), y, weights)
    # scikit-learn leaves the weights out of the variance that smooths.
    for name in ("predict_joint_log_proba", "predict_proba", "predict_log_proba", "predict"):
        np.testing.assert_allclose(
            getattr(ours, name)(unseen),
            getattr(peer, name)(unseen),
            atol=1e-5 if weighted and hasattr(peer, "var_") else 1e-10,
        )
    for name in {"theta_", "feature_count_", "category_count_", "class_count_"} & vars(peer).keys():
        np.testing.assert_allclose(getattr(ours, name), getattr(peer, name))


def test_a_mixed_frame_adds_its_columns_and_skips_missing_values():
    X, y = mixed_table()
    X = X[["colour", "size", "day"]]
    expected = np.tile(np.log(np.bincount(y) / len(y)), (len(y), 1))
    for label in (0, 1):
        rows = X[y == label]
        fractions = (rows.colour.value_counts() + 1) / (rows.colour.count() + 5)
        seconds = (X.day - X.day.min()).dt.total_seconds()
        terms = [np.log(X.colour.map(fractions).to_numpy(float))] + [
            stats.norm.logpdf(x, x[y == label].mean(), x[y == label].std(ddof=0))
            for x in (X["size"], seconds)
        ]
        expected[:, label] += np.nansum(terms, axis=0)
    model = NaiveBayesClassifier().fit(X, y)
    np.testing.assert_allclose(model.predict_joint_log_proba(X), expected, atol=1e-6)
    unknown = model.predict_proba({"colour": "mauve", "size": None, "day": None})
    np.testing.assert_allclose(unknown[0], model.class_prior_)


def test_batches_give_the_whole_tables_model():
    X, y = mixed_table()
    X["colour"] = X.colour.astype(object).where(X.index >= 100, None)
    X["size"] += 1.7e9
    whole, model = NaiveBayesClassifier().fit(X, y), NaiveBayesClassifier()
    for rows in np.split(np.arange(len(y)), [1, 3, 90, 200]):
        model = pickle.loads(pickle.dumps(model.partial_fit(X.iloc[rows], y[rows], [0, 1])))
    np.testing.assert_allclose(model.predict_proba(X), whole.predict_proba(X), atol=1e-5)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="infinity"):
        model.partial_fit(X.assign(colour="mauve", size=np.inf), y)
    np.testing.assert_array_equal(model.predict_proba(X), before)


def test_degenerate_columns_and_classes():
    X = pd.DataFrame(
        {"same": 1.0, "gap": np.nan, "half": [np.nan, np.nan, 1, 2], "sure": [0, 0, 1, 1]}
    )
    for smoothing in (1e-9, 0):
        model = NaiveBayesClassifier(var_smoothing=smoothing).partial_fit(
            X, [0, 0, 1, 1], [0, 1, 2]
        )
        np.testing.assert_allclose(
            model.predict_proba(X.assign(same=1.0, gap=3)), np.eye(3)[[0, 0, 1, 1]], atol=1e-9
        )
    with pytest.raises(ValueError, match=r"Negative.*gaussian"):
        NaiveBayesClassifier().fit(sparse.csr_array(-np.eye(4, 100)), [0, 0, 1, 1])


@pytest.mark.parametrize("unit", [1, 1000, 10**9])
def test_a_time_since_1970_does_not_flatten_the_other_columns(unit):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=300)
    times = (1_700_000_000 + rng.integers(30_000_000, size=300)) * unit
    X = pd.DataFrame({"x": y + rng.normal(scale=0.1, size=300), "time": times})
    assert NaiveBayesClassifier().fit(X, y).score(X, y) == 1


def test_gaussians_of_a_sparse_table_take_weights_and_refuse_infinity():
    X, y = table()
    X[X < 0] = 0
    found = [
        NaiveBayesClassifier(numeric="gaussian").fit(rows, y, y + 1.0).predict_proba(rows)
        for rows in (X, sparse.csr_array(X))
    ]
    np.testing.assert_allclose(*found)
    X[250, 3] = np.inf
    with pytest.raises(ValueError, match=r"infinity \(row 250, column 3"):
        NaiveBayesClassifier(numeric="gaussian").fit(sparse.csr_array(X), y)


def in_batches(X, y, size, **settings):
    model = NaiveBayesClassifier(**settings)
    for first in range(0, len(y), size):
        model.partial_fit(X[first : first + size], y[first : first + size], np.unique(y))
    return model


@pytest.mark.parametrize("size", [7, 300])
@pytest.mark.parametrize("smoothing", [1e-9, 0.1])
def test_larger_columns_do_not_flatten_the_others(size, smoothing):
    X, y = table()
    X /= X.std(axis=0)
    scaled = X * [1e-6, 1, 1e3, 3e6, 1e-3, 1e40]
    expected = naive_bayes.GaussianNB(var_smoothing=smoothing).fit(X, y).predict_proba(X)
    model = in_batches(scaled, y, size, var_smoothing=smoothing)
    np.testing.assert_allclose(model.predict_proba(scaled), expected, atol=1e-9)
    np.testing.assert_allclose(model.epsilon_, smoothing * scaled.var(axis=0))


@pytest.mark.parametrize("smoothing", [1e-9, 0.1])
def test_rarely_lit_pixels_are_smoothed_like_the_others(smoothing):
    X, y = load_digits(return_X_y=True)
    ours, theirs = (
        cross_val_score(cls(var_smoothing=smoothing), X, y).mean()
        for cls in (NaiveBayesClassifier, naive_bayes.GaussianNB)
    )
    assert ours > theirs - 0.005


@pytest.mark.parametrize("size", [1, 7, 300])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("less", [0, 1])
def test_a_column_constant_but_for_rounding_is_left_out(size, dtype, less):
    X, y = table()
    total = np.random.default_rng(0).dirichlet([1] * 5, len(y)).astype(dtype).sum(axis=1) - less
    assert np.ptp(total) > 0
    total[5] = np.nan
    X = X.astype(dtype)
    model = in_batches(np.column_stack([X, total]), y, size)
    np.testing.assert_allclose(
        model.predict_proba(np.column_stack([X, total + 0.001])),
        NaiveBayesClassifier().fit(X, y).predict_proba(X),
        atol=1e-9,
    )


def test_a_constant_column_counts_once_it_varies():
    model = NaiveBayesClassifier().partial_fit([[1], [1 + 2e-16]], [0, 0], [0, 1])
    model.partial_fit([[1 + 1e-9], [1 + 1e-9]], [1, 1])
    assert model.predict([[1], [1 + 1e-9]]).tolist() == [0, 1]


@pytest.mark.parametrize("empty_rows", [0, 4])
def test_ordered_categories_are_counted(empty_rows):
    sizes = pd.Categorical(list("SMLMSMLM"), list("SML"), ordered=True)
    X, y = pd.DataFrame({"size": sizes}), (sizes == "M").astype(int)
    model = NaiveBayesClassifier()
    if empty_rows:
        model.partial_fit(pd.DataFrame({"size": [None] * empty_rows}), y[:empty_rows], [0, 1])
    model.partial_fit(X, y, [0, 1])
    counts = dict(zip(model.categories_[0], model.category_count_[0].T.tolist(), strict=True))
    assert counts == {"S": [2, 0], "M": [0, 4], "L": [2, 0]}


@pytest.mark.parametrize(
    ("value", "numeric"),
    [(-1, "multinomial"), (1e200, "auto"), (np.inf, "auto"), (np.inf, "multinomial")],
)
def test_errors_name_the_column(value, numeric):
    X = pd.DataFrame({"kind": list("abab"), "age": [1, 2, 3, 4], "price": [1, 2, value, 4]})
    with pytest.raises(ValueError, match="olumn 'price'"):
        NaiveBayesClassifier(numeric=numeric).fit(X, [0, 1, 0, 1])


def sparse_measurements():
    step, labels = np.arange(20)[:, np.newaxis], np.arange(20) >= 10
    yield step, labels
    yield np.c_[step, np.zeros((20, 100))], labels
    yield np.c_[step - 5, step % 2], labels
    rng, y = np.random.default_rng(0), np.arange(1500) % 2
    yield (rng.random((1500, 200)) < 0.1) * rng.gamma(4, 1 + 2 * y[:, np.newaxis], (1500, 200)), y
    is_rare = np.arange(1500) % 30 == 0
    yield rng.normal(10 + 5 * is_rare[:, np.newaxis], 1, (1500, 3)), is_rare


@pytest.mark.parametrize(("X", "y"), [*sparse_measurements()])
def test_sparse_measurements_get_the_dense_model(X, y):
    rows, expected = sparse.csr_array(X), NaiveBayesClassifier().fit(X, y).predict_proba(X)
    whole = NaiveBayesClassifier().fit(rows, y)
    assert whole.score(rows, y) > 0.99
    for model in (whole, NaiveBayesClassifier().partial_fit(rows, y, np.unique(y))):
        np.testing.assert_allclose(model.predict_proba(rows), expected)


@pytest.mark.parametrize(
    ("documents", "words", "length", "as_tfidf"),
    [(4, 9, 5, 0), (60, 40, 10, 0), (400, 2000, 20, 0), (400, 100, 500, 0), (400, 2000, 20, 1)],
)
def test_sparse_words_get_the_multinomial(documents, words, length, as_tfidf):
    rng, y = np.random.default_rng(0), np.arange(documents) % 2
    odds = rng.uniform(1, 2, (2, words)) / np.arange(1, words + 1)
    X = sparse.csr_array(rng.multinomial(length, (odds / odds.sum(axis=1, keepdims=True))[y]))
    X = TfidfTransformer().fit_transform(X) if as_tfidf else X
    np.testing.assert_allclose(
        NaiveBayesClassifier().fit(X, y).predict_proba(X),
        naive_bayes.MultinomialNB().fit(X, y).predict_proba(X),
    )


def test_a_row_of_no_weight_does_not_turn_counts_into_measurements():
    X, y = load_digits(return_X_y=True)
    X[0, 5] = -1
    with pytest.raises(ValueError, match="Negative values in data"):
        NaiveBayesClassifier().fit(sparse.csr_array(X), y, np.arange(len(y)) > 0)


def test_sparse_counts_skip_missing_values_and_refuse_infinity():
    X = np.array([[1, np.nan, 0], [2, 3, 0], [0, 1, 5]])
    model = NaiveBayesClassifier().fit(sparse.csr_array(X), [0, 0, 1], [2, 1, 0.5])
    assert model.feature_count_.tolist() == [[4, 3, 0], [0, 0.5, 2.5]]
    X[2, 1] = np.inf
    with pytest.raises(ValueError, match=r"infinity \(row 2, column 1\)"):
        model.fit(sparse.csr_array(X), [0, 0, 1], [1, 1, 0])


@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
def test_one_negative_count_is_found_in_any_layout(layout, dtype):
    X, y = np.ones((3000, 70), dtype), np.arange(3000) % 2
    model = NaiveBayesClassifier(numeric="multinomial").fit(layout(X), y)
    X[2999, 69] = -1
    with pytest.raises(ValueError, match=r"Negative values.*column 69"):
        model.predict(layout(X))


def test_wide_sparse_gaussians_are_the_dense_ones():
    X, y = sparse.random(300, 1100, 0.05, "csr", random_state=0), np.arange(300) % 3
    X.data[::50] = np.nan
    found, expected = (
        NaiveBayesClassifier(numeric="gaussian").fit(rows, y).predict_joint_log_proba(rows)
        for rows in (X, X.toarray())
    )
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("classes", [2, 5])
def test_one_row_has_the_bits_that_it_has_in_a_batch(classes):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 70)), np.arange(100) % classes
    X[:, [3, 40]] = rng.integers(0, 4, (100, 2))
    X[rng.random(X.shape) < 0.1] = np.nan
    model = NaiveBayesClassifier(categorical_features=[3, 40]).fit(X, y)
    alone = [model.predict_joint_log_proba(X[i : i + 1])[0] for i in range(20)]
    np.testing.assert_array_equal(alone, model.predict_joint_log_proba(X[:20]))
