"""The mutation of Krishna and Murty's genetic k-means."""

import math

import numpy as np

from fastclust_kernels.arrays import F64, I32, I64, Floats, Reads, Writes, signed
from fastclust_kernels.runtime.jit import serial_kernel
from fastclust_kernels.simd.rows import squared_distance, weight
from fastclust_kernels.update.hartigan import hop


@serial_kernel
def mutate(
    X: Reads[Floats, "n, d"],
    weights: Reads[F64, "n or 0"],
    rows: Reads[I64, "count"],
    uniforms: Reads[F64, "count"],
    labels: Writes[I32, "n"],
    sizes: Writes[F64, "k"],
    means: Writes[F64, "k, d"],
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
