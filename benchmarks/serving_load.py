"""Top-10 requests over HTTP at 17,000 items, with a filter and a cap, while events arrive.

The data is generated, and the models train briefly: what a request costs does not depend on the weights.
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from threading import Event, Thread
from typing import Any
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import psutil

from benchmarks.serving_speed import N_ITEMS, asked, generated, long_tailed, new_project, percentiles, register, service
from kgrec.models.bundle import Bundle
from kgrec.models.contract import Run
from kgrec.models.data import LogTraits
from kgrec.models.data.dataset import Dataset, Details, Part, build_dataset
from kgrec.models.data.interactions import DAY
from kgrec.models.evaluation.protocol import calibrate
from kgrec.models.fitting import Supplies, fit_model
from kgrec.models.system.scratch import scratch_folder

RULES = {"where": "price < 60 and brand != 'brand 0'", "max_per": "brand=2"}
BRIEF_TRAINING: dict[str, dict[str, Any]] = {
    "ease": {"regularisation": 100},
    "sasrec": {"epochs": 1},
    "fusion": {"epochs": 1, "lists": 200, "regularisation": 100},
}
FIRST_DAY, DAYS = 19_000, 200


def in_time(dataset: Dataset) -> Dataset:
    """The same likes as purchases over 200 days, split by time."""
    rows, random = dataset.rows, np.random.default_rng(0)
    share = random.random(len(rows))
    times, zeros = ((FIRST_DAY + DAYS * share) * DAY).astype(np.int64), np.zeros(len(rows), np.int16)
    details = Details(times, zeros, 5 * rows.labels.astype(np.float32), np.ones(len(rows), np.float32))
    parts = np.select([share < 0.99, share < 0.995], [Part.TRAIN, Part.VALID], Part.TEST)
    traits = LogTraits("time", timed=True, events={"purchase": 5.0})
    return build_dataset(dataset.users.ids, dataset.catalogue, rows, dataset.ratings, parts, details, traits)


def item_file(dataset: Dataset, n_new: int) -> pd.DataFrame:
    """A tenth is out of stock."""
    random, size = np.random.default_rng(0), N_ITEMS + n_new
    return pd.DataFrame(
        {
            "item": [*dataset.catalogue.items.ids, *(f"new {n}" for n in range(n_new))],
            "brand": [f"brand {n}" for n in long_tailed(random, 300, size)],
            "price": random.uniform(1, 100, size).round(2),
            "in_stock": random.random(size) > 0.1,
        }
    )


@contextmanager
def events_arriving(address: str, dataset: Dataset, per_second: float) -> Iterator[list[int]]:
    """Yield a list that gains an entry for each acknowledged event."""
    stopped, random, posted = Event(), np.random.default_rng(1), list[int]()

    def post() -> None:
        users, items = dataset.users.ids, dataset.catalogue.items.ids
        with closing(HTTPConnection(address)) as connection:
            while not stopped.wait(1 / per_second):
                event = {"user": users[random.integers(len(users))], "item": items[random.integers(len(items))]}
                posted.append(asked(connection, "/events", event)["accepted"])

    thread = Thread(target=post)
    thread.start()
    try:
        yield posted
    finally:
        stopped.set()
        thread.join()


def measure(address: str, pid: int, dataset: Dataset, users: Sequence[str], per_second: float) -> dict[str, float]:
    with closing(HTTPConnection(address)) as connection:

        def ask(user: str) -> None:
            assert len(asked(connection, f"/recommend?{urlencode({'user': user, **RULES})}")["items"]) == 10

        def cpu_seconds() -> float:
            return sum(sum(each.cpu_times()[:2]) for each in (parent, *workers))

        ask(users[0])
        parent = psutil.Process(pid)
        workers = parent.children()
        with events_arriving(address, dataset, per_second) as posted:
            started = time.perf_counter()
            median, slow = percentiles(ask, users)
            rate = len(posted) / (time.perf_counter() - started)
        before = cpu_seconds()
        for user in users:
            ask(user)
        cost = (cpu_seconds() - before) / len(users)
    memory = [each.memory_full_info() for each in workers or [parent]]
    return {
        "p50 ms": median,
        "p99 ms": slow,
        "events/s": rate,
        "CPU ms": 1000 * cost,
        "requests/CPU s": 1 / cost,
        "worker's own MB": max(each.uss for each in memory) / 2**20,
        "with shared MB": max(each.rss for each in memory) / 2**20,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["ease", "sasrec", "fusion"])
    parser.add_argument("--requests", type=int, default=2000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--events", type=float, default=50, help="per second, at most")
    parser.add_argument("--new-items", type=int, default=0, help="in the item file, beyond the trained ones")
    parser.add_argument("--transformer", action="store_true", help="make fusion keep its transformer")
    arguments = parser.parse_args()
    dataset, figures = in_time(generated()), {}
    users = np.random.default_rng(0).choice(dataset.users.ids, arguments.requests).tolist()
    settings = BRIEF_TRAINING | {"fusion": BRIEF_TRAINING["fusion"] | {"transformer": arguments.transformer}}
    with scratch_folder() as folder:
        store = new_project(folder, 'items = { path = "items.csv" }')
        item_file(dataset, arguments.new_items).to_csv(folder / "items.csv", index=False)
        for name in arguments.models:
            model = fit_model(name, settings.get(name), dataset.training, Run(device="cpu"), Supplies(settings.get))
            Bundle.evaluated(model, calibrate(model, dataset), dataset).save(folder / name / "bundle")
            register(store, name, folder / name)
            with service(folder, name, f"--workers={arguments.workers}") as (address, pid):
                figures[name] = measure(address, pid, dataset, users, arguments.events)
    print(f"{len(users)} requests, one at a time, to {arguments.workers} workers, with {RULES}.")
    print("The CPU figures are the whole service's, from a second pass with no events arriving.")
    print(pd.DataFrame(figures).T.to_string(float_format="{:.2f}".format))


if __name__ == "__main__":
    main()
