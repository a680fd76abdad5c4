"""Results that outlive a failed run, for as long as the data stays the same."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from kgrec.assets.stages.loading import DATASET_INPUTS
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.storage.digests import value_digest
from kgrec.models.arrays import State
from kgrec.models.system.files import replacing


def data_folder(workspace: Workspace, purpose: str) -> Path:
    """A scratch folder for today's data. Those for earlier data are removed."""
    digests = [workspace.store.require(name).digest for name in DATASET_INPUTS]
    settings = workspace.settings
    folder = workspace.scratch(purpose) / value_digest([digests, settings.keep_unlinked, settings.test_users])
    for earlier in set(folder.parent.glob("*/")) - {folder}:
        shutil.rmtree(earlier)
    folder.mkdir(exist_ok=True)
    return folder


def cached(folder: Path, identity: Any, compute: Callable[[], State]) -> State:
    """`identity` is all that decides the result, as JSON values. A damaged file counts as absent."""
    path = folder / f"{value_digest(identity)}.npz"
    with suppress(FileNotFoundError, BadZipFile, EOFError, ValueError), np.load(path) as arrays:
        return dict(arrays)
    state = compute()
    with replacing(path) as draft:
        np.savez(draft, allow_pickle=False, **state)
    return state
