"""Threads for work in NumPy and Arrow, which let go of Python's lock. Results keep their order."""

import collections
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from fastclust_kernels.arrays import F64
from fastclust_kernels.runtime.threads import threads

T = TypeVar("T")
R = TypeVar("R")

_MOST_WORKERS = 4
"""Each holds a block in memory, and more would mostly wait for the one that reads."""
_CACHED_CELLS = 1 << 17


def mapped(
    function: Callable[[T], R], items: Iterable[T], hurry: Callable[[], None] = lambda: None
) -> Iterator[R]:
    """``map`` on other threads, while this one fetches the next items and uses the results.

    Errors come in the order in which ``map`` would raise them. At the end, as after Ctrl-C, it
    calls ``hurry`` and waits for the calls that are running.
    """
    source, count = iter(items), min(threads(), _MOST_WORKERS)
    if count == 1 or (isinstance(items, Sized) and len(items) == 1):
        yield from map(function, source)
        return
    pending: collections.deque[Future[R]] = collections.deque()
    pool, failure = ThreadPoolExecutor(count, "fastclust-work"), None
    try:
        while True:
            try:
                item = next(source)
            except StopIteration:
                break
            except Exception as error:
                failure = error
                break
            pending.append(pool.submit(function, item))
            if len(pending) > count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        hurry()
        pool.shutdown(cancel_futures=True)
    if failure:
        raise failure


def cached_parts(count: int, cells_each: int) -> list[slice]:
    """Split rows or columns into runs that fit the processor's cache."""
    step = _CACHED_CELLS // max(cells_each, 1) + 1
    return [slice(start, start + step) for start in range(0, max(count, 1), step)]


def by_columns(function: Callable[[slice, F64], R], X: F64) -> list[R]:
    """Call a function with runs of columns, and a copy of them that has a row for each."""
    parts = cached_parts(X.shape[1], len(X))
    return list(mapped(lambda part: function(part, np.array(X[:, part].T, order="C")), parts))
