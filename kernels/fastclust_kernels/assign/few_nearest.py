"""Each row's few nearest centres."""

import math
from typing import Any

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F32, F64, I32, Floats, Reads, Writes, signed
from fastclust_kernels.assign.screen import (
    Panel,
    aligned,
    blank_panel,
    fill_panel,
    lower_distances,
    norms_at,
    screen,
    tile_size,
)
from fastclust_kernels.runtime.jit import allocating_routine, inline_routine, kernel, routine
from fastclust_kernels.simd.rows import squared_distance, stripe
from fastclust_kernels.simd.vector import (
    TILE,
    first_lane,
    greater,
    lanes_up_to,
    lesser,
    load,
    splat,
    store,
    widen,
)

_SHARP = 0.98  # a bound this close to the squared distance ranks centres well enough for a search
_GROUPS = 3  # times the length of a list: more groups give a tighter limit, but take longer


@inline_routine
def insert(value: float, j: int, values: F64, centers: I32) -> None:
    """Put a centre into a sorted list, at the expense of the last. Ties go to the lower number."""
    at = len(values)
    while at and (value < values[at - 1] or (value == values[at - 1] and j < centers[at - 1])):
        if at < len(values):
            values[at], centers[at] = values[at - 1], centers[at - 1]
        at -= 1
    if at < len(values):
        values[at], centers[at] = value, j


@inline_routine
def _limits(bounds: F32, at: int, k: int, few: int, least: F32) -> Any:
    """For each row of a tile, a close upper limit on its ``few``-th least bound.

    The centres are dealt into groups, and the limit is the ``few``-th least of the groups' minima.
    ``least`` keeps those sorted, for all rows at once.
    """
    groups = min(k, _GROUPS * few)
    for place in range(few):
        store(least, place * TILE, splat(np.inf))
    for group in range(groups):
        value, below = load(bounds, at + group * TILE), splat(0.0)
        for j in range(group + groups, k, groups):
            value = lesser(load(bounds, at + j * TILE), value)
        for place in range(min(few, group + 1)):
            held = load(least, place * TILE)
            store(least, place * TILE, greater(lesser(value, held), below))
            below = held
    return load(least, (few - 1) * TILE)


@routine
def _least_bounds(bounds: F32, at: int, k: int, least: F32, values: F64, nearest: I32) -> None:
    """List each row's least bounds in order, and their centres."""
    count, few = values.shape
    limits = _limits(bounds, at, k, few, least)
    filled = least  # no longer needed, so it holds the length of each row's list
    present = ~np.uint64(0) >> np.uint64(64 - count)
    for lane in range(TILE):
        filled[lane] = 0.0
    for j in range(k):
        lanes = lanes_up_to(load(bounds, at + j * TILE), limits)
        lanes &= present
        while lanes:
            lane = first_lane(lanes)
            lanes &= lanes - np.uint64(1)
            size = signed(filled[lane])
            if size < few:
                values[lane, size], nearest[lane, size], filled[lane] = np.inf, k, size + 1
            size = min(few, size + 1)
            bound = widen(bounds, at + j * TILE + lane)
            insert(bound, j, values[lane, :size], nearest[lane, :size])


@routine
def _make_exact(
    X: Floats, i: int, centers: F64, scale: float, bounds: F32, at: int, squares: F64, nearest: I32
) -> None:
    """Measure the centres of least lower bound, and then any other that could displace one."""
    last = len(nearest) - 1
    for place in range(last + 1):
        j = signed(nearest[place])
        bounds[at + j * TILE] = np.nan  # so that it is not measured twice
        squares[place], nearest[place] = np.inf, len(centers)
        insert(squared_distance(X, i, centers, j), j, squares[: place + 1], nearest[: place + 1])
    reach = math.sqrt(squares[last]) * scale
    for j in range(len(centers)):
        if widen(bounds, at + j * TILE) <= reach:
            insert(squared_distance(X, i, centers, j), j, squares, nearest)
            reach = math.sqrt(squares[last]) * scale
    for place in range(last + 1):
        squares[place] = math.sqrt(squares[place])


@routine
def _is_sharp(X: Floats, i: int, centers: F64, scale: float, bounds: F64, nearest: I32) -> bool:
    """Test the last bound, and the second, since the first may be that of the row itself."""
    for place in (min(1, len(nearest) - 1), len(nearest) - 1):
        square = squared_distance(X, i, centers, signed(nearest[place]))
        if not (bounds[place] / scale) ** 2 > _SHARP * square:
            return False
    return True


@allocating_routine
def _few_nearest_rows(
    X: Floats,
    centers: F64,
    panel: Panel,
    exact: bool,
    start: int,
    stop: int,
    distances: F64,
    nearest: I32,
) -> None:
    tile, rows, at = aligned(tile_size(panel)), np.empty(TILE, np.int64), norms_at(panel)
    least = aligned(nearest.shape[1] * TILE)
    for first in range(start, stop, TILE):
        for lane in range(TILE):
            rows[lane] = min(first + lane, stop - 1)
        screen(X, rows, signed(0), panel, tile)
        norms = load(tile, at)
        for j in range(1, len(centers) + 1):
            store(
                tile, at + j * TILE, lower_distances(load(tile, at + j * TILE), norms, panel.error)
            )
        end = min(stop, first + TILE)
        _least_bounds(
            tile, at + TILE, len(centers), least, distances[first:end], nearest[first:end]
        )
        for i in range(first, end):
            lane = at + TILE + i - first
            if exact or not _is_sharp(X, i, centers, panel.scale, distances[i], nearest[i]):
                _make_exact(X, i, centers, panel.scale, tile, lane, distances[i], nearest[i])
            else:
                for place in range(nearest.shape[1]):
                    distances[i, place] /= panel.scale


@kernel
def few_nearest(
    X: Reads[Floats, "n, d"],
    centers: Reads[F64, "k, d"],
    exact: bool,
    shares: int,
    distances: Writes[F64, "n, few"],
    nearest: Writes[I32, "n, few"],
) -> None:
    """List each row's nearest centres and their distances, the nearest first.

    Unless they must be ``exact``, the screen's lower bounds stand in wherever they are close.
    """
    fields = blank_panel(X, centers)[:]
    for part in prange(shares):
        fill_panel(centers, Panel(*fields), signed(part), shares)
    for share in prange(shares):
        start, stop = stripe(len(X), signed(share), shares)
        _few_nearest_rows(X, centers, Panel(*fields), exact, start, stop, distances, nearest)
