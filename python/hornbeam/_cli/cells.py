"""Typing a column of text over all its rows. What could be read in two ways is refused."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from hornbeam._cli.raw import Kind, RawTable

# Among text, all but the first two may be real values, such as a country's code.
MISSING = ["", "?", "NA", "N/A", "n.a.", "#N/A", "NaN", "NaT", "null", "None", "-", "."]
MISSING_SPELLINGS = pa.array(
    [case(text) for text in MISSING for case in (str, str.lower, str.upper)]
)
BOOLEAN = r"(?i)true|false"
GROUPING = {".": r"[,'\pZ\x{2019}]", ",": r"[.'\pZ\x{2019}]"}
NUMBER = {
    mark: rf"[+\-\x{{2212}}]?((\d+|[1-9]\d{{0,2}}({grouping}\d{{3}})+)"
    rf"([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?"
    for mark, grouping in GROUPING.items()
}
# What programs change in a text without changing what it says.
TYPOGRAPHY = {
    r"[\s\pZ]+": " ",
    "[\u2018\u2019]": "'",
    "[\u201c\u201d]": '"',
    "[\u2013\u2014]": "-",
    r"^(-?\d+)[.,]00?$": r"\1",
}
TIME = r"(?P<hours>\d{1,6}):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?"
ZONED = r".*\d:\d\d.*(Z|[+-]\d\d(:?\d\d)?)"

# Shapes that are not categories, whether or not they can be read.
LIKE_A_TIME = r"(?i)-?(\d+ days?,? )?\d+:\d\d(:\d\d)?([.,]\d+)?\pZ?([ap]\.?m\.?|z|[+-][\d:]+)?"
MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\pL{0,6}\.?"
YEAR = r"(19|20)\d\d"
LIKE_A_DATE = (
    r"\d{1,4}([-/.]|\. )\d{1,2}([-/.]|\. )\d{1,4}([T ,].*)?|.*\pL\.? \d{1,2}, \d{4}([ ,].*)?"
    r"|(\pL+,? )?\d{1,4}\.?[-/. ]\pL{3,9}\.?[-/. ]\d{1,4}([T ,].*)?|.*\d \d\d?:\d\d.*"
    rf"|{YEAR}([-/]\d\d?|[- ]?[MQW]\d\d?|[- ]{MONTH})|(Q?\d\d?[-/ ]|\d\d\.){YEAR}"
    rf"|{MONTH}[-/ ']*\d{{1,4}}|\d\d?[- ]{MONTH}|\d+年\d+月.*"
)
DIGITS, SIGNS = r"[.,]?\d[\d.,'\x{2019}\pZ]*", r"[()<>~'=%+\-\x{2212}\x{2013}\pZ]*"
SYMBOL, WORD = r"\pL{0,3}\p{Sc}\pL{0,3}", r"\pL{1,3}[./]{0,2}"
UNIT = r"[\pL°][\pL°/²³.]{0,4}"
LIKE_A_NUMBER = rf"{SIGNS}({SYMBOL}{SIGNS})?{DIGITS}([eE][+-]?\d+)?{SIGNS}({SYMBOL}{SIGNS})?"
# Letters beside a number make an amount if it has a fraction or thousands, or takes many values.
# So "kr 12,50" and "0.5 kg" are amounts, and "A12", "E11.9" and "1st" are not.
WITH_A_UNIT = rf"{SIGNS}({WORD}\pZ{SIGNS}{DIGITS}|{DIGITS}{SIGNS}{UNIT}){SIGNS}"
AMOUNT = rf"{SIGNS}{WORD}{DIGITS}[.,]\d{{2,3}}{SIGNS}"
MAX_CATEGORIES_WITH_A_UNIT = 20


def matches(texts: Any, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(compute.match_substring_regex(texts, f"^(?:{pattern})$").fill_null(False))


def _without_typography(texts: Any) -> Any:
    if not compute.match_substring_regex(texts, r"[^ -~]|  |[.,]00?$").true_count:
        return texts
    for old, new in TYPOGRAPHY.items():
        texts = compute.replace_substring_regex(texts, old, new)
    return compute.utf8_normalize(texts, "NFD")


class Collector:
    """Gathers a column block by block: as numbers while its cells can be nothing else, and
    otherwise as indices into its distinct texts. So a file's text is never in memory at once."""

    def __init__(self, may_be_numbers: bool) -> None:
        self.is_numeric, self.lost_text = may_be_numbers, False
        self.is_bare = may_be_numbers  # so far without spaces, or words for missing values
        self.mark = ""  # the decimal mark, once a cell has proved it
        self.numbers = bytearray()  # which grows in place, where joining chunks would copy
        self.chunks: list[Any] = []

    def add(self, texts: Any) -> None:
        if self.is_bare:
            with suppress(ValueError):
                return self._add_numbers(texts)
        self.is_bare, texts = False, compute.utf8_trim_whitespace(texts)
        if self.is_numeric:
            with suppress(ValueError):
                is_missing = compute.is_in(texts, MISSING_SPELLINGS)
                return self._add_numbers(compute.if_else(is_missing, None, texts))
            self.is_numeric, self.lost_text, self.mark = False, bool(self.numbers), ""
        return self.chunks.append(texts.fill_null("").dictionary_encode())

    def finish(self) -> Any:
        if not self.is_numeric:
            return pa.chunked_array(self.chunks).unify_dictionaries().combine_chunks()
        numbers = np.frombuffer(self.numbers)
        return pa.array(numbers) if self.mark else pa.array(numbers, pa.int64(), from_pandas=True)

    def _add_numbers(self, texts: Any) -> None:
        if not self.mark:
            if compute.and_(
                compute.greater_equal(texts, "00"), compute.less(texts, "1")
            ).true_count:
                raise ValueError("a leading zero")
            with suppress(ValueError):  # the second cast refuses to round
                return self.numbers.extend(np.asarray(texts.cast("int64").cast("float64")).data)
            point, comma = (matches(texts, NUMBER[mark]) for mark in ".,")
            if (point == comma).all():
                raise ValueError("no cell settles the decimal mark")
            self.mark = "." if (point > comma).any() else ","
        if self.mark == ",":
            texts = compute.replace_substring(compute.replace_substring(texts, ".", "?"), ",", ".")
        if np.isinf(numbers := np.asarray(texts.cast("float64"))).any():
            raise ValueError("infinity")
        return self.numbers.extend(numbers.data)


