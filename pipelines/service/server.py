"""Starting the service."""

import gc
import logging
import os
import socket
import sys
from ipaddress import ip_address

from fastapi import FastAPI
from starlette.middleware.trustedhost import TrustedHostMiddleware
from threadpoolctl import threadpool_limits

from kgrec.assets.project import Project
from kgrec.models.errors import KgrecError
from kgrec.models.system.scratch import scratch_folder
from kgrec.pipelines.service.app import create_app
from kgrec.pipelines.service.connections import Server
from kgrec.pipelines.service.follower import Follower, log
from kgrec.pipelines.service.monitoring import Metrics
from kgrec.pipelines.service.workers import run_workers

SWITCH_SECONDS = 0.001
"""How long one thread may keep the others waiting. Python's own 5 ms would show in every request beside a slow one."""


def serve(
    project: Project,
    dataset: str,
    alias: str = "champion",
    host: str = "127.0.0.1",
    port: int = 8000,
    poll_seconds: float = 5,
    workers: int = 1,
    token: str | None = None,
) -> None:
    """Answer until interrupted. Port 0 takes a free one; the address is logged to standard error."""
    if not poll_seconds > 0:
        raise KgrecError(f"The registry cannot be polled every {poll_seconds} seconds. Give a time over 0.")
    if workers > 1 and not hasattr(os, "fork"):
        raise KgrecError("This system cannot fork, so workers could not share the model. Leave out --workers.")
    family, address = _resolve(host, port)
    check_access(address, token)
    # A connection that is kept open would go on reading a SQLite file that has since been replaced.
    os.environ.setdefault("MLFLOW_SQLALCHEMYSTORE_POOLCLASS", "NullPool")
    if workers > 1:  # Each has a core to itself, and OpenMP's threads do not survive a fork.
        os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))
        threadpool_limits(1)
    follower = Follower(project, dataset, alias)
    name = f"[{address}]" if family == socket.AF_INET6 else address

    def new_app(metrics: Metrics) -> FastAPI:
        app = create_app(follower, token, metrics)
        if not token:  # Otherwise a web page could read users' histories, by pointing its own host name at loopback.
            app.add_middleware(TrustedHostMiddleware, allowed_hosts=["localhost", host, name])
        return app

    with _listen(family, address, port) as listener:
        # A full collection over the imported libraries would stall a request for a tenth of a second.
        gc.freeze()
        sys.setswitchinterval(SWITCH_SECONDS)
        log.addHandler(logging.StreamHandler())
        log.setLevel(logging.INFO)
        log.propagate = False
        number, port = follower.served.version.number, listener.getsockname()[1]
        log.info("Serving %s@%s, version %s, on http://%s:%d", dataset, alias, number, name, port)
        if workers == 1:
            with follower.polling(poll_seconds):
                Server(new_app(Metrics(follower))).run([listener])
            return
        with scratch_folder() as counts:
            run_workers(
                lambda slot: new_app(Metrics(follower, (counts, slot))), workers, listener, follower, poll_seconds
            )


def check_access(address: str, token: str | None) -> None:
    remedy = "Set KGREC_TOKEN to a secret, such as the output of `openssl rand -hex 16`"
    if token and not (token.isascii() and token.isprintable() and " " not in token):
        raise KgrecError(f"The token holds spaces or characters that a header cannot carry. {remedy}.")
    if not token and not ip_address(address).is_loopback:
        raise KgrecError(
            f"Other machines can reach {address}, and answers reveal what people did, so it needs a token. {remedy}, "
            "and have callers send the header Authorization: Bearer TOKEN."
        )


def _resolve(host: str, port: int) -> tuple[socket.AddressFamily, str]:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return family, str(socket.getaddrinfo(host or None, 0, family, flags=socket.AI_PASSIVE)[0][4][0])
    except (OSError, UnicodeError) as error:
        raise KgrecError(f"Cannot listen on {host}:{port}: {error}. Choose another host.") from error


def _listen(family: socket.AddressFamily, address: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((address, port), family=family)
    except (OSError, OverflowError) as error:
        raise KgrecError(f"Cannot listen on {address}:{port}: {error}. Choose another host or port.") from error
    # Connections inherit this. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
