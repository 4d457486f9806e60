"""Changing the import is all that it takes."""

import inspect
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, linear_model, neighbors, neural_network, svm, tree
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import hornbeam
from helpers import (
    AUTO,
    ESTIMATORS,
    FORESTS,
    HISTOGRAM_BOOSTERS,
    HOEFFDING,
    MORE_NETWORKS,
    NETWORKS,
    SKLEARN_RELEASE,
    STREAMS,
    TREE_FAMILY,
    output,
    small,
    table,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def peer_of(cls):
    modules = (ensemble, tree, linear_model, neural_network, svm, neighbors)
    return next((getattr(own, cls.__name__) for own in modules if hasattr(own, cls.__name__)), None)


DROP_INS = [cls for cls in ESTIMATORS if peer_of(cls)]


IGNORE_THE_CATEGORICAL_TAG = [
    "check_class_weight_classifiers",
    "check_classifiers_one_label_sample_weights",
    "check_positive_only_tag_during_fit",
    "check_sample_weight_equivalence_on_dense_data",
]


def expected_failures(estimator):
    """ID3's aside, only checks that scikit-learn's own classes of the same kind fail too."""
    if isinstance(estimator, hornbeam.ID3Classifier):
        return dict.fromkeys(IGNORE_THE_CATEGORICAL_TAG, "ID3 refuses continuous columns")
    if isinstance(estimator, hornbeam.BernoulliRBM):
        checks = ["check_methods_sample_order_invariance", "check_methods_subset_invariance"]
        return dict.fromkeys(checks, "score_samples flips features at random")
    drawing = (
        hornbeam.DeepBeliefClassifier,
        hornbeam.AdaBoostRegressor,
        hornbeam.IsolationForest,
        hornbeam.MajorityBoostClassifier,
    )
    if getattr(estimator, "bootstrap", False) or isinstance(estimator, drawing):
        reason = "a draw by weight gives other rows than one among repeats"
    elif getattr(estimator, "algorithm", None) == "real":
        reason = "the floor under a row's weight is the same however often it is repeated"
    elif isinstance(estimator, hornbeam.SVC | hornbeam.SVR) and estimator.kernel != "precomputed":
        reason = "gamma ignores the weights, and a result is good only to tol"
    elif type(estimator) in HISTOGRAM_BOOSTERS:
        reason = "min_samples_leaf counts rows, not their weight"
    elif isinstance(estimator, hornbeam.AutoClassifier):
        reason = "the floor under its probabilities counts rows, not their weight"
    elif type(estimator) in set(HOEFFDING) - {hornbeam.HoeffdingTreeClassifier}:
        reason = "a stream depends on the order of its rows, which the check changes"
    elif isinstance(
        estimator, hornbeam.Perceptron | hornbeam.SGDClassifier | hornbeam.SGDRegressor
    ):
        reason = "a weighted correction is not the same as a repeated row"
    else:
        return {}
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


def float32_within_1e_4(estimator, check, monkeypatch):
    if getattr(estimator, "dtype", None) == "float32" and "weight_equivalence" in str(check):
        compare = partial(estimator_checks.assert_allclose_dense_sparse, rtol=1e-4, atol=1e-4)
        monkeypatch.setattr(estimator_checks, "assert_allclose_dense_sparse", compare)


@estimator_checks.parametrize_with_checks(
    [
        *map(small, TREE_FAMILY + STREAMS + AUTO),
        *(cls(max_iter=20, min_samples_leaf=5) for cls in HISTOGRAM_BOOSTERS),
        hornbeam.ID3Classifier(),
        small(hornbeam.AdaBoostClassifier, algorithm="real"),
        small(hornbeam.BaggingClassifier, estimator=linear_model.LogisticRegression()),
        *(cls(max_iter=100, dtype=dtype) for cls in NETWORKS for dtype in ("float32", "float64")),
        *(cls(max_iter=100, dtype="float64") for cls in MORE_NETWORKS[:3]),
        hornbeam.DeepBeliefClassifier(
            (30,), max_iter=100, learning_rate_init=0.03, dtype="float64"
        ),
        hornbeam.ConvNetClassifier(
            (8,), hidden_layer_sizes=(16,), learning_rate_init=0.01, max_iter=50, dtype="float64"
        ),
        hornbeam.BernoulliRBM(8, n_iter=2),
        hornbeam.LinearRegression(),
        hornbeam.LogisticRegression(),
        hornbeam.Perceptron(),
        hornbeam.LinearSVC(),
        hornbeam.Ridge(),
        hornbeam.Lasso(),
        hornbeam.ElasticNet(),
        hornbeam.SGDClassifier(),
        hornbeam.SGDRegressor(),
        hornbeam.SVC(),
        hornbeam.SVC(kernel="precomputed"),
        hornbeam.SVC(probability=True, random_state=0),
        hornbeam.SVR(),
        hornbeam.SVR(kernel="precomputed"),
        hornbeam.KNeighborsClassifier(),
        hornbeam.KNeighborsClassifier(metric="precomputed"),
        hornbeam.KNeighborsRegressor(),
        hornbeam.KNeighborsRegressor(metric="precomputed"),
        hornbeam.NaiveBayesClassifier(),
        hornbeam.NaiveBayesClassifier(numeric="multinomial"),
        small(hornbeam.RandomForestClassifier, voting="hard", bootstrap=False),
        small(hornbeam.RandomForestRegressor, bootstrap=False),
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check, monkeypatch):
    float32_within_1e_4(estimator, check, monkeypatch)
    check(estimator)


@pytest.mark.parametrize("cls", ESTIMATORS + AUTO)
def test_column_name_checks(cls):
    estimator_checks.check_dataframe_column_names_consistency(cls.__name__, small(cls))


@pytest.mark.parametrize("cls", ESTIMATORS + AUTO)
def test_parameter_validation(cls):
    estimator_checks.check_param_validation(cls.__name__, small(cls))


# scikit-learn's releases spell these defaults in different ways, which must all give our model.
RESPELLED = {
    hornbeam.AdaBoostClassifier: {"algorithm"},
    hornbeam.BaggingClassifier: {"max_samples"},
    hornbeam.BaggingRegressor: {"max_samples"},
    hornbeam.GradientBoostingClassifier: {"criterion"},
    hornbeam.GradientBoostingRegressor: {"criterion"},
    hornbeam.SGDClassifier: {"eta0"},
    hornbeam.LogisticRegression: {
        *("C", "dual", "intercept_scaling", "l1_ratio", "multi_class", "penalty", "solver")
    },
    hornbeam.SVC: {"probability"},
}


@pytest.mark.parametrize("cls", DROP_INS)
def test_parameters_and_defaults_are_scikit_learns(cls):
    theirs, ours = peer_of(cls)().get_params(), cls().get_params()
    assert theirs.keys() <= ours.keys()
    if differing := {name for name in theirs if theirs[name] != ours[name]}:
        assert differing <= RESPELLED.get(cls, set())
        X, y = table()
        seed = {"random_state": 0} if "random_state" in ours else {}
        np.testing.assert_array_equal(
            output(cls(**theirs | seed).fit(X, y), X), output(cls(**seed).fit(X, y), X)
        )
    for name in inspect.signature(cls).parameters:
        assert f"\n{name} : " in cls.__doc__


@pytest.mark.parametrize("cls", DROP_INS)
def test_fitted_attributes_are_scikit_learns(cls):
    X, y = table()
    X = pd.DataFrame(X).add_prefix("x")
    extra = {"oob_score": True, "n_estimators": 40} if cls in FORESTS else {}
    ours, theirs = cls(**extra).fit(X, y), peer_of(cls)(**extra).fit(X, y)
    for name, value in vars(theirs).items():
        if name.endswith("_") and not name.startswith("_"):
            assert hasattr(ours, name)
            if isinstance(value, np.ndarray):
                assert getattr(ours, name).shape == value.shape


@pytest.mark.parametrize(
    ("cls", "criterion"),
    [
        (hornbeam.DecisionTreeClassifier, "gini"),
        (hornbeam.DecisionTreeClassifier, "log_loss"),
        (hornbeam.DecisionTreeRegressor, "squared_error"),
    ],
)
@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 4},
        {"min_samples_leaf": 0.03},
        {"min_samples_split": 0.1, "min_weight_fraction_leaf": 0.02},
        {"min_impurity_decrease": 0.004, "min_samples_leaf": 20},
    ],
)
def test_a_tree_without_ties_is_scikit_learns(cls, criterion, limits):
    # Older releases store other impurities below some splits with missing values.
    X, y = table(rows=2000, missing=0.05 if SKLEARN_RELEASE >= (1, 8) else 0)
    X = X.astype(np.float32)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    ours = cls(criterion=criterion, **limits).fit(X, y, weights)
    theirs = peer_of(cls)(criterion=criterion, **limits).fit(X, y, weights)
    for name in ("children_left", "children_right", "feature", "n_node_samples"):
        np.testing.assert_array_equal(getattr(ours.tree_, name), getattr(theirs.tree_, name))
    for name in ("threshold", "impurity", "value", "weighted_n_node_samples"):
        np.testing.assert_allclose(
            getattr(ours.tree_, name), getattr(theirs.tree_, name), rtol=2e-7, atol=1e-12
        )
    unseen = table(rows=2000, missing=0.2, seed=1)[0].astype(np.float32)
    np.testing.assert_array_equal(ours.apply(unseen), theirs.apply(unseen))
    np.testing.assert_allclose(output(ours, unseen), output(theirs, unseen), atol=1e-12)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)
    np.testing.assert_allclose(
        ours.tree_.compute_feature_importances(normalize=False),
        theirs.tree_.compute_feature_importances(normalize=False),
        atol=1e-12,
    )
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())


