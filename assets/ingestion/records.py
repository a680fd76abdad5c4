"""JSON Lines, and the Python literals of Amazon's 2014 metadata, which are parsed and never run."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as arrow_json

from kgrec.assets.ingestion.cells import cell, cells
from kgrec.assets.ingestion.rejects import RejectLog
from kgrec.assets.ingestion.rows import Rows, TableFile
from kgrec.assets.ingestion.sources import SourceFile
from kgrec.assets.ingestion.text import Block

MAX_NESTING = 32
SAMPLED_LINES = 50
# Numbers stay text, so that a long id keeps its digits.
_JSON = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)
_ALL_BUT_BRACKETS = re.compile(r""""(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?|[^][{}()"']+""", re.DOTALL)


def parse_literal(text: str) -> Any:
    """A JSON value or Python literal. Raises ValueError, with the reason."""
    if text.count("[") + text.count("{") + text.count("(") > MAX_NESTING:
        steps = (1 if bracket in "[{(" else -1 for bracket in _ALL_BUT_BRACKETS.sub("", text))
        if any(depth > MAX_NESTING for depth in accumulate(steps)):
            raise ValueError(f"nested more than {MAX_NESTING} deep")
    try:
        return _JSON.decode(text)
    except ValueError:
        pass
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text.strip())
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        raise ValueError("not valid JSON") from None


def read_records(table: TableFile, blocks: Iterator[Block]) -> Iterator[Rows]:
    keys: dict[str, str] = {}
    seen: set[str] = set()
    for block in blocks:
        # After the first block has shown the keys, Arrow can read the same few from each regular block.
        is_familiar = keys and not table.layout.keeps and _sampled_keys(block) <= seen
        if is_familiar and (columns := _parse_regular(block, keys)):
            table.log.rows_in += len(block)
            yield Rows(table, columns, block.first_line + np.arange(len(block)), block.numbered_line)
        elif records := _parse_block(block, table.file, table.log):
            # A key may be missing from any record, so each block's keys are added to those chosen before.
            names = list(dict.fromkeys([*keys.values(), *(key for record in records.values() for key in record)]))
            seen.update(names)
            before = table.headers
            keys = {key: names[at] for key, at in table.choose(names).items()} | before
            table.headers |= before
            table.log.columns |= before
            columns = {
                key: pa.array([cell(record.get(name)) for record in records.values()], pa.string())
                for key, name in keys.items()
            }
            yield Rows(table, columns, np.array(list(records)), block.numbered_line)


def _sampled_keys(block: Block) -> set[str]:
    """A log may gain a key, such as a quantity, from one day on."""
    found: set[str] = set()
    for index in np.linspace(0, len(block) - 1, SAMPLED_LINES, dtype=int):
        with suppress(ValueError):
            found.update(_parse_record(block.line(index)))
    return found


def _parse_regular(block: Block, headers: dict[str, str]) -> dict[str, pa.Array] | None:
    """None unless each line is one JSON object, with values of the same types as the first line's."""
    may_be_deep = pc.match_substring_regex(block.lines, rf"(?:[\[{{][^\[{{]*){{{MAX_NESTING + 1}}}")
    if pc.any(may_be_deep).as_py():
        return None
    try:
        first = json.loads(block.line(0))
        numbers = {role: pa.float64() if role in ("rating", "price") else pa.int64() for role in headers}
        types = {key: pa.string() if isinstance(first[key], str) else numbers[role] for role, key in headers.items()}
        table = arrow_json.read_json(
            pa.BufferReader(block.data),
            arrow_json.ReadOptions(use_threads=False, block_size=len(block.data) + 1),
            arrow_json.ParseOptions(pa.schema(types), unexpected_field_behavior="ignore"),
        )
        table.validate(full=True)
    except (ValueError, LookupError, TypeError):
        return None
    columns = {role: cells(table[key].combine_chunks()) for role, key in headers.items()}
    return columns if len(table) == len(block) else None


def _parse_block(block: Block, file: SourceFile, log: RejectLog) -> dict[int, dict[str, Any]]:
    records = {}
    numbers = block.first_line + np.flatnonzero(~block.blank)
    for number, line in zip(numbers.tolist(), block.lines.filter(~block.blank).to_pylist(), strict=True):
        log.rows_in += 1
        try:
            records[number] = _parse_record(line)
        except ValueError as error:
            log.reject(file, number, str(error), line)
    return records


def _parse_record(line: str) -> dict[str, Any]:
    record = parse_literal(line)
    if not isinstance(record, dict) or not all(isinstance(key, str) for key in record):
        raise ValueError("not a JSON object")
    for key, value in list(record.items()):
        if isinstance(value, dict) and "name" not in value:
            record |= {f"{key}.{inner}": part for inner, part in record.pop(key).items()}
    if "\\ud" in line or "\\uD" in line or "\\U" in line:
        try:
            "".join(key + (cell(value) or "") for key, value in record.items()).encode()
        except UnicodeError:
            raise ValueError("half of a Unicode surrogate pair") from None
    return record
