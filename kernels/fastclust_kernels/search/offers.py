"""Which swaps to try: places where a centre would gain much, and centres that are little needed."""

import math

import numpy as np

from fastclust_kernels.arrays import F64, I32, I64, Bools, Floats, signed
from fastclust_kernels.layout import FARTHEST
from fastclust_kernels.prepare.copies import copy_row
from fastclust_kernels.runtime.by_address import call
from fastclust_kernels.runtime.jit import allocating_routine, routine
from fastclust_kernels.sample.d2 import RUN, capped_cost, draw_in_runs, run_cost
from fastclust_kernels.sample.random import next_uniform
from fastclust_kernels.search.descent import Standing
from fastclust_kernels.search.removal import far_rows
from fastclust_kernels.simd.rows import squared_distance, weight

_DRAWS = 4  # for each new place: fewer miss small clusters among many columns
_SHORT = 0.8  # of the way from a row to its centre, at most; a quarter of the places are on the row
_JITTER = 3.0  # a loss is multiplied by a random factor up to this, so that rounds differ
_FATIGUE = 1.5  # and by this, for each swap of the round that already moves its centre

KEPT, OUTLYING = range(2)
"""The two kinds of places, for each of which a centre has a loss of its own."""


@allocating_routine
def price_removals(
    pricing: tuple[int, int], weights: F64, m: float, power: int, best: Standing, losses: F64
) -> None:
    """What doing without each centre would cost, by the kind of place that it moves to.

    ``pricing`` has the addresses of ``joining_losses`` and ``keeping_costs``. Keeping outliers in
    place of a dropped cluster is cheap if the centre moves among them and serves them.
    """
    joining, k = losses[KEPT], len(best.centers)
    call(
        pricing[0],
        (weights, power, best.centers, best.sizes, best.labels, best.first, best.second,
         best.threshold, joining),
    )  # fmt: skip
    copy_row(joining, losses[OUTLYING])
    if m > 0.0:
        (costs, masses), keeping = far_rows(weights, power, best.first, best.threshold), np.empty(k)
        call(pricing[1], (best.sizes, costs, masses, m, keeping))
        at_threshold = capped_cost(best.threshold, FARTHEST, power)
        for j in range(k):
            if keeping[j] < np.inf:
                losses[OUTLYING, j] = min(joining[j], best.sizes[j] * at_threshold - best.costs[j])
                losses[KEPT, j] = min(joining[j], keeping[j] - best.costs[j])


@allocating_routine
def _draw(weights: F64, power: int, distances: F64, cap: float, stream: I64, rows: I64) -> bool:
    """Draw rows by their capped cost, and tell whether there was any."""
    ends, uniforms = np.empty((len(distances) + RUN - 1) // RUN), np.empty(len(rows))
    for run in range(len(ends)):
        ends[run] = run_cost(distances, weights, cap, power, run)
    for r in range(len(rows)):
        uniforms[r] = next_uniform(stream)
    return draw_in_runs(distances, weights, cap, power, uniforms, ends, rows) > 0.0


@routine
def _gain(X: Floats, weights: F64, power: int, best: Standing, home: int, place: F64) -> float:
    """What a centre at ``place[0]`` would save the rows of one cluster."""
    gain, cap = 0.0, min(best.threshold, FARTHEST)
    for r in range(best.starts[home], best.starts[home + 1]):
        i = signed(best.order[r])
        square = squared_distance(X, i, place, signed(0))
        then = square if power == 2 else math.sqrt(square)
        gain += weight(weights, i) * max(0.0, capped_cost(best.first[i], cap, power) - then)
    return gain


@allocating_routine
def choose_places(
    X: Floats, weights: F64, power: int, best: Standing, stream: I64, places: F64, outlying: Bools
) -> None:
    """Fill ``places``, each with the best of a few draws, and say which are at outliers."""
    trims, place = best.threshold < np.inf, np.empty((1, X.shape[1]))
    rows = np.zeros((1 + trims, len(places) * _DRAWS), np.int64)
    _draw(weights, power, best.first, best.threshold, stream, rows[0])
    if trims:  # outliers take most of those draws, and would hide a small kept cluster
        kept = np.empty(len(X))
        for i in range(len(X)):
            kept[i] = best.first[i] if best.first[i] <= best.threshold else 0.0
        _draw(weights, power, kept, best.threshold, stream, rows[1])
    for swap in range(len(places)):
        most = -1.0
        for drawn in range(len(rows) * _DRAWS):
            i = rows[drawn // _DRAWS, swap * _DRAWS + drawn % _DRAWS]
            home, dropped = signed(best.labels[i]), best.first[i] > best.threshold
            # In many dimensions a row is far from every other, so a split stops short of it.
            short = 0.0 if dropped else max(_SHORT - 1.1 * next_uniform(stream), 0.0)
            for c in range(X.shape[1]):
                place[0, c] = X[i, c] + short * (best.centers[home, c] - X[i, c])
            gain = _gain(X, weights, power, best, home, place)
            if gain > most:
                most, outlying[swap] = gain, dropped
                copy_row(place[0], places[swap])


@allocating_routine
def choose_movers(losses: F64, outlying: Bools, stream: I64, movers: I64) -> None:
    """For each swap, a centre with about the least loss for its kind of place."""
    fatigue = np.ones(losses.shape[1])
    for swap in range(len(movers)):
        mover, least = 0, np.inf
        for j in range(len(fatigue)):
            rank = max(losses[signed(outlying[swap]), j], 1e-300) * fatigue[j]
            if rank < least:  # jitter only raises a rank, so only contenders need any
                rank *= 1.0 + (_JITTER - 1.0) * next_uniform(stream)
            if rank < least:
                mover, least = j, rank
        movers[swap] = mover
        fatigue[mover] *= _FATIGUE


@allocating_routine
def list_neighbourhood(centers: F64, mover: int, places: F64, swap: int, members: I32) -> None:
    """List the centre that moves, and then in turn the nearest to its new place and to its old."""
    k = len(centers)
    apart = np.empty((2, k))
    for j in range(k):
        apart[0, j] = min(squared_distance(centers, mover, centers, j), FARTHEST**2)
        apart[1, j] = min(squared_distance(places, swap, centers, j), FARTHEST**2)
    nearest = mover
    for rank in range(len(members)):
        for j in range(k if rank else 0):
            nearest = j if apart[rank % 2, j] < apart[rank % 2, nearest] else nearest
        members[rank], apart[0, nearest], apart[1, nearest] = nearest, np.inf, np.inf
