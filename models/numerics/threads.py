"""Spreading work over the cores that BLAS and torch are allowed, where their own threads would help little."""

import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import local
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from kgrec.models.arrays import Array

T = TypeVar("T")
R = TypeVar("R")

MOST_THREADS = 8
"""Each holds a task's arrays, and more would mostly wait for the interpreter."""

_own = local()


def borrowed_zeros(n: int) -> Array:
    """[n] float32 of this thread's, for a kernel that leaves them as zeros. New ones would cost more than its work."""
    if not hasattr(_own, "zeros") or len(_own.zeros) < n:
        _own.zeros = np.zeros(n, np.float32)
    return _own.zeros[:n]


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """It does not import torch for a model that has no need of it."""
    torch = sys.modules.get("torch")
    if torch is None:
        yield
        return
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def usable_threads() -> Iterator[None]:
    """BLAS and torch count the host's cores. Under a container's CPU quota, that many threads mostly wait."""
    torch = sys.modules.get("torch")
    with (
        _blas().limit(limits=_allowed_threads()),
        torch_threads(min(torch.get_num_threads() if torch else 1, _cores())),
    ):
        yield


def in_threads(
    work: Callable[[T], R], tasks: Iterable[T], advance: Callable[[int], None] = lambda done: None
) -> list[R]:
    """`map`, with each task on one thread. `advance` hears how many are done."""
    tasks = list(tasks)
    threads = _allowed_threads() if len(tasks) > 1 else 1
    results = []
    with ExitStack() as stack:
        mapper: Callable[..., Iterator[R]] = map
        if threads > 1:
            stack.enter_context(_blas().limit(limits=1))
            stack.enter_context(torch_threads(1))
            mapper = stack.enter_context(ThreadPoolExecutor(min(threads, MOST_THREADS))).map
        for result in mapper(work, tasks):
            results.append(result)
            advance(len(results))
    return results


def _allowed_threads() -> int:
    """BLAS's count, which follows OMP_NUM_THREADS, and is 1 inside a task."""
    return min([_cores(), *(library["num_threads"] for library in _blas().info())])


@cache
def _cores() -> int:
    from kgrec.models.system.limits import usable_cores  # A single request never pays for its imports.

    return usable_cores()


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  # It loads a BLAS of its own, which must be among those found.

    found = ThreadpoolController().select(user_api="blas")
    # faiss's is never called, and limiting it would limit the OpenMP that it may share with torch.
    return found.select(filepath=[each["filepath"] for each in found.info() if "faiss" not in each["filepath"]])


def one_ahead(items: Iterable[T]) -> Generator[T, None, None]:
    """The same items, each made by a second thread while the one before is in use."""
    remaining = iter(items)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, remaining, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, remaining, None)
            yield item
