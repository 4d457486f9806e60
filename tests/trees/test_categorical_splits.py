"""Frames as users hold them: categories, times and large integers."""

import datetime
import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone, is_classifier
from sklearn.metrics import roc_auc_score

from helpers import TREE_FAMILY, fingerprint, mixed_table, output, small
from hornbeam import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
    _core,
)
from hornbeam._trees.ensemble import TreeEnsemble
from oracle import cost, row_sums


@pytest.mark.parametrize("criterion", ["gini", "entropy", "misclassification", "squared_error"])
@given(seed=st.integers(0, 2**32), categories=st.integers(2, 8), has_missing=st.booleans())
def test_a_set_of_categories_is_the_best_of_all(criterion, seed, categories, has_missing):
    rng = np.random.default_rng(seed)
    x = np.append([0, 1], rng.integers(0, categories, 80))
    y = rng.normal(size=categories)[x] + rng.normal(size=len(x))
    is_regression = criterion == "squared_error"
    y, weights = y if is_regression else (y > np.median(y)).astype(int), rng.uniform(0.1, 2, len(x))
    sums = row_sums(criterion, y, weights)
    sides = (
        np.isin(x, chosen)
        for size in range(1, categories)
        for chosen in itertools.combinations(range(categories), size)
    )
    best = min(
        cost(criterion, sums[left].sum(0)) + cost(criterion, sums[~left].sum(0))
        for left in sides
        if 0 < left.sum() < len(x)
    )
    X = np.where(has_missing & (x == 0), np.nan, x)[:, None]
    cls = DecisionTreeRegressor if is_regression else DecisionTreeClassifier
    model = cls(criterion=criterion, max_depth=1, categorical_features=[0]).fit(X, y, weights)
    left = model.apply(X) == 1
    assert cost(criterion, sums[left].sum(0)) + cost(
        criterion, sums[~left].sum(0)
    ) == pytest.approx(best)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("level_penalty", [0, 1])
@pytest.mark.parametrize("most_weight", [1, 3, 40])
def test_every_node_takes_the_best_set_less_its_penalty(criterion, level_penalty, most_weight):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(0, count, 500) for count in (3, 12, 40, 900)])
    y = rng.normal(size=12)[X[:, 1]] + rng.normal(size=len(X))
    y = y if criterion == "squared_error" else (y > 0).astype(int)
    weights = rng.integers(1, most_weight + 1, len(X)).astype(float)
    cls = DecisionTreeRegressor if criterion == "squared_error" else DecisionTreeClassifier
    model = cls(categorical_features=[0, 1, 2, 3], level_penalty=level_penalty, random_state=0)
    given_X = np.where(X == 0, np.nan, X)
    reaches = model.fit(given_X, y, weights).decision_path(given_X).toarray().T.astype(bool)
    tree, sums = model.tree_, row_sums(criterion, y, weights)

    def chance_in(rows):
        shares = weights[rows] / weights[rows].sum()
        return cost(criterion, sums[rows].sum(0)) * np.sum(shares**2)

    def cost_of(rows, left, column, is_stuck):
        categories = len(set(X[rows, column]))
        is_waived = is_stuck and rows.sum() >= 5 * categories
        penalty = 0 if is_waived else level_penalty * max(0, categories - 4) * chance_in(rows)
        return sum(cost(criterion, sums[rows & side].sum(0)) for side in (left, ~left)) + penalty

    def least_cost(rows, column, is_stuck):
        codes = X[:, column]
        present = np.unique(codes[rows])
        amounts, totals = (
            np.bincount(codes[rows], w[rows])[present] for w in (weights * y, weights)
        )
        order = present[np.argsort(amounts / totals)]
        lefts = (np.isin(codes, order[:i]) for i in range(1, len(order)))
        return min((cost_of(rows, left, column, is_stuck) for left in lefts), default=np.inf)

    for node in np.flatnonzero(tree.children_left >= 0):
        rows = reaches[node]
        best = min(least_cost(rows, column, False) for column in range(4))
        is_large = rows.sum() > 64 and weights[rows].sum() >= weights.sum() / 6
        is_chance = cost(criterion, sums[rows].sum(0)) - best < 30 * chance_in(rows)
        if node == 0:
            has_stuck_root = is_large and is_chance
        if is_stuck := has_stuck_root and is_large and is_chance:
            best = min(least_cost(rows, column, True) for column in range(4))
        chosen = cost_of(rows, reaches[tree.children_left[node]], tree.feature[node], is_stuck)
        assert chosen == pytest.approx(best, abs=1e-9)


