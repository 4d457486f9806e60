"""Typing a column of text. A sample picks the type, and then every row must have it."""

import re
import unicodedata
from bisect import bisect_left
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from hornbeam._cli.table import Kind, Table

SAMPLE_ROWS = 1000
# Among text, all but the first two may be real values, such as a country's code.
MISSING = ["", "?", "na", "n/a", "n.a.", "#n/a", "nan", "nat", "null", "none", "-", "."]
BOOLEAN = "(?i:true|false)"
GROUPING = {mark: f"[{other}' \xa0\u2009\u202f\u2019]" for mark, other in (".,", ",.")}
NUMBER = {
    mark: "[-+\u2212]?"
    rf"((\d+|[1-9]\d{{0,2}}({grouping}\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?"
    for mark, grouping in GROUPING.items()
}
TIME = r"(?P<hours>\d{1,6}):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?"
ZONED = r".*\d:\d\d.*(Z|[+-]\d\d(:?\d\d)?)"
# Spreadsheets keep a date as the days since 1900, which show if a cell has no date format.
SERIAL_DATE = r"\d{5}([.,]\d+)?"
# What programs change in a text without changing what it says.
TYPOGRAPHY = {
    r"[\s\pZ]+": " ",
    "[\u2018\u2019]": "'",
    "[\u201c\u201d]": '"',
    "[\u2013\u2014]": "-",
    r"^(-?\d+)[.,]00?$": r"\1",
}

# Shapes that are not categories, whether or not they can be read.
LETTER, YEAR = r"[^\W\d_]", r"(19|20)\d\d"
MONTH = rf"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec){LETTER}{{0,6}}\.?"
LIKE_A_TIME = r"(?i)-?(\d+ days?,? )?\d+:\d\d(:\d\d)?([.,]\d+)?\s?([ap]\.?m\.?|z|[+-][\d:]+)?"
LIKE_A_DATE = (
    r"\d{1,4}([-/.]|\. )\d\d?([-/.]|\. )\d{1,4}([T ,].*)?|.*\d \d\d?:\d\d.*"
    rf"|({LETTER}+,? )?\d{{1,4}}\.?[-/. ]{LETTER}{{3,9}}\.?[-/. ]\d{{1,4}}([T ,].*)?"
    rf"|.*{LETTER}\.? \d\d?, \d{{4}}([ ,].*)?"
    rf"|{YEAR}([-/]\d\d?|[- ]?[MQW]\d\d?|[- ]{MONTH})|(Q?\d\d?[-/ ]|\d\d\.){YEAR}"
    rf"|{MONTH}[-/ ']*\d{{1,4}}|\d\d?[- ]{MONTH}|\d+年\d+月.*"
)
CURRENCY = "".join(c for c in map(chr, range(2**16)) if unicodedata.category(c) == "Sc")
DIGITS, SIGNS = r"[.,]?\d([\d.,'\u2019\s]*[\d.,])?", r"[-()<>~'=%+\u2212\u2013\s]*"
SYMBOL = rf"({LETTER}{{0,3}}[{CURRENCY}]{LETTER}{{0,3}}{SIGNS})?"
LIKE_A_NUMBER = (
    rf"{SIGNS}({SYMBOL}{DIGITS}([eE][+-]?\d+)?{SIGNS}{SYMBOL}"
    rf"|{LETTER}{{1,3}}[./]*\s?{DIGITS}[.,]\d{{2,3}}{SIGNS}|\d+[.,]\d+\s?{LETTER}{{1,5}})"
)
# One word after a number, or a short one before it. Three capitals are how ISO 4217 names money.
WITH_A_UNIT = (
    rf"{SIGNS}({DIGITS}(?!(st|nd|rd|th)$){SIGNS}({LETTER}|°)({LETTER}|[°/²³.])*"
    rf"|({LETTER}{{1,3}}[./]*\s{SIGNS}|{LETTER}{{2,3}}\.|[A-Z]{{3}})(?!0\d){DIGITS}){SIGNS}"
)
CODE_OR_AMOUNT = rf"{LETTER}{{2,3}}\d{{1,15}}"


def cast_plain(texts: Any) -> tuple[Any, str] | None:
    """Numbers that need only a cast, with their decimal mark, which is "" for whole numbers."""
    first = _without(compute.utf8_trim_whitespace(texts[:30]), MISSING).drop_null().to_pylist()
    marks = [m for m, number in NUMBER.items() if all(re.fullmatch(number, t) for t in first)]
    if not marks:
        return None
    mark = marks[0] if len(marks) == 1 else ""
    return _cast(texts, mark) or _cast(_without(compute.utf8_trim_whitespace(texts), MISSING), mark)


