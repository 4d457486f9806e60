"""A file as people save it gives the clean file's result, or a message that names the cause."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import hornbeam as hb
from helpers import ESTIMATORS, fingerprint
from hornbeam._cli import main

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "size": RNG.integers(100, 9000, 90) / 100,
        "count": pd.array(np.where(np.arange(90) % 9 == 4, None, RNG.integers(0, 50, 90)), "Int64"),
        "town": RNG.choice(["Köln", "NA", "Le Mans"], 90),
        "day": pd.date_range("2024-01-01", periods=30).repeat(3),
    }
)
FRAME["late"] = np.where((FRAME["size"] > 45) | (FRAME["town"] == "NA"), "yes", "no")
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
LINES = CLEAN.splitlines(keepends=True)
TREE = ["--model", "DecisionTreeClassifier"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command with `contents` in a file called data, and return what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(contents, *arguments):
        (tmp_path / "data").write_bytes(contents if type(contents) is bytes else contents.encode())
        capsys.readouterr()
        main(arguments)
        return capsys.readouterr().out

    return run


def fit(run, contents, *options):
    printed = run(
        contents, "fit", "data", "--target", "late", *TREE, "-o", "model", "--json", *options
    )
    return hb.load("model"), json.loads(printed)


def with_line(number, text):
    return "".join([*LINES[: number - 1], text, *LINES[number - 1 :]])


SAME = {
    "clean": CLEAN,
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "semicolons": FRAME.to_csv(index=False, sep=";"),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "all quoted": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "spaces": CLEAN.replace(",", " , "),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": '"Orders, late or not\n\nlate,,,,\n' + CLEAN,
    "blank rows": with_line(7, "\n,,,,\n  \n") + "\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "an index": FRAME.to_csv(),
    "capital target": CLEAN.replace("late", "LATE"),
    "no target": with_line(3, "1,2,x,2024-01-01,\n"),
    "parquet": FRAME.to_parquet(),
    **{f"{own} for gaps": FRAME.to_csv(index=False, na_rep=own) for own in ("?", "NA", "n/a")},
}


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_saved_gives_the_frames_model_and_predictions(run, form):
    expected = hb.DecisionTreeClassifier(random_state=0).fit(FRAME.iloc[:, :-1], FRAME["late"])
    model, account = fit(run, SAME[form])
    assert fingerprint(model) == fingerprint(expected)
    assert model.export_rules() == expected.export_rules()
    assert account["rows"] == 90
    printed = run(SAME[form], "predict", "model", "data").splitlines()
    assert printed[-80:] == FRAME["late"].tolist()[-80:]


def test_every_line_and_column_is_accounted_for(run):
    account = fit(run, "Title\n" + with_line(3, "\n1,2,x,2024-01-01,?\n"), "--drop", "day")[1]
    assert account["skipped_lines"] == {
        "above the header": [1],
        "blank": [4],
        "without a target": [5],
    }
    assert account["columns"] == {
        "size": {"role": "feature", "read_as": "numbers", "missing": 0},
        "count": {"role": "feature", "read_as": "whole numbers", "missing": 10},
        "town": {"role": "feature", "read_as": "3 levels", "missing": 0},
        "day": {"role": "left out"},
        "late": {"role": "target", "read_as": "2 levels, as classes", "missing": 0},
    }


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (with_line(9, "1,2,x,2024-01-01,no,extra\n"), "line 9 has 6 cell"),
        (with_line(3, '1,2,"two\nlines",2024-01-01,no\n1,2\n'), "line 5 has 2 cell"),
        (CLEAN + "\nSource: a survey\n", "line 93 has 1 cell.*footer"),
        (CLEAN + "Total,9,,,\n", "line 92 looks like a footer"),
        (CLEAN + ",9,Total (90 rows),,\n", "line 92 looks like a footer"),
        ("mass,late\n0.5 kg,no\n1.5 kg,yes\n", "line 2: '0.5 kg'"),
        ("t,late\n2024-01-01T10:00+01:00,no\n2024-01-01T10:00,yes\n", "line 3.*time zone"),
        (with_line(50, LINES[0]), "repeated on line 50"),
        (with_line(4, '1,2,"x,2024-01-01,no\n'), "line 4.*quotes"),
        (with_line(6, "1.5,many,x,2024-01-01,no\n"), "'count', line 6: 'many'.*--nominal"),
        (with_line(6, "1.5,2,x,31/01/2024,no\n"), "'day', line 6: '31/01/2024' is not a date"),
        (with_line(80, "1.5,2,x,2024-01-01,Yes\n"), "line 80: is 'Yes' the class 'yes'"),
        ("price,late\n$5,no\n$7.50,yes\n", r"'price', line 2: '\$5'"),
        ("price;late\n1,234;no\n5;yes\n", "line 2: '1,234'.*--decimal"),
        ("price;late\n1.234;no\n5;yes\n", "line 2: '1.234'.*--decimal"),
        (CLEAN.encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16"), "--encoding"),
        (CLEAN.replace("late", "tardy"), "no column 'late'.*'tardy'"),
        (CLEAN.replace("count", "size"), "'size' more than once"),
        (LINES[0], "no rows"),
        ("", "no column 'late'"),
    ],
    ids=lambda own: own if isinstance(own, str) and "\n" not in own else "",
)
def test_what_is_wrong_or_ambiguous_is_named_in_one_line(run, contents, message):
    with pytest.raises(SystemExit, match=f"^hornbeam: .*{message}") as caught:
        fit(run, contents)
    assert "\n" not in caught.value.code


@pytest.mark.parametrize(
    ("cells", "options", "threshold"),
    [
        (["1,234", "1,236"], ["--decimal", ","], 1.235),
        (["1,234", "1,236"], ["--decimal", "."], 1235),
        (["1.234,5", "1.235,5"], [], 1235),
        (["\u22121 000", "+3e3"], [], 1000),
        (["1"] * 30_000 + ["1.5"], [], 1.25),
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
    assert run("x,id\n1.125,a\n", "predict", "model", "data") == "late\nno\n"
    assert len(run('x\n1\n""\n50\n', "predict", "model", "data").split()) == 4


def test_booleans_a_class_called_none_and_rows_that_span_lines(run):
    model, account = fit(run, "on,note,late\n" + 'true,"a\nb",none\nFALSE,c,1\ntrue,c,2\n' * 2)
    assert list(model.classes_) == ["1", "2", "none"]
    assert account["rows_that_span_lines"] == [2, 6]
    assert run("on,note\n0,c\n1,c\n", "predict", "model", "data").split()[1:] == ["1", "2"]


def test_another_encoding(run):
    assert "Köln" in fit(run, CLEAN.encode("cp1252"), "--encoding", "cp1252")[0]._schema[2].levels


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
    ("labels", "written"),
    [
        (["TRUE", "no"], None),
        (["01", "1.50"], None),
        (["-1", "+1"], None),
        (["None", 'a,"b"'], None),
        (["=1+1", "@x"], ["'=1+1", "'@x"]),
    ],
)
def test_labels_are_never_rewritten_and_stay_text(run, labels, written):
    contents = pd.DataFrame({"x": [0, 1] * 3, "late": labels * 3}).to_csv(index=False)
    fit(run, contents)
    rows = list(
        csv.reader(io.StringIO(run(contents, "predict", "model", "data", "--probabilities")))
    )
    assert [row[0] for row in rows[1:3]] == (written or labels)
    assert rows[1][rows[0].index(f"P({labels[0]})")] == "1.0"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", [cls.__name__ for cls in (*ESTIMATORS, hb.ID3Classifier)])
def test_every_model_fits_and_predicts(run, name):
    options = ["--target", "size" if "Regress" in name and "Logistic" not in name else "late"]
    options += ["--drop", "size", "--drop", "day", "--nominal", "count"] * (name == "ID3Classifier")
    run(CLEAN, "fit", "data", *options, "--model", name, "-o", "model")
    run(CLEAN, "predict", "model", "data", "-o", "out")
    assert len(pd.read_csv("out")) == 90


def test_settings_reach_the_model(run):
    sets = [
        "--set",
        "estimator=C45Classifier",
        "--set",
        "estimator__confidence=0.1",
        "--set",
        "oob_score=true",
    ]
    run(
        CLEAN,
        "fit",
        "data",
        "--target",
        "late",
        "--model",
        "BaggingClassifier",
        *sets,
        "--seed",
        "4",
        "-o",
        "model",
    )
    model = hb.load("model")
    assert (model.estimator.confidence, model.oob_score, model.random_state) == (0.1, True, 4)


def test_a_pipeline_that_python_saved_predicts(run):
    encode = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    X = FRAME[["town", "size"]]
    hb.save(model := make_pipeline(encode, hb.LogisticRegression()).fit(X, FRAME["late"]), "model")
    assert run(CLEAN, "predict", "model", "data").split()[1:] == model.predict(X).tolist()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("target", ["late", "size"])
def test_compare_gives_the_librarys_figures(run, target):
    found = json.loads(run(CLEAN, "compare", "data", "--target", target, "--json", "--folds", "3"))
    expected = hb.compare(FRAME.drop(columns=target), FRAME[target], cv=3)
    assert {
        own["learner"]: own["mean"][found["metric"]] for own in found["ranking"]
    } == pytest.approx({name: own.mean[expected.metric] for name, own in expected.reports.items()})


@pytest.mark.parametrize("option", ["--time", "--group"])
def test_times_and_groups_keep_copies_of_a_row_together(run, option):
    rows = pd.DataFrame(RNG.normal(size=(120, 3))).assign(
        late=RNG.permutation(120) % 2, key=range(120)
    )
    contents = pd.concat([rows] * 5).to_csv(index=False)

    def best(*options):
        found = json.loads(run(contents, "compare", "data", "--target", "late", "--json", *options))
        return found["ranking"][0]["mean"]["accuracy"]

    assert best(option, "key") < 0.7
    assert best("--drop", "key") > 0.95


def test_compare_without_a_file_ranks_the_learners_on_digits(run):
    rows = [line.split() for line in run("", "compare").splitlines()[4:]]
    accuracies = {row[0]: float(row[1]) for row in rows[:-1]}
    for name in ("RandomForestClassifier", "MLPClassifier", "LogisticRegression", "SVC"):
        assert accuracies[name] > 0.95
    assert rows[-1][:2] == ["Majority", "class"]
