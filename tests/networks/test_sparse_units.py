"""A sparse column's unit or offset spoils no network, and text is left as it is."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

import hornbeam as hb
from hornbeam._data.input import table_of_matrix
from hornbeam._networks.inputs import Inputs

pytestmark = pytest.mark.filterwarnings("ignore:.*Maximum iterations")

STEP = np.random.default_rng(0).permutation(400).astype(float)
LABELS = STEP >= 200
SIGNALS = {
    "timestamp": STEP + 1.7e9,
    "small offset": STEP - 5000,
    "tiny with an offset": (STEP + 1e5) * 1e-9,
    "tiny": (STEP - 200) * 1e-6,
    "tiny and often 0": LABELS * (1 + STEP / 400) * 1e-4,
}


def beside_flags(signal, columns):
    flags = np.random.default_rng(1).random((len(signal), columns)) < 0.3 / columns
    return sparse.csr_array(np.c_[flags, signal])


def stays_sparse(model, X):
    features = model._features(Inputs(table_of_matrix(X)))
    with pytest.raises(ValueError, match="Sparse rows"):
        features.read(np.zeros(1, np.int32))
    return True


@pytest.mark.parametrize("signal", SIGNALS)
@pytest.mark.parametrize("columns", [2, 100])
@pytest.mark.parametrize("cls", [hb.MLPClassifier, hb.RBFNetworkClassifier])
def test_units_and_offsets_do_not_matter(cls, columns, signal):
    X = beside_flags(SIGNALS[signal], columns)
    model = pickle.loads(pickle.dumps(cls(30, random_state=0).fit(X[:300], LABELS[:300])))
    assert model.score(X[300:], LABELS[300:]) > 0.92
    np.testing.assert_allclose(model.predict_proba(X), model.predict_proba(X.toarray()), atol=1e-4)
    if cls is hb.MLPClassifier and columns == 100:
        assert stays_sparse(model, X)


@pytest.mark.parametrize("signal", ["timestamp", "tiny"])
@pytest.mark.parametrize("size", [1, 20])
def test_nor_do_they_in_a_stream(signal, size):
    X = beside_flags(SIGNALS[signal], 100)
    model = hb.MLPClassifier(30, learning_rate_init=0.02, random_state=0)
    for first in range(0, 300, size):
        rows = slice(first, first + size)
        model.partial_fit(X[rows], LABELS[rows], classes=[False, True])
    assert model.score(X[300:], LABELS[300:]) > 0.9
    assert stays_sparse(model, X)


@pytest.mark.parametrize("weighted", [False, True])
def test_text_is_left_alone(weighted):
    random = np.random.default_rng(0)
    lengths = random.integers(20, 200, (len(LABELS), 1))
    X = sparse.csr_array(random.poisson(lengths * 0.02 / np.arange(1, 2001) ** 0.6))
    X = TfidfTransformer().fit_transform(X) if weighted else X
    auto, raw = (
        hb.MLPClassifier(4, max_iter=2, standardize=standardize, random_state=0).fit(X, LABELS)
        for standardize in ("auto", False)
    )
    np.testing.assert_array_equal(auto.coefs_[0], raw.coefs_[0])


@pytest.mark.filterwarnings("ignore:.*Maximum iterations")
@pytest.mark.parametrize("unit", [0.11, 0.26])
def test_a_column_a_few_times_smaller_than_the_rest_is_learned(unit):
    random = np.random.default_rng(0)
    X = random.random((1500, 100)) * (random.random((1500, 100)) < 0.1)
    y = X[:, :3] @ [1, -1, 1]
    X[:, :3] *= unit
    X = sparse.csr_array(X)
    model = hb.MLPRegressor(max_iter=60, random_state=0).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.9


def test_rounding_errors_and_one_small_value_are_not_magnified():
    residues = np.random.default_rng(0).dirichlet([1] * 20, 400).cumsum(axis=1)[:, -1] - 1
    X = sparse.csr_array(np.c_[LABELS, residues, (STEP == 0) * 1e-4])
    model = hb.MLPClassifier(4, max_iter=2, random_state=0).fit(X, LABELS)
    assert np.abs(model.coefs_[0]).max() < 2
