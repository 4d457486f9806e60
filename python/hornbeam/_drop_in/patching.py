"""Puts hornbeam's classes in the place of scikit-learn's public ones.

Nothing in scikit-learn is overwritten. Its public packages get a module class that answers a
request for a learner according to who asks, so the order of imports cannot change what
scikit-learn's internals get, and the patch is easily undone.
"""

import multiprocessing
import sys
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from types import ModuleType
from typing import Any

PACKAGES = "ensemble", "linear_model", "neighbors", "neural_network", "svm", "tree"
# These subclass scikit-learn's classes or recognise models by them, so they keep getting them.
INSIDERS = {"sklearn", "hornbeam", "dtreeviz", "imblearn", "shap", "skl2onnx", "treelite"}
# Where multiprocessing and joblib collect what a new worker reads before anything else.
WORKER_STARTERS = "multiprocessing.spawn", "joblib.externals.loky.backend.spawn"

_replacements: dict[str, type] = {}  # by full name, such as "sklearn.svm.SVC"
_requested: set[str] = set()


def patch_sklearn() -> None:
    """Make scikit-learn's packages give hornbeam's class wherever it has one of the same name.

    Call it before the program's imports from scikit-learn: names that are already imported do not
    change. scikit-learn's own code keeps its classes. Worker processes that joblib or
    multiprocessing start from now on are patched too. A second call does nothing.
    """
    if _replacements:
        return
    hornbeam = import_module("hornbeam")
    for package in _packages():
        for name in set(package.__all__) & set(hornbeam.__all__):
            _replacements[f"{package.__name__}.{name}"] = getattr(hornbeam, name)
        package.__class__ = _PatchedPackage
    _patch_future_workers()


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`. Names that are already imported, and running workers, do not change."""
    for package in _packages():
        package.__class__ = ModuleType
    _replacements.clear()
    _requested.clear()


def replaced_names() -> list[str]:
    return sorted(_replacements)


def requested_names() -> list[str]:
    """The replaced classes that this process has imported or looked up."""
    return sorted(_requested)


def _packages() -> list[ModuleType]:
    return [import_module(f"sklearn.{name}") for name in PACKAGES]


class _PatchedPackage(ModuleType):
    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        full_name = f"{super().__getattribute__('__name__')}.{name}"
        if (
            full_name not in _replacements
            or not getattr(value, "__module__", "").startswith("sklearn.")  # a mock, say
            or _is_insider(sys._getframe(1).f_globals.get("__name__", ""))
        ):
            return value
        _requested.add(full_name)
        return _replacements[full_name]

    def __reduce__(self) -> tuple[Any, ...]:
        """cloudpickle, which sends functions to workers, knows only plain modules."""
        return import_module, (self.__name__,)


def _is_insider(module: str) -> bool:
    """The import system counts too, as it probes every name on behalf of the real caller."""
    parts = module.split(".")
    return (parts[0] in INSIDERS and "tests" not in parts) or "importlib._bootstrap" in module


@cache
def _patch_future_workers() -> None:
    for starter in map(import_module, WORKER_STARTERS):
        vars(starter)["get_preparation_data"] = partial(_with_patch, starter.get_preparation_data)
    if "forkserver" in multiprocessing.get_all_start_methods():
        # By default the server imports the main script, and would do so without the patch.
        multiprocessing.set_forkserver_preload(["hornbeam"])


class _PatchWhenUnpickled:
    def __reduce__(self) -> tuple[Any, ...]:
        return patch_sklearn, ()


def _with_patch(prepare: Callable[..., dict[str, Any]], *args: Any, **kwargs: Any) -> Any:
    return prepare(*args, **kwargs) | ({"hornbeam": _PatchWhenUnpickled()} if _replacements else {})
