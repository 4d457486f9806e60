"""Runs scikit-learn's gallery as it is, and under `hornbeam run`.

    python bench/gallery.py EXAMPLES results.json

EXAMPLES is the `examples` folder of scikit-learn's source package. An example is run if it uses a
class that hornbeam replaces and downloads nothing. Each is forked from this process, so that
importing the libraries is not timed, and runs on one thread. Figures are built but not drawn.
Results that the file already has are kept, so a stopped run can be resumed.
"""

import argparse
import ast
import contextlib
import json
import math
import os
import re
import resource
import runpy
import signal
import sys
import tempfile
import traceback
from collections import Counter
from importlib import import_module
from itertools import product
from pathlib import Path

SIDES = "scikit-learn", "hornbeam"
DOWNLOADS = re.compile(
    r"fetch_\w+|url(open|retrieve)|download_\w+|read_(csv|parquet)|scipy\.datasets"
)
LIBRARIES = "matplotlib.pyplot", "pandas", "scipy.stats", "hornbeam._cli"


def names_in(source):
    """The identifiers in the code, without those that only its prose mentions."""
    nodes = list(ast.walk(ast.parse(source)))
    return {getattr(node, field, None) for node in nodes for field in ("id", "attr", "module")}


def select(folder, classes):
    for path in sorted(folder.glob("*/*.py")):
        names = names_in(path.read_text("utf-8")) - {None}
        if names & classes and not any(map(DOWNLOADS.fullmatch, names)):
            yield path


def run_here(path, side):
    from joblib.externals.loky import get_reusable_executor

    try:
        if side == "hornbeam":
            import_module("hornbeam._cli").main(["run", str(path)])
        else:
            sys.argv = [str(path)]
            runpy.run_path(str(path), run_name="__main__")
    finally:
        get_reusable_executor(reuse=True).shutdown()  # so that the workers' time is counted


def run_forked(path, side, limit):
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "output.txt")
        sys.stdout.flush()
        if not (child := os.fork()):
            code = 1
            try:
                os.setpgid(0, 0)
                os.chdir(folder)
                output = os.open(log, os.O_WRONLY | os.O_CREAT)
                os.dup2(output, 1)
                os.dup2(output, 2)
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                resource.setrlimit(resource.RLIMIT_CPU, (limit, limit + 1))
                run_here(path, side)
                code = 0
            except BaseException:
                traceback.print_exc()
            finally:
                sys.stdout.flush()
                os._exit(code)
        _, status, usage = os.wait4(child, 0)
        code = os.waitstatus_to_exitcode(status)
        if code == -signal.SIGXCPU:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child, signal.SIGKILL)  # the workers that it left
        return {
            "outcome": {0: "passed", -signal.SIGXCPU: "out of time"}.get(code, "failed"),
            "seconds": round(usage.ru_utime + usage.ru_stime, 2),
            "output": log.read_text("utf-8", "replace")[-4000:],
        }


def report(names, results):
    for side in SIDES:
        outcomes = Counter(results[side].get(name, {}).get("outcome", "not run") for name in names)
        print(f"{side}: {dict(outcomes)} of {len(names)}")
    both = [
        name
        for name in names
        if all(results[side].get(name, {}).get("outcome") == "passed" for side in SIDES)
    ]
    totals = {side: round(sum(results[side][name]["seconds"] for name in both)) for side in SIDES}
    print(f"CPU seconds for the {len(both)} that pass both ways: {totals}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("examples", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--side", choices=SIDES, help="run only this one")
    parser.add_argument("--again", metavar="PATTERN", help="run only these, even if they have run")
    parser.add_argument("--limit", type=int, default=40, help="CPU seconds for one example")
    parser.add_argument("--budget", type=float, default=math.inf, help="CPU seconds in all")
    options = parser.parse_args()

    os.environ.update(MPLBACKEND="agg", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    for library in LIBRARIES:
        import_module(library)
    estimators = dict(import_module("sklearn.utils").all_estimators())
    classes = estimators.keys() & set(import_module("hornbeam").__all__)
    folder = options.examples.resolve()
    paths = {path.relative_to(folder).as_posix(): path for path in select(folder, classes)}
    results = {side: {} for side in SIDES}
    if options.results.exists():
        results = json.loads(options.results.read_text("utf-8"))

    spent = 0
    for name, side in product(paths, [options.side] if options.side else SIDES):
        is_due = re.search(options.again, name) if options.again else name not in results[side]
        if is_due and spent < options.budget:
            result = results[side][name] = run_forked(paths[name], side, options.limit)
            spent += result["seconds"]
            print(f"{name}, {side}: {result['outcome']}, {result['seconds']} s")
            options.results.write_text(json.dumps(results, indent=1), "utf-8")
    report(list(paths), results)


if __name__ == "__main__":
    main()
