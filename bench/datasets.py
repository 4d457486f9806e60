"""The tables that cases run on, as (X_train, X_test, y_train, y_test)."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import load_npz
from sklearn.datasets import fetch_california_housing, fetch_openml, make_classification
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

OPENML_IDS = {
    "adult": 1590,
    "casp": 44963,
    "covertype": 1596,
    "diamonds": 42225,
    "electricity": 151,
    "fashion_mnist": 40996,
    "letter": 6,
    "magic": 1120,
    "shuttle": 40685,
    "spambase": 44,
}
# A case on a real table has one of these in its name.
REAL_TABLES = (
    *OPENML_IDS,
    *("anomaly_http", "california_housing", "flights", "sms_spam"),
    *("breast cancer", "diabetes", "digits"),
)
ADULT_TRAINING_ROWS = 32_561


def split(X, y):
    return train_test_split(np.ascontiguousarray(X, np.float32), y, test_size=0.2, random_state=0)


def read(name):
    """A public frame and its target, from the folder in HORNBEAM_DATA or else downloaded."""
    path = Path(os.environ.get("HORNBEAM_DATA", "")) / f"{name}.parquet"
    if path.exists():
        X = pd.read_parquet(path)
        y = X.pop("target")
    elif name == "california_housing":
        X, y = fetch_california_housing(return_X_y=True, as_frame=True)
    else:
        X, y = download(name)
    return X, y.to_numpy() if y.dtype == float else pd.factorize(y, sort=True)[0]


def download(name):
    """OpenML's copy, with its categories sorted, as they are in the folder's files."""
    X, y = fetch_openml(data_id=OPENML_IDS[name], return_X_y=True, as_frame=True)
    frame = X.assign(target=y)
    for label, column in frame.select_dtypes("category").items():
        frame[label] = column.cat.reorder_categories(sorted(column.cat.categories))
    if name == "adult":  # its copy has UCI's test rows first, and then the training rows
        frame = frame.iloc[np.roll(np.arange(len(frame)), ADULT_TRAINING_ROWS)]
        frame = frame.reset_index(drop=True)
    return frame, frame.pop("target")


def named(name):
    X, y = read(name)
    if name == "fashion_mnist":
        X = np.ascontiguousarray(X, np.float32)
        return X[:60_000], X[60_000:], y[:60_000], y[60_000:]
    return split(X, y)


def adult():
    X, y = read("adult")
    return train_test_split(X, y, train_size=ADULT_TRAINING_ROWS, shuffle=False)


def flights(by_time=False):
    """Read only from HORNBEAM_DATA, as is anomaly_http."""
    X, y = read("flights")
    if by_time:
        order = np.lexsort((X["day"], X["month"]))
        X, y = X.iloc[order], y[order]
    return train_test_split(X, y, test_size=0.2, random_state=0, shuffle=not by_time)


def with_target(name, column):
    """A raw frame, with one of its categorical columns as the target. Missing is a class too."""
    X, former_target = read(name)
    X["former_target"] = former_target
    y = pd.factorize(X.pop(column), use_na_sentinel=False)[0]
    return train_test_split(X, y, test_size=0.2, random_state=0)


def as_codes(name):
    X, y = read(name)
    return split(category_codes(X), y)


def rare_class(rows=150_000, columns=74):
    """Floats, of which some are skewed and some set apart a class of 1%."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(rows, columns)), rng.random(rows) < 0.01
    X[y, :30] += rng.uniform(0, 2.5, 30) * rng.gamma(3, 1 / 3, (y.sum(), 1))
    X[:, ::3] = np.exp(X[:, ::3])
    return split(X, y.astype(int))


def masked(frame):
    return frame.mask(np.random.default_rng(0).random(frame.shape) < 0.1)


def electricity():
    """In order of time, and tested as it is learned."""
    X, y = read("electricity")
    return X, X, y, y


def ten_letters():
    """A stream of 16 columns and 10 classes."""
    X, y = read("letter")
    is_kept = y < np.unique(y)[10]
    return X[is_kept], X[is_kept], y[is_kept], y[is_kept]


def as_polars(X):
    import polars

    return polars.from_pandas(X)


def as_strings(X):
    return X.astype(dict.fromkeys(X.select_dtypes("category"), "string"))


def anomaly_http():
    X, y = read("anomaly_http")
    X = np.ascontiguousarray(X, np.float32)
    return X, X, y, y


def category_codes(frame):
    """What a peer without categorical columns gets."""
    codes = {name: column.cat.codes for name, column in frame.select_dtypes("category").items()}
    return np.ascontiguousarray(frame.assign(**codes), np.float32)


def first_rows(data, training, test):
    X, X_test, y, y_test = data
    return X[:training], X_test[:test], y[:training], y_test[:test]


def with_outputs(data, convert):
    """Moves the first two columns into the target."""
    X, X_test, *targets = data
    targets = [
        np.column_stack([y, convert(part[:, :2])])
        for part, y in zip((X, X_test), targets, strict=True)
    ]
    return np.ascontiguousarray(X[:, 2:]), np.ascontiguousarray(X_test[:, 2:]), *targets


def synthetic(rows=250_000, columns=28, **changes):
    """With no arguments, the table called "dense"."""
    settings = {"n_informative": 14, "n_redundant": 4, "n_clusters_per_class": 6, "flip_y": 0.05}
    return split(*make_classification(rows, columns, **settings | changes, random_state=0))


def standardised(data):
    return changed(data, StandardScaler().fit(data[0]).transform)


def pixels():
    return changed(named("fashion_mnist"), lambda X: X / 255)


def bundled(load):
    return standardised(train_test_split(*load(return_X_y=True), test_size=0.2, random_state=0))


def read_sms_spam():
    """Sparse word counts. They are read only from HORNBEAM_DATA."""
    path = Path(os.environ.get("HORNBEAM_DATA", "")) / "sms_spam.npz"
    return load_npz(path), np.load(path)["target"]


def sms_spam():
    return train_test_split(*read_sms_spam(), test_size=0.2, random_state=0)


def changed(data, change):
    X, X_test, y, y_test = data
    return change(X), change(X_test), y, y_test


def with_gaps(X):
    return np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.float32("nan"), X)


def as_mixed_frame(X):
    frame = pd.DataFrame(X).add_prefix("x")
    return frame.astype(dict.fromkeys(frame.columns[::2], np.float64))
