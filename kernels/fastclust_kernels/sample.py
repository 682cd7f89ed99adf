"""D and D² sampling, and what a drawn row would gain as a centre.

Costs are capped at the trimming threshold, so an outlier counts for no more than the farthest
kept row, both in the draw and in the gain.
"""

import math

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F32, F64, I32, I64, Floats, signed
from fastclust_kernels.jit import (
    allocating_routine,
    inline_routine,
    kernel,
    reordering_routine,
    routine,
)
from fastclust_kernels.rows import AHEAD, FAR, fetch_ahead, squared_distance, stripe, weight
from fastclust_kernels.tile import (
    BOX,
    UNDERFLOW,
    Panel,
    aligned,
    make_panel,
    norms_at,
    screen,
    tile_size,
)
from fastclust_kernels.vector import (
    TILE,
    add,
    load,
    maximum,
    minimum,
    multiply,
    multiply_add,
    root,
    splat,
    store,
    subtract,
    total,
    where_less,
)

RUN = 1024
"""Rows for each partial sum of a draw."""
MARKS = 24
"""Candidates that one float32 can flag."""


@inline_routine
def capped_cost(distance: float, cap: float, power: int) -> float:
    distance = min(distance, cap)
    return distance * distance if power == 2 else distance


@reordering_routine
def _run_cost(distances: F64, weights: F64, cap: float, power: int, run: int) -> float:
    result = 0.0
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


@kernel
def draw(
    distances: F64, weights: F64, cap: float, power: int, uniforms: F64, ends: F64, rows: I64
) -> float:
    """Draw a row for each uniform number, by weight times capped cost. Return the total."""
    cap = min(cap, FAR * 1e-10)
    for run in prange(len(ends)):
        ends[run] = _run_cost(distances, weights, cap, power, signed(run))
    for later in range(1, len(ends)):
        ends[later] += ends[later - 1]
    for u in range(len(uniforms)):
        rows[u] = _locate(distances, weights, cap, power, ends, uniforms[u] * ends[-1])
    return float(ends[-1])


@allocating_routine
def _gains_of_rows(
    X: Floats,
    weights: F64,
    panel: Panel,
    distances: F64,
    cap: float,
    power: int,
    start: int,
    stop: int,
    marks: F32,
    gains: F64,
) -> None:
    count, scale, at = len(gains), panel.scale, norms_at(panel)
    tile, given, sums = aligned(tile_size(panel)), aligned(2 * TILE), aligned(count * TILE)
    rows = np.empty(TILE, np.int64)
    zero, heaviest = splat(0.0), 1e-300 if len(weights) else 1.0
    for i in range(start, min(stop, len(weights))):
        heaviest = max(heaviest, weights[i])
    for j in range(count):
        store(sums, j * TILE, zero)
    lighten = 1.0 / heaviest
    for first in range(start, stop, TILE):
        if first + TILE <= stop:
            for lane in range(TILE):
                rows[lane] = first + lane
                given[lane] = distances[np.uint64(first + lane)] * scale
                given[TILE + lane] = (
                    weights[np.uint64(first + lane)] * lighten if len(weights) else 1.0
                )
        else:
            for lane in range(TILE):
                i = rows[lane] = min(first + lane, stop - 1)
                given[lane] = distances[i] * scale
                given[TILE + lane] = weight(weights, i) * lighten * (first + lane < stop)
        screen(X, rows, signed(0), panel, tile)
        base = multiply_add(load(tile, at), splat(1.0 - panel.error), splat(-UNDERFLOW))
        now, mass = load(given, 0), load(given, TILE)
        capped = minimum(now, splat(min(cap * scale, BOX)))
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
        store(marks, first, flags)
    for j in range(count):
        gains[j] = total(load(sums, j * TILE)) * heaviest


