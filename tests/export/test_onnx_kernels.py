"""Support vector machines and nearest neighbours in ONNX."""

from importlib import import_module

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.calibration import CalibratedClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import hornbeam as hb
from hornbeam.export import to_onnx
from onnx_helpers import assert_onnx_agrees, run_graph

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated in scikit-learn:FutureWarning")

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(150, 4))
TARGET = X[:, 0] + np.sin(2 * X[:, 1]) + RANDOM.normal(size=150) / 2


def labels(count):
    return np.array(list("abcde"))[TARGET.argsort().argsort() * count // len(X)]


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
def test_kernels(kernel, form):
    options = {"kernel": kernel, "coef0": 0.3}
    rows = form(X[:100] * (abs(X[:100]) > 1.3) if form is csr_matrix else X[:100])
    assert_onnx_agrees(hb.SVR(**options).fit(rows, TARGET[:100]), X, 1e-9)
    for count in (2, 4):
        assert_onnx_agrees(hb.SVC(**options).fit(rows, labels(count)[:100]), X)


@pytest.mark.parametrize("count", [2, 3, 5])
@pytest.mark.parametrize(
    "options", [{"probability": True}, {"break_ties": True}, {"decision_function_shape": "ovo"}]
)
def test_a_classifiers_options(count, options):
    assert_onnx_agrees(hb.SVC(**options).fit(X[:100], labels(count)[:100]), X, 1e-9)


def test_offsets_and_classes_without_support_vectors():
    assert_onnx_agrees(hb.SVR().fit(X + 1e9, TARGET), X + 1e9, 1e-9)
    assert_onnx_agrees(hb.SVR(epsilon=99).fit(X, TARGET), X)
    assert_onnx_agrees(hb.SVC().fit(X, labels(3), labels(3) != "b"), X)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("p", [1, 2, 3])
@pytest.mark.parametrize("rows", [X + 1e6, X.round()], ids=["offset", "ties"])
def test_neighbours(weights, p, rows):
    options = {"n_neighbors": 4, "weights": weights, "p": p}
    for y in (TARGET, np.c_[TARGET, X[:, 2]]):
        assert_onnx_agrees(hb.KNeighborsRegressor(**options).fit(rows[:100], y[:100]), rows, 1e-9)
    model = hb.KNeighborsClassifier(**options).fit(rows[:100], labels(3)[:100])
    found, expected = run_graph(to_onnx(model), rows), model.predict_proba(rows)
    np.testing.assert_allclose(found["probabilities"], expected, atol=1e-9)
    # Rounding decides between votes whose weights add up to the same.
    is_clear = (weights == "uniform") | (np.diff(np.sort(expected))[:, -1] > 1e-9)
    np.testing.assert_array_equal(found["label"][is_clear], model.predict(rows)[is_clear])


@pytest.mark.parametrize(
    "last", [hb.SVC(probability=True), hb.KNeighborsClassifier(weights="distance")]
)
def test_in_a_pipeline_through_either_exporter(last):
    model = make_pipeline(StandardScaler(), last).fit(X[:100], labels(3)[:100])
    assert_onnx_agrees(model, X, 1e-9)
    graph = import_module("skl2onnx").to_onnx(model, X[:1], options={"zipmap": False})
    label, probabilities = run_graph(graph, X).values()
    np.testing.assert_array_equal(label, model.predict(X))
    np.testing.assert_allclose(probabilities, model.predict_proba(X), atol=1e-9)


def test_a_calibrated_machine():
    assert_onnx_agrees(CalibratedClassifierCV(hb.SVC(), cv=2).fit(X, labels(3)), X, 1e-9)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (hb.SVR(kernel=lambda a, b: a @ b.T), "callable kernel"),
        (hb.KNeighborsRegressor(metric="cosine"), "Minkowski"),
        (hb.KNeighborsRegressor(metric="canberra"), "Minkowski"),
        (hb.KNeighborsRegressor(weights=np.exp), "weights"),
    ],
)
def test_refusals_name_the_cause(model, message):
    with pytest.raises(ValueError, match=message):
        to_onnx(model.fit(X, TARGET))
