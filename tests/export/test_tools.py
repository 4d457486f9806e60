"""Tools written for scikit-learn's trees read ours rightly, or refuse them."""

import subprocess
import sys

import dtreeviz
import matplotlib
import numpy as np
import pytest
import shap
import treelite
from matplotlib import pyplot
from scipy.sparse import csr_array
from sklearn import tree
from sklearn.inspection import partial_dependence

import hornbeam as hb
from helpers import EXTRA_TREES, TREE_MODELS, mixed_table, small, table
from hornbeam.export import to_shap, to_sklearn
from hornbeam.plot import plot_shap

matplotlib.use("agg")

FORESTS = [hb.RandomForestClassifier, hb.RandomForestRegressor, *EXTRA_TREES]
TREES = [hb.DecisionTreeClassifier, hb.DecisionTreeRegressor]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def decimal_table(dtype=np.float64):
    """Many values lie halfway between two others, where rounding decides their way."""
    X, y = table(400, missing=0.05)
    return X.astype(np.float64).round(1).astype(dtype), y


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("cls", [*TREE_MODELS, *EXTRA_TREES, hb.IsolationForest])
def test_shaps_explainer_agrees_with_ours(cls, dtype):
    X, y = decimal_table(dtype)
    model = small(cls, max_features=0.7).fit(X[:200], y[:200])
    explainer = shap.TreeExplainer(model)
    np.testing.assert_allclose(explainer.shap_values(X), model.shap_values(X), atol=1e-10)
    np.testing.assert_allclose(explainer.expected_value, model.expected_value_)


def test_shap_takes_a_column_in_which_one_threshold_happens_to_be_no_float32():
    X = np.random.default_rng(0).normal(size=(500, 1))
    X[-2:, 0] = 1e-9 * np.array([1, 3]) + 0.1
    model = hb.DecisionTreeRegressor().fit(X, X[:, 0] + 9 * (X[:, 0] > X[-2, 0]))
    assert model.tree_.threshold[0] != float(np.float32(model.tree_.threshold[0]))
    found = shap.TreeExplainer(model).shap_values(X[:20])
    np.testing.assert_allclose(found, model.shap_values(X[:20]), atol=1e-10)


@pytest.mark.parametrize("cls", [hb.DecisionTreeClassifier, hb.RandomForestRegressor])
@pytest.mark.parametrize(
    "x", [1.7e9 + np.arange(20), 1e-60 * np.arange(20), np.r_[:500, 1.7e9 + np.arange(20)]]
)
def test_shap_is_refused_values_that_float32_merges(cls, x):
    y = np.arange(len(x)) // (10 if len(x) == 20 else 5) % 2
    model = small(cls).fit(x[:, np.newaxis], y)
    with pytest.raises(ValueError, match="float32, which merges values of column 0"):
        shap.TreeExplainer(model)


@pytest.mark.parametrize("offset", [0, 1.7e9])
@pytest.mark.parametrize("cls", [*FORESTS, hb.IsolationForest])
def test_treelite_predicts_the_same(cls, offset):
    X, y = decimal_table()
    model = small(cls, max_features=0.7).fit(X[:200] + offset, y[:200])
    found = treelite.gtil.predict(treelite.sklearn.import_model(model), X + offset).squeeze()
    method = next(m for m in ("predict_proba", "score_samples", "predict") if hasattr(model, m))
    expected = getattr(model, method)(X + offset)
    np.testing.assert_allclose(
        found, -expected if cls is hb.IsolationForest else expected, atol=1e-6
    )


@pytest.mark.parametrize("cls", TREES)
def test_scikit_learn_and_dtreeviz_describe_a_tree(cls):
    X, y = table()
    model = cls(max_depth=3).fit(X, y)
    assert tree.export_text(model) == hb.export.export_text(model)
    assert tree.export_graphviz(model) == tree.export_graphviz(to_sklearn(model))
    texts = [[box.get_text() for box in tree.plot_tree(m)] for m in (model, to_sklearn(model))]
    assert texts[0] == texts[1] != []
    names = [f"x{j}" for j in range(X.shape[1])]
    ours, theirs = (
        dtreeviz.model(m, X, y, feature_names=names, target_name="y")
        for m in (model, to_sklearn(model))
    )
    assert ours.explain_prediction_path(X[0]) == theirs.explain_prediction_path(X[0]) != ""
    assert sum(leaf.nsamples() for leaf in ours.shadow_tree.leaves) == len(X)
    ours.leaf_sizes()


