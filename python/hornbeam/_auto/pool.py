"""Running fits side by side, or in turn, behind one interface."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from sklearn.exceptions import ConvergenceWarning, UndefinedMetricWarning

from hornbeam._base.concurrency import SharedContext

# It takes a function and its arguments, and adds a last one: the threads that the call may use.
Submit = Callable[..., Future[Any]]


@SharedContext
@contextmanager
def quiet_members() -> Iterator[None]:
    """Ignore warnings about poor members, which validation will weed out."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        warnings.simplefilter("ignore", UndefinedMetricWarning)
        yield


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
