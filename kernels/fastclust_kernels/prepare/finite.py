"""The check for NaN and infinity."""

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, Floats, Reads, Writes, signed
from fastclust_kernels.runtime.jit import kernel, reordering_routine
from fastclust_kernels.simd.rows import stripe


@reordering_routine
def _poison(values: Floats, start: int, stop: int) -> float:
    result = 0.0
    for i in range(np.uint64(start), np.uint64(stop)):
        result += values[i] * 0.0
    return result


@kernel
def find_poison(values: Reads[Floats, "size"], out: Writes[F64, "shares"]) -> None:
    """Write 0 for each stripe of a flat array that is finite, and NaN for any other."""
    for s in prange(len(out)):
        start, stop = stripe(len(values), signed(s), len(out))
        out[s] = _poison(values, start, stop)