@pytest.mark.parametrize("rows", [60, 600])
def test_a_single_tree_tries_each_heavy_class_to_order_categories(rows):
    # The heaviest class is spread evenly, so its order says nothing.
    x = np.arange(rows) % 4
    y = np.where(np.arange(rows) % 20 < 8, 0, 1 + x % 2)
    model = DecisionTreeClassifier(max_depth=1, categorical_features=[0]).fit(x[:, None], y)
    leaves = model.apply(np.arange(4)[:, None])
    assert leaves[0] == leaves[2] != leaves[1] == leaves[3]


@pytest.mark.parametrize("classes", [2, 9, 60])
def test_categorical_trees_are_the_same_on_any_threads_and_instruction_set(switch, classes):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(0, count, 12_000) for count in (2, 7, 50, 3000, 100)])
    y = (X[:, 1] + X[:, 2] + rng.integers(0, 3, len(X))) % classes
    found = []
    for threads, instruction_set in enumerate([*_core.instruction_sets(), _core.instruction_set()]):
        switch(instruction_set)
        settings = {"categorical_features": [0, 1, 2, 3], "n_jobs": threads + 1, "random_state": 0}
        models = DecisionTreeClassifier(**settings), RandomForestClassifier(1, **settings)
        found.append([fingerprint(model.fit(X, y)) for model in models])
    assert all(each == found[0] for each in found)


@pytest.mark.parametrize("categories", [3, 31, 32, 300, 3000])
@pytest.mark.parametrize(
    "model", [DecisionTreeRegressor(), DecisionTreeRegressor(splitter="random")]
)
def test_every_category_finds_its_own_leaf(instruction_set, model, categories):
    rng = np.random.default_rng(0)
    X, y = (
        np.array([[f"{category}"] for category in range(categories)]),
        rng.normal(size=categories),
    )
    np.testing.assert_array_equal(model.fit(X, y).predict(X), y)
    assert model.predict([["new"]]) == model.predict([[None]])
    nodes = model.tree_
    for row, path in zip(X[:20, 0], model.decision_path(X[:20]), strict=True):
        for node in path.indices[1:]:
            listed, sibling = (
                nodes.levels(child)
                for child in (node, sum(nodes.children(nodes.parent[node])) - node)
            )
            assert row in listed if listed else row not in sibling


def test_a_category_split_too_far_from_its_children_for_a_narrow_node():
    X, y = np.arange(2048.0)[:, None], np.random.default_rng(0).normal(size=2048)
    model = DecisionTreeRegressor(categorical_features=[0]).fit(X, y)
    task = _core.Task(2**20, 0, _core.Criterion.squared_error, 1, False, [2048] + [0] * (2**20 - 1))
    wide = _core.Forest.from_arrays(task, model._forest.to_arrays(1), 1)
    np.testing.assert_array_equal(
        TreeEnsemble(wide).scores((np.broadcast_to(X[:20], (20, 2**20)),))[:, 0], y[:20]
    )


