"""The packed walk reaches the leaves that a naive reading of `tree_` does."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import TREE_MODELS, output, small, table
from hornbeam import DecisionTreeRegressor, RandomForestRegressor, _core
from hornbeam._trees.ensemble import TreeEnsemble
from oracle import descend


@given(
    seed=st.integers(0, 2**32),
    columns=st.sampled_from([1, 2, 3, 7, 8, 15, 16, 17, 40]),
    scale=st.sampled_from([1, 1e-42, 1e39]),
    offset=st.sampled_from([0, 1.7e9]),
    missing=st.sampled_from([0, 0.2]),
)
def test_rows_at_and_beside_every_threshold(instruction_set, seed, columns, scale, offset, missing):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(80, columns)) + offset * rng.integers(0, 2, columns)) * scale
    X[rng.random(X.shape) < missing] = np.nan
    forest = RandomForestRegressor(3, random_state=0).fit(X, rng.normal(size=80))
    thresholds = np.concatenate([tree.tree_.threshold for tree in forest])
    thresholds = thresholds[np.isfinite(thresholds) & (thresholds != -2)]
    pool = np.concatenate(
        [thresholds, np.nextafter(thresholds, np.inf), np.nextafter(thresholds, -np.inf), [-0.0]]
    )
    queries = np.vstack([X, rng.choice(pool, (300, columns))])
    queries[rng.random(queries.shape) < missing] = np.nan
    for rows in (queries, queries.clip(-1e38, 1e38).astype(np.float32)):
        np.testing.assert_array_equal(
            forest.apply(rows).T, [descend(t.tree_, rows) for t in forest]
        )


def test_children_too_far_away_for_a_narrow_node():
    # 2^20 columns leave 10 bits for the distance to a child. They all view the same memory.
    rng = np.random.default_rng(0)
    x, y = rng.permutation(2048).astype(np.float32), rng.normal(size=2048)
    narrow = DecisionTreeRegressor().fit(x[:, None], y + x)
    forest = narrow._forest
    wide = _core.Forest.from_arrays(
        _core.Task(2**20, 0, forest.task.criterion, 1, False, []), forest.to_arrays(1), 1
    )
    rows = np.broadcast_to(x[:40, None], (40, 2**20))
    np.testing.assert_array_equal(
        TreeEnsemble(wide).leaves((rows,))[:, 0], narrow.apply(x[:40, None])
    )
    for name, array in wide.to_arrays(1).items():
        np.testing.assert_array_equal(array, forest.to_arrays(1)[name])


@pytest.mark.parametrize("cls", TREE_MODELS)
def test_a_rows_prediction_does_not_depend_on_its_batch(cls):
    model = small(cls, min_samples_leaf=3).fit(*table(missing=0.1))
    X = table(rows=9000, missing=0.0001, seed=1)[0]
    whole = output(model, X)
    for size in (1, 7, 600):
        parts = [output(model, X[start : start + size]) for start in range(0, 20 * size, size)[:15]]
        np.testing.assert_array_equal(np.concatenate(parts), whole[: 15 * size])


def test_the_arrays_of_a_tree_cannot_be_edited():
    tree = DecisionTreeRegressor().fit(*table()).tree_
    for array in (tree.threshold, tree.value):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
