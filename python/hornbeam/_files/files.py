"""Model files: one safetensors file, with a description, a format number and a checksum."""

import hashlib
import json
import os
import secrets
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from hornbeam import _core
from hornbeam._files.migrations import FORMAT_VERSION, READABLE_FORMATS
from hornbeam._files.objects import Encoder, decode
from hornbeam._state import Arrays

# safetensors reads a header of at most 100 MB, in which each quote is escaped.
MAX_DESCRIPTION_BYTES = 45_000_000


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model to a file that `load` opens, in this and every later version of hornbeam.

    The model is one of hornbeam's estimators, or one of scikit-learn's pipelines, transformers or
    calibrators around them. Anything else is refused by name. If saving fails, a file that was
    already at `path` stays as it was.
    """
    if not hasattr(model, "get_params"):
        raise TypeError(f"save(model, path) takes an estimator first, not {type(model).__name__}.")
    encoder = Encoder()
    description = json.dumps(encoder.encode(model, "The model"), separators=(",", ":"))
    if len(description) > MAX_DESCRIPTION_BYTES:
        raise ValueError("The model's names and levels take over 45 MB, too much for a model file.")
    metadata = {
        "hornbeam": _core.version,
        "format": str(FORMAT_VERSION),
        "model": description,
        "sha256": _checksum(description, encoder.tensors),
    }
    replace_file(path, safetensors.numpy.save(encoder.tensors, metadata))


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file that `save` wrote. No code from the file is run, and all of it is checked."""
    path = os.fspath(path)
    with open(path, "rb"):  # for the usual errors, which name the file
        pass
    try:
        with safe_open(path, "np") as file:
            metadata, names = file.metadata() or {}, file.keys()
            _check_format(path, metadata)
            tensors = {name: file.get_tensor(name) for name in names}
    except (SafetensorError, TypeError, AttributeError) as error:
        raise ValueError(
            f"{path} is cut short or damaged, or is not a model file: {error}"
        ) from error
    description = metadata.get("model", "")
    if metadata.get("sha256") != _checksum(description, tensors):
        raise ValueError(f"{path} is damaged: its checksum does not match its contents.")
    try:
        return decode(json.loads(description), tensors)
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"{path} is damaged, or holds what cannot be opened: {error!r}") from error


def _check_format(path: str, metadata: dict[str, str]) -> None:
    if "hornbeam" not in metadata:
        raise ValueError(f"{path} is a safetensors file, but not a hornbeam model.")
    if metadata.get("format") not in [str(own) for own in READABLE_FORMATS]:
        raise ValueError(
            f"{path} is in format {metadata.get('format')}, from hornbeam {metadata['hornbeam']}. "
            f"hornbeam {_core.version} reads formats up to {FORMAT_VERSION}. Upgrade hornbeam."
        )


def _checksum(description: str, tensors: Arrays) -> str:
    digest = hashlib.sha256(description.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype.str} {list(tensor.shape)}".encode())
        digest.update(tensor.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def replace_file(name: str | os.PathLike[str], contents: bytes) -> None:
    """Write beside the file, then rename. `open`, unlike `tempfile`, honours the umask."""
    path = Path(os.path.realpath(name))
    if path.exists() and not path.is_file():
        raise OSError(f"{path} is not a regular file.")
    draft = path.with_name(f".{secrets.token_hex(8)}.hornbeam.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)
