"""Distances between directions. Both come from chords, which stay accurate at small angles."""

from abc import abstractmethod
from typing import Any

import numpy as np

from fastclust.data import Block
from fastclust.metrics.base import Metric
from fastclust.metrics.euclidean import EUCLIDEAN
from fastclust.metrics.launching import SHORT, serial_twin
from fastclust.support.work import EXACT, tables
from fastclust_kernels.arrays import F64, frozen
from fastclust_kernels.distance.directions import directions as unit_points


class Angular(Metric):
    @abstractmethod
    def directions(self, X: F64) -> F64:
        """Each row as a point on the unit sphere."""

    def _chords(self, X: Any, centers: F64) -> F64:
        table, targets = np.empty((len(X), len(centers))), self.directions(centers)
        for rows in tables(len(X), X.shape[1]):
            points = self.directions(np.asarray(X[rows], np.float64))
            table[rows] = EUCLIDEAN.distances(points, targets)
        return table


class Cosine(Angular):
    """One minus the cosine. A row of zeros is at right angles to every other kind of row."""

    name = "cosine"
    is_metric = has_unit = False

    def directions(self, X: F64) -> F64:
        points = np.empty((len(X), X.shape[1] + 1))
        if EXACT * X.size < SHORT:
            serial_twin(unit_points)(np.ascontiguousarray(X, np.float64), points)
        else:
            unit_points(frozen(X), points)
        return points

    def distances(self, X: Any, centers: F64) -> F64:
        table = self._chords(X, centers)
        table *= table / 2
        return table


class Haversine(Angular):
    """The arc on the unit sphere between rows of latitude and longitude, in radians."""

    name = "haversine"
    restricts_rows = True

    def check(self, block: Block) -> None:
        if block.X.shape[1] != 2:
            raise ValueError(
                "metric='haversine' needs two columns, latitude and longitude, "
                f"but X has {block.X.shape[1]}."
            )
        # Latitudes in degrees pass for radians near the equator, so longitudes are checked too.
        # The margin is for float32, which rounds the limits upward.
        beyond = np.abs(block.X) > np.array([np.pi / 2, 2 * np.pi]) + 1e-6
        if beyond.any():
            row, column = divmod(int(beyond.argmax()), 2)
            raise ValueError(
                f"metric='haversine' needs radians, but the {('latitude', 'longitude')[column]} at "
                f"row {block.start + row}, column {column} is {block.X[row, column]:g}. "
                "Convert degrees with numpy.radians."
            )

    def directions(self, X: F64) -> F64:
        latitude, longitude = np.ascontiguousarray(X.T)
        ring = np.cos(latitude)
        return np.column_stack(
            [ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)]
        )

    def distances(self, X: Any, centers: F64) -> F64:
        table: F64 = 2 * np.arcsin(np.minimum(self._chords(X, centers) / 2, 1.0))
        return table
