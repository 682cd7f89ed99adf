"""Distances from any number of rows, even one, to prepared centres that lie one to a lane.

The screen of ``assign`` gives each row a lane, and so needs dozens of rows to fill its registers.
Here the centres fill them, and they are laid out once for all calls.

Rows and centres are shifted, scaled and rounded to float32, and their differences are squared.
Nothing cancels, so a computed distance ``D`` is off by a few roundings of ``D`` for the sum, and of
the row's length for the conversion. All centres that this leaves in doubt are measured in float64.

Wide centres may come as the 16-bit strips of ``lower.py`` instead. Those are half as much to read,
and give lower bounds, which leave a few more centres in doubt.
"""

import math
from typing import Any

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F32, F64, I32, Floats, Reads, Writes, signed
from fastclust_kernels.assign.few_nearest import insert
from fastclust_kernels.assign.screen import TRUSTED, UNDERFLOW, aligned
from fastclust_kernels.distance.lower import against_all, error_of, pack_one
from fastclust_kernels.prepare.unit_rows import to_unit
from fastclust_kernels.runtime.jit import (
    allocating_routine,
    inline_routine,
    kernel,
    reordering_routine,
    routine,
)
from fastclust_kernels.simd.rows import squared_distance, stripe
from fastclust_kernels.simd.vector import (
    LANES,
    TILE,
    add,
    first_lane,
    lanes_up_to,
    load,
    load1,
    load16,
    minimum,
    multiply_add,
    smallest,
    splat,
    splat1,
    splat16,
    store,
    subtract,
    total,
    where_less,
    widen,
)

_GROUP = 8  # rows whose sums with one panel stay in the registers
_BLOCK = 32  # rows that meet a panel while it is in the cache
_DEPTH = 128  # columns in a partial sum: a longer one would lose more than float32's last digit
_SKEW = 16  # values between two rows of squares, so that they do not compete for cache sets
_SHORT_LIST = 64  # centres that are put in order by counting, in quadratic time
_NOBODY = 2**31 - 1
_TINY = 1e-20  # a smaller scaled square may have lost digits to underflow


@inline_routine
def _add_square(centers: Any, rows: F32, at: int, sums: Any) -> Any:
    gaps = subtract(centers, splat1(widen(rows, at)))
    return multiply_add(gaps, gaps, sums)


@inline_routine
def _add_to(squares: F32, at: int, sums: Any, start: int) -> None:
    store(squares, at, add(load1(squares, at), sums) if start else sums)


@inline_routine
def _add_for_two(panels: F32, at: int, rows: F32, c: int, sums: Any) -> tuple[Any, Any]:
    centers, d = load1(panels, at + c * LANES), panels.shape[1]
    return _add_square(centers, rows, c, sums[0]), _add_square(centers, rows, d + c, sums[1])


@inline_routine
def _store_for_two(squares: F32, p: int, width: int, sums: Any, start: int) -> None:
    _add_to(squares, p * LANES, sums[0], start)
    _add_to(squares, width + p * LANES, sums[1], start)


@routine
def _two_rows(rows: F32, panels: F32, squares: F32, width: int, backwards: bool) -> None:
    """``_groups_of_rows`` for so few that the time goes on reading the panels. The bits agree."""
    last, d = len(panels) - 1, panels.shape[1]
    for step in range(0, last + 1, 4):
        p = last // 4 * 4 - step if backwards else step
        for start in range(0, d, _DEPTH):
            a0 = a1 = a2 = a3 = splat1(0.0), splat1(0.0)
            for c in range(start, min(d, start + _DEPTH)):
                a0 = _add_for_two(panels, p * d * LANES, rows, c, a0)
                a1 = _add_for_two(panels, min(p + 1, last) * d * LANES, rows, c, a1)
                a2 = _add_for_two(panels, min(p + 2, last) * d * LANES, rows, c, a2)
                a3 = _add_for_two(panels, min(p + 3, last) * d * LANES, rows, c, a3)
            _store_for_two(squares, p, width, a0, start)
            if p + 1 <= last:
                _store_for_two(squares, p + 1, width, a1, start)
            if p + 2 <= last:
                _store_for_two(squares, p + 2, width, a2, start)
            if p + 3 <= last:
                _store_for_two(squares, p + 3, width, a3, start)


