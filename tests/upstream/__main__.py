"""Runs scikit-learn's installed tests on hornbeam's classes.

    python tests/upstream [--jobs 2] [--only PATTERN] [pytest's options]

failures.toml says how many cases of each test fail, and why. Any other number is an error, except
that fewer may fail of those that depend on draws or rounding, which vary with the processor. Cases
that pass without making one of hornbeam's estimators are not counted.
"""

import argparse
import os
import re
import sys
import tomllib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import pytest
import sklearn
from selection import may_use_hornbeam

import hornbeam
from hornbeam._base.estimator import Estimator

SUITES = {
    "ensemble": "forest iforest weight_boosting bagging gradient_boosting",
    "ensemble._hist_gradient_boosting": "gradient_boosting warm_start monotonic_constraints",
    "linear_model": """
        logistic base perceptron ridge coordinate_descent sparse_coordinate_descent sgd""",
    "neighbors": "neighbors",
    "neural_network": "mlp rbm",
    "svm": "svm sparse",
    "tree": "tree monotonic_tree",
}
MODULES = {
    f"{package.rpartition('._')[2]}.{name}": f"sklearn.{package}.tests.test_{name}"
    for package, names in SUITES.items()
    for name in names.split()
}
PYTEST_OPTIONS = "-qq --tb=no -rN --disable-warnings --assert=plain -p no:cacheprovider"


class Recorder:
    """A pytest plugin that counts the outcomes of each test's cases."""

    def __init__(self, suite):
        self.suite, self.passed, self.failed = suite, Counter(), Counter()

    def pytest_collection_modifyitems(self, items):
        items[:] = filter(may_use_hornbeam, items)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        self.test = f"{self.suite}.{item.originalname.removeprefix('test_')}"
        self.made_estimator = False
        keep_parameters = Estimator._keep_parameters

        def note(estimator, arguments):
            self.made_estimator = True
            keep_parameters(estimator, arguments)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Estimator, "_keep_parameters", note)
            return (yield)

    def pytest_runtest_logreport(self, report):
        if report.failed:
            self.failed[self.test] += 1
        elif report.when == "call":
            self.passed[self.test] += report.passed and self.made_estimator


def run_suite(suite, options):
    hornbeam.patch_sklearn()
    recorder = Recorder(suite)
    arguments = ["-c", os.devnull, *PYTEST_OPTIONS.split(), *options, "--pyargs", MODULES[suite]]
    code = pytest.main(arguments, [recorder])
    may_be_empty = options and code == pytest.ExitCode.NO_TESTS_COLLECTED
    if code not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED) and not may_be_empty:
        raise RuntimeError(f"{suite} did not run: {code!r}")
    return dict(recorder.passed), dict(recorder.failed)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--jobs", type=int, default=1, help="how many processes")
    parser.add_argument("--only", default="", metavar="PATTERN", help="suites, such as svm.sparse")
    arguments, options = parser.parse_known_args()
    suites = [suite for suite in MODULES if re.match(arguments.only, suite)]
    passed, failed = Counter(), Counter()
    with ProcessPoolExecutor(arguments.jobs, get_context("fork")) as pool:
        for passes, failures in pool.map(partial(run_suite, options=options), suites):
            passed.update(passes)
            failed.update(failures)

    listed = tomllib.loads(Path(__file__).with_name("failures.toml").read_text("utf-8"))
    release = listed.pop("release")
    expected, kinds = Counter(), {}
    for kind, reasons in listed.items():
        for tests in reasons.values():
            expected.update(tests)
            kinds |= dict.fromkeys(tests, kind)
    totals = Counter(passed=passed.total())
    for test, count in failed.items():
        totals[kinds.get(test, "unlisted")] += count
    print(f"scikit-learn {sklearn.__version__} (the list is for {release}): {dict(totals)}")

    is_whole = not (arguments.only or options)
    tests = {*passed, *failed, *(expected if is_whole else ())}
    lucky = {
        test for test in tests if kinds.get(test) == "private" and failed[test] < expected[test]
    }
    wrong = sorted(test for test in tests - lucky if failed[test] != expected[test])
    for test in wrong:
        print(f"{test}: {failed[test]} cases fail, but {expected[test]} are listed")
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
