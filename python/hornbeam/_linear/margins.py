"""Margin models: choosing the core's solver for a table, and calling it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hornbeam import _core
from hornbeam._base.numeric import (
    dense_view,
    for_many_passes,
    is_mostly_zeros,
    linear_scores,
    require_finite,
    view,
)
from hornbeam._base.progress import Progress
from hornbeam._data.input import SparseRows, Table
from hornbeam._data.rows import weight_fractions, weighted_rows
from hornbeam._data.scaling import column_moments, sparse_sizes
from hornbeam._data.targets import Floats, Labels

# The whole Hessian is used up to this many columns, if it costs no more than this many passes.
MAX_HESSIAN_COLUMNS = 1024
MAX_HESSIAN_PASSES = 3000

# Unconverged dual descent has failed if it leaves this fraction of the first objective.
FAILED_FRACTION = 0.5

# The Crammer-Singer solver scales down columns whose root mean square is larger.
MAX_UNSCALED_SIZE = 2


class MarginModels(NamedTuple):
    coefficients: Floats  # by model: the columns', and then the constant's
    steps: int
    converged: bool

    def split(self, constant: float) -> tuple[Floats, Floats]:
        """As `coef_` and `intercept_`."""
        return np.ascontiguousarray(self.coefficients[:, :-1]), self.coefficients[:, -1] * constant


def fit_margins(
    table: Table,
    labels: Labels,
    weights: Sequence[Floats],
    models: int,
    settings: _core.MarginSettings,
    seed: int,
    threads: int,
    progress: Progress,
    suits_dual: bool = True,
) -> MarginModels:
    """`weights` are each row's in its own class's model, and in the others."""
    first_label = 1 if models == 1 else 0

    def fit(solver: _core.MarginSolver, features: _core.Features) -> MarginModels:
        targets = labels, weights[0], weights[1], first_label, models
        fits = _core.fit_margins(features, *targets, solver, settings, seed, threads, progress)
        coefficients, steps, converged = zip(*fits, strict=True)
        return MarginModels(np.array(coefficients), max(steps), all(converged))

    def objectives(coefficients: Floats) -> Floats:
        coef, intercept = coefficients[:, :-1], coefficients[:, -1] * settings.constant
        scores = linear_scores(view(table), np.ascontiguousarray(coef), intercept, threads)
        is_positive = labels[:, np.newaxis] == first_label + np.arange(models)
        losses = np.maximum(1 - np.where(is_positive, scores, -scores), 0)
        losses **= 1 if settings.loss == _core.MarginLoss.hinge else 2
        losses *= np.where(is_positive, weights[0][:, np.newaxis], weights[1][:, np.newaxis])
        return np.asarray(losses.sum(axis=0) + np.square(coefficients).sum(axis=1) / 2)

    solver, features = _choose(table, settings, suits_dual, threads)
    found = fit(solver, features)
    if found.converged or solver != _core.MarginSolver.dual:
        return found
    # A huge column stalls dual descent, even at a model far worse than none. Newton's method
    # ignores the columns' units, and only ever lowers the objective.
    reached = objectives(found.coefficients)
    if (reached <= FAILED_FRACTION * objectives(0 * found.coefficients)).all():
        return found
    again = fit(*_choose(table, settings, False, threads))
    is_worse = reached < objectives(again.coefficients)
    again.coefficients[is_worse] = found.coefficients[is_worse]
    return again


def fit_crammer_singer(
    table: Table,
    labels: Labels,
    costs: Floats,
    classes: int,
    settings: _core.MarginSettings,
    seed: int,
) -> MarginModels:
    """One model of all the classes. For two, it is the second's less the first's."""
    rows = weighted_rows(len(labels), costs)
    fractions = weight_fractions(rows, costs)
    if table.sparse:
        filled, sizes = sparse_sizes(table, rows, fractions)
        sizes *= np.sqrt(filled)
    else:
        table = table.by_rows()
        sizes = np.hypot(*column_moments(table, rows, fractions, 1)[:2])
    # Under a strong penalty, even large columns do not slow the solver.
    usual = max(1, 1 / np.sqrt(costs.sum()))
    factors = usual / np.where(sizes > MAX_UNSCALED_SIZE * usual, sizes, usual)
    features = view(table, None, None if (factors == 1).all() else factors)
    flat, steps, converged = _core.fit_crammer_singer(
        features, factors, labels, classes, costs, settings, seed
    )
    by_class = flat.reshape(classes, -1)
    return MarginModels(by_class[1:] - by_class[:1] if classes == 2 else by_class, steps, converged)


def _choose(
    table: Table, settings: _core.MarginSettings, suits_dual: bool, threads: int
) -> tuple[_core.MarginSolver, _core.Features]:
    rows, columns = table.shape
    row_size = len(table.sparse.values) / rows if table.sparse else columns
    is_narrow = columns <= MAX_HESSIAN_COLUMNS and columns**2 <= MAX_HESSIAN_PASSES * row_size
    has_enough_rows = columns <= 4 * rows or columns < 100
    is_logistic = settings.loss == _core.MarginLoss.logistic
    if is_narrow and has_enough_rows and not (is_logistic and is_mostly_zeros(table)):
        return _core.MarginSolver.newton_by_rows, dense_view(for_many_passes(table, threads))
    if is_logistic and not settings.is_l1:
        return _core.MarginSolver.newton_by_gradients, view(table)
    if suits_dual and not settings.is_l1:
        return _core.MarginSolver.dual, view(table if table.sparse else table.by_rows(threads))
    require_finite(table, 1)
    matrix = table.as_sparse().sparse
    assert matrix is not None
    transpose = SparseRows.of(matrix.to_scipy().T.tocsr())
    return _core.MarginSolver.newton_by_columns, view(Table(sparse=transpose))
