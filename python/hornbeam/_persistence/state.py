"""A fitted model's state as named arrays plus JSON: the one form in which models are stored."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from hornbeam import _core
from hornbeam._base.estimator import Estimator
from hornbeam._base.parameters import defaults_of
from hornbeam._base.threads import thread_count
from hornbeam._data.schema import Schema
from hornbeam._persistence.migrations import FORMAT_VERSION, READABLE_FORMATS, Stored, upgrade

Arrays = dict[str, NDArray[Any]]
Network = _core.Network32 | _core.Network64
CoreModel = _core.Forest | _core.StreamModel | Network
NETWORKS: dict[str, type[Network]] = {"float32": _core.Network32, "float64": _core.Network64}

SPARSE_PARTS = ("data", "indices", "indptr")
# By stored name, the attributes of a forest's task.
TASK_FIELDS = {name: name for name in ("columns", "classes", "criterion", "outputs", "multiway")}
TASK_FIELDS["levels"] = "categories"


class State(NamedTuple):
    json: str
    arrays: Arrays


def _get_state(estimator: Estimator) -> dict[str, Any]:
    fitted, attributes = {}, {}
    for name, value in vars(estimator).items():
        if name in estimator._state_names and can_store(value):
            fitted[name] = value
        elif name != "_derived":
            attributes[name] = value
    if fitted:
        state = to_state(fitted, thread_count(None))
        attributes |= {"_state": tuple(state), "_state_checksum": _checksum(state)}
    return attributes


def _set_state(estimator: Estimator, state: dict[str, Any]) -> None:
    cls: type = type(estimator)
    # Parameters that were added since the model was saved take their defaults.
    attributes = estimator.__dict__
    attributes.update(defaults_of(cls) | state)
    checksum = attributes.pop("_state_checksum", None)  # which formats 1 and 2 lack
    if not (stored := attributes.pop("_state", None)):
        return
    with _as_damage():
        attributes = from_state(State(*stored), thread_count(None), cls, attributes)
        estimator.__dict__ = attributes | {"_derived": {}}
        for names in map(attributes.get, ("feature_names_in_", "_column_keys")):
            if names is not None and np.shape(names) != (attributes.get("n_features_in_"),):
                raise ValueError("Damaged model: its names do not match its columns.")
        estimator._check_state()  # first, as it can say what is wrong
        if checksum not in (None, _checksum(State(*stored))):
            raise ValueError("Damaged model: its description or an array's type or shape changed.")


def _checksum(state: State) -> int:
    """Of all but the arrays' contents, so that no estimator need check its dtypes and shapes."""
    layout = [
        (name, array.shape, "O" if array.dtype.kind in "OT" else array.dtype.str[1:])
        for name, array in sorted(state.arrays.items())
    ]
    return zlib.crc32(json.dumps([state.json, layout]).encode())


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, TypeError, OverflowError, json.JSONDecodeError) as error:
        raise ValueError(f"Damaged model: its description is invalid ({error!r}).") from error


# Given from here, so that the base layer need not know the stored form.
Estimator.__getstate__ = _get_state  # type: ignore[assignment, method-assign]
Estimator.__setstate__ = _set_state


def can_store(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(can_store, value))
    return isinstance(value, CoreModel | Schema | np.ndarray | csr_matrix | int | float | str)


def to_state(attributes: dict[str, Any], threads: int) -> State:
    entries: dict[str, Any] = {}
    arrays: Arrays = {}
    for name, value in sorted(attributes.items()):  # so that equal models give equal bytes
        if isinstance(value, _core.Forest):
            task = {key: getattr(value.task, field) for key, field in TASK_FIELDS.items()}
            entries[name] = {"kind": "forest", **task, "criterion": value.task.criterion.name}
            for part, array in value.to_arrays(threads).items():
                arrays[f"{name}.{part}"] = _narrowed(array)
        elif isinstance(value, Network):
            dtype = "float32" if isinstance(value, _core.Network32) else "float64"
            shape = {"activation": value.activation.name, "output": value.output.name}
            entries[name] = {"kind": "network", "dtype": dtype, "sizes": value.sizes, **shape}
            entries[name] |= {"steps": value.steps, "components": value.components}
            entries[name] |= {"trunk": value.backbone.name, "trunk_shape": value.backbone_shape}
            for slot in _core.Slot:
                if (plain := value.get(slot)) is not None:
                    arrays[f"{name}.{slot.name}"] = plain.astype(dtype, copy=False)
        elif isinstance(value, _core.StreamModel):
            entries[name] = {"kind": "stream"}
            arrays |= {f"{name}.{part}": array for part, array in value.to_arrays().items()}
        elif isinstance(value, np.ndarray):
            entries[name] = {"kind": "array"}
            arrays[name] = value
        elif isinstance(value, csr_matrix):
            entries[name] = {"kind": "sparse", "shape": [int(size) for size in value.shape]}
            arrays |= {f"{name}.{part}": getattr(value, part) for part in SPARSE_PARTS}
        elif isinstance(value, Schema):
            entries[name] = {"kind": "schema", "columns": value.to_plain()}
        elif isinstance(value, list) and value and isinstance(value[0], np.ndarray):
            entries[name] = {"kind": "arrays", "count": len(value)}
            arrays |= {f"{name}.{index}": array for index, array in enumerate(value)}
        else:
            entries[name] = {"kind": "plain", "value": value}
    header = {"format": FORMAT_VERSION, "attributes": entries}
    return State(json.dumps(header), arrays)


