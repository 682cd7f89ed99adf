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

    @functools.cached_property
    def _all(self) -> Index:
        return index_of(self.X)

    @functools.cached_property
    def _kept(self) -> Index:
        return self._all if self.labels.min() >= 0 else index_of(self.X[self.labels >= 0])

    def sparsity(self, rows: Any) -> F64:
        return affinity.sparsity(self._all.query(rows, affinity.SPARSITY_NEIGHBOURS), self.weights)

    def labels_at(self, rows: Any, threshold: float) -> I32:
        """The label of each row's nearest kept row, or -1 if its sparsity passes ``threshold``."""
        labels: I32 = self.labels[self.labels >= 0][self._kept.query(rows, 1).rows[:, 0]]
        if threshold < np.inf:
            labels[~Cut.at(threshold).keeps(self.sparsity(rows))] = -1
        return labels
