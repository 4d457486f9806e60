"""Small trees swept over bins, against the same trees walked one row at a time."""

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb
from helpers import output, small, table

MODELS = {
    "stumps": lambda: small(hb.AdaBoostClassifier, n_estimators=40),
    "real": lambda: small(hb.AdaBoostClassifier, algorithm="real"),
    "median": lambda: small(hb.AdaBoostRegressor),
    "soft": lambda: small(hb.RandomForestClassifier, n_estimators=30, max_depth=5),
    "hard": lambda: small(hb.RandomForestClassifier, n_estimators=30, max_depth=4, voting="hard"),
    "many thresholds": lambda: small(hb.ExtraTreesRegressor, n_estimators=150, max_depth=5),
    "many leaves": lambda: small(hb.RandomForestRegressor, n_estimators=30, max_leaf_nodes=100),
    "isolation": lambda: small(hb.IsolationForest, n_estimators=50, max_samples=32),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("classes", [3, 6])
def test_sweeping_and_walking_agree(instruction_set, name, classes):
    X, y = table(620, 4, classes, missing=0.1)
    frame = pd.DataFrame(
        {"single": X[:, 0].astype("f4"), "double": X[:, 1], "time": 1.7e9 + X[:, 3]}
    )
    frame["few"] = pd.Categorical(np.round(X[:, 0] + X[:, 2]))
    frame["many"] = pd.Categorical(np.round(80 * X[:, 0]))
    model = MODELS[name]().fit(frame[:500], y[:500])
    for method in (output, *([type(model).apply] if hasattr(model, "apply") else [])):
        walked = np.concatenate([method(model, frame[i : i + 31]) for i in range(0, 620, 31)])
        swept = method(model, pd.concat([frame] * 6))
        np.testing.assert_array_equal(swept, np.concatenate([walked] * 6))


def test_doubles_between_two_floats_keep_their_side(instruction_set):
    edges = np.array([-3e38, -1, -1e-45, 0, 1e-45, 1, 1.9999999, 3e38], np.float32)
    X = np.sort(np.append(edges, np.nextafter(edges, np.float32("inf"))))[:, np.newaxis]
    model = hb.DecisionTreeRegressor().fit(X, np.arange(len(X)))
    exact = X.astype(float)
    rows = np.vstack(
        [exact, np.nextafter(exact, np.inf), np.nextafter(exact, -np.inf), [[-1e300], [1e300]]]
    )
    walked = [model.predict(row[np.newaxis])[0] for row in rows]
    np.testing.assert_array_equal(model.predict(np.tile(rows, (20, 1))), walked * 20)
