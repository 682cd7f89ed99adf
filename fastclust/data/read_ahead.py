"""Fetching the next block on another thread, while the caller computes on this one."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from fastclust_kernels.arrays import Floats

Span = tuple[int, int]
"""A block's first row, and the row after its last."""


class ReadAhead:
    """Holds at most one block beyond those that it has handed out. Its thread ends with it."""

    def __init__(self, fetch: Callable[[int, int], Floats]) -> None:
        self._fetch = fetch
        self._pool = ThreadPoolExecutor(1, "fastclust-read")  # starts no thread until it is used
        self._pending: dict[Span, Future[Floats]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def request(self, span: Span) -> None:
        self._pending = {span: self._pool.submit(self._fetch, *span)}

    def collect(self, span: Span) -> Floats | None:
        """Wait for a block. None means that the caller must fetch it.

        So does a failure: some sources, such as an SQLite connection, serve one thread only.
        """
        future = self._pending.pop(span, None)
        return None if future is None or future.exception() else future.result()
