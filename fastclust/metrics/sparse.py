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


def distance_tables(X: Any, centers: F64) -> Iterator[tuple[slice, F64]]:
    """Give runs of rows and their distances, packing the centres once."""
    (k, d), n = centers.shape, X.shape[0]
    centers, norms = frozen(centers), np.empty((k, sparse.NORM_COLUMNS))
    slots, panel = np.empty(d, np.int32), np.empty((d, -(-k // 4) * 4))
    sparse.pack(centers, norms, slots, panel)
    entries = 1 + int(X.indptr[-1] - X.indptr[0]) // max(n, 1)
    for rows in calls(n, SCALAR * entries * k, k):
        run = CsrView(X, rows)
        table = np.empty((run.shape[0], k))
        sparse.distances(*run.arrays, centers, norms, slots, panel, shares(), table)
        yield rows, table


class SparseEuclidean(Metric):
    name = "euclidean, sparse"

    def distances(self, X: Any, centers: F64) -> F64:
        joined = np.empty((X.shape[0], len(centers)))
        for rows, table in distance_tables(X, centers):
            joined[rows] = table
        return joined

    def as_centers(self, rows: Any, indices: I64) -> Any:
        return rows.astype(np.float64).toarray()

    def to_rows(self, X: Any, rows: Any, indices: I64) -> F64:
        to_few = super().to_rows
        return np.hstack([to_few(X, rows[at], indices[at]) for at in slices(len(indices), 8)])


def euclidean_for(data: Data) -> Metric:
    """The Euclidean metric that can read the rows of ``data``."""
    return SparseEuclidean() if data.sparse else EUCLIDEAN
