"""The parts that standardise a network's columns and its regression targets."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from hornbeam import _core
from hornbeam._base.numeric import MIN_DENSIFIED_DENSITY, is_mostly_zeros, view
from hornbeam._data.input import Table
from hornbeam._data.offsets import MIN_OFFSET_ROWS, Columns, centre_sparse, find_offsets
from hornbeam._data.rows import Rows, total_weight, weight_fractions
from hornbeam._data.scaling import (
    MIN_DEVIATION,
    Flags,
    RunningMoments,
    dense_scales,
    sparse_scales,
    tiny_scales,
)
from hornbeam._data.targets import Floats
from hornbeam._networks.inputs import TrainingData
from hornbeam._networks.layers import Layers

Part = TypeVar("Part")

# A network moves to new units once its present ones are off by this factor, or so many deviations.
MAX_SCALE_DRIFT = 1.5
MAX_CENTRE_DRIFT = 0.5

# A sparse column is standardised like a dense one if its median is this many times the range of
# most of its values. In very few rows it must be far more, or a repeated word would pass.
OFFSET_RATIO = 2
FEW_ROWS_OFFSET_RATIO = 30

# Where an estimator keeps the fields of each scaler.
COLUMN_STATE = "_column_moments", "_is_sparse", "_centres", "_factors"
COLUMN_FIELDS = "n_features_in_", "standardize", *COLUMN_STATE
TARGET_FIELDS = (
    "out_activation_",
    "_target_moments",
    "_target_range",
    "_score_offsets",
    "_score_scales",
)


class StoredPart(Generic[Part]):
    """An estimator's part, whose fields are attributes of the estimator and so are saved with it.

    Reading gives a new dataclass. A change to that takes effect once it is assigned back.
    """

    def __init__(self, kind: type[Part], *names: str) -> None:
        self.kind, self.names = kind, names

    def __get__(self, model: Any, owner: type) -> Part:
        return self if model is None else self.kind(*map(vars(model).get, self.names))  # type: ignore[return-value]

    def __set__(self, model: Any, part: Part) -> None:
        vars(model).update(zip(self.names, vars(part).values(), strict=True))
        vars(model).pop("_derived", None)


class Scaling(NamedTuple):
    """A network sees (X - centres) * factors."""

    centres: Floats
    factors: Floats


def has_drifted(shifts: Floats, ratios: Floats) -> Flags:
    """Given how far each centre has moved, in deviations, and the ratio of new to old scales."""
    is_off = (ratios > MAX_SCALE_DRIFT) | (ratios < 1 / MAX_SCALE_DRIFT)
    return is_off | (np.abs(shifts) > MAX_CENTRE_DRIFT)


@dataclass
class ColumnScaler:
    """Centres and scales each column. Networks that read X in other ways have subclasses."""

    count: int
    standardize: bool | str
    moments: Floats | None  # a RunningMoments, unless nothing is standardised
    is_sparse: bool | None  # whether the columns are scaled as sparse ones
    centres: Floats | None  # None for 0, which keeps sparse rows sparse
    factors: Floats | None  # None for 1

    # Whether the first layer can take up a change of scale, and one of centre, exactly.
    can_fold: ClassVar[bool] = True
    can_recentre: ClassVar[bool] = True

    @property
    def scaling(self) -> Scaling:
        return Scaling(
            np.zeros(self.count) if self.centres is None else self.centres,
            np.ones(self.count) if self.factors is None else self.factors,
        )

    def with_scaling(self, centres: Floats, factors: Floats) -> Self:
        if centres.any():
            return replace(self, centres=centres, factors=factors)
        return replace(self, centres=None, factors=None if (factors == 1).all() else factors)

    def view(self, table: Table) -> _core.Features:
        """The table in the network's units. A few centres leave wide sparse rows sparse."""
        centres = self.centres
        if (
            centres is not None
            and self.is_sparse
            and is_mostly_zeros(table)
            and np.count_nonzero(centres) < MIN_DENSIFIED_DENSITY * self.count
        ):
            table, centres = centre_sparse(table, centres), None
        return view(table, centres, self.factors)

    def begin(self, data: TrainingData, raw: bool, threads: int) -> Self:
        """Measure the first rows, and unless they are to stay `raw` for now, scale by them."""
        if not self.standardize:
            return self
        self.is_sparse = self.scales_as_sparse(data.inputs.table)
        moments = self.measure(data, threads)
        self.moments = np.array(moments)
        return self if raw else self.with_scaling(*self.best_scaling(moments))

    def scales_as_sparse(self, table: Table) -> bool:
        return table.sparse is not None

    def measure(self, data: TrainingData, threads: int) -> RunningMoments:
        table, weight = data.inputs.table, total_weight(data.rows, data.targets.weights)
        rows, fractions = data.inputs.rows_of(data.rows, data.targets.weights)
        if not self.is_sparse:
            return RunningMoments.of_dense(table, rows, fractions, weight, threads)
        moments = RunningMoments.of_sparse(table := table.as_sparse(), rows, fractions, weight)
        if not len(columns := self._offset_columns(table, rows)):
            return moments
        assert table.sparse
        full, stored = Table((table.sparse.to_scipy()[:, columns].toarray(),)), np.array(moments)
        stored[:, columns] = RunningMoments.of_dense(full, rows, fractions, weight, threads)
        return RunningMoments(*stored)

    def _offset_columns(self, table: Table, rows: Rows) -> Columns:
        """The sparse columns to treat as dense. The first rows decide, and no other has a mean."""
        if self.moments is not None:
            return np.flatnonzero(RunningMoments(*self.moments).means)
        ratio = OFFSET_RATIO if len(rows) >= MIN_OFFSET_ROWS else FEW_ROWS_OFFSET_RATIO
        return find_offsets(table, rows, ratio)[0]

    def best_scaling(self, moments: RunningMoments) -> Scaling:
        if self.is_sparse:
            means, sizes = moments.means, moments.deviations
            scales, full = sparse_scales(sizes), np.flatnonzero(means)
            scales *= tiny_scales(sizes, moments.weights)
            scales[full] = dense_scales(means[full], sizes[full])
            return Scaling(means, 1 / scales)
        untouched = (moments.binary > 0) & (self.standardize == "auto")
        scales = dense_scales(moments.means, moments.deviations)
        return Scaling(np.where(untouched, 0, moments.means), 1 / np.where(untouched, 1, scales))

    def next_scaling(self, moments: RunningMoments, is_learning: bool) -> Scaling:
        """The scaling to move to from the present one."""
        return self.best_scaling(moments)

    def forget(self, columns: Flags, moments: RunningMoments) -> None:
        """Drop whatever else was measured on the rows that these columns' moments forgot."""

    def column_weights(self, weights: Floats) -> Floats:
        """A view of the first layer's weights, by use, column and output."""
        return weights[np.newaxis, -self.count :]

    def fold(self, layers: Layers, new: Scaling) -> None:
        """Change the first layer so that it computes the same under the new scaling.

        The optimiser's moments stay: a column had about unit variance before, and has so again.
        """
        old, weights = self.scaling, self.column_weights(layers[0][0])
        columns = slice(weights.shape[1])
        shifts = (new.centres - old.centres) * old.factors
        layers[1][0] += np.einsum("j,ijk->k", shifts[columns], weights)
        weights *= (old.factors / new.factors)[columns, np.newaxis]


