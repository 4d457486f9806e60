"""One column of a frame or of an object array, typed as numbers, categories or times."""

import datetime
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import partial
from itertools import compress
from numbers import Real
from typing import Any, Literal, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._data.categories import Category as Category
from hornbeam._data.categories import (
    aliases_of,
    as_category,
    as_number,
    factorize,
    is_missing,
    merge_orders,
)

CORE_DTYPES = frozenset(map(np.dtype, "?bBhHiIlLqQfd"))

# A float64 holds every integer under this.
EXACT_INTEGERS = 2**53
# Rounding spoils a column whose whole range holds fewer floats than this.
MIN_FLOATS_IN_RANGE = 64

MIN_COUNTED = 500

TIMES = "dates", "instants", "durations"

# An instant is a date with a time zone. A mixed column has both strings and numbers, and
# an empty one has neither a value nor a type. Only an encoding is ordered: the column that it
# encodes is one of categories.
Kind = Literal[
    "numbers", "categories", "ordered", "mixed", "dates", "instants", "durations", "empty"
]


class Column(NamedTuple):
    kind: Kind
    values: NDArray[Any]  # numbers, whole seconds, or indices into `categories` with -1 for missing
    categories: tuple[Category, ...] = ()
    fractions: NDArray[np.float64] | None = None  # to add to whole values, with NaN for missing
    exact: "Column | None" = None  # as categories, if `values` has had to round some integers
    aliases: tuple[tuple[Category, ...], ...] = ()  # by category, if any has some
    # Lists an ordered column's categories, unused ones too. Only a fit pays for that.
    read_order: Callable[[], Iterable[Any]] | None = None

    @property
    def is_ordered(self) -> bool:
        return self.read_order is not None

    @property
    def is_plain(self) -> bool:
        """Whether `values` alone holds it."""
        return self.kind == "numbers" and self.fractions is None

    def declared_order(self) -> tuple[Category, ...]:
        assert self.read_order is not None
        return tuple(dict.fromkeys(map(as_category, self.read_order())))

    def as_floats(self, origin: int = 0) -> NDArray[Any]:
        """The numbers less `origin`. Integers are rounded only after the subtraction."""
        values = self.values
        if origin and values.dtype.kind in "iu" and values.itemsize == 8:
            high = (values >> 32).astype(np.int64) - (origin >> 32)
            low = (values & 0xFFFFFFFF).astype(np.int64) - (origin & 0xFFFFFFFF)
            values = high * 2.0**32 + low
        elif origin:
            values = (values - np.float64(origin)) - (origin - int(float(origin)))
        return values if self.fractions is None else values + self.fractions

    def as_categories(self) -> "Column":
        """The same column, with each distinct number as a category."""
        if self.kind not in ("numbers", "empty"):
            return self
        if self.exact is not None:
            return self.exact
        has_value = self._has_value()
        distinct, indices = distinct_and_places(self.values[has_value])
        codes = np.full(len(has_value), -1, np.int32)
        codes[has_value] = indices
        return Column("categories", codes, tuple(distinct.tolist()))

    def take(self, rows: NDArray[Any] | slice) -> "Column":
        return self._replace(
            values=self.values[rows],
            fractions=None if self.fractions is None else self.fractions[rows],
            exact=self.exact and self.exact.take(rows),
        )

    def present(self) -> NDArray[Any]:
        """The values that are not missing."""
        return np.asarray(self.values[self._has_value()])

    def _has_value(self) -> NDArray[np.bool_]:
        if self.kind in ("categories", "mixed"):
            return self.values >= 0
        return ~np.isnan(self.values if self.fractions is None else self.fractions)


