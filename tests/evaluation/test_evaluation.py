"""Every metric is scikit-learn's on the same folds, and nothing leaks."""

from decimal import Decimal

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse, stats
from sklearn import config_context, linear_model, metrics, model_selection, naive_bayes, tree
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import hornbeam as hb
from helpers import mixed_table, small, table
from hornbeam._evaluation.display import Grid
from hornbeam._evaluation.lineup import default_lineup
from hornbeam._evaluation.trial import looks_like_classes

FOLDS = model_selection.StratifiedKFold(5, shuffle=True, random_state=0)


def classification_metrics(model, X, y, weights, positive):
    predicted, probabilities, given = (
        model.predict(X),
        model.predict_proba(X),
        {"sample_weight": weights},
    )
    labels = list(model.classes_) if positive is None else [positive]
    scored = given | {"labels": labels, "average": "macro", "zero_division": 0}
    columns = [
        (y == label, probabilities[:, list(model.classes_).index(label)]) for label in labels
    ]
    briers = [
        metrics.brier_score_loss(y == label, column, **given)
        for label, column in zip(model.classes_, probabilities.T, strict=True)
    ]
    return {
        "accuracy": metrics.accuracy_score(y, predicted, **given),
        "error": metrics.zero_one_loss(y, predicted, **given),
        "precision": metrics.precision_score(y, predicted, **scored),
        "recall": metrics.recall_score(y, predicted, **scored),
        "specificity": np.mean(
            [metrics.recall_score(y != label, predicted != label, **given) for label in labels]
        ),
        "f1": metrics.f1_score(y, predicted, **scored),
        "kappa": metrics.cohen_kappa_score(y, predicted, **given),
        "roc_auc": np.mean([metrics.roc_auc_score(*pair, **given) for pair in columns]),
        "average_precision": np.mean(
            [metrics.average_precision_score(*pair, **given) for pair in columns]
        ),
        "log_loss": metrics.log_loss(y, probabilities, **given),
        "brier": np.sum(briers) / (2 if len(briers) == 2 else 1),
    }


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("classes", "pos_label"), [(2, None), (2, "a"), (4, None), (4, "c")])
def test_a_classifiers_metrics_are_scikit_learns(classes, pos_label, weighted):
    X, y = table(classes=classes)
    y = np.array(list("abcd"))[y]
    weights = np.random.default_rng(0).uniform(0.1, 3, len(y)) if weighted else np.ones(len(y))
    learner = hb.LogisticRegression()
    report = hb.evaluate(
        learner, X, y, pos_label=pos_label, sample_weight=weights if weighted else None
    )
    assert not hasattr(learner, "coef_")
    positive = pos_label or ("b" if classes == 2 else None)
    predictions, expected = y.copy(), []
    for train, test in FOLDS.split(X, y):
        model = clone(learner).fit(X[train], y[train], weights[train] if weighted else None)
        predictions[test] = model.predict(X[test])
        training = {"train_error": 1 - model.score(X[train], y[train], weights[train])}
        expected.append(
            classification_metrics(model, X[test], y[test], weights[test], positive) | training
        )
    expected = pd.DataFrame(expected)
    pd.testing.assert_frame_equal(
        report.to_frame("fold")[expected.columns], expected, check_names=False
    )
    np.testing.assert_allclose(
        report.to_frame().loc[expected.columns].T, expected.agg(["mean", "std"])
    )
    np.testing.assert_array_equal(report.predictions, predictions)
    np.testing.assert_allclose(
        report.confusion_matrix, metrics.confusion_matrix(y, predictions, sample_weight=weights)
    )
    by_class = metrics.multilabel_confusion_matrix(y, predictions, sample_weight=weights)
    np.testing.assert_allclose(
        report.to_frame("class")[["tn", "fp", "fn", "tp"]], by_class.reshape(-1, 4)
    )


