"""The service's health, and its metrics for Prometheus."""

import os
import time
from collections.abc import Collection, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, generate_latest, values
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kgrec.models.serving.events import EPOCH
from kgrec.pipelines.service.follower import Follower
from kgrec.pipelines.service.messages import Health

BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
GAUGES = {
    "model_age_seconds": "Time since the served version was trained.",
    "data_age_seconds": "Time since the newest like that the served version holds.",
    "available_items": "Items in stock.",
    "new_items": "Items that came after training.",
}


def health_of(follower: Follower) -> Health:
    served, problem, now = follower.served, follower.problem, datetime.now(UTC)
    version, items, bundle = served.version, served.circumstances.items, served.version.bundle
    until = EPOCH + timedelta(milliseconds=bundle.end - 1) if bundle.traits.timed else None
    return Health(
        status="stale" if problem else "ok",
        dataset=follower.dataset,
        alias=follower.alias,
        version=version.number,
        model=bundle.model.name,
        checked_at=follower.checked_at,
        problem=problem,
        trained_at=version.trained_at,
        model_age_seconds=(now - version.trained_at).total_seconds(),
        data_until=until,
        data_age_seconds=(now - until).total_seconds() if until else None,
        catalogue_read_at=items.read_at if items else None,
        available_items=int(served.recommender.attributes.available.sum()),
        new_items=len(served.recommender.catalogue.items) - len(bundle.catalogue.items),
    )


class Metrics(Collector):
    """With `shared`, this worker counts in the files of its slot in that folder, and reports the sum of all."""

    def __init__(self, follower: Follower, shared: tuple[Path, int] | None = None) -> None:
        self.follower, self.registry = follower, CollectorRegistry()
        self.registry.register(self)
        own = None if shared else self.registry
        if shared:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(shared[0])
            values.ValueClass = values.MultiProcessValue(lambda: shared[1])
            MultiProcessCollector(self.registry)
        self.requests = Counter("kgrec_requests", "Requests answered.", ["route", "status"], registry=own)
        self.seconds = Histogram("kgrec_request_seconds", "Time to answer.", ["route"], buckets=BUCKETS, registry=own)
        self.lists = Counter("kgrec_lists", "Recommended lists, by what they rest on.", ["basis"], registry=own)
        self.short = Counter("kgrec_short_lists", "Recommended lists with fewer items than asked for.", registry=own)
        self.events = Counter("kgrec_events", "Events posted.", ["outcome"], registry=own)

    def text(self) -> bytes:
        return generate_latest(self.registry)

    def collect(self) -> Iterator[Metric]:
        health, labels = health_of(self.follower), ["dataset", "version", "model"]
        served = GaugeMetricFamily("kgrec_model_info", "The served version.", labels=labels)
        served.add_metric([getattr(health, label) for label in labels], 1)
        yield served
        yield GaugeMetricFamily("kgrec_stale", "1 while /health has a problem.", health.problem is not None)
        for name, meaning in GAUGES.items():
            if (value := getattr(health, name)) is not None:
                yield GaugeMetricFamily(f"kgrec_{name}", meaning, value)

    def counting(self, app: ASGIApp, routes: Collection[str]) -> ASGIApp:
        """Any other path is counted as "other", so that no caller can make up labels."""

        async def counted(scope: Scope, receive: Receive, send: Send) -> None:
            started, status = time.perf_counter(), 500

            async def noted(message: Message) -> None:
                nonlocal status
                status = message.get("status", status)
                await send(message)

            try:
                await app(scope, receive, noted)
            finally:
                if scope["type"] == "http":
                    route = scope["path"] if scope["path"] in routes else "other"
                    self.requests.labels(route, status).inc()
                    self.seconds.labels(route).observe(time.perf_counter() - started)

        return counted
