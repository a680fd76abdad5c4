"""Hashes of settings, source files and outputs, from which fingerprints are made."""

import hashlib
import json
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pandas.util import hash_array

from kgrec.assets.tables import stored_batches, table_parts
from kgrec.models.system.files import file_state, remembered, write_atomically
from kgrec.models.system.limits import usable_cores

NULL_HASH = np.uint64(2**64 - 1)


def value_digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@remembered
def checksum(path: Path) -> int:
    """CRC-32, which is quick enough to check every stored file on every run."""
    value = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            value = zlib.crc32(block, value)
    return value


def source_digest(path: Path, notes: Path) -> str:
    """A file's hash, remembered in the folder `notes` for as long as the file is untouched."""
    state = file_state(path)
    if (digest := noted_digest(path, notes)) is None:
        digest = file_digest(path)
        write_atomically(notes / value_digest(str(path)), json.dumps({"state": state, "digest": digest}))
    return digest


def noted_digest(path: Path, notes: Path) -> str | None:
    """None for a file that is new, or has been touched."""
    with suppress(FileNotFoundError, ValueError):
        if (known := json.loads((notes / value_digest(str(path))).read_text()))["state"] == file_state(path):
            return known["digest"]
    return None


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
    """The sum of the rows' hashes. They equal those of pandas' `hash_pandas_object`, which is slower."""
    with ThreadPoolExecutor(min(usable_cores(), 4)) as pool:
        return f"{sum(pool.map(_summed_hashes, table_parts(table))) % 2**64:x}"


def _summed_hashes(part: Path) -> int:
    total = 0
    for batch in stored_batches(part):
        rows, factor = np.full(len(batch), 0x345678, np.uint64), 1_000_003
        for place, column in enumerate(batch.columns):
            rows ^= _cell_hashes(column)
            rows *= np.uint64(factor)
            factor += 82_520 + 2 * (batch.num_columns - place)
        total += int(rows.sum()) + 97_531 * len(rows)
    return total


def _cell_hashes(column: pa.Array) -> Any:
    if column.null_count == len(column):
        return NULL_HASH
    if pa.types.is_string(column.type):
        coded = column.dictionary_encode()
        hashes = np.append(hash_array(coded.dictionary.to_numpy(zero_copy_only=False), categorize=False), NULL_HASH)
        return hashes[coded.indices.fill_null(-1).to_numpy()]
    hashes = hash_array(column.fill_null(pa.scalar(0).cast(column.type)).to_numpy(zero_copy_only=False))
    hashes[column.is_null().to_numpy(zero_copy_only=False)] = NULL_HASH
    return hashes
