"""Test-then-train over a stream, and single rows, beside River."""

import pickle
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from scipy.sparse import csr_array, issparse

import hornbeam
from bench.estimators import Estimator, Hornbeam

RIVER_MODELS = {
    "HoeffdingTreeClassifier": "tree.HoeffdingTreeClassifier",
    "HoeffdingTreeRegressor": "tree.HoeffdingTreeRegressor",
    "StreamingRandomForestClassifier": "forest.ARFClassifier",
    "MondrianForestClassifier": "forest.AMFClassifier",
    "MondrianForestRegressor": "forest.AMFRegressor",
}


def as_dicts(X):
    """Rows as River takes them. Missing values, and a sparse table's zeros, are left out."""
    if not issparse(X):
        return [{j: v for j, v in enumerate(row) if v == v} for row in np.asarray(X).tolist()]
    X = csr_array(X)
    pairs = zip(*(np.split(array, X.indptr[1:-1]) for array in (X.indices, X.data)), strict=True)
    return [dict(zip(j.tolist(), v.tolist(), strict=True)) for j, v in pairs]


class HornbeamStream(Hornbeam):
    def fit(self, X, y, weights):
        report = hornbeam.prequential(self.model, X, y)
        self.model, self.quality = report.estimator, report.over_time["accuracy"][-1]

    def predict_row(self, row):
        return self.model.predict_proba(row)

    def learn_row(self, row, label):
        self.model.partial_fit(row, label)


class River(Estimator):
    """Its rows are made into dicts outside the timed call."""

    is_threaded = False

    def __init__(self, learner):
        module, name = RIVER_MODELS[learner.__name__].split(".")
        cls = getattr(import_module(f"river.{module}"), name)
        self.name, self.build = "River", lambda: cls(**{"seed": 0} if module == "forest" else {})

    def fit(self, X, y, weights):
        model, right = self.build(), 0
        for row, label in zip(X, y.tolist(), strict=True):
            right += model.predict_one(row) == label
            model.learn_one(row, label)
        self.model, self.quality = model, right / (len(X) - 1)

    def predict_row(self, row):
        return self.model.predict_proba_one(row)

    def learn_row(self, row, label):
        self.model.learn_one(row, label)

    def saved_bytes(self):
        return len(pickle.dumps(self.model))


class RiverInBatches(River):
    """Learns from one table, and predicts another."""

    def prepare(self, X):
        return as_dicts(X)

    def fit(self, X, y, weights):
        self.model = self.build()
        extras = [{}] * len(y) if weights is None else [{"w": w} for w in weights.tolist()]
        for row, target, extra in zip(X, y.tolist(), extras, strict=True):
            self.model.learn_one(row, target, **extra)

    def predict(self, X):
        return np.array([*map(self.model.predict_one, X)])

    def predict_row(self, row):
        return getattr(self.model, "predict_proba_one", self.model.predict_one)(row[0])


def beside_river(case, threads):
    ours = HornbeamStream("hornbeam", case.learner, {"random_state": 0, "n_jobs": threads})
    return [ours, *([River(case.learner)] if find_spec("river") else [])]
