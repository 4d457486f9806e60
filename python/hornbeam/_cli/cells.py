"""Typing a column of text over all its rows. What could be read in two ways is refused."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from hornbeam._cli.sheet import Sheet

NO_TEXT = r"\??"
# Among text these may be real values, such as a country's code.
NO_NUMBER = r"(?i)\??|na|n/a|n\.a\.|#n/a|nan|nat|null|none|-|\."
BOOLEAN = r"(?i)true|false"
GROUPING = {".": r"[, '\x{a0}\x{202f}\x{2019}]", ",": r"[. '\x{a0}\x{202f}\x{2019}]"}
NUMBERS = {
    mark: rf"[+\-\x{{2212}}]?((\d+|[1-9]\d{{0,2}}({grouping}\d{{3}})+)"
    rf"([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?"
    for mark, grouping in GROUPING.items()
}
LIKE_A_NUMBER = r"[(<>~'=+\-\x{2212}\p{Sc}\pZ]*[.,]?\d[\d.,'\pZ]*([eE][+-]?\d+)?[%)\-\p{Sc}\pZ]*"
WITH_A_UNIT = r"([A-Z]{3}\pZ)?[+-]?\d[\d.,]*\pZ?[\pL°/²³]{0,5}"
LIKE_A_DATE = r"\d{1,4}[-/. ](\d{1,2}|\pL{3,9})[-/. ]\d{1,4}([T ].*)?|\pL{3,9}\.? \d{1,2}, \d{4}"
# Fewer values than this with a unit, such as 1st and 2nd, are levels.
MIN_MEASUREMENTS = 20


class Cells:
    """A column as its distinct texts, so that each is examined once."""

    def __init__(self, sheet: Sheet, name: str) -> None:
        self.sheet, self.name = sheet, name
        encoded = sheet.columns[name].fill_null("").dictionary_encode()
        self.texts, self.codes = encoded.dictionary, encoded.indices.to_numpy()

    def matches(self, pattern: str) -> NDArray[np.bool_]:
        found = compute.match_substring_regex(self.texts, f"^(?:{pattern})$")
        return np.asarray(found.to_numpy(zero_copy_only=False))

    @cached_property
    def is_value(self) -> NDArray[np.bool_]:
        return ~self.matches(NO_NUMBER)

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks with which every value is a number."""
        return {
            mark for mark, pattern in NUMBERS.items() if self.matches(pattern)[self.is_value].all()
        }

    def infer(self, decimal: str | None) -> Any:
        is_boolean = self.matches(BOOLEAN)[self.is_value].all()
        if self.marks or is_boolean or self._mostly(LIKE_A_NUMBER, but_not=LIKE_A_DATE):
            return self.as_numbers(decimal)
        if self._mostly(LIKE_A_DATE):
            return self.as_dates()
        is_measured = self.is_value.sum() > MIN_MEASUREMENTS or self._mostly(r"\d+[.,]\d+\pZ.*")
        if is_measured and self._mostly(WITH_A_UNIT):
            return self.as_numbers(decimal)
        return self.as_levels()

    def as_levels(self) -> Any:
        return self._by_row(self.texts, ~self.matches(NO_TEXT))

    def as_numbers(self, decimal: str | None) -> Any:
        """`decimal` settles a column that both marks would read, such as 1,234."""
        if self.is_value.any() and self.matches(BOOLEAN)[self.is_value].all():
            return self._by_row(pa.array(self.matches("(?i)true").astype(np.int64)), self.is_value)
        if not self.marks:
            fits = max((self.matches(own) for own in NUMBERS.values()), key=np.count_nonzero)
            raise self._refusal(
                self.is_value & ~fits, "is not a number like the others. Correct it"
            )
        if (
            len(self.marks) > 1
            and decimal is None
            and (unsure := self.is_value & self.matches(".*[.,].*")).any()
        ):
            raise self._refusal(
                unsure, "could be a fraction or thousands. Pass --decimal . or --decimal ,"
            )
        mark = decimal if decimal in self.marks else max(self.marks)
        texts = compute.replace_substring_regex(self._values(), GROUPING[mark] + r"|^\+", "")
        texts = compute.replace_substring(
            compute.replace_substring(texts, mark, "."), "\u2212", "-"
        )
        try:
            numbers = texts.cast(pa.int64())
        except pa.ArrowInvalid:
            numbers = texts.cast(pa.float64())
        return self._by_row(numbers, self.is_value)

    def as_dates(self) -> Any:
        texts = self._values()
        for zone in (None, "UTC"):
            for unit in ("us", "ns"):
                if _can_cast(texts, dtype := pa.timestamp(unit, zone)):
                    return self._by_row(texts.cast(dtype), self.is_value)
        is_zoned = self.matches(r".*\d:\d\d.*(Z|[+-]\d\d(:?\d\d)?)")
        if is_zoned.any() and (is_bare := self.is_value & ~is_zoned).any():
            raise self._refusal(is_bare, "has no time zone, but others do. Give all or none one")
        stray = next(
            i for i in range(len(texts)) if not _can_cast(texts[i : i + 1], pa.timestamp("us"))
        )
        is_stray = np.arange(len(texts)) == stray
        raise self._refusal(
            is_stray, "is not a date like 2024-01-31 or 2024-01-31 17:30. Write dates so"
        )

    def _mostly(self, pattern: str, but_not: str = "") -> bool:
        """Of the rows that have a value, or of the distinct values."""
        fits = self.matches(pattern) & ~self.matches(but_not)
        by_row = fits[self.codes][self.is_value[self.codes]]
        return bool(max(fits[self.is_value].mean(), by_row.mean()) > 0.5)

    def _values(self) -> Any:
        return compute.if_else(self.is_value, self.texts, None)

    def _by_row(self, values: Any, is_present: NDArray[np.bool_]) -> Any:
        return values.take(pa.array(self.codes, mask=~is_present[self.codes]))

    def _refusal(self, is_stray: NDArray[np.bool_], problem: str) -> ValueError:
        row = int(is_stray[self.codes].argmax())
        text = self.texts[self.codes[row]].as_py()
        return ValueError(
            f"Column {self.name!r}, {self.sheet.place(row)}: {text!r} {problem} (or fit with the "
            "column under --nominal or --drop)."
        )


def find_decimal_mark(
    columns: Iterable[Cells], delimiter: str | None, usual: str | None
) -> str | None:
    """The one that the columns which can be read in only one way agree on, or else the `usual`."""
    columns = list(columns)
    if proven := {mark for own in columns if len(own.marks) == 1 for mark in own.marks}:
        return proven.pop() if len(proven) == 1 else None
    has_commas = any(own.marks and own.matches(".*,.*").any() for own in columns)
    has_points = any(own.marks and own.matches(r".*\..*").any() for own in columns)
    if usual and not (has_points if usual == "," else has_commas):
        return usual  # the other mark would be thousands, which another file need not have
    return None if has_commas or (has_points and delimiter == ";") else "."


def _can_cast(texts: Any, dtype: Any) -> bool:
    try:
        texts.cast(dtype)
    except pa.ArrowInvalid:
        return False
    return True
