"""How well models foretell the future on real event logs, with default settings and full ranking."""

import argparse
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.datasets import load
from kgrec.models.bundle import Bundle
from kgrec.models.contract import Model, Run
from kgrec.models.data import Interactions, LogTraits, TrainingData
from kgrec.models.data.dataset import Dataset, Part
from kgrec.models.data.holdout import Holdout
from kgrec.models.data.interactions import DAY
from kgrec.models.evaluation.cold_items import cold_item_recall, hold_out_items
from kgrec.models.evaluation.estimates import Estimate, mean_over_users
from kgrec.models.evaluation.metrics import ranking_metric
from kgrec.models.evaluation.protocol import calibrate
from kgrec.models.evaluation.ranking import full_ranking
from kgrec.models.fitting import Supplies, fit_model, refit_model
from kgrec.models.lists.cold_start import Ranker
from kgrec.models.recommender import Recommender

CUT_OFFS = ("2011-11-02", "2011-11-14", "2011-11-25")
"""All lie in the log's test part, on which no setting was chosen."""
EXPORTED_DAYS = 14
TIMED = {"embedding": "none"}
"""In time, `fusion` reads no graph embedding, so none is trained. Its lists are those of the defaults."""
Models = dict[str, Model[Any]]


def fitted(names: Iterable[str], first: TrainingData, last: TrainingData, seed: int) -> tuple[Models, Models]:
    """Each model as validated on `first`, and as refitted on `last`. A sub-model is fitted once."""
    done: dict[TrainingData, Models] = {first: {}, last: {}}
    supplies = Supplies(fitted=lambda name, data: done[data].get(name))
    for name in names:
        started = time.process_time()
        settings = TIMED if name == "fusion" and first.traits.sequential else None
        twin = done[first][name] = fit_model(name, settings, first, Run(seed), supplies)
        done[last][name] = twin if last is first else refit_model(twin, last, Run(seed), supplies)
        print(f"  {name}: {time.process_time() - started:.0f} CPU s, with {list(twin.submodels) or 'no sub-model'}")
    return done[first], done[last]


def figures(ranker: Ranker, test: Holdout, dataset: Dataset) -> dict[str, Estimate]:
    ranking = full_ranking(ranker.retrieve, test, dataset.catalogue.editions, 20)
    wanted = (("hit_rate", 10), ("ndcg", 10), ("ndcg", 20))
    return {
        f"{name}@{k}": mean_over_users(ranking.users, ranking.per_user(name, k), len(dataset.users))
        for name, k in wanted
    }


def show(rows: dict[str, dict[str, Estimate]]) -> None:
    cells = {
        name: {key: f"{each.value:.4f} ±{each.margin:.4f}" for key, each in row.items()} for name, row in rows.items()
    }
    print(pd.DataFrame(cells).T.to_string(), flush=True)


def tested(dataset: Dataset, names: Iterable[str], seed: int) -> dict[str, dict[str, Estimate]]:
    data = dataset.before_test
    test, models = dataset.holdout(Part.TEST).known_to(data.n_users), fitted(names, dataset.training, data, seed)[1]
    return {name: figures(Ranker.of(model, data), test, dataset) for name, model in models.items()}


def without_time(data: TrainingData) -> TrainingData:
    return replace(data, events=Interactions.from_matrix(data.positives), traits=LogTraits())


def next_item(seed: int) -> None:
    """Amazon Beauty, leave-last-out."""
    show(tested(load("beauty"), ["trending", "ease", "sasrec", "fusion"], seed))


def by_time(seed: int) -> None:
    """Amazon Beauty by time, beside `fusion` with times and order withheld."""
    dataset = load("beauty-by-time")
    rows, last = tested(dataset, ["trending", "ease", "sasrec", "fusion"], seed), without_time(dataset.before_test)
    timeless = fitted(["fusion"], without_time(dataset.training), last, seed)[1]["fusion"]
    test = dataset.holdout(Part.TEST).known_to(last.n_users)
    show(rows | {"fusion, withheld": figures(Ranker.of(timeless, last), test, dataset)})


def articles(seed: int) -> None:
    """Deskdrop by time."""
    show(tested(load("deskdrop"), ["trending", "ease", "sasrec", "fusion"], seed))


def graph(seed: int) -> None:
    """What the graph adds to `fusion` alone on Amazon Beauty: for all items, and for those that training never met."""
    true, settings = load("beauty"), TIMED | {"transformer": False}
    shuffled = replace(true, catalogue=replace(true.catalogue, graph=true.catalogue.graph.shuffled(seed)))
    for name, dataset in (("true", true), ("shuffled", shuffled)):
        ranker = Ranker.of(fit_model("fusion", settings, dataset.training, Run(seed)), dataset.training)
        show({f"{name} graph": figures(ranker, dataset.holdout(Part.TEST), dataset)})
        split = hold_out_items(dataset, seed)
        cold = cold_item_recall(fit_model("fusion", settings, split.dataset.training, Run(seed)), split)
        print(f"{name} graph, new items: Recall@20 {cold.recall:.4f}, chance {cold.chance:.4f}", flush=True)


def exports(seed: int) -> None:
    """Online Retail: the lists that a champion exports at a cut-off, against the next two weeks' purchases."""
    whole = load("online-retail")
    events, items = whole.history(), whole.catalogue.items
    for cut_off in CUT_OFFS:
        start = pd.Timestamp(cut_off).value // 10**6
        bought = events.where((events.times >= start) & (events.times < start + EXPORTED_DAYS * DAY)).likes()
        had = events.where(events.times < start).matrix(len(items))
        rows = {}
        for names, overrides in ((["buy-again", "fusion"], []), (["trending", "ease"], ["repeats=false"])):
            past = load("online-retail", 0, f"ratings.where=\"InvoiceDate < '{cut_off}'\"", *overrides)
            everything = past.everything()
            twins, models = fitted(names, past.training, everything, seed)
            for name, model in models.items():
                recommender = Recommender(Bundle.evaluated(model, calibrate(twins[name], past), past, everything))
                for repeats in [False] if overrides else [True, False]:
                    targets = bought.matrix(len(items))
                    targets = (targets if repeats else targets - targets.multiply(had)) > 0
                    known = whole.users.numbers(recommender.users)
                    asked = known[np.diff(targets.indptr)[known] > 0]
                    answers = recommender.recommend_many(whole.users.names(asked), k=20, repeats=repeats)
                    lists = np.array([items.numbers(place.item for place in answer.items) for answer in answers])
                    hits = np.take_along_axis(targets[asked].toarray(), lists, 1)
                    values = ranking_metric("ndcg", 20, hits, np.diff(targets.indptr)[asked])
                    column = "ndcg@20" if repeats else "new items alone"
                    rows.setdefault(name, {})[column] = mean_over_users(asked, values, len(whole.users))
        print(f"From {cut_off}:")
        show(rows)


TASKS = {task.__name__.replace("_", "-"): task for task in (next_item, by_time, exports, articles, graph)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS), metavar="|".join(TASKS))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in arguments.tasks:
        print(TASKS[name].__doc__)
        TASKS[name](arguments.seed)


if __name__ == "__main__":
    main()
