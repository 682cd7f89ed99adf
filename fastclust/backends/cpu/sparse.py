"""The back end for Euclidean distance from sparse rows to dense centres."""

import numpy as np

from fastclust.backends.cpu.any_metric import AnyMetric, Tracker
from fastclust.backends.cpu.sampler import TableSampler
from fastclust.backends.cut import Cut
from fastclust.data import Block
from fastclust.metrics.sparse import CsrView, distance_tables
from fastclust_kernels.arrays import F64
from fastclust_kernels.distance import sparse
from fastclust_kernels.distance.table import nearest_two
from fastclust_kernels.layout import HEAD
from fastclust_kernels.runtime.threads import shares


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


class _SparseSampler(TableSampler):
    def _rows(self) -> CsrView:
        return CsrView(self._block.X)


class Sparse(AnyMetric):
    _tracker, _sampler = _SparseTracker, _SparseSampler
