"""Rows that are all in memory."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastclust.data.base import UNIT_WEIGHTS, Block, Data, R
from fastclust_kernels.arrays import F64, I64, frozen


class InMemory(Data):
    """One block, which is the caller's own array if that is C-contiguous."""

    resident = True

    def __init__(self, X: Any, weights: F64 = UNIT_WEIGHTS) -> None:
        self.shape, self.dtype, self.weights = X.shape, X.dtype, frozen(weights)
        self.sparse = not isinstance(X, np.ndarray)
        self._block = Block(X if self.sparse else frozen(X), self.weights, 0, {})

    @property
    def row_entries(self) -> float:
        return float(self._block.X.size / self.shape[0])

    def map(self, function: Callable[..., R], *args: Any) -> list[R]:
        return [function(self._block, *args)]

    def take(self, rows: I64) -> Any:
        return self._block.X[rows]

    def per_row(
        self, function: Callable[..., Any], *args: Any, dtype: Any, width: int | None = None
    ) -> Any:
        return function(self._block, *args)

    def whole(self) -> Block:
        return self._block
