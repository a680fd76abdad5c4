"""Each feature through each interface that offers it, by the clock.

A figure is the median of 50 requests, or one cold start of the command line. It posts events and erases a user, so it
works on a copy of the project's folder.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlencode

import numpy as np
import pandas as pd

from benchmarks.datasets import WORK
from benchmarks.serving_speed import asked
from kgrec.assets.project import load_project
from kgrec.assets.promotion.manual import promote
from kgrec.assets.tracking.registry import PREVIOUS, Registry
from kgrec.models import Recommender
from kgrec.pipelines.current import load_current
from kgrec.pipelines.ui import script
from tests.support.servers import free_port, wait_until

WARM_CALLS, FEW_CALLS, MANY_USERS = 50, 3, 1000
LOAD, RUN, AFTER_EVENTS = "load or start", "up-to-date run", "top 10 after live events"
BATCH = f"top 10 of {MANY_USERS:,} users, filtered and capped"
Request = dict[str, Any]
Timings = Iterator[tuple[str, float]]


@dataclass(frozen=True)
class Subject:
    config: Path
    dataset: str
    store: str
    users: list[str]
    items: list[str]
    """`MANY_USERS` of each, drawn at random."""
    rules: Request
    requests: dict[str, tuple[str, list[Request]]]
    """For each feature, its route and requests."""

    @property
    def champion(self) -> str:
        return f"models:/{self.dataset}@champion"

    def command(self, name: str, *arguments: str) -> list[str]:
        return [script("kgrec"), name, self.dataset, *arguments, f"--config={self.config}"]


def subject_of(config: Path) -> Subject:
    """The rules name only columns that every catalogue has. Few titles repeat, so the cap seldom removes an item."""
    project, random = load_project(config), np.random.default_rng(0)
    dataset = next(iter(project.settings.datasets))
    store = Registry(project, dataset).uri
    recommender = Recommender.load(f"models:/{dataset}@champion", store)
    ids = recommender.catalogue.items.ids
    users, items = (random.choice(each, (WARM_CALLS, 100)).tolist() for each in (recommender.users, ids))
    half = "item < '{}'".format(sorted(ids)[len(ids) // 2].replace("'", "''"))
    rules = {"where": half, "max_per": "title=1"}
    features: dict[str, tuple[str, Callable[[list[str], list[str]], Request]]] = {
        "top 10": ("recommend", lambda u, i: {"user": u[0]}),
        "top 10 from 5 likes": ("recommend", lambda u, i: {"liked": i[:5]}),
        "top 10 with a session of 5": ("recommend", lambda u, i: {"user": u[0], "session": i[:5]}),
        "top 10 of an unknown user": ("recommend", lambda u, i: {"user": f"not {u[0]}"}),
        "top 10, filtered to half": ("recommend", lambda u, i: {"user": u[0], "where": half}),
        "top 10, filtered and capped": ("recommend", lambda u, i: {"user": u[0], **rules}),
        "top 10, boosted": ("recommend", lambda u, i: {"user": u[0], "boost": f"{half}: 3"}),
        "top 10 of 90 items, less 10": ("recommend", lambda u, i: {"user": u[0], "only": i[:90], "exclude": i[:10]}),
        "page 2, with a column": ("recommend", lambda u, i: {"user": u[0], "offset": 10, "attributes": "available"}),
        "top 10 with reasons": ("recommend", lambda u, i: {"user": u[0], "explain": True}),
        "similar items": ("similar", lambda u, i: {"item": i[0]}),
        "explain one item": ("explain", lambda u, i: {"user": u[0], "item": i[0]}),
        "score 100 pairs": ("score", lambda u, i: {"pairs": list(zip(u, i, strict=True))}),
        "a user's history": ("history", lambda u, i: {"user": u[0]}),
        "search titles": ("search", lambda u, i: {"text": recommender.find_item(i[0]).title[:5] or i[0]}),
    }
    requests = {name: (route, list(map(make, users, items))) for name, (route, make) in features.items()}
    drawn = (np.ravel(each)[:MANY_USERS].tolist() for each in (users, items))
    return Subject(config, dataset, store, next(drawn), next(drawn), rules, requests)


def median_seconds(call: Callable[[Any], object], inputs: Sequence[Any]) -> float:
    times = []
    for each in inputs:
        started = time.perf_counter()
        call(each)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def cold(command: list[str], calls: int = 1) -> float:
    def run(command: list[str]) -> None:
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")

    return median_seconds(run, [command] * calls)


def as_arguments(request: Request) -> Iterator[str]:
    for key, given in request.items():
        option = "--attribute" if key == "attributes" else f"--{key.replace('_', '-')}"
        for value in given if isinstance(given, list) else [given]:
            yield value if key == "item" else option if value is True else f"{option}={value}"


def python(subject: Subject) -> Timings:
    started = time.perf_counter()
    recommender = Recommender.load(subject.champion, subject.store)
    recommender.warm_up()
    yield LOAD, time.perf_counter() - started

    def ask(route: str, request: Request) -> None:
        getattr(recommender, route)(**request)

    for feature, (route, requests) in subject.requests.items():
        yield feature, median_seconds(partial(ask, route), requests)
    batches = [subject.users] * FEW_CALLS
    yield BATCH, median_seconds(lambda users: recommender.tables(users, **subject.rules).read_all(), batches)


def command_line(subject: Subject) -> Timings:
    folder = subject.config.parent
    yield "--help", cold([script("kgrec"), "--help"], FEW_CALLS)
    yield "init", cold([script("kgrec"), "init", f"--config={folder / 'surveyed.toml'}"])
    yield RUN, cold(subject.command("run"))
    yield "show metrics", cold(subject.command("show", "metrics"))
    for feature, (route, (request, *_)) in subject.requests.items():
        if route in ("recommend", "similar"):
            yield feature, cold(subject.command(route, *as_arguments(request)))
    (folder / "asked.txt").write_text("\n".join(subject.users))
    export = partial(subject.command, "export", str(folder / "top.parquet"))
    yield BATCH, cold(export(f"--users={folder / 'asked.txt'}", *as_arguments(subject.rules)))
    yield "top 10 of every user", cold(export())
    yield "promote", cold(subject.command("promote", "--unpin"))
    yield "prune", cold(subject.command("prune"))


def mlflow_model(subject: Subject) -> Timings:
    import mlflow  # Only after kgrec has turned its telemetry off.

    mlflow.set_tracking_uri(subject.store)
    started = time.perf_counter()
    model = mlflow.pyfunc.load_model(subject.champion)
    yield LOAD, time.perf_counter() - started

    def ask(request: Request) -> None:
        who = {key: request[key] for key in request.keys() & {"user", "liked", "session"}}
        model.predict(pd.DataFrame([who]), params={key: request[key] for key in request.keys() - who})

    for feature, (route, requests) in subject.requests.items():
        if route == "recommend":
            yield feature, median_seconds(ask, requests)
    frames = [pd.DataFrame({"user": subject.users})]
    yield BATCH, median_seconds(partial(model.predict, params=subject.rules), frames)


@contextmanager
def started_server(command: list[str], ready: str) -> Iterator[float]:
    """Yield the seconds until the command prints a line that starts with `ready`."""
    started, printed = time.perf_counter(), ""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            for line in process.stdout or ():
                if line.startswith(ready):
                    break
                printed += line
            else:
                sys.exit(f"{' '.join(command)} failed:\n{printed}")
            yield time.perf_counter() - started
        finally:
            process.terminate()
            process.communicate()


def dagster(subject: Subject) -> Timings:
    """A launch as the UI makes it, through the daemon's queue and into a process of its own."""
    from dagster import DagsterRunStatus
    from dagster_graphql import DagsterGraphQLClient

    port = free_port()
    command = [script("kgrec"), "ui", f"--port={port}", f"--mlflow-port={free_port()}", f"--config={subject.config}"]
    with started_server(command, "Dagster:") as seconds:
        yield LOAD, seconds
        client = DagsterGraphQLClient("127.0.0.1", port)

        def launch(job: str) -> None:
            run = client.submit_job_execution(job)
            while (status := client.get_run_status(run)) != DagsterRunStatus.SUCCESS:
                assert status != DagsterRunStatus.FAILURE, "the run failed"
                time.sleep(0.5)

        yield RUN, median_seconds(launch, [f"retrain_{subject.dataset.replace('-', '_')}"] * FEW_CALLS)


