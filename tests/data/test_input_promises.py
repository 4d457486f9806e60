"""How every public estimator treats column names, pandas indexes and the caller's arrays."""

import copy
import pickle
import warnings
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

import hornbeam
from helpers import PUBLIC, RECURRENT, data_for, output, small

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ROWS = 60
MODELS = {cls.__name__: partial(small, cls) for cls in PUBLIC if cls not in RECURRENT} | {
    f"{cls.__name__} of naive Bayes": partial(small, cls, estimator=hornbeam.NaiveBayesClassifier())
    for cls in (hornbeam.BaggingClassifier, hornbeam.AdaBoostClassifier)
}
NAMES = {
    "integers": [2021, 2022, 2023, 2024],
    "positions": [0, 1, 2, 3],
    "floats": [0.5, 1.0, 1.5, np.nan],
    "tuples": pd.MultiIndex.from_product([["mean", "max"], [1, 2]]),
    "dates": pd.date_range("2020", periods=4),
    "NumPy strings": pd.Index([*np.array(list("abcd"))], object),
    "mixed": ["a", 1, ("b", 2), pd.NA],
}


def frame_for(model, names="abcd"):
    X, y = data_for(type(model), ROWS, 4)
    return pd.DataFrame(X, columns=list(names) if isinstance(names, str) else names), y % 2


def training_calls(model):
    """Each way to train the model, as a function of X, y and maybe sample_weight."""
    yield model.fit
    if hasattr(fresh := copy.deepcopy(model), "partial_fit"):
        extra = {"classes": np.array([0, 1])} if is_classifier(model) else {}
        yield partial(fresh.partial_fit, **extra)


@pytest.mark.parametrize("name", MODELS)
def test_reordered_columns_are_refused_whatever_their_names(name, tmp_path):
    for names in NAMES.values():
        X, y = frame_for(model := MODELS[name](), names)
        hornbeam.save(model.fit(X, y), tmp_path / "model")
        for fitted in (model, pickle.loads(pickle.dumps(model)), hornbeam.load(tmp_path / "model")):
            with warnings.catch_warnings(action="error"):
                output(fitted, X)
            with pytest.raises(ValueError, match="same order"):
                output(fitted, X.iloc[:, [0, 2, 1, 3]])
        if hasattr(model, "partial_fit"):
            with pytest.raises(ValueError, match="same order"):
                model.partial_fit(X.iloc[:, ::-1], y)
    output(model.fit(X.to_numpy(), y), X.iloc[:, ::-1])  # a new fit forgets the names


@pytest.mark.parametrize("cls", RECURRENT)
def test_reordered_columns_of_sequences_are_refused(cls):
    X, y = data_for(cls, 12, 4)
    frames = [pd.DataFrame(steps, columns=[7, 8]) for steps in X]
    with pytest.raises(ValueError, match="same order"):
        small(cls).fit(frames, y).predict([frame[[8, 7]] for frame in frames])


TAKE_ANY_VALUE = {name for name in MODELS if name == "ID3Classifier" or "GradientBoosting" in name}


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("name", sorted(MODELS.keys() - TAKE_ANY_VALUE))
def test_errors_name_the_column(name, library):
    X, y = frame_for(model := MODELS[name]())
    model.fit(library(X), y)
    for value in [np.inf] if get_tags(model).input_tags.allow_nan else [np.inf, np.nan]:
        bad = X.assign(c=X.c.mask(X.index == 5, value))
        for call in training_calls(MODELS[name]()):
            with pytest.raises(ValueError, match="olumn 'c'"):
                call(library(bad), y)
        for asked in (library(bad), bad.to_dict("records"), bad.iloc[5].to_dict()):
            with pytest.raises(ValueError, match="olumn 'c'"):
                output(model, asked)


