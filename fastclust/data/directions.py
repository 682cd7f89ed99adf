"""Other data's rows at unit length, computed a block at a time, for cosine k-means."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from fastclust.data.base import Block, Data, LazyBlock, R
from fastclust.data.memos import allowance_per_row, shrink
from fastclust.support.work import slices
from fastclust_kernels.arrays import F64, I64, Floats, frozen
from fastclust_kernels.prepare.unit_rows import unit_rows, unit_sparse_rows

OFF_THE_SPHERE = 4.0
"""A row of zeros stands here on the first axis: farther from any direction than its opposite is."""
_BLOCK_VALUES = 2**21
_NO_ROWS: I64 = np.empty(0, np.int64)


def no_direction(row: int) -> str:
    return f"Row {row} of X is all zeros, so it has no direction for metric='cosine'."


def to_unit_length(X: Any, out: Floats | None = None) -> tuple[Any, I64]:
    """Return the directions of dense or CSR rows, and which rows are zeros. ``out`` is dense."""
    lengths = np.empty(X.shape[0])
    if not sparse.issparse(X):
        unit_rows(frozen(X), lengths, units := np.empty(X.shape, X.dtype) if out is None else out)
        units[zeros := np.flatnonzero(lengths == 0), 0] = OFF_THE_SPHERE
        return frozen(units), zeros
    unit_sparse_rows(frozen(X.indptr), frozen(X.data), lengths, values := np.empty_like(X.data))
    rows = sparse.csr_array((values, X.indices, X.indptr), X.shape)
    if len(zeros := np.flatnonzero(lengths == 0)):
        far = np.full(len(zeros), OFF_THE_SPHERE, X.dtype)
        rows = rows + sparse.csr_array((far, (zeros, 0 * zeros)), X.shape)
    return rows, zeros


def _zeros(block: Block) -> I64:
    X = block.X
    filled = X.count_nonzero(axis=1) > 0 if sparse.issparse(X) else X.any(axis=1)
    return block.start + np.flatnonzero(~filled)


def _read(block: Block, allows_zeros: bool, out: Floats | None = None) -> Any:
    units, zeros = to_unit_length(block.X, out)
    if len(zeros) and not allows_zeros:
        raise ValueError(f"{no_direction(block.start + zeros[0])} Remove it, or set n_outliers.")
    return units


def _on_directions(
    block: Block, allows_zeros: bool, set_aside: I64, function: Callable[..., R], *args: Any
) -> R:
    weights = block.weights
    if len(set_aside):
        weights = block.row_weights.copy()
        own = set_aside[(block.start <= set_aside) & (set_aside < block.start + block.n)]
        weights[own - block.start] = 0.0
    read = functools.partial(_read, block, allows_zeros)
    return function(LazyBlock(read, block.n, frozen(weights), block.start, block.memo), *args)


class _Sliced(Data):
    """Rows in memory as several blocks, so that their directions never take much more."""

    def __init__(self, source: Data) -> None:
        self._X, self.shape, self.weights = source.whole().X, source.shape, source.weights
        # Each block of sparse rows must outweigh the dense centres that it meets.
        values = max(_BLOCK_VALUES, 32 * source.width * source.sparse)
        self._parts = list(slices(self.shape[0], values / max(1.0, source.row_entries)))
        self._memos: list[dict[str, Any]] = [{} for _ in self._parts]
        row_bytes = int(source.row_entries * source.dtype.itemsize)
        self._allowance = allowance_per_row(self.shape[0], row_bytes)

    def map(self, function: Callable[..., R], *args: Any) -> Iterator[R]:
        for part, memo in zip(self._parts, self._memos, strict=True):
            n, read = min(part.stop, self.shape[0]) - part.start, lambda part=part: self._X[part]
            result = function(LazyBlock(read, n, self.weights[part], part.start, memo), *args)
            shrink(memo, self._allowance * n)
            yield result

    def take(self, rows: I64) -> Any:
        return self._X[rows]

    def per_row(
        self, function: Callable[..., Any], *args: Any, dtype: Any, width: int | None = None
    ) -> Any:
        joined = np.empty(self.shape[0] if width is None else (self.shape[0], width), dtype)
        for part, values in zip(self._parts, self.map(function, *args), strict=True):
            joined[part] = values
        return joined


class Directions(Data):
    """A row of zeros is an error, unless it is allowed. It then lies ``OFF_THE_SPHERE``."""

    rereads = True

    def __init__(self, source: Data, allows_zeros: bool) -> None:
        self._source, self._blocks = source, _Sliced(source) if source.resident else source
        self._allows_zeros, self._set_aside = allows_zeros, _NO_ROWS
        self.dtype, self.weights, self.sparse = source.dtype, source.weights, source.sparse
        self.lazy, self.report_rows = source.lazy, source.report_rows

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return self._source.shape

    @property
    def width(self) -> int:
        return self._source.width

    @property
    def row_entries(self) -> float:
        return self._source.row_entries

    def set_zeros_aside(self) -> tuple[I64, F64]:
        """Take the weight from the rows of zeros. Return those rows, and what they weighed."""
        zeros = self._set_aside = np.concatenate(list(self._blocks.map(_zeros)))
        if len(zeros):
            weights = self._source.row_weights.copy()
            weights[zeros] = 0.0
            self.weights = frozen(weights)
        return zeros, self._source.row_weights[zeros]

    def _wrapped(self, function: Callable[..., Any], *args: Any) -> tuple[Any, ...]:
        self._blocks.watch = self.watch
        return _on_directions, self._allows_zeros, self._set_aside, function, *args

    def map(self, function: Callable[..., R], *args: Any) -> Iterable[R]:
        return self._blocks.map(*self._wrapped(function, *args))

    def per_row(
        self, function: Callable[..., Any], *args: Any, dtype: Any, width: int | None = None
    ) -> Any:
        return self._blocks.per_row(*self._wrapped(function, *args), dtype=dtype, width=width)

    def labels(self, function: Callable[..., Any], *args: Any, last_tie: int) -> Any:
        return self._blocks.labels(*self._wrapped(function, *args), last_tie=last_tie)

    def _room(self, count: int) -> Floats | None:
        return None if self.sparse else self._source.room_for(count)

    def take(self, rows: I64) -> Any:
        return to_unit_length(self._blocks.take(rows), self._room(len(rows)))[0]

    def all_rows(self) -> Any:
        rows = Block(self._source.all_rows(), self.weights, 0, {})
        return _read(rows, self._allows_zeros, self._room(rows.n))

    def in_place(self) -> tuple[Floats, Floats] | None:
        if not (held := self._source.in_place()):
            return None
        X, lengths = held[0], np.empty(self.shape[0])
        unit_rows(X, lengths, np.empty((len(X), 0), X.dtype))
        lengths[self._set_aside] = 1.0
        extreme = not ((lengths > 1e-30) & (lengths < 1e30)).all()
        return None if extreme else (X, (1 / lengths).astype(X.dtype))
