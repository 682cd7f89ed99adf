"""Refusing requests that cannot be met, before any of the work starts."""

import contextlib
import sys
from collections.abc import Iterator

import psutil

from fastclust_kernels.runtime.threads import control_groups

MAX_CLUSTERS = 2**24
"""The assignment kernel counts centres in float32."""
MAX_WORK = 1e15
"""Multiply-adds in one fit: about a day on one core."""
_SMALL = 2**26


def _cgroup_limits() -> Iterator[int]:
    """The memory limits of this process's control groups, and of every group above them."""
    for folder in control_groups("memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):  # versions 2 and 1
            with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
                yield int((folder / name).read_text())


def memory_limit() -> float:
    """Return the bytes that this process could use at the very most."""
    sizes = [psutil.virtual_memory().total, *_cgroup_limits()]
    if sys.platform != "win32":
        import resource

        cap = resource.getrlimit(resource.RLIMIT_AS)[0]
        if cap != resource.RLIM_INFINITY:
            sizes.append(cap)
    return float(min(sizes))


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
