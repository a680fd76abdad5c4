"""Replay consecutive days of real logs through the pipeline's stages, and count what promotion lets through.

Each healthy day must give a new champion. On some days each corruption is tried first, and must be refused, or
else undone when the files are read.

    python -m benchmarks.replay [--data deskdrop] [--method time] [--days 30] [--corrupt-on 6 14 26]
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.datasets import DATA
from kgrec.assets.plan.graph import plan_stages, stages_until
from kgrec.assets.project import load_project
from kgrec.assets.stages.loading import DATASET_INPUTS
from kgrec.assets.stages.stage import materialise
from kgrec.assets.stages.workspace import Workspace
from kgrec.models.system.scratch import scratch_folder

METHODS = ("time", "random", "leave-last-out")
HISTORY = 60
"""Days of data before the first replayed one."""
BACKFILL, SALE, DELETIONS, SURGE, WINDOW = 4, 9, 12, 17, 20
"""The days on which these happen. From the last one on, the oldest day leaves as each new one arrives."""
SETTINGS = """\
[datasets.shop]
ratings = {{ path = "events.parquet" }}
items = {{ path = "items.parquet" }}
models = ["trending", "buy-again"]
split.method = "{method}"
"""


@dataclass(frozen=True)
class Files:
    events: pd.DataFrame
    items: pd.DataFrame


def online_retail() -> tuple[Files, str]:
    """The files, and the first day to replay."""
    names = {"CustomerID": "user", "StockCode": "item", "InvoiceDate": "time", "Quantity": "quantity"}
    rows = pd.read_csv(DATA / "online-retail" / "events.csv.gz", dtype={"CustomerID": "Int64", "StockCode": str})
    rows = rows.rename(columns=names | {"Description": "title"})
    rows = rows.assign(user=rows["user"].astype("string"), time=pd.to_datetime(rows["time"]))
    return Files(rows[[*names.values()]], rows[["item", "title"]].dropna().drop_duplicates("item")), "2011-08-01"


def deskdrop() -> tuple[Files, str]:
    """The copy has no titles, so each article gets one from its number."""
    names = {"personId": "user", "contentId": "item", "timestamp": "time", "eventType": "event"}
    rows = pd.read_csv(DATA / "deskdrop" / "events.csv.gz", dtype={"personId": "string", "contentId": str})
    rows = rows.rename(columns=names)[[*names.values()]]
    items = pd.DataFrame({"item": rows["item"].unique()})
    items["title"] = [f"Article {number}" for number in range(len(items))]
    return Files(rows.assign(time=pd.to_datetime(rows["time"], unit="s")), items), "2016-10-01"


LOGS = {"online-retail": online_retail, "deskdrop": deskdrop}


def healthy_days(log: Files, first: str, n_days: int, random: np.random.Generator) -> Iterator[Files]:
    """Day 0 trains the first champion. The sale, the deletions and the surge are made up; all else is as it was."""
    events, start = log.events, pd.Timestamp(first)
    for day in range(n_days + 1):
        oldest = start + pd.Timedelta(days=max(day - WINDOW + 1, 0) - HISTORY - (20 if day >= BACKFILL else 0))
        today = events[events["time"].between(oldest, start + pd.Timedelta(days=day + 1), inclusive="left")]
        users = today["user"].dropna().unique()
        if day == SALE:
            offers = random.choice(today["item"].unique(), 10, replace=False)
            added = _likes(today, np.repeat(random.choice(users, 200), 4), random.choice(offers, 800))
        elif day == SURGE:
            recent = today.dropna(subset="user").nlargest(len(today) // 10, "time")
            added = _likes(today, np.repeat(_accounts(500, 1), 6), random.choice(recent["item"], 3000))
        else:
            added = today[:0]
        events, today = pd.concat([events, added]), pd.concat([today, added])
        if day == DELETIONS:
            deleted = random.choice(users, 5, replace=False)
            events, today = (rows[~rows["user"].isin(deleted)] for rows in (events, today))
        yield Files(today, log.items)


def corruptions(files: Files, random: np.random.Generator) -> dict[str, Callable[[], Files]]:
    events, items = files.events, files.items
    ids, most = events["item"].unique(), events["user"].dropna().drop_duplicates().sample(frac=0.8, random_state=0)

    def with_events(rows: pd.DataFrame) -> Files:
        return Files(rows, items)

    def cut(by: str, ascending: bool = True) -> Files:
        return with_events(events.sort_values(by, ascending=ascending, na_position="first")[: len(events) * 3 // 4])

    def random_items() -> Files:
        is_hit = random.random(len(events)) < 0.12
        return with_events(events.assign(item=np.where(is_hit, random.choice(ids, len(events)), events["item"])))

    def junk() -> Files:
        unwanted = events["item"].value_counts().index[-10:]
        return with_events(
            pd.concat([events, _likes(events, np.repeat(_accounts(500, 2), 10), np.tile(unwanted, 500))])
        )

    def respelled(ending: str) -> Files:
        return with_events(events.assign(user=events["user"].mask(events["user"].isin(most), events["user"] + ending)))

    return {
        "sorted by user, cut to 75%": lambda: cut("user"),
        "newest first, cut to 75%": lambda: cut("time", ascending=False),
        "most user ids gain .0": lambda: respelled(".0"),
        "most user ids gain a letter": lambda: respelled("x"),
        "catalogue cut to ten rows": lambda: Files(events, items[:10]),
        "12% of rows get a random item": random_items,
        "500 new accounts buy ten junk items": junk,
    }


def _accounts(n: int, batch: int) -> list[str]:
    return [str(batch * 1_000_000 + number) for number in range(n)]


def _likes(events: pd.DataFrame, users: np.ndarray, items: np.ndarray) -> pd.DataFrame:
    """Rows like the log's most usual one, in its last hour."""
    usual = {column: events[column].mode()[0] for column in events.columns.difference(["user", "item", "time"])}
    times = events["time"].max() - pd.to_timedelta(np.arange(len(users)) * 3600 // len(users), "s")
    return pd.DataFrame({"user": pd.array(users, "string"), "item": items, "time": times, **usual})


class Outcome(NamedTuple):
    refusal: str | None
    champion: str | None
    data: str
    """The digest of all that a model would be trained on."""


def run(folder: Path, files: Files, until: str) -> Outcome:
    files.events.to_parquet(folder / "events.parquet", index=False)
    files.items.to_parquet(folder / "items.parquet", index=False)
    workspace, refusal = Workspace(load_project(folder / "kgrec.toml"), "shop"), None
    plan = plan_stages(workspace)
    for name in stages_until(plan, [until]):
        output, _ = materialise(plan[name], workspace.store)
        if refusal := next(filter(None, (guard(output) for guard in plan[name].guards.values())), None):
            break
    data = " ".join(workspace.store.require(name).digest for name in DATASET_INPUTS)
    return Outcome(refusal, workspace.registry.aliases().get("champion"), data)


def replay(name: str, method: str, n_days: int, corrupt_on: list[int]) -> Counter[str]:
    tally, champion, yesterday = Counter[str](), None, None
    with scratch_folder() as folder:
        (folder / "kgrec.toml").write_text(SETTINGS.format(method=method))
        for day, files in enumerate(healthy_days(*LOGS[name](), n_days, np.random.default_rng(0))):
            if yesterday is not None and files.events.equals(yesterday):
                continue  # The shop was shut, and unchanged data retrains nothing.
            corrupt = corruptions(files, np.random.default_rng(day)) if day in corrupt_on else {}
            tried = {label: run(folder, make(), "health") for label, make in corrupt.items()}
            healthy = run(folder, files, "champion")
            verdict = "promoted" if healthy.champion != champion else "FROZEN"
            tally[verdict] += day > 0
            print(f"{name}, {method}, day {day}: {verdict}. {healthy.refusal or ''}", flush=True)
            for label, outcome in tried.items():
                verdict = "refused" if outcome.refusal else "undone" if outcome.data == healthy.data else "MISSED"
                tally[verdict] += 1
                print(f"  {label}: {verdict}. {outcome.refusal or ''}", flush=True)
            champion, yesterday = healthy.champion, files.events
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", nargs="+", choices=LOGS, default=list(LOGS))
    parser.add_argument("--method", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--corrupt-on", nargs="*", type=int, default=[6, 14, 26], metavar="DAY")
    options = parser.parse_args()
    table = ["| Log | Split | Healthy days with a new champion | Corruptions stopped |", "|---|---|---|---|"]
    # A run stops Spark before it trains, to free its memory. Here one session serves every day.
    with patch("kgrec.assets.stages.workspace.stop_spark"):
        for method, name in product(options.method, options.data):
            tally = replay(name, method, options.days, options.corrupt_on)
            stopped = tally["refused"] + tally["undone"]
            table.append(
                f"| {name} | {method} | {tally['promoted']} of {tally['promoted'] + tally['FROZEN']} | "
                f"{stopped} of {stopped + tally['MISSED']} ({tally['undone']} undone on reading) |"
            )
            print(table[-1], flush=True)
    print("", *table, sep="\n")


if __name__ == "__main__":
    main()
