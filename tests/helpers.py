import subprocess
import sys
import textwrap
from contextlib import contextmanager

import numpy as np
import pandas as pd
import sklearn

import hornbeam

SKLEARN_RELEASE = tuple(map(int, sklearn.__version__.split(".")[:2]))
PUBLIC = [own for own in map(vars(hornbeam).get, hornbeam.__all__) if isinstance(own, type)]
PUBLIC.remove(hornbeam.DQNAgent)  # it learns from no table: see tests/reinforcement
TREES = [hornbeam.DecisionTreeClassifier, hornbeam.DecisionTreeRegressor]
FORESTS = [hornbeam.RandomForestClassifier, hornbeam.RandomForestRegressor]
TREE_MODELS = TREES + FORESTS
EXTRA_TREES = [hornbeam.ExtraTreesClassifier, hornbeam.ExtraTreesRegressor]
MULTIWAY = [hornbeam.ID3Classifier, hornbeam.C45Classifier]
BOOSTERS = [hornbeam.AdaBoostClassifier, hornbeam.AdaBoostRegressor]
BAGGERS = [hornbeam.BaggingClassifier, hornbeam.BaggingRegressor]
ENSEMBLES = [*BOOSTERS, *BAGGERS, hornbeam.MajorityBoostClassifier]
HISTOGRAM_BOOSTERS = [
    hornbeam.HistGradientBoostingClassifier,
    hornbeam.HistGradientBoostingRegressor,
]
EXACT_BOOSTERS = [hornbeam.GradientBoostingClassifier, hornbeam.GradientBoostingRegressor]
# All that split continuous columns.
TREE_FAMILY = [
    *TREE_MODELS,
    *EXTRA_TREES,
    *ENSEMBLES,
    *EXACT_BOOSTERS,
    hornbeam.C45Classifier,
    hornbeam.IsolationForest,
]
NETWORKS = [hornbeam.MLPClassifier, hornbeam.MLPRegressor]
LINEAR = [
    hornbeam.LinearRegression,
    hornbeam.LogisticRegression,
    hornbeam.Perceptron,
    hornbeam.LinearSVC,
    hornbeam.Ridge,
    hornbeam.Lasso,
    hornbeam.ElasticNet,
    hornbeam.SGDClassifier,
    hornbeam.SGDRegressor,
]
NUMERIC = [
    *NETWORKS,
    *LINEAR,
    hornbeam.SVC,
    hornbeam.SVR,
    hornbeam.KNeighborsClassifier,
    hornbeam.KNeighborsRegressor,
]
HOEFFDING = [
    hornbeam.HoeffdingTreeClassifier,
    hornbeam.HoeffdingTreeRegressor,
    hornbeam.StreamingRandomForestClassifier,
]
MONDRIAN = [hornbeam.MondrianForestClassifier, hornbeam.MondrianForestRegressor]
STREAMS = HOEFFDING + MONDRIAN
MORE_NETWORKS = [
    hornbeam.RBFNetworkClassifier,
    hornbeam.RBFNetworkRegressor,
    hornbeam.MixtureDensityRegressor,
    hornbeam.DeepBeliefClassifier,
    hornbeam.ConvNetClassifier,
]
RECURRENT = [hornbeam.RecurrentClassifier, hornbeam.RecurrentRegressor]
AUTO = [hornbeam.AutoClassifier, hornbeam.AutoRegressor]
# All that predict from a table of continuous columns.
ESTIMATORS = [
    *TREE_FAMILY,
    *HISTOGRAM_BOOSTERS,
    *NUMERIC,
    hornbeam.NaiveBayesClassifier,
    *STREAMS,
    *MORE_NETWORKS,
]


def small(cls, **parameters):
    """A seeded estimator that fits quickly."""
    quick = {
        "n_estimators": 7,
        "random_state": 0,
        "grace_period": 10,
        "pretrain_iter": 1,
        "n_iter": 2,
        "tau": 0.5,
        "cv": 2,
    } | ({"max_iter": 5} if hasattr(cls, "beta_1") or cls in HISTOGRAM_BOOSTERS else {})
    if issubclass(cls, hornbeam.ElasticNet):
        quick["alpha"] = 0.01  # the default would leave no coefficient
    accepted = cls().get_params()
    if "n_jobs" not in accepted:  # a Hoeffding tree has no use for threads
        parameters.pop("n_jobs", None)
    return cls(**{name: quick[name] for name in quick.keys() & accepted} | parameters)


def table(rows=300, columns=6, classes=3, missing=0.0, seed=0):
    """Noisy data whose integer target suits classifiers and regressors alike."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    score = X[:, 0] + X[:, 1] * X[:, -1] + rng.normal(scale=0.5, size=rows)
    y = score.argsort().argsort() * classes // rows
    X[rng.random(X.shape) < missing] = np.nan
    return X, y


def sequences(rows=60):
    X, y = table(rows, 10)
    return X.reshape(rows, 5, 2), y


def data_for(cls, rows, columns):
    """`table` in a form that this class takes."""
    X, y = table(rows, columns)
    if cls is hornbeam.ID3Classifier:
        X = X.round()
    elif cls is hornbeam.BernoulliRBM:
        X = 1 / (1 + np.exp(X))
    return X.reshape(rows, -1, 2) if cls in RECURRENT else X, y


def mixed_table(rows=400, seed=0):
    """A frame with every kind of column, gaps in each, and a label that depends on most."""
    rng = np.random.default_rng(seed)
    colour = rng.choice(["red", "green", "blue", "black", "white"], rows)
    town = rng.integers(0, 70, rows)
    day = rng.integers(0, 1000, rows)
    size = rng.normal(size=rows)
    frame = pd.DataFrame(
        {
            "colour": colour,
            "town": pd.Categorical([f"town {number}" for number in town]),
            "size": size,
            "flag": pd.array(rng.random(rows) < 0.5, "boolean"),
            "day": np.datetime64("2020-01-01", "us") + day * np.timedelta64(1, "D"),
            "wait": rng.integers(0, 10**6, rows).astype("m8[ms]"),
            "serial": pd.array(2**62 + rng.integers(0, 100, rows), "Int64"),
        }
    )
    score = np.isin(colour, ["red", "black"]) + (town % 3 == 0) * 1.0 + (day > 500) + size / 2
    return frame.mask(rng.random(frame.shape) < 0.05), (score > 1.2).astype(int)


def output(model, X):
    """The finest prediction that the model gives."""
    methods = ("predict_proba", "decision_function", "predict", "transform")
    found = next(getattr(model, name) for name in methods if hasattr(model, name))(X)
    return found.toarray() if hasattr(found, "toarray") else found


def reopened(model, path):
    hornbeam.save(model, path)
    return hornbeam.load(path)


def fingerprint(model):
    """Every stored bit of the model's trees."""
    return {name: array.tobytes() for name, array in model._forest.to_arrays(1).items()}


def run_python(code, **options):
    """Run a script in a new interpreter, and return what it printed."""
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        capture_output=True,
        text=True,
        timeout=600,
        **options,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@contextmanager
def frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        yield
    finally:
        sys.setswitchinterval(before)


def assert_strictly_close(found, expected, **tolerances):
    """With equal shapes and dtypes, which `assert_allclose` can check only from NumPy 2."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(found, expected, **tolerances)
