"""One top-10 request at 17,000 items, in Python, through MLflow and over HTTP, beside RecBole's call for KGCN.

The data is generated, and each model trains for one epoch: what a request costs does not depend on the weights.
"""

import argparse
import json
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.recbole_peer import restart_on_one_thread, run_peer, write_atomic_files
from kgrec.models import Recommender
from kgrec.models.arrays import Array
from kgrec.models.bundle import Bundle
from kgrec.models.contract import Model, Run
from kgrec.models.data import Pairs
from kgrec.models.data.catalogue import build_catalogue
from kgrec.models.data.dataset import Dataset, Part, build_dataset
from kgrec.models.embeddings.settings import EmbeddingSettings
from kgrec.models.embeddings.training import embed_graph
from kgrec.models.evaluation.protocol import calibrate
from kgrec.models.fitting import fit_model
from kgrec.models.registry import open_client, save_pyfunc

N_ITEMS, N_USERS = 17_000, 1500
FACTS = {"actor": (5, 30_000), "director": (1, 6000), "writer": (1, 8000), "genre": (2, 300), "country": (1, 100)}
"""For each relation: facts per item, and entities to draw from."""
BRIEF_TRAINING: dict[str, dict[str, Any]] = {
    "kgcn": {"epochs": 1},
    "prkg-di": {"epochs": 1},
    "fusion": {"epochs": 1, "lists": 1, "regularisation": 100},
}
WARM_UP = 20


def long_tailed(random: np.random.Generator, n: int, size: int) -> Array:
    weights = 1 / (np.arange(n) + n / 200)
    return random.choice(n, size, p=weights / weights.sum())


def generated() -> Dataset:
    """Users like 40 items at the median, and about 350 at the 99th percentile."""
    random, ids = np.random.default_rng(0), [f"{item:05}" for item in range(N_ITEMS)]
    links = pd.DataFrame({"item": ids, "entity": "", "title": [f"Film {item}" for item in ids], "name": ""})
    tables = []
    for relation, (count, n) in FACTS.items():
        tails = [f"{relation}.{entity}" for entity in long_tailed(random, n, N_ITEMS * count)]
        tables.append(pd.DataFrame({"head": ids * count, "relation": relation, "tail": tails, "head_is_item": True}))
    catalogue = build_catalogue(links, pd.concat(tables), pd.DataFrame(columns=["entity", "name"]))
    users = np.arange(N_USERS).repeat(np.ceil(random.lognormal(np.log(40), 1, N_USERS)).astype(int))
    liked = pd.DataFrame({"user": users, "item": long_tailed(random, N_ITEMS, len(users)), "label": 1})
    unseen = liked.assign(item=random.integers(N_ITEMS, size=len(users)), label=0)
    rows = Pairs(*pd.concat([liked, unseen]).drop_duplicates(["user", "item"]).to_numpy().T)
    parts = random.choice([Part.TRAIN, Part.VALID, Part.TEST], len(rows), p=[0.98, 0.01, 0.01])
    return build_dataset(list(map(str, range(N_USERS))), catalogue, rows, np.full(len(rows), np.nan), parts)


def briefly_trained(dataset: Dataset) -> Iterator[Bundle]:
    embeddings = embed_graph(dataset.catalogue.graph, EmbeddingSettings(epochs=1), 0, "cpu")
    models: dict[str, Model[Any]] = {}
    for name, settings in BRIEF_TRAINING.items():
        model = fit_model(name, settings, dataset.training, Run(device="cpu", embeddings=embeddings, submodels=models))
        models[name] = model
        calibrator = calibrate(model, dataset)
        yield Bundle.evaluated(model, calibrator, dataset)


def percentiles(ask: Callable[[str], object], users: Sequence[str]) -> Array:
    """The median and the 99th percentile, in milliseconds on the wall clock."""
    times = []
    for user in [*users[:WARM_UP], *users]:
        started = time.perf_counter()
        ask(user)
        times.append(time.perf_counter() - started)
    return 1000 * np.percentile(times[WARM_UP:], [50, 99])


