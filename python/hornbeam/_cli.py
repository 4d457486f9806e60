"""The `hornbeam` command."""

import argparse
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import accuracy_score, cohen_kappa_score
from sklearn.model_selection import StratifiedKFold

import hornbeam

FOLDS = 5
SEED = 0
LEARNERS = (
    hornbeam.RandomForestClassifier,
    hornbeam.MLPClassifier,
    hornbeam.LogisticRegression,
    hornbeam.Perceptron,
    hornbeam.DecisionTreeClassifier,
)


def compare() -> None:
    """Cross-validate each classifier on scikit-learn's bundled digits."""
    X, y = load_digits(return_X_y=True)
    folds = list(StratifiedKFold(FOLDS, shuffle=True, random_state=SEED).split(X, y))
    print(f"digits: {len(X)} rows, {X.shape[1]} columns, {len(set(y))} classes")
    print(f"means over {FOLDS} folds\n")
    print(f"{'learner':<24}{'accuracy':>9}{'kappa':>8}{'fit ms':>9}{'predict ms':>12}")
    for learner in LEARNERS:
        results = [
            _run_fold(learner(random_state=SEED), X[train], y[train], X[test], y[test])
            for train, test in folds
        ]
        accuracy, kappa, fit, predict = np.mean(results, axis=0)
        print(
            f"{learner.__name__:<24}{accuracy:>9.3f}{kappa:>8.3f}"
            f"{1000 * fit:>9.1f}{1000 * predict:>12.2f}"
        )


def _run_fold(model: Any, X: Any, y: Any, X_test: Any, y_test: Any) -> tuple[float, ...]:
    """Return accuracy, kappa, and the seconds to fit and to predict."""
    start = perf_counter()
    model.fit(X, y)
    fitted = perf_counter()
    predicted = model.predict(X_test)
    end = perf_counter()
    scores = accuracy_score(y_test, predicted), cohen_kappa_score(y_test, predicted)
    return *scores, fitted - start, end - fitted


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="hornbeam", description=hornbeam.__doc__)
    parser.add_argument("--version", action="version", version=hornbeam.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    command = commands.add_parser("compare", help=compare.__doc__, description=compare.__doc__)
    command.set_defaults(run=compare)
    parser.parse_args(arguments).run()
