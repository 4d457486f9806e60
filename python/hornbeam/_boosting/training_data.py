"""The arguments of a histogram booster's `fit`, as one run of rows: those of X, then of X_val."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.base import is_classifier

from hornbeam._data.alignment import check_row_order
from hornbeam._data.input import Blocks, SparseRows, count_rows
from hornbeam._data.rows import hold_out, weighted_rows
from hornbeam._data.schema import Schema
from hornbeam._data.targets import (
    Floats,
    read_known_labels,
    read_labels,
    read_regression_targets,
    read_weights,
    weigh_rows,
)

# `early_stopping="auto"` is on above this many rows.
AUTO_STOPPING_ROWS = 10_000


class TrainingData(NamedTuple):
    tables: list[Blocks]
    y: Floats  # class indices or regression targets
    weights: Floats | None  # sample weight times class weight
    is_held_out: NDArray[np.bool_]


def read_training_data(
    model: Any, X: Any, y: Any, sample_weight: Any, schema: Schema | None
) -> TrainingData:
    """Also gives the model its columns and classes."""
    check_row_order(X, y, sample_weight)
    blocks = model._read_table(X, schema)
    rows = count_rows(blocks)
    weights = read_weights(sample_weight, rows)
    if is_classifier(model):
        model.classes_, labels = read_labels(model, y, rows)
        weights = weigh_rows(
            vars(model).get("class_weight"), model.classes_, labels, weights, False
        )
        targets = labels.astype(np.float64)
    else:
        targets = read_regression_targets(model, y, rows)
    if weights is not None:
        weighted_rows(rows, weights)  # refuses weights that are all 0, or too large
    return TrainingData([blocks], targets, weights, np.zeros(rows, bool))


def with_validation_table(
    model: Any, data: TrainingData, X_val: Any, y_val: Any, sample_weight: Any
) -> TrainingData:
    if X_val is None or y_val is None:
        given, absent = ("X_val", "y_val") if y_val is None else ("y_val", "X_val")
        given = "sample_weight_val" if X_val is y_val else given
        raise ValueError(f"{given} is provided, but {absent} was not provided.")
    if not model.early_stopping:
        raise ValueError(
            "X_val and y_val are passed to fit while at the same time early_stopping is False. "
            "Set it to 'auto' or True."
        )
    check_row_order(X_val, y_val, sample_weight)
    blocks = model._schema.read(model, X_val)
    rows = count_rows(blocks)
    if isinstance(data.tables[0], SparseRows) and not isinstance(blocks, SparseRows):
        blocks = SparseRows.of(csr_array(np.hstack(blocks), dtype=np.float64))
    elif isinstance(blocks, SparseRows) and not isinstance(data.tables[0], SparseRows):
        blocks = (blocks.to_scipy().toarray(),)
    weights = read_weights(sample_weight, rows)
    if is_classifier(model):
        targets: Any = read_known_labels(model, y_val, rows, model.classes_)
    else:
        targets = read_regression_targets(model, y_val, rows)
    if weights is not None or data.weights is not None:
        weights = np.append(
            np.ones(len(data.y)) if data.weights is None else data.weights,
            np.ones(rows) if weights is None else weights,
        )
    is_held_out = np.append(data.is_held_out, np.ones(rows, bool))
    return TrainingData([*data.tables, blocks], np.append(data.y, targets), weights, is_held_out)


def hold_out_validation_rows(model: Any, data: TrainingData, seed: int) -> None:
    rows, fraction = weighted_rows(len(data.y), data.weights), model.validation_fraction
    if fraction >= len(rows):
        raise ValueError(f"validation_fraction={fraction} leaves none of the {len(rows)} rows.")
    if fraction >= 1:  # a number of rows
        fraction = (fraction - 0.5) / len(rows)
    labels: Any = data.y.astype(np.uint16) if is_classifier(model) else None
    data.is_held_out[hold_out(rows, fraction, labels, np.random.default_rng(seed))[1]] = True
