"""Categories: their declared order, their many types, and those that fit never saw."""

import enum
import pickle
import warnings
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import hornbeam
from helpers import TREE_FAMILY, output, small
from hornbeam import DecisionTreeClassifier, DecisionTreeRegressor, NaiveBayesClassifier
from hornbeam._data.schema import Schema

SIZES = ["XS", "S", "M", "L", "XL", "XXL"]


def arrow_dictionary(values, categories):
    indices = [None if value is None else categories.index(value) for value in values]
    return pa.DictionaryArray.from_arrays(pa.array(indices, pa.int8()), categories, ordered=True)


ORDERED = {
    "pandas": lambda values: pd.DataFrame({"size": pd.Categorical(values, SIZES, ordered=True)}),
    "polars": lambda values: pl.DataFrame({"size": values}, {"size": pl.Enum(SIZES)}),
    "Arrow": lambda values: pa.table({"size": arrow_dictionary(values, SIZES)}),
    "pandas Arrow": lambda values: ORDERED["Arrow"](values).to_pandas(types_mapper=pd.ArrowDtype),
}


def sizes(rows=200):
    """XL is never drawn."""
    positions = np.random.default_rng(0).choice([0, 1, 1, 1, 2, 3, 5], rows)
    return [SIZES[position] for position in positions], positions


@pytest.mark.parametrize("library", ORDERED)
@pytest.mark.parametrize("cls", TREE_FAMILY)
def test_an_ordered_column_is_split_as_its_positions_are(cls, library):
    values, y = sizes()
    values[:9], positions = [None] * 9, np.where(np.arange(len(y)) < 9, np.nan, y)
    model = small(cls).fit(ORDERED[library](values), y)
    expected = output(small(cls).fit(positions[:, None], y), np.c_[[*range(6), np.nan, np.nan]])
    asked = [*SIZES, None, "never declared"]
    for X in (
        pd.DataFrame({"size": asked}),
        pd.DataFrame({"size": pd.Categorical(asked, ["never declared", *SIZES[::-1]], True)}),
        [{"size": value} for value in asked],
    ):
        np.testing.assert_array_equal(output(model, X), expected)
    np.testing.assert_array_equal(output(pickle.loads(pickle.dumps(model)), X), expected)


def test_the_declared_order_of_numbers_counts_and_not_their_size():
    months = pd.DataFrame({"month": pd.Categorical([11, 12, 2, 3], [11, 12, 1, 2, 3], True)})
    model = DecisionTreeRegressor().fit(months, [0, 1, 3, 4])
    assert model.predict(pd.DataFrame({"month": [12.0, 1.0, 3.0]})).tolist() == [1, 1, 4]


def test_categorical_features_makes_an_ordered_column_unordered():
    values, positions = sizes()
    X, y = ORDERED["pandas"](values), positions % 2
    assert DecisionTreeClassifier(max_depth=1).fit(X, y).score(X, y) < 1
    stump = DecisionTreeClassifier(max_depth=1, categorical_features=["size"])
    assert stump.fit(X, y).score(X, y) == 1


def test_the_chunks_of_an_arrow_column_share_one_order():
    def table(*orders):
        return pa.table({"size": pa.chunked_array([arrow_dictionary(o, o) for o in orders])})

    X, y = table(["S", "XL"], ["S", "M", "L"], ["L", "XL"]), [0, 1, 0, 0, 1, 1, 1]
    assert DecisionTreeClassifier(max_depth=1).fit(X, y).score(X, y) == 1
    with pytest.raises(ValueError, match="disagree on the order"):
        DecisionTreeClassifier().fit(table(["S", "M"], ["M", "S"]), [0, 1, 1, 0])


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["c", "a", "b"])])
@pytest.mark.parametrize("convert", [pa.table, pl.DataFrame.to_arrow])
def test_an_arrow_table_made_by_polars(convert, dtype):
    X, y = convert(pl.DataFrame({"c": ["a", "b", None] * 9}, {"c": dtype})), [0, 1, 2] * 9
    assert DecisionTreeClassifier().fit(X, y).predict(X).tolist() == y
    assert hornbeam.evaluate(DecisionTreeClassifier(), X, y, cv=3).mean["accuracy"] == 1


