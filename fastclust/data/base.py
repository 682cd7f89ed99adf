"""The seam between solvers and storage."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from fastclust.support.progress import Watch, unwatched
from fastclust_kernels.arrays import F64, I64, Floats, frozen

R = TypeVar("R")

UNIT_WEIGHTS: F64 = frozen(np.empty(0))
"""An empty array stands for unit weights, in Python as in the kernels."""
_SPARSE_FROM = 16  # columns for each entry of a row
_ONE = frozen(np.ones(1))


def _spelt_out(weights: F64, n: int) -> F64:
    """A read-only weight for each row. Unit weights still take no memory."""
    return weights if len(weights) else np.ndarray((n,), np.float64, _ONE, 0, (0,))


class Block:
    """Consecutive rows, ready for the kernels: finite, C-contiguous and read-only.

    ``memo`` is a cache that a form may keep between passes or lose at any time. So a function
    of a block must give the same answer when it finds ``memo`` empty.
    """

    def __init__(self, X: Any, weights: F64, start: int, memo: dict[str, Any]) -> None:
        self.X, self.weights, self.start, self.memo = X, weights, start, memo
        self.n: int = X.shape[0]

    @property
    def row_weights(self) -> F64:
        return _spelt_out(self.weights, self.n)

    def weights_at(self, rows: Any) -> F64:
        """A new array of some rows' weights."""
        weights: F64 = self.row_weights[rows]
        return weights


class LazyBlock(Block):
    """A block that is read only if ``X`` is asked for, since ``memo`` may hold the answer."""

    def __init__(
        self, read: Callable[[], Any], n: int, weights: F64, start: int, memo: dict[str, Any]
    ) -> None:
        self._read, self.n, self.weights, self.start, self.memo = read, n, weights, start, memo

    @functools.cached_property
    def X(self) -> Any:
        return self._read()

    @property
    def was_read(self) -> bool:
        return "X" in vars(self)


def by_block(rows: I64, edges: I64) -> Iterator[tuple[int, I64]]:
    """Give each block that holds some of ``rows``, and their places in that list."""
    if len(rows) and not 0 <= rows.min() <= rows.max() < edges[-1]:
        raise IndexError(f"X has {edges[-1]} rows, not rows {rows.min()} to {rows.max()}.")
    order = np.argsort(rows, kind="stable")
    ends = np.searchsorted(rows[order], edges)
    for index in np.flatnonzero(np.diff(ends)).tolist():
        yield index, order[ends[index] : ends[index + 1]]


