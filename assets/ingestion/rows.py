"""What a format's reader is given, and the batches of rows that it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from kgrec.assets.ingestion.layout import TableLayout, plain
from kgrec.assets.ingestion.rejects import RejectLog
from kgrec.assets.ingestion.settings import Source
from kgrec.assets.ingestion.sources import SourceFile
from kgrec.models.arrays import Array
from kgrec.models.data.conditions import Condition
from kgrec.models.errors import KgrecError, unknown_name

OTHER, FILTERED = "column:", "where:"
"""These start the key of a column that is read for its own sake, and of one that is read for `where`."""


@dataclass
class TableFile:
    """One file of a table, while it is being read."""

    file: SourceFile
    source: Source
    layout: TableLayout
    log: RejectLog
    headers: dict[str, str] = field(default_factory=dict)
    """What the file calls each role."""

    def choose(self, names: Sequence[str]) -> dict[str, int]:
        """The position of each column to read, by its key."""
        roles, keeps = self.layout.positions(names, self.source, self.file.name), self.layout.keeps
        self.headers = {role: names[at] for role, at in roles.items()}
        chosen = roles | {OTHER + name.strip(): at for at, name in enumerate(names) if keeps and keeps(name)}
        known = roles | {plain(name): at for at, name in enumerate(names)}
        for name in Condition(self.source.where).names if self.source.where else ():
            if plain(name) not in known:
                raise KgrecError(f"{self.file.name}: `where` has an {unknown_name('column', name, names)}")
            chosen[FILTERED + name] = known[plain(name)]
        self.log.columns |= self.headers
        self.log.unused |= dict.fromkeys(name for at, name in enumerate(names) if name and at not in chosen.values())
        return chosen


@dataclass(frozen=True)
class Rows:
    table: TableFile
    columns: dict[str, pa.Array]
    """By key. Text, but for Parquet's own ratings and times."""
    lines: Array
    """[n]: where each row starts in the file, from 1."""
    text: Callable[[int], str]
    """What stands on a line."""

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, row: int) -> str:
        return f"{self.table.file.name}, line {self.lines[row]}"

    def with_columns(self, **columns: pa.Array) -> "Rows":
        return replace(self, columns=self.columns | columns)

    def without(self, unwanted: Array, reason: str | None = None) -> "Rows":
        if not unwanted.any():
            return self
        if reason:
            self.table.log.drop(reason, unwanted.sum())
        keep = pa.array(~unwanted)
        columns = {role: column.filter(keep) for role, column in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[~unwanted])

    def reject(self, faults: dict[str, Array]) -> "Rows":
        """Leave out the faulty rows, each for the first reason that applies."""
        unwanted = np.zeros(len(self), bool)
        for reason, faulty in faults.items():
            for line in self.lines[faulty & ~unwanted]:
                self.table.log.reject(self.table.file, line, reason, self.text(line))
            unwanted |= faulty
        return self.without(unwanted)


def flags(mask: pa.Array) -> Array:
    """An Arrow mask as numpy's, with null as false."""
    return mask.fill_null(False).to_numpy(zero_copy_only=False)
