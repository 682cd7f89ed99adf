"""Tables of distances: the Euclidean one, and what any metric's table is reduced to."""

import math

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, I32, Floats, Reads, Writes, signed
from fastclust_kernels.layout import COST, COUNT, FARTHEST, WEIGHT
from fastclust_kernels.runtime.jit import kernel, reordering_routine
from fastclust_kernels.sample.d2 import capped_cost
from fastclust_kernels.simd.rows import squared_distance, stripe, weight
from fastclust_kernels.trim.select import is_counted


@kernel
def euclidean(
    X: Reads[Floats, "n, d"], centers: Reads[F64, "k, d"], out: Writes[F64, "n, k"]
) -> None:
    """Exact distances from every row to every centre."""
    for i in prange(len(X)):
        for j in range(len(centers)):
            out[i, j] = math.sqrt(squared_distance(X, signed(i), centers, j))


@kernel
def nearest_two(
    table: Reads[F64, "n, k"],
    labels: Writes[I32, "n"],
    first: Writes[F64, "n"],
    second: Writes[F64, "n"],
) -> None:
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
    distances: Reads[F64, "n"],
    weights: Reads[F64, "n or 0"],
    power: int,
    labels: Reads[I32, "n"],
    cut: tuple[float, int, float],
    counted: Writes[I32, "n"],
    parts: Writes[F64, "stripes, k, HEAD"],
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


@reordering_routine
def _total_cost(distances: F64, power: int) -> float:
    total = 0.0
    for j in range(len(distances)):
        total += capped_cost(distances[j], FARTHEST, power)
    return total


@kernel
def row_costs(table: Reads[F64, "n, t"], power: int, out: Writes[F64, "n"]) -> None:
    """The sum of each row's distances to the ``power``."""
    for i in prange(len(table)):
        out[i] = _total_cost(table[i], power)


@kernel
def column_costs(
    table: Reads[F64, "n, t"], weights: Reads[F64, "n"], power: int, out: Writes[F64, "stripes, t"]
) -> None:
    """Add, for each stripe, the weighted sum of each column's distances to the ``power``."""
    for s in prange(len(out)):
        start, stop = stripe(len(table), signed(s), len(out))
        for i in range(start, stop):
            for j in range(table.shape[1]):
                out[s, j] += weights[i] * capped_cost(table[i, j], FARTHEST, power)
