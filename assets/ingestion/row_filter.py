"""A source's `where`, on rows that are still text."""

import re
from collections import defaultdict

import pyarrow as pa

from kgrec.assets.ingestion.rows import FILTERED, Rows, flags
from kgrec.assets.ingestion.settings import Source
from kgrec.assets.ingestion.times import TimeReader
from kgrec.assets.ingestion.values import NumberReader, as_flags, or_null
from kgrec.models.data.conditions import Condition, Value

LEFT_OUT = "left out by `where`"


class RowFilter:
    """Filters one file. A column is read as a number, a flag, a time or text, whichever it is compared with."""

    def __init__(self, source: Source) -> None:
        self._condition = Condition(source.where) if source.where else None
        self._numbers: dict[str, NumberReader] = defaultdict(lambda: NumberReader(source.decimal))
        self._times: dict[str, TimeReader] = defaultdict(lambda: TimeReader(source.day_first))

    def __call__(self, rows: Rows) -> Rows:
        if not self._condition or not rows:
            return rows
        passed = self._condition.holds(lambda name, value: self._column(rows, FILTERED + name, value))
        return rows.without(~flags(passed), LEFT_OUT)

    def _column(self, rows: Rows, key: str, value: Value) -> pa.Array:
        if isinstance(value, bool):
            return as_flags(rows.columns[key])
        if isinstance(value, int | float):
            return self._numbers[key](rows, key)
        if value and re.fullmatch(r"\d{4}-\d\d-\d\d([T ]\d.*)?", value):
            return self._times[key](rows, key).cast(pa.timestamp("ms", "UTC"))
        return or_null(rows.columns[key]) if value is None else rows.columns[key]
