"""The scaling policy that the learners and encoders share."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from hornbeam._data.input import table_of_matrix
from hornbeam._data.scaling import (
    RunningMoments,
    column_moments,
    is_constant,
    sparse_scales,
    sparse_sizes,
)

ROWS = 500
STEPS = np.arange(ROWS) % 20
NOISE = np.random.default_rng(0).normal(size=ROWS)


def total(terms, dtype):
    fractions = np.random.default_rng(1).dirichlet([1] * terms, ROWS).astype(dtype)
    return fractions.cumsum(axis=1)[:, -1]


CONSTANT = {
    "few terms": total(5, "f8"),
    "many terms": total(3000, "f8"),
    "large": total(5, "f8") * 1e20,
    "negative": total(50, "f8") * -100,
    "float32": total(5, "f4"),
    "float32, many terms": total(500, "f4"),
    "float32, widened": total(20, "f4").astype("f8"),
    "difference": total(20, "f8") - 1,
    "float32 difference": total(20, "f4") - 1,
}
VARYING = {
    "seconds": 1.7e9 + STEPS,
    "microseconds": 1.7e15 + STEPS,
    "nanoseconds": 1_700_000_000_000_000_000 + STEPS * 1000,
    "float32 seconds": (1.7e9 + STEPS * 180).astype("f4"),
    "float32 offset": (1e6 + NOISE).astype("f4"),
    "offset": 1e12 + NOISE / 4,
    "halves": 1e6 + STEPS % 2 / 2,
    "rare flag": 1e9 + (np.arange(ROWS) == 7),
    "small unit": NOISE * 1e-17,
    "small binary unit": STEPS * 2.0**-40,
}


def moments_of(X):
    rows = np.arange(X.shape[0], dtype=np.int32)
    return table_of_matrix(X), rows, np.full(len(rows), 1 / len(rows))


@pytest.mark.parametrize("name", [*CONSTANT, *VARYING])
def test_only_rounding_counts_as_constant(name):
    values, expected = (CONSTANT | VARYING)[name], name in CONSTANT
    assert values.min() < values.max()
    assert is_constant(values) == expected
    column = values[:, np.newaxis]
    for X in (column, csr_array(column)):
        assert (column_moments(*moments_of(X), 1).deviations[0] == 0) == expected


@pytest.mark.parametrize("size", [1, 7, 250])
def test_running_moments_are_those_of_all_rows(size):
    constant = [CONSTANT[name] for name in ("few terms", "float32", "difference")]
    X = np.column_stack([NOISE * 1e200, 1.7e9 + STEPS, np.arange(ROWS) > 300, *constant])
    running = None
    for batch in np.split(X, range(size, ROWS, size)):
        moments = RunningMoments.of_dense(*moments_of(batch), len(batch), 1)
        running = moments if running is None else running.merged(moments)
    expected = [NOISE.std() * 1e200, STEPS.std(), X[:, 2].std(), 0, 0, 0]
    np.testing.assert_allclose(running.deviations, expected, rtol=1e-6)
    np.testing.assert_allclose(running.means[:5], X.mean(axis=0)[:5])
    assert running.binary.tolist() == [0, 0, 1, 0, 0, 0]


def test_large_sparse_columns_are_scaled_down():
    X = csr_array([[1e-6, 2, 0, 300, 1e250], [0, 1, 0, 0, 0], [1e-6, 0, 0, -300, 0]])
    filled, sizes = sparse_sizes(*moments_of(X))
    np.testing.assert_allclose(filled * 3, [2, 2, 0, 2, 1])
    np.testing.assert_allclose(sparse_scales(sizes), [1, 1, 1, 300, 1e250])
