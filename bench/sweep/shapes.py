"""The tables of the sweep. Each departs from the plain one in one way."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import make_classification

from bench.datasets import with_gaps


@dataclass
class Shape:
    X: object
    labels: np.ndarray
    targets: np.ndarray
    training_rows: int
    weights: np.ndarray | None = None


def drawn(rows=6000, columns=25, test_rows=6000, **changes):
    informative = min(columns, 12)
    settings = {"n_informative": informative, "n_redundant": 0, "n_clusters_per_class": 3}
    X, labels = make_classification(
        rows + test_rows, columns, **settings | changes, shuffle=False, random_state=1
    )
    order = np.random.default_rng(1).permutation(len(X))
    X, labels = (X / X.std(axis=0))[order], labels[order]
    targets = X[:, 0] + X[:, 1] * X[:, 2] / 2 + np.sin(2 * X[:, 3]) + labels % 2
    return Shape(X.astype(np.float32), labels, targets, rows)


def converted(convert):
    plain = drawn()
    return replace(plain, X=convert(plain.X))


def as_frame(X):
    frame = pd.DataFrame(X).add_prefix("x")
    whole = {name: (2 * frame[name]).astype(int) for name in frame.columns[::5]}
    return frame.astype(dict.fromkeys(frame.columns[1::2], float)).assign(**whole)


def word_counts(rows=6000, columns=4900, words=25):
    """The words' frequencies follow Zipf's law."""
    rng = np.random.default_rng(1)
    odds = 1 / np.arange(10, columns + 10)
    used = rng.choice(columns, 2 * rows * words, p=odds / odds.sum()).astype(np.int32)
    starts = np.arange(0, len(used) + 1, words, dtype=np.int32)
    X = sparse.csr_matrix((np.ones(len(used)), used, starts), (2 * rows, columns))
    X.sum_duplicates()
    targets = X @ (rng.normal(size=columns) * np.sqrt(10 * odds)) + rng.normal(size=2 * rows)
    return Shape(X, (targets > np.median(targets)).astype(int), targets, rows)


SHAPES = {
    "plain": drawn,
    "200 rows": lambda: drawn(200, test_rows=200),
    "2M rows": lambda: drawn(2_000_000, 4, 200_000),
    "10k columns": lambda: drawn(300, 10_000, 300),
    "200 classes": lambda: drawn(n_classes=200, n_clusters_per_class=1, class_sep=2),
    "ties": lambda: converted(lambda X: X.round().clip(-2, 2)),
    "1% positives": lambda: drawn(weights=[0.99], flip_y=0),
    "float64": lambda: converted(lambda X: X.astype(float) * (1 + 1e-9)),
    "Fortran": lambda: converted(np.asfortranarray),
    "frame": lambda: converted(as_frame),
    "sparse": word_counts,
    "weights": lambda: replace(drawn(), weights=np.random.default_rng(1).uniform(0.1, 2, 6000)),
    "missing": lambda: converted(with_gaps),
}
ONLY_FOR_CLASSIFIERS = {"200 classes", "1% positives"}
# On the others, a call for one row is the same as on the plain table.
WITH_ONE_ROW = {"plain", "10k columns", "200 classes", "float64", "frame", "sparse"}
