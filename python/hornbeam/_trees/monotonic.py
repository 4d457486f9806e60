"""Reading `monotonic_cst`, for single trees, forests and gradient boosting."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def read_monotonic_cst(model: Any) -> list[int]:
    """Return each column's direction, or nothing if all are free."""
    if (given := model.monotonic_cst) is None:
        return []
    by_column = _by_column(model, given) if isinstance(given, dict) else given
    return check_directions(model, np.asarray(by_column))


def check_directions(model: Any, directions: NDArray[Any]) -> list[int]:
    fitted = vars(model)
    if fitted.get("n_outputs_", 1) > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    if directions.shape != (model.n_features_in_,):
        raise ValueError(
            f"monotonic_cst has shape {' by '.join(map(str, directions.shape))} but the input "
            f"data X has {model.n_features_in_} features."
        )
    if not np.isin(directions, (-1, 0, 1)).all():
        raise ValueError(
            "monotonic_cst must be None or an array-like of -1, 0 or 1, but got "
            f"{np.unique(directions)}"
        )
    if len(fitted.get("classes_", ())) > 2:
        raise ValueError(
            "Monotonicity constraints are not supported with multiclass classification"
        )
    categories = model._count_categories()
    for column in np.flatnonzero(directions).tolist():
        if categories and categories[column]:
            raise ValueError(
                "Categorical features cannot have monotonic constraints, as categories have no "
                f"order. monotonic_cst constrains column {model._name_column(column)!r}."
            )
    return [int(direction) for direction in directions] if directions.any() else []


def _by_column(model: Any, by_name: dict[str, int]) -> list[int]:
    if (names := vars(model).get("feature_names_in_")) is None:
        raise ValueError(
            f"{type(model).__name__} was not fitted on data with feature names. Pass "
            "monotonic_cst as an integer array instead."
        )
    if unknown := sorted(by_name.keys() - set(names), key=str):
        raise ValueError(
            f"monotonic_cst contains {len(unknown)} unexpected feature names: {unknown}."
        )
    return [by_name.get(name, 0) for name in names]
