"""The benchmark's results as Markdown."""

import os
import platform
import re
import statistics
import subprocess
import tempfile
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

import numpy as np

from bench.cases import CASES
from bench.summary import CASES_PAGE, sections, table
from hornbeam import _core
from hornbeam._base.threads import usable_cores

PACKAGES = [
    "hornbeam",
    "scikit-learn",
    "scikit-learn-intelex",
    "ydf",
    "torch",
    "onnxruntime",
    "lightgbm",
    "xgboost",
    "xgboost-cpu",
    "hessboost",
    "catboost",
    "isotree",
    "shap",
    "river",
]
TITLES = {
    "forest": "Classification forests",
    "regression": "Regression forests",
    "boosting": "Histogram gradient boosting",
    "depth": "Histogram gradient boosting at depth 5",
    "boosted": "Histogram gradient boosting, other jobs and tables",
    "exact": "Exact gradient boosting",
    "row": "One row, `predict_proba`",
    "tree": "One full tree",
    "untuned": "Forests on other tables",
    "shapes": "Trees and forests of other shapes and settings",
    "extra": "Extra trees",
    "frame": "Forests on raw frames",
    "c45": "C4.5",
    "isolation": "Isolation forest",
    "options": "Sparse input, several outputs and other tree options",
    "shap": "SHAP values of 100 rows",
    "stumps": "AdaBoost with stumps",
    "lightgbm": "AdaBoost beside gradient-boosted stumps",
    "ensembles": "Other boosting, and bagging",
    "svc": "SVC with the RBF kernel",
    "neighbors": "Nearest neighbours",
    "margins": "LinearSVC, other SVCs and SVR",
    "bayes": "Naive Bayes",
    "mlp": "Multilayer perceptrons",
    "networks": "Convolutional, recurrent and Boltzmann networks",
    "logistic": "Logistic regression, to the best peer's objective at 200 iterations",
    "linear": "Linear models, with the same settings",
    "streams": "Streams (fit is test then train)",
    "compare": "Comparing nine classifiers on five folds",
    "auto": "Automatic models",  # written by bench.auto
    "scripts": "Grid searches on two processes, and the import",
    "command line": "The command line",  # written by bench.command_line
    "reinforcement": "Deep Q-learning",  # written by bench.reinforcement
    "files": "Model files, beside scikit-learn's pickle",
    "dask": "Forests on a local Dask cluster",
    "busy": "Beside a busy process",
    "scaling": "Threads, instruction sets and rows",
}


def duration(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{np.format_float_positional(seconds * scale, 3, fractional=False, trim='-')} {unit}"


def megabytes(size):
    return "" if np.isnan(size) else f"{size / 1e6:.{0 if size >= 1e7 else 1}f}"


def label(key):
    settings = CASES[key].settings
    size = f", {settings['n_estimators']} trees" if "n_estimators" in settings else ""
    if "batch_size" in settings:
        size = f", batch {settings['batch_size']}, {settings['max_iter']} epoch(s)"
    return key.split("/")[1] + size


def jobs_of(results):
    return list(dict.fromkeys(job for ours, *_ in results.values() for job in ours.seconds))


def ratios(results):
    jobs = jobs_of(results)
    rows, means = [], []
    for job in jobs:
        speedups = []
        for key, (ours, *peers) in results.items():
            if job not in ours.seconds:
                continue
            fastest = min(peers, key=lambda peer: peer.seconds[job])
            speedups.append(fastest.seconds[job] / ours.seconds[job])
            rows.append(
                [
                    label(key),
                    job,
                    duration(ours.seconds[job]),
                    f"{fastest.name} {duration(fastest.seconds[job])}",
                    f"**{speedups[-1]:.1f}x**",
                    f"{ours.quality:.3f}",
                    f"{max(peer.quality for peer in peers):.3f}",
                ]
            )
        means.append(f"{job} {statistics.geometric_mean(speedups):.1f}x")
    header = ["Case", "Job", "hornbeam", "Fastest peer", "Ratio", "Quality", "Best peer quality"]
    summary = f"\n\nGeometric mean: {', '.join(means)}." if len(results) > 1 else ""
    return table(header, rows) + summary


def details(results):
    jobs = jobs_of(results)
    rows = [
        [
            label(key) if result is contenders[0] else "",
            result.name,
            *(duration(result.seconds[job]) if job in result.seconds else "" for job in jobs),
            f"{result.quality:.3f}",
            megabytes(result.peak_bytes),
            megabytes(result.saved_bytes),
        ]
        for key, contenders in results.items()
        for result in contenders
    ]
    header = ["Case", "Contender", *map(str.capitalize, jobs), "Quality", "Fit peak MB", "Saved MB"]
    return table(header, rows)


@cache
def measure_peak(threads):
    """In GFLOP/s. Call it before any worker starts, which would take a core from it."""
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder) / "peak", Path(__file__).parent / "peak.cpp"
        flags = ["-O3", "-march=native", "-ffp-contract=fast", "-fopenmp"]
        subprocess.run([os.environ.get("CXX", "c++"), *flags, source, "-o", program], check=True)
        settings = {"OMP_NUM_THREADS": str(threads), "OMP_PROC_BIND": "spread"}
        return float(subprocess.check_output(program, env=os.environ | settings))


