"""Tables of inner products or squared distances, in which no row depends on its batch.

BLAS rounds a row differently according to its neighbours and the thread count, which would move
the rows at a threshold from one side to the other.
"""

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, I64, Reads, Writes
from fastclust_kernels.runtime.jit import kernel, routine
from fastclust_kernels.simd.vector import load16, multiply_add, splat16, store, subtract

WIDTH = 16
_BLOCK = 48


@routine
def three_rows(A: F64, first: int, panel: F64, depth: int, differences: bool, out: F64) -> None:
    last = len(A) - 1
    x, y, z = A[first], A[min(first + 1, last)], A[min(first + 2, last)]
    a = b = c = splat16(0.0)
    if differences:
        for f in range(depth):
            p = load16(panel, f * WIDTH)
            u = subtract(p, splat16(x[f]))
            v = subtract(p, splat16(y[f]))
            w = subtract(p, splat16(z[f]))
            a, b, c = multiply_add(u, u, a), multiply_add(v, v, b), multiply_add(w, w, c)
    else:
        for f in range(depth):
            p = load16(panel, f * WIDTH)
            a = multiply_add(p, splat16(x[f]), a)
            b = multiply_add(p, splat16(y[f]), b)
            c = multiply_add(p, splat16(z[f]), c)
    store(out, 0, a)
    store(out, WIDTH, b)
    store(out, 2 * WIDTH, c)


@routine
def _block(A: F64, panels: F64, depths: I64, differences: bool, work: F64, out: F64) -> None:
    for p in range(len(panels)):
        for first in range(0, len(A), 3):
            three_rows(A, first, panels[p], depths[p], differences, work)
            for i in range(min(3, len(A) - first)):
                row = out[first + i, p * WIDTH : (p + 1) * WIDTH]
                for j in range(len(row)):
                    row[j] = work[i, j]


@kernel
def table(
    A: Reads[F64, "n, d"],
    panels: Reads[F64, "panels, d, WIDTH"],
    depths: Reads[I64, "panels"],
    differences: bool,
    out: Writes[F64, "n, vectors"],
) -> None:
    """Compare each row of ``A`` with each vector in ``panels``.

    ``panels[p, f, j]`` is entry ``f`` of vector ``p * WIDTH + j``. Only the first ``depths[p]``
    entries are read, which halves the work for a triangular matrix.
    """
    for b in prange((len(A) + _BLOCK - 1) // _BLOCK):
        start, stop = b * _BLOCK, (b + 1) * _BLOCK
        _block(A[start:stop], panels, depths, differences, np.empty((3, WIDTH)), out[start:stop])
