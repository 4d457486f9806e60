"""Model files: one safetensors file, with a description, a format number and a checksum."""

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hornbeam import _core
from hornbeam._persistence.migrations import FORMAT_VERSION, READABLE_FORMATS
from hornbeam._persistence.objects import Encoder, decode
from hornbeam._persistence.state import Arrays
from hornbeam._persistence.tensors import bytes_of, read_tensors, serialise


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model to a file that `load` opens, in this and every later version of hornbeam.

    The model is one of hornbeam's estimators, or any of scikit-learn's whose state is plain data,
    such as a pipeline, a stack or a search. Anything else is refused by name. If saving fails, a
    file that was already at `path` stays as it was. The same model always gives the same bytes.
    """
    if not hasattr(model, "get_params"):
        raise TypeError(f"save(model, path) takes an estimator first, not {type(model).__name__}.")
    encoder = Encoder()
    description = json.dumps(encoder.encode(model, "The model"), separators=(",", ":"))
    metadata = {
        "hornbeam": _core.version,
        "format": str(FORMAT_VERSION),
        "model": description,
        "sha256": _checksum(description, encoder.tensors),
    }
    replace_file(path, *serialise(metadata, encoder.tensors))


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file that `save` wrote. No code from the file is run, and all of it is checked."""
    path = os.fspath(path)
    with (
        open(path, "rb") as file,
        _as_damage(f"{path} is cut short or damaged, or is not a model file"),
    ):
        metadata, tensors = read_tensors(file)
    _check_format(path, metadata)
    description = metadata.get("model", "")
    if metadata.get("sha256") != _checksum(description, tensors):
        raise ValueError(f"{path} is damaged: its checksum does not match its contents.")
    with _as_damage(f"{path} is damaged, or holds what cannot be opened"):
        model = decode(json.loads(description), tensors)
        if not hasattr(model, "get_params"):
            raise ValueError("it holds no estimator")
    return model


@contextmanager
def _as_damage(message: str) -> Iterator[None]:
    """Turn any error that a file's contents can cause into a ValueError."""
    try:
        yield
    except (MemoryError, OSError, Warning):
        raise
    except Exception as error:
        cause = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
        raise ValueError(f"{message}: {cause}") from error


def _check_format(path: str, metadata: dict[str, str]) -> None:
    if "hornbeam" not in metadata:
        raise ValueError(f"{path} is a safetensors file, but not a hornbeam model.")
    if metadata.get("format") not in [str(number) for number in READABLE_FORMATS]:
        raise ValueError(
            f"{path} is in format {metadata.get('format')}, from hornbeam {metadata['hornbeam']}. "
            f"hornbeam {_core.version} reads formats up to {FORMAT_VERSION}. Upgrade hornbeam."
        )


def _checksum(description: str, tensors: Arrays) -> str:
    digest = hashlib.sha256(description.encode(errors="replace"))
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype.str} {list(tensor.shape)}".encode(errors="replace"))
        digest.update(bytes_of(tensor))
    return digest.hexdigest()


def replace_file(name: str | os.PathLike[str], *contents: bytes | memoryview) -> None:
    """Write beside the file, then rename. `open`, unlike `tempfile`, honours the umask."""
    path = Path(os.path.realpath(name))
    if path.exists() and not path.is_file():
        raise OSError(f"{path} is not a regular file.")
    staged = path.with_name(f".{secrets.token_hex(8)}.hornbeam.tmp")
    try:
        with staged.open("xb") as file:
            if os.name == "posix" and path.exists():  # Windows could not delete a read-only copy
                shutil.copymode(path, staged)
            file.writelines(contents)
            file.flush()
            os.fsync(file.fileno())
        staged.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        staged.unlink(missing_ok=True)
