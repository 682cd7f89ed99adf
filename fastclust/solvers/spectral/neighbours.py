"""Exact Euclidean nearest neighbours, in memory linear in the number of rows."""

from typing import NamedTuple

import numpy as np

from fastclust_kernels.arrays import F64, I32, I64, Floats, frozen
from fastclust_kernels.graph import kd_tree

_CELLS_PER_CALL = 2**31
"""Bounds one kernel call even where the tree prunes nothing, so that Ctrl-C is heard."""


class Neighbours(NamedTuple):
    """For each query, its nearest rows in order of distance, then of position."""

    distances: F64
    rows: I32


class Tree:
    """A k-d tree over a copy of the rows. Distances are differences in float64."""

    def __init__(self, X: Floats) -> None:
        self.n, d = X.shape
        n_leaves = 1 << ((self.n - 1) // kd_tree.LEAF).bit_length()
        width = -(-self.n // (n_leaves * kd_tree.STRIDE)) * kd_tree.STRIDE
        self._axes = np.zeros(n_leaves - 1, np.int64)
        self._cuts = np.zeros(n_leaves - 1)
        self._leaves = np.full((n_leaves, d, width), np.inf)
        self._ids = np.full((n_leaves, width), -1, np.int32)
        self._boxes = np.empty((2 * n_leaves - 1, 2, d))
        with np.errstate(over="ignore", invalid="ignore"):
            self._grow(X, np.arange(self.n), 0)

    def _grow(self, X: Floats, rows: I64, node: int) -> None:
        box = self._boxes[node]
        if node >= len(self._cuts):
            leaf, block = node - len(self._cuts), X[rows]
            self._leaves[leaf, :, : len(rows)] = block.T
            self._ids[leaf, : len(rows)] = rows
            box[:] = block.min(axis=0), block.max(axis=0)
            return
        sample = np.sort(X[rows[:: len(rows) // 32]], axis=0)
        axis = int((sample[-5] - sample[4]).argmax())  # a spread that far rows do not decide
        half = len(rows) // 2
        rows = rows[np.argpartition(X[rows, axis], half)]
        self._axes[node], self._cuts[node] = axis, X[rows[half], axis]
        self._grow(X, rows[:half], 2 * node + 1)
        self._grow(X, rows[half:], 2 * node + 2)
        left, right = self._boxes[2 * node + 1 : 2 * node + 3]
        box[:] = np.minimum(left[0], right[0]), np.maximum(left[1], right[1])

    def _by_leaf(self, queries: F64) -> I64:
        node, each = np.zeros(len(queries), np.int64), np.arange(len(queries))
        for _ in range(len(self._cuts).bit_length()):
            node = 2 * node + 1 + (queries[each, self._axes[node]] >= self._cuts[node])
        return np.argsort(node, kind="stable")

    def query(self, X: Floats, count: int) -> Neighbours:
        """Return the ``count`` nearest rows to each row of ``X``, or all if there are fewer."""
        if X.shape[1] != self._boxes.shape[2] or count < 1:
            raise ValueError(f"Cannot find {count} neighbours for rows of {X.shape[1]} columns.")
        queries = frozen(X.astype(np.float64, copy=False))
        squares = np.full((len(X), min(count, self.n)), np.inf)
        rows = np.zeros(squares.shape, np.int32)
        order = self._by_leaf(queries)
        tree = self._leaves, self._ids, self._boxes, self._axes, self._cuts
        step = int(np.clip(_CELLS_PER_CALL // self._leaves.size, 256, 2**15))
        for start in range(0, len(X), step):
            kd_tree.search(queries, order[start : start + step], *tree, squares, rows)
        return Neighbours(np.sqrt(squares, out=squares), rows)
