"""Categories as plain values that can be stored, and the order that a column declares for them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from graphlib import CycleError, TopologicalSorter
from itertools import count, pairwise
from numbers import Rational, Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

Category = str | int | float


def is_missing(value: Any) -> bool:
    pandas = nw.dependencies.get_pandas()
    return value is None or (pandas is not None and value is pandas.NA) or bool(value != value)


def factorize(values: list[Any]) -> tuple[NDArray[np.int32], list[Any]]:
    """Each value's index among the distinct ones, and those in order of appearance."""
    index_of: dict[Any, int] = defaultdict(count().__next__)
    return np.fromiter(map(index_of.__getitem__, values), np.int32, len(values)), list(index_of)


def as_number(value: Any) -> int | float:
    """Any real number as one of Python's own. A whole decimal or fraction stays exact."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    is_exact = isinstance(value, Rational) or (isinstance(value, Decimal) and value.is_finite())
    return int(value) if is_exact and int(value) == value else float(value)


def as_category(value: Any) -> Category:
    """A form that can be stored, and that is equal where the values are."""
    if type(value) in (str, int, float):
        return value  # type: ignore[no-any-return]
    if isinstance(value, str):
        return str.__str__(value)  # an enum's own `__str__` gives its name
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return as_number(value) if isinstance(value, Real | Decimal | np.bool_) else str(value)


def aliases_of(value: Any) -> tuple[str, ...]:
    """The other forms in which a model may hold this category."""
    if hasattr(value, "closed_left") and isinstance(value.left, Real):
        # pandas turns an interval's whole ends into floats when the column has a missing value.
        ends = float(value.left), float(value.right)
        twins = [ends, tuple(map(int, ends))] if all(map(float.is_integer, ends)) else []
        return tuple(str(type(value)(*twin, value.closed)) for twin in twins)
    is_plain = type(value) is str or isinstance(value, int | float | bytes | np.generic)
    return () if is_plain else (str(value),)  # as formats 1 and 2 hold decimals and enums


def without_twins(categories: set[Category]) -> set[Category]:
    """Leave out the float32 form of a fraction, such as 0.1, whose float64 form is there too."""
    doubles = np.array([category for category in categories if type(category) is float])
    with np.errstate(over="ignore"):
        singles = doubles[(doubles.astype(np.float32) == doubles) & (doubles != np.floor(doubles))]
    if len(singles) in (0, len(doubles)):
        return categories
    shortest = singles.astype(np.float32).astype(str).astype(float)
    return categories - set(singles[(shortest != singles) & np.isin(shortest, doubles)].tolist())


def merge_orders(orders: Iterable[Sequence[Category]]) -> tuple[Category, ...]:
    """One order that agrees with those that the parts of a column declare."""
    distinct = list(dict.fromkeys(tuple(dict.fromkeys(order)) for order in orders))
    if len(distinct) == 1:
        return distinct[0]
    sorter: TopologicalSorter[Category] = TopologicalSorter()
    for order in distinct:
        for category in order:
            sorter.add(category)
        for lower, higher in pairwise(order):
            sorter.add(higher, lower)
    try:
        return tuple(sorter.static_order())
    except CycleError as error:
        raise ValueError(
            f"The parts of an ordered column disagree on the order of {error.args[1][1:]}."
        ) from None
