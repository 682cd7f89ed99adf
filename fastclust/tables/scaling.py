"""Rows on one scale, and samples of them."""

from typing import NamedTuple

import numpy as np

from fastclust_kernels.arrays import F64, I64, Bools

SCALES = {
    "trimmed": "each number divided by its column's standard deviation without outliers",
    "clusters": "each number divided by its column's spread within clusters",
    "robust": "each number divided by its column's robust spread",
    "standard": "each number divided by its column's standard deviation",
    "degrees": "latitude and longitude in degrees, and distances in km",
    "km": "places and distances in km",
    "none": "columns not scaled",
}
EARTH_RADIUS = 6371.0088
"""The mean, in km."""
_FARTHEST = 1e100
"""Scaled values stop here, so that their squares stay finite."""


class Scaling(NamedTuple):
    shift: F64
    spread: F64

    def apply(self, X: F64) -> F64:
        with np.errstate(over="ignore"):
            scaled = X - self.shift
            scaled /= self.spread
        return np.clip(scaled, -_FARTHEST, _FARTHEST, out=scaled)

    def undo(self, X: F64) -> F64:
        return X * self.spread + self.shift


class Rows(NamedTuple):
    """Rows with NaN for missing values, and their positive weights."""

    X: F64
    weights: F64

    def where(self, which: Bools | I64) -> "Rows":
        return Rows(self.X[which], self.weights[which])

    def thinned(self, size: int, seed: int) -> "Rows":
        return self if len(self.X) <= size else self.where(spread_out(len(self.X), size, seed))

    def scaled(self, scaling: Scaling) -> "Rows":
        return Rows(scaling.apply(self.X), self.weights)


def spread_out(n: int, size: int, seed: int) -> I64:
    """Draw one row from each of ``size`` equal runs, so that row order does not matter."""
    if n <= size:
        return np.arange(n)
    edges = np.arange(size + 1) * n // size
    return np.random.default_rng(seed).integers(edges[:-1], edges[1:])


def rows_with(marks: Bools) -> Bools:
    """``marks.any(axis=1)``, which is slow for short rows, where as a rule no cell is marked."""
    return np.asarray(marks.any(axis=1)) if marks.any() else np.zeros(len(marks), np.bool_)


def rows_of_only(marks: Bools) -> Bools:
    """The same for ``marks.all(axis=1)``."""
    return np.asarray(marks.all(axis=1)) if marks.any() else np.zeros(len(marks), np.bool_)
