"""`patch_sklearn`, `hornbeam run`, and the names that hornbeam lacks."""

import multiprocessing
import pickle
import subprocess
import sys
from unittest import mock

import pytest
from sklearn import ensemble, linear_model, neighbors, neural_network, svm, tree
from sklearn.utils import all_estimators

import hornbeam as hb
from helpers import table

PACKAGES = ensemble, linear_model, neighbors, neural_network, svm, tree


@pytest.fixture
def patched():
    hb.patch_sklearn()
    yield
    hb.unpatch_sklearn()


def run(folder, source, *arguments, options=()):
    (folder / "script.py").write_text(source)
    command = [sys.executable, "-m", "hornbeam", "run", *options, folder / "script.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def public_classes():
    return {name: getattr(package, name) for package in PACKAGES for name in package.__all__}


def test_every_class_of_the_same_name_is_replaced_and_restored():
    originals = public_classes()
    shared = dict(all_estimators()).keys() & set(hb.__all__)
    try:
        hb.patch_sklearn()
        hb.patch_sklearn()
        assert public_classes() == originals | {name: getattr(hb, name) for name in shared}
    finally:
        hb.unpatch_sklearn()
    assert public_classes() == originals
    assert "SVC" in shared


def test_scikit_learn_keeps_its_own_classes_whenever_it_imports_them(patched):
    for module, library in [("sklearn.late", "sklearn"), ("sklearn_user", "hornbeam")]:
        namespace = {"__name__": module}
        exec("from sklearn.svm import SVC", namespace)
        assert namespace["SVC"].__module__.split(".")[0] == library
    embedding = ensemble.RandomTreesEmbedding(2).fit(table(30)[0])
    copy = pickle.loads(pickle.dumps(embedding))
    assert type(copy.estimators_[0]).__module__.startswith("sklearn.")


def test_a_mock_is_not_replaced(patched):
    with mock.patch("sklearn.svm.SVC") as fake:
        assert svm.SVC is fake
    assert svm.SVC is hb.SVC


def test_a_script_runs_as_under_python(tmp_path):
    (tmp_path / "beside.py").write_text("from sklearn.svm import SVC")
    source = """
import sys, warnings, beside
print(__name__, sys.argv[1:], beside.SVC.__module__)
warnings.warn("from the script")
sys.exit(7)
"""
    result = run(tmp_path, source, "--", "-v", "--help", options=["-v"])
    assert result.stdout == "__main__ ['--', '-v', '--help'] hornbeam\n"
    assert result.returncode == 7
    assert "script.py:4: UserWarning: from the script" in result.stderr
    assert result.stderr.startswith("hornbeam: replaced: AdaBoostClassifier, ")
    assert result.stderr.endswith("hornbeam: used: SVC\n")


def test_an_error_is_traced_from_the_script(tmp_path):
    result = run(tmp_path, "raise ValueError('mine')")
    first, place, *_, last = result.stderr.splitlines()
    assert (first, last) == ("Traceback (most recent call last):", "ValueError: mine")
    assert "script.py" in place
    assert result.returncode == 1


@pytest.mark.parametrize(("script", "message"), [([], "Name a script"), (["no.py"], "at no.py")])
def test_a_missing_script_is_named(script, message):
    from hornbeam._cli import main

    with pytest.raises(SystemExit, match=message):
        main(["run", *script])


WORKERS = """
import multiprocessing, sys
import joblib
from sklearn import svm
from sklearn.tree import DecisionTreeClassifier

def libraries():
    from sklearn.linear_model import Perceptron
    return {cls.__module__ for cls in (svm.SVC, DecisionTreeClassifier, Perceptron)}

if __name__ == "__main__":
    print(*joblib.Parallel(2)([joblib.delayed(libraries)()])[0])
    for method in START_METHODS:
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(*pool.apply(libraries))
"""


def test_workers_are_patched_however_they_start(tmp_path):
    # Newer Pythons also list the methods that joblib registers, which a plain Pool cannot use.
    methods = {"fork", "forkserver", "spawn"} & set(multiprocessing.get_all_start_methods())
    result = run(tmp_path, f"START_METHODS = {methods}{WORKERS}")
    expected = ["hornbeam"] * (1 + len(methods))
    assert result.stdout.split() == expected, result.stderr


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("GaussianNB", r"Use hornbeam\.NaiveBayesClassifier\(\)"),
        ("PCA", r"from sklearn\.decomposition import PCA"),
        ("Nonesuch", "Nonesuch"),
    ],
)
def test_a_name_that_is_lacking_says_what_to_use(name, advice):
    assert not hasattr(hb, name)
    with pytest.raises(AttributeError, match=advice):
        getattr(hb, name)
    with pytest.raises(ImportError, match=advice):
        exec(f"from hornbeam import {name}")


def test_plot_is_imported_when_it_is_first_used():
    pytest.importorskip("matplotlib")
    program = """
import sys, hornbeam
assert "matplotlib" not in sys.modules and "gymnasium" not in sys.modules
hornbeam.plot.plot_roc
"""
    subprocess.run([sys.executable, "-c", program], check=True)
