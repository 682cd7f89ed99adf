"""Cluster sums where constraints, and not distance alone, assign the rows."""

import numpy as np

from fastclust.backends import Cut
from fastclust.engine.solution import Solution
from fastclust.support.work import stripe_count
from fastclust_kernels.arrays import F64, I32, I64, Floats
from fastclust_kernels.layout import COST, HEAD
from fastclust_kernels.update.labelled import add_labelled


def labelled_sums(X: Floats, rows: I32 | I64, weights: F64, labels: I32 | I64, centers: F64) -> F64:
    """The cluster sums of ``X[rows]``, given their weights and labels. Label ``k`` is left out."""
    k, d = centers.shape
    parts = np.zeros((stripe_count(len(rows), max(4096, 32 * k)), k, HEAD + d))
    rows, labels = rows.astype(np.int32, copy=False), labels.astype(np.int32, copy=False)
    add_labelled(X, rows, weights, labels, centers, parts)
    sums: F64 = parts.sum(axis=0)
    return sums


def from_sums(centers: F64, sums: F64, cut: Cut) -> Solution:
    return Solution(centers, max(0.0, float(sums[:, COST].sum())), cut, sums)
