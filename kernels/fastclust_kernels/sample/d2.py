"""D and D² sampling, and what a drawn row would gain as a centre.

Costs are capped at the trimming threshold, so an outlier counts for no more than the farthest
kept row, both in the draw and in the gain.
"""

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F32, F64, I32, I64, Floats, Reads, Writes, signed
from fastclust_kernels.assign.screen import (
    BOX,
    UNDERFLOW,
    Panel,
    aligned,
    make_panel,
    norms_at,
    screen,
    tile_size,
)
from fastclust_kernels.layout import FARTHEST
from fastclust_kernels.runtime.jit import (
    allocating_routine,
    inline_routine,
    kernel,
    reordering_routine,
    routine,
)
from fastclust_kernels.simd.rows import (
    BATCH,
    append_rest,
    fetch_ahead,
    stripe,
    weight,
)
from fastclust_kernels.simd.vector import (
    TILE,
    add,
    append_unless_less,
    load,
    load4,
    look_up,
    maximum,
    minimum,
    multiply,
    multiply_add,
    root,
    splat,
    splat4,
    store,
    subtract,
    total,
    where_less,
)

RUN = 256
"""Rows for each partial sum of a draw."""
MARKS = 24
"""Candidates that one float32 can flag."""


@inline_routine
def capped_cost(distance: float, cap: float, power: int) -> float:
    distance = min(distance, cap)
    return distance * distance if power == 2 else distance


@reordering_routine
def run_cost(distances: F64, weights: F64, cap: float, power: int, run: int) -> float:
    result, cap = 0.0, min(cap, FARTHEST)
    for i in range(np.uint64(run * RUN), np.uint64(min(len(distances), run * RUN + RUN))):
        result += (weights[i] if len(weights) else 1.0) * capped_cost(distances[i], cap, power)
    return result


@routine
def _locate(distances: F64, weights: F64, cap: float, power: int, ends: F64, target: float) -> int:
    run, high = 0, len(ends) - 1
    while run < high:
        middle = (run + high) // 2
        run, high = (run, middle) if ends[middle] > target else (middle + 1, high)
    target -= ends[run - 1] if run else 0.0
    row = run * RUN
    for i in range(run * RUN, min(len(distances), run * RUN + RUN)):
        mass = weight(weights, i) * capped_cost(distances[i], cap, power)
        if mass > 0.0:
            row, target = i, target - mass
            if target < 0.0:
                break
    return row


@routine
def draw_in_runs(
    distances: F64, weights: F64, cap: float, power: int, uniforms: F64, ends: F64, rows: I64
) -> float:
    """``draw``, once ``ends`` has the cost of each run."""
    for later in range(1, len(ends)):
        ends[later] += ends[later - 1]
    for u in range(len(uniforms)):
        target = uniforms[u] * ends[-1]
        rows[u] = _locate(distances, weights, min(cap, FARTHEST), power, ends, target)
    return float(ends[-1])


@kernel
def draw(
    distances: Reads[F64, "n"],
    weights: Reads[F64, "n or 0"],
    cap: float,
    power: int,
    uniforms: Reads[F64, "count"],
    ends: Writes[F64, "runs"],
    rows: Writes[I64, "count"],
) -> float:
    """Draw a row for each uniform number, by weight times capped cost. Return the total."""
    for run in prange(len(ends)):
        ends[run] = run_cost(distances, weights, cap, power, signed(run))
    return draw_in_runs(distances, weights, cap, power, uniforms, ends, rows)


@routine
def _tile_gains(
    count: int, panel: Panel, tile: F32, cap: float, power: int, given: F32, sums: F32
) -> None:
    """Add a screened tile's gains. ``given`` brings distances and weights, and takes the marks."""
    at, zero = norms_at(panel), splat(0.0)
    base = multiply_add(load(tile, at), splat(1.0 - panel.error), splat(-UNDERFLOW))
    now, mass = load(given, 0), load(given, TILE)
    capped = minimum(now, splat(min(cap * panel.scale, BOX)))
    capped = multiply(capped, capped) if power == 2 else capped
    now = multiply(multiply(now, now), splat(1.0 + 2.0**-20))
    now = where_less(now, splat(BOX * BOX * 0.1), now, splat(np.inf))
    flags, bit = zero, 1.0
    for j in range(count):
        cost = add(base, load(tile, at + (j + 1) * TILE))
        flags = add(flags, where_less(now, cost, zero, splat(bit)))
        bit += bit
        cost = maximum(zero, cost)
        gain = maximum(subtract(capped, cost if power == 2 else root(cost)), zero)
        store(sums, j * TILE, multiply_add(gain, mass, load(sums, j * TILE)))
    store(given, 0, flags)


