"""Scaling rows to unit length."""

import math

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, Floats, Indices, Reads, Writes
from fastclust_kernels.runtime.jit import kernel, routine
from fastclust_kernels.simd.vector import load16, multiply, multiply_add, splat16, total, widen

_TINY, _HUGE = 1e-280, 1e280  # a sum of squares beyond these has lost digits, or soon would


@routine
def _square(x: Floats, factor: float) -> float:
    """The order of the sum is fixed, so that a row has one direction in every kernel."""
    whole, wide = len(x) // 16 * 16, splat16(0.0)
    for c in range(0, whole, 16):
        values = multiply(load16(x, c), splat16(factor))
        wide = multiply_add(values, values, wide)
    square = total(wide) if whole else 0.0
    for c in range(whole, len(x)):
        value = factor * widen(x, c)
        square += value * value
    return float(square)


@routine
def to_unit(x: Floats, out: Floats) -> float:
    """Write the unit vector, if ``out`` has room, and return the length, which may overflow."""
    square, factor = _square(x, np.float64(1.0)), 1.0
    if not _TINY < square < _HUGE:
        factor = 2.0**600 if square <= _TINY else 2.0**-600
        square = _square(x, factor)
    inverse = 1.0 / math.sqrt(square) if square else 0.0
    for c in range(len(out)):
        out[c] = (factor * x[c]) * inverse
    return math.sqrt(square) / factor


@kernel
def unit_rows(
    X: Reads[Floats, "n, d"], lengths: Writes[F64, "n"], out: Writes[Floats, "n, d or 0"]
) -> None:
    """Measure each row, and write its direction if ``out`` has columns. Zeros stay zeros."""
    for i in prange(len(X)):
        lengths[i] = to_unit(X[i], out[i])


@kernel
def unit_sparse_rows(
    starts: Reads[Indices, "n + 1"],
    values: Reads[Floats, "entries"],
    lengths: Writes[F64, "n"],
    out: Writes[Floats, "entries"],
) -> None:
    """``unit_rows`` for the values of a CSR matrix."""
    for i in prange(len(lengths)):
        lengths[i] = to_unit(values[starts[i] : starts[i + 1]], out[starts[i] : starts[i + 1]])
