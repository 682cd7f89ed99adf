"""One block of a Dask collection, as the worker that holds it sees it."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastclust.data.base import UNIT_WEIGHTS, LazyBlock, R
from fastclust.data.checks import as_rows, check_block, check_finite
from fastclust.data.memos import shrink
from fastclust_kernels.arrays import F64, Floats, frozen
from fastclust_kernels.runtime.threads import serial

_MEMO_BYTES = 24  # for each row: a tracker's labels and bounds


class Layout(NamedTuple):
    """What all blocks have in common."""

    width: int
    dtype: np.dtype[Any]
    columns: tuple[Any, ...]


def frame_rows(layout: Layout, index: int, frame: Any) -> Floats:
    """Convert a partition of a data frame."""
    if tuple(frame.columns) != layout.columns:
        raise ValueError(
            f"X should have the {layout.width} columns {list(layout.columns)}, but partition "
            f"{index} has the {frame.shape[1]} columns {list(frame.columns)}."
        )
    return np.ascontiguousarray(frame.to_numpy(layout.dtype, na_value=np.nan))


class Partition:
    """A block's place among the rows, its weights and its memo, which never leaves a worker."""

    def __init__(self, layout: Layout, start: int, n: int, weights: F64 = UNIT_WEIGHTS) -> None:
        self.layout, self.start, self.n, self.weights = layout, start, n, weights
        self.name, self.allowance, self.checked = "X", np.inf, False
        self.memo: dict[str, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "memo": {}}

    def __sizeof__(self) -> int:
        """Declare the memo to come, so that a worker that is short of memory evicts it."""
        return self.n * _MEMO_BYTES + self.weights.nbytes

    def _read(self, values: Any) -> Floats:
        if hasattr(values, "nnz"):
            raise TypeError("The blocks of a Dask array must be dense, but those of X are sparse.")
        rows = as_rows(values, self.layout.dtype)
        check_block(rows.shape, self.start, self.n, self.layout.width, self.name)
        if not self.checked:
            check_finite(rows, self.name, self.start, self.layout.columns)
            self.checked = True
        return rows

    def run(self, values: Any, call: Callable[[LazyBlock], R]) -> R:
        """Apply ``call`` on this thread alone: Dask already runs a block on each thread."""
        read = functools.partial(self._read, values)
        with serial():
            result = call(LazyBlock(read, self.n, frozen(self.weights), self.start, self.memo))
        shrink(self.memo, self.allowance * self.n)
        return result
