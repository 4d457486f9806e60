"""`compare`'s default learners, and the same line-up written with scikit-learn alone."""

from multiprocessing.util import Finalize

import numpy as np
from joblib.externals.loky import get_reusable_executor
from sklearn import compose, dummy, ensemble, linear_model, neighbors, neural_network, svm, tree
from sklearn.impute import SimpleImputer
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

import hornbeam
from bench.estimators import Estimator
from hornbeam._evaluation.encoder import MAX_CATEGORIES
from hornbeam._evaluation.lineup import MIN_ROWS_TO_STOP_EARLY


class Lineup(Estimator):
    """Its fit is the whole comparison, and its quality the best mean accuracy."""

    def __init__(self, name, threads):
        self.name, self.threads = name, threads

    def saved_bytes(self):
        return np.nan


class HornbeamLineup(Lineup):
    def fit(self, X, y, weights):
        comparison = hornbeam.compare(X, y)
        assert not comparison.failures
        self.quality = comparison.reports[comparison.best].mean["accuracy"]


class ScikitLearnLineup(Lineup):
    """The folds run in parallel, and are scored only by accuracy."""

    def fit(self, X, y, weights):
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        self.quality = max(
            cross_validate(own, X, y, cv=folds, n_jobs=self.threads, error_score="raise")[
                "test_score"
            ].mean()
            for own in scikit_learns_lineup(X)
        )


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
    numbers = compose.make_column_transformer(
        (
            OneHotEncoder(
                handle_unknown="ignore", max_categories=MAX_CATEGORIES, sparse_output=False
            ),
            categorical,
        ),
        remainder=make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()),
    )
    on_codes = [
        tree.DecisionTreeClassifier(min_samples_leaf=5, random_state=0),
        ensemble.RandomForestClassifier(random_state=0),
        ensemble.AdaBoostClassifier(tree.DecisionTreeClassifier(max_depth=3), n_estimators=100),
        GaussianNB(),
    ]
    on_numbers = [
        linear_model.LogisticRegression(),
        neighbors.KNeighborsClassifier(),
        svm.SVC(),
        neural_network.MLPClassifier(
            early_stopping=len(X) >= MIN_ROWS_TO_STOP_EARLY, random_state=0
        ),
    ]
    return [
        dummy.DummyClassifier(),
        *(make_pipeline(codes, own) for own in on_codes),
        *(make_pipeline(numbers, own) for own in on_numbers),
    ]


def both_lineups(case, threads):
    # A case's process would otherwise wait at its exit for joblib's idle workers.
    Finalize(None, lambda: get_reusable_executor(reuse=True).shutdown(), exitpriority=100)
    return [HornbeamLineup("hornbeam", threads), ScikitLearnLineup("scikit-learn", threads)]
