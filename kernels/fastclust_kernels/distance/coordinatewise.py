"""Tables of distances that are not Euclidean."""

from collections.abc import Callable

import numba
from numba import prange

from fastclust_kernels.arrays import F64, Reads, Writes, signed
from fastclust_kernels.runtime.jit import kernel, reordering_routine

MANHATTAN, CHEBYSHEV, HAMMING = range(3)


@reordering_routine
def _row(X: F64, i: int, centers: F64, kind: int, out: F64) -> None:
    d = X.shape[1]
    for j in range(len(centers)):
        total = 0.0
        if kind == MANHATTAN:
            for c in range(d):
                total += abs(X[i, c] - centers[j, c])
        elif kind == CHEBYSHEV:
            for c in range(d):
                total = max(total, abs(X[i, c] - centers[j, c]))
        else:
            for c in range(d):
                total += X[i, c] != centers[j, c]
            total /= d
        out[i, j] = total


@kernel
def coordinatewise(
    X: Reads[F64, "n, d"], centers: Reads[F64, "k, d"], kind: int, out: Writes[F64, "n, k"]
) -> None:
    """Distances of one of the three kinds from every row to every centre."""
    for i in prange(len(X)):
        _row(X, signed(i), centers, kind, out)


@numba.njit(nogil=True)
def pairwise(function: Callable[[F64, F64], float], X: F64, centers: F64, out: F64) -> None:
    """Apply a compiled function to every pair.

    This is not cached, since a function as argument adds a cache file for each process, and not
    parallel, since a parallel loop would lose the exceptions that the function raises.
    """
    for i in range(len(X)):
        for j in range(len(centers)):
            out[i, j] = function(X[i], centers[j])
