"""CPU seconds of an epoch and of a full ranking on Last.FM, ours beside RecBole's, at RecBole's default sizes."""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from benchmarks.datasets import load
from benchmarks.recbole_peer import restart_on_one_thread, run_peer, write_atomic_files
from kgrec.models.contract import Run
from kgrec.models.data.dataset import Dataset, Part
from kgrec.models.evaluation.metrics import mean
from kgrec.models.evaluation.ranking import full_ranking
from kgrec.models.zoo import new_model

REPEATS = 5
BATCH = 2048
MANY_USERS, ONE_USER = 2_000_000, 4096
"""RecBole's `eval_batch_size`. Inner products gain from a large one; models with a vector per pair keep the default."""

TRAINING = {"dim": 64, "batch_size": BATCH, "n_negatives": 1, "loss": "bpr", "item_bias": False, "epochs": REPEATS}
CONVOLUTION = TRAINING | {"loss": "bce", "hops": 1, "neighbours": 4, "resample": False}
DIRECTED = TRAINING | {"inverse_edges": False}


class Match(NamedTuple):
    peer: str
    eval_batch_size: int
    settings: dict[str, Any]


MATCHES = {
    "ease": Match("EASE", MANY_USERS, {"regularisation": 250.0}),
    "bpr": Match("BPR", MANY_USERS, TRAINING),
    "lightgcn": Match("LightGCN", MANY_USERS, TRAINING | {"layers": 2}),
    "cke": Match("CKE", MANY_USERS, DIRECTED),
    "kgcn": Match("KGCN", ONE_USER, CONVOLUTION),
    "kgnn-ls": Match("KGNNLS", ONE_USER, CONVOLUTION),
    "kgat": Match("KGAT", MANY_USERS, DIRECTED | {"layers": [64], "dropout": 0.1}),
    # RecBole counts RippleNet's negatives in its batch.
    "ripplenet": Match(
        "RippleNet", ONE_USER, DIRECTED | {"loss": "bce", "hops": 2, "set_size": 16, "batch_size": BATCH // 2}
    ),
}


def our_seconds(name: str, dataset: Dataset) -> dict[str, float]:
    """The best of several runs. EASE's epoch is its whole fit."""
    model, data = new_model(name, MATCHES[name].settings), replace(dataset.training, valid=None)
    marks = [time.process_time()]
    if name == "ease":
        for _ in range(REPEATS):
            model = new_model(name, MATCHES[name].settings)
            model.fit(data, Run(device="cpu"))
            marks.append(time.process_time())
    else:
        model.fit(data, Run(device="cpu", on_epoch=lambda epoch, figures: marks.append(time.process_time())))
    epoch = np.diff(marks).min()

    test, editions = dataset.holdout(Part.TEST), dataset.catalogue.editions
    marks = [time.process_time()]
    for _ in range(REPEATS):
        mean(full_ranking(model.retrieve, test, editions, 20).per_user("recall", 20))
        marks.append(time.process_time())
    return {"epoch": epoch, "ranking": np.diff(marks).min()}


def peer_seconds(names: list[str], dataset: Dataset) -> dict[str, dict[str, float]]:
    rows = dataset.rows
    liked = (rows.labels == 1) & (rows.users < dataset.n_warm_users)
    parts = {"train": [Part.TRAIN], "valid": [Part.VALID, Part.GATE], "test": [Part.TEST]}
    request = {
        MATCHES[name].peer: {"train_batch_size": BATCH, "eval_batch_size": MATCHES[name].eval_batch_size}
        for name in names
    }
    with TemporaryDirectory() as folder:
        positives = {part: rows.where(liked & np.isin(dataset.parts, ours)) for part, ours in parts.items()}
        write_atomic_files(Path(folder), dataset.catalogue.graph, positives)
        return run_peer("recbole_epochs.py", Path(folder), request)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=list(MATCHES), default=list(MATCHES))
    names = parser.parse_args().models
    restart_on_one_thread()

    dataset = load("lastfm")
    peers = peer_seconds(names, dataset)
    print(f"{'model':10}", *(f"{task:>10}{'RecBole':>9}{'ratio':>8}" for task in ("epoch", "ranking")))
    for name in names:
        ours, theirs = our_seconds(name, dataset), peers[MATCHES[name].peer]
        print(
            f"{name:10}", *(f"{ours[task]:10.3f}{theirs[task]:9.3f}{theirs[task] / ours[task]:7.1f}x" for task in ours)
        )


if __name__ == "__main__":
    main()
