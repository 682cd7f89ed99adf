"""Exact Euclidean nearest neighbours, in memory linear in the number of rows."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastclust.support.work import EXACT, SCALAR, calls, rows_per_call, scan_work, slices, tables
from fastclust_kernels.arrays import F64, I32, frozen
from fastclust_kernels.graph import kd_tree, screened, sparse_neighbours
from fastclust_kernels.runtime.threads import shares

TREE_COLUMNS = 8
"""With more columns than this, a k-d tree may prune nothing."""
_TREE_ROWS = 20_000  # with fewer, screening all pairs takes little longer than building a tree
_PROBES, _PROBED_NEIGHBOURS = 16, 25
_TREE_SLOWDOWN = 12  # a row in a leaf takes about so many times as long as a row in the screen
_LEAST_QUERIES = 64  # for a thread, since the screen takes a tile of up to so many at once


class Neighbours(NamedTuple):
    """For each query, its nearest rows in order of distance, then of position."""

    distances: F64
    rows: I32

    def dimension(self) -> float:
        """The dimension that rows fill, by the growth of their lists (Levina and Bickel 2004).

        Each list must begin with the row itself.
        """
        logs = np.log(np.maximum(self.distances[:, 1:], 1e-150))
        growth = float((logs[:, -1:] - logs[:, :-1]).mean()) if logs.shape[1] > 1 else 1.0
        return 1 / min(1.0, growth) if growth > 0 else math.inf


class Index(ABC):
    """A copy of some rows, arranged for searches. Distances are differences in float64."""

    shape: tuple[int, int]

    @abstractmethod
    def _search(self, X: Any, squares: F64, rows: I32) -> None:
        """Fill the queries' lists."""

    def query(self, X: Any, count: int) -> Neighbours:
        """Return the ``count`` nearest rows to each dense or CSR row, or all if there are fewer."""
        if X.shape[1] != self.shape[1] or count < 1:
            raise ValueError(f"Cannot find {count} neighbours for rows of {X.shape[1]} columns.")
        squares = np.full((X.shape[0], min(count, self.shape[0])), np.inf)
        rows = np.zeros(squares.shape, np.int32)
        self._search(X, squares, rows)
        return Neighbours(np.sqrt(squares, out=squares), rows)


class DenseIndex(Index):
    @abstractmethod
    def _search_dense(self, queries: F64, squares: F64, rows: I32) -> None:
        """``_search``, for a read-only array."""

    def _search(self, X: Any, squares: F64, rows: I32) -> None:
        if sparse.issparse(X):
            for part in tables(*X.shape):
                self._search(X[part].toarray(), squares[part], rows[part])
        else:
            self._search_dense(frozen(X.astype(np.float64, copy=False)), squares, rows)


class KDTree(DenseIndex):
    def __init__(self, X: Any) -> None:
        n, d = self.shape = X.shape
        levels = ((n - 1) // kd_tree.LEAF).bit_length()
        n_leaves = 1 << levels
        width = -(-n // (n_leaves * kd_tree.STRIDE)) * kd_tree.STRIDE
        self._axes, self._cuts = np.zeros(n_leaves - 1, np.int64), np.zeros(n_leaves - 1)
        self._leaves = np.full((n_leaves, d, width), np.inf)
        self._ids = np.full((n_leaves, width), -1, np.int32)
        self._boxes = np.empty((2 * n_leaves - 1, 2, d))
        X, order = frozen(X.astype(np.float64, copy=False)), np.arange(n)
        for level in range(levels):
            kd_tree.split_level(X, 1 << level, order, self._axes, self._cuts)
        kd_tree.fill(X, order, self._leaves, self._ids, self._boxes)

    def _search_dense(self, queries: F64, squares: F64, rows: I32) -> None:
        leaves = np.empty(len(queries), np.int64)
        kd_tree.find_leaves(queries, self._axes, self._cuts, leaves)
        order = np.argsort(leaves, kind="stable")  # so that the queries of a group walk alike
        tree = self._leaves, self._ids, self._boxes, self._axes, self._cuts
        # At worst a query reads every leaf. Each thread needs whole groups, even so.
        step = max(rows_per_call(EXACT * self._leaves.size), kd_tree.GROUP * shares())
        for part in slices(len(queries), step):
            kd_tree.nearest_rows(queries, order[part], *tree, squares, rows)

    def share_read(self, queries: F64) -> float:
        """The share of the leaves that a search for these rows' neighbours cannot rule out."""
        low, high = self._boxes[len(self._cuts) :].swapaxes(0, 1)
        reaches = self.query(queries, _PROBED_NEIGHBOURS).distances[:, -1]
        with np.errstate(over="ignore"):
            gaps = [np.linalg.norm(x - np.clip(x, low, high), axis=1) for x in queries]
        return float(np.mean(gaps <= reaches[:, None]))


class Screen(DenseIndex):
    """For wide rows. A query meets every row, at the speed of a matrix product."""

    def __init__(self, X: Any) -> None:
        self.shape, self._rows = X.shape, frozen(X.astype(np.float64, copy=False))
        fields = screened.pack_rows(self._rows)
        self._packed: Any = (*map(frozen, fields[:4]), *fields[4:])

    def _search_dense(self, queries: F64, squares: F64, rows: I32) -> None:
        step = max(rows_per_call(scan_work(1, *self.shape)), _LEAST_QUERIES) * shares()
        for part in slices(len(queries), step):
            screened.nearest_rows(
                queries[part], self._rows, self._packed, shares(), squares[part], rows[part]
            )


def _arrays(X: Any) -> tuple[Any, ...]:
    typed = (X.indptr, np.int64), (X.indices, np.int64), (X.data, np.float64)
    return tuple(frozen(values.astype(dtype, copy=False)) for values, dtype in typed)


class InvertedIndex(Index):
    """For CSR rows. A query meets every row, but only in the columns that they share."""

    def __init__(self, X: Any) -> None:
        self.shape, X = X.shape, X.astype(np.float64)
        self._rows, self._columns = _arrays(X), _arrays(X.tocsc())
        with np.errstate(over="ignore"):
            self._norms = X.power(2).sum(axis=1)

    def _search(self, X: Any, squares: F64, rows: I32) -> None:
        starts, *entries = _arrays(sparse.csr_array(X))
        for part in calls(len(squares), SCALAR * (self.shape[0] + len(self._rows[1])) / shares()):
            queries = starts[part.start : part.stop + 1], *entries
            sparse_neighbours.nearest_rows(
                queries, self._rows, self._columns, self._norms, shares(), squares[part], rows[part]
            )


def index_of(X: Any) -> Index:
    """The quickest index for some rows. Many wide rows get a tree only if it prunes well."""
    n, d = X.shape
    if sparse.issparse(X):
        return InvertedIndex(X)
    if d <= TREE_COLUMNS:
        return KDTree(X)
    if n >= _TREE_ROWS and (tree := KDTree(X)).share_read(X[:: n // _PROBES]) < 1 / _TREE_SLOWDOWN:
        return tree
    return Screen(X)
