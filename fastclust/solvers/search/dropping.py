"""What it costs to drop a whole cluster, since as much weight of outliers must then be kept."""

import numpy as np

from fastclust.backends.cut import allowance
from fastclust_kernels.arrays import F64

_SLACK = 0.05  # of the outliers' weight, which a coreset knows only roughly


def cost_to_keep(sizes: F64, costs: F64, weights: F64, m: float) -> F64:
    """For each size, the cost of that weight of the nearest outliers; infinite if there are fewer.

    The outliers are the weight ``m`` of the costliest of the given rows.
    """
    if not len(costs):
        return np.full(len(sizes), np.inf)
    order = costs.argsort()
    weights = np.concatenate([[0.0], weights[order], [_SLACK * m]])
    totals = np.cumsum(weights * costs[np.concatenate([order[:1], order, order[-1:]])])
    ends = np.cumsum(weights)
    ends -= ends[-2] - allowance(m)  # rounding must not keep a sliver of a far outlier
    prices: F64 = np.interp(sizes, ends, totals, right=np.inf) - np.interp(0.0, ends, totals)
    return prices
