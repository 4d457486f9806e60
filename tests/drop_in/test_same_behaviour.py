"""Behaviour that follows scikit-learn's so that its programs run unchanged."""

import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.sparse import csr_matrix
from sklearn._loss.loss import HalfPoissonLoss, HalfSquaredError, HalfTweedieLoss, PinballLoss
from sklearn.neighbors import BallTree, KDTree, NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import hornbeam as hb
from hornbeam._base.sklearn_private import RELEASE
from hornbeam.export import to_sklearn

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(120, 3))
TARGET = np.exp(X[:, 0] + np.sin(3 * X[:, 1]))
LABELS = (TARGET > 1).astype(int)


@pytest.mark.skipif(RELEASE < (1, 10), reason="automatic requests are new in scikit-learn 1.10")
@pytest.mark.parametrize(
    "model",
    [
        hb.LogisticRegression(),
        hb.SVC(),
        hb.RandomForestClassifier(5, random_state=0),
        hb.BaggingClassifier(random_state=0),
        hb.HistGradientBoostingClassifier(max_iter=5),
    ],
    ids=lambda model: type(model).__name__,
)
def test_routing_passes_weights_on_without_a_request(model):
    weights, wrong = np.repeat([1, 0], 60), np.r_[LABELS[:60], 1 - LABELS[60:]]
    expected = model.fit(X, wrong, weights).predict(X)
    assert (model.fit(X, wrong).predict(X) != expected).any()
    with sklearn.config_context(enable_metadata_routing=True):
        found = make_pipeline(model).fit(X, wrong, sample_weight=weights).predict(X)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.skipif(RELEASE < (1, 10), reason="automatic requests are new in scikit-learn 1.10")
def test_routing_passes_validation_rows_on_without_a_request():
    pipeline = make_pipeline(StandardScaler(), hb.HistGradientBoostingRegressor(max_iter=3))
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline.fit(X[:80], TARGET[:80], X_val=X[80:], y_val=TARGET[80:])
    error = np.mean((pipeline.predict(X[80:]) - TARGET[80:]) ** 2)
    assert pipeline[-1].validation_score_[-1] == pytest.approx(-error / 2)


@pytest.mark.parametrize(
    "make",
    [
        lambda given: hb.DecisionTreeRegressor(monotonic_cst=given, random_state=0),
        lambda given: hb.RandomForestRegressor(3, monotonic_cst=given, random_state=0),
        lambda given: hb.ExtraTreesClassifier(3, monotonic_cst=given, random_state=0),
        lambda given: hb.BaggingRegressor(
            hb.DecisionTreeRegressor(monotonic_cst=given), random_state=0
        ),
    ],
)
def test_trees_take_monotonic_constraints_by_name(make, tmp_path):
    frame = pd.DataFrame(X, columns=list("abc"))
    model = make({"b": -1}).fit(frame, LABELS)
    expected = make([0, -1, 0]).fit(frame, LABELS).predict(frame)
    assert (expected != make(None).fit(frame, LABELS).predict(frame)).any()
    hb.save(model, tmp_path / "model")
    np.testing.assert_array_equal(hb.load(tmp_path / "model").predict(frame), expected)
    with pytest.raises(ValueError, match="unexpected feature names"):
        make({"d": 1}).fit(frame, LABELS)
    with pytest.raises(ValueError, match="not fitted on data with feature names"):
        make({"b": 1}).fit(X, LABELS)


def test_a_converted_forest_keeps_constraints_given_by_name():
    frame = pd.DataFrame(X, columns=list("abc"))
    converted = to_sklearn(hb.RandomForestRegressor(3, monotonic_cst={"b": -1}).fit(frame, TARGET))
    assert list(converted.fit(frame, TARGET).monotonic_cst) == [0, -1, 0]


@pytest.mark.parametrize("cls", [hb.SVC, hb.SVR])
def test_svms_leave_out_rows_of_negative_weight(cls):
    weights = np.where(np.arange(120) % 4, 1, -2)
    with pytest.warns(UserWarning, match="Negative values"):
        found = cls().fit(X, LABELS, weights)
    expected = cls().fit(X[weights > 0], LABELS[weights > 0])
    np.testing.assert_allclose(found.dual_coef_, expected.dual_coef_, atol=1e-2)
    with pytest.raises(ValueError, match="zero or negative"):
        cls().fit(X, LABELS, -np.ones(120))


