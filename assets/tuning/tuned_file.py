"""The file of tuned settings beside kgrec.toml."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit

from kgrec.assets.project import read_tuned
from kgrec.models.system.files import write_atomically

HEADER = "# Written by `kgrec tune`. Settings in the main file win over these. Delete a table to undo its tuning.\n"


def write_tuned(path: Path, dataset: str, model: str, settings: Mapping[str, Any]) -> None:
    """Replace one model's table, and leave the rest of the file as it is. With no settings, remove the table."""
    if settings == read_tuned(path, dataset, model):
        return
    document = table = tomlkit.parse(path.read_text(encoding="utf-8-sig") if path.exists() else HEADER)
    for key in ("datasets", dataset, "params"):
        table.setdefault(key, tomlkit.table(is_super_table=True))
        table = table[key]
    if settings:
        table[model] = dict(settings)
    else:
        del table[model]
    write_atomically(path, document.as_string())
