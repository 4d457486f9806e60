"""Streaming learners against naive statements of them, and however the rows are cut."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn import metrics
from sklearn.base import is_classifier
from sklearn.naive_bayes import BernoulliNB, GaussianNB

import hornbeam as hb
from helpers import HOEFFDING, MONDRIAN, STREAMS, mixed_table, output, run_python, table
from hornbeam import _core


def eager(cls, **settings):
    """One that splits within a few hundred rows."""
    wanted = {"grace_period": 20, "tau": 0.3, "n_estimators": 3, "random_state": 0}
    return cls(**{name: wanted[name] for name in wanted.keys() & cls().get_params()} | settings)


def stream_for(cls, rows=600):
    """With a class, categories and a whole column that first appear late."""
    X, y = mixed_table(rows) if cls in HOEFFDING else table(rows, classes=2)
    if cls in HOEFFDING:
        X["late"] = pd.Series([None] * 300 + ["b", "a"] * (rows // 2 - 150), dtype=object)
    y = y + 1
    y[400::7] = 0
    return X, y


def state_of(model):
    return {name: array.tobytes() for name, array in model._model.to_arrays().items()}


@pytest.mark.parametrize("cls", STREAMS)
@given(ends=st.lists(st.integers(1, 599), max_size=5, unique=True), saves=st.booleans())
def test_batches_threads_and_saving_change_nothing(cls, ends, saves):
    X, y = stream_for(cls)
    jobs = {"n_jobs": 3} if hasattr(cls(), "n_jobs") else {}
    whole, model = eager(cls, **jobs).fit(X, y), eager(cls, **dict.fromkeys(jobs, 1))
    for start, end in zip([0, *sorted(ends)], [*sorted(ends), None], strict=True):
        model.partial_fit(X[start:end], y[start:end])
        model = pickle.loads(pickle.dumps(model)) if saves else model
    assert min(whole._model.leaves) > 2
    assert state_of(model) == state_of(whole)
    np.testing.assert_array_equal(output(model, X), output(whole, X))


@pytest.mark.parametrize("cls", STREAMS)
def test_prequential_is_a_loop_of_predict_and_partial_fit(cls):
    X, y = stream_for(cls, 450)
    rows = X.to_dict("records") if cls in HOEFFDING else X[:, np.newaxis]
    options = {"classes": [0, 1, 2]} if is_classifier(cls()) else {}
    model, expected = eager(cls), []
    for index, row in enumerate(rows):
        expected += [output(model, row)[0]] if index else []
        model.partial_fit(row, y[index], **options)
    for report in (
        hb.prequential(eager(cls), X, y),
        hb.prequential(eager(cls), ((X[i : i + 100], y[i : i + 100]) for i in range(0, 450, 100))),
    ):
        np.testing.assert_array_equal(report.scores if options else report.predictions, expected)
        assert state_of(report.estimator) == state_of(model)


def test_a_streams_figures_are_scikit_learns():
    X, y = table(1001)
    report = hb.prequential(eager(hb.HoeffdingTreeClassifier), X, y, windows=4)
    found, truth, predicted = report.over_time, y[1:], report.predictions
    assert found["rows"].tolist() == [251, 501, 751, 1001]
    assert found["kappa"][2] == pytest.approx(
        metrics.cohen_kappa_score(truth[:750], predicted[:750])
    )
    assert found["window_accuracy"][1] == pytest.approx(np.mean((truth == predicted)[250:500]))
    assert report.mean["log_loss"] == pytest.approx(metrics.log_loss(truth, report.probabilities))
    assert "1,000 test rows" in str(report)
    report = hb.prequential(eager(hb.HoeffdingTreeRegressor), X, y)
    expected = metrics.root_mean_squared_error(truth, report.predictions)
    assert report.over_time["rmse"][-1] == pytest.approx(expected) == report.mean["rmse"]


def test_any_other_learner_goes_by_batch():
    X, y = table(250)
    report = hb.prequential(GaussianNB(), X, y)
    expected = [
        GaussianNB().fit(X[:end], y[:end]).predict(X[end : end + 100]) for end in (100, 200)
    ]
    np.testing.assert_array_equal(report.predictions, np.concatenate(expected))
    with pytest.raises(TypeError, match="no partial_fit"):
        hb.prequential(hb.SVC(), X, y)
    with pytest.raises(ValueError, match=r"NaN|missing"):
        hb.prequential(GaussianNB(), X, ["a", "b", "a", "b", np.nan] * 50)


@pytest.mark.parametrize("cls", STREAMS)
def test_a_bad_batch_is_refused_whole(cls):
    X, y = table()
    model = eager(cls).fit(X, y)
    before, spoiled = pickle.dumps(model), X.copy()
    spoiled[-1, 2] = np.inf
    for rows, targets in [
        (spoiled, y + 5),
        (X[:, :3], y),
        (X, y[1:]),
        (X, np.r_[y[1:], np.nan]),
        (X.astype(str), y),
        (X, np.full(300, "a")),
    ]:
        with pytest.raises(ValueError):  # noqa: PT011
            model.partial_fit(rows, targets)
        assert pickle.dumps(model) == before


@pytest.mark.parametrize("criterion", ["entropy", "gini"])
def test_a_leaf_splits_exactly_when_the_bound_allows(criterion):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 10, (20_000, 2))
    y = rng.random(20_000) < 0.15 + 0.45 * (X[:, 0] > 3) + 0.3 * (X[:, 1] > 5)

    def cost(labels):
        fractions = np.bincount(labels, minlength=2) / len(labels)
        return len(labels) * (
            stats.entropy(fractions, base=2)
            if criterion == "entropy"
            else 1 - fractions @ fractions
        )

    model = hb.HoeffdingTreeClassifier(criterion=criterion, tau=0, delta=1e-3)
    for n in range(200, 20_000, 200):
        gains = [
            [
                (cost(y[:n]) - cost(y[:n][column <= threshold]) - cost(y[:n][column > threshold]))
                / n
                for threshold in range(9)
            ]
            for column in X[:n].T
        ]
        is_due = np.ptp(np.max(gains, axis=1)) > np.sqrt(np.log(1000) / (2 * n))
        assert model.partial_fit(X[n - 200 : n], y[n - 200 : n]).get_n_leaves() == 1 + is_due
        if is_due:
            break
    tree = model.to_decision_tree().tree_
    assert n > 200
    assert (tree.feature[0], tree.threshold[0]) == (0, np.argmax(gains[0]) + 0.5)


@pytest.mark.parametrize(
    ("cls", "leaves"),
    [(hb.HoeffdingTreeClassifier, "majority"), (hb.HoeffdingTreeRegressor, "mean")],
)
def test_the_exported_tree_predicts_as_constant_leaves_do(cls, leaves):
    X, y = mixed_table(6000)
    model = eager(cls, leaf_prediction=leaves).fit(X[:5000], 1 - y[:5000])
    np.testing.assert_allclose(output(model.to_decision_tree(), X), output(model, X), atol=1e-12)
    assert "colour in {" in model.export_rules()
    assert "day <= 2021" in model.export_text()
    assert model.score(X[5000:], 1 - y[5000:]) > (0.8 if leaves == "majority" else 0.4)


def test_model_leaves_are_naive_bayes_and_linear():
    X, y = table(5000)
    bayes = hb.HoeffdingTreeClassifier(grace_period=1e9, leaf_prediction="naive_bayes").fit(X, y)
    np.testing.assert_allclose(
        bayes.predict_proba(X), GaussianNB().fit(X, y).predict_proba(X), atol=1e-3
    )
    line = X @ [1, -2, 3, 0, 0, 1] + 1e6
    assert hb.HoeffdingTreeRegressor(grace_period=1e9).fit(X, line).score(X, line) > 0.999


@pytest.mark.parametrize("cls", STREAMS)
def test_units_offsets_and_sparsity_change_nothing(cls):
    X, y = table(1500)
    X = np.round(X * 1024) * (abs(X) > 0.5)
    expected, moved = output(eager(cls).fit(X, y), X), X * 2.0 ** np.arange(-30, 30, 10)
    np.testing.assert_allclose(output(eager(cls).fit(moved, y), moved), expected, atol=1e-9)
    assert abs(output(eager(cls).fit(X + 2**31, y), X + 2**31) - expected).mean() < 1e-3
    np.testing.assert_array_equal(output(eager(cls).fit(sparse.csr_array(X), y), X), expected)


@pytest.mark.parametrize("cls", STREAMS)
def test_instruction_sets_change_nothing(cls, switch):
    X, y = stream_for(cls) if cls in HOEFFDING else table(600, 19)
    found = []
    for name in _core.instruction_sets():
        switch(name)
        model = eager(cls).fit(X, y)
        found.append((state_of(model), output(model, X).tobytes()))
    assert all(result == found[0] for result in found)


@pytest.mark.parametrize("cls", STREAMS)
def test_a_record_of_numbers_is_its_row(cls):
    X, y = table(300, 3)
    model = eager(cls).fit(pd.DataFrame(X, columns=["a", "b", "c"]), y)
    for a, b, c in [(0.5, -1.0, 2.0), (1, 0, np.float64(-2)), (2**70, np.float32(1), -1)]:
        row = pd.DataFrame({"a": [float(a)], "b": [float(b)], "c": [float(c)]})
        np.testing.assert_array_equal(output(model, {"c": c, "a": a, "b": b}), output(model, row))


@pytest.mark.parametrize("form", ["records", "rows"])
@pytest.mark.parametrize("cls", STREAMS)
def test_single_rows_do_what_a_batch_does(cls, form):
    X, y = table(400, 3)
    y = np.where(np.arange(400) < 200, y % 2, y)  # a class comes late
    rows = [X[i : i + 1] for i in range(400)]
    if form == "records":
        X = pd.DataFrame(X.astype(float), columns=["a", "b", "c"])
        if cls in HOEFFDING:  # and so do a category and some missing values
            X["town"] = np.where(y == 0, "Ayr", np.where(X.index < 300, "Ely", "Rye"))
            X.loc[250::9, "b"] = np.nan
        rows = [{k: v if v == v else None for k, v in row.items()} for row in X.to_dict("records")]
    model = eager(cls)
    for row, target in zip(rows, y.tolist(), strict=True):
        output(model.partial_fit(row, target), row)
    whole = eager(cls).fit(X, y)
    assert state_of(model) == state_of(whole)
    np.testing.assert_array_equal(
        np.concatenate([output(model, r) for r in rows]), output(whole, X)
    )


@pytest.mark.parametrize("values", [[2**63 + 1, 2**63 + 2, -1], [2**53 + 1, 2**53, 0.5, 2**70]])
@pytest.mark.parametrize("cls", [hb.HoeffdingTreeClassifier, hb.DecisionTreeClassifier])
def test_integers_that_share_no_dtype_are_distinct_categories(cls, values):
    labels = list(range(len(values)))
    X = pd.DataFrame({"id": pd.Series(values * 40, dtype=object)})
    model = cls(categorical_features=["id"]).fit(X, labels * 40)
    assert model.predict([{"id": value} for value in values]).tolist() == labels
    assert [model.predict({"id": value})[0] for value in values] == labels


def test_a_large_integer_is_not_rounded_for_its_neighbours_sake():
    X = pd.DataFrame({"time": np.array([2**60, 2**60 + 1])})
    model = hb.DecisionTreeClassifier().fit(X, [0, 1])
    records = [{"time": value} for value in (2**60, 2**60 + 1, 0.5)]
    assert model.predict(records).tolist() == [0, 1, 0]


def test_dates_cannot_be_categorical():
    X = pd.DataFrame({"day": pd.date_range("2020", periods=3)})
    with pytest.raises(ValueError, match="holds dates, which cannot be categorical"):
        hb.HoeffdingTreeClassifier(categorical_features=["day"]).fit(X, [0, 1, 0])


def test_a_rising_column_does_not_deepen_the_tree_without_end():
    times = np.arange(80_000.0)
    assert (
        hb.HoeffdingTreeRegressor().fit(times[:, np.newaxis], times).to_decision_tree().get_depth()
        == 200
    )


def test_leaves_that_cannot_fit_in_the_memory_are_refused():
    with pytest.raises(ValueError, match="max_memory"):
        hb.HoeffdingTreeClassifier(max_memory=5).fit(np.eye(60, 600) + 1, np.arange(60))


def test_columns_of_two_values_are_counted_by_naive_bayes():
    X, y = table(3000, 30)
    X = X > 1.5
    model = hb.HoeffdingTreeClassifier(grace_period=1e9, leaf_prediction="naive_bayes").fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), BernoulliNB().fit(X, y).predict_proba(X))


def test_odd_weights_and_labels():
    X, y = table(3000)
    assert hb.HoeffdingTreeRegressor().fit(X, X[:, 0], np.full(3000, 1e-4)).score(X, X[:, 0]) > 0.99
    model = hb.HoeffdingTreeClassifier().fit(X, np.uint64(2**63) + y.astype(np.uint64))
    model.partial_fit(X[:1], 1, classes={7}, sample_weight=[0])
    assert model.classes_.tolist() == [1, 7, 2**63, 2**63 + 1, 2**63 + 2]


def test_a_source_may_reuse_its_buffer_and_send_empty_batches():
    X, y = table(300)

    def batches(buffer):
        for start in (0, 100, 200):
            buffer[:] = y[start : start + 100]
            yield from [(X[start : start + 100], buffer), (X[:0], y[:0])]

    report = hb.prequential(hb.HoeffdingTreeClassifier(), batches(y[:100].copy()))
    np.testing.assert_array_equal(report.truth, y[1:])


def test_a_column_of_identifiers_is_not_split_on():
    X, y = table(8000, classes=2)
    X = pd.DataFrame(X).add_prefix("x").assign(key=(np.arange(8000) % 900).astype(str))
    assert "key" not in hb.HoeffdingTreeClassifier().fit(X, y).export_text()


def test_the_forest_recovers_from_an_abrupt_drift():
    X, y = table(24_000, classes=2)
    y[20_000:] = 1 - y[20_000:]
    adaptive, fixed = (
        hb.prequential(
            hb.StreamingRandomForestClassifier(random_state=0, drift_delta=delta), X, y, windows=24
        )
        for delta in (0.001, None)
    )
    accuracies = adaptive.over_time["window_accuracy"]
    assert accuracies[22] > accuracies[19] - 0.06
    assert accuracies[21] > fixed.over_time["window_accuracy"][21] + 0.1
    assert adaptive.estimator.n_drifts_ >= 10
    assert fixed.estimator.n_drifts_ == 0


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_bounded_over_ten_million_rows():
    script = """
    import numpy as np, hornbeam
    def resident():
        return int(open("/proc/self/statm").read().split()[1]) * 4096
    rng = np.random.default_rng(0)
    model = hornbeam.HoeffdingTreeClassifier(tau=0.3, max_memory=2)
    for batch in range(500):
        X = rng.random((20_000, 3))
        y = np.sin(30 * X[:, 0]) * np.sin(30 * X[:, 1]) + rng.random(20_000) > 0.5
        model.partial_fit(X, y)
        assert model.memory_bytes_ <= 2e6
        start = resident() if batch == 0 else start
    print(resident() - start < 3e6, model.get_n_leaves() > 1500, model.score(X, y) > 0.75)
    """
    assert run_python(script) == "True True True"


def grow_at_once(X, y, rng, least):
    """The leaves of a Mondrian tree on rows whose columns have the range 1."""
    if len(y) < least or len(set(y)) == 1:
        return 1
    widths = np.ptp(X, axis=0)
    column = X[:, rng.choice(len(widths), p=widths / widths.sum())]
    left = column <= rng.uniform(column.min(), column.max())
    return sum(grow_at_once(X[side], y[side], rng, least) for side in (left, ~left))


@pytest.mark.parametrize(("cls", "least"), [(MONDRIAN[0], 2), (MONDRIAN[1], 5)])
def test_mondrian_trees_grown_online_are_distributed_as_those_grown_at_once(cls, least):
    rng = np.random.default_rng(0)
    X = rng.random((40, 2)) ** [1, 4]
    X = np.vstack([[0, 0], [1, 1], X[np.argsort(X[:, 0])]])  # so that the scales never change
    y = (X[:, 1] > 0.1) ^ (X[:, 0] > 0.7) if least == 2 else rng.random(42)
    online = cls(3000, min_samples_split=least, random_state=0).fit(X, y)._model.leaves
    at_once = [grow_at_once(X, y, rng, least) for _ in range(1000)]
    assert stats.ks_2samp(online, at_once).pvalue > 0.01
    other = [grow_at_once(X * [1, 3], y, rng, least) for _ in range(1000)]
    assert least == 5 or stats.ks_2samp(online, other).pvalue < 0.01


def test_mondrian_intervals_cover_and_widen_away_from_the_data():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (8000, 2))
    y = 3 * np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(scale=0.5, size=8000)
    model = hb.MondrianForestRegressor(30, random_state=0).fit(X[:5000], y[:5000])
    mean, std = model.predict(X[5000:], return_std=True)
    for share in (0.5, 0.9):
        covered = abs(y[5000:] - mean) < stats.norm.ppf(0.5 + share / 2) * std
        assert share - 0.03 < covered.mean() < share + 0.1
    mean, std = model.predict([[0, 0], [0, 2.2], [0, 1e6]], return_std=True)
    assert std[0] < std[1] < std[2] == pytest.approx(y[:5000].std(), rel=1e-3)
    far = hb.MondrianForestClassifier().fit(X, y > 0).predict_proba([[1e6, 1e6]])
    np.testing.assert_allclose(far, 0.5, atol=1e-3)


def test_predicting_while_another_thread_learns():
    X, y = table(20_000)
    model = eager(hb.MondrianForestClassifier).fit(X[:100], y[:100])
    with ThreadPoolExecutor(1) as pool:
        learning = pool.submit(
            lambda: [
                model.partial_fit(X[i : i + 100], y[i : i + 100]) for i in range(0, 20_000, 100)
            ]
        )
        while not learning.done():
            np.testing.assert_allclose(model.predict_proba(X[:50]).sum(axis=1), 1)
        learning.result()


@pytest.mark.parametrize(
    ("cls", "least"),
    [
        (hb.HoeffdingTreeClassifier, 0.779),
        (hb.StreamingRandomForestClassifier, 0.866),
        (hb.MondrianForestClassifier, 0.78),
    ],
)
def test_electricity(real_data, cls, least):
    seed = {"random_state": 0} if hasattr(cls(), "random_state") else {}
    assert hb.prequential(cls(**seed), *real_data("electricity")).mean["accuracy"] > least


@pytest.mark.parametrize("cls", [hb.HoeffdingTreeClassifier, hb.Perceptron])
@pytest.mark.parametrize(
    ("common", "rare", "positive"),
    [("ok", "fraud", "fraud"), ("fine", "spam", "spam"), (1, 0, 1), (True, False, True), (7, 3, 3)],
)
def test_prequential_picks_the_positive_class_as_evaluate_does(cls, common, rare, positive):
    X = np.random.default_rng(0).normal(size=(400, 2))
    y = pd.Series(np.where(X[:, 0] > 0.8, rare, common))
    batches = [(X[i : i + 100], y[i : i + 100]) for i in range(0, 400, 100)]
    assert hb.evaluate(cls(), X, y, cv=2).pos_label == positive
    for stream in ((X, y), (batches,)):
        report = hb.prequential(cls(), *stream, classes=[common, rare])
        assert report.pos_label == positive
        assert report.truth.tolist() == y[report.rows].tolist()
        found = report.predictions[report.truth == positive] == positive
        assert report.mean["recall"] == pytest.approx(found.mean())
