"""The decorator of every compiled loop.

numba recompiles a function only when its own file changes. So a file of kernels holds all that decides their machine
code: their options, their constants and the kernels that they call. A test sees to that.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

F = TypeVar("F", bound=Callable[..., Any])


def compiler(**options: Any) -> Callable[[F], F]:
    """`numba.njit`, with a cache on disk if there is a folder to write it to."""

    def compiled(function: F) -> F:
        try:
            return cast(F, njit(cache=True, **options)(function))
        except RuntimeError:  # Neither the install nor the home is writable, so each process compiles for itself.
            return cast(F, njit(**options)(function))

    return compiled
