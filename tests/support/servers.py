"""Servers on loopback, each in a process group of its own."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from threading import Thread

import httpx

PATIENCE = 300


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, pause=0.05):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(pause)
    return result


@contextmanager
def running(command, port, **options):
    """Yield a client once the command answers on /health. Its `process` is the command's."""
    process = subprocess.Popen(command, start_new_session=True, **options)

    def is_up():
        assert process.poll() is None, f"{command} ended with {process.returncode}"
        with suppress(httpx.TransportError):
            return client.get("/health").is_success

    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=PATIENCE, trust_env=False) as client:
            wait_until(is_up)
            client.process = process
            yield client
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def hosting(app):
    """Yield a client of the service's own server, run on a thread of this process."""
    from kgrec.pipelines.service.connections import Server

    server = Server(app)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address, thread = (
            f"http://127.0.0.1:{listener.getsockname()[1]}",
            Thread(target=server.run, args=([listener.dup()],)),
        )
        thread.start()
        try:
            with httpx.Client(base_url=address, timeout=PATIENCE, trust_env=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()
