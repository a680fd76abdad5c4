"""One fit of EASE on Gowalla's training file, beside SANSA's: CPU seconds on one thread, and accuracy on the test file.

Our penalty is chosen on validation. Every setting of SANSA's is shown, so it can be judged by its best.
"""

import argparse
import os
import sys
import time
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.sparse import csr_matrix, save_npz

from benchmarks.datasets import load
from benchmarks.recbole_peer import SAME_CONDITIONS, run_peer
from kgrec.models.contract import Run
from kgrec.models.data import Allowed
from kgrec.models.data.dataset import Part
from kgrec.models.data.queries import is_stored
from kgrec.models.evaluation.metrics import ranking_metric
from kgrec.models.fitting import fit_for_test, fit_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--densities", nargs="+", type=float, default=[5e-4, 2e-3])
    parser.add_argument("--penalties", nargs="+", type=float, default=[1, 5, 20])
    arguments = parser.parse_args()
    if not SAME_CONDITIONS.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | SAME_CONDITIONS)
    dataset = load("gowalla")
    test, validated = dataset.holdout(Part.TEST), fit_model("ease", {}, dataset.training, Run())
    n_targets = np.diff(test.targets.indptr)

    def show(name: str, seconds: float, items: np.ndarray) -> None:
        hits = is_stored(test.targets, items)[n_targets > 0]
        recall, ndcg = (
            ranking_metric(metric, 20, hits, n_targets[n_targets > 0]).mean() for metric in ("recall", "ndcg")
        )
        print(f"{name:36}{seconds:7.1f} CPU s   Recall@20 {recall:.4f}   NDCG@20 {ndcg:.4f}", flush=True)

    started = time.process_time()
    model = fit_for_test(validated, dataset, Run())
    show("ease", time.process_time() - started, model.retrieve(test.users, 20, Allowed(test.users.history)).items)
    with TemporaryDirectory() as folder:
        save_npz(Path(folder, "liked.npz"), csr_matrix(dataset.before_test.positives))
        save_npz(Path(folder, "asked.npz"), csr_matrix(test.users.history))
        for density, l2 in product(arguments.densities, arguments.penalties):
            peer = run_peer("sansa_top_k.py", Path(folder), {"l2": l2, "density": density})
            show(f"SANSA, density {density:g}, l2 {l2:g}", peer["seconds"], np.array(peer["items"]))


if __name__ == "__main__":
    main()