@pytest.mark.parametrize("name", MODELS)
def test_an_index_in_another_order_is_warned_about(name):
    X, y = frame_for(model := MODELS[name]())
    y, weights = pd.Series(y), pd.Series(1.0, X.index)
    for call in training_calls(model):
        if get_tags(model).target_tags.required:
            with pytest.warns(UserWarning, match="index of y"):
                call(X, y[::-1])
        if has_fit_parameter(model, "sample_weight"):
            with pytest.warns(UserWarning, match="index of sample_weight"):
                call(X, y, sample_weight=weights[::-1])
    if hasattr(model, "score"):
        with pytest.warns(UserWarning, match="index of y"):
            model.score(X, y[::-1])


@pytest.mark.parametrize(
    "assess",
    [
        partial(hornbeam.evaluate, hornbeam.DecisionTreeClassifier(), cv=2),
        partial(hornbeam.compare, cv=2),
        partial(hornbeam.prequential, hornbeam.HoeffdingTreeClassifier()),
        partial(hornbeam.prequential, hornbeam.NaiveBayesClassifier(), batch_size=20),
    ],
)
def test_evaluation_notices_a_reordered_index_and_a_missing_label(assess):
    X, y = frame_for(hornbeam.DecisionTreeClassifier())
    with pytest.warns(UserWarning, match="index of y"):
        assess(X, pd.Series(y)[::-1])
    with pytest.raises(ValueError, match="NaN"):
        assess(X, ["no", "yes", float("nan")] * (ROWS // 3))


@pytest.mark.parametrize("name", [name for name in MODELS if is_classifier(MODELS[name]())])
def test_a_missing_label_is_refused(name):
    X, _ = frame_for(model := MODELS[name]())
    y = ["no", "yes"] * (ROWS // 2)
    gapped = [*y[1:], float("nan")]
    for call in (model.fit, copy.deepcopy(model).fit(X, y).score):
        with pytest.raises(ValueError, match="NaN"):
            call(X, gapped)
    if hasattr(model, "partial_fit"):
        for labels, classes in ((gapped, ["no", "yes"]), (y, ["no", "yes", float("nan")])):
            with pytest.raises(ValueError, match="NaN"):
                model.partial_fit(X, labels, classes=classes)


@pytest.mark.parametrize("name", [n for n in MODELS if hasattr(MODELS[n](), "class_weight")])
def test_class_weights_for_labels_that_are_digit_strings(name):
    X, y = frame_for(MODELS[name]())
    by_number = MODELS[name](class_weight={0: 1, 1: 20}).fit(X, y)
    by_string = MODELS[name](class_weight={"0": 1, "1": 20}).fit(X, y.astype(str))
    np.testing.assert_array_equal(output(by_string, X), output(by_number, X))


@pytest.mark.parametrize("cls", PUBLIC)
def test_a_model_does_not_change_when_the_callers_arrays_do(cls):
    layouts = [np.array, np.asfortranarray, partial(np.array, dtype=np.float32)]
    if cls not in RECURRENT:
        layouts.append(lambda X: pd.DataFrame(X, None, np.array([*"abcd"], object), copy=False))
    if get_tags(cls()).input_tags.sparse:
        layouts.append(lambda X: sparse.csr_array(abs(X)))
    for layout in layouts:
        for call in training_calls(small(cls)):
            X, y = data_for(cls, ROWS, 4)
            y = y % 2 if is_classifier(cls()) else y.astype(float)
            extra = (
                {"sample_weight": np.ones(ROWS)} if has_fit_parameter(cls, "sample_weight") else {}
            )
            given, asked = layout(X), layout(X.copy())
            model = call(given, y, **extra)
            before, expected = pickle.dumps(model), output(model, asked)
            held = given.data if sparse.issparse(given) else X if hasattr(given, "iloc") else given
            for array in (held, y, *extra.values(), *getattr(call, "keywords", {}).values()):
                array[...] = 7
            assert pickle.dumps(model) == before
            np.testing.assert_array_equal(output(model, asked), expected)


@pytest.mark.parametrize("name", [name for name in MODELS if hasattr(MODELS[name](), "score")])
def test_decimal_targets_are_numbers(name):
    X, y = frame_for(MODELS[name]())
    decimals = pd.Series(map(Decimal, y.tolist()))
    assert MODELS[name]().fit(X, decimals).score(X, decimals) == MODELS[name]().fit(X, y).score(
        X, y
    )
