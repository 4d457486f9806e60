"""Model files keep everything, run nothing, and survive failures and damage."""

import json
import os
import pickle
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from safetensors import safe_open
from scipy import sparse
from sklearn import calibration, compose, config_context, impute, model_selection, preprocessing
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import Birch
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier as ForeignTree

import hornbeam as hb
from helpers import (
    AUTO,
    ESTIMATORS,
    HOEFFDING,
    NUMERIC,
    PUBLIC,
    RECURRENT,
    TREE_FAMILY,
    mixed_table,
    output,
    reopened,
    sequences,
    small,
    table,
)
from hornbeam._persistence.files import _checksum

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

FIXTURES = Path(__file__).parents[1] / "fixtures"
EVERY = [*ESTIMATORS, *AUTO, hb.ID3Classifier, hb.BernoulliRBM, hb.NumericEncoder, *RECURRENT]


def data_for(cls):
    if cls is hb.ID3Classifier:
        X, y = mixed_table(120)
        return X[["colour", "town", "flag"]], y
    if cls in RECURRENT:
        return sequences()
    return mixed_table(120) if cls in TREE_FAMILY + HOEFFDING + AUTO else table(60)


def read_parts(path):
    with safe_open(path, "np") as file:
        return file.metadata(), safetensors.numpy.load_file(path)


def write_with_checksum(path, metadata, tensors):
    checksum = {"sha256": _checksum(metadata["model"], tensors)}
    path.write_bytes(safetensors.numpy.save(tensors, metadata | checksum))


def test_every_public_estimator_is_tested_here():
    assert set(EVERY) == set(PUBLIC)


@pytest.mark.parametrize("cls", EVERY)
def test_a_round_trip_keeps_every_bit(cls, path):
    X, y = data_for(cls)
    assert reopened(small(cls), path).get_params() == small(cls).get_params()
    model = small(cls).fit(X, y)
    copy = reopened(model, path)
    assert type(copy) is cls
    assert vars(copy).keys() == vars(model).keys()
    np.testing.assert_array_equal(output(copy, X), output(model, X), strict=True)
    first = path.read_bytes()
    again = small(cls).fit(X, y)
    if cls in AUTO:  # whose leaderboard has the times of its fits
        for row, timed in zip(again._board, model._board, strict=True):
            row[-1] = timed[-1]
    for equal in (model, copy, again):
        hb.save(equal, path)
        assert path.read_bytes() == first


@pytest.mark.parametrize("cls", EVERY)
def test_each_stored_format_still_opens(cls):
    models = [*map(hb.load, FIXTURES.glob(f"format*/{cls.__name__}.safetensors"))]
    assert {type(model) for model in models} == {cls}
    # Each carries some rows and what it made of them. Instruction sets differ by rounding.
    for model in models:
        np.testing.assert_allclose(output(model, model.rows), model.expected, atol=1e-5)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["naïve", 'a "b"', "日本"]),
        np.array(["x", "y", "z"], object),
        np.array([-5, 0, 2**62]),
        np.array([0, 7, 255], np.uint8),
        np.array([False, True, True]),
    ],
)
@pytest.mark.parametrize("cls", [hb.RandomForestClassifier, hb.SVC, hb.MLPClassifier])
def test_names_and_label_types_survive(cls, labels, path):
    X, y = table()
    X = pd.DataFrame(X).add_prefix("größe\n")
    model = small(cls).fit(X, labels[y])
    copy = reopened(model, path)
    np.testing.assert_array_equal(copy.feature_names_in_, X.columns)
    np.testing.assert_array_equal(copy.predict(X), model.predict(X), strict=True)


@pytest.mark.parametrize("arrange", [np.asfortranarray, lambda X: X[:, ::-1], sparse.csr_array])
@pytest.mark.parametrize("cls", [*NUMERIC, hb.NaiveBayesClassifier])
def test_arrays_of_any_layout_survive(cls, arrange, path):
    X, y = table(columns=30)
    X = arrange(X * (X > 1.8))
    model = small(cls).fit(X, y)
    np.testing.assert_array_equal(output(reopened(model, path), X), output(model, X))


@pytest.mark.parametrize("cls", [cls for cls in EVERY if hasattr(cls(), "partial_fit")])
def test_partial_fit_goes_on_as_if_never_stopped(cls, path):
    X, y = sequences(300) if cls in RECURRENT else table()
    classes = {"classes": [0, 1, 2]} if is_classifier(cls()) else {}
    model = small(cls).partial_fit(X[:150], y[:150], **classes)
    copy = reopened(model, path).partial_fit(X[150:], y[150:])
    np.testing.assert_array_equal(output(copy, X), output(model.partial_fit(X[150:], y[150:]), X))


