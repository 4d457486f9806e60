"""An equivalent problem for columns whose offsets are huge beside their spreads, like timestamps.

A free intercept absorbs the offsets. Without one such columns are all but parallel, and no solver
can find their differences. They are then replaced by combinations in which the offsets cancel,
chosen so that the penalty, and so the optimum, stays the same.
"""

from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hornbeam._base.numeric import is_mostly_zeros, require_finite
from hornbeam._data.input import SparseRows, Table
from hornbeam._data.offsets import Columns, find_offsets
from hornbeam._data.rows import Rows
from hornbeam._data.scaling import is_constant
from hornbeam._data.targets import Floats

# An offset is huge if it is this many times the distance of most values from it.
MIN_OFFSET_RATIO = 1e4

# Under an L1 penalty each pair of such columns adds a column. This allows all pairs of 16.
MAX_PAIRS = 120


class Basis(NamedTuple):
    """A table of the kept columns and then the new ones, and the way between the two models."""

    table: Table
    kept: Columns
    replaced: Columns
    to_replaced: Floats  # new coefficients times this give those of the replaced columns
    from_replaced: Floats  # and back
    centres: Floats  # what the free intercept has absorbed, by replaced column
    constant: float  # if not 0, a penalised column of this value is the last of those replaced

    def to_original(self, coef: Floats, intercept: Floats) -> tuple[Floats, Floats]:
        original = np.empty((len(coef), len(self.kept) + len(self.replaced)))
        original[:, self.kept] = coef[:, : len(self.kept)]
        replaced = coef[:, len(self.kept) :] @ self.to_replaced
        original[:, self.replaced] = replaced[:, : len(self.replaced)]
        if self.constant:
            return original, replaced[:, -1] * self.constant
        return original, intercept - replaced @ self.centres

    def from_original(self, coef: Floats, intercept: Floats) -> tuple[Floats, Floats]:
        replaced = coef[:, self.replaced]
        if self.constant:
            replaced = np.column_stack([replaced, intercept / self.constant])
        new = np.hstack([coef[:, self.kept], replaced @ self.from_replaced])
        return new, intercept * (not self.constant) + replaced @ self.centres


def remove_offsets(
    table: Table, rows: Rows, is_free: bool, is_l1: bool, constant: float = 0
) -> Basis | None:
    """For a solver that centres dense columns itself if the intercept `is_free`."""
    if is_free:
        return _centre_offsets(table, rows) if is_mostly_zeros(table) else None
    return cancel_offsets(table, rows, constant, is_l1)


def _centre_offsets(table: Table, rows: Rows) -> Basis | None:
    """For a model with a free intercept. A sparse table stays so, as these columns are full."""
    columns, offsets = find_offsets(table, rows, MIN_OFFSET_RATIO)
    if not len(columns):
        return None
    centred, same = _centred(table, rows, columns, offsets), np.eye(len(columns))
    return Basis(*_replace(table, columns, centred), columns, same, same, offsets, 0)


def cancel_offsets(table: Table, rows: Rows, constant: float, is_l1: bool) -> Basis | None:
    """For a model with no intercept, or with a penalised column of value `constant` as one.

    The new coefficients have the same L1 norm if `is_l1`, and otherwise the same L2 norm.
    """
    columns, offsets = find_offsets(table, rows, MIN_OFFSET_RATIO)
    if not len(columns):
        return None
    centred = _centred(table, rows, columns, offsets)
    if constant:
        offsets, centred = np.append(offsets, constant), np.pad(centred, ((0, 0), (0, 1)))
    to_replaced, from_replaced, left = (_pairs if is_l1 else _reflection)(offsets)
    combined = centred @ to_replaced.T + left
    # Of proportional columns only rounding errors are left, which a solver must not magnify.
    noise = np.finfo(np.float64).eps * (np.abs(to_replaced) @ np.abs(offsets))
    combined *= np.abs(combined[rows]).max(axis=0) > noise
    new, kept = _replace(table, columns, combined)
    return Basis(new, kept, columns, to_replaced, from_replaced, 0 * offsets, constant)


def _reflection(offsets: Floats) -> tuple[Floats, Floats, Floats]:
    """Householder's, which keeps the L2 norm and leaves one column with all of the offset."""
    largest = np.abs(offsets).argmax()
    left = np.zeros(len(offsets))
    left[largest] = -offsets[largest] * np.linalg.norm(offsets / offsets[largest])
    normal = (offsets - left) / offsets[largest]
    matrix = np.eye(len(offsets)) - np.outer(normal, normal) * (2 / (normal @ normal))
    return matrix, matrix, left


def _pairs(offsets: Floats) -> tuple[Floats, Floats, Floats]:
    """The columns themselves, and for each pair the direction of L1 norm 1 that has no offset.

    Those are the corners of the L1 ball among the models without an offset, so the least penalty
    of any model is the same with them as without.
    """
    count = len(offsets)
    pairs = [*islice(combinations(np.argsort(-np.abs(offsets)), 2), max(MAX_PAIRS, count))]
    directions = np.eye(count + len(pairs), count)
    for direction, (j, k) in zip(directions[count:], pairs, strict=True):
        direction[[j, k]] = np.array([offsets[k], -offsets[j]]) / np.abs(offsets[[j, k]]).sum()
    return directions, np.eye(count, len(directions)), np.pad(offsets, (0, len(pairs)))


def _centred(table: Table, rows: Rows, columns: Columns, offsets: Floats) -> Floats:
    require_finite(table, 1)  # while an error can still name the user's column
    if table.sparse:
        values = list(table.sparse.to_scipy()[:, columns].toarray().T)
    else:
        values = [table.column(j).values for j in columns.tolist()]
    varies = [not is_constant(column[rows]) for column in values]
    return np.asarray((np.column_stack(values) - offsets) * varies)


def _replace(table: Table, columns: Columns, new: Floats) -> tuple[Table, Columns]:
    kept = np.delete(np.arange(table.shape[1]), columns)
    if table.sparse:
        parts = [table.sparse.to_scipy()[:, kept], sparse.csr_array(new)]
        return Table(sparse=SparseRows.of(sparse.hstack(parts, format="csr"))), kept
    values = [*(table.column(j).values for j in kept.tolist()), *new.T]
    return Table(tuple(column[:, np.newaxis] for column in values)), kept