@pytest.mark.parametrize("cls", TREE_FAMILY)
def test_every_library_gives_the_same_model(cls):
    X, y = mixed_table()
    model = small(cls).fit(X, y)
    expected = output(model, X)
    records = X.astype(object).where(X.notna(), None).to_dict("records")
    copies = [
        pa.Table.from_pandas(X),
        pl.from_pandas(X),
        pl.from_pandas(X).with_columns(
            pl.col("colour").cast(pl.Categorical), pl.col("day").dt.date()
        ),
        X.astype(object),
        X.convert_dtypes(dtype_backend="pyarrow"),
        X.assign(
            town=X.town.cat.set_categories(["unused", *X.town.cat.categories[::-1]]),
            day=X.day.dt.as_unit("ns"),
        ),
    ]
    for copy in copies:
        assert fingerprint(small(cls).fit(copy, y)) == fingerprint(model)
        np.testing.assert_array_equal(output(model, copy), expected)
    np.testing.assert_array_equal(output(model, records), expected)
    np.testing.assert_array_equal(output(pickle.loads(pickle.dumps(model)), X), expected)
    for row in range(0, 40, 8):
        np.testing.assert_array_equal(output(model, X[row : row + 1]), expected[row : row + 1])
        np.testing.assert_array_equal(output(model, records[row]), expected[row : row + 1])


@pytest.mark.filterwarnings("ignore:In column .* not seen in fit")
@pytest.mark.parametrize("cls", TREE_FAMILY)
def test_an_unseen_category_goes_the_way_of_a_missing_one(cls):
    X, y = mixed_table()
    X = X[["colour", "town", "size"]]
    model = small(cls).fit(X, y)
    unseen, missing = X.assign(colour="mauve", town="nowhere"), X.assign(colour=None, town=np.nan)
    np.testing.assert_array_equal(output(model, unseen), output(model, missing))
    np.testing.assert_array_equal(
        output(model, unseen[:5].to_dict("records")), output(model, missing[:5])
    )


STEP = np.arange(20)


@pytest.mark.parametrize("cls", [DecisionTreeClassifier, C45Classifier, ExtraTreesClassifier])
@pytest.mark.parametrize(
    "column",
    [
        2**62 + STEP,
        -(2**63) + STEP,
        np.uint64(2**64 - 20) + STEP.astype(np.uint64),
        np.append(0, 2**62 + STEP[1:]),
        np.datetime64("2026-01-01", "ns") + STEP.astype("m8[ns]"),
        np.datetime64("0800-01-01") + STEP.astype("m8[D]"),
        STEP.astype("m8[ns]") + np.timedelta64(900, "D"),
        [datetime.datetime(2026, 1, 1, 0, 0, 0, n, datetime.UTC) for n in range(20)],
        [2**62 + n for n in range(20)],
    ],
)
def test_a_step_in_times_or_large_integers_is_found_exactly(cls, column):
    X = np.array(column, object if isinstance(column, list) else None)[:, None]
    for given_X in (X, pd.DataFrame(X).assign(other=0.5).rename(columns=str)):
        assert small(cls).fit(given_X, STEP >= 10).score(given_X, STEP >= 10) == 1


def test_instants_are_matched_across_time_zones():
    X = pd.DataFrame({"at": pd.date_range("2026-03-01", periods=20, freq="h", tz="Asia/Tokyo")})
    model = DecisionTreeClassifier().fit(X, STEP >= 10)
    assert model.score(X.assign(at=X["at"].dt.tz_convert("America/Lima")), STEP >= 10) == 1
    with pytest.raises(ValueError, match="'at' of X held dates with a time zone"):
        model.predict(X.assign(at=X["at"].dt.tz_localize(None)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"colour": 1}, "'colour' of X held strings in fit, but now holds numbers"),
        ({"size": "big"}, "'size' of X held numbers in fit, but now holds strings"),
        ({"size": pd.Categorical([1] * 400)}, "now holds categories"),
        ({"day": 5}, "held dates in fit, but now holds numbers"),
        ({"wait": pd.Timestamp(0)}, "held durations in fit, but now holds dates"),
    ],
)
def test_a_column_that_changes_kind_is_refused(change, message):
    X, y = mixed_table()
    model = DecisionTreeClassifier().fit(X, y)
    with pytest.raises(ValueError, match=message):
        model.predict(X.assign(**change))


