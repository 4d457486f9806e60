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
    "casp": 44963,
    "covertype": 1596,
    "fashion_mnist": 40996,
    "letter": 6,
    "magic": 1120,
    "shuttle": 40685,
    "spambase": 44,
}


def split(X, y):
    return train_test_split(np.ascontiguousarray(X, np.float32), y, test_size=0.2, random_state=0)


def named(name):
    """A public table, from the folder in HORNBEAM_DATA or else downloaded."""
    path = Path(os.environ.get("HORNBEAM_DATA", "")) / f"{name}.parquet"
    if path.exists():
        X = pd.read_parquet(path)
        y = X.pop("target")
    elif name == "california_housing":
        X, y = fetch_california_housing(return_X_y=True, as_frame=True)
    else:
        X, y = fetch_openml(data_id=OPENML_IDS[name], return_X_y=True, as_frame=True)
    y = y.to_numpy() if y.dtype == float else pd.factorize(y, sort=True)[0]
    if name == "fashion_mnist":
        X = np.ascontiguousarray(X, np.float32)
        return X[:60_000], X[60_000:], y[:60_000], y[60_000:]
    return split(X, y)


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


def sms_spam():
    """Sparse word counts. They are read only from HORNBEAM_DATA."""
    path = Path(os.environ.get("HORNBEAM_DATA", "")) / "sms_spam.npz"
    return train_test_split(load_npz(path), np.load(path)["target"], test_size=0.2, random_state=0)


def changed(data, change):
    X, X_test, y, y_test = data
    return change(X), change(X_test), y, y_test


def with_gaps(X):
    return np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.float32("nan"), X)


def as_mixed_frame(X):
    frame = pd.DataFrame(X).add_prefix("x")
    return frame.astype(dict.fromkeys(frame.columns[::2], np.float64))
