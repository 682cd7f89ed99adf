"""Scratch storage that is memory while it is small, and a temporary file after that."""

import tempfile
import threading
import weakref
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastclust.support.temporary import array_on_disk

IN_MEMORY = 1 << 26
"""Bytes that one spool or scratch array may take before it moves to disk."""


class Ticket(NamedTuple):
    offset: int
    length: int
    dtype: np.dtype[Any]


class Spool:
    """Vectors that are put away once and fetched later."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        self._position = threading.Lock()
        weakref.finalize(self, self._file.close)

    def put(self, vector: NDArray[Any]) -> Ticket:
        offset = self._file.seek(0, 2)
        self._file.write(np.ascontiguousarray(vector).data)
        return Ticket(offset, len(vector), vector.dtype)

    def get(self, ticket: Ticket) -> NDArray[Any]:
        with self._position:
            self._file.seek(ticket.offset)
            data = self._file.read(ticket.length * ticket.dtype.itemsize)
        return np.frombuffer(data, ticket.dtype)


def scratch(n: int, dtype: DTypeLike) -> NDArray[Any]:
    """Return an uninitialised vector with one entry for each row."""
    if n * np.dtype(dtype).itemsize <= IN_MEMORY:
        return np.empty(n, dtype)
    return array_on_disk((n,), dtype)
