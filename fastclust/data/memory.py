"""Rows that are all in memory."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastclust.data.base import UNIT_WEIGHTS, Block, Data, R
from fastclust_kernels.arrays import F64, I64, frozen
from fastclust_kernels.prepare.copies import copy_rows

_MOST_ROWS = 2**31 - 1  # kernels list a block's rows in 32 bits
_SHARED_COPY = 2**15  # values


def take_rows(X: Any, rows: I64) -> Any:
    """``X[rows]`` for a C-contiguous matrix, on all threads if the copy is large."""
    if len(rows) * X.shape[1] < _SHARED_COPY or not 0 <= rows.min() <= rows.max() < len(X):
        return X.take(rows, axis=0)
    taken, rows = np.empty((len(rows), X.shape[1]), X.dtype), np.ascontiguousarray(rows, np.int64)
    copy_rows(X, rows, rows[:0], taken)
    return taken


class InMemory(Data):
    """One block, which is the caller's own array if that is C-contiguous."""

    resident = True

    def __init__(self, X: Any, weights: F64 = UNIT_WEIGHTS) -> None:
        if X.shape[0] > _MOST_ROWS:
            raise ValueError(
                f"X has {X.shape[0]:,} rows, and the limit in memory is {_MOST_ROWS:,}. "
                "Pass a memory map, which is read in blocks."
            )
        self.shape, self.dtype, self.weights = X.shape, X.dtype, frozen(weights)
        self.sparse = not isinstance(X, np.ndarray)
        self._block = Block(X if self.sparse else frozen(X), self.weights, 0, {})

    @property
    def row_entries(self) -> float:
        return float(self._block.X.size / self.shape[0])

    def map(self, function: Callable[..., R], *args: Any) -> list[R]:
        return [function(self._block, *args)]

    def take(self, rows: I64) -> Any:
        X = self._block.X
        return X[rows] if self.sparse else take_rows(X, rows)

    def per_row(
        self, function: Callable[..., Any], *args: Any, dtype: Any, width: int | None = None
    ) -> Any:
        return function(self._block, *args)

    def all_rows(self) -> Any:
        return self._block.X

    def whole(self) -> Block:
        return self._block
