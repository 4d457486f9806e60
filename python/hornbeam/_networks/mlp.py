"""Multilayer perceptrons."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from hornbeam._networks.constraints import ACTIVATION, HIDDEN, REGRESSION_LOSS, TABULAR
from hornbeam._networks.docstrings import documented
from hornbeam._networks.tasks import NetworkClassifier, NetworkRegressor


@documented
@dataclass(repr=False, eq=False)
class MLPClassifier(NetworkClassifier):
    """A multilayer perceptron for one label per row, or for a 0/1 matrix of several.

    Attributes
    ----------
    classes_ : ndarray
        The sorted class labels, or the indices of the label columns.
    """

    hidden_layer_sizes: Any = (100,)
    activation: str = "relu"
    _: KW_ONLY
    n_bins: int | None = None
    parametrization: str = "standard"

    _parameter_constraints = (
        NetworkClassifier._parameter_constraints | HIDDEN | ACTIVATION | TABULAR
    )


@documented
@dataclass(repr=False, eq=False)
class MLPRegressor(NetworkRegressor):
    """A multilayer perceptron for one or several targets."""

    loss: str = "squared_error"
    hidden_layer_sizes: Any = (100,)
    activation: str = "relu"
    _: KW_ONLY
    n_bins: int | None = None
    parametrization: str = "standard"

    _parameter_constraints = (
        NetworkRegressor._parameter_constraints | HIDDEN | ACTIVATION | TABULAR | REGRESSION_LOSS
    )
