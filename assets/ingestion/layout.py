"""Which column of a table has which role."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from kgrec.assets.ingestion.settings import Source
from kgrec.models.errors import KgrecError, unknown_name

ITEM_HEADERS = (
    "item(id)?",
    "parentasin",
    "asin|isbn|(movie|film|product|book|game|song|track|business|anime|article|video)id",
    "artistid|sku",
    "movie|film|product|book|game|song|track",
    "(stock|product|item|article)(code|no|number)|(content|sku|news|recipe|app|variant|goods|listing|venue)id",
)
MAX_COLUMNS = 2000
_FIRST_WINS = ("event", "quantity", "session", "price", "available", "description")
"""Roles for which a log often has two columns, such as an order and a cart."""


def column_name(header: str) -> str:
    """Without RecBole's type, or the question mark of a SPARQL variable."""
    return re.sub(r"^\?|:(token|float)(_seq)?$", "", header.strip())


def plain(header: str) -> str:
    """The form in which headers are compared: `User-ID` and `user_id:token` are both `userid`."""
    return re.sub(r"[\W_]", "", column_name(header)).casefold()


@dataclass(frozen=True)
class TableLayout:
    """What one kind of table holds."""

    headers: dict[str, Sequence[str]]
    """For each role, patterns for its usual headers. An earlier pattern wins; two matches of one are ambiguous."""
    required: tuple[str, ...]
    headerless: Callable[[str, str, list[list[str]]], list[str] | None]
    """From a file's name, separator and first rows: its columns, if its form leaves no doubt."""
    optional: tuple[str, ...] = ()
    """Required columns in which a cell may be empty."""
    keeps: Callable[[str], bool] | None = None
    """Whether to read a column for its own sake, whatever its role."""

    def is_header(self, names: Sequence[str], source: Source) -> bool:
        return not self._lacks(self._candidates(names, source))

    def positions(self, names: Sequence[str], source: Source, file_name: str) -> dict[str, int]:
        """The position of each role that is present."""
        if len(names) > MAX_COLUMNS:
            raise KgrecError(f"{file_name}: more than the limit of {MAX_COLUMNS:,} columns. Export only those needed.")
        found, given = self._candidates(names, source), source.named_columns()
        for role in (*self._lacks(found), *given):
            if role not in found and given.get(role) != "":
                wanted = f"named '{given[role]}'" if role in given else f"for the {role}"
                order = ", ".join(f'"{role}"' for role in list(self.headers)[:4])
                raise KgrecError(
                    f"{file_name}: no column {wanted} among {', '.join(repr(name[:40]) for name in names[:30])}. "
                    f'Name it, as in `columns = {{ {role} = "..." }}`. If the file has no header, list the columns '
                    f"that it has, in their order, as in `columns = [{order}]`."
                )
        for role, positions in found.items():
            if len(positions) > 1 and role not in _FIRST_WINS:
                first, second = (names[at] for at in positions[:2])
                raise KgrecError(
                    f"{file_name}: both '{first}' and '{second}' could be the {role}. "
                    f'Rename one, or choose, as in `columns = {{ {role} = "{first}" }}`.'
                )
        return {role: positions[0] for role, positions in found.items()}

    def _candidates(self, names: Sequence[str], source: Source) -> dict[str, list[int]]:
        given, plains = source.named_columns(), [plain(name) for name in names]
        for role in given.keys() - self.headers.keys():
            raise KgrecError(f"`columns` has an {unknown_name('key', role, self.headers)}")
        free = [(at, name) for at, name in enumerate(plains) if name not in map(plain, given.values())]
        found = {}
        for role, patterns in self.headers.items():
            if role in given:
                exact = [at for at, name in enumerate(names) if name and name == given[role]]
                options = [exact, [at for at, name in enumerate(plains) if name and name == plain(given[role])]]
            else:
                options = [[at for at, name in free if re.fullmatch(pattern, name)] for pattern in patterns]
            if positions := next(filter(None, options), None):
                found[role] = positions
        return found

    def _lacks(self, found: Collection[str]) -> list[str]:
        """A session can stand in for the user."""
        return [role for role in self.required if role not in found and (role != "user" or "session" not in found)]


def lacks_header(rows: list[list[str]]) -> bool:
    """Whether the first row is like the others. Words above a column of codes or numbers are a header."""
    coded = [[bool(re.search(r"[\d/:]", text)) for text in row] for row in rows]
    return any(coded[0]) or not all(map(any, coded[1:]))
