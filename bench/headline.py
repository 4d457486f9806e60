"""Rewrites the README's table from the saved results: `python -m bench.headline`."""

import re
from statistics import geometric_mean

from bench.cases import CASES
from bench.contenders import beside_peers
from bench.datasets import REAL_TABLES
from bench.report import TITLES, label
from bench.streams import beside_river
from bench.summary import CASES_PAGE, DOCS, ratios_by_job, rewrite_tables, sections, table

JOBS = ("fit", "predict")
# A learner belongs to the first family whose pattern is found in its name.
FAMILIES = {
    "Random forests": "^RandomForest",
    "Extra trees, isolation forests": "ExtraTrees|Isolation",
    "Single trees": "DecisionTree|C45",
    "Histogram gradient boosting": "HistGradient",
    "Exact boosting, AdaBoost, bagging": "Boost|Bagging",
    "Neural networks": "MLP|ConvNet|Recurrent|RBM",
    "Linear models": "Linear|Logistic|Ridge|Lasso|ElasticNet|SGD|Perceptron",
    "Kernel SVMs": "SV[CR]",
    "Neighbours, naive Bayes": "Neighbors|Bayes",
    "Streams": "Hoeffding|Streaming|Mondrian",
}


def family_of(learner):
    return next(name for name, pattern in FAMILIES.items() if re.search(pattern, learner.__name__))


def ratios_on_real_tables():
    """By family and job, the ratio of every case that times one learner on a real table."""
    results = sections(CASES_PAGE.read_text("utf-8"))
    found = {family: {job: [] for job in JOBS} for family in FAMILIES}
    for key, case in CASES.items():
        is_real = any(name in case.name for name in REAL_TABLES)
        if is_real and case.contenders in (beside_peers, beside_river):
            measured = ratios_by_job(results[TITLES[key.split("/")[0]]])
            for job in set(JOBS) & set(case.jobs):
                ratios = {name: ratio for name, _, ratio in measured[job]}
                found[family_of(case.learner)][job].append(ratios[label(key)])
    return found


def mean_and_range(ratios):
    return f"**{geometric_mean(ratios):.1f}x** ({min(ratios)} to {max(ratios)})" if ratios else ""


def main():
    found = ratios_on_real_tables()
    found["All"] = {job: [ratio for jobs in found.values() for ratio in jobs[job]] for job in JOBS}
    rows = [[family, *map(mean_and_range, jobs.values())] for family, jobs in found.items()]
    rewrite_tables(DOCS.parent / "README.md", {"headline": table(["", "Fit", "Predict"], rows, 1)})


if __name__ == "__main__":
    main()
