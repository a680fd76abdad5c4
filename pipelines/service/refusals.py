"""Who may ask, how much they may send, and how a refusal is worded."""

import json
from hmac import compare_digest
from typing import Any

from fastapi import HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kgrec.assets.events.log import EventLogError
from kgrec.models.errors import KgrecError, redacted
from kgrec.models.serving.lookup import UnknownItemError
from kgrec.models.serving.settings import fault_text
from kgrec.pipelines.service.messages import MAX_BODY_BYTES, Refusal

MAX_CAUSES = 5
MAX_CAUSE_LENGTH = 400
OPEN_PATHS = frozenset({"/", "/page.css", "/page.js", "/health"})
"""They say nothing of any user, so they need no token."""


def guarded(app: ASGIApp, token: str | None) -> ASGIApp:
    """Refuse a request without the token, events from another site's page, and a body past the limit."""

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def counted() -> Message:
            """A chunked body declares no length."""
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > MAX_BODY_BYTES:
                raise HTTPException(413, f"The body is over {MAX_BODY_BYTES:,} bytes. Split the request.")
            return message

        await (_barred(scope, token) or app)(scope, counted, send)

    return guard


def _barred(scope: Scope, token: str | None) -> Response | None:
    if scope["type"] != "http" or scope["path"] in OPEN_PATHS:
        return None
    headers = Headers(scope=scope)
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if token and not (scheme.lower() == "bearer" and compare_digest(given.strip().encode(), token.encode())):
        detail = "This service needs its token, in the header Authorization: Bearer TOKEN."
        return refusal(401, detail, {"WWW-Authenticate": "Bearer"})
    origin = headers.get("origin")
    if scope["path"] == "/events" and origin is not None and origin.partition("://")[2] != headers.get("host"):
        return refusal(403, "A page on another site may not post events. Send them from your own server.")
    return None


async def _refuse_mistake(request: Request, error: KgrecError) -> Response:
    return refusal({UnknownItemError: 404, EventLogError: 503}.get(type(error), 422), redacted(str(error)))


async def _refuse_broken_text(request: Request, error: UnicodeEncodeError) -> Response:
    return refusal(422, f"The request is not valid Unicode: {error.reason}.")


async def _refuse_invalid(request: Request, error: RequestValidationError) -> Response:
    """FastAPI's own reply repeats the input, which may be huge, or not even JSON."""
    if isinstance(error.body, bytes):
        return refusal(415, "Send the body as JSON, with the header Content-Type: application/json.")
    return refusal(422, "; ".join(_cause(fault) for fault in error.errors()[:MAX_CAUSES]))


def _cause(fault: dict[str, Any]) -> str:
    if fault["type"] == "json_invalid":
        return f"the body is not JSON: {fault['ctx']['error']} at character {fault['loc'][-1]}"
    return fault_text(fault | {"loc": fault["loc"][1:] or fault["loc"]})[:MAX_CAUSE_LENGTH]


def refusal(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps(vars(Refusal(detail))), status, headers, "application/json")


HANDLERS: dict[Any, Any] = {
    KgrecError: _refuse_mistake,
    RequestValidationError: _refuse_invalid,
    UnicodeEncodeError: _refuse_broken_text,
}