def _cast(texts: Any, mark: str) -> tuple[Any, str] | None:
    if mark == ",":
        texts = compute.replace_substring(compute.replace_substring(texts, ".", "?"), ",", ".")
    numbers = _try_cast(texts, pa.float64() if mark else pa.int64())
    if numbers is None or (has_infinity(numbers) if mark else _has_leading_zero(texts)):
        return None
    return numbers.combine_chunks(), mark


def has_infinity(numbers: Any) -> bool:
    return bool(compute.any(compute.is_inf(numbers)).as_py())


def _has_leading_zero(texts: Any) -> bool:
    is_padded = compute.and_(compute.greater_equal(texts, "00"), compute.less(texts, "1"))
    return bool(compute.any(is_padded).as_py())


def _without(texts: Any, words: list[str]) -> Any:
    """With null for these words, in any letter case."""
    if (compute.min(compute.binary_length(texts)).as_py() or 0) > max(map(len, words)):
        return texts
    is_word = compute.is_in(compute.ascii_lower(texts), pa.array(words))
    return compute.if_else(is_word, None, texts) if compute.any(is_word).as_py() else texts


def _without_typography(texts: Any) -> Any:
    if not compute.match_substring_regex(texts, r"[^ -~]|  |[.,]00?$").true_count:
        return texts
    for old, new in TYPOGRAPHY.items():
        texts = compute.replace_substring_regex(texts, old, new)
    return compute.utf8_normalize(texts, "NFD")


