"""Typed values from JSON, Parquet, workbooks and databases, as the text that the readers share."""

import re
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

LIST_MARK = "\x1f"
"""Starts each value in a cell that was a list in the file."""
_LIKE_THOUSANDS = r"^(-?\d+\.\d{3})$"
"""Such a number gets a fourth decimal, so that nobody is asked whether 13.883 has a thousands mark."""


def cell(value: Any) -> str | None:
    """A value as text. Lists are flattened, and an object stands for its name."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, dict):
        return cell(value.get("name"))
    if isinstance(value, list | tuple | set):
        texts = [each if isinstance(each, str) else (cell(each) or "").lstrip(LIST_MARK) for each in value]
        return LIST_MARK.join(["", *filter(None, texts)])
    if isinstance(value, float | Decimal):
        if value == value and abs(float(value)) < 1e28 and value % 1 == 0:
            return str(int(value))
        return re.sub(_LIKE_THOUSANDS, r"\g<1>0", str(value)) if value == value else None
    return value.hex() if isinstance(value, memoryview | bytes) else str(value)


def cells(column: pa.Array) -> pa.Array:
    """The same, for a whole column."""
    if pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType):
        return pa.array(map(cell, column.to_pylist()), pa.string())
    if not pa.types.is_floating(column.type) and not pa.types.is_decimal(column.type):
        return column.cast(pa.string())
    texts = pc.replace_substring_regex(
        pc.if_else(pc.is_nan(column), None, column).cast(pa.string()), _LIKE_THOUSANDS, r"\10"
    )
    if pa.types.is_decimal(column.type):
        return texts
    # pandas stores whole ids as floats once one of them is missing.
    whole = pc.and_(pc.equal(column, pc.floor(column)), pc.less(pc.abs(column), 2.0**63))
    return pc.coalesce(pc.if_else(whole, column, None).cast(pa.int64(), safe=False).cast(pa.string()), texts)
