"""Any table as standardised numbers, for the learners that take nothing else."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import TransformerMixin
from sklearn.pipeline import Pipeline

from hornbeam._estimator import Estimator
from hornbeam._input import Table, read_columns_for_fit
from hornbeam._schema import learn_schema

# The commonest levels of a column get one each, and the others none.
MAX_LEVELS = 50


class NumericEncoder(TransformerMixin, Estimator):
    """Levels become columns of 0 and 1. Numbers and times are standardised.

    A gap becomes the mean, and a column that had gaps in `fit` gains one that marks them. A sparse
    matrix is left as it is.
    """

    _state_names = Estimator._state_names | {"_schema", "_means", "_scales", "_marked"}
    _model_name = "_schema"

    def fit(self, X: Any, y: Any = None) -> Self:
        with self._fitting() as draft:
            table = read_columns_for_fit(draft, X)
            draft._schema = learn_schema(table, set())
            if not table.sparse:
                draft._learn(Table(tuple(draft._schema.encode(table))))
        return self

    def transform(self, X: Any) -> Any:
        self._require_fitted()
        if issparse(X) != ("_means" not in vars(self)):
            raise ValueError("X must be sparse if it was in fit, and dense if it was dense.")
        if issparse(X):
            return X
        table = Table(tuple(self._schema.read(self, X)))
        numeric = np.flatnonzero(self._scales)
        # Built by columns, each of which is then in one piece.
        out = np.empty((len(numeric) + len(self._marked), table.shape[0]), np.float32)
        for row, j in zip(out, numeric.tolist(), strict=False):
            values = (table.column(j).values - self._means[j]) / self._scales[j]
            row[:] = np.where(np.isnan(values), 0, values)
        for row, (j, level) in zip(out[len(numeric) :], self._marked.tolist(), strict=True):
            values = table.column(j).values
            row[:] = np.isnan(values) if self._scales[j] else values == level
        return np.ascontiguousarray(out.T)

    def _learn(self, table: Table) -> None:
        self._means, self._scales = np.zeros((2, table.shape[1]))  # a scale of 0 is for levels
        marked: list[tuple[int, int]] = []
        for j in range(table.shape[1]):
            values = table.column(j).values
            if self._schema[j].kind == "levels":
                marked += [(j, level) for level in _commonest(values)]
                continue
            present = values[~np.isnan(values)].astype(np.float64)
            if not np.isfinite(present).all():
                name = getattr(self, "feature_names_in_", range(table.shape[1]))[j]
                raise ValueError(f"Column {name!r} of X contains infinity.")
            varies = len(present) > 0 and present.min() < present.max()
            self._means[j], self._scales[j] = (
                (present.mean(), present.std()) if varies else (present[:1].sum(), 1)
            )
            marked += [(j, -1)] * (len(present) < len(values))
        self._marked = np.array(marked, np.int64).reshape(-1, 2)


def _commonest(codes: NDArray[Any]) -> list[int]:
    """A gap, which is -1, counts as a level."""
    levels, counts = np.unique(codes, return_counts=True)
    return sorted(map(int, levels[np.argsort(-counts, kind="stable")[:MAX_LEVELS]]))


def with_encoding(learner: Any) -> Any:
    """The learner, behind an encoder if it takes only numbers."""
    if learner.__sklearn_tags__().input_tags.allow_nan:
        return learner
    return Pipeline([("encode", NumericEncoder()), ("learn", learner)])
