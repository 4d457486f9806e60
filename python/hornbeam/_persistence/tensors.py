"""The safetensors layout: a header's length, the header as JSON, and the tensors end to end.

The safetensors library copies every tensor in Rust, which aborts the process when memory runs out,
and it writes metadata in random order. So the bytes go straight between the file and NumPy here.
"""

import json
import math
import os
from typing import Any, BinaryIO

import numpy as np

from hornbeam._persistence.state import Arrays

DTYPES = {"BOOL": np.dtype(bool)} | {
    f"{kind.upper()}{8 * size}": np.dtype(f"<{kind}{size}")
    for kind in "iuf"
    for size in (1, 2, 4, 8)
    if (kind, size) != ("f", 1)
}
LENGTH_BYTES = 8
MAX_HEADER_BYTES = 100_000_000  # the format's limit


def bytes_of(tensor: Any) -> memoryview:
    """A view of an array in C order."""
    return memoryview(tensor.reshape(-1).view(np.uint8))


def serialise(metadata: dict[str, str], tensors: Arrays) -> list[bytes | memoryview]:
    """The parts of a file, with no copy of a tensor."""
    names = {dtype: name for name, dtype in DTYPES.items()}
    # With the widest items first, every tensor is aligned.
    ordered = sorted(tensors.items(), key=lambda item: -item[1].itemsize)
    header: dict[str, Any] = {"__metadata__": metadata}
    end = 0
    for name, tensor in ordered:
        offsets = [end, end := end + tensor.nbytes]
        header[name] = {
            "dtype": names[tensor.dtype],
            "shape": tensor.shape,
            "data_offsets": offsets,
        }
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % LENGTH_BYTES)
    if len(text) > MAX_HEADER_BYTES:
        raise ValueError(
            "The model's names and categories are too many for a model file, whose header holds "
            "100 MB. Use pickle."
        )
    length = len(text).to_bytes(LENGTH_BYTES, "little")
    return [length, text, *(bytes_of(tensor) for _, tensor in ordered)]


def read_tensors(file: BinaryIO) -> tuple[dict[str, str], Arrays]:
    """Return the metadata and the tensors. What is malformed raises some exception or other."""
    left = os.fstat(file.fileno()).st_size - LENGTH_BYTES
    length = int.from_bytes(file.read(LENGTH_BYTES), "little")
    if length > min(left, MAX_HEADER_BYTES):
        raise ValueError("its header is longer than the file")
    header = json.loads(file.read(length))
    metadata = header.pop("__metadata__", None) or {}
    if not all(isinstance(value, str) for value in metadata.values()):
        raise ValueError("its metadata is not text")
    tensors, end, left = {}, 0, left - length
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        dtype, shape = DTYPES[entry["dtype"]], [*map(int, entry["shape"])]
        offsets = [end, end := end + dtype.itemsize * math.prod(shape)]
        if entry["data_offsets"] != offsets or end > left:
            raise ValueError(f"tensor {name!r} does not lie where its header says")
        tensors[name] = np.empty(shape, dtype)
        file.readinto(bytes_of(tensors[name]))  # type: ignore[attr-defined]
    if end != left:
        raise ValueError("it goes on after its last tensor")
    return metadata, tensors
