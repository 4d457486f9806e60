"""A parallel map over members that are not one packed forest."""

from collections.abc import Callable, Iterator, Sequence
from time import perf_counter
from typing import Any, TypeVar

from joblib import Parallel, delayed

from hornbeam._base.estimator import Estimator
from hornbeam._base.threads import one_blas_thread, thread_count

T = TypeVar("T")

# The seconds of work that repay starting workers. An explicit n_jobs suggests that worker
# processes are wanted, and so are likely to be running already.
WORTH_THREADS = 0.05
WORTH_NEW_PROCESSES = 3.0
WORTH_RUNNING_PROCESSES = 0.1


def parallel_map(
    work: Callable[..., T],
    calls: Sequence[tuple[Any, ...]],
    models: Sequence[Any],
    n_jobs: int | None,
) -> Iterator[T]:
    """Yield work(*call) for each call, in order. The first shows whether workers would pay.

    Our estimators release the GIL, and get threads, in each of which they stay on one core. Others
    get processes, as many hold the GIL or share a global random state.
    """
    start = perf_counter()
    first = _alone(work, calls[0])
    remaining = (perf_counter() - start) * (len(calls) - 1)
    yield first
    are_ours = all(isinstance(model, Estimator) for model in models)
    for_processes = WORTH_NEW_PROCESSES if n_jobs is None else WORTH_RUNNING_PROCESSES
    is_worth_it = remaining > (WORTH_THREADS if are_ours else for_processes)
    workers = min(thread_count(n_jobs), len(calls) - 1) if is_worth_it else 1
    if workers <= 1:
        yield from (_alone(work, call) for call in calls[1:])
        return
    pool = Parallel(workers, prefer="threads" if are_ours else "processes", return_as="generator")
    yield from pool(delayed(_alone)(work, call) for call in calls[1:])


def _alone(work: Callable[..., T], call: tuple[Any, ...]) -> T:
    # With one BLAS thread, a member's result does not depend on where it runs.
    with one_blas_thread:
        return work(*call)