@pytest.mark.parametrize("cls", [cls for cls in EVERY if hasattr(cls(), "warm_start")])
def test_a_warm_start_goes_on_as_if_never_stopped(cls, path):
    X, y = sequences() if cls in RECURRENT else table()
    more = {"n_estimators": 12} if hasattr(cls(), "n_estimators") else {}
    model = small(cls, warm_start=True).fit(X, y)
    copy = reopened(model, path).set_params(**more).fit(X, y)
    np.testing.assert_array_equal(output(copy, X), output(model.set_params(**more).fit(X, y), X))


def prepared(learner):
    numbers = make_pipeline(
        impute.SimpleImputer(add_indicator=True), preprocessing.StandardScaler()
    )
    steps = compose.make_column_transformer(
        (numbers, compose.make_column_selector(dtype_include=float)),
        (preprocessing.OneHotEncoder(handle_unknown="ignore", min_frequency=3), ["colour"]),
        (preprocessing.TargetEncoder(), ["town"]),
        (preprocessing.OrdinalEncoder(encoded_missing_value=-1), slice(0, 1)),
    )
    return make_pipeline(steps, preprocessing.RobustScaler(with_centering=False), learner)


@pytest.mark.parametrize(
    "model",
    [
        prepared(hb.LogisticRegression()),
        prepared(
            hb.BaggingClassifier(hb.AdaBoostClassifier(hb.LogisticRegression(), n_estimators=2))
        ),
        prepared(hb.BaggingClassifier([hb.SVC(), hb.KNeighborsClassifier()], 4)),
        *(
            CalibratedClassifierCV(prepared(hb.SVC()), method=method, cv=2)
            for method in ("sigmoid", "isotonic", "temperature")
            if method != "temperature" or hasattr(calibration, "_TemperatureScaling")
        ),
        CalibratedClassifierCV(
            hb.C45Classifier(), cv=model_selection.RepeatedStratifiedKFold(n_repeats=1)
        ),
        model_selection.FixedThresholdClassifier(hb.C45Classifier(), threshold=0.2),
        model_selection.TunedThresholdClassifierCV(small(hb.RandomForestClassifier), scoring="f1"),
        hb.RandomForestClassifier(3, random_state=np.random.RandomState(0), class_weight={1: 2.5}),
    ],
)
def test_wrappers_and_nested_ensembles_survive(model, path):
    X, y = mixed_table()
    copy = reopened(model.fit(X, y), path)
    np.testing.assert_array_equal(output(copy, X), output(model, X))
    np.testing.assert_array_equal(copy.predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ForeignTree().fit(*table(20)), r"DecisionTreeClassifier\.tree_ is sklearn\.tree.*Tree"),
        (Birch().fit(table(20)[0]), "refers back"),
        (preprocessing.FunctionTransformer(np.load), r"FunctionTransformer\.func is numpy\.load"),
        (hb.SVC(kernel=lambda a, b: a @ b.T), r"SVC\.kernel is .*lambda"),
        (type("Derived", (hb.SVC,), {})(), "Derived"),
        ("model.safetensors", "estimator first"),
    ],
)
def test_what_is_foreign_is_refused_by_name_and_the_old_file_stays(model, message, path):
    path.write_bytes(b"old")
    with pytest.raises(TypeError, match=message):
        hb.save(model, path)
    assert path.read_bytes() == b"old"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("release", ["1.9.1", "1.10.0"])
