"""Scratch storage that is memory while it is small, and a temporary file after that."""

import functools
import tempfile
import threading
import weakref
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastclust.support.temporary import array_on_disk

IN_MEMORY = 1 << 26
"""Bytes that one spool or scratch array may take before it moves to disk."""


class _Filed(NamedTuple):
    offset: int
    length: int
    dtype: np.dtype[Any]


Ticket = NDArray[Any] | _Filed
"""A vector itself while there is room in memory, and after that its place in the file."""


class Spool:
    """Vectors that are put away once and fetched later."""

    def __init__(self) -> None:
        self._room, self._position = IN_MEMORY, threading.Lock()

    @functools.cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def put(self, vector: NDArray[Any]) -> Ticket:
        self._room -= vector.nbytes
        if self._room >= 0:
            return vector.copy()  # a view would keep all that it is part of
        offset = self._file.seek(0, 2)
        self._file.write(np.ascontiguousarray(vector).data)
        return _Filed(offset, len(vector), vector.dtype)

    def get(self, ticket: Ticket) -> NDArray[Any]:
        if not isinstance(ticket, _Filed):
            return ticket
        with self._position:
            self._file.seek(ticket.offset)
            data = self._file.read(ticket.length * ticket.dtype.itemsize)
        return np.frombuffer(data, ticket.dtype)


def scratch(n: int, dtype: DTypeLike) -> NDArray[Any]:
    """Return an uninitialised vector with one entry for each row."""
    if n * np.dtype(dtype).itemsize <= IN_MEMORY:
        return np.empty(n, dtype)
    return array_on_disk((n,), dtype)
