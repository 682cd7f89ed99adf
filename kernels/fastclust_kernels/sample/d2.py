"""D and D² sampling, and what a drawn row would gain as a centre.

Costs are capped at the trimming threshold, so an outlier counts for no more than the farthest
kept row, both in the draw and in the gain.
"""

import math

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
from fastclust_kernels.runtime.jit import (
    allocating_routine,
    inline_routine,
    kernel,
    reordering_routine,
    routine,
)
from fastclust_kernels.simd.rows import (
    AHEAD,
    BATCH,
    FAR,
    SLACK,
    append_rest,
    fetch_ahead,
    squared_distance,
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
    distances: Reads[F64, "n"],
    weights: Reads[F64, "n or 0"],
    cap: float,
    power: int,
    uniforms: Reads[F64, "count"],
    ends: Writes[F64, "runs"],
    rows: Writes[I64, "count"],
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
def _safe_radii(centers: F64, candidates: F64) -> F64:
    """For each centre, the distance within which no candidate can win one of its rows."""
    radii = np.empty((len(centers), 4))  # the width that look_up reads
    for j in range(len(centers)):
        least = np.inf
        for other in range(len(candidates)):
            least = min(least, squared_distance(centers, j, candidates, other))
        for c in range(4):
            radii[j, c] = min(math.sqrt(least), FAR) * 0.5 / SLACK
    return radii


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
def _gains_of_rows(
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
    homes: Reads[I32, "n or 0"],
    centers: Reads[F64, "k, d"],
    cap: float,
    power: int,
    marks: Writes[F32, "n"],
    gains: Writes[F64, "stripes, t"],
) -> None:
    """Estimate, for each stripe, what each candidate would save, in a unit common to all.

    If there are ``centers``, ``homes`` says to which of them each distance is, and the triangle
    inequality passes over most rows. For up to ``MARKS`` candidates, bit ``j`` of a row's mark is
    set whenever candidate ``j`` may be nearer than the row's centre.
    """
    fields, radii = make_panel(X, candidates)[:], _safe_radii(centers, candidates)
    for s in prange(len(gains)):
        start, stop = stripe(len(X), signed(s), len(gains))
        _gains_of_rows(
            X, weights, Panel(*fields), distances, homes, radii, cap, power, start, stop,
            marks, gains[s],
        )  # fmt: skip


@allocating_routine
def _adopt_rows(
    X: Floats,
    candidates: F64,
    j: int,
    home: int,
    marks: F32,
    start: int,
    stop: int,
    distances: F64,
    homes: I32,
) -> None:
    rows, half = np.empty(BATCH + 4, np.int64), splat4(0.5)
    for first in range(start, stop, BATCH):
        last, listed, count = min(stop, first + BATCH), signed(0), signed(0)
        for i in range(first, last - 3, 4):
            listed = append_unless_less(rows, listed, i, load4(marks, i), half)
        for r in range(append_rest(rows, listed, first, last)):
            row = rows[np.uint64(count)] = rows[r]
            count += (signed(marks[np.uint64(row)]) >> j) & 1
        for r in range(count):
            fetch_ahead(X, rows, r + AHEAD, min(count, r + AHEAD + 1))
            at, distance = (
                np.uint64(rows[r]),
                math.sqrt(squared_distance(X, rows[r], candidates, j)),
            )
            if distance < distances[at]:
                distances[at] = distance
                if len(homes):
                    homes[at] = home


@kernel
def adopt(
    X: Reads[Floats, "n, d"],
    candidates: Reads[F64, "t, d"],
    j: int,
    home: int,
    marks: Reads[F32, "n"],
    shares: int,
    distances: Writes[F64, "n"],
    homes: Writes[I32, "n or 0"],
) -> None:
    """Give the rows that candidate ``j`` wins their exact distance, and ``home`` as their home."""
    for share in prange(shares):
        start, stop = stripe(len(X), signed(share), shares)
        _adopt_rows(X, candidates, j, home, marks, start, stop, distances, homes)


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
    distances: Reads[F64, "n"],
    bits: Reads[I64, "n"],
    weights: Reads[F64, "n or 0"],
    counted: Reads[I32, "n"],
    rates: Reads[F64, "k + 1"],
    per_cost: float,
    power: int,
    seed: int,
    offset: int,
    chances: Writes[F32, "n"],
    strata: Writes[F64, "stripes, STRATA"],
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
