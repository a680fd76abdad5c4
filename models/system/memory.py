"""Handing freed memory back to the system."""

import pyarrow as pa


def release_memory() -> None:
    """The allocators keep what many small arrays leave behind, and the next large ones would come on top of it."""
    for pool in (pa.default_memory_pool(), pa.system_memory_pool()):
        pool.release_unused()
