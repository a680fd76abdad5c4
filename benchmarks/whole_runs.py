"""The time to a champion by the clock, with default settings: beside release 0.1.0, and beside the next day's run.

    python -m benchmarks.whole_runs [CASE ...] [--without-release]

The release runs on this environment's libraries. A short run that had to compile a kernel is run again.
Today's evaluated lists hide low ratings, and under a time split users are asked differently. So where the two sides'
figures for `popularity` differ, compare each model's lead over it, and not its figure.
"""

import argparse
import io
import os
import re
import shutil
import subprocess
import sys
import tarfile
import time
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import tomlkit
from tabulate import tabulate

from benchmarks.datasets import CONFIG, WORK, convert
from kgrec.assets.storage.store import Store
from kgrec.assets.tables import read_table
from kgrec.models.system.files import replacing

RELEASE = "6d907f8"
FOLDER = WORK / "whole-runs"
LONG_RUN = 400
"""Seconds. Beside more, compiling a kernel is lost in the noise."""
BESIDE_RELEASE = {
    "ml-latest-small": {},
    "beauty-by-time": {"split": {"method": "time"}},
    "beauty": {},
    "gowalla": {},
}
"""Data sets of datasets.toml, with what the release must be told to treat them alike."""
NEXT_DAY = {"beauty-next-day": ("beauty-by-time", "time"), "online-retail-next-day": ("online-retail", "InvoiceDate")}
"""The data set, and its column of times."""


@dataclass(frozen=True)
class Timing:
    seconds: float
    assets: dict[str, float]
    """Those that were computed."""
    ndcg: dict[str, float]
    champion: str


def release_code() -> Path:
    """A folder that holds the release as the package `kgrec`."""
    if not (folder := FOLDER / RELEASE).exists():
        command = ["git", "archive", "--prefix=kgrec/", RELEASE, "assets", "models", "pipelines"]
        archive = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, check=True).stdout
        with replacing(folder) as draft, tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(draft, filter="data")
            (draft / "kgrec" / "__init__.py").touch()
    return folder


def settings_of(name: str) -> dict[str, Any]:
    """With absolute paths."""
    convert(name)
    settings = tomllib.loads(CONFIG.read_text())["datasets"][name]
    for source in filter(None, map(settings.get, ("ratings", "items", "graph", "links"))):
        source |= {key: str((CONFIG.parent / source[key]).resolve()) for key in {"path", "train", "test"} & {*source}}
    return settings


def new_project(name: str, settings: dict[str, Any]) -> Path:
    shutil.rmtree(folder := FOLDER / name, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "kgrec.toml").write_text(tomlkit.dumps({"datasets": {"data": settings}}))
    return folder


def run(folder: Path, code: Path | None = None) -> Timing:
    environment = (
        os.environ | {"NUMBA_CACHE_DIR": str(FOLDER / "kernels")} | ({"PYTHONPATH": str(code)} if code else {})
    )
    command = [sys.executable, "-c", "from kgrec.pipelines.cli import main; main()", "run"]
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    seconds = time.perf_counter() - started
    with (folder / "runs.log").open("a") as log:
        log.write(done.stderr + done.stdout)
    if done.returncode:
        sys.exit(done.stderr)
    assets = {name: float(taken) for name, taken in re.findall(r"^data/(\S+) +([\d.]+) s$", done.stderr, re.MULTILINE)}
    store = Store(folder / ".kgrec" / "tables" / "data")
    metrics = read_table(store.require("metrics").folder, "metrics").to_pandas()
    ndcg = metrics.query("part == 'test' and metric == 'ndcg_at_20'").set_index("model")["value"].to_dict()
    return Timing(seconds, assets, ndcg, store.require("champion").summary.counts["model"])


def compiled(measure: Callable[[], list[Timing]]) -> list[Timing]:
    def kernels() -> set[tuple[Path, int]]:
        return {(path, path.stat().st_mtime_ns) for path in (FOLDER / "kernels").rglob("*.nbc")}

    before, timings = kernels(), measure()
    return timings if kernels() == before or timings[0].seconds > LONG_RUN else measure()


def beside_release(name: str, with_release: bool) -> None:
    settings, sides = settings_of(name) | BESIDE_RELEASE[name], {}
    if with_release:
        (sides["release"],) = compiled(lambda: [run(new_project(f"{name}-release", settings), release_code())])
    (sides["now"],) = compiled(lambda: [run(new_project(name, settings))])
    show(name, sides)
    if with_release:
        print(f"{name}: {sides['release'].seconds / sides['now'].seconds:.2f} times as fast as the release\n")


def next_day(name: str) -> None:
    data, column = NEXT_DAY[name]
    settings = settings_of(data)
    events = pd.read_csv(settings["ratings"]["path"], dtype=str, keep_default_na=False)
    times = events[column]
    days = (pd.to_datetime(times.astype(int), unit="s") if times[0].isdecimal() else pd.to_datetime(times)).dt.date
    is_last = days == days.max()

    def two_days() -> list[Timing]:
        folder, timings = new_project(name, settings | {"ratings": {"path": "events-*.csv"}}), []
        for number, rows in enumerate((events[~is_last], events[is_last])):
            rows.to_csv(folder / f"events-{number}.csv", index=False)
            timings.append(run(folder))
        return timings

    first, second = compiled(two_days)
    show(name, {"first run": first, "next day": second})
    print(f"{name}: {is_last.sum():,} more rows cost {second.seconds / first.seconds:.0%} of the first run\n")


def show(name: str, sides: dict[str, Timing]) -> None:
    columns = {}
    for side, timing in sides.items():
        rest = {"outside the assets": timing.seconds - sum(timing.assets.values()), "in all": timing.seconds}
        columns[f"{side}, s"] = pd.Series(timing.assets | rest).round(1)
        columns[f"{side}, test NDCG@20"] = pd.Series(timing.ndcg).round(4)
    table = pd.concat(columns, axis=1, sort=False)
    table = table.loc[[*table.index.drop(list(rest)), *rest]].astype(object)
    print(tabulate(table.where(table.notna(), None), [name, *table.columns], "pipe"))
    print("Champions:", ", ".join(f"{timing.champion} ({side})" for side, timing in sides.items()), flush=True)


def main() -> None:
    cases = [*BESIDE_RELEASE, *NEXT_DAY]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(cases)}; all if none is named")
    parser.add_argument("--without-release", action="store_true", help="time today's code alone")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(cases):
        parser.error(f"unknown case: {', '.join(sorted(unknown))}")
    for name in options.cases or cases:
        if name in NEXT_DAY:
            next_day(name)
        else:
            beside_release(name, not options.without_release)


if __name__ == "__main__":
    main()