@allocating_routine
def gains_of_rows(
    X: Floats,
    weights: F64,
    panel: Panel,
    distances: F64,
    homes: I32,
    radii: F64,
    cap: float,
    power: int,
    start: int,
    stop: int,
    marks: F32,
    gains: F64,
) -> None:
    """Estimate what each of the panel's candidates would save on a run of rows.

    If there are ``radii``, rows that lie within that of their ``homes`` are passed over. For up to
    ``MARKS`` candidates, bit ``j`` of a row's mark is set whenever candidate ``j`` may win the row.
    """
    tile, given, sums = aligned(tile_size(panel)), aligned(2 * TILE), aligned(len(gains) * TILE)
    rows, heaviest = np.empty(BATCH + TILE, np.int64), 1e-300 if len(weights) else 1.0
    for i in range(start, min(stop, len(weights))):
        heaviest = max(heaviest, weights[i])
    for j in range(len(gains)):
        store(sums, j * TILE, splat(0.0))
    lighten = 1.0 / heaviest
    for begin in range(start, stop, BATCH):
        end, count = min(stop, begin + BATCH), signed(0)
        for i in range(np.uint64(begin), np.uint64(end)):
            marks[i] = 0.0
        for quad in range(begin, end - 3, 4):
            safe = look_up(radii, homes, quad)[0] if len(radii) else splat4(0.0)
            count = append_unless_less(rows, count, quad, load4(distances, quad), safe)
        count = append_rest(rows, count, begin, end)
        for pad in range(count, count + TILE):
            rows[pad] = start
        for first in range(0, count, TILE):
            filled = min(TILE, count - first)
            for lane in range(TILE):
                row = np.uint64(rows[np.uint64(first + lane)])
                mass = weights[row] * lighten if len(weights) else 1.0
                given[lane] = distances[row] * panel.scale
                given[TILE + lane] = mass if lane < filled else 0.0
            screen(X, rows, first, panel, tile)
            if X.shape[1] > 4 and 2 * count < end - begin:
                fetch_ahead(X, rows, first + TILE, min(count, first + 2 * TILE))
            _tile_gains(len(gains), panel, tile, cap, power, given, sums)
            for lane in range(filled):
                marks[np.uint64(rows[np.uint64(first + lane)])] = given[lane]
    for j in range(len(gains)):
        gains[j] = total(load(sums, j * TILE)) * heaviest


@kernel
def screen_gains(
    X: Reads[Floats, "n, d"],
    weights: Reads[F64, "n or 0"],
    candidates: Reads[F64, "t, d"],
    distances: Reads[F64, "n"],
    cap: float,
    power: int,
    gains: Writes[F64, "stripes, t"],
) -> None:
    """Estimate, for each stripe, what each candidate would save, in a unit common to all."""
    fields, marks = make_panel(X, candidates)[:], np.empty(len(X), np.float32)
    homes, radii = np.empty(0, np.int32), np.empty((0, 4))
    for s in prange(len(gains)):
        start, stop = stripe(len(X), signed(s), len(gains))
        gains_of_rows(
            X, weights, Panel(*fields), distances, homes, radii, cap, power, start, stop,
            marks, gains[s],
        )  # fmt: skip


@kernel
def table_gains(
    table: Reads[F64, "n, t"],
    weights: Reads[F64, "n or 0"],
    distances: Reads[F64, "n"],
    cap: float,
    power: int,
    gains: Writes[F64, "stripes, t"],
) -> None:
    """Add, for each stripe, what each column of a table of distances would save."""
    cap = min(cap, FARTHEST)
    for s in prange(len(gains)):
        start, stop = stripe(len(table), signed(s), len(gains))
        for i in range(start, stop):
            now = capped_cost(distances[i], cap, power)
            for j in range(table.shape[1]):
                saved = max(0.0, now - capped_cost(table[i, j], cap, power))
                gains[s, j] += weight(weights, i) * saved
