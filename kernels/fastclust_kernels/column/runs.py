"""What a run of sorted values costs as one cluster, about its mean or its median.

Differences of running sums give that in constant time, but cancel where a run is tight for its
distance from the middle value, or light beside other values. So each has a bound on its error.
Where that is too large, twice the precision is tried, and last the slow way of ``blocks``.
"""

import math
from typing import NamedTuple

import numpy as np

from fastclust_kernels.arrays import F64, I32, signed
from fastclust_kernels.column.blocks import center_and_cost, fill_blocks
from fastclust_kernels.column.doubled import Doubled, exact_sum, minus, plus, times
from fastclust_kernels.runtime.jit import allocating_routine, inline_routine, routine

ACCURACY = 1e-9
"""The share of a solution's cost by which that of one run may be off."""
_ROUNDING = 1e-15  # of the largest term in the cost of a run
_WEIGHT, _FIRST, _SECOND, _DOUBT = range(4)


class Runs(NamedTuple):
    x: F64
    w: F64
    power: int
    sums: F64
    """(n + 1, 4): running sums of the weight and two moments, outward from the middle value, so
    that far values spoil no others. The last column is the least cost that they can resolve."""
    lows: F64
    """(n + 1, 3): what rounding took from those sums."""
    blocks: F64
    guide: I32
    """For medians: where each of n equal shares of the weight begins."""
    per_weight: float
    """The number of those shares in a unit of weight."""


@routine
def _sum_outward(x: F64, w: F64, power: int, step: int, sums: F64, lows: F64) -> None:
    middle = len(x) // 2
    mass = first = second = (0.0, 0.0)
    for i in range(middle - (step < 0), len(x) if step > 0 else -1, step):
        y, share, at = exact_sum(x[i], -x[middle]), (step * w[i], 0.0), i + (step > 0)
        moment = times(share, y)
        mass, first, second = plus(mass, share), plus(first, moment), plus(second, times(moment, y))
        sums[at, _WEIGHT], lows[at, _WEIGHT] = mass
        sums[at, _FIRST], lows[at, _FIRST] = first
        sums[at, _SECOND], lows[at, _SECOND] = second
        largest = abs(mass[0] * y[0] * (y[0] if power == 2 else 1.0))
        sums[at, _DOUBT] = largest * (_ROUNDING / ACCURACY)


@inline_routine
def _share_at(runs: Runs, mass: float) -> int:
    return signed(min((mass - runs.sums[0, _WEIGHT]) * runs.per_weight, len(runs.x) - 1.0))


@allocating_routine
def make_runs(x: F64, w: F64, power: int) -> Runs:
    """``x`` must not fall, and ``w`` must be positive."""
    n = len(x)
    sums, lows, blocks = np.empty((n + 1, 4)), np.empty((n + 1, 3)), np.empty((n, 4))
    for column in range(3):
        sums[n // 2, column] = lows[n // 2, column] = sums[n // 2, _DOUBT] = 0.0
    for step in range(-1, 2, 2):
        _sum_outward(x, w, power, step, sums, lows)
    fill_blocks(x, w, blocks)
    guide = np.empty(n + 1 if power == 1 else 0, np.int32)
    per_weight = n / max(sums[n, _WEIGHT] - sums[0, _WEIGHT], 1e-290)
    runs, i = Runs(x, w, power, sums, lows, blocks, guide, per_weight), 0
    for share in range(len(guide)):
        while i + 1 < n and _share_at(runs, sums[i + 1, _WEIGHT]) < share:
            i += 1
        guide[share] = i
    return runs


@inline_routine
def _median(runs: Runs, i: int, j: int) -> int:
    half = 0.5 * runs.sums[np.uint64(i), _WEIGHT] + 0.5 * runs.sums[np.uint64(j), _WEIGHT]
    share = np.uint64(max(0, _share_at(runs, half)))
    low, high = signed(runs.guide[share]), signed(runs.guide[share + np.uint64(1)])
    while low < high:
        probe = (low + high + 1) >> 1
        reached = runs.sums[np.uint64(probe), _WEIGHT] <= half
        low, high = (probe, high) if reached else (low, probe - 1)
    return max(i, min(low, j - 1))


@inline_routine
def _between(runs: Runs, i: int, j: int, column: int) -> Doubled:
    sums, lows, a, b = runs.sums, runs.lows, np.uint64(i), np.uint64(j)
    return minus((sums[b, column], lows[b, column]), (sums[a, column], lows[a, column]))


@routine
def _careful_cost(runs: Runs, i: int, j: int, besides: float) -> float:
    x, sums, at = runs.x, runs.sums, (i + j) // 2 if runs.power == 2 else _median(runs, i, j)
    y = exact_sum(x[at], -x[len(x) // 2])
    mass, first = _between(runs, i, j, _WEIGHT), _between(runs, i, j, _FIRST)
    if runs.power == 2:  # move the moments to a value of the run, where float64 is enough
        moved = minus(first, times(mass, y))
        second = minus(_between(runs, i, j, _SECOND), times(plus(first, moved), y))
        cost = second[0] - moved[0] * (moved[0] / mass[0])
        largest = second[0]
    else:
        left = minus(_between(runs, i, at, _FIRST), times(_between(runs, i, at, _WEIGHT), y))
        cost = minus(first, times(mass, y))[0] - 2.0 * left[0]
        largest = (abs(sums[i, _WEIGHT]) + abs(sums[j, _WEIGHT])) * (x[j - 1] - x[i])
    doubt = (sums[i, _DOUBT] + sums[j, _DOUBT]) * math.sqrt(j - i) + largest / ACCURACY
    if _ROUNDING * doubt < cost + besides:
        return float(cost)
    return center_and_cost(x, runs.w, runs.blocks, runs.power, i, j)[1]


@inline_routine
def run_cost(runs: Runs, i: int, j: int, besides: float) -> float:
    """The cost of the values from ``i`` up to ``j``, in a solution that costs so much besides."""
    sums, a, b = runs.sums, np.uint64(i), np.uint64(j)
    if runs.power == 2:
        first = sums[b, _FIRST] - sums[a, _FIRST]
        mean = first / (sums[b, _WEIGHT] - sums[a, _WEIGHT])
        cost = sums[b, _SECOND] - sums[a, _SECOND] - first * mean
    else:
        at = np.uint64(_median(runs, i, j))
        surplus = sums[a, _WEIGHT] + sums[b, _WEIGHT] - 2.0 * sums[at, _WEIGHT]
        moment = sums[a, _FIRST] + sums[b, _FIRST] - 2.0 * sums[at, _FIRST]
        cost = moment - surplus * (runs.x[at] - runs.x[np.uint64(len(runs.x) // 2)])
    if sums[a, _DOUBT] + sums[b, _DOUBT] < cost + besides < np.inf:
        return float(cost)
    return _careful_cost(runs, i, j, besides)
