"""For each model of a finished project: how much of the exact top ten its lists keep, and what a request takes."""

import argparse
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.interfaces import started_server
from benchmarks.serving_speed import asked, percentiles
from kgrec.assets.project import load_project
from kgrec.assets.tracking.registry import Registry
from kgrec.models import Recommender
from kgrec.models.data import Allowed, Lists, Users
from kgrec.models.lists.choosing import Rules, choose_lists
from kgrec.models.numerics.topk import NO_ITEM
from kgrec.models.registry import open_client
from kgrec.pipelines.ui import script
from tests.support.servers import free_port

SHARES = {"half": 0.5, "a twentieth": 0.05, "a thousandth": 0.001}
"""Of the catalogue, what each filter allows."""


def conditions(recommender: Recommender) -> dict[str, str | None]:
    """Each is a range in the middle of the sorted ids, which every catalogue has."""
    ids = sorted(recommender.catalogue.items.ids)
    ranges = {name: [ids[int(len(ids) * (1 + side * share) / 2)] for side in (-1, 1)] for name, share in SHARES.items()}
    return {"all": None} | {name: f"item >= {low!r} and item <= {high!r}" for name, (low, high) in ranges.items()}


def kept_shares(recommender: Recommender, names: Sequence[str], wheres: dict[str, str | None]) -> dict[str, float]:
    """An item that ties with the exact tenth counts as kept."""
    bundle, kept = recommender.bundle, dict.fromkeys(wheres, np.zeros(2))
    rules = Rules(bundle.catalogue.editions, bundle.traits.repeats)
    flags = {label: where and recommender.attributes.meeting(where) for label, where in wheres.items()}
    for number in bundle.users.numbers(names):
        past, ranker = bundle.history.take(slice(number, number + 1)), recommender.indexes.ranker
        user = Users(np.array([number]), past.likes(), np.array([bundle.end]), len(bundle.trend))
        user = user.known_to(bundle.n_trained_users)
        if ranker.is_cold(user)[0]:
            continue
        scores = bundle.model.score_items(user)

        def exactly(_: Users, k: int, allowed: Allowed, scores: Any = scores) -> Lists:
            return allowed.best(scores.copy(), k)

        for label, allowed in flags.items():
            exact, found = (
                choose_lists(retrieve, user, past, 10, replace(rules, allowed=allowed))
                for retrieve in (exactly, ranker.retrieve)
            )
            best = exact.scores[exact.items != NO_ITEM]
            tenth = best.min(initial=np.inf)
            is_kept = scores[0, found.items[found.items != NO_ITEM]] >= tenth * (1 - 1e-6 * np.sign(tenth))
            kept[label] = kept[label] + [is_kept.sum(), len(best)]
    return {label: hits / max(total, 1) for label, (hits, total) in kept.items()}


def requests(wheres: dict[str, str | None]) -> dict[str, dict[str, Any]]:
    return {label: {"where": where} for label, where in wheres.items()} | {"with reasons": {"explain": True}}


def rows(recommender: Recommender, users: Sequence[str], n_exact: int) -> Iterator[dict[str, Any]]:
    wheres = conditions(recommender)
    kept = kept_shares(recommender, users[:n_exact], wheres)
    for label, request in requests(wheres).items():
        median, slow = percentiles(lambda user, request=request: recommender.recommend(user, **request), users)
        yield {"request": label, "kept": kept.get(label), "p50 ms": median, "p99 ms": slow}


def over_http(command: list[str], bodies: Sequence[dict[str, Any]], users: Sequence[str]) -> list[Any]:
    port = free_port()
    with started_server([*command, f"--port={port}"], "Serving"), closing(HTTPConnection("127.0.0.1", port)) as link:
        return [
            percentiles(lambda user, body=body: asked(link, "/recommend", {"user": user, **body}), users)
            for body in bodies
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", type=Path, required=True)
    parser.add_argument("--models", nargs="+", help="aliases, by default all")
    parser.add_argument("--requests", type=int, default=500)
    parser.add_argument("--exact", type=int, default=100, help="the users whose every item is scored")
    parser.add_argument("--no-http", action="store_true")
    arguments = parser.parse_args()
    project = load_project(arguments.config)
    dataset = next(iter(project.settings.datasets))
    store = Registry(project, dataset).uri
    for alias in arguments.models or sorted(open_client(store).get_registered_model(dataset).aliases):
        started = time.perf_counter()
        recommender = Recommender.load(f"models:/{dataset}@{alias}", store)
        loaded = time.perf_counter()
        recommender.warm_up()
        print(f"\n{alias}: {len(recommender.bundle.trend):,} items, loaded in {loaded - started:.1f} s", end="")
        print(f" and warmed up in {time.perf_counter() - loaded:.1f} s")
        users = [
            recommender.users[n]
            for n in np.random.default_rng(0).integers(len(recommender.users), size=arguments.requests)
        ]
        table, bodies = pd.DataFrame(rows(recommender, users, arguments.exact)), requests(conditions(recommender))
        del recommender  # The service holds a copy of its own.
        if not arguments.no_http:
            command = [script("kgrec"), "serve", dataset, f"--model={alias}", f"--config={arguments.config}"]
            table[["HTTP p50", "HTTP p99"]] = over_http(command, list(bodies.values()), users)
        print(table.to_string(index=False, na_rep="", float_format="{:.3f}".format), flush=True)


if __name__ == "__main__":
    main()