def http(subject: Subject) -> Timings:
    port = free_port()
    with (
        started_server(subject.command("serve", f"--port={port}"), "Serving") as seconds,
        closing(HTTPConnection("127.0.0.1", port)) as connection,
    ):
        yield LOAD, seconds

        def ask(route: str, request: Request) -> None:
            if route in ("history", "search"):
                asked(connection, f"/{route}?{urlencode({'q': request['text']} if route == 'search' else request)}")
            elif route == "score":
                asked(connection, "/score", {"pairs": [{"user": u, "item": i} for u, i in request["pairs"]]})
            else:
                asked(connection, f"/{route}", request)

        for feature, (route, requests) in subject.requests.items():
            yield feature, median_seconds(partial(ask, route), requests)
        for path in ("/health", "/metrics", "/"):
            yield f"GET {path}", median_seconds(partial(asked, connection), [path] * WARM_CALLS)
        events = [{"user": user, "item": item} for user, item in zip(subject.users, subject.items, strict=True)]
        batches = [events[100 * n : 100 * (n + 1)] for n in range(1, 1 + FEW_CALLS)]
        yield "post an event", median_seconds(partial(asked, connection, "/events"), events[:WARM_CALLS])
        yield "post 100 events", median_seconds(partial(asked, connection, "/events"), batches)
        yield AFTER_EVENTS, median_seconds(lambda user: ask("recommend", {"user": user}), subject.users[:WARM_CALLS])