@pytest.mark.parametrize(
    "cv",
    [
        model_selection.KFold(3),
        model_selection.TimeSeriesSplit(3),
        model_selection.ShuffleSplit(3, random_state=0),
    ],
)
def test_a_regressors_metrics_and_extra_scores_are_scikit_learns(cv):
    X, _ = table()
    X, y = X[:, 1:], X[:, 0] + X[:, 1]
    report = hb.evaluate(hb.LinearRegression(), X, y, cv, scoring=["neg_max_error"])
    names = {
        "r2": "r2",
        "rmse": "neg_root_mean_squared_error",
        "mae": "neg_mean_absolute_error",
        "neg_max_error": "neg_max_error",
    }
    expected = model_selection.cross_validate(
        hb.LinearRegression(), X, y, cv=cv, scoring=names, return_train_score=True
    )
    for name in names:
        sign = -1 if name in ("rmse", "mae") else 1
        np.testing.assert_allclose(report.folds[name], sign * expected[f"test_{name}"])
    np.testing.assert_allclose(report.folds["train_r2"], expected["train_r2"])
    np.testing.assert_array_equal(report.truth, y[report.rows])


@pytest.mark.parametrize("kernel", ["linear", "precomputed"])
def test_without_probabilities_the_decision_function_ranks(kernel):
    X, y = table(classes=2)
    X = X @ X.T if kernel == "precomputed" else X
    report = hb.evaluate(hb.SVC(kernel=kernel), pd.DataFrame(X), y)
    expected = model_selection.cross_val_score(
        hb.SVC(kernel=kernel), X, y, cv=FOLDS, scoring="roc_auc"
    )
    np.testing.assert_allclose(report.folds["roc_auc"], expected)
    assert np.isnan(report.mean["log_loss"])


@pytest.mark.filterwarnings("ignore:The least populated class")
def test_a_class_that_a_fold_never_saw_has_probability_0():
    X, y = table()
    y[0] = -1
    report = hb.evaluate(hb.LogisticRegression(), X, y)
    assert report.probabilities[0, 0] == 0
    np.testing.assert_allclose(report.probabilities.sum(axis=1), 1)
    assert np.isfinite(report.folds["roc_auc"]).all()


@pytest.mark.filterwarnings("ignore:The least populated class")
def test_folds_without_a_positive_row_do_not_lower_recall():
    y = np.arange(120) < 3
    report = hb.evaluate(hb.DecisionTreeClassifier(), y[:, np.newaxis], y)
    assert [report.mean[name] for name in ("precision", "recall", "f1", "specificity")] == [1] * 4


def test_a_learner_without_the_ranking_metric_is_not_ranked():
    comparison = hb.compare(*table(), [hb.SVC()], scoring="log_loss")
    assert (comparison.best, comparison.failures) == (
        None,
        {"SVC": "It gives no log_loss on these folds."},
    )


def test_a_holdout_keeps_the_class_fractions():
    X, y = table()
    report = hb.evaluate(hb.NaiveBayesClassifier(), X, y, 0.2)
    assert np.bincount(report.truth).tolist() == [20, 20, 20]
    assert np.isnan(report.std["accuracy"])


def test_shuffled_labels_score_at_chance():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 2000)), rng.permutation(200) % 2
    learner = make_pipeline(SelectKBest(k=20), hb.LogisticRegression())
    assert hb.evaluate(learner, X, y).mean["accuracy"] < 0.6
    assert hb.evaluate(learner[-1], learner[0].fit_transform(X, y), y).mean["accuracy"] > 0.7
    X, y = mixed_table(1000)
    comparison = hb.compare(X.assign(key=np.arange(1000).astype(str)), rng.permutation(y))
    assert not comparison.failures
    assert all(abs(report.mean["kappa"]) < 0.1 for report in comparison.reports.values())