@pytest.mark.parametrize(("column", "held"), [("colour", "categories"), ("day", "dates")])
def test_tools_are_refused_columns_that_they_would_misread(column, held):
    X, y = mixed_table()
    X = X[["size", column]].dropna()
    y = y[X.index]
    single, forest = (
        hb.DecisionTreeClassifier().fit(X, y),
        small(hb.RandomForestClassifier).fit(X, y),
    )
    for call in (
        lambda: shap.TreeExplainer(single),
        lambda: shap.TreeExplainer(forest),
        lambda: treelite.sklearn.import_model(forest),
        lambda: tree.export_text(single),
        lambda: tree.plot_tree(forest[0]),
        lambda: dtreeviz.model(single, X, y, feature_names=list(X)),
    ):
        with pytest.raises(ValueError, match=f"which holds {held}"):
            call()
    assert single.tree_.node_count > 1


def test_tools_are_refused_hard_votes_and_multiway_trees():
    forest = small(hb.RandomForestClassifier).fit(*table())
    shap.TreeExplainer(forest)
    with pytest.raises(ValueError, match="hard"):
        shap.TreeExplainer(forest.set_params(voting="hard"))
    with pytest.raises(ValueError, match="multiway"):
        tree.export_graphviz(hb.C45Classifier().fit(*table()))


@pytest.mark.parametrize("cls", [hb.DecisionTreeRegressor, hb.RandomForestRegressor])
def test_partial_dependence_is_scikit_learns(cls):
    X, y = table()
    model = small(cls, max_depth=6).fit(X, y)
    for features in ([0], [2, 1]):
        ours, theirs = (
            partial_dependence(m, X, features, grid_resolution=7)
            for m in (model, to_sklearn(model))
        )
        np.testing.assert_allclose(ours["average"], theirs["average"])


def test_partial_dependence_on_all_columns_is_the_prediction():
    X, y = mixed_table()
    X = X[["colour", "size"]].dropna().astype({"colour": object})
    model = small(hb.RandomForestRegressor).fit(X, y[X.index])
    options = {"categorical_features": ["colour"], "grid_resolution": 5}
    found, brute = (
        partial_dependence(model, X, ["size", "colour"], method=method, **options)["average"]
        for method in ("auto", "brute")
    )
    np.testing.assert_allclose(found, brute)


def test_scikit_learns_trees_may_be_imported_after_hornbeam():
    script = "import hornbeam as hb, sklearn.ensemble as sk; "
    script += "assert isinstance(hb.IsolationForest(), sk.IsolationForest)"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    "cls", [hb.RandomForestClassifier, hb.AdaBoostClassifier, hb.BaggingRegressor]
)
def test_shaps_plots_take_an_explanation_of_any_columns(cls):
    X, y = mixed_table(60)
    model = small(cls).fit(X, y > 0)
    explanation = to_shap(model, X)
    method = next(m for m in ("decision_function", "predict_proba", "predict") if hasattr(model, m))
    total = explanation.values.sum(axis=1) + explanation.base_values
    np.testing.assert_allclose(total, getattr(model, method)(X), atol=1e-12)
    assert explanation.feature_names == list(X)
    colours = explanation.display_data[:, list(X).index("colour")]
    assert [c for c in colours if c is not None] == X["colour"].dropna().tolist()
    explanation = explanation[..., 1] if total.ndim == 2 else explanation
    shap.plots.waterfall(explanation[0], show=False)
    shap.plots.beeswarm(explanation, show=False)
    shap.plots.bar(explanation, show=False)


def test_explanations_of_sparse_rows_several_outputs_and_other_models():
    X, y = table(50)
    model = small(hb.RandomForestClassifier).fit(X, np.c_[y, y > 0])
    first, second = to_shap(model, csr_array(X))
    assert (first.shape, second.shape) == ((*X.shape, 3), (*X.shape, 2))
    np.testing.assert_array_equal(first.data, X)
    with pytest.raises(TypeError, match="Perceptron"):
        to_shap(hb.BaggingClassifier(hb.Perceptron(), 2).fit(X, y), X)


def test_plot_shap_draws_dots_or_bars():
    X, y = mixed_table(80)
    model = small(hb.RandomForestClassifier).fit(X, np.where(np.arange(80) % 5, y > 0, 2))
    values = model.shap_values(X)
    ax = plot_shap(model, X, output=2, top=3)
    best = np.abs(values[..., 2]).mean(axis=0).argmax()
    assert ax.get_yticklabels()[-1].get_text() == X.columns[best]
    np.testing.assert_allclose(ax.collections[0].get_offsets()[-80:, 0], values[:, best, 2])
    bars = plot_shap(model, X).patches
    assert sum(bar.get_width() for bar in bars) == pytest.approx(np.abs(values).mean(axis=0).sum())
    with pytest.raises(ValueError, match="output=7"):
        plot_shap(model, X, output=7)
