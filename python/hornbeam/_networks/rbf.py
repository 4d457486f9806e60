"""Radial basis function networks."""

from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state

from hornbeam import _core
from hornbeam._base.numeric import is_mostly_zeros, scale_sparse, threads_to_predict, view
from hornbeam._base.sklearn_private import Interval, num_samples
from hornbeam._base.threads import thread_count
from hornbeam._data.input import Table
from hornbeam._data.rows import Rows, weight_fractions
from hornbeam._data.scaling import column_moments
from hornbeam._data.targets import Floats
from hornbeam._networks.centres import Points, find_centres, squared_norms
from hornbeam._networks.docstrings import documented
from hornbeam._networks.inputs import Inputs
from hornbeam._networks.layered import Body, LayeredNetwork
from hornbeam._networks.tasks import NetworkClassifier, NetworkRegressor
from hornbeam._networks.units import Scaling

CONSTRAINTS: dict[str, list[Any]] = {
    "n_centers": [Interval(Integral, 1, 2**14, closed="both")],
    "width": [Interval(Real, 0, None, closed="neither")],
}
STATE = {"_unit_centres", "widths_", "_input_centres", "_input_factors", "_unit_settings"}

# A unit's width is the root mean square distance to this many other centres.
NEIGHBOURS = 4


@dataclass(repr=False, eq=False)
class RBFNetwork(LayeredNetwork):
    n_centers: int = 100
    width: float = 1.0
    solver: str = field(default="lbfgs", kw_only=True)
    alpha: float = field(default=0.001, kw_only=True)
    max_iter: int = field(default=1000, kw_only=True)

    _can_fold = _can_recentre = False

    @property
    def centers_(self) -> Floats:
        self._require_fitted()
        return np.asarray(self._unit_centres / self._input_factors + self._input_centres)

    def _begin_columns(self, inputs: Inputs, rows: Rows, weights: Floats | None, raw: bool) -> None:
        """Also place the units. They lie from 0 to 1, and are not standardised in their turn."""
        table, shares = inputs.table, weight_fractions(rows, weights)
        random, threads = check_random_state(self.random_state), thread_count(self.n_jobs)
        self._set_scaling(Scaling(np.zeros(table.shape[1]), np.ones(table.shape[1])))
        super()._begin_columns(inputs, rows, weights, raw)
        centres, factors = self._scaling()
        if is_mostly_zeros(table):
            table = scale_sparse(table, factors)
            features = view(table)
        else:
            if not centres.any():  # an offset would swamp the distances
                centres = column_moments(table, rows, shares, threads).means
            self._set_scaling(Scaling(centres, factors))
            features = view(table, centres, factors)
        self._unit_settings = [int(self.n_centers), float(self.width)]
        self._unit_centres = find_centres(
            table, features, rows, shares, self.n_centers, random, threads
        )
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

    def _scaling(self) -> Scaling:
        return Scaling(self._input_centres, self._input_factors)

    def _set_scaling(self, scaling: Scaling) -> None:
        self._input_centres, self._input_factors = scaling
        self.__dict__.pop("_derived", None)

    def _fold_columns(self, new: Scaling) -> None:
        """A unit is round in the present units and in no others, so these stay."""

    def _standardised(self, table: Table) -> _core.Features:
        centres, factors = self._scaling()
        is_centred, is_scaled = self._derive(
            "scaling", lambda: (centres.any(), (factors != 1).any())
        )
        return view(
            table, centres if is_centred else None, factors if is_centred or is_scaled else None
        )

    def _features(self, inputs: Inputs) -> _core.Features:
        table, centres = inputs.table, self._unit_centres
        threads = threads_to_predict(table, centres.size, self.n_jobs)
        norms = self._derive("norms", lambda: squared_norms(centres))
        units = Points(self._standardised(table), table.shape[0], threads).squared_distances(
            centres, norms
        )
        units *= -0.5 / self.widths_**2
        _core.exponentiate(units)
        return view(Table((units,)))

    def _body(self) -> Body:
        return Body(len(self._unit_centres))


@documented
@dataclass(repr=False, eq=False)
class RBFNetworkClassifier(RBFNetwork, NetworkClassifier):
    """Gaussian units at k-means centres, under a regularised logistic output.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : ndarray
        The sorted class labels.
    centers_, widths_ : ndarray
        The units' centres in X's units, and their widths in standardised ones.
    {attributes}
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = (
        NetworkClassifier._parameter_constraints | CONSTRAINTS
    )
    _state_names = NetworkClassifier._state_names | STATE


@documented
@dataclass(repr=False, eq=False)
class RBFNetworkRegressor(RBFNetwork, NetworkRegressor):
    """Gaussian units at k-means centres, under a regularised linear output.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    centers_, widths_ : ndarray
        The units' centres in X's units, and their widths in standardised ones.
    {attributes}
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = (
        NetworkRegressor._parameter_constraints | CONSTRAINTS
    )
    _state_names = NetworkRegressor._state_names | STATE
