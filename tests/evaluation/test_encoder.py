"""The encoder keeps every category, learns nothing from identifiers, and scales by the policy."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import estimator_checks

import hornbeam as hb
from hornbeam import NumericEncoder
from hornbeam._evaluation.encoder import with_encoding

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


def words_and(column):
    counts = np.random.default_rng(1).poisson(0.03, (len(column), 100))
    return sparse.csr_array(np.c_[counts, column])


@pytest.mark.parametrize(("unit", "offset"), [(1e-7, 0), (1e3, 1.7e9), (1e-9, 1e-3), (1, -2000)])
@pytest.mark.parametrize("missing", [0, 0.3])
def test_a_sparse_columns_unit_and_offset_do_not_matter(unit, offset, missing):
    rng = np.random.default_rng(0)
    column = np.where(rng.random(400) < missing, np.nan, rng.normal(size=400))
    X = words_and(column * unit + offset)
    encoder = NumericEncoder().fit(X)
    found = encoder.transform(X)
    np.testing.assert_allclose(found[:, [-1]].toarray()[:, 0], np.nan_to_num(column), 0.1, 0.15)
    assert (found[:, :-1] != X[:, :-1]).nnz == 0
    assert found.indices.dtype == np.int32  # which scikit-learn's SVMs need
    np.testing.assert_allclose(encoder.transform(X.toarray()), found.toarray())
    scores = hb.compare(X, column > 0, [hb.LogisticRegression(), hb.SVC()], cv=2).reports
    assert min(report.mean["roc_auc"] for report in scores.values()) > 0.93


def test_word_counts_and_their_weights_stay_as_they_are():
    counts = words_and(np.zeros(400))
    for X in counts, TfidfTransformer().fit_transform(counts):
        assert (NumericEncoder().fit_transform(X) != X).nnz == 0


def test_a_sparse_offset_is_saved_and_ignores_rows_of_weight_0(tmp_path):
    years = 2000.0 + np.arange(60) % 20
    X = words_and(np.r_[years, np.full(40, 1e9)]).astype(np.float32)
    hb.save(NumericEncoder().fit(X, None, np.arange(100) < 60), tmp_path / "encoder")
    found = hb.load(tmp_path / "encoder").transform(X).toarray()[:60, -1]
    np.testing.assert_allclose(found, (years - years.mean()) / years.std(), rtol=1e-6)
    with pytest.raises(ValueError, match="Column 100 of X contains infinity"):
        NumericEncoder().fit(words_and([1, np.inf]))


def test_a_few_small_sparse_values_are_not_scaled_up():
    X = sparse.csc_array([[1e6, 0.001, 0], [1e6, 0, 2], [-1e6, 0, 0]])
    found = NumericEncoder().fit_transform(X).toarray()
    np.testing.assert_allclose(found, [[1, 0.001, 0], [1, 0, 2], [-1, 0, 0]])
    assert X[0, 0] == 1e6
    np.testing.assert_allclose(NumericEncoder().fit(X).transform(X.toarray()), found)
    dense = NumericEncoder().fit(X.toarray())
    np.testing.assert_array_equal(dense.transform(X), dense.transform(X.toarray()))


@pytest.mark.parametrize("name", ["dense", "sparse"])
def test_an_encoder_of_format_2_transforms_as_it_did(name):
    encoder = hb.load(FIXTURES / f"{name}.safetensors")
    rows = pd.DataFrame(encoder.rows) if name == "dense" else sparse.csr_array(encoder.rows)
    found = sparse.csr_array(encoder.transform(rows)).toarray()
    np.testing.assert_allclose(found, encoder.expected, rtol=1e-6)
    assert len(encoder.get_feature_names_out()) == found.shape[1]


@estimator_checks.parametrize_with_checks([NumericEncoder()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        "dataframe_column_names_consistency",
        "get_feature_names_out_error",
        "global_output_transform_pandas",
        "param_validation",
        "set_output_transform",
        "set_output_transform_pandas",
        "set_output_transform_polars",
        "transformer_get_feature_names_out",
        "transformer_get_feature_names_out_pandas",
    ],
)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_scikit_learns_checks_of_names_and_output(check):
    getattr(estimator_checks, f"check_{check}")("NumericEncoder", NumericEncoder())


def test_each_column_is_named_for_what_it_holds():
    X, numbers = shops(600, 60, np.random.default_rng(0))
    X = X.assign(size=[1, np.nan, 3] * 200, kind=["missing", None] * 300).set_axis(range(5, 605))
    found = NumericEncoder().set_output(transform="pandas").fit(X, numbers % 3).transform(X)
    assert list(found)[:1] + list(found)[-6:] == [
        *("size", "size_missing", "kind_missing", "kind_missing_"),
        *("shop_mean_target_0", "shop_mean_target_1", "shop_mean_target_2"),
    ]
    assert (found["size_missing"] == X["size"].isna()).all()
    assert (found["kind_missing"] == X["kind"].isna()).all()
    common = found.filter(regex=r"shop_s\d").astype(bool)
    assert common.shape[1] > 5
    assert all((common[name] == (X["shop"] == name[5:])).all() for name in common)
    is_rare = ~common.any(axis=1).to_numpy()
    assert (found.to_numpy()[:, -3:].argmax(axis=1) == numbers % 3)[is_rare].all()


def test_a_learners_encoder_ignores_the_global_output_setting():
    with config_context(transform_output="pandas"):
        model = with_encoding(hb.Ridge(1e-9)).fit(X := sparse.csr_array(np.eye(3)), [1, 2, 3])
        np.testing.assert_allclose(model.predict(X), [1, 2, 3], atol=1e-3)


@pytest.mark.parametrize("picked", [[0], [True, False]])
def test_numbers_that_are_named_categorical_are_encoded_as_strings_would_be(picked):
    rng = np.random.default_rng(0)
    codes = np.where(rng.random(900) < 0.1, np.nan, rng.integers(100, 190, 900))
    X, y = np.column_stack([codes, rng.normal(size=900)]), np.nan_to_num(codes) % 7 / 3
    frame = pd.DataFrame({"code": [None if c != c else f"c{c}" for c in codes], "x": X[:, 1]})
    found = NumericEncoder(categorical_features=picked).fit_transform(X, y)
    np.testing.assert_array_equal(found, NumericEncoder().fit_transform(frame, y))


def test_weights_are_relative_and_rows_of_weight_0_are_ignored():
    rng = np.random.default_rng(0)
    X, numbers = shops(1500, 80, rng)
    X, y = X.assign(x=rng.normal(size=1500), kind="a"), numbers + rng.normal(size=1500)
    weights = rng.integers(0, 4, 1500)
    X.loc[weights == 0, ["x", "kind"]], y[weights == 0] = [np.nan, "b"], 1e6
    found = NumericEncoder().fit_transform(X, y, weights)[kept := weights > 0]
    expected = NumericEncoder().fit_transform(X[kept], y[kept], weights[kept] * 1e-200)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    scaled = StandardScaler().fit_transform(X[kept][["x"]], sample_weight=weights[kept])
    np.testing.assert_allclose(found[:, :1], scaled, atol=1e-5)


def test_a_category_is_encoded_by_its_weighted_mean():
    X = pd.DataFrame({"shop": np.repeat([f"s{k}" for k in range(60)], 4)})
    y = np.repeat(np.arange(60.0), 4) * 100 + np.tile([0, 0, 0, 1], 60) * np.arange(240) % 7
    weights = np.tile([1, 1, 1, 9], 60)
    found = NumericEncoder().fit(X, y, weights).transform(X[::4])[:, 0]
    means = (y * weights).reshape(60, 4).sum(axis=1) / 12
    np.testing.assert_allclose(found, (means - means.mean()) / means.std(), atol=5e-5)


def test_infinity_is_refused_by_name():
    X = pd.DataFrame({"kind": ["a", "b"], "size": [1.0, 2.0]})
    with pytest.raises(ValueError, match="'size' of X contains infinity"):
        NumericEncoder().fit(X).transform(X.assign(size=np.inf))
