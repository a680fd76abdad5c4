"""Results on standard output, and remarks on standard error."""

import csv
import json
import math
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TypeAlias

import pyarrow as pa
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from kgrec.models.serving.spreadsheet import as_text
from kgrec.models.system.progress import remark
from kgrec.models.system.text import CONTROLS, printable
from kgrec.pipelines.cli.options import Format

__all__ = ["print_rows", "remark"]

UNWRAPPED = 10_000

Row = dict[str, Any]
Rows: TypeAlias = pa.Table | pa.RecordBatchReader


def print_rows(rows: Rows, form: Format, limit: int | None = None, title: str | None = None) -> None:
    chosen = islice(_rows(rows), limit)
    if form == Format.JSON:
        _print_json(chosen)
    elif form == Format.CSV:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(map(as_text, rows.schema.names))
        writer.writerows([as_text(cell) if isinstance(cell, str) else cell for cell in row.values()] for row in chosen)
    else:
        _print_table(rows.schema, chosen, title)


def _rows(rows: Rows) -> Iterator[Row]:
    for batch in rows.to_batches() if isinstance(rows, pa.Table) else rows:
        for row in batch.to_pylist():
            yield {key: None if isinstance(cell, float) and math.isnan(cell) else cell for key, cell in row.items()}


def _print_json(rows: Iterable[Row]) -> None:
    sys.stdout.write("[")
    for number, row in enumerate(rows):
        # JSON itself escapes only the ASCII controls.
        line = CONTROLS.sub(lambda control: json.dumps(control[0])[1:-1], json.dumps(row, ensure_ascii=False))
        sys.stdout.write(("," if number else "") + "\n" + line)
    sys.stdout.write("\n]\n")


def _print_table(schema: pa.Schema, rows: Iterable[Row], title: str | None) -> None:
    output = Console(highlight=False, width=None if sys.stdout.isatty() else UNWRAPPED)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for field in schema:
        numeric = pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
        table.add_column(Text(printable(field.name)), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_cell(cell)) for cell in row.values()))
    if title:
        output.print(Text(f"\n{printable(title)}", style="bold"), soft_wrap=True)
    output.print(table)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    return "" if value is None else printable(str(value))
