"""Assigning rows by the clusters' prices, which is how a fit under limits on size labels them.

A row goes where its squared distance plus the price is least. The root of that sum is its *priced
distance*. It is the plain distance to a centre that stands the root of its price away in one more
column, so the usual search for nearest centres finds it.
"""

from typing import Any, NamedTuple

import numpy as np

from fastclust.backends import Cut
from fastclust.data import Block, Data
from fastclust.metrics import EUCLIDEAN
from fastclust.support.limits import check_memory
from fastclust.support.work import tables
from fastclust_kernels.arrays import F64, I32, Floats, frozen
from fastclust_kernels.layout import FARTHEST

_MARGIN = 1e-9  # of a typical row's priced cost: well above rounding, and well below any real gap
_RIVALS = 4  # clusters among which one row may be torn


class PricedCenters(NamedTuple):
    """Centres with a price each. The least price is 0."""

    centers: F64
    prices: F64

    def cheapest(self, X: Floats, count: int) -> tuple[F64, I32]:
        """Each row's ``count`` least priced distances in order, and their clusters."""
        raised = frozen(np.column_stack([self.centers, np.sqrt(self.prices)]))
        count = min(count, len(raised))
        priced, clusters = np.empty((len(X), count)), np.empty((len(X), count), np.int32)
        for rows in tables(*X.shape):
            padded = frozen(np.pad(X[rows], ((0, 0), (0, 1))))
            priced[rows], clusters[rows] = EUCLIDEAN.nearest(padded, raised, count)
        return priced, clusters

    def plain_distances(self, X: Floats, clusters: I32) -> F64:
        """Each row's distance to the centre of its given cluster."""
        distances = np.empty(len(X))
        for rows in tables(*X.shape):
            with np.errstate(over="ignore"):
                gaps = X[rows] - self.centers[clusters[rows]]
                distances[rows] = np.sqrt(np.square(gaps).sum(axis=1))
        return distances


def _both_distances(block: Block, model: PricedCenters) -> F64:
    priced, clusters = model.cheapest(block.X, 1)
    return np.column_stack([model.plain_distances(block.X, clusters[:, 0]), priced])


def _distances(block: Block, model: PricedCenters, limit: float) -> F64:
    plain, priced = _both_distances(block, model).T
    found: F64 = np.where(priced <= limit, np.minimum(plain, priced), priced)
    return found


def distances(data: Data, model: PricedCenters, limit: float) -> Any:
    """Each row's distance to its own centre, or its priced distance if that exceeds ``limit``.

    So the rows that are dropped at these prices are the farthest.
    """
    return data.per_row(_distances, model, limit, dtype=np.float64)


def _labels(block: Block, model: PricedCenters, limit: float, threshold: float) -> I32:
    priced, clusters = (column[:, 0] for column in model.cheapest(block.X, 1))
    if threshold < limit:  # the user has lowered it
        priced = _distances(block, model, limit)
    return np.where(priced <= threshold, clusters, np.int32(-1))


def labels(data: Data, model: PricedCenters, limit: float, threshold: float) -> Any:
    """Each row's cheapest cluster, or -1 where its ``distances`` exceed ``threshold``."""
    return data.per_row(_labels, model, limit, threshold, dtype=np.int32)


def cost(data: Data, model: PricedCenters, m: float) -> float:
    """The plain cost of the rows in their cheapest clusters, without the dearest weight ``m``."""
    check_memory(48.0 * data.shape[0], f"The score of {data.shape[0]:,} rows", "Score a sample.")
    both = data.per_row(_both_distances, model, dtype=np.float64, width=2)
    plain, priced = np.ascontiguousarray(np.asarray(both).T)
    weights = Cut.among(priced, data.weights, m).kept_weights(priced, data.row_weights)
    return float((weights[weights > 0] * plain[weights > 0] ** 2).sum())


def decisive(X: Floats, centers: F64, prices: F64, bins: I32) -> PricedCenters:
    """Nudge the prices of a shipment, so that the rows on a border strictly prefer their bins.

    ``prices`` and ``bins`` are as in ``transport``: bin ``k``, if any, is for the outliers. Optimal
    prices leave a row torn on nearly every border. Each round raises the price of a bin that such
    a row is not in. Only equal rows in different bins stay torn.
    """
    k = len(centers)
    prices = prices - prices[:k].min()
    priced, rivals = PricedCenters(centers, prices[:k]).cheapest(X, _RIVALS)
    costs = np.square(np.minimum(priced, FARTHEST))
    if len(prices) > k:
        costs = np.column_stack([costs, np.full(len(X), prices[k])])
        rivals = np.column_stack([rivals, np.full(len(X), k, np.int32)])
    is_own = rivals == bins[:, None]
    own = costs.min(axis=1, where=is_own, initial=np.inf)
    margin = _MARGIN * float(costs.min(axis=1)[bins < k].mean())
    slack = costs - own[:, None]
    rows, places = np.nonzero(~is_own & (slack > -margin) & (slack < len(prices) * margin))
    homes, others, needed = bins[rows], rivals[rows, places], margin - slack[rows, places]
    raises = np.zeros(len(prices))
    for _ in range(len(prices)):
        before = raises.copy()
        np.maximum.at(raises, others, raises[homes] + needed)
        if np.array_equal(raises, before):
            break
    prices = (prices + raises)[:k]
    return PricedCenters(centers, prices - prices.min())
