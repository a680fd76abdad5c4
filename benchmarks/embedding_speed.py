"""TransE and TransR against PyKEEN on FB15k-237: triples a CPU second, with equal settings on one thread."""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.fb15k237 import DATA, read_parts
from benchmarks.recbole_peer import restart_on_one_thread, run_peer
from kgrec.models.arrays import Array
from kgrec.models.embeddings.link_prediction import LinkPrediction
from kgrec.models.embeddings.settings import PAPER_TRAINING, EmbeddingSettings
from kgrec.models.embeddings.training import Trainer
from kgrec.models.embeddings.translation import Translation
from kgrec.models.numerics.threads import torch_threads

CASES = [
    EmbeddingSettings(**PAPER_TRAINING | {"method": method, "dim": dim, "norm": norm})
    for method, dim in (("transe", 200), ("transr", 64))
    for norm in (2, 1)
]
TARGETS = {("training", 1): 5, ("training", 2): 5, ("ranking", 1): 3, ("ranking", 2): 10}


def measure(settings: EmbeddingSettings, train: Array, asked: Array, known: Array) -> dict[str, float]:
    """As on PyKEEN's side: the second epoch, and a ranking with the building of its filter."""
    trainer, n_nodes = Trainer(settings, seed=0, device="cpu"), known[:, [0, 2]].max() + 1
    model = Translation.transe(n_nodes, known[:, 1].max() + 1, settings, trainer.random, trainer.device)
    model = model.to_transr() if settings.method == "transr" else model
    trainer.train(model, train, epochs=1)
    started = time.process_time()
    trainer.train(model, train, epochs=1)
    trained = time.process_time()
    with torch_threads(1):
        LinkPrediction(asked, known, n_nodes).metrics(model)
    return {"training": len(train) / (trained - started), "ranking": len(asked) / (time.process_time() - trained)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--trained", type=int, default=100_000, help="training triples in an epoch")
    parser.add_argument("--ranked", type=int, default=200, help="validation triples to rank")
    arguments = parser.parse_args()
    restart_on_one_thread()
    parts = read_parts(arguments.data)
    triples = {
        "train": parts["train"][: arguments.trained],
        "asked": parts["valid"][: arguments.ranked],
        "known": np.concatenate(list(parts.values())),
    }
    with TemporaryDirectory() as folder:
        np.savez(Path(folder) / "triples.npz", allow_pickle=False, **triples)
        peer = run_peer("pykeen_translation.py", Path(folder), [settings.model_dump() for settings in CASES])
    rows = [
        {
            "model": f"{settings.method}, dim {settings.dim}, L{settings.norm}",
            "job": job,
            "kgrec": round(rate),
            "PyKEEN": round(theirs[job]),
            "ratio": round(rate / theirs[job], 1),
            "target": TARGETS[job, settings.norm],
        }
        for settings, theirs in zip(CASES, peer, strict=True)
        for job, rate in measure(settings, **triples).items()
    ]
    print(pd.DataFrame(rows).to_string(index=False))


if __name__ == "__main__":
    main()
