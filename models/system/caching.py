"""Working a value out once, however many threads ask for it."""

from collections.abc import Callable
from functools import cached_property
from threading import RLock
from typing import Any, TypeVar

T = TypeVar("T")


class shared_property(cached_property[T]):
    """From Python 3.12 on, a `cached_property` has no lock, so each thread would build an index of its own."""

    def __init__(self, function: Callable[[Any], T]) -> None:
        super().__init__(function)
        self._building = RLock()

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        with self._building:
            return super().__get__(instance, owner)
