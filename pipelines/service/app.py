"""The routes."""

from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from kgrec.assets.events.log import Posted
from kgrec.models.data.events import SESSION_PREFIX
from kgrec.models.data.vocabulary import UNKNOWN
from kgrec.models.serving.settings import checked
from kgrec.pipelines.service.follower import Follower, Served
from kgrec.pipelines.service.lanes import Lane
from kgrec.pipelines.service.messages import (
    EventsRequest,
    ExplainRequest,
    ExplanationReply,
    Health,
    ListReply,
    PostedEvent,
    Question,
    Receipt,
    RecommendRequest,
    Refusal,
    ScoreReply,
    ScoreRequest,
    SimilarRequest,
)
from kgrec.pipelines.service.monitoring import Metrics, health_of
from kgrec.pipelines.service.page import add_page
from kgrec.pipelines.service.refusals import HANDLERS, guarded


def create_app(follower: Follower, token: str | None = None, metrics: Metrics | None = None) -> FastAPI:
    app = FastAPI(
        title=f"kgrec: {follower.dataset}",
        version=version("kgrec"),
        # FastAPI's own pages load their scripts from the internet.
        docs_url=None,
        redoc_url=None,
        responses={"4XX": {"model": Refusal, "description": "A bad or oversized request"}},
        exception_handlers=HANDLERS,
    )
    counts = metrics or Metrics(follower)
    quick, slow, writing = Lane("requests", 4, 2000), Lane("explanations", 2, 64), Lane("events", 1, 2000)

    async def answer(method: str, request: Question) -> Response:
        """What the recommender's method returns, with the version that gave it."""
        arguments = dict(vars(request))
        other = arguments.pop("version")

        def work() -> dict[str, Any]:
            served = follower.served if other is None else follower.other(other)
            result = getattr(served.recommender, method)(**arguments)
            if method == "recommend":
                counts.lists.labels(result.basis).inc()
                counts.short.inc(len(result.items) < arguments["k"])
            return vars(result) | {"version": served.version.number}

        return await (slow if other or arguments.get("explain", True) else quick).reply(work)

    @app.post("/recommend", response_model=ListReply)
    async def recommend(request: RecommendRequest) -> Response:
        """The best items for a known user, for someone who likes `liked` or has just had `session`, or for all."""
        return await answer("recommend", request)

    @app.post("/similar", response_model=ListReply)
    async def similar(request: SimilarRequest) -> Response:
        """The items most like one item."""
        return await answer("similar", request)

    @app.post("/explain", response_model=ExplanationReply)
    async def explain(request: ExplainRequest) -> Response:
        """The liked items and graph paths behind one item's score."""
        return await answer("explain", request)

    _add_query_form(app, recommend, RecommendRequest, ListReply)
    _add_query_form(app, similar, SimilarRequest, ListReply)
    _add_query_form(app, explain, ExplainRequest, ExplanationReply)

    @app.post("/score", response_model=ScoreReply)
    async def score(request: ScoreRequest) -> Response:
        """The calibrated probability that each user likes each item."""
        served, pairs = follower.served, [(pair.user, pair.item) for pair in request.pairs]
        return await quick.reply(lambda: ScoreReply(served.recommender.score(pairs), served.version.number))

    @app.post("/events", response_model=Receipt)
    async def events(request: EventsRequest) -> Response:
        """Store what users have just done. It counts in their next answers, and in the next retraining."""

        def work() -> Receipt:
            receipt = _store(follower.served, request.events)
            for outcome in ("accepted", "duplicates", "ignored"):
                counts.events.labels(outcome).inc(getattr(receipt, outcome))
            return receipt

        return await writing.reply(work)

    @app.get("/health")
    async def health() -> Health:
        """What is being served, and how old it is. It stays 200 for as long as requests are answered."""
        return health_of(follower)

    @app.get("/metrics", response_class=Response)
    async def prometheus() -> Response:
        """Counts, times and ages, in Prometheus's text format."""
        return Response(counts.text(), media_type=CONTENT_TYPE_LATEST)

    add_page(app, follower, quick)
    app.add_middleware(guarded, token)
    app.add_middleware(counts.counting, {getattr(route, "path", "") for route in app.routes})
    return app


def _add_query_form(
    app: FastAPI, route: Callable[[Any], Awaitable[Response]], kind: type[Question], reply: type
) -> None:
    """FastAPI's own reading of a query keeps only the last of two `where` keys, which would drop a rule."""

    async def by_query(request: Request) -> Response:
        lists = {key: request.query_params.getlist(key) for key in request.query_params}
        return await route(checked(kind, {key: each[0] if len(each) == 1 else each for key, each in lists.items()}))

    parameters: list[dict[str, Any]] = [
        {"name": name, "in": "query", "required": field.is_required(), "description": field.description, "schema": {}}
        for name, field in kind.model_fields.items()
    ]
    about = {"name": f"{route.__name__}_by_query", "description": route.__doc__, "response_model": reply}
    app.get(f"/{route.__name__}", openapi_extra={"parameters": parameters}, **about)(by_query)  # type: ignore[arg-type]


def _store(served: Served, events: list[PostedEvent]) -> Receipt:
    recommender, posted, rows = served.recommender, served.circumstances.posted, []
    numbers = recommender.indexes.lookup.numbers([each.item for each in events]).tolist()
    for each, number in zip(events, numbers, strict=True):
        item = each.item if number == UNKNOWN else recommender.catalogue.node_ids[number]
        event = recommender.types.typed(each.as_event())
        user = recommender.indexes.user_id(each.user or f"{SESSION_PREFIX}{each.session}")
        if not posted.is_forgotten(user):
            rows.append(Posted(user, event._replace(item=item), each.id, each.session))
    accepted = posted.log.add(rows) if rows else 0
    unknown = dict.fromkeys(each.item for each, number in zip(events, numbers, strict=True) if number == UNKNOWN)
    return Receipt(accepted, len(rows) - accepted, len(events) - len(rows), list(unknown))
