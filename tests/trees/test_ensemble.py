"""The one tree ensemble, built by hand as gradient boosting builds it, against its single trees."""

import tracemalloc

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.base import ClassifierMixin

import hornbeam as hb
from helpers import table
from hornbeam import _core
from hornbeam._trees.base import TreeModel
from hornbeam._trees.ensemble import TreeEnsemble
from hornbeam.export import to_onnx
from onnx_helpers import run_graph

LINKS = {
    "identity": (1, 1, lambda scores: scores),
    "exp": (1, 1, np.exp),
    "logistic": (1, 2, lambda scores: np.c_[expit(-2 * scores), expit(2 * scores)]),
    "softmax": (3, 1, lambda scores: softmax(scores, axis=1)),
}


class Boosted(TreeModel):
    def __init__(self, link="identity"):
        self.link, self.n_jobs, self.categorical_features = link, None, None

    def fit(self, X, y=None):
        rng = np.random.default_rng(0)
        self._read_table(X)
        self.trees = [
            hb.DecisionTreeRegressor(max_depth=depth).fit(X, rng.normal(size=len(X)))
            for depth in (1, 2, 9, 3, 9, 4)
        ]
        self._forest = _core.Forest.join([tree._forest for tree in self.trees])
        self.base, self.weights = rng.normal(size=LINKS[self.link][0]), rng.random(6)
        self.classes_ = np.arange(max(len(self.base), 2))
        return self

    def _ensemble(self):
        options = {"link": self.link, "scale": LINKS[self.link][1], "allows_infinity": True}
        return TreeEnsemble(self._forest, self.weights, self.base, **options)

    def naive_scores(self, X):
        scores = np.tile(self.base, (len(X), 1))
        for index, tree in enumerate(self.trees):
            values = tree.predict(X.clip(-1e300, 1e300))
            scores[:, index % len(self.base)] += self.weights[index] * values
        return scores


class BoostedClassifier(ClassifierMixin, Boosted):
    pass


@pytest.mark.parametrize("link", LINKS)
def test_a_boosted_ensemble_predicts_explains_and_exports(link):
    X = table(missing=0.1)[0].astype(np.float64)
    is_classifier = link in ("logistic", "softmax")
    model = (BoostedClassifier if is_classifier else Boosted)(link).fit(X)
    X[::7, 0], X[::5, 1] = np.inf, -np.inf
    ensemble, scores = model._ensemble(), model.naive_scores(X)
    predictions = LINKS[link][2](scores)
    np.testing.assert_array_equal(ensemble.scores((X,)), scores)
    np.testing.assert_array_equal(ensemble.scores((X[:1],)), scores[:1])
    np.testing.assert_allclose(ensemble.predict((X,)), predictions)
    explained = model.shap_values(X).sum(axis=1) + model.expected_value_
    np.testing.assert_allclose(explained, scores.squeeze(), atol=1e-12)
    found = run_graph(to_onnx(model), X)
    if is_classifier:
        best = ensemble.classes((X,), [len(model.classes_)])
        np.testing.assert_array_equal(best, predictions.argmax(axis=1))
        np.testing.assert_array_equal(found["label"], best)
    name = "probabilities" if is_classifier else "prediction"
    np.testing.assert_allclose(found[name], predictions.squeeze(), atol=1e-12)
    for call in ("scores", "leaves", "shap_values"):
        with pytest.raises(ValueError, match="infinity"):
            getattr(ensemble._replace(allows_infinity=False), call)((X,))


def test_parts_that_disagree_are_refused():
    X, y = table()
    forest = hb.RandomForestRegressor(3).fit(X, np.c_[y, y])._forest
    with pytest.raises(ValueError, match="weights"):
        TreeEnsemble(forest, weights=np.ones(2)).scores((X,))
    with pytest.raises(ValueError, match="base score"):
        TreeEnsemble(forest, base=np.ones(3)).shap_values((X,))


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("model", [hb.DecisionTreeClassifier(), hb.RandomForestClassifier(3)])
def test_predict_holds_no_array_of_rows_by_classes(model):
    X = np.random.default_rng(0).random((4000, 2))
    model.fit(X[:1000], np.arange(1000))
    tracemalloc.start()
    labels = model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * len(X)
    np.testing.assert_array_equal(labels, model.predict_proba(X).argmax(axis=1))
