"""Choosing a tree's size: the cost-complexity path, cross-validation on it, and held-out losses."""

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Bunch

from hornbeam import _core
from hornbeam._base.threads import thread_count
from hornbeam._data.targets import Floats
from hornbeam._trees.base import TreeModel
from hornbeam._trees.magnitudes import SQUARABLE_EXPONENT, rescaled
from hornbeam._trees.targets import RegressionTargets, Targets, Training, targets_of

FOLDS = 10

# Alphas are small fractions of the root's impurity. Under this, they would round to 0.
SMALLEST_IMPURITY = 1e-290

# Pairs of a row and a node on its path, times outputs, that are scored at once.
MAX_VISITS = 1 << 20


def pruning_path(tree: _core.Forest) -> Bunch:
    """The alphas at which the tree shrinks, and the total impurity of its leaves from each on."""
    nodes = _core.Nodes(tree)
    arrays, alphas = nodes.arrays(), nodes.pruning_alphas()
    weights, parents = arrays["weighted_n_node_samples"], arrays["parent"]
    costs = arrays["impurity"] * (weights / weights[0])
    # One step for each subtree that goes as a whole, as equal alphas may lie in separate ones.
    is_step = (arrays["feature"] >= 0) & ((parents < 0) | (alphas < alphas[parents]))
    steps = np.append(0.0, np.sort(alphas[is_step]))
    impurities = _totals(nodes, costs, steps)
    impurities[0] = costs[arrays["feature"] < 0].sum()
    return Bunch(ccp_alphas=steps, impurities=impurities)


def node_losses(
    targets: Targets,
    nodes: _core.Nodes,
    leaves: NDArray[np.int64],
    y: NDArray[np.generic],
    weights: Floats,
    largest_target: float = 0,
) -> Floats:
    """What each node, as a leaf, would lose on the rows that pass through it.

    The unit keeps squares finite. It is the same for all trees whose targets are within
    `largest_target` in size.
    """
    decided = targets.decide(nodes.values())
    if isinstance(targets, RegressionTargets):
        decided, y, _ = rescaled(decided, y, np.array(largest_target), exponent=SQUARABLE_EXPONENT)
    depth = int(nodes.arrays()["depth"].max()) + 1
    step = max(1, MAX_VISITS // (depth * y.shape[1]))
    losses = np.zeros(len(nodes))
    for first in range(0, len(leaves), step):
        starts, visited = nodes.paths(leaves[first : first + step])
        rows = first + np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        by_visit = targets.losses(decided[visited], y[rows])
        losses += np.bincount(visited, by_visit * weights[rows], len(losses))
    return losses


def cross_validate_alpha(
    model: TreeModel, training: Training, grower: _core.Grower, tree: _core.Forest, seed: int
) -> float:
    """Breiman's method: one tree per fold is scored at an alpha from each step of `tree`'s path."""
    path = pruning_path(tree)
    if tree.largest_tree > 1 and path.impurities[-1] < SMALLEST_IMPURITY and not tree.task.classes:
        raise ValueError('The targets are too small for ccp_alpha="cv". Multiply them by a factor.')
    steps = np.unique(path.ccp_alphas)
    # The last stands for all that leave only the root.
    tried = np.append(np.sqrt(steps[:-1]) * np.sqrt(steps[1:]), np.inf)
    count = len(training.y)
    weights = np.ones(count) if training.weights is None else training.weights
    targets = targets_of(model)
    y = targets.numbered(training.y)
    # Dealing out the rows in order of target gives the folds the same mix.
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(weights))
    rows = rows[np.argsort(y[rows, 0], kind="stable")]
    totals = np.zeros(len(tried))
    # Twice, as rounding may take a mean past the largest target.
    largest, (fractions,) = 2.0 * np.abs(y).max(), rescaled(weights)
    for fold in range(min(FOLDS, len(rows)) if len(steps) > 1 else 0):
        held, rest = rows[fold::FOLDS], weights.copy()
        rest[held] = 0
        grown, leaves = grower.grow_one(
            _core.Sampler(count, rest, 0), seed, thread_count(model.n_jobs)
        )
        nodes = _core.Nodes(grown)
        losses = node_losses(targets, nodes, leaves[held], y[held], fractions[held], largest)
        totals += _totals(nodes, losses, tried)
    best = np.flatnonzero(totals <= totals.min() + 1e-12 * totals.max())[-1]  # the smallest tree
    return float(tried[best] if best + 1 < len(tried) else steps[-1])


def _totals(nodes: _core.Nodes, costs: Floats, tried: Floats) -> Floats:
    """The sum of `costs` over the leaves that remain at each alpha."""
    arrays, alphas = nodes.arrays(), nodes.pruning_alphas()
    is_split = arrays["feature"] >= 0
    rises = (costs - np.bincount(arrays["parent"][1:], costs[1:], len(costs)))[is_split]
    order = np.argsort(alphas[is_split], kind="stable")
    gone = np.searchsorted(alphas[is_split][order], tried, side="right")
    return np.asarray(costs[~is_split].sum() + np.append(0, np.cumsum(rises[order]))[gone])
