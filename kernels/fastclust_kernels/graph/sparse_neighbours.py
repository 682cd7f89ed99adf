"""Exact nearest neighbours among sparse rows.

A query's inner products with all rows come from an inverted index: the rows that have an entry in
each column. They bound the distances from below, and the rows that may be near enough are then
measured by their differences, which stay exact far from the origin.
"""

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, I32, I64, Reads, Writes, signed
from fastclust_kernels.graph.kd_tree import insert
from fastclust_kernels.runtime.jit import allocating_routine, kernel, routine
from fastclust_kernels.simd.rows import stripe

Compressed = tuple[Reads[I64, "rows + 1"], Reads[I64, "entries"], Reads[F64, "entries"]]
"""The starts, sorted indices and values of a CSR matrix."""
_ROUNDING = 1e-9  # of the squared norms: more than the inner products can be off by


@routine
def _squared_distance(A: Compressed, i: int, B: Compressed, j: int) -> float:
    a, a_end, b, b_end, total = A[0][i], A[0][i + 1], B[0][j], B[0][j + 1], 0.0
    while a < a_end or b < b_end:
        in_a = b == b_end or (a < a_end and A[1][a] <= B[1][b])
        in_b = a == a_end or (b < b_end and B[1][b] <= A[1][a])
        gap = (A[2][a] if in_a else 0.0) - (B[2][b] if in_b else 0.0)
        total, a, b = total + gap * gap, a + in_a, b + in_b
    return total


@allocating_routine
def _search(
    queries: Compressed,
    start: int,
    stop: int,
    rows: Compressed,
    columns: Compressed,
    norms: F64,
    squares: F64,
    nearest: I32,
) -> None:
    dots = np.zeros(len(norms))
    for i in range(start, stop):
        own, found, ids = 0.0, squares[i], nearest[i]
        for entry in range(queries[0][i], queries[0][i + 1]):
            column, value = queries[1][entry], queries[2][entry]
            own += value * value
            for other in range(np.uint64(columns[0][column]), np.uint64(columns[0][column + 1])):
                dots[np.uint64(columns[1][other])] += value * columns[2][other]
        worst = np.inf
        for j in range(len(norms)):
            least = (own + norms[j]) * (1.0 - _ROUNDING) - 2.0 * dots[j]
            dots[j] = 0.0
            if not worst < least < np.inf:  # an overflow proves nothing
                insert(_squared_distance(queries, i, rows, j), j, found, ids)
                worst = found[-1]


@kernel
def nearest_rows(
    queries: Compressed,
    rows: Compressed,
    columns: Compressed,
    norms: Reads[F64, "n"],
    shares: int,
    squares: Writes[F64, "q, neighbours"],
    nearest: Writes[I32, "q, neighbours"],
) -> None:
    """Fill each query's sorted neighbour list. ``squares`` starts infinite.

    ``columns`` is the transpose of ``rows``, and ``norms`` are the rows' squared lengths.
    """
    for share in prange(shares):
        start, stop = stripe(len(squares), signed(share), shares)
        _search(queries, start, stop, rows, columns, norms, squares, nearest)
