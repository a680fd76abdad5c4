"""Ids, flags and numbers, however they are spelled. What cannot be read is null; what is ambiguous is refused."""

import re
from abc import ABC, abstractmethod

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgrec.assets.ingestion.rows import Rows, flags
from kgrec.models.errors import KgrecError

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_SPELLINGS = (
    (r"(?:\b(?:US|CA|AU|R))? *(?:\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR) *", ""),
    (r"[ '’](\d{3})", r"\1"),
    (r"^(?:−([\d.,]+)|\(([\d.,]+)\)|([\d.,]+)-)$", r"-\1\2\3"),  # An accountant's negatives.
)
FLAGS = dict.fromkeys(("1", "true", "yes", "y", "t"), True) | dict.fromkeys(("0", "false", "no", "n", "f"), False)
NO_VALUE = ("", "-", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n")
_GROUPED = r"^[+-]?[1-9]\d{{0,2}}({0}\d{{3}})+({1}\d*)?$"
_EITHER_MARK = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


def matches(texts: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(texts, pattern)


def floats(texts: pa.Array) -> pa.Array:
    return pc.if_else(matches(texts, _NUMBER), texts, None).cast(pa.float64())


def _finite(numbers: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_finite(numbers), numbers, None)


def or_null(texts: pa.Array) -> pa.Array:
    """With null for an empty cell, and for the words that exporters write in one."""
    if texts.type != pa.string():
        return texts
    absent = pc.is_in(pc.ascii_lower(texts), pa.array(NO_VALUE))
    return pc.if_else(absent, None, texts) if absent.true_count else texts


def as_flags(texts: pa.Array) -> pa.Array:
    spellings = pc.replace_substring_regex(pc.ascii_lower(texts), r"[.,]0*$|([.,]0*)?e\+0+$", "")
    return pa.array(FLAGS.values()).take(pc.index_in(spellings, pa.array(FLAGS)))


class IdReader:
    """Reads one column of ids. Among whole numbers, `17850.0` is `17850`, and `NULL` or `NA` is null."""

    def __init__(self) -> None:
        self._whole: bool | None = None

    @staticmethod
    def are_whole(ids: pa.Array) -> bool:
        share = pc.mean(matches(or_null(ids[:10_000]), r'^(=")?-?\d+(\.0+)?"?$')).as_py()
        return bool(share and share > 0.99)

    def __call__(self, ids: pa.Array) -> pa.Array:
        if self._whole is None and or_null(ids[:10_000]).null_count < len(ids[:10_000]):
            self._whole = self.are_whole(ids)
        if pc.all(pc.ascii_is_decimal(ids)).as_py():
            return ids
        if pc.any(pc.starts_with(ids, '="')).as_py():  # How an export keeps a spreadsheet from dropping zeros.
            ids = pc.replace_substring_regex(ids, '^="(.*)"$', r"\1")
        if not self._whole:
            return ids
        distinct = ids.dictionary_encode()
        ids = pc.replace_substring_regex(distinct.dictionary, r"^(-?\d+)\.0+$", r"\1")
        return pc.if_else(pc.equal(ids, ""), ids, or_null(ids)).take(distinct.indices)


class Ambiguous(KgrecError):
    """A cell that has two readings, between which only a setting can choose."""

    def __init__(self, message: str, row: int) -> None:
        super().__init__(message)
        self.row = row


class ColumnReader(ABC):
    """Reads one column of one file, and remembers from batch to batch what the values have shown."""

    def __call__(self, rows: Rows, role: str) -> pa.Array:
        try:
            return self.read(rows.columns[role], rows.table.headers.get(role, role))
        except Ambiguous as error:
            raise KgrecError(f"{rows.place(error.row)}: {error}") from None

    @abstractmethod
    def read(self, column: pa.Array, header: str) -> pa.Array: ...


class NumberReader(ColumnReader):
    """Where its own values do not show the decimal mark, it takes that of the columns that it is `like`."""

    def __init__(self, decimal: str | None, *like: "NumberReader") -> None:
        self._decimal, self._like = decimal, like

    def read(self, column: pa.Array, header: str) -> pa.Array:
        if column.type != pa.string():
            return _finite(column.cast(pa.float64()))
        distinct = column.dictionary_encode()
        texts = pc.utf8_normalize(distinct.dictionary, "NFKC")
        for pattern, plainer in _SPELLINGS:
            texts = pc.replace_substring_regex(texts, pattern, plainer)
        self._decimal = self._decimal or self._find_mark(texts, distinct)
        decimal, group = (",", ".") if self._decimal == "," else (".", ",")
        grouped = matches(texts, _GROUPED.format(re.escape(group), re.escape(decimal)))
        texts = pc.if_else(grouped, pc.replace_substring(texts, group, ""), texts)
        return _finite(floats(pc.replace_substring(texts, ",", "."))).take(distinct.indices)

    def _find_mark(self, texts: pa.Array, column: pa.DictionaryArray) -> str | None:
        open_to_both = matches(texts, _EITHER_MARK)
        telling = texts.filter(pc.invert(open_to_both))
        commas = pc.any(matches(telling, r"^[+-]?(\d*,\d+|\d+(\.\d{3})+,\d+|\d+(\.\d{3}){2,})$")).as_py()
        points = pc.any(matches(telling, r"^[+-]?(\d*\.\d+|\d+(,\d{3})+\.\d+|\d+(,\d{3}){2,})$")).as_py()
        if bool(commas) != bool(points):
            return "," if commas else "."
        if pc.any(matches(column.dictionary, "^-?[$£¥₹]")).as_py():
            return "."
        if mark := next((other._decimal for other in self._like if other._decimal), None):
            return mark
        # 4.125 is an ordinary rating. Beside 351, and with no other decimals, 13.883 may be a count of plays.
        marks = "[,.]" if not points and pc.any(matches(telling, r"^\d{2,3}$")).as_py() else ","
        for at in np.flatnonzero(flags(pc.and_(open_to_both, matches(texts, marks))))[:1]:
            raise Ambiguous(
                f"the mark in '{column.dictionary[at]}' may set off decimals or thousands. "
                'Set this source\'s `decimal` to "," or ".".',
                pc.index(column.indices, at).as_py(),
            )
        return None