class Colour(str, enum.Enum):  # noqa: UP042, as a StrEnum prints as its value
    RED = "red"
    BLUE = "blue"


WHOLE = [int, float, bool, np.int8, np.uint64, np.float32, np.longdouble, Decimal, Fraction]
EQUAL = {
    "whole": [[cls(0), cls(1)] for cls in WHOLE],
    "fractions": [[cls("0.1"), cls("0.7")] for cls in (float, np.float32, Decimal, Fraction)],
    "large": [[cls(2**60), cls(2**60 + 1)] for cls in (int, np.int64, Decimal, Fraction)],
    "strings": [[cls("red"), cls("blue")] for cls in (str, np.str_, Colour, str.encode)],
}


def holders(values):
    objects = pd.Series(values, dtype=object)
    yield pd.DataFrame({"c": objects})
    yield pd.DataFrame({"c": pd.Categorical.from_codes([0, 1], pd.Index(values, object))})


@pytest.mark.parametrize("kind", EQUAL)
@pytest.mark.parametrize("cls", [DecisionTreeClassifier, NaiveBayesClassifier])
def test_equal_values_are_one_category(cls, kind):
    frames = [X for values in EQUAL[kind] for X in holders(values)]
    records = [{"c": value} for values in EQUAL[kind] for value in values]
    for fitted in frames:
        model = pickle.loads(pickle.dumps(cls(categorical_features=[0]).fit(fitted, [0, 1])))
        for X in frames:
            assert model.predict(X).tolist() == [0, 1], (fitted.c.tolist(), X.c.tolist())
        assert model.predict(records).tolist() == [0, 1] * len(EQUAL[kind])
    for rows in (records, records[::-1]):
        X = np.array([[record["c"]] for record in rows], object)
        model = NaiveBayesClassifier(categorical_features=[0]).fit(X, [0, 1] * len(EQUAL[kind]))
        assert len(model.categories_[0]) == 2


def test_an_arrow_table_of_the_bins_that_pandas_cut():
    X = pd.DataFrame({"bin": pd.cut([1, 5, 11, 21, np.nan], [0, 2, 6, 12, 22])})
    model = DecisionTreeRegressor().fit(pa.Table.from_pandas(X), np.arange(5))
    assert model.predict(X).tolist() == [0, 1, 2, 3, 4]
    assert model._schema == DecisionTreeRegressor().fit(X, np.arange(5))._schema


@pytest.mark.parametrize("entry", [[0, "colours", 0, []], [0, "ordered", 0, [["a"]], True]])
def test_a_damaged_schema_is_refused(entry):
    with pytest.raises(ValueError, match="Damaged"):
        Schema.from_plain([entry])


def test_intervals_match_whether_their_ends_are_integers_or_floats():
    frames = [pd.DataFrame({"c": pd.cut([1, 3], ends)}) for ends in ([0, 2, 4], [0.0, 2.0, 4.0])]
    for fitted, asked in (frames, frames[::-1]):
        assert DecisionTreeClassifier().fit(fitted, [0, 1]).predict(asked).tolist() == [0, 1]


@pytest.mark.parametrize("values", [[Decimal("1.50"), Decimal(2)], list(Colour)])
def test_categories_that_older_files_hold_as_text_still_match(values):
    *_, X = holders(values)
    model = DecisionTreeClassifier().fit(pd.DataFrame({"c": ["a", "b"]}), [0, 1])
    model._schema = Schema.from_plain([[0, "categories", 0, [*map(str, values)]]])
    assert model.predict(X).tolist() == [0, 1]


