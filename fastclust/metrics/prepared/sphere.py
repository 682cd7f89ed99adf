"""Centres prepared for cosine k-means, where 1 - cosine is half the squared chord."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastclust.data.directions import OFF_THE_SPHERE, to_unit_length
from fastclust.metrics.euclidean import LONGEST_LIST
from fastclust.metrics.prepared.base import Prepared, finite, trimmed_total
from fastclust.metrics.prepared.euclidean import BULK, FLOAT32, EuclideanCenters
from fastclust.metrics.prepared.lanes import Lanes
from fastclust.support.work import tables
from fastclust_kernels.arrays import F64, I32, Floats

_EPS32, _EPS64 = float(np.finfo(np.float32).eps), float(np.finfo(np.float64).eps)


def from_chords(chords: Any) -> Any:
    """One minus the cosine. A row of zeros, which lies off the sphere, gets the most there is."""
    return np.minimum(chords * chords / 2, 2)


def to_chord(threshold: float) -> float:
    """Rounding can put opposite directions a hair more than 2 apart."""
    return math.sqrt(2 * threshold) if threshold < 2 else 2.5


def rounding_of_chords(rows: np.dtype[Any], centers: np.dtype[Any]) -> float:
    """Directions are rounded to their rows' dtype, which may not be that of the fit."""
    return 2 * (_EPS32 if rows.char == "f" or centers.char == "f" else _EPS64)


def noise_of_chords(rows: np.dtype[Any]) -> float:
    """The squared chord by which rounding alone can part two rows of one direction."""
    return (4 * (_EPS32 if rows.char == "f" else _EPS64)) ** 2


class UnitCenters(Prepared):
    """``centers`` have unit length, and the model holds them as ``dtype``."""

    def __init__(self, centers: F64, dtype: np.dtype[Any]) -> None:
        self._chords, self._dtype = EuclideanCenters(centers), dtype
        super().__init__(self._chords.metric, self._chords.centers)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.centers, self._dtype)

    @functools.cached_property
    def _lanes(self) -> Lanes:
        return Lanes(self.centers, zeros_at=OFF_THE_SPHERE)

    def _by_parts(self, answer: Callable[[Any], Any], X: Any) -> Any:
        """Ask about the rows' directions, of which few are in memory at a time."""
        n, joined = X.shape[0], None
        parts = list(tables(n, 1 + finite(X).size // n))
        if len(parts) == 1:
            return answer(to_unit_length(X)[0])
        for rows in parts:
            values = answer(to_unit_length(X[rows])[0])
            joined = np.empty((n, *values.shape[1:]), values.dtype) if joined is None else joined
            joined[rows] = values
        return joined

    def nearest(self, X: Any, count: int) -> tuple[F64, I32]:
        if isinstance(X, np.ndarray) and len(X) < BULK and count <= LONGEST_LIST:
            return self._lanes.nearest(X, count)
        both = self._by_parts(lambda units: np.hstack(self._chords.nearest(units, count)), X)
        return from_chords(both[:, :count]), both[:, count:].astype(np.int32)

    def distances(self, X: Any) -> F64:
        if X.shape[0] < BULK:
            return super().distances(X)
        distances: F64 = from_chords(self._by_parts(self._chords.distances, X))
        return distances

    def labels(self, X: Any, threshold: float) -> I32:
        chord = to_chord(threshold) + rounding_of_chords(X.dtype, self._dtype)
        if isinstance(X, np.ndarray) and len(X) < BULK:
            return self._lanes.nearest(X, 1, chord)[1].ravel()
        labels: I32 = self._by_parts(lambda units: self._chords.labels(units, chord), X)
        return labels

    def cost(self, X: Any, weights: F64, m: float, power: int) -> float | None:
        """Rows of zeros, which are dropped first, are left to the caller."""
        distances = self.distances(X)
        if distances.item(distances.argmax()) == 2:
            return None
        cost = trimmed_total(distances, weights, m, 1)
        total_weight = float(weights.sum()) if len(weights) else len(distances)
        return 0.0 if cost and 2 * cost <= noise_of_chords(X.dtype) * total_weight else cost

    def table(self, X: Any) -> Floats:
        # Rounding the centres to float32 loses no more than rounding the rows' directions does.
        if isinstance(X, np.ndarray) and X.dtype == FLOAT32:
            return self._lanes.table(X)
        table: Floats = self._by_parts(lambda units: from_chords(self._chords.table(units)), X)
        return table
