"""How many threads a call may use."""

import functools
import math
import os
import threading
from collections.abc import Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController

from hornbeam import _core
from hornbeam._base.concurrency import SharedContext
from hornbeam._base.openmp import BOUND_CPUS
from hornbeam._base.sklearn_private import sklearn_thread_limit

# OpenMP ends the process if it cannot start a thread, so an absurd n_jobs must not reach it.
MAX_THREADS_PER_CORE = 8
WAIT_STEP_SECONDS = 0.1


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`. Negative values count back from the usable cores, as in joblib."""
    cores = usable_cores()
    if n_jobs is None:
        backend, n_jobs = get_active_backend()
        if backend.nesting_level and not _worker_has_limit():
            return 1
        if backend.nesting_level or n_jobs is None:
            return min(cores, _openmp_limit())
    if n_jobs == 0:
        raise ValueError("n_jobs == 0 has no meaning. Use None, a count of threads, or -1.")
    if n_jobs < 0:
        return max(1, cores + 1 + int(n_jobs))
    return min(int(n_jobs), MAX_THREADS_PER_CORE * cores)


def _openmp_limit() -> int:
    """A core that is built without OpenMP obeys the limit on scikit-learn's runtime."""
    return _core.openmp_thread_limit() if _core.openmp_version else sklearn_thread_limit()


def wait_for_any(futures: Collection[Future[Any]]) -> None:
    """Wait in short steps, because on Windows Ctrl-C does not end a wait for a lock."""
    while futures and not wait(futures, WAIT_STEP_SECONDS, FIRST_COMPLETED).done:
        pass


@functools.cache
def _blas_controllers() -> tuple[ThreadpoolController, ThreadpoolController]:
    """One of the BLAS libraries, and one of no library."""
    blas = ThreadpoolController().select(user_api="blas")
    return blas, blas.select(user_api=[])


@SharedContext
@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A context in which BLAS and LAPACK use one thread.

    Their results would otherwise depend on their thread count, and their idle threads would spin
    on the cores that the core's need.
    """
    # From release 3.8, threadpoolctl ignores other threads until the one that set a limit has left
    # a context. Another thread may be the last to leave this one, so each end has its own.
    blas, nothing = _blas_controllers()
    with nothing.limit():
        limit = blas.limit(limits=1)
    yield
    with nothing.limit():
        limit.restore_original_limits()


def usable_cores() -> int:
    """The cores that affinity and any cgroup quota leave to this process."""
    affinity = getattr(os, "sched_getaffinity", None)
    # Where OpenMP binds threads, the caller's affinity is only its own place.
    cores = BOUND_CPUS or (len(affinity(0)) if affinity else os.cpu_count() or 1)
    return min(cores, cgroup_quota() or cores)


@functools.cache
def cgroup_quota(root: Path = Path("/")) -> int | None:
    """The tightest CPU quota on this process's cgroup or its ancestors, in whole cores."""
    quotas = []
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            if controllers:
                files = root / "sys/fs/cgroup/cpu" / folder
                limit = [_read(files / f"cpu.cfs_{part}_us") for part in ("quota", "period")]
            else:
                limit = _read(root / "sys/fs/cgroup" / folder / "cpu.max").split()
            if limit and all(part.isdigit() for part in limit):
                quotas.append(math.ceil(int(limit[0]) / int(limit[1])))
    return min(quotas, default=None)


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _worker_has_limit() -> bool:
    """Whether joblib has given this worker its own part of the cores."""
    in_own_process = threading.current_thread() is threading.main_thread()
    return in_own_process and "OMP_NUM_THREADS" in os.environ
