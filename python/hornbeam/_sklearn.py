"""The private names of scikit-learn that hornbeam uses, and what differs between its releases.

No other module imports a private name, so a new release is reconciled here alone.
"""

from importlib import import_module
from types import ModuleType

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
    "make_constraint",
    "num_samples",
    "safe_indexing",
    "tree_internals",
]


def tree_internals() -> ModuleType:
    """The module of `Tree` and `NODE_DTYPE`, which is too slow to import at start-up."""
    return import_module("sklearn.tree._tree")
