"""Data as users hold it gives the same model; bad input gets an error that names the cause."""

import datetime
import tracemalloc
import warnings
from contextlib import nullcontext
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.exceptions import NotFittedError

from helpers import TREE_FAMILY, TREE_MODELS, fingerprint, output, small, table
from hornbeam import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier
from hornbeam._data.alignment import check_row_order

NAMES = list("abcdef")


def whole_numbers():
    X, y = table()
    return np.round(np.abs(X) * 20), y


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unaligned(X):
    records = np.zeros(X.shape, [("pad", "u1"), ("value", "f8")])
    records["value"] = X
    return records["value"]


LAYOUTS = {
    **{code: lambda X, code=code: X.astype(code) for code in [*"bBhHiIlLqQefg", ">f8", ">i2", "O"]},
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "lists": np.ndarray.tolist,
    "unnamed frame": pd.DataFrame,
}
MISSING = {
    "masked": lambda X: np.ma.array(np.nan_to_num(X), mask=np.isnan(X)),
    "None": lambda X: np.where(np.isnan(X), None, X).tolist(),
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "pandas nullable": lambda X: pd.DataFrame(X, columns=NAMES).convert_dtypes(),
    "pandas Arrow": lambda X: pd.DataFrame(X, columns=NAMES).convert_dtypes(
        dtype_backend="pyarrow"
    ),
    "pandas object": lambda X: pd.DataFrame(X, columns=NAMES).convert_dtypes().astype(object),
    "polars": lambda X: (
        pl.DataFrame(X, NAMES).fill_nan(None).cast({"a": pl.Int32, "b": pl.Float32})
    ),
    "Arrow": lambda X: pa.Table.from_pandas(pd.DataFrame(X, columns=NAMES).astype({"a": "Int16"})),
}


def assert_same_model(X, y, held):
    plain, other = (small(RandomForestClassifier).fit(data, y) for data in (X, held))
    assert fingerprint(other) == fingerprint(plain)
    np.testing.assert_array_equal(other.predict_proba(held), plain.predict_proba(X))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_dtypes_and_layouts(layout):
    X, y = whole_numbers()
    assert_same_model(X, y, LAYOUTS[layout](X))


@pytest.mark.parametrize("repeats", [1, 40])
@pytest.mark.parametrize("holder", MISSING)
def test_ways_to_hold_missing_values(holder, repeats):
    X, y = whole_numbers()
    X[::7, :3] = np.nan
    X, y = np.tile(X, (repeats, 1)), np.tile(y, repeats)
    assert_same_model(X, y, MISSING[holder](X))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("rows", [50, 30_000])
def test_a_mixed_frame_loses_no_precision(library, rows):
    rng = np.random.default_rng(0)
    columns = {
        "flag": rng.random(rows) < 0.5,
        "single": rng.random(rows, np.float32),
        "count": (2**30 + rng.integers(0, 9, rows)).astype(np.int32),
    }
    assert_same_model(np.column_stack([*columns.values()]), columns["count"] % 2, library(columns))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_memory_map_is_not_copied(tmp_path, dtype):
    X = np.memmap(tmp_path / "X", dtype, "w+", shape=(5000, 400))
    X[:] = np.random.default_rng(0).integers(0, 200, X.shape)
    X = np.memmap(tmp_path / "X", dtype, "r", shape=X.shape)
    y = X[:, 3] > 100
    tracemalloc.start()
    predicted = DecisionTreeClassifier().fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4
    np.testing.assert_array_equal(predicted, y)


@pytest.mark.parametrize(
    "relabel",
    [
        lambda y: y * 10**12 - 5,
        lambda y: y.astype(float),
        lambda y: np.array(["ant", "bee", "cat"])[y],
        lambda y: pd.Series(np.array(["ant", "bee", "cat"])[y]),
        lambda y: pd.Series(np.array(["ant", "bee", "cat"])[y], dtype="category"),
        lambda y: pd.Series(y, dtype="Int64"),
        lambda y: pl.Series(np.array(["ant", "bee", "cat"])[y]),
        lambda y: pa.array(y),
        lambda y: y > 0,
    ],
)
def test_labels_come_back_as_they_were_given(relabel):
    X, y = table()
    predicted = DecisionTreeClassifier().fit(X, relabel(y)).predict(X)
    np.testing.assert_array_equal(predicted, np.asarray(relabel(y)), strict=True)


