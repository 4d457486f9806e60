"""Sampling, voting, out-of-bag scores, warm starts and members."""

import pickle

import numpy as np
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.metrics import accuracy_score, f1_score, r2_score

from helpers import FORESTS, fingerprint, output, small, table
from hornbeam import RandomForestClassifier, RandomForestRegressor, _core


def counts_of(tree, rows):
    seeds = np.array([tree.random_state], np.uint32)
    return np.bincount(_core.Sampler(rows, None, rows).draw(seeds)[0], minlength=rows)


@pytest.mark.parametrize("weights", [None, np.array([0, 1, 2, 0, 5, 0.5, 30, 0])])
def test_rows_are_drawn_in_proportion_to_their_weights(weights):
    counts = np.bincount(
        _core.Sampler(8, weights, 200_000).draw(np.ones(1, np.uint32))[0], minlength=8
    )
    odds = np.ones(8) if weights is None else weights
    assert not counts[odds == 0].any()
    assert stats.chisquare(counts[odds > 0], odds[odds > 0] / odds.sum() * 200_000).pvalue > 1e-3


def test_columns_are_drawn_uniformly():
    forest = RandomForestClassifier(3000, max_features=1, max_depth=1, random_state=0).fit(*table())
    assert stats.chisquare(np.bincount([tree.tree_.feature[0] for tree in forest])).pvalue > 1e-3


