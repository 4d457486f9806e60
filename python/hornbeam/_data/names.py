"""The names of a frame's columns: recorded in `fit`, and checked at prediction."""

import datetime
from collections import Counter
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils.validation import validate_data

from hornbeam._data.categories import as_category

MAX_LISTED = 5


def record_columns(estimator: Any, X: Any) -> None:
    """Record the columns of an X that the estimator hands on without reading it."""
    if (names := column_names(X)) is None:
        validate_data(estimator, X, skip_check_array=True)
    else:
        record_names(estimator, names, len(names))


def check_columns(estimator: Any, X: Any) -> None:
    """Raise ValueError unless X has the columns that `record_columns` found."""
    if (names := column_names(X)) is None:
        validate_data(estimator, X, reset=False, skip_check_array=True)
    else:
        check_names(estimator, X, names, len(names))


def record_names(estimator: Any, names: list[Any] | None, count: int) -> None:
    """Names that are all strings become `feature_names_in_`, and any others `_column_keys`."""
    fitted = vars(estimator)
    fitted.pop("feature_names_in_", None)
    fitted.pop("_column_keys", None)
    fitted["n_features_in_"] = count
    if names is None:
        return
    if not all(isinstance(name, str) for name in names):
        fitted["_column_keys"] = [name if type(name) is int else _key(name) for name in names]
    elif len(set(names)) < count:
        repeated = Counter(names).most_common(1)[0][0]
        raise ValueError(f"Expected unique column names, but X has {repeated!r} more than once.")
    else:
        fitted["feature_names_in_"] = np.array([*map(as_category, names)], object)


def check_names(estimator: Any, X: Any, names: list[Any] | None, count: int) -> None:
    """Raise ValueError unless X, with these names and this many columns, is like that in fit."""
    fitted = vars(estimator)
    strings = fitted.get("feature_names_in_")
    known = fitted.get("_column_keys") if strings is None else strings.tolist()
    types = {*map(type, names or ())}
    is_strings = types == {str}
    if names is not None and known is not None:
        if types <= {int, str} and names == known:
            return
        before, now = [*map(_key, known)], [*map(_key, names)]
        if before == now:
            return
        was_strings = strings is not None
        if was_strings and is_strings:
            validate_data(estimator, X, reset=False, skip_check_array=True)  # words the error
        # A frame made from an array is numbered from 0, which says nothing about its columns.
        is_unnamed = any(keys == [*map(str, range(len(keys)))] for keys in (before, now))
        is_unrelated = was_strings != is_strings and set(before).isdisjoint(now)
        if set(before) == set(now) or not (is_unnamed or is_unrelated):
            raise ValueError(_describe_mismatch(before, now))
    # scikit-learn words the error about the count, or the warning that one side has no names.
    checked = X if is_strings else np.broadcast_to(0, (1, count))
    validate_data(estimator, checked, reset=False, skip_check_array=True)


def column_names(X: Any) -> list[Any] | None:
    """None unless X is a frame."""
    if nw.dependencies.is_pandas_dataframe(X):
        unnamed = nw.dependencies.get_pandas().NA  # which cannot be compared
        return [None if name is unnamed else name for name in X.columns.tolist()]
    if nw.dependencies.is_into_dataframe(X):
        return list(nw.from_native(X, eager_only=True).columns)
    return None


def _key(name: Any) -> str:
    """A name as text, which is the same for equal numbers or dates of different types."""
    if isinstance(name, tuple):
        return f"({', '.join(map(_key, name))})"
    if isinstance(name, datetime.date | np.datetime64):
        return str(name).replace("T", " ").removesuffix(" 00:00:00")
    plain = str(name) if isinstance(name, np.timedelta64) else as_category(name)
    return str(int(plain) if not isinstance(plain, str) and plain % 1 == 0 else plain)


def _describe_mismatch(before: list[str], now: list[str]) -> str:
    differences = [
        f"{heading}: {', '.join(sorted(keys)[:MAX_LISTED])}."
        for heading, keys in (
            ("Not seen in fit", set(now) - set(before)),
            ("Missing", set(before) - set(now)),
        )
        if keys
    ]
    order = f"They must be in the same order, which begins {', '.join(before[:MAX_LISTED])}."
    return f"The columns of X differ from those in fit. {' '.join(differences) or order}"
