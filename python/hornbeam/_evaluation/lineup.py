"""The learners that `compare` tries, and which of them get an encoder."""

from typing import Any

import narwhals.stable.v2 as nw
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags

from hornbeam._bayes.classifier import NaiveBayesClassifier
from hornbeam._boosting.histogram import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from hornbeam._evaluation.encoder import behind_encoder, with_encoding
from hornbeam._evaluation.evaluate import name_of
from hornbeam._linear.elastic_net import Lasso
from hornbeam._linear.least_squares import LinearRegression
from hornbeam._linear.logistic import LogisticRegression
from hornbeam._linear.ridge import Ridge
from hornbeam._neighbors.estimators import KNeighborsClassifier, KNeighborsRegressor
from hornbeam._networks.mlp import MLPClassifier, MLPRegressor
from hornbeam._svm.svc import SVC
from hornbeam._svm.svr import SVR
from hornbeam._trees.decision_tree import DecisionTreeClassifier, DecisionTreeRegressor
from hornbeam._trees.random_forest import RandomForestClassifier, RandomForestRegressor

# A network's held-out loss is too noisy to pick an epoch by with fewer rows than this.
MIN_ROWS_TO_VALIDATE = 5000
# It then trains for about so many steps. On a larger table it sees about so many rows in all.
NETWORK_STEPS = 600
NETWORK_PASSES = 1_200_000
# Other distances, such as haversine and Jaccard, need the values as they are.
PLAIN_METRICS = "minkowski", "euclidean", "l2", "manhattan", "cityblock", "l1", "chebyshev"


def baseline_for(classifies: bool) -> tuple[str, Any]:
    """The name of the learner that ignores X, and that learner."""
    return ("Majority class", DummyClassifier()) if classifies else ("Mean", DummyRegressor())


def default_lineup(classifies: bool, rows: int, seed: Any) -> dict[str, Any]:
    network = _network_settings(rows)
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
            MLPClassifier(**network, random_state=seed),
        ]
    else:
        learners = [
            DecisionTreeRegressor(min_samples_leaf=5, random_state=seed),
            RandomForestRegressor(random_state=seed),
            HistGradientBoostingRegressor(random_state=seed),
            LinearRegression(),
            Ridge(),
            _on_standard_target(Lasso(alpha=0.01)),
            KNeighborsRegressor(),
            _on_standard_target(SVR()),
            MLPRegressor(**network, random_state=seed),
        ]
    name, baseline = baseline_for(classifies)
    return {name: baseline} | {name_of(learner): with_encoding(learner) for learner in learners}


def _network_settings(rows: int) -> dict[str, Any]:
    """The rate falls to 0 within the epochs, so training ends settled on a table of any size."""
    batch = min(max(rows // 16, 16), 200)
    # One bin clips each column, which keeps an outlier from carrying a prediction away.
    settings = {"learning_rate": "one_cycle", "batch_size": batch, "n_bins": 1}
    if rows < MIN_ROWS_TO_VALIDATE:
        epochs = min(max(NETWORK_STEPS * batch // rows, 30), 100)
        return settings | {"learning_rate_init": 0.02, "weight_decay": 0.3, "max_iter": epochs}
    return settings | {
        "learning_rate_init": 0.01,
        "weight_decay": 0.1,
        "max_iter": min(max(NETWORK_PASSES // rows, 10), 50),
        "early_stopping": "loss",  # accuracy hardly moves while a network learns a rare class
    }


def _on_standard_target(learner: Any) -> Any:
    """For a learner whose settings are in y's unit."""
    return TransformedTargetRegressor(learner, transformer=StandardScaler())


def with_encoding_for(estimator: Any, X: Any) -> Any:
    """A user's estimator, behind an encoder if it takes only numbers and is known not to mind."""
    parts = [estimator, *_members_of(estimator)]
    if any(map(_needs_table_as_given, parts)):
        return estimator
    learners = [part for part in parts if not _members_of(part)]
    # scikit-learn's trees take missing values, but unlike ours no strings or dates.
    takes_table = all(
        get_tags(part).input_tags.allow_nan
        and (_library_of(part) == "hornbeam" or _holds_only_numbers(X))
        for part in learners
    )
    return estimator if takes_table else behind_encoder(estimator)


def _members_of(estimator: Any) -> list[Any]:
    parameters = estimator.get_params().values() if hasattr(estimator, "get_params") else ()
    return [value for value in parameters if hasattr(value, "fit") and not isinstance(value, type)]


def _library_of(estimator: Any) -> str:
    return type(estimator).__module__.partition(".")[0]


def _needs_table_as_given(part: Any) -> bool:
    if isinstance(part, Pipeline | FrozenEstimator):
        return True
    if _library_of(part) not in ("hornbeam", "sklearn"):
        return True
    tags, parameters = get_tags(part), part.get_params(deep=False)
    inputs = tags.input_tags
    return (
        any([tags.no_validation, inputs.pairwise, inputs.positive_only, inputs.three_d_array])
        or parameters.get("categorical_features") is not None
        or callable(parameters.get("kernel"))
        or parameters.get("metric", "minkowski") not in PLAIN_METRICS
    )


def _holds_only_numbers(X: Any) -> bool:
    if not nw.dependencies.is_into_dataframe(X):
        return getattr(getattr(X, "dtype", None), "kind", "f") in "biuf"
    dtypes = nw.from_native(X, eager_only=True).schema.values()
    return all(dtype.is_numeric() or dtype == nw.Boolean for dtype in dtypes)
