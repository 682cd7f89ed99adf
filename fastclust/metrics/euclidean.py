"""Euclidean distance between dense rows."""

from typing import Any

import numpy as np

from fastclust.metrics.base import Metric
from fastclust.metrics.launching import SHORT, serial_twin
from fastclust.support.work import EXACT, calls, scan_work, scans
from fastclust_kernels.arrays import F64, I32, Floats, frozen
from fastclust_kernels.assign.few_nearest import few_nearest
from fastclust_kernels.distance.gram import WIDTH
from fastclust_kernels.distance.serving import table_by_products
from fastclust_kernels.distance.table import euclidean
from fastclust_kernels.runtime.threads import shares

_FEW_ROWS = 8  # fewer do not repay packing the centres
LONGEST_LIST = 512
"""Of nearest centres: they are kept in order by insertion, in quadratic time."""


class ProductPanels:
    """Centres laid out for tables of distances that come from float64 products."""

    def __init__(self, centers: F64) -> None:
        (k, d), centers = centers.shape, np.asarray(centers, np.float64)
        with np.errstate(over="ignore", invalid="ignore"):  # the kernel measures what overflows
            origin = np.median(centers[:: 1 + k // 9], axis=0)
            shifted = np.pad(centers - origin, ((0, -k % WIDTH), (0, 0)))
            norms = np.einsum("jc,jc->j", shifted, shifted)
        norms[k:] = np.inf
        panels = frozen(shifted.reshape(-1, WIDTH, d).mT)
        self._arrays = frozen(centers), frozen(origin), panels, frozen(norms)

    def table(self, X: Floats) -> Floats:
        k, d = self._arrays[0].shape
        table = np.empty((len(X), k), X.dtype)
        if scan_work(len(X), 4 * k, d) < SHORT:
            serial_twin(table_by_products, X.dtype)(np.ascontiguousarray(X), *self._arrays, table)
            return table
        for rows in scans(len(X), 4 * k, d):
            table_by_products(X[rows], *self._arrays, table[rows])
        return table


class Euclidean(Metric):
    name = "euclidean"

    def distances(self, X: Any, centers: F64) -> F64:
        X, centers, table = frozen(X), frozen(centers), np.empty((len(X), len(centers)))
        for rows in calls(len(X), EXACT * max(1, centers.size)):
            euclidean(X[rows], centers, table[rows])
        return table

    def table(self, X: Any, centers: F64) -> Floats:
        if len(X) < _FEW_ROWS:
            return super().table(X, centers)
        return ProductPanels(centers).table(X)

    def nearest(self, X: Any, centers: F64, count: int, exact: bool = True) -> tuple[F64, I32]:
        """Unless they must be ``exact``, the distances may be up to a hundredth too low."""
        if len(X) < _FEW_ROWS or count > LONGEST_LIST:
            return super().nearest(X, centers, count)
        distances, nearest = np.empty((len(X), count)), np.empty((len(X), count), np.int32)
        for rows in scans(len(X), *centers.shape):
            few_nearest(X[rows], centers, exact, shares(), distances[rows], nearest[rows])
        return distances, nearest


EUCLIDEAN = Euclidean()