@kernel
def screen_gains(
    X: Floats,
    weights: F64,
    candidates: F64,
    distances: F64,
    cap: float,
    power: int,
    marks: F32,
    gains: F64,
) -> None:
    """Estimate, for each stripe, what each candidate would save, in a unit common to all.

    ``marks`` has a spare tile. For up to ``MARKS`` candidates, bit ``j`` of a row's mark is set
    whenever candidate ``j`` may be nearer than the row's centre.
    """
    fields = make_panel(X, candidates)[:]
    for s in prange(len(gains)):
        start, stop = stripe((len(X) + TILE - 1) // TILE, signed(s), len(gains))
        start, stop, panel = start * TILE, min(len(X), stop * TILE), Panel(*fields)
        _gains_of_rows(X, weights, panel, distances, cap, power, start, stop, marks, gains[s])


@allocating_routine
def _adopt_rows(
    X: Floats, candidates: F64, j: int, marks: F32, start: int, stop: int, distances: F64
) -> None:
    flagged = np.empty(RUN, np.int64)
    for first in range(start, stop, RUN):
        count = 0
        for i in range(np.uint64(first), np.uint64(min(stop, first + RUN))):
            flagged[np.uint64(count)] = i
            count += (signed(marks[i]) >> j) & 1
        for r in range(count):
            fetch_ahead(X, flagged, r + AHEAD, min(count, r + AHEAD + 1))
            row = flagged[r]
            distances[row] = min(distances[row], math.sqrt(squared_distance(X, row, candidates, j)))


@kernel
def adopt(X: Floats, candidates: F64, j: int, marks: F32, shares: int, distances: F64) -> None:
    """Lower, exactly, the distances of the rows marked for candidate ``j``."""
    for share in prange(shares):
        start, stop = stripe(len(X), signed(share), shares)
        _adopt_rows(X, candidates, j, marks, start, stop, distances)


@kernel
def table_gains(
    table: F64, weights: F64, distances: F64, cap: float, power: int, gains: F64
) -> None:
    """Add, for each stripe, what each column of a table of distances would save."""
    cap = min(cap, FAR * 1e-10)
    for s in prange(len(gains)):
        start, stop = stripe(len(table), signed(s), len(gains))
        for i in range(start, stop):
            now = capped_cost(distances[i], cap, power)
            for j in range(table.shape[1]):
                saved = max(0.0, now - capped_cost(table[i, j], cap, power))
                gains[s, j] += weight(weights, i) * saved


STRATA = 4096
"""One for each power of two in a distance, on each side of the cut."""


@inline_routine
def _uniform(seed: int, row: int) -> float:
    """A SplitMix64 draw that depends on the row's number alone, not on its block."""
    z = np.uint64(seed) + np.uint64(row) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(signed(z >> np.uint64(11))) * 2.0**-53


@routine
def _thin_rows(
    distances: F64,
    bits: I64,
    weights: F64,
    counted: I32,
    rates: F64,
    per_cost: float,
    power: int,
    seed: int,
    offset: int,
    start: int,
    stop: int,
    chances: F32,
    strata: F64,
) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        mass, dropped = weights[i] if len(weights) else 1.0, counted[i] < 0
        cost = 0.0 if dropped else capped_cost(distances[i], FAR, power)
        chance = min(1.0, mass * (rates[counted[i]] + per_cost * cost))
        chances[i] = chance if _uniform(seed, offset + signed(i)) < chance else 0.0
        strata[np.uint64(((bits[i] >> 52) & 2047) * 2 + dropped)] += mass


@kernel
def thin(
    distances: F64,
    bits: I64,
    weights: F64,
    counted: I32,
    rates: F64,
    per_cost: float,
    power: int,
    seed: int,
    offset: int,
    chances: F32,
    strata: F64,
) -> None:
    """Keep each row with a chance of its weight times its cluster's rate plus its cost's.

    The last rate is for dropped rows, and ``bits`` is an integer view of the distances.
    ``chances`` is 0 for the rows not chosen. ``strata`` gets each stripe's weights by stratum.
    """
    for s in prange(len(strata)):
        start, stop = stripe(len(distances), signed(s), len(strata))
        _thin_rows(
            distances, bits, weights, counted, rates, per_cost, power, seed, offset, start, stop,
            chances, strata[s],
        )  # fmt: skip
