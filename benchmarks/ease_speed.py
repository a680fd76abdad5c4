"""One fit of EASE on Gowalla's training file, beside SANSA's: CPU seconds on one thread, and accuracy on the test file.

Each side's penalty is chosen on validation, SANSA's at one density. So is whether SANSA scores as it ships, or
with its scaling of the items undone. It then gets denser until it matches our recall. Its lists are slow to make, so
the two are compared on a sample of the test users.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, csr_matrix, save_npz

from benchmarks.datasets import load
from benchmarks.recbole_peer import restart_on_one_thread, run_peer
from kgrec.models.arrays import Array
from kgrec.models.contract import Run
from kgrec.models.data import Allowed
from kgrec.models.data.dataset import Part
from kgrec.models.data.holdout import Holdout
from kgrec.models.data.queries import is_stored
from kgrec.models.evaluation.metrics import ranking_metric
from kgrec.models.evaluation.objective import validation_queries
from kgrec.models.fitting import fit_for_test, fit_model

PLACES = 20
TUNED_AT = 5e-4


class Choice(NamedTuple):
    l2: float
    unscaled: bool

    def __str__(self) -> str:
        return f"l2 {self.l2:g}, {'unscaled' if self.unscaled else 'as shipped'}"


AS_SHIPPED = Choice(20, unscaled=False)
"""Its README's penalty, which is also the best on validation of those from 0.15 up to it."""


class Result(NamedTuple):
    seconds: float
    recall: float
    ndcg: float

    @classmethod
    def of(cls, seconds: float, items: Array, targets: csr_array) -> "Result":
        hits, n_targets = is_stored(targets, items), np.diff(targets.indptr)
        return cls(seconds, *(ranking_metric(metric, PLACES, hits, n_targets).mean() for metric in ("recall", "ndcg")))

    def show(self, name: str, more: str = "") -> None:
        figures = f"{self.seconds:7.1f} CPU s   Recall@20 {self.recall:.4f}   NDCG@20 {self.ndcg:.4f}"
        print(f"{name:54}{figures}   {more}", flush=True)


def sample(holdout: Holdout, size: int | None = None) -> Array:
    """Rows of users who have a target."""
    return np.sort(np.random.default_rng(0).permutation(np.flatnonzero(np.diff(holdout.targets.indptr)))[:size])


def sansa(liked: csr_array, holdout: Holdout, rows: Array, density: float, choice: Choice) -> Result:
    with TemporaryDirectory() as folder:
        save_npz(Path(folder, "liked.npz"), csr_matrix(liked), compressed=False)
        save_npz(Path(folder, "asked.npz"), csr_matrix(holdout.users.history[rows]), compressed=False)
        peer = run_peer("sansa_top_k.py", Path(folder), {"density": density, **choice._asdict()})
    return Result.of(peer["seconds"], np.array(peer["items"]), holdout.targets[rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--densities", nargs="+", type=float, default=[1e-4, 2.5e-4, 5e-4, 1e-3, 2e-3])
    parser.add_argument("--penalties", nargs="+", type=float, default=[4, 8, 16, 32])
    parser.add_argument("--users", type=int, default=5000, help="in the sample")
    arguments = parser.parse_args()
    restart_on_one_thread()
    dataset, densities = load("gowalla"), sorted(arguments.densities)

    valid, ndcg = validation_queries(dataset.training), {}
    for choice in (AS_SHIPPED, *(Choice(l2, unscaled=True) for l2 in arguments.penalties)):
        result = sansa(dataset.training.positives, valid, sample(valid, arguments.users), TUNED_AT, choice)
        result.show(f"Validation: SANSA, density {TUNED_AT:g}, {choice}")
        ndcg[choice] = result.ndcg
    choice = max(ndcg, key=ndcg.__getitem__)

    test, validated = dataset.holdout(Part.TEST), fit_model("ease", {}, dataset.training, Run())
    started = time.process_time()
    model = fit_for_test(validated, dataset, Run())
    seconds = time.process_time() - started
    items = model.retrieve(test.users, PLACES, Allowed(test.users.history)).items
    everyone, rows = sample(test), sample(test, arguments.users)
    Result.of(seconds, items[everyone], test.targets[everyone]).show("All test users: ease")
    ours = Result.of(seconds, items[rows], test.targets[rows])
    ours.show("The sample: ease")
    for density in densities:
        theirs = sansa(dataset.before_test.positives, test, rows, density, choice)
        ratios = f"{theirs.seconds / ours.seconds:.1f}x our time, {theirs.recall / ours.recall:.1%} of our recall"
        theirs.show(f"The sample: SANSA, density {density:g}, {choice}", ratios)
        if theirs.recall >= ours.recall:
            break


if __name__ == "__main__":
    main()
