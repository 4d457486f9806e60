"""Whatever the options, a tree routes its training rows as it partitioned them, and can be kept."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import is_classifier

import hornbeam as hb
from helpers import EXTRA_TREES, FORESTS, SKLEARN_RELEASE, TREES, fingerprint
from hornbeam.export import to_sklearn

NAN_THRESHOLD = Path(__file__).parents[1] / "fixtures" / "nan_threshold"
CRITERIA = {
    True: ["gini", "entropy", "misclassification"],
    False: ["squared_error", "absolute_error", "poisson"],
}
LARGEST = np.finfo(float).max
EXTREMES = [-LARGEST, -1e39, -5e-324, 0, 5e-324, 1, np.nextafter(1, 2), 1e39, LARGEST]


def pick(rng, options):
    return options[rng.integers(len(options))]


def random_column(rng, rows):
    values = pick(
        rng,
        [
            rng.normal(size=rows),
            rng.integers(0, 4, rows) * 1.0,
            rng.integers(-1, 2, rows) * (rng.random(rows) < 0.3) * 1.0,
            1.7e15 + rng.integers(0, 9, rows),
            rng.choice(EXTREMES, rows),
            np.full(rows, 7.0),
        ],
    )
    return np.where(rng.random(rows) < pick(rng, [0, 0.1, 0.4, 0.9]), np.nan, values)


def random_fit(cls, rng):
    """A fitted model, its X, and its rows' weights."""
    rows, columns = pick(rng, [3, 5, 9, 20, 60, 400]), rng.integers(1, 5)
    X = np.column_stack([random_column(rng, rows) for _ in range(columns)])
    classifies, outputs = is_classifier(cls()), pick(rng, [1, 1, 2])
    y = rng.integers(0, pick(rng, [2, 2, 4]), (rows, outputs))
    y = y if classifies else y + pick(rng, [1, rng.random(y.shape)])
    weights = pick(rng, [None, rng.integers(0, 3, rows) * 1.0, rng.lognormal(0, 3, rows)])
    if weights is not None:
        weights[0] = 1
    choices = {
        "criterion": CRITERIA[classifies],
        "splitter": ["best", "best", "random"],
        "max_depth": [None, None, 2],
        "max_leaf_nodes": [None, None, 5],
        "max_features": [None, 1],
        "min_samples_leaf": [1, 1, 2],
        "min_weight_fraction_leaf": [0, 0, 0.1],
        "min_impurity_decrease": [0, 0, 0.01],
        "ccp_alpha": [0, 0, 0.02, "cv" if cls in TREES else 0],
        "bootstrap": [False, True],
        "max_features_per_tree": [None, 0.6],
        "n_estimators": [2],
        "n_jobs": [1, 2],
        "random_state": [int(rng.integers(100))],
    }
    options = {name: pick(rng, choices[name]) for name in choices if name in cls().get_params()}
    form = pick(rng, ["dense", "dense", "sparse", "categories", "ordered"])
    if outputs == 1 and (not classifies or y.max() < 2) and rng.random() < 0.5:
        options["monotonic_cst"] = rng.integers(-1, 2, columns)
        options["monotonic_cst"][0] *= form != "categories"
    if form == "sparse":
        X = sparse.csr_array(X)
    elif form != "dense":
        X = pd.DataFrame(X).add_prefix("x")
        codes = rng.integers(-1, 7, rows)
        X["x0"] = pd.Categorical.from_codes(codes, list("gfedcba"), ordered=form == "ordered")
    model = cls(**options).fit(X, y[:, 0] if outputs == 1 else y, weights)
    return model, X, np.ones(rows) if weights is None else weights


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("cls", [*TREES, *FORESTS, *EXTRA_TREES])
def test_training_rows_reach_each_node_in_its_stored_counts(cls, tmp_path):
    for seed in range(150):
        model, X, weights = random_fit(cls, np.random.default_rng(seed))
        for index, tree in enumerate([model] if cls in TREES else model.estimators_):
            if getattr(model, "bootstrap", False):
                weights = np.bincount(model.estimators_samples_[index], minlength=len(weights))
            paths = model._find_paths(X)[index].T
            nodes, context = tree.tree_, f"seed {seed}: {model}"
            np.testing.assert_array_equal(paths @ (weights > 0), nodes.n_node_samples, context)
            np.testing.assert_allclose(
                paths @ weights, nodes.weighted_n_node_samples, err_msg=context
            )
        assert fingerprint(pickle.loads(pickle.dumps(model))) == fingerprint(model)
        if seed % 5 == 0:
            hb.save(model, tmp_path / "model")
            np.testing.assert_array_equal(hb.load(tmp_path / "model").predict(X), model.predict(X))


@pytest.mark.parametrize("criterion", CRITERIA[False])
@pytest.mark.parametrize("direction", [-1, 1])
def test_constraints_hold_beside_missing_values(criterion, direction):
    grid = np.array([[[a, b] for a in np.arange(-0.5, 6, 0.5)] for b in (np.nan, 0, 2, 4)])
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = np.where(rng.random((25, 2)) < 0.3, np.nan, rng.integers(0, 6, (25, 2)))
        tree = hb.DecisionTreeRegressor(criterion=criterion, monotonic_cst=[direction, 0])
        predicted = tree.fit(X, rng.random(25)).predict(grid.reshape(-1, 2)).reshape(4, -1)
        assert (direction * np.diff(predicted) >= 0).all()


@pytest.mark.parametrize("direction", [-1, 1])
@pytest.mark.parametrize("present", [[7, 7], [7, 8]])
def test_missing_values_alone_may_be_higher_or_lower_under_a_constraint(direction, present):
    X, y = np.c_[[*present, np.nan]], [1, 1, 5]
    tree = hb.DecisionTreeRegressor(monotonic_cst=[direction]).fit(X, y)
    assert tree.predict(X).tolist() == y
    nodes = tree.tree_
    assert direction * (nodes.value[nodes.children_right[0]] - nodes.value[1]).item() > 0
    if SKLEARN_RELEASE >= (1, 10):  # older ones refuse NaN under a constraint
        assert to_sklearn(tree).predict(X).tolist() == y


def test_nan_thresholds_that_format_2_stored_send_only_missing_values_left():
    """The expected values are those that release 0.1.0 gave before it saved the forest."""
    expected = np.load(NAN_THRESHOLD / "expected.npz")
    pickled = pickle.loads((NAN_THRESHOLD / "forest.pickle").read_bytes())
    loaded = hb.load(NAN_THRESHOLD / "forest.safetensors")
    for forest in (pickled, loaded, pickle.loads(pickle.dumps(loaded))):
        np.testing.assert_array_equal(forest.predict(expected["X"]), expected["predictions"])
        np.testing.assert_array_equal(forest.apply(expected["X"]), expected["leaves"])
        np.testing.assert_allclose(
            forest.shap_values(expected["X"]), expected["shap_values"], atol=1e-14
        )
    tree = next(tree for tree in loaded if np.isneginf(tree.tree_.threshold).any())
    assert " is missing" in tree.export_rules()
    assert "<= \n" not in tree.export_text()