@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
def test_steps_from_another_scikit_learn_predict_as_they_did(method, release, path):
    model = hb.load(FIXTURES / "releases" / f"{method}-{release}.safetensors")
    for copy in (model, reopened(model, path), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(copy.predict_proba(model.rows), model.expected, atol=1e-5)
    X, y = table(classes=2)
    assert clone(model).fit(X, y).score(X, y) > 0.6


def test_an_imputer_as_scikit_learn_1_6_stored_it_transforms(path):
    X = table(missing=0.2)[0]
    imputer = impute.SimpleImputer().fit(X)
    expected = imputer.transform(X)
    vars(imputer).pop("_fill_dtype", None)
    np.testing.assert_array_equal(reopened(imputer, path).transform(X), expected)


def test_the_remainder_of_a_column_transformer_survives(path):
    X = pd.DataFrame(table()[0]).add_prefix("x")
    scaled = (preprocessing.StandardScaler(), ["x1"])
    model = compose.make_column_transformer(scaled, remainder="passthrough").fit(X)
    np.testing.assert_array_equal(reopened(model, path).transform(X), model.transform(X))


def test_a_set_is_saved_in_one_order(path):
    saved = set()
    for items in ([0, 8, 16], [16, 8, 0]):  # which collide, and so keep their order in a set
        model = hb.SVC()
        model.note = set(items)
        hb.save(model, path)
        saved.add(path.read_bytes())
    assert len(saved) == 1


def test_the_safetensors_library_reads_what_is_saved_and_writes_what_is_loaded(path):
    model = hb.SVC()
    model.arrays = [np.arange(6).astype(code).reshape(2, 3) for code in "?bBhHiIqQefd"]
    model.arrays += [np.empty((0, 4)), np.array(2.5)]
    hb.save(model, path)
    metadata, tensors = read_parts(path)
    write_with_checksum(path, metadata, tensors)
    for number, (found, array) in enumerate(zip(hb.load(path).arrays, model.arrays, strict=True)):
        np.testing.assert_array_equal(tensors[str(number)], array, strict=True)
        np.testing.assert_array_equal(found, array, strict=True)


def test_metadata_requests_survive(path):
    X, y = table()
    weights = np.exp(X[:, 0])
    with config_context(enable_metadata_routing=True):
        model = make_pipeline(
            preprocessing.StandardScaler().set_fit_request(sample_weight=False),
            hb.LogisticRegression().set_fit_request(sample_weight="importance"),
        ).fit(X, y, importance=weights)
        copy = clone(reopened(model, path)).fit(X, y, importance=weights)
    np.testing.assert_array_equal(output(copy, X), output(model, X))


def test_a_class_that_scikit_learn_lacks_affects_only_files_that_hold_it(path, monkeypatch):
    X, y = table()
    hb.save(CalibratedClassifierCV(hb.SVC(), cv=2).fit(X, y), path)
    monkeypatch.delattr(calibration, "_SigmoidCalibration")
    with pytest.raises(ValueError, match=r"_SigmoidCalibration, which scikit-learn .* not have"):
        hb.load(path)
    model = CalibratedClassifierCV(hb.SVC(), method="isotonic", cv=2).fit(X, y)
    np.testing.assert_array_equal(output(reopened(model, path), X), output(model, X))


WITH_LITTLE_MEMORY = """
import pathlib, resource, sys
import numpy as np
import hornbeam as hb

def attempt(spare_megabytes, action):
    used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + spare_megabytes * 2**20, before[1]))
    try:
        action()
        print("done")
    except MemoryError:
        print("refused")
    resource.setrlimit(resource.RLIMIT_AS, before)

path, model = pathlib.Path(sys.argv[1]), hb.SVC()
model.large = np.ones((3000, 3000))  # 72 MB
attempt(20, lambda: hb.save(model, path))
attempt(20, lambda: hb.load(path))
attempt(100, lambda: hb.load(path))
model.large = model.large.T  # which has to be copied
attempt(20, lambda: hb.save(model, path))
assert hb.load(path).large.all() and model.large.all() and list(path.parent.iterdir()) == [path]
"""


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="ASan aborts by design")
def test_too_little_memory_is_a_memory_error_and_loses_nothing(path):
    printed = subprocess.check_output([sys.executable, "-c", WITH_LITTLE_MEMORY, path], text=True)
    assert printed.split() == ["done", "refused", "done", "refused"]


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match=r"No space.*model\.safetensors"):
        hb.save(hb.SVC(), path)
    assert path.read_bytes() == b"old"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="POSIX permissions")
def test_the_umask_an_old_files_mode_and_links_are_honoured(path):
    before = os.umask(0o027)
    try:
        hb.save(hb.SVC(), path)
    finally:
        os.umask(before)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    path.chmod(0o600)
    link = path.with_name("latest")
    link.symlink_to(path)
    hb.save(hb.SVC(C=3), link)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert hb.load(path).C == 3


def test_every_cut_and_every_changed_byte_is_noticed_or_changes_nothing(path):
    X, y = table(30)
    model = hb.DecisionTreeClassifier(max_depth=2).fit(X, y)
    hb.save(model, path)
    whole = path.read_bytes()
    for place in range(0, len(whole), 7):
        path.write_bytes(whole[:place])
        with pytest.raises(ValueError, match="cut short"):
            hb.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            copy = hb.load(path)
        except ValueError:
            continue
        assert pickle.dumps(copy) == pickle.dumps(reopened(model, path))


