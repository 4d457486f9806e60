"""A naive, sort-based statement of what a tree must be. It fractions nothing with the core."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Rules:
    criterion: str
    max_depth: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0


def row_sums(criterion, y, weights):
    """What each row adds to the sums of its side."""
    if criterion == "squared_error":
        centred = y - np.median(y)
        return weights[:, None] * np.column_stack([np.ones(len(y)), centred, centred**2])
    return weights[:, None] * (y[:, None] == np.unique(y))


def cost(criterion, sums):
    """Weight times impurity."""
    if criterion == "squared_error":
        return sums[..., 2] - sums[..., 1] ** 2 / sums[..., 0]
    weight = sums.sum(axis=-1)
    fractions = sums / weight[..., None]
    if criterion == "gini":
        return weight * (1 - (fractions**2).sum(axis=-1))
    if criterion == "entropy":
        return -(sums * np.log2(np.where(fractions > 0, fractions, 1))).sum(axis=-1)
    return weight - sums.max(axis=-1)


def lowest_cost(X, sums, weights, rules, min_weight):
    """The children's cost at the best allowed split of any column, or infinity."""
    best = np.inf
    sizes = np.arange(1, len(X))
    for column in X.T:
        for missing_as in (np.inf, -np.inf):
            values = np.where(np.isnan(column), missing_as, column)
            order = np.argsort(values, kind="stable")

            def sides(amounts, order=order):
                ordered = amounts[order]
                return ordered.cumsum(axis=0)[:-1], ordered[::-1].cumsum(axis=0)[-2::-1]

            allowed = values[order][1:] > values[order][:-1]
            allowed &= np.minimum(sizes, len(X) - sizes) >= rules.min_samples_leaf
            allowed &= np.minimum(*sides(weights)) >= min_weight
            costs = sum(cost(rules.criterion, side[allowed]) for side in sides(sums))
            best = min(best, costs.min(initial=np.inf))
    return best


def goes_left(tree, node, X):
    values = X[:, tree.feature[node]].astype(np.float64)
    return np.where(
        np.isnan(values), bool(tree.missing_go_to_left[node]), values <= tree.threshold[node]
    )


def descend(tree, X):
    """The leaf of each row, read off the arrays of `tree_`."""
    leaves = np.empty(len(X), int)
    pending = [(0, np.arange(len(X)))]
    while pending:
        node, rows = pending.pop()
        if tree.children_left[node] < 0:
            leaves[rows] = node
        elif len(rows):
            left = goes_left(tree, node, X[rows])
            pending.append((tree.children_left[node], rows[left]))
            pending.append((tree.children_right[node], rows[~left]))
    return leaves


def check_statistics(tree, node, y, weights, impurity, criterion):
    assert tree.n_node_samples[node] == len(y)
    np.testing.assert_allclose(tree.weighted_n_node_samples[node], weights.sum(), rtol=1e-12)
    if criterion == "squared_error":
        rounding = 1e-13 * np.abs(y).max()
        assert abs(tree.value[node, 0, 0] - np.average(y, weights=weights)) <= rounding
        assert abs(tree.impurity[node] - impurity) <= (1e-9 * np.ptp(y) + rounding) * np.ptp(y)
    else:
        fractions = np.bincount(y, weights, tree.max_n_classes) / weights.sum()
        assert np.abs(tree.value[node, 0] - fractions).max() <= 1e-12
        assert abs(tree.impurity[node] - impurity) <= 1e-12


def check_tree(tree, X, y, weights, rules):
    """Assert that each split is a best allowed one, and that each leaf had to be a leaf."""
    total = weights.sum()
    min_weight = rules.min_weight_fraction_leaf * total
    pending = [(0, np.flatnonzero(weights), 0)]
    while pending:
        node, rows, depth = pending.pop()
        w = weights[rows]
        sums = row_sums(rules.criterion, y[rows], w)
        before = cost(rules.criterion, sums.sum(axis=0))
        check_statistics(tree, node, y[rows], w, before / w.sum(), rules.criterion)
        must_stop = (
            depth == rules.max_depth or len(rows) < rules.min_samples_split or np.ptp(y[rows]) == 0
        )
        is_leaf = tree.children_left[node] < 0
        if must_stop:
            assert is_leaf, f"node {node} should not have been split"
            continue
        spread = np.ptp(y[rows]) ** 2 if rules.criterion == "squared_error" else 1
        rounding = 1e-12 * w.sum() * spread
        best = lowest_cost(X[rows], sums, w, rules, min_weight * (1 + 1e-12))
        needed = rules.min_impurity_decrease * total
        if is_leaf:
            too_little = needed > 0 and before - best < needed + rounding
            assert best == np.inf or too_little, f"node {node} should have been split"
            continue
        left = goes_left(tree, node, X[rows])
        after = 0
        for side, child in ((left, tree.children_left[node]), (~left, tree.children_right[node])):
            assert side.sum() >= rules.min_samples_leaf
            assert w[side].sum() >= min_weight * (1 - 1e-12)
            after += cost(rules.criterion, sums[side].sum(axis=0))
            pending.append((child, rows[side], depth + 1))
        assert after <= best + rounding, f"node {node} costs {after}, but {best} was possible"
        assert before - after >= needed - rounding