def distinct_and_places(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """The distinct values, sorted, and the place of each value among them."""
    if values.dtype.kind in "biuf" and len(values) > MIN_COUNTED:
        low, high = values.min().item(), values.max().item()
        if high - low < len(values) and max(-low, high) < 2**31:  # counting then beats sorting
            whole = values.astype(np.intp)
            if values.dtype.kind != "f" or (whole == values).all():
                whole -= int(low)
                is_used = np.bincount(whole) > 0
                distinct = (np.flatnonzero(is_used) + int(low)).astype(values.dtype)
                return distinct, (np.cumsum(is_used, dtype=np.int32) - 1).take(whole)
    distinct = np.unique(values)
    return distinct, np.searchsorted(distinct, values).astype(np.int32)


def read_series(series: Any, name: Any) -> Column:
    """Type a pandas or narwhals series. Only the categories that occur in it count."""
    if not isinstance(series, nw.Series):
        if isinstance(series.dtype, np.dtype):
            return read_array(series.to_numpy(), name)  # narwhals only guesses at objects
        if series.dtype.name == "category":
            return _read_pandas_categories(series.array, name)
        if series.dtype.name in ("str", "string"):
            codes, distinct = series.array.factorize()
            return _read_coded(codes.astype(np.int32), distinct.to_numpy(object).tolist(), name)
        series = nw.from_native(series, series_only=True)
    dtype = series.dtype
    if isinstance(dtype, nw.String | nw.Categorical | nw.Enum):
        native = series.to_native()
        if nw.dependencies.is_polars_series(native):
            return _read_polars_categories(native, name)
        if not nw.dependencies.is_pyarrow_chunked_array(native):
            native = series.alias("column").to_frame().to_arrow().column(0)
        return _read_arrow_categories(native, name)
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        universal = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return read_array(universal.to_numpy(), name)._replace(kind="instants")
    if dtype.is_integer() and series.null_count():
        whole = read_array(series.fill_null(0).to_numpy(), name).values
        return Column("numbers", whole, fractions=np.where(series.is_null().to_numpy(), np.nan, 0))
    return read_array(series.to_numpy(), name)


def read_array(array: NDArray[Any], name: Any) -> Column:
    """Type a one-dimensional array."""
    kind = array.dtype.kind
    if kind in "biuf":
        return Column("numbers", as_core_numbers(array))
    if kind in "mM" and array.ndim == 1:
        seconds = array.astype(f"{kind}8[s]")
        fractions = (array - seconds) / np.timedelta64(1, "s")
        return Column(
            "dates" if kind == "M" else "durations", seconds.view(np.int64), (), fractions
        )
    if kind not in "OSUT" or array.ndim != 1:
        raise ValueError(f"Column {name!r} of X has dtype {array.dtype}, which cannot be read.")
    return _read_objects(array.tolist(), name)


def may_be_rounded(copy: NDArray[Any]) -> bool:
    return bool((np.abs(copy) >= EXACT_INTEGERS).any())


def is_lost_in_floats(integers: NDArray[Any]) -> bool:
    """Whether float64 merges some of them, and leaves too few values to show how they vary."""
    low, high = int(integers.min()), int(integers.max())
    if high - low >= MIN_FLOATS_IN_RANGE * np.spacing(float(max(-low, high))):
        return False
    distinct = np.unique(integers)
    return len(np.unique(distinct.astype(np.float64))) < len(distinct)


def as_core_numbers(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype in CORE_DTYPES:
        return array
    native = array.dtype.newbyteorder("=")
    widened = np.float32 if array.itemsize < 4 else np.float64
    return array.astype(native if native in CORE_DTYPES else widened)


def _read_pandas_categories(array: Any, name: Any) -> Column:
    codes, first_rows = _core.renumber_codes(array.codes)
    declared = array.categories
    read_order = declared.tolist if array.ordered else None
    used = declared.array.take(array.codes[first_rows]).to_numpy(object)
    return _read_coded(codes, used.tolist(), name, read_order)


def _read_polars_categories(series: Any, name: Any) -> Column:
    polars, dtype = nw.dependencies.get_polars(), series.dtype
    read_order = dtype.categories.to_list if isinstance(dtype, polars.Enum) else None
    if dtype == polars.String:
        series = series.cast(polars.Enum(series.unique().drop_nulls()))
    physical = series.to_physical().cast(polars.Int32)
    codes, first_rows = _core.renumber_codes(
        (physical.fill_null(-1) if physical.null_count() else physical).to_numpy()
    )
    return _read_coded(codes, series.gather(first_rows).to_list(), name, read_order)


def _read_arrow_categories(column: Any, name: Any) -> Column:
    if not hasattr(column.type, "ordered"):  # plain strings
        encoded = column.dictionary_encode().combine_chunks()
        codes = encoded.indices.fill_null(-1).to_numpy()
        return _read_coded(codes, encoded.dictionary.to_pylist(), name)
    # Each chunk has its own dictionary, which may hold nulls, repeats and values that are unused.
    code_of: dict[Any, int] = {}
    parts = []
    for chunk in column.chunks:
        indices = chunk.indices.cast("int32").fill_null(-1).to_numpy()
        codes, first_rows = _core.renumber_codes(indices)
        values = _arrow_values(chunk.dictionary, indices[first_rows].tolist())
        found = [-1 if is_missing(v) else code_of.setdefault(v, len(code_of)) for v in values]
        parts.append(np.array([*found, -1], np.int32).take(codes))
    read_order = partial(_arrow_order, column) if column.type.ordered else None
    return _read_coded(np.concatenate(parts), list(code_of), name, read_order)


def _arrow_values(dictionary: Any, indices: Iterable[int]) -> list[Any]:
    if getattr(dictionary.type, "extension_name", "").startswith("pandas."):  # intervals, periods
        return [*map(dictionary.to_pandas().tolist().__getitem__, indices)]
    return [dictionary[index].as_py() for index in indices]  # string views have no `take`


def _arrow_order(column: Any) -> tuple[Category, ...]:
    dictionaries = (
        _arrow_values(chunk.dictionary, range(len(chunk.dictionary))) for chunk in column.chunks
    )
    return merge_orders([v for v in values if not is_missing(v)] for values in dictionaries)


def _read_coded(
    codes: NDArray[Any], values: list[Any], name: Any, read_order: Any = None
) -> Column:
    """Categories of times are times."""
    if values and type(values[0]) is not str and _kind_of(values[0]) in TIMES:
        return _read_objects(np.array([*values, None], object)[codes].tolist(), name)
    if set(map(type, values)) <= {str, int, float, bool}:
        return Column("categories", codes, tuple(values), read_order=read_order)
    categories, aliases = tuple(map(as_category, values)), tuple(map(aliases_of, values))
    return Column("categories", codes, categories, aliases=aliases, read_order=read_order)


def _kind_of(value: Any) -> Kind | None:
    if isinstance(value, datetime.timedelta | datetime.time | np.timedelta64):
        return "durations"
    if isinstance(value, Real | Decimal | np.bool_):
        return "numbers"
    if isinstance(value, datetime.date | np.datetime64):
        return "instants" if getattr(value, "tzinfo", None) else "dates"
    if hasattr(value, "start_time"):  # a pandas period
        return "dates"
    return "categories" if isinstance(value, str | bytes) or hasattr(value, "closed_left") else None


def _read_objects(values: list[Any], name: Any) -> Column:
    if (types := set(map(type, values))) <= {float, type(None)}:
        numbers = np.array(values, np.float64)
        return Column(
            "empty" if float not in types or np.isnan(numbers).all() else "numbers", numbers
        )
    if Decimal in types and any(issubclass(cls, np.integer) for cls in types):
        # Comparing the two raises TypeError.
        values = [value.item() if isinstance(value, np.integer) else value for value in values]
    try:
        codes, distinct = factorize(values)
        has_value = [not is_missing(value) for value in distinct]
        distinct = list(compress(distinct, has_value))
        kinds = set(map(_kind_of, distinct))
    except TypeError:  # a list or a dict
        kinds = {None}
    if None in kinds:
        stray = next(v for v in values if _kind_of(v) is None and (np.ndim(v) or not is_missing(v)))
        raise TypeError(
            f"Column {name!r} of X holds {stray!r}. Each cell of the argument must be a string, "
            "a date or a real number."
        )
    if not all(has_value):
        codes = np.where(has_value, np.cumsum(has_value, dtype=np.int32) - 1, -1).take(codes)
    if kinds in ({"categories"}, {"categories", "numbers"}):
        column = _read_coded(codes, distinct, name)
        return column._replace(kind="mixed") if "numbers" in kinds else column
    if len(kinds) > 1:
        raise ValueError(f"Column {name!r} of X mixes {' and '.join(sorted(map(str, kinds)))}.")
    if (kind := kinds.pop() if kinds else None) is None:
        return Column("empty", np.full(len(values), np.nan))
    typed = _convert(kind, distinct, name)
    fractions = np.zeros(len(distinct)) if typed.fractions is None else typed.fractions
    whole = np.append(typed.values, typed.values.dtype.type(0))
    exact = Column("categories", codes, typed.categories) if typed.categories else None
    if Decimal in types and kind == "numbers" and may_be_rounded(typed.values):
        # Formats 1 and 2 hold such decimals rounded to floats.
        rounded = tuple((float(v),) if isinstance(v, Decimal) else () for v in distinct)
        exact = Column("categories", codes, tuple(map(as_number, distinct)), aliases=rounded)
    return Column(kind, whole[codes], (), np.append(fractions, np.nan)[codes], exact)


def _as_numpy_time(value: Any) -> Any:
    """A time of day is the duration since midnight, and a period is its start."""
    if isinstance(value, datetime.time):
        return datetime.datetime.combine(datetime.date.min, value, None) - datetime.datetime.min
    if getattr(value := getattr(value, "start_time", value), "tzinfo", None):
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    # pandas' scalars have nanoseconds, which NumPy would drop.
    return value.to_numpy() if hasattr(value, "to_numpy") else value


def _convert(kind: Kind, values: list[Any], name: Any) -> Column:
    if kind == "numbers":
        values = [value if type(value) is float else as_number(value) for value in values]
        if values and all(isinstance(value, int) for value in values):
            for dtype in (np.int64, np.uint64):
                if np.iinfo(dtype).min <= min(values) and max(values) <= np.iinfo(dtype).max:
                    return Column(kind, np.array(values, dtype))
        floats = np.array(values, np.float64)
        if not may_be_rounded(floats):
            return Column(kind, floats)
        categories = tuple(values)
        lost = [value - int(float(value)) if isinstance(value, int) else 0 for value in categories]
        return Column(kind, floats, categories, np.array(lost, np.float64))
    values = [_as_numpy_time(value) for value in values]
    return read_array(np.array(values, "m8" if kind == "durations" else "M8"), name)
