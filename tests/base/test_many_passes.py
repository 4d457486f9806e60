"""The copy of a frame or Fortran array into row order."""

import numpy as np
import pytest

from hornbeam._base.numeric import for_many_passes
from hornbeam._data.input import Table


@pytest.mark.parametrize(
    ("dtypes", "copied"),
    [
        (["u1"] * 3, "u1"),
        (["f4"] * 3, "f4"),
        (["f4", "i2", "f4"], "f4"),
        (["i8", "f8", "i4"], "f8"),
        (["u1", "u1", "f8"], None),
    ],
)
def test_columns_are_copied_into_rows_unless_that_would_widen_them(dtypes, copied):
    X = np.random.default_rng(0).integers(0, 200, (70_001, 6))
    table = Table(tuple(X[:, [j]].astype(dtype)[::-1] for j, dtype in enumerate(dtypes * 2)))
    found = for_many_passes(table, 2)
    if copied is None:
        assert found is table
        return
    assert found.blocks[0].dtype == copied
    assert found.blocks[0].flags.c_contiguous
    np.testing.assert_array_equal(found.blocks[0], X[::-1])
