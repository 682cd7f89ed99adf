"""Refusing requests that cannot be met, before any of the work starts."""

import contextlib
import functools
import os
import sys
from pathlib import Path

MAX_CLUSTERS = 2**24
"""The assignment kernel counts centres in float32."""
MAX_WORK = 1e15
"""Multiply-adds in one fit: about a day on one core."""
_SMALL = 2**26


@functools.cache
def _installed_memory() -> float:
    sizes = [float("inf")]
    if sys.platform != "win32":
        sizes.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):  # a container's share
        with contextlib.suppress(OSError, ValueError):
            sizes.append(int(Path("/sys/fs/cgroup", limit).read_text()))
    return min(sizes)


def memory_limit() -> float:
    """Return the bytes that this process could use at the very most."""
    if sys.platform != "win32":
        import resource

        cap = resource.getrlimit(resource.RLIMIT_AS)[0]
        if cap != resource.RLIM_INFINITY:
            return min(cap, _installed_memory())
    return _installed_memory()


def check_memory(size: float, what: str, way_out: str) -> None:
    """Refuse ``size`` bytes if they would take more than three quarters of the memory."""
    if size > _SMALL and size > 0.75 * memory_limit():
        raise ValueError(
            f"{what} would need {size / 1e9:,.1f} GB of memory, and this process can have "
            f"{memory_limit() / 1e9:,.1f} GB in all. {way_out}"
        )


def check_work(operations: float, what: str, way_out: str) -> None:
    """Refuse work that would take days."""
    if operations > MAX_WORK:
        raise ValueError(
            f"{what} would take about {operations:.0e} operations, and the limit is "
            f"{MAX_WORK:.0e}. {way_out}"
        )
