"""One-against-the-rest margin models: choosing the core's solver for a table, and calling it."""

from typing import NamedTuple

import numpy as np

from hornbeam import _core
from hornbeam._input import SparseRows, Table
from hornbeam._numeric import dense_view, require_finite, view
from hornbeam._progress import Progress
from hornbeam._targets import Floats, Labels

# The whole Hessian is used up to this many columns, if it costs no more than this many passes.
MAX_HESSIAN_COLUMNS = 1024
MAX_HESSIAN_PASSES = 3000


class MarginModels(NamedTuple):
    coefficients: Floats  # by model: the columns', and then the constant's
    steps: int
    converged: bool


def fit_margins(
    table: Table,
    labels: Labels,
    weights: tuple[Floats, Floats],
    models: int,
    settings: _core.MarginSettings,
    seed: int,
    threads: int,
    progress: Progress,
) -> MarginModels:
    """`weights` are each row's in its own class's model, and in the others."""
    solver, features = _choose(table, settings)
    first_label = 1 if models == 1 else 0
    fits = _core.fit_margins(
        features, labels, *weights, first_label, models, solver, settings, seed, threads, progress
    )
    coefficients, steps, converged = zip(*fits, strict=True)
    return MarginModels(np.array(coefficients), max(steps), all(converged))


def _choose(
    table: Table, settings: _core.MarginSettings
) -> tuple[_core.MarginSolver, _core.Features]:
    rows, columns = table.shape
    row_size = len(table.sparse.values) / rows if table.sparse else columns
    is_narrow = columns <= MAX_HESSIAN_COLUMNS and columns**2 <= MAX_HESSIAN_PASSES * row_size
    if (
        settings.loss != _core.MarginLoss.logistic
        and is_narrow
        and (columns <= 4 * rows or columns < 100)
    ):
        return _core.MarginSolver.newton_by_rows, dense_view(table)
    if not settings.is_l1:
        return _core.MarginSolver.dual, view(table if table.sparse else table.by_rows())
    require_finite(table, 1)
    matrix = table.as_sparse().sparse
    assert matrix is not None
    transpose = SparseRows.of(matrix.to_scipy().T.tocsr())
    return _core.MarginSolver.newton_by_columns, view(Table(sparse=transpose))
