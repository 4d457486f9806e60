"""The private names of scikit-learn that hornbeam uses, and what differs between its releases.

No other module imports a private name, so a new release is reconciled here alone.
"""

from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection._search import BaseSearchCV
from sklearn.utils import _safe_indexing as safe_indexing
from sklearn.utils._param_validation import (
    HasMethods,
    Hidden,
    Interval,
    Options,
    RealNotInt,
    StrOptions,
    make_constraint,
)
from sklearn.utils.validation import _num_samples as num_samples

__all__ = [
    "BaseSearchCV",
    "HasMethods",
    "Hidden",
    "Interval",
    "Options",
    "RealNotInt",
    "StrOptions",
    "empty_tree",
    "make_constraint",
    "metadata_request_of",
    "num_samples",
    "safe_indexing",
    "tree_internals",
]


def tree_internals() -> ModuleType:
    """The module of `Tree` and `NODE_DTYPE`, which is too slow to import at start-up."""
    return import_module("sklearn.tree._tree")


def empty_tree(columns: int, classes_by_output: NDArray[np.intp]) -> Any:
    """A `Tree` whose columns are all numeric, which from release 1.10 on it must be told."""
    internals = tree_internals()
    arguments = [columns, classes_by_output, len(classes_by_output)]
    if "split_kind" in internals.NODE_DTYPE.names:
        arguments.append(np.full(columns, -1, np.intp))
    return internals.Tree(*arguments)


def metadata_request_of(estimator: Any) -> Any:
    """What the estimator's own methods request, apart from what it routes to others."""
    return estimator._get_metadata_request()
