"""Rows are paired by position. This warns when pandas indexes show that the pairs are wrong."""

import warnings
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn import base

from hornbeam._data.targets import labels_for_metrics


def check_row_order(X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> None:
    """Warn if an argument has the index labels of X in another order."""
    if type(X) is np.ndarray or (index := _index_of(X)) is None:
        return
    for name, argument in (("y", y), ("sample_weight", sample_weight), ("groups", groups)):
        if (other := _index_of(argument)) is not None and _is_reordering(index, other):
            warnings.warn(
                f"The index of {name} has the same labels as that of X, but in another order. "
                f"Rows are paired by position, not by label. Pass {name}.loc[X.index] to pair them "
                f"by label, or {name}.to_numpy() if the positions are right.",
                UserWarning,
                stacklevel=3,
            )


def _index_of(data: Any) -> Any:
    pandas = nw.dependencies.get_pandas()
    return data.index if pandas and isinstance(data, (pandas.DataFrame, pandas.Series)) else None


def _is_reordering(index: Any, other: Any) -> bool:
    if len(index) != len(other) or index.nlevels != other.nlevels or index.equals(other):
        return False
    # Numbered together, as labels may repeat and need not be sortable.
    codes = index.append(other).factorize(use_na_sentinel=False)[0]
    first, second = np.split(codes, 2)
    return not np.array_equal(first, second) and np.array_equal(np.sort(first), np.sort(second))


class ClassifierMixin(base.ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of `predict` on these rows."""
        check_row_order(X, y, sample_weight)
        return float(super().score(X, labels_for_metrics(y), sample_weight))


class RegressorMixin(base.RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the R² of `predict` on these rows."""
        check_row_order(X, y, sample_weight)
        return float(super().score(X, y, sample_weight))
