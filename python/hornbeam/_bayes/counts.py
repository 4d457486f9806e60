"""Categorical and multinomial naive Bayes: weighted counts, and their smoothed probabilities."""

import numpy as np

from hornbeam import _core
from hornbeam._bayes.gaussian import class_moments
from hornbeam._data.input import Blocks, Table
from hornbeam._data.targets import Floats, Labels


def add_categories(
    counts: list[Floats],
    codes: Blocks,
    sizes: list[int],
    labels: Labels,
    weights: Floats | None,
    threads: int,
) -> list[Floats]:
    """Each column's counts, classes by categories, after a batch that may bring new categories."""
    classes = len(counts[0])
    found = _core.count_categories(
        codes, np.array(sizes, np.int32), labels, weights, classes, threads
    )
    totals = [flat.reshape(classes, size) for flat, size in zip(found, sizes, strict=True)]
    for total, earlier in zip(totals, counts, strict=True):
        total[:, : earlier.shape[1]] += earlier
    return totals


def as_counts(table: Table, categorical: list[int], threads: int) -> Table:
    """The table with 0 for missing values and for categorical columns."""
    if not categorical and _core.are_counts(table.for_core, threads):
        return table
    values = table.sparse.values if table.sparse else table.by_rows().blocks[0]
    values = np.where(np.isnan(values), 0, values)
    values[..., categorical] = 0
    if values.min(initial=0) < 0:
        at = int(values.argmin())
        column = int(table.sparse.indices[at]) if table.sparse else at % table.shape[1]
        raise ValueError(
            "Negative values in data passed to NaiveBayesClassifier as counts, in column "
            f'{table.name(column)!r}. For measurements, set numeric="gaussian".'
        )
    if table.sparse:
        return Table(sparse=table.sparse._replace(values=values))
    return Table((values,), table.names)


def sum_by_class(
    counts: Table, labels: Labels, weights: Floats | None, classes: int, threads: int
) -> Floats:
    if counts.sparse:
        return _core.sum_by_class(counts.sparse, labels, weights, classes)
    class_weights, means, _ = class_moments(counts, labels, weights, classes, threads)
    return np.asarray(class_weights * means)


def log_probabilities(counts: Floats, alpha: float) -> Floats:
    """Of each class's categories or features, with additive smoothing."""
    smoothed = counts + alpha
    return np.asarray(np.log(smoothed / smoothed.sum(axis=1, keepdims=True)))


def feature_log_probabilities(counts: Floats, categorical: list[int], alpha: float) -> Floats:
    """The multinomial's; 0 for the categorical columns, which are no part of it."""
    is_counted = ~np.isin(np.arange(counts.shape[1]), categorical)
    logs = np.zeros(counts.shape)
    logs[:, is_counted] = log_probabilities(counts[:, is_counted], alpha)
    return logs
