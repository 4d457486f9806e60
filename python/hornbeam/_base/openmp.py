"""Loads the core so that its OpenMP runtime sees every CPU that the process was given.

Under OMP_PROC_BIND or OMP_PLACES, the first runtime to load pins the calling thread to one place.
scikit-learn and PyTorch each bring their own, so ours would then find only that place.
"""

import ctypes
import os
from importlib import import_module
from typing import Any

from threadpoolctl import ThreadpoolController

BINDING_VARIABLES = frozenset({"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"})
# omp_proc_bind_false, and omp_proc_bind_primary, which keeps all threads in the caller's place.
NOT_SPREAD = 0, 2


def _cpus_of_places(runtime: Any) -> set[int]:
    """The CPUs over which a runtime spreads its bound threads."""
    cpus: set[int] = set()
    if runtime.omp_get_proc_bind() not in NOT_SPREAD:
        for place in range(runtime.omp_get_num_places()):
            members = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
            runtime.omp_get_place_proc_ids(place, members)
            cpus.update(members)
    return cpus


def _load_core() -> int:
    """Return the number of CPUs that the core's threads are bound to, or 0 if they are not."""
    if BINDING_VARIABLES.isdisjoint(os.environ) or not hasattr(os, "sched_setaffinity"):
        return 0
    import_module("sklearn")  # first, or our runtime would leave its runtime one place
    runtimes = ThreadpoolController().select(user_api="openmp").lib_controllers
    given = {cpu for runtime in runtimes for cpu in _cpus_of_places(runtime.dynlib)}
    pinned = os.sched_getaffinity(0)
    os.sched_setaffinity(0, given | pinned)
    core = import_module("hornbeam._core")
    bound = _cpus_of_places(ctypes.CDLL(core.__file__)) if core.openmp_version else set()
    if given:
        os.sched_setaffinity(0, pinned)
    return len(bound)


BOUND_CPUS = _load_core()
