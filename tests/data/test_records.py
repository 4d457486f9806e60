"""Records and small frames, which the core reads cell by cell, against whole columns."""

from collections import OrderedDict, defaultdict
from types import MappingProxyType

import numpy as np
import pandas as pd
import polars as pl
import pytest

import hornbeam as hb
from hornbeam._evaluation.encoder import NumericEncoder

ROWS = 300


def mixed_frame(seed, letters="abcd"):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "double": rng.normal(size=ROWS),
            "single": rng.normal(size=ROWS).astype(np.float32),
            "whole": rng.integers(-2, 3, ROWS),
            "flag": rng.random(ROWS) < 0.5,
            "text": rng.choice(list(letters), ROWS),
            "category": pd.Categorical(rng.choice(list(letters), ROWS)),
            "size": pd.Categorical.from_codes(rng.integers(-1, 3, ROWS), list("SML"), True),
            "code": rng.integers(0, len(letters), ROWS),
        }
    )
    for name in ("double", "text", "category"):
        X[name] = X[name].mask(rng.random(ROWS) < 0.15)
    return X, rng.integers(0, 3, ROWS)


@pytest.mark.parametrize(
    "model",
    [
        hb.RandomForestClassifier(5, random_state=0),
        hb.ID3Classifier(),
        hb.C45Classifier(),
        hb.NaiveBayesClassifier(),
        hb.HoeffdingTreeClassifier(grace_period=10, tau=1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_row_alone_is_predicted_as_in_a_large_frame(model):
    (X, y), (asked, _) = mixed_frame(0), mixed_frame(1, "abcde")
    if isinstance(model, hb.ID3Classifier):
        X, asked = (frame.drop(columns=["double", "single"]) for frame in (X, asked))
    model.set_params(categorical_features=["code"]).fit(X, y)
    expected, polars = model.predict_proba(asked), pl.from_pandas(asked)
    records = asked.to_dict("records")
    np.testing.assert_array_equal(model.predict_proba(polars), expected)
    np.testing.assert_array_equal(model.predict_proba(records), expected)
    for i in range(30):
        mappings = records[i], OrderedDict(records[i]), MappingProxyType(records[i])
        for row in (asked[i : i + 1], polars[i], *mappings):
            np.testing.assert_array_equal(model.predict_proba(row), expected[i : i + 1])
    np.testing.assert_array_equal(model.predict_proba(polars[:9]), expected[:9])


def test_an_encoder_reads_a_row_as_in_a_large_frame():
    X, y = mixed_frame(0)
    encoder = NumericEncoder().fit(X, y)
    np.testing.assert_array_equal(encoder.transform(X[:1]), encoder.transform(X)[:1], strict=True)


@pytest.mark.parametrize("other", [0.5, 0, True])
@pytest.mark.parametrize("values", [[2**60, 2**60 + 1], [1, None], [True, None]])
def test_the_one_dtype_of_a_pandas_row_changes_no_category(values, other):
    X = pd.DataFrame({"c": pd.Categorical(values), "other": other})
    model = hb.DecisionTreeClassifier().fit(X, [0, 1])
    assert [model.predict(X[i : i + 1])[0] for i in (0, 1)] == [0, 1]


@pytest.mark.parametrize("library", [pd, pl])
def test_a_small_frame_is_checked_as_a_large_one_is(library):
    model = hb.DecisionTreeClassifier().fit(pd.DataFrame({"c": ["a", "b"], "x": 0.0}), [0, 1])
    for cells, message in [
        ({"x": [0.0], "c": ["a"]}, "same order"),
        ({"c": ["a"], "x": [np.inf]}, "column 'x'"),
        ({"c": [1], "x": [0.0]}, "held strings in fit"),
        ({"c": ["a"], "x": ["b"]}, "held numbers in fit"),
        ({"c": ["a"], "x": np.array([1], "m8[ns]")}, "held numbers in fit"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(library.DataFrame(cells))


def test_unusual_records():
    model = hb.DecisionTreeClassifier().fit(pd.DataFrame({"c": "a", "x": [-1.0, 1]}), [0, 1])
    assert model.predict(defaultdict(lambda: 1.0, c="a")) == 1
    assert model.predict({"c": "a", "x": -1}) == 0
    assert model.predict({"c": "a", "x": 10**30}) == 1
    with pytest.raises(ValueError, match="held numbers in fit"):
        model.predict({"c": "a", "x": np.timedelta64(1, "ns")})
    with pytest.raises(ValueError, match="only dicts"):
        model.predict([{"c": "a", "x": 1}, ["a", 1]])