@routine
def _groups_of_rows(rows: F32, count: int, panels: F32, squares: F32, width: int) -> None:
    """Fill ``width`` values of ``squares`` for each row. Both have room for whole groups."""
    d = panels.shape[1]
    for p in range(len(panels)):
        for start in range(0, d, _DEPTH):
            for first in range(0, count, _GROUP):
                a0 = a1 = a2 = a3 = a4 = a5 = a6 = a7 = splat1(0.0)
                for c in range(start, min(d, start + _DEPTH)):
                    centers, at = load1(panels, (p * d + c) * LANES), first * d + c
                    a0 = _add_square(centers, rows, at, a0)
                    a1 = _add_square(centers, rows, at + d, a1)
                    a2 = _add_square(centers, rows, at + 2 * d, a2)
                    a3 = _add_square(centers, rows, at + 3 * d, a3)
                    a4 = _add_square(centers, rows, at + 4 * d, a4)
                    a5 = _add_square(centers, rows, at + 5 * d, a5)
                    a6 = _add_square(centers, rows, at + 6 * d, a6)
                    a7 = _add_square(centers, rows, at + 7 * d, a7)
                at = first * width + p * LANES
                _add_to(squares, at, a0, start)
                _add_to(squares, at + width, a1, start)
                _add_to(squares, at + 2 * width, a2, start)
                _add_to(squares, at + 3 * width, a3, start)
                _add_to(squares, at + 4 * width, a4, start)
                _add_to(squares, at + 5 * width, a5, start)
                _add_to(squares, at + 6 * width, a6, start)
                _add_to(squares, at + 7 * width, a7, start)


@allocating_routine
def _bound_rows(
    rows: F32, lengths: F32, d: int, strips: F32, k: int, backwards: bool, bounds: F32, width: int
) -> None:
    """``_groups_of_rows`` for strips, with lower bounds on the distances in place of squares."""
    vector = np.zeros(2 * strips.shape[1], np.float32)
    packed = np.empty((len(lengths), strips.shape[1]), np.float32)
    for r in range(len(lengths)):
        row = rows[r * d : (r + 1) * d]
        for c in range(d):
            vector[c] = row[c]
        pack_one(vector, d, widen(lengths, r) ** 2, packed[r])
    for step in range(len(strips)):
        s = len(strips) - 1 - step if backwards else step
        against_all(strips[s], packed, d, bounds, s * TILE, width)
    for r in range(len(lengths)):
        for j in range(k, len(strips) * TILE):
            bounds[r * width + j] = np.inf


@reordering_routine
def _into_frame(X: Floats, count: int, origin: F64, scale: float, rows: F32, lengths: F32) -> bool:
    """Write rows in the frame of the panels, and their lengths there. Are they all finite?"""
    d, is_finite = np.uint64(len(origin)), True
    for r in range(np.uint64(count)):
        square = 0.0
        for c in range(d):
            value = (X[r, c] - origin[c]) * scale
            rows[r * d + c] = value
            square += value * value
        lengths[r] = math.sqrt(square)
        if not square < np.inf:
            for c in range(d):
                is_finite &= math.isfinite(X[r, c])
    return is_finite


@routine
def _among_least(squares: F32, count: int, width: int, few: int, minima: F32, out: F32) -> None:
    """For each row, a value that ``few`` of its squares do not exceed, and not many more.

    Each lane of a strip holds the least of its own centres, and the least lanes are struck out.
    Each round takes all rows, so that the processor can work on several at once.
    """
    for r in range(count):
        lanes = load(squares, r * width)
        for j in range(TILE, width - _SKEW, TILE):
            lanes = minimum(load(squares, r * width + j), lanes)
        store(minima, r * TILE, lanes)
        out[r] = smallest(lanes)
    for _ in range(min(few - 1, TILE)):
        for r in range(count):
            lanes = load(minima, r * TILE)
            lanes = where_less(splat(out[r]), lanes, lanes, splat(np.inf))
            store(minima, r * TILE, lanes)
            out[r] = smallest(lanes)


