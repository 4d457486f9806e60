"""The deep belief network."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from hornbeam._base.numeric import view
from hornbeam._base.threads import thread_count
from hornbeam._data.input import Table
from hornbeam._data.rows import Rows, sample_of, weight_fractions
from hornbeam._data.scaling import Flags, RunningMoments, dense_scales
from hornbeam._data.targets import Floats
from hornbeam._networks.boltzmann import BernoulliRBM
from hornbeam._networks.constraints import HIDDEN
from hornbeam._networks.docstrings import documented
from hornbeam._networks.inputs import TrainingData
from hornbeam._networks.rescaling import MIN_SETTLED_ROWS
from hornbeam._networks.scalers import COLUMN_FIELDS, ColumnScaler, Scaling, StoredPart
from hornbeam._networks.tasks import NetworkClassifier

CHUNK_CELLS = 1 << 22

# An outlier lies so many times the width of a column's bulk beyond it. The bulk is a sample of the
# rows, less one in so many at each end.
OUTLIER_WIDTHS = 3
SAMPLED_ROWS = 2048
TRIMMED_ONE_IN = 200
# A range that is no longer known is taken to reach this far from the mean.
RANGE_DEVIATIONS = 3


def _fences(table: Table, rows: Rows) -> tuple[Floats, Floats]:
    """Beyond these a value is an outlier. A column that is mostly one value has none."""
    rows = sample_of(rows, min(SAMPLED_ROWS, 1 + CHUNK_CELLS // table.shape[1]))
    if (count := len(rows)) < MIN_SETTLED_ROWS:
        return np.full(table.shape[1], -np.inf), np.full(table.shape[1], np.inf)
    ordered, trimmed = np.sort(table.dense_rows(rows), axis=0), 1 + count // TRIMMED_ONE_IN
    low, lower, upper, high = ordered[[trimmed, count // 4, -1 - count // 4, -1 - trimmed]].astype(
        float
    )
    reach = np.where(lower < upper, OUTLIER_WIDTHS * (high - low), np.inf)
    return low - reach, high + reach


def _chunks(table: Table, rows: Rows) -> list[Rows]:
    return np.array_split(rows, min(1 + len(rows) * table.shape[1] // CHUNK_CELLS, len(rows)))


@dataclass
class RangeScaler(ColumnScaler):
    """A visible unit is a probability, so each column is scaled to lie from 0 to 1."""

    ranges: Floats | None  # each column's least and greatest value, outliers aside

    def scales_as_sparse(self, table: Table) -> bool:
        """Columns that start at 0 stay sparse all the same."""
        return False

    def measure(self, data: TrainingData, threads: int) -> RunningMoments:
        """Also widen the ranges."""
        moments, table = super().measure(data, threads), data.inputs.table
        ends = [] if self.ranges is None else [*self.ranges]
        low, high = _fences(table, data.rows)
        for values in map(table.dense_rows, _chunks(table, data.rows)):
            least, most = values.min(axis=0).astype(float), values.max(axis=0).astype(float)
            far = np.flatnonzero((least < low) | (most > high))
            part = values[:, far]
            part = np.where((low[far] <= part) & (part <= high[far]), part, np.nan)
            least[far], most[far] = np.fmin.reduce(part), np.fmax.reduce(part)
            ends += [least, most]
        self.ranges = np.array([np.fmin.reduce(ends), np.fmax.reduce(ends)], float)
        return moments

    def forget(self, columns: Flags, moments: RunningMoments) -> None:
        assert self.ranges is not None
        reach = np.where(columns, RANGE_DEVIATIONS * moments.deviations, np.inf)
        self.ranges = self.ranges.clip(moments.means - reach, moments.means + reach)

    def best_scaling(self, moments: RunningMoments) -> Scaling:
        assert self.ranges is not None
        low, high = self.ranges
        return Scaling(low, 1 / dense_scales(low, np.where(moments.deviations > 0, high - low, 0)))


@documented
@dataclass(repr=False, eq=False)
class DeepBeliefClassifier(NetworkClassifier):
    """Stacked Boltzmann machines, each trained on the last one's units, then tuned as an MLP."""

    hidden_layer_sizes: Any = (256, 128)
    pretrain_iter: int = field(default=20, kw_only=True)
    pretrain_rate: float = field(default=0.1, kw_only=True)
    pretrain_batch_size: int = field(default=20, kw_only=True)
    learning_rate_init: float = field(default=0.003, kw_only=True)

    activation = "logistic"

    _parameter_constraints: ClassVar = {
        **(NetworkClassifier._parameter_constraints | HIDDEN),
        "pretrain_iter": BernoulliRBM._parameter_constraints["n_iter"],
        "pretrain_rate": BernoulliRBM._parameter_constraints["learning_rate"],
        "pretrain_batch_size": BernoulliRBM._parameter_constraints["batch_size"],
    }
    _state_names = NetworkClassifier._state_names | {"_column_ranges"}
    _column_scaler = StoredPart(RangeScaler, *COLUMN_FIELDS, "_column_ranges")

    def _begin(self, data: TrainingData, raw: bool) -> None:
        super()._begin(data, raw)
        if self.pretrain_iter:
            with self._changing_layers() as layers:
                self._pretrain(data, *layers)

    def _pretrain(self, data: TrainingData, weights: list[Floats], biases: list[Floats]) -> None:
        inputs, rows, targets = data
        threads, sizes = thread_count(self.n_jobs), self._network.sizes[1:-1]
        dtype = "float64" if self.dtype == "float64" else "float32"
        features = view(inputs.table, *self._column_scaler.scaling)
        if self.standardize:  # a machine cannot take the outliers
            parts = map(features.read, _chunks(inputs.table, rows))
            inside = np.concatenate(
                [(part.min(axis=1) >= -0.5) & (part.max(axis=1) <= 1.5) for part in parts]
            )
            rows = rows[inside] if inside.any() else rows
        if targets.weights is not None and np.ptp(targets.weights[rows]) > 0:
            random = np.random.default_rng(self._epoch_seed)  # a machine takes no weights
            rows = random.choice(rows, len(rows), p=weight_fractions(rows, targets.weights))
        for layer, size in enumerate(sizes):
            machine = BernoulliRBM(
                size,
                learning_rate=self.pretrain_rate,
                batch_size=self.pretrain_batch_size,
                verbose=self.verbose,
                random_state=self._epoch_seed + layer,
                n_jobs=self.n_jobs,
            )
            machine._begin(len(weights[layer]), dtype, np.random.default_rng(machine.random_state))
            machine._train(features, rows, self.pretrain_iter, self.shuffle)
            weights[layer][:], biases[layer][:] = machine.components_.T, machine.intercept_hidden_
            if layer + 1 < len(sizes):
                units = machine._hidden_units(features, dtype, threads, rows)
                features, rows = view(Table((units,))), np.arange(len(rows), dtype=np.int32)