class Cells:
    """A column's distinct texts, in the order of their first rows. Each is typed only once."""

    def __init__(self, table: Table, name: str) -> None:
        self.table, self.name = table, name
        encoded = table.columns[name].cast(pa.string()).dictionary_encode("encode").combine_chunks()
        self.indices, self.texts = encoded.indices, encoded.dictionary
        if table.format != "parquet":
            self.texts = compute.utf8_trim_whitespace(self.texts)
        self.values = _without(self.texts, MISSING)

    @cached_property
    def sample(self) -> Any:
        """The values of some rows, each with how often it was drawn."""
        present = self.indices.filter(self.values.is_valid().take(self.indices))
        rows = np.random.default_rng(0).choice(len(present), min(len(present), SAMPLE_ROWS), False)
        drawn = self.values.take(present.take(rows))
        return compute.utf8_slice_codeunits(drawn, 0, 80).value_counts()

    def matches(self, pattern: str) -> Any:
        """Null where the value is missing."""
        return compute.match_substring_regex(self.values, f"^(?:{pattern})$")

    def all_match(self, pattern: str) -> bool:
        if not all(re.fullmatch(pattern, v) for v in self.sample.field(0)[:30].to_pylist()):
            return False
        return bool(compute.all(self.matches(pattern), min_count=0).as_py())

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks with which every value is a number."""
        return {mark for mark, pattern in NUMBER.items() if self.all_match(pattern)}

    @cached_property
    def separators(self) -> set[str]:
        return {m for m in ".," if compute.any(compute.match_substring(self.values, m)).as_py()}

    def infer(self) -> Kind:
        if self.all_match(r"\d+") and _has_leading_zero(self.values):
            return "categories"
        if self.marks or self.all_match(BOOLEAN):
            return "numbers"
        if self._mostly(LIKE_A_DATE):
            return "dates"
        if self._mostly(LIKE_A_TIME):
            return "times"
        return "numbers" if self._mostly(LIKE_A_NUMBER) or self._has_unit() else "categories"

    def as_text(self, respell: Any = lambda distinct: distinct) -> Any:
        return respell(_without(self.texts, MISSING[:2])).dictionary_encode().take(self.indices)

    def as_categories(self) -> Any:
        return self.as_text(lambda v: v.take(compute.index_in(k := _without_typography(v), k)))

    def as_known(self, categories: list[str]) -> Any:
        """An unseen text is a known category if just one differs only in case or typography."""

        def respell(texts: Any) -> Any:
            known = pa.array(categories, pa.string())
            keys, wanted = (compute.utf8_lower(_without_typography(v)) for v in (known, texts))
            first, last = compute.index_in(wanted, keys), compute.index_in(wanted, keys[::-1])
            is_only = compute.equal(compute.add(first, last), len(keys) - 1)
            only = compute.if_else(is_only, first, None)
            found = compute.coalesce(compute.index_in(texts, known), only)
            return compute.coalesce(known.take(found), texts)

        return self.as_text(respell)

    def as_numbers(self, mark: str | None) -> Any:
        if not self.marks and self.all_match(BOOLEAN):
            return self.matches("(?i)true").cast(pa.int64()).take(self.indices)
        if not self.marks:
            fits = max(map(self.matches, NUMBER.values()), key=lambda v: compute.sum(v).as_py())
            raise self._refuse(fits, "is not a plain number. Write it without a unit or a note")
        if mark is None and self.separators:
            problem = "could be a fraction or thousands. Pass --decimal . or --decimal ,"
            raise self._refuse(self.matches("[^.,]*"), problem)
        texts = compute.replace_substring_regex(self.values, GROUPING[mark or "."] + r"|^\+", "")
        texts = compute.replace_substring(compute.replace_substring(texts, ",", "."), "\u2212", "-")
        whole = None if mark in self.separators else _try_cast(texts, pa.int64())
        return (texts.cast(pa.float64()) if whole is None else whole).take(self.indices)

    def as_dates(self) -> Any:
        texts, first = self.values, self.values.drop_null()[:1].to_pylist()
        if self.all_match(r"\d{4}-\d\d"):
            texts = compute.binary_join_element_wise(texts, "01", "-")
        zone = "UTC" if first and re.fullmatch(ZONED, first[0][:80]) else None
        for unit in ("us", "ns"):
            if (dates := _try_cast(texts, pa.timestamp(unit, zone))) is not None:
                return dates.take(self.indices)
        if len((is_zoned := self.matches(ZONED)).drop_null().unique()) > 1:
            raise self._refuse(is_zoned, "has no time zone, but others do. Give all or none one")
        places, dtype = np.arange(len(texts)), pa.timestamp("us", zone)
        stray = bisect_left(places, True, key=lambda k: _try_cast(texts[: k + 1], dtype) is None)
        problem = "is not a date like 2024-01-31, 2024-01-31 17:30 or 2024-01. Write dates so"
        if re.fullmatch(SERIAL_DATE, texts[stray].as_py()):
            problem = "is a number, not a date. In a spreadsheet, give the cells a date format"
        raise self._refuse(pa.array(places != stray), problem)

    def as_times(self) -> Any:
        encoded = self.values.dictionary_encode()  # without the missing values
        if (parts := compute.extract_regex(encoded.dictionary, f"^{TIME}$")).null_count:
            raise self._refuse(self.matches(TIME), "is not a time like 17:30. Write times so")
        if len(compute.equal(parts.field("seconds"), "").unique()) > 1:
            problem = "could be hours or minutes. Write all times as 17:30:00"
            raise self._refuse(self.matches(".*:.*:.*"), problem)
        parts = [compute.utf8_lpad(part, 1, "0").cast(pa.float64()) for part in parts.flatten()]
        microseconds = np.dot([3600e6, 60e6, 1e6], [*map(np.asarray, parts)]).round()
        return pa.array(microseconds.astype("m8[us]")).take(encoded.indices).take(self.indices)

    def locate(self, index: int) -> str:
        """Where one of the texts first occurs."""
        text, row = self.texts[index].as_py(), self.indices.index(index).as_py()
        place = f"Column {self.name!r}, {self.table.unit} {self.table.lines[row]}"
        return f"{place}: {text[:60] + '...' * (len(text) > 60)!r}"

    def _refuse(self, fits: Any, problem: str) -> ValueError:
        place = self.locate(compute.index(fits, False).as_py())
        return ValueError(f"{place} {problem} (or fit with the column under --nominal or --drop).")

    def _mostly(self, pattern: str) -> bool:
        """Of the sample's distinct values, or of its rows."""
        texts, counts = self.sample.flatten()
        fits = [bool(re.fullmatch(pattern, text)) for text in texts.to_pylist()]
        return bool(max(np.mean(fits), np.average(fits, weights=counts)) > 0.5)

    def _has_unit(self) -> bool:
        """In amounts, the number changes while the word beside it stays."""
        texts = self.sample.field(0).to_pylist()
        if 2 * len({re.sub(r"[\W\d]", "", text) for text in texts}) > len(texts):
            return False
        if not self._mostly(CODE_OR_AMOUNT) or self._mostly(WITH_A_UNIT):
            return self._mostly(WITH_A_UNIT)
        # Codes, unlike "Rs120", have one length or count up with few left out.
        found = compute.extract_regex(self.values.unique(), r"^\pL+(?P<n>\d{1,15})$").drop_null()
        numbers, lengths = found.field(0).cast(pa.int64()), compute.utf8_length(found.field(0))
        return len(lengths.unique()) > 1 and bool(np.ptp(np.asarray(numbers)) > 2 * len(numbers))


def _try_cast(texts: Any, dtype: Any) -> Any:
    with suppress(ValueError):
        return texts.cast(dtype)
    return None
