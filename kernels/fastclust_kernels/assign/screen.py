"""The screen: lower bounds on the squared distances from a tile of rows to all centres.

Rows and centres are shifted by a robust centre and scaled to about 1. Then, with
``e = 2 (d + 12) / 2**24``, the computed ``|x|² - 2 x·c + |c|²`` is off by at most
``e (|x|² + |c|²)``. Shrinking both norms by ``e`` makes it a lower bound ``L``, and since
``|c|² <= 2 |x|² + 2 D``, the true value ``D`` is at most ``(L + 6 e |x|²) / (1 - 4 e)``.
No bound depends on any other row or centre, so an extreme one cannot blur the rest.

Where the processor multiplies 16-bit integers faster, each row and centre is stretched to a fixed
length and rounded. Rounding moves a vector by at most ``sqrt(d) / 2``, so by Cauchy and Schwarz
``2 x·c`` is off by at most ``rounding |x| |c| / 2``, and the bounds widen by that on each side.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastclust_kernels.arrays import F32, F64, I64, Floats, signed
from fastclust_kernels.runtime.jit import (
    allocating_routine,
    inline_routine,
    reordering_routine,
    routine,
)
from fastclust_kernels.simd.rows import squared_distance
from fastclust_kernels.simd.vector import (
    FAST_PAIRS,
    LANES,
    TILE,
    add,
    divide,
    from_integers,
    load,
    maximum,
    minimum,
    multiply,
    multiply_add,
    pair_dot,
    pair_up,
    root,
    splat,
    spread,
    store,
    transpose,
    where_less,
    widen,
)

BOX = 1e15
"""Scaled centres are clipped to this box. That only brings them nearer to the rows inside it."""
UNDERFLOW = 1e-30
"""More than float32 can lose to underflow in one scaled distance."""
TRUSTED = 1e24
"""A larger scaled square may involve a clipped centre or an overflow."""
_DEPTH = 16384 // (4 * TILE)  # columns of a tile that fill half of a first-level cache
_PROBES = 5
_LENGTH = 32000.0  # each coordinate fits 16 bits, and each product of vectors 31
_ROUNDER = 1.5 * 2.0**23  # adding this leaves the nearest integer in a float32's low bits


class Panel(NamedTuple):
    """Centres as the screen needs them, padded to a multiple of four."""

    packed: F32
    """(k, d): -2 times the shifted and scaled centres."""
    norms: F32
    """(k,): their shrunken squared norms, infinite in the padding."""
    lengths: F32
    shift: Floats
    scale: float
    error: float
    rounding: float
    """0 if ``packed`` holds floats."""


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


@routine
def _stand_apart(centers: F64, lengths: F32, scale: float, rounding: float) -> bool:
    """Whether most of a few centres have no neighbour that rounding would confuse them with."""
    k, votes = len(centers), 0
    for j in range(0, k // _PROBES * _PROBES, k // _PROBES):
        gap = np.inf
        for other in range(k):
            gap = gap if other == j else min(gap, squared_distance(centers, j, centers, other))
        votes += gap * scale * scale > 40.0 * rounding * lengths[j] * lengths[j]
    return 2 * votes > _PROBES


@routine
def _round_centers(lengths: F32, packed: F32) -> None:
    """Replace the start of each packed centre by pairs of 16-bit integers."""
    d = packed.shape[1]
    for j in range(len(lengths)):
        factor = -0.5 * _LENGTH / lengths[j]
        for p in range((d + 1) // 2):
            low = signed(np.rint(packed[j, 2 * p] * factor))
            high = signed(np.rint(packed[j, 2 * p + 1] * factor)) if 2 * p + 1 < d else 0
            packed[j, p] = np.int32(low & 0xFFFF | high << 16).view(np.float32)


@allocating_routine
def make_panel(X: Floats, centers: F64) -> Panel:
    k, d = centers.shape
    padded = (k + 3) // 4 * 4
    packed, norms = np.empty((padded, d), np.float32), np.empty(padded, np.float32)
    shift, lengths = np.empty(d, X.dtype), np.empty(padded, np.float32)
    scale = _choose_frame(centers, shift, np.empty(_PROBES))
    error = (d + 12) * 2.0**-23
    for j in range(padded):
        norm = _pack_center(centers, j if j < k else k - 1, shift, scale, packed)
        norms[j] = norm * (1.0 - error) if j < k else np.inf
        lengths[j] = math.sqrt(norm + UNDERFLOW)
    half_step = 0.51 * math.sqrt(d)
    rounding = 4.0 * half_step * (2.0 * _LENGTH + half_step) / (_LENGTH * _LENGTH)
    worthwhile = FAST_PAIRS and 12 <= d <= 2**14 and k >= 32 and len(X) >= 1024
    if worthwhile and _stand_apart(centers, lengths, scale, rounding):
        _round_centers(lengths, packed)
    else:
        rounding = 0.0
    return Panel(packed, norms, lengths, shift, scale, error, rounding)


@inline_routine
def tile_size(panel: Panel) -> int:
    """Room for the packed rows, their norms and their products with each centre."""
    return norms_at(panel) + (1 + len(panel.norms)) * TILE


@inline_routine
def norms_at(panel: Panel) -> int:
    """Where a tile holds ``|x|²``. One strip further on is centre 0's ``|c|² - 2 x·c``."""
    return int(panel.packed.shape[1]) * TILE


