"""Which centres are least needed: the price of merging each cluster with a neighbour."""

from typing import NamedTuple

import numpy as np

from fastclust.metrics import EUCLIDEAN
from fastclust_kernels.arrays import F64, I32, I64, Floats
from fastclust_kernels.layout import FARTHEST

_MATES = 8  # the nearest clusters, among which the cheapest to merge with is all but sure to be


def nearest_others(points: F64, count: int) -> tuple[F64, I32]:
    """For each point, the distances to its ``count`` nearest others, and their numbers.

    The distances may be up to a hundredth too low.
    """
    n = len(points)
    distances, nearest = EUCLIDEAN.nearest(points, points, min(count + 1, n), exact=False)
    # A point is not always first in its own list, since others may lie on it.
    if len(hidden := np.flatnonzero(nearest[:, 0] != np.arange(n))):
        lists = nearest[hidden]
        nearest[hidden] = np.where(lists == hidden[:, None], lists[:, :1], lists)
    return distances[:, 1:], np.ascontiguousarray(nearest[:, 1:])


class Merges(NamedTuple):
    """For each cluster, the least that joining another would add to the cost, and that other."""

    prices: F64
    partners: I64


def merging_prices(sizes: F64, other_sizes: F64, gaps: Floats) -> F64:
    """What joining clusters whose means lie so far apart adds to the k-means cost (Ward 1963)."""
    joint = sizes * (other_sizes / np.where(other_sizes > 0, sizes + other_sizes, 1.0))
    prices: F64 = joint * np.square(np.minimum(gaps, FARTHEST, dtype=np.float64))
    return prices


def cheapest_merges(means: F64, sizes: F64) -> Merges:
    """A single cluster has no partner, and so an infinite price."""
    if len(means) == 1:
        return Merges(np.full(1, np.inf), np.zeros(1, np.int64))
    gaps, others = nearest_others(means, _MATES)
    prices = merging_prices(sizes[:, None], sizes[others], gaps)
    cheapest = np.arange(len(means)), prices.argmin(axis=1)
    return Merges(prices[cheapest], others[cheapest].astype(np.int64))
