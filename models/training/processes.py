"""Starting the processes of a group, or joining those of a launcher."""

import atexit
import os
import pickle
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import distributed

from kgrec.models.contract import Model, Run
from kgrec.models.data import TrainingData
from kgrec.models.errors import KgrecError
from kgrec.models.numerics.threads import torch_threads
from kgrec.models.system.scratch import scratch_folder
from kgrec.models.training.devices import choose_device
from kgrec.models.training.process_group import ALONE, ProcessGroup

READY = b"ready\n"


@contextmanager
def process_group_for(model: Model[Any], data: TrainingData, run: Run) -> Iterator[ProcessGroup]:
    size = model.settings.processes
    if size == 1:
        yield ALONE
        return
    with ExitStack() as stack:
        if distributed.is_torchelastic_launched() and not distributed.is_initialized():
            distributed.init_process_group("gloo")
            atexit.register(_leave_group)  # Not sooner: a later fit in the same script uses it too.
        if not distributed.is_initialized():
            stack.enter_context(_local_processes(model, data, run))
        if distributed.get_world_size() != size:
            raise KgrecError(
                f"{model.name} has processes = {size}, but {distributed.get_world_size()} were launched. "
                "Make the two equal."
            )
        if choose_device(run.device).type == "cuda":
            torch.cuda.set_device(distributed.get_rank() % torch.cuda.device_count())
        yield ProcessGroup(distributed.get_rank(), size)


def _leave_group() -> None:
    """Gloo's threads abort the process if they outlive the interpreter."""
    if distributed.is_initialized():
        distributed.destroy_process_group()


@contextmanager
def _local_processes(model: Model[Any], data: TrainingData, run: Run) -> Iterator[None]:
    """This process leads, and the others run the same fit.

    They are plain subprocesses, since `multiprocessing` would import the user's script again in each.
    """
    size, threads = model.settings.processes, torch.get_num_threads()
    threads_each = max(1, threads // size)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": str(threads_each)}
    twin = run.twin if run.twin and run.twin.can_be_continued() else None
    job = (type(model)(model.settings), data, replace(run, on_epoch=_ignore_epoch, submodels={}, twin=twin))
    with ExitStack() as stack:
        folder = stack.enter_context(scratch_folder())
        log = stack.enter_context((folder / "log").open("a+"))
        others = []
        for rank in range(1, size):
            command = [sys.executable, "-P", "-c", f"from {__name__} import follow; follow()", str(folder), str(rank)]
            other = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, env=environment
            )
            stack.enter_context(other)
            stack.callback(other.kill)
            others.append(other)

        def lost() -> KgrecError:
            log.seek(0)
            reason = "".join(log.readlines()[-1:]).strip() or "it was killed, perhaps for lack of memory"
            return KgrecError(f"a process training {model.name} stopped: {reason}. Try processes = 1.")

        for other in others:
            assert other.stdin is not None
            with suppress(BrokenPipeError), other.stdin:
                pickle.dump(job, other.stdin, pickle.HIGHEST_PROTOCOL)
        if any(other.stdout is None or READY not in other.stdout for other in others):
            raise lost()
        stack.enter_context(_local_group(folder, 0, size))
        stack.enter_context(torch_threads(threads_each))
        try:
            yield
        except RuntimeError as error:
            if "gloo" in str(error).lower():
                raise lost() from error
            raise


@contextmanager
def _local_group(folder: Path, rank: int, size: int) -> Iterator[None]:
    """The processes meet through a private file, and listen on loopback alone."""
    before = os.environ.get("GLOO_SOCKET_IFNAME")
    os.environ["GLOO_SOCKET_IFNAME"] = next(name for _, name in socket.if_nameindex() if name in ("lo", "lo0"))
    try:
        store = distributed.FileStore(str(folder / "meeting"), size)
        distributed.init_process_group("gloo", store=store, rank=rank, world_size=size)
    finally:
        del os.environ["GLOO_SOCKET_IFNAME"]
        os.environ.update({} if before is None else {"GLOO_SOCKET_IFNAME": before})
    try:
        yield
    finally:
        _leave_group()


def _ignore_epoch(epoch: int, figures: dict[str, float]) -> None:
    """A listener that can be sent to another process, as a lambda cannot."""


def follow() -> None:
    """The whole life of a further process."""
    folder, rank = Path(sys.argv[1]), int(sys.argv[2])
    model, data, run = pickle.load(sys.stdin.buffer)  # The pipe is the leader's, never a file.
    os.write(sys.stdout.fileno(), READY)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # The leader reads no further.
    with _local_group(folder, rank, model.settings.processes):
        model.fit(data, run)
