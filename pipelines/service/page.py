"""The page at /, and the routes that it looks things up with."""

from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib.resources import files
from itertools import islice
from typing import Annotated

import pyarrow as pa
from fastapi import FastAPI, Query, Response

from kgrec.models.errors import KgrecError
from kgrec.models.recommender import Recommender
from kgrec.models.serving.events import MAX_NAME_LENGTH
from kgrec.pipelines.service.follower import Follower
from kgrec.pipelines.service.lanes import Lane
from kgrec.pipelines.service.messages import MAX_K, Column, HistoryReply, Matches, Overview

FILES = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
MATCHES = 8
SAMPLE = 20_000

Text = Annotated[str, Query(max_length=MAX_NAME_LENGTH)]


def add_page(app: FastAPI, follower: Follower, lane: Lane) -> None:
    for path, (name, kind) in FILES.items():
        app.get(path, include_in_schema=False)(_giving(files(__package__).joinpath(name).read_bytes(), kind))

    @app.get("/search", response_model=Matches)
    async def search(q: Text = "") -> Response:
        """The users whose ids start with `q`, and the items whose titles hold its words."""

        def work() -> Matches:
            recommender = follower.served.recommender
            users = islice((user for user in recommender.users if user.startswith(q)), MATCHES)
            exact = [q] if q and recommender.history(q, 1) else []
            known = [user for user in users if not follower.served.circumstances.posted.is_forgotten(user)]
            return Matches(list(dict.fromkeys(exact + known))[:MATCHES], recommender.search(q, MATCHES))

        return await lane.reply(work)

    @app.get("/history", response_model=HistoryReply)
    async def history(user: Text, k: Annotated[int, Query(ge=1, le=MAX_K)] = 100) -> Response:
        """A user's latest events, posted ones included."""
        return await lane.reply(lambda: HistoryReply(follower.served.recommender.history(user, k)))

    @app.get("/overview", response_model=Overview)
    async def overview() -> Response:
        """The columns worth a rule, the standing rules, and the versions that may be compared."""

        def work() -> Overview:
            recommender, aliases = follower.served.recommender, {}
            with suppress(KgrecError):  # /health says what is wrong with the registry.
                aliases = follower.aliases()
            columns = recommender.attributes.columns.items()
            telling = [_described(name, column) for name, column in columns if _tells_apart(column, recommender)]
            return Overview(telling, recommender.rules.model_dump(exclude_defaults=True), aliases)

        return await lane.reply(work)


def _giving(content: bytes, kind: str) -> Callable[[], Awaitable[Response]]:
    async def give() -> Response:
        return Response(content, headers=HEADERS, media_type=kind)

    return give


def _tells_apart(column: pa.Array, recommender: Recommender) -> bool:
    """A flag such as `in_stock` is the same for all that can be listed."""
    if pa.types.is_boolean(column.type):
        return len(column.filter(recommender.attributes.available).unique()) > 1
    return column.null_count < len(column)


def _described(name: str, column: pa.Array) -> Column:
    spelt, is_list = name if name.isidentifier() else f"`{name}`", pa.types.is_list(column.type)
    values = (column.flatten() if is_list else column).drop_null()
    if pa.types.is_boolean(values.type):
        return Column(name, "flag", spelt)
    if pa.types.is_string(values.type):
        commonest = Counter(values[:SAMPLE].to_pylist()).most_common(1)
        quoted = [value.replace("'", "''") for value, count in commonest if count > 1]
        example = f"{spelt} = '{quoted[0]}'" if quoted else None
        return Column(name, "list" if is_list else "text", example)
    middle = values.sort()[len(values) // 2].as_py()
    if pa.types.is_temporal(values.type):
        return Column(name, "date", f"{spelt} >= '{middle:%Y-%m-%d}'")
    return Column(name, "number", f"{spelt} <= {middle}")
