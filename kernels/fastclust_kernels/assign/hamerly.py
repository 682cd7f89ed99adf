"""Following moving centres while computing few distances (Hamerly 2010).

Each row has an upper bound on the distance to its own centre and a lower bound on the distance
to any other. A row is scanned again only when the two meet, so pruning changes no label.
"""

import math

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, I32, I64, Floats, Reads, Writes, signed
from fastclust_kernels.assign.nearest import VERDICT_SIZE, assign_rows
from fastclust_kernels.assign.screen import (
    SHARED_FROM,
    Panel,
    aligned,
    blank_panel,
    fill_panel,
    tile_size,
)
from fastclust_kernels.assign.yinyang import settle_by_groups
from fastclust_kernels.runtime.jit import allocating_routine, kernel, routine
from fastclust_kernels.simd.rows import (
    AHEAD,
    BATCH,
    FAR,
    SLACK,
    append_rest,
    fetch_ahead,
    list_from,
    squared_distance,
    stripe,
)
from fastclust_kernels.simd.vector import (
    TILE,
    add,
    append_unless_less,
    load4,
    look_up,
    maximum,
    minimum,
    multiply,
    splat4,
    store,
    subtract,
)

_DRIFT, _NEAR_DRIFT, _ANY_DRIFT, _GAP = 0, 1, 2, 3
_NEIGHBOURHOOD = 2.5  # in units of the gap to the nearest other centre
_GAPS_UP_TO = 64  # columns; with more, all centres are about as far from each other
_EXACT_COST = 16  # a scan of so many centres costs a row no more than one exact distance
_PROBED = 64  # rows that show whether exact distances settle enough of a chunk


@allocating_routine
def make_motion(before: F64, centers: F64) -> F64:
    """Tabulate what each centre's rows must allow for. Empty if there is no ``before``."""
    motion, most, runner_up = np.empty((len(before), 4)), 0.0, 0.0
    for j in range(len(before)):
        drift = math.sqrt(squared_distance(before, j, centers, j)) * SLACK
        motion[j, _DRIFT] = drift
        most, runner_up = max(most, drift), max(runner_up, min(most, drift))
    for j in range(len(before)):
        others = runner_up if motion[j, _DRIFT] == most else most
        motion[j, _NEAR_DRIFT], motion[j, _ANY_DRIFT], motion[j, _GAP] = others, others, 0.0
    return motion


