"""Exact nearest neighbours among wide rows, by a screen of all pairs.

The rows take the place of the screen's centres, a block at a time, so the scratch space does not
grow with them. Each query lists a few more of its least lower bounds than it needs neighbours, and
measures those rows exactly. That settles it unless a row off the list could still be nearer. Such
queries are screened again, and then every row that passes is measured.
"""

from typing import Any

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F32, F64, I32, I64, Reads, Writes, signed
from fastclust_kernels.assign.screen import (
    TRUSTED,
    UNDERFLOW,
    Panel,
    aligned,
    make_panel,
    norms_at,
    screen,
)
from fastclust_kernels.graph.kd_tree import insert
from fastclust_kernels.layout import HIGHEST_COST
from fastclust_kernels.runtime.jit import (
    allocating_routine,
    inline_routine,
    kernel,
    routine,
    serial_kernel,
)
from fastclust_kernels.simd.rows import squared_distance, stripe
from fastclust_kernels.simd.vector import (
    TILE,
    add,
    first_lane,
    lanes_up_to,
    load,
    multiply_add,
    splat,
    where_less,
    widen,
)

Packed = tuple[
    Reads[F32, "padded, words"],
    Reads[F32, "padded"],
    Reads[F32, "padded"],
    Reads[F64, "d"],
    float,
    float,
    float,
]
"""The fields of a ``Panel``."""
_BLOCK = 768  # rows whose scores stay in the second-level cache; a multiple of 4 and of 6
_SPARE = 6  # bounds listed besides the neighbours, and one more for every four of those
_SLACK = 1.0 + 2.0**-19  # covers the float32 rounding of a bound and of its limit
_NO_ROW = 2**31 - 1


@serial_kernel
def pack_rows(rows: Reads[F64, "n, d"]) -> Any:
    return make_panel(rows, rows)[:]


@inline_routine
def _limit(square: float, scale: float) -> float:
    """No row within this squared distance has a greater bound. A capped one rules out nothing."""
    scaled = square * scale * scale
    return scaled * _SLACK + UNDERFLOW if scaled < TRUSTED and square < HIGHEST_COST else np.inf


@routine
def _scan(
    queries: F64,
    chosen: I64,
    rows: F64,
    panel: Panel,
    exact: bool,
    tile: F32,
    limits: F32,
    values: F64,
    nearest: I32,
) -> None:
    """Offer all rows to the lists of a tile of queries: by distance if ``exact``, or by bound."""
    packed, norms, lengths, shift, scale, error, rounding = panel
    at, present = norms_at(panel), ~np.uint64(0) >> np.uint64(64 - len(values))
    for lane in range(len(values)):
        limits[lane] = _limit(values[lane, -1], scale)
    blocks = max(1, len(norms) // _BLOCK)
    for block in range(blocks):
        first = block * _BLOCK
        stop = len(norms) if block == blocks - 1 else first + _BLOCK
        run = slice(first, stop)
        part = Panel(packed[run], norms[run], lengths[run], shift, scale, error, rounding)
        screen(queries, chosen, signed(0), part, tile)
        own = load(tile, at)
        shrunken = multiply_add(own, splat(1.0 - error), splat(-UNDERFLOW))
        shrunken = where_less(own, splat(TRUSTED), shrunken, splat(-np.inf))
        for j in range(first, min(stop, len(rows))):
            scores = at + (1 + j - first) * TILE
            lanes = lanes_up_to(add(load(tile, scores), shrunken), load(limits, 0))
            lanes &= present
            while lanes:
                lane = first_lane(lanes)
                lanes &= lanes - np.uint64(1)
                if exact:
                    value = squared_distance(queries, chosen[lane], rows, j)
                    insert(value, j, values[lane], nearest[lane])
                    limits[lane] = _limit(values[lane, -1], scale)
                else:
                    norm = widen(tile, at + lane)
                    value = widen(tile, scores + lane) + norm * (1.0 - error)
                    value = min(value, TRUSTED) if norm < TRUSTED and value > 0.0 else 0.0
                    insert(value, j, values[lane], nearest[lane])
                    limits[lane] = _limit(values[lane, -1], 1.0)


@routine
def _measure(
    queries: F64, i: int, rows: F64, scale: float, bounds: F64, listed: I32, squares: F64, ids: I32
) -> bool:
    """Measure a query's listed rows. Return whether that rules out all the others."""
    for place in range(len(listed)):
        if listed[place] == _NO_ROW or bounds[place] > _limit(squares[-1], scale):
            return True
        j = signed(listed[place])
        insert(squared_distance(queries, i, rows, j), j, squares, ids)
    return False


@allocating_routine
def _search(
    queries: F64, start: int, stop: int, rows: F64, panel: Panel, squares: F64, nearest: I32
) -> None:
    count = squares.shape[1]
    tile = aligned(norms_at(panel) + (1 + min(len(panel.norms), 2 * _BLOCK)) * TILE)
    limits, chosen = aligned(signed(TILE)), np.empty(TILE, np.int64)
    waiting, waits = np.arange(start, stop), stop - start
    for attempt in range(2):
        exact, unsettled = attempt > 0, 0
        length = count if exact else count + _SPARE + count // 4
        values, listed = np.empty((TILE, length)), np.empty((TILE, length), np.int32)
        for first in range(0, waits, TILE):
            size = min(TILE, waits - first)
            for lane in range(TILE):
                i = chosen[lane] = waiting[first + min(lane, size - 1)]
                for place in range(length):
                    values[lane, place], listed[lane, place] = squares[i, -1], _NO_ROW
            _scan(queries, chosen, rows, panel, exact, tile, limits, values[:size], listed[:size])
            for lane in range(size):
                i, bounds, ids = chosen[lane], values[lane], listed[lane]
                if exact:
                    for place in range(count):
                        squares[i, place], nearest[i, place] = bounds[place], ids[place]
                elif not _measure(
                    queries, i, rows, panel.scale, bounds, ids, squares[i], nearest[i]
                ):
                    waiting[unsettled], unsettled = i, unsettled + 1
        waits = unsettled


@kernel
def nearest_rows(
    queries: Reads[F64, "q, d"],
    rows: Reads[F64, "n, d"],
    fields: Packed,
    shares: int,
    squares: Writes[F64, "q, neighbours"],
    nearest: Writes[I32, "q, neighbours"],
) -> None:
    """Fill each query's sorted neighbour list. ``squares`` starts infinite."""
    for share in prange(shares):
        start, stop = stripe(len(queries), signed(share), shares)
        _search(queries, start, stop, rows, Panel(*fields), squares, nearest)
