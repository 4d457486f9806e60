"""Small inputs that tree libraries have got wrong, and published results."""

import copy
import pickle

import numpy as np
import pytest
from sklearn import ensemble
from sklearn.datasets import make_classification
from sklearn.metrics import recall_score

from helpers import SKLEARN_RELEASE, TREE_MODELS, small, table
from hornbeam import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

STEP_X = np.arange(20.0)[:, None]
STEP_Y = (STEP_X[:, 0] >= 10).astype(int)
LARGEST = np.finfo(float).max
LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


def unsampled(cls):
    return small(cls, **({"bootstrap": False} if "bootstrap" in cls().get_params() else {}))


@pytest.mark.parametrize("cls", TREE_MODELS)
@pytest.mark.parametrize(
    "X",
    [STEP_X * 1e-9, STEP_X * 1e-300, STEP_X * 1e300, STEP_X + 1.7e9, STEP_X.astype(int) + 10**15],
)
def test_a_columns_unit_and_offset_do_not_matter(cls, X):
    assert unsampled(cls).fit(X, STEP_Y).score(X, STEP_Y) == 1


@pytest.mark.parametrize(
    "low",
    [1.0, -1.0, 0.0, -5e-324, 0.1, 1e-40, 1e-50, -LARGEST, np.nextafter(LARGEST, 0)]
    + [sign * LARGEST_FLOAT32 * factor for sign in (1, -1) for factor in (1, 1 + 2e-16, 1 - 1e-16)],
)
def test_adjacent_doubles_are_told_apart(instruction_set, low):
    X = np.array([[low], [np.nextafter(low, np.inf)]])
    model = DecisionTreeClassifier().fit(X, [0, 1])
    assert X[0, 0] <= model.tree_.threshold[0] < X[1, 0]
    assert model.predict(X).tolist() == [0, 1]
    assert pickle.loads(pickle.dumps(model)).predict(X).tolist() == [0, 1]


@pytest.mark.parametrize("offset", [0, *(1.7e9 + np.arange(0, 128, 9))])
def test_an_offset_does_not_move_the_threshold_across_the_gap(offset):
    model = DecisionTreeClassifier().fit(STEP_X * 100 + offset, STEP_Y)
    between = np.array([[901], [943], [957], [999]]) + offset
    assert model.predict(between).tolist() == [0, 0, 1, 1]


def test_the_two_extreme_doubles_are_told_apart():
    X = np.array([[-LARGEST], [LARGEST]])
    model = DecisionTreeClassifier().fit(X, [0, 1])
    assert model.tree_.threshold[0] == 0
    assert model.predict(X).tolist() == [0, 1]


@pytest.mark.parametrize(
    "y", [STEP_Y * 1e-9, STEP_Y + 1e8, STEP_Y * 1e-320, STEP_Y * 1e289, STEP_Y * 0.1 + 0.7]
)
def test_a_step_target_gives_two_leaves_at_any_scale(y):
    model = DecisionTreeRegressor().fit(STEP_X, y)
    assert model.get_n_leaves() == 2
    np.testing.assert_array_equal(model.predict(STEP_X), y)
    assert model.feature_importances_.tolist() == [1]


