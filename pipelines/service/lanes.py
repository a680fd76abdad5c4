"""Threads for one kind of work, so that slow requests hold up no quick ones and take bounded memory."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from fastapi import HTTPException, Response
from pydantic_core import to_json


class Lane:
    def __init__(self, name: str, threads: int, most_waiting: int) -> None:
        self.name, self.room = name, threads + most_waiting
        self._threads = ThreadPoolExecutor(threads, name)

    async def reply(self, work: Callable[[], Any]) -> Response:
        """What `work` returns, as JSON."""
        if not self.room:
            raise HTTPException(503, f"Too many {self.name} are waiting. Try again soon.", {"Retry-After": "1"})
        self.room -= 1
        try:
            result = await asyncio.get_running_loop().run_in_executor(self._threads, work)
        finally:
            self.room += 1
        return Response(to_json(result, inf_nan_mode="null"), media_type="application/json")
