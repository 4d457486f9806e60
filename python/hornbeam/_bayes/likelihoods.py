"""The Gaussian and categorical columns' likelihoods, in the form in which the core sums them."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._bayes.counts import log_probabilities
from hornbeam._data.input import Table
from hornbeam._data.scaling import Flags
from hornbeam._data.targets import Floats

# Without smoothing, a column may be constant within one class.
MIN_VARIANCE = 1e-200


class Likelihoods(NamedTuple):
    classes: int
    peaks: Floats  # by column and class: a Gaussian's log density at its mean
    means: Floats
    factors: Floats  # that at x is peak - (factor * (x - mean))²
    categories: NDArray[np.int32]  # by column; 0 if it is Gaussian
    log_probabilities: Floats  # by categorical column, category and class

    @classmethod
    def of(
        cls,
        means: Floats,
        variances: Floats,
        is_constant: Flags,
        category_counts: dict[int, Floats],
        alpha: float,
    ) -> Self:
        classes, columns = means.shape
        # A column that never varied says nothing.
        is_used = ((variances > 0).any(axis=0) | (np.ptp(means, axis=0) > 0)) & ~is_constant
        variances = np.where(is_used, np.maximum(variances, MIN_VARIANCE), 1)
        parts = -np.log(2 * np.pi * variances) / 2, means, (2 * variances) ** -0.5
        peaks, means, factors = (np.where(is_used, part, 0).T.ravel() for part in parts)
        categories = np.zeros(columns, np.int32)
        categories[list(category_counts)] = [counts.shape[1] for counts in category_counts.values()]
        logs = [log_probabilities(counts, alpha).T.ravel() for counts in category_counts.values()]
        return cls(classes, peaks, means, factors, categories, np.concatenate([np.empty(0), *logs]))

    def log_sums(self, table: Table, threads: int) -> Floats:
        """Rows by classes."""
        return _core.log_likelihoods(table.for_core, *self, threads)
