"""Multilayer perceptrons."""

from dataclasses import dataclass
from typing import Any, ClassVar

from hornbeam._networks.docstrings import documented
from hornbeam._networks.layered import ACTIVATION, HIDDEN, REGRESSION_LOSS
from hornbeam._networks.tasks import NetworkClassifier, NetworkRegressor


@documented
@dataclass(repr=False, eq=False)
class MLPClassifier(NetworkClassifier):
    """A multilayer perceptron for one label per row, or for a 0/1 matrix of several.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    classes_ : ndarray
        The sorted class labels, or the indices of the label columns.
    {attributes}
    """

    hidden_layer_sizes: Any = (100,)
    activation: str = "relu"

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = (
        NetworkClassifier._parameter_constraints | HIDDEN | ACTIVATION
    )


@documented
@dataclass(repr=False, eq=False)
class MLPRegressor(NetworkRegressor):
    """A multilayer perceptron for one or several quantities.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}
    """

    loss: str = "squared_error"
    hidden_layer_sizes: Any = (100,)
    activation: str = "relu"

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = (
        NetworkRegressor._parameter_constraints | HIDDEN | ACTIVATION | REGRESSION_LOSS
    )