class Data(ABC):
    """Weighted rows, wherever they are stored."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    weights: F64 = UNIT_WEIGHTS
    resident = False
    """Whether ``whole`` works, so that passes are cheap."""
    report_rows = 2**20
    """The most values that one block may hand back during a selection."""
    sparse = False
    """Whether blocks and taken rows are SciPy CSR arrays."""
    lazy = False
    """Whether ``per_row`` only plans its result, which then takes no memory here."""
    rereads = False
    """Whether each pass fetches the rows anew, so that it pays to remember what saves one."""
    watch: Watch = staticmethod(unwatched)
    """Told how many of how many rows a pass has covered, where passes are slow."""

    @abstractmethod
    def map(self, function: Callable[..., R], *args: Any) -> Iterable[R]:
        """Give ``function(block, *args)`` for every block that has rows, in row order.

        The function, its arguments and its result may be pickled, and should be small.
        """

    @abstractmethod
    def take(self, rows: I64) -> Any:
        """Return a copy of the given rows, in the given order."""

    @abstractmethod
    def per_row(
        self, function: Callable[..., Any], *args: Any, dtype: Any, width: int | None = None
    ) -> Any:
        """Join the arrays that ``function`` gives for the blocks, ``width`` values to a row.

        The function must not depend on the weights.
        """

    def labels(self, function: Callable[..., Any], *args: Any, last_tie: int) -> Any:
        """``per_row`` for int32 labels, whose ties are broken by the number of the row.

        The function may use ``block.start`` only to tell the rows after row ``last_tie`` from the
        others. A form whose rows can come back in another order needs to know that.
        """
        return self.per_row(function, *args, dtype=np.int32)

    @property
    def width(self) -> int:
        """The number of columns. Unlike ``shape``, it never needs a pass that counts rows."""
        return self.shape[1]

    @property
    def row_entries(self) -> float:
        """The values stored for an average row, which is what a distance costs."""
        return self.width

    @property
    def is_mostly_zeros(self) -> bool:
        """Whether the rows are so sparse that passes over a dense copy would be slower."""
        return self.sparse and self.width > _SPARSE_FROM * (self.row_entries + 1)

    def room_for(self, count: int) -> Floats:
        """An uninitialised array for a dense copy of so many rows."""
        return np.empty((count, self.width), self.dtype)

    def all_rows(self) -> Any:
        """Return all rows at once, copied if need be."""
        return self.take(np.arange(self.shape[0]))

    def whole(self) -> Block:
        """Return all rows as one block."""
        raise ValueError(
            "This method needs all rows at once, but X is read in blocks. "
            "Load it with numpy.array(X), or fit a sample of its rows."
        )

    def weights_in_order(self, sample_weight: Any) -> Any:
        """Return the user's weights in the order in which this form numbers its rows."""
        return sample_weight

    def in_place(self) -> tuple[Floats, Floats] | None:
        """Dense rows in memory, if there are such, and the factors that make them this data's.

        There is a factor for each row, or a single one for all.
        """
        dense = self.resident and not self.sparse
        return (self.whole().X, np.ones(1, self.dtype)) if dense else None

    def loaded(self) -> "Data":
        """Return these rows in a form whose ``whole`` works, or refuse before reading any."""
        self.whole()
        return self

    @property
    def row_weights(self) -> F64:
        return _spelt_out(self.weights, self.shape[0])

    @functools.cached_property
    def total_weight(self) -> float:
        return float(self.weights.sum()) if len(self.weights) else float(self.shape[0])

    @functools.cached_property
    def counts_rows(self) -> bool:
        """Whether every weight is a whole number of repeats."""
        return not len(self.weights) or bool((self.weights == np.rint(self.weights)).all())

    @property
    def weight_of_a_row(self) -> float:
        """The weight that counts as one row. Fractional weights have no unit of their own."""
        return 1.0 if self.counts_rows else self.total_weight / int(np.count_nonzero(self.weights))

    @functools.cached_property
    def _running_weight(self) -> F64:
        return np.cumsum(self.weights)

    def draw_rows(self, count: int, rng: np.random.Generator) -> I64:
        """Draw rows in proportion to their weights, with replacement."""
        if not len(self.weights):
            return rng.integers(self.shape[0], size=count)
        return self._rows_at(rng.random(count))

    def spread_rows(self, count: int, rng: np.random.Generator) -> I64:
        """Draw one row from each of ``count`` runs of equal weight, so in the order of the rows."""
        return self._rows_at((np.arange(count)[::-1] + rng.random(count)) / count)

    def _rows_at(self, shares: F64) -> I64:
        """The rows after which these shares of the weight are left."""
        if not len(self.weights):
            return ((1.0 - shares) * self.shape[0]).astype(np.int64).clip(max=self.shape[0] - 1)
        ends = self._running_weight
        rows: I64 = np.searchsorted(ends, np.maximum(1.0 - shares, 2.0**-53) * ends[-1])
        return rows

    @functools.cached_property
    def pilot_rows(self) -> I64:
        n, d = self.shape
        size = max(1024, min(int(n ** (2 / 3)) // 2, 2**22 // d))
        return np.sort(self.draw_rows(size, np.random.default_rng(0)))

    @functools.cached_property
    def pilot(self) -> Block:
        """A fixed sample in memory, drawn by weight, from which to guess without a pass."""
        X = self.take(self.pilot_rows)
        return Block(X if self.sparse else frozen(X), UNIT_WEIGHTS, 0, {})
