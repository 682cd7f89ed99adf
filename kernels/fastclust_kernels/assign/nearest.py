"""Nearest and second-nearest centres.

The float32 screen settles almost every row. Where its two best lie within the rounding error,
float64 decides among the centres in doubt, so labels are exact and ties go to the lower index.
"""

import math

import numpy as np

from fastclust_kernels.arrays import F32, F64, I32, I64, Floats, signed
from fastclust_kernels.assign.screen import (
    RUN,
    TRUSTED,
    UNDERFLOW,
    Panel,
    lower_distances,
    norms_at,
    screen,
)
from fastclust_kernels.assign.yinyang import record_groups
from fastclust_kernels.runtime.jit import routine
from fastclust_kernels.simd.rows import FAR, fetch_ahead, squared_distance
from fastclust_kernels.simd.vector import (
    TILE,
    add,
    greater,
    lesser,
    load,
    multiply,
    multiply_add,
    root,
    splat,
    store,
    subtract,
    where_less,
    widen,
)

VERDICT_SIZE = 4 * TILE
_LABEL, _UPPER, _LOWER, _LIMIT = 0, TILE, 2 * TILE, 3 * TILE


@routine
def _fold(panel: Panel, k: int, tile: F32, verdict: F32) -> None:
    """Reduce a screened tile to each row's best centre and bounds on its two best distances."""
    at = norms_at(panel)
    best, second = splat(np.inf), splat(np.inf)
    label, j, one = splat(0.0), splat(0.0), splat(1.0)
    for strip in range(1, k + 1):
        score = load(tile, at + strip * TILE)
        label = where_less(score, best, j, label)
        second = lesser(greater(score, best), second)
        best = lesser(score, best)
        j = add(j, one)

    error, norm = panel.error, load(tile, at)
    base = multiply_add(norm, splat(1.0 - error), splat(-UNDERFLOW))
    upper = add(multiply_add(norm, splat(1.0 + 5.0 * error), best), splat(UNDERFLOW))
    if panel.rounding > 0.0:
        store(verdict, _LABEL, label)
        for lane in range(TILE):
            verdict[_UPPER + lane] = panel.lengths[signed(verdict[lane])] * panel.rounding
        upper = multiply_add(load(verdict, _UPPER), root(add(norm, splat(UNDERFLOW))), upper)
    upper = multiply(upper, splat(1.0 / (1.0 - 4.0 * error) if error < 0.2 else np.inf))
    upper = where_less(upper, splat(TRUSTED), upper, splat(np.inf))
    store(verdict, _LABEL, label)
    store(verdict, _UPPER, multiply(root(upper), splat(1.0 + 2.0**-21)))
    store(verdict, _LOWER, lower_distances(second, norm, error))
    store(verdict, _LIMIT, subtract(multiply(upper, splat(1.0 + 2.0**-18)), base))


@routine
def _note_least_of_runs(panel: Panel, k: int, tile: F32) -> None:
    at = norms_at(panel) + TILE
    for start in range(0, k, RUN):
        least = splat(np.inf)
        for j in range(start, min(k, start + RUN)):
            least = lesser(load(tile, at + j * TILE), least)
        store(tile, at + (len(panel.norms) + start // RUN) * TILE, least)


@routine
def _recheck(
    X: Floats, i: int, centers: F64, panel: Panel, tile: F32, lane: int, limit: float
) -> tuple[int, float, float]:
    """Decide a row in float64 among the centres whose score is not above ``limit``."""
    at = norms_at(panel) + lane
    label, best, second, passed = 0, np.inf, np.inf, np.inf
    for start in range(0, len(centers), RUN):
        least = widen(tile, at + (1 + len(panel.norms) + start // RUN) * TILE)
        if least > limit:
            passed = min(passed, least)
            continue
        for j in range(start, min(len(centers), start + RUN)):
            score = widen(tile, at + (j + 1) * TILE)
            if score > limit:
                passed = min(passed, score)
            else:
                cost = squared_distance(X, i, centers, j)
                second = min(second, max(best, cost))
                if cost < best:
                    label, best = j, cost
    lower = min(math.sqrt(second), FAR)
    if passed < np.inf:
        passed += widen(tile, at) * (1.0 - panel.error) - UNDERFLOW
        lower = min(lower, math.sqrt(max(passed, 0.0)) / panel.scale)
    return label, math.sqrt(best), lower


@routine
def _record_run(
    verdict: F32, head: int, count: int, unscale: float, labels: I32, upper: F64, lower: F64
) -> bool:
    """Store the verdict on consecutive rows with vector instructions. Is it sure of them all?"""
    sure = True
    for lane in range(np.uint64(count)):
        near, other = verdict[np.uint64(_UPPER) + lane], verdict[np.uint64(_LOWER) + lane]
        i = np.uint64(head) + lane
        labels[i] = np.int32(verdict[np.uint64(_LABEL) + lane])
        upper[i], lower[i] = near * unscale, min(other * unscale, FAR)
        sure &= near < other
    return sure


@routine
def assign_rows(
    X: Floats,
    rows: I64,
    count: int,
    centers: F64,
    panel: Panel,
    tile: F32,
    verdict: F32,
    labels: I32,
    upper: F64,
    lower: F64,
    clock: F64,
    bounds: F64 | None,
) -> None:
    """Label ``rows[:count]``, which rise, and bound their two least distances.

    ``rows`` has room for one more tile.
    """
    unscale = 1.0 / panel.scale
    for pad in range(count, (count + TILE - 1) // TILE * TILE):
        rows[pad] = rows[count - 1]
    for first in range(0, count, TILE):
        screen(X, rows, first, panel, tile)
        fetch_ahead(X, rows, first + TILE, min(count, first + 2 * TILE))
        _fold(panel, len(centers), tile, verdict)
        noted = False
        filled, head = min(TILE, count - first), rows[first]
        in_a_run = rows[first + filled - 1] == head + filled - 1
        if in_a_run and _record_run(verdict, head, filled, unscale, labels, upper, lower):
            filled = 0
        for lane in range(filled):
            i = np.uint64(rows[first + lane])
            near, other = widen(verdict, _UPPER + lane), widen(verdict, _LOWER + lane)
            if near < other:
                labels[i] = np.int32(widen(verdict, _LABEL + lane))
                upper[i], lower[i] = near * unscale, min(other * unscale, FAR)
            else:
                if not noted:
                    _note_least_of_runs(panel, len(centers), tile)
                    noted = True
                limit = widen(verdict, _LIMIT + lane)
                labels[i], upper[i], lower[i] = _recheck(
                    X, rows[first + lane], centers, panel, tile, lane, limit
                )
        if bounds is not None:
            record_groups(
                rows,
                first,
                min(TILE, count - first),
                len(centers),
                panel,
                tile,
                labels,
                clock,
                bounds,
            )
