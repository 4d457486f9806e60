"""The hour, weekday and month of a date, which the members get as further categorical columns."""

from bisect import bisect_left
from collections.abc import Sequence
from datetime import datetime, tzinfo
from functools import cache
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from hornbeam._auto.tables import Input
from hornbeam._base.slicing import take_columns
from hornbeam._data.columns import Column
from hornbeam._data.input import Table
from hornbeam._evaluation.encoder import without_repeats
from hornbeam._evaluation.trial import Rows

DATES = ("dates", "instants")
HOUR = 3600
DAY = 24 * HOUR

# A time zone's rules are stored for the years from 1970 to 2100, and last a week at least.
ZONE_END = 130 * 365 * DAY
ZONE_STEP = 7 * DAY
BEGINNING = -(2**62)

# Each is a date column's index, a key of `cycles()`, and then any changes of the column's clock.
# A change is a time, and the seconds by which the clock is put forward then.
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


def choose_calendar(X: Input, rows: Rows, given: Any) -> Features:
    """Those that vary in these rows and come round again. Others say no more than the date.

    `given` is what X was read from, which still has its time zones.
    """
    features = []
    for j, column in enumerate(X.columns if isinstance(X, Table) else ()):
        if column.kind in DATES and len(seconds := column.take(rows).present()):
            zone = _zone_of(given, j) if column.kind == "instants" else None
            changes = _clock_changes(zone) if zone else []
            seconds = _on_clock(seconds, changes)
            features += [
                [j, name, *changes]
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
    columns += [_read_cycle(columns[j], cycles()[name], changes) for j, name, *changes in features]
    names = X.names and [*X.names, *calendar_names(X.names, features)]
    return Table(names=names, columns=tuple(columns))


def calendar_names(names: list[str], features: Features) -> list[str]:
    wanted = [f"{names[j]}_{name}" for j, name, *_ in features]
    return without_repeats([*dict.fromkeys(names), *wanted])[-len(wanted) :]


def _zone_of(given: Any, j: int) -> tzinfo | None:
    """That of a frame's first date."""
    if not nw.dependencies.is_into_dataframe(given):
        return None
    column = nw.from_native(take_columns(given, np.array([j])), eager_only=True)[:, 0]
    return getattr(column.drop_nulls().head(1).to_list()[0], "tzinfo", None)


def _clock_changes(zone: tzinfo) -> list[list[int]]:
    """They are stored with the model, so that it reads a time alike in any zone and in ONNX."""

    def offset(seconds: int) -> int:
        ahead = datetime.fromtimestamp(seconds, zone).utcoffset()
        return round(ahead.total_seconds()) if ahead else 0

    def first_with(wanted: int, times: range) -> int:
        return bisect_left(times, True, key=lambda seconds: offset(seconds) == wanted)

    changes = [[BEGINNING, before := offset(ZONE_STEP)]]
    for start in range(ZONE_STEP, ZONE_END, ZONE_STEP):
        if (after := offset(start + ZONE_STEP)) != before:
            wait = first_with(after, range(start, start + ZONE_STEP))
            changes.append([start + wait, after - before])
            before = after
    return changes if changes != [[BEGINNING, 0]] else []


def _on_clock(seconds: NDArray[np.int64], changes: Sequence[Any]) -> NDArray[np.int64]:
    if not changes:
        return seconds
    times, steps = np.transpose(changes)
    return np.asarray(seconds + steps.cumsum()[times[1:].searchsorted(seconds, "right")])


def _read_cycle(column: Column, cycle: Cycle, changes: Sequence[Any]) -> Column:
    codes = np.full(len(column.values), -1, np.int32)
    if column.kind in DATES:  # or else it is empty, or the members will refuse it
        codes[~np.isnan(column.as_floats())] = cycle.at(_on_clock(column.present(), changes))
    return Column("categories", codes, tuple(range(cycle.n_values)))
