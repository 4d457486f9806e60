"""Bagging, of our packed trees and of any estimators."""

import numpy as np
import pytest
from scipy import stats
from sklearn import ensemble, linear_model, neighbors
from sklearn.base import clone, is_classifier
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from threadpoolctl import threadpool_info

import hornbeam
from helpers import BAGGERS, fingerprint, mixed_table, output, table
from hornbeam import BaggingClassifier, BaggingRegressor, _core
from hornbeam._base.threads import thread_count
from hornbeam._ensembles import parallel_map

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

MEMBERS = {
    BaggingClassifier: [
        None,
        hornbeam.C45Classifier(),
        hornbeam.MLPClassifier((4,), max_iter=3),
        [
            neighbors.KNeighborsClassifier(),
            linear_model.LogisticRegression(),
            hornbeam.DecisionTreeClassifier(),
        ],
    ],
    BaggingRegressor: [
        None,
        hornbeam.MLPRegressor(hidden_layer_sizes=(4,), max_iter=3),
        linear_model.Ridge(),
    ],
}
CASES = [(cls, member) for cls, members in MEMBERS.items() for member in members]
SAMPLES = [
    {},
    {"max_samples": 0.4, "bootstrap": False, "max_features": 4},
    {"max_samples": 150, "bootstrap_features": True},
]


@pytest.mark.parametrize(("cls", "member"), CASES)
@pytest.mark.parametrize("sample", SAMPLES)
def test_predictions_and_out_of_bag_votes_are_the_members_means(cls, member, sample):
    X, y = table()
    model = cls(member, 24, oob_score=True, random_state=0, **sample).fit(X, y)
    each = np.array(
        [
            output(member, X[:, columns])
            for member, columns in zip(model, model.estimators_features_, strict=True)
        ]
    )
    np.testing.assert_allclose(output(model, X), each.mean(axis=0), atol=1e-12)
    missed = np.array([~np.isin(np.arange(len(y)), rows) for rows in model.estimators_samples_])
    expected = (np.einsum("mr,mr...->...r", missed, each) / missed.sum(axis=0)).T
    found = model.oob_decision_function_ if is_classifier(model) else model.oob_prediction_
    np.testing.assert_allclose(found, expected, atol=1e-12)
    for rows in model.estimators_samples_:
        assert len(rows) == {None: 300, 0.4: 120, 150: 150}[model.max_samples]
        assert model.bootstrap == (len(set(rows)) < len(rows))


@pytest.mark.parametrize("member", [linear_model.Ridge(), neighbors.KNeighborsRegressor(), None])
def test_a_member_learns_from_its_own_rows_and_columns(member):
    X, y = table(classes=300)
    model = BaggingRegressor(member, 2, max_features=3, random_state=0).fit(X, y)
    rows, columns = model.estimators_samples_[1], model.estimators_features_[1]
    again = clone(model[1]).fit(X[rows][:, columns], y[rows])
    np.testing.assert_allclose(
        again.predict(X[rows][:, columns]), model[1].predict(X[rows][:, columns])
    )


def test_bagged_trees_are_a_forest_of_all_columns():
    X, y = mixed_table()
    forest = hornbeam.RandomForestClassifier(10, max_features=None, random_state=0).fit(X, y)
    assert fingerprint(BaggingClassifier(random_state=0).fit(X, y)) == fingerprint(forest)


@pytest.mark.parametrize(
    "member", [hornbeam.DecisionTreeClassifier(max_depth=2), linear_model.LogisticRegression()]
)
def test_hard_votes_count_the_members_predictions(member):
    X, y = table()
    model = BaggingClassifier(member, voting="hard", random_state=0).fit(X, 10 * y)
    votes = np.mean([member.predict(X)[:, None] == np.arange(3) for member in model], axis=0)
    np.testing.assert_allclose(model.predict_proba(X), votes)
    np.testing.assert_array_equal(model.predict(X), 10 * votes.argmax(axis=1))


