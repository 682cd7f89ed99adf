"""NumPy arrays that are read in blocks: memory maps, and large arrays of a narrow type."""

import bisect
import mmap
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from fastclust.data.base import Data
from fastclust.data.checks import as_rows, is_finite
from fastclust.data.memory import InMemory
from fastclust.data.streamed import Streamed
from fastclust.support.limits import check_memory
from fastclust.support.work import tables
from fastclust_kernels.arrays import I64, Floats


def mapping_of(X: Any) -> Any:
    """The ``numpy.memmap`` of a file that ``X`` is a view of, or None."""
    while isinstance(X, np.ndarray):
        if isinstance(X, np.memmap) and isinstance(X.base, mmap.mmap):
            return X
        X = X.base
    return None


def check_file(X: Any) -> None:
    """Touching a map beyond the end of its file would end the process with a bus error."""
    whole = mapping_of(X)
    size = whole.base.size()
    end = byte_bounds(whole)[0] - whole.offset + size
    if X.ndim and X.size and byte_bounds(X)[1] > end:
        row = bisect.bisect_right(range(len(X)), end, key=lambda i: byte_bounds(X[: i + 1])[1])
        raise ValueError(
            f"X is truncated at row {row} of {len(X)}: {whole.filename} has only {size} bytes."
        )


class Indexed(Streamed):
    """A NumPy array that is converted a block at a time. Single rows are cheap to fetch."""

    _is_in_storage = False

    def take(self, rows: I64) -> Floats:
        taken = self.room_for(len(rows))
        for part in tables(len(rows), self.width):
            taken[part] = as_rows(self._source[rows[part]], self.dtype)
        return taken if is_finite(taken) else super().take(rows)  # which says where

    def _needs_no_conversion(self) -> bool:
        X = self._source
        return bool(X.dtype == self.dtype and X.flags.c_contiguous and X.flags.aligned)

    def all_rows(self) -> Floats:
        return self._read(0, self.shape[0]) if self._needs_no_conversion() else super().all_rows()

    def loaded(self) -> Data:
        n, d = self.shape
        what = f"This method needs all rows at once, and {n:,} rows of {d:,} columns"
        check_memory(n * d * self.dtype.itemsize, what, "Fit a sample of the rows.")
        return InMemory(self.all_rows(), self.weights)


class Mapped(Indexed):
    """Blocks that need no conversion are views of the file."""

    _is_in_storage = True

    def _read(self, start: int, stop: int) -> Floats:
        check_file(self._source)
        return super()._read(start, stop)

    def _fetch_ahead(self, start: int, stop: int) -> Floats:
        check_file(self._source)
        rows = super()._fetch_ahead(start, stop)
        rows.reshape(-1).view(np.uint8)[:: mmap.PAGESIZE].max()  # a view is read only when touched
        return rows

    def take(self, rows: I64) -> Floats:
        check_file(self._source)
        return super().take(rows)
