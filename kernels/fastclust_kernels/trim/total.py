"""The trimmed sum of costs, for searches that compare many and need no cut."""

import numpy as np

from fastclust_kernels.arrays import F64, Reads
from fastclust_kernels.runtime.jit import routine, serial_kernel
from fastclust_kernels.trim.select import largest_kept

SCRATCH = 5
"""Rows of the scratch array that ``trimmed_sum`` takes. The last is left to its caller."""


@routine
def trimmed_sum(
    values: F64, weights: F64, m: float, guess: float, scratch: F64
) -> tuple[float, float]:
    """The weighted sum without the largest weight ``m``, and the largest value kept.

    With nothing to drop, that threshold is infinite. A good ``guess`` at it saves time.
    """
    floor = 0.7 * guess if m > 0.0 else np.inf  # only values from here up are selected among
    while True:
        below, beyond, count = 0.0, 0.0, 0
        for i in range(len(values)):
            if values[i] < floor:
                below += weights[i] * values[i]
            else:
                scratch[2, count], scratch[3, count] = values[i], weights[i]
                beyond += weights[i]
                count += 1
        if m == 0.0:
            return below, np.inf
        if beyond > 1.001 * m or floor == 0.0:
            break
        floor = 0.0  # the guess was too high
    threshold = largest_kept(scratch[2, :count], scratch[3, :count], m, scratch[0], scratch[1])
    beyond = 0.0
    for c in range(count):
        inside = scratch[2, c] < threshold
        below += scratch[3, c] * (scratch[2, c] * inside)
        beyond += scratch[3, c] * (not inside)
    return below + max(beyond - m, 0.0) * threshold, threshold


@serial_kernel
def trim(values: Reads[F64, "n"], weights: Reads[F64, "n"], m: float) -> tuple[float, float]:
    """``trimmed_sum`` for callers in Python."""
    return trimmed_sum(values, weights, m, np.float64(0.0), np.empty((SCRATCH, len(values))))
