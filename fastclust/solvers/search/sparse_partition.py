"""A partition of wide sparse rows, and the changes that improve it.

No change makes a dense centre, so each takes time in proportion to the rows' entries. Costs come
from inner products in float32: they guide a search that ends in an exact pass.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fastclust.backends import Cut
from fastclust.engine.problem import Problem
from fastclust.engine.sphere import OnSphere
from fastclust.support.work import calls, rows_per_call, slices, sparing_threads
from fastclust_kernels.arrays import F32, F64, I32, I64
from fastclust_kernels.local import agglomerate
from fastclust_kernels.local.sparse_moves import PANEL_STEP, add_up, sweep
from fastclust_kernels.runtime.threads import shares

_LARGEST = (
    1e12  # times the usual value; larger ones are clipped, or float32 products would overflow
)
_BATCHES, _LEAST_BATCH = 256, 16  # a batch's rows do not see each other's moves
_ENTRY_WORK = 8  # of one entry with one cluster, which is mostly the wait for memory
_RESOLVED = 1e-4  # a cost above this share of the rows' squared norms keeps three digits


def _conditioned(X: Any, on_sphere: bool) -> F32:
    """The stored values, around 1 in size, without the offsets of columns that every row has."""
    values = X.data.astype(np.float64)
    if not on_sphere and len(values):
        is_full = np.bincount(X.indices, minlength=X.shape[1]) == X.shape[0]
        if is_full.any():
            at = np.flatnonzero(is_full[X.indices]).reshape(X.shape[0], -1)
            values[at] -= np.median(values[at], axis=0)
        some = np.abs(values[:: 1 + len(values) // 1024])
        with np.errstate(over="ignore"):
            values /= np.median(some[some > 0]) if some.any() else 1.0
    conditioned: F32 = values.clip(-_LARGEST, _LARGEST, out=values).astype(np.float32)
    return conditioned


class Crowd(NamedTuple):
    """All that merging needs to know of some clusters."""

    labels: I32
    gram: F64
    """The inner products of their sums."""
    sizes: F64
    squares: F64
    """The sums of their rows' squared norms."""


