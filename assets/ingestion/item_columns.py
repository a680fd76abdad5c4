"""A catalogue's columns of text, as the numbers, flags and times that they spell."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from kgrec.assets.ingestion.layout import plain
from kgrec.assets.ingestion.values import AmbiguousNumber, NumberReader, or_null
from kgrec.models.errors import KgrecError

_FLAGS = dict.fromkeys(("true", "yes", "y", "t"), True) | dict.fromkeys(("false", "no", "n", "f"), False)
_STOCK = (
    _FLAGS
    | dict.fromkeys(
        ("instock", "available", "active", "lowstock", "limitedavailability", "preorder", "backorder"), True
    )
    | dict.fromkeys(("outofstock", "soldout", "unavailable", "notavailable", "inactive", "discontinued"), False)
)
_NEGATED = frozenset({"outofstock", "soldout", "unavailable", "discontinued"})
_CODE = r"^0\d+$|^\d{16,}$"


def typed(header: str, cells: pa.Array, decimal: str | None) -> pa.Array:
    """The narrowest type that holds every cell. A price is always a number, and null where it has none."""
    cells = or_null(cells)
    if cells.null_count == len(cells):
        return cells
    is_price = plain(header).endswith(("price", "cost"))
    if is_price or not pc.any(pc.match_substring_regex(cells, _CODE)).as_py():
        try:
            numbers = NumberReader(decimal).read(cells.fill_null(""))
        except AmbiguousNumber as error:
            if is_price:
                raise KgrecError(f"The column '{header}': {error}") from None
            return cells
        if is_price and numbers.null_count < len(numbers):
            return numbers
        if numbers.null_count == cells.null_count:
            with suppress(pa.ArrowInvalid):
                return cells.cast(pa.int64())
            return numbers
    spellings = pc.ascii_lower(cells)
    if all(word in _FLAGS for word in spellings.drop_null().unique()[:9].to_pylist()):
        return pa.array(_FLAGS.values()).take(pc.index_in(spellings, pa.array(_FLAGS)))
    for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        with suppress(pa.ArrowInvalid):
            return cells.cast(kind).cast(pa.timestamp("ms", "UTC"), safe=False)
    return cells


def availability(header: str, cells: pa.Array, decimal: str | None) -> pa.Array:
    """Whether each item may be shown, from a flag, a count or a shop's word. An empty cell rules nothing out."""
    cells = or_null(cells)
    found = pc.greater(NumberReader(decimal or ".").read(cells.fill_null("")), 0)
    words = pc.if_else(found.is_null(), cells, None).dictionary_encode()
    meanings = [_STOCK.get(plain(word.rpartition("/")[2])) for word in words.dictionary.to_pylist()]
    if None in meanings:
        raise KgrecError(
            f"The column '{header}' says '{words.dictionary[meanings.index(None)]}', which is neither yes, no nor a "
            'count in stock. Correct it, or set `columns = { available = "" }` to take every item as available.'
        )
    found = pc.coalesce(found, pa.array(meanings, pa.bool_()).take(words.indices))
    return (pc.invert(found) if plain(header).removeprefix("is") in _NEGATED else found).fill_null(True)
