"""Read k as JSON, and write the CPU seconds and the lists of implicit's batch `recommend` for the saved vectors."""

import json
import sys
import time

import numpy as np
from implicit.cpu.bpr import BayesianPersonalizedRanking
from scipy.sparse import csr_matrix, load_npz

REPEATS = 3

if __name__ == "__main__":
    k, liked = json.load(sys.stdin), csr_matrix(load_npz("liked.npz"))
    model = BayesianPersonalizedRanking(num_threads=1)
    model.user_factors, model.item_factors = np.load("users.npy"), np.load("items.npy")
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        items, _ = model.recommend(np.arange(liked.shape[0]), liked, N=k)
        times.append(time.process_time() - start)
    print(json.dumps({"seconds": min(times), "items": items.tolist()}))
