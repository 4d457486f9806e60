"""Pipelines and wrappers in ONNX, through our exporter and through skl2onnx."""

import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, PolynomialFeatures, StandardScaler

import hornbeam as hb
from helpers import LINEAR, NETWORKS, TREE_FAMILY, mixed_table, small, table
from hornbeam._cli import main
from hornbeam.export import to_onnx
from onnx_helpers import assert_onnx_agrees, run_graph, start_session

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

METHODS = sorted(CalibratedClassifierCV._parameter_constraints["method"][0].options)
# With probabilities, with scores, and with both.
CLASSIFIERS = [
    hb.RandomForestClassifier,
    hb.LinearSVC,
    hb.AdaBoostClassifier,
    hb.LogisticRegression,
]


@pytest.fixture
def skl2onnx():
    return import_module("skl2onnx")  # after hornbeam, which lets it load


def doubles(**options):
    X, y = table(**options)
    return X.astype(np.float64), y


@pytest.mark.parametrize("cls", [hb.RandomForestClassifier, hb.LinearRegression, hb.MLPClassifier])
def test_a_pipeline_of_scikit_learns_transformers(cls, skl2onnx):
    X, y = doubles(missing=0.1)
    model = make_pipeline(
        SimpleImputer(), StandardScaler(), "passthrough", PCA(3), PolynomialFeatures(), small(cls)
    )
    assert_onnx_agrees(model.fit(X, y), X, 1e-5)


@pytest.mark.parametrize("encoder", [OneHotEncoder(), OrdinalEncoder()])
def test_a_column_transformer_takes_its_types_from_a_sample(encoder, skl2onnx):
    X, y = mixed_table()
    X = X[["colour", "size"]].dropna().astype({"colour": object})
    X = X.assign(**{"a count": np.arange(len(X)) % 7, "floor": np.arange(len(X)) % 3})
    columns = make_column_transformer(
        (encoder, ["colour"]),
        (StandardScaler(), ["size", "a count"]),
        (OneHotEncoder(), ["floor"]),
        sparse_threshold=0,
    )
    model = make_pipeline(columns, hb.LogisticRegression()).fit(X, y[X.index])
    assert_onnx_agrees(model, X, 1e-6, sample=X[:2])
    with pytest.raises(ValueError, match="Pass a few rows"):
        to_onnx(model)


def test_an_encoder_that_was_fitted_on_a_sparse_table():
    X = np.random.default_rng(0).normal(size=(100, 3))
    y, X = X.sum(axis=1), X * [1e-7, 1e3, 1] + [0, 1.7e9, 0]
    X[::10, 1] = np.nan
    model = make_pipeline(hb.NumericEncoder(), hb.Ridge()).fit(csr_array(X), y)
    assert_onnx_agrees(model, X, 1e-9)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("cls", CLASSIFIERS)
def test_calibrated_classifiers(cls, method, classes):
    X, y = doubles(classes=classes)
    model = CalibratedClassifierCV(small(cls), method=method, cv=2)
    assert_onnx_agrees(model.fit(X[:150], np.array([*"abc"])[y[:150]]), X, 1e-7)


@pytest.mark.parametrize("pos_label", [None, "a", "b"])
@pytest.mark.parametrize("cls", CLASSIFIERS)
def test_threshold_classifiers(cls, pos_label):
    X, y = doubles(classes=2)
    y = np.array([*"ab"])[y]
    for threshold in ("auto", 0.31):
        model = FixedThresholdClassifier(small(cls), threshold=threshold, pos_label=pos_label)
        assert_onnx_agrees(model.fit(X, y), X)
        if hasattr(cls, "decision_function"):
            assert_onnx_agrees(model.set_params(response_method="decision_function"), X)


def test_wrappers_within_wrappers():
    X, y = mixed_table()
    X, y = X[["colour", "size"]], y > 0
    search = GridSearchCV(small(hb.RandomForestClassifier), {"max_depth": [2, 4]}, cv=2).fit(X, y)
    calibrated = CalibratedClassifierCV(FrozenEstimator(search), cv=2)
    assert_onnx_agrees(TunedThresholdClassifierCV(calibrated, cv=2).fit(X, y), X, 1e-7)


@pytest.mark.parametrize("learner", ["LogisticRegression", "RandomForestClassifier"])
def test_what_the_command_line_writes(learner, tmp_path):
    X, y = mixed_table(400)
    X = X[["colour", "size", "day"]].assign(street=[f"s{i % 90}" for i in range(400)], note=np.nan)
    X.assign(y=np.array([*"abc"])[y * 1])[:300].to_csv(tmp_path / "rows.csv", index=False)
    path = str(tmp_path / "model.hb")
    main(["fit", str(tmp_path / "rows.csv"), "--target", "y", "--model", learner, "-o", path])
    model = hb.load(path)
    X.loc[::9, "street"] = "unseen"
    assert_onnx_agrees(model, X[model.feature_names_in_], 1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "cls", [*(c for c in TREE_FAMILY if c is not hb.C45Classifier), *LINEAR, *NETWORKS]
)
def test_skl2onnx_takes_a_pipeline_with_our_estimator(cls, dtype, skl2onnx):
    X, y = table(classes=2)
    X = X.astype(dtype)
    model = make_pipeline(StandardScaler(), small(cls)).fit(X, y)
    options = {"zipmap": False} if hasattr(model, "classes_") else None
    *label, values = run_graph(skl2onnx.to_onnx(model, X[:1], options=options), X).values()
    method = next(m for m in ("predict_proba", "decision_function", "predict") if hasattr(model, m))
    assert values.dtype == dtype
    expected = getattr(model, method)(X).reshape(len(X), -1)
    np.testing.assert_allclose(values[:, -1], expected[:, -1], atol=1e-5)
    for found in label:
        np.testing.assert_array_equal(found, model.predict(X))


def test_skl2onnx_keeps_its_conventions_and_gives_our_reasons(skl2onnx):
    X, y = table(missing=0.1)
    X = X.astype(np.float32)
    model = small(hb.RandomForestClassifier, min_samples_leaf=4).fit(X, np.array([*"abc"])[y])
    graph = skl2onnx.to_onnx(model, X[:1], target_opset=15)
    assert [output.name for output in graph.graph.output] == ["output_label", "output_probability"]
    plain = skl2onnx.to_onnx(model, X[:1], options={"zipmap": False})
    labels, probabilities = start_session(plain).run(None, {"X": X})
    np.testing.assert_array_equal(labels, model.predict(X))
    np.testing.assert_allclose(probabilities, model.predict_proba(X), atol=1e-6)
    with pytest.raises(ValueError, match=r"categorical.*hornbeam.export.to_onnx"):
        skl2onnx.to_onnx(model.set_params(categorical_features=[0]).fit(X.round(), y), X[:1])
    with pytest.raises(TypeError, match="not NaiveBayesClassifier"):
        skl2onnx.to_onnx(hb.NaiveBayesClassifier().fit(*table()), X[:1])


def test_skl2onnx_may_be_imported_first():
    script = (
        "import sklearn.linear_model as package\n"
        "for name in ('PassiveAggressiveClassifier', 'PassiveAggressiveRegressor'):\n"
        "    vars(package).setdefault(name, type(name, (), {}))\n"
        "import skl2onnx, hornbeam\n"
        "skl2onnx.get_model_alias(hornbeam.MLPRegressor)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_importing_skl2onnx_leaves_scikit_learn_as_it_was():
    script = (
        "import hornbeam, sklearn.linear_model as package\n"
        "before = dict(vars(package))\n"
        "import skl2onnx\n"
        "assert vars(package) == before"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