@pytest.mark.parametrize("cv", [5, 0.3])
def test_groups_stay_on_one_side(cv):
    X, y = table(200, classes=2)
    groups = np.arange(200).repeat(4)
    X, y, learner = (
        X[groups],
        np.random.default_rng(0).permutation(y)[groups],
        hb.KNeighborsClassifier(1),
    )
    assert hb.evaluate(learner, X, y, cv).mean["accuracy"] > 0.95
    assert hb.evaluate(learner, X, y, cv, groups=groups).mean["accuracy"] < 0.65


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 1.5}, "fraction"),
        ({"cv": [(np.arange(200), np.arange(100, 300))]}, "row on both sides"),
        ({"cv": FOLDS, "groups": np.arange(300) // 3}, "group on both sides"),
        ({"groups": [None, "a", "b"] * 100}, "value for every row"),
        ({"pos_label": "yes"}, "not one of the classes"),
        ({"scoring": "nonsense"}, "nonsense"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        hb.evaluate(hb.SVC(), *table(), **options)


def test_folds_run_through_joblib():
    X, y = mixed_table()
    with joblib.parallel_config(backend="threading", n_jobs=2):
        found = hb.evaluate(small(hb.RandomForestClassifier), X, y)
    np.testing.assert_array_equal(
        found.scores, hb.evaluate(small(hb.RandomForestClassifier), X, y).scores
    )


def test_labels_and_names_stay_text_in_html():
    X, y = table(classes=2)
    labels = np.array(["<b>a", "<script>b"])[y]
    for result in (hb.evaluate(hb.SVC(), X, labels), hb.compare(X, labels, {"<b>": hb.SVC()})):
        page = result._repr_html_()
        assert "<b>" not in page
        assert "<script>" not in page
        assert "&lt;script&gt;b" in page
        assert "<script>b" in str(result)


def test_every_kind_of_frame_gives_one_ranking():
    X, y = mixed_table(200)
    results = [
        hb.compare(frame, y, cv=2) for frame in (X, pl.from_pandas(X), pa.Table.from_pandas(X))
    ]
    assert len(results[0].reports) == 9
    assert results[0].verdict(results[0].best) == "best"
    for result in results[1:]:
        pd.testing.assert_series_equal(
            result.to_frame()["accuracy"], results[0].to_frame()["accuracy"]
        )


def test_the_default_lineups_beat_their_baselines():
    X, y = table()
    assert hb.compare(sparse.csr_array(abs(X) * (X > 0)), y).verdict("Majority class") == "worse"
    comparison = hb.compare(X[:, 1:], X[:, 0] + 3 * X[:, 1], scoring="rmse")
    ranked = list(comparison.reports)
    assert ({*ranked[:3]}, ranked[-1]) == ({"LinearRegression", "Ridge", "Lasso"}, "Mean")
    assert not comparison.failures


def test_the_regressors_do_not_depend_on_the_targets_unit_and_take_weights():
    X = table(200)[0]
    X, y = X[:, 1:], X[:, 0] + 3 * X[:, 1]
    small_unit, large_unit = (hb.compare(X, y * unit, cv=2).reports for unit in (1e-4, 1e6))
    for name in ("Ridge", "Lasso", "KNeighborsRegressor", "SVR"):
        assert small_unit[name].mean["r2"] == pytest.approx(large_unit[name].mean["r2"], abs=1e-3)
        assert small_unit[name].mean["r2"] > 0.6
    for routing in (False, True):
        with config_context(enable_metadata_routing=routing):
            weighted = hb.compare(X, y, cv=2, sample_weight=1 + np.arange(200) % 3)
        assert weighted.failures.keys() == {"KNeighborsRegressor"}


@pytest.mark.parametrize("learners", [None, [hb.LogisticRegression()], [hb.C45Classifier()]])
def test_the_best_estimator_is_the_winner_ready_to_fit(learners, tmp_path):
    X, y = mixed_table(200)
    comparison = hb.compare(X, y, learners, cv=FOLDS)
    model = comparison.best_estimator
    np.testing.assert_array_equal(
        model_selection.cross_val_predict(model, X, y, cv=FOLDS),
        comparison.reports[comparison.best].predictions,
    )
    hb.save(model.fit(X, y), tmp_path / "model")
    np.testing.assert_array_equal(hb.load(tmp_path / "model").predict(X), model.predict(X))
    assert not any(hasattr(learner, "classes_") for learner in learners or ())
    assert hb.compare(X, y, [hb.SVC(C=-1)]).best_estimator is None


def test_numeric_learners_that_are_passed_get_the_encoder():
    X, y = mixed_table(150)
    learners = [
        hb.SVC(),
        linear_model.LogisticRegression(),
        tree.DecisionTreeClassifier(),
        hb.BaggingClassifier(hb.Perceptron(), n_estimators=2),
        model_selection.GridSearchCV(hb.KNeighborsClassifier(), {"n_neighbors": [3]}, cv=2),
    ]
    comparison = hb.compare(X, y, learners, cv=2)
    assert not comparison.failures
    expected = hb.evaluate(make_pipeline(hb.NumericEncoder(), hb.SVC()), X, y, cv=2)
    np.testing.assert_array_equal(comparison.reports["SVC"].scores, expected.scores)


def test_other_learners_get_the_table_as_it_is():
    X, y = table(40, 40)
    for learner in [
        make_pipeline(hb.SVC()),
        model_selection.GridSearchCV(make_pipeline(hb.SVC()), {}, cv=2),
        model_selection.GridSearchCV(hb.DecisionTreeClassifier(), {}, cv=2),
        hb.SVC(kernel="precomputed"),
        hb.SVC(kernel=metrics.pairwise.linear_kernel),
        FrozenEstimator(hb.SVC().fit(X, y)),
        hb.KNeighborsClassifier(metric="hamming"),
        naive_bayes.MultinomialNB(),
        tree.DecisionTreeClassifier(),
        DummyClassifier(),
        Quadratic(),
    ]:
        best = hb.compare(abs(X @ X.T), y, [learner], cv=2).best_estimator
        assert repr(best) == repr(learner)


def test_p_values_are_the_corrected_paired_test_with_holms_adjustment():
    X, y = table()
    learners = [hb.SVC(), hb.NaiveBayesClassifier(), hb.DecisionTreeClassifier(max_depth=1)]
    comparison = hb.compare(X, y, learners)
    best, *others = (report.folds["roc_auc"] for report in comparison.reports.values())
    # The correction widens the plain test's error by the root of 1 + folds x test / training rows.
    raw = np.array(
        [2 * stats.t.sf(abs(stats.ttest_rel(best, other).statistic) / 1.5, 4) for other in others]
    )
    expected = np.minimum(np.where(raw == raw.min(), 2 * raw, max(raw.max(), 2 * raw.min())), 1)
    np.testing.assert_allclose(list(comparison.p_values.values())[1:], expected)
    twins = hb.compare(X, y, [hb.SVC(), hb.SVC()])
    assert twins.verdict("SVC (2)") == "within noise"


class Quadratic(ClassifierMixin, BaseEstimator):
    clock = 0.0  # in place of real time, which a busy machine would distort

    def fit(self, X, y):
        assert len(y) < 10_000, "it should not have got this far"
        Quadratic.clock += (len(y) / 10_000) ** 2
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return self.classes_[:1].repeat(len(X))


def test_learners_that_fail_or_are_too_slow_are_listed_and_the_others_finish(monkeypatch):
    monkeypatch.setattr("hornbeam._evaluation.folds.perf_counter", lambda: Quadratic.clock)
    X, y = table(25_000, 2)
    search = model_selection.GridSearchCV(hb.DecisionTreeClassifier(), {"max_depth": [1, 3]}, cv=2)
    comparison = hb.compare(X, y, [Quadratic(), hb.SVC(C=-1), search], time_limit=10)
    assert list(comparison.reports) == ["GridSearchCV"]
    assert "Too slow" in comparison.failures["Quadratic"]
    assert "'C' parameter" in comparison.failures["SVC"]
    assert "Too slow" in str(comparison)
    assert list(comparison.to_frame().index) == ["GridSearchCV", "Quadratic", "SVC"]


def rare_class_table(rows, fraction):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 4))
    signal = X[:, 0] + X[:, 1] + rng.normal(size=rows) / 2
    return X, np.where(signal > np.quantile(signal, 1 - fraction), "late", "on time")


def test_guessing_the_commonest_class_does_not_win():
    X, y = rare_class_table(600, 0.05)
    learners = {"guess": DummyClassifier(), "finds": hb.LogisticRegression(class_weight="balanced")}
    comparison = hb.compare(X, y, learners)
    assert (comparison.metric, comparison.best) == ("roc_auc", "finds")
    assert comparison.reports["finds"].pos_label == "late"
    assert hb.compare(X, y, learners, scoring="accuracy").best == "guess"
    assert hb.compare(*table(), learners).reports["guess"].mean["roc_auc"] == 0.5


def test_without_roc_auc_for_all_another_metric_ranks():
    X, y = table(30, classes=2)
    comparison = hb.compare(X, y, [Quadratic(), hb.NaiveBayesClassifier()])
    assert (comparison.metric, comparison.failures) == ("kappa", {})
    comparison = hb.compare(X, y, [hb.NaiveBayesClassifier()], cv=model_selection.LeaveOneOut())
    assert (comparison.metric, comparison.failures) == ("accuracy", {})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [30, 500])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_the_default_learners_give_no_warning(rows, task):
    X = np.random.default_rng(0).normal(size=(rows, 3))
    y = X[:, 0] + X[:, 1] ** 2
    assert not hb.compare(X, y if task == "regression" else y > 1, cv=2).failures


