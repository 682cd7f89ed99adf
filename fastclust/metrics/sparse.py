"""Euclidean distance from sparse rows to dense centres."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastclust.data import Data
from fastclust.metrics.base import Metric
from fastclust.metrics.euclidean import EUCLIDEAN
from fastclust.support.work import SCALAR, calls, slices
from fastclust_kernels.arrays import F64, I64, frozen
from fastclust_kernels.distance import sparse
from fastclust_kernels.runtime.threads import shares


class CsrView:
    """The arrays of a CSR matrix. Its slices are views, where SciPy's would be copies."""

    def __init__(self, X: Any, rows: slice = slice(None)) -> None:
        start, stop, _ = rows.indices(X.shape[0])
        self.indptr, self.indices, self.data = X.indptr[start : stop + 1], X.indices, X.data
        self.shape = stop - start, X.shape[1]

    def __getitem__(self, rows: slice) -> "CsrView":
        return CsrView(self, rows)

    @property
    def arrays(self) -> tuple[Any, Any, Any]:
        return frozen(self.indptr), frozen(self.indices), frozen(self.data)


class PackedCenters:
    """Centres transposed for sparse rows."""

    def __init__(self, centers: F64) -> None:
        self.k, d = centers.shape
        centers, norms = frozen(centers), np.empty((self.k, sparse.NORM_COLUMNS))
        slots, panel = np.empty(d, np.int32), np.empty((d, -(-self.k // 4) * 4))
        sparse.pack(centers, norms, slots, panel)
        self._arrays = centers, norms, slots, panel

    def row_work(self, X: Any) -> float:
        entries = 1 + int(X.indptr[-1] - X.indptr[0]) // max(int(X.shape[0]), 1)
        return float(SCALAR * entries * self.k)

    def tables(self, X: Any) -> Iterator[tuple[slice, F64]]:
        """Give runs of rows and their distances."""
        for rows in calls(X.shape[0], self.row_work(X), self.k):
            run = CsrView(X, rows)
            table = np.empty((run.shape[0], self.k))
            starts, columns, values = run.arrays
            sparse.distances(starts, columns, values, *self._arrays, shares(), table)
            yield rows, table

    def table(self, X: Any, dtype: Any = np.float64) -> Any:
        joined = np.empty((X.shape[0], self.k), dtype)
        for rows, table in self.tables(X):
            joined[rows] = table
        return joined


def distance_tables(X: Any, centers: F64) -> Iterator[tuple[slice, F64]]:
    """Give runs of rows and their distances, packing the centres once."""
    return PackedCenters(centers).tables(X)


class SparseEuclidean(Metric):
    name = "euclidean, sparse"

    def distances(self, X: Any, centers: F64) -> F64:
        table: F64 = PackedCenters(centers).table(X)
        return table

    def as_centers(self, rows: Any, indices: I64) -> Any:
        return rows.astype(np.float64).toarray()

    def to_rows(self, X: Any, rows: Any, indices: I64) -> F64:
        to_few = super().to_rows
        return np.hstack([to_few(X, rows[at], indices[at]) for at in slices(len(indices), 8)])


def euclidean_for(data: Data) -> Metric:
    """The Euclidean metric that can read the rows of ``data``."""
    return SparseEuclidean() if data.sparse else EUCLIDEAN
