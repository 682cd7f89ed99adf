"""Tables of distances: the Euclidean one, and what any metric's table is reduced to."""

import math

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, I32, Floats, signed
from fastclust_kernels.runtime.jit import kernel
from fastclust_kernels.simd.rows import squared_distance, stripe, weight
from fastclust_kernels.trim.select import is_counted
from fastclust_kernels.update.sums import COST, COUNT, WEIGHT


@kernel
def euclidean(X: Floats, centers: F64, out: F64) -> None:
    """Exact distances from every row to every centre."""
    for i in prange(len(X)):
        for j in range(len(centers)):
            out[i, j] = math.sqrt(squared_distance(X, signed(i), centers, j))


@kernel
def nearest_two(table: F64, labels: I32, first: F64, second: F64) -> None:
    """Each row's least column and its two least values. Ties go to the lower column."""
    for i in prange(len(table)):
        label, best, runner_up = 0, np.inf, np.inf
        for j in range(table.shape[1]):
            runner_up = min(runner_up, max(best, table[i, j]))
            if table[i, j] < best:
                label, best = j, table[i, j]
        labels[i], first[i], second[i] = label, best, runner_up


@kernel
def trimmed_totals(
    distances: F64,
    weights: F64,
    power: int,
    labels: I32,
    cut: tuple[float, int, float],
    counted: I32,
    parts: F64,
) -> None:
    """Add each cluster's kept weight, cost and row count to one tally for each stripe."""
    threshold, boundary, kept = cut
    for s in prange(len(parts)):
        start, stop = stripe(len(labels), signed(s), len(parts))
        for i in range(start, stop):
            inside = threshold == np.inf or is_counted(distances[i], i, threshold, boundary)
            counted[i] = labels[i] if inside else -1
            mass = kept if i == boundary else weight(weights, i) * inside
            if mass > 0.0:
                parts[s, labels[i], WEIGHT] += mass
                parts[s, labels[i], COST] += mass * distances[i] ** power
                parts[s, labels[i], COUNT] += 1.0
