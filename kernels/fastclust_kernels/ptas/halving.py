"""Median-threshold pruning: uniform draws from the farthest half of the rows, its half, and so on.

Level ``r`` is the farthest ``2**-r`` of the weight. Rows are ranked by distance and then by index,
so every level is half of the one before however many distances tie.
"""

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, I64, Reads, Writes, signed
from fastclust_kernels.runtime.jit import allocating_routine, kernel, routine
from fastclust_kernels.simd.rows import weight
from fastclust_kernels.trim.select import find_cut, is_counted


@allocating_routine
def _order_by_level(distances: F64, weights: F64, levels: int, order: I64) -> None:
    """List the rows so that each level is a prefix, which ends with the row on its median."""
    count, mass = len(order), 0.0
    values, masses, rows = np.empty(count), np.empty(count), np.empty(count, np.int64)
    for i in range(count):
        rows[i], values[i], masses[i] = i, distances[i], weight(weights, i)
        mass += masses[i]
    last = signed(-1)
    for _ in range(1, levels):
        mass /= 2
        median, boundary, _ = find_cut(values[:count], masses[:count], mass, 0.0)
        far, end, ending = 0, count, last
        if boundary < 0:
            break
        last = rows[boundary]
        if ending != last and ending >= 0:
            end -= 1
            order[end] = ending
        for i in range(count):
            if not is_counted(values[i], i, median, boundary):
                rows[far], values[far], masses[far] = rows[i], values[i], masses[i]
                far += 1
            elif rows[i] != ending:
                end -= 1
                order[end] = rows[i]
        count = far
    end = 0
    for i in range(count):
        if rows[i] != last:
            order[end] = rows[i]
            end += 1
    if last >= 0:
        order[end] = last


@routine
def _draw_in_order(order: I64, ends: F64, reach: float, uniforms: F64, draws: I64) -> None:
    at = np.uint64(0)
    for s in range(len(uniforms) - 1, -1, -1):
        while ends[at] < (1.0 - uniforms[s]) * reach:
            at += np.uint64(1)
        draws[s] = order[at]


@kernel
def draw_levels(
    distances: Reads[F64, "n"],
    weights: Reads[F64, "n or 0"],
    uniforms: Reads[F64, "levels, size"],
    draws: Writes[I64, "levels, size"],
) -> None:
    """Draw by weight from each level, one row for each number in [0, 1) in that level's line.

    Each line must be sorted. The draws of one row then lie side by side.
    """
    n, levels = len(distances), len(draws)
    order, ends = np.empty(n, np.int64), np.empty(n)
    _order_by_level(distances, weights, levels, order)
    mass = 0.0
    for i in range(n):
        mass += weight(weights, order[i])
        ends[i] = mass
    for r in prange(levels):
        _draw_in_order(order, ends, ends[n - 1] * 0.5 ** signed(r), uniforms[r], draws[r])
