"""Any table as standardised numbers, for the learners that take nothing else."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags

from hornbeam._base.docstrings import documenter
from hornbeam._base.estimator import Estimator
from hornbeam._base.parameters import CATEGORICAL_CONSTRAINTS
from hornbeam._base.sklearn_private import StrOptions
from hornbeam._data.alignment import check_row_order
from hornbeam._data.input import Table, read_columns_for_fit
from hornbeam._data.offsets import MIN_OFFSET_ROWS, find_offsets
from hornbeam._data.rows import Rows, weight_fractions, weighted_rows
from hornbeam._data.scaling import (
    RunningMoments,
    column_moments,
    dense_scales,
    sparse_scales,
    tiny_scales,
)
from hornbeam._data.schema import learn_schema, resolve_columns
from hornbeam._data.targets import Floats, read_labels, read_outputs, read_weights
from hornbeam._evaluation.target_encoding import TargetEffects, class_targets
from hornbeam._evaluation.trial import looks_like_classes
from hornbeam._networks.scalers import FEW_ROWS_OFFSET_RATIO, OFFSET_RATIO

# A column of up to this many categories is one-hot encoded. In a column of more, a category gets
# its own indicator only if it has its even part of the rows, and this many.
MAX_CATEGORIES = 50
MIN_INDICATOR_ROWS = 10
# A standardised number stays within this, so that even its square fits in a float32.
MAX_STANDARDIZED = 1e15
# Rows are encoded in chunks that stay in the cache, but not so few that calls cost the most.
CHUNK_CELLS = 2**15
MIN_CHUNK_ROWS = 256

# By target-encoded column: the training rows that it encodes, and how.
TrainingEffects = dict[int, tuple[NDArray[Any], TargetEffects]]

PARAMETERS = {
    "task": (
        '"classification", "regression" or None',
        "How to read y. By default it is a regression target if it has fractions or over 30 "
        "distinct numbers.",
    )
}


@documenter(PARAMETERS)
class NumericEncoder(TransformerMixin, Estimator):
    """Turn any table into standardised float32 numbers, for the learners that take nothing else.

    Numbers and times are standardised. A missing one becomes the mean, and a column that had any in
    `fit` gains one that marks them. Up to 50 categories become indicator columns. In a column of
    more, those with at least 2% of the rows do, and the others are target encoded, which needs y.
    `fit_transform` encodes each row from other rows' targets, so it differs from `fit` followed by
    `transform`. A sparse matrix stays sparse: its large and tiny columns are rescaled, and only
    those with an offset are centred.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "task": [StrOptions({"classification", "regression"}), None],
        **CATEGORICAL_CONSTRAINTS,
    }
    _state_names = Estimator._state_names | {
        *("_schema", "_sparse_centres", "_sparse_scales", "_means", "_scales", "_marked"),
        *("_target_encoded", "_effects"),
    }
    _model_name = "_schema"

    _sparse_centres: Floats | None = None  # None for 0
    _marked: NDArray[np.int64]  # each indicator's column and category; -1 is for missing values
    _target_encoded: list[int]  # columns
    _effects: list[NDArray[np.float32]]  # of each: categories, then missing values, by targets

    def __init__(self, task: str | None = None, *, categorical_features: Any = None) -> None:
        self.task = task
        self.categorical_features = categorical_features

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Weights count in each mean and scale, and rows of weight 0 are ignored."""
        with self._fitting() as staged:
            staged._learn(X, y, sample_weight)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, and encode X so that no row's numbers depend on its own target."""
        with self._fitting() as staged:
            table, training_effects = staged._learn(X, y, sample_weight)
        if table.sparse:
            return self.transform(X)
        return self._encode(table, training_effects)

    def transform(self, X: Any) -> Any:
        """Encode X. A category that `fit` did not see is treated as a missing value."""
        self._require_fitted()
        if "_sparse_scales" not in vars(self):
            blocks = self._schema.read(self, X.toarray() if issparse(X) else X)
            return self._encode(Table(tuple(blocks)), {})
        blocks, centres = self._schema.read(self, X), self._sparse_centres
        if not issparse(X):
            dense = (np.hstack(blocks) - (0 if centres is None else centres)) / self._sparse_scales
            return np.where(np.isnan(dense), 0, dense)
        X = X.tocsr()
        if centres is None and (self._sparse_scales == 1).all() and not np.isnan(X.data).any():
            return X
        scaled = X.astype(np.float64)
        if centres is not None:
            scaled = scaled - csr_array(centres[np.newaxis])[np.zeros(X.shape[0], np.int32)]
        scaled.data /= self._sparse_scales[scaled.indices]
        scaled.data[np.isnan(scaled.data)] = 0
        return scaled.astype(np.result_type(X.dtype, np.float32), copy=False)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Return names such as `size`, `size_missing`, `colour_red` and `shop_mean_target`."""
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        if "_sparse_scales" in vars(self):
            return np.asarray(names)
        found = names[np.flatnonzero(self._scales)].tolist()
        for j, number in self._marked.tolist():
            category = None if number < 0 else self._schema[j].categories[number]
            found.append(f"{names[j]}_{'missing' if category is None else category}")
        for j, effects in zip(self._target_encoded, self._effects, strict=True):
            width = effects.shape[1]
            found += [f"{names[j]}_mean_target" + f"_{k}" * (width > 1) for k in range(width)]
        return np.array(without_repeats(found), object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _encode(self, table: Table, training_effects: TrainingEffects) -> NDArray[np.float32]:
        numeric = np.flatnonzero(self._scales)
        means, scales = self._means[numeric], self._scales[numeric]
        marked, categories = self._marked.T
        categories = np.where(self._scales[marked], np.nan, categories)
        start = len(numeric) + len(marked)
        count, columns = table.shape
        out = np.empty((count, start + sum(e.shape[1] for e in self._effects)), np.float32)
        step = max(CHUNK_CELLS // max(out.shape[1], columns), MIN_CHUNK_ROWS)
        for first in range(0, count, step):
            part = out[first : first + step]
            cells = np.hstack([block[first : first + step] for block in table.blocks])
            scaled = (cells if len(numeric) == columns else cells[:, numeric]) - means
            numbers = part[:, : len(numeric)]
            with np.errstate(over="ignore"):
                np.divide(scaled, scales, out=numbers, casting="same_kind")
            if not np.abs(numbers).max(initial=0) <= MAX_STANDARDIZED:
                if (is_infinite := np.isinf(cells)).any():
                    raise self._infinity_error(int(is_infinite.any(axis=0).argmax()))
                np.copyto(numbers, 0, where=np.isnan(scaled))
                numbers.clip(-MAX_STANDARDIZED, MAX_STANDARDIZED, out=numbers)
            cells = cells[:, marked]
            part[:, len(numeric) : start] = (cells == categories) | np.isnan(cells)
        for j, effects in zip(self._target_encoded, self._effects, strict=True):
            block = out[:, start : (start := start + effects.shape[1])]
            block[:] = effects[table.column(j).values.astype(np.intp)]
            if j in training_effects:
                rows, fitted = training_effects[j]
                block[rows] = fitted.cross_fitted()
        return out

    def _infinity_error(self, j: int) -> ValueError:
        name = self.feature_names_in_[j] if "feature_names_in_" in vars(self) else j
        return ValueError(f"Column {name!r} of X contains infinity.")

    def _learn(self, X: Any, y: Any, sample_weight: Any) -> tuple[Table, TrainingEffects]:
        """Return X as numbers, and what `fit_transform` needs to encode its rows."""
        check_row_order(X, y, sample_weight)
        given = read_columns_for_fit(self, X)
        count, columns = given.shape
        weights = read_weights(sample_weight, count)
        rows = weighted_rows(count, weights)
        fractions = weight_fractions(rows, weights)
        categorical = resolve_columns(self.categorical_features, given) | given.ordered_columns()
        self._schema = learn_schema(given, categorical)
        blocks = self._schema.encode(given)
        if given.sparse:
            for j in given.sparse.indices[np.isinf(given.sparse.values)].tolist():
                raise self._infinity_error(j)
            centres, self._sparse_scales = _sparse_centres_and_scales(given, rows, fractions)
            if centres.any():
                self._sparse_centres = centres
            return given, {}
        table, kept = Table(tuple(blocks)), slice(None) if len(rows) == count else rows
        self._means, self._scales = np.zeros((2, columns))  # a scale of 0 is for categories
        is_plain = np.concatenate([np.isfinite(block).all(axis=0) for block in table.blocks])
        is_plain[[j for j, e in self._schema.encodings.items() if e.kind == "categories"]] = False
        if is_plain.any():  # all these in one pass
            plain = table if is_plain.all() else _select(table, np.flatnonzero(is_plain))
            self._means[is_plain], self._scales[is_plain] = _means_and_scales(
                plain, rows, fractions
            )
        marked: list[tuple[int, int]] = []
        training_effects: TrainingEffects = {}
        targets = None
        for j in np.flatnonzero(~is_plain).tolist():
            if np.isinf(values := table.column(j).values).any():
                raise self._infinity_error(j)
            values = values[kept]
            if self._schema[j].kind != "categories":
                self._means[j], self._scales[j] = _mean_and_scale(values, fractions)
                marked += [(j, -1)] * bool(np.isnan(values).any())
                continue
            codes, categories = values.astype(np.intp), len(self._schema[j].categories) + 1
            common = _common_categories(codes)
            marked += [(j, category) for category in common]
            if len(others := np.flatnonzero(~np.isin(codes, common))):
                if targets is None:
                    targets = _standardized(
                        self._read_targets(y, count, given.name(j))[kept], fractions
                    )
                fitted = TargetEffects(
                    codes[others] % categories, categories, targets[others], fractions[others]
                )
                training_effects[j] = rows[others], fitted
        self._marked = np.array(marked, np.int64).reshape(-1, 2)
        self._target_encoded = list(training_effects)
        self._effects = [fitted.by_category() for _, fitted in training_effects.values()]
        return table, training_effects

    def _read_targets(self, y: Any, rows: int, name: Any) -> NDArray[Any]:
        """y as columns of numbers."""
        if y is None:
            raise ValueError(
                f"Column {name!r} of X has over {MAX_CATEGORIES} categories. Pass y to encode it."
            )
        if self.task == "classification" or (self.task is None and looks_like_classes(y)):
            classes, labels = read_labels(self, y, rows)
            return class_targets(labels, len(classes))
        return read_outputs(self, y, rows).reshape(rows, -1)

    def _check_state(self) -> None:
        columns = self.n_features_in_
        if "_sparse_scales" in vars(self):
            arrays = self._sparse_scales, self._sparse_centres
            is_whole = all(array.shape == (columns,) for array in arrays if array is not None)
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


def _select(table: Table, columns: NDArray[np.intp]) -> Table:
    return Table(tuple(table.column(j).values[:, np.newaxis] for j in columns.tolist()))


def _means_and_scales(table: Table, rows: Rows, fractions: Floats) -> tuple[Floats, Floats]:
    """`fractions` are the rows' weights, which add up to 1."""
    moments = column_moments(table, rows, fractions, 1)
    return moments.means, dense_scales(moments.means, moments.deviations)


