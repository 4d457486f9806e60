"""A model and all that it holds, as JSON plus numbered tensors.

A JSON null, boolean, number, string or array stands for itself. An object has one key, which names
the kind of its value.
"""

import math
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import MetadataRequest

from hornbeam._base.sklearn_private import (
    BaseSearchCV,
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


class Encoder:
    def __init__(self) -> None:
        self.tensors: Arrays = {}
        self._kinds = {
            cls: kind for kind, cls in (COLLECTIONS | MAPPINGS | SPANS | MATRICES).items()
        }
        self._constants = {id(value): name for name, value in sorted(allowed.constants().items())}

    def encode(self, value: Any, where: str) -> Any:
        """`where` says how the value is reached, for errors."""
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float:
            return value if math.isfinite(value) else {"float": str(value)}
        if type(value) is list:
            return [self.encode(item, where) for item in value]
        kind = self._kinds.get(type(value), "")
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
        if isinstance(value, np.generic):
            return {"scalar": self._encode_array(np.array(value), where)}
        if isinstance(value, np.dtype) and value.fields is None:
            return {"dtype": value.str}
        if type(value) is np.random.RandomState:
            return {"random_state": self.encode(value.get_state(), where)}
        if (pandas := nw.dependencies.get_pandas()) and isinstance(
            value, pandas.Index | pandas.Series
        ):
            return self._encode_array(value.to_numpy(), where)
        if pandas and value is pandas.NA:
            return {"missing": None}
        if type(value) is MetadataRequest:
            return {"requests": _list_requests(value)}
        if name := self._constants.get(id(value)):
            return {"constant": name}
        if name := allowed.name_of_class(type(value)):
            # Sorted, as the order in which attributes were set is no part of a model.
            attributes = {
                key: self.encode(item, f"{type(value).__name__}.{key}")
                for key, item in sorted(attributes_to_store(value).items())
            }
            return {"object": [name, attributes]}
        raise TypeError(_refusal(value, where))

    def _encode_array(self, array: NDArray[Any], where: str) -> Any:
        if array.dtype.kind in "OT":
            return {"objects": [list(array.shape), self.encode(array.ravel().tolist(), where)]}
        if array.dtype.fields is not None:
            raise TypeError(_refusal(array, where))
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
        return _build(name, {key: decode(own, tensors) for key, own in attributes.items()})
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
            if content not in allowed.constants():
                raise ValueError(f"it names {content!r}, which cannot be opened here")
            return allowed.constants()[content]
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
    if any(key.startswith("__") for key in attributes):
        raise ValueError("it sets a special attribute")
    if name.startswith("sklearn."):
        attributes = attributes_to_restore(cls, attributes)
    if name == "sklearn.CalibratedClassifierCV":
        members = attributes.get("calibrated_classifiers_", [])
        keep_calibrator_scores(members, release_that_stored(attributes))
    built: Any = object.__new__(cls)
    if hasattr(cls, "__setstate__"):
        built.__setstate__(attributes)
    else:
        built.__dict__.update(attributes)
    return built


def _refusal(value: Any, where: str) -> str:
    if isinstance(value, BaseSearchCV):
        return f"A {type(value).__name__} cannot be saved. Save its best_estimator_."
    named = value if hasattr(value, "__qualname__") else type(value)
    return (
        f"{where} is {named.__module__}.{named.__qualname__}, which a model file cannot hold. It "
        "takes hornbeam's estimators, scikit-learn's usual preprocessing and calibration, and "
        "plain data. Use pickle for others."
    )