@pytest.mark.parametrize(
    ("max_samples", "weight", "draws"),
    [(None, None, 300), (None, 3, 300), (40, None, 40), (0.5, None, 150), (1.5, 2, 900)],
)
def test_max_samples_sets_the_number_of_draws(max_samples, weight, draws):
    forest = small(RandomForestRegressor, max_samples=max_samples).fit(*table(), weight)
    assert {tree.tree_.weighted_n_node_samples[0] for tree in forest} == {draws}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bootstrap": False, "max_samples": 10}, "max_samples"),
        ({"bootstrap": False, "oob_score": True}, "bootstrap=True"),
        ({"max_samples": 1e12}, "over the limit"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_impossible_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        RandomForestClassifier(**settings).fit(*table())


@pytest.mark.parametrize("cls", FORESTS)
def test_a_member_is_the_tree_that_its_counts_and_seed_give(cls):
    X, y = table(missing=0.1)
    for tree in small(cls, max_features=2, min_samples_leaf=2).fit(X, y):
        assert fingerprint(clone(tree).fit(X, y, counts_of(tree, len(X)))) == fingerprint(tree)


@pytest.mark.parametrize("cls", FORESTS)
def test_a_forest_averages_its_members(cls):
    X, y = table(missing=0.1)
    forest = small(cls, max_depth=5).fit(X, y)
    np.testing.assert_allclose(output(forest, X), np.mean([output(t, X) for t in forest], axis=0))
    np.testing.assert_array_equal(forest.apply(X).T, [tree.apply(X) for tree in forest])
    np.testing.assert_allclose(
        forest.feature_importances_, np.mean([t.feature_importances_ for t in forest], axis=0)
    )


def test_hard_voting_counts_each_members_prediction():
    X, y = table()
    forest = small(RandomForestClassifier, max_depth=3, voting="hard").fit(X, y)
    votes = np.mean([tree.predict(X)[:, None] == range(3) for tree in forest], axis=0)
    np.testing.assert_array_equal(forest.predict_proba(X), votes)
    assert not np.allclose(forest.set_params(voting="soft").predict_proba(X), votes)


@pytest.mark.parametrize("cls", FORESTS)
def test_out_of_bag_votes_come_from_the_trees_that_missed_the_row(cls):
    X, y = table(rows=3000, missing=0.1)
    X[:, 0] += 1.7e9
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        forest = small(cls, oob_score=True, max_depth=6).fit(X, y)
    missed = np.array([counts_of(tree, len(X)) == 0 for tree in forest])
    voted = missed.any(axis=0)
    votes = np.array([output(tree, X) for tree in forest])
    expected = (np.einsum("tr,tr...->r...", missed, votes).T / np.maximum(missed.sum(0), 1)).T
    if cls is RandomForestClassifier:
        np.testing.assert_allclose(forest.oob_decision_function_, expected)
        assert forest.oob_score_ == accuracy_score(y[voted], expected[voted].argmax(axis=1))
    else:
        np.testing.assert_allclose(forest.oob_prediction_, expected)
        assert forest.oob_score_ == pytest.approx(r2_score(y[voted], expected[voted]))


def test_a_callable_scores_out_of_bag_and_a_refit_forgets_it():
    X, y = table(classes=2)
    forest = RandomForestClassifier(50, oob_score=f1_score, random_state=0).fit(X, y)
    assert forest.oob_score_ == f1_score(y, forest.oob_decision_function_.argmax(axis=1))
    assert not hasattr(forest.set_params(oob_score=False).fit(X, y), "oob_score_")


@pytest.mark.parametrize("cls", FORESTS)
def test_a_warm_start_gives_the_forest_of_one_fit(cls):
    X, y = table()
    warm = pickle.loads(pickle.dumps(small(cls, warm_start=True).fit(X, y)))
    warm.set_params(n_estimators=40, oob_score=True).fit(X, y)
    cold = small(cls, n_estimators=40, oob_score=True).fit(X, y)
    assert fingerprint(warm) == fingerprint(cold)
    assert warm.oob_score_ == cold.oob_score_
    with pytest.warns(UserWarning, match="does not fit new trees"):
        warm.fit(X, y)
    assert fingerprint(warm) == fingerprint(cold)


def test_a_warm_start_refuses_what_would_corrupt_the_forest():
    X, y = table()
    forest = small(RandomForestClassifier, warm_start=True).fit(X, y)
    before = fingerprint(forest)
    with pytest.raises(ValueError, match="larger or equal"):
        forest.set_params(n_estimators=3).fit(X, y)
    forest.set_params(n_estimators=9)
    with pytest.raises(ValueError, match="same classes_"):
        forest.fit(X, y + 1)
    with pytest.raises(ValueError, match="same n_features_in_"):
        forest.fit(X[:, :3], y)
    with pytest.raises(ValueError, match="same rows, weights and max_samples"):
        forest.set_params(oob_score=True, max_samples=20).fit(X, y)
    assert fingerprint(forest) == before
    assert len(forest.set_params(oob_score=False).fit(X[:100], y[:100])) == 9


@pytest.mark.parametrize("cls", FORESTS)
def test_forests_can_be_cut_and_merged_through_estimators(cls):
    X, y = table()
    first, second = small(cls).fit(X, y), small(cls, random_state=1).fit(X, y)
    alone = output(first, X)
    first.estimators_ += second.estimators_
    np.testing.assert_allclose(output(first, X), (alone + output(second, X)) / 2)
    first.estimators_ = first.estimators_[:7]
    np.testing.assert_array_equal(output(first, X), alone)
    with pytest.raises(TypeError, match="in place"):
        first.estimators_.pop()
    with pytest.raises(ValueError, match="same columns"):
        first.estimators_ = small(cls).fit(X[:, :2], y).estimators_


def test_members_keep_their_fitted_settings_and_cannot_be_refitted():
    X, y = table()
    forest = small(RandomForestClassifier, max_depth=np.int64(4)).fit(X, y).set_params(max_depth=1)
    assert forest[0].max_depth == forest[0].get_depth() == 4
    with pytest.raises(ValueError, match="would not change the ensemble"):
        forest[0].fit(X, y)


def test_random_states():
    X, y = table()

    def grown(random_state):
        return fingerprint(small(RandomForestClassifier, random_state=random_state).fit(X, y))

    assert grown(3) == grown(np.int64(3)) != grown(4)
    assert grown(np.random.RandomState(3)) == grown(np.random.RandomState(3))
    assert grown(None) != grown(None)


def test_verbose_shows_a_progress_bar(capsys):
    small(RandomForestClassifier).fit(*table())
    assert capsys.readouterr() == ("", "")
    small(RandomForestClassifier, verbose=1).fit(*table())
    assert "7/7" in capsys.readouterr().err
