"""A lower bound for each group of centres (Yinyang: Ding et al. 2015).

With many columns a scan is dear, and one lower bound for all centres wears out quickly. A row
whose single bound has failed often needs only the few groups that moved towards it. Groups are
runs of ``size`` centres. Bounds leave out the row's own centre and are stored plus their group's
``clock``, the sum of its largest moves so far, so that untouched rows need no update.
There are at least four groups.
"""

import math

import numpy as np

from fastclust_kernels.arrays import F32, F64, I32, I64, Floats, signed
from fastclust_kernels.assign.screen import Panel, lower_distances, norms_at
from fastclust_kernels.local.members import fetch_part
from fastclust_kernels.runtime.jit import inline_routine, routine
from fastclust_kernels.simd.rows import FAR, SLACK, squared_distance
from fastclust_kernels.simd.vector import (
    TILE,
    lesser,
    load,
    load4,
    smallest,
    splat4,
    store,
    subtract,
    widen,
)

_EXACT_COST = 10  # one exact distance takes about as long as this many in a scan
_ROWS_AHEAD = 2


@inline_routine
def _group_size(k: int, clock: F64) -> int:
    return (k + len(clock) - 1) // len(clock)


@inline_routine
def _least(bounds: F64, i: int, clock: F64) -> float:
    count = len(clock)
    least = splat4(FAR)
    for block in range(0, count, 4):
        g = min(block, count - 4)
        least = lesser(subtract(load4(bounds, i * count + g), load4(clock, g)), least)
    return float(smallest(least))


@routine
def record_groups(
    rows: I64,
    first: int,
    count: int,
    k: int,
    panel: Panel,
    tile: F32,
    labels: I32,
    clock: F64,
    bounds: F64,
) -> None:
    """Take the bounds of ``count`` freshly labelled rows from their tile, which is used up."""
    at, size, unscale = norms_at(panel), _group_size(k, clock), 1.0 / panel.scale
    for lane in range(count):
        tile[at + (labels[rows[first + lane]] + 1) * TILE + lane] = np.inf
    for g in range(len(clock)):
        # Only a row that overflows has a NaN here, and its bounds are 0 whatever its scores.
        least = load(tile, at + (g * size + 1) * TILE)
        for j in range(g * size + 1, min(k, g * size + size)):
            least = lesser(load(tile, at + (j + 1) * TILE), least)
        store(tile, at + (g + 1) * TILE, lower_distances(least, load(tile, at), panel.error))
    for lane in range(count):
        i = np.uint64(rows[first + lane])
        for g in range(len(clock)):
            bound = widen(tile, at + (g + 1) * TILE + lane) * unscale
            bounds[i, g] = min(bound, FAR) + clock[g] / SLACK


@routine
def _settle_row(
    X: Floats, i: int, centers: F64, best: float, clock: F64, labels: I32, upper: F64, bounds: F64
) -> None:
    k, own, reach = len(centers), signed(labels[i]), upper[i] * SLACK
    size, label = _group_size(k, clock), own
    for g in range(len(clock)):
        if not bounds[i, g] - clock[g] > reach:
            bounds[i, g] = FAR
            for j in range(g * size, min(k, g * size + size)):
                if j != own:
                    loser, cost = j, squared_distance(X, i, centers, j)
                    if cost < best or (cost == best and j < label):
                        loser, label, cost, best = label, j, best, cost
                    bound = math.sqrt(cost) + clock[loser // size] / SLACK
                    bounds[i, loser // size] = min(bounds[i, loser // size], bound)
    if label != own:  # its group may have been started again since it lost
        bounds[i, own // size] = min(bounds[i, own // size], upper[i] + clock[own // size] / SLACK)
    labels[i], upper[i] = label, math.sqrt(best)


@routine
def settle_by_groups(
    X: Floats,
    centers: F64,
    clock: F64,
    rows: I64,
    first: int,
    count: int,
    labels: I32,
    upper: F64,
    lower: F64,
    bounds: F64,
) -> tuple[int, int]:
    """Settle those of ``rows[first:count]`` that need few groups.

    Returns the new count, of rows left for a scan, and the number of distances computed.
    """
    doubtful = first
    for r in range(first, count):
        i = rows[doubtful] = rows[r]
        lower[i] = _least(bounds, i, clock)
        doubtful += not upper[i] * SLACK < lower[i]
    size, kept, work = _group_size(len(centers), clock), first, 0
    for r in range(first, doubtful):
        i, later = rows[r], rows[min(r + _ROWS_AHEAD, doubtful - 1)]
        fetch_part(X, later, signed(0), signed(1))
        own = squared_distance(X, i, centers, signed(labels[i]))
        upper[i], needed = math.sqrt(own), 0
        for g in range(len(clock)):
            needed += size * (not bounds[np.uint64(i), g] - clock[g] > upper[i] * SLACK)
        work += 1
        if needed * _EXACT_COST > len(centers):
            rows[kept] = i
            kept += 1
        elif needed:
            _settle_row(X, i, centers, own, clock, labels, upper, bounds)
            lower[i] = _least(bounds, i, clock)
            work += needed
    return kept, work
