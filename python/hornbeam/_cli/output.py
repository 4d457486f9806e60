"""Results as JSON, and where results go."""

import json
import math
import os
import sys
from pathlib import Path
from typing import Any

from hornbeam._persistence.files import replace_file


def as_json(value: Any) -> str:
    return json.dumps(_without_nan(value), indent=2, allow_nan=False, default=str)


def write(contents: bytes, path: str | None) -> None:
    """A file or a pipe gets UTF-8, and a terminal gets what it can show."""
    if path is None or path == "-":
        if sys.stdout.isatty():
            sys.stdout.write(contents.decode())
        else:
            sys.stdout.buffer.write(contents)
    elif os.path.exists(path) and not os.path.isfile(path):
        Path(path).write_bytes(contents)
    else:
        replace_file(path, contents)


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_nan, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
