"""The cost of rows whose distances are known."""

import numpy as np

from fastclust_kernels.arrays import F64, Reads
from fastclust_kernels.runtime.jit import serial_kernel
from fastclust_kernels.simd.rows import weight
from fastclust_kernels.trim.select import find_cut, is_counted

_RUN = 1024  # rows in a partial sum, so that millions of them lose no more digits than thousands


@serial_kernel
def kept_cost(
    distances: Reads[F64, "n"], weights: Reads[F64, "n or 0"], m: float, power: int
) -> float:
    """The weighted sum of the distances to the ``power``, without the farthest weight ``m``."""
    threshold, boundary, kept = np.inf, len(distances), 0.0
    if m > 0.0:
        threshold, boundary, kept = find_cut(distances, weights, m, np.float64(0.0))
    total = 0.0
    for start in range(0, len(distances) if boundary >= 0 else 0, _RUN):
        part = 0.0
        for i in range(start, min(len(distances), start + _RUN)):
            inside = is_counted(distances[i], i, threshold, boundary)
            mass = kept if i == boundary else weight(weights, i) * inside
            if mass > 0.0:
                part += mass * (distances[i] * distances[i] if power == 2 else distances[i])
        total += part
    return total
