"""Which column of a table is which, and the batches of rows that every table reader gives."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from kgrec.assets.ingestion.rejects import RejectLog
from kgrec.assets.ingestion.settings import Source
from kgrec.assets.ingestion.sources import SourceFile
from kgrec.models.arrays import Array
from kgrec.models.errors import KgrecError, unknown_name

ITEM_HEADERS = (
    "item itemid",
    "parentasin",
    "asin isbn movieid filmid productid bookid gameid songid trackid businessid animeid articleid videoid",
    "artistid sku",
    "movie film product book game song track",
    "stockcode > contentid > productcode > itemcode > itemno > skuid > newsid > recipeid > appid > variantid",
)
MAX_COLUMNS = 2000
LIST_MARK = "\x1f"
"""Starts each value in a cell that was a list in the file."""
OTHER = "column:"
"""Starts the key of a column that has no role."""
_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")


def column_name(header: str) -> str:
    return _RECBOLE_TYPE.sub("", header.strip())


def plain(header: str) -> str:
    """The form in which headers are compared: `User-ID` and `user_id:token` are both `userid`."""
    return re.sub(r"[\W_]", "", column_name(header)).casefold()


@dataclass(frozen=True)
class TableLayout:
    """What one kind of table holds."""

    headers: dict[str, Sequence[str]]
    """For each role, its usual headers in groups. An earlier group wins; two of one group are ambiguous.

    `a > b` is short for two groups.
    """
    required: tuple[str, ...]
    headerless: Callable[[str, str, list[list[str]]], list[str] | None]
    """From a file's name, separator and first rows: its columns, if its form leaves no doubt."""
    optional: tuple[str, ...] = ()
    """Required columns in which a cell may be empty."""
    keeps: Callable[[str], bool] | None = None
    """Whether to read a column for its own sake, whatever its role."""

    def candidates(self, names: Sequence[str], source: Source) -> dict[str, list[int]]:
        """For each role that is present, the positions that could hold it."""
        given = source.columns if isinstance(source.columns, dict) else {}
        for role in given.keys() - self.headers.keys():
            raise KgrecError(f"`columns` has an {unknown_name('key', role, self.headers)}")
        plains = [plain(name) for name in names]
        taken = {plain(name) for name in given.values()}
        found = {}
        for role, groups in self.headers.items():
            if role in given:
                exact = [at for at, name in enumerate(names) if name and name == given[role]]
                options = [exact, [at for at, name in enumerate(plains) if name and name == plain(given[role])]]
            else:
                usual = [set(group.split()) - taken for group in ">".join(groups).split(">")]
                options = [[at for at, name in enumerate(plains) if name in group] for group in usual]
            if positions := next(filter(None, options), None):
                found[role] = positions
        return found

    def is_header(self, names: Sequence[str], source: Source) -> bool:
        return not self._lacks(self.candidates(names, source))

    def _lacks(self, found: Collection[str]) -> list[str]:
        """A session can stand in for the user."""
        return [role for role in self.required if role not in found and (role != "user" or "session" not in found)]

    def positions(self, names: Sequence[str], source: Source, file: SourceFile) -> dict[str, int]:
        """The position of each role, and of each other column to keep."""
        found = self.candidates(names, source)
        given = source.columns if isinstance(source.columns, dict) else {}
        listing = ", ".join(repr(name[:40]) for name in names[:30])
        if len(names) > MAX_COLUMNS:
            raise KgrecError(f"{file.name}: more than the limit of {MAX_COLUMNS:,} columns. Export only those needed.")
        for role in (*self._lacks(found), *given):
            if role not in found and given.get(role) != "":
                wanted = f"named '{given[role]}'" if role in given else f"for the {role}"
                order = ", ".join(f'"{role}"' for role in self.headers)
                raise KgrecError(
                    f"{file.name}: no column {wanted} among {listing}. Name it, as in "
                    f'`columns = {{ {role} = "..." }}`. If the file has no header, list the columns that it '
                    f"has, in their order, as in `columns = [{order}]`."
                )
        for role, positions in found.items():
            if len(positions) > 1:
                first, second = (names[at] for at in positions[:2])
                raise KgrecError(
                    f"{file.name}: both '{first}' and '{second}' could be the {role}. "
                    f'Rename one, or choose, as in `columns = {{ {role} = "{first}" }}`.'
                )
        others = {OTHER + name.strip(): at for at, name in enumerate(names) if self.keeps and self.keeps(name)}
        return {role: positions[0] for role, positions in found.items()} | others

    def headers_of(self, positions: dict[str, int], names: Sequence[str]) -> dict[str, str]:
        return {role: names[at] for role, at in positions.items() if role in self.headers}


@dataclass(frozen=True)
class Rows:
    file: SourceFile
    headers: dict[str, str]
    """What the file calls each role."""
    columns: dict[str, pa.Array]
    """By role. Text, but for Parquet's own numbers and times."""
    lines: Array
    """[n]: where each row starts in the file, from 1."""
    text: Callable[[int], str]
    """What stands on a line."""

    def __len__(self) -> int:
        return len(self.lines)

    def with_columns(self, **columns: pa.Array) -> "Rows":
        return replace(self, columns=self.columns | columns)

    def without(self, unwanted: Array) -> "Rows":
        if not unwanted.any():
            return self
        keep = pa.array(~unwanted)
        columns = {role: column.filter(keep) for role, column in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[~unwanted])

    def reject(self, faults: dict[str, Array], log: RejectLog) -> "Rows":
        """Leave out the faulty rows, each for the first reason that applies."""
        unwanted = np.zeros(len(self), bool)
        for reason, faulty in faults.items():
            for line in self.lines[faulty & ~unwanted]:
                log.reject(self.file, line, reason, self.text(line))
            unwanted |= faulty
        return self.without(unwanted)


def lacks_header(rows: list[list[str]]) -> bool:
    """Whether the first row is like the others. Words above a column of codes or numbers are a header."""
    coded = [[bool(re.search(r"[\d/:]", text)) for text in row] for row in rows]
    return any(coded[0]) or not all(map(any, coded[1:]))


def flags(mask: pa.Array) -> Array:
    """An Arrow mask as numpy's, with null as false."""
    return mask.fill_null(False).to_numpy(zero_copy_only=False)
