"""A network's units: how it measures its columns, and how it moves to another scaling."""

from typing import ClassVar

import numpy as np

from hornbeam import _core
from hornbeam._base.threads import thread_count
from hornbeam._data.input import Table
from hornbeam._data.rows import Rows, total_weight, weight_fractions
from hornbeam._data.scaling import RunningMoments, dense_scales, sparse_scales
from hornbeam._data.targets import Floats
from hornbeam._networks.inputs import Inputs
from hornbeam._networks.training import TrainedNetwork
from hornbeam._networks.units import Scaling, split_layers


class StandardisedNetwork(TrainedNetwork):
    _centres: Floats | None  # None for 0, which keeps sparse rows sparse
    _factors: Floats | None  # None for 1
    _column_moments: Floats | None = None  # a RunningMoments, unless nothing is standardised
    _is_sparse = False  # whether the columns are scaled as sparse ones
    # Whether the first layer can take up a change of scale, and one of centre.
    _can_fold: ClassVar[bool] = True
    _can_recentre: ClassVar[bool] = True

    _state_names = TrainedNetwork._state_names | {
        *("_centres", "_factors", "_column_moments", "_is_sparse"),
    }

    def _features(self, inputs: Inputs) -> _core.Features:
        return inputs.features(self._centres, self._factors)

    def _begin_columns(self, inputs: Inputs, rows: Rows, weights: Floats | None, raw: bool) -> None:
        """Measure the columns, and unless they are to stay `raw` for now, scale them."""
        self._centres = self._factors = self._column_moments = None
        if not self.standardize:
            return
        self._is_sparse = self._scales_as_sparse(inputs.table)
        moments = self._measure_columns(inputs, rows, weights)
        self._column_moments = np.array(moments)
        if not raw:
            self._set_scaling(self._column_scaling(moments))

    def _scales_as_sparse(self, table: Table) -> bool:
        return table.sparse is not None

    def _measure_columns(
        self, inputs: Inputs, rows: Rows, weights: Floats | None
    ) -> RunningMoments:
        weight = total_weight(rows, weights)
        rows, shares = inputs.rows_of(rows, weight_fractions(rows, weights))
        if self._is_sparse:
            return RunningMoments.of_sparse(inputs.table, rows, shares, weight)
        threads = thread_count(self.n_jobs)
        return RunningMoments.of_dense(inputs.table, rows, shares, weight, threads)

    def _column_scaling(self, moments: RunningMoments) -> Scaling:
        """The scaling that suits all rows so far."""
        if self._is_sparse:
            return Scaling(moments.means, 1 / sparse_scales(moments.deviations))
        untouched = (moments.binary > 0) & (self.standardize == "auto")
        scales = dense_scales(moments.means, moments.deviations)
        return Scaling(np.where(untouched, 0, moments.means), 1 / np.where(untouched, 1, scales))

    def _scaling(self) -> Scaling:
        return Scaling(
            np.zeros(self.n_features_in_) if self._centres is None else self._centres,
            np.ones(self.n_features_in_) if self._factors is None else self._factors,
        )

    def _set_scaling(self, scaling: Scaling) -> None:
        self._centres = scaling.centres if scaling.centres.any() else None
        is_plain = self._centres is None and (scaling.factors == 1).all()
        self._factors = None if is_plain else scaling.factors

    def _column_weights(self, weights: Floats) -> Floats:
        """A view of the first layer's weights, by use, column and output."""
        return weights[np.newaxis, -self.n_features_in_ :]

    def _fold_columns(self, new: Scaling) -> None:
        """Move to another scaling without changing the network's function.

        The optimiser's moments stay: a column had about unit variance before, and has so again.
        """
        old, plain = self._scaling(), self._network.parameters()
        all_weights, biases = split_layers(plain, self._network.shapes)
        weights = self._column_weights(all_weights[0])
        columns = slice(weights.shape[1])
        shifts = (new.centres - old.centres) * old.factors
        biases[0] += np.einsum("j,ijk->k", shifts[columns], weights)
        weights *= (old.factors / new.factors)[columns, np.newaxis]
        self._network.set(_core.Slot.values, plain)
        self._set_scaling(new)

    def _check_state(self) -> None:
        fitted = vars(self)
        columns = fitted.get("n_features_in_")
        shapes = {"_centres": (columns,), "_factors": (columns,)}
        shapes |= {"_column_moments": (len(RunningMoments._fields), columns)}  # type: ignore[dict-item]
        for name, shape in shapes.items():
            if fitted.get(name) is not None and np.shape(fitted[name]) != shape:
                raise ValueError("Damaged model: its scaling does not match its columns.")
