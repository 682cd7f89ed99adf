"""Rows with missing cells."""

import math

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, Reads, Writes
from fastclust_kernels.runtime.jit import kernel


@kernel
def fill_from_nearest(donors: Reads[F64, "k, d"], X: Writes[F64, "n, d"]) -> None:
    """Replace each NaN by the value of the donor nearest in the row's other cells."""
    for i in prange(len(X)):
        missing = 0
        for c in range(X.shape[1]):
            missing += math.isnan(X[i, c])
        nearest, least = 0, np.inf
        for j in range(len(donors) if missing else 0):
            total = 0.0
            for c in range(X.shape[1]):
                gap = X[i, c] - donors[j, c]
                total += 0.0 if math.isnan(gap) else gap * gap
            if total < least:
                nearest, least = j, total
        for c in range(X.shape[1] if missing else 0):
            if math.isnan(X[i, c]):
                X[i, c] = donors[nearest, c]
