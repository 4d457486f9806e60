"""Reading `monotonic_cst`, for single trees, forests and gradient boosting."""

from typing import Any

import numpy as np

MAX_LISTED = 5


def read_monotonic_cst(model: Any, is_booster: bool = False) -> list[int]:
    """Return each column's direction, or nothing if all are free.

    scikit-learn's trees and boosters word some errors differently, and programs match either.
    """
    if (given := model.monotonic_cst) is None:
        return []
    directions = np.asarray(_by_column(model, given) if isinstance(given, dict) else given)
    fitted = vars(model)
    if fitted.get("n_outputs_", 1) > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    if directions.shape != (model.n_features_in_,):
        shape = directions.shape if is_booster else " by ".join(map(str, directions.shape))
        raise ValueError(
            f"monotonic_cst has shape {shape} but the input data X has {model.n_features_in_} "
            "features."
        )
    if not np.isin(directions, (-1, 0, 1)).all():
        rule = "an array-like of -1, 0 or 1"
        rule = f"{rule}. Observed values:" if is_booster else f"None or {rule}, but got"
        raise ValueError(f"monotonic_cst must be {rule} {np.unique(directions)}")
    if len(fitted.get("classes_", ())) > 2:
        raise ValueError(
            "monotonic constraints are not supported for multiclass classification."
            if is_booster
            else "Monotonicity constraints are not supported with multiclass classification"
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
        listed = unknown if len(unknown) <= MAX_LISTED else [*unknown[:MAX_LISTED], "..."]
        raise ValueError(
            f"monotonic_cst contains {len(unknown)} unexpected feature names: {listed}."
        )
    for name, direction in by_name.items():
        if direction not in (-1, 0, 1):
            raise ValueError(
                f"monotonic_cst[{name!r}] must be either -1, 0 or 1. Got {direction!r}."
            )
    return [by_name.get(name, 0) for name in names]
