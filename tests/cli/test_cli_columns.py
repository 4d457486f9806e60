"""A column is read as what it is, in `predict` as in `fit`, or is refused by name."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV

import hornbeam as hb
from cli_helpers import (
    FRAME,
    TREE,
    as_file,
    fit,
    predict,
    run_in_folder,  # noqa: F401
)
from hornbeam._cli import main


@pytest.mark.parametrize(
    ("cells", "options", "threshold"),
    [
        (["1,234", "1,236"], ["--decimal", ","], 1.235),
        (["1,234", "1,236"], ["--decimal", "."], 1235),
        (["1.234,5", "1.235,5"], [], 1235),
        (["\u22121 000", "+3e3"], [], 1000),
        (["1"] * 300_000 + ["1.5"], [], 1.25),
    ],
)
def test_a_column_is_typed_over_all_its_rows(run, cells, options, threshold):
    rows = [f"{cell};{'yes' if cell == cells[-1] else 'no'}\n" for cell in cells * 2]
    assert fit(run, "x;late\n" + "".join(rows), *options)[0].tree_.threshold[0] == pytest.approx(
        threshold
    )


def test_only_numeric_columns_of_this_file_settle_the_decimal_mark(run):
    with pytest.raises(SystemExit, match="--decimal"):
        fit(run, "x;version;late\n1,250;1.2;no\n2,375;1.10;yes\n", "--nominal", "version")
    fit(run, "x;late\n" + "0,5;no\n40,5;yes\n" * 2)
    assert predict(run, "x,id\n1.125,a\n", "--decimal", ".") == ["no"]
    assert len(run('x\n1\n""\n50\n', "predict", "model", "data").split()) == 4


def test_booleans_a_class_called_none_and_rows_that_span_lines(run):
    model, account = fit(run, "on,note,late\n" + 'true,"a\nb",none\nFALSE,c,1\ntrue,c,2\n' * 2)
    assert list(model.classes_) == ["1", "2", "none"]
    assert account["rows_that_span_lines"] == [2, 6]
    assert run("on,note\n0,c\n1,c\n", "predict", "model", "data").split()[1:] == ["1", "2"]


def test_predict_matches_by_name_and_reads_as_fit_did(run):
    rows = "code;x;late\n" + "007;1,5;no\nA7;1,5;yes\nB;1,5;no\n007;900,5;yes\n" * 2
    fit(run, rows)
    assert run("spare;X;code\n1;1,250;007\n", "predict", "model", "data") == "late\nno\n"
    assert run("x,code\n1,a7\n", "predict", "model", "data") == "late\nyes\n"
    with pytest.raises(SystemExit, match="no column 'code'"):
        run("x,other\n1,2\n", "predict", "model", "data")
    with pytest.raises(SystemExit, match="'x', line 2: 'big'"):
        run("x,code\nbig,A7\n", "predict", "model", "data")
    with pytest.raises(SystemExit, match="overwritten"):
        run(rows, "predict", "model", "data", "-o", "data")


@pytest.mark.parametrize(
    "form",
    [
        *(
            "${}",
            "R$ {},50",
            "US${}",
            "{} €",
            "kr {}",
            "{},50 zł",
            "CHF 1'{}00.\u2013",
            "Rs. {}",
            "{}円",
        ),
        *("R{}.50", "USD{}.99", "-£{}", "({}.00)", "{} kr.", "{}%", "{}.5k", "{} km/h"),
        *(
            "Jan 19{:02}",
            "03/19{:02}",
            "Mar-{:02}",
            "19{:02}Q1",
            "19{:02}-W05",
            "19{:02}/03",
            "19{:02}-13",
        ),
        *("Monday, March 4, 19{:02}", "4. März 19{:02}", "5:{:02} PM", "05:{:02}:00+01:00"),
    ],
)
def test_amounts_and_times_that_cannot_be_read_are_refused(run, form):
    cells = [form.format(k) for k in range(1, 40)]
    with pytest.raises(SystemExit, match=f"'x', line 2: .{re.escape(cells[0])}. is not a"):
        fit(run, as_file(cells))
    assert (
        fit(run, as_file(cells), "--nominal", "x")[1]["columns"]["x"]["read_as"] == "39 categories"
    )


@pytest.mark.parametrize(
    "form", ["s{}", "Shop {}", "SKU-{}", "E{}.9", "{:04}", "{} High Street", "0x{:X}"]
)
def test_codes_are_categories(run, form):
    account = fit(run, as_file([form.format(k) for k in range(1, 40)]))[1]
    assert account["columns"]["x"]["read_as"] == "39 categories"


@pytest.mark.parametrize("form", ["USD{}", "{} kr", "kr {}", "{}kg", "{} dollars", "Rs{}", "Rs.{}"])
def test_a_few_whole_amounts_are_refused(run, form):
    with pytest.raises(SystemExit, match=f"line 2: '{form.format(5)}' is not a plain number"):
        fit(run, as_file([form.format(k) for k in (5, 20, 120)] * 3))


@pytest.mark.parametrize(
    "cells",
    [
        ["1st", "2nd", "3rd", *(f"{k}th" for k in range(4, 13))],
        ["1 low", "2 medium", "3 high"],
        ["SKU001", "SKU020", "SKU095"],
        ["AB120", "AB450", "AB999"],
        ["c1", "c20", "c300"],
    ],
)
def test_numbered_names_are_categories(run, cells):
    assert fit(run, as_file(cells))[1]["columns"]["x"]["read_as"] == f"{len(cells)} categories"


@pytest.mark.parametrize(
    ("cells", "asked"),
    [
        (["8:00", "16:00"], ["11:59:59", "12:00:01"]),
        (["00:00:01.5", "00:00:02.5"], ["0:00:01.9", "0:00:02.1"]),
        (["2023-11", "2024-03"], ["2023-12", "2024-02"]),
        (
            ["2024-01-01T00:00Z", "2024-01-01T02:00Z"],
            ["2024-01-01T05:30+05:00", "2024-01-01T01:30Z"],
        ),
        ([str(2**60), str(2**60 + 2)], [str(2**60), str(2**60 + 2)]),
    ],
)
def test_times_months_and_long_integers_keep_their_order(run, cells, asked):
    fit(run, as_file([*cells, *cells, "NA"]))
    assert predict(run, as_file(asked)) == ["a", "b"]
    assert len(predict(run, as_file(["", "NA"]))) == 2


@pytest.mark.parametrize("form", ["{}", "2024-01-01 10:00:00.{:06}", "{}:30"])
def test_one_stray_among_many_distinct_values_is_found(run, form):
    cells = [form.format(k) for k in range(20_000)]
    with pytest.raises(SystemExit, match="line 12347: 'soon'"):
        fit(run, as_file([*cells[:12_345], "soon", *cells[12_345:]]))


def test_minutes_or_hours_is_not_guessed(run):
    with pytest.raises(SystemExit, match="line 3: '59:30' could be hours or minutes"):
        fit(run, as_file(["1:02:03", "59:30"]))


def test_leading_zeros_keep_codes_apart(run):
    codes = ["0101", "101", "00101", "0202"]
    fit(run, as_file(["101"] * 200_000 + codes, "b" * 200_000 + "abcd"))
    assert predict(run, as_file(codes)) == list("abcd")
    assert predict(run, as_file(["101"])) == ["b"]
    assert fit(run, as_file(["001", "003"]), "--numeric", "x")[0].tree_.threshold[0] == 2
    assert list(fit(run, as_file([1, 2], ["01", "1"]))[0].classes_) == ["01", "1"]


@pytest.mark.parametrize(
    "spellings",
    [
        ("1", "1.0"),
        ("7,00", "7"),
        ("Le Mans", "Le\xa0Mans"),
        ("d'Or", "d\u2019Or"),
        ("é", "e\u0301"),
    ],
)
def test_two_spellings_are_one_category(run, spellings):
    account = fit(run, as_file([*spellings, "2"], "aab"), "--nominal", "x")[1]
    assert account["columns"]["x"]["read_as"] == "2 categories"
    for fitted, asked in (spellings, spellings[::-1]):
        fit(run, as_file([fitted, "2", "2", "3", "3"], "abbcc"), "--nominal", "x")
        assert predict(run, as_file([asked, "2"])) == ["a", "b"]


def test_a_category_that_could_be_either_of_two_is_unseen(run):
    fit(run, as_file(["ab", "AB", "c"], "abc"))
    found = json.loads(run(as_file(["Ab", "AB", "C"]), "predict", "model", "data", "--json"))
    assert found["columns"]["x"]["read_as"] == "3 categories, 1 unseen"
    assert found["predictions"]["late"][1:] == ["b", "c"]


def test_na_beside_true_and_false_is_missing(run):
    model, account = fit(
        run, as_file(["TRUE", "NA", "FALSE", "TRUE"], ["TRUE", "FALSE", "FALSE", "NA"])
    )
    assert list(model.classes_) == ["FALSE", "TRUE"]
    assert account["skipped_lines"] == {"without a target": [5]}
    assert account["columns"]["x"]["missing"] == 1


@pytest.mark.parametrize(
    ("fitted", "asked", "expected"),
    [
        (["1,5", "1.000,5"], "1.234", "b"),
        (["1,5", "1.000,5"], "1,234", "a"),
        (["1.5", "1,000.5"], "1,234", "b"),
        (["1.5", "1000.5"], "1.234", "a"),
        (["1,5", "1000,5"], "1.234", None),
        (["1.5", "1000.5"], "1,234", None),
        (["1", "1000"], "1.234", None),
    ],
)
def test_predict_reads_separators_as_fit_did_or_refuses(run, fitted, asked, expected):
    fit(run, as_file(fitted, delimiter="\t"))
    if expected:
        assert predict(run, as_file([asked], delimiter="\t")) == [expected]
    else:
        with pytest.raises(SystemExit, match=f"line 2: '{asked}'.*--decimal"):
            predict(run, as_file([asked], delimiter="\t"))


def test_each_column_keeps_its_own_decimal_mark(run):
    fit(run, "x;z;late\n1,5;0.5;a\n1.000,5;0.5;b\n")
    assert predict(run, "x;z\n1.234;0.5\n") == ["b"]


@pytest.mark.parametrize(
    ("cells", "labels", "warning"),
    [
        (range(1, 61), "ab", "'x' counts the rows"),
        ([f"id{k}" for k in range(60)], "ab", "'x' has another text"),
        ([1, 2, 3], ["yes", "no", "NA"], "line 4: 'NA' is read as a class"),
    ],
)
def test_what_is_doubtful_is_pointed_out(run, capsys, cells, labels, warning):
    Path("data").write_text(as_file(cells, labels))
    main(["fit", "data", "--target", "late", *TREE, "-o", "model"])
    assert warning in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "numbers", "role"),
    [
        ("n", range(1, 91), "left out"),
        ("order_id", range(7001, 7181, 2), "left out"),
        ("shop_id", np.arange(90) // 2, "feature"),
        ("season", range(1931, 2021), "feature"),
        ("week", range(1, 91), "feature"),
    ],
)
def test_a_row_number_does_not_give_away_a_sorted_target(run, name, numbers, role):
    frame = FRAME.sort_values("late").assign(**{name: numbers})
    model, account = fit(run, frame.to_csv(index=False))
    assert account["columns"][name]["role"] == role
    assert (name in model.feature_names_in_) == (role == "feature")
    assert name in fit(run, frame.to_csv(index=False), "--numeric", name)[0].feature_names_in_


@pytest.mark.parametrize("ensemble", ["BaggingClassifier", "AdaBoostClassifier", "search"])
def test_the_members_of_a_model_say_how_to_read_its_columns(run, ensemble):
    frame = FRAME.assign(code=np.resize(["01", "1"], 90), at=np.resize(["09:00", "17:30"], 90))
    X = frame.drop(columns="late").assign(at=pd.to_timedelta(frame["at"] + ":00"))
    if ensemble == "search":
        search = GridSearchCV(hb.DecisionTreeClassifier(), {"max_depth": [2]}, cv=2)
        hb.save(search.fit(X, frame["late"]), "model")
    else:
        options = "--model", ensemble, "--set", "estimator=NaiveBayesClassifier"
        fit(run, frame.to_csv(index=False), *options)
    assert predict(run, frame.to_csv(index=False)) == hb.load("model").predict(X).tolist()


@pytest.mark.parametrize("late", ["inf", "soon", "NA", "1 000.5"])
def test_a_column_that_opens_with_plain_fractions_is_checked_to_its_end(run, late):
    contents = as_file([0.5] * 200 + [late])
    if late in ("inf", "soon"):
        with pytest.raises(SystemExit, match=f"line 202: '{late}'"):
            fit(run, contents)
    else:
        assert fit(run, contents)[1]["columns"]["x"]["missing"] == (late == "NA")