def test_large_decimals_match_their_rounded_form_only_where_older_files_hold_that():
    X = np.array([[Decimal(5)], [Decimal(2**60 + 1)]])
    model = DecisionTreeClassifier(categorical_features=[0]).fit([[5], [2**60]], [0, 1])
    assert model._schema.read(model, X)[0].tolist() == [[0], [-1]]
    model._schema = Schema.from_plain([[0, "categories", 0, [5.0, 2.0**60]]])
    assert model.predict(X).tolist() == [0, 1]


@pytest.mark.parametrize("cls", [*TREE_FAMILY, hornbeam.ID3Classifier, NaiveBayesClassifier])
def test_a_batch_of_mostly_unseen_categories_is_warned_about(cls):
    values, y = sizes()
    model = pickle.loads(pickle.dumps(small(cls).fit(pd.DataFrame({"size": values}), y)))
    lower = pd.DataFrame({"size": [value.lower() for value in values[:40]] + values[:5] + [None]})
    for X in (lower, lower.to_dict("records"), pl.from_pandas(lower)):
        with pytest.warns(UserWarning, match="column 'size' of X, 40 of 45 values .* such as 's'"):
            model.predict(X)


def test_unseen_numeric_codes_and_ordered_categories_are_warned_about():
    values, y = sizes()
    with pytest.warns(UserWarning, match="column 0 of X, 200 of 200"):
        DecisionTreeClassifier(categorical_features=[0]).fit(y[:, None], y).predict(y[:, None] + 9)
    with pytest.warns(UserWarning, match="not seen in fit"):
        DecisionTreeClassifier().fit(ORDERED["pandas"](values), y).predict([{"size": "?"}] * 30)


@pytest.mark.parametrize(
    ("fitted", "asked"),
    [
        ([f"id {n}" for n in range(200)], [f"new {n}" for n in range(200)]),
        ([f"id {n // 3}" for n in range(200)], [f"new {n}" for n in range(200)]),
        (sizes()[0], ["new"]),
        (sizes()[0], ["new"] * 5 + [None] * 99),
        (sizes()[0], ["new"] * 40 + ["S"] * 60),
        (sizes()[0], [None] * 99),
    ],
)
def test_unseen_categories_that_are_no_surprise_pass_in_silence(fitted, asked):
    model = DecisionTreeClassifier().fit(pd.DataFrame({"c": fitted}), sizes()[1])
    with warnings.catch_warnings(action="error"):
        model.predict(pd.DataFrame({"c": asked}))
        model.predict([{"c": value} for value in asked])


@pytest.mark.parametrize("library", ORDERED)
def test_a_stream_splits_by_the_declared_order(library):
    values, positions = sizes(2000)
    model = small(hornbeam.HoeffdingTreeClassifier)
    for part in (slice(1), slice(1, None)):
        model.partial_fit(ORDERED[library](values[part]), positions[part] >= 3)
    assert model.predict([{"size": size} for size in SIZES]).tolist() == [0, 0, 0, 1, 1, 1]
    assert model.predict({"size": "XL"})


def test_naive_bayes_ignores_the_order():
    values, positions = sizes()
    ordered, plain = ORDERED["pandas"](values), pd.DataFrame({"size": values})
    np.testing.assert_array_equal(
        NaiveBayesClassifier().fit(ordered, positions % 2).predict_proba(ordered),
        NaiveBayesClassifier().fit(plain, positions % 2).predict_proba(plain),
    )


def test_a_stream_keeps_equal_values_as_one_category():
    model = small(hornbeam.HoeffdingTreeClassifier, categorical_features=["c"])
    for values in EQUAL["fractions"] + EQUAL["whole"]:
        for label, value in enumerate(values):
            model.partial_fit({"c": value}, label)
    assert list(model._schema[0].categories) == [0.1, 0.7, 0, 1]


def test_a_stream_warns_of_a_batch_of_unseen_categories():
    values, y = sizes(2000)
    model = hornbeam.HoeffdingTreeClassifier().fit(pd.DataFrame({"size": values}), y)
    with pytest.warns(UserWarning, match="not seen in fit"):
        model.predict(pd.DataFrame({"size": ["?"] * 50}))
