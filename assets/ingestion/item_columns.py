"""A catalogue's columns of text, as the numbers, flags and times that they spell."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from kgrec.assets.ingestion.layout import plain
from kgrec.assets.ingestion.rejects import RejectLog
from kgrec.assets.ingestion.settings import Source
from kgrec.assets.ingestion.values import FLAGS, AmbiguousNumber, NumberReader, as_flags, matches, or_null

_STOCK = (
    FLAGS
    | dict.fromkeys(
        ("instock", "available", "active", "lowstock", "limitedavailability", "preorder", "backorder"), True
    )
    | dict.fromkeys(("outofstock", "soldout", "unavailable", "notavailable", "inactive", "discontinued"), False)
)
_NEGATED = frozenset({"outofstock", "soldout", "unavailable", "discontinued"})
_CODE = r"^0\d+$|^\d{16,}$"


def typed(header: str, cells: pa.Array, source: Source, log: RejectLog) -> pa.Array:
    """The narrowest type that holds every cell. A price is a number, and null where it has none."""
    cells = or_null(cells)
    start = cells.drop_null()[:20]
    is_price = plain(header).endswith(("price", "cost"))
    if not len(start):
        return cells
    if is_price or (pc.all(matches(start, r"\d")).as_py() and not pc.any(matches(cells, _CODE)).as_py()):
        try:
            numbers = NumberReader(source.decimal).read(cells.fill_null(""))
        except AmbiguousNumber as error:
            log.warnings.append(f"The items' column '{header}' stays text, since {error}")
            return cells
        if numbers.null_count == cells.null_count:
            with suppress(pa.ArrowInvalid):
                return numbers if is_price else cells.cast(pa.int64())
            return numbers
        if is_price and numbers.null_count < len(numbers):
            unread = cells.filter(numbers.is_null()).drop_null()
            log.warnings.append(
                f"{len(unread):,} items have no '{header}', since it is not a number, as in '{unread[0].as_py()[:40]}'."
            )
            return numbers
    if not as_flags(start).null_count and (flags := as_flags(cells)).null_count == cells.null_count:
        return flags
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        with suppress(pa.ArrowInvalid):
            start.cast(kind)  # A cast that fails on every row is slow.
            return cells.cast(kind).cast(pa.timestamp("ms", "UTC"), safe=False)
    return cells


def availability(header: str, cells: pa.Array, log: RejectLog) -> pa.Array:
    """Whether each item may be shown, from a flag, a count or a shop's word. An empty cell rules nothing out."""
    cells = or_null(cells)
    found = pc.greater(NumberReader(".").read(cells.fill_null("")), 0)
    words = pc.if_else(found.is_null(), cells, None).dictionary_encode()
    meanings = [_STOCK.get(plain(word.rpartition("/")[2])) for word in words.dictionary.to_pylist()]
    if None in meanings:
        log.warnings.append(
            f"The items' column '{header}' says '{words.dictionary[meanings.index(None)]}', which is neither yes, no "
            "nor a count in stock. Such items are taken as available."
        )
    found = pc.coalesce(found, pa.array(meanings, pa.bool_()).take(words.indices))
    return (pc.invert(found) if plain(header).removeprefix("is") in _NEGATED else found).fill_null(True)
