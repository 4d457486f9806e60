"""The pictures hold the right numbers, and users' names as text."""

from inspect import signature
from itertools import combinations

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from sklearn import calibration, datasets, metrics, model_selection
from sklearn.dummy import DummyClassifier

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


def test_a_learner_keeps_its_colour():
    X, y = table(classes=2)
    learners = [hb.DecisionTreeClassifier(max_depth=1), hb.SVC(), hb.LogisticRegression()]
    found = set()
    for scoring in ("roc_auc", "fit_time"):
        comparison = hb.compare(X, y, learners, scoring=scoring)
        for draw in (plot.plot_roc, plot.plot_precision_recall, plot.plot_calibration):
            for result in (comparison, comparison.reports["LogisticRegression"]):
                lines, labels = draw(result).get_legend_handles_labels()
                names = [label.split()[0] for label in labels]
                found |= set(zip(names, [line.get_color() for line in lines], strict=True))
        means = plot.plot_comparison(comparison).lines[1::2]
        found |= set(zip(comparison.reports, [mean.get_color() for mean in means], strict=True))
    assert len(found) == len({colour for _, colour in found}) == 3


def test_the_baseline_is_drawn_only_among_the_learners():
    X, y = table(classes=2)
    learners = {"Majority class": DummyClassifier(), "SVC": hb.SVC()}
    ax = plot.plot_comparison(hb.compare(X, y, learners))
    assert ax.get_xlim()[0] > 0.7
    assert ax.get_title() == "Baseline (Majority class): 0.5"
    ax = plot.plot_comparison(hb.compare(X, np.arange(len(y)) % 2, learners))
    assert list(ax.lines[-1].get_xdata()) == [0.5, 0.5]


@pytest.mark.parametrize("outputs", [1, 2])
def test_residuals_are_out_of_fold_and_leave_out_rows_of_weight_0(outputs):
    X = table()[0]
    X, y, weights = X[:, 2:], X[:, :outputs].squeeze(), np.arange(len(X)) % 3
    folds, model = model_selection.KFold(3), hb.LinearRegression()
    ax = plot.plot_residuals(hb.evaluate(model, X, y, folds, sample_weight=weights))
    predicted = model_selection.cross_val_predict(
        model, X, y, cv=folds, params={"sample_weight": weights}
    )
    found = np.transpose([line.get_data() for line in ax.lines[1:]], (1, 2, 0)).squeeze()
    np.testing.assert_allclose(found, [predicted[weights > 0], (y - predicted)[weights > 0]])


def test_a_tree_gets_a_readable_figure_unless_one_waits_for_it():
    model = hb.DecisionTreeClassifier(max_depth=5).fit(*table())
    first, second = plot.plot_tree(model), plot.plot_tree(model)
    assert first.figure is not second.figure
    assert min(text.get_size() for text in first.texts) > 8.9
    figure = pyplot.figure(figsize=(5, 4))
    assert plot.plot_tree(model).figure is figure
    assert list(figure.get_size_inches()) == [5, 4]


def test_the_default_network_learns_the_moons():
    moons = datasets.make_moons(300, noise=0.25, random_state=0)
    ax = plot.plot_decision_boundaries(datasets=[moons])[0, -1]
    assert ax.get_title() == "MLP"
    assert float(ax.texts[0].get_text()) > 0.93


@pytest.mark.parametrize("name", sorted({*plot.__all__} - {"plot_decision_boundaries"}))
@pytest.mark.parametrize("wrong", [np.zeros(3), hb.SVC])
def test_a_wrong_first_argument_is_named_and_leaves_no_figure(name, wrong):
    draw = getattr(plot, name)
    count = sum(
        p.default is p.empty and p.kind != p.VAR_KEYWORD
        for p in signature(draw).parameters.values()
    )
    with pytest.raises(TypeError, match=r"^Expected .*(but got (ndarray|the class SVC))"):
        draw(*[wrong] * count)
    assert not pyplot.get_fignums()


def test_other_wrong_arguments_are_named(report):
    X, y = table(columns=2)
    tree = hb.DecisionTreeClassifier(max_depth=1).fit(X, y)
    for message, draw, *arguments, options in [
        ("one matplotlib Axes", plot.plot_roc, report, {"ax": pyplot.subplots(2)[1]}),
        ("one matplotlib Axes", plot.plot_tree, tree, {"ax": pyplot.gcf()}),
        ("bins must", plot.plot_calibration, report, {"bins": 0}),
        ("top must", plot.plot_importances, tree, {"top": -1}),
        ("not fitted", plot.plot_importances, hb.DecisionTreeClassifier(), {}),
        ("feature_importances_", plot.plot_importances, hb.SVC().fit(X, y), {}),
        ("regressor's", plot.plot_residuals, report, {}),
        (r"reports\[name\]", plot.plot_confusion_matrix, hb.compare(X, y, [tree]), {}),
        ("No learner finished", plot.plot_comparison, hb.compare(X, y, [hb.SVC(C=-1)]), {}),
        ("values must", plot.plot_validation_curve, tree, X, y, "max_depth", 3, {}),
        ("values must", plot.plot_validation_curve, tree, X, y, "max_depth", [], {}),
        ("a classifier", plot.plot_decision_boundaries, [hb.Ridge()], {}),
        (r"\(X, y\) pairs", plot.plot_decision_boundaries, [tree], (X, y), {}),
        ("3 by 1", plot.plot_decision_boundaries, [tree], {"axes": pyplot.gca()}),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            draw(*arguments, **options)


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