@pytest.mark.parametrize("cv", [5, 0.4])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pl.DataFrame, np.ndarray.tolist])
def test_compare_does_not_reward_memorising_copies(form, cv):
    rng = np.random.default_rng(0)
    X, y, rows = rng.normal(size=(200, 4)), np.arange(200) % 2, rng.permutation(800) % 200
    X, nearest = form(X[rows]), [hb.KNeighborsClassifier(1)]
    comparison = hb.compare(X, y[rows], nearest, cv=cv)
    assert comparison.reports[comparison.best].mean["accuracy"] < 0.62
    assert "copies" in comparison.notes[0]
    comparison = hb.compare(X, y[rows], nearest, cv=FOLDS)
    assert comparison.reports[comparison.best].mean["accuracy"] > 0.95


def test_compare_takes_texts_and_says_when_copies_leave_too_few_rows():
    words = make_pipeline(CountVectorizer(), naive_bayes.MultinomialNB())
    for form in list, pd.Series:
        assert not hb.compare(form(["good day", "bad day"] * 10), [0, 1] * 10, [words]).failures
    X = np.random.default_rng(0).normal(size=(4, 9)).repeat(3, axis=0)
    with pytest.raises(ValueError, match="Only 4 rows are not copies"):
        hb.compare(X, X[:, 0])


