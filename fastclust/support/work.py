"""The one cost model: what work takes, and how it is cut into calls, tables and partial sums.

Work is counted in the float32 multiply-adds of the assignment kernel, of which one core does
about 3e10 in a second.
"""

import contextlib
import functools
import math
import time
import timeit
from collections.abc import Iterator

import numpy as np

from fastclust_kernels.prepare.finite import find_poison
from fastclust_kernels.runtime.threads import at_most, is_serial, shares, sparing, threads

EXACT = 8
"""The work of one float64 multiply-add in an exact distance."""
SCALAR = 32
"""The work of one multiply-add in a loop that is not vectorised."""
_PER_CALL = 10**10  # Python sees Ctrl-C only between calls; shorter ones add their overhead
_TABLE_VALUES = 2**20  # a scratch table of this size stays in the last-level cache
_LEAST_SCAN = 1024  # rows
_NEVER_SHARED, _ALWAYS_SHARED = 1e6, 2e8  # in between, it depends on how threads are woken
_WORK_PER_LAUNCH_SECOND = 1.5e12  # a step has a few launches, and a second thread saves half of it
_HELD_UP = 1e-4  # seconds: a longer launch has waited for a core, and not just for a thread to wake
_LAUNCHES_BETWEEN_TRIALS = 50  # so that timing such launches takes a small share of the time


def distance_work(d: float) -> float:
    """One distance between rows of ``d`` values, with its comparisons and bookkeeping."""
    return d + 8


def scan_work(n: float, k: float, d: float) -> float:
    """The distances from ``n`` rows to ``k`` centres."""
    return n * k * distance_work(d)


def slices(n: int, step: float) -> Iterator[slice]:
    """Cut ``n`` rows into runs of ``step``, or of one row at least."""
    step = max(1, int(step))
    return (slice(start, start + step) for start in range(0, n, step))


def rows_per_call(row_work: float) -> int:
    """How many rows, or other items, a kernel gets through in a fraction of a second."""
    return max(1, int(_PER_CALL / row_work))


def calls(n: int, row_work: float, row_values: int = 0) -> Iterator[slice]:
    """Runs of rows that take a fraction of a second, and little scratch at ``row_values`` each."""
    return slices(n, min(rows_per_call(row_work), _TABLE_VALUES / row_values if row_values else n))


def rows_per_table(row_values: float) -> int:
    """How many rows of ``row_values`` each make a scratch table that stays small."""
    return max(1, int(_TABLE_VALUES / row_values))


def scans(n: int, k: int, d: int) -> Iterator[slice]:
    """Equal runs of rows for the screen, each a fraction of a second for all threads.

    None is short, since each call packs the centres, and packs them another way for few rows.
    """
    count = -(-n // max(_LEAST_SCAN, rows_per_call(scan_work(1, k, d) / shares())))
    return (slice(n * run // count, n * (run + 1) // count) for run in range(count))


def tables(n: int, row_values: int) -> Iterator[slice]:
    """Runs of rows whose scratch table, of ``row_values`` for each row, stays small."""
    return slices(n, rows_per_table(row_values))


def stripe_count(n: int, least_rows: int = 4096) -> int:
    """How many partial sums to make. It never depends on the threads, so neither do results."""
    return min(64, 1 << max(0, (n // least_rows).bit_length() - 1))


def pieces() -> int:
    """How many pieces of a job let the threads finish together. No result may depend on it."""
    return 4 * shares() if shares() > 1 else 1


def _time_launch() -> float:
    empty = functools.partial(find_poison, np.empty(0), np.empty(threads()))
    with sparing(False):
        if (shared := min(timeit.repeat(empty, number=1, repeat=2))) < _HELD_UP:
            shared = min(timeit.repeat(empty, number=1, repeat=9))
    with sparing(True):
        return max(0.0, shared - min(timeit.repeat(empty, number=1, repeat=9)))


class _Launch:
    seconds = math.inf
    expires = -math.inf


def launch_seconds() -> float:
    """What waking the threads and waiting for them adds to a loop.

    That is a few microseconds where they spin, as OpenMP's do, and tens where they sleep. It is
    milliseconds while another library's threads hold the cores, as those of BLAS do for a moment
    after each product. Such a reading is soon taken again, and any other is kept.
    """
    if time.monotonic() >= _Launch.expires:
        _Launch.seconds = seconds = _time_launch()
        lasts = _LAUNCHES_BETWEEN_TRIALS * seconds if seconds > _HELD_UP else math.inf
        _Launch.expires = time.monotonic() + lasts
    return _Launch.seconds


def is_worth_threads(work: float) -> bool:
    """Whether sharing a step of this much work saves more time than its launches take."""
    if not _NEVER_SHARED <= work < _ALWAYS_SHARED:
        return work >= _ALWAYS_SHARED
    with sparing(False):
        return not is_serial() and work >= _WORK_PER_LAUNCH_SECOND * launch_seconds()


def settled_threads() -> contextlib.AbstractContextManager[None]:
    """Find out once, for a whole fit, how many threads are allowed."""
    return at_most()


def sparing_threads(step_work: float) -> contextlib.AbstractContextManager[None]:
    """Run the following steps on one thread, if each is too short to repay waking another."""
    return sparing(not is_worth_threads(step_work))
