"""Test-then-train over a stream, and single rows, beside River."""

import pickle
from importlib.util import find_spec

import hornbeam
from bench.estimators import Estimator, Hornbeam


class HornbeamStream(Hornbeam):
    def fit(self, X, y, weights):
        report = hornbeam.prequential(self.model, X, y)
        self.model, self.quality = report.estimator, report.over_time["accuracy"][-1]

    def learn_row(self, row, label):
        self.model.partial_fit(row, label)


class River(Estimator):
    """Its rows are made into dicts outside the timed call."""

    def __init__(self, learner):
        from river import forest, tree

        self.name = "River"
        self.build = {
            hornbeam.HoeffdingTreeClassifier: tree.HoeffdingTreeClassifier,
            hornbeam.StreamingRandomForestClassifier: lambda: forest.ARFClassifier(seed=0),
            hornbeam.MondrianForestClassifier: lambda: forest.AMFClassifier(seed=0),
        }[learner]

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


def beside_river(case, threads):
    ours = HornbeamStream("hornbeam", case.learner, {"random_state": 0, "n_jobs": threads})
    return [ours, *([River(case.learner)] if find_spec("river") else [])]
