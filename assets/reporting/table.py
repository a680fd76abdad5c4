"""A table for people to read, and the files that it is written to. Every cell stays text in each of them."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from tabulate import tabulate

from kgrec.models.evaluation.metrics import parse_ranking_metric
from kgrec.models.serving.spreadsheet import as_text
from kgrec.models.system.text import printable

Row = dict[str, Any]

COUNT, SHARE, FIGURE, CHANGE = ",d", ".1%", ".4f", "+.4f"
METRIC_NAMES = {
    "cold_recall": "Recall@20 among them",
    "lift": "Times chance",
    "auc": "AUC",
    "known_auc": "AUC, known items",
    "f1": "F1",
    "user_auc": "Per-user AUC",
    "ndcg": "NDCG",
    "f_measure": "F-measure",
}
MOST_ROWS = 10_000
"""What people read stops here, and says so. CSV holds every row."""
# tabulate escapes nothing in Markdown. `:`, `@` and "www." would start a link on GitHub.
MARKDOWN_SPECIALS = re.compile(r"[\\`*_\[\]<>|&~$]|:(?=//)|@(?=[^\s@]*\.)|(?<=www)\.", re.IGNORECASE)
# What it leaves in LaTeX. At the start of a row, `[` and `*` would be options of the line break before it.
LATEX_LEFTOVERS = str.maketrans({"[": "{[}", "*": "{*}", "|": r"\textbar{}", "±": r"$\pm$"})


@dataclass(frozen=True)
class Column:
    key: str
    heading: str
    form: str = ""
    """The format of a number. A column without one holds text."""
    margin: str | None = None
    """The key of a figure to show after ±. In CSV it has a column of its own."""
    marks_best: bool = False
    detail: str | None = None
    """The key of a text to show under this one, such as an id. In CSV it too has a column."""


@dataclass(frozen=True)
class Cell:
    text: str
    margin: str = ""
    is_best: bool = False
    detail: str = ""

    def __str__(self) -> str:
        """On one line."""
        return " ".join(f"{self.text} {self.margin and '±'} {self.margin} {self.detail and f'({self.detail})'}".split())


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    columns: list[Column]
    rows: list[Row]
    """A missing key, None and NaN each give an empty cell."""
    note: str = ""
    searchable: bool = False

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    def all_rows(self) -> Iterator[Row]:
        return iter(self.rows)

    def cells(self) -> list[list[Cell]]:
        best = {column.key: self._best(column.key) for column in self.columns if column.marks_best}
        return [[_cell(row, column, best.get(column.key)) for column in self.columns] for row in self.rows[:MOST_ROWS]]

    def csv(self) -> str:
        keys = [key for column in self.columns for key in (column.key, column.margin, column.detail) if key]
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(keys)
        writer.writerows([_csv_value(row.get(key)) for key in keys] for row in self.all_rows())
        return text.getvalue()

    def markdown(self) -> str:
        return self._laid_out("pipe", partial(MARKDOWN_SPECIALS.sub, r"\\\g<0>"))

    def latex(self) -> str:
        return self._laid_out("latex").translate(LATEX_LEFTOVERS)

    @cached_property
    def files(self) -> dict[str, str]:
        """The text of each file, by its suffix."""
        return {"csv": self.csv(), "md": self.markdown(), "tex": self.latex()}

    def write(self, folder: Path, stem: str) -> None:
        for suffix, text in self.files.items():
            (folder / f"{stem}.{suffix}").write_text(text, encoding="utf-8", newline="")

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Table":
        fields = json.loads(text)
        return cls(**fields | {"columns": [Column(**column) for column in fields["columns"]]})

    def _best(self, key: str) -> float | None:
        """None where all are level."""
        values = {row[key] for row in self.rows if _is_known(row.get(key))}
        return max(values) if len(values) > 1 else None

    def _laid_out(self, form: str, escape: Callable[[str], str] = str) -> str:
        rows = [[escape(str(cell)) for cell in row] for row in self.cells()]
        headings = [escape(column.heading) for column in self.columns]
        sides = ["right" if column.form else "left" for column in self.columns] if rows else None
        return tabulate(rows, headings, form, disable_numparse=True, colalign=sides) + "\n"


def records(rows: pd.DataFrame) -> list[Row]:
    return pa.Table.from_pandas(rows, preserve_index=False).to_pylist()


def metric_name(metric: str) -> str:
    """NDCG@20 for ndcg_at_20."""
    name, k = parse_ranking_metric(metric) or (metric, None)
    return METRIC_NAMES.get(name, name.capitalize()) + (f"@{k}" if k else "")


def _is_known(value: Any) -> bool:
    return value is not None and not (isinstance(value, float) and math.isnan(value))


def _cell(row: Row, column: Column, best: float | None) -> Cell:
    value, margin = row.get(column.key), row.get(column.margin or "")
    if not _is_known(value):
        return Cell("")
    spread = format(margin, column.form.lstrip("+")) if _is_known(margin) else ""
    return Cell(
        printable(format(value, column.form)), spread, value == best, printable(row.get(column.detail or "") or "")
    )


def _csv_value(value: Any) -> Any:
    if isinstance(value, str):
        return as_text(value)
    if not _is_known(value):
        return ""
    return float(f"{value:.6g}") if isinstance(value, float) else value
