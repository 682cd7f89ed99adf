"""Distances from new rows to fitted centres, without their coordinates along every landmark.

The k centres span at most k dimensions of the feature space. A row's coordinates along those, and
its distance from their span, give its distance to each centre. For r landmarks they take r k steps,
where all coordinates take r² / 2.
"""

import numpy as np
from scipy import linalg

from fastclust.metrics.kernel_functions import Vectors
from fastclust.solvers.kernel.feature_map import FeatureMap, quick_table
from fastclust.support import blas
from fastclust.support.work import tables
from fastclust_kernels.arrays import F64, Floats

_DOUBT = 1e-5
"""Of a row's own kernel value. Squared distances may differ from the fit's by far less."""


class Shortcut:
    """For a kernel whose value between a row and itself is known."""

    def __init__(self, feature_map: FeatureMap, centers: F64) -> None:
        kernel, landmarks, basis, _ = self._map = feature_map
        if basis.shape != (len(landmarks),) * 2 or centers.shape[1:] != (len(basis) + 1,):
            raise ValueError("The fitted basis does not match the landmarks and the centres.")
        with blas.one_thread():
            self._axes, along = linalg.qr(centers[:, :-1].T, mode="economic")
            self._projection = Vectors(self._axes.T @ basis)
        self._table = quick_table(kernel, landmarks)
        self.centers: F64 = np.ascontiguousarray(np.pad(along.T, ((0, 0), (0, 1))))

    def _the_long_way(self, X: Floats) -> F64:
        full = self._map.coordinates(X).astype(np.float64)
        inside = Vectors(self._axes.T).against(full[:, :-1])
        full[:, :-1] -= Vectors(self._axes).against(inside)
        return np.column_stack([inside, np.sqrt(np.square(full).sum(axis=1))])

    def coordinates(self, X: Floats, threshold: float) -> F64:
        """Rows go the fit's way where digits cancel, or rounding could cross the ``threshold``."""
        out, centers = np.empty((len(X), self.centers.shape[1])), self.centers[:, :-1]
        for rows in tables(len(X), 4 * len(self._axes)):
            inside = out[rows, :-1] = self._projection.against(self._table(X[rows]))
            with np.errstate(over="ignore", invalid="ignore"):
                own = self._map.kernel.diagonal(X[rows])
                out[rows, -1] = np.sqrt(np.maximum(own - np.square(inside).sum(axis=1), 0.0))
                least = own + (np.square(centers).sum(axis=1) - 2 * inside @ centers.T).min(axis=1)
                sure = np.minimum(least, np.abs(least - np.square(threshold))) > _DOUBT * own
            if not sure.all():
                out[rows][~sure] = self._the_long_way(X[rows][~sure])
        return out
