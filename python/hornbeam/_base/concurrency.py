"""Fits that take turns, and predictions that see one fitted state from start to end.

A fit never changes an estimator's attributes: it replaces the whole `__dict__` when it is done. So
only fits need a lock. A prediction that finds the `__dict__` replaced runs again, holding on to it.
"""

import copy
import functools
import inspect
import os
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")

# How the names of the methods that only read a fitted state begin.
READERS = ("predict", "decision_function", "transform", "score_samples", "sample", "gibbs")


_fit_locks: WeakValueDictionary[int, Any] = WeakValueDictionary()
_registry_lock = threading.RLock()


def fit_lock(estimator: object) -> Any:
    """One estimator's lock. It exists only while a fit refers to it, so no copy has it."""
    with _registry_lock:
        return _fit_locks.setdefault(id(estimator), threading.RLock())


def _reset_locks() -> None:
    """A forked child lacks the threads that would release them."""
    global _fit_locks, _registry_lock
    _fit_locks, _registry_lock = WeakValueDictionary(), threading.RLock()


def after_fork_in_child(handler: Callable[[], None]) -> None:
    if sys.platform != "win32":  # which cannot fork
        os.register_at_fork(after_in_child=handler)


after_fork_in_child(_reset_locks)


class SharedContext:
    """A change to the whole process, which lasts while any thread is inside this context.

    With a context each, the last thread to leave would restore what another had changed.
    """

    def __init__(self, create: Callable[[], AbstractContextManager[Any]]) -> None:
        self._create, self._stack = create, ExitStack()
        self._lock, self._inside = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if self._inside == 0:
                self._stack.enter_context(self._create())
            self._inside += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._inside -= 1
            if self._inside == 0:
                self._stack.close()


def pinned(estimator: T, attributes: dict[str, Any] | None = None) -> T:
    """The estimator with these attributes, or those that it has now, whatever fits come later."""
    view = object.__new__(type(estimator))
    view.__dict__ = estimator.__dict__ if attributes is None else attributes
    return view


def pin_readers(cls: type) -> None:
    """Make each of our methods that only read give the result of one fitted state."""
    for name in dir(cls):
        if not name.startswith(READERS):
            continue
        member = inspect.getattr_static(cls, name)
        method = getattr(member, "fn", member)  # which `available_if` may hold
        is_ours = inspect.isfunction(method) and method.__module__.startswith("hornbeam.")
        if not is_ours or hasattr(method, "is_pinned"):
            continue
        if member is method:
            member = _on_pinned(method)
        else:
            member = copy.copy(member)
            member.fn = _on_pinned(method)
        setattr(cls, name, member)


def _on_pinned(method: Callable[..., T]) -> Callable[..., T]:
    @functools.wraps(method)
    def read(self: Any, /, *args: Any, **kwargs: Any) -> T:
        attributes = self.__dict__
        try:
            result = method(self, *args, **kwargs)
            if self.__dict__ is attributes:
                return result
        except Exception:
            if self.__dict__ is attributes:
                raise
        return method(pinned(self), *args, **kwargs)

    vars(read)["is_pinned"] = True
    return read
