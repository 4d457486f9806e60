"""ONNX Runtime and scikit-learn predict what the model does, or the export is refused."""

import numpy as np
import pandas as pd
import pytest
from onnx.reference import ReferenceEvaluator
from sklearn import ensemble, tree
from sklearn.exceptions import NotFittedError

import hornbeam as hb
from helpers import (
    EXTRA_TREES,
    LINEAR,
    NETWORKS,
    TREE_FAMILY,
    TREE_MODELS,
    mixed_table,
    output,
    small,
    table,
)
from hornbeam.export import to_onnx, to_sklearn
from onnx_helpers import assert_onnx_agrees, column_of

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

BINARY_TREES = [cls for cls in TREE_FAMILY if cls is not hb.C45Classifier]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("cls", BINARY_TREES)
def test_onnx_trees_on_numbers(cls, classes, dtype):
    X, y = table(600, classes=classes, missing=0 if dtype is np.uint8 else 0.1)
    X = (X * 20 + (1.7e15 if dtype is np.float64 else 128)).astype(dtype)
    assert_onnx_agrees(small(cls).fit(X[:300], y[:300]), X)


@pytest.mark.parametrize("cls", BINARY_TREES)
def test_onnx_trees_on_times_and_on_known_missing_or_unseen_categories(cls):
    X, y = mixed_table(900)
    X = X[["colour", "town", "size", "day", "wait"]]
    model = small(cls).fit(X[:600], y[:600])
    X.loc[::9, "colour"] = "mauve"
    assert_onnx_agrees(model, X)


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (hb.HistGradientBoostingClassifier(max_iter=5), 2),
        (hb.HistGradientBoostingClassifier(max_iter=5), 3),
        (hb.HistGradientBoostingRegressor(max_iter=5, loss="poisson"), 3),
    ],
)
def test_onnx_gradient_boosting(model, classes):
    X, y = mixed_table(600)
    X = X[["colour", "town", "size"]]
    model.fit(X, np.where(np.arange(600) % 5, y > 0, classes - 1))
    X.loc[::9, "size"] = np.inf
    assert_onnx_agrees(model, X)
    explanation = hb.export.to_shap(model, X[:20])
    assert explanation.values.shape[:2] == (20, 3)


def test_onnx_reference_evaluator_reads_sets_of_categories_and_lone_leaves():
    X, y = mixed_table(200)
    X = X[["colour", "size"]]
    model = hb.RandomForestClassifier(8, min_samples_split=127, random_state=0).fit(X, y)
    assert {tree.get_depth() for tree in model} >= {0, 1}
    deep = hb.RandomForestClassifier(2, random_state=0).fit(X, y)
    model.estimators_ = [*deep, *model]
    feed = {name: column_of(X[name]) for name in X}
    found = ReferenceEvaluator(to_onnx(model)).run(["probabilities"], feed)[0]
    np.testing.assert_allclose(found, model.predict_proba(X), atol=1e-12)
    assert_onnx_agrees(model, X)


@pytest.mark.filterwarnings("ignore:In column . of X")
def test_onnx_trees_on_numbered_categories():
    rng = np.random.default_rng(0)
    X = rng.choice([-3, 0, 0.5, 7, 31, 32, 33, 64, 2.0**40, np.nan], (600, 3))
    y = np.isin(X[:, 0], [0, 33, 2.0**40]) ^ np.isin(X[:, 1], [-3, 7])
    model = small(hb.RandomForestClassifier, categorical_features=[0, 1]).fit(X, y)
    assert_onnx_agrees(model, np.vstack([X, X + 1, -X]))


@pytest.mark.parametrize(
    "model",
    [
        small(hb.RandomForestClassifier, voting="hard", min_samples_leaf=5),
        small(hb.RandomForestClassifier, min_samples_split=10**6),
        small(hb.AdaBoostClassifier, algorithm="real"),
        small(
            hb.AdaBoostClassifier, algorithm="m1", estimator=hb.DecisionTreeClassifier(max_depth=3)
        ),
        small(hb.BaggingClassifier, max_features=0.5),
        small(hb.SGDClassifier, loss="log_loss"),
        small(hb.SGDClassifier, loss="modified_huber"),
        small(hb.MLPClassifier, activation="tanh", hidden_layer_sizes=(8, 5)),
        small(hb.MLPClassifier, activation="logistic", loss="squared_error"),
    ],
)
def test_onnx_options_and_string_labels(model):
    X, y = table()
    assert_onnx_agrees(model.fit(X, np.array(["a", "b", "c"])[y]), X, 1e-5)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("cls", [*LINEAR, *NETWORKS])
def test_onnx_linear_models_and_networks(cls, classes):
    X, y = table(classes=classes)
    X = (X + 100).astype(np.float32)
    assert_onnx_agrees(small(cls).fit(X, y), X, 1e-5 if cls in NETWORKS else 1e-9)