def _sparse_centres_and_scales(
    table: Table, rows: Rows, fractions: Floats
) -> tuple[Floats, Floats]:
    """As in a network: a column with an offset is standardised, and the others keep their zeros."""
    assert table.sparse
    matrix, values = table.sparse.to_scipy(), table.sparse.values
    present = Table(sparse=table.sparse._replace(values=np.nan_to_num(values)))
    counts, centres, sizes, _, _ = RunningMoments.of_sparse(present, rows, fractions, len(rows))
    scales = sparse_scales(sizes) * tiny_scales(sizes, counts)
    ratio = OFFSET_RATIO if len(rows) >= MIN_OFFSET_ROWS else FEW_ROWS_OFFSET_RATIO
    if (is_missing := np.isnan(values)).any():  # their column's mean keeps its offset in sight
        indices, width = table.sparse.indices, table.shape[1]
        totals = np.bincount(indices, np.where(is_missing, 0, values), width)
        means = totals / np.bincount(indices, ~is_missing, width).clip(min=1)
        table = Table(
            sparse=table.sparse._replace(values=np.where(is_missing, means[indices], values))
        )
    columns = find_offsets(table, rows, ratio)[0]
    for j, column in zip(columns, matrix[:, columns].toarray().T, strict=True):
        centres[j], scales[j] = _mean_and_scale(column[rows], fractions)
    return centres, scales


