"""A whole table of distances to fitted centres, at the speed of a float64 matrix product."""

import math

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, Floats, Reads, Writes, signed
from fastclust_kernels.distance.gram import ROWS, WIDTH, few_rows
from fastclust_kernels.runtime.jit import (
    allocating_routine,
    kernel,
    reordering_routine,
    routine,
)
from fastclust_kernels.simd.rows import squared_distance
from fastclust_kernels.simd.vector import (
    add,
    load16,
    minimum,
    multiply,
    multiply_add,
    smallest,
    splat16,
    store,
    where_less,
)

_BLOCK = 48  # rows that meet all centres while they are in cache
_CANCELS = 2.0**-10  # below this share of the norms, a difference of products has lost three digits
_NEAR_LEAST = 1.0 + 1e-9


@reordering_routine
def _shifted(x: Floats, origin: F64, out: F64) -> float:
    norm = 0.0
    for c in range(len(x)):
        out[c] = gap = x[c] - origin[c]
        norm += gap * gap
    return norm


@routine
def _finish(X: Floats, i: int, centers: F64, own: float, norms: F64, row: F64, out: Floats) -> None:
    """Turn a row of products into distances. The least, and any in doubt, are measured exactly.

    ``row`` and ``norms`` are padded to a multiple of ``WIDTH``, with infinite norms.
    """
    least = splat16(np.inf)
    for j in range(0, len(row), WIDTH):
        scale = add(load16(norms, j), splat16(own))
        square = multiply_add(load16(row, j), splat16(-2.0), scale)
        sound = where_less(multiply(scale, splat16(_CANCELS)), square, square, splat16(-1.0))
        store(row, j, sound)
        least = minimum(square, least)
    limit = max(smallest(least) * _NEAR_LEAST, 0.0)
    for j in range(len(out)):
        if row[j] <= limit:
            row[j] = squared_distance(X, i, centers, j)
    for j in range(len(out)):
        out[j] = math.sqrt(row[j])


@allocating_routine
def _table_block(
    X: Floats,
    start: int,
    centers: F64,
    origin: F64,
    panels: F64,
    norms: F64,
    out: Floats,
) -> None:
    count = min(_BLOCK, len(X) - start)
    rows, own = np.empty((count, X.shape[1])), np.empty(count)
    products = np.empty((count + ROWS - 1, len(norms)))
    for r in range(count):
        own[r] = _shifted(X[start + r], origin, rows[r])
    for p in range(len(panels)):
        for first in range(0, count, ROWS):
            at = first * len(norms) + p * WIDTH
            few_rows(rows, first, panels[p], X.shape[1], False, products, at)
    for r in range(count):
        _finish(X, start + r, centers, own[r], norms, products[r], out[start + r])


@kernel
def table_by_products(
    X: Reads[Floats, "n, d"],
    centers: Reads[F64, "k, d"],
    origin: Reads[F64, "d"],
    panels: Reads[F64, "panels, d, WIDTH"],
    norms: Reads[F64, "panels * WIDTH"],
    out: Writes[Floats, "n, k"],
) -> None:
    """Euclidean distances, right to about twelve digits, and each row's least one exactly.

    ``panels``, as for ``gram.table``, and the squared ``norms`` are of the centres less ``origin``.
    """
    for block in prange((len(X) + _BLOCK - 1) // _BLOCK):
        _table_block(X, signed(block) * _BLOCK, centers, origin, panels, norms, out)