@pytest.mark.parametrize("index", [KDTree, BallTree, NearestNeighbors])
def test_neighbours_fit_on_an_index_of_the_same_metric(index):
    built = index(p=1).fit(X) if index is NearestNeighbors else index(X, metric="manhattan")
    model = hb.KNeighborsRegressor(p=1)
    expected = model.fit(X, TARGET).predict(X + 0.1)
    np.testing.assert_array_equal(model.fit(built, TARGET).predict(X + 0.1), expected)
    with pytest.raises(ValueError, match="same metric"):
        hb.KNeighborsRegressor().fit(built, TARGET)


def test_a_metric_for_dense_rows_refuses_sparse_ones_in_fit():
    with pytest.raises(ValueError, match="not valid for sparse"):
        hb.KNeighborsClassifier(metric="canberra").fit(csr_matrix(X), LABELS)


@pytest.mark.parametrize(
    ("loss", "named"),
    [
        (HalfSquaredError(), {}),
        (HalfPoissonLoss(), {"loss": "poisson"}),
        (PinballLoss(quantile=0.8), {"loss": "quantile", "quantile": 0.8}),
    ],
)
def test_histogram_boosting_takes_loss_objects(loss, named):
    found, expected = (
        hb.HistGradientBoostingRegressor(max_iter=5, **options).fit(X, TARGET).predict(X)
        for options in ({"loss": loss}, named)
    )
    np.testing.assert_array_equal(found, expected)


def test_histogram_boosting_refuses_other_loss_objects():
    with pytest.raises(ValueError, match="does not take a HalfTweedieLoss"):
        hb.HistGradientBoostingRegressor(HalfTweedieLoss()).fit(X, TARGET)
    with pytest.raises(ValueError, match="does not take a HalfSquaredError"):
        hb.HistGradientBoostingClassifier(HalfSquaredError()).fit(X, LABELS)


def test_boosted_trees_report_the_parameters_that_grew_them(tmp_path):
    model = hb.GradientBoostingClassifier(n_estimators=2, max_depth=np.int64(1), warm_start=True)
    labels = np.digitize(TARGET, [0.5, 2])
    model.fit(X, labels).set_params(n_estimators=3, max_depth=2).fit(X, labels)
    hb.save(model.set_params(max_depth=5), tmp_path / "model")
    depths = [tree.max_depth for tree in hb.load(tmp_path / "model").estimators_.flat]
    assert depths == [1] * 6 + [2] * 3


def test_a_warm_start_that_adds_no_trees_changes_nothing():
    forest = hb.RandomForestClassifier(3, warm_start=True).fit(X, LABELS)
    expected = forest.predict_proba(X)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        forest.fit(X, LABELS + 5)
    assert forest.classes_.tolist() == [0, 1]
    np.testing.assert_array_equal(forest.predict_proba(X), expected)


@pytest.mark.parametrize(
    ("model", "last_loss"),
    [
        (hb.GradientBoostingClassifier(n_estimators=4), lambda m: f"{m.train_score_[-1]:.4f}"),
        (hb.MLPClassifier(4, max_iter=3), lambda m: f"{m.loss_:.8f}"),
        (hb.BernoulliRBM(3, n_iter=2), lambda m: f"{m.score_samples(X > 0).mean():.2f}"),
    ],
)
def test_verbose_prints_losses_unless_a_terminal_has_the_bar(model, last_loss, capsys, monkeypatch):
    quiet = last_loss(model.set_params(random_state=0, verbose=0).fit(X > 0, LABELS))
    assert capsys.readouterr() == ("", "")
    model.set_params(verbose=1).fit(X > 0, LABELS)
    assert quiet in capsys.readouterr().out.splitlines()[-1]
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    model.fit(X > 0, LABELS)
    assert capsys.readouterr().out == ""
    model.set_params(verbose=2).fit(X > 0, LABELS)
    assert quiet in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "package", "options"),
    [
        ("SVC", "svm", {"probability": True}),
        ("RandomForestRegressor", "ensemble", {"criterion": "friedman_mse", "n_estimators": 2}),
        ("GradientBoostingRegressor", "ensemble", {"criterion": "friedman_mse", "n_estimators": 2}),
        ("GradientBoostingRegressor", "ensemble", {"n_estimators": 2}),
    ],
)
def test_deprecation_warnings_follow_the_installed_release(name, package, options):
    def warns(module):
        with warnings.catch_warnings(record=True, action="always") as caught:
            getattr(module, name)(**options).fit(X, LABELS)
        return any(warning.category is FutureWarning for warning in caught)

    assert warns(hb) == warns(getattr(sklearn, package))
