"""The columns that tell a linear model nothing, by the scaling policy's test for a constant."""

import numpy as np

from hornbeam._data.input import Table
from hornbeam._data.rows import Rows
from hornbeam._data.scaling import Flags, Moments, constant_columns, may_be_constant
from hornbeam._data.targets import Floats


def _is_redundant(means: Floats, spreads: Floats, has_intercept: bool) -> Flags:
    """Without an intercept a constant serves as one, unless it is rounding noise around 0."""
    return np.asarray(has_intercept | (spreads > 1e-3 * np.abs(means)))


def uninformative(moments: Moments, has_intercept: bool) -> Flags:
    return (moments.deviations == 0) & _is_redundant(moments.means, moments.reach, has_intercept)


def find_uninformative(
    table: Table, rows: Rows, means: Floats, spreads: Floats, has_intercept: bool
) -> Flags:
    """For a solver that has measured the columns itself. Spreads of 0 are left to it."""
    if not (candidates := may_be_constant(means, spreads)).any():
        return candidates
    candidates &= (spreads > 0) & _is_redundant(means, spreads, has_intercept)
    return constant_columns(table, rows, candidates)