@inline_routine
def _widened(distance: float, length: float, error: float) -> float:
    """The square below which the screen puts every centre that is within this distance."""
    square = (distance * error + length * 2.0**-20 + math.sqrt(UNDERFLOW)) ** 2
    return square if square < TRUSTED else np.inf


@inline_routine
def _above_bound(bound: float, length: float, error: float) -> float:
    """The most that a distance with this lower bound can be, as ``assign/screen.py`` derives."""
    square = (bound * bound + 6.0 * error * length * length + 4.0 * UNDERFLOW) / (1.0 - 4.0 * error)
    return math.sqrt(square) * (1.0 + 2.0**-20) if length * length < 0.5 * TRUSTED else np.inf


@inline_routine
def _in_doubt(squares: F32, at: int, k: int, limit: float, listed: I32) -> int:
    """List the centres whose square is not above ``limit``, and count them."""
    size = signed(0)
    for first in range(0, k, TILE):
        lanes = lanes_up_to(load(squares, at + first), splat(limit))
        lanes &= ~np.uint64(0) >> np.uint64(64 - min(k - first, TILE))
        while lanes:
            listed[np.uint64(size)] = first + first_lane(lanes)
            lanes &= lanes - np.uint64(1)
            size += 1
    return size


@inline_routine
def _keep_least(values: F64, listed: I32, size: int, least: F64, nearest: I32) -> None:
    """Put the least of ``values[:size]`` in order. Ties go to the one that is listed first."""
    few = len(nearest)
    if size == 1:
        least[0], nearest[0] = values[0], listed[0]
        return
    for place in range(few):
        least[place], nearest[place] = np.inf, _NOBODY
    if size > _SHORT_LIST:
        for at in range(size):
            end = min(at + 1, few)
            insert(values[at], signed(listed[at]), least[:end], nearest[:end])
        return
    # Counting the smaller values gives each its place, without a branch to mispredict.
    store(values, size, splat16(np.inf))
    for at in range(size):
        value, below = splat16(values[at]), splat16(0.0)
        for j in range(0, size, 16):
            below = where_less(load16(values, j), value, add(below, splat16(1.0)), below)
        place = signed(total(below))
        while place < few and nearest[place] != _NOBODY:
            place += 1
        if place < few:
            least[place], nearest[place] = values[at], listed[at]


@routine
def _roots(squares: F32, scale: float, on_sphere: bool, out: F32) -> bool:
    """Turn a row of squares into distances. Were they all in range?"""
    unscale, in_range = np.float32(1.0 / scale), True
    for j in range(len(out)):
        distance = np.sqrt(squares[j]) * unscale
        out[j] = (
            min(distance * distance * np.float32(0.5), np.float32(2)) if on_sphere else distance
        )
        in_range &= squares[j] < np.float32(TRUSTED)
    return in_range


@inline_routine
def _published(square: float, on_sphere: bool) -> float:
    distance = math.sqrt(square)
    return min(distance * distance / 2.0, 2.0) if on_sphere else distance


@routine
def _answer(
    X: Floats,
    start: int,
    count: int,
    centers: F64,
    squares: F32,
    width: int,
    limits: F32,
    scale: float,
    on_sphere: bool,
    threshold: float,
    listed: I32,
    values: F64,
    distances: F64,
    nearest: I32,
    table: F32,
) -> None:
    """Measure what the squares of a block leave in doubt. Its first row is row ``start`` of all."""
    k, few = len(centers), nearest.shape[1]
    for r in range(count):
        i, limit = start + r, widen(limits, r)
        if not few:
            in_range = _roots(squares[r * width :], scale, on_sphere, table[i])
            limit = max(limit, _TINY) if in_range else np.inf
        size = _in_doubt(squares, r * width, k, limit, listed)
        for at in range(size):
            values[at] = squared_distance(X, r, centers, signed(listed[at]))
        if not few:
            for at in range(size):
                table[i, listed[at]] = _published(values[at], on_sphere)
            continue
        _keep_least(values, listed, size, distances[i], nearest[i])
        if math.sqrt(distances[i, 0]) > threshold:
            nearest[i, 0] = -1
        for place in range(few):
            distances[i, place] = _published(distances[i, place], on_sphere)