def test_compare_says_when_it_took_counts_for_classes():
    X, y = np.random.default_rng(0).normal(size=(48, 2)), np.arange(48) % 12
    assert 'task="regression"' in hb.compare(X, y, cv=2).notes[0]
    assert "task=" not in str(hb.compare(X, y, cv=2, task="classification"))


def test_an_outlier_does_not_carry_the_default_network_away():
    X = np.random.default_rng(0).normal(size=(300, 2))
    network = default_lineup(False, 300, 0)["MLPRegressor"].fit(X, np.tanh(X[:, 0]) + X[:, 1])
    assert abs(network.predict([[1000, 0]])[0]) < 5


@pytest.mark.parametrize(("rows", "fraction"), [(2000, 0.02), (6000, 0.01)])
def test_the_default_network_learns_a_rare_class(rows, fraction):
    X, y = rare_class_table(rows, fraction)
    network = default_lineup(True, len(y), 0)["MLPClassifier"]
    assert hb.evaluate(network, X, y, cv=0.3).mean["roc_auc"] > 0.95


@pytest.mark.parametrize(
    ("common", "rare", "positive"),
    [
        *(("no", "yes", "yes"), ("on time", "late", "late"), (4, 2, 2), (1, -1, -1)),
        *((1, 0, 1), (1.0, 0.0, 1), (True, False, True), ("1", "0", "1")),
        ("TRUE", "FALSE", "TRUE"),
    ],
)
def test_the_rarer_class_is_positive_unless_the_labels_say(common, rare, positive):
    X, y = table(40)[0], [common] * 30 + [rare] * 10
    assert hb.evaluate(DummyClassifier(), X, y).pos_label == positive
    comparison = hb.compare(X, y, [DummyClassifier()], pos_label=common)
    assert comparison.reports["DummyClassifier"].mean["recall"] == 1


@pytest.mark.parametrize(
    ("learner", "scoring"),
    [(hb.NaiveBayesClassifier(), None), (hb.LinearRegression(), "rmse")],
)
def test_it_is_said_when_nothing_beats_the_baseline(learner, scoring):
    X, y = table(classes=2)
    useful = hb.compare(X, y, [learner], scoring=scoring)
    assert useful.beats_baseline is True
    assert "baseline" not in str(useful)
    assert hb.compare(X, y, [learner], scoring=scoring, cv=0.3).beats_baseline is None
    useless = hb.compare(X, np.random.default_rng(0).permutation(y), [learner], scoring=scoring)
    assert useless.beats_baseline is False
    assert "No learner beats the baseline" in str(useless)
    assert "No learner beats the baseline" in useless._repr_html_()


