"""Each row's mean Euclidean distance to its own cluster, and to the nearest other one."""

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, I64, Reads, Writes, signed
from fastclust_kernels.runtime.jit import inline_routine, kernel, routine
from fastclust_kernels.simd.vector import (
    add,
    load16,
    multiply_add,
    root,
    splat16,
    store,
    subtract,
    total,
    where_less,
    widen,
)

WIDTH = 16
_BLOCK = 64  # rows that meet a panel while it is in the cache; even, since they go in twos


@inline_routine
def _add_panel(X: F64, panels: F64, filled: F64, p: int, sums: F64) -> None:
    """Add each row's distances to the rows of one panel, lane by lane."""
    d, zero, present = X.shape[1], splat16(0.0), load16(filled, p * WIDTH)
    for i in range(0, len(X), 2):
        other, a, b = min(i + 1, len(X) - 1), zero, zero
        for c in range(d):
            values = load16(panels, (p * d + c) * WIDTH)
            u = subtract(values, splat16(widen(X, i * d + c)))
            v = subtract(values, splat16(widen(X, other * d + c)))
            a, b = multiply_add(u, u, a), multiply_add(v, v, b)
        at = i * WIDTH
        store(sums, at, add(load16(sums, at), where_less(zero, present, root(a), zero)))
        at += WIDTH
        store(sums, at, add(load16(sums, at), where_less(zero, present, root(b), zero)))


@routine
def _block(
    X: F64, labels: I64, panels: F64, filled: F64, sizes: I64, sums: F64, own: F64, other: F64
) -> None:
    for i in range(len(X)):
        other[i] = np.inf
    first = signed(0)
    for j in range(len(sizes)):
        for i in range(len(X) + len(X) % 2):
            store(sums, i * WIDTH, splat16(0.0))
        last = first + (sizes[j] + WIDTH - 1) // WIDTH
        for p in range(first, last):
            _add_panel(X, panels, filled, p, sums)
        for i in range(len(X)):
            distance = total(load16(sums, i * WIDTH))
            if labels[i] == j:
                own[i] = distance / max(sizes[j] - 1, 1)
            else:
                other[i] = min(other[i], distance / sizes[j])
        first = last


@kernel
def mean_distances(
    X: Reads[F64, "n, d"],
    labels: Reads[I64, "n"],
    panels: Reads[F64, "panels, d, WIDTH"],
    filled: Reads[F64, "panels, WIDTH"],
    sizes: Reads[I64, "k"],
    own: Writes[F64, "n"],
    other: Writes[F64, "n"],
) -> None:
    """Compare some rows with all clusters, whose rows are in ``panels``, one to a lane.

    Each cluster starts a new panel, and ``filled`` is 0 in the lanes that are left over.
    """
    for b in prange((len(X) + _BLOCK - 1) // _BLOCK):
        at, sums = slice(b * _BLOCK, (b + 1) * _BLOCK), np.empty(_BLOCK * WIDTH)
        _block(X[at], labels[at], panels, filled, sizes, sums, own[at], other[at])
