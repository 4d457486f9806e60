"""Probabilities from the values of one machine for each pair of classes."""

import numpy as np
from scipy.special import expit

from hornbeam._data.targets import Floats

# Keeps a pair from ruling a class out altogether.
MIN_PROBABILITY = 1e-7
MAX_NEWTON_STEPS = 100


def fit_sigmoid(first: Floats, second: Floats) -> Floats:
    """Platt's A and B, from the held-out values of each class: P(first) is expit(-A value - B)."""
    sizes = np.array([len(first), len(second)])
    weights = np.array([0, np.log((sizes[1] + 1) / (sizes[0] + 1))])
    if not sizes.all():
        return np.array([0, -50.0 if sizes[0] else 50.0])
    # Targets short of 0 and 1 keep the optimum finite when the classes are separable.
    targets = np.repeat([1 / (sizes[0] + 2), (sizes[1] + 1) / (sizes[1] + 2)], sizes)
    values = np.concatenate([first, second])
    design = np.array([values, np.ones(len(values))])

    def loss_at(point: Floats) -> float:
        scores = point @ design
        softplus = np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores)))
        return float(softplus.sum() - targets @ scores)

    loss = loss_at(weights)
    for _ in range(MAX_NEWTON_STEPS):
        fitted = expit(weights @ design)
        gradient = design @ (fitted - targets)
        hessian = (design * (fitted * (1 - fitted))) @ design.T
        step = np.linalg.lstsq(hessian, gradient, rcond=None)[0]
        while (gain := gradient @ step) > 1e-10 * loss:
            if (trial := loss_at(weights - step)) <= loss - 1e-4 * gain:
                break
            step /= 2
        else:
            break
        weights, loss = weights - step, trial
    return weights


def couple(values: Floats, factors: Floats, intercepts: Floats, classes: int) -> Floats:
    """The class probabilities that agree best with the pairs' (Wu, Lin and Weng 2004, method 2)."""
    wins = expit(-(values * factors + intercepts)).clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    if classes == 2:
        return np.hstack([wins, 1 - wins])
    first, second = np.triu_indices(classes, 1)
    # They minimise p'Qp where p adds up to 1, so they are a multiple of the x in (Q + 1)x = 1.
    system, beats = np.zeros((2, len(values), classes, classes))
    beats[:, first, second], beats[:, second, first] = wins, 1 - wins
    np.subtract(1, beats * beats.transpose(0, 2, 1), out=system)
    system[:, range(classes), range(classes)] += np.einsum("nij,nij->nj", beats, beats)
    solution = np.linalg.solve(system, np.ones((1, classes, 1)))[..., 0].clip(np.finfo(float).tiny)
    return np.asarray(solution / solution.sum(axis=1, keepdims=True))
