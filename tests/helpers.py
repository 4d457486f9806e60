import subprocess
import sys
import textwrap

import numpy as np

import hornbeam

TREES = [hornbeam.DecisionTreeClassifier, hornbeam.DecisionTreeRegressor]
FORESTS = [hornbeam.RandomForestClassifier, hornbeam.RandomForestRegressor]
TREE_MODELS = TREES + FORESTS
NETWORKS = [hornbeam.MLPClassifier, hornbeam.MLPRegressor]
NUMERIC = [*NETWORKS, hornbeam.LinearRegression, hornbeam.LogisticRegression, hornbeam.Perceptron]
ESTIMATORS = TREE_MODELS + NUMERIC


def small(cls, **parameters):
    """A seeded estimator that fits quickly."""
    quick = {"n_estimators": 7} if cls in FORESTS else {"max_iter": 5} if cls in NETWORKS else {}
    seed = {} if cls is hornbeam.LinearRegression else {"random_state": 0}
    return cls(**seed | quick | parameters)


def table(rows=300, columns=6, classes=3, missing=0.0, seed=0):
    """Noisy data whose integer target suits classifiers and regressors alike."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    score = X[:, 0] + X[:, 1] * X[:, -1] + rng.normal(scale=0.5, size=rows)
    y = score.argsort().argsort() * classes // rows
    X[rng.random(X.shape) < missing] = np.nan
    return X, y


def output(model, X):
    """The finest prediction that the model gives."""
    methods = ("predict_proba", "decision_function", "predict")
    return next(getattr(model, name) for name in methods if hasattr(model, name))(X)


def fingerprint(model):
    """Every stored bit of the model's trees."""
    return {name: array.tobytes() for name, array in model._forest.to_arrays(1).items()}


def run_python(code, **options):
    """Run a script in a new interpreter, and return what it printed."""
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        capture_output=True,
        text=True,
        timeout=120,
        **options,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()
