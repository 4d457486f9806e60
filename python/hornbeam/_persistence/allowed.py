"""The rule for which classes and functions a model file may name.

A file can name hornbeam's registered classes, and those of scikit-learn that are written in Python
and whose instances are nothing but their attributes. Such an instance is restored by setting them,
without a call to its constructor. The only modules that a name can cause to be imported are
scikit-learn's and SciPy's own.

scikit-learn's names are stored as `sklearn.<package>.<name>`, without the private module, as
releases move things between those.
"""

import inspect
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType
from typing import Any

import numpy as np
import sklearn
from scipy import special
from sklearn.base import BaseEstimator

# No part of a model is defined in these, and some of them reach files or the network.
EXCLUDED_PACKAGES = {"callback", "datasets", "exceptions", "experimental", "externals"}
# Their public functions only compute scores, and are passed as parameters.
FUNCTION_PACKAGES = "metrics", "feature_selection"
# Files of format 2 leave the package out of a name, and it is one of these.
IMPLIED_PACKAGES = (
    "pipeline preprocessing compose impute metrics model_selection frozen isotonic calibration"
)
SCALAR_TYPES: tuple[type, ...] = bool, int, float, str, object, np.number, np.integer, np.floating
PLAIN_CONSTANTS: dict[str, Any] = {
    **{f"{cls.__module__}.{cls.__name__}": cls for cls in (*SCALAR_TYPES, *np.sctypeDict.values())},
    **dict.fromkeys(("numpy.bool", "numpy.bool_"), np.bool_),  # as NumPy 2 and 1 name it
    **{f"numpy.{name}": getattr(np, name) for name in ("max", "mean", "median", "min", "sum")},
    **{
        f"{module.__name__}.{name}": value
        for module in (special, np)
        for name, value in vars(module).items()
        if isinstance(value, np.ufunc) and name == value.__name__
    },
}
_plain_names = {id(value): name for name, value in sorted(PLAIN_CONSTANTS.items())}
_registered: dict[str, type] = {}


def register(cls: type) -> None:
    """Let model files hold instances of one of hornbeam's classes."""
    _registered[f"hornbeam.{cls.__name__}"] = cls


def name_of_class(cls: type) -> str | None:
    """The name under which its instances are stored, or None if they cannot be."""
    if _registered.get(name := f"hornbeam.{cls.__name__}") is cls:
        return name
    return _name_in_sklearn(cls) if _is_plain_class(cls) else None


def class_named(name: str) -> type:
    found: type = _registered.get(name) or _find_in_sklearn(name)
    if name in _registered or _is_plain_class(found):
        return found
    raise _unknown(name, found)


def name_of_constant(value: Any) -> str | None:
    """The name of a type or function that is stored by name alone, or None."""
    return _plain_names.get(id(value)) or (_name_in_sklearn(value) if _is_constant(value) else None)


def constant_named(name: str) -> Any:
    if name in PLAIN_CONSTANTS:
        return PLAIN_CONSTANTS[name]
    if _is_constant(found := _find_in_sklearn(name)):
        return found
    raise _unknown(name, found)


def distribution_named(name: str) -> Any:
    """One of SciPy's, such as a randomised search draws from, or None."""
    stats = import_module("scipy.stats")
    found = vars(stats).get(name)
    return found if isinstance(found, stats.rv_continuous | stats.rv_discrete) else None


def is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def _is_plain_class(cls: Any) -> bool:
    """Compiled classes have a `__new__` of their own, and trust the state that they are given."""
    if not isinstance(cls, type) or hasattr(cls, "__del__"):
        return False
    has_hook = hasattr(cls, "__setstate__") and not issubclass(cls, BaseEstimator)
    new: Any = cls.__new__
    return is_named_tuple(cls) or (new is object.__new__ and not has_hook)


def _is_constant(value: Any) -> bool:
    if inspect.isfunction(value):
        return _package_of(value) in FUNCTION_PACKAGES and not value.__name__.startswith("_")
    # A repeated splitter holds the class that it repeats.
    is_class = isinstance(value, type)
    return is_class and _package_of(value) == "model_selection" and hasattr(value, "split")


def _package_of(value: Any) -> str | None:
    library, _, module = str(getattr(value, "__module__", "")).partition(".")
    return module.partition(".")[0] if library == "sklearn" else None


def _name_in_sklearn(value: Any) -> str | None:
    name = f"sklearn.{_package_of(value)}.{value.__name__}"
    return name if _find_in_sklearn(name) is value else None


def _find_in_sklearn(name: str) -> Any:
    for package in _packages_for(name):
        for module in _modules_of(package):
            found = vars(module).get(name.rpartition(".")[2])
            if _package_of(found) == package:
                return found
    return None


def _packages_for(name: str) -> list[str]:
    match name.split("."):
        case ["sklearn", _]:
            return IMPLIED_PACKAGES.split()
        case ["sklearn", package, _] if package in set(sklearn.__all__) - EXCLUDED_PACKAGES:
            return [package]
    return []


def _modules_of(package: str) -> Iterator[ModuleType]:
    yield (root := import_module(f"sklearn.{package}"))
    yield from _submodules(root)


@cache
def _submodules(package: ModuleType) -> list[ModuleType]:
    found = iter_modules(getattr(package, "__path__", []), f"{package.__name__}.")
    return [import_module(module.name) for module in found if not module.ispkg]


def _unknown(name: str, found: Any) -> ValueError:
    if found is None and _packages_for(name):
        return ValueError(
            f"it needs {name}, which scikit-learn {sklearn.__version__} does not have"
        )
    return ValueError(f"it names {name!r}, which this version of hornbeam does not open")
