"""The back end for Euclidean distance from sparse rows to dense centres."""

import numpy as np

from fastclust.backends.cpu.any_metric import AnyMetric, TrackedAssignment, Tracker
from fastclust.backends.cpu.sampler import TableSampler
from fastclust.backends.cut import Cut
from fastclust.data import Block
from fastclust.metrics.sparse import CsrView, distance_tables
from fastclust_kernels.arrays import F64
from fastclust_kernels.distance import sparse
from fastclust_kernels.distance.table import nearest_two
from fastclust_kernels.layout import HEAD, WEIGHT
from fastclust_kernels.runtime.threads import shares
from fastclust_kernels.update.sparse_hartigan import transfer_sparse


class _SparseTracker(Tracker):
    """Exact distances. Its sums of differences are those of k-means."""

    def reassign(self, block: Block, centers: F64) -> None:
        for rows, table in distance_tables(block.X, centers):
            nearest_two(table, self.labels[rows], self.distances[rows], self.second[rows])

    def sums(self, block: Block, power: int, cut: Cut) -> F64:
        head = super().sums(block, power, cut)
        if power != 2:
            return head
        sums = np.empty((self.k, HEAD + self.centers.shape[1]))
        sums[:, :HEAD] = head
        boundary = cut.row, int(self.labels[cut.row]) if 0 <= cut.row < block.n else -1, cut.kept
        sparse.sum_differences(
            *CsrView(block.X).arrays, block.weights, self.centers, self.counted, boundary,
            shares(), sums,
        )  # fmt: skip
        return sums


class _SparseAssignment(TrackedAssignment):
    def move_single_rows(self, cut: Cut, sums: F64, means: F64) -> float:
        if len(means) == 1:  # there is no second centre, and the distance to it is infinite
            return 0.0
        block, tracker, sizes = self._block, self._tracker, sums[:, WEIGHT].copy()
        labels = self.labels(cut.without_boundary())
        rows = np.flatnonzero((labels >= 0) & (block.row_weights > 0))
        homes, weights = labels[rows], block.weights_at(rows)
        # Leaving saves more than a row's squared distance, and joining costs less than its own.
        saved = tracker.distances[rows] ** 2 * sizes[homes] * (sizes.min() + weights)
        torn = saved > tracker.second[rows] ** 2 * sizes.min() * (sizes[homes] - weights)
        X, weights = block.X[rows[torn]], weights[torn]
        routes = np.repeat(homes[torn, None], 2, axis=1).astype(np.int64)
        for part, table in distance_tables(X, tracker.centers):
            table *= np.sqrt(sizes / (sizes + weights[part, None]))
            table[np.arange(len(table)), routes[part, 0]] = np.inf
            routes[part, 1] = table.argmin(axis=1)
        norms, factors = np.einsum("jc,jc->j", means, means), np.ones(len(means))
        gain = transfer_sparse(
            X.indptr.astype(np.int64), X.indices.astype(np.int64), X.data.astype(np.float64),
            weights, routes, sizes, norms, factors, means,
        )  # fmt: skip
        means *= factors[:, None]
        return gain


class _SparseSampler(TableSampler):
    def _rows(self) -> CsrView:
        return CsrView(self._block.X)


class Sparse(AnyMetric):
    _tracker, _assignment, _sampler = _SparseTracker, _SparseAssignment, _SparseSampler