@pytest.mark.parametrize("class_weight", ["balanced", {0: 5.0, 2: 0.5}])
def test_a_trees_class_weights_are_scikit_learns(class_weight):
    X, y = table(rows=900, classes=4)
    X, y = X.astype(np.float32), np.minimum(y, 2)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    settings = {"class_weight": class_weight, "max_depth": 3}
    ours = hornbeam.DecisionTreeClassifier(**settings).fit(X, y, weights)
    theirs = tree.DecisionTreeClassifier(**settings).fit(X, y, weights)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)


def test_lesser_methods_agree_with_scikit_learns():
    X, y = table()
    X = X.astype(np.float32)
    for cls, settings, read in [
        (
            hornbeam.DecisionTreeClassifier,
            {"max_depth": 3},
            lambda m: m.tree_.compute_node_depths(),
        ),
        (hornbeam.AdaBoostClassifier, {"n_estimators": 4}, lambda m: [*m.staged_predict_proba(X)]),
        (hornbeam.KNeighborsClassifier, {"p": 3}, lambda m: m.effective_metric_params_["p"]),
        (hornbeam.LogisticRegression, {"tol": 1e-8}, lambda m: m.sparsify().densify().coef_),
    ]:
        ours, theirs = (read(own(**settings).fit(X, y)) for own in (cls, peer_of(cls)))
        np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_pipeline_and_grid_search():
    X, y = table()
    pipeline = make_pipeline(StandardScaler(), small(hornbeam.RandomForestClassifier))
    search = GridSearchCV(pipeline, {"randomforestclassifier__max_depth": [1, 6]}, n_jobs=2)
    assert search.fit(X, y).best_params_ == {"randomforestclassifier__max_depth": 6}
    refitted = clone(search.best_estimator_).fit(X, y)
    np.testing.assert_array_equal(refitted.predict_proba(X), search.predict_proba(X))


def test_as_a_member_of_scikit_learns_ensembles():
    X, y = table()
    member = hornbeam.DecisionTreeClassifier(max_depth=3)
    for cls in (ensemble.AdaBoostClassifier, ensemble.BaggingClassifier):
        assert cls(member, n_estimators=10, random_state=0).fit(X, y).score(X, y) > 0.65
