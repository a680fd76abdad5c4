"""Running several servers as one: all start, and all stop when one dies or on Ctrl-C."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from kgrec.models.errors import KgrecError

LOOPBACK = "127.0.0.1"
STOP_SECONDS = 15
START_SECONDS = 300


@dataclass(frozen=True)
class Server:
    name: str
    command: Sequence[str]
    port: int | None = None
    """It is ready once this port answers."""
    environment: Mapping[str, str] = field(default_factory=dict)
    user: str | None = None


class Supervisor:
    def __init__(self, logs: Path) -> None:
        self.logs = logs
        self.running: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, *servers: Server) -> None:
        """Start them side by side, and return when all are ready."""
        for server in servers:
            if server.port and _answers(server.port):
                raise KgrecError(f"Port {server.port}, for {server.name}, is in use. Choose another: see --help.")
        self.logs.mkdir(parents=True, exist_ok=True)
        for server in servers:
            with self._log(server.name).open("wb") as log:
                self.running[server.name] = subprocess.Popen(
                    server.command,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env={**os.environ, **server.environment},
                    cwd=self.logs,
                    user=server.user,
                    start_new_session=True,
                )
        deadline = time.monotonic() + START_SECONDS
        while waiting := [server.name for server in servers if server.port and not _answers(server.port)]:
            if time.monotonic() > deadline:
                raise KgrecError(f"{waiting[0]} did not start in time. See {self._log(waiting[0])}")
            self._check()

    def wait(self, meanwhile: Callable[[], None] = lambda: None) -> None:
        """Return only by an error or Ctrl-C. `meanwhile` is called every second."""
        while True:
            self._check(1)
            meanwhile()

    def stop(self) -> None:
        """The last to start is the first to be told, and whatever outlasts the wait is killed."""
        family: list[psutil.Process] = []
        for process in reversed(self.running.values()):
            with suppress(psutil.NoSuchProcess, ProcessLookupError):
                parent = psutil.Process(process.pid)
                family += [parent, *parent.children(recursive=True)]
                os.killpg(process.pid, signal.SIGINT)
        deadline = time.monotonic() + STOP_SECONDS
        while (family := [process for process in family if _is_alive(process)]) and time.monotonic() < deadline:
            time.sleep(0.1)
        for survivor in family:
            with suppress(psutil.NoSuchProcess):
                survivor.kill()

    def _check(self, pause: float = 0.2) -> None:
        time.sleep(pause)
        for name, process in self.running.items():
            if process.poll() is not None:
                raise KgrecError(f"{name} stopped with status {process.returncode}. See {self._log(name)}")

    def _log(self, name: str) -> Path:
        return self.logs / f"{name.lower().replace(' ', '-')}.log"


@contextmanager
def supervised(logs: Path) -> Iterator[Supervisor]:
    endings = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    supervisor = Supervisor(logs)
    with ExitStack() as on_exit, suppress(KeyboardInterrupt):
        # A background job inherits an ignored SIGINT, and would hand that on to the servers.
        for ending in endings:
            on_exit.callback(signal.signal, ending, signal.signal(ending, signal.default_int_handler))
        on_exit.callback(supervisor.stop)
        for ending in endings:
            on_exit.callback(signal.signal, ending, signal.SIG_IGN)
        yield supervisor


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def _is_alive(process: psutil.Process) -> bool:
    try:
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