@pytest.mark.parametrize("cls", TREE_MODELS)
def test_records_are_matched_by_name(cls):
    X, y = table(missing=0.1)
    frame = pd.DataFrame(X, columns=NAMES)
    model = small(cls).fit(frame, y)
    records = frame[NAMES[::-1]].replace(np.nan, None).assign(note="spare").to_dict("records")
    np.testing.assert_array_equal(output(model, records), output(model, frame))
    np.testing.assert_array_equal(output(model, records[0]), output(model, frame[:1]))
    with pytest.raises(ValueError, match="no feature 'b'"):
        model.predict({"a": 1})
    with pytest.raises(ValueError, match=r"'c' .* strings"):
        model.predict(records[0] | {"c": "1.5"})
    with pytest.raises(ValueError, match="one value per feature"):
        model.predict(frame.to_dict("list"))
    with pytest.raises(ValueError, match="without feature names"):
        model.fit(X, y).predict(records[0])


def test_object_columns_are_judged_by_all_their_values():
    flags = pd.DataFrame({"flag": [None] * 150 + [True, False] * 25})
    y = [2] * 150 + [1, 0] * 25
    model = DecisionTreeClassifier().fit(flags, y)
    assert model.predict(flags).tolist() == y
    for missing in (pd.DataFrame([{"flag": None}]), {"flag": pd.NA}):
        assert model.predict(missing).tolist() == [2]
    with pytest.raises(ValueError, match=r"'flag' .* strings"):
        model.predict(pd.DataFrame({"flag": [None, "yes"]}, dtype=object))
    with pytest.raises(ValueError, match=r"'flag' .* dates"):
        model.predict({"flag": datetime.date(2020, 1, 1)})


def with_cell(X, value):
    X = X.copy()
    X[5, 2] = value
    return X


BAD_X = {
    "no rows": (lambda X: X[:0], "0 sample"),
    "no columns": (lambda X: X[:, :0], "0 feature"),
    "empty frame": (lambda X: pd.DataFrame(X[:0]), "0 sample"),
    "one dimension": (lambda X: X[:, 0], "Expected 2D array"),
    "three dimensions": (lambda X: X[:, :, None], "dim 3"),
    "infinite": (lambda X: with_cell(X, np.inf), r"infinity \(row 5, column 2\)"),
    "minus infinite": (lambda X: with_cell(X, -np.inf).astype("f4"), r"\(row 5, column 2\)"),
    "ragged": (lambda X: [*X[1:].tolist(), [1.0]], "same length"),
    "complex": (lambda X: X * 1j, "Complex"),
    "a string": (lambda X: with_cell(X.astype(object), "7").tolist(), "Column 2 .* strings"),
}


@pytest.mark.parametrize("cls", TREE_FAMILY)
@pytest.mark.parametrize("fault", BAD_X)
def test_bad_features_are_refused_and_nothing_is_lost(cls, fault):
    X, y = table()
    spoil, message = BAD_X[fault]
    model = small(cls).fit(X, y)
    before = dict(vars(model))
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(spoil(X), y)
    with pytest.raises((ValueError, TypeError), match=message):
        model.predict(spoil(X))
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())


@pytest.mark.parametrize("cls", TREE_MODELS)
@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        ([0, 1], None, "3 rows and y has 2"),
        (None, None, "requires y"),
        ([0, 1, np.nan], None, "NaN"),
        ([0, 1, np.inf], None, "infinity"),
        ([0, 1, None], None, "NaN|missing"),
        (np.ma.array([0, 1, 1], mask=[0, 0, 1]), None, "masked"),
        ([[0, 1], [1, 0], [1, np.nan]], None, "NaN"),
        ([0, 1, 1], [1, 1], r"expected \(3,\)"),
        ([0, 1, 1], [1, -1, 1], "Negative"),
        ([0, 1, 1], [0, 0, 0], "non-zero"),
        ([0, 1, 1], [1, np.nan, 1], "NaN"),
        ([0, 1, 1], [1e308, 1e308, 1], "add up to at most"),
    ],
)
def test_bad_targets_and_weights_are_refused(cls, y, weights, message):
    model = small(cls)
    with pytest.raises(ValueError, match=message):
        model.fit([[1], [2], [3]], y, weights)
    with pytest.raises(NotFittedError):
        model.predict([[1]])
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize("class_weight", [{0: -1}, {0: np.nan}, {0: 0, 1: 0, 2: 0}, {7: 1}])
def test_bad_class_weights_are_refused(class_weight):
    with pytest.raises(ValueError, match=r"class.weight"):
        RandomForestClassifier(class_weight=class_weight).fit(*table())