@pytest.mark.parametrize("container", [list, pd.Series, pl.Series, pa.array])
def test_decimals_are_a_regression_target_unless_few_and_whole(container):
    X, y = table(60)
    prices = container([Decimal(f"{value:.2f}") for value in X[:, 0]])
    comparison = hb.compare(X, prices, cv=2)
    assert (comparison.metric, comparison.best) == ("r2", "LinearRegression")
    assert looks_like_classes(container([Decimal(int(label)) for label in y]))


@pytest.mark.parametrize("scaler_is_weighted", [None, False, True])
def test_weights_reach_a_pipelines_learner_under_metadata_routing(scaler_is_weighted):
    X, y = table()
    weights = np.exp(X[:, 0])
    model = make_pipeline(StandardScaler(), hb.LogisticRegression(C=0.01))
    names = ["logisticregression", *["standardscaler"] * bool(scaler_is_weighted)]
    params = {f"{name}__sample_weight": weights for name in names}
    expected = model_selection.cross_val_predict(
        model, X, y, cv=FOLDS, params=params, method="predict_proba"
    )
    with config_context(enable_metadata_routing=True):
        if scaler_is_weighted is not None:
            model[0].set_fit_request(sample_weight=scaler_is_weighted)
        report = hb.evaluate(model, X, y, sample_weight=weights, scoring="f1_macro")
        assert model[-1].get_metadata_routing().fit.requests["sample_weight"] is None
    np.testing.assert_allclose(report.probabilities, expected)


def test_tables_fit_a_terminal_and_lose_no_cell():
    X, y = table(classes=12)
    labels = np.array([f"class number {k}" for k in range(12)])[y]
    learners = {"a long name " * 9: hb.SVC(), "twin": hb.SVC(), "bad": hb.SVC(C=-1)}
    comparison = hb.compare(X, labels, learners | {"bayes": DummyClassifier()})
    report = hb.evaluate(hb.NaiveBayesClassifier(), X, labels)
    for result in (comparison, report, hb.evaluate(hb.LinearRegression(), X, y * 1e9)):
        assert max(map(len, str(result).splitlines())) <= 80
    assert f"{comparison.reports['bayes'].mean['log_loss']:.4f}" in str(comparison)
    assert "these folds cannot tell" in str(comparison)
    printed = str(report).split("Confusion matrix")[1].splitlines()
    for k, row in zip(report.classes, report.confusion_matrix, strict=True):
        lines = [line.split()[3:] for line in printed if line.startswith(f"{k} ")]
        assert [int(cell) for line in lines for cell in line] == row.tolist()


def test_a_column_has_one_number_format():
    rows = [["a", 0.5, 2e7, 3, 1e-8], ["b", 1e-9, 12.0, 40, np.nan]]
    assert Grid("", list("abcde"), rows).cells()[1:] == [
        ["a", "0.5000", "2.000e+07", "3", "1.000e-08"],
        ["b", "0.0000", "1.200e+01", "40", "-"],
    ]


def test_agreement():
    y, a, b = list("xxxxyyyyzz"), list("xxxxyyyyzx"), list("xxyyyyxxzz")
    found = hb.agreement(a, b, y)
    assert found.kappa == pytest.approx(metrics.cohen_kappa_score(a, b))
    assert found.error_reduction == pytest.approx((0.9 - 0.6) / (1 - 0.6))
    assert hb.agreement(a, a) == (1, None)
    assert np.isnan(hb.agreement(a, y, y).error_reduction)
    with pytest.raises(ValueError, match="all strings or all numbers"):
        hb.agreement(a, np.arange(10) % 2)


def test_agreement_notices_a_reordered_index():
    labels = pd.Series(np.arange(30) % 2)
    for arguments in ((labels, labels[::-1]), (labels, labels, labels[::-1])):
        with pytest.warns(UserWarning, match="another order"):
            hb.agreement(*arguments)
