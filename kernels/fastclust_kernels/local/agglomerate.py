"""Merging clusters, the cheapest pair first (Ward 1963), from the inner products of their sums."""

import math

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F32, F64, I32, I64, Reads, Writes, signed
from fastclust_kernels.local.sparse_moves import PANEL_STEP
from fastclust_kernels.runtime.jit import inline_routine, kernel, routine, serial_kernel
from fastclust_kernels.simd.vector import prefetch

_CACHED = 2**15  # products that are added up together
_AHEAD = 8  # lines of a panel
UNKNOWN = -1
"""In place of a cluster's mate: its price may have risen since it was found."""


@routine
def _add_products(panel: F32, first: int, stop: int, gram: F64) -> None:
    for c in range(len(panel)):
        line = panel[c]
        prefetch(panel, (c + _AHEAD) * panel.shape[1] + first)
        for a in range(first, stop):
            if line[a] != 0.0:
                factor, products = np.float64(line[a]), gram[a]
                for b in range(stop):
                    products[b] += factor * line[b]


@kernel
def inner_products(
    panel: Reads[F32, "d, width"], first: int, stop: int, shares: int, gram: Writes[F64, "k, k"]
) -> None:
    """Fill the lines of ``gram`` from ``first`` to ``stop``, and their mirror images.

    They start as zeros, and the earlier ones are done. Most values of a panel are zero.
    """
    lines = PANEL_STEP * max(1, min(_CACHED // stop, (stop - first) // shares) // PANEL_STEP)
    for share in prange(shares):
        for a in range(first + lines * signed(share), stop, lines * shares):
            _add_products(panel, a, min(a + lines, stop), gram)
    for a in range(first, stop):
        for b in range(a):
            gram[b, a] = gram[a, b]


@inline_routine
def _explained(size: float, norm: float, on_sphere: bool) -> float:
    """A cluster costs this much less than the sum of its rows' squared norms."""
    if on_sphere:
        return 2.0 * math.sqrt(max(norm, 0.0)) - size
    return norm / size


@routine
def _cheapest_mate(a: int, gram: F64, norms: F64, sizes: F64, on_sphere: bool) -> tuple[float, int]:
    least, mate = np.inf, a
    for b in range(len(sizes)):
        if b != a and sizes[b] > 0.0:
            joint = _explained(sizes[a] + sizes[b], norms[a] + norms[b] + 2 * gram[a, b], on_sphere)
            price = _explained(sizes[b], norms[b], on_sphere) - joint
            if price < least:
                least, mate = price, b
    return least + _explained(sizes[a], norms[a], on_sphere), mate


@serial_kernel
def merge_cheapest(
    count: int,
    on_sphere: bool,
    cap: float,
    room: float,
    gram: Writes[F64, "k, k"],
    sizes: Writes[F64, "k"],
    squares: Writes[F64, "k"],
    prices: Writes[F64, "k"],
    mates: Writes[I64, "k"],
    homes: Writes[I32, "k"],
) -> float:
    """Do without ``count`` clusters, by merging, or by dropping within a weight of ``room``.

    A dropped row costs ``cap``. ``squares`` are the sums of the rows' squared norms, and ``homes``
    says which cluster each has become a part of, or -1. ``prices`` start below any true one, and
    ``mates`` as ``UNKNOWN``. A later call may go on, with the room that this one returns.
    """
    k, norms = len(sizes), np.empty(len(sizes))
    for j in range(k):
        norms[j] = gram[j, j]
    for _ in range(count):
        # A merge lowers no price, so only the least needs to be up to date.
        a = signed(np.argmin(prices))
        while mates[a] == UNKNOWN:
            prices[a], mates[a] = _cheapest_mate(a, gram, norms, sizes, on_sphere)
            a = signed(np.argmin(prices))
        least, gone, heir = prices[a], mates[a], a
        for j in range(k):
            if 0.0 < sizes[j] <= room:
                price = sizes[j] * cap - squares[j] + _explained(sizes[j], norms[j], on_sphere)
                if price < least:
                    least, gone, heir = price, j, -1
        if heir < 0:
            room -= sizes[gone]
        else:
            norms[a] += norms[gone] + 2 * gram[a, gone]
            for j in range(k):
                gram[j, a] = gram[a, j] = gram[a, j] + gram[gone, j]
            gram[a, a], mates[a] = norms[a], UNKNOWN
            sizes[a], squares[a] = sizes[a] + sizes[gone], squares[a] + squares[gone]
        sizes[gone], prices[gone] = 0.0, np.inf
        for j in range(k):
            homes[j] = heir if homes[j] == gone else homes[j]
            mates[j] = UNKNOWN if mates[j] == gone or mates[j] == heir else mates[j]
    return room
