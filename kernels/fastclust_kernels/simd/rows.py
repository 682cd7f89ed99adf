"""Exact arithmetic on single rows, and how rows are dealt to threads."""

import numpy as np

from fastclust_kernels.arrays import F64, I64, Floats, signed
from fastclust_kernels.runtime.jit import inline_routine
from fastclust_kernels.simd.vector import (
    add,
    append_unless_less,
    load4,
    load16,
    multiply,
    prefetch,
    splat4,
    splat16,
    subtract,
    total,
    widen,
)

BATCH = 4096
"""Rows are sifted this many at a time, so that those picked can be fetched ahead of their use."""
AHEAD = 12
SLACK = 1.0 + 1e-9
"""Covers the rounding of float64 distances, and of bounds as they are updated."""
FAR = 1e150
"""Lower bounds stop here, short of where a squared distance overflows."""


@inline_routine
def squared_distance(X: Floats, i: int, centers: Floats, j: int) -> float:
    """The float64 value that defines every label, threshold and cost.

    Products are rounded before they are added, so that mirror-image centres tie exactly.
    """
    d = X.shape[1]
    result, c = 0.0, 0
    if d >= 16:
        wide = splat16(0.0)
        while c + 16 <= d:
            gaps = subtract(load16(X, i * d + c), load16(centers, j * d + c))
            wide = add(wide, multiply(gaps, gaps))
            c += 16
        result = total(wide)
    if c + 4 <= d:
        narrow = splat4(0.0)
        while c + 4 <= d:
            quad = subtract(load4(X, i * d + c), load4(centers, j * d + c))
            narrow = add(narrow, multiply(quad, quad))
            c += 4
        result += total(narrow)
    for extra in range(3):
        if c + extra < d:
            gap = widen(X, i * d + c + extra) - widen(centers, j * d + c + extra)
            result += gap * gap
    return result


@inline_routine
def fetch_ahead(X: Floats, rows: I64, first: int, stop: int) -> None:
    """Start loading ``rows[first:stop]``. The processor finds the middle of a long row itself."""
    d = X.shape[1]
    for r in range(first, stop):
        at = rows[np.uint64(r)] * d
        prefetch(X, at)
        prefetch(X, at + min(d - 1, 64 // X.itemsize))
        prefetch(X, at + d - 1)


@inline_routine
def append_rest(rows: I64, count: int, start: int, stop: int) -> int:
    """Append the rows that whole quads from ``start`` do not reach."""
    for i in range(stop - (stop - start) % 4, stop):
        rows[count] = i
        count += 1
    return count


@inline_routine
def list_from(values: F64, floor: float, start: int, stop: int, rows: I64) -> int:
    """List the rows whose value is at least ``floor``, and up to three more at the end."""
    count, floors = signed(0), splat4(floor)
    for i in range(start, stop - 3, 4):
        count = append_unless_less(rows, count, i, load4(values, i), floors)
    return append_rest(rows, count, start, stop)


@inline_routine
def weight(weights: F64, i: int) -> float:
    """An empty array stands for unit weights."""
    return float(weights[i]) if len(weights) else 1.0


@inline_routine
def stripe(n: int, index: int, count: int) -> tuple[int, int]:
    """The bounds of one of ``count`` nearly equal runs of rows."""
    return n * index // count, n * (index + 1) // count
