"""The account of a source's lines: how many were read, and which were left out and why."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from kgrec.assets.ingestion.settings import Source
from kgrec.assets.ingestion.sources import SourceFile
from kgrec.assets.summary import Summary
from kgrec.assets.tables import SCHEMAS, table_writer
from kgrec.models.errors import KgrecError

MAX_TEXT = 500
JUDGED_EVERY = 50_000
"""Rejects. A hopeless file fails after this many, without being read to its end."""


class RejectLog:
    def __init__(self, source: Source, writer: pq.ParquetWriter | None = None) -> None:
        self.rows_in = 0
        self.dropped: Counter[str] = Counter()
        self.columns: dict[str, str] = {}
        """The header taken for each role."""
        self.unused: dict[str, None] = {}
        """The headers left unused, in order."""
        self.tolerated = ""
        """A reason for rejecting rows that is no sign of a misread file."""
        self.warnings: list[str] = []
        self._share = source.max_reject_share
        self._writer = writer
        self._pending: list[tuple[str, int, str, str]] = []
        self._rejected = 0
        self._first: tuple[str, int, str, str] | None = None

    def drop(self, reason: str, count: int = 1) -> None:
        """Count well-formed rows that are not needed."""
        if count:
            self.dropped[reason] += int(count)

    def reject(self, file: SourceFile, line: int, reason: str, text: str) -> None:
        reject = (file.name, int(line), reason, text.rstrip("\n")[:MAX_TEXT])
        self._first = min(self._first or reject, reject)
        self._pending.append(reject)
        self._rejected += 1
        self.drop(reason)
        if len(self._pending) == JUDGED_EVERY:
            self._flush()
            self._judge()

    def summary(self, files: list[SourceFile], rows_out: int, **counts: Any) -> Summary:
        """Fail where there was nothing to read, or too much was malformed."""
        self._flush()
        self._judge()
        if not self.rows_in:
            raise KgrecError(f"{files[0].name}: the file is empty: it has no rows. Check its path and its export.")
        if self._first:
            self.warnings.append(f"{self._describe_rejects()}. The `rejects` table lists them all.")
        summary = Summary(
            self.rows_in,
            rows_out,
            dict(self.dropped),
            {"files": len(files), "rejected": self._rejected, **counts},
            self.warnings,
        )
        if self.columns:
            summary.counts |= {"columns": self.columns, "unused columns": list(self.unused)}
            taken = (role if role == header else f"{role} ({header})" for role, header in self.columns.items())
            unused = f" Unused: {listing(self.unused)}." if self.unused else ""
            summary.notes.append(f"Columns taken: {', '.join(taken)}.{unused}")
        return summary

    def _flush(self) -> None:
        if self._pending and self._writer:
            columns = list(zip(*sorted(self._pending), strict=True))
            self._writer.write_table(pa.table(columns, schema=SCHEMAS["rejects"]))
        self._pending = []

    def _judge(self) -> None:
        # One bad line is a large share of a small file, but no sign that the file is misread.
        allowed = max(self._share * self.rows_in, 1 if self._share else 0)
        if self._first and (self._rejected - self.dropped[self.tolerated] > allowed or self._rejected == self.rows_in):
            raise KgrecError(
                f"{self._describe_rejects()}: {self._first[3][:100]!r}. The limit is {100 * self._share:g}%. "
                "Correct the file or this source's `columns` or `format`, or raise its `max_reject_share`."
            )

    def _describe_rejects(self) -> str:
        """Without the line's text, since a warning is stored where a user cannot be erased from it."""
        assert self._first
        name, line, reason, _ = self._first
        return (
            f"Rejected {self._rejected:,} of {self.rows_in:,} lines as malformed, "
            f"such as {name}, line {line} ({reason})"
        )


def listing(names: Collection[str], most: int = 20) -> str:
    return ", ".join(list(names)[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


@contextmanager
def open_reject_log(source: Source, out: Path) -> Iterator[RejectLog]:
    """A log that writes the `rejects` table."""
    with table_writer(out, "rejects") as writer:
        yield RejectLog(source, writer)