def arithmetic(results, threads):
    """Each network's rate of arithmetic, against the machine's peak."""
    peak = measure_peak(threads)
    rates = {
        key: ours.operations / ours.seconds["fit"] / 1e9 for key, (ours, *_) in results.items()
    }
    rows = [
        [label(key), "fit", f"{rate:.0f}", f"{rate / peak:.0%}"]
        for key, rate in rates.items()
        if not np.isnan(rate)
    ]
    return table(["Case", "Job", "GFLOP/s", f"Fraction of the measured peak, {peak:.0f}"], rows)


def objectives(results):
    rows = [
        [label(key), result.name, f"{result.objective:.7g}"]
        for key, contenders in results.items()
        for result in contenders
    ]
    return table(["Case", "Contender", "Objective"], rows)


def library_commit():
    """The last one that changed what is timed."""
    command = ["git", "log", "-1", "--format=%h", "--", "python", "cpp", "CMakeLists.txt"]
    return subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True).strip()


def machine(threads):
    cpuinfo = Path("/proc/cpuinfo")
    facts = dict(re.findall(r"(.+?)\s*: (.+)", cpuinfo.read_text() if cpuinfo.exists() else ""))
    processor = facts.get("model name", platform.processor())
    if "cpu family" in facts:
        processor += f" (family {facts['cpu family']}, model {facts['model']})"
    return (
        f"Measured on {processor}, {_core.instruction_set()}, {threads} threads, "
        f"{platform.system()}, {_core.compiler}, Python {platform.python_version()}, "
        f"at commit {library_commit()}."
    )


def versions():
    installed = {package.name.replace("_", "-"): package.version for package in distributions()}
    return ", ".join(f"{name} {installed[name]}" for name in PACKAGES if name in installed) + "."


def report(results, threads, old_page=""):
    """Groups that were not run keep their sections of `old_page`."""
    method = (Path(__file__).parent / "method.md").read_text(encoding="utf-8")
    parts = [method.strip(), "## Versions", versions()]
    old_sections = sections(old_page)
    for group, title in TITLES.items():
        measured = {key: value for key, value in results.items() if key.startswith(f"{group}/")}
        if measured or title in old_sections:
            parts.append(f"## {title}")
        if not measured:
            parts += [old_sections[title].strip()] if title in old_sections else []
            continue
        if CASES[next(iter(measured))].beside_peers:
            parts.append(ratios(measured))
            if group == "mlp":
                parts.append(arithmetic(measured, threads))
            if group in ("logistic", "svc"):
                parts.append(objectives(measured))
            parts.append(
                f"<details><summary>Every contender</summary>\n\n{details(measured)}\n\n</details>"
            )
        else:
            parts.append(details(measured))
        parts.append(machine(threads))
    return "\n\n".join(parts) + "\n"


def save_section(group, text):
    """For a group that a script of its own measures."""
    page = f"{CASES_PAGE.read_text('utf-8')}\n## {TITLES[group]}\n{text}"
    CASES_PAGE.write_text(report({}, usable_cores(), page), "utf-8")
