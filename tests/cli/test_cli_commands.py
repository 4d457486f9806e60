"""What the commands fit, print and write."""

import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_regressor
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import hornbeam as hb
from cli_helpers import (
    CLEAN,
    FRAME,
    RNG,
    TREE,
    as_file,
    fit,
    predict,
    run_in_folder,  # noqa: F401
)
from helpers import ESTIMATORS, SKLEARN_RELEASE, run_python
from hornbeam._cli import main

FIXTURES = Path(__file__).parents[1] / "fixtures" / "command_line"


@pytest.mark.parametrize(
    ("labels", "written"),
    [
        (["TRUE", "no"], None),
        (["01", "1.50"], None),
        (["-1", "+1"], None),
        (["None", 'a,"b"'], None),
        (["a\r=2+2", "b;=c"], None),
        (["=1+1", "@x"], ["'=1+1", "'@x"]),
    ],
)
def test_labels_are_never_rewritten_and_stay_text(run, labels, written):
    contents = pd.DataFrame({"x": [0, 1] * 3, "late": labels * 3}).to_csv(
        index=False, quoting=csv.QUOTE_ALL
    )
    fit(run, contents)
    rows = list(
        csv.reader(
            io.StringIO(run(contents, "predict", "model", "data", "--probabilities"), newline="")
        )
    )
    assert [row[0] for row in rows[1:3]] == (written or labels)
    assert rows[1][rows[0].index(f"P({labels[0]})")] == "1.0"


@pytest.mark.parametrize("name", [cls.__name__ for cls in (*ESTIMATORS, hb.ID3Classifier)])
def test_every_model_fits_and_predicts(run, name):
    options = ["--target", "size" if is_regressor(getattr(hb, name)()) else "late"]
    options += ["--drop", "size", "--drop", "day", "--nominal", "count"] * (name == "ID3Classifier")
    run(CLEAN, "fit", "data", *options, "--model", name, "-o", "model")
    run(CLEAN, "predict", "model", "data", "-o", "out")
    assert len(pd.read_csv("out")) == 90


def fit_automatically(run, contents, *options):
    quick = ["--set", "families=['forest', 'linear']"]
    return run(contents, "fit", "data", "-o", "model", *quick, *options)


@pytest.mark.parametrize(
    ("target", "cls"), [("late", hb.AutoClassifier), ("size", hb.AutoRegressor)]
)
def test_without_a_model_fit_gives_the_librarys_automatic_one(run, target, cls):
    X = FRAME.drop(columns=target)
    expected = cls(families=["forest", "linear"], random_state=3).fit(X, FRAME[target])
    printed = fit_automatically(run, CLEAN, "--target", target, "--seed", "3")
    assert max(map(len, printed.splitlines())) <= 80
    assert f"on new rows: {expected.cv_score_:.4g}." in printed
    assert all(member in printed for member in expected.leaderboard_["member"])
    run(X.to_csv(sep=";", decimal=","), "predict", "model", "data", "-o", "out")
    found = pd.read_csv("out")[target]
    assert found.tolist() == pytest.approx(expected.predict(X).tolist())


def test_the_options_of_the_automatic_model(run):
    options = ["--target", "count", "--task", "regression", "--time-limit", "60", "--folds", "3"]
    found = json.loads(fit_automatically(run, CLEAN, *options, "--metric", "mae", "--json"))
    model = hb.load("model")
    assert (model.time_limit, model.cv, found["metric"]) == (60, 3, "mae")
    assert (found["model"], found["score"]) == ("AutoRegressor", model.cv_score_)
    assert found["leaderboard"] == model.leaderboard_
    with pytest.raises(SystemExit, match="--time-limit is for the automatic"):
        fit(run, CLEAN, "--time-limit", "5")
    with pytest.raises(SystemExit, match="--target"):
        fit_automatically(run, CLEAN)


@pytest.mark.parametrize("option", ["--time", "--group"])
def test_the_automatic_models_score_respects_times_and_groups(run, option):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(120, 3))).assign(late=rng.permutation(120) % 2)
    visits = pd.concat([rows.assign(key=range(120))] * 5)
    visits[0] += rng.normal(scale=1e-3, size=600)  # exact copies would share a fold anyway
    contents = visits.to_csv(index=False)

    def score(*options):
        options += "--target", "late", "--metric", "accuracy", "--json"
        return json.loads(fit_automatically(run, contents, *options))["score"]

    assert score("--drop", "key") > 0.9
    assert score(option, "key") < 0.65
    assert hb.load("model").cv is None
    assert len(predict(run, rows.to_csv(index=False))) == 120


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
    encode = make_column_transformer(
        (OneHotEncoder(), ["town", "at", "code"]), remainder="passthrough"
    )
    X = FRAME[["town", "size"]].assign(at="08:30", code=7)
    rows = X.assign(code="007").to_csv(index=False)
    hb.save(model := make_pipeline(encode, hb.LogisticRegression()).fit(X, FRAME["late"]), "model")
    assert predict(run, rows) == model.predict(X).tolist()


@pytest.mark.parametrize("target", ["late", "size"])
def test_compare_gives_the_librarys_metrics(run, target):
    found = json.loads(run(CLEAN, "compare", "data", "--target", target, "--json", "--folds", "3"))
    expected = hb.compare(FRAME.drop(columns=target), FRAME[target], cv=3)
    assert {
        row["learner"]: row["mean"][found["metric"]] for row in found["ranking"]
    } == pytest.approx(
        {name: report.mean[expected.metric] for name, report in expected.reports.items()}
    )


