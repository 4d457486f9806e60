"""How a table's categories, times and large integers become the numbers that trees split."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, repeat
from numbers import Integral
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from hornbeam import _core
from hornbeam._data.categories import without_twins
from hornbeam._data.columns import EXACT_INTEGERS, Category, Column, Kind
from hornbeam._data.input import (
    Blocks,
    Table,
    count_plain_rows,
    read_columns_for_predict,
    with_names,
)
from hornbeam._data.records import Lookup, read_one_row, read_records, records_of_small_frame

STORED_TYPES = frozenset({str, int, float, bool, type(None)})

UNSEEN = -2  # in place of a category's number, where -1 is for a missing value

# A category is rare if it has fewer training rows than this. Where rare ones hold few of the rows,
# new ones should be few as well, and a large enough batch that has mostly new ones is suspect.
MIN_COMMON_ROWS = 5
MAX_RARE_FRACTION = 0.1
MIN_JUDGED_VALUES = 10


class SparseCategoriesError(ValueError, NotImplementedError):
    """The second base is what scikit-learn raises."""


@dataclass(frozen=True)
class Encoding:
    """An ordered encoding gives each category's position as a number, or NaN if it has none."""

    kind: Kind
    origin: int = 0  # a number, or seconds since 1970
    # A last None stands for all that is missing or unseen.
    categories: tuple[Category | None, ...] = ()
    has_few_rare: bool = field(default=False, compare=False)

    @property
    def is_categorical(self) -> bool:
        return self.kind in ("categories", "ordered")

    @staticmethod
    def in_order(categories: set[Any]) -> tuple[Category, ...]:
        return tuple(sorted(categories, key=lambda category: (isinstance(category, str), category)))

    @cached_property
    def count(self) -> int:
        return len(self.categories)

    @cached_property
    def number_of(self) -> dict[Category | None, int]:
        return {category: number for number, category in enumerate(self.categories)}

    @cached_property
    def missing(self) -> int:
        return self.number_of.get(None, -1)

    @cached_property
    def holds(self) -> set[str]:
        return types_held(self.kind, self.categories)

    @cached_property
    def _fractions(self) -> dict[Any, int]:
        return {rounded(key): n for key, n in self.number_of.items() if isinstance(key, float)}

    def find(self, category: Category) -> int | None:
        """A fraction is the same category whether it comes as a float32 or as a float64."""
        number = self.number_of.get(category)
        if number is None and isinstance(category, float) and not category.is_integer():
            number = self._fractions.get(rounded(category))
        return number if number is not None and number < self.count else None

    @cached_property
    def _numeric_categories(self) -> tuple[NDArray[np.float64], NDArray[np.int32]]:
        """Those that a float64 tells apart, rising, and their numbers with a missing value's."""
        keys = sorted(
            category
            for category in self.categories
            if isinstance(category, int | float) and abs(category) < EXACT_INTEGERS
        )
        return np.array(keys, float), np.array([*map(self.number_of.get, keys), self.missing], "i4")

    def _match_numbers(self, column: Column) -> NDArray[np.int32] | None:
        """The quick way, for plain numbers that are each exactly a category."""
        # Sorting the categories pays only for a batch of about as many rows.
        if not column.is_plain or 4 * len(column.values) < self.count:
            return None
        categories, numbers = self._numeric_categories
        block = column.values[:, np.newaxis]
        return _core.match_categories((block,), categories, numbers) if len(categories) else None

    def encode(self, column: Column, name: Any) -> NDArray[Any]:
        if self.kind == "empty":  # nothing was learned from it
            return np.full(len(column.values), np.nan)
        if self.is_categorical:
            codes = self._encode_categories(column, name)
            if self.kind == "categories":
                return codes
            return np.where(codes < 0, np.float32(np.nan), codes.astype(np.float32))
        if column.kind == self.kind:
            return column.as_floats(self.origin)
        self._require_empty(column, name)
        return np.full(len(column.values), np.nan)

    def _encode_categories(self, column: Column, name: Any) -> NDArray[np.int32]:
        if (matched := self._match_numbers(column)) is not None:
            return matched
        column = column.as_categories()
        if column.aliases:
            column = column._replace(
                categories=(*map(self.known_form, column.categories, column.aliases),)
            )
        found = types_held(column.kind, column.categories)
        if not (column.categories and (found <= self.holds or not self.holds)):
            self._require_empty(column, name)
            return np.full(len(column.values), self.missing, np.int32)
        numbers = np.fromiter(chain(self._find_all(column, found), [self.missing]), np.int32)
        if (is_unseen := numbers == UNSEEN).any():
            if self.has_few_rare and len(column.values) >= MIN_JUDGED_VALUES:
                self._warn_if_mostly_unseen(column, is_unseen[:-1], name)
            numbers[is_unseen] = self.missing
        return np.asarray(numbers.take(column.values))

    def _find_all(self, column: Column, types: set[str]) -> Iterable[int]:
        """The number of each of the column's categories. Strings need only a look-up."""
        if types == {"strings"} and self.count == len(self.number_of):
            look_up: Callable[..., Any] = self.number_of.get
            return map(look_up, column.categories, repeat(UNSEEN))
        return (UNSEEN if n is None else n for n in map(self.find, column.categories))

    def known_form(self, category: Category, aliases: tuple[Category, ...]) -> Category:
        if category in self.number_of:
            return category
        for alias in aliases:
            number = self.number_of.get(alias, self.count)
            if number < self.count and type(self.categories[number]) is type(alias):
                return alias
        is_text = aliases and isinstance(aliases[0], str) and not isinstance(category, str)
        return aliases[0] if is_text and self.holds == {"strings"} else category

    def _warn_if_mostly_unseen(self, column: Column, is_unseen: NDArray[Any], name: Any) -> None:
        counts = _count_categories(column)
        unseen_counts = counts * is_unseen
        present, unseen = int(counts.sum()), int(unseen_counts.sum())
        if present >= MIN_JUDGED_VALUES and 2 * unseen > present:
            warnings.warn(
                f"In column {name!r} of X, {unseen:,} of {present:,} values are categories that "
                f"were not seen in fit, such as {column.categories[unseen_counts.argmax()]!r}, and "
                f"are treated as missing. Check their spelling: fit saw values such as "
                f"{self.categories[0]!r}.",
                UserWarning,
                stacklevel=2,
            )

    def _require_empty(self, column: Column, name: Any) -> None:
        if len(column.present()):
            found = types_held(column.kind, column.categories)
            now = "categories" if found == self.holds else " and ".join(sorted(found))
            raise ValueError(
                f"Column {name!r} of X held {' and '.join(sorted(self.holds))} in fit, but "
                f"now holds {now}."
            )


