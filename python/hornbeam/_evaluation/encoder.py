"""Any table as standardised numbers, for the learners that take nothing else."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import TransformerMixin, is_classifier
from sklearn.pipeline import Pipeline

from hornbeam._base.estimator import Estimator
from hornbeam._base.sklearn_private import StrOptions
from hornbeam._data.input import Table, read_columns_for_fit
from hornbeam._data.scaling import column_moments, dense_scales, sparse_scales, sparse_sizes
from hornbeam._data.schema import learn_schema
from hornbeam._data.targets import read_labels, read_outputs
from hornbeam._evaluation.target_encoding import TargetEffects, class_targets
from hornbeam._evaluation.trial import looks_like_classes

# A column of up to this many categories is one-hot encoded. In a column of more, a category gets
# its own indicator only if it has its even part of the rows, and this many.
MAX_CATEGORIES = 50
MIN_INDICATOR_ROWS = 10


class NumericEncoder(TransformerMixin, Estimator):
    """Standardise numbers and times, and turn categories into numbers.

    A missing number becomes the mean, and a column that had any in `fit` gains one that marks
    them. Up to 50 categories become indicator columns. In a column of more, those with at least 2%
    of the rows do, and the others are target encoded, which needs y. `fit_transform` encodes each
    row from other rows' targets, so it differs from `fit` followed by `transform`. A sparse matrix
    stays sparse, with its large columns scaled down.

    Parameters
    ----------
    task : {"classification", "regression"} or None
        How to read y. By default it is guessed as in `compare`.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "task": [StrOptions({"classification", "regression"}), None]
    }
    _state_names = Estimator._state_names | {
        *("_schema", "_sparse_scales", "_means", "_scales", "_marked"),
        *("_target_encoded", "_effects"),
    }
    _model_name = "_schema"

    _marked: NDArray[np.int64]  # each indicator's column and category; -1 is for missing values
    _target_encoded: list[int]  # columns
    _effects: list[NDArray[np.float32]]  # of each: categories, then missing values, by targets

    def __init__(self, task: str | None = None) -> None:
        self.task = task

    def fit(self, X: Any, y: Any = None) -> Self:
        with self._fitting() as staged:
            staged._learn(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        with self._fitting() as staged:
            table, training_effects = staged._learn(X, y)
        if table.sparse:
            return self.transform(X)
        return self._encode(table, training_effects)

    def transform(self, X: Any) -> Any:
        self._require_fitted()
        if issparse(X) != ("_sparse_scales" in vars(self)):
            raise ValueError("X must be sparse if it was in fit, and dense if it was dense.")
        blocks = self._schema.read(self, X)
        if not issparse(X):
            return self._encode(Table(tuple(blocks)), {})
        if (self._sparse_scales == 1).all():
            return X
        scaled = X.tocsr().astype(np.result_type(X.dtype, np.float32))
        scaled.data /= self._sparse_scales[scaled.indices]
        return scaled

    def _encode(
        self, table: Table, training_effects: dict[int, tuple[NDArray[Any], TargetEffects]]
    ) -> NDArray[np.float32]:
        numeric = np.flatnonzero(self._scales)
        start = len(numeric) + len(self._marked)
        # Built by columns, each of which is then in one piece.
        width = start + sum(effects.shape[1] for effects in self._effects)
        out = np.empty((width, table.shape[0]), np.float32)
        for row, j in zip(out, numeric.tolist(), strict=False):
            values = (table.column(j).values - self._means[j]) / self._scales[j]
            row[:] = np.where(np.isnan(values), 0, values)
        for row, (j, category) in zip(out[len(numeric) :], self._marked.tolist(), strict=False):
            values = table.column(j).values
            row[:] = np.isnan(values) if self._scales[j] else values == category
        for j, effects in zip(self._target_encoded, self._effects, strict=True):
            block = out[start : (start := start + effects.shape[1])].T
            block[:] = effects[table.column(j).values.astype(np.intp)]
            if j in training_effects:
                rows, fitted = training_effects[j]
                block[rows] = fitted.cross_fitted()
        return np.ascontiguousarray(out.T)

    def _learn(self, X: Any, y: Any) -> tuple[Table, dict[int, tuple[NDArray[Any], TargetEffects]]]:
        """Return X as numbers, and by target-encoded column the rows that it encodes, and how."""
        table = read_columns_for_fit(self, X)
        self._schema = learn_schema(table, table.ordered_columns())
        rows, columns = table.shape
        if table.sparse:
            sizes = sparse_sizes(table, np.arange(rows, dtype=np.int32), np.full(rows, 1 / rows))[1]
            self._sparse_scales = sparse_scales(sizes)
            return table, {}
        names = [table.name(j) for j in range(columns)]
        table = Table(tuple(self._schema.encode(table)))
        self._means, self._scales = np.zeros((2, columns))  # a scale of 0 is for categories
        marked: list[tuple[int, int]] = []
        training_effects, targets = {}, None
        for j, name in enumerate(names):
            values = table.column(j).values
            if self._schema[j].kind != "categories":
                present = values[~np.isnan(values)]
                if not np.isfinite(present).all():
                    raise ValueError(f"Column {name!r} of X contains infinity.")
                self._means[j], self._scales[j] = _mean_and_scale(present)
                marked += [(j, -1)] * (len(present) < rows)
                continue
            codes, categories = values.astype(np.intp), len(self._schema[j].categories) + 1
            common = _common_categories(codes)
            marked += [(j, category) for category in common]
            if len(others := np.flatnonzero(~np.isin(codes, common))):
                targets = self._read_targets(y, rows, name) if targets is None else targets
                fitted = TargetEffects(codes[others] % categories, categories, targets[others])
                training_effects[j] = others, fitted
        self._marked = np.array(marked, np.int64).reshape(-1, 2)
        self._target_encoded = list(training_effects)
        self._effects = [fitted.by_category() for _, fitted in training_effects.values()]
        return table, training_effects

    def _read_targets(self, y: Any, rows: int, name: Any) -> NDArray[np.float32]:
        """y as standardised columns."""
        if y is None:
            raise ValueError(
                f"Column {name!r} of X has over {MAX_CATEGORIES} categories. Pass y to encode it."
            )
        targets: NDArray[Any]
        if self.task == "classification" or (self.task is None and looks_like_classes(y)):
            classes, labels = read_labels(self, y, rows)
            targets = class_targets(labels, len(classes))
        else:
            targets = read_outputs(self, y, rows).reshape(rows, -1)
        means, scales = np.transpose([*map(_mean_and_scale, targets.T)])
        return np.asarray((targets - means) / scales, np.float32)

    def _check_state(self) -> None:
        columns = self.n_features_in_
        if "_sparse_scales" in vars(self):
            is_whole = self._sparse_scales.shape == (columns,)
        else:
            is_whole = (
                self._means.shape == self._scales.shape == (columns,)
                and self._marked.shape[1:] == (2,)
                and all(0 <= j < columns for j in self._marked[:, 0].tolist())
                and [effects.shape[:-1] for effects in self._effects]
                == [(len(self._schema[j].categories) + 1,) for j in self._target_encoded]
            )
        if not is_whole:
            raise ValueError("Damaged model: its encodings do not match its columns.")


def _mean_and_scale(values: NDArray[Any]) -> tuple[float, float]:
    if (count := len(values)) == 0:
        return 0, 1
    table = Table((np.ascontiguousarray(values)[:, np.newaxis],))
    moments = column_moments(table, np.arange(count, dtype=np.int32), np.full(count, 1 / count), 1)
    return moments.means[0], dense_scales(moments.means, moments.deviations)[0]


def _common_categories(codes: NDArray[np.intp]) -> list[int]:
    """Those that get an indicator. A missing value, which is -1, counts as a category."""
    counts = np.bincount(codes + 1)
    are_few = np.count_nonzero(counts) <= MAX_CATEGORIES
    least = 1 if are_few else max(len(codes) / MAX_CATEGORIES, MIN_INDICATOR_ROWS)
    return [int(place) - 1 for place in np.flatnonzero(counts >= least)]


def with_encoding(learner: Any) -> Any:
    """The learner, behind an encoder if it takes only numbers."""
    if learner.__sklearn_tags__().input_tags.allow_nan:
        return learner
    task = "classification" if is_classifier(learner) else "regression"
    return Pipeline([("encode", NumericEncoder(task)), ("learn", learner)])