@pytest.mark.parametrize("option", ["--time", "--group"])
def test_times_and_groups_keep_copies_of_a_row_together(run, option):
    rows = pd.DataFrame(RNG.normal(size=(120, 3))).assign(
        late=RNG.permutation(120) % 2, key=range(120)
    )
    rows = pd.concat([rows] * 5)
    rows[0] += np.linspace(0, 1e-6, 600)  # exact copies would be found without the key
    contents = rows.to_csv(index=False)

    def best(*options):
        found = json.loads(run(contents, "compare", "data", "--target", "late", "--json", *options))
        return found["ranking"][0]["mean"]["accuracy"]

    assert best(option, "key") < 0.7
    assert best("--drop", "key") > 0.95


def test_compare_without_a_file_ranks_the_learners_on_digits(run):
    ranking = json.loads(run("", "compare", "--json"))["ranking"]
    accuracies = {row["learner"]: row["mean"]["accuracy"] for row in ranking}
    for name in (
        "RandomForestClassifier",
        "HistGradientBoostingClassifier",
        "MLPClassifier",
        "LogisticRegression",
        "SVC",
    ):
        assert accuracies[name] > 0.95
    assert ranking[-1]["learner"] == "Majority class"


@pytest.mark.parametrize("name", ["DecisionTreeRegressor", "LinearRegression"])
def test_a_model_from_the_first_release_reads_its_columns_as_it_did(run, name):
    """It took padded codes as numbers, times as categories and a saved index as a feature."""
    printed = run("", "predict", str(FIXTURES / f"{name}.model"), str(FIXTURES / "orders.csv"))
    pd.testing.assert_frame_equal(
        pd.read_csv(io.StringIO(printed)), pd.read_csv(FIXTURES / f"{name}.csv")
    )


def test_kept_columns_come_out_as_written(run):
    fit(run, as_file([1.5, 2.5]))
    rows = 'id;x;late\n007;1.50;b\n\n"a,""b";2.5;\n=1+1;2.5;NA\n'
    printed = run(rows, "predict", "model", "data", "--keep", "id", "--keep", "x", "--keep", "late")
    assert printed.splitlines() == [
        "id,x,late,predicted late",
        "007,1.50,b,a",
        '"a,""b",2.5,,b',
        "'=1+1,2.5,NA,b",
    ]
    found = json.loads(run(rows, "predict", "model", "data", "--keep", "id", "--json"))
    assert found["predictions"] == {"id": ["007", 'a,"b', "=1+1"], "late": ["a", "b", "b"]}
    frame = pd.DataFrame({"id": pd.array([2**60 + 1, None], "Int64"), "x": [1.5, 2.5]})
    assert predict(run, frame.to_parquet(), "--keep", "id") == [f"{2**60 + 1},a", ",b"]


def test_numbers_are_written_exactly(run):
    y = np.append(RNG.normal(size=40) * 10.0 ** RNG.integers(-3, 4, 40), [-3, 0])
    rows = pd.DataFrame({"x": range(len(y)), "y": y}).to_csv(index=False)
    run(rows, "fit", "data", "--target", "y", "--model", "DecisionTreeRegressor", "-o", "model")
    expected = hb.load("model").predict(pd.DataFrame({"x": range(len(y))}))
    assert [*map(float, predict(run, rows))] == expected.tolist()


def test_pos_label_names_a_class_as_it_is_written(run):
    frame = FRAME[["size"]].assign(late=np.where(FRAME["late"] == "yes", 5, 7))
    command = [frame.to_csv(index=False), "compare", "data", "--target", "late", "--folds", "2"]
    found = json.loads(run(*command, "--json", "--metric", "recall", "--pos-label", "5"))
    recalls = {row["learner"]: row["mean"]["recall"] for row in found["ranking"]}
    assert recalls[found["baseline"]] == (frame["late"].mode()[0] == 5) == 1
    with pytest.raises(SystemExit, match=r"6 is not a class.*'5', '7'"):
        run(*command, "--pos-label", "6")


def test_what_is_printed_fits_a_terminal(run):
    frame = FRAME.rename(columns={"size": "the size of the order " * 5})
    printed = run("\n" * 30 + frame.to_csv(), "compare", "data", "--target", "late", "--folds", "2")
    assert max(map(len, printed.splitlines())) <= 80
    assert "log_loss" in printed


@pytest.mark.skipif(SKLEARN_RELEASE < (1, 10), reason="scikit-learn loads it")
@pytest.mark.parametrize("command", ["fit data --target late -o model", "predict model data"])
def test_text_is_read_without_loading_pandas(run, command):
    fit(run, CLEAN)
    script = f"""
        import sys
        from hornbeam._cli import main
        sys.argv[1:] = {command.split() + TREE * command.startswith("fit")}
        main()
        print("pandas" in sys.modules)
        import pandas, pyarrow
        assert pyarrow.table({{"x": [1]}}).to_pandas()["x"][0] == 1
    """
    assert run_python(script).endswith("False")


def test_a_console_that_is_not_utf8(run, monkeypatch):
    Path("data").write_text(as_file([1, 2], ["東", "西"], "größe"), "utf-8")
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "ascii"))
    main(["fit", "data", "--target", "late", *TREE, "-o", "model"])
    main(["predict", "model", "data"])
    assert rb"gr\xf6\xdfe" in console.buffer.getvalue()
    assert console.buffer.getvalue().endswith("late\n東\n西\n".encode())


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/stdout")
def test_between_two_pipes_of_which_the_second_closes_early(run):
    fit(run, as_file([1, 2]))
    command = [sys.executable, "-m", "hornbeam", "predict", "model", "-", "-o", "/dev/stdout"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        process.stdin.write(b"x\n" + b"2\n" * 200_000)
        process.stdin.close()
        assert process.stdout.read(7) == b"late\nb\n"
        process.stdout.close()
        assert b"Broken" not in process.stderr.read()
    assert process.returncode == 141
