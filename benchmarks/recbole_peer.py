"""Hand data to RecBole as local files, and run the scripts of benchmarks/peers on it."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kgrec.models.data import Pairs
from kgrec.models.graph import Graph

PEERS = Path(__file__).with_name("peers")

SAME_CONDITIONS = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "8000000000",
}
"""One thread, and an allocator that keeps its pages: without that, RecBole is up to three times slower."""


def restart_on_one_thread() -> None:
    """Put this process under `SAME_CONDITIONS`, which are read only when one starts."""
    if not SAME_CONDITIONS.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | SAME_CONDITIONS)


def write_atomic_files(folder: Path, graph: Graph, liked: Mapping[str, Pairs]) -> None:
    """`liked` has the positives of "train", "valid" and "test"."""
    items = np.arange(graph.n_items)
    tables = {f"{part}.inter": {"user_id": rows.users, "item_id": rows.items} for part, rows in liked.items()}
    tables["item"] = {"item_id": items}
    tables["link"] = {"item_id": items, "entity_id": items}
    tables["kg"] = dict(zip(["head_id", "relation_id", "tail_id"], graph.triples.T, strict=True))
    (folder / "data").mkdir()
    for suffix, columns in tables.items():
        pd.DataFrame(columns).add_suffix(":token").to_csv(folder / "data" / f"data.{suffix}", sep="\t", index=False)


def run_peer(script: str, folder: Path, request: Any) -> Any:
    """Run a script in `folder`. It reads JSON from its input, and prints JSON."""
    python = Path(os.environ.get("KGREC_PEERS_PYTHON", PEERS.parent / "work" / "peers" / "bin" / "python")).absolute()
    if not python.exists():
        raise SystemExit(f"{python} does not exist. Run benchmarks/peers/install.sh, or set KGREC_PEERS_PYTHON.")
    environment = os.environ | SAME_CONDITIONS | {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
    done = subprocess.run(
        [python, PEERS / script], input=json.dumps(request), cwd=folder, env=environment, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"{script} failed:\n{done.stderr}")
    return json.loads(done.stdout)
