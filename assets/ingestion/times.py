"""Times, however they are spelled. What cannot be read is null; what is ambiguous is refused."""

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

from kgrec.assets.ingestion.values import Ambiguous, ColumnReader, floats, matches

EARLIEST, LATEST = (round(datetime(year, 1, 1, tzinfo=UTC).timestamp() * 1000) for year in (1900, 2200))
_NAMED_OFFSET = re.compile(r"\b(?:GMT|UTC?) ?([+\u2212-]) ?(\d\d?):?(\d\d)?\b(?: ?\(.*\))?", re.IGNORECASE)
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([/.-]) ?(\d{1,2})\2 ?(\d{4}|\d{2})\b")
_COMPACT_DATE = r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{6})?$"
_SHEET_1970, _SHEET_2100 = 25_569, 73_051
_LATEST_SECONDS = 1e11
"""The year 5138. A larger count is of milliseconds, microseconds or nanoseconds."""


class TimeReader(ColumnReader):
    """Reads milliseconds since 1970. A time with no zone is taken as UTC."""

    def __init__(self, day_first: bool | None) -> None:
        self._day_first = day_first

    def read(self, column: pa.Array, header: str) -> pa.Array:
        """Null outside the years 1900 to 2199, where a time is a placeholder or a mistake."""
        times = self._read(column, says_date="date" in header.lower())
        return pc.if_else(pc.and_(pc.greater_equal(times, EARLIEST), pc.less(times, LATEST)), times, None)

    def _read(self, column: pa.Array, says_date: bool) -> pa.Array:
        if pa.types.is_timestamp(column.type):
            return _milliseconds(column)
        if column.type != pa.string():
            return _from_count(column, says_date)
        if pc.min(pc.binary_length(column)).as_py() == 0:
            column = pc.if_else(pc.equal(column, ""), None, column)
        start = column[:100]
        if not pc.all(matches(start, _COMPACT_DATE)).as_py():
            for kind in (pa.int64(), pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
                with suppress(pa.ArrowInvalid):
                    start.cast(kind)  # A cast that fails on every row is slow.
                    values = column.cast(kind)
                    return _milliseconds(values) if pa.types.is_timestamp(kind) else _from_count(values, says_date)

        digits = pc.replace_substring_regex(column, r"\D", "")
        digits = pc.if_else(matches(column, r"^\d{1,3}(\D\d{3}){3,}$"), digits, column)
        numbers = floats(pc.replace_substring(digits, ",", "."))
        counts = _from_count(pc.if_else(matches(column, _COMPACT_DATE), None, numbers), says_date)
        written = pc.if_else(pc.is_null(counts), column, None).dictionary_encode()
        texts = written.dictionary.to_pylist()
        if self._day_first is None:
            self._day_first = _find_order(texts, column)
        return pc.coalesce(
            counts, self._parse_dates([_NAMED_OFFSET.sub(_plain_offset, text) for text in texts]).take(written.indices)
        )

    def _parse_dates(self, texts: list[str]) -> pa.Array:
        """All at once in the first date's format, and then the rest one by one."""
        dates: list[int | None] = [None] * len(texts)
        if first := next((text for text in texts[:100] if self._parse_date(text) is not None), None):
            with warnings.catch_warnings(action="ignore"):
                form = guess_datetime_format(first, dayfirst=self._starts_with_day(first))
            if form:
                form = form.replace("%H", "%I") if "%p" in form else form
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


def _plain_offset(zone: re.Match[str]) -> str:
    """dateutil reads `GMT+1` as POSIX does, an hour behind. People and their exports mean an hour ahead."""
    return f"{'+' if zone[1] == '+' else '-'}{zone[2]:0>2}{zone[3] or '00'}"


def _find_order(texts: list[str], column: pa.Array) -> bool | None:
    """Whether the day comes first, if any date shows it. With dots, it always does."""
    dates = [parts for parts in map(_DAY_AND_MONTH.match, texts) if parts]
    day_first = any(int(parts[1]) > 12 >= int(parts[3]) for parts in dates)
    month_first = any(int(parts[3]) > 12 >= int(parts[1]) for parts in dates)
    if day_first != month_first:
        return day_first
    for parts in dates:
        if parts[2] != "." and int(parts[1]) != int(parts[3]) and max(int(parts[1]), int(parts[3])) <= 12:
            raise Ambiguous(
                f"the date '{parts.string}' may have the day or the month first. "
                "Set this source's `day_first` to true or false.",
                pc.index(column, parts.string).as_py(),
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
