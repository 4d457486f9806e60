"""AdaBoost's rules and the majority of three."""

import numpy as np
import pytest
from sklearn import ensemble, neighbors, tree
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression

import hornbeam
from helpers import mixed_table, table
from hornbeam import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    DecisionTreeClassifier,
    MajorityBoostClassifier,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


class Unpacked(DecisionTreeClassifier):
    """A subclass is boosted through its public methods, as any other estimator is."""


@pytest.mark.parametrize(("classes", "depth", "rate"), [(2, 1, 1), (4, 1, 0.5), (3, 2, 1)])
def test_samme_is_scikit_learns_round_by_round(classes, depth, rate):
    X, y = table(2000, classes=classes)
    X, unseen = X.astype(np.float32), table(300, seed=1)[0].astype(np.float32)
    weights = np.random.default_rng(0).uniform(0, 2, len(y)) * (np.arange(len(y)) % 9 > 0)
    settings = {"n_estimators": 25, "learning_rate": rate}
    ours = AdaBoostClassifier(DecisionTreeClassifier(max_depth=depth), **settings)
    theirs = ensemble.AdaBoostClassifier(tree.DecisionTreeClassifier(max_depth=depth), **settings)
    for model in (ours, theirs):
        model.fit(X, y, weights)
    for name in ("estimator_errors_", "estimator_weights_", "feature_importances_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9)
    for name in ("predict", "decision_function", "predict_proba"):
        stages = [list(getattr(model, f"staged_{name}")(unseen)) for model in (ours, theirs)]
        np.testing.assert_allclose(*stages, atol=1e-9)
        np.testing.assert_allclose(getattr(ours, name)(unseen), stages[1][-1], atol=1e-9)
    assert list(ours.staged_score(X, y)) == list(theirs.staged_score(X, y))


def test_m1_on_a_worked_example():
    # Round 1 splits after x = 2, and misses the two rows of class 2: e = 1/4, beta = 1/3. The six
    # right rows then weigh 1/12 each, and the two wrong ones 1/4. Round 2 splits after x = 5, and
    # misses three light rows: e = 1/4 again. Those weigh 1/6, the other light ones 1/18 and class 2
    # 1/6, so the best stump of round 3 misses only the three of 1/18: e = 1/6.
    X, y = np.arange(8.0)[:, None], [0, 0, 0, 1, 1, 1, 2, 2]
    model = AdaBoostClassifier(algorithm="m1", n_estimators=3).fit(X, y)
    np.testing.assert_allclose(model.estimator_errors_, [1 / 4, 1 / 4, 1 / 6])
    np.testing.assert_allclose(model.estimator_weights_, np.log([3, 3, 5]))
    assert [stump.tree_.threshold[0] for stump in model][:2] == [2.5, 5.5]
    assert model.predict(X).tolist() == y


@pytest.mark.parametrize(
    ("algorithm", "classes", "depth"), [("samme", 2, 1), ("m1", 3, 3), ("m1", 2, 9)]
)
def test_the_training_error_is_under_its_bound(algorithm, classes, depth):
    X, y = table(classes=classes)
    member = DecisionTreeClassifier(max_depth=depth)
    model = AdaBoostClassifier(member, algorithm=algorithm, random_state=0).fit(X, y)
    errors = model.estimator_errors_[: len(model)]
    bounds = np.cumprod(2 * np.sqrt(errors * (1 - errors)))
    assert (1 - np.array(list(model.staged_score(X, y))) <= bounds).all()


@pytest.mark.parametrize("classes", [2, 3])
def test_real_boosting_follows_its_definition(classes):
    X, y = table(classes=classes)
    model = AdaBoostClassifier(algorithm="real", n_estimators=6, learning_rate=0.7).fit(X, y)
    weights, total = np.ones(len(y)), 0
    coding = np.where(y[:, None] == np.arange(classes), 1, -1 / (classes - 1))
    for _ in range(6):
        member = tree.DecisionTreeClassifier(max_depth=1).fit(X, y, weights)
        logs = np.log(member.predict_proba(X).clip(1e-6))
        total += 0.7 * (classes - 1) * (logs - logs.mean(axis=1, keepdims=True))
        weights *= np.exp(-0.7 * (classes - 1) / classes * (coding * logs).sum(axis=1))
    expected = total[:, 1] if classes == 2 else total
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-9)
    np.testing.assert_allclose(list(model.staged_decision_function(X))[-1], expected, atol=1e-9)