NUMBERS = Encoding("numbers")


@dataclass(frozen=True)
class Schema:
    encodings: dict[int, Encoding]  # by column, for all but plain numbers

    def __getitem__(self, column: int) -> Encoding:
        return self.encodings.get(column, NUMBERS)

    def select(self, columns: Iterable[int]) -> "Schema":
        picked = enumerate(map(self.__getitem__, columns))
        return Schema({place: encoding for place, encoding in picked if encoding is not NUMBERS})

    def count_categories(self, columns: int) -> list[int]:
        """As the core takes them: 0 for a numeric column, and nothing if all are."""
        if all(encoding.kind != "categories" for encoding in self.encodings.values()):
            return []
        return [
            max(self[j].count, 1) if self[j].kind == "categories" else 0 for j in range(columns)
        ]

    def encode(self, table: Table) -> Blocks:
        if not self.encodings and not table.columns:
            return table.for_core
        if table.sparse:
            raise SparseCategoriesError(
                "Categorical features not supported with sparse input, nor are dates. Pass a "
                "dense array or a frame."
            )
        blocks = tuple(
            self[j].encode(table.column(j), table.name(j))[:, np.newaxis]
            for j in range(table.shape[1])
        )
        return with_names(blocks, table.names)

    @cached_property
    def lookups(self) -> list[Lookup] | None:
        """How the core reads records. None if a column holds times or large integers."""
        lookups: list[Lookup] = []
        for j, encoding in sorted(self.encodings.items()):
            if not encoding.is_categorical:
                return None
            missing = encoding.missing if encoding.kind == "categories" else np.nan
            # `encode` judges a larger batch with unseen categories, and refuses strange strings.
            most = MIN_JUDGED_VALUES - 1 if encoding.has_few_rare else np.inf
            most_rows = most if "strings" in encoding.holds else 0
            lookups.append((j, encoding.number_of, encoding.count, missing, most_rows))
        return lookups

    def read(self, estimator: Any, X: Any) -> Blocks:
        """Read and encode X, which must have the columns that the estimator was fitted on."""
        fitted = estimator.__dict__
        if not self.encodings and count_plain_rows(fitted, X):
            return (X,)
        if (names := fitted.get("feature_names_in_")) is not None:
            rows = read_records(X, names, self.lookups)
            if rows is None and self.lookups:
                rows = read_records(records_of_small_frame(X, names.tolist()), names, self.lookups)
            elif rows is None and not self.encodings:
                rows = read_one_row(X, names)
            if rows is not None:
                return with_names((rows,), names)
        return self.encode(read_columns_for_predict(estimator, X))

    def to_plain(self) -> list[Any]:
        return [
            [j, encoding.kind, encoding.origin, list(encoding.categories), encoding.has_few_rare]
            for j, encoding in self.encodings.items()
        ]

    @classmethod
    def from_plain(cls, entries: list[Any]) -> "Schema":
        for _, kind, _, categories, *_ in entries:
            if kind not in get_args(Kind) or not STORED_TYPES.issuperset(map(type, categories)):
                raise ValueError("Damaged model: a column's kind or categories are invalid.")
        return cls(
            {
                int(j): Encoding(kind, int(origin), tuple(categories), any(has_few_rare))
                for j, kind, origin, categories, *has_few_rare in entries
            }
        )


