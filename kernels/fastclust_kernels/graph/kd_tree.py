"""Exact nearest neighbours in a k-d tree.

The tree is complete and stored as a heap: node ``i`` has children ``2i + 1`` and ``2i + 2``.
A leaf holds its rows column by column, so that a distance loop runs across them.
"""

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, I32, I64, Reads, Writes
from fastclust_kernels.runtime.jit import kernel, reordering_routine, routine
from fastclust_kernels.simd.vector import load16, multiply_add, splat16, store, subtract

LEAF = 64
STRIDE = 32
"""A leaf is padded to a multiple of this."""
GROUP = 16
"""Queries that walk the tree together, so that a leaf is read from memory once for all."""
_FARTHEST = 1e300
"""Squares stop here: an overflow must not hide a row from every list."""


@reordering_routine
def _may_improve(x: F64, low: F64, high: F64, bound: float) -> bool:
    total = 0.0
    for f in range(len(x)):
        gap = max(low[f] - x[f], 0.0) + max(x[f] - high[f], 0.0)
        total += gap * gap
    # The slack covers the different order of summation in _scan.
    return min(total, _FARTHEST) * (1 - 1e-10) <= bound


@routine
def _scan(x: F64, leaf: F64, ids: I32, work: F64, squares: F64, nearest: I32) -> None:
    """Merge one leaf into a sorted list. Among equally near rows the earlier ones win."""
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
        square, row = min(work[j], _FARTHEST), ids[j]
        if square > squares[last] or row < 0 or (square == squares[last] and row > nearest[last]):
            continue
        at = last
        while at > 0 and (
            squares[at - 1] > square or (squares[at - 1] == square and nearest[at - 1] > row)
        ):
            squares[at], nearest[at] = squares[at - 1], nearest[at - 1]
            at -= 1
        squares[at], nearest[at] = square, row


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
def search(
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
