"""The automatic models beside CatBoost's defaults, on every supervised table in HORNBEAM_DATA."""

import argparse
import sys
import time
from statistics import geometric_mean, median

import catboost
import numpy as np
from scipy.sparse import issparse
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

import hornbeam as hb
from bench.datasets import read, read_sms_spam
from bench.report import duration, machine, save_section
from bench.summary import CASES_PAGE, table
from hornbeam._base.threads import usable_cores

HALVES = {
    "Used to choose the members": [
        *("adult", "california_housing", "covertype", "diamonds", "letter", "magic", "spambase"),
        *("uci/diabetes", "uci/glass", "uci/vehicle", "uci/votes", "uci/vowel"),
    ],
    "Kept apart": [
        *("casp", "electricity", "fashion_mnist", "flights", "mushroom", "shuttle", "sms_spam"),
        *("uci/breast_cancer", "uci/ionosphere", "uci/sonar"),
    ],
}
MAX_ROWS = {"fashion_mnist": 10_000}
# Small tables, whose test rows are few.
REPEATED = {name for names in HALVES.values() for name in names if "uci/" in name}
METHOD = (
    "From `python -m bench.auto`. Each table is cut to at most 50,000 random rows (fashion_mnist "
    "to 10,000), and a fifth of them are test rows. The loss is log loss, or RMSE for regression. "
    "For the small `uci` tables it is the mean over four splits. Times are of one fit, "
    "on the first split. CatBoost is told which columns are categorical. The two weather tables, "
    "of 14 rows, are left out. So is soybean, which CatBoost had not fitted after seven minutes."
)


def split(name, seed):
    X, y = read_sms_spam() if name == "sms_spam" else read(name)
    if len(y) > (most := MAX_ROWS.get(name, 50_000)):
        rows = np.random.default_rng(0).permutation(len(y))[:most]
        X, y = X.iloc[rows], y[rows]
    labels = None if y.dtype == float else y
    return train_test_split(X, y, test_size=0.2, random_state=seed, stratify=labels)


def measure(model, X, X_test, y, y_test):
    """The test loss, and the seconds of the fit."""
    start = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - start
    if y.dtype == float:
        return root_mean_squared_error(y_test, model.predict(X_test)), seconds
    return log_loss(y_test, model.predict_proba(X_test).astype(float), labels=np.unique(y)), seconds


def measure_hornbeam(X, X_test, y, y_test):
    model = hb.AutoRegressor() if y.dtype == float else hb.AutoClassifier()
    return measure(model, X, X_test, y, y_test)


def measure_catboost(X, X_test, y, y_test):
    names = [] if issparse(X) else list(X.select_dtypes("category"))
    if names:  # it refuses a missing category, which has a code
        X, X_test = (part.assign(**{n: part[n].cat.codes for n in names}) for part in (X, X_test))
    cls = catboost.CatBoostRegressor if y.dtype == float else catboost.CatBoostClassifier
    model = cls(verbose=0, allow_writing_files=False, cat_features=names)
    return measure(model.set_params(thread_count=usable_cores()), X, X_test, y, y_test)


def over_splits(contender, name):
    results = [contender(*split(name, seed)) for seed in range(4 if name in REPEATED else 1)]
    return float(np.mean([loss for loss, _ in results])), results[0][1]


def summary(title, results):
    changes = [ours[0] / theirs[0] - 1 for ours, theirs in results]
    return [
        title,
        f"{sum(change < 0 for change in changes)} of {len(changes)}",
        f"{median(changes):+.1%}",
        f"{geometric_mean(theirs[1] / ours[1] for ours, theirs in results):.1f}x",
    ]


def section(results):
    halves = {title: [results[n] for n in names if n in results] for title, names in HALVES.items()}
    halves["All"] = list(results.values())
    summaries = [summary(title, found) for title, found in halves.items() if found]
    rows = [
        [
            *(name, next(title for title, names in HALVES.items() if name in names)),
            *(f"{ours[0]:.4g}", f"{theirs[0]:.4g}", f"{ours[0] / theirs[0] - 1:+.1%}"),
            *(duration(ours[1]), duration(theirs[1]), f"{theirs[1] / ours[1]:.1f}x"),
        ]
        for name, (ours, theirs) in results.items()
    ]
    return "\n\n".join(
        [
            METHOD,
            table(["Tables", "Lower loss on", "Median change", "Mean speed"], summaries, 1),
            table(
                ["Table", "Half", "Loss", "CatBoost", "Change", "Fit", "CatBoost", "Speed"], rows
            ),
            machine(usable_cores()),
        ]
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.auto", description=__doc__)
    parser.add_argument("names", nargs="*", help="tables (default: all)")
    parser.add_argument("--save", action="store_true", help=f"update {CASES_PAGE}")
    options = parser.parse_args()
    measure_hornbeam(*split("uci/glass", 0))  # a warm-up
    results = {}
    for name in options.names or [name for names in HALVES.values() for name in names]:
        results[name] = over_splits(measure_hornbeam, name), over_splits(measure_catboost, name)
        print(name, *results[name], file=sys.stderr)
    if options.save:
        save_section("auto", section(results))
    else:
        print(section(results))


if __name__ == "__main__":
    main()
