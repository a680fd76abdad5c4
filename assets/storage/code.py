"""The hash of the code that decides a result."""

import re
import sys
from functools import cache
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path

from kgrec.assets.storage.digests import value_digest

IMPORT = re.compile(r"^\s*(?:from ([\w.]+) import (?:\(([^)]*)\)|(.*))|import ([\w.]+))", re.MULTILINE)
BYSTANDERS = re.compile(
    r"kgrec\.assets\.(stages\.stage|stages\.workspace|storage|tracking|project|settings|summary|locking|java)\b"
    r"|kgrec\.assets\.(spark\w*|training\.cost|training\.embedding)\b"
    r"|kgrec\.models\.(errors|system|registry|serving|recommender|zoo|embeddings\.training)\b"
)
"""Modules that move, record, word or serve results, and never change one. Their imports are not followed either.

Embeddings reach a model as an input, so their training counts only where it is named.
"""


def code_digest(*modules: str) -> str:
    return value_digest({module: _read_module(module)[0] for module in deciding_modules(*modules)})


def deciding_modules(*modules: str) -> list[str]:
    """These modules, and all that they import from kgrec or from their own project, less the bystanders."""
    found, pending = set(modules), list(modules)
    while pending:
        module = pending.pop()
        for name in _read_module(module)[1]:
            is_ours = name.partition(".")[0] == "kgrec" or _is_beside(name, module)
            if is_ours and not BYSTANDERS.match(name) and name not in found and _source(name):
                found.add(name)
                pending.append(name)
    return sorted(found)


def _is_beside(name: str, module: str) -> bool:
    """Whether `name` is in the package of a user's `module`, or lies beside it outside the installed libraries."""
    top, own = name.partition(".")[0], module.split(".")
    if own[0] in (top, "kgrec") or (path := _source(module)) is None:
        return own[0] == top
    root = path.parents[len(own) - (path.name != "__init__.py")]
    return top in sys.modules and "-packages" not in root.name and any(root.glob(f"{top}.py")) | (root / top).is_dir()


@cache
def _read_module(module: str) -> tuple[str, list[str]]:
    """The hash of its text, and the names that it imports. Some of those are modules."""
    if (path := _source(module)) is None:
        return "", []
    text, imported = path.read_text(encoding="utf-8"), []
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    for origin, bracketed, plain, whole in IMPORT.findall(text):
        origin = resolve_name(origin, package) if origin and package else origin
        imported += [origin or whole, *(f"{origin}.{name}" for name in re.findall(r"\w+", bracketed or plain))]
    return value_digest(text), imported


@cache
def _source(module: str) -> Path | None:
    """A module's file, found without importing more than its top package."""
    parts = module.split(".")
    depth = 2 if parts[0] == "kgrec" else 1
    top = sys.modules.get(".".join(parts[:depth])) or import_module(".".join(parts[:depth]))
    if not hasattr(top, "__path__"):
        return Path(str(top.__file__)) if len(parts) == depth and getattr(top, "__file__", None) else None
    stems = [Path(folder, *parts[depth:]) for folder in top.__path__]
    return next(
        (path for stem in stems for path in (stem / "__init__.py", stem.with_suffix(".py")) if path.is_file()), None
    )
