"""Hashes of settings, source files, outputs and code, from which fingerprints are made."""

import hashlib
import json
import re
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

import kgrec.assets
import kgrec.models
from kgrec.assets.tables import table_batches
from kgrec.models.system.files import file_state, write_atomically

PACKAGES = {package.__name__: Path(package.__path__[0]) for package in (kgrec.models, kgrec.assets)}
IMPORT = re.compile(r"^\s*from (kgrec\.[\w.]+) import ([\w, ]*)", re.MULTILINE)


def value_digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def source_digest(path: Path, notes: Path) -> str:
    """A file's hash, remembered in the folder `notes` for as long as the file is untouched."""
    note, state = notes / value_digest(str(path)), file_state(path)
    if note.exists() and (known := json.loads(note.read_text()))["state"] == state:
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
    for batch in table_batches(table.parent, table.stem):
        # Nullable types, so that a row hashes alike in a batch with nulls and in one without.
        rows = batch.to_pandas(types_mapper=pd.ArrowDtype)
        for name, column in rows.items():
            codes, values = column.factorize()
            rows[name] = pd.Categorical.from_codes(codes, pd.Index(values.to_numpy()), validate=False)
        total += int(pd.util.hash_pandas_object(rows, index=False).to_numpy().sum())
    return f"{total % 2**64:x}"


def code_digest(*modules: str) -> str:
    """The hash of these modules and of all the kgrec code that they import."""
    sources: dict[str, str] = {}
    pending = list(modules)
    while pending:
        if (module := pending.pop()) not in sources:
            sources[module], imported = _read_module(module)
            pending += imported
    return value_digest(sources)


@cache
def _read_module(module: str) -> tuple[str, list[str]]:
    parts = module.split(".")
    stem = PACKAGES[".".join(parts[:2])].joinpath(*parts[2:])
    path = stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")
    if not path.exists():
        return "", []  # A name taken from a package, and not a module.
    text = path.read_text(encoding="utf-8")
    imported = []
    for origin, names in IMPORT.findall(text):
        imported += [origin, *(f"{origin}.{name.split()[0]}" for name in names.split(",") if name.strip())]
    return value_digest(text), imported