class SparsePartition:
    """The rows that have weight, in random order, and each one's cluster, or -1 for an outlier."""

    def __init__(self, problem: Problem, most_clusters: int, rng: np.random.Generator) -> None:
        weights = problem.data.row_weights
        self.rows: I64 = rng.permutation(np.flatnonzero(weights))
        self._source, self._on_sphere = problem.data.all_rows(), isinstance(problem, OnSphere)
        self.n, X = len(self.rows), self._source[self.rows]
        self._starts, self._columns = (
            X.indptr.astype(np.int64),
            X.indices.astype(np.int32, copy=False),
        )
        self._values = _conditioned(X, self._on_sphere)
        X.data = np.square(self._values, dtype=np.float64)
        self._squares: F64 = X @ np.ones(X.shape[1])
        self._weights = weights[self.rows] / weights[self.rows].mean()
        self._m = problem.dropped_share * self.n
        """The weight to drop, now that the mean weight is 1."""
        self._memory = np.empty(X.shape[1] * (most_clusters + PANEL_STEP) + PANEL_STEP, np.float32)
        self.cap = 0.0 if self._m else math.inf
        """The price of the dearest kept row. While it is 0, as at first, a sweep drops no row."""
        self._prices = np.ones(self.n)
        """What a unit of each row's weight added to its cheapest cluster, in the last sweep."""
        self.relabel(np.full(self.n, -1, np.int32), 0)

    def _entries(self, rows: slice) -> tuple[I64, I32, F32, F64]:
        starts = self._starts[rows.start : rows.stop + 1]
        return starts, self._columns, self._values, self._weights[rows]

    def relabel(self, labels: I32, k: int) -> None:
        """Take these labels, and add up the clusters afresh."""
        d, width = self._source.shape[1], -(-k // PANEL_STEP) * PANEL_STEP
        aligned = self._memory[-self._memory.ctypes.data // self._memory.itemsize % PANEL_STEP :]
        self._panel = aligned[: d * width].reshape(d, width)
        self._panel.fill(0.0)
        self.labels, self.k, self._sizes, self._norms = labels, k, np.zeros(k), np.zeros(k)
        add_up(*self._entries(slice(0, self.n)), labels, self._panel, self._sizes, self._norms)

    def start_clusters(self, count: int, n: int, rng: np.random.Generator) -> None:
        """Give up to ``count`` of the first ``n`` rows a cluster each, drawn by their prices."""
        chances = self._weights[:n] * self._prices[:n].clip(max=self.cap or math.inf)
        if not len(rows := np.flatnonzero(chances > 0)):
            return
        if len(rows) > count:
            rows = rows[
                np.argpartition(rng.exponential(size=len(rows)) / chances[rows], count)[:count]
            ]
        self.labels[rows] = self.k + np.arange(len(rows))
        self.relabel(self.labels, self.k + len(rows))

    def sweep(self, n: int) -> float:
        """Move the first ``n`` rows by Hartigan's criterion. Return the relative gain."""
        row_work = _ENTRY_WORK * (1 + len(self._values) / self.n) * self._panel.shape[1]
        batch, gain = max(_LEAST_BATCH, n // _BATCHES), 0.0
        with sparing_threads(batch * row_work):
            for rows in slices(n, -(-rows_per_call(row_work) // batch) * batch):
                rows = slice(rows.start, min(rows.stop, n))
                gain += sweep(
                    *self._entries(rows), self._squares[rows], self._on_sphere, self.cap, batch,
                    shares(), self.labels[rows], self._prices[rows], self._panel, self._sizes,
                    self._norms,
                )  # fmt: skip
        prices, weights = self._prices[:n], self._weights[:n]
        self.cap = Cut.among(prices, weights, self._m * weights.sum() / self.n).threshold
        total = float((weights * prices.clip(max=self.cap)).sum())
        return gain / total if total > 0 else 0.0

    def _sums_of_squares(self) -> F64:
        sums = np.bincount(self.labels + 1, self._weights * self._squares, self.k + 1)
        return sums[1:].astype(np.float64)

    def crowd(self) -> Crowd:
        count, gram = self.k, np.zeros((self.k, self.k))
        for some in calls(count, _ENTRY_WORK * (self.n + len(self._values))):
            agglomerate.inner_products(
                self._panel, some.start, min(some.stop, count), shares(), gram
            )
        return Crowd(self.labels, gram, self._sizes, self._sums_of_squares())

    def merge(self, crowd: Crowd, k: int) -> None:
        """Merge the cheapest pairs, or drop light clusters at the cap, until at most ``k`` stay."""
        gram, sizes, squares = crowd.gram.copy(), crowd.sizes.copy(), crowd.squares.copy()
        count, room = len(sizes), self._m
        prices, mates = np.where(sizes > 0, -np.inf, np.inf), np.full(count, agglomerate.UNKNOWN)
        homes, surplus = np.arange(count, dtype=np.int32), range(np.count_nonzero(sizes) - k)
        for merges in calls(len(surplus), 2**10 * count):
            room = agglomerate.merge_cheapest(
                len(surplus[merges]), self._on_sphere, self.cap, room, gram, sizes, squares,
                prices, mates, homes,
            )  # fmt: skip
        numbers = np.append(np.cumsum(sizes > 0) - 1, -1).astype(np.int32)
        self.relabel(np.append(numbers[homes], np.int32(-1))[crowd.labels], int(numbers.max()) + 1)

    def cost(self) -> float:
        """That of the clusters, as if just the right weight were dropped, in a unit of its own."""
        sizes, norms = self._sizes, self._norms.clip(0)
        explained = 2 * np.sqrt(norms) - sizes if self._on_sphere else norms / sizes
        missing = self.n - self._m - sizes.sum()
        return float((self._sums_of_squares() - explained).sum()) + (
            missing * self.cap if self._m else 0.0
        )

    def is_resolved(self) -> bool:
        """Whether float32 could tell the rows apart, which it cannot in tight, distant clusters."""
        clipped = self._squares.max(where=self.labels >= 0, initial=0.0) > _LARGEST**2 / 2
        return not clipped and self.cost() > _RESOLVED * self._sums_of_squares().sum()

    def means(self) -> F64:
        """Exact, and in the rows' own units."""
        kept = self.labels >= 0
        labels, weights = self.labels[kept], self._weights[kept]
        parts = weights / np.bincount(labels, weights)[labels]
        members = csr_array((parts, (labels, self.rows[kept])), (self.k, self._source.shape[0]))
        means: F64 = (members @ self._source).toarray()
        return means
