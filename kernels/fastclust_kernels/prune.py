"""Following moving centres while computing few distances (Hamerly 2010).

Each row has an upper bound on the distance to its own centre and a lower bound on the distance
to any other. A row is scanned again only when the two meet, so pruning changes no label.
"""

import math

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, I32, I64, Floats, signed
from fastclust_kernels.assign import FAR, VERDICT_SIZE, assign_rows
from fastclust_kernels.jit import allocating_routine, kernel, routine
from fastclust_kernels.rows import squared_distance, stripe
from fastclust_kernels.tile import Panel, aligned, make_panel, tile_size
from fastclust_kernels.vector import TILE, prefetch, widen

SLACK = 1.0 + 1e-9
"""Covers the rounding of float64 distances, and of the bounds as they are updated."""
_DRIFT, _NEAR_DRIFT, _ANY_DRIFT, _GAP, _REACH, _COLUMNS = 0, 1, 2, 3, 4, 5
_NEIGHBOURHOOD = 2.5  # in units of the gap to the nearest other centre
_TIGHTEN_FROM = 16  # with fewer centres, a scan costs no more than one exact distance


@allocating_routine
def make_motion(before: F64, centers: F64, n: int) -> F64:
    """Tabulate what each centre's rows must allow for. Empty if there is no ``before``.

    Where rows far outnumber centres it pays to measure between centres. Those beyond
    ``_REACH`` are then ruled out by the triangle inequality, however far they moved.
    """
    k, d = before.shape
    motion, apart = np.empty((k, _COLUMNS)), np.empty(k)
    most, runner_up = 0.0, 0.0
    for j in range(k):
        drift = math.sqrt(squared_distance(before, j, centers, j)) * SLACK
        motion[j, _DRIFT] = drift
        most, runner_up = max(most, drift), max(runner_up, min(most, drift))
    for j in range(k):
        near = motion[j, _ANY_DRIFT] = runner_up if motion[j, _DRIFT] == most else most
        gap, reach = 0.0, FAR
        if d <= 64 and n >= k * k * (1 + d // 16):
            gap = FAR * FAR
            for other in range(k):
                apart[other] = squared_distance(centers, j, centers, other)
                gap = gap if other == j else min(gap, apart[other])
            near, reach = 0.0, gap * _NEIGHBOURHOOD**2
            for other in range(k):
                inside = (apart[other] < reach) & (other != j)
                near = max(near, motion[other, _DRIFT] if inside else 0.0)
            gap, reach = math.sqrt(gap) / SLACK, math.sqrt(reach) / SLACK
        motion[j, _NEAR_DRIFT], motion[j, _GAP], motion[j, _REACH] = near, gap, reach
    return motion


@routine
def _loosen(
    motion: F64, start: int, stop: int, labels: I32, upper: F64, lower: F64, rows: I64, count: int
) -> int:
    """Move the bounds and append to ``rows`` those whose bounds meet."""
    for i in range(np.uint64(start), np.uint64(stop)):
        at = labels[i] * _COLUMNS
        near = upper[i] + widen(motion, at + _DRIFT)
        local = min(lower[i] - widen(motion, at + _NEAR_DRIFT), widen(motion, at + _REACH) - near)
        other = max(lower[i] - widen(motion, at + _ANY_DRIFT), widen(motion, at + _GAP) - near)
        other = max(other, local)
        upper[i], lower[i] = near, other
        rows[np.uint64(count)] = i
        count += near * SLACK >= other
    return count


@routine
def _tighten(
    X: Floats, centers: F64, labels: I32, upper: F64, lower: F64, rows: I64, first: int, count: int
) -> int:
    """Make the upper bounds of ``rows[first:count]`` exact and keep the rows still in doubt."""
    kept = first
    for r in range(first, count):
        prefetch(X, rows[min(r + 8, count - 1)] * X.shape[1])
        i = np.uint64(rows[r])
        upper[i] = math.sqrt(squared_distance(X, rows[r], centers, signed(labels[i])))
        rows[np.uint64(kept)] = i
        kept += upper[i] * SLACK >= lower[i]
    return kept


@allocating_routine
def follow_share(
    X: Floats,
    centers: F64,
    panel: Panel,
    motion: F64,
    share: int,
    shares: int,
    labels: I32,
    upper: F64,
    lower: F64,
) -> int:
    """Update every ``shares``-th chunk of rows and return the number of distances computed.

    Chunks are interleaved because on sorted data the rows in doubt lie together.
    """
    n, k = len(X), len(centers)
    chunk = max(TILE, min(2048, n // (8 * shares) if shares > 1 else n))
    rows = np.empty(chunk + 2 * TILE, np.int64)
    tile, verdict = aligned(tile_size(panel)), aligned(VERDICT_SIZE)
    count, work = signed(0), 0
    for start in range(share * chunk, n, shares * chunk):
        stop, waiting = min(n, start + chunk), count
        if len(motion) == 0:
            for i in range(start, stop):
                rows[count + i - start] = i
            count += stop - start
        else:
            count = _loosen(motion, start, stop, labels, upper, lower, rows, count)
            if k >= _TIGHTEN_FROM:
                work += count - waiting
                count = _tighten(X, centers, labels, upper, lower, rows, waiting, count)
        ready = count if start + shares * chunk >= n else count // TILE * TILE
        assign_rows(X, rows, ready, centers, panel, tile, verdict, labels, upper, lower)
        work += ready * k
        count -= ready
        for r in range(count):  # these wait for a full tile
            rows[r] = rows[ready + r]
    return work


@kernel
def follow(
    X: Floats, before: F64, centers: F64, labels: I32, upper: F64, lower: F64, work: I64
) -> None:
    """Bring labels and bounds from ``before`` to ``centers``; from nothing if that is empty.

    ``work`` has an entry for each thread, which receives its count of distances.
    """
    packed, norms, shift, scale, error = make_panel(X, centers)
    motion = make_motion(before, centers, len(X))
    for share in prange(len(work)):
        panel = Panel(packed, norms, shift, scale, error)
        work[share] = follow_share(
            X, centers, panel, motion, signed(share), len(work), labels, upper, lower
        )


@routine
def refresh_rows(
    X: Floats, centers: F64, labels: I32, floor: float, start: int, stop: int, step: int, upper: F64
) -> None:
    """Make exact each upper bound that does not prove its row nearer than ``floor``."""
    floor /= SLACK
    for i in range(start, stop, step):
        if widen(upper, i) >= floor:
            upper[i] = math.sqrt(squared_distance(X, i, centers, signed(labels[i])))


@kernel
def refresh(
    X: Floats, centers: F64, labels: I32, floor: float, step: int, shares: int, upper: F64
) -> None:
    """``refresh_rows`` for every ``step``-th row."""
    for share in prange(shares):
        start, stop = stripe((len(X) + step - 1) // step, signed(share), shares)
        refresh_rows(X, centers, labels, floor, start * step, min(len(X), stop * step), step, upper)
