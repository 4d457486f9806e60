"""Running fits side by side, or in turn, behind one interface."""

import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from sklearn.exceptions import ConvergenceWarning, UndefinedMetricWarning

# It takes a function and its arguments, and adds a last one: the threads that the call may use.
Submit = Callable[..., Future[Any]]


class _QuietMembers:
    """A context that ignores warnings about poor members, which validation will weed out.

    Several threads may be inside it. With a `catch_warnings` each, the last to leave would restore
    the filters as another had changed them.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._inside == 0:
                self._filter = warnings.catch_warnings(action="ignore", category=ConvergenceWarning)
                self._filter.__enter__()
                warnings.simplefilter("ignore", UndefinedMetricWarning)
            self._inside += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._inside -= 1
            if self._inside == 0:
                self._filter.__exit__(None, None, None)


quiet_members = _QuietMembers()


@contextmanager
def fit_pool(workers: int, threads: int) -> Iterator[Submit]:
    """Ctrl-C drops the calls that have not begun, and does not wait for those under way."""

    def run_now(work: Callable[..., Any], *arguments: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_result(work(*arguments, threads))
        return future

    if workers <= 1:
        yield run_now
        return
    pool = ThreadPoolExecutor(workers)
    try:
        yield lambda work, *arguments: pool.submit(work, *arguments, threads // workers)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
