"""Exact nearest neighbours in a k-d tree.

The tree is complete and stored as a heap: node ``i`` has children ``2i + 1`` and ``2i + 2``.
A leaf holds its rows column by column, so that a distance loop runs across them.
"""

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, I32, I64, Reads, Writes, signed
from fastclust_kernels.runtime.jit import (
    inline_routine,
    kernel,
    reordering_routine,
    routine,
    serial_kernel,
)
from fastclust_kernels.simd.rows import stripe
from fastclust_kernels.simd.vector import load16, multiply_add, splat16, store, subtract

LEAF = 64
"""The most rows in a leaf. Fewer prune more finely, but leave vector lanes idle."""
STRIDE = 32
"""A leaf is padded to a multiple of this."""
GROUP = 16
"""Queries that walk the tree together, so that a leaf is read from memory once for all."""
_FARTHEST = 1e300
"""Squares stop here: an overflow must not hide a row from every list."""
_PROBES, _IGNORED = 32, 4
"""A column's spread is the range of so many rows, without so many at either end."""


@routine
def _widest_column(X: F64, rows: I64, probes: F64) -> int:
    """The column of the greatest spread, measured so that far rows do not decide it."""
    axis, widest = 0, -1.0
    for c in range(X.shape[1]):
        for p in range(_PROBES):
            value, at = X[rows[p * len(rows) // _PROBES], c], p
            while at > 0 and probes[at - 1] > value:
                probes[at] = probes[at - 1]
                at -= 1
            probes[at] = value
        spread = probes[_PROBES - 1 - _IGNORED] - probes[_IGNORED]
        if spread > widest:
            axis, widest = c, spread
    return axis


@routine
def _select(keys: F64, rows: I64, place: int) -> None:
    """Reorder both so that no key before ``place`` is above its key, and none after is below."""
    low, high, draw = 0, len(keys) - 1, 1
    while low < high:
        draw = draw * 48271 % 2147483647  # random pivots, so that no order of rows is slow
        pivot, i, j = keys[low + draw % (high - low + 1)], low, high
        while i <= j:
            while keys[i] < pivot:
                i += 1
            while keys[j] > pivot:
                j -= 1
            if i <= j:
                keys[i], keys[j], rows[i], rows[j] = keys[j], keys[i], rows[j], rows[i]
                i, j = i + 1, j - 1
        if place > j:
            low = i
        if place < i:
            high = j


@serial_kernel
def split_level(
    X: Reads[F64, "n, d"],
    nodes: int,
    order: Writes[I64, "n"],
    axes: Writes[I64, "splits"],
    cuts: Writes[F64, "splits"],
) -> None:
    """Halve each node of the level that has so many. They hold equal runs of ``order``."""
    keys, probes = np.empty(len(X)), np.empty(_PROBES)
    for place in range(nodes):
        start, stop = stripe(len(X), place, nodes)
        rows, half = order[start:stop], stripe(len(X), 2 * place, 2 * nodes)[1] - start
        axis = _widest_column(X, rows, probes)
        for r in range(len(rows)):
            keys[r] = X[rows[r], axis]
        _select(keys[: len(rows)], rows, half)
        axes[nodes - 1 + place], cuts[nodes - 1 + place] = axis, keys[half]


@serial_kernel
def fill(
    X: Reads[F64, "n, d"],
    order: Reads[I64, "n"],
    leaves: Writes[F64, "leaves, d, width"],
    ids: Writes[I32, "leaves, width"],
    boxes: Writes[F64, "nodes, 2, d"],
) -> None:
    """Copy the rows to their leaves, and find each node's least and greatest values."""
    for node in range(len(boxes) - 1, -1, -1):
        leaf = node - (len(leaves) - 1)
        start, stop = stripe(len(X), leaf, len(leaves))
        for c in range(X.shape[1]):
            low, high = np.inf, -np.inf
            if leaf < 0:
                low = min(boxes[2 * node + 1, 0, c], boxes[2 * node + 2, 0, c])
                high = max(boxes[2 * node + 1, 1, c], boxes[2 * node + 2, 1, c])
            else:
                for r in range(stop - start):
                    ids[leaf, r] = order[start + r]
                    leaves[leaf, c, r] = value = X[order[start + r], c]
                    low, high = min(low, value), max(high, value)
            boxes[node, 0, c], boxes[node, 1, c] = low, high


@serial_kernel
def find_leaves(
    queries: Reads[F64, "q, d"],
    axes: Reads[I64, "splits"],
    cuts: Reads[F64, "splits"],
    nodes: Writes[I64, "q"],
) -> None:
    """The leaf that the cuts lead each query to."""
    for i in range(len(queries)):
        node = 0
        while node < len(cuts):
            node = 2 * node + 1 + signed(queries[i, axes[node]] >= cuts[node])
        nodes[i] = node


@reordering_routine
def _may_improve(x: F64, low: F64, high: F64, bound: float) -> bool:
    total = 0.0
    for f in range(len(x)):
        gap = max(low[f] - x[f], 0.0) + max(x[f] - high[f], 0.0)
        total += gap * gap
    # The slack covers the different order of summation in _scan.
    return min(total, _FARTHEST) * (1 - 1e-10) <= bound


@inline_routine
def insert(square: float, row: int, squares: F64, nearest: I32) -> None:
    """Offer a row to a sorted list. Among equally near rows the earlier ones win."""
    square, at = min(square, _FARTHEST), len(squares) - 1
    if square > squares[at] or (square == squares[at] and row > nearest[at]):
        return
    while at > 0 and (
        squares[at - 1] > square or (squares[at - 1] == square and nearest[at - 1] > row)
    ):
        squares[at], nearest[at] = squares[at - 1], nearest[at - 1]
        at -= 1
    squares[at], nearest[at] = square, row


@routine
def _scan(x: F64, leaf: F64, ids: I32, work: F64, squares: F64, nearest: I32) -> None:
    """Merge one leaf into a sorted list."""
    last, width = len(squares) - 1, len(work)
    for j in range(0, width, STRIDE):
        low = high = splat16(0.0)
        for f in range(len(x)):
            u = subtract(load16(leaf, f * width + j), splat16(x[f]))
            v = subtract(load16(leaf, f * width + j + 16), splat16(x[f]))
            low, high = multiply_add(u, u, low), multiply_add(v, v, high)
        store(work, j, low)
        store(work, j + 16, high)
    bound, hits = squares[last], 0
    for j in range(len(work)):
        hits += work[j] <= bound
    if hits == 0 and bound < _FARTHEST:
        return
    for j in range(len(work)):
        if ids[j] >= 0:
            insert(work[j], signed(ids[j]), squares, nearest)


@routine
def _walk(
    queries: F64,
    group: I64,
    leaves: F64,
    ids: I32,
    boxes: F64,
    axes: I64,
    cuts: F64,
    stack: I64,
    work: F64,
    squares: F64,
    nearest: I32,
) -> None:
    guide = queries[group[len(group) // 2]]
    stack[0], depth = 0, 1
    while depth:
        depth -= 1
        node = stack[depth]
        for i in group:
            if not _may_improve(queries[i], boxes[node, 0], boxes[node, 1], squares[i, -1]):
                continue
            if node < len(cuts):
                right = 1 if guide[axes[node]] >= cuts[node] else 0
                stack[depth], stack[depth + 1] = 2 * node + 2 - right, 2 * node + 1 + right
                depth += 2
                break
            leaf = node - len(cuts)
            _scan(queries[i], leaves[leaf], ids[leaf], work, squares[i], nearest[i])


@kernel
def nearest_rows(
    queries: Reads[F64, "q, d"],
    order: Reads[I64, "count"],
    leaves: Reads[F64, "leaves, d, width"],
    ids: Reads[I32, "leaves, width"],
    boxes: Reads[F64, "nodes, 2, d"],
    axes: Reads[I64, "splits"],
    cuts: Reads[F64, "splits"],
    squares: Writes[F64, "q, neighbours"],
    nearest: Writes[I32, "q, neighbours"],
) -> None:
    """Fill the sorted neighbour lists of the queries in ``order``. ``squares`` starts infinite."""
    for g in prange((len(order) + GROUP - 1) // GROUP):
        group = order[g * GROUP : (g + 1) * GROUP]
        stack, work = np.empty(64, np.int64), np.empty(leaves.shape[2])
        _walk(queries, group, leaves, ids, boxes, axes, cuts, stack, work, squares, nearest)
