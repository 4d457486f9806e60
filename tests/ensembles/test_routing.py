"""What bagging passes on to its members."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.pipeline import make_pipeline

import hornbeam as hb
from helpers import table


class Shifted(RegressorMixin, BaseEstimator):
    def fit(self, X, y, groups=None, note=None):
        self.X_, self.groups_, self.note_ = X, groups, note
        return self

    def predict(self, X, shift=0.0):
        return np.full(X.shape[0], shift)


class Told(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X, answer=0):
        return np.full(len(X), answer)

    def predict_proba(self, X, answer=0):
        return np.eye(len(self.classes_))[self.predict(X, answer)]

    def decision_function(self, X, answer=0):
        return self.predict_proba(X, answer)


@pytest.fixture
def routing():
    with config_context(enable_metadata_routing=True):
        yield


def test_each_kind_of_member_gets_what_it_requests_for_the_rows_that_it_drew(routing):
    X, y = table(40)
    asking = Shifted().set_fit_request(groups=True, note=True).set_predict_request(shift="by")
    declining = Shifted().set_fit_request(groups=False, note=False)
    model = hb.BaggingRegressor([asking, declining], 4).fit(X, y, groups=X[:, 0], note="text")
    for member in model.estimators_[::2]:
        np.testing.assert_array_equal(member.groups_, member.X_[:, 0])
        assert member.note_ == "text"
    assert all(member.groups_ is None for member in model.estimators_[1::2])
    assert (model.predict(X, by=6.0) == 3).all()


@pytest.mark.parametrize(("voting", "callee"), [("soft", "predict_proba"), ("hard", "predict")])
def test_a_classifier_routes_to_the_method_that_it_calls(voting, callee, routing):
    X, y = table(60)
    member = getattr(Told(), f"set_{callee}_request")(answer=True)
    member.set_decision_function_request(answer=True)
    model = hb.BaggingClassifier(member, 3, voting=voting, random_state=0).fit(X, y)
    assert (model.predict(X, answer=2) == 2).all()
    for method in (model.predict_proba, model.predict_log_proba, model.decision_function):
        assert (method(X, answer=1).argmax(axis=1) == 1).all()


def test_weights_are_baggings_own_whatever_its_members_request(routing):
    X, y = table(60)
    weights = np.exp(X[:, 0])
    model = hb.BaggingClassifier(random_state=0).set_fit_request(sample_weight=True)
    expected = model.fit(X, y, weights).predict_proba(X)
    found = make_pipeline(model).fit(X, y, sample_weight=weights).predict_proba(X)
    np.testing.assert_array_equal(found, expected)


def test_metadata_that_nothing_would_receive_is_refused():
    X, y = table(40)
    with pytest.raises(ValueError, match="enable_metadata_routing=True"):
        hb.BaggingRegressor(Shifted()).fit(X, y, groups=y)
    with config_context(enable_metadata_routing=True), pytest.raises(TypeError, match="groups"):
        hb.BaggingRegressor().fit(X, y, groups=y)


@pytest.mark.parametrize("container", [sparse.csc_array, sparse.csc_matrix, sparse.csr_array])
def test_members_get_the_sparse_format_that_was_given(container):
    X, y = table(40)
    model = hb.BaggingRegressor(Shifted(), 2, max_features=2).fit(container(X), y)
    assert {type(member.X_) for member in model.estimators_} == {container}
