"""PRKG-DI against its plain reference, at the paper's settings: CPU seconds on one thread.

Both sides draw the same sets for every batch. The reference is timed on a sample, and scaled to the whole job.
"""

import argparse
import math
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch

from benchmarks.datasets import load
from benchmarks.recbole_peer import restart_on_one_thread
from benchmarks.synthetic_shapes import SHAPES, write_shape
from kgrec.models.contract import Run
from kgrec.models.data import Pairs, TrainingData
from kgrec.models.evaluation.ranking import user_batches
from kgrec.models.graph import Graph
from kgrec.models.prkg.model import PAPER_SETTINGS, PAPER_TABLE, PrkgDi, PrkgDiSettings
from kgrec.models.training.batches import Batch
from kgrec.models.training.loop import Loop
from kgrec.models.training.losses import cross_entropy
from kgrec.models.training.neural_model import denormals_as_zero
from tests.support.prkg_di_reference import Reference, sampled_inputs

TARGETS = {"epoch": 20, "full ranking": 50}
TIMED_ROWS, TIMED_USERS, REFERENCE_STEPS = 500_000, 1000, 4
REFERENCE_ROWS = 8192
"""The most in one of its batches. Its cost for a row does not fall past this, and its memory grows."""


def synthetic_movielens() -> TrainingData:
    """The training part of MovieLens-20M's shape, with a random negative for each positive."""
    shape, random = SHAPES["ml-20m"], np.random.default_rng(0)
    with TemporaryDirectory() as folder:
        write_shape(Path(folder), shape)
        ratings, triples = (pd.read_csv(Path(folder) / name, engine="pyarrow") for name in ("ratings.csv", "graph.csv"))
    liked = ratings[(ratings["rating"] >= 4) & (random.random(len(ratings)) < 0.6)]
    users = np.unique(liked["user"], return_inverse=True)[1]
    positives = Pairs(users, liked["item"].to_numpy(), np.ones(len(users))).positives((users.max() + 1, shape.items))
    negatives = Pairs(users, random.integers(shape.items, size=len(users)), np.zeros(len(users)))
    edges = triples.drop_duplicates().to_numpy()
    graph = Graph(shape.items, edges.max() + 1, edges[:, 1].max() + 1, edges, edges[:, 0], np.arange(shape.items))
    return TrainingData.from_matrix(graph.with_triples(edges, np.arange(len(edges))), positives, negatives)


def cpu_seconds(job: Callable[[], object]) -> float:
    started = time.process_time()
    job()
    return time.process_time() - started


def reference_step(model: PrkgDi) -> Callable[[Batch], None]:
    network, reference = model.network, Reference(model.network)
    optimiser = torch.optim.Adam(reference.parameters(), model.settings.learning_rate, weight_decay=model.settings.l2)

    def step(batch: Batch) -> None:
        optimiser.zero_grad()
        cross_entropy(reference(*sampled_inputs(network, batch, network.draw(batch)))[:, None], batch).backward()
        optimiser.step()

    return step


def epoch_seconds(model: PrkgDi, loop: Loop, sample: list[Batch]) -> tuple[float, float]:
    rows = loop.batches.epoch_rows
    loop.batches.epoch_rows = min(rows, TIMED_ROWS)
    loop.batches.epochs_per_pass = math.ceil(rows / TIMED_ROWS)
    loop.run_epoch(1)
    ours = cpu_seconds(partial(loop.run_epoch, 2)) / loop.batches.epoch_rows

    step = reference_step(model)
    step(sample[0])
    theirs = sum(cpu_seconds(partial(step, batch)) for batch in sample[1:]) / sum(
        len(each.users) for each in sample[1:]
    )
    return ours * rows, theirs * rows


@torch.no_grad()
def ranking_seconds(model: PrkgDi, data: TrainingData, batch: Batch) -> tuple[float, float]:
    """Ours includes summing every item's sets. The reference is not charged for drawing its own."""
    network, users = model.network.eval(), np.arange(min(data.n_users, TIMED_USERS))
    settling = cpu_seconds(partial(network.settle, np.random.default_rng(0)))
    scoring = sum(
        cpu_seconds(partial(model.score_items, data.users(users[span])))
        for span in user_batches(len(users), data.n_items)
    )
    per_pair = cpu_seconds(partial(Reference(network), *sampled_inputs(network, batch, network.draw(batch))))
    return settling + scoring / len(users) * data.n_users, per_pair / len(batch.users) * data.n_users * data.n_items


def measure(name: str) -> dict[str, tuple[float, float]]:
    data = synthetic_movielens() if name == "movielens-20m" else load(name).training
    model = PrkgDi(PrkgDiSettings(**PAPER_SETTINGS | PAPER_TABLE[name] | {"embedding": "random"}))
    loop, random = model.start(data, Run(device="cpu")), np.random.default_rng(0)
    sample = [
        loop.batches.batch(rows, random)
        for rows in islice(loop.batches.epoch(min(loop.batch_size, REFERENCE_ROWS), random), 1 + REFERENCE_STEPS)
    ]
    with denormals_as_zero():
        return {"epoch": epoch_seconds(model, loop, sample), "full ranking": ranking_seconds(model, data, sample[0])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--datasets", nargs="+", choices=PAPER_TABLE, default=list(PAPER_TABLE), help="movielens-20m is synthetic"
    )
    arguments = parser.parse_args()
    restart_on_one_thread()
    rows = [
        {"data": name, "job": job, "kgrec": ours, "reference": theirs, "ratio": theirs / ours, "target": TARGETS[job]}
        for name in arguments.datasets
        for job, (ours, theirs) in measure(name).items()
    ]
    print(
        pd.DataFrame(rows)
        .replace("movielens-20m", "movielens-20m (synthetic)")
        .to_string(index=False, float_format="{:.2f}".format)
    )


if __name__ == "__main__":
    main()
