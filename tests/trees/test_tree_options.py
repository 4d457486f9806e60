"""The rest of scikit-learn's tree parameters, mostly against scikit-learn itself."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn import ensemble, tree
from sklearn.base import clone, is_classifier

from helpers import (
    EXTRA_TREES,
    FORESTS,
    SKLEARN_RELEASE,
    TREE_FAMILY,
    TREES,
    fingerprint,
    mixed_table,
    output,
    small,
    table,
)
from hornbeam import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    _core,
)


def problem(cls, outputs=1, rows=600):
    """Data on which no two splits tie."""
    X, y = table(rows, classes=2 if is_classifier(cls()) else rows)
    rng = np.random.default_rng(1)
    others = [np.digitize(X[:, 1] + rng.normal(size=rows), [-1, 0, 1]), X[:, 2] > X[:, 3]]
    y = y if is_classifier(cls()) else np.exp(y / 300 + rng.random(rows))
    return (
        X.astype(np.float32),
        np.column_stack([y, *others][:outputs]).squeeze(),
        rng.uniform(0.5, 2, rows),
    )


@pytest.mark.parametrize(
    ("cls", "outputs", "settings"),
    [
        *((cls, outputs, {"max_leaf_nodes": 13}) for cls in TREES for outputs in (1, 3)),
        *((cls, outputs, {"ccp_alpha": 0.004}) for cls in TREES for outputs in (1, 3)),
        *((cls, 1, {"monotonic_cst": [1, -1, 0, 0, 0, 1]}) for cls in TREES),
        (DecisionTreeClassifier, 3, {"criterion": "entropy", "min_impurity_decrease": 0.005}),
        (DecisionTreeClassifier, 2, {"class_weight": "balanced", "min_weight_fraction_leaf": 0.05}),
        (DecisionTreeClassifier, 2, {"class_weight": [{0: 1, 1: 3}, {0: 2, 1: 1, 2: 1, 3: 1}]}),
        *((DecisionTreeRegressor, n, {"criterion": "poisson"}) for n in (1, 2)),
        *((DecisionTreeRegressor, n, {"criterion": "absolute_error"}) for n in (1, 2)),
        (DecisionTreeRegressor, 1, {"criterion": "absolute_error", "ccp_alpha": 0.02}),
    ],
)
def test_a_tree_is_scikit_learns(cls, outputs, settings):
    if settings.get("criterion") == "absolute_error" and SKLEARN_RELEASE < (1, 8):
        pytest.skip("older releases choose other absolute-error splits than current ones")
    X, y, weights = problem(cls, outputs)
    settings = {"min_samples_leaf": 12, "max_depth": 5, **settings}
    ours = cls(**settings).fit(X, y, weights)
    theirs = getattr(tree, cls.__name__)(**settings).fit(X, y, weights)
    assert ours.get_n_leaves() == theirs.get_n_leaves() > 3
    for found, expected in zip(
        *(
            np.atleast_1d(*output(m, X)) if outputs > 1 and is_classifier(m) else [output(m, X)]
            for m in (ours, theirs)
        ),
        strict=True,
    ):
        np.testing.assert_allclose(found, expected, atol=1e-10)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-10)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-10)
    if "max_leaf_nodes" not in settings:  # which scikit-learn numbers in another order
        np.testing.assert_allclose(ours.tree_.value, theirs.tree_.value, atol=1e-10)
        np.testing.assert_allclose(ours.tree_.impurity, theirs.tree_.impurity, atol=1e-10)
        assert (ours.decision_path(X) != theirs.decision_path(X)).nnz == 0


@pytest.mark.parametrize("cls", TREES)
def test_the_pruning_path_is_scikit_learns(cls):
    X, y, weights = problem(cls)
    ours = cls(min_samples_leaf=12).cost_complexity_pruning_path(X, y, weights)
    theirs = getattr(tree, cls.__name__)(min_samples_leaf=12).cost_complexity_pruning_path(
        X, y, weights
    )
    real = (theirs.ccp_alphas == 0) | (theirs.ccp_alphas > 1e-15)  # it also splits pure nodes
    np.testing.assert_allclose(ours.ccp_alphas, theirs.ccp_alphas[real], atol=1e-12)
    np.testing.assert_allclose(ours.impurities, theirs.impurities[real], atol=1e-12)
    sizes = [
        cls(min_samples_leaf=12, ccp_alpha=a).fit(X, y, weights).get_n_leaves()
        for a in ours.ccp_alphas
    ]
    assert (np.diff(sizes) < 0).all()
    assert sizes[-1] == 1


@pytest.mark.parametrize("cls", TREES)
def test_cross_validation_finds_the_size_of_the_signal(cls):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 4))
    y = ((X[:, 0] > 0) & (X[:, 1] > 0)) ^ (rng.random(len(X)) < 0.15)
    model = cls(ccp_alpha="cv", random_state=0).fit(X, y)
    assert model.get_n_leaves() == 3
    assert fingerprint(cls(ccp_alpha=model.ccp_alpha_, random_state=0).fit(X, y)) == fingerprint(
        model
    )
    assert model.fit(X, rng.random(len(X)) < 0.3).get_n_leaves() == 1


@pytest.mark.parametrize("cls", TREES)
def test_reduced_error_pruning_finds_the_best_subtree(cls):
    (X, y), (X_val, y_val) = table(), table(seed=1)
    model = cls(random_state=0).fit(X, y)
    nodes, paths = model.tree_, model.decision_path(X_val).toarray().astype(bool)

    def best(node):
        value, truth = nodes.value[node, 0], y_val[paths[:, node]]
        as_leaf = (
            np.sum(truth != value.argmax() if is_classifier(model) else (truth - value) ** 2),
            1,
        )
        below = [best(child) for child in nodes.children(node)]
        return min(as_leaf, tuple(np.sum(below, axis=0))) if below else as_leaf

    loss, leaves = best(0)
    errors = model.prune(X_val, y_val).predict(X_val) - y_val
    assert np.sum(errors != 0 if is_classifier(model) else errors**2) == pytest.approx(loss)
    assert model.get_n_leaves() == leaves < nodes.n_leaves


@pytest.mark.parametrize("cls", [*TREES, *FORESTS, *EXTRA_TREES])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_monotonic_constraints_hold_everywhere(cls, n_jobs):
    X, y = table(3000, classes=2, missing=0.05)
    model = small(cls, monotonic_cst=[-1, 1, 0, 0, 0, 0], n_jobs=n_jobs).fit(X, y)
    for column, sign in ((0, -1), (1, 1)):
        raised = X + np.eye(6)[column] * 0.3
        change = (output(model, raised) - output(model, X)).reshape(len(X), -1)[:, -1]
        assert (sign * change).min() >= 0
    assert change.max() > 0


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({"monotonic_cst": [1]}, None, "shape"),
        ({"monotonic_cst": [0, 0, 2, 0, 0, 0, 0]}, None, "-1, 0 or 1"),
        ({"monotonic_cst": [1, 0, 0, 0, 0, 0, 0]}, None, "Categorical features"),
        ({"monotonic_cst": [0] * 7}, np.ones((400, 2)), "multiple outputs"),
        ({"criterion": "poisson"}, -np.ones(400), "negative"),
        ({"criterion": "poisson"}, np.zeros(400), "not strictly positive"),
    ],
)
def test_impossible_settings_are_refused(settings, y, message):
    X, usual = mixed_table()
    with pytest.raises(ValueError, match=message):
        DecisionTreeRegressor(**settings).fit(X, usual if y is None else y)


def test_outputs_may_have_labels_of_different_types():
    X, y = table()
    Y = pd.DataFrame({"word": np.array(list("abc"))[y], "number": (X[:, 1] > 0) * 5})
    assert (DecisionTreeClassifier().fit(X, Y).predict(X) == Y.to_numpy()).all()
    forest = RandomForestClassifier(40, oob_score=True, random_state=0).fit(X, Y)
    assert forest.oob_decision_function_.shape == (len(X), 3, 2)
    assert 0.4 < forest.oob_score_ < 0.9


@pytest.mark.parametrize("values", [np.array([0, 1e-3, 1]), np.linspace(0, 1, 5000) ** 9])
def test_a_random_cut_is_uniform_on_the_values(values):
    X = 1.7e9 + 1000 * values[:, None]
    forest = ExtraTreesRegressor(400, max_depth=1, random_state=0).fit(X, values)
    thresholds = [(member.tree_.threshold[0] - 1.7e9) / 1000 for member in forest]
    assert stats.kstest(thresholds, "uniform").pvalue > 1e-3


@pytest.mark.parametrize("cls", EXTRA_TREES)
def test_extra_trees_are_as_good_as_scikit_learns(cls):
    (X, y), unseen = table(1500, missing=0.05), table(1500, missing=0.05, seed=1)
    model = cls(50, random_state=0).fit(X, y)
    assert model.score(X, y) == 1
    assert (
        model.score(*unseen)
        > getattr(ensemble, cls.__name__)(50, random_state=0).fit(X, y).score(*unseen) - 0.02
    )
    totally_random = ExtraTreesRegressor(3, max_features=1, max_depth=3, random_state=0)
    leaves = [totally_random.fit(X, np.arange(len(X)) * sign).apply(X) for sign in (1, -1)]
    np.testing.assert_array_equal(*leaves)


def test_balanced_subsample_balances_each_tree():
    X, y = table(classes=10)
    for member in small(RandomForestClassifier, class_weight="balanced_subsample").fit(
        X, np.minimum(y, 2)
    ):
        np.testing.assert_allclose(member.tree_.value[0, 0], 1 / 3)


@pytest.mark.parametrize(
    "model",
    [
        *map(small, TREE_FAMILY),
        small(RandomForestRegressor, criterion="absolute_error", max_features=0.3),
        small(RandomForestRegressor, min_samples_leaf=3, bootstrap=False, max_features=4),
        small(RandomForestClassifier, criterion="entropy", min_samples_leaf=2, n_estimators=1),
    ],
    ids=str,
)
def test_a_sparse_table_gives_the_dense_ones_model(model):
    X, y = table(700, columns=40, missing=0.002)
    rng = np.random.default_rng(0)
    X = np.where(rng.random(X.shape) < np.geomspace(0.9, 0.002, 40), X.round(1), 0)
    weights = rng.uniform(0.5, 2, len(y))
    dense = clone(model).fit(X, y, weights)
    cells = sparse.coo_array(X)
    halves = sparse.coo_array(
        (np.tile(cells.data / 2, 2), np.tile((cells.row, cells.col), 2)), X.shape
    )
    for given in (sparse.csr_matrix(X), sparse.csc_array(X), halves):
        assert fingerprint(clone(model).fit(given, y, weights)) == fingerprint(dense)
        np.testing.assert_array_equal(output(dense, given), output(dense, X))


@pytest.mark.parametrize("classes", [2, 5])
def test_rare_words_that_mark_a_light_class_are_not_passed_over(classes):
    rng = np.random.default_rng(0)
    X = (rng.random((900, 150)) < np.geomspace(0.2, 0.002, 150)) * rng.choice([-1.0, 2.0], 150)
    y = np.where(X[:, 130:].any(axis=1), 0, rng.integers(1, classes, len(X)))
    model = RandomForestClassifier(3, max_features=None, random_state=0)
    assert fingerprint(clone(model).fit(sparse.csr_array(X), y)) == fingerprint(model.fit(X, y))


@pytest.mark.parametrize("cls", [DecisionTreeClassifier, DecisionTreeRegressor])
@pytest.mark.parametrize("positives", [0, 50])
def test_a_sparse_column_is_split_just_below_zero(cls, positives):
    for negatives in range(60, 300):  # the search's buckets end differently for each
        x = np.r_[-negatives:0, np.zeros(1000), 1 : positives + 1][:, np.newaxis]
        tree = cls(max_depth=1).fit(sparse.csr_array(x), x[:, 0] < 0).tree_
        assert tree.threshold[0] == -0.5
        assert tree.n_node_samples[1] == negatives


def test_a_sparse_row_that_only_claims_to_be_sorted_is_predicted_rightly():
    X = sparse.csr_array(np.maximum(np.random.default_rng(0).normal(size=(300, 20)), 0))
    tree = DecisionTreeRegressor(max_depth=6).fit(X, X.toarray() @ np.arange(20))
    for row in (X[[i]] for i in range(20)):
        assert row.has_canonical_format
        row.indices = 19 - row.indices
        assert tree.predict(row) == tree.predict(row.toarray())


def test_a_huge_sparse_table_is_never_made_dense():
    rows = np.arange(50_000)
    X = sparse.csr_array(
        (np.ones(len(rows)), (rows, np.where(rows % 2, 7, 20 * rows))), (len(rows), 10**6)
    )
    assert DecisionTreeClassifier().fit(X, rows % 2).score(X, rows % 2) == 1


@pytest.mark.parametrize(
    "model",
    [
        *map(small, TREE_FAMILY),
        small(DecisionTreeClassifier, splitter="random"),
        small(DecisionTreeClassifier, max_leaf_nodes=40, criterion="entropy"),
        small(
            DecisionTreeRegressor, criterion="absolute_error", monotonic_cst=[0, 0, 1, 0, 0, 0, 0]
        ),
    ],
    ids=str,
)
def test_threads_and_instruction_sets_change_nothing(switch, model):
    X, y = mixed_table(5000)
    y = y if is_classifier(model) and "Boost" in str(model) else y + (np.arange(len(y)) % 7 == 0)
    first = clone(model).set_params(n_jobs=1).fit(X, y)
    expected = output(first, X)
    for name, n_jobs in zip(_core.instruction_sets(), (3, 2, 5), strict=False):
        switch(name)
        again = clone(model).set_params(n_jobs=n_jobs).fit(X, y)
        assert fingerprint(again) == fingerprint(first)
        np.testing.assert_array_equal(output(again, X), expected)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_constrained_importances_survive_extreme_targets(unit):
    X, _ = table()
    tree = DecisionTreeRegressor(max_depth=3, monotonic_cst=[1, 0, 0, 0, 0, 0], random_state=0)
    y = 3.0 * (X[:, 0] > 0) + (X[:, 1] > 0)  # no bound clips a leaf, which would shift them
    plain = tree.fit(X, y).feature_importances_
    np.testing.assert_allclose(tree.fit(X, y * unit).feature_importances_, plain, atol=1e-12)
