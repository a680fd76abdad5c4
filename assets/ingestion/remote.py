"""Local copies of what lies on a web server, in S3 or in any other store that fsspec knows."""

import hashlib
import logging
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from kgrec.assets.ingestion.credentials import with_credentials
from kgrec.models.errors import KgrecError
from kgrec.models.system.files import DRAFT_PREFIX, replacing

DOWNLOAD_TIMEOUT_SECONDS = 60
_VERSION_KEYS = (
    "size",
    "ETag",
    "etag",
    "md5Hash",
    "generation",
    "LastModified",
    "last_modified",
    "mtime",
    "modify",
    "created",
)
_REMEDY = "Check the path, and the store's address and credentials in the environment."


def short_digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def download(url: str, checksum: str | None, cache: Path) -> tuple[Path, str]:
    name = PurePosixPath(urlsplit(url).path).name or "download"
    if checksum is None:
        raise KgrecError(f'{name}: a URL needs a checksum. Add `checksum = "sha256:..."` beside it.')
    path = cache / f"{checksum.rpartition(':')[2].lower()[:32]}-{name}"

    def fetch(filled: str) -> None:
        import pooch

        pooch.get_logger().setLevel(logging.ERROR)
        try:
            downloader = pooch.HTTPDownloader(timeout=DOWNLOAD_TIMEOUT_SECONDS)
            pooch.retrieve(filled, checksum, fname=path.name, path=cache, downloader=downloader)
        except OSError as error:
            raise KgrecError(
                f"{name}: the download failed ({error}). Check the URL, or fetch the file and give its path."
            ) from None
        except ValueError as error:
            raise KgrecError(f"{name}: {error} If you trust the new file, correct `checksum`.") from None

    # A file gets this name only once its checksum has passed, so it need not be hashed on every run.
    if not path.is_file():
        with_credentials(url, fetch, name, "")
    return path, name


def stored_versions(url: str, is_data: Callable[[str], bool]) -> dict[str, str]:
    """A version for each object that the URL names. Nothing is downloaded."""
    return with_credentials(url, lambda filled: _list(filled, is_data)[1], url, _REMEDY)


def copy_objects(url: str, is_data: Callable[[str], bool], folder: Path) -> list[tuple[Path, str]]:
    """Bring `folder` up to date. Only new and changed objects are fetched."""

    def copy(filled: str) -> list[tuple[Path, str]]:
        store, versions = _list(filled, is_data)
        copies = {folder / (version + PurePosixPath(key).suffix): key for key, version in versions.items()}
        for path, key in copies.items():
            if not path.exists():
                with replacing(path) as draft:
                    store.get_file(key, str(draft))
        for path in folder.iterdir():
            if path not in copies and not path.name.startswith(DRAFT_PREFIX):
                path.unlink(missing_ok=True)
        return [(path, f"{url.partition('://')[0]}://{key}") for path, key in copies.items()]

    return with_credentials(url, copy, url, _REMEDY)


def _list(url: str, is_data: Callable[[str], bool]) -> tuple[Any, dict[str, str]]:
    import fsspec

    try:
        store, path = fsspec.url_to_fs(url, skip_instance_cache=True)
    except ImportError as error:
        package = re.search(r"(?i)install (\w+)|requires \"?(\w+)", str(error))
        command = f"`pip install {package[1] or package[2]}`" if package else f"its client ({error})"
        raise KgrecError(f"Reading from {url.partition('://')[0]}:// needs {command}.") from None
    root = re.sub(r"[^/]*[*?[].*", "", path)
    found = store.find(path, detail=True) if root == path else store.glob(path, detail=True)
    versions = {
        key: short_digest(key, [str(details.get(name)) for name in _VERSION_KEYS])
        for key, details in sorted(found.items())
        if details["type"] == "file" and not key.endswith("/") and is_data(key.removeprefix(root))
    }
    if not versions:
        store.ls(root)  # A listing hides a refusal, which this raises.
        raise FileNotFoundError("no file matches")
    return store, versions
