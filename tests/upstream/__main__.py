"""Runs scikit-learn's installed tests on hornbeam's classes: `python tests/upstream [options]`.

Tests that fit no hornbeam estimator and pass are not counted. Each failure must be listed in
failures.toml, and each test listed there must still fail.
"""

import sys
import tomllib
from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest

import hornbeam
from hornbeam._base.estimator import Estimator

SUITES = {
    "tree": ["tree", "monotonic_tree"],
    "ensemble": ["forest", "iforest", "weight_boosting", "bagging"],
    "neural_network": ["mlp", "rbm"],
    "linear_model": ["base", "logistic", "perceptron"],
    "svm": ["svm", "sparse"],
}


def substitute():
    """Wherever a test may import one of their classes from, it now finds ours."""
    packages = [import_module(f"sklearn.{name}") for name in SUITES]
    for package in packages:
        for name in set(package.__all__) & set(hornbeam.__all__):
            setattr(package, name, getattr(hornbeam, name))


class Tally:
    def __init__(self, reasons):
        self.reasons, self.counts, self.failed, self.is_ours = reasons, Counter(), set(), False
        original = Estimator._keep_parameters

        def noting(estimator, arguments):
            self.is_ours = True
            original(estimator, arguments)

        Estimator._keep_parameters = noting

    def pytest_runtest_setup(self, item):
        self.is_ours = False
        parts = item.path.parents[1].name, item.path.stem, item.originalname
        self.key = ".".join(part.removeprefix("test_") for part in parts)

    def pytest_runtest_logreport(self, report):
        key = self.key
        if report.failed:
            self.failed.add(key)
            self.counts[self.reasons.get(key, "UNEXPECTED")] += 1
        elif report.when == "call" and report.passed and self.is_ours:
            self.counts["passed"] += 1


def main():
    listed = tomllib.loads((Path(__file__).parent / "failures.toml").read_text("utf-8"))
    reasons = {key: kind for kind, why in listed.items() for keys in why.values() for key in keys}
    substitute()
    tally = Tally(reasons)
    modules = [f"sklearn.{own}.tests.test_{name}" for own in SUITES for name in SUITES[own]]
    pytest.main(
        [
            "-c",
            "/dev/null",
            "-p",
            "no:cacheprovider",
            "-q",
            "--tb=no",
            *sys.argv[1:],
            "--pyargs",
            *modules,
        ],
        [tally],
    )
    print(dict(tally.counts))
    print("Fail, but are not listed:", sorted(tally.failed - reasons.keys()))
    print("Listed, but do not fail:", sorted(reasons.keys() - tally.failed))
    return int(tally.failed != reasons.keys())


if __name__ == "__main__":
    sys.exit(main())
