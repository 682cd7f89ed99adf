"""The mutation of Krishna and Murty's genetic k-means."""

import math

import numpy as np

from fastclust_kernels.arrays import F64, I32, I64, Floats, signed
from fastclust_kernels.runtime.jit import serial_kernel
from fastclust_kernels.simd.rows import squared_distance, weight
from fastclust_kernels.update.hartigan import hop


@serial_kernel
def mutate(
    X: Floats, weights: F64, rows: I64, uniforms: F64, labels: I32, sizes: F64, means: F64
) -> None:
    """Give each of ``rows`` a random cluster, and move ``means`` to match. None is emptied.

    A cluster's chance is in proportion to how much nearer it is than the farthest one.
    """
    k = len(means)
    distances = np.empty(k)
    for r in range(len(rows)):
        i, farthest, total = rows[r], 0.0, 0.0
        old, mass = signed(labels[i]), weight(weights, i)
        for j in range(k):
            distances[j] = math.sqrt(squared_distance(X, i, means, j))
            farthest = max(farthest, distances[j])
        for j in range(k):
            total += farthest - distances[j]
        new, rest = old, uniforms[r] * total
        for j in range(k):
            rest -= farthest - distances[j]
            if rest < 0.0:
                new = j
                break
        if new != old and sizes[old] > mass * (1.0 + 1e-6):
            hop(X, i, mass, old, new, sizes, means)
