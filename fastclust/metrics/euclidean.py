"""Euclidean distance between dense rows."""

from typing import Any

import numpy as np

from fastclust.metrics.base import Metric
from fastclust.support.work import EXACT, calls
from fastclust_kernels.arrays import F64, frozen
from fastclust_kernels.distance.table import euclidean


class Euclidean(Metric):
    name = "euclidean"

    def distances(self, X: Any, centers: F64) -> F64:
        X, centers, table = frozen(X), frozen(centers), np.empty((len(X), len(centers)))
        for rows in calls(len(X), EXACT * max(1, centers.size)):
            euclidean(X[rows], centers, table[rows])
        return table


EUCLIDEAN = Euclidean()