def _mean_and_scale(values: NDArray[Any], fractions: Floats) -> tuple[float, float]:
    """Of the values that are not missing."""
    if not len(present := np.flatnonzero(~np.isnan(values))):
        return 0, 1
    table, rows = Table((values[present][:, np.newaxis],)), weighted_rows(len(present), None)
    means, scales = _means_and_scales(table, rows, (kept := fractions[present]) / kept.sum())
    return means[0], scales[0]


def _standardized(targets: NDArray[Any], fractions: Floats) -> NDArray[np.float32]:
    rows = weighted_rows(len(targets), None)
    means, scales = _means_and_scales(Table((targets,)), rows, fractions)
    return np.asarray((targets - means) / scales, np.float32)


def without_repeats(names: list[str]) -> list[str]:
    """A frame needs distinct names, so one that is taken gains underscores."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)


def _common_categories(codes: NDArray[np.intp]) -> list[int]:
    """Those that get an indicator. A missing value, which is -1, counts as a category."""
    counts = np.bincount(codes + 1)
    are_few = np.count_nonzero(counts) <= MAX_CATEGORIES
    least = 1 if are_few else max(len(codes) / MAX_CATEGORIES, MIN_INDICATOR_ROWS)
    return [int(place) - 1 for place in np.flatnonzero(counts >= least)]


def with_encoding(learner: Any) -> Any:
    """One of hornbeam's learners, behind an encoder if it takes only numbers."""
    return learner if learner.__sklearn_tags__().input_tags.allow_nan else behind_encoder(learner)


def behind_encoder(learner: Any) -> Pipeline:
    encoder = NumericEncoder("classification" if is_classifier(learner) else "regression")
    # Whatever scikit-learn is configured to give: a frame could not hold a sparse result.
    return Pipeline([("encode", encoder.set_output(transform="default")), ("learn", learner)])