def test_naming_categorical_columns():
    X = pd.DataFrame({"a": 0.0, "code": STEP % 4})
    for picked in (["code"], [1], [-1], [False, True]):
        model = DecisionTreeClassifier(categorical_features=picked).fit(X, STEP % 2)
        assert model.get_n_leaves() == 2
        assert model.predict({"a": 0, "code": 3.0}) == 1
    for picked in (["cod"], [2], [True], [0.5]):
        with pytest.raises(ValueError, match="categorical_features"):
            DecisionTreeClassifier(categorical_features=picked).fit(X, STEP % 2)
    mixed = X.assign(code=[*STEP[1:], "?"])
    with pytest.raises(ValueError, match=r"'code' of X mixes numbers with strings, such as '\?'"):
        DecisionTreeClassifier().fit(mixed, STEP % 2)
    assert (
        DecisionTreeClassifier(categorical_features=["code"]).fit(mixed, STEP).score(mixed, STEP)
        == 1
    )
    bins = pd.DataFrame({"bin": pd.cut(STEP, 4)})
    assert DecisionTreeClassifier().fit(bins, STEP // 5).score(bins[::-1], STEP[::-1] // 5) == 1


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_a_useless_column_of_many_categories_does_no_harm_and_a_useful_one_helps(criterion):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(8000, 3)), columns=list("abc"))
    X["noise"], X["shop"] = (pd.Categorical(rng.integers(0, n, len(X))) for n in (1500, 100))
    y = X.a + X.b + rng.normal(size=100)[X.shop.cat.codes] + rng.normal(size=len(X)) > 1

    def score(columns, **settings):
        forest = RandomForestClassifier(30, criterion=criterion, random_state=0, **settings)
        return roc_auc_score(
            y[6000:], forest.fit(X[columns][:6000], y[:6000]).predict_proba(X[columns][6000:])[:, 1]
        )

    assert (
        score([*"abc", "noise"])
        > score([*"abc"]) - 0.005
        > score([*"abc", "noise"], level_penalty=0)
    )
    assert score([*"abc", "shop"]) > score([*"abc"]) + 0.05