@allocating_routine
def _search_rows(
    X: Floats,
    centers: F64,
    panels: F32,
    origin: F64,
    scale: float,
    zeros_at: float,
    backwards: bool,
    threshold: float,
    distances: F64,
    nearest: I32,
    table: F32,
) -> int:
    (n, d), k, few, on_sphere = X.shape, len(centers), nearest.shape[1], zeros_at != 0.0
    width = -(-k // TILE) * TILE + _SKEW
    # Where squares are cheap and many, it matters more that they stay in the cache.
    room = min(_GROUP if k > 16 * d + 128 else _BLOCK, 2 if n <= 2 else n + -n % _GROUP)
    squares = aligned(room * (width + TILE + d + 2) + width)
    minima, rows = squares[room * width :], squares[room * (width + TILE) :]
    lengths, least = rows[room * d :], rows[room * (d + 1) :]
    listed, values = least[room:].view(np.int32), np.empty(k + 16)
    units = np.empty((room if on_sphere else 0, d), X.dtype)
    for r in range(room):
        store(squares, (r + 1) * width - _SKEW - TILE, splat(np.inf))
    for at in range(min(n, room) * d, room * d):
        rows[at] = 0.0
    error = math.exp((d + 16) * 2.0**-23)  # of two sums: the centre's own, and its rival's
    paired = panels.shape[2] == TILE
    for start in range(0, n, room):
        block, count = X[start : start + room], min(room, n - start)
        if on_sphere:
            for r in range(count):
                if to_unit(block[r], units[r]) == 0.0:
                    units[r, 0] = zeros_at
            block = units
        if not _into_frame(block, count, origin, scale, rows, lengths):
            return 1
        if paired:
            _bound_rows(rows, lengths[:count], d, panels, k, backwards, squares, width)
        elif count <= 2:
            _two_rows(rows, panels, squares, width, backwards)
        else:
            _groups_of_rows(rows, count, panels, squares, width)
        _among_least(squares, count, width, few, minima, least)
        for r in range(count):
            value, length = widen(least, r), widen(lengths, r)
            if paired:
                least[r] = _above_bound(value, length, error_of(d, panels.shape[1] - 2))
            else:
                least[r] = _widened(math.sqrt(value), length, error)
        _answer(
            block, start, count, centers, squares, width, least, scale, on_sphere, threshold,
            listed, values, distances, nearest, table,
        )  # fmt: skip
    return 0


@kernel
def search(
    centers: Reads[F64, "k, d"],
    panels: Reads[F32, "panels, d, LANES"],
    origin: Reads[F64, "d"],
    scale: float,
    zeros_at: float,
    shares: int,
    backwards: bool,
    X: Reads[Floats, "n, d"],
    threshold: float,
    distances: Writes[F64, "n or 0, few"],
    nearest: Writes[I32, "n or 0, few"],
    table: Writes[F32, "n or 0, k"],
) -> int:
    """List each row's ``few`` nearest centres exactly, or if ``few`` is 0 fill the ``table``.

    ``panels[p, c, j]`` is column ``c`` of centre ``p * LANES + j``, less ``origin`` and times
    ``scale``, and infinite in the padding. The table is right to float32's rounding only if the
    conversion of rows and centres is exact. For a list, ``panels`` may be the strips of 16-bit
    centres, none of them too long to trust.

    A nearest centre beyond ``threshold`` is listed as -1. Unless ``zeros_at`` is 0, rows are first
    brought to unit length, a row of zeros stands there on the first axis, and the results are
    1 - cosine. The threshold is still a chord.

    One row takes as long as reading the panels. Going ``backwards`` in every other call begins with
    those that the last call left in the cache. No result depends on it.

    Returns 0, unless it met a row that is not finite and gave up.
    """
    failures = 0
    for share in prange(shares):
        start, stop = stripe(len(X), signed(share), shares)
        failures += _search_rows(
            X[start:stop], centers, panels, origin, scale, zeros_at, backwards, threshold,
            distances[start:stop], nearest[start:stop], table[start:stop],
        )  # fmt: skip
    return failures
