"""Tables of inner products or squared distances, in which no row depends on its batch.

BLAS rounds a row differently according to its neighbours and the thread count, which would move
the rows at a threshold from one side to the other.
"""

from typing import Any

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, I64, Reads, Writes, signed
from fastclust_kernels.runtime.jit import inline_routine, kernel, routine
from fastclust_kernels.simd.vector import LANES, load16, multiply_add, splat16, store, subtract

WIDTH = 16
ROWS = 6 if LANES == 16 else 3
"""Rows whose sums with one panel fit in the registers."""
_BLOCK = 48


@inline_routine
def _add_term(values: Any, value: float, differences: bool, sums: Any) -> Any:
    if differences:
        gaps = subtract(values, splat16(value))
        return multiply_add(gaps, gaps, sums)
    return multiply_add(values, splat16(value), sums)


@inline_routine
def few_rows(
    A: F64, first: int, panel: F64, depth: int, differences: bool, out: F64, at: int
) -> None:
    """Compare ``ROWS`` rows with a panel. Past the end of ``A`` its last row repeats.

    The results go to as many rows of ``out``, from its element ``at`` on.
    """
    last, width = len(A) - 1, out.shape[1]
    x0, x1, x2 = A[first], A[min(first + 1, last)], A[min(first + 2, last)]
    x3, x4, x5 = A[min(first + 3, last)], A[min(first + 4, last)], A[min(first + 5, last)]
    a0 = a1 = a2 = a3 = a4 = a5 = splat16(0.0)
    for f in range(depth):
        p = load16(panel, f * WIDTH)
        a0 = _add_term(p, x0[f], differences, a0)
        a1 = _add_term(p, x1[f], differences, a1)
        a2 = _add_term(p, x2[f], differences, a2)
        if ROWS == 6:
            a3 = _add_term(p, x3[f], differences, a3)
            a4 = _add_term(p, x4[f], differences, a4)
            a5 = _add_term(p, x5[f], differences, a5)
    store(out, at, a0)
    store(out, at + width, a1)
    store(out, at + 2 * width, a2)
    if ROWS == 6:
        store(out, at + 3 * width, a3)
        store(out, at + 4 * width, a4)
        store(out, at + 5 * width, a5)


@routine
def _block(A: F64, panels: F64, depths: I64, differences: bool, work: F64, out: F64) -> None:
    for p in range(len(panels)):
        for first in range(0, len(A), ROWS):
            if differences:  # apart, so that each is compiled without the test
                few_rows(A, first, panels[p], depths[p], True, work, signed(0))
            else:
                few_rows(A, first, panels[p], depths[p], False, work, signed(0))
            for i in range(min(ROWS, len(A) - first)):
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
        _block(A[start:stop], panels, depths, differences, np.empty((ROWS, WIDTH)), out[start:stop])
