"""Leaves out the tests that cannot reach one of hornbeam's classes, which are half of the time."""

from functools import partial
from types import CodeType, FunctionType

import hornbeam
from hornbeam._base.estimator import Estimator


def may_use_hornbeam(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    namespace, seen = vars(item.module), set()

    def reaches(value):
        if id(value) in seen:
            return False
        seen.add(id(value))
        if isinstance(value, Estimator) or (
            isinstance(value, type) and issubclass(value, Estimator)
        ):
            return True
        if isinstance(value, CodeType) and not set(value.co_names).isdisjoint(hornbeam.__all__):
            return True
        return any(map(reaches, parts_of(value, namespace)))

    return reaches(item.function) or reaches(parameters)


def parts_of(value, namespace):
    """What a value holds or names, as far as the test's module defines it."""
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, partial):
        return [value.func, *value.args]
    if isinstance(value, FunctionType):
        if hasattr(value, "__wrapped__"):
            return [value.__wrapped__]
        return [value.__code__] if value.__globals__ is namespace else []
    if isinstance(value, CodeType):
        return [*value.co_consts, *map(namespace.get, value.co_names)]
    if isinstance(value, type):
        return vars(value).values() if value.__module__ == namespace["__name__"] else []
    return vars(value).values() if hasattr(value, "get_params") else []