@contextmanager
def service(folder: Path, alias: str, *options: str) -> Iterator[tuple[str, int]]:
    """Yield the address and the process id of `kgrec serve`, for the dataset `films` of the project in `folder`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        str(Path(sys.executable).with_name("kgrec")),
        "serve",
        "films",
        f"--model={alias}",
        f"--port={port}",
        *options,
    ]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr is not None
            if not any(line.startswith("Serving") for line in process.stderr):
                sys.exit("The service did not start.")
            yield f"127.0.0.1:{port}", process.pid
        finally:
            process.terminate()


def asked(connection: HTTPConnection, path: str, body: object = None) -> Any:
    """The reply over a connection that stays open. Any status but 200 ends the benchmark."""
    method, sent = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
    connection.request(method, path, sent, {"Content-Type": "application/json"})
    reply = connection.getresponse()
    if reply.status != 200:
        sys.exit(f"{path}: {reply.status} {reply.read().decode()}")
    return json.load(reply) if reply.headers.get_content_subtype() == "json" else reply.read()


def new_project(folder: Path, settings: str = "") -> str:
    """Write a kgrec.toml, and return the tracking URI of its empty registry."""
    store = f"sqlite:///{folder}/mlflow.db"
    dataset = f'[datasets.films]\nratings = {{ path = "ratings.csv" }}\n{settings}'
    (folder / "kgrec.toml").write_text(f'tracking_uri = "{store}"\n{dataset}')
    open_client(store).create_registered_model("films")
    return store


def register(store: str, name: str, folder: Path) -> None:
    client = open_client(store)
    client.set_registered_model_alias("films", name, client.create_model_version("films", folder.as_uri()).version)


def measure(bundle: Bundle, folder: Path, store: str, users: Sequence[str]) -> dict[str, Array]:
    name = bundle.model.name
    bundle.save(folder / f"{name}-bundle")
    save_pyfunc(folder / f"{name}-bundle", folder / name)
    register(store, name, folder / name)
    from mlflow.pyfunc import load_model  # Only after kgrec has turned MLflow's telemetry off.

    predict = load_model(str(folder / name)).predict
    figures = {
        "Python": percentiles(Recommender.load(f"models:/films@{name}", store).recommend, users),
        "pyfunc": percentiles(lambda user: predict(pd.DataFrame({"user": [user]})), users),
    }
    with service(folder, name) as (address, _), closing(HTTPConnection(address)) as connection:
        return figures | {"HTTP": percentiles(lambda user: asked(connection, f"/recommend?user={user}"), users)}


def recbole_median(dataset: Dataset, settings: Any, folder: Path) -> float:
    """Milliseconds of `full_sort_topk` for one user, on the same data and with our KGCN's sizes."""
    parts = {part.name.lower(): dataset.pairs(part) for part in (Part.TRAIN, Part.VALID, Part.TEST)}
    write_atomic_files(folder, dataset.catalogue.graph, {k: rows.where(rows.labels == 1) for k, rows in parts.items()})
    sizes = {"embedding_size": settings.dim, "n_iter": settings.hops, "neighbor_sample_size": settings.neighbours}
    return 1000 * float(run_peer("recbole_top_k.py", folder, sizes)["seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=500)
    arguments = parser.parse_args()
    restart_on_one_thread()
    dataset = generated()
    users = np.random.default_rng(0).choice(dataset.users.ids, arguments.requests).tolist()
    bundles = {bundle.model.name: bundle for bundle in briefly_trained(dataset)}
    with TemporaryDirectory() as name:
        folder = Path(name)
        store = new_project(folder)
        peer = recbole_median(dataset, bundles["kgcn"].model.settings, folder)
        print(f"Top 10 of {N_ITEMS:,} items, one thread, {len(users)} requests. RecBole's KGCN: {peer:.2f} ms (median)")
        print(f"{'model':8} {'through':8} {'p50 ms':>8} {'p99 ms':>8} {'RecBole / p50':>14}")
        for model, bundle in bundles.items():
            for way, (median, slow) in measure(bundle, folder, store, users).items():
                print(f"{model:8} {way:8} {median:8.2f} {slow:8.2f} {peer / median:13.1f}x", flush=True)


if __name__ == "__main__":
    main()
