"""The routes down a forest agree: sweeps over bins, walkers, and steps on the table itself."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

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


def mixed_frame(rows, classes):
    X, y = table(rows, 4, classes, missing=0.1)
    frame = pd.DataFrame({"single": X[:, 0].astype("f4"), "time": 1.7e9 + X[:, 1], "last": X[:, 3]})
    frame["few"] = pd.Categorical(np.round(X[:, 0] + X[:, 2]))
    frame["many"] = pd.Categorical(np.round(80 * X[:, 0]))
    return frame, y


@pytest.mark.parametrize("cls", [hb.RandomForestClassifier, hb.ExtraTreesRegressor])
def test_large_trees_are_swept_and_then_walked(instruction_set, cls):
    frame, y = mixed_frame(2480, 3)
    model = small(cls, n_estimators=12).fit(frame[:2000], y[:2000])
    assert model._forest.largest_tree > 512
    for method in (output, cls.apply):
        walked = np.concatenate([method(model, frame[i : i + 248]) for i in range(0, 2480, 248)])
        swept = method(model, pd.concat([frame] * 4))
        np.testing.assert_array_equal(swept, np.concatenate([walked] * 4))


@pytest.mark.parametrize("classes", [2, 3, 20])
@pytest.mark.parametrize(
    "settings", [{"n_estimators": 4}, {"min_samples_leaf": 2}, {"voting": "hard"}]
)
def test_rows_that_skip_trees_keep_their_class(classes, settings):
    frame, y = mixed_frame(3000, classes)
    model = small(hb.RandomForestClassifier, **{"n_estimators": 14} | settings)
    model.fit(frame[:2000], y[:2000])
    for rows in (frame[-200:], frame, pd.concat([frame] * 3)):
        np.testing.assert_array_equal(model.predict(rows), model.predict_proba(rows).argmax(axis=1))


@pytest.mark.parametrize("columns", [4, 3000])
@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, np.float32, csr_array])
def test_few_steps_are_taken_on_the_table_itself(columns, convert):
    X, y = table(120, columns, missing=0.1)
    X[:, 1] += 1.7e9
    model = small(hb.ExtraTreesRegressor, n_estimators=18, max_depth=3, max_features=4).fit(X, y)
    X = convert(X)
    cells = X.toarray() if convert is csr_array else X
    expected = np.empty((120, 18), int)
    for index, member in enumerate(model.estimators_):
        tree = member.tree_
        for row, values in enumerate(cells.tolist()):
            node = 0
            while tree.feature[node] >= 0:
                value = values[tree.feature[node]]
                is_missing = value != value
                left = (
                    tree.missing_go_to_left[node] if is_missing else value <= tree.threshold[node]
                )
                node = (tree.children_left if left else tree.children_right)[node]
            expected[row, index] = node
    np.testing.assert_array_equal(model.apply(X), expected)
    np.testing.assert_array_equal([model.apply(X[i : i + 1])[0] for i in range(120)], expected)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_infinity_is_refused_in_columns_that_no_tree_tests(dtype):
    X = np.zeros((2, 203), dtype)
    X[1, 0] = 1
    model = hb.DecisionTreeClassifier().fit(X, [0, 1])
    for column in range(203):
        row = X[:1].copy()
        row[0, column] = -np.inf
        with pytest.raises(ValueError, match=rf"infinity \(row 0, column {column}\)"):
            model.predict(row)
