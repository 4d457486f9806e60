"""Trees as text, rules and Graphviz source."""

import inspect
import re

import numpy as np
import pandas as pd
import pytest
from sklearn import tree

from helpers import TREES, table
from hornbeam import (
    BaggingClassifier,
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    export,
)


@pytest.mark.parametrize("name", ["export_text", "export_graphviz"])
def test_signatures_are_scikit_learns(name):
    ours, theirs = (
        inspect.signature(getattr(module, name)).parameters.values() for module in (export, tree)
    )
    expected = [(p.name, p.kind, p.default) for p in theirs]
    # Later releases add keywords at the end.
    assert [(p.name, p.kind, p.default) for p in ours][: len(expected)] == expected


def test_fill_colors_fade_to_white_where_no_class_leads():
    model = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    source = model.export_graphviz(filled=True, fill_colors=["red", (0, 0, 1)])
    assert re.findall('fillcolor="(#.{6})"', source) == ["#ffffff", "#ff0000", "#0000ff"]
    with pytest.raises(ValueError, match="fill_colors has 1"):
        model.export_graphviz(filled=True, fill_colors=["red"])


@pytest.mark.parametrize("cls", TREES)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_depth": 1, "spacing": 2},
        {"show_weights": True, "feature_names": list("abcdef"), "decimals": 3},
    ],
)
def test_text_is_scikit_learns(cls, options):
    X, y = table(2000)
    ours, theirs = (
        kind(max_depth=4).fit(X.astype(np.float32), y)
        for kind in (cls, getattr(tree, cls.__name__))
    )
    assert export.export_text(ours, **options) == tree.export_text(theirs, **options)


def test_rules_pick_out_exactly_their_leaves_rows():
    X, y = table(missing=0.1)
    X = pd.DataFrame(X, columns=list("abcdef")).assign(
        g=np.array(list("pqrstu"))[(y * 5 + np.arange(len(y)) % 3) % 6]
    )
    model = DecisionTreeClassifier(min_samples_leaf=4, random_state=0).fit(X, y)
    rules = model.export_rules().splitlines()
    for rule, leaf in zip(rules, np.flatnonzero(model.tree_.feature < 0), strict=True):
        premise, label, support, confidence = re.fullmatch(
            r"IF (.*) THEN (\d) \(support (\d+), confidence (.*)\)", rule
        ).groups()
        columns = [re.search(r"\b[a-g]\b", part)[0] for part in premise.split(" AND ")]
        assert len(set(columns)) == len(columns)
        for pattern, code in [
            (r"\(([^()]*\b([a-f])\b[^()]*) or missing\)", r"(\1 or \2 != \2)"),
            (r"(\w) is not missing", r"\1 == \1"),
            (r"(\w) is missing", r"\1 != \1"),
            (r"\b([p-u])\b", r"'\1'"),
            (" = ", " == "),
            ("AND", "and"),
        ]:
            premise = re.sub(pattern, code, premise)
        rows = np.array([eval(premise, {}, row) for row in X.to_dict("records")])
        np.testing.assert_array_equal(rows, model.apply(X) == leaf)
        assert (rows.sum(), np.mean(y[rows] == int(label))) == (
            int(support),
            pytest.approx(float(confidence), abs=1e-3),
        )


def test_names_categories_and_times_are_the_users_own():
    X = pd.DataFrame(
        {"sky": ["sun"] * 4 + ["rain, hail"] * 8, "day": pd.date_range("2026-01-01", periods=12)}
    )
    assert C45Classifier().fit(X[["sky"]], ["go"] * 4 + ["stay"] * 8).export_text() == (
        "|--- sky = 'rain, hail'\n|   |--- class: stay\n|--- sky = sun\n|   |--- class: go\n"
    )
    assert DecisionTreeRegressor().fit(X[["day"]], [0] * 4 + [3] * 8).export_rules() == (
        "IF day <= 2026-01-04T12:00:00 THEN 0 (support 4, impurity 0)\n"
        "IF day > 2026-01-04T12:00:00 THEN 3 (support 8, impurity 0)\n"
    )


@pytest.mark.parametrize("cls", [DecisionTreeClassifier, C45Classifier])
def test_awkward_text_stays_text(cls, tmp_path):
    awkward = 'x"] ; 9 [label="\\N <b>&lt;\n\x1b'
    X = pd.DataFrame({awkward: [awkward, "b"] * 5})
    model = cls().fit(X, X[awkward])
    assert len(model.export_text().splitlines()) == 2 * len(model.export_rules().splitlines()) == 4
    source = model.export_graphviz(filled=True, rounded=True, leaves_parallel=True, node_ids=True)
    bare = re.sub(r'"(\\.|[^"\\])*"', "", source)
    assert re.findall(r"^(\d+) \[", bare, re.MULTILINE) == ["0", "1", "2"]
    assert not set('"9<&\x1b') & set(bare)
    assert "&lt;" not in source
    model.export_graphviz(tmp_path / "tree.dot")
    assert (tmp_path / "tree.dot").read_text(encoding="utf-8") == model.export_graphviz()


def test_an_ensembles_trees_know_the_names_and_the_missing_values():
    X, y = table(missing=0.1)
    X = pd.DataFrame(X, columns=list("abcdef"))
    bagging = BaggingClassifier(max_features=3, bootstrap=False, random_state=0).fit(X, y)
    for member, columns in zip(bagging, bagging.estimators_features_, strict=True):
        rules = member.export_rules()
        assert set(re.findall(r"\b[a-f]\b", rules)) == set(X.columns[columns])
        assert "or missing" in rules
