"""A catalogue's columns of text, as the numbers, flags and times that they spell."""

from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from kgrec.assets.ingestion.layout import plain
from kgrec.assets.ingestion.rejects import RejectLog
from kgrec.assets.ingestion.settings import Source
from kgrec.assets.ingestion.times import TimeReader
from kgrec.assets.ingestion.values import FLAGS, Ambiguous, NumberReader, as_flags, matches, or_null

_STOCK = (
    FLAGS
    | dict.fromkeys(
        ("instock", "available", "active", "lowstock", "limitedavailability", "preorder", "backorder"), True
    )
    | dict.fromkeys(("outofstock", "soldout", "unavailable", "notavailable", "inactive", "discontinued"), False)
)
_NEGATED = frozenset({"outofstock", "soldout", "unavailable", "discontinued"})
_DATE = r"^(\d{4}[/-]\d\d?[/-]\d\d?|\d\d?[/.-]\d\d?[/.-]\d{4}|\d\d?[ -]\pL{3,9}[ -]\d{4}|\pL{3,9} \d\d?, \d{4})"
_CODE = r"^0\d+$|^\d{16,}$"


class ColumnTyper:
    """Gives each column the narrowest type that holds every cell. A price is a number, and null where it has none."""

    def __init__(self, source: Source, log: RejectLog) -> None:
        self._source, self._log = source, log
        self._prices = NumberReader(source.decimal)

    def __call__(self, header: str, cells: pa.Array) -> pa.Array:
        cells = or_null(cells)
        start = cells.drop_null()[:20]
        try:
            for column in self._readings(header, cells, start) if len(start) else ():
                if column.null_count == cells.null_count:
                    return column
                if _is_price(header) and column.null_count < len(column):
                    unread = cells.filter(column.is_null()).drop_null()
                    self._warn(header, f"is no number for {len(unread):,} items, as in '{unread[0].as_py()[:40]}'.")
                    return column
        except Ambiguous as error:
            self._warn(header, f"stays text, since {error}")
        return cells

    def _readings(self, header: str, cells: pa.Array, start: pa.Array) -> Iterator[pa.Array]:
        """A reading is tried only where the first cells allow it, since one that fails on every row is slow."""
        texts = cells.fill_null("")
        if _is_price(header):
            yield self._prices.read(texts, header)
        elif pc.all(matches(start, _DATE)).as_py():
            yield TimeReader(self._source.day_first).read(texts, header).cast(pa.timestamp("ms", "UTC"))
        elif pc.all(matches(start, r"\pN")).as_py() and not pc.any(matches(cells, _CODE)).as_py():
            numbers = NumberReader(self._source.decimal, self._prices).read(texts, header)
            with suppress(pa.ArrowInvalid):
                yield numbers.cast(pa.int64())
            yield numbers
        elif not as_flags(start).null_count:
            yield as_flags(cells)

    def _warn(self, header: str, problem: str) -> None:
        self._log.warnings.append(f"The items' column '{header}' {problem}")


def _is_price(header: str) -> bool:
    return plain(header).endswith(("price", "cost"))


def availability(header: str, cells: pa.Array, log: RejectLog) -> pa.Array:
    """Whether each item may be shown, from a flag, a count or a shop's word. An empty cell rules nothing out."""
    cells = or_null(cells)
    found = pc.greater(NumberReader(".").read(cells.fill_null(""), header), 0)
    words = pc.if_else(found.is_null(), cells, None).dictionary_encode()
    meanings = [_STOCK.get(plain(word.rpartition("/")[2])) for word in words.dictionary.to_pylist()]
    if None in meanings:
        log.warnings.append(
            f"The items' column '{header}' says '{words.dictionary[meanings.index(None)]}', which is neither yes, no "
            "nor a count in stock. Such items are taken as available."
        )
    found = pc.coalesce(found, pa.array(meanings, pa.bool_()).take(words.indices))
    return (pc.invert(found) if plain(header).removeprefix("is") in _NEGATED else found).fill_null(True)
