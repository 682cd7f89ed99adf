"""One block of a Dask collection, as the worker that holds it sees it."""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastclust.data.base import UNIT_WEIGHTS, Block, LazyBlock, R
from fastclust.data.checks import as_rows, check_block, check_finite
from fastclust.data.dask.order import Fingerprint, fingerprint, first_order
from fastclust.data.memos import shrink
from fastclust_kernels.arrays import F64, I64, Floats, frozen
from fastclust_kernels.runtime.threads import serial

_MEMO_BYTES = 24  # for each row: a tracker's labels and bounds


class Layout(NamedTuple):
    """What all blocks have in common."""

    width: int
    dtype: np.dtype[Any]
    columns: tuple[Any, ...]
    weighted: bool = False
    """Whether each row is stored with its weight after it, so that the two move together."""

    @property
    def stored(self) -> "Layout":
        """The layout in which any weights are an ordinary column."""
        if not self.weighted:
            return self
        return Layout(self.width + 1, np.dtype(np.float64), (*self.columns, "sample_weight"))


class Call:
    """A function with all arguments but the block, in a form that Dask does not look into."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self.function, self.args = function, args

    def __call__(self, block: Block) -> Any:
        return self.function(block, *self.args)


def _as_stored(values: Any, layout: Layout, start: int, n: int, name: str = "X") -> Floats:
    if hasattr(values, "nnz"):
        raise TypeError("The blocks of a Dask array must be dense, but those of X are sparse.")
    rows = as_rows(values, layout.dtype)
    check_block(rows.shape, start, n, layout.width, name)
    return rows


def single_use(values: Any, layout: Layout, start: int, n: int, name: str) -> Block:
    """A checked block that belongs to no fit."""
    with serial():
        rows = _as_stored(values, layout, start, n, name)
        check_finite(rows, name, start, layout.columns)
    return Block(rows, UNIT_WEIGHTS, start, {})


class Partition:
    """A block's place among the rows, its weights and its memo, which never leaves a worker."""

    def __init__(self, layout: Layout, start: int, n: int, weights: F64 = UNIT_WEIGHTS) -> None:
        self.layout, self.start, self.n, self.weights = layout, start, n, weights
        self.allowance, self.keeps_order = np.inf, False
        self.memo: dict[str, Any] = {}
        self._verified: weakref.ref[Any] | None = None  # a persisted block is compared only once
        self._indices: I64 | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "memo": {}, "_verified": None, "_indices": None}

    def __sizeof__(self) -> int:
        """Declare the memo to come, so that a worker that is short of memory evicts it."""
        return self.n * _MEMO_BYTES + self.weights.nbytes

    def _read(self, values: Any, first: Fingerprint | None) -> tuple[Floats, Fingerprint | None]:
        layout, new = self.layout, None
        rows = _as_stored(values, layout.stored, self.start, self.n)
        if first is None:
            check_finite(rows, "X", self.start, layout.stored.columns)
            new, self._indices = fingerprint(rows), None
            new = new if self.keeps_order else new._replace(hashes=None)
        elif self._verified is None or self._verified() is not values:
            self._indices = first_order(rows, first, self.start)
        self._verified = weakref.ref(values) if isinstance(values, np.ndarray) else None
        if self._indices is not None:
            rows = rows.take(self._indices, axis=0)
        return as_rows(rows[:, : layout.width], layout.dtype), new

    def run(
        self, values: Any, call: Callable[[Block], R], first: Fingerprint | None
    ) -> tuple[R, Fingerprint | None]:
        """Apply ``call`` to the rows in their ``first`` order. A first reading gives a fingerprint.

        It uses this thread alone: Dask already runs a block on each thread.
        """
        new = None

        def read() -> Floats:
            nonlocal new
            rows, new = self._read(values, first)
            return rows

        with serial():
            result = call(LazyBlock(read, self.n, frozen(self.weights), self.start, self.memo))
        shrink(self.memo, self.allowance * self.n)
        return result, new