NO_SCHEMA = Schema({})


def learn_schema(table: Table, categorical: set[int]) -> Schema:
    """`categorical` names the columns to treat as unordered categories, whatever they hold."""
    if table.sparse:
        return Schema(dict.fromkeys(categorical, Encoding("categories")))
    needs_look = table.columns or any(map(_has_large_integers, table.blocks))
    found = {
        j: learn_encoding(table.column(j), j in categorical, table.name(j))
        for j in (range(table.shape[1]) if needs_look else sorted(categorical))
    }
    return Schema({j: encoding for j, encoding in found.items() if encoding != NUMBERS})


def resolve_columns(picked: Any, table: Table, counts_back: bool = True) -> set[int]:
    """Turn `categorical_features`, as names, indices or a mask, into indices."""
    if picked is None or isinstance(picked, str):
        return set()
    items, count = list(picked), table.shape[1]
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != count:
            raise ValueError(
                "categorical_features set as a boolean mask must have shape (n_features,), which "
                f"is ({count},), not ({len(items)},)."
            )
        return {j for j, is_picked in enumerate(items) if is_picked}
    if strays := {type(item).__name__ for item in items if not isinstance(item, str | Integral)}:
        types = np.array(items).dtype.name if strays == {"bytes"} else ", ".join(sorted(strays))
        raise ValueError(
            f"categorical_features must be an array-like of bool, int or str, got: {types}."
        )
    index_of = {name: j for j, name in enumerate(table.names or ()) if isinstance(name, str)}
    for item in items:
        if isinstance(item, str) and not index_of:
            raise ValueError(
                "categorical_features should be passed as an array of integers or as a boolean "
                f"mask when the model is fitted on data without feature names. It names {item!r}."
            )
        if isinstance(item, str) and item not in index_of:
            raise ValueError(
                f"categorical_features has an item value {item!r} which is not a valid feature "
                "name of the training data."
            )
        if not (isinstance(item, str) or -count * counts_back <= item < count):
            raise ValueError(
                "categorical_features set as integer indices must be in [0, n_features - 1], "
                f"which is [0, {count - 1}], but has {item}."
            )
    return {index_of[item] if isinstance(item, str) else int(item) % count for item in items}


def rounded(category: float) -> np.float32:
    with np.errstate(over="ignore"):
        return np.float32(category)


def types_held(kind: Kind, categories: Sequence[Category | None]) -> set[str]:
    if kind not in ("categories", "ordered", "mixed"):
        return {{"instants": "dates with a time zone"}.get(kind, kind)}
    return {
        "strings" if cls is str else "numbers" for cls in set(map(type, categories)) - {type(None)}
    }


def _count_categories(column: Column) -> NDArray[np.intp]:
    shifted = np.add(column.values, 1, dtype=np.intp)
    return np.bincount(shifted, minlength=len(column.categories) + 1)[1:]


def _has_large_integers(values: NDArray[Any]) -> bool:
    if values.dtype.kind not in "iu" or values.itemsize < 8:
        return False
    return max(-int(values.min(initial=0)), int(values.max(initial=0))) > EXACT_INTEGERS


def learn_encoding(column: Column, is_categorical: bool, name: Any) -> Encoding:
    if column.kind == "mixed" and not is_categorical:
        text = next(category for category in column.categories if isinstance(category, str))
        raise ValueError(
            f"Column {name!r} of X mixes numbers with strings, such as {text!r}. Replace those "
            "with None if they mean missing, or name the column in categorical_features."
        )
    if is_categorical or column.kind == "categories":
        if column.kind not in ("numbers", "categories", "mixed", "empty"):
            raise ValueError(
                f"Column {name!r} of X holds {column.kind}, which cannot be categorical."
            )
        counts = _count_categories(column := column.as_categories())
        has_few_rare = bool(
            counts[counts < MIN_COMMON_ROWS].sum() < MAX_RARE_FRACTION * counts.sum()
        )
        if column.is_ordered and not is_categorical:
            return Encoding("ordered", 0, column.declared_order(), has_few_rare)
        categories = Encoding.in_order(without_twins(set(column.categories)))
        return Encoding("categories", 0, categories, has_few_rare)
    if column.kind == "numbers" and not _has_large_integers(column.values):
        return NUMBERS
    # The median, because a marker such as 0 or -1 could leave the least far from all others.
    present = column.present()
    origin = np.partition(present, len(present) // 2)[len(present) // 2] if len(present) else 0
    return Encoding(column.kind, int(origin))
