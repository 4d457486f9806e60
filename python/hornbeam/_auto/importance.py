"""Permutation importances of an automatic model's columns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from sklearn.utils import Bunch

from hornbeam._auto.scoring import Scoring
from hornbeam._auto.tables import Input
from hornbeam._data.input import Table


def permutation_importance(model: Any, X: Input, scoring: Scoring, repeats: int) -> Bunch:
    rows, columns = X.shape
    score, random = scoring.on(np.arange(rows)), np.random.default_rng(model._seed())
    unshuffled = score(model._blend(X))
    scores = [
        [score(model._blend(_shuffled(X, j, random.permutation(rows)))) for _ in range(repeats)]
        for j in range(columns)
    ]
    importances = scoring.sign * (np.array(scores) - unshuffled)
    return Bunch(
        importances=importances,
        importances_mean=importances.mean(axis=1),
        importances_std=importances.std(axis=1),
    )


def _shuffled(X: Input, column: int, order: NDArray[np.intp]) -> Input:
    if not isinstance(X, Table):
        cells = X.tocoo()
        rows = np.where(cells.col == column, order[cells.row], cells.row)
        return coo_array((cells.data, (rows, cells.col)), X.shape).tocsr()
    columns = [X.column(j) for j in range(X.shape[1])]
    columns[column] = columns[column].take(order)
    return Table(names=X.names, columns=tuple(columns))
