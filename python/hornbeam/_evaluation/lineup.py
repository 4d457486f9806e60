"""The learners that `compare` tries unless it is given others."""

from typing import Any

from sklearn.dummy import DummyClassifier, DummyRegressor

from hornbeam._bayes.classifier import NaiveBayesClassifier
from hornbeam._boosting.histogram import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from hornbeam._evaluation.encoder import with_encoding
from hornbeam._linear.least_squares import LinearRegression
from hornbeam._linear.logistic import LogisticRegression
from hornbeam._neighbors.estimators import KNeighborsClassifier
from hornbeam._networks.mlp import MLPClassifier, MLPRegressor
from hornbeam._svm.svc import SVC
from hornbeam._trees.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from hornbeam._trees.random_forest import RandomForestClassifier, RandomForestRegressor

# A network's held-out score is too noisy to stop by with fewer rows than this.
MIN_ROWS_TO_STOP_EARLY = 5000


def baseline_for(classifies: bool) -> tuple[str, Any]:
    """The name of the learner that ignores X, and that learner."""
    return ("Majority class", DummyClassifier()) if classifies else ("Mean", DummyRegressor())


def default_lineup(classifies: bool, rows: int, seed: Any) -> dict[str, Any]:
    stops_early = rows >= MIN_ROWS_TO_STOP_EARLY
    learners: list[Any]
    if classifies:
        learners = [
            DecisionTreeClassifier(min_samples_leaf=5, random_state=seed),
            RandomForestClassifier(random_state=seed),
            HistGradientBoostingClassifier(random_state=seed),
            NaiveBayesClassifier(),
            LogisticRegression(),
            KNeighborsClassifier(),
            SVC(),
            # Accuracy hardly moves while a network learns a rare class.
            MLPClassifier(early_stopping="loss" if stops_early else False, random_state=seed),
        ]
    else:
        learners = [
            DecisionTreeRegressor(min_samples_leaf=5, random_state=seed),
            RandomForestRegressor(random_state=seed),
            HistGradientBoostingRegressor(random_state=seed),
            LinearRegression(),
            MLPRegressor(early_stopping=stops_early, random_state=seed),
        ]
    name, baseline = baseline_for(classifies)
    return {name: baseline} | {
        type(learner).__name__: with_encoding(learner) for learner in learners
    }
