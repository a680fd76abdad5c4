"""What the graph adds to `sasrec`, against a shuffled one: on validation rows, and among items hidden from training."""

import argparse

import pandas as pd

from benchmarks.datasets import load
from kgrec.models.contract import Run
from kgrec.models.evaluation.cold_items import cold_item_recall, hold_out_items
from kgrec.models.evaluation.objective import validation_score
from kgrec.models.fitting import fit_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", default="beauty", help="a name in benchmarks/datasets.toml")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    dataset, run = load(arguments.dataset, arguments.seed), Run(seed=arguments.seed)
    split, real = hold_out_items(dataset, run.seed), dataset.catalogue.graph
    rows = {}
    for name, graph in {"real": real, "shuffled": real.shuffled(run.seed)}.items():
        data = dataset.training.with_graph(graph)
        ndcg = validation_score(fit_model("sasrec", {}, data, run), data, "ndcg_at_10")
        cold = cold_item_recall(fit_model("sasrec", {}, split.dataset.training.with_graph(graph), run), split)
        rows[name] = {"ndcg_at_10": ndcg, "new_items_recall_at_20": cold.recall, "chance": cold.chance}
    print(pd.DataFrame(rows).T.round(4).to_string())


if __name__ == "__main__":
    main()