@pytest.mark.parametrize("scale", [2.0**-1060, 2.0**-500, 2.0**900])
@pytest.mark.parametrize("cls", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_the_scale_of_the_weights_does_not_matter(cls, scale):
    X, y = table()
    weights = np.random.default_rng(0).integers(1, 5, len(y))
    scaled = cls(max_depth=4, random_state=0).fit(X, y, weights * scale)
    plain = cls(max_depth=4, random_state=0).fit(X, y, weights)
    np.testing.assert_array_equal(scaled.tree_.threshold, plain.tree_.threshold)
    np.testing.assert_allclose(scaled.predict(X), plain.predict(X), rtol=1e-12)


def test_signal_in_the_top_thousandth_of_a_skewed_column():
    rng = np.random.default_rng(0)
    X = np.exp(3 * rng.normal(size=(100_000, 3)))
    y = X[:, 1] >= np.sort(X[:, 1])[-100]
    model = DecisionTreeClassifier().fit(X, y)
    assert model.tree_.feature.tolist() == [1, -2, -2]
    assert model.score(X, y) == 1


@pytest.mark.parametrize("cls", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_being_missing_can_be_the_signal(cls):
    X = np.where(STEP_Y[:, None], np.nan, 7.0)
    model = cls().fit(X, STEP_Y)
    assert model.get_n_leaves() == 2
    assert model.predict([[7], [np.nan], [-1e300], [1e300]]).tolist() == [0, 1, 0, 0]


def test_missing_values_learn_their_side_at_each_split():
    X = np.array([[group, x] for group in (0, 1) for x in [0, 1, 2, 3, np.nan, np.nan]])
    y = [0, 0, 1, 1, 0, 0, 2, 2, 3, 3, 3, 3]
    model = DecisionTreeClassifier().fit(X, y)
    assert model.tree_.missing_go_to_left[model.tree_.feature == 1].tolist() == [1, 0]
    assert model.predict(X).tolist() == y


@pytest.mark.skipif(SKLEARN_RELEASE < (1, 9), reason="earlier forests do not draw rows by weight")
def test_balanced_class_weights_on_rare_positives_act_as_in_scikit_learn():
    X, y = make_classification(16_000, weights=[0.98], flip_y=0, n_informative=6, random_state=0)

    def recall_and_mean_probability(cls, seed):
        model = cls(60, class_weight="balanced", random_state=seed).fit(X[:4000], y[:4000])
        positive = model.predict_proba(X[4000:])[:, 1]
        return recall_score(y[4000:], positive > 0.5), positive.mean()

    # One seed's recall has a standard deviation of 0.02.
    ours, theirs = (
        np.mean([recall_and_mean_probability(cls, seed) for seed in range(8)], axis=0)
        for cls in (RandomForestClassifier, ensemble.RandomForestClassifier)
    )
    assert ours[0] == pytest.approx(theirs[0], abs=0.04)
    assert ours[1] == pytest.approx(theirs[1], rel=0.03)


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_tied_votes_go_to_the_argmax(voting):
    X, y = table(classes=2)
    model = RandomForestClassifier(10, voting=voting, random_state=0).fit(
        X, np.array(["b", "a"])[y]
    )
    unseen = table(rows=2000, seed=1)[0]
    probabilities = model.predict_proba(unseen)
    assert (probabilities[:, 0] == probabilities[:, 1]).sum() > 20
    np.testing.assert_array_equal(
        model.predict(unseen), model.classes_[probabilities.argmax(axis=1)]
    )


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_tree_thousands_of_levels_deep(n_jobs):
    X, y = np.arange(12_000.0)[:, None], np.arange(12_000) % 2
    model = DecisionTreeClassifier(n_jobs=n_jobs).fit(X, y)
    assert model.get_depth() > 5000
    for same in (model, pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        np.testing.assert_array_equal(same.predict(X), y)


def test_misclassification_does_not_peel_off_one_row_at_a_time():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20_000, 3)), rng.random(20_000) < 0.1
    model = DecisionTreeClassifier(criterion="misclassification", random_state=0).fit(X, y)
    assert model.get_depth() < 500
    assert model.score(X, y) == 1


def test_constant_columns_do_not_count_towards_max_features():
    X = np.column_stack([np.ones((20, 50)), STEP_X])
    for seed in range(10):
        model = DecisionTreeClassifier(max_features=1, random_state=seed).fit(X, STEP_Y)
        assert model.tree_.feature.tolist() == [50, -2, -2]


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_very_many_classes_work_or_are_refused():
    X = np.arange(50_000.0)[:, None]
    with pytest.raises(ValueError, match="at most 16,384 classes"):
        RandomForestClassifier().fit(X, np.arange(50_000))
    y = np.arange(5000) // 5
    assert DecisionTreeClassifier().fit(X[:5000], y).score(X[:5000], y) == 1


def test_tables_past_the_limits_are_refused_at_once():
    with pytest.raises(ValueError, match="16,777,216 columns"):
        RandomForestRegressor().fit(np.broadcast_to(np.uint8(0), (2, 2**31)), [0, 1])
    rows = 2**31 + 1
    with pytest.raises(ValueError, match="1,000,000,000 rows"):
        RandomForestRegressor().fit(
            np.broadcast_to(np.uint8(0), (rows, 1)), np.broadcast_to(0, rows)
        )


def test_cells_more_than_2_to_the_31_bytes_apart(tmp_path):
    sparse_file = np.memmap(tmp_path / "wide", np.uint8, "w+", shape=(20, 2**27))
    X = sparse_file[:, :: 2**26]
    X[:, 1] = STEP_X[:, 0]
    assert DecisionTreeClassifier().fit(X, STEP_Y).score(X, STEP_Y) == 1


@pytest.mark.parametrize(
    ("name", "published"),
    [("breast_cancer", 2.9), ("diabetes", 24.2), ("sonar", 15.9), ("vowel", 3.4)],
)
def test_breimans_test_errors(real_data, name, published):
    """Breiman (2001), table 2: 100 random 10% holdouts, max_features by out-of-bag error."""
    X, y = real_data(f"uci/{name}")
    X, y = X.to_numpy(float), y.cat.codes.to_numpy()
    errors = []
    for seed in range(100):
        test, train = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) // 10])
        forests = [
            RandomForestClassifier(max_features=count, oob_score=True, random_state=seed).fit(
                X[train], y[train]
            )
            for count in (1, int(np.log2(X.shape[1]) + 1))
        ]
        errors.append(1 - max(forests, key=lambda f: f.oob_score_).score(X[test], y[test]))
    assert 100 * np.mean(errors) == pytest.approx(published, abs=2)
