"""Euclidean distance from sparse rows to dense centres."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fastclust.data import Block, Data
from fastclust.metrics.base import Cut, Homes, Metric, Tracker, slices
from fastclust.metrics.euclidean import EUCLIDEAN
from fastclust_kernels.arrays import F64, I64, frozen
from fastclust_kernels.distance import sparse
from fastclust_kernels.distance.table import nearest_two
from fastclust_kernels.runtime.jit import threads
from fastclust_kernels.update.sums import HEAD

_TABLE_ENTRIES, _WORK_PER_CALL = 2**20, 5 * 10**8


class _Run:
    """The arrays of a CSR matrix. Its slices are views, where SciPy's would be copies."""

    def __init__(self, X: Any, rows: slice = slice(None)) -> None:
        start, stop, _ = rows.indices(X.shape[0])
        self.indptr, self.indices, self.data = X.indptr[start : stop + 1], X.indices, X.data
        self.shape = stop - start, X.shape[1]

    def __getitem__(self, rows: slice) -> "_Run":
        return _Run(self, rows)

    @property
    def arrays(self) -> tuple[Any, Any, Any]:
        return frozen(self.indptr), frozen(self.indices), frozen(self.data)


def _tables(X: Any, centers: F64) -> Iterator[tuple[slice, F64]]:
    """Give runs of rows and their distances, packing the centres once."""
    (k, d), n = centers.shape, X.shape[0]
    centers, norms = frozen(centers), np.empty((k, sparse.NORM_COLUMNS))
    slots, panel = np.empty(d, np.int32), np.empty((d, -(-k // 4) * 4))
    sparse.pack(centers, norms, slots, panel)
    entries = 1 + int(X.indptr[-1] - X.indptr[0]) // max(n, 1)
    for rows in slices(n, min(_TABLE_ENTRIES, _WORK_PER_CALL // entries) // k):
        run = _Run(X, rows)
        table = np.empty((run.shape[0], k))
        sparse.distances(*run.arrays, centers, norms, slots, panel, threads(), table)
        yield rows, table


class SparseTracker(Tracker):
    """Exact distances. Its sums of differences are those of k-means."""

    def follow(self, block: Block, centers: F64) -> None:
        for rows, table in _tables(block.X, centers):
            nearest_two(frozen(table), self.labels[rows], self.distances[rows], self.second[rows])
        self.work += block.n * self.k

    def tally(self, block: Block, power: int, cut: Cut) -> F64:
        head = super().tally(block, power, cut)
        if power != 2:
            return head
        sums = np.empty((self.k, HEAD + self.centers.shape[1]))
        sums[:, :HEAD] = head
        _, row, kept = cut.within(block)
        boundary = row, int(self.labels[row]) if 0 <= row < block.n else -1, kept
        sparse.sum_differences(
            *_Run(block.X).arrays, block.weights, self.centers, self.counted, boundary,
            threads(), sums,
        )  # fmt: skip
        return sums


class SparseEuclidean(Metric):
    name = "euclidean, sparse"
    tracker: type[Tracker] = SparseTracker

    def distances(self, X: Any, centers: F64) -> F64:
        joined = np.empty((X.shape[0], len(centers)))
        for rows, table in _tables(X, centers):
            joined[rows] = table
        return joined

    def as_centers(self, rows: Any, indices: I64) -> Any:
        return rows.astype(np.float64).toarray()

    def to_rows(self, X: Any, rows: Any, indices: I64) -> F64:
        to_few = super().to_rows
        return np.hstack([to_few(X, rows[at], indices[at]) for at in slices(len(indices), 8)])

    def gains(
        self, block: Block, candidates: F64, distances: F64, cap: float, power: int, homes: Homes
    ) -> tuple[F64, Callable[[int], None]]:
        views = Block(_Run(block.X), block.weights, block.start, {})
        return super().gains(views, candidates, distances, cap, power, homes)


def euclidean_for(data: Data) -> Metric:
    """The Euclidean metric that can read the rows of ``data``."""
    return SparseEuclidean() if data.sparse else EUCLIDEAN