@dataclass
class TargetScaler:
    """The last layer's scores are multiplied by `scales` and added to `offsets`, if any."""

    out_activation: str
    moments: Floats | None  # a RunningMoments, if the targets are standardised
    range: Floats | None  # the least and the greatest targets so far
    offsets: Floats | None
    scales: Floats | None

    def begin(self, data: TrainingData, raw: bool) -> Self:
        moments = self.measure(data)
        assert data.targets.values is not None
        values = data.targets.values[data.rows]
        self.moments, self.range = np.array(moments), np.array([values.min(0), values.max(0)])
        if not raw:
            self.offsets, self.scales = self.best_scaling(moments)
        return self

    def measure(self, data: TrainingData) -> RunningMoments:
        _, rows, (_, values, weights) = data
        assert values is not None
        fractions, weight = weight_fractions(rows, weights), total_weight(rows, weights)
        return RunningMoments.of_dense(Table((values,)), rows, fractions, weight, 1)

    def best_scaling(self, moments: RunningMoments) -> tuple[Floats, Floats]:
        means, deviations = moments.means, moments.deviations
        if self.out_activation == "exp":
            # Adding to the score multiplies the prediction.
            return np.log(np.where(means > 0, means, 1)), np.ones_like(means)
        return means, np.where(deviations > MIN_DEVIATION, deviations, 1)

    def fold(self, weights: Floats, biases: Floats, shifts: Floats, ratios: Floats) -> None:
        """Make the last layer predict each target times its ratio, plus its shift."""
        weights *= ratios
        biases[:] = biases * ratios + shifts

    def scores_of(self, targets: Flags) -> Flags | slice:
        """Which of the last layer's scores predict these targets."""
        return targets

    def line(self) -> tuple[Any, Any]:
        """The user's target is the first plus the second times the network's."""
        if self.offsets is None:
            return 0.0, 1.0
        if self.out_activation == "exp":
            return 0.0, np.exp(self.offsets)
        return self.offsets, self.scales

    def to_network(self, targets: Floats) -> Floats:
        offsets, scales = self.line()
        return np.asarray((targets - offsets) / scales)

    def to_user(self, outputs: Floats) -> Floats:
        offsets, scales = self.line()
        predictions: Floats = outputs * scales
        predictions += offsets
        return predictions

    def loss_unit(self, outputs: int) -> float:
        """What the loss that is minimised must be multiplied by to be in the user's units."""
        if self.offsets is None:
            return 1 / outputs if self.out_activation == "identity" else 1.0
        scales = [min(max(scale, 1e-150), 1e150) for scale in self.line()[1].tolist()]
        if self.out_activation == "exp":
            return float(sum(scales) / outputs)
        return float(sum(scale * scale for scale in scales) / outputs / outputs)
