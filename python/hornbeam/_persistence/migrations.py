"""The one place that upgrades what earlier releases stored, in model files and in pickles.

A step is a function of a `Stored`, which it changes in place. It is listed in `STEPS` under the
format that it leads to, and runs on every model of an earlier format, so it first checks whether
the model concerns it. It runs before the core checks the arrays: where they are damaged it may
raise any ordinary error, which the caller reports as damage.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

FORMAT_VERSION = 3
READABLE_FORMATS = range(1, FORMAT_VERSION + 1)

# The private names that released pickles hold, and where each is defined today.
PICKLED_NAMES = {
    "hornbeam._ensembles.one_class:OneClass": "hornbeam._ensembles.one_class:OneClass",
    "hornbeam._evaluation.comparison:Comparison": "hornbeam._evaluation.comparison:Comparison",
    "hornbeam._evaluation.encoder:NumericEncoder": "hornbeam._evaluation.encoder:NumericEncoder",
    "hornbeam._evaluation.evaluate:Agreement": "hornbeam._evaluation.evaluate:Agreement",
    "hornbeam._evaluation.folds:Outcome": "hornbeam._evaluation.folds:Outcome",
    "hornbeam._evaluation.prequential:StreamReport": (
        "hornbeam._evaluation.prequential:StreamReport"
    ),
    "hornbeam._evaluation.report:Report": "hornbeam._evaluation.report:Report",
    "hornbeam._evaluation.trial:Trial": "hornbeam._evaluation.trial:Trial",
    "hornbeam._networks.mixture:Mixture": "hornbeam._networks.mixture:Mixture",
    "hornbeam._trees.structure:_restore": "hornbeam._trees.structure:_restore",
}


@dataclass
class Stored:
    """A fitted model in its stored form.

    The dicts are a step's to change. The arrays in them may be read-only or shared, so a step
    replaces an array rather than writing to it.
    """

    cls: type | None  # None for a part that is stored alone, such as a `tree_`
    entries: dict[str, dict[str, Any]]  # by fitted attribute, as `to_state` describes it
    arrays: dict[str, NDArray[Any]]
    attributes: dict[str, Any]  # parameters, members, and fitted attributes that are None

    def is_a(self, *names: str) -> bool:
        """Whether the model's class, or a base of it, has one of these names."""
        return any(base.__name__ in names for base in getattr(self.cls, "__mro__", ()))

    def of_kind(self, kind: str) -> list[str]:
        """The attributes that hold a "forest", "network", "stream", "schema" and so on."""
        return [name for name, entry in self.entries.items() if entry["kind"] == kind]

    def put_array(self, name: str, array: NDArray[Any]) -> None:
        self.entries[name], self.arrays[name] = {"kind": "array"}, array

    def put_plain(self, name: str, value: Any) -> None:
        self.entries[name] = {"kind": "plain", "value": value}


def upgrade(stored: Stored, version: int) -> None:
    """Bring a model from format `version` to the current one."""
    for later in range(version + 1, FORMAT_VERSION + 1):
        for step in STEPS[later]:
            step(stored)


def provide_pickled_names() -> None:
    """Let `pickle` find each name where a release had it, even if that module is gone."""
    for released, current in PICKLED_NAMES.items():
        module, name = released.split(":")
        value = resolve_name(current)
        for path in (module.rpartition(".")[0], module):
            sys.modules.setdefault(path, ModuleType(path))
        setattr(sys.modules[module], name, value)


def _add_forest_task_fields(stored: Stored) -> None:
    for name in stored.of_kind("forest"):
        added: dict[str, Any] = {"outputs": 1, "multiway": False, "levels": []}
        stored.entries[name] = added | stored.entries[name]


def _add_plain_network_shape(stored: Stored) -> None:
    for name in stored.of_kind("network"):
        added: dict[str, Any] = {"trunk": "none", "trunk_shape": [], "components": 0}
        stored.entries[name] = added | stored.entries[name]


def _add_neutral_encodings(stored: Stored) -> None:
    """An encoder left sparse columns as they were, and had no target encoding."""
    if not stored.is_a("NumericEncoder"):
        return
    if "_means" in stored.entries:
        stored.put_plain("_target_encoded", [])
        stored.put_plain("_effects", [])
    else:
        stored.put_array("_sparse_scales", np.ones(stored.entries["n_features_in_"]["value"]))


