"""How the detectors of release 0.2 score rows. They are only read from files and pickles now."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastclust.metrics import EUCLIDEAN
from fastclust.support.blas import one_thread
from fastclust.support.work import tables
from fastclust_kernels.arrays import F64, I64

_LARGEST = 1e150  # its square is finite


class Ensemble(NamedTuple):
    """Several fits, to columns that are scaled and then shrunk along some axes."""

    origin: F64
    scales: F64
    axes: F64
    shrinks: F64
    centers: F64
    """Those of all fits, one fit after the other."""
    radii: F64
    """The distance from each centre that counts as 1."""
    floors: F64
    """The score of a row on each centre."""
    starts: I64
    """Where each fit's centres begin."""

    def scores(self, X: Any) -> F64:
        """The median, over the fits, of each row's least distance in radii."""
        scores = np.empty(X.shape[0])
        for rows in tables(len(scores), 8 * max(self.centers.shape)):
            with np.errstate(over="ignore"), one_thread():
                Z = X[rows].toarray() if sparse.issparse(X) else X[rows]
                Z = np.clip((Z - self.origin) / self.scales, -_LARGEST, _LARGEST)
                Z -= (Z @ self.axes.T * self.shrinks) @ self.axes
                table = EUCLIDEAN.distances(Z, self.centers) / self.radii
                table += self.floors * np.maximum(1 - table, 0.0)
            least = np.sort(np.minimum.reduceat(table, self.starts, axis=1), axis=1)
            scores[rows] = np.minimum(least[:, len(self.starts) // 2], _LARGEST)
        return scores
