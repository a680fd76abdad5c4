"""CSV and its relatives. Arrow parses the regular lines, and Python's csv module the few others.

Neither Arrow nor DuckDB can be given a whole file: after one stray quote, both take the good lines that follow for
part of a field. In `benchmarks/csv_readers.py` they lose those lines, and DuckDB is no faster.
"""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from kgrec.assets.ingestion.fields import MAX_RECORD_LINES, has_width, split_record
from kgrec.assets.ingestion.header import Header, find_header
from kgrec.assets.ingestion.rows import Rows, TableFile, flags
from kgrec.assets.ingestion.text import Block
from kgrec.models.arrays import Array

_ONE_BYTE_FOR_COLONS = "\x1e"


def read_delimited(table: TableFile, blocks: Iterator[Block]) -> Iterator[Rows]:
    first = next(blocks)
    header = find_header(first, table.file, table.source, table.layout)
    parser = _Parser(header, table)
    table.log.rows_in += header.lines_above
    table.log.drop("title or remark above the table", header.lines_above)

    block = first.after(header.first_row)
    for following in chain(blocks, [None]):
        columns, indexes, overrun = parser.parse(block, following)
        yield Rows(table, columns, block.first_line + indexes, block.numbered_line)
        if following:
            block = following.after(overrun) if overrun else following


class _Parser:
    def __init__(self, header: Header, table: TableFile) -> None:
        self._header, self._file, self._log = header, table.file, table.log
        self.positions = table.choose(header.names)
        # Where nothing but an id and a year comes before the title, any further separator is the title's.
        before_title = {self.positions.get(role) for role in ("item", "year")}
        last = len(header.names) - 1
        self._ends_in_title = self.positions.get("title") == last and before_title >= set(range(last))

    def parse(self, block: Block, following: Block | None) -> tuple[dict[str, pa.Array], Array, int]:
        """The columns, each row's index in the block, and how many following lines the last record took."""
        if (
            b'"' not in block.data
            and not block.blank.any()
            and (columns := self._parse_regular(block.data, len(block)))
        ):
            self._log.rows_in += len(block)
            return columns, np.arange(len(block)), 0

        regular = ~block.blank
        regular[regular] = flags(pc.match_substring_regex(block.lines.filter(regular), self._regular_line()))
        records, end = ({}, 0) if (regular | block.blank).all() else self._parse_others(block, following, regular)
        count = int(regular.sum())
        self._log.rows_in += count
        data = np.frombuffer(block.data, np.uint8)[np.repeat(regular, np.diff(block.offsets))].tobytes()
        columns = self._parse_regular(data, count)
        assert columns is not None
        indexes = np.concatenate([np.flatnonzero(regular), np.array(list(records), int)])
        order = np.argsort(indexes, kind="stable")
        for role, at in self.positions.items():
            others = pa.array([fields[at] for fields in records.values()], pa.string())
            columns[role] = pa.concat_arrays([columns[role], others]).take(order)
        return columns, indexes[order], max(end - len(block), 0)

    def _parse_others(self, block: Block, following: Block | None, regular: Array) -> tuple[dict[int, list[str]], int]:
        """The irregular records by index, and where the last ends. Their later lines are struck from `regular`."""
        separator, width = self._header.separator, len(self._header.names)
        lines = block.lines.to_pylist() + (following.lines[:MAX_RECORD_LINES].to_pylist() if following else [])
        records, end = {}, 0
        for index in np.flatnonzero(~regular & ~block.blank).tolist():
            if index < end or not lines[index].replace(separator, "").strip():
                continue
            fields, count = split_record(lines, index, separator, width) or (None, 1)
            end = index + count
            regular[index:end] = False
            self._log.rows_in += 1
            if fields and has_width(fields, width):
                records[index] = fields
            elif (
                self._ends_in_title
                and fields
                and len(fields) > width
                and lines[index].split(separator)[:width] == fields[:width]
            ):
                records[index] = lines[index].split(separator, width - 1)
            else:
                reason = f"not {width} fields" if fields else "unbalanced quotes"
                self._log.reject(self._file, block.first_line + index, reason, lines[index])
        return records, end

    def _regular_line(self) -> str:
        """A pattern for the lines that every CSV parser reads alike."""
        separator = re.escape(self._header.separator)
        if self._header.separator == "::":
            field = rf'(?::?[^:"\n{_ONE_BYTE_FOR_COLONS}])*'
        else:
            field = rf'(?:"(?:[^"\\\n]|"")*"|[^"\n{separator}]*)'
        spare = self._header.stored_width - len(self._header.names)
        return rf"^{separator.join([field] * len(self._header.names) + [''] * spare)}\n$"

    def _parse_regular(self, data: bytes, count: int) -> dict[str, pa.Array] | None:
        """None unless `data` is `count` rows of the right width."""
        if not count:
            return {role: pa.array([], pa.string()) for role in self.positions}
        separator = self._header.separator
        if separator == "::":
            separator = _ONE_BYTE_FOR_COLONS
            data = data.replace(b"::", separator.encode())
        names = [str(at) for at in range(self._header.stored_width)]
        # A spare column is read as nulls, so that any text in it fails.
        types = {str(at): pa.string() for at in self.positions.values()}
        types |= dict.fromkeys(names[len(self._header.names) :], pa.null())
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(
                    check_utf8=False, column_types=types, null_values=[""], include_columns=list(types)
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns = {role: table[str(at)].combine_chunks() for role, at in self.positions.items()}
        return columns if len(table) == count else None
