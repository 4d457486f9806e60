"""Logistic regression reports to scikit-learn's callbacks."""

import numpy as np
import pytest
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV

import hornbeam as hb
from helpers import table

pytest.importorskip("sklearn", minversion="1.10")
callback = pytest.importorskip("sklearn.callback")
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_monitor_scores_the_model_after_each_step(fit_intercept):
    X, y = table()
    X, weights = X + np.eye(X.shape[1])[0] * 1e6, np.exp(X[:, 1])
    monitor = callback.ScoringMonitor(scoring_train="neg_log_loss")
    model = hb.LogisticRegression(fit_intercept=fit_intercept, max_iter=3)
    model.set_callbacks(monitor).fit(X, y, weights)
    log = monitor.get_logs().train_scores_as_pandas
    scores = log[log["task_name"] == "lbfgs-iter"]["neg_log_loss"].dropna()
    assert len(scores) == 3
    for steps, score in enumerate(scores, 1):
        short = hb.LogisticRegression(fit_intercept=fit_intercept, max_iter=steps).fit(
            X, y, weights
        )
        assert -score == pytest.approx(log_loss(y, short.predict_proba(X), sample_weight=weights))
    np.testing.assert_array_equal(model.coef_, short.coef_)


def test_a_search_passes_the_callbacks_on_to_its_clones():
    monitor = callback.ScoringMonitor(scoring_train="accuracy")
    model = hb.LogisticRegression().set_callbacks(monitor)
    GridSearchCV(model, {"C": [0.1]}, cv=2).fit(*table())
    assert "lbfgs-iter" in set(monitor.get_logs().train_scores_as_pandas["task_name"])
