"""Exact arithmetic on single rows, and how rows are dealt to threads."""

from fastclust_kernels.arrays import F64, Floats
from fastclust_kernels.jit import inline_routine
from fastclust_kernels.vector import (
    add,
    load4,
    load16,
    multiply,
    splat4,
    splat16,
    subtract,
    total,
    widen,
)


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
def weight(weights: F64, i: int) -> float:
    """An empty array stands for unit weights."""
    return float(weights[i]) if len(weights) else 1.0


@inline_routine
def stripe(n: int, index: int, count: int) -> tuple[int, int]:
    """The bounds of one of ``count`` nearly equal runs of rows."""
    return n * index // count, n * (index + 1) // count
