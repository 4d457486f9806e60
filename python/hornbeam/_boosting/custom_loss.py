"""A loss that the user supplies as a function."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import brentq

from hornbeam import _core
from hornbeam._boosting.training_data import TrainingData
from hornbeam._data.targets import Floats
from hornbeam._trees.targets import squeezed


class CustomLoss:
    """`function(y, raw_predictions)` returns gradients, hessians and, optionally, losses."""

    def __init__(self, function: Callable[..., Any], data: TrainingData) -> None:
        self._function, self._y = function, data.y.view()
        self._y.flags.writeable = False
        weights = 1.0 if data.weights is None else data.weights
        self._weights = weights * ~data.is_held_out, weights * data.is_held_out
        self._is_first = True
        self.mean_losses: tuple[float, ...] | None = None  # on training and validation rows

    def update(self, objective: _core.Objective) -> None:
        """Give the objective the derivatives at its current scores."""
        gradients, hessians, *losses = self._call(squeezed(objective.scores().T))
        if gradients.any() and not hessians.any() and self._is_first:
            raise ValueError("The loss's hessians are all 0, so no step can be taken. Return 1.")
        self._is_first = False
        objective.set_derivatives(gradients.ravel("F"), hessians.ravel("F"))
        if losses:
            by_row = np.reshape(losses[0], (len(self._y), -1)).sum(axis=1)
            self.mean_losses = tuple(
                float((by_row * weights).sum() / (weights.sum() or 1)) for weights in self._weights
            )

    def returns_losses(self, outputs: int) -> bool:
        return len(self._call(squeezed(np.zeros((len(self._y), outputs))))) == 3

    def best_constant(self) -> float:
        """The score at which the mean gradient is 0, or 0 if there is none."""

        def total_gradient(score: float) -> float:
            return float((self._call(np.full(len(self._y), score))[0] * self._weights[0]).sum())

        near, far = 0.0, -np.sign(at_zero := total_gradient(0))
        while 0 < abs(far) < 1e100 and np.isfinite(at_far := total_gradient(far)):
            if at_far * at_zero <= 0:
                return float(brentq(total_gradient, near, far, rtol=1e-12, disp=False))
            near, far = far, far * 2
        return 0.0

    def _call(self, scores: Floats) -> list[Floats]:
        returned = self._function(self._y, scores)
        if not (isinstance(returned, tuple | list) and len(returned) in (2, 3)):
            raise ValueError("A callable loss must return (gradients, hessians).")
        arrays = [np.asarray(part, np.float64) for part in returned]
        if arrays[0].shape != scores.shape or arrays[1].shape not in (scores.shape, ()):
            raise ValueError(
                f"The loss returned gradients of shape {arrays[0].shape} and hessians of shape "
                f"{arrays[1].shape}, for raw predictions of shape {scores.shape}."
            )
        return [arrays[0], np.broadcast_to(arrays[1], scores.shape), *arrays[2:]]
