"""Medoids prepared for the ``Cosine`` metric, in which a row of zeros has a place of its own."""

from typing import Any

import numpy as np

from fastclust.metrics.angular import Cosine
from fastclust.metrics.prepared.base import Prepared, finite
from fastclust.metrics.prepared.euclidean import EuclideanCenters
from fastclust.support.work import tables
from fastclust_kernels.arrays import F64, I32, Floats


class CosineCenters(Prepared):
    metric: Cosine

    def __init__(self, centers: F64) -> None:
        super().__init__(Cosine(), centers)
        self._chords = EuclideanCenters(self.metric.directions(centers))

    def nearest(self, X: Any, count: int) -> tuple[F64, I32]:
        chords, nearest = np.empty((len(X), count)), np.empty((len(X), count), np.int32)
        for rows in tables(*finite(X).shape):
            chords[rows], nearest[rows] = self._chords.nearest(self._points(X[rows]), count)
        return chords * (chords / 2), nearest

    def table(self, X: Any) -> Floats:
        table = np.empty((len(finite(X)), self.k), X.dtype)
        for rows in tables(len(X), X.shape[1] + self.k):
            chords = self._chords.table(self._points(X[rows]))
            table[rows] = chords * (chords / 2)
        return table

    def _points(self, X: Floats) -> F64:
        return self.metric.directions(np.asarray(X, np.float64))
