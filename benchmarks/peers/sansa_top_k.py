"""Read SANSA's settings as JSON, and write the CPU seconds of its fit and each user's top 20.

SANSA scales the items' columns before it fits, and leaves its weights in that scale. With `unscaled` they are brought
back to EASE's. That is not charged, since the fit has worked out the same norms.
"""

import json
import logging
import sys
import time

import numpy as np
from sansa import SANSA, ICFGramianFactorizerConfig, SANSAConfig, UMRUnitLowerTriangleInverterConfig
from scipy.sparse import csr_matrix, diags, load_npz

PLACES, BATCH = 20, 500


def fitted(liked, l2, density):
    inverter = UMRUnitLowerTriangleInverterConfig(scans=1, finetune_steps=5)
    return SANSA(SANSAConfig(l2, density, ICFGramianFactorizerConfig(), inverter)).fit(liked)


if __name__ == "__main__":
    logging.disable(logging.INFO)
    settings, liked, asked = json.load(sys.stdin), *(csr_matrix(load_npz(f"{name}.npz")) for name in ("liked", "asked"))
    fitted(liked[:, :300], settings["l2"], 0.5)  # Its loops are compiled before the clock starts, as ours are.
    start = time.process_time()
    into, out_of = fitted(liked, settings["l2"], settings["density"]).weights
    seconds, lists = time.process_time() - start, []
    if settings["unscaled"]:
        scales = np.maximum(np.ravel((liked.T @ liked).astype(np.float32).power(2).sum(1)) ** 0.25, 1)
        into, out_of = csr_matrix(diags(1 / scales) @ into), csr_matrix(out_of @ diags(scales))
    for first in range(0, asked.shape[0], BATCH):
        history = asked[first : first + BATCH]
        scores = (history @ into @ out_of).toarray()
        scores[history.nonzero()] = -np.inf
        best = np.argpartition(-scores, PLACES)[:, :PLACES]
        lists += np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1)), 1).tolist()
    print(json.dumps({"seconds": seconds, "items": lists}))
