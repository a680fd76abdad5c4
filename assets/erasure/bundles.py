"""Erasing users from registered versions.

A bundle is edited as files, in the format that it has, so the code that a version carries still loads it.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from uuid import uuid4

import numpy as np

from kgrec.assets.erasure.hashed import HashedIds
from kgrec.assets.tracking.registry import BUNDLE, DATA_TAG, MODEL, Registry
from kgrec.assets.tracking.versions import all_runs, all_versions, foreign_versions
from kgrec.models.arrays import Array, State
from kgrec.models.bundle import DATA, NAMES, UNREADABLE, model_files, read_arrays, read_description
from kgrec.models.data import Interactions
from kgrec.models.registry.folders import ArtifactFolder
from kgrec.models.registry.versions import REVISION_TAG
from kgrec.models.system.files import replacing, share_files, write_atomically

SEEN = "seen."
"""The arrays from which a refit tells new events. They could confirm a guess at a user's."""
USER_TABLES = ("network.users.weight", "network.fold_in.offsets")
"""Learned arrays whose first rows are the users'."""
USERS_AS_NODES = ("lightgcn", "kgat")
"""In these models, the users' rows are the last of `NODE_TABLE`."""
NODE_TABLE = "network.nodes.weight"


def erase_from_versions(registry: Registry, ids: HashedIds) -> tuple[set[str], int]:
    """Return the users that were found, and how many versions held some. What is being served goes first."""
    aliased = set(registry.aliases().values())
    own = sorted(all_versions(registry), key=lambda version: str(version.version) not in aliased)
    located = [(version, registry.folder(version)) for version in (*own, *foreign_versions(registry))]
    folders = {folder: version.tags.get(DATA_TAG) for version, folder in located[: len(own)] if folder}
    folders |= {folder: None for folder in _runs_folders(registry) if folder not in folders}

    found, n_versions, rewritten = set[str](), 0, dict[str | None, list[Path]]()
    for folder, data in folders.items():
        if users := _erase_from_folder(folder / BUNDLE, ids):
            found |= users
            for version in (version for version, its in located if its == folder):
                registry.client.set_model_version_tag(version.name, version.version, REVISION_TAG, uuid4().hex[:12])
                n_versions += 1
            if data and folder.path:
                share_files(folder.path / BUNDLE, rewritten.setdefault(data, []))
                rewritten[data].append(folder.path / BUNDLE)
    return found, n_versions


def erase_from_bundle(folder: Path, ids: HashedIds) -> tuple[set[str], list[Path]]:
    """Return the users that it held, and the files that changed.

    The names change last, so an erasure that is cut short is found and finished by the next.
    """
    names = json.loads((folder / NAMES).read_text())
    is_erased = np.array([user in ids for user in names["users"]], bool)
    if not is_erased.any():
        return set(), []
    description, changed = read_description(folder), []

    def save(name: str, arrays: State) -> None:
        with replacing(folder / name) as draft:
            np.savez(draft, allow_pickle=False, **arrays)
        changed.append(folder / name)

    arrays = read_arrays(folder / DATA)
    save(DATA, arrays | _history_without(arrays, is_erased))
    for name, model in model_files(description["model"]).items():
        if state := _state_without(folder / name, model, is_erased[: description["n_trained_users"]]):
            save(name, state)
    users = {names["users"][number] for number in np.flatnonzero(is_erased)}
    names["users"] = [None if user in users else user for user in names["users"]]
    write_atomically(folder / NAMES, json.dumps(names))
    return users, [*changed, folder / NAMES]


def _runs_folders(registry: Registry) -> Iterator[ArtifactFolder]:
    """A killed run, a deleted version and a lost store each leave files that no version names."""
    for model in registry.artifacts.glob(f"*/artifacts/{MODEL}"):
        yield ArtifactFolder(model.as_uri(), registry.uri)
    for run in all_runs(registry, "tags.`kgrec.model` != ''"):
        yield ArtifactFolder(run.info.artifact_uri, registry.uri) / MODEL


def _erase_from_folder(bundle: ArtifactFolder, ids: HashedIds) -> set[str]:
    if not (names := bundle.names()):
        return set()
    if bundle.path:
        for draft in bundle.path.glob(".*"):  # Of a killed erasure.
            draft.unlink()
    try:
        if NAMES in names:
            with bundle.opened(NAMES) as file:
                if not any(user in ids for user in json.loads(file.read_text())["users"]):
                    return set()
        with bundle.opened() as folder:
            users, changed = erase_from_bundle(folder, ids)
            for file in changed:
                bundle.keep(file)
            return users
    except UNREADABLE:
        bundle.delete()  # It can neither serve nor be edited, and it may hold them.
        return set()


def _history_without(arrays: State, is_erased: Array) -> State:
    if "history.indptr" in arrays:  # Format 1.
        sizes = np.diff(arrays["history.indptr"])
        kept = np.repeat(~is_erased, sizes)
        indptr = np.r_[0, np.cumsum(sizes * ~is_erased)].astype(arrays["history.indptr"].dtype)
        return {"history.indptr": indptr} | {key: arrays[key][kept] for key in ("history.data", "history.indices")}
    history = Interactions.from_state("history", arrays)
    return history.where(~is_erased[history.users]).state("history")


def _state_without(file: Path, model: str, is_erased: Array) -> State:
    """The model's arrays with those users' rows zeroed and no `SEEN`, or nothing where it has neither."""
    rows = np.flatnonzero(is_erased)
    places = dict.fromkeys(USER_TABLES, rows) | ({NODE_TABLE: rows - len(is_erased)} if model in USERS_AS_NODES else {})
    with np.load(file, allow_pickle=False) as archive:
        tables = places.keys() & set(archive.files)
        kept = [key for key in archive.files if not key.startswith(SEEN)]
        has_any = len(rows) and (tables or len(kept) < len(archive.files))
        state = {key: archive[key] for key in kept} if has_any else {}
    for key in tables & state.keys():
        state[key][places[key]] = 0
    return state
