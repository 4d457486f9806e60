"""Full-batch minimisers of a smooth objective plus an L1 penalty.

SciPy's L-BFGS takes neither a preconditioner nor an L1 term, and logistic regression needs both.
Here the preconditioner is the quasi-Newton method's starting matrix, and the L1 term is handled
one orthant at a time (Andrew and Gao, 2007).
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.blas import daxpy, ddot

from hornbeam._data.targets import Floats

Objective = Callable[[Floats], tuple[float, Floats]]
Mask = NDArray[np.bool_] | None  # the coordinates that may move; None for all

MEMORY = 10
SUFFICIENT_DECREASE = 1e-4
MAX_TRIALS = 30


class Point(NamedTuple):
    x: Floats
    value: float  # with the L1 term
    gradient: Floats  # without it


class Step(NamedTuple):
    point: Point
    promised: float  # the directional derivative along the whole step that was tried first
    subgradient: Floats  # the least one, at the new point


class Preconditioner(Protocol):
    def advance(self, x: Floats, subgradient: Floats) -> bool:
        """Note a new iterate. Return True if earlier steps have nothing more to tell."""

    def solve(self, vectors: Floats, free: Mask) -> Floats:
        """Apply the approximate inverse Hessian to each row."""


def _evaluate(objective: Objective, l1: Floats | None, x: Floats) -> Point:
    value, gradient = objective(x)
    return Point(x, value if l1 is None else value + float(l1 @ np.abs(x)), gradient)


def _shrink(values: Floats, by: Floats) -> Floats:
    return np.asarray(values - np.clip(values, -by, by))


def _least_subgradient(point: Point, l1: Floats | None) -> Floats:
    if l1 is None:
        return point.gradient
    return np.where(
        point.x == 0, _shrink(point.gradient, l1), point.gradient + np.copysign(l1, point.x)
    )


def quasi_newton(
    objective: Objective,
    start: Floats,
    l1: Floats | None = None,
    preconditioner: Preconditioner | None = None,
    noise: float = 1e-15,
    flattening: float = 0.9,
    improve: Callable[[Point], Point] | None = None,
) -> Iterator[Step]:
    """Yield L-BFGS steps until none helps. `noise` is the objective's relative rounding error.

    A step is lengthened until the derivative along it has fallen to `flattening` of what it was.
    An objective with a preconditioner must never be negative. `improve` ends each step.
    """
    point = _evaluate(objective, l1, start)
    subgradient = _least_subgradient(point, l1)
    history: deque[tuple[Floats, Floats]] = deque(maxlen=MEMORY)
    while subgradient.any():
        if preconditioner is not None and preconditioner.advance(point.x, subgradient):
            history.clear()
        free = None if l1 is None else (point.x != 0) | (subgradient != 0) | (l1 == 0)
        direction = _direction(subgradient, history, free, preconditioner)
        if l1 is not None:
            direction[(point.x == 0) & (direction * subgradient >= 0) & (l1 > 0)] = 0
        promised = float(subgradient @ direction)
        if preconditioner is not None and -promised > 2 * point.value > 0:
            # A parabola with that derivative, and its bottom a whole step away, would fall under 0.
            direction *= 2 * point.value / -promised
        found = None
        if promised < 0:
            found = _search(objective, l1, point, subgradient, direction, noise, flattening)
        if found is None:
            if not history:
                return
            history.clear()
            continue
        if improve is not None:
            found = improve(found)
        history.append((found.x - point.x, found.gradient - point.gradient))
        point, subgradient = found, _least_subgradient(found, l1)
        yield Step(point, -promised, subgradient)


def _direction(
    subgradient: Floats,
    history: deque[tuple[Floats, Floats]],
    free: Mask,
    preconditioner: Preconditioner | None,
) -> Floats:
    """The two-loop recursion, over the free coordinates alone.

    It calls BLAS directly, because on short vectors NumPy's operators take several times as long.
    """
    chosen = slice(None) if free is None else np.flatnonzero(free)

    def embedded(*vectors: Floats) -> Floats:
        full = np.zeros((len(vectors), len(subgradient)))
        full[:, chosen] = vectors
        return full

    pairs = []
    q = -subgradient[chosen]
    for move, change in reversed(history):
        if free is not None:
            move, change = move[chosen], change[chosen]
        if (curvature := ddot(move, change)) > 0:
            alpha = ddot(move, q) / curvature
            q = daxpy(change, q, len(q), -alpha)
            pairs.append((move, change, curvature, alpha))
    if pairs:
        _, newest, curvature, _ = pairs[0]
        solved = newest
        if preconditioner is not None:
            q, solved = preconditioner.solve(embedded(q, newest), free)[:, chosen]
        q *= curvature / (newest @ solved)
    elif preconditioner is not None:
        q = preconditioner.solve(embedded(q), free)[0, chosen]
    else:
        q /= max(1.0, float(np.linalg.norm(q)))
    for move, change, curvature, alpha in reversed(pairs):
        q = daxpy(move, q, len(q), alpha - ddot(change, q) / curvature)
    return q if free is None else embedded(q)[0]


def _search(
    objective: Objective,
    l1: Floats | None,
    point: Point,
    subgradient: Floats,
    direction: Floats,
    noise: float,
    flattening: float,
) -> Point | None:
    """Bisect for a step that meets the weak Wolfe conditions, or with L1 the first of them."""
    length, too_short, too_long = 1.0, 0.0, np.inf
    best = None
    descent = float(subgradient @ direction)
    rounding = noise * abs(point.value)
    for _ in range(MAX_TRIALS):
        x = point.x + length * direction
        if l1 is not None:
            x[(x * point.x < 0) & (l1 > 0)] = 0
        trial = _evaluate(objective, l1, x)
        expected = descent * length if l1 is None else min(0.0, float(subgradient @ (x - point.x)))
        if trial.value < point.value + SUFFICIENT_DECREASE * expected:
            best = trial
            if l1 is not None or trial.gradient @ direction >= flattening * descent:
                break
            too_short = length
        elif -descent * (length - too_short) <= rounding:
            break
        else:
            too_long = length
        length = 3 * length if too_long == np.inf else (2 * too_short + too_long) / 3
    return best


def gradient_descent(objective: Objective, start: Floats, l1: Floats | None) -> Iterator[Step]:
    """Yield proximal gradient steps. The rate halves when too large, and creeps back up."""
    point = _evaluate(objective, l1, start)
    rate = 1.0
    while True:
        x = point.x - rate * point.gradient
        trial = _evaluate(objective, l1, x if l1 is None else _shrink(x, rate * l1))
        move = trial.x - point.x
        if not move.any():
            return
        promised = float(move @ move) / rate
        if trial.value < point.value - promised / 2:
            point = trial
            rate *= 1.2
            yield Step(point, promised, _least_subgradient(point, l1))
        else:
            rate /= 2
