"""Ward's merges among a few clusters."""

import numpy as np

from fastclust_kernels.arrays import F64, Bools, Writes, signed
from fastclust_kernels.runtime.jit import routine, serial_kernel


@routine
def _cheapest(prices: F64, left: Bools, other_than: int) -> int:
    best = -1
    for j in range(len(prices)):
        if left[j] and j != other_than and (best < 0 or prices[j] < prices[best]):
            best = j
    return best


@serial_kernel
def merge_cheapest(
    times: int,
    prices: Writes[F64, "k, k"],
    centers: Writes[F64, "k, d"],
    counts: Writes[F64, "k"],
    left: Writes[Bools, "k"],
) -> float:
    """Make the cheapest merge so many ``times`` among the clusters ``left``. Return the price.

    A merged cluster's prices follow from those of its parts (Lance and Williams 1967), and are no
    lower. So only the clusters whose partner has just merged need to look for another.
    """
    k, paid = len(counts), 0.0
    partners, least = np.empty(k, np.int64), np.empty(k)
    for j in range(k):
        partners[j] = _cheapest(prices[j], left, j)
    for _ in range(times):
        for j in range(k):
            least[j] = prices[j, partners[j]]
        first = _cheapest(least, left, signed(-1))
        a, b = min(first, partners[first]), max(first, partners[first])
        price, joint, left[b] = prices[a, b], counts[a] + counts[b], False
        for j in range(k):
            whole = max(joint + counts[j], 1e-300)
            prices[a, j] = prices[j, a] = (
                (counts[a] + counts[j]) / whole * prices[a, j]
                + (counts[b] + counts[j]) / whole * prices[b, j]
                - counts[j] / whole * price
            )
        share = counts[b] / joint if joint else 0.0
        for c in range(centers.shape[1]):
            centers[a, c] += share * (centers[b, c] - centers[a, c])
        counts[a], paid = joint, paid + price
        for j in range(k):
            if left[j] and (j == a or partners[j] == a or partners[j] == b):
                partners[j] = _cheapest(prices[j], left, j)
    return paid
