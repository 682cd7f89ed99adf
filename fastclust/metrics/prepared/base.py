"""What prepared centres can answer, and the answers for any metric."""

import math
from typing import Any

import numpy as np

from fastclust.data.checks import check_finite
from fastclust.metrics.base import Metric
from fastclust.metrics.launching import serial_twin
from fastclust_kernels.arrays import F64, I32, Floats
from fastclust_kernels.distance.cost import kept_cost


class Prepared:
    """Centres that never change, so that any number of threads may use them at once.

    The methods take C-contiguous or CSR rows of float32 or float64, and give distances in the
    user's unit. They refuse dense rows that are not finite, so the caller can spare that pass.
    """

    def __init__(self, metric: Metric, centers: Any) -> None:
        self.metric, self.centers = metric, centers
        self.k, self.width = len(centers), np.shape(centers)[-1]

    def nearest(self, X: Any, count: int) -> tuple[F64, I32]:
        """The distances to each row's ``count`` nearest centres in order, and those centres."""
        return self.metric.nearest(finite(X), self.centers, count)

    def distances(self, X: Any) -> F64:
        """Each row's distance to its nearest centre."""
        return self.nearest(X, 1)[0].ravel()

    def labels(self, X: Any, threshold: float) -> I32:
        """Each row's nearest centre, or -1 if that is farther than ``threshold``."""
        distances, nearest = self.nearest(X, 1)
        if threshold < math.inf:
            nearest[distances > threshold] = -1
        return nearest.ravel()

    def cost(self, X: Any, weights: F64, m: float, power: int) -> float | None:
        """The sum of distances to the ``power``, without the largest weight ``m``.

        Empty ``weights`` stand for ones. None means that some row needs a rule of its own.
        """
        return trimmed_total(self.distances(X), weights, m, power)

    def table(self, X: Any) -> Floats:
        """The distance from each row to each centre, in the rows' own type."""
        return self.metric.table(finite(X), self.centers)


def finite(X: Any) -> Any:
    """``X``, once it is known to be finite. Sparse rows are checked when they are taken in."""
    if isinstance(X, np.ndarray):
        check_finite(X, "X")
    return X


def trimmed_total(distances: F64, weights: F64, m: float, power: int) -> float | None:
    """``Prepared.cost`` for given distances, or None if it overflows."""
    total: float = serial_twin(kept_cost)(distances, weights, m, power)
    return total if total < math.inf else None
