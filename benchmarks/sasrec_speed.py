"""CPU seconds until `sasrec` reaches the best validation NDCG@10 of RecTools' SASRec, on Amazon Beauty."""

import argparse
import os
import sys
import time
from pathlib import Path

import pandas as pd

from benchmarks.datasets import load
from benchmarks.recbole_peer import SAME_CONDITIONS, run_peer
from kgrec.models.contract import Run
from kgrec.models.data.training import TrainingData
from kgrec.models.evaluation.objective import validation_queries
from kgrec.models.fitting import fit_model
from kgrec.models.system.scratch import scratch_folder

PEER_SETTINGS = {"n_factors": 64, "n_heads": 2, "session_max_len": 20, "dropout_rate": 0.3, "lr": 0.002}
"""With its default two blocks and full softmax. It pads every history, so a longer window would only slow it."""
PEER_PATIENCE = 10


def write_files(folder: Path, data: TrainingData) -> None:
    valid, triples = validation_queries(data), data.graph.triples
    asked, targets = valid.targets.nonzero()
    facts = pd.DataFrame(triples[triples[:, 0] < data.n_items], columns=["id", "feature", "value"])
    tables = {
        "train": pd.DataFrame({"user_id": data.events.users, "item_id": data.events.items}),
        "valid": pd.DataFrame({"user_id": valid.numbers[asked], "item_id": targets}),
        "facts": facts.assign(feature="relation " + facts["feature"].astype(str)),
    }
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)


def peer_curve(data: TrainingData, epochs: int, device: str) -> pd.DataFrame:
    """By epoch: the CPU seconds of training so far, without validation, and the NDCG."""
    request = {"settings": PEER_SETTINGS, "epochs": epochs, "patience": PEER_PATIENCE, "device": device, "facts": True}
    with scratch_folder() as folder:
        write_files(folder, data)
        curve = pd.DataFrame(run_peer("rectools_sasrec.py", folder, request))
    return curve.assign(seconds=curve["seconds"].cumsum())


def our_curve(data: TrainingData) -> pd.DataFrame:
    """The same with default settings, but with validation and all preparation counted."""
    rows, start = [], time.process_time()

    def note(epoch: int, figures: dict[str, float]) -> None:
        rows.append({"seconds": time.process_time() - start, "ndcg": figures["valid"]})

    fit_model("sasrec", {}, data, Run(device="cpu", objective="ndcg_at_10", on_epoch=note))
    return pd.DataFrame(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-epochs", type=int, default=100, help="the most that RecTools trains for")
    parser.add_argument(
        "--peer-device", default="cpu", help='with "cuda", its curve comes from there and one epoch is timed on the CPU'
    )
    arguments = parser.parse_args()
    if not SAME_CONDITIONS.items() <= os.environ.items():  # They are read when a process starts.
        os.execve(sys.executable, sys.orig_argv, os.environ | SAME_CONDITIONS)

    data = load("beauty").training
    theirs, ours = peer_curve(data, arguments.peer_epochs, arguments.peer_device), our_curve(data)
    if arguments.peer_device != "cpu":
        theirs["seconds"] = peer_curve(data, 1, "cpu")["seconds"][0] * (theirs.index + 1)
    goal = theirs["ndcg"].max()
    marks = {
        "RecTools, at its best": theirs.nlargest(1, "ndcg"),
        "sasrec, on reaching that": ours[ours["ndcg"] >= goal].head(1),
        "sasrec, at its best": ours.nlargest(1, "ndcg"),
    }
    table = pd.concat({name: row.assign(epoch=row.index + 1) for name, row in marks.items()}).droplevel(1)
    print(table.assign(share_of_time=table["seconds"] / table["seconds"].iloc[0]).round(4).to_string())


if __name__ == "__main__":
    main()
