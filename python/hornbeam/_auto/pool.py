"""Running fits side by side, or in turn, behind one interface."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

# It takes a function and its arguments, and adds a last one: the threads that the call may use.
Submit = Callable[..., Future[Any]]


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
