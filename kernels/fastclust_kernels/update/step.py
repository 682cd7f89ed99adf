"""The step that the cluster sums give the centres: Lloyd's, or Weiszfeld's for k-median."""

import math

import numpy as np

from fastclust_kernels.arrays import F64, Reads, Writes
from fastclust_kernels.layout import COST, COUNT, HEAD, PULL, RESTING, WEIGHT
from fastclust_kernels.runtime.jit import inline_routine, routine, serial_kernel
from fastclust_kernels.simd.rows import squared_distance


@inline_routine
def _square(value: float) -> float:
    return value * value


@routine
def move_centers(sums: F64, centers: F64, power: int, out: F64) -> tuple[float, float]:
    """Step to the means, or take a Weiszfeld step. Return what it saves, and how long it is.

    The saving is exact for k-means while no row changes cluster, and an estimate for k-median. The
    length is the sum of the squared shifts, over a column's variance within clusters.
    """
    k, d = centers.shape
    mass, cost, shift, gain = 0.0, 0.0, 0.0, 0.0
    for j in range(k):
        pull, factor, length = sums[j, PULL], 0.0, 0.0
        if sums[j, COUNT] > 0.0 and pull > 0.0:
            factor = 1.0 / pull
        for c in range(d if power == 1 else 0):
            length += _square(factor * sums[j, HEAD + c])
        if length > 0.0:
            # Vardi and Zhang: rows on the centre hold it back, or hold it still.
            factor *= max(0.0, 1.0 - sums[j, RESTING] * factor / math.sqrt(length))
            # Any multiple below 2 descends, and d / (d - 1) is Newton's step for a round cloud.
            # Where one near row dominates the pull, the plain step is the right one.
            if sums[j, COUNT] > 8.0:
                evenness = min(1.0, sums[j, WEIGHT] / pull * sums[j, WEIGHT] / sums[j, COST])
                factor *= 1.0 + 0.9 * evenness / max(1, d - 1)
        for c in range(d):
            out[j, c] = centers[j, c] + factor * sums[j, np.uint64(HEAD + c)]
        length = squared_distance(out, j, centers, j)
        mass, cost = mass + sums[j, WEIGHT], cost + sums[j, COST]
        shift, gain = shift + length, gain + pull * length
    spread = cost / mass if power == 2 else _square(cost / mass)
    return gain * power / 2, shift * d / spread if shift > 0.0 else 0.0


@serial_kernel
def move(
    sums: Reads[F64, "k, HEAD + d"],
    centers: Reads[F64, "k, d"],
    power: int,
    out: Writes[F64, "k, d"],
) -> tuple[float, float]:
    """``move_centers`` for callers in Python."""
    return move_centers(sums, centers, power, out)
