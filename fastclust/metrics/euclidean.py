"""Euclidean distance between dense rows."""

from typing import Any

import numpy as np

from fastclust.metrics.base import Metric
from fastclust.support.work import EXACT, calls, scans
from fastclust_kernels.arrays import F64, I32, Floats, frozen
from fastclust_kernels.assign.few_nearest import few_nearest
from fastclust_kernels.distance.gram import WIDTH
from fastclust_kernels.distance.serving import label_rows, table_by_products
from fastclust_kernels.distance.table import euclidean
from fastclust_kernels.runtime.threads import shares

_FEW_ROWS = 8  # fewer do not repay packing the centres
_PRODUCTS_FROM = 16  # columns; with fewer, exact differences are as quick
_LONGEST_LIST = 512  # of nearest centres: they are kept in order by insertion, in quadratic time
_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


class Euclidean(Metric):
    name = "euclidean"

    def distances(self, X: Any, centers: F64) -> F64:
        X, centers, table = frozen(X), frozen(centers), np.empty((len(X), len(centers)))
        for rows in calls(len(X), EXACT * max(1, centers.size)):
            euclidean(X[rows], centers, table[rows])
        return table

    def table(self, X: Any, centers: F64) -> Floats:
        (k, d), n = centers.shape, len(X)
        if n < _FEW_ROWS or d < _PRODUCTS_FROM:
            return super().table(X, centers)
        with np.errstate(over="ignore", invalid="ignore"):  # the kernel measures what overflows
            origin = np.median(centers[:: 1 + k // 9], axis=0)
            shifted = np.pad(centers - origin, ((0, -k % WIDTH), (0, 0)))
            norms = np.einsum("jc,jc->j", shifted, shifted)
        norms[k:] = np.inf
        panels = frozen(shifted.reshape(-1, WIDTH, d).mT)
        table = np.empty((n, k), X.dtype)
        for rows in scans(n, 4 * k, d):
            table_by_products(X[rows], centers, origin, panels, norms, table[rows])
        return table

    def nearest(self, X: Any, centers: F64, count: int, exact: bool = True) -> tuple[F64, I32]:
        """Unless they must be ``exact``, the distances may be up to a hundredth too low."""
        if len(X) < _FEW_ROWS or count > _LONGEST_LIST:
            return super().nearest(X, centers, count)
        distances, nearest = np.empty((len(X), count)), np.empty((len(X), count), np.int32)
        for rows in scans(len(X), *centers.shape):
            few_nearest(X[rows], centers, exact, shares(), distances[rows], nearest[rows])
        return distances, nearest

    def labels_of_few(self, X: Any, centers: Any, threshold: float) -> I32 | None:
        """Label a few rows at once, or give None if the arrays need any checking or converting."""
        alike = type(centers) is np.ndarray and X.dtype == centers.dtype and X.dtype in _FLOATS
        if not (
            alike and X.ndim == 2 and X.shape[1:] == centers.shape[1:] and 0 < len(X) < _FEW_ROWS
        ):
            return None
        if not all(array.flags.c_contiguous and array.flags.aligned for array in (X, centers)):
            return None
        labels = np.empty(len(X), np.int32)
        return labels if label_rows(X, centers, threshold, labels) else None


EUCLIDEAN = Euclidean()
