"""A model and all that it holds, as JSON plus numbered tensors.

A JSON null, boolean, number, string or array stands for itself. An object has one key, which names
the kind of its value.
"""

import inspect
import math
from importlib import import_module
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import MetadataRequest

from hornbeam._base.sklearn_private import (
    attributes_to_restore,
    attributes_to_store,
    release_that_stored,
)
from hornbeam._persistence import allowed
from hornbeam._persistence.calibration import keep_calibrator_scores
from hornbeam._persistence.state import Arrays
from hornbeam._persistence.tensors import DTYPES

TENSOR_DTYPES = frozenset(DTYPES.values())
COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}
MAPPINGS: dict[str, Any] = {"dict": dict, "bunch": Bunch}
SPANS: dict[str, Any] = {"range": range, "slice": slice}
MATRICES = {
    name: getattr(sparse, name) for name in ("csr_array", "csr_matrix", "csc_array", "csc_matrix")
}
KINDS = {cls: kind for kind, cls in (COLLECTIONS | MAPPINGS | SPANS | MATRICES).items()}
WHAT_FILES_HOLD = (
    "A model file cannot hold that. It takes hornbeam's estimators, and those of scikit-learn "
    "whose state is plain data, without compiled objects or your own code. Use pickle for others."
)


class Encoder:
    def __init__(self) -> None:
        self.tensors: Arrays = {}
        self._enclosing: set[int] = set()  # the objects that are being encoded

    def encode(self, value: Any, where: str) -> Any:
        """`where` says how the value is reached, for errors."""
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float:
            return value if math.isfinite(value) else {"float": str(value)}
        if type(value) is list:
            return [self.encode(item, where) for item in value]
        kind = KINDS.get(type(value), "")
        if kind in COLLECTIONS:
            items = list(value) if kind == "tuple" else sorted(value, key=repr)
            return {kind: self.encode(items, where)}
        if kind in MAPPINGS:
            return {kind: [self.encode(list(item), where) for item in value.items()]}
        if kind in SPANS:
            return {kind: self.encode([value.start, value.stop, value.step], where)}
        if kind in MATRICES:
            return {
                kind: self.encode([value.data, value.indices, value.indptr, value.shape], where)
            }
        return self._encode_other(value, where)

    def _encode_other(self, value: Any, where: str) -> Any:
        if type(value) in (np.ndarray, np.memmap):
            return self._encode_array(value, where)
        if type(value) is np.ma.MaskedArray:
            # What lies under the mask is whatever the memory held.
            data, mask = value.data.copy(), np.ma.getmaskarray(value)
            data[mask] = np.zeros((), data.dtype)
            return {"masked": self.encode([data, mask], where)}
        if isinstance(value, np.generic):
            return {"scalar": self._encode_array(np.array(value), where)}
        if isinstance(value, np.dtype) and value.fields is None:
            return {"dtype": value.str}
        if type(value) is np.random.RandomState:
            return {"random_state": self.encode(value.get_state(), where)}
        pandas = nw.dependencies.get_pandas()
        if pandas and isinstance(value, pandas.Index | pandas.Series):
            return self._encode_array(value.to_numpy(), where)
        if pandas and value is pandas.NA:
            return {"missing": None}
        if type(value) is MetadataRequest:
            return {"requests": _list_requests(value)}
        if name := allowed.name_of_constant(value):
            return {"constant": name}
        if name := allowed.name_of_class(type(value)):
            return {"object": [name, self._encode_attributes(value, where)]}
        if parts := _scipy_parts(value):
            return {kind: self.encode(content, where) for kind, content in parts.items()}
        named = value if callable(value) and hasattr(value, "__qualname__") else type(value)
        raise TypeError(f"{where} is {named.__module__}.{named.__qualname__}. {WHAT_FILES_HOLD}")

    def _encode_attributes(self, value: Any, where: str) -> dict[str, Any]:
        if id(value) in self._enclosing:
            raise TypeError(f"{where} refers back to an object that holds it. {WHAT_FILES_HOLD}")
        self._enclosing.add(id(value))
        cls = type(value)
        attributes = value._asdict() if allowed.is_named_tuple(cls) else attributes_to_store(value)
        if name := _shadowed_method(cls, attributes):
            raise TypeError(f"{cls.__name__}.{name} replaces a method. {WHAT_FILES_HOLD}")
        # Sorted, as the order in which attributes were set is no part of a model.
        encoded = {
            key: self.encode(item, f"{cls.__name__}.{key}")
            for key, item in sorted(attributes.items())
        }
        self._enclosing.remove(id(value))
        return encoded

    def _encode_array(self, array: NDArray[Any], where: str) -> Any:
        if array.dtype.kind in "OT":
            return {"objects": [list(array.shape), self.encode(array.ravel().tolist(), where)]}
        if array.dtype.fields is not None:
            return {
                "records": [self.encode([key, array[key]], where) for key in array.dtype.fields]
            }
        name = str(len(self.tensors))
        # safetensors would write any other layout as if it were this one.
        array = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        if array.dtype in TENSOR_DTYPES:
            self.tensors[name] = array
            return {"tensor": name}
        self.tensors[name] = array.reshape(-1).view(np.uint8)
        return {"raw": [name, array.dtype.str, list(array.shape)]}


