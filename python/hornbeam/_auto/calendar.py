"""The hour, weekday and month of a date, which the members get as further categorical columns."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hornbeam._auto.tables import Input
from hornbeam._data.columns import Column
from hornbeam._data.input import Table
from hornbeam._evaluation.encoder import without_repeats
from hornbeam._evaluation.trial import Rows

DATES = ("dates", "instants")
HOUR = 3600
DAY = 24 * HOUR

# Each is a date column's index, and a key of `cycles()`.
Features = Sequence[Sequence[Any]]


class Cycle(NamedTuple):
    step: int  # in seconds
    values: NDArray[np.uint8]  # at each step from the start of 1970, until they repeat
    period: int  # the seconds after which a value comes round again

    @property
    def n_values(self) -> int:
        return int(self.values.max()) + 1

    def at(self, seconds: NDArray[np.int64]) -> NDArray[np.uint8]:
        return self.values[seconds // self.step % len(self.values)]


@cache
def cycles() -> dict[str, Cycle]:
    days = np.arange("1970", "2370", dtype="M8[D]")  # the leap years repeat after 400 years
    months = days.astype("M8[M]").astype(np.int64) % 12
    return {
        "hour": Cycle(HOUR, np.arange(24, dtype=np.uint8), DAY),
        "weekday": Cycle(DAY, np.array([3, 4, 5, 6, 0, 1, 2], np.uint8), 7 * DAY),
        "month": Cycle(DAY, months.astype(np.uint8), 365 * DAY),
    }


def choose_calendar(X: Input, rows: Rows) -> Features:
    """Those that vary in these rows and come round again. Others say no more than the date."""
    features = []
    for j, column in enumerate(X.columns if isinstance(X, Table) else ()):
        if column.kind in DATES and len(seconds := column.take(rows).present()):
            features += [
                [j, name]
                for name, cycle in cycles().items()
                if np.ptp(seconds) >= cycle.period and np.ptp(cycle.at(seconds))
            ]
    return features


def with_calendar(X: Input, features: Features) -> Input:
    if not features:
        return X
    if not isinstance(X, Table):
        raise ValueError("The model was fitted on dates, which a sparse matrix cannot hold.")
    columns = [X.column(j) for j in range(X.shape[1])]
    columns += [_read_cycle(columns[j], cycles()[name]) for j, name in features]
    names = X.names and [*X.names, *calendar_names(X.names, features)]
    return Table(names=names, columns=tuple(columns))


def calendar_names(names: list[str], features: Features) -> list[str]:
    wanted = [f"{names[j]}_{name}" for j, name in features]
    return without_repeats([*dict.fromkeys(names), *wanted])[-len(wanted) :]


def _read_cycle(column: Column, cycle: Cycle) -> Column:
    codes = np.full(len(column.values), -1, np.int32)
    if column.kind in DATES:  # or else it is empty, or the members will refuse it
        codes[~np.isnan(column.as_floats())] = cycle.at(column.present())
    return Column("categories", codes, tuple(range(cycle.n_values)))
