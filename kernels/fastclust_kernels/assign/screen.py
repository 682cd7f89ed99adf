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
from fastclust_kernels.simd.rows import squared_distance, stripe
from fastclust_kernels.simd.vector import (
    FAST_PAIRS,
    HAS_32_REGISTERS,
    LANES,
    ROUNDED_LENGTH,
    ROUNDER,
    TILE,
    add,
    divide,
    from_integers,
    load,
    load1,
    maximum,
    minimum,
    multiply,
    multiply_add,
    pair_dot,
    pair_up,
    prefetch,
    root,
    splat,
    splat1,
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
_AT_ONCE = 6 if HAS_32_REGISTERS else 3  # centres whose 16-bit sums fit in the registers
RUN = 32
"""Consecutive centres that a recheck can rule out together."""
_LONG_ROW = 64  # columns
_PROBES = 5  # centres that stand for all in choosing the frame
_RIVALS = 512  # centres with which a probe is compared
SHARED_FROM = 2**15
"""Work on the centres alone is worth sharing among threads from this many values."""


class Panel(NamedTuple):
    """Centres as the screen needs them, padded to a multiple of four."""

    packed: F32
    """-2 times the shifted and scaled centres: (k, d) floats, or half as many pairs of integers."""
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
def _pack_center(centers: F64, j: int, shift: Floats, scale: float, out: F32) -> float:
    norm = 0.0
    for c in range(centers.shape[1]):
        value = max(-BOX, min(BOX, (centers[j, c] - shift[c]) * scale))
        out[c] = -2.0 * value
        norm += value * value
    return norm


@routine
def _stand_apart(centers: F64, shift: Floats, scale: float, rounding: float) -> bool:
    """Whether most of a few centres have no neighbour that rounding would confuse them with."""
    k, votes = len(centers), 0
    for j in range(0, k // _PROBES * _PROBES, k // _PROBES):
        gap, norm = np.inf, 0.0
        for other in range(0, k, 1 + k // _RIVALS):
            gap = gap if other == j else min(gap, squared_distance(centers, j, centers, other))
        for c in range(len(shift)):
            norm += ((centers[j, c] - shift[c]) * scale) ** 2
        votes += gap * scale * scale > 40.0 * rounding * norm
    return 2 * votes > _PROBES


@routine
def _round_center(center: F32, length: float, out: F32) -> None:
    """Write a packed centre as 16-bit pairs, each of one value from either half of it."""
    d, pairs, factor, p = len(center), len(out), -0.5 * ROUNDED_LENGTH / length, 0
    while p + LANES <= d - pairs:
        first = multiply_add(load1(center, p), splat1(factor), splat1(ROUNDER))
        second = multiply_add(load1(center, pairs + p), splat1(factor), splat1(ROUNDER))
        store(out, p, pair_up(first, second))
        p += LANES
    for rest in range(p, pairs):
        low = signed(np.rint(center[rest] * factor))
        high = signed(np.rint(center[pairs + rest] * factor)) if pairs + rest < d else 0
        out[rest] = np.int32(low & 0xFFFF | high << 16).view(np.float32)


@allocating_routine
def blank_panel(X: Floats, centers: F64) -> Panel:
    """Choose the frame and the kind of products. ``fill_panel`` adds the centres."""
    k, d = centers.shape
    padded = (k + 3) // 4 * 4
    norms, lengths = np.empty(padded, np.float32), np.empty(padded, np.float32)
    shift = np.empty(d, X.dtype)
    scale = _choose_frame(centers, shift, np.empty(_PROBES))
    half_step = 0.51 * math.sqrt(d)
    rounding = 4.0 * half_step * (2.0 * ROUNDED_LENGTH + half_step) / ROUNDED_LENGTH**2
    worthwhile = FAST_PAIRS and 12 <= d <= 2**14 and k >= 32 and len(X) >= 512
    if not (worthwhile and _stand_apart(centers, shift, scale, rounding)):
        rounding = 0.0
    packed = np.empty((padded, (d + 1) // 2 if rounding else d), np.float32)
    return Panel(packed, norms, lengths, shift, scale, (d + 12) * 2.0**-23, rounding)


@allocating_routine
def fill_panel(centers: F64, panel: Panel, share: int, shares: int) -> None:
    k, floats = len(centers), np.empty(centers.shape[1], np.float32)
    start, stop = stripe(len(panel.norms), share, shares)
    for j in range(start, stop):
        out = floats if panel.rounding > 0.0 else panel.packed[j]
        norm = _pack_center(centers, j if j < k else k - 1, panel.shift, panel.scale, out)
        panel.norms[j] = norm * (1.0 - panel.error) if j < k else np.inf
        panel.lengths[j] = math.sqrt(norm + UNDERFLOW)
        if panel.rounding > 0.0:
            _round_center(floats, float(panel.lengths[j]), panel.packed[j])


@allocating_routine
def make_panel(X: Floats, centers: F64) -> Panel:
    panel = blank_panel(X, centers)
    fill_panel(centers, panel, signed(0), signed(1))
    return panel


@inline_routine
def tile_size(panel: Panel) -> int:
    """Room for the packed rows, their norms, their scores, and the least score of each run."""
    return norms_at(panel) + (2 + len(panel.norms) + len(panel.norms) // RUN) * TILE


@inline_routine
def norms_at(panel: Panel) -> int:
    """Where a tile holds ``|x|²``. One strip further on is centre 0's ``|c|² - 2 x·c``."""
    return len(panel.shift) * TILE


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
            ahead = (rows[first + lane + LANES - 1] + 1) * d
            for block in range(0, d, 4):
                c = min(block, d - 4)  # the last block overlaps the one before it
                transpose(X, rows, first + lane, c, shift, scale, tile, c * TILE + lane)
                # So many long rows at once are more than the processor can follow by itself.
                for line in range(LANES * X.itemsize // 16 if d >= _LONG_ROW else 0):
                    prefetch(X, ahead + line * (64 // X.itemsize))
                ahead += 4 * LANES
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


@inline_routine
def _store_score(dots: Any, unit: Any, margin: Any, panel: Panel, j: int, tile: F32) -> None:
    product = multiply_add(from_integers(dots), unit, margin)
    score = multiply_add(product, spread(panel.lengths, j), spread(panel.norms, j))
    store(tile, norms_at(panel) + (1 + j) * TILE, score)


@routine
def _integer_products(X: Floats, upcoming: int, panel: Panel, tile: F32) -> None:
    packed, d, k = panel.packed, X.shape[1], len(panel.norms)
    pairs = (d + 1) // 2
    length = root(add(load(tile, d * TILE), splat(UNDERFLOW)))
    factor, rounder = divide(splat(ROUNDED_LENGTH), length), splat(ROUNDER)
    for p in range(pairs):  # for odd d the last half is no coordinate, and meets a zero in centres
        low, high = load(tile, p * TILE), load(tile, (pairs + p) * TILE)
        low, high = multiply_add(low, factor, rounder), multiply_add(high, factor, rounder)
        store(tile, p * TILE, pair_up(low, high))

    # The next tile's rows are fetched a few cache lines at a time, between the products.
    line, ahead = 64 // X.itemsize, upcoming * d
    end = (upcoming + TILE) * d if upcoming >= 0 else ahead
    stride = (_AT_ONCE * TILE * d // (k * line) + 1) * line
    for group in range(0, k, _AT_ONCE):
        j, until = min(group, k - _AT_ONCE), min(end, ahead + stride)
        while ahead < until:
            prefetch(X, ahead)
            ahead += line
        a0 = a1 = a2 = a3 = a4 = a5 = splat(0.0)
        for p in range(pairs):
            x = load(tile, p * TILE)
            # Thousands of centres outgrow the caches.
            prefetch(packed, (j + 2 * _AT_ONCE) * pairs + _AT_ONCE * p)
            a0 = pair_dot(x, spread(packed, j * pairs + p), a0)
            a1 = pair_dot(x, spread(packed, (j + 1) * pairs + p), a1)
            a2 = pair_dot(x, spread(packed, (j + 2) * pairs + p), a2)
            if _AT_ONCE == 6:
                a3 = pair_dot(x, spread(packed, (j + 3) * pairs + p), a3)
                a4 = pair_dot(x, spread(packed, (j + 4) * pairs + p), a4)
                a5 = pair_dot(x, spread(packed, (j + 5) * pairs + p), a5)
        unit = multiply(length, splat(-2.0 / ROUNDED_LENGTH**2))
        margin = multiply(length, splat(-0.5 * panel.rounding))
        _store_score(a0, unit, margin, panel, j, tile)
        _store_score(a1, unit, margin, panel, j + 1, tile)
        _store_score(a2, unit, margin, panel, j + 2, tile)
        if _AT_ONCE == 6:
            _store_score(a3, unit, margin, panel, j + 3, tile)
            _store_score(a4, unit, margin, panel, j + 4, tile)
            _store_score(a5, unit, margin, panel, j + 5, tile)


@routine
def screen(X: Floats, rows: I64, first: int, panel: Panel, tile: F32) -> None:
    """Fill ``tile`` for the rows ``rows[first:first + TILE]``."""
    _pack_rows(X, rows, first, panel.shift, panel.scale, tile)
    if panel.rounding > 0.0:
        after = rows[first] + TILE
        in_a_run = rows[first + TILE - 1] == after - 1 and after + TILE <= len(X)
        _integer_products(X, after if in_a_run else -1, panel, tile)
    else:
        _float_products(panel.packed, panel.norms, tile)
