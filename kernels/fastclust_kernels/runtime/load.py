"""How many cores other processes leave free.

Every parallel loop ends at a barrier. One thread that must share its core with another process
makes all the others wait there, for a whole time slice. So it is faster to leave that core alone.
"""

import math
import os
import time
from typing import NamedTuple

import psutil

WINDOW = 0.25
"""Seconds between two readings. The system counts in hundredths, so fewer would be too noisy."""
_TAKEN = 0.4  # a core is free if others use at most this share; a busy process always gets more
_YIELDED = ("idle", "iowait", "nice", "steal")  # time that no process of our priority has used


class Reading(NamedTuple):
    """Running totals, in seconds, over the cores that this process may use."""

    clock: float
    cores: int
    unused: float
    own: float


def read() -> Reading:
    per_core = psutil.cpu_times(percpu=True)
    if hasattr(os, "sched_getaffinity"):
        allowed = os.sched_getaffinity(0)
        per_core = [times for core, times in enumerate(per_core) if core in allowed] or per_core
    unused = sum(getattr(times, kind, 0.0) for times in per_core for kind in _YIELDED)
    return Reading(time.monotonic(), len(per_core), unused, time.process_time())


def free_between(before: Reading, after: Reading) -> int:
    """The cores that were idle or ours between two readings, and at least one."""
    # Some sandboxes count nothing, and readings of different cores cannot be compared.
    if not after.unused or before.cores != after.cores:
        return after.cores
    free = (after.unused - before.unused + after.own - before.own) / (after.clock - before.clock)
    return max(1, math.floor(free + _TAKEN))


class Load:
    """The first window is the time of the imports, so that the first fit knows it too."""

    def __init__(self) -> None:
        self._last = read()
        self._free = self._last.cores

    def free_cores(self) -> int:
        if time.monotonic() - (before := self._last).clock >= WINDOW:
            self._last = after = read()
            self._free = free_between(before, after)
        return self._free
