"""From a source's settings to the local files that it names."""

import glob
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from kgrec.assets.ingestion import database
from kgrec.assets.ingestion.remote import copy_objects, download, short_digest, stored_versions
from kgrec.assets.ingestion.settings import Source
from kgrec.models.errors import KgrecError
from kgrec.models.system.files import file_state

COPIES = "copies"
"""The cache's folder for what came from stores and databases. What is deleted from it is fetched again."""
_INSIDE_ZIP = re.compile(r"(.+?\.zip)/(.+)", re.IGNORECASE)
# Hidden files, editors' and downloaders' leftovers, notes, and the markers that Spark leaves beside its parts.
_NOT_DATA = re.compile(
    r"(^|/)(\.|~\$|__MACOSX/|_temporary/|_[^./]*$|(readme|licen[cs]e)[^/]*$)|(\.(tmp|part|crdownload|bak)|~)$",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class SourceFile:
    path: Path
    name: str
    """As the user would write it, for messages."""
    part: str | None = None
    member: str | None = None
    """The file to read inside the zip at `path`."""


def source_files(source: Source, base: Path, cache: Path) -> list[SourceFile]:
    """Paths are relative to `base`, and copies of anything remote are kept in `cache`. Files come in order of name."""
    if source.query and source.database:
        path = cache / COPIES / f"{short_digest(source.database, source.query)}.parquet"
        database.copy_rows(source.database, source.query, base, path)
        return [SourceFile(path, database.NAME)]
    files = []
    for part, whole in source.locations().items():
        location, member = _archive_and_member(whole, base)
        if re.match(r"https?://", location):
            found = [download(location, source.checksum, cache)]
        elif _is_stored(location):
            found = copy_objects(location, is_data, cache / COPIES / short_digest(location))
        else:
            found = _local_files(location, base)
        for path, name in found:
            if path.suffix.lower() == ".zip":
                files += [SourceFile(path, f"{name}/{m}", part, m) for m in _members(path, name, member)]
            else:
                files.append(SourceFile(path, name, part))
    return files


def is_copied(source: Source) -> bool:
    """Whether each call of `source_files` asks a database or a store. A run should ask once, and keep to that copy."""
    return bool(source.query) or any(map(_is_stored, source.locations().values()))


def is_local(source: Source) -> bool:
    return not source.query and not any("://" in location for location in source.locations().values())


def source_state(source: Source, base: Path) -> list[Any]:
    """JSON that differs after any change to the source. It copies nothing, so it is safe beside a run."""
    if source.query and source.database:
        return [database.rows_version(source.database, source.query, base)]
    state: list[Any] = []
    for whole in source.locations().values():
        location, _ = _archive_and_member(whole, base)
        if re.match(r"https?://", location):
            state.append(source.checksum)
        elif _is_stored(location):
            state.append(stored_versions(location, is_data))
        else:
            state += [[str(path), file_state(path)] for path, _ in _local_files(location, base)]
    return state


def _archive_and_member(location: str, base: Path) -> tuple[str, str | None]:
    inside = _INSIDE_ZIP.fullmatch(location)
    return (inside[1], inside[2]) if inside and not (base / inside[1]).is_dir() else (location, None)


def _is_stored(location: str) -> bool:
    return bool(re.match(r"(?!https?://)[\w:+]+://", location))


def is_data(name: str) -> bool:
    return not _NOT_DATA.search(name)


def _local_files(location: str, base: Path) -> list[tuple[Path, str]]:
    path = base / Path(location).expanduser()
    if path.is_file():
        return [(path, location)]
    if path.is_dir():
        names = [str(Path(location, name)) for name in data_files(path)]
    else:
        # Brackets are far likelier to be part of a name than a character class, so that reading comes first.
        pattern = str(Path(location).expanduser())
        names = _glob(pattern.replace("[", "[[]"), base) or _glob(pattern, base)
    if not names:
        cause = "the folder has no data files" if path.is_dir() else "no such file"
        raise KgrecError(f"{location}: {cause}. Correct the path, which is relative to {base}.")
    return [(base / Path(name).expanduser(), name) for name in sorted(names)]


def data_files(folder: Path) -> Iterator[str]:
    """Relative to the folder."""
    names = glob.iglob("**", root_dir=folder, recursive=True)  # noqa: PTH207 (it does not enter hidden folders)
    return (name for name in names if (folder / name).is_file() and is_data(Path(name).as_posix()))


def _glob(pattern: str, base: Path) -> list[str]:
    names = glob.glob(pattern, root_dir=base, recursive=True)  # noqa: PTH207 (a pattern may be absolute)
    return [name for name in names if (base / name).is_file() and is_data(Path(name).name)]


def _members(path: Path, name: str, wanted: str | None) -> list[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = sorted(info.filename for info in archive.infolist() if not info.is_dir())
    except (zipfile.BadZipFile, OSError) as error:
        raise KgrecError(f"{name}: the zip is truncated or damaged ({error}). Fetch it again.") from None
    if wanted in members:
        return [str(wanted)]
    members = [member for member in members if is_data(member)]
    if not members:
        raise KgrecError(f"{name}: the zip is empty. Fetch it again.")
    if wanted is None:
        chosen = members if len(members) == 1 else []
    else:
        chosen = [m for m in members if fnmatchcase(m, wanted) or fnmatchcase(m, f"*/{wanted}")]
    if not chosen:
        cause = f"has no file '{wanted}'" if wanted else "holds several files"
        raise KgrecError(
            f'{name} {cause}. Name one in the path, as in "{name}/{members[0]}". It holds: {", ".join(members[:20])}.'
        )
    return chosen
