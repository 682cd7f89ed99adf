"""The best k runs that keep every value, in a time that does not grow with k.

With a price on each run and no limit on their number, one pass finds the best runs. The least cost
is convex in their number, so some price makes k of them best. The search for it keeps one solution
with too few runs and one with too many. If no price separates them, they are spliced.
"""

import numpy as np

from fastclust_kernels.arrays import F64, I32, signed
from fastclust_kernels.column.blocks import center_and_cost
from fastclust_kernels.column.extend import extend
from fastclust_kernels.column.runs import ACCURACY, Runs, make_runs
from fastclust_kernels.runtime.jit import allocating_routine, routine

_LARGEST = float(np.finfo(np.float64).max)
_DEAREST_RUN = 1e4
"""In prices. A split saves at least a run's cost over about the log of its weights' range."""
_COARSE = 1e-6  # of the price: what merging neighbours may cost, with little effect on that price
_COARSE_FROM = 2000  # values for each run


@routine
def _first_price(x: F64, w: F64, power: int, k: int) -> float:
    """What the k-th run would save if the values had a smooth density."""
    n, step, extent = len(x), max(4, len(x) // (64 * k)), 0.0
    for start in range(0, n - 1, step):
        stop, mass = min(n - 1, start + step), 0.0
        for i in range(start, stop):
            mass += w[i]
        span = x[stop] - x[start]
        extent += (mass * span * (span if power == 2 else 1.0)) ** (1.0 / (power + 1))
    return float((extent / k) ** (power + 1.0) / (6.0 if power == 2 else 4.0))


@allocating_routine
def _trace(runs: Runs, starts: I32) -> tuple[I32, float]:
    """The edges of the runs that a pass chose, and their cost."""
    count, end, cost = 0, len(runs.x), 0.0
    while end:
        count, end = count + 1, starts[end]
    edges = np.empty(count + 1, np.int32)
    edges[count] = len(runs.x)
    for run in range(count - 1, -1, -1):
        end = signed(edges[run + 1])
        edges[run] = starts[end]
        cost += center_and_cost(runs.x, runs.w, runs.blocks, runs.power, signed(edges[run]), end)[1]
    return edges, cost


@allocating_routine
def _splice(few: I32, many: I32, k: int) -> I32:
    """Begin as ``many`` and end as ``few``, crossing where a run of one lies in one of the other.

    By the quadrangle inequality that is as good as they are, at the price at which they tie.
    """
    edges, shift, run = np.empty(k + 1, np.int32), k + 1 - len(few), 0
    while many[run + shift + 1] > few[run + 1]:
        run += 1
    for at in range(k + 1):
        edges[at] = many[at] if at <= run + shift else few[at - shift]
    return edges


@allocating_routine
def _search(x: F64, w: F64, power: int, price: float, centers: F64) -> float:
    """Try prices from a first guess, write the centres of the best runs, and return their price."""
    runs, n, k = make_runs(x, w, power), len(x), len(centers)
    least, starts, queue = np.empty(n + 1), np.zeros(n + 1, np.int32), np.empty((n, 2), np.int32)
    (few, few_cost), many, many_cost = _trace(runs, starts), np.empty(n + 1, np.int32), 0.0
    for i in range(n + 1):
        many[i] = i
    least[0], too_low, too_high = 0.0, 0.0, np.inf
    while k > 1:
        at_tie = not too_low < price < too_high
        if at_tie:
            price = (few_cost - many_cost) / (len(many) - len(few))
        price = min(price, _LARGEST / (4 * n))
        extend(runs, least, price, k * price, _DEAREST_RUN * price, signed(1), queue, least, starts)
        edges, cost = _trace(runs, starts)
        count, between = len(edges) - 1, len(few) < len(edges) < len(many)
        if count == k and not 0.0 < 4.0 * cost < price:
            few = edges
            break
        tie = min(few_cost + price * len(few), many_cost + price * len(many))
        if at_tie and not between and not cost + price * len(edges) < tie * (1.0 - ACCURACY):
            few = _splice(few, many, k)
            break
        if count > k:
            many, many_cost, too_low = edges, cost, price
        else:
            few, few_cost, too_high = edges, cost, price
        # The price that gives a count falls as its power + 1. After a guess in vain comes a tie.
        fall = (count / k) ** (power + 1.0)
        price = price * fall if between or at_tie else 0.0
        if count <= k and too_high > 4.0 * cost:
            # No further run saves so much. Beside such a price, the cost would also lose digits.
            price = 2.0 * cost / count * fall if count < k else 2.0 * cost
    for run in range(k):
        start, stop = signed(few[run]), signed(few[run + 1])
        centers[run] = center_and_cost(x, w, runs.blocks, power, start, stop)[0]
    return price


@routine
def _coarsen(x: F64, w: F64, power: int, most: float, values: F64, weights: F64) -> int:
    """Merge neighbours while that costs no more than ``most``. Count them, until room runs out."""
    start, count, mass, moment = 0, 0, 0.0, 0.0
    for i in range(len(x) + 1):
        span = x[i] - x[start] if i < len(x) else np.inf
        if mass and not (
            i < len(x) and (mass + w[i]) * span * (span if power == 2 else 1.0) <= most
        ):
            values[count], weights[count] = x[start] + moment / mass, mass
            start, count, mass, moment, span = i, count + 1, 0.0, 0.0, 0.0
        if i == len(x) or count == len(values):
            break
        mass, moment = mass + w[i], moment + w[i] * span
    return count


@allocating_routine
def best_runs(x: F64, w: F64, power: int, centers: F64) -> None:
    """Write the centres of the best runs. There must be more values than centres.

    Among many values, the price is first sought on a coarse copy, where passes are short.
    """
    k, room = len(centers), len(x) // 4
    price, settled = _first_price(x, w, power, k), k == 1 or len(x) < _COARSE_FROM * k
    values, weights = np.empty(room), np.empty(room)
    while not settled and 0.0 < price < np.inf:
        guess, count = price, _coarsen(x, w, power, price * _COARSE ** (power / 2), values, weights)
        if count <= k:
            price *= _COARSE
        elif count < room:
            price = _search(values[:count], weights[:count], power, price, centers)
        settled = price > guess / 8
    _search(x, w, power, price, centers)