def _keep_shared_variance_smoothing(stored: Stored) -> None:
    """Naive Bayes smoothed ordinary columns by the largest variance of any, and left none out."""
    if not (stored.is_a("NaiveBayesClassifier") and "_moments" in stored.arrays):
        return
    weights, means, squares = stored.arrays["_moments"]
    with np.errstate(invalid="ignore", divide="ignore"):
        total = weights.sum(axis=0)
        mean = means[weights.argmax(axis=0), np.arange(len(total))]
        mean += (weights * (means - mean)).sum(axis=0) / total
        variance = (squares + weights * (means - mean) ** 2).sum(axis=0) / total
    is_ordinary = np.hypot(mean, np.sqrt(variance)) < 1e8
    is_ordinary[[entry[0] for entry in stored.entries["_schema"]["columns"]]] = False
    variance[is_ordinary] = variance[is_ordinary].max(initial=0)
    stored.put_array("epsilon_", stored.entries["_smoothing"]["value"][1] * variance)
    stored.put_array("_is_constant", np.zeros(len(total), bool))
    stored.put_array("_kept_values", np.empty((0, 9)))


def _add_running_moments(stored: Stored) -> None:
    """A network fixed its scaling at the start. Its moments are those that give that scaling."""
    if not stored.is_a("LayeredNetwork") or not stored.attributes.get("standardize", True):
        return
    arrays, rows_seen = stored.arrays, max(stored.entries["t_"]["value"], 1)

    def put_moments(name: str, means: Any, deviations: Any, binary: Any = 0) -> None:
        fields = np.broadcast_arrays(rows_seen, means, deviations, means, binary)
        stored.put_array(name, np.array(fields, np.float64))

    if (offsets := arrays.get("_score_offsets")) is not None:
        is_poisson = stored.entries["out_activation_"]["value"] == "exp"
        means = np.exp(offsets) if is_poisson else offsets
        put_moments("_target_moments", means, arrays["_score_scales"])
    prefix = "_input" if stored.is_a("RBFNetwork") else ""
    columns = stored.entries["n_features_in_"]["value"]
    centres = arrays.get(f"{prefix}_centres", np.zeros(columns))
    scales = 1 / arrays.get(f"{prefix}_factors", np.ones(columns))
    untouched = (centres == 0) & (scales == 1)
    if stored.is_a("DeepBeliefClassifier"):
        stored.put_array("_column_ranges", np.array([centres, centres + scales]))
        put_moments("_column_moments", centres + scales / 2, scales / 4)
        if not centres.any():  # which keeps sparse rows sparse
            stored.put_plain("_centres", None)
            arrays.pop("_centres", None)
    else:
        reads_sparse = not stored.is_a("ConvNetClassifier", "RecurrentNetwork")
        stored.put_plain("_is_sparse", reads_sparse and bool(untouched.all()))
        put_moments("_column_moments", centres, scales, untouched)


def _rename_sampling_checksum(stored: Stored) -> None:
    if stored.is_a("Forest") and "_sampling" in stored.entries:
        stored.entries["_sampling_checksum"] = stored.entries.pop("_sampling")


def _replace_nan_thresholds(stored: Stored) -> None:
    """No value is at most NaN, so such a split sent only missing values left, as -inf does."""
    for name in stored.of_kind("forest"):
        thresholds = stored.arrays.get(f"{name}.thresholds")
        if thresholds is not None and (is_nan := np.isnan(thresholds)).any():
            stored.arrays[f"{name}.thresholds"] = np.where(is_nan, -np.inf, thresholds)


def _add_stream_weight_unit(stored: Stored) -> None:
    """Weights counted as rows, and no record was kept of their size."""
    for name in stored.of_kind("stream"):
        stored.arrays[f"{name}.reals"] = np.append(stored.arrays[f"{name}.reals"], [0, 1, 0, 1.0])


def _keep_stream_predictions(stored: Stored) -> None:
    """A stream had no calibration of its variances, and extrapolated along a rising column."""
    for name in stored.of_kind("stream"):
        for part, added in (("reals", np.zeros(24)), ("integers", np.ones(1, np.int64))):
            stored.arrays[f"{name}.{part}"] = np.append(stored.arrays[f"{name}.{part}"], added)


def _drop_stream_column_mask(stored: Stored) -> None:
    """It follows from the schema."""
    stored.entries.pop("_is_nominal", None)


def _rename_category_kind(stored: Stored) -> None:
    for name in stored.of_kind("schema"):
        for column in stored.entries[name]["columns"]:
            column[1] = "categories" if column[1] == "levels" else column[1]


STEPS: dict[int, list[Callable[[Stored], None]]] = {
    2: [
        _add_forest_task_fields,
        _rename_sampling_checksum,
    ],
    3: [
        _rename_category_kind,
        _replace_nan_thresholds,
        _add_plain_network_shape,
        _add_stream_weight_unit,
        _keep_stream_predictions,
        _drop_stream_column_mask,
        _keep_shared_variance_smoothing,
        _add_neutral_encodings,
        _add_running_moments,
    ],
}
