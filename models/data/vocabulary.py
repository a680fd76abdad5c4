"""The one crossing between outside ids, which are strings, and row numbers."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from kgrec.models.arrays import Array

UNKNOWN = -1


class Vocabulary:
    """Distinct ids in a fixed order."""

    def __init__(self, ids: Iterable[str]) -> None:
        self.ids = list(ids)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {outside: number for number, outside in enumerate(self.ids)}

    def __len__(self) -> int:
        return len(self.ids)

    def __contains__(self, outside: str) -> bool:
        return outside in self._numbers

    def numbers(self, ids: Iterable[str]) -> Array:
        """The row number of each id, or `UNKNOWN`."""
        known = self._numbers
        return np.fromiter((known.get(outside, UNKNOWN) for outside in ids), np.int64)

    def names(self, numbers: Iterable[int]) -> list[str]:
        return [self.ids[number] for number in numbers]
