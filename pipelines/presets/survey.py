"""Which source each file of a folder is, for `kgrec init`. A file is tried with the readers that a run uses."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from kgrec.assets.graph import triple_table
from kgrec.assets.graph.facts import dump_format
from kgrec.assets.ingestion import given_links, items, ratings
from kgrec.assets.ingestion.formats import stated_format
from kgrec.assets.ingestion.rejects import RejectLog
from kgrec.assets.ingestion.settings import Source
from kgrec.assets.ingestion.sources import SourceFile, is_data, source_files
from kgrec.assets.ingestion.tabular import read_rows
from kgrec.assets.ingestion.text import read_blocks
from kgrec.models.errors import KgrecError

MAX_FILES = 50
"""Of files whose names differ only in their digits, one is tried."""
_DATA = re.compile(
    r"\.(csv|tsv|txt|dat|data|jsonl?|ndjson|parquet|pq|xls[xmb]?|ods|nt|nq|ttl|inter|item|kg|link|gz|bz2|xz|zip)$", re.I
)
_LAYOUTS = {"ratings": ratings.LAYOUT, "graph": triple_table.LAYOUT, "links": given_links.LAYOUT, "items": items.LAYOUT}
_NAMED_AS = {"graph": "kg|graph|triple|fact", "links": "link|entity"}
"""Any two or three bare columns could be these, so the name must agree."""
_PARTS = {"train": "train", "valid": "val(id(ation)?)?|dev", "test": "test"}


@dataclass
class Survey:
    sources: dict[str, dict[str, str]] = field(default_factory=dict)
    """The settings of each source that was found."""
    remarks: list[str] = field(default_factory=list)


def survey(folder: Path) -> Survey:
    """Look at the folder, and two levels below it. Where several files could be one source, the largest is taken."""
    found, kinds = Survey(), defaultdict[str, dict[str, str]](dict)
    for path in _paths(folder):
        try:
            kind, remark = _kind(source_files(Source(path=path), folder, folder)[0])
            kinds[kind][path] = remark
        except KgrecError as error:
            found.remarks.append(f"Left out {error}")
    for path in kinds.pop("links", ()) if "graph" not in kinds else ():
        found.remarks.append(f"Left out {path}, a table of links, since there is no graph.")
    for kind, remarks in kinds.items():
        largest = max(
            remarks,
            key=lambda path: sum(file.path.stat().st_size for file in source_files(Source(path=path), folder, folder)),
        )
        taken = found.sources[kind] = (kind == "ratings" and _split(list(remarks))) or {"path": largest}
        found.remarks += [f"{kind}: {path}. {remarks[path]}".strip() for path in taken.values()]
        found.remarks += [
            f"Left out {path}, which could also be the {kind}." for path in remarks if path not in taken.values()
        ]
    found.remarks.sort(key=lambda remark: remark.startswith("Left out"))
    return found


def _paths(folder: Path) -> list[str]:
    """Each file, or a glob for a series such as `events/2024-01-01.csv`."""
    series = defaultdict(list)
    for name in _names(folder, "", 2):
        series[re.sub(r"\d+|part-.*", "0", name)].append(name)
    paths = []
    for names in series.values():
        start = _shared_start(names).rstrip("0123456789-_") if len(names) > 1 else ""
        end = _shared_start([name[::-1] for name in names])[::-1]
        pattern = (
            start + "*/" * (names[0].count("/") - start.count("/")) + "*" + end[end.find(".", end.rfind("/") + 1) :]
        )
        paths += [pattern] if len(names) > 1 and sorted(_matching(folder, pattern)) == sorted(names) else names[:3]
    return paths[:MAX_FILES]


def _shared_start(texts: list[str]) -> str:
    return "".join(same[0] for same in takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False)))


def _matching(folder: Path, pattern: str) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in folder.glob(pattern) if is_data(path.name)]


def _names(folder: Path, inside: str, depth: int) -> Iterator[str]:
    paths = sorted((folder / inside).glob("*"))
    for path in filter(lambda path: is_data(path.name), paths):
        if path.is_file() and _DATA.search(path.name) and not re.match("requirements|constraints", path.name):
            yield inside + path.name
        # Not another project, or a virtual environment.
        elif depth and path.is_dir() and not any((path / sign).exists() for sign in ("kgrec.toml", "pyvenv.cfg")):
            yield from _names(folder, f"{inside}{path.name}/", depth - 1)


def _kind(file: SourceFile) -> tuple[str, str]:
    """Also say which columns it would take. A file that is none of them raises what reading it as ratings does."""
    source, errors = Source(path=file.name), []
    if (
        not stated_format(file, source)
        and (first := next(read_blocks(file, source.encoding), None))
        and dump_format(file, first)
    ):
        return "graph", ""
    for kind, layout in _LAYOUTS.items():
        log = RejectLog(source)
        try:
            rows = next(read_rows([file], source, layout, log), None)
            remark = log.summary([file], 0).notes[0]
        except KgrecError as error:
            errors.append(error)
            continue
        if (
            kind in _NAMED_AS
            and not re.search(_NAMED_AS[kind], file.name, re.I)
            and ((rows and rows.lines[0] == 1) or "title" in map(str.lower, log.unused))
        ):
            continue
        # A log whose column of users has an unusual header is no catalogue, and a list of users is none either.
        if (
            kind == "items"
            and rows
            and len(rows.columns["item"].unique()) < len(rows) / 2
            and "title" not in log.columns
        ):
            continue
        if kind == "items" and re.search("user|customer", Path(file.name).name, re.I):
            continue
        return kind, remark.partition(" Unused")[0] if kind == "items" else remark
    raise errors[0]


def _split(paths: list[str]) -> dict[str, str]:
    parts = {
        part: path
        for part, word in _PARTS.items()
        for path in paths
        if re.search(f"(^|[^a-z])({word})([^a-z]|$)", Path(path).name.lower())
    }
    return parts if {"train", "test"} <= parts.keys() else {}
