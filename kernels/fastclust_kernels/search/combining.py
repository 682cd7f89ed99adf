"""Putting together the swaps of a round, which were all tried from the same solution."""

import math

import numpy as np

from fastclust_kernels.arrays import F64, I32, Bools, Floats, signed
from fastclust_kernels.layout import FARTHEST
from fastclust_kernels.prepare.copies import copy_row
from fastclust_kernels.runtime.jit import allocating_routine, routine
from fastclust_kernels.sample.d2 import capped_cost
from fastclust_kernels.search.descent import Standing, copy_centers
from fastclust_kernels.simd.rows import squared_distance, weight
from fastclust_kernels.trim.total import SCRATCH, trimmed_sum

_NUDGE = 0.15  # of its cluster's radius: a centre that moved less is still free for other swaps


@routine
def _mark_moved(power: int, best: Standing, group: I32, end: F64, moved: Bools) -> None:
    """Which centres of a neighbourhood a swap depends on: those that moved by more than a nudge.

    It also depends on the heir, which takes over the mover's rows. Among many columns that one
    hardly moves, and other swaps would take it away too.
    """
    heir, least = 0, np.inf
    for rank, j in enumerate(group):
        shift = math.sqrt(squared_distance(end, rank, best.centers, signed(j))) / _NUDGE
        moved[rank] = best.sizes[j] * capped_cost(shift, FARTHEST, power) > best.costs[j]
        apart = squared_distance(end, rank, best.centers, signed(group[0]))
        if apart < least:
            heir, least = rank, apart
    moved[0] = moved[heir] = True


@routine
def _enter(
    X: Floats, power: int, best: Standing, group: I32, end: F64, moved: Bools, costs: F64
) -> None:
    """Give the rows of a neighbourhood their costs under its new centres."""
    for rank, j in enumerate(group):
        for row in best.order[best.starts[j] : best.starts[j + 1]]:
            square = np.inf
            for other in range(len(end)):
                square = min(square, squared_distance(X, signed(row), end, other))
            cost = capped_cost(math.sqrt(square), FARTHEST, power)
            # Where the centre stays, a row also keeps what an earlier swap has saved it.
            costs[row] = cost if moved[rank] else min(cost, costs[row])


@routine
def _best_below(gains: F64, limit: float) -> int:
    """The swap with the highest gain under ``limit``, or -1. Equal gains come from equal swaps."""
    chosen, most = -1, -np.inf
    for swap in range(len(gains)):
        if most < gains[swap] < limit:
            chosen, most = swap, gains[swap]
    return chosen


@allocating_routine
def combine(
    X: Floats,
    weights: F64,
    m: float,
    power: int,
    best: Standing,
    members: I32,
    ends: F64,
    gains: F64,
    least: float,
    centers: F64,
) -> bool:
    """Write the centres after the swaps that save over ``least``, best first, unless they clash.

    A trial lets a row go at the cost of the farthest kept one. But then an outlier must come back
    in its place, which may cost far more. So with outliers, a swap is checked on all rows' costs.

    A trial can also understate a gain, since the other centres and the threshold stay as they are.
    So if no swap is made, the closest miss is written. Returns whether anything was.
    """
    n, (k, size) = len(X) if m > 0.0 else 0, (len(centers), members.shape[1])
    busy, moved = np.zeros(k, np.bool_), np.empty(size, np.bool_)
    costs, offered, masses, scratch = np.empty(n), np.empty(n), np.empty(n), np.empty((SCRATCH, n))
    for i in range(n):
        costs[i], masses[i] = capped_cost(best.first[i], FARTHEST, power), weight(weights, i)
    guess = capped_cost(best.threshold, FARTHEST, power)
    total = trimmed_sum(costs, masses, m, guess, scratch)[0]
    copy_centers(best.centers, centers)
    swap, made = _best_below(gains, np.inf), False
    while swap >= 0 and gains[swap] > least:
        group, end, accepted = members[swap], ends[swap], True
        _mark_moved(power, best, group, end, moved)
        for rank in range(size):
            accepted &= not (moved[rank] and busy[group[rank]])
        if accepted and m > 0.0:
            copy_row(costs, offered)
            _enter(X, power, best, group, end, moved, offered)
            after = trimmed_sum(offered, masses, m, guess, scratch)[0]
            accepted = after < total - least
            if accepted:
                costs, offered, total = offered, costs, after
        for rank in range(size if accepted else 0):
            if not busy[group[rank]]:
                copy_row(end[rank], centers[group[rank]])
                busy[group[rank]] = moved[rank]
        swap, made = _best_below(gains, gains[swap]), made or accepted
    if made or (size == k and m == 0.0):
        return made
    miss = _best_below(gains, np.inf)
    # A gain between -least and least means that a swap returned to its start, so take a real loss.
    if miss >= 0 and gains[miss] <= least:
        miss = _best_below(gains, -least)
    for rank in range(size if miss >= 0 else 0):
        copy_row(ends[miss, rank], centers[members[miss, rank]])
    return miss >= 0
