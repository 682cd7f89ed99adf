"""Centres prepared for Euclidean distance from dense and sparse rows."""

import contextlib
import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastclust.metrics.base import least_in_rows
from fastclust.metrics.euclidean import EUCLIDEAN, LONGEST_LIST, ProductPanels
from fastclust.metrics.lower import on_cache_lines
from fastclust.metrics.prepared.base import Prepared, finite
from fastclust.metrics.prepared.lanes import Lanes
from fastclust.metrics.sparse import PackedCenters
from fastclust.support.work import distance_work, scans, slices, sparing_threads
from fastclust_kernels.arrays import F64, I32, Floats
from fastclust_kernels.assign import hamerly
from fastclust_kernels.runtime.threads import shares

BULK = 512
"""Rows from which the screen of the fit, with a row in each lane, repays packing the centres."""
_RUN = 2**16  # rows whose bounds are held at a time, so that these stay in the cache
_WIDE = 64  # columns from which that screen's products also beat the lanes' differences for lists
FLOAT32 = np.dtype(np.float32)


class EuclideanCenters(Prepared):
    """Each layout of the centres is made when a call first needs it."""

    def __init__(self, centers: F64) -> None:
        super().__init__(EUCLIDEAN, on_cache_lines(centers))
        self._row_work = self.k * distance_work(centers.shape[1])

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets only the centres, since its registers may have another width."""
        return type(self), (self.centers,)

    @functools.cached_property
    def _lanes(self) -> Lanes:
        return Lanes(self.centers)

    @functools.cached_property
    def _for_products(self) -> ProductPanels:
        return ProductPanels(self.centers)

    @functools.cached_property
    def _for_sparse(self) -> PackedCenters:
        return PackedCenters(self.centers)

    def _sparing_threads_for_sparse(self, X: Any) -> contextlib.AbstractContextManager[None]:
        return sparing_threads(X.shape[0] * self._for_sparse.row_work(X))

    def _screened(self, X: Floats, threshold: float | None) -> NDArray[Any]:
        """The labels at a threshold, or without one the distances. Bounds are kept for one run."""
        centers, runs = self.centers, -(-len(X) // _RUN)
        joined = np.empty(len(X), np.float64 if threshold is None else np.int32)
        floor = max(threshold or 0.0, 0.0)  # distances must be exact from here up
        size = -(-len(X) // runs)
        scratch, bounds = np.empty(size, np.int32), np.empty((2, size))
        with sparing_threads(size * self._row_work):
            for run in slices(len(X), size):
                block, work = X[run], np.empty(shares(), np.int64)
                labels, (upper, lower) = scratch[: len(block)], bounds[:, : len(block)]
                for rows in scans(len(block), *centers.shape):
                    hamerly.reassign(
                        block[rows], centers[:0], centers, labels[rows], upper[rows], lower[rows],
                        lower[:0], None, work,
                    )  # fmt: skip
                if not upper.max() < math.inf:  # only a finite row has a finite bound
                    finite(X)
                if floor < math.inf:
                    hamerly.refresh(block, centers, labels, floor, 1, shares(), upper)
                joined[run] = upper if threshold is None else labels
                if threshold is not None and threshold < math.inf:
                    joined[run][upper > threshold] = -1
        return joined

    def nearest(self, X: Any, count: int) -> tuple[F64, I32]:
        if not isinstance(X, np.ndarray):
            with self._sparing_threads_for_sparse(X):
                return least_in_rows(self._for_sparse.tables(X), X.shape[0], count)
        is_large = len(X) >= BULK and X.shape[1] >= _WIDE
        if count > LONGEST_LIST or (is_large and not self._lanes.lists_by_products):
            return super().nearest(X, count)
        return self._lanes.nearest(X, count)

    def distances(self, X: Any) -> F64:
        if not isinstance(X, np.ndarray):
            return super().distances(X)
        if len(X) < BULK:
            return self._lanes.nearest(X, 1)[0].ravel()
        return self._screened(X, None)

    def labels(self, X: Any, threshold: float) -> I32:
        if not isinstance(X, np.ndarray):
            return super().labels(X, threshold)
        if len(X) < BULK:
            return self._lanes.nearest(X, 1, threshold)[1].ravel()
        return self._screened(X, threshold)

    def table(self, X: Any) -> Floats:
        if not isinstance(X, np.ndarray):
            with self._sparing_threads_for_sparse(X):
                sparse_table: Floats = self._for_sparse.table(X, X.dtype)
            return sparse_table
        if X.dtype == FLOAT32 and self._lanes.is_exact:
            return self._lanes.table(X)
        return self._for_products.table(finite(X))