@pytest.mark.parametrize(
    "settings", [{}, {"algorithm": "real"}, {"algorithm": "m1"}, {"early_stopping": True}]
)
@pytest.mark.parametrize(
    "member", [{"max_depth": 2}, {"max_leaf_nodes": 4, "class_weight": {0: 3}}]
)
def test_the_packed_route_equals_the_general_one(settings, member):
    X, y = table(600, classes=2, missing=0.1)
    packed, general = (
        AdaBoostClassifier(cls(**member), n_estimators=8, random_state=0, **settings).fit(X, y)
        for cls in (DecisionTreeClassifier, Unpacked)
    )
    np.testing.assert_allclose(packed.estimator_errors_, general.estimator_errors_, atol=1e-12)
    np.testing.assert_allclose(packed.predict_proba(X), general.predict_proba(X), atol=1e-9)
    np.testing.assert_array_equal(packed[-1].predict(X), general[-1].predict(X))


@pytest.mark.parametrize("algorithm", ["samme", "m1", "real"])
def test_a_huge_learning_rate_stays_finite(algorithm):
    X, y = table(500, classes=2)
    member = DecisionTreeClassifier(max_depth=6, min_samples_leaf=5)
    model = AdaBoostClassifier(member, n_estimators=500, learning_rate=5, algorithm=algorithm)
    model.set_params(random_state=0).fit(X, y)
    for values in (model.estimator_weights_, model.feature_importances_, model.predict_proba(X)):
        assert np.isfinite(values).all()


def test_a_later_perfect_member_votes_as_in_scikit_learn():
    X, y = load_breast_cancer(return_X_y=True)
    model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=6), random_state=0).fit(X, y)
    last = len(model) - 1
    assert last > 2
    assert (model.estimator_errors_[last], model.estimator_weights_[last]) == (0, 1)


