"""`hornbeam fit` and `predict` on large CSV files, beside a pandas script that does the same."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from bench.report import duration, machine, megabytes, save_section
from bench.summary import CASES_PAGE, table
from hornbeam._base.threads import usable_cores

# The model is a small one, so that reading and writing are most of what is timed.
COMMANDS = {
    "fit": "fit data.csv --target y --model DecisionTreeClassifier --set max_depth=4 -o ours",
    "predict": "predict ours data.csv -o ours.csv",
}
SCRIPTS = {
    "fit": "y = X.pop('y'); model = hb.DecisionTreeClassifier(max_depth=4, random_state=0); "
    "hb.save(model.fit(X, y), 'theirs')",
    "predict": "del X['y']; y = hb.load('theirs').predict(X); "
    "pd.DataFrame({'y': y}).to_csv('theirs.csv', index=False)",
}
READ = "import pandas as pd, hornbeam as hb; X = pd.read_csv('data.csv'); "
IMPORT = ["-c", "import hornbeam"]
SHAPES = {"numeric": (20, 0), "mixed": (6, 4)}  # columns of numbers, and of strings


def write_table(path, rows, numbers, strings):
    rng = np.random.default_rng(0)
    columns = {
        f"x{j}": rng.normal(size=rows).round(6) if j % 4 < 3 else rng.integers(0, 5000, rows)
        for j in range(numbers)
    }
    for j in range(strings):
        names = pa.array([f"category_{k}" for k in range(5 ** (j + 1))])
        columns[f"s{j}"] = names.take(rng.integers(0, len(names), rows))
    is_high = columns["x0"] + columns["x1"] + rng.normal(size=rows) > 0
    columns["y"] = np.where(is_high, "high", "low") if strings else is_high.astype(int)
    csv.write_csv(pa.table(columns), path, csv.WriteOptions(quoting_style="none"))


def run(arguments, folder):
    """The seconds and the peak resident bytes of a new Python process. Linux only."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, *arguments], cwd=folder, **quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed.")
    return time.perf_counter() - start, 1024 * usage.ru_maxrss


def measure(shape, rows, repeats):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # Elsewhere, because a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(write_table, folder / "data.csv", rows, *SHAPES[shape]).result()
        for job, command in COMMANDS.items():
            contenders = ["-m", "hornbeam", *command.split()], ["-c", READ + SCRIPTS[job]], IMPORT
            runs = [[run(arguments, folder) for arguments in contenders] for _ in range(repeats)]
            seconds, (*peaks, _) = np.median(runs, axis=0).T
            yield [f"{shape}, {rows:,} rows", job, *map(duration, seconds), *map(megabytes, peaks)]
        if (folder / "ours.csv").read_text() != (folder / "theirs.csv").read_text():
            raise RuntimeError("The predictions differ.")


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.command_line", description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--rows", nargs="+", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--save", action="store_true", help=f"update {CASES_PAGE}")
    options = parser.parse_args()
    lines = [
        line
        for shape in options.shapes
        for rows in options.rows
        for line in measure(shape, rows, options.repeats)
    ]
    header = ["Case", "Job", "hornbeam", "pandas script", "Import alone"]
    header += ["hornbeam peak MB", "pandas peak MB"]
    section = (
        "From `python -m bench.command_line`. Both fit a tree of depth 4, on 20 columns of numbers "
        "or on 6 of numbers and 4 of strings. Times are for the whole process, so each "
        "includes starting Python and importing hornbeam. The command skips the garbage "
        "collection at exit, so on a small file it can end sooner than the import alone.\n\n"
        f"{table(header, lines)}\n\n{machine(usable_cores())}"
    )
    if options.save:
        save_section("command line", section)
    else:
        print(section)


if __name__ == "__main__":
    main()
