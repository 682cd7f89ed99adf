"""Distances from new rows to fitted centres, without their coordinates along every landmark.

The k centres span at most k dimensions of the feature space. A row's coordinates along those, and
its distance from their span, give its distance to each centre. For r landmarks they take r k steps,
where all coordinates take r² / 2.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from fastclust.metrics.kernel_functions import Vectors
from fastclust.solvers.kernel.feature_map import FeatureMap, quick_table, rough_table, suits_float32
from fastclust.support import blas
from fastclust.support.work import tables
from fastclust_kernels.arrays import F64, Floats

DOUBT = 1e-5
"""Of a row's own kernel value. Squared distances may differ from the fit's by far less."""
_MOST_GAIN = 5.0
"""The length of a centre's coefficients, up to which float32 kernel values stay within that."""


class Shortcut:
    """For a kernel whose value between a row and itself is known."""

    def __init__(self, feature_map: FeatureMap, centers: F64) -> None:
        kernel, landmarks, basis, _ = self._map = feature_map
        if basis.shape[1:] != (len(landmarks),) or centers.shape[1:] != (len(basis) + 1,):
            raise ValueError("The fitted basis does not match the landmarks and the centres.")
        with blas.one_thread():
            self._axes, along = linalg.qr(centers[:, :-1].T, mode="economic")
            self._projection = Vectors(self._axes.T @ basis)
            gain = np.linalg.norm(centers[:, :-1] @ basis, axis=1).max()
        self._table = quick_table(kernel, landmarks)
        self._table32: Callable[[Floats], Floats] = self._table
        if gain < _MOST_GAIN and suits_float32(kernel, landmarks):
            self._table32 = rough_table(kernel, landmarks)
        self.centers: F64 = np.ascontiguousarray(np.pad(along.T, ((0, 0), (0, 1))))

    def _the_long_way(self, X: Floats) -> F64:
        full = self._map.coordinates(X).astype(np.float64)
        inside = Vectors(self._axes.T).against(full[:, :-1])
        full[:, :-1] -= Vectors(self._axes).against(inside)
        return np.column_stack([inside, np.sqrt(np.square(full).sum(axis=1))])

    def coordinates(self, X: Floats, threshold: float) -> F64:
        """Rows go the fit's way where digits cancel, or where rounding could change a label."""
        out, centers = np.empty((len(X), self.centers.shape[1])), self.centers[:, :-1]
        table = self._table32 if X.dtype == np.float32 else self._table
        sure = np.empty(len(X), bool)
        for rows in tables(len(X), 4 * len(self._map.landmarks)):
            inside = out[rows, :-1] = self._projection.against(table(X[rows]))
            with np.errstate(over="ignore", invalid="ignore"):
                own = self._map.kernel.diagonal(X[rows])
                out[rows, -1] = np.sqrt(np.maximum(own - np.square(inside).sum(axis=1), 0.0))
                scores = np.square(centers).sum(axis=1)[:, None] - 2 * centers @ inside.T
                best, doubt = scores.min(axis=0), DOUBT * own
                least = own + best
                sure[rows] = np.minimum(least, np.abs(least - np.square(threshold))) > doubt
                if table is not self._table:
                    sure[rows] &= (scores <= best + doubt).sum(axis=0) == 1
        if not sure.all():
            doubtful = np.flatnonzero(~sure)
            for part in tables(len(doubtful), self._axes.shape[0] + X.shape[1]):
                out[doubtful[part]] = self._the_long_way(X[doubtful[part]])
        return out