def decode(node: Any, tensors: Arrays) -> Any:
    """The inverse of `Encoder.encode`. What is malformed raises some exception or other."""
    if isinstance(node, list):
        return [decode(item, tensors) for item in node]
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    if kind == "object":
        name, attributes = content
        return _build(name, {key: decode(item, tensors) for key, item in attributes.items()})
    content = decode(content, tensors)
    if kind in COLLECTIONS:
        return COLLECTIONS[kind](content)
    if kind in MAPPINGS:
        return dict(content) if kind == "dict" else Bunch(**dict(content))
    if kind in SPANS:
        return SPANS[kind](*content)
    if kind in MATRICES:
        matrix = MATRICES[kind](tuple(content[:3]), content[3])
        matrix.check_format()
        return matrix
    return _decode_other(kind, content, tensors)


def _decode_other(kind: str, content: Any, tensors: Arrays) -> Any:
    match kind:
        case "tensor":
            return tensors[content]
        case "raw":
            name, dtype, shape = content
            return np.frombuffer(tensors[name], dtype).reshape(shape)  # which refuses objects
        case "objects":
            shape, items = content
            return np.fromiter(items, object, len(items)).reshape(shape)
        case "scalar":
            return content[()]
        case "float":
            return float(content)
        case "dtype":
            return np.dtype(str(content))
        case "constant":
            return allowed.constant_named(content)
        case "masked":
            data, mask = content
            return np.ma.MaskedArray(data, mask)
        case "records":
            names, fields = zip(*content, strict=True)
            return np.asarray(np.rec.fromarrays(fields, names=names))
        case "spline":
            knots, coefficients, degree, extrapolate = content
            spline = import_module("scipy.interpolate").BSpline
            return spline(knots, coefficients, degree, extrapolate)
        case "distribution":
            name, arguments, keywords = content
            if not _are_numbers([*arguments, *keywords.values()]):
                raise ValueError("a distribution's parameters are not numbers")
            return allowed.distribution_named(name)(*arguments, **keywords)
        case "requests":
            return _build_request(*content)
        case "missing":
            import pandas

            return pandas.NA
        case "random_state":
            random = np.random.RandomState()
            if not 0 <= content[2] <= len(content[1]):  # NumPy would read out of bounds
                raise ValueError("a random state is out of range")
            random.set_state(content)
            return random
    raise ValueError(f"{kind!r} is not a kind of value")


def _scipy_parts(value: Any) -> dict[str, Any] | None:
    """The kind and constructor arguments of a spline, or of a distribution that a search holds."""
    if type(value) is import_module("scipy.interpolate").BSpline and value.axis == 0:
        return {"spline": [value.t, value.c, value.k, value.extrapolate]}
    if isinstance(value, import_module("scipy.stats.distributions").rv_frozen):
        is_standard = type(allowed.distribution_named(value.dist.name)) is type(value.dist)
        if is_standard and _are_numbers([*value.args, *value.kwds.values()]):
            return {"distribution": [value.dist.name, value.args, value.kwds]}
    return None


def _are_numbers(values: list[Any]) -> bool:
    return all(isinstance(value, Real) for value in values)


def _shadowed_method(cls: type, attributes: dict[str, Any]) -> str | None:
    """An attribute that would be called in the place of a method, perhaps while loading."""
    return next((key for key in attributes if inspect.isroutine(getattr(cls, key, None))), None)


def _list_requests(request: MetadataRequest) -> list[Any]:
    """The owner's name, and what `set_fit_request` and the like have set."""
    owner = request.owner if isinstance(request.owner, str) else type(request.owner).__name__
    requests = [
        [method, parameter, alias]
        for method, part in sorted(vars(request).items())
        if hasattr(part, "requests")
        for parameter, alias in sorted(part.requests.items())
    ]
    return [owner, requests]


def _build_request(owner: str, requests: list[Any]) -> MetadataRequest:
    request = MetadataRequest(owner=owner)
    for method, parameter, alias in requests:
        if method in vars(request):  # a later scikit-learn routes to more methods
            vars(request)[method].add_request(param=parameter, alias=alias)
    return request


def _build(name: str, attributes: dict[str, Any]) -> Any:
    cls = allowed.class_named(name)
    if allowed.is_named_tuple(cls):
        return cls(**attributes)
    if any(key.startswith("__") for key in attributes) or _shadowed_method(cls, attributes):
        raise ValueError("it replaces a method or a special attribute")
    if name.startswith("sklearn."):
        attributes = attributes_to_restore(cls, attributes)
    if cls.__name__ == "CalibratedClassifierCV":
        members = attributes.get("calibrated_classifiers_", [])
        keep_calibrator_scores(members, release_that_stored(attributes))
    built: Any = object.__new__(cls)
    if hasattr(cls, "__setstate__"):
        built.__setstate__(attributes)
    else:
        built.__dict__.update(attributes)
    return built
