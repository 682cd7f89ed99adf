"""The distance between two rows in their own type, for searches that check their result exactly."""

import numpy as np

from fastclust_kernels.arrays import Floats
from fastclust_kernels.runtime.jit import inline_routine, reordering_routine
from fastclust_kernels.simd.rows import squared_distance

_WIDE = 32  # columns, from which a sum in any order is the quicker
_TINY = 1e-25  # a smaller square may have lost digits to float32's underflow


@reordering_routine
def _sum_of_squares(x: Floats, y: Floats) -> float:
    total = x.dtype.type(0)
    for c in range(len(x)):
        total += (x[c] - y[c]) * (x[c] - y[c])
    return np.float64(total)


@inline_routine
def quick_square(X: Floats, i: int, j: int) -> float:
    """Nothing cancels, so it is right to a few roundings wherever the rows lie."""
    square = _sum_of_squares(X[i], X[j]) if X.shape[1] >= _WIDE else 0.0
    return square if _TINY < square < np.inf else squared_distance(X, i, X, j)
