"""A graph cannot refuse a row as its model does, so it answers with NaN."""

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.pipeline import make_pipeline

import hornbeam as hb
from helpers import table
from hornbeam.export import to_onnx
from onnx_helpers import assert_onnx_agrees, run_graph

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore:invalid value:RuntimeWarning"
)

MODELS = [
    *(hb.KNeighborsRegressor(), hb.KNeighborsClassifier(weights="distance", p=1)),
    *(hb.Lasso(), hb.LogisticRegression(), hb.SGDClassifier(loss="modified_huber")),
    *(hb.SVC(), hb.SVR()),
    *(hb.MLPClassifier(max_iter=2), hb.MLPRegressor(max_iter=2, n_bins=4)),
    CalibratedClassifierCV(hb.LogisticRegression(), cv=2),
    CalibratedClassifierCV(hb.KNeighborsClassifier(), cv=2, method="isotonic"),
]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_only_the_rows_that_are_not_finite_get_nan(model, classes):
    X, y = table(90, classes=classes)
    graph = to_onnx(model.fit(X, y))
    expected = [*run_graph(graph, X).values()][-1]
    X[0, 0], X[1, -1], X[2, 1] = np.nan, np.inf, -np.inf
    found = [*run_graph(graph, X).values()][-1]
    assert np.isnan(found[:3]).all()
    np.testing.assert_array_equal(found[3:], expected[3:])


def test_an_encoder_still_fills_missing_values():
    X, y = table(90, missing=0.2)
    model = make_pipeline(hb.NumericEncoder(), hb.LogisticRegression()).fit(X, y)
    assert_onnx_agrees(model, X, tolerance=1e-5)