@inline_routine
def lower_distances(scores: Any, norms: Any, error: float) -> Any:
    """Turn a strip of scores into lower bounds on the scaled distances."""
    squares = add(scores, multiply_add(norms, splat(1.0 - error), splat(-UNDERFLOW)))
    squares = minimum(maximum(squares, splat(0.0)), splat(TRUSTED))
    inside = where_less(norms, splat(TRUSTED), splat(1.0 - 2.0**-21), splat(0.0))
    return multiply(root(squares), inside)


@inline_routine
def _pack_rows(X: Floats, rows: I64, first: int, shift: Floats, scale: float, tile: F32) -> None:
    d = X.shape[1]
    if d >= 4:
        for lane in range(0, TILE, LANES):
            for block in range(0, d, 4):
                c = min(block, d - 4)  # the last block overlaps the one before it
                transpose(X, rows, first + lane, c, shift, scale, tile, c * TILE + lane)
    else:
        for c in range(d):
            origin = widen(shift, c)
            for lane in range(TILE):
                value = widen(X, rows[np.uint64(first + lane)] * d + c)
                tile[c * TILE + lane] = (value - origin) * scale
    x = load(tile, 0)
    even, odd = multiply(x, x), splat(0.0)
    for c in range(1, d):
        x = load(tile, c * TILE)
        even, odd = multiply_add(x, x, odd), even
    store(tile, d * TILE, add(even, odd))


@routine
def _float_products(packed: F32, norms: F32, tile: F32) -> None:
    d = packed.shape[1]
    for start in range(0, d, _DEPTH):
        stop = min(d, start + _DEPTH)
        for j in range(0, len(norms), 4):
            at = (d + 1 + j) * TILE
            if start == 0:
                a0, a1 = spread(norms, j), spread(norms, j + 1)
                a2, a3 = spread(norms, j + 2), spread(norms, j + 3)
            else:
                a0, a1 = load(tile, at), load(tile, at + TILE)
                a2, a3 = load(tile, at + 2 * TILE), load(tile, at + 3 * TILE)
            for c in range(start, stop):
                x = load(tile, c * TILE)
                a0 = multiply_add(x, spread(packed, j * d + c), a0)
                a1 = multiply_add(x, spread(packed, (j + 1) * d + c), a1)
                a2 = multiply_add(x, spread(packed, (j + 2) * d + c), a2)
                a3 = multiply_add(x, spread(packed, (j + 3) * d + c), a3)
            store(tile, at, a0)
            store(tile, at + TILE, a1)
            store(tile, at + 2 * TILE, a2)
            store(tile, at + 3 * TILE, a3)


@routine
def _integer_products(packed: F32, norms: F32, lengths: F32, rounding: float, tile: F32) -> None:
    d = packed.shape[1]
    pairs = (d + 1) // 2
    length = root(add(load(tile, d * TILE), splat(UNDERFLOW)))
    factor, rounder = divide(splat(_LENGTH), length), splat(_ROUNDER)
    for p in range(pairs):  # for odd d the last half is stale, which meets a zero in each centre
        low, high = load(tile, 2 * p * TILE), load(tile, (2 * p + 1) * TILE)
        low, high = multiply_add(low, factor, rounder), multiply_add(high, factor, rounder)
        store(tile, p * TILE, pair_up(low, high))

    for group in range(0, len(norms), 3):  # a product needs a register too, so not four
        j = min(group, len(norms) - 3)
        a0 = a1 = a2 = splat(0.0)
        for p in range(pairs):
            x = load(tile, p * TILE)
            a0 = pair_dot(x, spread(packed, j * d + p), a0)
            a1 = pair_dot(x, spread(packed, (j + 1) * d + p), a1)
            a2 = pair_dot(x, spread(packed, (j + 2) * d + p), a2)
        at = (d + 1 + j) * TILE
        store(tile, at, a0)
        store(tile, at + TILE, a1)
        store(tile, at + 2 * TILE, a2)

    unit = multiply(length, splat(-2.0 / (_LENGTH * _LENGTH)))
    margin = multiply(length, splat(-0.5 * rounding))
    for j in range(len(norms)):
        at = (d + 1 + j) * TILE
        product = multiply_add(from_integers(load(tile, at)), unit, margin)
        store(tile, at, multiply_add(product, spread(lengths, j), spread(norms, j)))


@routine
def screen(X: Floats, rows: I64, first: int, panel: Panel, tile: F32) -> None:
    """Fill ``tile`` for the rows ``rows[first:first + TILE]``."""
    _pack_rows(X, rows, first, panel.shift, panel.scale, tile)
    if panel.rounding > 0.0:
        _integer_products(panel.packed, panel.norms, panel.lengths, panel.rounding, tile)
    else:
        _float_products(panel.packed, panel.norms, tile)
