"""From tables of distances to each row's mean distance to its own cluster and to the nearest other.

The rows are in the order of their clusters, and cluster ``j`` ends before row ``ends[j]``.
"""

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, I64, Floats, Reads, Writes, signed
from fastclust_kernels.runtime.jit import (
    inline_routine,
    kernel,
    reordering_routine,
    routine,
    serial_kernel,
)
from fastclust_kernels.simd.vector import prefetch


@inline_routine
def _close(total: float, j: int, ends: I64, i: int, own: F64, other: F64) -> None:
    """Record row ``i``'s total distance to cluster ``j``."""
    start = ends[j - 1] if j else 0
    if start <= i < ends[j]:
        own[i] = total / max(ends[j] - start - 1, 1)
    elif not (total / (ends[j] - start) >= other[i] or np.isnan(other[i])):  # NaN must stay
        other[i] = total / (ends[j] - start)


@reordering_routine
def _sum(values: Floats) -> float:
    total = 0.0
    for at in range(len(values)):
        total += values[at]
    return total


@routine
def _add(values: Floats, totals: F64) -> None:
    for at in range(len(values)):
        totals[at] += values[at]


@serial_kernel
def add_both_ways(
    table: Reads[Floats, "rows, columns"],
    top: int,
    left: int,
    labels: Reads[I64, "n"],
    ends: Reads[I64, "k"],
    totals: Writes[F64, "n"],
    own: Writes[F64, "n"],
    other: Writes[F64, "n"],
) -> None:
    """Count a part of a symmetric matrix for its rows, and below the diagonal for its columns too.

    Parts must come strip by strip of columns, each from its diagonal down. Every row then meets
    all rows in order, so ``totals`` need hold only its sum for the cluster that it is amid.
    """
    right = left + table.shape[1]
    for r in range(len(table)):
        i, start = top + r, left
        while start < right:
            j = labels[start]
            stop = min(right, ends[j])
            totals[i] += _sum(table[r, start - left : stop - left])
            if stop == ends[j]:
                _close(totals[i], j, ends, i, own, other)
                totals[i] = 0.0
            start = stop
        if i >= right:
            _add(table[r], totals[left:right])
            if i + 1 == ends[labels[i]]:
                for column in range(left, right):
                    _close(totals[column], labels[i], ends, column, own, other)
                    totals[column] = 0.0


@inline_routine
def _at_least(floor: float, values: Floats, columns: I64, at: int) -> float:
    value = np.float64(values[np.uint64(columns[np.uint64(at)])])
    return floor if value < floor else value


@routine
def _sum_at(values: Floats, columns: I64, floor: float) -> float:
    a = b = c = d = 0.0
    whole = len(columns) // 4 * 4
    for at in range(0, whole, 4):
        a += _at_least(floor, values, columns, at)
        b += _at_least(floor, values, columns, at + 1)
        c += _at_least(floor, values, columns, at + 2)
        d += _at_least(floor, values, columns, at + 3)
    for at in range(whole, len(columns)):
        a += _at_least(floor, values, columns, at)
    return (a + b) + (c + d)


@routine
def _whole_row(
    values: Floats, i: int, columns: I64, ends: I64, floor: float, own: F64, other: F64
) -> None:
    start, line = signed(0), 64 // values.itemsize
    if len(columns) * line > len(values):  # most cache lines are needed, and come faster in order
        for at in range(0, len(values), line):
            prefetch(values, at)
    for j in range(len(ends)):
        gap = i if start <= i < ends[j] else ends[j]  # the row's distance to itself is left out
        total = _sum_at(values, columns[start:gap], floor)
        _close(total + _sum_at(values, columns[gap + 1 : ends[j]], floor), j, ends, i, own, other)
        start = ends[j]


@kernel
def add_whole_rows(
    table: Reads[Floats, "any, any"],
    rows: Reads[I64, "rows"],
    top: int,
    columns: Reads[I64, "n"],
    ends: Reads[I64, "k"],
    floor: float,
    own: Writes[F64, "n"],
    other: Writes[F64, "n"],
) -> None:
    """Take ``max(table[rows[r], columns[c]], floor)`` as the distance from ``top + r`` to ``c``."""
    for r in prange(len(rows)):
        _whole_row(table[rows[r]], top + signed(r), columns, ends, floor, own, other)
