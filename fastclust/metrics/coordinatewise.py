"""Distances that compare rows one column at a time."""

from typing import Any

import numpy as np

from fastclust.metrics.base import Metric
from fastclust.support.work import SCALAR, calls
from fastclust_kernels.arrays import F64, frozen
from fastclust_kernels.distance import coordinatewise


class Coordinatewise(Metric):
    def __init__(self, name: str, kind: int) -> None:
        self.name, self._kind = name, kind
        self.has_unit = kind != coordinatewise.HAMMING

    def distances(self, X: Any, centers: F64) -> F64:
        centers, table = frozen(centers), np.empty((len(X), len(centers)))
        for rows in calls(len(X), SCALAR * centers.size, X.shape[1]):
            block = frozen(np.asarray(X[rows], np.float64))
            coordinatewise.coordinatewise(block, centers, self._kind, table[rows])
        return table


MANHATTAN = Coordinatewise("manhattan", coordinatewise.MANHATTAN)
CHEBYSHEV = Coordinatewise("chebyshev", coordinatewise.CHEBYSHEV)
HAMMING = Coordinatewise("hamming", coordinatewise.HAMMING)
"""The share of columns that differ."""
