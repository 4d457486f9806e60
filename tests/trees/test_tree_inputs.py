"""What trees and their ensembles make of frames, and of the caller's arrays after a fit."""

import numpy as np
import pandas as pd
import pytest
from sklearn.kernel_ridge import KernelRidge

import hornbeam as hb
from helpers import TREE_FAMILY, output, small, table

SIZES = ["XS", "S", "M", "L", "XL"]
CLASS_WEIGHTED = [cls for cls in TREE_FAMILY if "class_weight" in cls().get_params()]


def sizes(codes):
    return pd.DataFrame({"size": pd.Categorical.from_codes(codes, SIZES, ordered=True)})


def test_exports_name_an_ordered_columns_thresholds():
    tree = hb.DecisionTreeRegressor(monotonic_cst=[1]).fit(sizes([0, 1, 2, 4]), [0, 0, 1, 5])
    assert [rule.split(" THEN")[0] for rule in tree.export_rules().splitlines()] == [
        "IF size <= S",
        "IF S < size <= L",
        "IF size > L",
    ]
    assert "size <= L" in tree.export_text()
    assert "size <= L" in tree.export_graphviz()
    assert tree.predict(sizes([3])) == 1


def test_categorical_columns_and_their_splits_are_marked():
    X = pd.DataFrame({"town": list("aabb"), "age": [1, 2, 1, 2]})
    tree = hb.DecisionTreeRegressor().fit(X, [0, 1, 5, 5])
    assert tree.is_categorical_.tolist() == [True, False]
    assert tree.tree_.split_kind.tolist() in ([1, 0, -1, -1, -1], [1, -1, 0, -1, -1])
    assert tree.fit(X[["age"]], [0, 1, 5, 5]).is_categorical_ is None
    with pytest.raises(ValueError, match="column 'town'"):
        tree.set_params(monotonic_cst=[1, 0]).fit(X, [0, 1, 5, 5])


@pytest.mark.parametrize("cls", TREE_FAMILY)
def test_errors_and_warnings_about_a_frame(cls):
    X, y = table(60, 3)
    X, y = pd.DataFrame(X, columns=[2021, 2022, 2023]), pd.Series(y)
    model = small(cls).fit(X, y)
    with pytest.raises(ValueError, match="same order"):
        model.predict(X[[2023, 2022, 2021]])
    with pytest.warns(UserWarning, match="index of sample_weight"):
        model.fit(X, y, y[::-1] + 1)
    X = X.add_prefix("year ")
    X.iloc[5, 1] = np.inf
    with pytest.raises(ValueError, match="year 2022"):
        model.fit(X, y)


@pytest.mark.parametrize("cls", CLASS_WEIGHTED)
def test_class_weights_for_labels_that_are_digit_strings(cls):
    X, y = table(classes=2)
    named = small(cls, max_depth=2, class_weight={"0": 1, "1": 9}).fit(X, y.astype(str))
    numbered = small(cls, max_depth=2, class_weight={0: 1, 1: 9}).fit(X, y)
    np.testing.assert_array_equal(named.predict_proba(X), numbered.predict_proba(X))


@pytest.mark.parametrize(
    "model",
    [
        *map(small, TREE_FAMILY),
        small(hb.RandomForestRegressor, quantiles=True),
        small(hb.BaggingRegressor, estimator=KernelRidge()),
    ],
)
def test_a_model_does_not_change_with_the_callers_arrays(model):
    def results():
        found = [output(model, queries), getattr(model, "estimators_samples_", None)]
        return [*found, model.predict_quantiles(queries) if vars(model).get("quantiles") else None]

    X, y = table(80)
    y, weights, queries = y.astype(float), np.arange(80) % 3 + 1.0, X.copy()
    model.fit(X, y, weights)
    before = results()
    for array in (X, y, weights):
        array[:] = array[::-1] + 1
    np.testing.assert_equal(results(), before)


@pytest.mark.parametrize("name", ["SAMME", "deprecated"])
def test_older_scikit_learns_names_for_samme(name):
    X, y = table()
    old, new = (small(hb.AdaBoostClassifier, algorithm=rule).fit(X, y) for rule in (name, "samme"))
    np.testing.assert_array_equal(old.estimator_weights_, new.estimator_weights_)
