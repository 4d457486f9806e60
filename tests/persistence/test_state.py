"""Pickles hold named arrays and JSON, and all of it is checked on the way back in."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from helpers import FORESTS, TREE_MODELS, fingerprint, output, small, table
from hornbeam import SVC, NaiveBayesClassifier, RandomForestClassifier
from hornbeam._persistence.migrations import PICKLED_NAMES, provide_pickled_names

FIXTURES = Path(__file__).parents[1] / "fixtures"


def restored(cls, state):
    model = cls.__new__(cls)
    model.__setstate__(state)
    return model


def members(model):
    return getattr(model, "estimators_", [model])


@pytest.mark.parametrize("cls", TREE_MODELS)
def test_a_round_trip_keeps_every_bit(cls):
    X, y = table(missing=0.1)
    X[:, 0] += 1.7e9
    X = pd.DataFrame(X).add_prefix("x")
    extra = {"oob_score": True, "n_estimators": 40} if cls in FORESTS else {}
    model = small(cls, min_samples_leaf=3, **extra).fit(X, y, np.linspace(1, 2, len(y)))
    model.note = "the user's own"
    copy = pickle.loads(pickle.dumps(model))
    assert fingerprint(copy) == fingerprint(model)
    assert vars(copy).keys() == vars(model).keys()
    assert getattr(copy, "oob_score_", 0) == getattr(model, "oob_score_", 0)
    np.testing.assert_array_equal(output(copy, X), output(model, X))
    np.testing.assert_array_equal(copy.feature_importances_, model.feature_importances_)


@pytest.mark.parametrize("cls", TREE_MODELS)
def test_what_is_rebuilt_on_demand_is_never_saved(cls):
    model = small(cls).fit(*table())
    before = pickle.dumps(model)
    assert all(tree.tree_.value.size for tree in members(model))
    assert len(pickle.dumps(model)) == len(before)
    assert b"hornbeam._" not in before


@pytest.mark.parametrize("cls", TREE_MODELS)
def test_format_1_still_opens(cls):
    model, X, expected = pickle.loads((FIXTURES / f"format1_{cls.__name__}.pickle").read_bytes())
    assert type(model) is cls
    np.testing.assert_array_equal(output(model, X), expected)


def test_the_nodes_of_a_tree_can_be_pickled():
    nodes = small(RandomForestClassifier).fit(*table())[0].tree_
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(nodes)).value, nodes.value)


@pytest.mark.parametrize("released", PICKLED_NAMES)
def test_pickle_finds_the_private_names_of_released_pickles(released):
    module, name = released.split(":")
    assert callable(pickle.loads(f"c{module}\n{name}\n.".encode()))


def test_released_pickles_of_private_classes_still_work():
    objects = pickle.loads((FIXTURES / "private_names" / "objects.pickle").read_bytes())
    X = objects["X"]
    bagging, probabilities = objects["bagging"]  # some of its members saw only one class
    np.testing.assert_array_equal(bagging.predict_proba(X), probabilities)
    encoder, encoded = objects["encoder"]
    np.testing.assert_array_equal(encoder.transform(X), encoded)
    nodes, thresholds = objects["nodes"]
    np.testing.assert_array_equal(nodes.threshold, thresholds)
    assert "30 test rows in 2 fold" in str(objects["report"])
    assert "within noise" in str(objects["comparison"])
    assert "0.8276" in str(objects["stream_report"])
    assert objects["stream_report"].over_time["accuracy"][-1] == 24 / 29
    assert objects["agreement"].error_reduction == 1
    np.testing.assert_allclose(objects["mixture"].weights.sum(axis=1), 1, rtol=1e-6)


def test_pickle_finds_a_name_whose_module_is_gone(monkeypatch):
    monkeypatch.setitem(PICKLED_NAMES, "hornbeam._gone.forests:Old", "hornbeam:SVC")
    provide_pickled_names()
    try:
        assert pickle.loads(b"chornbeam._gone.forests\nOld\n.") is SVC
    finally:
        del sys.modules["hornbeam._gone"], sys.modules["hornbeam._gone.forests"]


@pytest.mark.parametrize(
    ("old", "new"),
    [('"classes_": {', '"clashes_": {'), ('"categories", 0', '"catalogues", 0'), ('"a"', "[]")],
)
def test_a_damaged_description_is_refused_at_once(old, new):
    X = pd.DataFrame({"letter": list("abab")})
    state = small(RandomForestClassifier).fit(X, [0, 1, 0, 1]).__getstate__()
    header, arrays = state["_state"]
    assert old in header
    with pytest.raises(ValueError, match="Damaged model"):
        restored(RandomForestClassifier, state | {"_state": (header.replace(old, new), arrays)})


def test_a_newer_format_is_refused():
    state = small(RandomForestClassifier).fit(*table()).__getstate__()
    header, arrays = state["_state"]
    state["_state"] = json.dumps(json.loads(header) | {"format": 99}), arrays
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        restored(RandomForestClassifier, state)


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("_forest.columns", lambda a: np.where(a == 0, 6, a).astype(a.dtype), "column index"),
        ("_forest.columns", np.sort, "past its end"),
        ("_forest.columns", np.abs, "incomplete"),
        ("_forest.columns", lambda a: a + 0.5, "wrong type"),
        ("_forest.thresholds", lambda a: a * np.nan, "thresholds"),
        ("_forest.thresholds", lambda a: a[:-1], "too short"),
        ("_forest.labels", lambda a: a + 3, "class is out of range"),
        ("_forest.weights", np.negative, "leaf sizes"),
        ("classes_", lambda a: a[:2], "columns or classes"),
        ("_seeds", lambda a: a[:2], "seeds"),
    ],
)
def test_damage_is_named(name, spoil, message):
    state = small(RandomForestClassifier).fit(*table()).__getstate__()
    arrays = state["_state"][1]
    arrays[name] = spoil(arrays[name])
    with pytest.raises(ValueError, match=f"Damaged model.*{message}"):
        restored(RandomForestClassifier, state)


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@pytest.mark.parametrize("cls", TREE_MODELS)
def test_random_damage_is_refused_or_harmless(cls):
    X, y = table(rows=60, missing=0.1)
    state = small(cls, min_samples_leaf=2).fit(X, y).__getstate__()
    header, arrays = state["_state"]
    names = [name for name, array in arrays.items() if array.size]
    rng = np.random.default_rng(0)
    opened = 0
    for _ in range(400):
        name = rng.choice(names)
        damaged = arrays[name].copy()
        damaged.view(np.uint8)[rng.integers(damaged.nbytes)] = rng.choice([0, 1, 2, 127, 255])
        try:
            model = restored(cls, state | {"_state": (header, arrays | {name: damaged})})
        except ValueError:
            continue
        opened += 1
        assert len(model.predict(X)) == len(X)
        for tree in members(model):
            assert (tree.tree_.children_left[tree.apply(X)] == -1).all()
    assert 0 < opened < 400


@pytest.mark.parametrize("cls", [SVC, NaiveBayesClassifier, RandomForestClassifier])
def test_no_change_of_a_type_or_a_shape_opens(cls):
    state = small(cls).fit(*table()).__getstate__()
    header, arrays = state["_state"]
    damaged = [(header.replace('"value": 6', '"value": 6.0'), arrays)]
    for name, array in arrays.items():
        for changed in (array.astype(str), array[np.newaxis]):
            damaged.append((header, arrays | {name: changed}))
    for stored in damaged:
        with pytest.raises(ValueError):  # noqa: PT011 (the core words some)
            restored(cls, state | {"_state": stored})
