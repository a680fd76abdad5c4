"""Several processes on one listening socket, which share one copy of the model.

This process follows the alias and answers nobody. It forks the workers, whose memory is its own until they write to it.
When it has loaded something new it forks fresh ones, and the old ones finish what they have and leave.
"""

import gc
import multiprocessing
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from multiprocessing.process import BaseProcess

from starlette.types import ASGIApp

from kgrec.pipelines.service.connections import SHUTDOWN_SECONDS, Server
from kgrec.pipelines.service.follower import Follower, log

TICK_SECONDS = 0.5


def run_workers(
    app_for: Callable[[int], ASGIApp], n_workers: int, listener: socket.socket, follower: Follower, poll_seconds: float
) -> None:
    """`app_for` is called in each worker with its slot: a small number that no other live worker has."""
    workers: dict[int, BaseProcess] = {}
    current: set[int] = set()
    parent, looked_at = os.getpid(), time.monotonic()

    def work(slot: int) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        server = Server(app_for(slot), parent)
        signal.signal(signal.SIGUSR1, lambda *_: setattr(server, "is_retiring", True))
        with suppress(KeyboardInterrupt):
            server.run([listener])

    def fill() -> None:
        for slot in [slot for slot, worker in workers.items() if not worker.is_alive()]:
            if slot in current:
                log.warning("A worker ended with status %s. Starting another.", workers[slot].exitcode)
            workers.pop(slot).close()
            current.discard(slot)
        while len(current) < n_workers:
            slot = next(free for free in count() if free not in workers)
            workers[slot] = multiprocessing.get_context("fork").Process(target=work, args=(slot,))
            workers[slot].start()
            current.add(slot)

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        while True:
            fill()
            time.sleep(min(TICK_SECONDS, poll_seconds))
            if time.monotonic() - looked_at < poll_seconds:
                continue
            if _refreshed(follower):
                for worker in (workers[slot] for slot in current):
                    if worker.pid and worker.is_alive():
                        os.kill(worker.pid, signal.SIGUSR1)
                current.clear()
            looked_at = time.monotonic()
    finally:
        for worker in workers.values():
            worker.terminate()
        for worker in workers.values():
            worker.join(SHUTDOWN_SECONDS + 1)
            worker.kill()


def _refreshed(follower: Follower) -> bool:
    """Whether something new is to be served."""
    before = follower.served
    follower.refresh()
    if follower.served is before:
        return False
    del before
    # A worker's collector would otherwise write to every object's page, and so copy it.
    gc.unfreeze()
    gc.collect()
    gc.freeze()
    return True