def test_a_class_of_weight_zero_is_never_predicted():
    X, y = table()
    model = small(RandomForestClassifier, class_weight="balanced").fit(X, y, y > 0)
    assert not model.predict_proba(X)[:, 0].any()


@pytest.mark.parametrize("cls", TREE_MODELS)
@pytest.mark.parametrize("X", [[[1.0]], [[1.0], [2.0]], [[np.nan], [np.nan]]])
def test_one_class_or_one_row(cls, X):
    model = small(cls).fit(X, [4] * len(X))
    assert model.predict([[9.0], [np.nan]]).tolist() == [4, 4]
    assert model.feature_importances_.tolist() == [0]


@pytest.mark.parametrize("cls", TREE_MODELS)
def test_wrong_columns_at_predict(cls):
    X, y = table()
    frame = pd.DataFrame(X, columns=NAMES)
    with pytest.raises(ValueError, match=r"has 5 features, but .* is expecting 6"):
        small(cls).fit(X, y).predict(X[:, :5])
    model = small(cls).fit(frame, y)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[NAMES[::-1]])
    with pytest.raises(ValueError, match="missing:\n- f"):
        model.predict(frame[NAMES[:5]])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(X)


def test_a_masked_array_keeps_its_large_integers_and_strings():
    y = np.arange(4)
    for values in (y + 2**60, np.array(["a", "b", "c", "d"])):
        for mask in (False, y == 3):
            X = np.ma.masked_array(values, mask)[:, np.newaxis]
            model = DecisionTreeRegressor().fit(X, y)
            np.testing.assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("missing", [float("nan"), np.float32("nan"), None, pd.NA, pd.NaT])
@pytest.mark.parametrize(
    "holder",
    [
        list,
        tuple,
        lambda y: [[label, label] for label in y],
        lambda y: np.array(y, object),
        lambda y: pd.Series(y, dtype=object),
        lambda y: pd.Series(y, dtype="category"),
        lambda y: pd.DataFrame({"first": y[:1] * 3, "second": y}),
    ],
)
@pytest.mark.parametrize("labels", [["no", "yes"], [0, 1], [False, True]])
def test_a_missing_value_is_never_a_label(labels, holder, missing):
    with pytest.raises(ValueError, match="NaN"):
        DecisionTreeClassifier().fit([[1], [2], [3]], holder([*labels, missing]))


@pytest.mark.parametrize(
    "y",
    [
        pl.Series(["no", "yes", None]),
        pl.Series(["no", "yes", None], dtype=pl.Categorical),
        pl.Series([False, True, None]),
        pa.array(["no", "yes", None]),
        pa.array(["no", "yes", None]).dictionary_encode(),
        pa.chunked_array([pa.array(["no", "yes", None]).dictionary_encode()]),
        pa.table({"y": pa.array(["no", "yes", None]).dictionary_encode()}),
        pa.chunked_array([[0, 1, None]]),
        pd.array(["no", "yes", None], "string"),
        pd.array([0, 1, None], "Int64"),
        np.array(["2020", "2021", "NaT"], "M8[Y]"),
        [Decimal(0), Decimal(1), Decimal("NaN")],
    ],
)
def test_a_null_is_never_a_label(y):
    with pytest.raises(ValueError, match="NaN"):
        DecisionTreeClassifier().fit([[1], [2], [3]], y)


@pytest.mark.parametrize("holder", [list, pd.Series, pl.Series, pa.array])
def test_decimal_targets(holder):
    X, prices = [[1], [2], [3]], [Decimal("1.25"), Decimal("2.50"), Decimal("4.00")]
    model = DecisionTreeRegressor().fit(X, holder(prices))
    assert model.predict(X).tolist() == [1.25, 2.5, 4]
    assert model.score(X, holder(prices)) == 1
    codes = holder([price * 4 for price in prices])
    model = DecisionTreeClassifier().fit(X, codes)
    assert model.predict(X).tolist() == [5, 10, 16]
    with pytest.raises(ValueError, match="Unknown label type"):
        DecisionTreeClassifier().fit(X, holder(prices))
    with pytest.raises(ValueError, match="NaN"):
        DecisionTreeRegressor().fit(X, holder([*prices[1:], None]))


