"""`compare`'s default learners, and the same line-up written with scikit-learn alone."""

from functools import partial
from multiprocessing.util import Finalize

import numpy as np
from joblib.externals.loky import get_reusable_executor
from sklearn import compose, dummy, ensemble, linear_model, neighbors, neural_network, svm, tree
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
    TargetEncoder,
    label_binarize,
)

import hornbeam
from bench.estimators import Estimator
from hornbeam._evaluation.encoder import MAX_CATEGORIES
from hornbeam._evaluation.lineup import _network_settings


class Lineup(Estimator):
    """Its fit is the whole comparison, and its quality the best mean ROC AUC."""

    def __init__(self, name, threads):
        self.name, self.threads = name, threads

    def saved_bytes(self):
        return np.nan


class HornbeamLineup(Lineup):
    def fit(self, X, y, weights):
        comparison = hornbeam.compare(X, y)
        assert not comparison.failures
        self.quality = comparison.reports[comparison.best].mean["roc_auc"]


class ScikitLearnLineup(Lineup):
    """The folds run in parallel, and are scored only by ROC AUC."""

    def fit(self, X, y, weights):
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        options = {"cv": folds, "scoring": roc_auc, "n_jobs": self.threads, "error_score": "raise"}
        self.quality = max(
            cross_val_score(learner, X, y, **options).mean() for learner in scikit_learns_lineup(X)
        )


def roc_auc(model, X, y):
    """The mean of each class against the rest. scikit-learn's scorer would need probabilities."""
    scores = (getattr(model, "predict_proba", None) or model.decision_function)(X)
    if len(model.classes_) == 2:
        scores = scores.reshape(len(y), -1)[:, -1]
    return roc_auc_score(label_binarize(y, classes=model.classes_), scores)


def scikit_learns_lineup(X):
    categorical = list(X.select_dtypes(exclude="number")) if hasattr(X, "select_dtypes") else []
    codes = compose.make_column_transformer(
        (
            OrdinalEncoder(
                handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-1
            ),
            categorical,
        ),
        remainder="passthrough",
    )
    many = [name for name in categorical if X[name].nunique(dropna=False) > MAX_CATEGORIES]
    one_hot = partial(OneHotEncoder, handle_unknown="ignore", sparse_output=False)
    numbers = compose.make_column_transformer(
        (one_hot(), [name for name in categorical if name not in many]),
        (one_hot(min_frequency=1 / MAX_CATEGORIES), many),
        (make_pipeline(TargetEncoder(), StandardScaler()), many),
        remainder=make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()),
    )
    on_codes = [
        tree.DecisionTreeClassifier(min_samples_leaf=5, random_state=0),
        ensemble.RandomForestClassifier(random_state=0),
        ensemble.HistGradientBoostingClassifier(random_state=0),
        GaussianNB(),
    ]
    network = _network_settings(len(X))
    on_numbers = [
        linear_model.LogisticRegression(),
        neighbors.KNeighborsClassifier(),
        svm.SVC(),
        # scikit-learn's Adam has no schedule, and it can stop early only by accuracy.
        neural_network.MLPClassifier(
            **{name: network[name] for name in ("batch_size", "max_iter", "learning_rate_init")},
            early_stopping="early_stopping" in network,
            random_state=0,
        ),
    ]
    return [
        dummy.DummyClassifier(),
        *(make_pipeline(codes, learner) for learner in on_codes),
        *(make_pipeline(numbers, learner) for learner in on_numbers),
    ]


def both_lineups(case, threads):
    # A case's process would otherwise wait at its exit for joblib's idle workers.
    Finalize(None, lambda: get_reusable_executor(reuse=True).shutdown(), exitpriority=100)
    return [HornbeamLineup("hornbeam", threads), ScikitLearnLineup("scikit-learn", threads)]
