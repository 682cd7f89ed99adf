"""Judging new rows by the training rows."""

import dataclasses
import functools
from typing import Any

import numpy as np

from fastclust.backends import Cut
from fastclust.solvers.spectral import affinity
from fastclust.solvers.spectral.neighbours import Index, index_of
from fastclust_kernels.arrays import F64, I32


@dataclasses.dataclass(frozen=True)
class Reference:
    """Distinct rows, dense or CSR, with their weights and labels. Outliers have the label -1."""

    X: Any
    weights: F64
    labels: I32
    units: F64 | None = None
    """The unit of sparsity near each row, if clusters have different ones."""

    @functools.cached_property
    def _all(self) -> Index:
        return index_of(self.X)

    @functools.cached_property
    def _kept(self) -> Index:
        return index_of(self.X[self.labels >= 0])

    def sparsity(self, rows: Any) -> F64:
        near = self._all.query(rows, affinity.SPARSITY_NEIGHBOURS)
        return affinity.sparsity(near, self.weights, self.units)

    def labels_at(self, rows: Any, threshold: float) -> I32:
        """The label of each row's nearest kept row, or -1 if its sparsity passes ``threshold``."""
        near = self._all.query(rows, affinity.SPARSITY_NEIGHBOURS if threshold < np.inf else 1)
        listed = self.labels[near.rows]
        labels: I32 = listed[np.arange(len(listed)), (listed >= 0).argmax(axis=1)]
        inside = Cut.at(threshold).keeps(affinity.sparsity(near, self.weights, self.units))
        if (among_outliers := inside & (labels < 0)).any():
            nearest = self._kept.query(rows[among_outliers], 1).rows[:, 0]
            labels[among_outliers] = self.labels[self.labels >= 0][nearest]
        return np.where(inside, labels, np.int32(-1))
