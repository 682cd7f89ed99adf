"""Rows that are read a block at a time from anything that can be sliced."""

import contextlib
import functools
import itertools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastclust.data.base import Data, LazyBlock, R, by_block
from fastclust.data.checks import as_rows, check_block, check_finite, check_header, float_type
from fastclust.data.memos import allowance_per_row, shrink
from fastclust.data.read_ahead import ReadAhead, Span
from fastclust.support.limits import check_memory, check_work
from fastclust.support.temporary import array_on_disk
from fastclust_kernels.arrays import I64, Floats

BLOCK_BYTES = 2**24
_LEAST_ROWS, _MOST_ROWS = 2**12, 2**18
_LARGEST_CHUNKS = 2**28  # bytes in a run of chunks that is still read in one piece
_MANY_VALUES = 2**24  # a copy of fewer is small in any case


def _chunk_rows(source: Any) -> int:
    """The rows that a Zarr or HDF5 array stores together."""
    chunks = getattr(source, "chunks", None)
    return chunks[0] if isinstance(chunks, tuple) and isinstance(chunks[0], int) else 1


def _block_rows(n: int, row_bytes: int, chunk_rows: int) -> int:
    """Small beside the data, and whole chunks, so that none is decompressed twice in a pass."""
    rows = max(1, min(max(n // 16, _LEAST_ROWS), _MOST_ROWS, BLOCK_BYTES // row_bytes))
    if chunk_rows * row_bytes > _LARGEST_CHUNKS:
        return max(1, _LARGEST_CHUNKS // row_bytes)
    return max(1, rows // chunk_rows) * chunk_rows


class Streamed(Data):
    """An array with a ``shape`` that gives rows for ``source[start:stop]``."""

    rereads = True
    _is_in_storage = True

    def __init__(self, source: Any, block_rows: int | None = None) -> None:
        stored = getattr(source, "dtype", np.float64)
        check_header(source.shape, stored)
        n, d = self.shape = int(source.shape[0]), int(source.shape[1])
        check_work(30.0 * n * (d + 8), f"Reading {n:,} rows of {d:,} columns", "Use a sample.")
        self._source, self.dtype = source, float_type(stored)
        step = block_rows or _block_rows(n, d * self.dtype.itemsize, _chunk_rows(source))
        self.edges = np.append(np.arange(0, n, step), n)
        self._memos: list[dict[str, Any]] = [{} for _ in self.edges[1:]]
        self._allowance = allowance_per_row(n, d * np.dtype(stored).itemsize)
        self.report_rows = max(1024, self.report_rows // len(self._memos))
        self.rows_read = 0
        self._one_reader = threading.Lock()  # a source may seek in a file that it keeps open

    def _fetch(self, start: int, stop: int) -> Floats:
        try:
            with self._one_reader:
                return as_rows(self._source[start:stop], self.dtype)
        except Exception as error:  # each storage library has errors of its own
            raise ValueError(f"Rows {start} to {stop - 1} of X cannot be read: {error}") from error

    def _fetch_ahead(self, start: int, stop: int) -> Floats:
        return self._fetch(start, stop)

    def _check_finite(self, rows: Floats, start: int) -> None:
        check_finite(rows, "X", start)

    def _checked(self, rows: Floats, start: int, stop: int) -> Floats:
        check_block(rows.shape, start, stop - start, self.shape[1])
        self._check_finite(rows, start)
        self.rows_read += stop - start
        return rows

    def _read(self, start: int, stop: int) -> Floats:
        return self._checked(self._fetch(start, stop), start, stop)

    def _read_before(self, ahead: ReadAhead, span: Span, following: Span | None) -> Floats:
        """Read some rows, and start on those that will be wanted next."""
        fetched = ahead.collect(span)
        rows = self._read(*span) if fetched is None else self._checked(fetched, *span)
        if following:
            ahead.request(following)
        return rows

    def map(self, function: Callable[..., R], *args: Any) -> Iterator[R]:
        """A function may answer from a block's memo, or want one block only.

        So a block is read ahead only if the two before it were read, and its memo has the same
        entries as that of the last one had.
        """
        spans = list(itertools.pairwise(self.edges.tolist()))
        last_was_read = False
        with ReadAhead(self._fetch_ahead) as ahead:
            for index, (start, stop) in enumerate(spans):
                memo, *later = self._memos[index : index + 2]
                alike = last_was_read and later and later[0].keys() == memo.keys()
                following = spans[index + 1] if alike else None
                read = functools.partial(self._read_before, ahead, (start, stop), following)
                block = LazyBlock(read, stop - start, self.weights[start:stop], start, memo)
                result = function(block, *args)
                last_was_read = block.was_read
                shrink(memo, self._allowance * block.n)
                self.watch(stop, self.shape[0])
                yield result

    def room_for(self, count: int) -> Floats:
        """A search for many centres copies most rows, and float32 takes more than they do.

        Rows that were left in storage to save memory get such a copy in a temporary file.
        """
        size, allowed = count * self.width * self.dtype.itemsize, self._allowance * self.shape[0]
        if self._is_in_storage and size > allowed and self.shape[0] * self.width >= _MANY_VALUES:
            with contextlib.suppress(OSError):  # without room there, memory may still do
                return array_on_disk((count, self.width), self.dtype)
        return super().room_for(count)

    def _rows_among(self, wanted: I64) -> Floats:
        """Some rows of one block."""
        first = int(wanted.min())
        rows: Floats = self._read(first, int(wanted.max()) + 1)[wanted - first]
        return rows

    def take(self, rows: I64) -> Floats:
        taken = self.room_for(len(rows))
        for _, places in by_block(rows, self.edges):
            taken[places] = self._rows_among(rows[places])
        return taken

    def all_rows(self) -> Floats:
        rows = self.room_for(self.shape[0])
        for start, stop in itertools.pairwise(self.edges.tolist()):
            rows[start:stop] = self._read(start, stop)
        return rows

    def per_row(
        self, function: Callable[..., Any], *args: Any, dtype: Any, width: int | None = None
    ) -> Any:
        n = self.shape[0]
        size = n * (width or 1) * np.dtype(dtype).itemsize
        check_memory(size, f"A result for {n:,} rows", "Pass a Dask array, whose results are lazy.")
        joined = np.empty(n if width is None else (n, width), dtype)
        for index, part in enumerate(self.map(function, *args)):
            joined[self.edges[index] : self.edges[index + 1]] = part
        return joined
