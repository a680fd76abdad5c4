"""uvicorn's server, with a limit on how long a client may stall and a way to step down without failing a request."""

import asyncio
import os
import sys
import time
from functools import cache
from operator import attrgetter
from typing import cast

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

STALL_SECONDS = 10
SHUTDOWN_SECONDS = 10
MOST_CONNECTIONS = 10_000
SPARE_FILES = 200


class Connection(HttpToolsProtocol):
    """uvicorn times out only the wait after a reply, and any byte ends that timer."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.waiting_since = time.monotonic()
        if len(self.connections) > _room():
            waiting = [each for each in cast(set[Connection], self.connections) if each.waits_for_client]
            min(waiting, key=attrgetter("waiting_since"), default=self).transport.abort()

    def on_response_complete(self) -> None:
        self.waiting_since = time.monotonic()
        super().on_response_complete()

    @property
    def waits_for_client(self) -> bool:
        cycle = self.cycle
        is_answering = cycle and not cycle.more_body and not cycle.response_complete and not self.flow.write_paused
        return not is_answering and not (self.transport.is_closing() and not self.transport.get_write_buffer_size())


class Server(uvicorn.Server):
    def __init__(self, app: ASGIApp, parent: int | None = None) -> None:
        """A worker names its `parent`, and does not outlive it."""
        config = uvicorn.Config(
            app,
            http=Connection,
            ws="none",
            log_level="warning",
            access_log=False,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        super().__init__(config)
        self.parent, self.is_retiring, self._has_closed = parent, False, False
        _room()

    async def on_tick(self, counter: int) -> bool:
        connections, now = cast(list[Connection], list(self.server_state.connections)), time.monotonic()
        if counter % 10 == 0:
            for each in connections:
                if now - each.waiting_since > STALL_SECONDS and each.waits_for_client:
                    each.transport.abort()
        if self.is_retiring:
            # Closing an idle connection could cross with its next request, so each ends with a reply that says so.
            self.should_exit |= self._has_closed and not connections
            for listener in self.servers:
                listener.close()
            for each in connections:
                each.retire(0)
            self._has_closed = True
        self.should_exit |= self.parent not in (None, os.getppid())
        return await super().on_tick(counter)


@cache
def _room() -> int:
    """For connections, once the limit on open files has been raised as far as it may be."""
    if sys.platform == "win32":
        return MOST_CONNECTIONS
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MOST_CONNECTIONS + SPARE_FILES
    if 0 <= soft < wanted:
        soft = wanted if hard < 0 else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    return MOST_CONNECTIONS if not 0 <= soft < wanted else max(soft - SPARE_FILES, soft // 2)
