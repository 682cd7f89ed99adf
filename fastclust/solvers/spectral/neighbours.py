"""Exact Euclidean nearest neighbours, in memory linear in the number of rows."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastclust.support.work import EXACT, SCALAR, calls, rows_per_call, slices, tables
from fastclust_kernels.arrays import F64, I32, frozen
from fastclust_kernels.graph import kd_tree, sparse_neighbours
from fastclust_kernels.runtime.threads import shares

TREE_COLUMNS = 8
"""With more columns than this, a k-d tree may prune nothing."""


class Neighbours(NamedTuple):
    """For each query, its nearest rows in order of distance, then of position."""

    distances: F64
    rows: I32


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


class KDTree(Index):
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

    def _search(self, X: Any, squares: F64, rows: I32) -> None:
        if sparse.issparse(X):
            for part in tables(*X.shape):
                self._search(X[part].toarray(), squares[part], rows[part])
            return
        queries, leaves = frozen(X.astype(np.float64, copy=False)), np.empty(len(X), np.int64)
        kd_tree.find_leaves(queries, self._axes, self._cuts, leaves)
        order = np.argsort(leaves, kind="stable")  # so that the queries of a group walk alike
        tree = self._leaves, self._ids, self._boxes, self._axes, self._cuts
        # At worst a query reads every leaf. Each thread needs whole groups, even so.
        step = max(rows_per_call(EXACT * self._leaves.size), kd_tree.GROUP * shares())
        for part in slices(len(X), step):
            kd_tree.nearest_rows(queries, order[part], *tree, squares, rows)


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
    return InvertedIndex(X) if sparse.issparse(X) else KDTree(X)
