"""The pictures hold the right numbers, and users' names as text."""

from itertools import combinations

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from sklearn import calibration, metrics, model_selection

import hornbeam as hb
from helpers import mixed_table, small, table
from hornbeam import plot

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

# As a formula, this would fail to draw.
AWKWARD = r"_$\nonsense{$"


@pytest.fixture(autouse=True)
def draw_and_close():
    matplotlib.use("agg")
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).draw_without_rendering()
    pyplot.close("all")


@pytest.fixture(scope="module")
def report():
    X, y = table(classes=2)
    return hb.evaluate(hb.LogisticRegression(), X, np.array([AWKWARD, "b"])[y])


def test_the_curves_of_a_report(report):
    truth, probabilities = report.truth == "b", report.probabilities[:, 1]
    ax = pyplot.subplots()[1]
    assert plot.plot_roc(report, ax=ax) is ax
    assert metrics.auc(*ax.lines[-1].get_data()) == pytest.approx(
        metrics.roc_auc_score(truth, probabilities)
    )
    precision, recall, _ = metrics.precision_recall_curve(truth, probabilities)
    np.testing.assert_array_equal(
        plot.plot_precision_recall(report).lines[-1].get_data(), [recall, precision]
    )
    expected = calibration.calibration_curve(truth, probabilities, n_bins=10, strategy="uniform")
    np.testing.assert_allclose(plot.plot_calibration(report).lines[-1].get_data(), expected[::-1])


def test_curves_are_of_the_rarer_class():
    X, y = table()
    report = hb.evaluate(hb.LogisticRegression(), X, np.where(y == 0, "late", "on time"))
    precision, recall, _ = metrics.precision_recall_curve(y == 0, report.probabilities[:, 0])
    np.testing.assert_array_equal(
        plot.plot_precision_recall(report).lines[-1].get_data(), [recall, precision]
    )


def test_a_trees_classes_take_the_given_colours():
    tree = hb.DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    plot.plot_tree(tree, filled=True, fill_colors=["red", "blue"])
    fills = [text.get_bbox_patch().get_facecolor()[:3] for text in pyplot.gca().texts]
    assert {(1, 0, 0), (0, 0, 1)} <= set(fills)


def test_the_confusion_matrix(report):
    ax = plot.plot_confusion_matrix(report)
    expected = metrics.confusion_matrix(report.truth, report.predictions)
    assert [int(text.get_text()) for text in ax.texts] == expected.ravel().tolist()


def test_a_comparison_and_many_classes():
    X, y = table()
    comparison = hb.compare(X, y, {AWKWARD: hb.SVC(), "Bayes": hb.NaiveBayesClassifier()})
    means = [line.get_xdata()[0] for line in plot.plot_comparison(comparison).lines[1::2]]
    assert means == [report.mean["roc_auc"] for report in comparison.reports.values()]
    assert len(plot.plot_roc(comparison, pos_label=2).get_legend().texts) == 2
    assert len(plot.plot_roc(comparison.reports["Bayes"]).get_legend().texts) == 3
    with pytest.raises(ValueError, match="pos_label"):
        plot.plot_roc(comparison)
    with pytest.raises(ValueError, match="probabilities"):
        plot.plot_calibration(comparison.reports[AWKWARD])


def test_the_curves_of_models():
    X, y = table()
    network = small(hb.MLPClassifier, early_stopping=True).fit(X, y)
    assert list(plot.plot_loss_curve(network).lines[0].get_ydata()) == list(network.loss_curve_)
    boosted = small(hb.AdaBoostClassifier).fit(X, y)
    errors = plot.plot_ensemble_error(boosted, X, y).lines[0].get_ydata()
    np.testing.assert_allclose(1 - errors, list(boosted.staged_score(X, y)))
    forest = small(hb.RandomForestClassifier, n_estimators=40, oob_score=True).fit(X, y)
    assert plot.plot_ensemble_error(forest, X, y).lines[0].get_ydata()[-1] == pytest.approx(
        1 - forest.oob_score_
    )
    bars = plot.plot_importances(forest, [AWKWARD] * 6, top=3).patches
    assert [bar.get_width() for bar in bars] == sorted(forest.feature_importances_)[-3:]
    assert len(plot.plot_importances(forest.oob_permutation_importance(X, y)).patches) == 6


def test_the_validation_curve():
    X, y = table()
    tree, folds = small(hb.DecisionTreeClassifier), model_selection.KFold(3)
    ax = plot.plot_validation_curve(tree, X, y, "max_depth", [1, 3, None], cv=folds)
    expected = model_selection.validation_curve(
        tree, X, y, param_name="max_depth", param_range=[1, 3, None], cv=folds
    )
    np.testing.assert_allclose(
        [1 - line.get_ydata() for line in ax.lines], np.mean(expected, axis=2)
    )


@pytest.mark.parametrize(
    "cls", [hb.DecisionTreeClassifier, hb.DecisionTreeRegressor, hb.C45Classifier]
)
def test_a_tree_has_a_box_for_each_node_and_none_overlap(cls):
    X, y = mixed_table()
    model = cls(max_depth=2).fit(X[["colour", "size"]].rename(columns={"colour": AWKWARD}), y)
    ax = plot.plot_tree(model, filled=True)
    ax.figure.draw_without_rendering()
    boxes = [
        text.get_bbox_patch().get_window_extent()
        for text in ax.texts
        if "samples" in text.get_text()
    ]
    assert len(boxes) == model.tree_.node_count
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    assert any("nonsense" in text.get_text() for text in ax.texts)


def test_boundaries_show_each_side_in_its_classs_colour():
    X, _ = table(columns=2)
    axes = plot.plot_decision_boundaries(
        [hb.SVC(), hb.LogisticRegression()], {AWKWARD: (X, X[:, 1] > 0)}
    )
    assert axes.shape == (1, 2)
    for ax in axes[0]:
        (low_red, _, low_blue), (high_red, _, high_blue) = ax.images[0].get_array()[[70, 130], 100]
        assert low_blue > low_red
        assert high_red > high_blue
