"""The build, and the instruction set chosen at import."""

import os
import platform
from importlib.metadata import version

from hornbeam import _core
from hornbeam._base.threads import thread_count

__version__ = _core.version

if forced := os.environ.get("HORNBEAM_ISA"):
    _core.use_instruction_set(forced.lower())


def show_config() -> None:
    """Print the build, the instruction set and threads in use, and the main dependencies."""
    others = [name for name in _core.instruction_sets() if name != _core.instruction_set()]
    facts = {
        "hornbeam": __version__,
        "instruction set": _core.instruction_set(),
        "can also run": ", ".join(others) or "no other",
        "bfloat16": "native" if _core.has_bfloat16() else "computed in float32",
        "threads": thread_count(None),
        "compiler": _core.compiler,
        "OpenMP": _core.openmp_version or "not used",
        "platform": platform.platform(),
        "Python": platform.python_version(),
        **{name: version(name) for name in ("numpy", "scipy", "scikit-learn")},
    }
    for name, value in facts.items():
        print(f"{name + ':':<17}{value}")