def http_following(subject: Subject) -> Timings:
    """From a change until the service, which looks ten times a second, answers from it."""
    port, project = free_port(), load_project(subject.config)

    def health(key: str) -> Any:
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            return asked(connection, "/health")[key]

    def seconds_to_follow(key: str, change: Callable[[], object]) -> float:
        before = health(key)
        change()
        return median_seconds(wait_until, [lambda: health(key) != before])

    cold(subject.command("promote", "popularity"))
    with started_server(subject.command("serve", f"--port={port}", "--poll-seconds=0.1"), "Serving"):
        registry = Registry(project, subject.dataset)
        yield "follow a new champion", seconds_to_follow("version", partial(promote, registry, PREVIOUS, pinned=False))
        if (items := project.dataset(subject.dataset).items) and (file := project.base / str(items.path)).is_file():
            yield "follow the item file", seconds_to_follow("catalogue_read_at", file.touch)


def python_after_events(subject: Subject) -> Timings:
    recommender = load_current(subject.dataset, config=subject.config)
    yield AFTER_EVENTS, median_seconds(recommender.recommend, subject.users[:WARM_CALLS])


def command_line_after_events(subject: Subject, trains: bool) -> Timings:
    yield AFTER_EVENTS, cold(subject.command("recommend", f"--user={subject.users[0]}"))
    if trains:
        yield "run that takes in the events", cold(subject.command("run"))
        yield "study graph", cold(subject.command("study", "graph"))
        yield "tune ease, 5 trials", cold(subject.command("tune", "ease", "--trials=5"))
    yield "forget a user", cold(subject.command("forget", subject.users[0]))


def copied(config: Path, folder: Path) -> Path:
    subprocess.run(["cp", "-a", f"{config.parent}/.", folder], check=True)  # It keeps hard links.
    os.sync()
    project = load_project(copy := folder / config.name)
    elsewhere = project.settings.tracking_uri or project.settings.dagster_home
    if elsewhere or not project.home.resolve().is_relative_to(folder.resolve()):
        sys.exit(f"{config} keeps some of its results outside its folder, so a copy would change them.")
    cold([script("kgrec"), "run", f"--config={copy}"])
    return copy


def measure(config: Path | None, folder: Path) -> Iterator[tuple[str, str, float]]:
    if trains := config is None:
        config = folder / "kgrec.toml"
        yield "CLI", "demo", cold([script("kgrec"), "demo", f"--config={config}"])
    else:
        config = copied(config, folder)
    subject = subject_of(config)
    # What needs an up-to-date project comes before the events, which outdate it.
    for interface, timings in (
        ("Python", python(subject)),
        ("CLI", command_line(subject)),
        ("MLflow model", mlflow_model(subject)),
        ("Dagster", dagster(subject)),
        ("HTTP", http(subject)),
        ("HTTP", http_following(subject)),
        ("Python", python_after_events(subject)),
        ("CLI", command_line_after_events(subject, trains)),
    ):
        yield from ((interface, *each) for each in timings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", type=Path, help="by default a new demo, which is retrained, tuned and studied too")
    config = parser.parse_args().config
    shown: dict[str, dict[str, str]] = {}
    WORK.mkdir(exist_ok=True)
    try:
        with TemporaryDirectory(dir=WORK.resolve(), prefix="interfaces-") as folder:
            for interface, feature, seconds in measure(config, Path(folder)):
                figure = f"{seconds:.2f} s" if seconds >= 0.1 else f"{1000 * seconds:.1f} ms"
                shown.setdefault(interface, {})[feature] = figure
    finally:
        print(pd.DataFrame(shown).fillna("").to_string())


if __name__ == "__main__":
    main()
