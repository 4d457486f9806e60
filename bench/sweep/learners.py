"""The learners of the sweep: every public estimator, and its main options."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit
from sklearn.base import is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

import hornbeam as hb
from bench.sweep.shapes import ONLY_FOR_CLASSIFIERS, SHAPES

LONG = "2M rows"


@dataclass
class Learner:
    cls: type
    settings: dict = field(default_factory=dict)
    option: str = ""
    # Settings on two million rows that the peers finish in seconds; None if there are none.
    if_long: dict | None = field(default_factory=dict)
    max_rows: int | None = None
    convert: Callable | None = None
    skips: tuple = ()

    @property
    def name(self):
        return f"{self.cls.__name__}, {self.option}" if self.option else self.cls.__name__

    def suits(self, shape):
        model = self.cls(**self.settings)
        takes = {
            LONG: self.if_long is not None,
            "missing": get_tags(model).input_tags.allow_nan,
            "weights": has_fit_parameter(model, "sample_weight"),
            **dict.fromkeys(ONLY_FOR_CLASSIFIERS, is_classifier(model)),
        }
        return takes.get(shape, True) and shape not in self.skips

    def settings_on(self, shape):
        return self.settings | (self.if_long if shape == LONG else {})


def as_images(X):
    return X.reshape(len(X), math.isqrt(X.shape[1]), -1)


def as_shares(X):
    return X.minimum(1) if hasattr(X, "minimum") else expit(X * np.float32(3))


def boosted(cls):
    return Learner(cls, {"n_estimators": 10}, if_long={"n_estimators": 2})


def bagged(cls, member):
    long = {"n_estimators": 2, "estimator": member(max_depth=6)}
    return Learner(cls, {"n_estimators": 4}, if_long=long)


def tree(cls, option="", **settings):
    return Learner(cls, settings, option, {"max_depth": 6})


def forest(cls, option="", **settings):
    return Learner(
        cls, {"n_estimators": 10, **settings}, option, {"n_estimators": 2, "max_depth": 8}
    )


def network(cls, option="", **settings):
    return Learner(cls, {"max_iter": 5, "batch_size": 200, **settings}, option, {"max_iter": 1})


def on_images(cls):
    settings = {"max_iter": 2, "batch_size": 128}
    return Learner(cls, settings, if_long=None, convert=as_images, skips=("frame", "sparse"))


def quadratic(cls, option="", **settings):
    return Learner(cls, settings, option, None, 3000)


def streaming_forest(cls):
    """River takes minutes on the tables that are skipped."""
    return Learner(cls, if_long=None, max_rows=1000, skips=("10k columns", "sparse"))


FAMILIES = {
    "Trees": [
        tree(hb.DecisionTreeClassifier),
        tree(hb.DecisionTreeClassifier, "entropy", criterion="entropy"),
        tree(hb.DecisionTreeRegressor),
        Learner(hb.C45Classifier, if_long=None),
        Learner(hb.ID3Classifier, skips=tuple(SHAPES.keys() - {"ties"})),
    ],
    "Forests": [
        forest(hb.RandomForestClassifier),
        forest(hb.RandomForestClassifier, "out-of-bag", oob_score=True, min_samples_leaf=5),
        forest(hb.RandomForestRegressor, max_features=0.3),
        forest(hb.ExtraTreesClassifier),
        forest(hb.ExtraTreesRegressor, max_features=0.3),
        Learner(hb.IsolationForest, {"n_estimators": 100}),
    ],
    "Boosting, bagging": [
        boosted(hb.AdaBoostClassifier),
        boosted(hb.AdaBoostRegressor),
        Learner(hb.MajorityBoostClassifier),
        bagged(hb.BaggingClassifier, hb.DecisionTreeClassifier),
        bagged(hb.BaggingRegressor, hb.DecisionTreeRegressor),
    ],
    "Gradient boosting": [
        Learner(cls, {"max_iter": 10}, if_long={"max_iter": 3})
        for cls in (hb.HistGradientBoostingClassifier, hb.HistGradientBoostingRegressor)
    ],
    "Linear": [
        Learner(hb.LinearRegression),
        Learner(hb.LogisticRegression),
        Learner(
            hb.LogisticRegression,
            {"solver": "liblinear", "l1_ratio": 1},
            "L1",
            skips=("200 classes",),
        ),
        Learner(hb.Ridge),
        Learner(hb.Lasso, {"alpha": 0.01}),
        Learner(hb.ElasticNet, {"alpha": 0.01}),
        Learner(hb.SGDClassifier),
        Learner(hb.SGDRegressor),
        Learner(hb.Perceptron),
        Learner(hb.LinearSVC),
    ],
    "Kernel, neighbours, Bayes": [
        quadratic(hb.SVC),
        quadratic(hb.SVC, "polynomial", kernel="poly"),
        quadratic(hb.SVR),
        Learner(hb.KNeighborsClassifier),
        Learner(hb.KNeighborsRegressor),
        Learner(hb.NaiveBayesClassifier),
    ],
    "Networks": [
        network(hb.MLPClassifier),
        Learner(hb.MLPClassifier, {"solver": "lbfgs", "max_iter": 10}, "L-BFGS", None),
        network(hb.MLPRegressor),
        network(hb.MixtureDensityRegressor),
        Learner(hb.RBFNetworkClassifier, {"max_iter": 100}, if_long=None),
        Learner(hb.RBFNetworkRegressor, {"max_iter": 100}, if_long=None),
        Learner(hb.BernoulliRBM, {"n_iter": 1}, if_long=None, max_rows=2000, convert=as_shares),
        Learner(
            hb.DeepBeliefClassifier,
            {"hidden_layer_sizes": (100,), "pretrain_iter": 1, "max_iter": 5},
            if_long=None,
            max_rows=2000,
        ),
        on_images(hb.ConvNetClassifier),
        on_images(hb.RecurrentClassifier),
        on_images(hb.RecurrentRegressor),
    ],
    # Its stand-in takes neither a sparse matrix nor weights.
    "Encoding": [Learner(hb.NumericEncoder, skips=("sparse", "weights"))],
    "Streams": [
        Learner(hb.HoeffdingTreeClassifier, if_long=None),
        Learner(hb.HoeffdingTreeRegressor, if_long=None, max_rows=2000, skips=("10k columns",)),
        streaming_forest(hb.StreamingRandomForestClassifier),
        streaming_forest(hb.MondrianForestClassifier),
        streaming_forest(hb.MondrianForestRegressor),
    ],
}
LEARNERS = {learner.name: learner for family in FAMILIES.values() for learner in family}