@pytest.mark.parametrize(
    ("fitted", "asked", "message"),
    [
        ([1, 2, 3], [1.0, 2.0, 3.0], None),
        ([1, 2, 3], ["1", "2", "3"], None),
        ([1, 2, 3], [0, 1, 2], None),
        ([0, 1, 2], [1, 2, 3], None),
        ([0, 1, 0], [0, 1, 0], None),
        (pd.date_range("2020", periods=3), pd.date_range("2020", periods=3).date, None),
        ([2, 0, 1], [0, 1, 2], "same order"),
        (["1", "2", "3"], [3, 2, 1], "same order"),
        ([1, 2, 3], ["3", "2", "1"], "same order"),
        ([1, 2, 3], [2, 3, 4], "Not seen in fit: 4. Missing: 1."),
    ],
)
def test_names_are_compared_by_value(fitted, asked, message):
    model = DecisionTreeClassifier().fit(pd.DataFrame(np.eye(3), columns=fitted), [0, 1, 1])
    expectation = pytest.raises(ValueError, match=message) if message else nullcontext()
    with expectation, warnings.catch_warnings(action="error"):
        assert model.score(pd.DataFrame(np.eye(3), columns=asked), [0, 1, 1]) == 1


@pytest.mark.parametrize("names", [[5, 6], [("a", 1), ("a", 2)], pd.date_range("2020", periods=2)])
def test_a_frame_of_strings_with_other_names(names):
    X = pd.DataFrame([["a", "b"], ["b", "a"]], columns=pd.Index(names)).astype("category")
    model = DecisionTreeClassifier().fit(X, [0, 1])
    assert model.score(X, [0, 1]) == 1
    with pytest.raises(ValueError, match="same order"):
        model.predict(X.iloc[:, ::-1])


@pytest.mark.parametrize(
    ("of_X", "of_y", "warns"),
    [
        ([2, 0, 1], range(3), True),
        (["a", "a", 1], [1, "a", "a"], True),
        ([(0, "a"), (0, "b"), (1, "a")], [(1, "a"), (0, "b"), (0, "a")], True),
        ([np.nan, 1, 2], [1, 2, np.nan], True),
        ([2, 0, 1], [2.0, 0.0, 1.0], False),
        ([7, 0, 1], range(3), False),
        ([0, 0, 1], [1, 1, 0], False),
        (pd.date_range("2020", periods=3), range(3), False),
        ([(0, "a"), (0, "b"), (1, "a")], range(3), False),
    ],
)
def test_only_a_reordered_index_is_warned_about(of_X, of_y, warns):
    X, y = pd.DataFrame(np.eye(3), pd.Index(of_X)), pd.Series([0, 1, 1], pd.Index(of_y))
    with warnings.catch_warnings(record=True, action="always") as caught:
        check_row_order(X, y)
    assert len(caught) == warns


def test_numbers_among_string_labels_become_strings_unless_classes_would_merge():
    model = DecisionTreeClassifier().fit(np.zeros((3, 1)), [1, "a", 2])
    assert model.classes_.tolist() == ["1", "2", "a"]
    with pytest.raises(ValueError, match="all strings or all whole numbers"):
        DecisionTreeClassifier().fit(np.zeros((3, 1)), [1, "1", 2])


def test_the_missing_value_of_pandas_as_a_weight_or_a_name():
    X, y = pd.DataFrame({"a": [0.0, 1], "b": [0.0, 1]}), [0, 1]
    with pytest.raises(ValueError, match="sample_weight contains NaN"):
        DecisionTreeClassifier().fit(X, y, [1, pd.NA])
    unnamed = X.set_axis(pd.Index(["a", pd.NA], dtype=object), axis=1)
    assert DecisionTreeClassifier().fit(unnamed, y).predict(unnamed).tolist() == y
    for fitted, asked in ((X, unnamed), (unnamed, X)):
        with pytest.raises(ValueError, match="columns of X differ"):
            DecisionTreeClassifier().fit(fitted, y).predict(asked)