@pytest.mark.parametrize("cls", [hb.RandomForestRegressor, hb.LinearRegression, *NETWORKS])
def test_onnx_several_outputs(cls):
    X, _ = table()
    assert_onnx_agrees(small(cls).fit(X, (X[:, :3] > 0).astype(int)), X, 1e-5)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (hb.C45Classifier(), "several branches"),
        (hb.NaiveBayesClassifier(), "not NaiveBayesClassifier"),
        (small(hb.BaggingClassifier, estimator=hb.Perceptron()), "Perceptron"),
    ],
)
def test_what_has_no_counterpart_is_refused_by_name(model, message):
    with pytest.raises(NotFittedError):
        to_onnx(model)
    model.fit(*table())
    with pytest.raises((TypeError, ValueError), match=message):
        to_onnx(model)
    with pytest.raises(TypeError, match=type(model).__name__):
        to_sklearn(model)


@pytest.mark.parametrize(
    ("convert", "column"),
    [(to_onnx, "serial"), (to_sklearn, "colour"), (to_sklearn, "wait")],
)
def test_a_column_that_cannot_be_tested_is_named(convert, column):
    X, y = mixed_table()
    with pytest.raises(ValueError, match=column):
        convert(small(hb.RandomForestClassifier).fit(X[["size", column]], y))


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("cls", [*TREE_MODELS, *EXTRA_TREES])
def test_scikit_learn_predicts_the_same_on_float32(cls, outputs):
    X, y = table(600, missing=0.1)
    X = pd.DataFrame(X, dtype=np.float32).add_prefix("x")
    y = y if outputs == 1 else np.c_[y, y > 0]
    model = small(cls, min_samples_leaf=2).fit(X[:300], y[:300])
    converted = to_sklearn(model)
    assert type(converted) is (getattr(ensemble, cls.__name__, None) or getattr(tree, cls.__name__))
    for theirs, ours in zip(output(converted, X), output(model, X), strict=True):
        np.testing.assert_allclose(theirs, ours, atol=1e-14)
    np.testing.assert_array_equal(converted.apply(X), model.apply(X))
    np.testing.assert_allclose(converted.feature_importances_, model.feature_importances_)


@pytest.mark.parametrize("cls", [*TREE_MODELS, *EXTRA_TREES])
def test_scikit_learn_is_refused_a_column_that_float32_merges(cls):
    steps = np.arange(20)
    X, y = pd.DataFrame({"time": steps + 1.7e9}), steps >= 10
    with pytest.raises(ValueError, match="merges values of column 'time'"):
        to_sklearn(small(cls).fit(X, y))
    X = pd.DataFrame({"time": np.float32(128 * steps + 1.7e9), "other": 0.1})  # adjacent floats
    model = small(cls).fit(X.assign(other=pd.array([1] * 19 + [None], "Int64")), y)
    np.testing.assert_allclose(to_sklearn(model).predict(X), model.predict(X))
    model = small(cls).fit(X.astype(np.float32), y)
    np.testing.assert_allclose(to_sklearn(model).predict(X), model.predict(X))


def test_scikit_learn_takes_one_fine_threshold_beside_an_ordinary_one():
    x = np.r_[np.tile([0.5, 1.5], 50), 1 + 1e-9, 1 + 3e-9]
    X, y = np.c_[x, np.arange(102) >= 100], np.r_[np.tile([0, 1], 50), 100, 101]
    model = hb.DecisionTreeRegressor().fit(X, y)
    nodes = model.tree_
    assert np.sort(nodes.threshold[nodes.feature == 0]) == pytest.approx([1, 1 + 2e-9], abs=1e-10)
    np.testing.assert_array_equal(to_sklearn(model).predict(X[:100]), y[:100])


def test_scikit_learn_has_no_hard_vote():
    with pytest.raises(ValueError, match="hard"):
        to_sklearn(small(hb.RandomForestClassifier, voting="hard").fit(*table()))


def ordered_table(categories):
    rng = np.random.default_rng(0)
    codes = rng.choice([-1, 0, 1, 3, 4], 300)
    X = pd.DataFrame({"size": pd.Categorical.from_codes(codes, categories, ordered=True)})
    return X.assign(noise=rng.random(300)), (codes % 4 > 0) * 1 + (rng.random(300) < 0.2)


@pytest.mark.parametrize("categories", [["XS", "S", "M", "L", "XL"], [30.0, 10.0, 50.0, 20.0, 5.0]])
@pytest.mark.parametrize("cls", [hb.RandomForestClassifier, hb.ExtraTreesRegressor])
def test_ordered_categories_go_to_onnx_by_position_and_not_to_scikit_learn(cls, categories):
    X, y = ordered_table(categories)
    model = small(cls).fit(X, y)
    X = X.astype({"size": type(categories[0]) if categories[0] != "XS" else object})
    X.loc[::7, "size"], X.loc[1::7, "size"] = categories[2], categories[2] * 3  # unused, unseen
    assert_onnx_agrees(model, X)
    with pytest.raises(ValueError, match="'size', which holds ordered categories"):
        to_sklearn(model)