def interacting_table(partner):
    """Column 0 has no effect of its own. It turns over the effect of column 1."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(5000, 4)))
    shop, item = rng.integers(0, 50, (2, len(X)))
    effect = X[1].to_numpy() if partner == "number" else 2.0 * (item % 2) - 1
    X[0], X[1] = pd.Categorical(shop), effect if partner == "number" else pd.Categorical(item)
    return X, np.where(shop % 2, effect, -effect) + 0.1 * rng.normal(size=len(X))


@pytest.mark.parametrize("partner", ["number", "category"])
@pytest.mark.parametrize(
    "forest",
    [
        RandomForestRegressor(),
        RandomForestRegressor(criterion="poisson", max_depth=20),
        RandomForestClassifier(),
        RandomForestClassifier(criterion="entropy", class_weight="balanced"),
    ],
)
def test_the_penalty_spares_categories_that_only_interact(forest, partner):
    X, y = interacting_table(partner)
    y = y > 0 if is_classifier(forest) else y + 10

    def score(**settings):
        model = clone(forest).set_params(n_estimators=30, random_state=0, **settings)
        return model.fit(X[:3000], y[:3000]).score(X[3000:], y[3000:])

    assert score() > max(0.8, score(level_penalty=0) - 0.05)


@pytest.mark.parametrize("categories", [100, 400, 4000])
def test_random_identifiers_cost_little_where_the_signal_is_weak(categories):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(8000, 4)))
    y = X[0] + X[1] * X[2] + 1.5 * rng.normal(size=len(X))
    with_identifiers = X.copy()
    with_identifiers[4] = pd.Categorical(rng.integers(0, categories, len(X)))

    def score(table, **settings):
        forest = RandomForestRegressor(30, random_state=0, **settings)
        return forest.fit(table[:4000], y[:4000]).score(table[4000:], y[4000:])

    assert score(with_identifiers) > score(X) - 0.04 > score(with_identifiers, level_penalty=0)


def test_below_a_clear_root_the_penalty_holds():
    X, y = interacting_table("category")
    tree = DecisionTreeRegressor(random_state=0).fit(X, y + 3 * (X[2] > 0)).tree_
    assert min(tree.feature[[0, tree.children_left[0], tree.children_right[0]]]) >= 2


def test_a_tree_of_interacting_categories_is_the_same_on_any_threads():
    X, y = interacting_table("category")
    models = (DecisionTreeRegressor(n_jobs=threads, random_state=0) for threads in (1, 2, 3))
    first, *others = (fingerprint(model.fit(X, y)) for model in models)
    assert others == [first, first]


@pytest.mark.parametrize("limit", [{"max_depth": 7}, {"max_leaf_nodes": 100}])
def test_a_small_tree_spends_no_split_on_a_chance_set_of_categories(limit):
    X, y = interacting_table("category")
    assert DecisionTreeRegressor(random_state=0).fit(X, y).tree_.feature[0] < 2
    assert DecisionTreeRegressor(random_state=0, **limit).fit(X, y).tree_.feature[0] >= 2


def test_a_warm_start_keeps_the_categories():
    X, y = mixed_table()
    forest = small(RandomForestClassifier, warm_start=True).fit(X, y)
    assert len(forest.set_params(n_estimators=9).fit(X[:50], y[:50])) == 9
    with pytest.raises(ValueError, match="'colour' now has 'mauve'"):
        forest.set_params(n_estimators=11).fit(X.assign(colour="mauve"), y)


def test_adult_as_it_comes(real_data):
    X, y = real_data("adult")
    forest = RandomForestClassifier(random_state=0).fit(X[:32_561], y[:32_561])
    assert roc_auc_score(y[32_561:], forest.predict_proba(X[32_561:])[:, 1]) > 0.905


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["a", "b"])])
def test_a_polars_row_whose_category_is_missing(dtype):
    X = pl.DataFrame({"c": ["a", "b", None] * 4}, {"c": dtype})
    assert DecisionTreeClassifier().fit(X, [0, 1, 2] * 4).predict(X[2:3]) == 2


def test_an_untyped_empty_column_may_later_hold_anything():
    X = pd.DataFrame({"x": STEP, "later": [None] * 20})
    model = DecisionTreeClassifier().fit(X, STEP >= 10)
    for value in ("text", 1.5, pd.Timestamp(0)):
        assert model.score(X.assign(later=value), STEP >= 10) == 1


def test_fractional_categories_match_in_either_precision():
    X = np.array([[0.1], [0.2], [0.3]])
    for fitted, asked in ((X, X.astype(np.float32)), (X.astype(np.float32), X)):
        assert (
            DecisionTreeClassifier(categorical_features=[0])
            .fit(fitted, [0, 1, 2])
            .score(asked, [0, 1, 2])
            == 1
        )


@pytest.mark.parametrize(
    "column",
    [
        pd.period_range("2020-01", periods=20, freq="M"),
        pd.Categorical(pd.date_range("2020", periods=20)),
        [datetime.time(hour) for hour in range(20)],
    ],
)
def test_periods_times_of_day_and_categories_of_dates_are_times(column):
    X = pd.DataFrame({"t": column})
    model = DecisionTreeClassifier().fit(X[::2], STEP[::2] > 9)
    assert model.predict(X.to_dict("records")).tolist() == (STEP > 9).tolist()


# Searched in a batch of small nodes, from a table of sums, and row by row.
@pytest.mark.parametrize(
    ("categories", "repeats", "classes"), [(8, 4, 2), (60, 8, 4), (400, 8, 40)]
)
def test_a_forest_finds_categories_that_its_heaviest_class_ignores(categories, repeats, classes):
    # Class 0 is half of every category. The category decides the class of the other half.
    x = np.tile(np.arange(categories), 2 * repeats)
    y = np.where(np.arange(len(x)) < len(x) // 2, 0, 1 + x % classes)
    X = np.column_stack([x, np.zeros(len(x))])
    forest = RandomForestClassifier(
        40, max_depth=1, max_features=1, bootstrap=False, categorical_features=[0], random_state=0
    )
    forest.set_params(level_penalty=0).fit(X, y)
    sides = forest.apply(X[:categories]).reshape(-1, classes, 40)
    keeps_classes_whole = (sides == sides[0]).all(axis=(0, 1))
    assert keeps_classes_whole.mean() > 0.25