def test_a_perfect_or_useless_first_round_is_the_whole_model():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 5)
    perfect = AdaBoostClassifier().fit(X, X[:, 0])
    assert (len(perfect), perfect.estimator_weights_[0], perfect.score(X, X[:, 0])) == (1, 1, 1)
    for algorithm in ("samme", "m1", "real"):
        with pytest.warns(UserWarning, match="too high to boost"):
            useless = AdaBoostClassifier(algorithm=algorithm).fit(X, X[:, 0] ^ X[:, 1])
        assert len(useless) == 1
        np.testing.assert_allclose(useless.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize("cls", [AdaBoostClassifier, AdaBoostRegressor])
def test_early_stopping_keeps_the_rounds_up_to_the_best(cls):
    (X, y), (X_val, y_val) = table(600), table(300, seed=1)
    model = cls(n_estimators=400, n_iter_no_change=5, tol=0, random_state=0)
    scores = model.fit(X, y, X_val=X_val, y_val=y_val).validation_scores_
    assert len(model) == scores.argmax() + 1 == len(scores) - 5
    np.testing.assert_allclose(list(model.staged_score(X_val, y_val)), scores[: len(model)])
    assert len(model.set_params(early_stopping=True).fit(X, y)) < 100


@pytest.mark.parametrize(
    "member",
    [
        hornbeam.MLPClassifier((8,), max_iter=30, learning_rate_init=0.03),
        hornbeam.C45Classifier(),
        neighbors.KNeighborsClassifier(15),
        LogisticRegression(C=1e4),
    ],
)
@pytest.mark.parametrize("cls", [AdaBoostClassifier, MajorityBoostClassifier])
def test_any_classifier_can_be_boosted(cls, member):
    X, y = table(classes=2)
    y = np.array(["no", "yes"])[y]
    model = cls(member, random_state=0, **{"n_estimators": 5} if cls is AdaBoostClassifier else {})
    assert model.fit(X, y).score(X, y) > 0.7
    assert len(model) > 1
    np.testing.assert_array_equal(clone(model).fit(X, y).predict_proba(X), model.predict_proba(X))


def test_resampling_draws_rows_by_weight():
    X, y = table(4000, classes=2)
    model = AdaBoostClassifier(resample=True, n_estimators=30, random_state=0).fit(X, y)
    assert model[0].tree_.n_node_samples[0] == pytest.approx(0.632 * len(y), rel=0.03)
    assert model.score(X, y) == pytest.approx(AdaBoostClassifier().fit(X, y).score(X, y), abs=0.02)


@pytest.mark.parametrize("loss", ["linear", "square", "exponential"])
def test_r2_follows_its_definition(loss):
    X, y = table(500, classes=100)
    model = AdaBoostRegressor(loss=loss, n_estimators=12, learning_rate=0.5, random_state=0).fit(
        X, y
    )
    each = np.column_stack([member.predict(X) for member in model])
    weights = np.ones(len(y))
    for predicted, error, vote in zip(
        each.T, model.estimator_errors_, model.estimator_weights_, strict=True
    ):
        losses = np.abs(predicted - y) / np.abs(predicted - y).max()
        losses = {"linear": losses, "square": losses**2, "exponential": 1 - np.exp(-losses)}[loss]
        assert error == pytest.approx(np.average(losses, weights=weights))
        assert vote == pytest.approx(0.5 * np.log((1 - error) / error))
        weights *= (error / (1 - error)) ** (0.5 * (1 - losses))
    votes = np.broadcast_to(model.estimator_weights_, each.shape)
    order = each.argsort(axis=1)
    below = np.take_along_axis(votes, order, 1).cumsum(axis=1) < votes[0].sum() / 2
    np.testing.assert_array_equal(
        model.predict(X), np.sort(each)[np.arange(len(y)), below.sum(axis=1)]
    )
    peer = ensemble.AdaBoostRegressor(loss=loss, n_estimators=12, learning_rate=0.5, random_state=0)
    assert model.score(X, y) == pytest.approx(peer.fit(X, y).score(X, y), abs=0.04)


@pytest.mark.parametrize("third", ["disagreements", "errors"])
def test_the_three_members_learn_from_the_rows_that_define_them(third):
    X, y = table(1000)
    model = MajorityBoostClassifier(third=third, max_samples=0.3, random_state=0).fit(X, y)
    first, second, last = (member.predict(X) for member in model)
    samples = model.estimators_samples_
    assert [len(rows) for rows in samples] == [member.tree_.n_node_samples[0] for member in model]
    assert len(samples[0]) == 300
    assert (first == y)[samples[1]].mean() == 0.5
    is_hard = (first != y) | (second != y) if third == "errors" else first != second
    np.testing.assert_array_equal(samples[2], np.flatnonzero(is_hard))
    np.testing.assert_array_equal(model.predict(X), np.where(first == second, first, last))
    assert len(model.fit(X, X[:, 0] > 9)) == 1


@pytest.mark.parametrize(
    "member", [None, Unpacked(max_depth=1), hornbeam.C45Classifier(max_depth=2)]
)
def test_a_raw_frame_can_be_boosted(member):
    (X, y), (unseen, truth) = mixed_table(1500), mixed_table(500, seed=1)
    model = AdaBoostClassifier(member, n_estimators=20, random_state=0).fit(X, y)
    assert model.score(unseen, truth) > 0.8
    np.testing.assert_array_equal(
        model.predict(unseen[:9].to_dict("records")), model.predict(unseen[:9])
    )


def test_each_stage_of_a_regressor_is_the_weighted_median_so_far():
    X, y = table()
    model = AdaBoostRegressor(n_estimators=30, learning_rate=0.2, random_state=0).fit(
        X, X[:, 0] + y
    )
    values = np.column_stack([member.predict(X) for member in model])
    stages = list(model.staged_predict(X))
    assert len(stages) == 30
    for count, stage in enumerate(stages, 1):
        order = values[:, :count].argsort(axis=1)
        so_far = model.estimator_weights_[order].cumsum(axis=1)
        rows, places = np.arange(len(X)), (so_far >= so_far[:, -1:] / 2).argmax(axis=1)
        np.testing.assert_array_equal(stage, values[rows, order[rows, places]])
