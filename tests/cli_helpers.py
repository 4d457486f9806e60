"""A small table, and the command line called in this process."""

import json

import numpy as np
import pandas as pd
import pytest

import hornbeam as hb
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


@pytest.fixture(name="run")
def run_in_folder(tmp_path, monkeypatch, capsys):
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


def as_file(cells, labels="ab", name="x", delimiter=";"):
    """One column of `cells`, with the labels in turn."""
    frame = pd.DataFrame({name: cells, "late": np.resize(list(labels), len(cells))})
    return frame.to_csv(index=False, sep=delimiter)


def predict(run, contents, *options):
    return run(contents, "predict", "model", "data", *options).splitlines()[1:]
