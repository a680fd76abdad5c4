"""Hashes of settings, source files and outputs, from which fingerprints are made."""

import hashlib
import json
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from kgrec.assets.tables import stored_batches
from kgrec.models.system.files import file_state, write_atomically


def value_digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def checksum(path: Path) -> int:
    """CRC-32, which is quick enough to check every stored file on every run."""
    value = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            value = zlib.crc32(block, value)
    return value


def source_digest(path: Path, notes: Path) -> str:
    """A file's hash, remembered in the folder `notes` for as long as the file is untouched."""
    note, state = notes / value_digest(str(path)), file_state(path)
    with suppress(FileNotFoundError, ValueError):
        if (known := json.loads(note.read_text()))["state"] == state:
            return known["digest"]
    digest = file_digest(path)
    write_atomically(note, json.dumps({"state": state, "digest": digest}))
    return digest


def output_digest(folder: Path) -> str:
    """The hash of a folder's content. Spark's tables count as sets of rows, since it writes them in any order."""
    digests = {}
    for path in folder.iterdir():
        if path.is_file():
            digests[path.name] = file_digest(path)
        else:
            digests[path.name] = _rows_digest(path) if path.suffix == ".parquet" else output_digest(path)
    return value_digest(digests)


def _rows_digest(table: Path) -> str:
    total = 0
    for batch in stored_batches(table):
        # Nullable types, so that a row hashes alike in a batch with nulls and in one without.
        rows = batch.to_pandas(types_mapper=pd.ArrowDtype)
        for name, column in rows.items():
            codes, values = column.factorize()
            rows[name] = pd.Categorical.from_codes(codes, pd.Index(values.to_numpy()), validate=False)
        total += int(pd.util.hash_pandas_object(rows, index=False).to_numpy().sum())
    return f"{total % 2**64:x}"
