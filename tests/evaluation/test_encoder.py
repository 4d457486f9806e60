"""The encoder keeps every category, learns nothing from identifiers, and scales by the policy."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import hornbeam as hb
from hornbeam._evaluation.encoder import NumericEncoder, with_encoding

FIXTURES = Path(__file__).parents[1] / "fixtures" / "encoder"


def shops(rows, count, rng):
    numbers = rng.integers(count, size=rows)
    return pd.DataFrame({"shop": [f"s{k}" for k in numbers]}), numbers


def test_few_categories_give_scikit_learns_scaler_and_one_hot():
    X = pd.DataFrame({"size": [1.0, 2.0, np.nan, 7.0], "colour": ["red", "blue", "red", "green"]})
    new = pd.DataFrame({"size": [np.nan, 4.0], "colour": ["mauve", "red"]})
    scaled = StandardScaler().fit(X[["size"]]).transform(new[["size"]])
    hot = OneHotEncoder(handle_unknown="ignore").fit(X[["colour"]]).transform(new[["colour"]])
    expected = np.hstack([np.nan_to_num(scaled), np.isnan(scaled), hot.toarray()])
    np.testing.assert_allclose(NumericEncoder().fit(X).transform(new), expected, rtol=1e-6)


@pytest.mark.parametrize("count", [50, 51, 200, 1000])
def test_every_category_keeps_its_effect(count):
    rng = np.random.default_rng(0)
    X, numbers = shops(30 * count, count, rng)
    y = 1e9 + 10 * rng.normal(size=count)[numbers] + rng.normal(size=len(X))
    assert hb.evaluate(with_encoding(hb.LinearRegression()), X, y, cv=0.2).mean["r2"] > 0.98


@pytest.mark.parametrize("classes", [2, 7, 60])
def test_every_category_keeps_its_class(classes):
    X, numbers = shops(3000, 120, np.random.default_rng(0))
    model = with_encoding(hb.LogisticRegression())
    assert hb.evaluate(model, X, numbers % classes, cv=0.2).mean["accuracy"] > 0.99
    assert model[0].fit_transform(X, numbers % classes).shape[1] <= 50


def test_common_rare_and_missing_categories_share_a_column(tmp_path):
    rng = np.random.default_rng(0)
    numbers = np.where(rng.random(6000) < 0.5, rng.integers(3, size=6000), np.arange(6000) % 150)
    X = pd.DataFrame({"shop": [None if k == 9 else f"s{k}" for k in numbers]})
    y = rng.normal(size=150)[numbers]
    model = with_encoding(hb.LinearRegression()).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y, atol=1e-3)
    hb.save(model, tmp_path / "model")
    np.testing.assert_array_equal(hb.load(tmp_path / "model").predict(X), model.predict(X))


@pytest.mark.parametrize("count", [300, 2000, 10**9])
def test_identifiers_are_not_memorised(count):
    rng = np.random.default_rng(0)
    X, x = shops(2000, count, rng)[0], rng.normal(size=2000)
    X, y = X.assign(x=x), x + rng.normal(size=2000)
    with_them, without = (
        hb.evaluate(with_encoding(hb.LinearRegression()), table, y).mean for table in (X, X[["x"]])
    )
    assert with_them["r2"] > without["r2"] - 0.01
    assert abs(with_them["train_r2"] - without["train_r2"]) < 0.05
    assert NumericEncoder().fit_transform(X, y).shape == (2000, 2)


def test_many_categories_need_a_target():
    with pytest.raises(ValueError, match="'shop' of X has over 50 categories"):
        NumericEncoder().fit(shops(500, 100, np.random.default_rng(0))[0])


def test_a_column_that_is_constant_but_for_rounding_is_not_magnified():
    fractions = np.random.default_rng(0).dirichlet([1] * 5, 200)
    encoder = NumericEncoder().fit(fractions.sum(axis=1, keepdims=True))
    assert np.ptp(fractions.sum(axis=1)) > 0
    assert abs(encoder.transform([[1.001]])) < 0.01


def test_only_large_sparse_columns_are_scaled():
    X = sparse.csc_array([[1e6, 0.001, 0], [0, 0, 2], [-1e6, 0, 0]])
    found = NumericEncoder().fit_transform(X).toarray()
    np.testing.assert_allclose(found, [[1, 0.001, 0], [0, 0, 2], [-1, 0, 0]])
    assert X[0, 0] == 1e6


@pytest.mark.parametrize("name", ["dense", "sparse"])
def test_an_encoder_of_format_2_transforms_as_it_did(name):
    encoder = hb.load(FIXTURES / f"{name}.safetensors")
    rows = pd.DataFrame(encoder.rows) if name == "dense" else sparse.csr_array(encoder.rows)
    found = sparse.csr_array(encoder.transform(rows)).toarray()
    np.testing.assert_allclose(found, encoder.expected, rtol=1e-6)
