"""The categories of a stream's column, which grow in constant time."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hornbeam._data.columns import Category, Column
from hornbeam._data.schema import Encoding, Schema, _holds, _rounded

# With this many rows for each category so far, new ones should be rare.
MIN_ROWS_PER_CATEGORY = 50


@dataclass
class Vocabulary:
    """Categories in order of arrival, which a column's successive encodings share."""

    categories: list[Any] = field(default_factory=list)
    number_of: dict[Category | None, int] = field(default_factory=dict)
    fractions: dict[Any, int] = field(default_factory=dict)  # by their float32 form

    def append(self, category: Any) -> None:
        number = len(self.categories)
        self.categories.append(category)
        self.number_of[category] = number
        if isinstance(category, float):
            self.fractions.setdefault(_rounded(category), number)

    def truncate(self, count: int) -> None:
        while (number := len(self.categories) - 1) >= count:
            category = self.categories[number]
            self.number_of.pop(category, None)
            if isinstance(category, float) and self.fractions.get(_rounded(category)) == number:
                del self.fractions[_rounded(category)]
            self.categories.pop()


class GrowingEncoding(Encoding):
    """The first `count` categories of a vocabulary.

    Later ones belong to a batch that is being learned, or that was refused. The trees have never
    seen their numbers, and so treat them as missing.
    """

    vocabulary: Vocabulary
    count: int

    def __init__(self, vocabulary: Vocabulary, count: int, holds: set[str]) -> None:
        vars(self).update(
            kind="levels",
            vocabulary=vocabulary,
            count=count,
            holds=holds,
            missing=-1,
            number_of=vocabulary.number_of,
            _fractions=vocabulary.fractions,
        )

    @classmethod
    def of(cls, encoding: Encoding) -> Self:
        if isinstance(encoding, cls):
            return encoding
        vocabulary = Vocabulary()
        for category in encoding.categories:
            vocabulary.append(category)
        return cls(vocabulary, len(encoding.categories), encoding.holds)

    @cached_property
    def categories(self) -> tuple[Category | None, ...]:  # type: ignore[override]
        return tuple(self.vocabulary.categories[: self.count])

    def extended(self, categories: Iterable[Category]) -> "GrowingEncoding":
        """With those of the categories that are new. Only a column's latest encoding may grow."""
        for category in categories:
            if self.find(category) is None:
                self.vocabulary.append(category)
        if not (added := self.vocabulary.categories[self.count :]):
            return self
        holds = self.holds | _holds("levels", added)
        return GrowingEncoding(self.vocabulary, self.count + len(added), holds)

    @cached_property
    def _numeric_categories(self) -> tuple[NDArray[np.float64], NDArray[np.int32]]:
        return Encoding("levels", 0, self.categories)._numeric_categories

    def _match_numbers(self, column: Column) -> NDArray[np.int32] | None:
        """Sorting the categories pays only for a batch of at least as many rows."""
        return super()._match_numbers(column) if len(column.values) >= self.count else None


def count_categories(encoding: Encoding) -> int:
    return encoding.count if isinstance(encoding, GrowingEncoding) else len(encoding.categories)


def extend_in_place(encoding: Encoding, categories: list[Category]) -> Encoding:
    return GrowingEncoding.of(encoding).extended(categories)


def forget_refused(schema: Schema) -> None:
    """Drop the categories that only a refused batch had."""
    for encoding in schema.encodings.values():
        if isinstance(encoding, GrowingEncoding):
            encoding.vocabulary.truncate(encoding.count)


def frozen(schema: Schema) -> Schema:
    """A copy that later batches leave alone."""
    return Schema.from_plain(schema.to_plain())


def warning_of_unseen(schema: Schema, rows: float) -> Schema:
    """The schema for predicting, which warns of many unseen categories where few are expected."""
    encodings = dict(schema.encodings)
    for j, encoding in encodings.items():
        if 0 < MIN_ROWS_PER_CATEGORY * count_categories(encoding) <= rows:
            encodings[j] = copy.copy(encoding)
            vars(encodings[j])["has_few_rare"] = True
    return Schema(encodings)
