"""Distances from a few sparse rows to dense centres, which are read once, as they lie.

``distance/sparse.py`` first transposes the centres, which only many entries repay.
"""

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, Floats, Indices, Reads, Writes, signed
from fastclust_kernels.runtime.jit import kernel, reordering_routine, routine

_CANCELS = 2.0**-10  # below this share of the norms, a difference of products has lost three digits


@reordering_routine
def _sum_of_squares(values: F64) -> float:
    total = 0.0
    for c in range(len(values)):
        total += values[c] * values[c]
    return total


@routine
def _by_differences(columns: Indices, values: Floats, center: F64) -> float:
    total, after = 0.0, signed(0)
    for entry in range(len(columns)):
        column = signed(columns[entry])
        total += _sum_of_squares(center[after:column]) + (values[entry] - center[column]) ** 2
        after = column + 1
    return total + _sum_of_squares(center[after:])


@routine
def _to_center(starts: Indices, columns: Indices, values: Floats, center: F64, out: F64) -> None:
    norm = _sum_of_squares(center)
    for i in range(len(out)):
        start, stop, own, product = starts[i], starts[i + 1], 0.0, 0.0
        for entry in range(np.uint64(start), np.uint64(stop)):
            value = np.float64(values[entry])
            own += value * value
            product += value * center[np.uint64(columns[entry])]
        out[i] = own + norm - 2.0 * product
        if not out[i] > _CANCELS * (own + norm):
            out[i] = _by_differences(columns[start:stop], values[start:stop], center)


@kernel
def squared_distances(
    starts: Reads[Indices, "n + 1"],
    columns: Reads[Indices, "entries"],
    values: Reads[Floats, "entries"],
    centers: Reads[F64, "k, d"],
    out: Writes[F64, "k, n"],
) -> None:
    """The table from each centre to CSR rows with sorted, distinct columns."""
    for j in prange(len(centers)):
        _to_center(starts, columns, values, centers[j], out[j])
