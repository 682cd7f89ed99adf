"""Each row's mean distance to its own cluster, and to the nearest other one, in linear memory.

The rows come in the order of their ``labels``, which count from 0, and ``sizes`` counts those.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances

from fastclust.data import Data
from fastclust.metrics.prepared.euclidean import EuclideanCenters
from fastclust.support.limits import check_memory
from fastclust.support.work import EXACT, calls, scan_work, tables
from fastclust_kernels.arrays import F64, I64, Floats, frozen
from fastclust_kernels.distance.cluster_means import add_both_ways, add_whole_rows
from fastclust_kernels.distance.silhouette import WIDTH, mean_distances
from fastclust_kernels.distance.sparse_pairs import pair_distances
from fastclust_kernels.prepare.unit_rows import unit_rows, unit_sparse_rows
from fastclust_kernels.runtime.threads import shares

_WIDE = 48  # columns from which tables, at half the pairs, beat the kernel that needs none
_STRIP = 512  # rows that are prepared together, to meet all later rows
_TABLES = 4  # of distances at a time: fewer would repeat scikit-learn's checks of X more often


def _narrow(X: F64, labels: I64, sizes: I64) -> tuple[F64, F64]:
    (n, d), padded = X.shape, -(-sizes // WIDTH) * WIDTH
    check_memory(8.0 * d * (n + padded.sum()), "The silhouette", "Set sample_size.")
    places = np.arange(n) + (np.cumsum(padded - sizes) - (padded - sizes))[labels]
    panels, filled = np.zeros((padded.sum() // WIDTH, d, WIDTH)), np.zeros(padded.sum())
    panels[places // WIDTH, :, places % WIDTH], filled[places] = X, 1.0
    own, other = np.empty(n), np.empty(n)
    for rows in calls(n, EXACT / 2 * scan_work(1, len(filled), d) / shares()):
        mean_distances(
            X[rows], labels[rows], panels, filled.reshape(-1, WIDTH), sizes, own[rows], other[rows]
        )
    return own, other


Strip = Callable[[int, int], Floats]
"""Gives the distances from the rows between two bounds to those of one strip."""


def _each_pair_once(strip: Callable[[int, int], Strip], labels: I64, sizes: I64) -> tuple[F64, F64]:
    n, ends = len(labels), np.cumsum(sizes)
    totals, own, other = np.zeros(n), np.empty(n), np.full(n, np.inf)
    for left in range(0, n, _STRIP):
        table_of = strip(left, min(n, left + _STRIP))
        for rows in tables(n - left, _STRIP):
            top = left + rows.start
            table = table_of(top, min(n, left + rows.stop))
            add_both_ways(table, top, left, labels, ends, totals, own, other)
    return own, other


def _dense_strips(X: Floats) -> Callable[[int, int], Strip]:
    def strip(left: int, right: int) -> Strip:
        prepared = EuclideanCenters(X[left:right].astype(np.float64))
        return lambda top, bottom: prepared.table(X[top:bottom])

    return strip


def _without_empty_columns(X: Any) -> Any:
    """CSR rows in float64, no wider than they have entries."""
    used, columns = np.unique(X.indices, return_inverse=True)
    return sparse.csr_array((X.data.astype(float), columns, X.indptr), (X.shape[0], len(used) or 1))


def _arrays_of(X: Any) -> tuple[I64, I64, F64]:
    return X.indptr.astype(np.int64), X.indices.astype(np.int64), X.data


def _sparse_strips(X: Any) -> Callable[[int, int], Strip]:
    with np.errstate(over="ignore"):  # the kernel measures what overflows
        arrays, norms = _arrays_of(X), X.power(2).sum(axis=1)

    def strip(left: int, right: int) -> Strip:
        index = _arrays_of(X[left:right].tocsc())

        def table_of(top: int, bottom: int) -> F64:
            table = np.empty((bottom - top, right - left))
            pair_distances(*arrays, norms, top, left, *index, table)
            return table

        return table_of

    return strip


def by_euclidean(X: Any, labels: I64, sizes: I64) -> tuple[F64, F64]:
    if sparse.issparse(X):
        return _each_pair_once(_sparse_strips(_without_empty_columns(X)), labels, sizes)
    if X.shape[1] < _WIDE:
        return _narrow(frozen(X.astype(np.float64, copy=False)), labels, sizes)
    return _each_pair_once(_dense_strips(frozen(X)), labels, sizes)


def by_cosine(X: Any, labels: I64, sizes: I64) -> tuple[F64, F64]:
    """The cosines with a cluster's rows add up to one product, with the sum of their directions.

    So the time is linear in the rows. A row of zeros is at 1 from all others, as in scikit-learn.
    """
    n, lengths = len(labels), np.empty(len(labels))
    if sparse.issparse(X):
        units = _without_empty_columns(X)
        unit_sparse_rows(frozen(units.indptr), units.data.copy(), lengths, units.data)
    else:
        unit_rows(frozen(X.astype(np.float64)), lengths, units := np.empty(X.shape))
    sums = (sparse.csr_array((np.ones(n), (labels, np.arange(n)))) @ units).T
    sums = sums.tocsr() if sparse.issparse(X) else sums
    own, other = np.empty(n), np.empty(n)
    for rows in tables(n, len(sizes)):
        cosines = units[rows] @ sums
        cosines = cosines.toarray() if sparse.issparse(X) else cosines
        homes = np.arange(len(cosines)), labels[rows]
        mates = np.maximum(sizes[labels[rows]] - 1, 1)
        own[rows], cosines[homes] = 1 - (cosines[homes] - (lengths[rows] > 0)) / mates, -np.inf
        other[rows] = 1 - (cosines / sizes).max(axis=1)
    return own.clip(0), other.clip(0)


def by_matrix(data: Data, rows: I64, sizes: I64) -> tuple[F64, F64]:
    """``rows`` are the rows and columns of ``data`` that count."""
    own, other, ends = np.empty(len(rows)), np.full(len(rows), np.inf), np.cumsum(sizes)
    for part in calls(len(rows), 4 * EXACT * len(rows), 0 if data.resident else data.width):
        table = data.whole().X if data.resident else frozen(data.take(rows[part]))
        places = rows[part] if data.resident else np.arange(len(table))
        add_whole_rows(table, places, part.start, rows, ends, 0.0, own, other)
    return own, other


def by_any_metric(X: Any, sizes: I64, metric: Any, settings: dict[str, Any]) -> tuple[F64, F64]:
    if metric == "seuclidean":  # both are to be estimated from all rows
        settings = {"V": X.var(axis=0, ddof=1), **settings}
    elif metric == "mahalanobis" and "VI" not in settings:
        settings = {"VI": np.linalg.inv(np.atleast_2d(np.cov(X.T))), **settings}
    n = X.shape[0]
    own, other, ends, order = np.empty(n), np.full(n, np.inf), np.cumsum(sizes), np.arange(n)
    for part in tables(n, 1 + n // _TABLES):
        table = frozen(pairwise_distances(X[part], X, metric=metric, **settings))
        add_whole_rows(table, order[: len(table)], part.start, order, ends, -np.inf, own, other)
    return own, other