class Cells:
    """A column as its distinct texts, so that each is examined once."""

    def __init__(self, table: RawTable, name: str) -> None:
        self.table, self.name = table, name
        column = table.columns[name]
        if table.format == "parquet":
            column = column.cast(pa.string()).fill_null("").dictionary_encode()
        used = column.indices.dictionary_encode()  # skipped rows leave unused texts behind
        self.texts, self.codes = column.dictionary.take(used.dictionary), used.indices.to_numpy()
        missing = pa.array([*map(str.lower, MISSING)])
        self.is_value = ~np.asarray(compute.is_in(compute.ascii_lower(self.texts), missing))

    def matches(self, pattern: str) -> NDArray[np.bool_]:
        return matches(self.texts, pattern)

    def all_match(self, pattern: str) -> bool:
        first = self.texts.take(np.flatnonzero(self.is_value)[:1])  # settles most columns
        return bool(matches(first, pattern).all() and self.matches(pattern)[self.is_value].all())

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks with which every value is a number."""
        return {mark for mark, pattern in NUMBER.items() if self.all_match(pattern)}

    @cached_property
    def separators(self) -> set[str]:
        return {mark for mark in ".," if self.matches(f".*[{mark}].*")[self.is_value].any()}

    def infer(self) -> Kind:
        if self.all_match(r"\d+") and self.matches(r"0\d+").any():
            return "categories"
        if self.marks or self.all_match(BOOLEAN):
            return "numbers"
        if self._mostly(LIKE_A_DATE):
            return "dates"
        if self._mostly(LIKE_A_TIME):
            return "times"
        has_many = self.is_value.sum() > MAX_CATEGORIES_WITH_A_UNIT
        unit = f"|{WITH_A_UNIT}" if has_many or self.matches(r".*\d[.,']\d.*").any() else ""
        return "numbers" if self._mostly(f"{LIKE_A_NUMBER}|{AMOUNT}{unit}") else "categories"

    def as_text(self, spellings: Any = None) -> Any:
        """`spellings` replaces the distinct texts."""
        is_present = ~np.asarray(compute.is_in(self.texts, pa.array(MISSING[:2])))
        encoded = (self.texts if spellings is None else spellings).dictionary_encode()
        indices = self._by_row(encoded.indices, is_present)
        return pa.DictionaryArray.from_arrays(indices, encoded.dictionary)

    def as_categories(self) -> Any:
        keys = _without_typography(self.texts)
        return self.as_text(self.texts.take(compute.index_in(keys, keys)))

    def respell(self, categories: list[str]) -> Any:
        """An unseen text is a known category if just one differs only in case or typography."""
        known = pa.array(categories, pa.string())
        found = compute.index_in(self.texts, known)
        if found.null_count:
            keys, mine = (compute.utf8_lower(_without_typography(v)) for v in (known, self.texts))
            first, last = compute.index_in(mine, keys), compute.index_in(mine, keys[::-1])
            is_only = compute.equal(compute.add(first, last), len(keys) - 1)
            found = compute.coalesce(found, compute.if_else(is_only, first, None))
        return self.as_text(compute.coalesce(known.take(found), self.texts))

    def as_numbers(self, mark: str | None) -> Any:
        if not self.marks and self.all_match(BOOLEAN):
            return self._by_row(pa.array(self.matches("(?i)true").astype(np.int64)), self.is_value)
        if not self.marks:
            fits = max(map(self.matches, NUMBER.values()), key=np.count_nonzero)
            raise self.refusal(~fits, "is not a plain number. Write it without a unit or a note")
        if mark is None and self.separators:
            raise self.refusal(
                self.matches(".*[.,].*"),
                "could be a fraction or thousands. Pass --decimal . or --decimal ,",
            )
        texts = self._values()
        for old, new in ((GROUPING[mark or "."] + r"|^\+", ""), (",", "."), ("\u2212", "-")):
            texts = compute.replace_substring_regex(texts, old, new)
        if self.all_match(r"[^eE]*") and mark not in self.separators:
            with suppress(ValueError):
                return self._by_row(texts.cast(pa.int64()), self.is_value)
        return self._by_row(texts.cast(pa.float64()), self.is_value)

    def as_dates(self) -> Any:
        texts = self._values()
        if self.all_match(r"\d{4}-\d\d"):
            texts = compute.binary_join_element_wise(texts, "01", "-")
        has_zone = matches(texts.drop_null()[:1], ZONED).any()
        for unit in ("us", "ns"):
            dtype = pa.timestamp(unit, "UTC" if has_zone else None)
            with suppress(ValueError):
                return self._by_row(texts.cast(dtype), self.is_value)
        if (is_zoned := self.matches(ZONED)).any() and not is_zoned[self.is_value].all():
            raise self.refusal(~is_zoned, "has no time zone, but others do. Give all or none one")
        for stray in range(len(texts)):
            try:
                texts[stray].cast(pa.timestamp("us", dtype.tz))
            except ValueError:
                break
        raise self.refusal(
            np.arange(len(texts)) == stray,
            "is not a date like 2024-01-31, 2024-01-31 17:30 or 2024-01. Write dates so",
        )

    def as_times(self) -> Any:
        if not self.all_match(TIME):
            raise self.refusal(~self.matches(TIME), "is not a time like 17:30. Write times so")
        if (is_short := self.matches(r"\d+:\d+")).any() and not is_short[self.is_value].all():
            raise self.refusal(is_short, "could be hours or minutes. Write all times as 17:30:00")
        parts = compute.extract_regex(self._values(), TIME).flatten()
        parts = [np.asarray(compute.utf8_lpad(part, 1, "0").cast(pa.float64())) for part in parts]
        microseconds = np.nan_to_num(np.dot([3600e6, 60e6, 1e6], parts)).round()
        return self._by_row(pa.array(microseconds.astype("m8[us]")), self.is_value)

    def locate(self, is_meant: NDArray[np.bool_]) -> str:
        row = int(is_meant[self.codes].argmax())
        text = self.texts[self.codes[row]].as_py()
        return f"{self.table.place(self.name, row)}: {text[:60] + '...' * (len(text) > 60)!r}"

    def refusal(self, is_stray: NDArray[np.bool_], problem: str) -> ValueError:
        return ValueError(
            f"{self.locate(is_stray & self.is_value)} {problem} (or fit with the column under "
            "--nominal or --drop)."
        )

    def _mostly(self, pattern: str) -> bool:
        """Of the distinct values, or of the rows that have one. This only picks the type that
        every row must then have, so a sample will do."""
        for codes in (np.flatnonzero(self.is_value), self.codes[self.is_value[self.codes]]):
            sample = np.random.default_rng(0).choice(codes, min(len(codes), 5000), replace=False)
            if matches(self.texts.take(sample), pattern).mean() > 0.5:
                return True
        return False

    def _values(self) -> Any:
        return compute.if_else(self.is_value, self.texts, None)

    def _by_row(self, values: Any, is_present: NDArray[np.bool_]) -> Any:
        return compute.if_else(is_present, values, None).take(self.codes)
