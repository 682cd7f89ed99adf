"""What it costs to do without a centre.

Its rows join other clusters. Or, if they are light enough, they are dropped, and then as much
weight of the nearest outliers must be kept instead.
"""

import numpy as np

from fastclust_kernels.arrays import F64, I32, Reads, Writes
from fastclust_kernels.layout import FARTHEST
from fastclust_kernels.runtime.jit import allocating_routine, routine, serial_kernel
from fastclust_kernels.sample.d2 import capped_cost
from fastclust_kernels.simd.rows import squared_distance, weight
from fastclust_kernels.trim.select import allowance

_LEAST_SHARE = 0.25  # a heavy cluster's rows spread over several neighbours, which move less
_SLACK = 0.05  # of the outliers' weight, which a sample knows only roughly

_allowance = routine(allowance)


@routine
def _nearest_other(centers: F64, j: int) -> int:
    nearest, least = j, np.inf
    for other in range(len(centers)):
        apart = squared_distance(centers, j, centers, other)
        if other != j and apart < least:
            nearest, least = other, apart
    return nearest


@serial_kernel
def joining_losses(
    weights: Reads[F64, "n or 0"],
    power: int,
    centers: Reads[F64, "k, d"],
    sizes: Reads[F64, "k"],
    labels: Reads[I32, "n"],
    first: Reads[F64, "n"],
    second: Reads[F64, "n"],
    threshold: float,
    losses: Writes[F64, "k"],
) -> None:
    """Estimate what the cost would rise by if a cluster's kept rows joined their second centres.

    The neighbour then moves to meet them, so the loss counts by the neighbour's share of their
    joint weight, as in Ward's criterion.
    """
    for j in range(len(losses)):
        losses[j] = 0.0
    for i in range(len(labels)):
        loss = capped_cost(second[i], FARTHEST, power) - capped_cost(first[i], FARTHEST, power)
        kept = weight(weights, i) * (first[i] <= threshold)
        losses[np.uint64(labels[i])] += kept * max(0.0, loss)
    for j in range(len(losses)):
        other = sizes[_nearest_other(centers, j)]
        if sizes[j] > 0.0:
            losses[j] *= max(_LEAST_SHARE, other / (other + sizes[j]))


@routine
def _cost_up_to(place: float, ends: F64, totals: F64, costs: F64) -> float:
    """The cost of the cheapest weight ``place``, given the running weights and costs."""
    low, high = 0, len(costs) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if ends[middle + 1] >= place else (middle + 1, high)
    return float(totals[low] + (place - ends[low]) * costs[low])


@serial_kernel
def keeping_costs(
    sizes: Reads[F64, "k"],
    costs: Reads[F64, "far"],
    weights: Reads[F64, "far"],
    m: float,
    prices: Writes[F64, "k"],
) -> None:
    """For each size, the cost of that weight of the nearest outliers; infinite if there are fewer.

    The outliers are the weight ``m`` of the costliest of the given rows, of which there are some.
    """
    order, count = np.argsort(costs), len(costs)
    rising, ends, totals = np.empty(count), np.zeros(count + 1), np.zeros(count + 1)
    for r in range(count):
        rising[r] = costs[order[r]]
        ends[r + 1] = ends[r] + weights[order[r]]
        totals[r + 1] = totals[r] + weights[order[r]] * rising[r]
    kept = max(0.0, ends[count] - _allowance(m))
    paid = _cost_up_to(kept, ends, totals, rising)
    for j in range(len(sizes)):
        prices[j] = np.inf
        if sizes[j] <= (1.0 + _SLACK) * m:
            prices[j] = _cost_up_to(kept + sizes[j], ends, totals, rising) - paid


@allocating_routine
def far_rows(weights: F64, power: int, first: F64, threshold: float) -> tuple[F64, F64]:
    """The costs and weights of the rows from the threshold up, as ``keeping_costs`` takes them."""
    costs, masses, count = np.empty(len(first)), np.empty(len(first)), 0
    for i in range(len(first)):
        if first[i] >= threshold:
            costs[count], masses[count] = capped_cost(first[i], FARTHEST, power), weight(weights, i)
            count += 1
    return costs[:count], masses[:count]
