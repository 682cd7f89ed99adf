"""Distances that compare rows one column at a time."""

from typing import Any

import numpy as np

from fastclust.metrics.base import Metric, slices
from fastclust_kernels.arrays import F64, frozen
from fastclust_kernels.distance import coordinatewise

_VALUES_PER_CALL = 2**20
_WORK_PER_CALL = 2**28


class Coordinatewise(Metric):
    def __init__(self, name: str, kind: int) -> None:
        self.name, self._kind = name, kind

    def distances(self, X: Any, centers: F64) -> F64:
        centers, table = frozen(centers), np.empty((len(X), len(centers)))
        step = min(_VALUES_PER_CALL // X.shape[1], _WORK_PER_CALL // centers.size)
        for rows in slices(len(X), step):
            block = frozen(np.asarray(X[rows], np.float64))
            coordinatewise.coordinatewise(block, centers, self._kind, table[rows])
        return table


MANHATTAN = Coordinatewise("manhattan", coordinatewise.MANHATTAN)
CHEBYSHEV = Coordinatewise("chebyshev", coordinatewise.CHEBYSHEV)
HAMMING = Coordinatewise("hamming", coordinatewise.HAMMING)
"""The share of columns that differ."""
