"""Numbers and times, however they are spelled. What cannot be read is null; what is ambiguous is refused."""

import re
import warnings
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser as date_parser
from pandas.tseries.api import guess_datetime_format

from kgrec.assets.ingestion.layout import Rows, flags
from kgrec.models.errors import KgrecError

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_CURRENCY = r"(?:\b(?:US|CA|AU|R))?[\s\x{a0}]*(?:\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR)[\s\x{a0}]*"
_NO_VALUE = pa.array(["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"])
_GROUPED = r"^[+-]?[1-9]\d{{0,2}}({0}\d{{3}})+({1}\d*)?$"
_EITHER_MARK = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_GROUP_SPACE = "[ \u00a0\u202f'’](\\d{3})"
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([/.-]) ?(\d{1,2})\2 ?(\d{4}|\d{2})\b")
_COMPACT_DATE = r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{6})?$"
_SHEET_1970, _SHEET_2100 = 25_569, 73_051
_LATEST_SECONDS = 1e11
"""The year 5138. A larger count is of milliseconds, microseconds or nanoseconds."""


def _matches(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts, pattern)


def _floats(texts: pa.Array) -> pa.Array:
    return pc.if_else(_matches(texts, _NUMBER), texts, None).cast(pa.float64())


def _finite(numbers: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_finite(numbers), numbers, None)


def or_null(texts: pa.Array) -> pa.Array:
    """With null for an empty cell, and for the words that exporters write in one."""
    return pc.if_else(pc.is_in(pc.ascii_lower(texts), _NO_VALUE), None, texts)


class IdReader:
    """Reads one column of ids of one file. Among whole numbers, `17850.0` is `17850`, and `NULL` or `NA` is null."""

    def __init__(self) -> None:
        self._whole: bool | None = None

    def __call__(self, ids: pa.Array) -> pa.Array:
        if self._whole is None and len(present := or_null(ids[:10_000]).drop_null()):
            self._whole = pc.mean(_matches(present, r'^(=")?-?\d+(\.0+)?"?$')).as_py() > 0.99
        if pc.all(pc.ascii_is_decimal(ids)).as_py():
            return ids
        if pc.any(pc.starts_with(ids, '="')).as_py():  # How an export keeps a spreadsheet from dropping zeros.
            ids = pc.replace_substring_regex(ids, '^="(.*)"$', r"\1")
        if not self._whole:
            return ids
        distinct = ids.dictionary_encode()
        ids = pc.replace_substring_regex(distinct.dictionary, r"^(-?\d+)\.0+$", r"\1")
        return pc.if_else(pc.equal(ids, ""), ids, or_null(ids)).take(distinct.indices)


class AmbiguousNumber(KgrecError):
    def __init__(self, text: str, position: int) -> None:
        super().__init__(
            f'the mark in \'{text}\' may set off decimals or thousands. Set this source\'s `decimal` to "," or ".".'
        )
        self.position = position


class NumberReader:
    """Reads one column of one file, and remembers its decimal mark from batch to batch."""

    def __init__(self, decimal: str | None) -> None:
        self._decimal = decimal

    def __call__(self, rows: Rows, role: str) -> pa.Array:
        try:
            return self.read(rows.columns[role])
        except AmbiguousNumber as error:
            raise KgrecError(f"{rows.file.name}, line {rows.lines[error.position]}: {error}") from None

    def read(self, column: pa.Array) -> pa.Array:
        if column.type != pa.string():
            return _finite(column.cast(pa.float64()))
        distinct = column.dictionary_encode()
        texts = pc.replace_substring_regex(distinct.dictionary, _CURRENCY, "")
        texts = pc.replace_substring_regex(texts, _GROUP_SPACE, r"\1")
        self._decimal = self._decimal or _find_mark(texts, distinct)
        decimal, group = (",", ".") if self._decimal == "," else (".", ",")
        grouped = _matches(texts, _GROUPED.format(re.escape(group), re.escape(decimal)))
        texts = pc.if_else(grouped, pc.replace_substring(texts, group, ""), texts)
        return _finite(_floats(pc.replace_substring(texts, ",", "."))).take(distinct.indices)


def _find_mark(texts: pa.Array, column: pa.DictionaryArray) -> str | None:
    open_to_both = _matches(texts, _EITHER_MARK)
    telling = texts.filter(pc.invert(open_to_both))
    commas = pc.any(_matches(telling, r"^[+-]?(\d*,\d+|\d+(\.\d{3})+,\d+|\d+(\.\d{3}){2,})$")).as_py()
    points = pc.any(_matches(telling, r"^[+-]?(\d*\.\d+|\d+(,\d{3})+\.\d+|\d+(,\d{3}){2,})$")).as_py()
    if bool(commas) != bool(points):
        return "," if commas else "."
    # 4.125 is an ordinary rating. Beside 351, and with no other decimals, 13.883 may be a count of plays.
    marks = "[,.]" if not points and pc.any(_matches(telling, r"^\d{2,3}$")).as_py() else ","
    for at in np.flatnonzero(flags(pc.and_(open_to_both, _matches(texts, marks))))[:1]:
        raise AmbiguousNumber(column.dictionary[at].as_py(), pc.index(column.indices, at).as_py())
    return None


