"""Gradient boosting with exact splits, against scikit-learn's and against itself."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble, tree
from sklearn.metrics import log_loss

import hornbeam
from helpers import mixed_table, output, table
from hornbeam import DecisionTreeRegressor

# The loss and the number of classes.
TASKS = [
    *((loss, 0) for loss in ("squared_error", "absolute_error", "huber", "quantile")),
    *(("log_loss", 2), ("log_loss", 4), ("exponential", 2)),
]


def problem(classes, rows=600):
    """Values that float32 holds, as scikit-learn rounds X to that."""
    X, labels = table(rows, 5, classes or 2)
    rng = np.random.default_rng(1)
    y = labels if classes else X[:, 0] + X[:, 1] * X[:, 4] + rng.standard_t(3, rows)
    return X.astype(np.float32), y, rng.uniform(0.2, 3, rows)


def booster(classes, module=hornbeam, **parameters):
    cls = module.GradientBoostingClassifier if classes else module.GradientBoostingRegressor
    return cls(**{"n_estimators": 12, "random_state": 0} | parameters)


def stages(model, X):
    return np.array(list(getattr(model, "staged_decision_function", model.staged_predict)(X)))


def compare_with_scikit_learn(classes, weighted=True, **parameters):
    # Large leaves and real weights leave no two splits with the same gain.
    X, y, weights = problem(classes)
    parameters = {"min_samples_leaf": 15} | parameters
    ours, theirs = (
        booster(classes, module, **parameters).fit(X, y, weights if weighted else None)
        for module in (hornbeam, ensemble)
    )
    assert_allclose(stages(ours, X), stages(theirs, X), atol=1e-9)
    assert_allclose(ours.train_score_, theirs.train_score_, rtol=1e-9)
    return ours, theirs, X


@pytest.mark.parametrize(("loss", "classes"), TASKS)
def test_each_round_is_scikit_learns(loss, classes):
    ours, theirs, X = compare_with_scikit_learn(classes, loss=loss)
    assert_allclose(output(ours, X), output(theirs, X), atol=1e-9)
    assert ours.apply(X).shape == theirs.apply(X).shape
    assert ours.estimators_.shape == theirs.estimators_.shape
    assert_allclose(ours[5][-1].predict(X), theirs[5][-1].predict(X), atol=1e-9)
    assert_allclose(output(ours.init_, X), output(theirs.init_, X))
    if loss not in ("absolute_error", "quantile"):  # whose pure nodes scikit-learn may split
        assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


@pytest.mark.parametrize("loss", ["squared_error", "huber"])
def test_rounds_without_weights_are_scikit_learns(loss):
    compare_with_scikit_learn(0, weighted=False, loss=loss)


@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize(
    "parameters",
    [
        {"max_depth": None, "max_leaf_nodes": 7, "criterion": "squared_error"},
        {"ccp_alpha": 0.003, "max_depth": 5},
        {"min_weight_fraction_leaf": 0.1, "min_samples_split": 0.3, "learning_rate": 0.5},
        {"init": "zero"},
        {"init": "tree", "n_iter_no_change": 2, "validation_fraction": 0.3},
        {"n_iter_no_change": 3, "tol": 0.02, "n_estimators": 60},
    ],
    ids=lambda parameters: next(iter(parameters)),
)
@pytest.mark.filterwarnings("ignore:.*criterion:FutureWarning")
def test_parameters_act_as_in_scikit_learn(classes, parameters):
    if parameters.get("init") == "tree":
        init = tree.DecisionTreeClassifier if classes else tree.DecisionTreeRegressor
        parameters = parameters | {"init": init(max_depth=1, min_samples_leaf=150)}
    ours, theirs, _ = compare_with_scikit_learn(classes, **parameters)
    assert ours.n_estimators_ == theirs.n_estimators_ < 60


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.filterwarnings("ignore:X has feature names")
def test_each_tree_is_a_regression_tree_of_the_residuals(seed):
    """A lone tree orders and ranks its rows afresh, which the booster does not."""
    rng = np.random.default_rng(seed)
    if seed % 4 == 0:
        X, y = mixed_table(3000, seed)
    else:
        X, y = table(6000 if seed < 4 else 700, 30, missing=0.05 * (seed % 2), seed=seed)
        X[:, 2:] *= rng.random((len(X), 28)) < 0.2
        X = sparse.csr_array(X) if seed % 4 > 1 else X
    y = y + rng.normal(size=len(y))
    weights = rng.integers(0, 3, len(y)) / 3 if seed % 3 == 0 else None
    shape = {"max_depth": 5, "min_samples_leaf": 20, "max_leaf_nodes": 9 if seed % 2 else None}
    model = booster(0, n_estimators=3, n_jobs=1 + seed % 2, **shape).fit(X, y, weights)
    for member, before in zip(model.estimators_[1:, 0], model.staged_predict(X), strict=False):
        alone = DecisionTreeRegressor(**shape).fit(X, y - before, weights)
        assert_allclose(member.predict(X), alone.predict(X), atol=1e-12)


@pytest.mark.parametrize(("loss", "classes"), TASKS)
def test_layout_threads_and_warm_starts_change_no_bit(loss, classes):
    X, y, weights = problem(classes, 5000)
    X[np.abs(X) < 1] = 0
    shared = {"loss": loss, "subsample": 0.6, "max_features": 2, "n_estimators": 5}
    whole = booster(classes, n_jobs=1, **shared).fit(X, y, weights)
    resumed = booster(classes, warm_start=True, n_jobs=3, **shared)
    for rounds in (2, 2, 5):
        resumed.set_params(n_estimators=rounds).fit(sparse.csr_array(X), y, weights)
        resumed = pickle.loads(pickle.dumps(resumed))
    assert_array_equal(output(resumed, X), output(whole, X))
    for name in ("train_score_", "oob_scores_", "oob_improvement_", "oob_score_"):
        assert_array_equal(getattr(resumed, name), getattr(whole, name))
    assert_allclose(resumed.feature_importances_, whole.feature_importances_)


def test_a_warm_start_keeps_the_earlier_learning_rate():
    X, y, _ = problem(0)
    model = booster(0, warm_start=True).fit(X, y)
    before = model.predict(X)
    model.set_params(n_estimators=13, learning_rate=0.7).fit(X, y)
    assert_allclose(model.predict(X), before + 0.7 * model[12][0].predict(X))


def test_in_bag_and_out_of_bag_losses_make_up_the_whole():
    X, y, _ = problem(2)
    model = booster(2, subsample=0.25).fit(X, y)
    whole = [2 * log_loss(y, probabilities) for probabilities in model.staged_predict_proba(X)]
    assert_allclose(0.25 * model.train_score_ + 0.75 * model.oob_scores_, whole)
    assert_allclose(model.oob_improvement_[1:], -np.diff(model.oob_scores_))
    assert model.oob_improvement_[0] > 0
    assert {member.tree_.n_node_samples[0] for (member,) in model} == {150}


@pytest.mark.parametrize(("loss", "classes"), TASKS)
def test_rows_of_weight_0_are_ignored(loss, classes):
    X, y, weights = problem(classes)
    weights[::3] = 0
    kept = weights > 0
    shared = {"loss": loss, "subsample": 0.7, "n_iter_no_change": 5}
    padded = booster(classes, **shared).fit(X, y, weights)
    alone = booster(classes, **shared).fit(X[kept], y[kept], weights[kept])
    assert_allclose(output(padded, X), output(alone, X), atol=1e-9)


def test_a_monitor_sees_the_model_so_far_and_can_stop_it():
    X, y, _ = problem(4)
    seen = []

    def monitor(number, model, variables):
        seen.append(model.decision_function(X))
        assert_array_equal(variables["raw_predictions"], seen[-1])
        assert len(model.estimators_) == len(model.train_score_) == number + 1
        return number == 3

    assert_array_equal(stages(booster(4).fit(X, y, monitor=monitor), X), seen)
    assert len(seen) == 4


def test_a_rare_class_does_not_blow_the_fit_up():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 4))
    y = (X[:, 0] > 0).astype(int)
    y[:6], y[6:10] = 2, 3
    X[:10, 1] += 3
    model = booster(4, n_estimators=30, learning_rate=0.3, min_samples_leaf=5).fit(X, y)
    assert np.abs(model.decision_function(X)).max() < 50
    assert model.train_score_[-1] < 0.005
    assert model.score(X, y) > 0.999


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "quantile"])
@pytest.mark.parametrize("unit", [2.0**-700, 2.0**700])
def test_the_targets_unit_does_not_matter(loss, unit):
    X, y, _ = problem(0)
    plain, scaled = (booster(0, loss=loss).fit(X, y * factor) for factor in (1, unit))
    assert_allclose(scaled.predict(X) / unit, plain.predict(X), atol=1e-12)
    assert scaled.feature_importances_.argmax() == plain.feature_importances_.argmax()


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_shap_values_add_up_to_the_raw_prediction(classes):
    X, y, _ = problem(classes)
    model = booster(classes).fit(X, y)
    raw = stages(model, X)[-1].squeeze()
    assert_allclose(model.shap_values(X).sum(axis=1) + model.expected_value_, raw)


def test_an_init_estimator_is_saved_but_not_explained(tmp_path):
    X, y, _ = problem(0)
    model = booster(0, init=hornbeam.LinearRegression()).fit(X, y)
    hornbeam.save(model, tmp_path / "model")
    assert_array_equal(hornbeam.load(tmp_path / "model").predict(X), model.predict(X))
    assert model.apply(X).shape == (600, 12)
    with pytest.raises(ValueError, match="init estimator"):
        model.shap_values(X)


def test_divergence_is_an_error():
    X, y, _ = problem(0)
    with pytest.raises(ValueError, match="diverged"):
        booster(0, learning_rate=1e40).fit(X, y)
