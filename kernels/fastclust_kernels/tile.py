"""The float32 screen: lower bounds on the squared distances from a tile of rows to all centres.

Rows and centres are shifted by a robust centre and scaled to about 1. Then, with
``e = 2 (d + 12) / 2**24``, the computed ``|x|² - 2 x·c + |c|²`` is off by at most
``e (|x|² + |c|²)``. Shrinking both norms by ``e`` makes it a lower bound ``L``, and since
``|c|² <= 2 |x|² + 2 D``, the true value ``D`` is at most ``(L + 6 e |x|²) / (1 - 4 e)``.
No bound depends on any other row or centre, so an extreme one cannot blur the rest.
"""

import math
from typing import NamedTuple

import numpy as np

from fastclust_kernels.arrays import F32, F64, I64, Floats, signed
from fastclust_kernels.jit import allocating_routine, inline_routine, reordering_routine, routine
from fastclust_kernels.vector import (
    LANES,
    TILE,
    add,
    load,
    multiply,
    multiply_add,
    splat,
    store,
    transpose,
    widen,
)

BOX = 1e15
"""Scaled centres are clipped to this box. That only brings them nearer to the rows inside it."""
UNDERFLOW = 1e-30
"""More than float32 can lose to underflow in one scaled distance."""
_DEPTH = 16384 // (4 * TILE)  # columns of a tile that fill half of a first-level cache
_PROBES = 5


class Panel(NamedTuple):
    """Centres as the screen needs them, padded to a multiple of four."""

    packed: F32
    """(k, d): -2 times the shifted and scaled centres."""
    norms: F32
    """(k,): their shrunken squared norms, infinite in the padding."""
    shift: Floats
    scale: float
    error: float


@allocating_routine
def aligned(size: int) -> F32:
    """Scratch space that starts on a cache line."""
    room = np.empty(size + 16, np.float32)
    start = -(signed(room.ctypes.data) // 4) % 16
    return room[start : start + size]


@inline_routine
def _middle(values: F64, count: int) -> float:
    for i in range(1, count):
        for j in range(i, 0, -1):
            a, b = values[j - 1], values[j]
            values[j - 1], values[j] = min(a, b), max(a, b)
    return float(values[(count - 1) // 2])


@routine
def _choose_frame(centers: F64, shift: Floats, probe: F64) -> float:
    """Fill ``shift`` with the median of a few centres and return a power of two to scale by."""
    k, d = centers.shape
    count = min(k, _PROBES)
    step = k // count
    for c in range(d):
        for p in range(count):
            probe[p] = centers[p * step, c]
        shift[c] = _middle(probe, count)
    apart = 0
    for p in range(count):
        probe[apart] = 0.0
        for c in range(d):
            probe[apart] = max(probe[apart], abs(centers[p * step, c] - shift[c]))
        apart += probe[apart] > 0.0
    exponent = math.frexp(_middle(probe, apart))[1] if apart else 0
    limit = 120 if shift.itemsize == 4 else 500
    return math.ldexp(1.0, -max(-limit, min(limit, exponent)))


@reordering_routine
def _pack_center(centers: F64, j: int, shift: Floats, scale: float, packed: F32) -> float:
    norm = 0.0
    for c in range(centers.shape[1]):
        value = max(-BOX, min(BOX, (centers[j, c] - shift[c]) * scale))
        packed[j, c] = -2.0 * value
        norm += value * value
    return norm


@allocating_routine
def make_panel(X: Floats, centers: F64) -> Panel:
    k, d = centers.shape
    padded = (k + 3) // 4 * 4
    packed, norms = np.empty((padded, d), np.float32), np.empty(padded, np.float32)
    shift = np.empty(d, X.dtype)
    scale = _choose_frame(centers, shift, np.empty(_PROBES))
    error = (d + 12) * 2.0**-23
    for j in range(padded):
        norm = _pack_center(centers, min(j, k - 1), shift, scale, packed)
        norms[j] = norm * (1.0 - error) if j < k else np.inf
    return Panel(packed, norms, shift, scale, error)


@inline_routine
def tile_size(panel: Panel) -> int:
    """Room for the packed rows, their norms and their products with each centre."""
    return norms_at(panel) + (1 + len(panel.norms)) * TILE


@inline_routine
def norms_at(panel: Panel) -> int:
    """Where a tile holds ``|x|²``. One strip further on is centre 0's ``|c|² - 2 x·c``."""
    return int(panel.packed.shape[1]) * TILE


@routine
def screen(X: Floats, rows: I64, first: int, panel: Panel, tile: F32) -> None:
    """Fill ``tile`` for the rows ``rows[first:first + TILE]``."""
    d = X.shape[1]
    packed, norms, shift, scale, _ = panel
    if d >= 4:
        for lane in range(0, TILE, LANES):
            for block in range(0, d, 4):
                c = min(block, d - 4)  # the last block overlaps the one before it
                transpose(X, rows, first + lane, c, shift, scale, tile, c * TILE + lane)
    else:
        for c in range(d):
            origin = widen(shift, c)
            for lane in range(TILE):
                tile[c * TILE + lane] = (widen(X, rows[first + lane] * d + c) - origin) * scale

    x = load(tile, 0)
    even, odd = multiply(x, x), splat(0.0)
    for c in range(1, d):
        x = load(tile, c * TILE)
        even, odd = multiply_add(x, x, odd), even
    store(tile, d * TILE, add(even, odd))

    for start in range(0, d, _DEPTH):
        stop = min(d, start + _DEPTH)
        for j in range(0, len(norms), 4):
            at = (d + 1 + j) * TILE
            if start == 0:
                a0, a1 = splat(widen(norms, j)), splat(widen(norms, j + 1))
                a2, a3 = splat(widen(norms, j + 2)), splat(widen(norms, j + 3))
            else:
                a0, a1 = load(tile, at), load(tile, at + TILE)
                a2, a3 = load(tile, at + 2 * TILE), load(tile, at + 3 * TILE)
            for c in range(start, stop):
                x = load(tile, c * TILE)
                a0 = multiply_add(x, splat(widen(packed, j * d + c)), a0)
                a1 = multiply_add(x, splat(widen(packed, (j + 1) * d + c)), a1)
                a2 = multiply_add(x, splat(widen(packed, (j + 2) * d + c)), a2)
                a3 = multiply_add(x, splat(widen(packed, (j + 3) * d + c)), a3)
            store(tile, at, a0)
            store(tile, at + TILE, a1)
            store(tile, at + 2 * TILE, a2)
            store(tile, at + 3 * TILE, a3)
