"""CPU seconds of many users' lists from one trained BPR model: ours, beside implicit's batch `recommend`.

Both leave out what each user likes. implicit is handed the users' vectors, while we work them out from the histories.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.sparse import csr_matrix, save_npz

from benchmarks.datasets import load
from benchmarks.recbole_peer import restart_on_one_thread, run_peer
from kgrec.models.contract import Run
from kgrec.models.data import Allowed, Lists, TrainingData
from kgrec.models.evaluation.ranking import user_batches
from kgrec.models.zoo import new_model

REPEATS, MOST_USERS = 3, 10_000


def race(name: str, data: TrainingData) -> None:
    model, rows = new_model("bpr", {"epochs": 2}), np.arange(min(data.n_users, MOST_USERS))
    model.fit(data, Run(device="cpu"))
    bias, everyone = model.bias.weight.numpy(force=True), data.users(rows)
    with TemporaryDirectory() as folder:
        np.save(Path(folder, "items.npy"), np.hstack([model.network.item_side().numpy(force=True), bias]))
        vectors = model.network.user_side(everyone).vectors.numpy(force=True)
        np.save(Path(folder, "users.npy"), np.pad(vectors, ((0, 0), (0, 1)), constant_values=1))
        save_npz(Path(folder, "liked.npz"), csr_matrix(everyone.history))
        for k in (10, 100):
            peer, marks = run_peer("implicit_top_k.py", Path(folder), k), [time.process_time()]
            for _ in range(REPEATS):
                batches = (data.users(rows[span]) for span in user_batches(len(rows), data.n_items))
                lists = Lists.stacked([model.retrieve(users, k, Allowed(users.history)) for users in batches])
                marks.append(time.process_time())
            ours, theirs = np.diff(marks).min(), peer["seconds"]
            same = np.mean([np.isin(*pair).mean() for pair in zip(lists.items, peer["items"], strict=True)])
            print(
                f"{name:16}{data.n_items:8,}{k:5}{ours:8.3f}{theirs:10.3f}{theirs / ours:7.1f}x{same:11.2%}", flush=True
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="+", default=["lastfm", "book-crossing", "beauty"])
    names = parser.parse_args().datasets
    restart_on_one_thread()
    print(f"{'data':16}{'items':>8}{'k':>5}{'ours':>8}{'implicit':>10}{'ratio':>8}{'same items':>11}")
    for name in names:
        race(name, replace(load(name).training, valid=None))


if __name__ == "__main__":
    main()
