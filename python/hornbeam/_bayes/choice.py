"""Whether a sparse matrix holds counts, for a multinomial, or measurements, for Gaussians.

Whole numbers do not tell: TF-IDF has fractions, and an age is whole. So both models are tried on a
sample, unless the matrix is plainly text.
"""

import numpy as np

from hornbeam import _core
from hornbeam._base.numeric import MAX_DENSIFIED_COLUMNS
from hornbeam._bayes import counts, gaussian
from hornbeam._bayes.likelihoods import Likelihoods
from hornbeam._data.input import SparseRows, Table
from hornbeam._data.targets import Floats, Labels

SCREENED_ROWS = 64
MAX_TRIED_ROWS = 1000
MAX_TRIED_CELLS = 1 << 18
# The Gaussians must be the more accurate by this many standard errors.
MIN_LEAD = 2


def holds_measurements(
    rows: SparseRows, labels: Labels, weights: Floats | None, alpha: float, var_smoothing: float
) -> bool:
    are_counts = _core.are_counts(rows, 1)  # it also checks the indices
    if rows.columns > MAX_DENSIFIED_COLUMNS and _is_like_text(rows):
        return False
    # A multinomial sees only how a row's total is divided, so one column tells it nothing.
    if rows.columns == 1 or (not are_counts and _has_negatives(rows, weights)):
        return True
    sample = np.arange(len(labels)) if weights is None else np.flatnonzero(weights)
    most = min(MAX_TRIED_ROWS, max(MAX_TRIED_CELLS // rows.columns, SCREENED_ROWS))
    if len(sample) > most:
        sample = np.random.default_rng(0).choice(sample, most, replace=False)
    matrix = rows.to_scipy()[sample]
    X = np.nan_to_num(matrix[:, np.unique(matrix.indices)].toarray(), posinf=0)
    y = np.unique(labels[sample], return_inverse=True)[1].astype(np.int32)
    if X.size == 0 or y.max() == 0 or X.max() > 1e100:
        return False
    # Each class is divided evenly between two folds, and counts the same however rare it is.
    in_first = np.zeros(len(y), bool)
    in_first[np.argsort(y, kind="stable")[::2]] = True
    leads = np.zeros(len(y))
    for tested in (in_first, ~in_first):
        by_gaussians, by_counts = _predict(X[~tested], y[~tested], X[tested], alpha, var_smoothing)
        leads[tested] = 1.0 * (by_gaussians == y[tested]) - (by_counts == y[tested])
    leads /= np.bincount(y)[y]
    return bool(leads.sum() > MIN_LEAD * np.linalg.norm(leads))


def _has_negatives(rows: SparseRows, weights: Floats | None) -> bool:
    is_counted = True if weights is None else np.repeat(weights != 0, np.diff(rows.starts))
    return bool((is_counted & (rows.values[: rows.starts[-1]] < 0)).any())


def _is_like_text(rows: SparseRows) -> bool:
    """Whether the first rows have mostly ones, as word counts do, or TF-IDF's length of 1."""
    starts = rows.starts[: SCREENED_ROWS + 1]
    values = np.abs(rows.values[: starts[-1]])  # hashed words have signs
    if 2 * np.count_nonzero(values == 1) >= len(values):
        return True
    squares = np.add.reduceat(np.minimum(values, 2) ** 2, starts[:-1][np.diff(starts) > 0])
    return bool(abs(squares - 1).max() < 1e-5)


def _predict(
    X: Floats, y: Labels, X_test: Floats, alpha: float, var_smoothing: float
) -> tuple[Labels, Labels]:
    """By the Gaussians and by the multinomial."""
    classes, codes = np.unique(y, return_inverse=True)
    moments = gaussian.class_moments(Table((X,)), codes.astype(np.int32), None, len(classes), 1)
    epsilon = var_smoothing * gaussian.smoothing_scales(gaussian.pooled(moments)[1])
    means, variances = gaussian.means_and_variances(moments, epsilon)
    model = Likelihoods.of(means, variances, np.zeros(X.shape[1], bool), {}, alpha)
    logs = counts.log_probabilities(moments[0] * moments[1], alpha)
    by_gaussians, by_counts = model.log_sums(Table((X_test,)), 1), X_test @ logs.T
    priors = np.log(np.bincount(codes))
    return classes[(by_gaussians + priors).argmax(1)], classes[(by_counts + priors).argmax(1)]