def test_members_that_draw_one_class_still_vote():
    X, y = table(classes=2)
    X[0, 5] = np.inf
    member = make_pipeline(
        FunctionTransformer(lambda X: X[:, :2]), linear_model.LogisticRegression()
    )
    model = BaggingClassifier(member, 30, max_samples=2, random_state=0).fit(X, y)
    assert min(len(member.classes_) for member in model) == 1
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.decision_function(X).shape == (len(X),)


def test_a_member_that_takes_weights_knows_every_class_and_category():
    X = np.append(np.arange(99) % 3, 9)[:, None]
    model = BaggingClassifier(CategoricalNB(), random_state=0).fit(X, X[:, 0])
    assert {len(member.classes_) for member in model} == {4}
    assert model.score(X, X[:, 0]) > 0.98


# Many light rows are drawn until they differ, and a few heavy ones by their times of arrival.
@pytest.mark.parametrize("weights", [None, np.array([0, 1, 2, 5, 1, 1.0]), np.arange(24) % 4.0])
def test_draws_without_replacement_have_the_right_odds(weights):
    rows = 6 if weights is None else len(weights)
    pairs = np.sort(_core.Sampler(rows, weights, 2, False).draw(np.arange(20_000, dtype=np.uint32)))
    odds = np.full(rows, 1 / rows) if weights is None else weights / weights.sum()
    in_turn = np.outer(odds / (1 - odds), odds)
    expected = np.triu(in_turn + in_turn.T, 1).ravel()
    counts = np.bincount(pairs @ [rows, 1], minlength=rows**2)
    assert not counts[expected == 0].any()
    assert stats.chisquare(counts[expected > 0], 20_000 * expected[expected > 0]).pvalue > 1e-3


@pytest.mark.parametrize(("cls", "member"), CASES)
def test_a_warm_start_gives_the_same_members(cls, member):
    X, y = table()
    whole = cls(member, 7, max_features=4, random_state=0).fit(X, y)
    grown = clone(whole).set_params(n_estimators=2, warm_start=True).fit(X, y)
    np.testing.assert_array_equal(
        output(grown.set_params(n_estimators=7).fit(X, y), X), output(whole, X)
    )


class Witness(linear_model.Ridge):
    def fit(self, X, y):
        self.threads_ = (
            thread_count(None),
            max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"),
        )
        return super().fit(X, y)


@pytest.mark.parametrize(
    "member", [Witness(), hornbeam.MLPRegressor(hidden_layer_sizes=(4,), max_iter=3)]
)
def test_workers_change_nothing_and_do_not_oversubscribe(monkeypatch, member):
    X, y = table()
    alone = BaggingRegressor(member, 5, n_jobs=1, random_state=0).fit(X, y)
    monkeypatch.setattr(parallel_map, "WORTH_THREADS", 0)
    monkeypatch.setattr(parallel_map, "WORTH_RUNNING_PROCESSES", 0)
    shared = clone(alone).set_params(n_jobs=2).fit(X, y)
    np.testing.assert_array_equal(shared.predict(X), alone.predict(X))
    if isinstance(member, Witness):
        assert {member.threads_ for member in shared[1:]} == {(max(1, thread_count(-1) // 2), 1)}


@pytest.mark.parametrize("cls", BAGGERS)
def test_quality_is_scikit_learns(cls):
    (X, y), unseen = table(1500), table(1500, seed=1)
    peer = getattr(ensemble, cls.__name__)(n_estimators=30, random_state=0).fit(X, y)
    assert (
        cls(n_estimators=30, random_state=0).fit(X, y).score(*unseen) > peer.score(*unseen) - 0.02
    )


def test_several_outputs():
    X, y = table()
    Y = np.column_stack([y, X[:, 1]])
    for member in (None, linear_model.Ridge()):
        assert BaggingRegressor(member, random_state=0).fit(X, Y).score(X, Y) > 0.6
