"""Every split is the oracle's, by every route that the core can take to it."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hornbeam
from helpers import fingerprint
from hornbeam import _core
from oracle import Rules, check_tree

CRITERIA = ["gini", "entropy", "misclassification", "squared_error"]
ROUTES = list(itertools.product(_core.instruction_sets(), _core.SearchStrategy))

COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "binary": lambda rng, n: rng.random(n) < 0.2,
    "few values": lambda rng, n: rng.integers(-2, 3, n) * 0.1,
    "pixels": lambda rng, n: rng.integers(0, 256, n) * (rng.random(n) < 0.5),
    "skewed": lambda rng, n: np.exp(10 * rng.normal(size=n)),
    "timestamps": lambda rng, n: 1.7e9 + rng.integers(0, 300, n),
    "close beside far": lambda rng, n: np.where(
        rng.random(n) < 0.1, -1e30, 1 + rng.random(n) / 1e9
    ),
    "signed zeros": lambda rng, n: rng.choice([-0.0, 0.0, 5e-324, -5e-324], n),
    "constant": lambda rng, n: np.full(n, 7.0),
}
WEIGHTS = {
    "equal": lambda rng, n: np.ones(n),
    "counts": lambda rng, n: rng.integers(0, 4, n).astype(float),
    "large counts": lambda rng, n: rng.integers(1, 10**8, n).astype(float),
    "real": lambda rng, n: rng.random(n) * (rng.random(n) < 0.9),
    "wide range": lambda rng, n: 10 ** rng.uniform(-30, 0, n),
}
TARGETS = {
    "smooth": lambda rng, score: score,
    "tied": lambda rng, score: np.round(score),
    "offset": lambda rng, score: score + 1e8,
    "tiny": lambda rng, score: score * 1e-60,
    "outliers": lambda rng, score: np.where(rng.random(len(score)) < 0.02, 1e12, score),
}


@st.composite
def problems(draw, criterion, sizes):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows = draw(sizes)
    kinds = draw(st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=4))
    X = np.column_stack([COLUMNS[kind](rng, rows) for kind in kinds]).astype(float)
    signal = X[:, 0].argsort().argsort() / rows
    score = draw(st.sampled_from([0, 1, 10])) * np.sin(7 * signal) + rng.normal(size=rows)
    X[rng.random(X.shape) < draw(st.sampled_from([0, 0, 0.1, 0.6]))] = np.nan
    if criterion == "squared_error":
        y = TARGETS[draw(st.sampled_from(list(TARGETS)))](rng, score)
    else:
        classes = draw(st.sampled_from([2, 2, 3, 7, 40]))
        y = np.unique(score.argsort().argsort() * classes // rows, return_inverse=True)[1]
    weights = WEIGHTS[draw(st.sampled_from(list(WEIGHTS)))](rng, rows)
    weights[0] = weights.max() or 1
    rules = Rules(
        criterion,
        max_depth=draw(st.sampled_from([None, None, 4])) if rows < 500 else 3,
        min_samples_split=draw(st.sampled_from([2, 2, 9])),
        min_samples_leaf=draw(st.sampled_from([1, 1, 2, 7])),
        min_weight_fraction_leaf=draw(st.sampled_from([0, 0, 0.01, 0.2])),
        min_impurity_decrease=draw(st.sampled_from([0, 0, 0.003])),
    )
    return X.astype(draw(st.sampled_from([np.float64, np.float32]))), y, weights, rules


def tree_for(rules, **parameters):
    regression = rules.criterion == "squared_error"
    cls = hornbeam.DecisionTreeRegressor if regression else hornbeam.DecisionTreeClassifier
    return cls(**vars(rules), random_state=0, **parameters)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    "sizes",
    [st.integers(1, 40), st.integers(100, 300), st.integers(1500, 4000)],
    ids=["tiny", "small", "large"],
)
@given(data=st.data())
def test_every_route_grows_the_oracles_tree(switch, criterion, sizes, data):
    X, y, weights, rules = data.draw(problems(criterion, sizes))
    first = None
    for route in ROUTES:
        switch(*route)
        model = tree_for(rules).fit(X, y, weights)
        if first is None:
            check_tree(model.tree_, X, y, weights, rules)
            first = fingerprint(model)
        assert fingerprint(model) == first, route


@pytest.mark.parametrize("criterion", CRITERIA)
def test_top_splits_of_a_table_with_32_bit_ranks(instruction_set, criterion):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80_000, 2))
    X[rng.random(len(X)) < 0.05, 1] = np.nan
    y = (0.05 * X[:, 0] + rng.normal(size=len(X)) > 0).astype(int)
    rules = Rules(criterion, max_depth=2)
    check_tree(tree_for(rules).fit(X, y).tree_, X, y, np.ones(len(X)), rules)


@pytest.mark.parametrize("criterion", CRITERIA)
@given(data=st.data())
def test_a_forests_trees_are_exact_on_their_bootstrap(criterion, data):
    X, y, weights, rules = data.draw(problems(criterion, st.integers(80, 120)))
    regression = criterion == "squared_error"
    cls = hornbeam.RandomForestRegressor if regression else hornbeam.RandomForestClassifier
    forest = cls(1, **vars(rules), max_features=None, random_state=0).fit(X, y, weights)
    (tree,) = forest.estimators_
    counts = np.bincount(forest.estimators_samples_[0], minlength=len(X))
    assert counts.sum() == len(X)
    assert not counts[weights == 0].any()
    check_tree(tree.tree_, X, y, counts.astype(float), rules)


@pytest.mark.parametrize("regression", [False, True])
@pytest.mark.parametrize("classes", [2, 9])
def test_a_forests_small_nodes_get_the_same_splits_in_batches(switch, regression, classes):
    rng = np.random.default_rng(classes)
    X = np.column_stack([make(rng, 1500) for make in COLUMNS.values()])
    X[rng.random(len(X)) < 0.2, :3] = np.nan
    y = rng.normal(size=len(X)) if regression else rng.integers(0, classes, len(X))
    weights = np.where(rng.random(len(X)) < 0.01, 20, 1)  # some counts are too large for a batch
    cls = hornbeam.RandomForestRegressor if regression else hornbeam.RandomForestClassifier
    forests = []
    for instruction_set, strategy in ROUTES:
        switch(instruction_set, strategy)
        forest = cls(2, max_features=3, min_samples_leaf=1 + classes // 4, random_state=0)
        forests.append(fingerprint(forest.fit(X, y, weights)))
    assert all(forest == forests[0] for forest in forests)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_large_nodes_that_read_coarse_bytes_are_exact(criterion):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70_000, 2))
    X[rng.random(len(X)) < 0.6, 1] = -9
    y = np.sin(3 * X[:, 0]) + (X[:, 1] > 2.5) + rng.normal(size=len(X))
    y = y if criterion == "squared_error" else np.digitize(y, [0, 1])
    rules = Rules(criterion, max_depth=3)
    # The constant columns make the table too large for the cache.
    tree = tree_for(rules).fit(np.column_stack([X, np.zeros((len(X), 30))]), y).tree_
    check_tree(tree, X, y, np.ones(len(X)), rules)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_coarse_bytes_change_no_tree(instruction_set, splitter, dtype):
    rng = np.random.default_rng(0)
    X = np.exp(rng.normal(size=(40_000, 28))).astype(dtype)
    X[:, :4] *= rng.random((len(X), 4)) < 0.5
    y = X[:, 0] + X[:, 9] + rng.normal(size=len(X)) > 4
    # A tree of few leaves reads only the exact values, and this limit is never reached.
    coarse, exact = (
        hornbeam.DecisionTreeClassifier(
            splitter=splitter, max_depth=7, max_features=4, max_leaf_nodes=limit, random_state=0
        ).fit(X, y)
        for limit in (None, 200)
    )
    assert fingerprint(coarse) == fingerprint(exact)


@pytest.mark.parametrize("distinct", [255, 256, 257, 65_535, 65_536, 65_537])
@pytest.mark.parametrize("missing", [False, True])
def test_the_highest_value_keeps_its_own_rank(distinct, missing):
    x = np.repeat(np.arange(distinct, dtype=float), 5)
    y = x == distinct - 1
    if missing:
        x[0] = np.nan
    model = hornbeam.DecisionTreeClassifier().fit(x[:, None], y)
    assert model.tree_.threshold.tolist() == [distinct - 1.5, -2, -2]


@pytest.mark.parametrize("criterion", CRITERIA)
def test_equal_gains_go_to_the_lowest_threshold(switch, criterion):
    X = np.arange(600.0)[:, None]
    y = np.repeat([0, 1, 0], 200)
    for route in ROUTES:
        switch(*route)
        assert tree_for(Rules(criterion)).fit(X, y).tree_.threshold[0] == 199.5


def test_the_oracle_rejects_a_tree_that_is_slightly_off():
    rng = np.random.default_rng(0)
    X, y, rules = rng.normal(size=(200, 2)), rng.normal(size=200), Rules("squared_error")
    model = tree_for(rules, max_features=1).fit(X, y)
    with pytest.raises(AssertionError, match="was possible"):
        check_tree(model.tree_, X, y, np.ones(200), rules)