def from_state(
    state: State, threads: int, cls: type | None = None, attributes: dict[str, Any] | None = None
) -> dict[str, Any]:
    """The inverse of `to_state`. The core checks every index, shape and range that it is given.

    An estimator passes its class and its other attributes, which are upgraded and returned too.
    """
    with _as_damage():
        header = json.loads(state.json)
        if header["format"] not in READABLE_FORMATS:
            raise ValueError(
                f"This model is in format {header['format']!r}, but hornbeam {_core.version} reads "
                f"formats up to {FORMAT_VERSION}. Upgrade hornbeam."
            )
        # Arrays that come off the wire may start at any byte.
        arrays = {name: np.require(array, None, ["A", "E"]) for name, array in state.arrays.items()}
        stored = Stored(cls, header["attributes"], arrays, dict(attributes or {}))
        upgrade(stored, header["format"])
        return stored.attributes | {
            name: _restore(name, entry, stored.arrays, threads)
            for name, entry in stored.entries.items()
        }


def _restore(name: str, entry: dict[str, Any], arrays: Arrays, threads: int) -> Any:
    if entry["kind"] == "array":
        return arrays[name]
    if entry["kind"] == "plain":
        return entry["value"]
    if entry["kind"] == "arrays":
        return [arrays[f"{name}.{index}"] for index in range(entry["count"])]
    if entry["kind"] == "schema":
        return Schema.from_plain(entry["columns"])
    prefix = f"{name}."
    parts = {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
    if entry["kind"] == "sparse":
        matrix = csr_matrix(tuple(parts[part] for part in SPARSE_PARTS), tuple(entry["shape"]))
        matrix.check_format()
        return matrix
    if entry["kind"] == "stream":
        return _core.StreamModel.from_arrays(parts["integers"], parts["reals"])
    if entry["kind"] == "network":
        return _restore_network(entry, parts)
    task: dict[str, Any] = entry | {"criterion": _core.Criterion[entry["criterion"]]}
    return _core.Forest.from_arrays(_core.Task(*(task[key] for key in TASK_FIELDS)), parts, threads)


def _restore_network(entry: dict[str, Any], parts: Arrays) -> Network:
    backbone = _core.Backbone[entry["trunk"]], entry["trunk_shape"]
    size = sum(
        (inputs + 1) * outputs for inputs, outputs in _core.layer_shapes(entry["sizes"], *backbone)
    )
    if any(np.shape(part) != (size,) for part in (parts["values"], *parts.values())):
        raise ValueError("Damaged model: its parameters do not match its layers.")
    if not np.isfinite(parts["values"]).all():
        raise ValueError("Damaged model: a parameter is not finite.")
    activation, output = _core.Activation[entry["activation"]], _core.Output[entry["output"]]
    network = NETWORKS[entry["dtype"]](
        entry["sizes"], activation, output, *backbone, entry["components"]
    )
    network.steps = entry["steps"]
    for slot, plain in parts.items():
        network.set(_core.Slot[slot], plain)
    return network


def _narrowed(array: NDArray[Any]) -> NDArray[Any]:
    """The same values in the smallest dtype that holds them all."""
    for dtype in (np.dtype(np.int8), np.dtype(np.int16), np.dtype(np.float32)):
        if dtype.itemsize < array.itemsize and np.can_cast(dtype, array.dtype):
            with np.errstate(all="ignore"):
                # Most dtypes fail on the first few values, which saves a full pass.
                fits = np.array_equal(array[:256].astype(dtype), array[:256])
                if fits and np.array_equal(narrow := array.astype(dtype), array):
                    return narrow
    return array