@allocating_routine
def measure_gaps(centers: F64, n: int, motion: F64, share: int, shares: int) -> None:
    """Sharpen a share of ``motion``, if rows outnumber centres so far that this pays.

    Centres beyond a neighbourhood are then ruled out by the triangle inequality, however far they
    moved.
    """
    k, d = len(motion), centers.shape[1]
    if d > _GAPS_UP_TO or n < k * k * (1 + d // 4):
        return
    apart, (start, stop) = np.empty(k), stripe(k, share, shares)
    for j in range(start, stop):
        gap = FAR * FAR
        for other in range(k):
            apart[other] = squared_distance(centers, j, centers, other)
            gap = gap if other == j else min(gap, apart[other])
        near, reach = 0.0, gap * _NEIGHBOURHOOD * _NEIGHBOURHOOD
        for other in range(k):
            inside = (apart[other] < reach) & (other != j)
            near = max(near, motion[other, _DRIFT] if inside else 0.0)
        motion[j, _NEAR_DRIFT], motion[j, _GAP] = near, math.sqrt(gap) / SLACK


@routine
def _loosen(
    motion: F64, start: int, stop: int, labels: I32, upper: F64, lower: F64, rows: I64, count: int
) -> int:
    """Move the bounds and append to ``rows`` those whose bounds meet."""
    slack, widening = splat4(SLACK), splat4(_NEIGHBOURHOOD)
    for i in range(start, stop - 3, 4):
        drift, near_drift, any_drift, gap = look_up(motion, labels, i)
        near, other = add(load4(upper, i), drift), load4(lower, i)
        local = minimum(subtract(other, near_drift), subtract(multiply(gap, widening), near))
        other = maximum(local, maximum(subtract(other, any_drift), subtract(gap, near)))
        store(upper, i, near)
        store(lower, i, other)
        count = append_unless_less(rows, count, i, multiply(near, slack), other)
    for i in range(stop - (stop - start) % 4, stop):
        upper[i], lower[i] = np.inf, 0.0
    return append_rest(rows, count, start, stop)


@routine
def _measure(
    X: Floats, centers: F64, labels: I32, rows: I64, first: int, count: int, upper: F64
) -> None:
    """Make the upper bounds of ``rows[first:count]`` exact."""
    fetch_ahead(X, rows, first, min(count, first + AHEAD))
    for r in range(first, count):
        fetch_ahead(X, rows, r + AHEAD, min(count, r + AHEAD + 1))
        i = np.uint64(rows[np.uint64(r)])
        upper[i] = math.sqrt(squared_distance(X, signed(i), centers, signed(labels[i])))


@routine
def _still_in_doubt(upper: F64, lower: F64, rows: I64, first: int, count: int) -> int:
    kept = first
    for r in range(np.uint64(first), np.uint64(count)):
        i = np.uint64(rows[r])
        rows[np.uint64(kept)] = i
        kept += upper[i] * SLACK >= lower[i]
    return kept


@routine
def _tighten(
    X: Floats, centers: F64, labels: I32, rows: I64, first: int, count: int, upper: F64, lower: F64
) -> tuple[int, int]:
    """Settle rows by their exact distances, unless the last few show that this does not pay.

    Returns the new count, of rows left for a scan, and the number of distances computed.
    """
    probe = max(first, count - _PROBED)
    _measure(X, centers, labels, rows, probe, count, upper)
    left = _still_in_doubt(upper, lower, rows, probe, count)
    # Each settled row saves a scan. A small probe is a rough guide, so it is credited with one
    # more settled row, and charged half the price.
    if (count - left + 1) * len(centers) < _EXACT_COST * (count - probe) // 2:
        return left, count - probe
    _measure(X, centers, labels, rows, first, probe, upper)
    return _still_in_doubt(upper, lower, rows, first, left), count - first


@allocating_routine
def reassign_share(
    X: Floats,
    centers: F64,
    panel: Panel,
    motion: F64,
    share: int,
    shares: int,
    labels: I32,
    upper: F64,
    lower: F64,
    clock: F64,
    bounds: F64 | None,
) -> int:
    """Update every ``shares``-th chunk of rows and return the number of distances computed.

    Chunks are interleaved because on sorted data the rows in doubt lie together.
    """
    n, k = len(X), len(centers)
    chunk = max(TILE, min(BATCH, n // (8 * shares) if shares > 1 else n + 3)) // 4 * 4
    if share * chunk >= n:  # it has no rows, and for very wide ones a tile takes many megabytes
        return 0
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
            if bounds is not None:
                count, exact = settle_by_groups(
                    X, centers, clock, rows, waiting, count, labels, upper, lower, bounds
                )
                work += exact
            elif k >= _EXACT_COST:
                count, exact = _tighten(X, centers, labels, rows, waiting, count, upper, lower)
                work += exact
        ready = count if start + shares * chunk >= n else count // TILE * TILE
        assign_rows(
            X, rows, ready, centers, panel, tile, verdict, labels, upper, lower, clock, bounds
        )
        work += ready * k
        count -= ready
        for r in range(count):  # these wait for a full tile
            rows[r] = rows[ready + r]
    return work


@kernel
def reassign(
    X: Reads[Floats, "n, d"],
    before: Reads[F64, "k or 0, d"],
    centers: Reads[F64, "k, d"],
    labels: Writes[I32, "n"],
    upper: Writes[F64, "n"],
    lower: Writes[F64, "n"],
    clock: Reads[F64, "groups"],
    bounds: Writes[F64, "n, groups"] | None,
    work: Writes[I64, "shares"],
) -> None:
    """Bring labels and bounds from ``before`` to ``centers``; from nothing if that is empty.

    ``clock`` and ``bounds`` are for ``yinyang``, which is not compiled if ``bounds`` is None.
    ``work`` has an entry for each thread, which receives its count of distances.
    """
    fields = blank_panel(X, centers)[:]  # a parallel loop cannot take a named tuple
    motion = make_motion(before, centers)
    # The panel takes time in k d, and the gaps in k² times a few columns.
    if centers.size < SHARED_FROM and len(motion) ** 2 < SHARED_FROM // 4:
        fill_panel(centers, Panel(*fields), signed(0), signed(1))
        measure_gaps(centers, len(X), motion, signed(0), signed(1))
    else:
        for part in prange(len(work)):
            fill_panel(centers, Panel(*fields), signed(part), len(work))
            measure_gaps(centers, len(X), motion, signed(part), len(work))
    for share in prange(len(work)):
        work[share] = reassign_share(
            X, centers, Panel(*fields), motion, signed(share), len(work), labels, upper, lower,
            clock, bounds,
        )  # fmt: skip


@allocating_routine
def refresh_rows(
    X: Floats, centers: F64, labels: I32, floor: float, start: int, stop: int, step: int, upper: F64
) -> None:
    """Make exact each upper bound that does not prove its row nearer than ``floor``.

    With a ``step`` above 1, make exact the bound of every ``step``-th row instead.
    """
    rows = np.empty(BATCH + 4, np.int64)
    for first in range(start, stop, BATCH * step):
        last, count = min(stop, first + BATCH * step), 0
        if step == 1:
            count = list_from(upper, floor / SLACK, first, last, rows)
        else:
            for i in range(first, last, step):
                rows[count] = i
                count += 1
        _measure(X, centers, labels, rows, signed(0), count, upper)


@kernel
def refresh(
    X: Reads[Floats, "n, d"],
    centers: Reads[F64, "k, d"],
    labels: Reads[I32, "n"],
    floor: float,
    step: int,
    shares: int,
    upper: Writes[F64, "n"],
) -> None:
    """``refresh_rows`` for every ``step``-th row."""
    for share in prange(shares):
        start, stop = stripe((len(X) + step - 1) // step, signed(share), shares)
        refresh_rows(X, centers, labels, floor, start * step, min(len(X), stop * step), step, upper)
