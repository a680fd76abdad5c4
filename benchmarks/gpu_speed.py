"""Seconds by the clock for an epoch of PRKG-DI and of TransE, on the CPU and the GPU, beside plain torch."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd
import torch
from torch import nn

from benchmarks.datasets import load
from benchmarks.fb15k237 import DATA, read_parts
from benchmarks.prkg_di_speed import REFERENCE_STEPS, reference_step
from kgrec.models.arrays import Array
from kgrec.models.contract import Run
from kgrec.models.data import TrainingData
from kgrec.models.embeddings.losses import triple_losses
from kgrec.models.embeddings.settings import EmbeddingSettings
from kgrec.models.embeddings.training import Trainer
from kgrec.models.embeddings.translation import Translation
from kgrec.models.prkg.model import PAPER_SETTINGS, PAPER_TABLE, PrkgDi, PrkgDiSettings
from kgrec.models.training.neural_model import denormals_as_zero

TRANSE = EmbeddingSettings(dim=200)
PLAIN_TRANSE_STEPS = 20


def seconds(job: Callable[[], object]) -> float:
    """Of the second call, once the card has finished."""
    for _ in range(2):
        started = time.perf_counter()
        job()
        torch.cuda.synchronize()
    return time.perf_counter() - started


def prkg_di(data: TrainingData, settings: PrkgDiSettings, device: str) -> Iterator[float]:
    model, random = PrkgDi(settings), np.random.default_rng(0)
    loop = model.start(data, Run(device=device))
    yield seconds(partial(loop.run_epoch, 1))
    if loop.loss == "bce":  # The reference scores pair by pair, so it cannot share negatives.
        sample = [
            loop.batches.batch(rows, random)
            for rows in islice(loop.batches.epoch(loop.batch_size, random), REFERENCE_STEPS)
        ]
        step = reference_step(model)
        yield (
            seconds(lambda: [step(batch) for batch in sample])
            * loop.batches.epoch_rows
            / (len(sample) * loop.batch_size)
        )


def transe(triples: Array, device: str) -> Iterator[float]:
    trainer, n_nodes, n_relations = Trainer(TRANSE, 0, device), triples[:, ::2].max() + 1, triples[:, 1].max() + 1
    model = Translation.transe(n_nodes, n_relations, TRANSE, trainer.random, trainer.device)
    yield seconds(partial(trainer.train, model, triples, epochs=1))

    nodes, relations = tables = nn.ModuleList(nn.Embedding(n, TRANSE.dim) for n in (n_nodes, n_relations)).to(device)
    optimiser = torch.optim.Adagrad(tables.parameters(), TRANSE.learning_rate)
    sample = torch.from_numpy(triples[: PLAIN_TRANSE_STEPS * TRANSE.batch_size]).to(device)

    def plain_steps() -> None:
        for batch in sample.split(TRANSE.batch_size):
            tails = torch.cat([batch[:, 2:], torch.randint(n_nodes, (len(batch), TRANSE.negatives), device=device)], 1)
            distances = (nodes(batch[:, :1]) + relations(batch[:, 1:2]) - nodes(tails)).norm(dim=2)
            optimiser.zero_grad()
            triple_losses(distances[:, :1], distances[:, 1:], TRANSE).sum().backward()
            optimiser.step()
            nodes.weight.data = nn.functional.normalize(nodes.weight.data)

    yield seconds(plain_steps) * len(triples) / len(sample)


def main() -> None:
    jobs: dict[str, Callable[[str], Iterator[float]]] = {}
    for name in ("lastfm", "book-crossing"):
        for label, settings in (("defaults", {}), ("paper", PAPER_SETTINGS | PAPER_TABLE[name])):
            chosen = PrkgDiSettings(**settings | {"embedding": "random"})
            jobs[f"prkg-di, {name}, {label}"] = partial(prkg_di, load(name).training, chosen)
    jobs["transe, fb15k-237"] = partial(transe, read_parts(DATA)["train"])
    with denormals_as_zero():
        table = {
            name: {
                f"{device}{form}": found
                for device in ("cpu", "cuda")
                for form, found in zip(("", ", plain"), job(device), strict=False)
            }
            for name, job in jobs.items()
        }
    print(f"{torch.cuda.get_device_name()}, and {torch.get_num_threads()} CPU threads")
    print(pd.DataFrame.from_dict(table, orient="index").to_string(float_format="{:.2f}".format, na_rep=""))


if __name__ == "__main__":
    main()
