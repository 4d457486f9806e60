"""Radial basis function networks."""

from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from hornbeam import _core
from hornbeam._base.numeric import (
    dense_view,
    is_mostly_zeros,
    scale_sparse,
    threads_to_predict,
    view,
)
from hornbeam._base.sklearn_private import Interval, num_samples
from hornbeam._base.threads import thread_count
from hornbeam._data.input import Table
from hornbeam._data.offsets import centre_sparse
from hornbeam._data.rows import weight_fractions
from hornbeam._data.scaling import Flags, column_moments
from hornbeam._data.targets import Floats
from hornbeam._networks.docstrings import documented
from hornbeam._networks.inputs import Inputs, TrainingData
from hornbeam._networks.kmeans import Points, find_centres, squared_norms
from hornbeam._networks.layered import LayeredNetwork, Shape
from hornbeam._networks.scalers import COLUMN_FIELDS, ColumnScaler, StoredPart
from hornbeam._networks.tasks import NetworkClassifier, NetworkRegressor

CONSTRAINTS: dict[str, list[Any]] = {
    "n_centers": [Interval(Integral, 1, 2**14, closed="both")],
    "width": [Interval(Real, 0, None, closed="neither")],
}
SCALING = "_input_centres", "_input_factors"
STATE = {"_unit_centres", "widths_", *SCALING, "_unit_settings"}

# A unit's width is the root mean square distance to this many other centres.
NEIGHBOURS = 4


class RadialScaler(ColumnScaler):
    """A unit is round in the present scaling and in no other, so no weights can undo a change."""

    can_fold = can_recentre = False


@dataclass(repr=False, eq=False)
class RBFNetwork(LayeredNetwork):
    n_centers: int = 100
    width: float = 1.0
    solver: str = field(default="lbfgs", kw_only=True)
    alpha: float = field(default=0.001, kw_only=True)
    max_iter: int = field(default=1000, kw_only=True)

    _column_scaler = StoredPart(RadialScaler, *COLUMN_FIELDS[:-2], *SCALING)
    _takes_plain_rows = False

    @property
    def centers_(self) -> Floats:
        self._require_fitted()
        centres, factors = self._column_scaler.scaling
        return np.asarray(self._unit_centres / factors + centres)

    def _begin_columns(self, data: TrainingData, raw: bool) -> None:
        """Also place the units. They lie from 0 to 1, and are not standardised in their turn."""
        table, rows = data.inputs.table, data.rows
        fractions = weight_fractions(rows, data.targets.weights)
        random, threads = check_random_state(self.random_state), thread_count(self.n_jobs)
        super()._begin_columns(data, raw)
        centres, factors = self._column_scaler.scaling
        if is_mostly_zeros(table):
            table = scale_sparse(centre_sparse(table, centres), factors)
            features = view(table) if is_mostly_zeros(table) else dense_view(table)
        else:
            if not centres.any():  # an offset would swamp the distances
                centres = column_moments(table, rows, fractions, threads).means
            self._column_scaler = self._column_scaler.with_scaling(centres, factors)
            features = view(table, centres, factors)
        self._unit_settings = [int(self.n_centers), float(self.width)]
        self._unit_centres = find_centres(
            table, features, rows, fractions, self.n_centers, random, threads
        )
        self._set_widths(threads)

    def _wake_columns(self, columns: Flags, data: TrainingData) -> None:
        """The centres all have one value in these columns. Give each that of one of the rows."""
        if not columns.any():
            return
        rows = np.random.default_rng(self._epoch_seed).choice(data.rows, len(self._unit_centres))
        values = view(data.inputs.table, *self._column_scaler.scaling).read(rows)
        self._unit_centres = np.where(
            columns & (np.ptp(values, axis=0) > 0), values, self._unit_centres
        )
        self._set_widths(1)

    def _set_widths(self, threads: int) -> None:
        between = np.sort(
            Points.of(self._unit_centres, threads).squared_distances(self._unit_centres)
        )
        spacing = between[:, 1 : NEIGHBOURS + 1].mean(axis=1) if len(between) > 1 else np.ones(1)
        self.widths_ = self.width * np.sqrt(np.where(spacing > 0, spacing, 1))

    def _read(self, X: Any, known: bool) -> Inputs:
        if not known and self.early_stopping and self.solver == "lbfgs":
            raise ValueError("early_stopping needs solver='adam' or solver='sgd', not 'lbfgs'.")
        return super()._read(X, known)

    def _restart_optimiser(self) -> None:
        if vars(self).get("_unit_settings") not in (None, [self.n_centers, self.width]):
            raise ValueError("warm_start needs the same n_centers and width.")
        super()._restart_optimiser()

    def _fit_partially(self, X: Any, y: Any, sample_weight: Any, known: bool) -> None:
        if not self.__sklearn_is_fitted__() and num_samples(X) < self.n_centers:
            raise ValueError(
                f"The first batch places the centres, so it needs n_centers={self.n_centers} rows."
            )
        super()._fit_partially(X, y, sample_weight, known)

    def _features(self, inputs: Inputs) -> _core.Features:
        table, centres = inputs.table, self._unit_centres
        threads = threads_to_predict(table, centres.size, self.n_jobs)
        norms = self._derive("norms", lambda: squared_norms(centres))
        # Older files hold centres of 0 in full, which would make sparse rows dense.
        stored = self._column_scaler
        scaler = self._derive("scaler", lambda: stored.with_scaling(*stored.scaling))
        points = Points(scaler.view(table), table.shape[0], threads)
        units = points.squared_distances(centres, norms)
        units *= -0.5 / self.widths_**2
        _core.exponentiate(units)
        return view(Table((units,)))

    def _shape(self) -> Shape:
        return Shape(len(self._unit_centres))


@documented
@dataclass(repr=False, eq=False)
class RBFNetworkClassifier(RBFNetwork, NetworkClassifier):
    """Gaussian units at k-means centres, under a regularised logistic output.

    Attributes
    ----------
    centers_, widths_ : ndarray
        The units' centres in X's units, and their widths in standardised ones.
    """

    _parameter_constraints = NetworkClassifier._parameter_constraints | CONSTRAINTS
    _state_names = NetworkClassifier._state_names | STATE


@documented
@dataclass(repr=False, eq=False)
class RBFNetworkRegressor(RBFNetwork, NetworkRegressor):
    """Gaussian units at k-means centres, under a regularised linear output.

    Attributes
    ----------
    centers_, widths_ : ndarray
        The units' centres in X's units, and their widths in standardised ones.
    """

    _parameter_constraints = NetworkRegressor._parameter_constraints | CONSTRAINTS
    _state_names = NetworkRegressor._state_names | STATE