class TimeReader:
    """Reads one column of one file as milliseconds since 1970. A time with no zone is taken as UTC."""

    def __init__(self, day_first: bool | None) -> None:
        self._day_first = day_first

    def __call__(self, rows: Rows, role: str) -> pa.Array:
        column = rows.columns[role]
        if pa.types.is_timestamp(column.type):
            return _milliseconds(column)
        says_date = "date" in rows.headers[role].lower()
        if column.type != pa.string():
            return _from_count(column, says_date)
        if pc.min(pc.binary_length(column)).as_py() == 0:
            column = pc.if_else(pc.equal(column, ""), None, column)
        start = column[:100]
        if not pc.all(_matches(start, _COMPACT_DATE)).as_py():
            for kind in (pa.int64(), pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
                with suppress(pa.ArrowInvalid):
                    start.cast(kind)  # A cast that fails on every row is slow.
                    values = column.cast(kind)
                    return _milliseconds(values) if pa.types.is_timestamp(kind) else _from_count(values, says_date)

        digits = pc.replace_substring_regex(column, r"\D", "")
        digits = pc.if_else(_matches(column, r"^\d{1,3}(\D\d{3}){3,}$"), digits, column)
        numbers = _floats(pc.replace_substring(digits, ",", "."))
        counts = _from_count(pc.if_else(_matches(column, _COMPACT_DATE), None, numbers), says_date)
        written = pc.if_else(pc.is_null(counts), column, None).dictionary_encode()
        texts = written.dictionary.to_pylist()
        if self._day_first is None:
            self._day_first = _find_order(texts, column, rows)
        return pc.coalesce(counts, self._parse_dates(texts).take(written.indices))

    def _parse_dates(self, texts: list[str]) -> pa.Array:
        """All at once in the first date's format, and then the rest one by one."""
        dates: list[int | None] = [None] * len(texts)
        if first := next((text for text in texts[:100] if self._parse_date(text) is not None), None):
            with warnings.catch_warnings(action="ignore"):
                form = guess_datetime_format(first, dayfirst=self._starts_with_day(first))
            if form:
                dates = _milliseconds(
                    pa.array(pd.to_datetime(texts, format=form, errors="coerce", utc=True))
                ).to_pylist()
        return pa.array([date or self._parse_date(text) for date, text in zip(dates, texts, strict=True)], pa.int64())

    def _starts_with_day(self, text: str) -> bool:
        parts = _DAY_AND_MONTH.match(text)
        return bool(parts and (parts[2] == "." if self._day_first is None else self._day_first))

    def _parse_date(self, text: str) -> int | None:
        parts, day_first = _DAY_AND_MONTH.match(text), self._starts_with_day(text)
        if len(text) > 64 or (parts and int(parts[3 if day_first else 1]) > 12):
            return None
        try:
            # An unknown time zone is only a warning.
            with warnings.catch_warnings(action="error"):
                time = date_parser.parse(text, default=datetime(1, 1, 1), dayfirst=day_first)
            # The default's year shows that the text had none.
            return None if time.year == 1 else round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000)
        except (ValueError, ArithmeticError, Warning):
            return None


def _find_order(texts: list[str], column: pa.Array, rows: Rows) -> bool | None:
    """Whether the day comes first, if any date shows it. With dots, it always does."""
    dates = [parts for parts in map(_DAY_AND_MONTH.match, texts) if parts]
    day_first = any(int(parts[1]) > 12 >= int(parts[3]) for parts in dates)
    month_first = any(int(parts[3]) > 12 >= int(parts[1]) for parts in dates)
    if day_first != month_first:
        return day_first
    for parts in dates:
        if parts[2] != "." and int(parts[1]) != int(parts[3]) and max(int(parts[1]), int(parts[3])) <= 12:
            line = rows.lines[pc.index(column, parts.string).as_py()]
            raise KgrecError(
                f"{rows.file.name}, line {line}: the date '{parts.string}' may have the day or the month "
                "first. Set this source's `day_first` to true or false."
            )
    return None


def _milliseconds(times: pa.Array) -> pa.Array:
    return times.cast(pa.timestamp("ms", times.type.tz), safe=False).cast(pa.int64())


def _from_count(counts: pa.Array, says_date: bool) -> pa.Array:
    """From seconds or finer since 1970, or from a spreadsheet's count of days."""
    values = counts.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    least, most = pc.min_max(counts).as_py().values()
    if least and least > _SHEET_1970 and most < _SHEET_2100 and (says_date or (values % 1 > 0).any()):
        values = np.rint((values - _SHEET_1970) * 86_400)
    size = np.abs(values)
    limits = _LATEST_SECONDS * 1000.0 ** np.arange(4)
    unreadable = ~(size < limits[-1])
    scale = np.array([1e3, 1, 1e-3, 1e-6, 0])[np.searchsorted(limits, size, side="right")]
    return pa.array(np.rint(np.where(unreadable, 0, values) * scale).astype(np.int64), mask=unreadable)