def test_other_files_are_named_for_what_they_are(path):
    with pytest.raises(FileNotFoundError):
        hb.load(path)
    path.write_bytes(pickle.dumps(hb.SVC()))
    with pytest.raises(ValueError, match="not a model file"):
        hb.load(path)
    safetensors.numpy.save_file({"weights": np.ones(3)}, path)
    with pytest.raises(ValueError, match="not a hornbeam model"):
        hb.load(path)
    hb.save(hb.SVC(), path)
    metadata, tensors = read_parts(path)
    write_with_checksum(path, metadata | {"format": "99"}, tensors)
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        hb.load(path)


@pytest.mark.parametrize(
    "description",
    [
        {"object": ["subprocess.Popen", {}]},
        {"constant": "builtins.eval"},
        {"object": ["hornbeam.SVC", {"__class__": 1}]},
        {"object": ["hornbeam.SVC", {"_check_state": {"constant": "numpy.exp"}}]},
        {"object": ["sklearn.isotonic.IsotonicRegression", {"_build_f": 1}]},
        {"object": ["sklearn.tree.Tree", {}]},
        {"object": ["sklearn.pipeline.Parallel", {}]},
        {"object": ["sklearn.utils.Bunch", {}]},
        {"object": ["sklearn.os.PathLike", {}]},
        {"constant": "sklearn.datasets.load_files"},
        {"constant": "sklearn.pipeline.make_pipeline"},
        {"constant": "numpy.load"},
        {"distribution": ["describe", {"tuple": [1]}, {"dict": []}]},
        {"raw": ["0", "O", [1]]},
        {"tensor": "0"},
    ],
)
def test_a_file_can_name_only_what_is_allowed(description, path):
    hb.save(hb.SVC(), path)
    if "tensor" not in description:  # which is refused only for being no estimator
        description = {"object": ["hornbeam.SVC", {"note": description}]}
    metadata = read_parts(path)[0] | {"model": json.dumps(description)}
    write_with_checksum(path, metadata, {"0": np.ones(8, np.uint8)})
    with pytest.raises(ValueError, match="cannot be opened"):
        hb.load(path)


def mutated(array, rng):
    if array.ndim and rng.random() < 0.2:
        return (
            array[: rng.integers(len(array))]
            if rng.random() < 0.7
            else np.concatenate([array, array])
        )
    array = array.copy()
    array.reshape(-1).view(np.uint8)[rng.integers(array.nbytes)] = rng.choice([0, 1, 2, 127, 255])
    return array


def with_another_digit(text, rng):
    place = rng.choice([i for i, letter in enumerate(text) if letter.isdigit()])
    return text[:place] + rng.choice(["0", "1", "3", "70", "-1", "99999999999"]) + text[place + 1 :]


def with_another_node(text, rng):
    """The JSON with one value removed or replaced, also within a string that holds JSON."""
    tree = json.loads(text)

    def places(node):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            if isinstance(node[key], dict | list):
                yield from places(node[key])

    every = list(places(tree))
    node, key = every[rng.integers(len(every))]
    if isinstance(node[key], str) and node[key].startswith("{"):
        node[key] = with_another_node(node[key], rng)
    elif rng.random() < 0.4:
        del node[key]
    else:
        node[key] = [None, "x", -1, 0.5, True, [], [[]], {}][rng.integers(8)]
    return json.dumps(tree)


def mutants(cls, X, y, path, rng):
    """Ways to open a model with one thing changed, past the checksum."""
    model = small(cls).fit(X, y)
    hb.save(model, path)
    metadata, tensors = read_parts(path)
    state = model.__getstate__()
    header, arrays = state["_state"]

    def spoil(text, arrays):
        if rng.random() < 0.6:
            return rng.choice([with_another_digit, with_another_node])(text, rng), arrays
        name = rng.choice(
            sorted(name for name, array in arrays.items() if array.size and array.dtype != object)
        )
        return text, arrays | {name: mutated(arrays[name], rng)}

    def from_file():
        description, spoiled = spoil(metadata["model"], tensors)
        write_with_checksum(path, metadata | {"model": description}, spoiled)
        return hb.load(path)

    def from_pickle():
        copy = cls.__new__(cls)
        copy.__setstate__(state | {"_state": spoil(header, arrays)})
        return copy

    return [from_file, from_pickle] * 60


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("cls", EVERY)
def test_mutated_files_and_pickles_neither_crash_nor_hang(cls, path):
    X, y = data_for(cls)
    X, y = X[:40], y[:40]
    outcomes = set()
    for open_one in mutants(cls, X, y, path, np.random.default_rng(0)):
        try:
            model = open_one()
        except ValueError:
            outcomes.add("refused")
            continue
        try:
            assert len(output(model, X)) == len(X)
            outcomes.add("works")
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError):
            outcomes.add("fails cleanly")
    assert {"refused", "works"} <= outcomes
