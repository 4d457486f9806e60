"""The private names of scikit-learn that hornbeam uses, and what differs between its releases.

No other module imports a private name, so a new release is reconciled here alone.
"""

import inspect
from collections import UserList
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import sklearn
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing as safe_indexing
from sklearn.utils._openmp_helpers import _openmp_effective_n_threads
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
from sklearn.utils.validation import check_is_fitted

# The imported names that are passed on.
__all__ = ["HasMethods", "Hidden", "Interval", "Options", "RealNotInt", "StrOptions"]
__all__ += ["make_constraint", "num_samples", "safe_indexing"]

RELEASE = tuple(map(int, sklearn.__version__.split(".")[:2]))
# Release 1.9 has an earlier form of them, which is not supported.
HAS_CALLBACKS = RELEASE >= (1, 10)

LOSS_NAMES = {
    "HalfSquaredError": "squared_error",
    "AbsoluteError": "absolute_error",
    "PinballLoss": "quantile",
    "HalfPoissonLoss": "poisson",
    "HalfGammaLoss": "gamma",
    "HalfBinomialLoss": "log_loss",
    "HalfMultinomialLoss": "log_loss",
}


def sklearn_thread_limit() -> int:
    """The limit that OMP_NUM_THREADS and threadpoolctl set on scikit-learn's OpenMP runtime."""
    return int(_openmp_effective_n_threads(only_physical_cores=False))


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


def predictor_record_dtype() -> Any:
    """The dtype of a node in histogram gradient boosting."""
    return import_module("sklearn.ensemble._hist_gradient_boosting.common").PREDICTOR_RECORD_DTYPE


def callbacks_of(estimator: Any) -> Any:
    return vars(estimator).get("_skl_callbacks")


def set_callbacks(estimator: Any, callbacks: Any) -> None:
    """As scikit-learn's mixin does, which older releases lack and so cannot be a base class."""
    import_module("sklearn.callback").CallbackSupportMixin._set_callbacks(estimator, callbacks)


@contextmanager
def callback_scope(estimator: Any, subtasks: int) -> Iterator[Any]:
    """Set up an estimator's callbacks, yield the context of its fit, and tear them down."""
    support = import_module("sklearn.callback._callback_support")
    with support.callback_management_context(estimator):
        yield support.CallbackSupportMixin._init_callback_context(estimator, max_subtasks=subtasks)


def metadata_request_of(estimator: Any) -> Any:
    """What the estimator's own methods request, apart from what it routes to others."""
    return estimator._get_metadata_request()


def request_automatically(requests: Any, *names: str) -> None:
    """Have `fit` get this metadata without a `set_fit_request`, in the releases that can."""
    if RELEASE >= (1, 10):
        requests.fit.add_auto_request(*names)


def describe_loss_object(loss: Any) -> tuple[str | None, float | None] | None:
    """The `loss`, if it has a name, and the `quantile` of one of scikit-learn's loss objects."""
    if not any(cls.__module__ == "sklearn._loss.loss" for cls in type(loss).__mro__):
        return None
    is_builtin = type(loss).__module__ == "sklearn._loss.loss"
    name = LOSS_NAMES.get(type(loss).__name__) if is_builtin else None
    return name, loss.closs.quantile if name == "quantile" else None


def rows_of_neighbors_model(model: Any) -> Any:
    check_is_fitted(model)
    return model._fit_X


def attributes_to_store(value: Any) -> dict[str, Any]:
    """An object's state for a model file, without what only one release has."""
    attributes = dict(value.__getstate__() or {})
    attributes.pop("_stop_words_id", None)  # a text vectorizer's cache of an address in memory
    name = type(value).__name__
    if name == "_CurveScorer":  # only `fit` routes metadata, and it starts anew
        attributes.pop("_metadata_request", None)
    if name == "ColumnTransformer" and "transformers_" in attributes:
        # 1.6 wraps the remainder's columns in a list that warns when it is read.
        *steps, remainder = (
            (label, step, columns.data if isinstance(columns, UserList) else columns)
            for label, step, columns in (*attributes["transformers_"], attributes["_remainder"])
        )
        attributes |= {"transformers_": steps, "_remainder": remainder}
    return attributes


def attributes_to_restore(cls: type, stored: dict[str, Any]) -> dict[str, Any]:
    """The stored attributes of one of scikit-learn's objects, with those that this release adds."""
    attributes = dict(stored)
    constraints = getattr(cls, "_parameter_constraints", {})
    for name, parameter in inspect.signature(cls).parameters.items():
        is_settable = hasattr(cls, "get_params") and parameter.default is not parameter.empty
        if is_settable and (
            name not in stored or _is_foreign_default(stored[name], constraints.get(name))
        ):
            attributes[name] = parameter.default
    if "_fit_dtype" in stored:  # an imputer, which has both from 1.8
        attributes.setdefault("_fill_dtype", stored["_fit_dtype"])
    return attributes


def _is_foreign_default(value: Any, constraints: Any) -> bool:
    """Whether a parameter has another release's default, which this one refuses."""
    return (
        isinstance(value, str | tuple)
        and repr(value) in ("'deprecated'", "'warn'", "('X_val',)")
        and isinstance(constraints, list)
        and not any(make_constraint(rule).is_satisfied_by(value) for rule in constraints)
    )


def release_that_stored(attributes: dict[str, Any]) -> str:
    return str(attributes["_sklearn_version"])


def positive_label_of(classifier: Any) -> Any:
    """The class whose score a threshold classifier tests, or None for the second."""
    scorer = getattr(classifier, "_curve_scorer", None)
    return classifier.pos_label if scorer is None else scorer._get_pos_label()
