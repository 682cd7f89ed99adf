"""Rows as points on the unit sphere, between which the cosine distance is half a squared chord."""

import math

from numba import prange

from fastclust_kernels.arrays import F64, Reads, Writes
from fastclust_kernels.runtime.jit import kernel, routine


@routine
def _direction(x: F64, out: F64) -> None:
    largest, squares = 0.0, 0.0
    for c in range(len(x)):
        largest = max(largest, abs(x[c]))
    for c in range(len(x)):
        out[c] = x[c] / largest if largest else 0.0  # so that no square overflows or vanishes
        squares += out[c] * out[c]
    rate = 1.0 / math.sqrt(squares) if largest else 0.0
    for c in range(len(x)):
        out[c] *= rate
    out[len(x)] = largest == 0.0


@kernel
def directions(X: Reads[F64, "n, d"], out: Writes[F64, "n, d + 1"]) -> None:
    """Scale each row to length 1. A row of zeros points along the one further axis."""
    for i in prange(len(X)):
        _direction(X[i], out[i])
