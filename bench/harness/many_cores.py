"""A model of a fit on many cores, which a machine with few can compute.

The fit is divided as for P threads, but the shares of each parallel loop run one after another,
and each is timed. The critical path is then all that ran outside those loops, plus the slowest
share of each, plus the measured cost of a launch for each. **This leaves out memory bandwidth and
shared caches,** so it is an upper bound on the speed-up of a fit that waits for memory.

It takes over the function through which Numba starts its threads. So it must be installed before
any kernel is loaded, in a process of its own, with ``NUMBA_NUM_THREADS`` at least P.
"""

import ctypes
import heapq
import itertools
import time
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest import mock

import numba
import numpy as np
from llvmlite import binding

from fastclust.support import work
from fastclust_kernels.runtime import threads
from fastclust_kernels.runtime.by_address import Job, address

_Sizes = ctypes.POINTER(ctypes.c_ssize_t)
_Share = ctypes.CFUNCTYPE(None, _Sizes, _Sizes, _Sizes, ctypes.c_void_p)
_Launch = ctypes.CFUNCTYPE(
    None, _Share, _Sizes, _Sizes, _Sizes, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t,
    ctypes.c_int,
)  # fmt: skip


class Path(NamedTuple):
    """CPU seconds of one fit."""

    serial: float
    """Outside parallel loops."""
    slowest_shares: float
    launches: int

    def seconds(self, launch: float) -> float:
        return self.serial + self.slowest_shares + self.launches * launch


def dealt(lengths: list[float], count: int) -> list[float]:
    """Each thread's part of a job's pieces, if the first to be free takes the next piece."""
    ends = [0.0] * count
    for length in lengths:
        heapq.heapreplace(ends, ends[0] + length)
    return ends


class Model:
    def __init__(self, launch: float = 0.0) -> None:
        """``launch`` is the time of an empty launch, by which a fit decides what to share."""
        self._launch_seconds = launch
        numba.get_num_threads()  # makes Numba install its own function first
        self._hook = _Launch(self._launch)
        binding.add_symbol("numba_parallel_for", ctypes.cast(self._hook, ctypes.c_void_p).value)
        self._inside = self._slowest = 0.0
        self._launches = 0

    def _launch(
        self,
        share: Any,
        arrays: Any,
        sizes: Any,
        steps: Any,
        data: Any,
        rank: int,
        count: int,
        _: int,
    ) -> None:
        entered, times = time.thread_time(), []
        one = (ctypes.c_ssize_t * (rank + 1))(1, *sizes[1 : rank + 1])
        for index in range(sizes[0]):
            own = (ctypes.c_ssize_t * count)(*(arrays[a] + index * steps[a] for a in range(count)))
            start = time.thread_time()
            share(own, one, steps, data)
            times.append(time.thread_time() - start)
        self._slowest += max(times, default=0.0)
        self._launches += len(times) > 1
        self._inside += time.thread_time() - entered

    def _for_each(self, job: Job[...], count: int, *args: Any) -> None:
        variant = job.signatures.variant_of((0, *args))
        loop, code = job.loop.compiled(variant, False), address(job, variant)
        entered, times = time.thread_time(), []
        for start, stop in [(0, 0), (0, 0), *itertools.pairwise(range(count + 1))]:
            taken, began = np.array([start]), time.thread_time()
            loop(code, stop, 1, taken, args)
            times.append(time.thread_time() - began)
        # The first two calls do nothing. One is as a real first call, and the other shows what a
        # call from Python adds to each piece.
        first, extra, *pieces = times
        lengths = [max(0.0, seconds - extra) for seconds in pieces]
        self._slowest += first + max(dealt(lengths, threads.shares()))
        self._launches += min(count, threads.shares()) > 1
        self._inside += time.thread_time() - entered

    def outside(self) -> float:
        """A clock that stands still during parallel loops, by which to profile the serial part."""
        return time.thread_time() - self._inside

    def path(self, fit: Callable[[], object], count: int) -> Path:
        """Run ``fit`` as on ``count`` threads."""
        self._slowest, self._launches = 0.0, 0
        with (
            mock.patch.object(threads, "_surroundings", lambda: (count, [])),
            mock.patch.object(threads._Process.load, "free_cores", lambda: count),
            mock.patch.object(work, "launch_seconds", lambda: self._launch_seconds),
            mock.patch.object(Job, "for_each", lambda *args: self._for_each(*args)),
        ):
            start = self.outside()
            fit()
        return Path(self.outside() - start, self._slowest, self._launches)
