"""The data sets of datasets.toml, through the pipeline's own stages.

Each is prepared once per seed and kept in benchmarks/work. Remove that folder to prepare them again.
"""

import gzip
import shutil
from pathlib import Path

from kgrec.assets.locking import home_lock
from kgrec.assets.project import load_project
from kgrec.assets.stages.loading import DATASET_INPUTS, load_dataset
from kgrec.assets.storage.digests import value_digest
from kgrec.models.data.dataset import Dataset
from kgrec.models.system.files import replacing, write_atomically

CONFIG = Path(__file__).with_name("datasets.toml")
WORK = Path(__file__).with_name("work")
DATA = Path(__file__).parents[2] / "shared" / "data"


def prepared(name: str, seed: int, *overrides: str) -> Path:
    """A folder with a copy of each asset that a model needs. `seed` is the split's."""
    folder = WORK / "prepared" / "-".join([name, str(seed), *([value_digest(overrides)] if overrides else [])])
    if not folder.exists():
        _prepare(name, [f"split.seed={seed}", *overrides], folder)
    return folder


def load(name: str, seed: int = 0, *overrides: str) -> Dataset:
    folder = prepared(name, seed, *overrides)
    keep_unlinked = load_project(CONFIG).dataset(name).keep_unlinked
    return load_dataset({asset: folder / asset for asset in DATASET_INPUTS}, keep_unlinked)


def convert(name: str) -> None:
    """Gowalla comes as a line for each user, with all their items. The other data sets are read as they are."""
    for part in ("train", "test") if name == "gowalla" else ():
        if not (table := WORK / name / f"{part}.csv").exists():
            with gzip.open(DATA / name / f"{part}.txt.gz", "rt") as lines:
                rows = [f"{user},{item}\n" for user, *items in map(str.split, lines) for item in items]
            write_atomically(table, "".join(["user,item\n", *rows]))


def _prepare(name: str, overrides: list[str], folder: Path) -> None:
    from kgrec.assets.plan.preparation import preparation_stages
    from kgrec.assets.plan.sources import source_stages
    from kgrec.assets.stages.stage import materialise
    from kgrec.assets.stages.workspace import Workspace

    convert(name)
    workspace = Workspace(load_project(CONFIG, overrides, name), name)
    with home_lock(workspace.project.home):
        if folder.exists():
            return
        for stage in (*source_stages(workspace), *preparation_stages(workspace)):
            materialise(stage, workspace.store)
        with replacing(folder) as draft:
            for asset in DATASET_INPUTS:
                shutil.copytree(workspace.store.require(asset).folder, draft / asset)
