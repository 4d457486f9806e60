"""The perceptron: stochastic gradient descent on its loss, at a constant rate."""

from typing import Any

from hornbeam._base.docstrings import documenter
from hornbeam._linear.sgd import PARAMETERS, BaseSGDClassifier


@documenter(PARAMETERS | {"eta0": ("float", "The size of each correction.")})
class Perceptron(BaseSGDClassifier):
    """The perceptron, with one unit against the rest for each of three or more classes.

    Attributes
    ----------
    coef_ : ndarray of shape (1 or classes, features)
        The weights.
    intercept_ : ndarray
        The biases.
    n_iter_ : int
        The most epochs that any unit took.
    t_ : float
        One more than the number of rows presented.
    """

    loss, learning_rate, epsilon, power_t, average = "perceptron", "constant", 0.0, 0.0, False
    _is_plain = True

    def __init__(
        self,
        *,
        penalty: str | None = None,
        alpha: float = 0.0001,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        eta0: float = 1.0,
        n_jobs: int | None = None,
        random_state: Any = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        warm_start: bool = False,
    ) -> None:
        self._keep_parameters(locals())
